# What a stream does for each kind of schema change, and what it says about it.

use strict;
use warnings FATAL => 'all';

use Replapply::Poll    qw(eventually);
use Replapply::Schemas qw(replicate mirrors last_change);
use Replapply::Session;
use Replapply::Stream;
use Replapply::Test qw(start_node new_database error_of tables_match);
use Test::More;

my @nodes = (start_node('source'), start_node('target', 'shared_preload_libraries = replapply'));
$nodes[0]->safe_psql('postgres', 'CREATE ROLE reader LOGIN REPLICATION');
$nodes[1]->safe_psql('postgres', 'CREATE ROLE keeper');

my $ITEMS = q{
	CREATE TABLE items (id int PRIMARY KEY, amount int, note varchar(10));
	INSERT INTO items VALUES (1, 10, 'one'), (2, 20, 'two');};
my $OTHERS = 'CREATE TABLE others (id int PRIMARY KEY);';
my $SALES = q{
	CREATE TABLE sales (id int PRIMARY KEY, amount int) PARTITION BY RANGE (id);
	CREATE TABLE sales_0 PARTITION OF sales FOR VALUES FROM (0) TO (10);
	CREATE TABLE sales_1 PARTITION OF sales FOR VALUES FROM (10) TO (20);
	INSERT INTO sales VALUES (1, 1), (11, 11);};

# Runs a case on a replica that is up to date.
sub scenario
{
	my ($name, $sql, $options, $case) = @_;
	my ($source, $target, $stream) = replicate(@nodes, $sql, %$options);
	$stream->pull;
	subtest $name => sub { is(error_of(sub { $case->($source, $target, $stream) }), '', 'with no other error') };
	$stream->drop;
	$_->disconnect for $source, $target;
	return;
}

sub state_of
{
	my ($target, $table) = @_;
	return $target->query("SELECT state FROM repl_stream_tables WHERE source = 'public.$table'");
}

subtest 'an empty database becomes a replica' => sub {
	my ($source, $target, $stream) = replicate(
		@nodes, qq{$ITEMS $SALES
		CREATE SCHEMA "Odd ""one"""; CREATE TYPE "Odd ""one""".mood AS ENUM ('sad', 'it''s fine');
		CREATE TABLE "Odd ""one"""."Order; --" (
			id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "N°" serial UNIQUE,
			moods "Odd ""one""".mood[] NOT NULL DEFAULT '{sad}', word text COLLATE "POSIX" CHECK (word <> 'a;b'),
			seen timestamptz DEFAULT now(), twice bigint GENERATED ALWAYS AS (id * 2) STORED);
		CREATE INDEX ON "Odd ""one"""."Order; --" (lower(word)) WHERE id > 0;
		INSERT INTO "Odd ""one"""."Order; --" (word) VALUES ('x'), ('y')});
	$stream->start->catch_up;
	mirrors($source, $target, 'with all definitions and rows', 'public|"Odd.*');
	is($target->query('SELECT DISTINCT relowner::regrole FROM repl_stream_tables JOIN pg_class ON oid = relation'),
		'keeper', 'which belong to table_owner');
	is($target->query(q{SELECT count(*) FROM repl_check('s') WHERE severity <> 'info' AND problem !~ 'sequence'}), 0, 'and nothing is in doubt');

	$source->query(q{ALTER TABLE items ADD colour text DEFAULT 'red'; INSERT INTO items VALUES (3, 30, 'three', 'blue')});
	eventually($target, q{SELECT string_agg(to_jsonb(items) ->> 'colour', ' ' ORDER BY id) FROM items},
		'red red blue', 'a change arrives unasked');
	$stream->drop;
	$_->disconnect for $source, $target;
};

subtest 'tables that are here already' => sub {
	my ($source, $target, $stream) = replicate(@nodes, "$ITEMS $OTHERS");
	$stream->drop;
	$target->query("SET ROLE keeper; $ITEMS $OTHERS RESET ROLE");
	$source->query('ALTER TABLE items ADD early int UNIQUE; UPDATE items SET early = id');
	$stream->create(schema_changes => 'apply', table_owner => 'keeper');
	$source->query('ALTER TABLE others RENAME id TO key; INSERT INTO others VALUES (1)');
	$stream->pull;
	mirrors($source, $target, 'are adopted, and get the columns that they lack');
	$stream->drop;
	$_->disconnect for $source, $target;
};

