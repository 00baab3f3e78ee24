# Two sites, and three, update one inventory at the same time.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use List::Util      qw(sum);
use Replapply::Poll qw(await);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database);
use Replapply::Traffic;
use Test::More;

my $SALES_PER_SITE = 1000;

# Each site's ledger is its own, and tells what the totals must be.
my $SALE = <<'SCRIPT';
\set id random(1, 5)
\set amount random(1, 9) * (2 * random(0, 1) - 1)
BEGIN;
UPDATE stock SET quantity = quantity + :amount WHERE id = :id;
INSERT INTO ledger VALUES (:id, :amount);
COMMIT;
SCRIPT

my @nodes =
  map { start_node($_, 'deadlock_timeout = 20ms') } qw(east west north);

sub open_site
{
	my ($node, $dbname) = @_;
	my $site = new_database($node, $dbname);
	$site->query(
		"CREATE EXTENSION replapply;
		 CREATE TABLE stock (id int PRIMARY KEY, quantity int);
		 ALTER TABLE stock REPLICA IDENTITY FULL;
		 INSERT INTO stock SELECT generate_series(1, 5), 0;
		 CREATE TABLE ledger (id int, amount int);
		 SELECT repl_set_table('stock', delta_columns => '{quantity}');
		 CREATE PUBLICATION changes FOR TABLE stock");
	return $site;
}

sub trade
{
	my ($count) = @_;
	my $dbname = "among_$count";
	my @sites = map { open_site($_, $dbname) } @nodes[ 0 .. $count - 1 ];
	my @streams;
	for my $to (0 .. $#sites)
	{
		push @streams, map {
			Replapply::Stream->new(@sites[ $_, $to ], $nodes[$_]->name)
			  ->create(two_way => 'true')->start
		} grep { $_ != $to } 0 .. $#sites;
	}

	my @traffic = map { Replapply::Traffic->start($_, $SALE) } @sites;
	await($_, "SELECT count(*) >= $SALES_PER_SITE FROM ledger") for @sites;
	$_->stop for @traffic;
	$_->catch_up for @streams;

	my @sales = map { $_->query('SELECT count(*) FROM ledger') } @sites;
	my $totals = join "\n", map {
		my $sql = "SELECT sum(amount) FROM ledger WHERE id = $_";
		"($_," . sum(map { $_->query($sql) } @sites) . ')'
	} 1 .. 5;
	is($_->rows_of('stock'), $totals, 'the totals are exact') for @sites;

	# An echo would show as a new version of a row.
	my $versions = sub {
		return [ map { $_->query('SELECT xmin FROM stock ORDER BY id') } @sites ];
	};
	my $settled = $versions->();
	$_->catch_up for (@streams) x 3;
	is_deeply($versions->(), $settled, 'traffic stops with the writers');
	is( $sites[$_]->query('SELECT sum(updates) FROM repl_stat_tables'),
		sum(@sales) - $sales[$_],
		"a site applies each of the others' sales once") for 0 .. $#sites;
	cmp_ok($_->query('SELECT sum(update_differs) FROM repl_stat_tables'),
		'>', 0, 'and some of them crossed its own') for @sites;

	$_->stop for @streams;
	$_->disconnect for @sites;
}

subtest "$_ sites" => \&trade, $_ for 2, 3;

done_testing();
