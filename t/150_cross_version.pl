# Servers of two major versions follow each other, one way and both ways.
# scripts/test stages the second installation from OTHER_PG_CONFIG.

use strict;
use warnings FATAL => 'all';

use Replapply::Stream qw(slots_at);
use Replapply::Test   qw(start_node new_database tables_match);
use Test::More;

plan skip_all => 'set OTHER_PG_CONFIG to a second major version'
  unless $ENV{OTHER_BINDIR};

my $TABLES = q{
	CREATE EXTENSION replapply;
	CREATE TYPE mood AS ENUM ('calm', 'busy');
	CREATE TABLE items (
		id int PRIMARY KEY, price numeric, weight float8, seen timestamptz,
		age interval, tags text[], doc jsonb, raw bytea, mood mood, body text,
		twice int GENERATED ALWAYS AS (id * 2) STORED);
	ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
	CREATE TABLE notes (line text);
	ALTER TABLE notes REPLICA IDENTITY FULL;
	CREATE PUBLICATION changes FOR TABLES IN SCHEMA public};

my $CHANGES = q{
	INSERT INTO items
	SELECT n, n / 7.0, n / 3::float8, now(), '1 mon -2 days', '{é,NULL}',
		   '{"a": [1.50]}', '\x00ff', 'calm', repeat('long', 1000)
	FROM generate_series(1, 50) n;
	UPDATE items SET mood = 'busy', weight = 'NaN' WHERE id % 2 = 0;
	UPDATE items SET id = -id WHERE id % 5 = 0;
	DELETE FROM items WHERE id % 7 = 0;
	INSERT INTO notes VALUES ('gone');
	TRUNCATE notes;
	INSERT INTO notes VALUES ('twin'), ('twin'), (NULL);
	UPDATE notes SET line = 'found' WHERE line IS NULL};

sub major_of
{
	my ($node) = @_;
	return $node->safe_psql('postgres',
		"SELECT current_setting('server_version_num')::int / 10000");
}

sub test_one_way
{
	my ($from, $to) = @_;
	my $name = major_of($from) . ' feeds ' . major_of($to);
	my $source = new_database($from, 'source');
	my $target = new_database($to, 'target');
	$_->query($TABLES) for $source, $target;
	my $stream = Replapply::Stream->new($source, $target, 'peer')->create;

	$source->query($CHANGES);
	$stream->pull;
	tables_match($source, $target, $_, "$name: $_, pulled") for qw(items notes);

	$stream->start;
	$source->query('UPDATE items SET price = price + 1');
	$stream->catch_up;
	tables_match($source, $target, 'items', "$name: by the worker");

	$stream->drop;
	is(slots_at($source), '', "$name: the slot goes with the stream");
	$_->disconnect for $source, $target;
	return;
}

sub test_two_way
{
	my @nodes = @_;
	my @sites = map { new_database($_, 'site') } @nodes;
	$_->query(
		q{CREATE EXTENSION replapply;
		CREATE TABLE inventory (id int PRIMARY KEY, quantity int);
		ALTER TABLE inventory REPLICA IDENTITY FULL;
		INSERT INTO inventory VALUES (1, 0);
		SELECT repl_set_table('inventory', delta_columns => '{quantity}');
		CREATE PUBLICATION changes FOR TABLE inventory}) for @sites;
	my @streams = map { Replapply::Stream->new(@$_, 'peer') } \@sites,
	  [ reverse @sites ];
	$_->create(two_way => 'true')->start for @streams;

	for (1 .. 50)
	{
		$sites[0]->query('UPDATE inventory SET quantity = quantity + 1');
		$sites[1]->query('UPDATE inventory SET quantity = quantity + 1000');
	}

	# An echo of the first round would arrive in the second.
	$_->catch_up for @streams, @streams;
	for my $site (@sites)
	{
		my $name = 'two-way, at ' . major_of(shift @nodes);
		is($site->query('SELECT quantity FROM inventory'),
			50_050, "$name: the total is exact");
		is($site->query('SELECT updates FROM repl_stat_tables'),
			50, "$name: only the other site's updates were applied");
	}
	$_->disconnect for @sites;
	return;
}

my $main = start_node('main');
my $other = do
{
	local $ENV{PATH} = "$ENV{OTHER_BINDIR}:$ENV{PATH}";
	start_node('other');
};
isnt(major_of($main), major_of($other), 'the major versions differ');

test_one_way($main, $other);
test_one_way($other, $main);
test_two_way($main, $other);

done_testing();
