# Creating a stream with a source, pulling from it, and dropping it.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll qw(await);
use Replapply::Slot;
use Replapply::Stream qw(publish_items slots_at);
use Replapply::Test   qw(start_node source_and_target error_of tables_match);
use Test::More;

# One cluster is both sides, so a slot waits for the target's transactions too.
my $node = start_node('main');
my ($source, $target) = source_and_target($node);
publish_items($source, $target);
my $stream = Replapply::Stream->new($source, $target, 'erp');

subtest 'a pull applies what was committed' => sub {
	$source->query("INSERT INTO items VALUES (0, 'before the slot')");
	$stream->create;
	like(slots_at($source), qr/^replapply_erp_\w+$/, 'there is one slot');
	is($stream->slot, slots_at($source), 'which the stream names');
	is($stream->status('state'), 'stopped', 'nothing runs yet');

	$stream->pull;
	is($target->rows_of('items'), '', 'older rows are not copied');
	$source->query(
		"TRUNCATE items;
		 INSERT INTO items SELECT n, 'new' FROM generate_series(1, 5) n;
		 UPDATE items SET note = 'changed' WHERE id = 2;
		 DELETE FROM items WHERE id = 3;
		 BEGIN; DELETE FROM items; ROLLBACK");
	$stream->pull;
	tables_match($source, $target, 'items', 'every kind of change arrives');
	is( $source->query(
			'SELECT confirmed_flush_lsn, active FROM pg_replication_slots'),
		$stream->status('position, false'),
		'the slot is idle, at the stored position');

	$source->query(
		'SET synchronous_commit = off;
		 INSERT INTO items VALUES (6);
		 RESET synchronous_commit');
	$stream->pull->pull;
	tables_match($source, $target, 'items', 'so does an unflushed commit');
};

# A catalog lock holds the WAL sender up until the pull has hung up. Its next
# write fails, and it exits with the pull's replies unread.
subtest 'a pull from a busy source confirms the slot' => sub {
	my $waiters = 'FROM pg_locks WHERE NOT granted';
	my $senders = "FROM pg_stat_activity WHERE backend_type = 'walsender'";
	$_->query('CREATE TABLE later (n int)') for $source, $target;
	$source->query('ALTER PUBLICATION changes ADD TABLE later');
	$source->query('INSERT INTO items VALUES (7)');

	my $puller = $node->background_psql('target');
	$target->query('BEGIN; LOCK items');
	$puller->query_until(qr/sent/, "\\echo sent\nCALL repl_pull('erp');\n");
	await($source, "SELECT count(*) = 1 $waiters");
	await($source,
		"SELECT count(*) = 1 $senders AND wait_event ILIKE '%WaitForWAL'");

	$source->query('BEGIN; LOCK pg_publication_rel');
	$node->safe_psql('source', 'INSERT INTO later VALUES (1)');
	await($source, "SELECT count(*) = 2 $waiters");
	$target->query('COMMIT');

	# The pull has hung up once it watches the slot on a second connection.
	await($target, "SELECT count(*) = 2 $senders");
	$source->query('COMMIT');
	$puller->query_safe('SELECT');
	$puller->quit;

	tables_match($source, $target, 'items', 'the pull has done its work');
	is( $source->query(
			'SELECT confirmed_flush_lsn, active FROM pg_replication_slots'),
		$stream->status('position, false'),
		'the slot is idle, at the stored position');
	$stream->pull;
	tables_match($source, $target, 'later', 'the later change is still there');
	$source->query('ALTER PUBLICATION changes DROP TABLE later');
};

subtest 'a backlog is applied in batches of whole transactions' => sub {
	$source->query(
		'TRUNCATE items;
		 DO $$ BEGIN FOR n IN 1..500 LOOP
		   INSERT INTO items SELECT 10 * n + i, n FROM generate_series(0, 9) i;
		   COMMIT;
		 END LOOP; END $$');
	$stream->pull;
	tables_match($source, $target, 'items', 'all of it arrives');
	cmp_ok($target->query('SELECT count(DISTINCT xmin::text) FROM items'),
		'<', 250, 'local commits are fewer');
	is( $target->query(
			'SELECT note FROM items GROUP BY note HAVING count(DISTINCT xmin::text) > 1'
		),
		'',
		'no transaction is split');
};

subtest 'an error keeps the transactions before it' => sub {
	$source->query('TRUNCATE items');
	$stream->pull;
	$target->query("INSERT INTO items VALUES (4, 'local')");
	$source->query("INSERT INTO items VALUES $_")
	  for '(1)', '(2)', '(3), (4)', '(5)';
	for my $attempt (qw(first second))
	{
		like(
			error_of(sub { $stream->pull }),
			qr/23505: .*insert_exists.*HINT: .*CONTEXT: .*source transaction at/s,
			"the $attempt pull raises the conflict");
		is($target->rows_of('items'),
			"(1,)\n(2,)\n(4,local)", 'and stops before its transaction');
	}
	$stream->alter(insert_exists => 'overwrite')->pull;
	tables_match($source, $target, 'items', 'nothing was lost');
};

subtest 'misuse' => sub {
	for my $call ('CALL repl_pull', 'CALL repl_wait', 'SELECT repl_start',
		'SELECT repl_stop')
	{
		like(error_of(sub { $target->query("$call('nowhere')") }),
			qr/42704: .*"nowhere"/, "$call of an unknown stream");
		like(
			error_of(sub { $target->query("$call('default')") }),
			qr/has no source.*HINT: .*conninfo/s,
			"$call with no source");
		like(error_of(sub { $target->query("$call(NULL)") }),
			qr/22004: /, "$call of NULL");
	}
	like(
		error_of(
			sub { $target->query("BEGIN; CALL repl_pull('erp'); ROLLBACK") }),
		qr/ERROR: .*transaction/,
		'a pull in a transaction block');
	like(
		error_of(sub { $stream->catch_up }),
		qr/not started.*HINT: .*repl_start/s,
		'waiting for a stream that is stopped');
};

subtest 'the slot follows the fate of the transaction' => sub {
	my $slot = $stream->slot;
	$target->query("BEGIN; SELECT repl_drop_stream('erp'); ROLLBACK");
	is(slots_at($source), $slot, 'a drop that is rolled back keeps it');
	$target->query(
		"BEGIN; SAVEPOINT s; SELECT repl_drop_stream('erp'); ROLLBACK TO s; COMMIT"
	);
	is(slots_at($source), $slot, 'also when only to a savepoint');
	$stream->drop;
	is(slots_at($source), '', 'a drop takes it along');
};

subtest 'a slot with a given name' => sub {
	$stream->create(slot => 'chosen');
	is(slots_at($source), 'chosen', 'is made if it is missing');
	$stream->drop;
	is(slots_at($source), '', 'and then dropped');

	my $slot = Replapply::Slot->create($source, 'pgoutput', name => 'mine');
	$source->query('INSERT INTO items VALUES (10)');
	$stream->create(slot => 'mine')->pull->drop;
	tables_match($source, $target, 'items', 'one that exists is read on');
	is(slots_at($source), 'mine', 'and left to whoever made it');
	$slot->drop;
};

subtest 'several publications' => sub {
	$_->query('CREATE TABLE others (id int PRIMARY KEY)')
	  for $source, $target;
	$source->query(q{CREATE PUBLICATION "It's, odd" FOR TABLE others});
	$stream->create(publication => q{Changes, "It's, odd"});
	$source->query(
		'INSERT INTO items VALUES (11); INSERT INTO others VALUES (1)');
	$stream->pull->drop;
	tables_match($source, $target, $_, "$_ arrives") for qw(items others);
};

subtest 'a source in the same database' => sub {
	$target->query(
		'CREATE PUBLICATION changes FOR TABLE items;
		 CREATE SCHEMA mirror;
		 CREATE TABLE mirror.items (LIKE items INCLUDING ALL)');
	my $loop = Replapply::Stream->new($target, $target, 'loop')->create;
	$target->query('INSERT INTO items VALUES (12)');
	like(
		error_of(sub { $loop->pull }),
		qr/own source table.*HINT: /s,
		'may not write the table that it reads');
	$loop->alter(schema_map => '{"public": "mirror"}')->pull->drop;
	is($target->rows_of('mirror.items'), '(12,)', 'but may write another');
};

$_->disconnect for $source, $target;
done_testing();
