# Refreshing and comparing from a stream's source.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll qw(await eventually);
use Replapply::Session;
use Replapply::Stream qw(follow_items slots_at);
use Replapply::Test   qw(start_node error_of tables_match);
use Replapply::Traffic;
use Test::More;

my ($source_node, $target_node) = map { start_node($_) } qw(source target);
my ($source, $target, $stream) = follow_items($source_node, $target_node);
my $slot = $stream->slot;

sub refresh
{
	my ($table, @more) = @_;
	my $arguments = join ', ', "'$table'", "stream => 'erp'", @more;
	return $target->query("SELECT * FROM repl_refresh($arguments)");
}

sub differences
{
	my ($table) = @_;
	return $target->query(
		"SELECT string_agg(key::text || ' ' || difference, ', ' ORDER BY key)
		 FROM repl_compare('$table', stream => 'erp')");
}

subtest 'under traffic' => sub {
	$_->query(
		'CREATE TABLE stock (id int PRIMARY KEY, quantity int, note text);
		 CREATE TABLE moves (id int, amount int)') for $source, $target;
	$source->query(
		q{ALTER TABLE stock REPLICA IDENTITY FULL;
		  ALTER TABLE moves REPLICA IDENTITY FULL;
		  INSERT INTO stock SELECT n, 100, E'a\t\\\\N\n' FROM generate_series(1, 20000) n;
		  ALTER PUBLICATION changes ADD TABLE stock, moves});
	$target->query(
		"INSERT INTO stock SELECT n, 7, 'stale' FROM generate_series(5001, 25000) n;
		 INSERT INTO moves VALUES (0, 0);
		 SELECT repl_set_table('stock', delta_columns => '{quantity}')");

	my $writers = Replapply::Traffic->start(
		$source, '\set id random(1, 200)
		BEGIN;
		UPDATE stock SET quantity = quantity + 1 WHERE id = :id;
		INSERT INTO moves VALUES (:id, 1);
		COMMIT;');
	$target->query('CREATE TABLE sizes (n bigint)');
	my $readers = Replapply::Traffic->start($target,
		'INSERT INTO sizes SELECT count(*) FROM stock;');
	await($source, 'SELECT count(*) > 20 FROM moves');
	await($target, 'SELECT count(*) > 0 FROM sizes');

	is(refresh('stock'), '5000|15000|5000|0|0|0',
		'missing, stale and extra rows are mended');
	refresh('moves');
	$stream->start->catch_up;
	refresh($_) for qw(stock moves stock);
	for my $table (qw(stock moves stock))
	{
		unlike(differences($table), qr/missing|extra|differs/,
			"lag shows no false difference in $table");
	}
	$_->stop for $writers, $readers;
	$stream->catch_up;

	tables_match($source, $target, $_, "$_ ends equal") for qw(stock moves);
	is($target->query('SELECT min(n) FROM sizes'),
		20000, 'readers never saw the table shrink');
	is($target->query('SELECT count(*) FROM repl_conflicts'),
		0, 'and no change met a conflict');
	is(differences('stock'), 'NULL', 'a comparison finds nothing');
};

subtest 'rows in flight' => sub {
	$source->query('INSERT INTO items VALUES (1), (2), (3), (4)');
	$stream->catch_up->stop;
	$source->query(
		"UPDATE items SET id = 5 WHERE id = 1; UPDATE items SET note = 'x' WHERE id = 2"
	);
	$target->query(
		"UPDATE items SET note = 'drift' WHERE id = 3; DELETE FROM items WHERE id = 4"
	);
	is( differences('items'),
		'{"id": 1} in_flight, {"id": 2} in_flight, {"id": 3} differs, '
		  . '{"id": 4} missing, {"id": 5} in_flight',
		'are told from drift');
	is(refresh('items', 'dry_run => true'), '2|2|1|0|0|0', 'a dry run counts');
	$stream->pull;
	is( differences('items'),
		'{"id": 3} differs, {"id": 4} missing',
		'and stores no boundary');
	is(slots_at($source), $slot, 'no slot is left');
};

subtest 'failure and cancel' => sub {
	$source->query("INSERT INTO items VALUES (6, 'pending')");
	my $before = $target->rows_of('items');
	$target->query('ALTER TABLE items ADD CONSTRAINT no_4 CHECK (id <> 4)');
	like(error_of(sub { refresh('items') }), qr/23514/, 'a bad row is an error');
	$target->query('ALTER TABLE items DROP CONSTRAINT no_4');

	my $holder = Replapply::Session->new($target_node, 'target');
	$holder->query('BEGIN; LOCK items IN ROW EXCLUSIVE MODE');
	my $waiting = $target_node->background_psql('target', on_error_stop => 0);
	$waiting->query_until(qr/sent/,
		"\\echo sent\nSELECT repl_refresh('items', stream => 'erp');\n");
	eventually(
		$target,
		'SELECT relation, operation, phase, rows_read, rows_written FROM repl_progress',
		'items|refresh|waiting for writers|0|0',
		'progress shows from another connection');
	$target->query('SELECT pg_cancel_backend(pid) FROM repl_progress');
	eventually($target, 'SELECT count(*) FROM repl_progress',
		0, 'a cancel ends it');
	$waiting->quit;
	$holder->query('COMMIT');

	is($target->rows_of('items'), $before, 'the table is as it was');
	is(slots_at($source), $slot, 'no slot is left');
	$stream->pull;
	is($target->query('SELECT note FROM items WHERE id = 6'),
		'pending', 'and the stream still has its changes');
};

subtest 'a cancel while the source holds the snapshot up' => sub {
	my $holder = Replapply::Session->new($source_node, 'source');
	$holder->query('BEGIN; SELECT pg_current_xact_id()');
	$target->query("SET statement_timeout = '300ms'");
	like(error_of(sub { refresh('items') }), qr/57014/, 'is answered');
	$target->query('RESET statement_timeout');
	eventually($source, 'SELECT count(*) FROM pg_replication_slots',
		1, 'and the source drops the slot');
	$holder->query('COMMIT');
};

subtest 'all tables' => sub {
	$source->query(
		"CREATE TABLE part (id serial PRIMARY KEY, v int) PARTITION BY RANGE (id);
		 CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10);
		 CREATE TABLE high PARTITION OF part DEFAULT;
		 CREATE TABLE narrow (id int PRIMARY KEY, shown int, secret int);
		 CREATE TABLE nothing (id int PRIMARY KEY);
		 INSERT INTO part (v) SELECT generate_series(1, 15);
		 SELECT setval('part_id_seq', 70);
		 INSERT INTO narrow SELECT n, n, n FROM generate_series(1, 4) n;
		 ALTER PUBLICATION changes ADD TABLE part, nothing, narrow (id, shown) WHERE (id > 2);
		 ALTER PUBLICATION changes SET (publish_via_partition_root)");
	like(
		error_of(sub { $target->query("CALL repl_refresh_all('erp')") }),
		qr/42P01: table public.narrow does not exist/,
		'a missing table is an error');
	$target->query(
		"CREATE TABLE part (id serial PRIMARY KEY, v int);
		 CREATE TABLE narrow (id int PRIMARY KEY, shown int, secret int);
		 CREATE TABLE nothing (id int PRIMARY KEY)");
	$target->query("CALL repl_refresh_all('erp')");
	tables_match($source, $target, $_, "$_ is loaded") for qw(part items);
	is($target->rows_of('narrow'),
		"(3,3,)\n(4,4,)", 'row filters and column lists hold');
	is($target->query("SELECT * FROM repl_sync_sequences('erp')"),
		'part_id_seq|70', "a sequence moves past the source's own");
};

subtest 'keys that differ between the sides' => sub {
	$target->query("SELECT repl_set_table('items', key_columns => '{note}')");
	like(
		error_of(sub { refresh('items') }),
		qr/23505: source has more than one row for a key/,
		'are an error');
	$target->query("SELECT repl_reset_table('items')");
};

subtest 'queued changes that a load covers' => sub {
	$stream->alter(on_error => 'queue');
	$target->query('INSERT INTO items VALUES (7)');
	$source->query("INSERT INTO items VALUES (7, 'theirs')");
	is($stream->pull->status('failed'), 1, 'wait at first');
	refresh('items');
	is($stream->status('failed'), 0, 'and are retired');
	tables_match($source, $target, 'items', 'with the table equal');
};

done_testing();
