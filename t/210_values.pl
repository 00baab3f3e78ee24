# A followed source's values do not depend on who pulls them, and a compare and a
# hint lead to equal tables.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll qw(eventually);
use Replapply::Session;
use Replapply::Stream qw(publish_items);
use Replapply::Test   qw(start_node source_and_target error_of tables_match);
use Test::More;

my $node = start_node('main', "timezone = 'Europe/Berlin'");
my ($source, $target) = source_and_target($node);
publish_items($source, $target);
$source->query(
	"CREATE TABLE sales (id int PRIMARY KEY, at timestamp, price numeric);
	ALTER PUBLICATION changes ADD TABLE sales;
	INSERT INTO items VALUES (1, 'one'), (2, 'two')");
$target->query(
	'CREATE TABLE sales (id int PRIMARY KEY, at timestamptz, price numeric(6, 2))'
);
my $stream = Replapply::Stream->new($source, $target, 'erp')->create;

# Sells at noon, pulls in the given session, and returns the hour in UTC.
sub hour_stored_by
{
	my ($session, $id) = @_;
	$source->query(
		"INSERT INTO sales VALUES ($id, '2030-01-01 12:00', 1.0 / $id)");
	$session->query("CALL repl_pull('erp')");
	return $target->query(
		"SELECT extract(hour FROM at AT TIME ZONE 'UTC') FROM sales WHERE id = $id"
	);
}

my $abroad = do
{
	local $ENV{PGTZ} = 'Asia/Tokyo';
	Replapply::Session->new($node, 'target');
};
is($abroad->query('SHOW TimeZone'), 'Asia/Tokyo', 'a client sets its zone');
is(hour_stored_by($abroad, 1), 11, "a time is read in the server's zone");

$target->query("ALTER SYSTEM SET TimeZone = 'America/New_York'");
$node->reload;
eventually($target, 'SHOW TimeZone', 'America/New_York', 'the zone changes');
is(hour_stored_by($abroad, 2), 17, 'a session follows the reload');
is(hour_stored_by($target, 3), 17, 'and agrees with any other');

is( $target->query(
		"SELECT key FROM repl_compare('sales', stream => 'erp') WHERE 'price' = ANY (columns)"
	),
	'{"id": 3}',
	'a compare sees the one price that was rounded');

$source->query("UPDATE items SET note = 'uno' WHERE id = 1");
my ($remedy) = error_of(sub { $stream->pull }) =~ /HINT: .*?(SELECT .*?;)/;
$target->query($remedy);
$stream->pull;
tables_match($source, $target, 'items',
	'the hint for a table that was never loaded brings all its rows');

done_testing();
