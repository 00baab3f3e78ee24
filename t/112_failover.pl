# A source that fails over or is restored is followed if it has lost nothing,
# and is otherwise an error that stays until the operator ends it.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use File::Copy qw(copy);
use File::Path qw(rmtree);
use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use Replapply::Stream qw(follow_items);
use Replapply::Test   qw(start_node error_of tables_match);
use Test::More;

my $source_node = start_node('source');
my $target_node = start_node('target');
my ($source, $target, $stream) = follow_items($source_node, $target_node);
my $data = $source_node->data_dir;
my $id = 0;

my $LOST = qr/55000: .*has lost changes in a failover or restore/;
my $AHEAD = qr/55000: .*is ahead of its source/;

sub write_item
{
	$source->query('INSERT INTO items VALUES (' . ++$id . ')');
}

sub while_stopped
{
	my ($action) = @_;
	$source->disconnect;
	$source_node->stop;
	$action->();
	$source_node->start;
	$source->reconnect;
}

# As a disk snapshot would, this keeps the slot too.
sub take_copy
{
	rmtree("$data.copy");
	while_stopped(
		sub { PostgreSQL::Test::RecursiveCopy::copypath($data, "$data.copy") });
}

sub restore_copy
{
	my (%how) = @_;
	while_stopped(
		sub {
			rmtree($data);
			PostgreSQL::Test::RecursiveCopy::copypath("$data.copy", $data);
			chmod 0700, $data;
			append_to_file("$data/standby.signal", '') if $how{promote};
		});
	$source_node->promote if $how{promote};
}

# Commits an item well beyond the copy's end of WAL.
sub write_lost_item
{
	$source->query('SELECT pg_switch_wal()');
	write_item();
}

sub outrun_stream
{
	$source->query(
		"SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()")
	  for 1 .. 3;
}

sub stays_until_ended
{
	my ($error) = @_;
	my $rows = $target->rows_of('items');
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	like(error_of(sub { $stream->pull }), $error, 'a pull is refused');
	outrun_stream();
	write_item();
	like(error_of(sub { $stream->pull }), $error, 'also once the source has gone on');
	like(error_of(sub { $stream->start->catch_up }), $error, 'a wait is refused');
	$stream->shows('last_error', $error, 'the worker reports it');
	$stream->stop;
	is($target->query("SELECT severity FROM repl_check('erp') WHERE hint ~ 'repl_set_position'"),
		'error', 'repl_check reports it');
	is($target->rows_of('items'), $rows, 'nothing is applied');

	$target->query("SELECT repl_set_position('erp', NULL)");
	$stream->alter(conninfo => $source->connstr)->run('CALL', 'repl_refresh_all');
	write_item();
	$stream->pull;
	tables_match($source, $target, 'items', 'the hint mends it');
}

subtest 'a promotion that has lost nothing' => sub {
	write_item();
	$stream->pull;
	take_copy();
	restore_copy(promote => 1);
	write_item();
	$stream->run('CALL', 'repl_refresh_all');
	write_item();
	$stream->pull;
	tables_match($source, $target, 'items', 'is followed');
};

subtest 'a source that has crashed, and has an old slot' => sub {
	$source->query('CHECKPOINT');
	write_item();
	$stream->pull;
	$source->disconnect;
	$source_node->stop('immediate');
	$source_node->start;
	$source->reconnect;
	write_item();
	$stream->pull;
	tables_match($source, $target, 'items', 'is followed');
};

subtest 'a promotion that has lost an applied change' => sub {
	take_copy();
	write_lost_item();
	$stream->pull;
	restore_copy(promote => 1);
	outrun_stream();
	stays_until_ended($LOST);
};

subtest 'a promotion that has lost a loaded row' => sub {
	take_copy();
	write_lost_item();
	$stream->run('CALL', 'repl_refresh_all');
	restore_copy(promote => 1);
	outrun_stream();
	stays_until_ended($LOST);
};

subtest 'two promotions that choose one timeline number' => sub {
	take_copy();
	restore_copy(promote => 1);
	write_lost_item();
	$stream->pull;
	restore_copy();
	write_item();
	take_copy();
	restore_copy(promote => 1);
	outrun_stream();
	stays_until_ended($LOST);
};