scenario 'the columns of a large table change without its rows being read',
  q{CREATE TABLE big (id int PRIMARY KEY, a int, b varchar(5));
	INSERT INTO big SELECT g, g, 'b' FROM generate_series(1, 100000) g}, {}, sub {
	my ($source, $target, $stream) = @_;
	my $reads = q{SELECT FROM pg_stat_force_next_flush();
		SELECT seq_tup_read / 100, n_tup_upd, n_tup_del, pg_relation_filenode(relid) FROM pg_stat_user_tables WHERE relname = 'big'};

	# Each pull looks at one row here, to see that the table is not empty. This role can read no row at the source.
	$stream->alter(conninfo => $source->connstr . ' user=reader');
	eventually($target, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ '^replapply'}, 0, 'the load has ended');
	my $before = $target->query($reads);
	my $id = 0;
	for my $action ('ADD c int', 'ADD d int NOT NULL DEFAULT 7', 'ADD e timestamptz DEFAULT now()',
		'RENAME a TO z', 'DROP c', 'ALTER b TYPE varchar(9)', 'ALTER b TYPE text', 'RENAME TO huge; ALTER TABLE huge RENAME TO big')
	{
		$source->query("INSERT INTO big VALUES (@{[--$id]}, 1, 'before'::char(5)); ALTER TABLE big $action; INSERT INTO big VALUES (@{[--$id]}, 2)");
		$stream->pull;
		is($target->query($reads), $before, "$action reads nothing here");
	}
	is($target->query(q{SELECT DISTINCT outcome FROM repl_schema_changes WHERE change !~ 'created' AND statements IS NOT NULL}), 'applied', 'nothing is loaded');
	is(state_of($target, 'big'), 'following', 'or in doubt');
	my $digest = q{SELECT count(*), md5(string_agg((id, z, b, d, e)::text, '' ORDER BY id)) FROM big};
	is($target->query($digest), $source->query($digest), 'and the tables are equal');
  };

scenario 'a rewrite is loaded', $ITEMS, {}, sub {
	my ($source, $target, $stream) = @_;
	$source->query('ALTER TABLE items ALTER amount TYPE bigint USING amount * 100, ADD luck float8 DEFAULT random()');
	$stream->pull;
	mirrors($source, $target, 'with the values that were never sent');
	is(last_change($target, 'relation, outcome'), 'items|loaded', 'as the log says');
};

scenario 'what is dropped is kept', "$ITEMS $SALES $OTHERS", {}, sub {
	my ($source, $target, $stream) = @_;
	$source->query('ALTER TABLE items ALTER amount SET NOT NULL; INSERT INTO others VALUES (1)');
	$stream->pull;
	$source->query(
		q{ALTER TABLE items DROP amount; INSERT INTO items VALUES (3, 'three'); DROP TABLE sales_0;
		  INSERT INTO others VALUES (2); DROP TABLE others;} . $OTHERS);
	$stream->pull;
	mirrors($source, $target, 'out of the way');
	is($target->query('SELECT id, repl_kept_amount_2 FROM items ORDER BY id'), "1|10\n2|20\n3|NULL", 'a column');
	my ($others, $sales) = split /\n/,
	  $target->query(q{SELECT relname FROM pg_class WHERE relkind = 'r' AND relname ~ '^repl_kept' ORDER BY 1});
	is($target->query("SELECT id FROM $others ORDER BY 1"), "1\n2", 'a table, with its last changes');
	is($target->query("TABLE $sales"), '1|1', 'a partition');
	is($target->query(q{SELECT problem FROM repl_check('s') WHERE severity <> 'info'}), '', 'and none is a finding');
	is($target->query(q{DO 'BEGIN PERFORM repl_compare_all(''s''); END'; SELECT DISTINCT state FROM repl_stream_tables}), 'following', 'or a difference');
};

