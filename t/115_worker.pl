# The background worker, and what the status view says of it.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll qw(await eventually);
use Replapply::Session;
use Replapply::Stream qw(follow_items slots_at workers_in);
use Replapply::Test   qw(start_node error_of tables_match);
use Test::More;

my ($source_node, $target_node) = map { start_node($_) } qw(source target);
my ($source, $target, $stream) = follow_items($source_node, $target_node);
my $WORKERS = workers_in('target');

subtest 'starting and stopping' => sub {
	$target->query("BEGIN; SELECT repl_start('erp'); ROLLBACK");
	eventually($target, $WORKERS, 0, 'a start that is rolled back is void');
	is($stream->status('state, pid, lag, lag_bytes, last_error'),
		'stopped|NULL|NULL|NULL|NULL', 'a stopped stream claims no lag');

	my $pid = $stream->start->status('pid');
	is($stream->start->status('state, pid'),
		"running|$pid", 'a second start changes nothing');
	$source->query('INSERT INTO items VALUES (1)');
	eventually($target, 'TABLE items', '1|NULL', 'a change arrives unasked');
	$stream->shows('lag, lag_bytes, last_applied_at IS NOT NULL',
		'00:00:00|0|t', 'and then there is no lag');
	like(
		error_of(sub { $stream->pull }),
		qr/is started.*HINT: .*repl_wait/s,
		'a pull is refused');

	$target->query("BEGIN; SELECT repl_stop('erp'); ROLLBACK");
	$source->query(
		'SET synchronous_commit = off;
		 INSERT INTO items VALUES (2);
		 RESET synchronous_commit');
	$stream->catch_up;
	tables_match($source, $target, 'items',
		'a stop that is rolled back is void, and a wait covers all commits');

	$stream->stop->stop;
	$source->query('INSERT INTO items VALUES (3)');
	eventually($target, $WORKERS, 0, 'a stop ends the worker');
	is($target->query('SELECT max(id) FROM items'), 2, 'at once');
	$stream->start->stop->start->catch_up;
	tables_match($source, $target, 'items', 'a start carries on');
};

subtest 'an error' => sub {
	$stream->stop;
	$target->query("INSERT INTO items VALUES (13, 'local')");
	$source->query("INSERT INTO items VALUES $_")
	  for '(10)', '(11)', '(12), (13)', '(14)';
	$stream->start->shows(
		'state, last_error',
		qr/^retrying\|23505: .*\nDETAIL: .*local.*\nHINT: .*\nCONTEXT: /s,
		'is shown in full');
	is($target->query('SELECT id FROM items WHERE id >= 10 ORDER BY id'),
		"10\n11\n13", 'and holds back nothing before its transaction');
	$stream->shows(q{lag > '0', lag_bytes > 0, last_error_at <= now()},
		't|t|t', 'the stream is behind');
	like(
		error_of(sub { $stream->catch_up('50 ms') }),
		qr/57014: .*DETAIL: .*insert_exists/s,
		'a wait times out, and says why');

	$stream->alter(insert_exists => 'overwrite')->catch_up;
	tables_match($source, $target, 'items', 'a changed option is followed');
	$stream->shows('state, last_error, last_error_at',
		'running|NULL|NULL', 'and the error is cleared');
};

subtest 'a worker that waits for a lock' => sub {
	my $holder = Replapply::Session->new($target_node, 'target');
	$holder->query('BEGIN; SELECT FROM items WHERE id = 1 FOR UPDATE');
	$source->query("UPDATE items SET note = 'late' WHERE id = 1");
	await($target, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	is($stream->status(q{state, lag > '0', lag_bytes > 0}),
		'running|t|t', 'shows its lag');
	is($stream->stop->status('state, last_error'),
		'stopped|NULL', 'and can be stopped');
	$holder->disconnect;
	$stream->start->catch_up;
	tables_match($source, $target, 'items', 'with nothing lost');
};

subtest 'changes to a running stream' => sub {
	$target->query("SELECT repl_set_table('items', local_columns => '{note}')");
	$source->query("INSERT INTO items VALUES (20, 'remote')");
	$stream->catch_up;
	is($target->query('SELECT note FROM items WHERE id = 20'),
		'NULL', "a table's option");

	$_->query('CREATE TABLE others (id int PRIMARY KEY)')
	  for $source, $target;
	$source->query('CREATE PUBLICATION more FOR TABLE others');
	like(
		error_of(
			sub { $stream->catch_up->alter(publication => 'changes, more') }),
		qr/WARNING: .*publication "more" may be newer/,
		'a new publication comes with a warning');
	$source->query('INSERT INTO others VALUES (1)');
	$stream->catch_up;
	tables_match($source, $target, 'others', 'another publication');

	$stream->alter(conninfo => $source->connstr . ' application_name=moved');
	eventually(
		$source,
		"SELECT application_name FROM pg_stat_replication WHERE state = 'streaming'",
		'moved',
		'another conninfo');
};

subtest 'an idle stream' => sub {
	$source->query('CREATE TABLE unpublished AS SELECT generate_series(1, 10000)');
	my $lsn = $source->query('SELECT pg_current_wal_lsn()');
	eventually($source,
		"SELECT confirmed_flush_lsn >= '$lsn' FROM pg_replication_slots",
		't', 'moves the slot');
	is($stream->status("position::pg_lsn >= '$lsn'"),
		't', 'only past what it has stored');
	eventually(
		$source,
		"CHECKPOINT; INSERT INTO unpublished SELECT generate_series(1, 1000);
		 SELECT restart_lsn >= '$lsn' FROM pg_replication_slots",
		't',
		'so that the source can free its WAL');
};

subtest 'dropping a running stream' => sub {
	$stream->drop;
	is(slots_at($source), '', 'drops its slot');
	eventually($target, $WORKERS, 0, 'and ends its worker');
};

$_->disconnect for $source, $target;
done_testing();
