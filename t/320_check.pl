# Each finding of repl_check about a source: raised, then cleared.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Stream qw(follow_items);
use Replapply::Test   qw(start_node);
use Test::More;

my ($source_node, $target_node) = map { start_node($_) } qw(source target);
my ($source, $target, $stream) = follow_items($source_node, $target_node);

sub findings
{
	my ($max_slot_wal) = @_;
	$max_slot_wal //= '256MB';
	return $target->query(
		"SELECT string_agg(severity || ': ' || problem, E'\\n')
		 FROM repl_check('erp', '$max_slot_wal')");
}

# Each step is a session and its SQL.
sub raised_and_cleared
{
	my ($finding, $cause, $cure) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$cause->[0]->query($cause->[1]);
	like(findings(), qr/\A\Q$finding\E.*\z/, $finding);
	$cure->[0]->query($cure->[1]);
	return is(findings(), 'NULL', 'is cleared');
}

raised_and_cleared(
	'error: published table public.more is missing here',
	[
		$source,
		'CREATE TABLE more (id int PRIMARY KEY, n int); ALTER PUBLICATION changes ADD TABLE more'
	],
	[ $target, 'CREATE TABLE more (id int PRIMARY KEY, n int)' ]);
raised_and_cleared(
	'error: source column "price" is missing here',
	[ $source, 'ALTER TABLE items ADD price numeric(8, 2)' ],
	[ $target, 'ALTER TABLE items ADD price numeric' ]);
raised_and_cleared(
	'error: the source lacks column "owner", which is NOT NULL',
	[ $target, 'ALTER TABLE items ADD owner text NOT NULL' ],
	[ $target, "ALTER TABLE items ALTER owner SET DEFAULT 'us'" ]);
raised_and_cleared(
	'error: the source lacks key column "owner"',
	[
		$target,
		"CREATE UNIQUE INDEX ON items (owner); SELECT repl_set_table('items', key_columns => '{owner}')"
	],
	[ $target, "SELECT repl_reset_table('items')" ]);
raised_and_cleared(
	q{error: the source's replica identity leaves out column "id", but it is part of the key},
	[ $source, 'ALTER TABLE more REPLICA IDENTITY NOTHING' ],
	[ $source, 'ALTER TABLE more REPLICA IDENTITY DEFAULT' ]);
raised_and_cleared(
	q{error: the source's replica identity leaves out column "n", but it is a delta column},
	[ $target, "SELECT repl_set_table('more', delta_columns => '{n}')" ],
	[ $source, 'ALTER TABLE more REPLICA IDENTITY FULL' ]);

# The source columns that expressions read.
$source->query(
	'CREATE TABLE scores (id int PRIMARY KEY, score int, code int);
	 ALTER PUBLICATION changes ADD TABLE scores');
$target->query(
	"CREATE TABLE scores (id int PRIMARY KEY, z int, code int);
	 SELECT repl_set_table('scores', ignore_columns => '{score}')");

sub set_scores
{
	my ($option, $value) = @_;
	return [ $target, "SELECT repl_set_table('scores', $option => '$value')" ];
}

raised_and_cleared(
	'error: the source lacks column "typo", which the column_map for column "z" reads',
	set_scores(column_map => '{"z": "typo * typo"}'),
	set_scores(column_map => '{"z": "score"}'));
raised_and_cleared(
	'error: the source lacks column "coed", which the filter reads',
	set_scores(filter => 'coed > 1'),
	set_scores(filter => 'code > 1'));
raised_and_cleared(
	q{error: the source's replica identity leaves out column "code", but the column_map for column "id" reads it},
	set_scores(column_map => '{"id": "code"}'),
	set_scores(column_map => '{"id": "id + 1"}'));
raised_and_cleared(
	q{error: the source's replica identity leaves out column "score", but the filter reads it},
	set_scores(filter => 'score > 1'),
	[ $source, 'ALTER TABLE scores REPLICA IDENTITY FULL' ]);

for my $change (
	[ 'id', 'smallint', 'bigint' ],
	[ 'note', 'varchar(5)', 'varchar' ],
	[ 'price', 'numeric(8,1)', 'numeric(9,2)' ],
	[ 'price', 'real', 'text' ])
{
	my ($column, $narrow, $wide) = @$change;
	raised_and_cleared(
		qq{warning: column "$column" is },
		[ $target, "ALTER TABLE items ALTER $column TYPE $narrow" ],
		[ $target, "ALTER TABLE items ALTER $column TYPE $wide" ]);
}

# A time that is kept as text is in the zone that the source printed it in.
$source->query('ALTER TABLE scores ADD at timestamptz');
raised_and_cleared(
	q{warning: column "at" is not timestamp with time zone here, so its values depend on the source's TimeZone},
	[ $target, 'ALTER TABLE scores ADD at text' ],
	set_scores(column_map => '{"at": "at::timestamp with time zone"}'));

# Adding a renamed column would leave the old rows without its values.
$source->query('ALTER TABLE items RENAME note TO remark');
like(
	$target->query("SELECT hint FROM repl_check('erp')"),
	qr/^ALTER TABLE public.items RENAME COLUMN note TO remark;\nOtherwise: .* add it, .* with repl_refresh/m,
	'the hint for a missing column');
$source->query('ALTER TABLE items RENAME remark TO note');

# Each leaf has a replica identity of its own.
$_->query(
	'CREATE TABLE tree (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
	 CREATE TABLE branch PARTITION OF tree DEFAULT PARTITION BY RANGE (id);
	 CREATE TABLE leaf1 PARTITION OF branch FOR VALUES FROM (0) TO (10);
	 CREATE TABLE leaf2 PARTITION OF branch DEFAULT') for $source, $target;
$source->query(
	'ALTER TABLE leaf1 REPLICA IDENTITY FULL;
	 ALTER PUBLICATION changes SET (publish_via_partition_root);
	 ALTER PUBLICATION changes ADD TABLE tree');
raised_and_cleared(
	q{error: the source's replica identity leaves out column "n"},
	[ $target, "SELECT repl_set_table('tree', delta_columns => '{n}')" ],
	[ $source, 'ALTER TABLE leaf2 REPLICA IDENTITY FULL' ]);

$source->query('CREATE TABLE bulk AS SELECT generate_series(1, 50000)');
like(findings('1MB'), qr/^warning: slot "\w+" holds \d+ kB of WAL/,
	'a slot that holds much WAL');
for (1 .. 20)
{
	last if findings('1MB') eq 'NULL';
	$source->query('CHECKPOINT');
	$stream->pull;
}
is(findings('1MB'), 'NULL', 'is cleared by following');

$source_node->stop;
like(findings(), qr/^error: could not connect/, 'a source that is down');
$source_node->start;
is(findings(), 'NULL', 'is cleared');

done_testing();
