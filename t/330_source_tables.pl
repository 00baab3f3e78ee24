# What changes a table with no decoded change makes it stale, and a refresh
# ends that. Ordinary work does not.
use strict;
use warnings FATAL => 'all';

use Replapply::Tables qw(loaded_stream end_stream states reason findings);
use Replapply::Test   qw(start_node);
use Test::More;

my $node = start_node('main', 'fsync = off');
my ($source, $target, $stream);

sub on_both
{
	my ($sql) = @_;
	$_->query($sql) for $target, $source;
	return;
}

# The step is SQL for the source, or a function.
sub take
{
	my ($step) = @_;
	ref $step ? $step->() : $source->query($step);
	return;
}

sub is_harmless
{
	my ($step, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	take($step);
	my $early = findings($target);
	$stream->pull;
	return is($early . states($target) . findings($target),
		'', 'harmless: ' . ($name // $step));
}

sub makes_stale
{
	my ($table, $reason, $step) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	take($step);
	$stream->pull;
	like(states($target) . ' ' . reason($target, $table),
		qr/^$table:stale .*\Q$reason/, "stale: $reason");
	$target->query("SELECT repl_refresh('$table', stream => 'erp')");
	$stream->pull;
	return is(states($target) . $target->rows_of($table),
		$source->rows_of($table), 'and a refresh mends it');
}

my $tree = 'CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF tree FOR VALUES FROM (0) TO (100);
	CREATE TABLE high PARTITION OF tree FOR VALUES FROM (100) TO (200)';

($source, $target, $stream) = loaded_stream(
	$node,
	both => "CREATE TYPE mood AS ENUM ('calm', 'busy');
		CREATE TYPE pair AS (a int, b int);
		CREATE TABLE t (id int PRIMARY KEY, v text, w text, n int, m mood[], p pair);
		$tree",
	source => "INSERT INTO t VALUES (1, 'v', 'w', -5, '{calm}', (1, 2));
		INSERT INTO tree VALUES (1), (101)",
	target => 'CREATE TABLE rest PARTITION OF tree DEFAULT',
	publication => 'FOR ALL TABLES WITH (publish_via_partition_root)');

my $refill = "INSERT INTO t VALUES (1, 'v', 'w', -5, '{calm}', (1, 2))";
is_harmless($_)
  for (
	"TRUNCATE t; $refill",
	"TRUNCATE t; $refill; GRANT SELECT ON t TO PUBLIC",
	'TRUNCATE tree; INSERT INTO tree VALUES (1), (101)',
	'VACUUM (FREEZE, ANALYZE)',
	'CREATE INDEX ON t (n); REINDEX TABLE t; GRANT SELECT (n) ON t TO PUBLIC',
	"ALTER TABLE t ALTER n SET STATISTICS 5, ALTER v TYPE varchar, SET (fillfactor = 70)",
	'CREATE TABLE p2 PARTITION OF tree FOR VALUES FROM (200) TO (300);
	 INSERT INTO tree VALUES (201)',
	'CREATE TABLE p3 (LIKE tree);
	 ALTER TABLE tree ATTACH PARTITION p3 FOR VALUES FROM (300) TO (400)');
is_harmless(sub { on_both("ALTER TYPE mood ADD VALUE 'sad'") }, 'a new label');
is_harmless(
	sub {
		$source->query('INSERT INTO t VALUES (2)');
		on_both("ALTER TABLE t ADD x text, ADD y numeric(8, 2) DEFAULT 1");
		$source->query("INSERT INTO t (id, x) VALUES (3, 'x')");
	},
	'columns that are added here first, under a backlog');
is_harmless(sub { on_both('ALTER TABLE t RENAME x TO z') }, 'a renamed column');
is_harmless(sub { on_both('ALTER TABLE t DROP z, DROP y') }, 'dropped columns');
is_harmless(
	sub {
		on_both('CREATE TABLE born (id int PRIMARY KEY)');
		$source->query('INSERT INTO born VALUES (1); TRUNCATE born;
			INSERT INTO born VALUES (2)');
	},
	'a table that is published from its birth');
is_harmless(sub { on_both('ALTER TABLE born RENAME TO named') },
	'a renamed table');

makes_stale('t', 'a column was altered', 'ALTER TABLE t ALTER n TYPE int USING n * 2');
makes_stale('t', 'a column was altered',
	"BEGIN; TRUNCATE t; $refill; ALTER TABLE t ALTER n TYPE int USING n * 3; COMMIT");
makes_stale('t', 'rewritten',
	"TRUNCATE t; ALTER TABLE t SET UNLOGGED; $refill; ALTER TABLE t SET LOGGED");
makes_stale('t', 'the type of column "m"',
	sub { on_both("ALTER TYPE mood RENAME VALUE 'busy' TO 'wild'") });
makes_stale('t', 'the type of column "p"',
	sub { on_both('ALTER TYPE pair DROP ATTRIBUTE b, ADD ATTRIBUTE b int') });
my $swap = 'ALTER TABLE t RENAME v TO u; ALTER TABLE t RENAME w TO v;
	ALTER TABLE t RENAME u TO w';
makes_stale('t', 'its columns had other names',
	"$swap; INSERT INTO t (id, v, w) VALUES (4, '1', '2'); $swap");
makes_stale('t', 'column "c" was added',
	sub { on_both('ALTER TABLE t ADD c timestamptz DEFAULT now()') });
makes_stale(
	't',
	'column "d" was added',
	sub {
		$source->query('ALTER TABLE t ADD d int DEFAULT 7');
		$stream->pull;
		$target->query('ALTER TABLE t ADD d int');
	});
makes_stale(
	't',
	'column "d" was replaced',
	sub { on_both('ALTER TABLE t DROP d, ADD d int') });
makes_stale('t', 'lacks its older values',
	sub { $target->query('ALTER TABLE t DROP d, ADD d int') });
makes_stale('t', 'empty here', sub { $target->query('TRUNCATE t') });
makes_stale(
	'named',
	'its target was replaced',
	sub {
		$target->query('DROP TABLE named; CREATE TABLE named (id int PRIMARY KEY)');
	});
makes_stale(
	'named',
	'rows that did not come from it',
	'DROP TABLE named; CREATE TABLE named (id int PRIMARY KEY);
	 INSERT INTO named VALUES (7)');
makes_stale('tree', 'a partition was truncated', 'TRUNCATE low');
makes_stale(
	'tree',
	'was attached',
	'BEGIN; CREATE UNLOGGED TABLE p4 (LIKE tree); INSERT INTO p4 VALUES (401);
	 ALTER TABLE tree ATTACH PARTITION p4 FOR VALUES FROM (400) TO (500); COMMIT');
like(findings($target), qr/^source table public.p4 is unlogged/,
	'an unlogged partition is a finding');
makes_stale('tree', 'detached or dropped', 'DROP TABLE p4');
makes_stale(
	'tree',
	'another partition for a time',
	'CREATE TABLE p5 PARTITION OF tree FOR VALUES FROM (500) TO (600);
	 INSERT INTO tree VALUES (501); DROP TABLE p5');

on_both('CREATE TABLE twin (id int PRIMARY KEY)');
$stream->pull;
$swap = 'ALTER TABLE twin RENAME TO aside; ALTER TABLE named RENAME TO twin;
	ALTER TABLE aside RENAME TO named';
$source->query("$swap; INSERT INTO named VALUES (8); $swap");
$stream->pull;
is(states($target), 'named:stale twin:stale', 'names that are swapped, and back');
$target->query("CALL repl_refresh_all('erp')");

$target->query('CREATE TABLE brief (id int)');
$source->query(
	'CREATE TABLE brief (id int); INSERT INTO brief VALUES (1); DROP TABLE brief');
$stream->pull;
is(states($target), 'brief:gone', 'a table that came and went is gone');
$target->query('DROP TABLE brief');
is(states($target) . findings($target), '', 'until its target is dropped');

$target->query('ALTER TABLE named SET UNLOGGED');
like(findings($target), qr/^the table is unlogged/, 'an unlogged target');
$target->query('ALTER TABLE named SET LOGGED');
$source->query("SELECT lo_from_bytea(0, 'abc')");
like(findings($target), qr/^the source has large objects/, 'large objects');
$source->query('SELECT lo_unlink(oid) FROM pg_largeobject_metadata');
$source->query('CREATE TABLE sums (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED)');
$target->query('CREATE TABLE sums (id int PRIMARY KEY, g int)');
like(findings($target), qr/^column "g" is generated at the source/,
	'a generated column whose target is plain');
end_stream($source, $target, $stream);

# What is done to a publication, and undone.
($source, $target, $stream) = loaded_stream(
	$node,
	both => 'CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE late (id int);
		CREATE SCHEMA app; CREATE TABLE app.s (id int PRIMARY KEY)',
	source => 'INSERT INTO t VALUES (1); INSERT INTO late VALUES (1);
		INSERT INTO app.s VALUES (1)',
	publication => 'FOR TABLE t, TABLES IN SCHEMA app');

is_harmless($_) for 'VACUUM FULL t', 'CLUSTER t USING t_pkey';
is_harmless(
	sub {
		on_both('CREATE TABLE app.born (id int PRIMARY KEY)');
		$source->query('INSERT INTO app.born VALUES (1)');
	},
	'a table that is created in a published schema');
makes_stale(
	't',
	'its entry in the publication',
	'ALTER PUBLICATION changes DROP TABLE t; INSERT INTO t VALUES (2);
	 ALTER PUBLICATION changes ADD TABLE t');
makes_stale('late', 'may have had rows', 'ALTER PUBLICATION changes ADD TABLE late');

$source->query(
	'ALTER TABLE app.s SET SCHEMA public; INSERT INTO s VALUES (2);
	 ALTER TABLE s SET SCHEMA app');
$target->query('BEGIN READ ONLY');
like(findings($target), qr/app.s is stale: it was moved between schemas/,
	'a read-only check reports what it finds');
$target->query('COMMIT');
is(states($target), '', 'and stores nothing');
$source->query(
	"ALTER PUBLICATION changes SET (publish = 'insert'); DELETE FROM t;
	 ALTER PUBLICATION changes SET (publish = 'insert, update, delete, truncate')");
$stream->pull;
is( states($target),
	'app.born:stale app.s:stale late:stale t:stale',
	'actions that were withheld for a time make every table stale');
end_stream($source, $target, $stream);

($source, $target, $stream) = loaded_stream(
	$node,
	source => "CREATE TABLE names (id int PRIMARY KEY, a text, b text); INSERT INTO names VALUES (1, 'x', 'y')",
	target => q{CREATE TABLE names (id int PRIMARY KEY, whole text); SELECT repl_set_table('names', column_map => '{"whole": "a || b"}')});
for my $step ('ALTER TABLE names RENAME a TO c; ALTER TABLE names RENAME b TO a; ALTER TABLE names RENAME c TO b',
	q{ALTER TABLE names DROP a, ADD a text DEFAULT 'z'})
{
	$source->query($step);
	$stream->pull;
	like(states($target) . ' ' . reason($target, 'names'), qr/^names:stale .*which filter or column_map reads/, "stale: $step");
	$target->query("CALL repl_refresh_all('erp')");
}
$source->query('ALTER TABLE names ADD c text');
$target->query(q{SELECT repl_set_table('names', ignore_columns => '{c,d}')});
$target->query("CALL repl_refresh_all('erp')");
$source->query('ALTER TABLE names RENAME a TO d');
$stream->pull;
$source->query('ALTER TABLE names RENAME c TO a');
$stream->pull;
is(states($target), 'names:stale', 'stale: another column takes the name later');
end_stream($source, $target, $stream);

done_testing();
