# TRUNCATE and foreign keys, while a refresh has put a table ahead of its stream.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Stream;
use Replapply::Test qw(start_node source_and_target new_database tables_match);
use Test::More;

my $node = start_node('main');
my ($source, $target) = source_and_target($node);
my $onward = new_database($node, 'onward');
$onward->query('CREATE EXTENSION replapply');
$_->query(
	'CREATE TABLE shop (id int PRIMARY KEY);
	 CREATE TABLE shelf (id int PRIMARY KEY, shop int REFERENCES shop ON DELETE CASCADE);
	 CREATE TABLE item (id int PRIMARY KEY, shelf int REFERENCES shelf ON DELETE CASCADE)
		PARTITION BY HASH (id);
	 CREATE TABLE item_0 PARTITION OF item FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	 CREATE TABLE item_1 PARTITION OF item FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	 CREATE TABLE unpublished (shop int REFERENCES shop)'
) for $source, $target, $onward;
my $publish = 'CREATE PUBLICATION changes FOR TABLE shop, shelf, item';
$source->query($publish);
my $stream = Replapply::Stream->new($source, $target, 'erp')->create;

my $round = 0;

# Rows that no earlier round had.
sub fill
{
	$round++;
	return "INSERT INTO shop VALUES ($round);
		INSERT INTO shelf VALUES ($round, $round);
		INSERT INTO item SELECT 100 * $round + n, $round FROM generate_series(1, 9) n;";
}

sub refresh_and_pull
{
	my ($name, @tables) = @_;
	$target->query("SELECT repl_refresh('$_', stream => 'erp')") for @tables;
	$stream->pull;
	tables_match($source, $target, $_, "$name, with (@tables) ahead: $_")
	  for qw(shop shelf item);
	return;
}

$source->query(fill());
for my $ahead ([], ['shop'], ['shelf'], ['item'], ['item_0'], [qw(shop item)])
{
	$source->query('TRUNCATE shop RESTART IDENTITY CASCADE;' . fill());
	refresh_and_pull('TRUNCATE', @$ahead);
}

subtest 'an enforced key neither cascades into a loaded table nor checks it' =>
  sub {
	$stream->alter(fire_triggers => 'all', delete_missing => 'skip');
	for my $ahead (['shelf'], ['item'], ['item_0'])
	{
		$round--;
		$source->query('DELETE FROM shop;' . fill());
		refresh_and_pull('the same rows again', @$ahead);
	}

	$source->query(fill() . "DELETE FROM shop WHERE id = $round");
	refresh_and_pull('a parent that came and went', 'shop');
	$stream->alter(fire_triggers => 'replica');
  };

subtest 'the next server in a chain can follow' => sub {
	$target->query($publish);
	my $next = Replapply::Stream->new($target, $onward, 'next')->create;
	$next->run('CALL', 'repl_refresh_all');
	for my $ahead (['shelf'], ['item'], [])
	{
		$source->query('TRUNCATE shop CASCADE;' . fill());
		refresh_and_pull('TRUNCATE', @$ahead);
		$next->pull;
		tables_match($source, $onward, $_, "onward: $_")
		  for qw(shop shelf item);
	}
};

$_->disconnect for $source, $target, $onward;
done_testing();
