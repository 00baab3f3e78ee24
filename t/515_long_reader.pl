# A commit reads no more of the extension's tables while an old snapshot keeps
# their dead rows.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Test qw(start_node new_database);
use Test::More;

my $node = start_node('main');
my $target = new_database($node, 'target');
my $reader = Replapply::Session->new($node, 'target');

$target->query('CREATE EXTENSION replapply; CREATE TABLE t (id int PRIMARY KEY)');
$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

sub pages_read
{
	$target->query('SELECT pg_stat_force_next_flush()');
	return $target->query("SELECT sum(heap_blks_hit + heap_blks_read)
		FROM pg_statio_user_tables WHERE schemaname = 'replapply'");
}

# Returns the pages that were read for those commits.
sub commit_positions
{
	my ($first, $last) = @_;
	my $before = pages_read();
	$target->query(<<~"SQL");
		DO \$\$ BEGIN FOR n IN $first..$last LOOP
			PERFORM repl_apply(format('{"position": %s, "op": "insert", "table": "t", "new": {"id": %1\$s}}', n));
			COMMIT;
		END LOOP; END \$\$
		SQL
	return pages_read() - $before;
}

my $early = commit_positions(1, 500);
commit_positions(501, 4500);
cmp_ok(commit_positions(4501, 5000), '<', 1.2 * $early, 'late commits read as much as early ones');
is($target->query('SELECT position, inserts FROM repl_positions, repl_stat_tables'),
	'5000|5000', 'and keep the position and the counts');

$_->disconnect for $target, $reader;
done_testing();
