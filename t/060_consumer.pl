# examples/consumer.py is killed again and again under pgbench traffic, and
# still applies every change once.  Then it meets a stall and a huge transaction.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use IPC::Run;
use PostgreSQL::Test::Utils;
use Replapply::Poll qw(eventually);
use Replapply::Session;
use Replapply::Slot;
use Replapply::Test qw(start_node source_and_target tables_match);
use Test::More;
use Time::HiRes qw(usleep);

my $KILLS = 6;
my $LOCAL_DEPOSIT = 1_000_000;

my $node = start_node('main');
my ($source, $target) = source_and_target($node);

# pgbench's tables, with few accounts. Its history has no key.
$_->query(
	'CREATE TABLE pgbench_branches (bid int PRIMARY KEY, bbalance int);
	 CREATE TABLE pgbench_tellers (tid int PRIMARY KEY, tbalance int);
	 CREATE TABLE pgbench_accounts (aid int PRIMARY KEY, abalance int);
	 CREATE TABLE pgbench_history (aid int, delta int);
	 ALTER TABLE pgbench_branches REPLICA IDENTITY FULL;
	 ALTER TABLE pgbench_history REPLICA IDENTITY FULL;
	 INSERT INTO pgbench_branches VALUES (1, 0);
	 INSERT INTO pgbench_tellers SELECT generate_series(1, 10), 0;
	 INSERT INTO pgbench_accounts SELECT generate_series(1, 100), 0')
  for $source, $target;
$source->query('CREATE PUBLICATION changes FOR ALL TABLES');
Replapply::Slot->create($source, 'pgoutput', name => $_)
  for qw(consumer untouched);
$target->query(
	"SELECT repl_set_table('pgbench_branches', delta_columns => '{bbalance}')");

my $script = PostgreSQL::Test::Utils::tempdir() . '/traffic.sql';
append_to_file(
	$script, <<'SCRIPT');
\set aid random(1, 100)
\set tid random(1, 10)
\set delta random(1, 5)
BEGIN;
UPDATE pgbench_branches SET bbalance = bbalance + :delta;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
DELETE FROM pgbench_history WHERE aid = :aid AND delta > :delta;
INSERT INTO pgbench_history VALUES (:aid, :delta);
COMMIT;
SCRIPT

my $slot_row = "FROM pg_replication_slots WHERE slot_name = 'consumer'";
my ($traffic, $consumer);
my $complaints = '';

END
{
	local $? = $?;
	$_->kill_kill for grep { defined } $traffic, $consumer;
}

sub wait_until
{
	my ($session, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	while ($session->query("SELECT $condition") ne 't')
	{
		$consumer->pump_nb if $consumer;
		die "the consumer failed: $complaints" if $complaints;
		die "timed out waiting for $condition" if time > $deadline;
		usleep(10_000);
	}
	return;
}

sub start_consumer
{
	wait_until($source, "NOT active $slot_row");
	$consumer = IPC::Run::start(
		[
			"$FindBin::RealBin/../examples/consumer.py",
			$source->connstr, $target->connstr,
			'--slot=consumer', '--publication=changes'
		],
		'2>' => \$complaints);
	return;
}

sub kill_consumer
{
	$consumer->signal('KILL');
	$consumer->finish;
	undef $consumer;
	return;
}

sub wait_for_position
{
	my ($lsn) = @_;
	wait_until($target,
		"max(position::pg_lsn) >= '$lsn' FROM repl_positions");
	return;
}

$traffic = IPC::Run::start(
	[
		'pgbench', '--no-vacuum', '--client=2', '--rate=500',
		'--time=600', "--file=$script", $source->connstr
	],
	'&>' => \my $traffic_output);

for my $round (1 .. $KILLS)
{
	start_consumer();
	wait_for_position($source->query('SELECT pg_current_wal_lsn()'));

	# In every other round the consumer dies with a call under way, which
	# waits for this row.
	$target->query(
		"BEGIN; UPDATE pgbench_branches SET bbalance = bbalance + $LOCAL_DEPOSIT"
	);
	wait_until($source,
		"count(*) > 0 FROM pg_stat_activity WHERE datname = 'target' AND wait_event_type = 'Lock'"
	);
	kill_consumer() if $round % 2;
	$target->query('COMMIT');
	next unless $consumer;
	wait_for_position($source->query('SELECT pg_current_wal_lsn()'));
	kill_consumer();
}

$traffic->kill_kill;
undef $traffic;
wait_until($source,
	"count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");

# The worst case of a lost confirmation: the source sends everything again.
wait_until($source, "NOT active $slot_row");
$source->query(
	"SELECT pg_drop_replication_slot('consumer');
	 SELECT pg_copy_logical_replication_slot('untouched', 'consumer')");
start_consumer();
$source->query(
	'INSERT INTO pgbench_history VALUES (0, 0)'
);
wait_until($target, 'count(*) > 0 FROM pgbench_history WHERE aid = 0');
my $position = $target->query('SELECT position FROM repl_positions');
wait_until($source, "confirmed_flush_lsn >= '$position' $slot_row");
kill_consumer();

is($complaints, '', 'the consumer met no error');
tables_match($source, $target, "pgbench_$_", "pgbench_$_ is equal")
  for qw(accounts tellers history);
is( $target->query('SELECT bbalance FROM pgbench_branches'),
	$source->query(
		"SELECT bbalance + $KILLS * $LOCAL_DEPOSIT FROM pgbench_branches"),
	"the delta column holds both sides' deposits");

# A small transaction shares a batch with a long one that began before it, and
# a conflict ends the consumer at the long one's last row.  Meanwhile it has
# stalled for longer than every timeout.
$_->query('CREATE TABLE notes (id int PRIMARY KEY, note text)')
  for $source, $target;
my ($long, $stall) = map { Replapply::Session->new($node, $_) } qw(source target);
$target->query("INSERT INTO notes VALUES (20000, 'local')");
$stall->query('BEGIN; INSERT INTO notes VALUES (1)');
$long->query(
	"BEGIN; INSERT INTO notes SELECT generate_series(10, 20000), repeat('x', 100)");
for my $timeout (
	qw(wal_sender_timeout statement_timeout lock_timeout
	idle_in_transaction_session_timeout idle_session_timeout))
{
	$source->query("ALTER ROLE CURRENT_USER SET $timeout = '1s'");
}
start_consumer();
$source->query('INSERT INTO notes VALUES (1)');
my $stalled_for =
  "max(clock_timestamp() - waitstart) FROM pg_locks WHERE NOT granted";
wait_until($source, "interval '0' < $stalled_for");
$source->query('INSERT INTO notes VALUES (2)');
$long->query('COMMIT');
wait_until($source, "interval '1.5 s' < $stalled_for");
$stall->query('ROLLBACK');
$consumer->finish;
undef $consumer;
like($complaints, qr/insert_exists/, 'a stalled consumer gets as far as the conflict');
is($target->query('SELECT count(*) FROM notes WHERE id BETWEEN 10 AND 19999'),
	0, 'and leaves no part of the long transaction');

$complaints = '';
$target->query('DELETE FROM notes WHERE id = 20000');
start_consumer();
wait_until($target, 'count(*) > 0 FROM notes WHERE id = 20000');
is($target->query('SELECT array_agg(id ORDER BY id) FROM notes WHERE id < 10'),
	'{1,2}', 'the small transaction is not lost');

SKIP:
{
	my $status = "/proc/$consumer->{KIDS}[0]{PID}/status";
	skip 'memory is read from /proc', 1 unless -r $status;
	my $peak_mb = sub { (slurp_file($status) =~ /VmHWM:\s*(\d+)/)[0] / 1024 };
	my $before = $peak_mb->();
	$source->query(
		"INSERT INTO notes SELECT generate_series(30001, 30200), repeat('x', 500000)");
	wait_until($target, 'count(*) > 0 FROM notes WHERE id = 30200');
	cmp_ok($peak_mb->() - $before, '<', 50, 'a transaction of 100 MB is not held whole');
}

$source->query("SELECT pg_logical_emit_message(true, 'not for us', '')");
my $end = $source->query('SELECT pg_current_wal_lsn()');
eventually($source, "SELECT confirmed_flush_lsn >= '$end' $slot_row",
	't', 'an idle consumer lets the slot move on');
kill_consumer();

$_->disconnect for $source, $target, $long, $stall;
done_testing();
