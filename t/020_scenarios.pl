# Runs every scenario in t/scenarios.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Scenario qw(read_scenarios run_scenarios);
use Test::More;

run_scenarios(map { read_scenarios($_) }
	  glob "'$FindBin::RealBin/scenarios/*.sql'");

done_testing();
