# The states in repl_stream_tables: how they begin, what a user's actions do to
# them, and how a worker keeps them.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use Replapply::Poll qw(await eventually);
use Replapply::Stream;
use Replapply::Tables qw(loaded_stream new_stream end_stream states findings);
use Replapply::Test   qw(start_node new_database error_of tables_match);
use Test::More;

my $node = start_node('main', 'fsync = off', 'max_worker_processes = 12');

sub tables
{
	my (@names) = @_;
	return join ';', map { "CREATE TABLE $_ (id int PRIMARY KEY, n int)" } @names;
}

my ($source, $target, $stream) = new_stream(
	$node,
	both => tables(qw(empty filled unloaded)),
	source => tables('lacking')
	  . '; INSERT INTO filled VALUES (1); INSERT INTO unloaded VALUES (1)',
	target => 'INSERT INTO filled VALUES (1)');

is( states($target),
	'filled:unverified lacking:missing unloaded:stale',
	'the states of a new stream');
is($stream->status('stale_tables'), 2, 'of which two are counted');
like(
	findings($target),
	qr/public.lacking is missing here\n.*public.unloaded is stale: it is empty here/,
	'and are findings');

$source->query('INSERT INTO lacking VALUES (1)');
like(error_of(sub { $stream->pull }), qr/42P01/, 'a missing table stops a pull');
$target->query(tables('lacking'));
$stream->pull;
is(states($target), 'filled:unverified unloaded:stale', 'and so loses nothing');

$target->query("SELECT repl_refresh('unloaded', stream => 'erp', $_)")
  for 'dry_run => true', 'delete_extra => false';
is(states($target), 'filled:unverified unloaded:stale',
	'a refresh that may leave differences proves nothing');

sub refresh_all
{
	$target->query("CALL repl_refresh_all('erp')");
	return;
}

refresh_all();
is( $target->query(
		"SELECT count(loaded_at) FROM repl_stream_tables WHERE state = 'following'"),
	4, 'a whole one makes its tables following');

$target->query("SELECT repl_set_table('filled', insert_exists => 'error')");
is(states($target), '', 'a rule changes no state');
$target->query("SELECT repl_set_table('filled', filter => 'id > 0')");
is(states($target), 'filled:unverified', 'a mapping does');
refresh_all();
$target->query("SELECT repl_set_table('filled', filter => 'id > 0')");
is(states($target), '', 'unless it is the same');

$stream->alter(on_error => 'queue');
$_->query('INSERT INTO filled VALUES (2)') for $target, $source;
$stream->pull;
$target->query('SELECT repl_discard(array_agg(id)) FROM repl_failed');
is(states($target), 'filled:unverified', 'so does a discarded change');

$target->query("SELECT repl_set_position('erp', position) FROM repl_positions");
$stream->pull;
is( states($target),
	'filled:unverified lacking:unverified unloaded:unverified',
	'and a position that is set, for all tables that have rows');
refresh_all();

my $dump = PostgreSQL::Test::Utils::tempdir() . '/target.dump';
my $copy = new_database($node, 'copy');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, '-d', $target->connstr ], 'a dump');
$node->command_ok([ 'pg_restore', '-d', $copy->connstr, $dump ], 'and its restore');
$source->query('ALTER TABLE filled ALTER n TYPE int USING 1');
Replapply::Stream->new($source, $copy, 'erp')->alter(conninfo => $source->connstr);
is(states($copy), 'filled:stale', 'keep the record, which tells what has happened since');
$copy->disconnect;
refresh_all();