subtest 'a restore that is seen at once' => sub {
	take_copy();
	write_lost_item();
	$stream->pull;
	restore_copy();
	stays_until_ended($AHEAD);
};

subtest 'a restore that has used the positions for other changes' => sub {
	take_copy();
	outrun_stream();
	$stream->pull;
	restore_copy();
	write_item();
	outrun_stream() for 1 .. 2;
	stays_until_ended($LOST);
};

subtest 'a restore that has only lost a change' => sub {
	take_copy();
	write_lost_item();
	$stream->pull;
	restore_copy();
	outrun_stream();
	stays_until_ended($LOST);
};

subtest 'a position that is set too high' => sub {
	my $right = $stream->status('position');
	my $high = $source->query('SELECT pg_current_wal_lsn() + 100000');
	my $set = sub { $target->query("SELECT repl_set_position('erp', '$_[0]')") };

	like(error_of(sub { $set->($high) }), qr/22023: .*is ahead of the source/, 'is refused');
	while_stopped(
		sub {
			like(error_of(sub { $set->($high) }), qr/WARNING: .*could not check/,
				'unless the source cannot be asked');
		});
	write_item();
	like(error_of(sub { $stream->pull }), $AHEAD, 'then a pull is refused');
	outrun_stream();
	like(error_of(sub { $stream->pull }), $AHEAD, 'also once the source is past it');
	$set->($right);
	$stream->pull;
	tables_match($source, $target, 'items', 'the right position ends that');
};

subtest 'an old slot that begins before the publication' => sub {
	take_copy();
	write_item();
	$source->query('CREATE PUBLICATION younger FOR TABLE items');
	$stream->pull;
	like(error_of(sub { $stream->alter(publication => 'younger') }), qr/WARNING: .*may be newer/,
		'the stream changes its publication');
	write_item();
	$stream->pull;

	# A restart may or may not take the slot back, so put the old one in place.
	my $state = 'pg_replslot/' . $stream->slot . '/state';
	while_stopped(sub { copy("$data.copy/$state", "$data/$state") or die "could not copy $state: $!" });
	write_item();
	like(error_of(sub { $stream->pull }),
		$source_node->pg_version < 18 ? qr/WARNING: .*could not check/ : qr/^$/,
		'a pull warns if the source cannot read that far back');
	tables_match($source, $target, 'items', 'and goes on');
};

subtest 'a failover slot' => sub {
	plan skip_all => 'failover slots came with PostgreSQL 17'
	  if $source_node->pg_version < 17;
	my $slot = $stream->slot;

	# Its change of publication has made the table stale.
	$stream->run('CALL', 'repl_refresh_all');
	is($source->query('SELECT failover FROM pg_replication_slots'), 't', 'is what a stream makes');

	$source->query("SELECT pg_create_physical_replication_slot('standby', true)");
	$source->query("ALTER SYSTEM SET synchronized_standby_slots = 'standby'");
	$source_node->backup('base');
	$source_node->reload;
	my $standby_node = PostgreSQL::Test::Cluster->new('standby');
	$standby_node->init_from_backup($source_node, 'base', has_streaming => 1);
	$standby_node->append_conf('postgresql.auto.conf', join "\n",
		"primary_conninfo = '" . $source_node->connstr . " dbname=source'",
		"primary_slot_name = 'standby'", 'hot_standby_feedback = on',
		"synchronized_standby_slots = ''");
	$standby_node->start;
	my $standby = Replapply::Session->new($standby_node, 'source');

	# The slot is kept there once it has passed the standby's own start.
	$stream->start;
	for (1 .. 100)
	{
		write_item();
		$source->query('SELECT pg_log_standby_snapshot()');
		$stream->catch_up;
		$standby->query('SELECT pg_sync_replication_slots()');
		last if $standby->query('SELECT count(*) FROM pg_replication_slots WHERE NOT temporary');
	}
	$stream->stop;
	write_item();
	$source_node->wait_for_catchup($standby_node);
	$source->disconnect;
	$source_node->stop('immediate');
	$standby_node->promote;

	$source = $standby;
	write_item();
	$stream->alter(conninfo => $source->connstr)->start->catch_up->stop;
	tables_match($source, $target, 'items', 'carries the stream over with no load');
	is($stream->slot, $slot, 'under the same name');
};

$_->disconnect for $source, $target;
done_testing();
