# Whatever would leave a gap in a stream is an error, with a way out.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Poll   qw(await);
use Replapply::Stream qw(follow_items publish_items slots_at);
use Replapply::Test   qw(start_node new_database error_of tables_match);
use Test::More;

my $source_node = start_node('source', 'max_slot_wal_keep_size = 32MB');
my $target_node = start_node('target');
my ($source, $target, $stream) = follow_items($source_node, $target_node);
my $slot = $stream->slot;
my $id = 0;

sub write_item
{
	$source->query('INSERT INTO items VALUES (' . ++$id . ')');
}

sub gap_is_refused
{
	my ($error) = @_;
	$error = qr/$error.*HINT: .*repl_set_position/s;
	my $before = $stream->status('position');
	like(error_of(sub { $stream->pull }), $error, 'a pull is refused');
	like(error_of(sub { $stream->alter(conninfo => $source->connstr) }),
		$error, 'setting conninfo again does not hide it');
	$stream->start->shows('last_error', $error, 'a worker reports it');
	is($stream->stop->status('position'), $before, 'the position stays');

	$target->query("SELECT repl_set_position('erp', NULL)");
	$stream->alter(conninfo => $source->connstr);
	$_->query('TRUNCATE items') for $source, $target;
	$stream->pull;
	write_item();
	$stream->pull;
	tables_match($source, $target, 'items', 'the hint gets it going again');
	is(slots_at($source), $slot, 'with one slot');
}

subtest 'an overtaken slot' => sub {
	write_item();
	$source->query(
		"SELECT pg_replication_slot_advance('$slot', pg_current_wal_lsn())");
	gap_is_refused(qr/slot "$slot" is ahead/);
};

subtest 'a dropped slot' => sub {
	$source->query("SELECT pg_drop_replication_slot('$slot')");
	gap_is_refused(qr/slot "$slot" .*does not exist/);
};

subtest 'a slot that has lost its WAL' => sub {
	for (1 .. 4)
	{
		write_item();
		$source->query('SELECT pg_switch_wal(); CHECKPOINT');
	}
	await($source, "SELECT wal_status = 'lost' FROM pg_replication_slots");
	gap_is_refused(qr/lost its WAL/);
};

subtest 'another system' => sub {
	my $other = new_database($target_node, 'other');
	publish_items($other);
	like(
		error_of(sub { $stream->alter(conninfo => $other->connstr) }),
		qr/another system identifier.*HINT: /s,
		'is refused as the new source');
	is(slots_at($other), '', 'and is left with no slot');
	$other->disconnect;
};

my $dump = PostgreSQL::Test::Utils::tempdir() . '/target.dump';

sub restored_copy
{
	my ($name) = @_;
	my $copy = new_database($target_node, $name);
	command_ok([ 'pg_restore', '-d', $copy->connstr, $dump ],
		'pg_restore succeeds');
	return ($copy, Replapply::Stream->new($source, $copy, 'erp'));
}

subtest 'a restored dump' => sub {
	$stream->start->catch_up->stop;
	command_ok([ 'pg_dump', '-Fc', '-f', $dump, '-d', $target->connstr ],
		'pg_dump succeeds');
	my ($copy, $twin) = restored_copy('dropped');
	is($twin->status('state'), 'detached', 'is detached');
	like(
		error_of(sub { $twin->$_ }),
		qr/detached.*HINT: .*conninfo/s,
		"and refuses to $_") for qw(pull start catch_up);
	like(
		error_of(sub { $twin->drop }),
		qr/WARNING: .*slot "$slot" is left/,
		'dropping it names the slot');
	is(slots_at($source), $slot, 'which the original keeps');
	$copy->disconnect;

	write_item();
	($copy, $twin) = restored_copy('successor');
	$twin->alter(conninfo => $source->connstr)->pull;
	tables_match($source, $copy, 'items', 'with conninfo set, it goes on');
	$copy->disconnect;
	gap_is_refused(qr/slot "$slot" is ahead/);
};

subtest 'a copied database' => sub {
	$stream->start;
	$target->disconnect;
	$target_node->safe_psql('postgres',
		'CREATE DATABASE copied TEMPLATE target');
	$target->reconnect;
	is( $target_node->safe_psql('copied', $stream->status_sql('state')),
		'detached', 'is detached');
	write_item();
	$stream->catch_up->stop;
	tables_match($source, $target, 'items', 'while the original goes on');
};

subtest 'a source that is gone for good' => sub {
	my $spare = Replapply::Stream->new($source, $target, 'spare')->create;
	my $spare_slot = $spare->slot;
	$stream->start;
	$source->disconnect;
	$source_node->stop('immediate');
	like(
		error_of(sub { $stream->drop }),
		qr/WARNING: .*HINT: .*pg_drop_replication_slot\('$slot'\)/s,
		'a drop says what is left there');
	is($stream->status('count(*)'), 0, 'and succeeds');
	like(
		error_of(
			sub {
				$target->query(
					"SELECT repl_reset_stream('spare', '{conninfo}')");
			}),
		qr/WARNING: .*slot "$spare_slot" is left/,
		'so does resetting conninfo');
	is($spare->status('state'), 'passive', 'which keeps the stream');
};

$target->disconnect;
done_testing();
