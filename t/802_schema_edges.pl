# Schema changes where they meet options, other streams and the target's own objects.

use strict;
use warnings FATAL => 'all';

use Replapply::Poll    qw(await);
use Replapply::Schemas qw(replicate mirrors last_change);
use Replapply::Stream;
use Replapply::Test qw(start_node error_of tables_match);
use Test::More;

my @nodes = (start_node('source'), start_node('target', 'shared_preload_libraries = replapply'));
$nodes[1]->safe_psql('postgres', 'CREATE ROLE keeper; CREATE ROLE operator LOGIN IN ROLE keeper;
	GRANT SET ON PARAMETER session_replication_role TO operator');

my $ITEMS = q{CREATE TABLE items (id int PRIMARY KEY, note text); INSERT INTO items VALUES (1, 'one');};

# Runs a case on a replica that is up to date.  The target may have tables beforehand.
sub scenario
{
	my ($name, $sql, $local_sql, $case) = @_;
	my ($source, $target, $stream) = replicate(@nodes, $sql);
	if ($local_sql)
	{
		$stream->drop;
		$target->query("SET ROLE keeper; $local_sql; RESET ROLE");
		$stream->create(schema_changes => 'apply', table_owner => 'keeper');
	}
	$stream->pull;
	subtest $name => sub { is(error_of(sub { $case->($source, $target, $stream) }), '', 'with no other error') };
	$stream->drop;
	$_->disconnect for $source, $target;
	return;
}

scenario 'a change of type, with rows that only the target still has',
  "$ITEMS CREATE PUBLICATION changes FOR TABLE items WITH (publish = 'insert')", '', sub {
	my ($source, $target, $stream) = @_;
	$source->query('DELETE FROM items; ALTER TABLE items ALTER note TYPE int USING length(note)');
	like(error_of(sub { $stream->pull }), qr/is blocked.*invalid input syntax/s, 'is blocked');
	is($target->query('TABLE items'), '1|one', 'and keeps their values');
	$target->query(q{UPDATE items SET note = '3'});
	$stream->pull;
	is($target->query('SELECT note + 1 FROM items'), 4, 'until they fit');
  };

scenario 'a change of type, with rows that are marked as deleted', $ITEMS,
  q{CREATE TABLE items (id int PRIMARY KEY, note text, gone boolean); RESET ROLE; SELECT repl_set_table('items', deleted_column => 'gone')}, sub {
	my ($source, $target, $stream) = @_;
	$source->query('DELETE FROM items');
	$stream->pull;
	$source->query('ALTER TABLE items ALTER note TYPE int USING length(note)');
	like(error_of(sub { $stream->pull }), qr/is blocked.*invalid input syntax/s, 'is blocked');
	is($target->query('TABLE items'), '1|one|t', 'and keeps their values');
	$target->query(q{UPDATE items SET note = '3'});
	$stream->pull;
  };

scenario 'a column that a filter reads comes back', "$ITEMS INSERT INTO items VALUES (2, 'two');",
  q{CREATE TABLE items (id int PRIMARY KEY, note text); RESET ROLE; SELECT repl_set_table('items', filter => $$note = 'one'$$)}, sub {
	my ($source, $target, $stream) = @_;
	$source->query('ALTER TABLE items DROP note');
	$stream->pull;
	$source->query(q{ALTER TABLE items ADD note text DEFAULT 'one'});
	$stream->pull;
	is($target->query('SELECT count(*) FROM items'), 2, 'the table is loaded');
  };

scenario 'a load that would overwrite sums',
  'CREATE TABLE stock (id int PRIMARY KEY, n int); ALTER TABLE stock REPLICA IDENTITY FULL; INSERT INTO stock VALUES (1, 1)',
  q{CREATE TABLE stock (id int PRIMARY KEY, n int); RESET ROLE; SELECT repl_set_table('stock', delta_columns => '{n}')}, sub {
	my ($source, $target, $stream) = @_;
	$source->query('ALTER TABLE stock ADD z float DEFAULT random(); UPDATE stock SET n = n + 1');
	error_of(sub { $stream->pull });
	await($target, q{SELECT reason ~ 'update_differs.*repl_refresh' FROM repl_stream_tables});
	$target->query($target->query(q{SELECT substring(reason FROM 'SELECT . FROM repl_refresh.*?;') FROM repl_stream_tables}));
	$stream->pull;
	tables_match($source, $target, 'stock', 'is refused, with a hint that works though a parked change fails');
	is($target->query('SELECT state FROM repl_stream_tables'), 'following', 'and the table follows');
  };

scenario 'a table that is emptied for its load', 'CREATE TABLE log (id int); ALTER TABLE log REPLICA IDENTITY FULL', '', sub {
	my ($source, $target, $stream) = @_;
	$target->query('CREATE TABLE archive () INHERITS (log); ALTER TABLE archive OWNER TO keeper; INSERT INTO archive VALUES (7)');
	$source->query('INSERT INTO log VALUES (1), (1)');
	$stream->pull;
	$source->query(q{DELETE FROM log WHERE ctid = '(0,1)'; ALTER TABLE log ADD PRIMARY KEY (id)});
	$stream->pull;
	is($target->query('SELECT tableoid::regclass, id FROM log ORDER BY id'), "log|1\narchive|7", 'spares the tables that inherit from it');
};

scenario 'a kept table that had a source option', $ITEMS,
  q{CREATE TABLE goods (id int PRIMARY KEY, note text); RESET ROLE; SELECT repl_set_table('goods', source => 'public.items')}, sub {
	my ($source, $target, $stream) = @_;
	$source->query('DROP TABLE items');
	$stream->pull;
	$source->query(q{CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (9)});
	$stream->pull;
	my $kept = $target->query(q{SELECT relname FROM pg_class WHERE relkind = 'r' AND relname ~ '^repl_kept_goods'});
	is($target->query("TABLE $kept"), '1|one', 'keeps its rows');
	mirrors($source, $target, 'and the next table of that name is created');
  };

scenario 'columns that only column_map or the filter reads',
  q{CREATE TABLE users (id int PRIMARY KEY, password text, region text); INSERT INTO users VALUES (1, 'secret', 'eu')},
  q{CREATE TABLE users (id int PRIMARY KEY, size int);
	SELECT repl_set_table('users', column_map => '{"size": "length(password::text)"}', filter => $$region = 'eu'$$)}, sub {
	my ($source, $target, $stream) = @_;
	is($target->query('SELECT state FROM repl_stream_tables'), 'unverified', 'with a filter, an empty table may be right');
	$target->query(q{CALL repl_load('s', '{users}')});
	$source->query(q{ALTER TABLE users RENAME password TO phrase; INSERT INTO users VALUES (2, 'abc', 'eu'), (3, 'x', 'us')});
	$stream->pull;
	is($target->query('SELECT * FROM users ORDER BY id'), "1|6\n2|3", 'are not added to a table that is here already');
  };

scenario 'labels that exchange their names, in an enum that two streams use', q{
	CREATE TYPE side AS ENUM ('left', 'right');
	CREATE TABLE a (id int PRIMARY KEY, side side); CREATE TABLE b (LIKE a INCLUDING ALL);
	INSERT INTO a VALUES (1, 'left'); INSERT INTO b VALUES (1, 'left');
	CREATE PUBLICATION changes FOR TABLE a; CREATE PUBLICATION others FOR TABLE b}, '', sub {
	my ($source, $target, $stream) = @_;
	my $other = Replapply::Stream->new($source, $target, 'other')
	  ->create(publication => 'others', schema_changes => 'apply', table_owner => 'keeper')->pull;
	$source->query(
		q{ALTER TYPE side RENAME VALUE 'left' TO 'x'; ALTER TYPE side RENAME VALUE 'right' TO 'left';
		  ALTER TYPE side RENAME VALUE 'x' TO 'right'});
	$_->pull for $stream, $other;
	mirrors($source, $target, 'are exchanged once');
	$other->drop;
};

my $SALES = q{PARTITION BY RANGE (id); CREATE TABLE sales_0 PARTITION OF sales FOR VALUES FROM (0) TO (10);};
scenario 'a partition that is detached from a table with ignore_columns',
  "CREATE TABLE sales (id int PRIMARY KEY, note text) $SALES",
  "CREATE TABLE sales (id int PRIMARY KEY) $SALES SELECT repl_set_table('sales', ignore_columns => '{note}')", sub {
	my ($source, $target, $stream) = @_;
	for my $sql (q{INSERT INTO sales VALUES (1, 'one')}, 'ALTER TABLE sales RENAME note TO remark',
		q{ALTER TABLE sales DETACH PARTITION sales_0; INSERT INTO sales_0 VALUES (2, 'two')})
	{
		$source->query($sql);
		$stream->pull;
	}
	tables_match($source, $target, 'sales_0', 'gets the column with its older values');
  };

scenario "an index with the name of one of the target's own", $ITEMS, '', sub {
	my ($source, $target, $stream) = @_;
	$target->query('CREATE INDEX lookup ON items (id)');
	$source->query('CREATE UNIQUE INDEX lookup ON items (note)');
	like(error_of(sub { $stream->pull }), qr/is blocked.*"lookup" already exists/s, 'is blocked');
	$source->query('DROP INDEX lookup');
	$stream->pull;
	is($target->query(q{SELECT to_regclass('lookup')}), 'lookup', "and does not take the target's along when it is dropped");
};

scenario "a column with the name of one of the target's own", $ITEMS, '', sub {
	my ($source, $target, $stream) = @_;
	$target->query(q{ALTER TABLE items ADD early text DEFAULT 'x', ADD remark text; UPDATE items SET remark = 'ours'});
	$source->query(q{ALTER TABLE items ADD early text DEFAULT 'x'});
	$stream->pull;
	$source->query(q{ALTER TABLE items ADD remark text; INSERT INTO items VALUES (2, 'two', 'y', 'theirs')});
	like(error_of(sub { $stream->pull }), qr/is blocked.*"remark" of table public.items is here already/s, 'is blocked if that has values');
	$target->query('ALTER TABLE items RENAME remark TO ours');
	$stream->pull;
	is($target->query('SELECT early, remark, ours FROM items ORDER BY id'), "x|NULL|ours\ny|theirs|NULL", 'which stay');
};

scenario 'tables whose names differ only in case', $ITEMS, '', sub {
	my ($source, $target, $stream) = @_;
	$source->query(q{CREATE TABLE "Items" (id int PRIMARY KEY); INSERT INTO "Items" VALUES (7); INSERT INTO items VALUES (2, 'two')});
	$stream->pull;
	mirrors($source, $target, 'each get a target');
	$source->query(q{INSERT INTO "Items" VALUES (8); DROP TABLE "Items"; INSERT INTO items VALUES (3, 'three')});
	$stream->pull;
	mirrors($source, $target, 'and are dropped apart');
};

scenario 'a blocked table of a stream that is switched to manual', $ITEMS, '', sub {
	my ($source, $target, $stream) = @_;
	my $ddl = 'CREATE DOMAIN price AS int; ALTER TABLE items ADD price price';
	$source->query("$ddl; INSERT INTO items VALUES (2, 'two', 2)");
	like(error_of(sub { $stream->pull }), qr/is blocked/, 'is blocked');
	$stream->alter(schema_changes => 'manual');
	$target->query($ddl);
	$stream->pull;
	is($target->query('SELECT state FROM repl_stream_tables'), 'loading', 'waits for a load');
	$target->query(q{CALL repl_load('s', '{items}')});
	mirrors($source, $target, 'and loses nothing');
};

scenario 'a stream whose owner is no superuser', $ITEMS, '', sub {
	my ($source, $target, $stream) = @_;
	$stream->alter(owner => 'operator');
	$target->query(q{SELECT repl_set_table('items', 's', compare_columns => '{note}')});
	$source->query(
		q{ALTER TABLE items RENAME note TO remark; ALTER TABLE items ADD n serial UNIQUE;
		  CREATE SCHEMA more; CREATE TABLE more.things (id serial PRIMARY KEY); INSERT INTO more.things DEFAULT VALUES});
	$stream->start->catch_up;
	mirrors($source, $target, 'follows too', 'public|more');
};

scenario "a partition that was attached without its parent's default",
  'CREATE TABLE sales (id int PRIMARY KEY, n int DEFAULT 7) PARTITION BY LIST (id);', '', sub {
	my ($source, $target, $stream) = @_;
	$source->query('CREATE TABLE bare (LIKE sales); ALTER TABLE sales ATTACH PARTITION bare DEFAULT');
	$stream->pull;
	$source->query('ALTER TABLE sales DETACH PARTITION bare');
	$stream->pull;
	mirrors($source, $target, 'has none once it is detached');
  };

done_testing();
