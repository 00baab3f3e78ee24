# Two sites change one quantity at the same time, and exchange their changes.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Apply qw(apply_batch);
use Replapply::Slot  qw(@FORMATS);
use Replapply::Test  qw(start_node new_database error_of);
use Test::More;

my $node = start_node('main');
my @sites = map { new_database($node, $_) } qw(east west);
$_->query('CREATE EXTENSION replapply') for @sites;

# Returns each site's final quantity, or the conflict that stopped it.
sub exchange
{
	my ($format, $identity, $rule) = @_;
	my @sent;
	for my $quantity (20, 30)
	{
		my $site = $sites[@sent];
		$site->query(
			"CREATE TABLE inventory (id int PRIMARY KEY, quantity int);
			 ALTER TABLE inventory REPLICA IDENTITY $identity;
			 INSERT INTO inventory VALUES (1, 10);
			 CREATE PUBLICATION changes FOR TABLE inventory;
			 SELECT repl_create_stream('peer');");
		$site->query("SELECT repl_set_table('inventory', $rule)") if $rule;
		my $slot = Replapply::Slot->create($site, $format);
		$site->query("UPDATE inventory SET quantity = $quantity");
		push @sent, [ $slot->peek ];
		$slot->drop;
	}

	my @outcomes;
	for my $site (@sites)
	{
		my $error =
		  error_of(sub { apply_batch($site, pop @sent, stream => 'peer') });
		push @outcomes, $error =~ /23R01: .*(update_differs)/
		  ? $1
		  : $error || $site->query('SELECT quantity FROM inventory');
		$site->query(
			"SELECT repl_drop_stream('peer'); DROP PUBLICATION changes; DROP TABLE inventory"
		);
	}
	return "@outcomes";
}

for my $format (@FORMATS)
{
	is(exchange($format, 'DEFAULT'),
		'30 20', "$format: with no before image the sites swap");
	is( exchange($format, 'FULL'),
		'update_differs update_differs',
		"$format: with one, both stop");
	is( exchange($format, 'FULL', "compare_columns => '{quantity}'"),
		'update_differs update_differs',
		"$format: as they do when only the quantity is compared");
	is(exchange($format, 'FULL', "delta_columns => '{quantity}'"),
		'40 40', "$format: with a delta column both end at 40");
}

$_->disconnect for @sites;
done_testing();