scenario 'or dropped here too', "$ITEMS $SALES $OTHERS", { on_drop => 'apply' }, sub {
	my ($source, $target, $stream) = @_;
	$source->query('ALTER TABLE items DROP amount; DROP TABLE sales_0, others');
	$stream->pull;
	mirrors($source, $target, 'under on_drop => apply');
	is($target->query(q{SELECT count(*) FROM pg_attribute WHERE attname || attrelid::regclass ~ 'repl_kept'}), 0, 'leaving nothing');
};

scenario "the target's own columns, indexes, views and options stay", $ITEMS, {}, sub {
	my ($source, $target, $stream) = @_;
	$target->query(
		q{ALTER TABLE items ADD arrived int DEFAULT 1; CREATE INDEX own ON items (note); CREATE VIEW notes AS SELECT note FROM items;
		  SELECT repl_set_table('items', compare_columns => '{amount}', local_columns => '{arrived}')});
	$source->query(q{ALTER TABLE items RENAME amount TO "Total"; ALTER TABLE items RENAME TO goods; INSERT INTO goods VALUES (3, 30, 'three')});
	$stream->pull;
	is($target->query('SELECT "Total", arrived FROM goods WHERE id = 3'), '30|1', 'through renames');
	is($target->query('SELECT DISTINCT relation, compare_columns FROM repl_tables'), 'goods|{Total}', 'which the options follow');
	$source->query(
		q{CREATE TABLE fresh (LIKE goods INCLUDING ALL); INSERT INTO fresh VALUES (9, 90, 'nine');
		  DROP TABLE goods; ALTER TABLE fresh RENAME TO goods});
	$stream->pull;
	is($target->query(q{SELECT note, 'own'::regclass FROM notes}), 'nine|own', 'and through a swap');
};

scenario 'a change that cannot be followed is blocked', "$ITEMS $OTHERS", {}, sub {
	my ($source, $target, $stream) = @_;
	my $domain = 'CREATE DOMAIN price AS int';
	$source->query(qq{$domain; ALTER TABLE items ADD price price; INSERT INTO items VALUES (3, 30, 'three', 3); INSERT INTO others VALUES (1)});
	like(error_of(sub { $stream->pull }), qr/schema change of public.items is blocked.*type "public.price" does not exist/s, 'with its reason');
	is(last_change($target, 'outcome, statements'), 'blocked|ALTER TABLE public.items ADD COLUMN price public.price;', 'and its statements');
	is(state_of($target, 'items'), 'blocked', 'as is its table');
	like($target->query(q{SELECT hint FROM repl_check('s') WHERE severity = 'error'}), qr/review the statements/, 'which repl_check reports');
	tables_match($source, $target, 'others', 'the other tables go on');

	$stream->start;
	like(error_of(sub { $stream->catch_up }), qr/is blocked/, 'repl_wait does not pass it over');
	$source->query('UPDATE items SET price = 5 WHERE id = 1');
	$target->disconnect;
	$nodes[1]->stop('immediate');
	$nodes[1]->start;
	$target->reconnect;
	$target->query($domain);
	$stream->catch_up;
	mirrors($source, $target, 'it goes on once it can, after a crash too');
	is($target->query(q{SELECT count(*) FROM repl_schema_changes WHERE outcome = 'blocked'}), 0, 'and is blocked no more');
};

scenario 'a blocked table that no load may empty', "$ITEMS CREATE PUBLICATION changes FOR TABLE items WITH (publish = 'insert')", {}, sub {
	my ($source, $target, $stream) = @_;
	my $domain = 'CREATE DOMAIN price AS int';
	$source->query($_) for 'DELETE FROM items', q{INSERT INTO items VALUES (3, 30, 'three')},
	  qq{$domain; ALTER TABLE items ADD price price; INSERT INTO items VALUES (4, 40, 'four', 4)};
	like(error_of(sub { $stream->pull }), qr/is blocked/, 'is blocked');
	$target->query($domain);
	$stream->pull;
	is($target->query('SELECT id, price FROM items ORDER BY id'), "1|NULL\n2|NULL\n3|NULL\n4|4", 'keeps its rows, and gets its parked changes');
};

