# The conflict tests of sql/ and specs/ expect the same output when ordinary
# tables are written through SQL, as views and foreign tables are.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Replapply::Test qw(start_node);
use Test::More;

my $node = start_node('node', 'replapply.always_use_sql = on',
	'client_min_messages = notice');
my $output = PostgreSQL::Test::Utils::tempdir();

sub passes
{
	my ($driver, @tests) = @_;
	my ($stdout) = run_command(
		[
			$driver, '--bindir=',
			'--host=' . $node->host, '--port=' . $node->port,
			'--load-extension=replapply', "--outputdir=$output",
			@tests
		]);
	my $passed = ok(!-s "$output/regression.diffs" && $stdout =~ /All \d+ tests passed/, "@tests");
	diag(slurp_file("$output/regression.diffs")) if !$passed;
	return;
}

passes(
	$ENV{PG_REGRESS}, qw(conflicts conflicts_versions conflict_triggers deltas
	  handle_collisions keyless keys noops partitioned withheld));
passes(
	$ENV{PG_REGRESS} =~ s{regress/pg_regress$}{isolation/pg_isolation_regress}r,
	qw(delta_race insert_race row_race));

done_testing();
