# Set-ups and calls that would otherwise lose changes, hang or hide an error.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Stream qw(follow_items);
use Replapply::Test   qw(start_node error_of tables_match);
use Test::More;

my $source_node = start_node('source', 'max_replication_slots = 2');
my $target_node = start_node('target');
my ($source, $target, $stream) = follow_items($source_node, $target_node);
my $second = Replapply::Stream->new($source, $target, 'second');

like(
	error_of(sub { $second->create }),
	qr/too few free replication slots.*takes two/s,
	'one free slot is not enough');
like(
	error_of(sub { $second->create(slot => $stream->slot) }),
	qr/belongs to stream "erp"/,
	'two streams cannot share a slot');
like(
	error_of(
		sub {
			$target->query(
				q{DO $$ BEGIN PERFORM repl_start('erp'); CALL repl_wait('erp'); END $$}
			);
		}),
	qr/25001.*Commit first/s,
	'a wait in the transaction that starts the stream is refused');

$target->query(
	q{CREATE FUNCTION cancel() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE query_canceled; END';
	  CREATE TRIGGER cancel BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION cancel();
	  ALTER TABLE items ENABLE ALWAYS TRIGGER cancel});
$source->query('INSERT INTO items VALUES (1)');
$stream->start->shows('state, last_error',
	qr/^retrying\|57014/, 'a stray cancel is recorded');

$target->disconnect;
$target_node->restart;
$target->reconnect;
$target->query('DROP TRIGGER cancel ON items');
like(
	error_of(sub { $stream->catch_up }),
	qr/has no worker.*repl_start/s,
	'a wait for a stream that is down ends');
$stream->pull;
tables_match($source, $target, 'items', 'and a pull works');

$source->query(
	'DROP PUBLICATION changes; CREATE PUBLICATION changes FOR TABLE items');
like(
	error_of(sub { $stream->pull }),
	qr/dropped and created again/,
	'a new publication under the old name is a gap');

my $slot = $stream->slot;
like(
	error_of(sub { $target->query('DROP EXTENSION replapply') }),
	qr/WARNING: .*slot "$slot" is left at the source/,
	'DROP EXTENSION names the slot that it leaves');

done_testing();