scenario 'a view that is in the way blocks', $ITEMS, { on_drop => 'apply' }, sub {
	my ($source, $target, $stream) = @_;
	$target->query('CREATE VIEW amounts AS SELECT amount FROM items');
	$source->query(q{ALTER TABLE items DROP amount; INSERT INTO items VALUES (3, 'three')});
	like(error_of(sub { $stream->pull }), qr/view public.amounts depends on column amount/, 'and is named');
	is($target->query('SELECT count(*) FROM amounts'), 2, 'and stays');
	$target->query('DROP VIEW amounts; ' . last_change($target, 'statements'));
	$stream->pull;
	mirrors($source, $target, 'the statements may be run by hand');
};

scenario 'a constraint waits for the rows in flight', $ITEMS, {}, sub {
	my ($source, $target, $stream) = @_;
	$source->query($_) for 'INSERT INTO items VALUES (3, -1), (4, 10)', 'DELETE FROM items WHERE id > 2',
	  'ALTER TABLE items ADD CHECK (amount > 0), ADD UNIQUE (amount), ALTER note SET NOT NULL';
	$stream->pull;
	mirrors($source, $target, 'and is then added');
	is(last_change($target, 'outcome'), 'applied', 'with no load');

	$target->query(q{INSERT INTO items VALUES (99, 999, 'local')});
	$source->query('ALTER TABLE items ADD CONSTRAINT small CHECK (amount < 100)');
	like(error_of(sub { $stream->pull }), qr/blocked.*"small" of relation "items" is violated/s, "one that the target's own rows break is blocked");
	$target->query('DELETE FROM items WHERE id = 99');
	$stream->start;
	eventually($target, q{SELECT outcome FROM repl_schema_changes WHERE change ~ 'small'}, 'applied', 'until they are gone');
};

scenario 'a table that the source has swapped for an unpublished one', "$ITEMS CREATE PUBLICATION changes FOR TABLE items", {}, sub {
	my ($source, $target, $stream) = @_;
	$source->query(
		q{CREATE TABLE fresh (LIKE items INCLUDING ALL); INSERT INTO fresh VALUES (9, 90, 'nine');
		  DROP TABLE items; ALTER TABLE fresh RENAME TO items});
	$stream->pull;
	is(state_of($target, 'items'), 'gone', 'is reported');
	is($target->query('SELECT count(*) FROM items'), 2, 'and left as it is');
	$source->query('ALTER PUBLICATION changes ADD TABLE items');
	$stream->pull;
	tables_match($source, $target, 'items', 'until that is published');
};

scenario 'a target that is partitioned otherwise', $ITEMS, {}, sub {
	my ($source, $target, $stream) = @_;
	$target->query('CREATE TABLE sales (id int PRIMARY KEY, amount int); ALTER TABLE sales OWNER TO keeper');
	$source->query("$SALES ALTER TABLE sales ADD note text DEFAULT 'x'");
	$stream->pull;
	tables_match($source, $target, 'sales', 'takes the rows of all partitions');
	$source->query('DROP TABLE sales_0');
	$stream->pull;
	is($target->query('SELECT count(*) FROM sales'), 2, 'keeps those of a dropped one');
	like($target->query(q{SELECT reason FROM repl_stream_tables WHERE state = 'stale'}), qr/keeps the rows of partition public.sales_0/, 'and says so');
	$stream->alter(on_drop => 'apply');
	$target->query(q{CALL repl_load('s', '{sales}')});
	tables_match($source, $target, 'sales', 'until it is loaded');
};

