# A follower commits without waiting for the disk, except where somebody relies on it.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use Replapply::Crash qw(lose_unflushed_commits);
use Replapply::Poll  qw(await eventually);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database tables_match);
use Test::More;

my $source_node = start_node('source');
my $target_node = start_node('target', 'restart_after_crash = on', 'bgwriter_lru_maxpages = 0');
my $source = new_database($source_node, 'shop');
my $target = new_database($target_node, 'shop');

# With no key, a change that came twice would show.
$_->query('CREATE TABLE log (n int)') for $source, $target;
$source->query('CREATE TABLE far (n int); CREATE PUBLICATION changes FOR ALL TABLES');
my $shard = new_database($source_node, 'shard');
$shard->query('CREATE TABLE far (n int)');
$target->query(
	"CREATE EXTENSION replapply; CREATE EXTENSION postgres_fdw;
	 CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '@{[ $source_node->host ]}', port '@{[ $source_node->port ]}', dbname 'shard');
	 CREATE USER MAPPING FOR CURRENT_USER SERVER shard;
	 CREATE FOREIGN TABLE far (n int) SERVER shard");
my $stream = Replapply::Stream->new($source, $target, 'shop')->create(conninfo => $source->connstr . ' application_name=Replica');

# Inserts a row at the source, and returns a position inside its transaction.
sub insert
{
	my ($table, $n) = @_;
	return $source->query("INSERT INTO $table VALUES ($n) RETURNING pg_current_wal_insert_lsn()");
}

sub has_row
{
	my ($n) = @_;
	return "SELECT count(*) = 1 FROM log WHERE n = $n";
}

sub is_confirmed
{
	my ($position) = @_;
	return "SELECT confirmed_flush_lsn > '$position' FROM pg_replication_slots";
}

# Leaves the stream stopped, having kept its worker from fetching the row again.
sub survives_crash
{
	my ($n, $code) = @_;
	lose_unflushed_commits(
		$target_node, $target,
		sub {
			$code->();
			$shard->query('SET synchronous_commit = local; ALTER DATABASE shop ALLOW_CONNECTIONS false');
		});
	$stream->stop;
	$shard->query('ALTER DATABASE shop ALLOW_CONNECTIONS true');
	return $target->query(has_row($n)) eq 't';
}

sub set_standbys
{
	my ($site, $names) = @_;
	$site->query("ALTER SYSTEM SET synchronous_standby_names = '$names'");
	$site->query('SELECT pg_reload_conf()');
	await($site, "SELECT current_setting('synchronous_standby_names') = '$names'");
	return;
}

# An inspection may happen to flush the commit, so try until one is lost.
my ($lost, $position);
for my $n (1 .. 10)
{
	$stream->start->catch_up;
	$lost = !survives_crash($n, sub { $position = insert('log', $n); await($target, has_row($n)) });
	last if $lost;
}
ok($lost, 'a crash can undo what a worker has committed');
is($source->query(is_confirmed($position)), 'f', 'but the slot has not been told of it');
$stream->start->catch_up;
tables_match($source, $target, 'log', 'so it comes again, once');

$position = insert('log', 11);
eventually($source, is_confirmed($position), 't', 'the slot is told when the WAL writer has flushed');

ok(survives_crash(12, sub { insert('log', 12); $stream->catch_up }), 'what repl_wait has waited for is durable');
ok(survives_crash(13, sub { insert('log', 13); $target->query('SET synchronous_commit = off'); $stream->pull }),
	'and so is what repl_pull has applied');

$stream->start->catch_up;
lose_unflushed_commits(
	$target_node, $target,
	sub {
		$position = insert('far', 1);
		await($target, "SELECT position::pg_lsn > '$position' FROM repl_positions");
	});
$stream->catch_up->stop;
is($shard->query('TABLE far'), '1', "a foreign table's row is not written again after a crash");

set_standbys($source, 'replica');
$stream->start;
await($source, q{SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'});
ok(survives_crash(14, sub { insert('log', 14) }), "as the source's synchronous standby, it has flushed what the source commits");
set_standbys($source, '');

$target_node->backup('copy');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($target_node, 'copy', has_streaming => 1);
$stream->start->catch_up;
set_standbys($target, 'standby');

# Commits wait for a standby only once the checkpointer has read the setting.
$target->query('CHECKPOINT');
$position = insert('log', 15);
eventually($target, q{SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'replapply worker'},
	'SyncRep', "a worker waits for the target's synchronous standby");
is($source->query(is_confirmed($position)), 'f', 'and does not tell the slot meanwhile');
$standby->start;
eventually($source, is_confirmed($position), 't', 'until the standby has the commit');
$stream->stop;
tables_match($source, $target, 'log', 'nothing was lost or repeated');

$_->disconnect for $source, $target, $shard;
done_testing();
