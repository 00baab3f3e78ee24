# repl_check and the views read catalog rows in proportion to the tables, and
# repl_check keeps no table locked.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use List::Util      qw(sum);
use Replapply::Poll qw(await);
use Replapply::Stream;
use Replapply::Test qw(start_node source_and_target);
use Test::More;

my $node = start_node('main');
my ($source, $target) = source_and_target($node);
$source->query(
	"CREATE EXTENSION replapply; SELECT repl_set_site('there');
	 CREATE PUBLICATION changes FOR TABLES IN SCHEMA public");
$target->query("SELECT repl_set_site('here')");
$_->query('CREATE TABLE whole (id int PRIMARY KEY, n int) PARTITION BY LIST (id)')
  for $source, $target;
my $stream = Replapply::Stream->new($source, $target, 'erp')->create;

# For each number: a table with options and counters, a partition, and a
# multiwriter table.
sub add_tables
{
	my @numbers = @_;
	for my $side ($source, $target)
	{
		$side->query(
			join ';', map {
				"CREATE TABLE t$_ (id int PRIMARY KEY, n int);
				 ALTER TABLE t$_ REPLICA IDENTITY FULL;
				 SELECT repl_set_table('t$_', delta_columns => '{n}');
				 CREATE TABLE part$_ PARTITION OF whole FOR VALUES IN ($_);
				 CREATE TABLE shared$_ (id int PRIMARY KEY);
				 SELECT repl_enable_multiwriter('shared$_')"
			} @numbers);
	}
	$source->query(join ';', map { "INSERT INTO t$_ VALUES (1, 1)" } @numbers);
	$stream->pull;
	$_->query('ANALYZE') for $source, $target;
	return;
}

# What a session reads is counted when it ends.
sub await_other_sessions
{
	await($source,
		"SELECT count(*) = 2 FROM pg_stat_activity WHERE datname IS NOT NULL");
	return;
}

# The rows that a query on the relation reads, at both sides.
sub rows_read
{
	my ($relation) = @_;
	await_other_sessions();
	for my $side ($source, $target)
	{
		$side->query('SELECT pg_stat_force_next_flush()');
		$side->query('SELECT pg_stat_reset()');
	}
	$node->safe_psql('target', "SELECT count(r::text) FROM $relation r");
	await_other_sessions();
	return sum map {
		$_->query(
			'SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_all_tables')
	} $source, $target;
}

my @relations = ("repl_check('erp')", 'repl_tables', 'repl_stat_streams');
add_tables(1 .. 40);
my %before = map { $_ => rows_read($_) } @relations;
add_tables(41 .. 200);
cmp_ok(rows_read($_), '<', 7 * $before{$_}, "$_ on five times the tables")
  for @relations;

$target->query('BEGIN');
is($target->query("SELECT count(*) FROM repl_check('erp')"), 0, 'all is well');
is( $target->query(
		"SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
		 AND relation::regclass::text NOT LIKE 'replapply.%'"),
	0, 'and no table stays locked');
$target->query('COMMIT');

$_->disconnect for $source, $target;
done_testing();
