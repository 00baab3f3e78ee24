# A worker gets over restarts, and stands in the way of none.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll qw(eventually);
use Replapply::Session;
use Replapply::Stream qw(follow_items workers_in);
use Replapply::Test   qw(start_node new_database error_of tables_match);
use Test::More;

# With no timeout, a source that waits for its follower would wait for ever.
my $source_node = start_node('source', 'wal_sender_timeout = 0');
my $target_node = start_node('target');
my ($source, $target, $stream) = follow_items($source_node, $target_node);
my $id = 0;

sub follows
{
	my ($name) = @_;
	$source->query('INSERT INTO items VALUES (' . ++$id . ')');
	$stream->catch_up;
	tables_match($source, $target, 'items', $name);
}

sub restart_target
{
	my ($mode) = @_;
	$target->disconnect;
	ok($target_node->stop($mode), "the target allows a $mode shutdown");
	$target_node->start;
	$target->reconnect;
}

sub notice_of_start
{
	return error_of(
		sub {
			$target->query(
				"SET client_min_messages = notice;
				 SELECT repl_start('erp');
				 RESET client_min_messages");
		});
}

subtest 'without preload' => sub {
	like(
		notice_of_start(),
		qr/NOTICE: .*HINT: .*shared_preload_libraries/s,
		'a start says that it will not outlast a restart');
	follows('the stream runs');
	restart_target('fast');
	is($stream->status('state, pid'), 'down|NULL', 'and is then down');
	$stream->start;
	follows('until it is started again');
};

subtest 'a lost connection' => sub {
	$source->query(
		'SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots'
	);
	follows('is made again');

	$source->query('CREATE TABLE unpublished AS SELECT 1');
	$source->disconnect;
	ok($source_node->stop('fast'), 'the source can shut down');
	$stream->shows(
		'state, lag, last_error',
		qr/^retrying\|NULL\|08001: .*HINT: /s,
		'the status says so');
	$source_node->start;
	$source->reconnect;
	$stream->shows('state, last_error', 'running|NULL',
		'the error clears with no change to apply');
	follows('and the stream goes on');
};

subtest 'a terminated worker' => sub {
	my $pid = $stream->status('pid');
	$target->query("SELECT pg_terminate_backend($pid, 60000)");
	follows('comes back');
	isnt($stream->status('pid'), $pid, 'as a new process');
};

subtest 'with preload' => sub {
	my $stopped = Replapply::Stream->new($source, $target, 'stopped');
	$stopped->create->start->stop;
	$target_node->append_conf('postgresql.conf',
		'shared_preload_libraries = replapply');
	for my $mode (qw(smart fast immediate))
	{
		restart_target($mode);
		follows('and the stream comes back by itself');
	}
	is(notice_of_start(), '', 'a start has nothing to say');
	is($stopped->status('state'), 'stopped', 'a stopped stream stays so');
	is($target->query(workers_in('target')), 1, 'there is one worker');
	$stopped->drop;
};

my $admin = Replapply::Session->new($target_node, 'postgres');

for my $case ([ 'running', 'SELECT' ], [ 'retrying', 'DROP TABLE items' ])
{
	my ($state, $sql) = @$case;
	my $doomed = new_database($target_node, $state);
	$doomed->query(
		"CREATE EXTENSION replapply; CREATE TABLE items (id int PRIMARY KEY, note text); $sql"
	);
	my $doomed_stream = Replapply::Stream->new($source, $doomed, 'erp')->create->start;
	follows('another database follows the same source');
	$doomed_stream->shows('state', $state, "its stream is $state");
	$doomed->disconnect;
	is(error_of(sub { $admin->query("DROP DATABASE $state") }),
		'', 'and does not block DROP DATABASE');
}

$target->query('SET client_min_messages = error; DROP EXTENSION replapply');
eventually($admin, workers_in('target'), 0, 'DROP EXTENSION ends a worker');

$_->disconnect for $source, $target, $admin;
done_testing();
