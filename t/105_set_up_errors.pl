# A stream that cannot be set up says what to do, and leaves nothing behind.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Poll   qw(eventually);
use Replapply::Stream qw(publish_items slots_at);
use Replapply::Test   qw(start_node source_and_target new_database error_of);
use Test::More;

my $node = start_node('main');
my ($source, $target) = source_and_target($node);
publish_items($source, $target);
my $stream = Replapply::Stream->new($source, $target, 'erp');

my $LEFTOVERS = "SELECT slot_name FROM pg_replication_slots
	UNION ALL SELECT stream FROM repl_streams WHERE stream <> 'default'
	UNION ALL SELECT application_name FROM pg_stat_replication";

sub refused
{
	my ($name, $error, %options) = @_;
	like(error_of(sub { $stream->create(%options) }), $error, $name);
	eventually($target, $LEFTOVERS, '', "$name: nothing is left");
}

my $conninfo = $source->connstr;
$source->query('CREATE ROLE plain LOGIN');

refused(
	'a malformed conninfo',
	qr/invalid connection string/,
	conninfo => 'nonsense');
refused(
	'a wrong database',
	qr/08001: .*"nowhere" does not exist.*HINT: .*conninfo/s,
	conninfo => $node->connstr('nowhere'));
refused(
	'a role that may not replicate',
	qr/08001: .*HINT: .*REPLICATION/s,
	conninfo => "$conninfo user=plain");
refused('no conninfo', qr/HINT: .*conninfo/, conninfo => undef);
refused('no publication', qr/HINT: .*CREATE PUBLICATION/,
	publication => undef);
refused(
	'a missing publication',
	qr/42704: publication "absent".*HINT: .*CREATE PUBLICATION/s,
	publication => 'changes, absent');
refused(
	'a malformed list',
	qr/42602: .*HINT: .*commas/s,
	publication => 'two words');
refused('a bad slot name', qr/42602: .*HINT: /s, slot => 'Not valid');
refused('a bad option', qr/22023: /, insert_exists => 'shrug');

for my $slot (
	[ 'a physical slot', "physical_replication_slot('taken')" ],
	[
		"another plugin's slot",
		"logical_replication_slot('taken', 'test_decoding')"
	])
{
	$source->query("SELECT pg_create_$slot->[1]");
	like(error_of(sub { $stream->create(slot => 'taken') }),
		qr/slot "taken" cannot be used.*HINT: .*pgoutput/s, $slot->[0]);
	is(slots_at($source), 'taken', 'it is left alone');
	$source->query("SELECT pg_drop_replication_slot('taken')");
}

my $create = $stream->create_sql;
for my $undone (
	[ 'a rollback', "BEGIN; $create; ROLLBACK" ],
	[
		'a rollback to a savepoint',
		"BEGIN; SAVEPOINT s; $create; ROLLBACK TO s; COMMIT"
	],
	[
		'a drop in the same transaction',
		"BEGIN; $create; SELECT repl_drop_stream('erp'); COMMIT"
	])
{
	$target->query($undone->[1]);
	eventually($target, $LEFTOVERS, '', "$undone->[0] leaves nothing");
}

like(
	error_of(
		sub {
			$target->query(
				"BEGIN; $create;
				 CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
				 INSERT INTO late VALUES (1), (1);
				 COMMIT");
		}),
	qr/23505: /,
	'a commit may fail after the stream was created');
eventually($target, $LEFTOVERS, '', 'that leaves nothing either');

like(
	error_of(
		sub {
			$target->query(
				"BEGIN; INSERT INTO items VALUES (1); $create; COMMIT");
		}),
	qr/25001: .*HINT: .*first/s,
	'a slot on this server does not wait for the transaction that wants it');

my $far_node = start_node('far', 'wal_level = replica');
my $far = new_database($far_node, 'far');
$far->query(
	'SET client_min_messages = error; CREATE PUBLICATION changes FOR ALL TABLES'
);
refused(
	'too low a wal_level',
	qr/HINT: .*wal_level = logical/,
	conninfo => $far->connstr);
is(slots_at($far), '', 'no slot is left there');

$far->disconnect;
$far_node->stop;
refused(
	'a source that is down',
	qr/08001: .*HINT: .*running/s,
	conninfo => $far->connstr);

$_->disconnect for $source, $target;
done_testing();