scenario 'schema_map and exclude_tables', "$ITEMS $OTHERS", { schema_map => '{"public": "erp"}', exclude_tables => '{others}' }, sub {
	my ($source, $target, $stream) = @_;
	$source->query(q{CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE items ADD mood mood DEFAULT 'sad'; ALTER TABLE others ADD x int});
	$stream->pull;
	is($target->query('SELECT DISTINCT mood, pg_typeof(mood) FROM erp.items'), 'sad|erp.mood', 'place tables and enums');
	is($target->query(q{SELECT count(*) FROM pg_class WHERE relname = 'others'}), 0, 'and leave tables out');
};

scenario 'queued changes', $ITEMS, { on_error => 'queue' }, sub {
	my ($source, $target, $stream) = @_;
	$target->query('DELETE FROM items WHERE id = 1');
	$source->query('UPDATE items SET amount = 11 WHERE id = 1');
	$stream->pull;
	is($target->query('SELECT count(*) FROM repl_failed'), 1, 'have the old columns');
	$source->query('ALTER TABLE items DROP amount; ALTER TABLE items RENAME note TO amount');
	$stream->pull;
	mirrors($source, $target, 'so their table is loaded');
	is($target->query('SELECT count(*) FROM repl_failed'), 0, 'which replaces them');
};

scenario 'a restored dump', $ITEMS, {}, sub {
	my ($source, $target, $stream) = @_;
	$source->query('ALTER TABLE items ADD a int, ADD b int');
	$stream->alter(on_drop => 'apply')->pull;
	$source->query('ALTER TABLE items DROP amount');
	$stream->pull;
	my $copy = new_database($nodes[1], 'restored');
	my ($dump) = PostgreSQL::Test::Utils::run_command([ 'pg_dump', $target->connstr ]);
	$nodes[1]->safe_psql('restored', $dump);
	is($copy->query('TABLE repl_schema_changes'), $target->query('TABLE repl_schema_changes'), 'has the log');
	$source->query('ALTER TABLE items RENAME a TO c; ALTER TABLE items DROP note; INSERT INTO items VALUES (3, 4, 5)');
	Replapply::Stream->new($source, $copy, 's')->alter(conninfo => $source->connstr)->pull;
	mirrors($source, $copy, 'and goes on, though its columns have other numbers');
	$copy->disconnect;
};

scenario 'a stream that only proposes', $ITEMS, {}, sub {
	my ($source, $target, $stream) = @_;
	$stream->alter(schema_changes => 'manual');
	$source->query(q{ALTER TABLE items ADD colour text DEFAULT 'red'; INSERT INTO items VALUES (3, 30, 'three', 'blue')});
	my $statement = q{ALTER TABLE public.items ADD COLUMN colour text DEFAULT 'red';};
	like(error_of(sub { $stream->pull }), qr/HINT: .*\Q$statement\E/s, "fails, with the statements in the error's hint");
	like($target->query(q{SELECT hint FROM repl_check('s') WHERE severity = 'error'}), qr/\Q$statement\E/, "and in repl_check's");
	is(last_change($target, 'change, outcome'), 'column "colour" added|proposed', 'and alters nothing');
	$target->query(last_change($target, 'statements'));
	$stream->pull;
	mirrors($source, $target, 'it goes on once they are run');
	is(last_change($target, 'outcome') . ' ' . state_of($target, 'items'), 'applied following', 'and notices that');
};

scenario 'a thousand tables', $OTHERS, {}, sub {
	my ($source, $target, $stream) = @_;
	my $for_each = sub {
		my ($sql) = @_;
		$source->query("DO \$\$ BEGIN FOR i IN 1 .. 1000 LOOP EXECUTE format('$sql', i); IF i % 100 = 0 THEN COMMIT; END IF; END LOOP; END \$\$");
		$stream->pull;
	};
	$for_each->('CREATE TABLE t%s (id int PRIMARY KEY); INSERT INTO t%1$s VALUES (1)');
	$for_each->('ALTER TABLE t%s ADD a int DEFAULT 7; INSERT INTO t%1$s VALUES (2, 8)');
	is($target->query('SELECT state, count(*) FROM repl_stream_tables GROUP BY 1'), 'following|1001', 'are created and altered');
	tables_match($source, $target, $_, "as $_ is") for qw(t1 t1000);
};

done_testing();
