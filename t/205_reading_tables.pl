# A refresh reads all of a source's table, whatever its shape, or fails clearly.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll qw(await);
use Replapply::Session qw(literal);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database error_of tables_match);
use Test::More;

my $source_node = start_node('source', 'max_replication_slots = 20');
my $target_node = start_node('target');
my ($source, $target, $database);

sub new_pair
{
	my ($name, $both, $at_source, %options) = @_;
	$database = $name;
	($source, $target) =
	  map { new_database($_, $name) } $source_node, $target_node;
	$_->query($both) for $source, $target;
	$source->query($at_source);
	$target->query('CREATE EXTENSION replapply');
	return Replapply::Stream->new($source, $target, 'erp')->create(%options);
}

sub load { return $target->query("CALL repl_refresh_all('erp')") }

# Runs the code while the call has its snapshot and waits for a local table.
# Returns the call's error.
sub while_held_at
{
	my ($table, $call, $code) = @_;
	my $mode = $call =~ /compare/ ? 'ACCESS EXCLUSIVE' : 'SHARE';
	my $holder = Replapply::Session->new($target_node, $database);
	$holder->query("BEGIN; LOCK $table IN $mode MODE");
	my $caller = $target_node->background_psql($database,
		on_error_stop => 0,
		extra_params => ['--set=VERBOSITY=verbose']);
	$caller->query_until(qr/sent/, "\\echo sent\n$call;\n");
	await($target, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$code->();
	$holder->query('COMMIT');
	$caller->query('SELECT');
	my $error = $caller->{stderr};
	$caller->quit;
	$holder->disconnect;
	return $error;
}

subtest 'DDL after the snapshot' => sub {
	new_pair(
		'ddl',
		'CREATE TABLE plain (id int PRIMARY KEY, a bigint, b bigint);
		 CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY LIST (id);
		 CREATE TABLE rest PARTITION OF tree DEFAULT',
		'ALTER TABLE plain ALTER a TYPE int;
		 INSERT INTO plain VALUES (1, 2, 3);
		 CREATE TABLE twin (LIKE plain INCLUDING ALL);
		 DROP TABLE rest;
		 CREATE TABLE one PARTITION OF tree FOR VALUES IN (1);
		 CREATE TABLE two PARTITION OF tree FOR VALUES IN (2);
		 INSERT INTO tree VALUES (1), (2);
		 CREATE PUBLICATION changes FOR TABLE plain, tree WITH (publish_via_partition_root)'
	);
	load();
	my $swap = 'ALTER TABLE plain RENAME TO spare; ALTER TABLE twin RENAME TO plain;
				ALTER TABLE spare RENAME TO twin';
	my $swap_columns = 'ALTER TABLE plain RENAME a TO c; ALTER TABLE plain RENAME b TO a;
						ALTER TABLE plain RENAME c TO b';
	my %calls = (
		refresh => "SELECT repl_refresh('%s', stream => 'erp', allow_empty => true)",
		compare => "SELECT repl_compare('%s', stream => 'erp')");

	for my $case (
		[ 'plain', 'files', 'ALTER TABLE plain ALTER a TYPE bigint' ],
		[ 'plain', 'name', $swap, $swap ],
		[ 'plain', 'columns', $swap_columns, $swap_columns ],
		[ 'plain', 'files', 'TRUNCATE plain; INSERT INTO plain VALUES (1, 2, 3)' ],
		[ 'tree', 'files', 'TRUNCATE one; INSERT INTO one VALUES (1)' ],
		[ 'tree', 'partitions', 'ALTER TABLE tree DETACH PARTITION two' ],
		[ 'tree', 'partitions', 'ALTER TABLE tree ATTACH PARTITION two FOR VALUES IN (2)' ],
		[ 'tree', 'partitions', 'DROP TABLE two' ],
		[ 'tree', 'files', 'TRUNCATE one; INSERT INTO one VALUES (1)', undef, 'compare' ],
		[ 'plain', 'name', 'DROP TABLE plain' ])
	{
		my ($table, $what, $ddl, $undo, $call) = @$case;
		like(
			while_held_at(
				$table eq 'tree' ? 'rest' : $table,
				sprintf($calls{ $call // 'refresh' }, $table),
				sub { $source->query($ddl) }),
			qr/40001: source table public.$table has changed its $what/,
			'is noticed: ' . ($ddl =~ s/;.*//sr));
		$source->query($undo) if $undo;
	}
	is($target->rows_of('plain') . $target->rows_of('tree'),
		"(1,2,3)(1)\n(2)", 'and deletes nothing');

	is( while_held_at(
			'tree',
			"CALL repl_refresh_all('erp')",
			sub {
				$source->query('CREATE TABLE three PARTITION OF tree FOR VALUES IN (3)');
			}),
		'',
		'a new, empty partition is harmless');
	tables_match($source, $target, 'tree', 'and the next load is whole');
};

subtest 'tables of every shape' => sub {
	new_pair(
		'shapes',
		q{CREATE TABLE indexed (id int PRIMARY KEY, v text);
		  CREATE TABLE filtered (id int PRIMARY KEY, v text, kind regclass);
		  CREATE TABLE tree (id int, v text) PARTITION BY LIST (id);
		  CREATE TABLE leaf PARTITION OF tree DEFAULT;
		  CREATE TABLE computed (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED);
		  CREATE TABLE bare ();
		  CREATE TABLE parent (id int PRIMARY KEY);
		  CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
		  CREATE SCHEMA "it's";
		  CREATE TABLE "it's"."%s ""odd"".\" ("a,b" int, "system_user" text, "Select" int);
		  CREATE TABLE zzz (id int PRIMARY KEY, shown int)},
		q{CREATE SCHEMA util;
		  SET search_path = util, public;
		  CREATE FUNCTION tidy(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT btrim($1)';
		  CREATE FUNCTION folded(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT upper($1)';
		  CREATE INDEX ON indexed (folded(v));
		  CREATE INDEX ON filtered (id) WHERE folded(v) <> '';
		  ALTER TABLE leaf ADD CHECK (folded(v) <> '');
		  CREATE INDEX ON leaf (folded(v));
		  CREATE OR REPLACE FUNCTION folded(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT upper(tidy($1))';
		  INSERT INTO indexed VALUES (1, 'a');
		  INSERT INTO filtered VALUES (1, 'a', 'zzz'), (2, 'b', 'zzz');
		  INSERT INTO tree VALUES (1, 'a');
		  INSERT INTO computed VALUES (1);
		  INSERT INTO bare SELECT FROM generate_series(1, 2);
		  INSERT INTO parent VALUES (1);
		  INSERT INTO child VALUES (2);
		  INSERT INTO "it's"."%s ""odd"".\" VALUES (1, 'me', 3);
		  ALTER TABLE zzz ADD secret int;
		  INSERT INTO zzz VALUES (1, 2, 3);
		  CREATE PUBLICATION changes FOR TABLE indexed, filtered WHERE (id > 1), tree, computed, bare,
			parent, "it's"."%s ""odd"".\", zzz (id, shown) WITH (publish_via_partition_root);
		  CREATE ROLE reader LOGIN REPLICATION;
		  GRANT USAGE ON SCHEMA "it's", util TO reader;
		  GRANT SELECT ON ALL TABLES IN SCHEMA public, "it's" TO reader;
		  REVOKE SELECT ON zzz, tree, leaf FROM reader;
		  GRANT SELECT (id, shown) ON zzz TO reader;
		  GRANT SELECT (id, v) ON tree TO reader},
		conninfo => $source_node->connstr('shapes') . ' user=reader');
	$target->query('ALTER TABLE filtered ALTER kind TYPE text');

	is(error_of(\&load), '', 'load, with rights on columns alone');
	my @whole = (qw(indexed tree computed bare parent child), q{"it's"."%s ""odd"".\"});
	tables_match($source, $target, $_, "$_ is equal") for @whole;
	is($target->rows_of('filtered'), '(2,b,public.zzz)', 'a filtered table prints as in the stream');
	is($target->rows_of('zzz'), '(1,2)', 'a column list holds');
	is( $target->query(
			"SELECT count(*) FROM repl_compare(" . literal($_) . ", stream => 'erp')"),
		0,
		"$_ compares") for @whole, 'filtered';
};

subtest 'many tables' => sub {
	my $tables = join '', map { "CREATE TABLE t$_ (id int PRIMARY KEY);" } 100 .. 299;
	new_pair('many', "BEGIN; $tables COMMIT",
		join('', map { "INSERT INTO t$_ VALUES (1);" } 100 .. 299) . 'CREATE PUBLICATION changes FOR ALL TABLES');

	my $holder = Replapply::Session->new($target_node, $database);
	$holder->query('BEGIN; LOCK t299 IN SHARE MODE');
	my $caller = $target_node->background_psql($database);
	$caller->query_until(qr/sent/, "BEGIN;\n\\echo sent\nCALL repl_refresh_all('erp');\n");
	await($target, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	is($source->query(q{SELECT count(*) FROM pg_locks WHERE relation::regclass::text ~ '^t\d'}),
		0, 'the source keeps no lock on what has been read');
	$holder->query('COMMIT');
	cmp_ok(
		$caller->query_safe("SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'replapply stream'"),
		'<', 20, 'options are not read anew for each');
	$caller->query_safe('COMMIT');
	$caller->quit;
	is($target->query('SELECT count(loaded_until) FROM replapply.table_options'),
		200, 'and each has its boundary');
};

subtest 'errors' => sub {
	my $stream = new_pair(
		'errors',
		'CREATE TABLE boxes (id int PRIMARY KEY, weight int, size int)',
		"ALTER TABLE boxes ALTER weight TYPE text;
		 INSERT INTO boxes VALUES (1, 'heavy', 1);
		 CREATE PUBLICATION changes FOR TABLE boxes;
		 CREATE PUBLICATION listed FOR TABLE boxes (id, weight, size);
		 CREATE PUBLICATION narrow FOR TABLE boxes (id, size)",
		publication => 'changes, listed');
	like(error_of(\&load), qr/22P02.*refresh of table public.boxes/s, 'name the table');
	$source->query("UPDATE boxes SET weight = '5'");
	load();
	tables_match($source, $target, 'boxes', 'a list of all columns is like none');

	$target->query('SET client_min_messages = error');
	$stream->alter(publication => 'changes, narrow');
	like(error_of(\&load), qr/0A000: .* different column lists for table public.boxes/, 'lists that differ are refused');
	like($target->query("SELECT problem FROM repl_check('erp') WHERE severity = 'error'"),
		qr/different column lists/, 'and are a finding');
};

done_testing();
