# A restored target carries on where the dumped one stood.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Apply qw(apply_batch apply_singly);
use Replapply::Slot;
use Replapply::Test
  qw(start_node source_and_target new_database tables_match);
use Test::More;

my $node = start_node('main');
my ($source, $target) = source_and_target($node);

# The dropped column renumbers the others in a restored table.
$_->query(
	'CREATE TABLE stock (dropped int, id int PRIMARY KEY, quantity int);
	 ALTER TABLE stock DROP dropped, REPLICA IDENTITY FULL;
	 INSERT INTO stock VALUES (1, 10);
	 CREATE TABLE events (n int)') for $source, $target;
$source->query('CREATE PUBLICATION changes FOR ALL TABLES');
$target->query(
	"SELECT repl_create_stream('feed', delete_missing => 'skip');
	 SELECT repl_alter_stream('default', noop_update => 'skip');
	 SELECT repl_set_table('stock', delta_columns => '{quantity}');
	 SELECT repl_set_table('stock', stream => 'feed', insert_exists => 'skip');
	 UPDATE stock SET quantity = 30");

my $slot = Replapply::Slot->create($source, 'pgoutput');
$source->query(
	'UPDATE stock SET quantity = 20;
	 BEGIN;
	 INSERT INTO events VALUES (1), (2);
	 UPDATE stock SET quantity = 25;
	 COMMIT');

# The dump is taken inside the second transaction, before its update.
my @messages = $slot->peek;
my @unsent = splice @messages, -2;
apply_singly($target, \@messages, stream => 'feed');
is($target->rows_of('stock'), '(1,40)', 'the first delta is applied');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/target.dump';
command_ok([ 'pg_dump', '-Fc', '-f', $dump, '-d', $target->connstr ],
	'pg_dump succeeds');

for my $mode (qw(--single-transaction --jobs=2))
{
	my $restored = new_database($node, 'restored_' . ($mode =~ s/\W//gr));
	command_ok([ 'pg_restore', $mode, '-d', $restored->connstr, $dump ],
		"pg_restore $mode succeeds");
	tables_match($target, $restored, $_, "$_ is restored")
	  for qw(repl_streams repl_tables repl_positions repl_conflicts);

	is(apply_singly($restored, \@unsent, stream => 'feed'),
		'resolved=1', 'the open transaction goes on');
	is(apply_batch($restored, [ $slot->peek ], stream => 'feed'),
		'duplicates=4', 'nothing is applied again');
	is($restored->rows_of('stock'), '(1,45)', 'the delta column still adds');
	tables_match($source, $restored, 'events', 'no row is doubled');
	is($restored->query('SELECT count(DISTINCT id) FROM repl_conflicts'),
		2, 'the log goes on with a new id');
	$restored->disconnect;
}

$_->disconnect for $source, $target;
done_testing();
