# DDL at the target while a worker is busy, up to DROP EXTENSION.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll   qw(await eventually);
use Replapply::Stream qw(follow_items workers_in);
use Replapply::Test   qw(start_node error_of tables_match);
use Replapply::Traffic;
use Test::More;

my $node = start_node('main');
my ($source, $target, $stream) = follow_items($node, $node);
$source->query('CREATE SEQUENCE ids');
my $script = "INSERT INTO items VALUES (nextval('ids'), 'text')";

sub await_progress
{
	my $rows = $target->query('SELECT count(*) FROM items');
	return await($target, "SELECT count(*) > $rows FROM items");
}

$stream->start;
my $traffic = Replapply::Traffic->start($source, $script);
for my $ddl (
	'ALTER TABLE items ADD extra float8 DEFAULT random()',
	'CREATE INDEX CONCURRENTLY ON items (note)',
	'ALTER TABLE items ALTER id TYPE bigint, DROP extra',
	'VACUUM FULL',
	'BEGIN; LOCK items; ALTER TABLE items RENAME TO former;
	 CREATE TABLE items (LIKE former INCLUDING ALL); INSERT INTO items TABLE former; COMMIT'
  )
{
	await_progress();
	$target->query($ddl);
}
await_progress();
$traffic->stop;
like(
	error_of(sub { $stream->catch_up }),
	qr/\A[^\n]*WARNING: .*its target was replaced(?!.*ERROR)/s,
	'a target that is replaced is no longer known to be equal');
tables_match($source, $target, 'items', 'a worker follows through DDL');

$traffic = Replapply::Traffic->start($source, $script);
$target->query(
	'SET client_min_messages = error; BEGIN; DROP EXTENSION replapply; ROLLBACK; RESET client_min_messages'
);
await_progress();
is($stream->status('state'), 'running', 'and a drop that is rolled back');

my $slot = $stream->slot;
like(
	error_of(sub { $target->query('DROP EXTENSION replapply') }),
	qr/\A[^\n]*WARNING: .*slot "$slot" is left(?!.*ERROR)/s,
	'DROP EXTENSION succeeds, and names the slot');
eventually($target, workers_in('target'), 0, 'the worker leaves');
$traffic->stop;

$target->query('CREATE EXTENSION replapply');
is($target->query('SELECT count(*) FROM repl_positions'),
	0, 'a new extension starts empty');
$stream->create(slot => $slot, insert_exists => 'skip')->pull;
tables_match($source, $target, 'items', 'the slot has kept what was not applied');
unlike(
	PostgreSQL::Test::Utils::slurp_file($node->logfile),
	qr/ERROR: /, 'the worker met no error');

$_->disconnect for $source, $target;
done_testing();