# The source's catalog is behind the stream while a commit waits for a standby.
$source->query("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
$_->query('SET synchronous_commit = local') for $source, $target;
$source->query('SELECT pg_reload_conf()');
await($source, "SELECT current_setting('synchronous_standby_names') <> ''");
$target->query('CHECKPOINT');
my $writer = IPC::Run::start(
	[ 'psql', '-Xq', '-d', $source->connstr, '-c',
	  'TRUNCATE unloaded; INSERT INTO unloaded VALUES (1)' ]);
await($source, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
error_of(sub { $stream->pull });    # it may warn that the table is locked
$source->query('ALTER SYSTEM RESET synchronous_standby_names');
$source->query('SELECT pg_reload_conf()');
$writer->finish;
$stream->pull;
is(states($target) . '/' . $target->query(
		"SELECT truncates FROM repl_stat_tables WHERE relation = 'unloaded'::regclass"),
	'/1', 'a TRUNCATE that is decoded before it shows raises no alarm');

$source->query('DROP TABLE lacking');
$stream->pull;
is(states($target), 'lacking:gone', 'a dropped table is gone');
$stream->alter(exclude_tables => '{lacking}');
is(states($target) . findings($target), 'lacking:excluded', 'until it is excluded');

# A worker needs no call to notice.
my $state = "SELECT state FROM repl_stream_tables WHERE source = 'public.unloaded'";
$stream->alter(inspect_interval => '100 ms')->start;
$source->query('ALTER TABLE unloaded ALTER id TYPE int USING id + 1');
eventually($target, $state, 'stale', 'a worker inspects by itself');
like(
	error_of(sub { $stream->catch_up }),
	qr/WARNING: .*public.unloaded is stale/,
	'repl_wait warns');
$source->query('INSERT INTO unloaded VALUES (9)');
eventually($target, 'SELECT max(id) FROM unloaded', 9, 'changes still apply');
refresh_all();
$target->query('TRUNCATE unloaded');
eventually($target, $state, 'stale', 'it notices a target that is emptied');
refresh_all();

for my $round (1 .. 20)
{
	$source->query(
		"TRUNCATE empty; INSERT INTO empty VALUES ($round); DELETE FROM filled;
		 INSERT INTO filled VALUES ($round)");
	is(findings($target), '', "no false alarm under traffic, round $round");
}

$stream->alter(inspect_interval => '1 hour', load_tables => 'auto')->catch_up;
$source->query('ALTER TABLE unloaded ALTER id TYPE int USING id + 1');
$stream->catch_up;
tables_match($source, $target, 'unloaded',
	'under load_tables => auto, repl_wait waits for what it finds');

$target->query('CREATE ROLE visitor; SET ROLE visitor');
is($target->query('SELECT count(*) FROM repl_stream_tables'),
	0, 'a stranger sees no table');
$target->query('RESET ROLE');
end_stream($source, $target, $stream);

# Two sites that follow each other.
my ($north, $south, $to_south) = new_stream(
	$node,
	both => tables('items'),
	source => 'CREATE EXTENSION replapply',
	target => 'CREATE PUBLICATION changes FOR ALL TABLES',
	options => { two_way => 'true' });
my $to_north =
  Replapply::Stream->new($south, $north, 'back')->create(two_way => 'true');
$_->query(tables('later')) for $north, $south;
$north->query('INSERT INTO items VALUES (1); INSERT INTO later VALUES (1)');
$south->query('INSERT INTO items VALUES (2); INSERT INTO later VALUES (2)');
$_->pull for ($to_south, $to_north) x 2;
$south->query('DELETE FROM items');
$_->pull for ($to_south, $to_north) x 2;
is(states($north) . states($south), '', 'two-way streams raise no alarm');

subtest 'an inspection of a table that is ahead of the stream' => sub {
	my ($source, $target, $stream) = new_stream($node, both => 'CREATE TABLE t (id int PRIMARY KEY, a int, b text)');
	$source->query(q{INSERT INTO t VALUES (1, 7, 'old')});
	$source->query('ALTER TABLE t ALTER a TYPE bigint USING a + 1; ALTER TABLE t RENAME b TO c');
	$stream->pull;
	is($target->query('TABLE t'), '1|7|old', 'does not change how older rows are decoded');
	end_stream($source, $target, $stream);
};

done_testing();
