# Partitions that have no namesake here, and tables that are left out.
use strict;
use warnings FATAL => 'all';

use Replapply::Tables qw(loaded_stream end_stream states findings);
use Replapply::Test   qw(start_node error_of tables_match);
use Test::More;

my $node = start_node('main', 'fsync = off');
my $root = 'CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY RANGE (id)';

sub partition
{
	my ($n) = @_;
	return "CREATE TABLE p$n PARTITION OF tree FOR VALUES FROM (${n}00) TO (${n}99)";
}

for my $unknown_tables (qw(error skip))
{
	my ($source, $target, $stream) = loaded_stream(
		$node,
		source => join(';',
			$root, partition(1), partition(2),
			'INSERT INTO tree VALUES (101), (201)'),
		target => 'CREATE TABLE tree (id int PRIMARY KEY)',
		publication => 'FOR TABLE tree',
		options => { unknown_tables => $unknown_tables });
	tables_match($source, $target, 'tree', "a flat table loads ($unknown_tables)");

	$source->query(
		partition(3) . '; INSERT INTO tree VALUES (301); UPDATE tree SET id = 202 WHERE id = 101');
	$stream->start->catch_up;
	$source->query(partition(4) . '; INSERT INTO tree VALUES (401)');
	$stream->catch_up->stop;
	tables_match($source, $target, 'tree', 'and takes the rows of new partitions');

	$source->query(
		'TRUNCATE tree; ' . partition(5) . '; INSERT INTO tree VALUES (101), (201), (501)');
	$stream->pull;
	tables_match($source, $target, 'tree', 'a TRUNCATE of all of them empties it');
	is(states($target) . findings($target), '', 'with no alarm');

	$source->query('TRUNCATE p1');
	$stream->pull;
	is($target->rows_of('tree'), "(101)\n(201)\n(501)", 'one of some does not');
	is(states($target), 'p1:stale', 'but makes it stale');
	$target->query("CALL repl_refresh_all('erp')");

	$source->query('INSERT INTO tree VALUES (202); DROP TABLE p2');
	like(findings($target), qr/may have rows of public.p2/, 'as a drop does');
	$stream->pull;
	$target->query("CALL repl_refresh_all('erp')");
	$stream->pull;
	is(states($target) . $target->rows_of('tree'), '(501)', 'until a refresh');
	end_stream($source, $target, $stream);
}

my ($source, $target, $stream) = loaded_stream(
	$node,
	both => join(';',
		$root, partition(1), 'CREATE TABLE rest PARTITION OF tree DEFAULT'),
	source => partition(2) . '; INSERT INTO tree VALUES (101), (201), (901)');
tables_match($source, $target, 'tree', 'a target that is partitioned otherwise loads');
like(
	error_of(sub { $target->query("SELECT repl_refresh('rest', stream => 'erp')") }),
	qr/42809: cannot read partition public.rest apart from table public.tree/,
	'but not a partition at a time');

$source->query('TRUNCATE rest');
$stream->pull;
is( states($target) . ' ' . $target->query('SELECT count(*) FROM rest WHERE id = 201'),
	'rest:stale 1', 'a TRUNCATE of a namesake spares the rows of other partitions');
$source->query('INSERT INTO tree VALUES (902)');
$target->query("CALL repl_refresh_all('erp')");

$source->query('ALTER TABLE tree DETACH PARTITION p1');
like(findings($target), qr/^the target of public.p1 is a partition of public.tree, but/,
	'a table that is detached only at the source is a finding');
$target->query('ALTER TABLE tree DETACH PARTITION p1');
is(findings($target), '', 'until it is detached here');
my $attach = 'ALTER TABLE tree ATTACH PARTITION p1 FOR VALUES FROM (100) TO (199)';
$source->query($attach);
like(findings($target), qr/^source table public.p1 is a partition, but/,
	'as is one that is attached only there');
$target->query($attach);

$stream->alter(exclude_tables => '{repack.*, *_tmp, "\"Odd.*\""}');
$source->query(
	'CREATE SCHEMA repack; CREATE TABLE repack.log AS SELECT 1 AS id;
	 CREATE TABLE "A_TMP" AS SELECT 1 AS id; CREATE TABLE "Odd.*" AS SELECT 1 AS id;
	 CREATE TABLE "Odd.one" (id int)');
$stream->pull;
is( states($target),
	'"A_TMP":excluded "Odd.*":excluded "Odd.one":missing repack.log:excluded',
	'patterns match schemas and names, and quotes make them exact');
$source->query('DROP TABLE repack.log, "A_TMP", "Odd.*", "Odd.one"');

$stream->alter(exclude_tables => '{public.tree}');
$source->query(partition(3) . '; INSERT INTO tree VALUES (102), (301)');
$stream->pull;
is($target->query('SELECT count(*) FROM tree'), 3, 'partitions go with their parent');
$target->query("SELECT repl_reset_stream('erp', '{exclude_tables}')");
is( states($target),
	'p1:stale p2:stale p3:stale rest:stale',
	'and are stale when they come back');
$target->query("CALL repl_refresh_all('erp')");

like(
	error_of(sub { $stream->alter(exclude_tables => $_) }),
	qr/22023: invalid pattern/,
	"$_ is refused") for '{a.b.c}', '{.a}', '{a.}', '{"\"a"}';

$target->query("SELECT repl_alter_stream('default', exclude_tables => '{tr*}')");
is( $target->query(
		q{SELECT filtered FROM repl_apply('{"op": "insert", "table": "tree", "new": {"id": 5}}')}),
	1, 'a stream with no source excludes tables too');
end_stream($source, $target, $stream);

# Changes that are skipped while a target is away for a moment.
($source, $target, $stream) = loaded_stream(
	$node,
	both => 'CREATE TABLE t (id int PRIMARY KEY)',
	source => 'INSERT INTO t VALUES (1)',
	options => { unknown_tables => 'skip', inspect_interval => '1 hour' });
$target->query('ALTER TABLE t RENAME TO away');
$source->query('INSERT INTO t VALUES (2)');
$stream->pull;
is(states($target), 't:excluded', 'unknown_tables excludes a table');
$target->query('ALTER TABLE away RENAME TO t');
$stream->pull;
is(states($target), 't:stale', 'which is stale once it has a target');

done_testing();
