# No timeout of the source's ends our work, no silent source hangs a call, and
# a batch makes no deadlock that its transactions would not.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Poll   qw(await);
use Replapply::Stream qw(follow_items);
use Replapply::Test   qw(start_node error_of tables_match);
use Test::More;

my $source_node = start_node('source');
my $target_node =
  start_node('target', 'wal_receiver_timeout = 1s', 'deadlock_timeout = 500ms');
my ($source, $target, $stream) = follow_items($source_node, $target_node);
my $local = Replapply::Session->new($target_node, 'target');

my @timeouts = qw(statement_timeout lock_timeout idle_session_timeout
  idle_in_transaction_session_timeout wal_sender_timeout);
push @timeouts, 'transaction_timeout' if $source_node->pg_version >= 17;

# Returns once a call in another session has ended, with its error or ''.
sub in_background
{
	my ($sql) = @_;
	my $error = '';
	my $run = IPC::Run::start([ 'psql', '-Xq', '-d', $target->connstr, '-c', $sql ], '2>', \$error);
	return sub { $run->finish; return $error };
}

sub worker_waits
{
	await($target, "SELECT count(*) > 0 FROM pg_stat_activity
		WHERE backend_type = 'replapply worker' AND wait_event_type = 'Lock'");
}

subtest 'short timeouts at the source' => sub {
	$source->query("ALTER DATABASE source SET $_ = '300ms'") for @timeouts;

	$source->query('BEGIN; INSERT INTO items VALUES (1)');
	my $load = in_background("CALL repl_refresh_all('erp')");
	await($source, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$source->query('SELECT pg_sleep(1.5); COMMIT');
	is($load->(), '', 'a load waits for a writer, beyond wal_receiver_timeout too');

	$target->query("ALTER DATABASE target SET $_ = '300ms'") for grep { !/wal_sender/ } @timeouts;
	$local->query('BEGIN; LOCK items');
	$source->query("INSERT INTO items SELECT n, repeat('x', 200) FROM generate_series(2, 30000) n");
	my $offset = -s $target_node->logfile;
	$stream->start;
	worker_waits();
	$local->query('SELECT pg_sleep(1.5); COMMIT');
	$stream->catch_up->stop;
	tables_match($source, $target, 'items', 'a worker outlasts a long wait');
	unlike(slurp_file($target_node->logfile, $offset), qr/ERROR|FATAL/, 'at the first try');

	$source->query('ALTER DATABASE source RESET ALL');
	$target->query('ALTER DATABASE target RESET ALL');
};

subtest 'a backlog that meets a local transaction' => sub {
	$source->query("UPDATE items SET note = '$_' WHERE id = 2") for 1 .. 20;
	$source->query("UPDATE items SET note = 'last' WHERE id = 1");
	$local->query('BEGIN; SELECT FROM items WHERE id = 1 FOR UPDATE');
	$stream->start;
	await($target, "SELECT note = '20' FROM items WHERE id = 2");
	worker_waits();
	is(error_of(sub { $local->query('SELECT FROM items WHERE id = 2 FOR UPDATE; COMMIT') }),
		'', 'waits without the locks of earlier transactions');
	$stream->catch_up->stop;
	tables_match($source, $target, 'items', 'and is then applied');
};

subtest 'a WAL sender that freezes' => sub {
	for ([ $source, 'BEGIN; INSERT INTO items VALUES (-1)', 'behind a writer' ],
		[ $local, 'BEGIN; LOCK items IN SHARE MODE', 'in mid-load' ])
	{
		my ($holder, $obstacle, $when) = @$_;
		await($source, 'SELECT count(*) = 0 FROM pg_stat_replication');
		$holder->query($obstacle);
		my $load = in_background("CALL repl_refresh_all('erp')");
		await($holder, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
		my $asleep = "FROM pg_stat_activity WHERE backend_type = 'walsender' AND wait_event_type IN ('Lock', 'Client')";
		my $watcher = Replapply::Session->new($source_node, 'source');
		await($watcher, "SELECT count(*) = 1 $asleep");
		my $sender = $watcher->query("SELECT pid $asleep");
		$watcher->disconnect;
		kill 'STOP', $sender;
		$holder->query('ROLLBACK');
		my $error = $load->();
		kill 'CONT', $sender;
		like($error, qr/has been silent/, "$when ends the load");
	}
};

subtest 'a wait for a failing stream' => sub {
	$target->query("INSERT INTO items VALUES (0)");
	$source->query("INSERT INTO items VALUES (0)");
	$stream->start->shows('state', 'retrying', 'which has an error');
	like(error_of(sub { $stream->catch_up('100 ms') }), qr/57014: .*insert_exists/s, 'times out');
	$target->query("DELETE FROM items WHERE id = 0");
	is($stream->catch_up->status('state'), 'running', 'and succeeds only once the error is gone');
};

subtest 'a source that takes connections and does not answer' => sub {
	my ($postmaster) = split /\n/, slurp_file($source_node->data_dir . '/postmaster.pid');
	my $silent = qr/08001: .*did not answer in time/s;

	$target->query("ALTER SYSTEM SET wal_receiver_timeout = '1h'");
	$target->query('SELECT pg_reload_conf()');
	await($target, "SELECT current_setting('wal_receiver_timeout') = '1h'");
	kill 'STOP', $postmaster;
	my $waited = error_of(sub { $stream->catch_up('1 s') });
	$target->query('ALTER SYSTEM RESET wal_receiver_timeout');
	$target->query('SELECT pg_reload_conf()');
	await($target, "SELECT current_setting('wal_receiver_timeout') = '1s'");
	my $pulled = error_of(sub { $stream->stop->pull });
	my $loaded = error_of(sub { $stream->run('CALL', 'repl_refresh_all') });
	my $found = $target->query("SELECT problem FROM repl_check('erp')");
	my $dropped = error_of(sub { $stream->drop });
	kill 'CONT', $postmaster;

	like($waited, qr/57014: timed out/, 'a wait keeps its timeout');
	like($pulled, $silent, 'a pull gives up');
	like($loaded, $silent, 'so does a load');
	like($found, qr/did not answer in time/, 'repl_check says so');
	like($dropped, qr/WARNING: .*is left at the source/, 'a drop names the slot');
	is($stream->status('count(*)'), 0, 'and succeeds');
};

$_->disconnect for $source, $target, $local;
done_testing();
