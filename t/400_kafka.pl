# examples/kafka_consumer.py applies every message once, though consumers are
# killed, restarted and stopped. The brokers are librdkafka's mock cluster.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use IPC::Run;
use PostgreSQL::Test::Utils;
use Replapply::Test qw(start_node new_database);
use Symbol qw(gensym);
use Test::More;
use Time::HiRes qw(usleep);

my $ACCOUNTS = 20;
my $LOCAL_DEPOSIT = 1_000_000;

my $node = start_node('main');
my $target = new_database($node, 'target');
my $blocker = Replapply::Session->new($node, 'target');

# Both tables would show a change that was applied twice.
$target->query(
	"CREATE EXTENSION replapply;
	 CREATE TABLE accounts (id int PRIMARY KEY, balance int);
	 CREATE TABLE history (n int);
	 INSERT INTO accounts SELECT generate_series(0, $ACCOUNTS - 1), $LOCAL_DEPOSIT;
	 SELECT repl_create_stream('bank');
	 SELECT repl_set_table('accounts', delta_columns => '{balance}')");

# Consumers find this function first. It notes their calls, and can hold up
# one of them before it has any lock.
$target->query(<<'SQL');
CREATE SCHEMA watched;
CREATE TABLE calls (consumer text, partition text, first bigint, duplicates bigint);
CREATE FUNCTION watched.repl_apply(changes bytea[], stream text, partition text, offsets bigint[], after text)
RETURNS void LANGUAGE sql AS $$
  SELECT pg_advisory_xact_lock_shared(hashtext(current_setting('application_name')));
  INSERT INTO calls
  SELECT current_setting('application_name'), $3, $4[1], duplicates
  FROM public.repl_apply($1, $2, partition => $3, offsets => $4, after => $5)
$$;
ALTER DATABASE target SET search_path = watched, public
SQL

my %consumers;
my $complaints = '';
my ($producer, $cluster) = (gensym, gensym);
my $kafka = IPC::Run::start(
	[ "$FindBin::RealBin/lib/mock_kafka.py", 'bank' ],
	'<pipe' => $producer,
	'>pipe' => $cluster);
my ($brokers, $partitions) = split ' ', readline $cluster;
cmp_ok($partitions, '>', 2, 'the topic has several partitions');

END
{
	local $? = $?;
	$_->kill_kill(grace => 1) for grep { defined } values %consumers, $kafka;
}

my @balance = (0) x $ACCOUNTS;
my @last_offset = (-1) x $partitions;
my $deposits = 0;

# Two deposits for each account, in its own partition, and then a tombstone.
sub produce
{
	for my $id ((0 .. $ACCOUNTS - 1) x 2)
	{
		my $old = $balance[$id];
		$balance[$id] += ++$deposits;
		printf {$producer}
		  '%d {"op": "update", "table": "accounts", "old": {"id": %d, "balance": %d}, "new": {"id": %2$d, "balance": %d}}'
		  . ' {"op": "insert", "table": "history", "new": {"n": %d}}' . "\n",
		  $id % $partitions, $id, $old, $balance[$id], $deposits;
		$last_offset[ $id % $partitions ]++;
	}
	for my $partition (0 .. $partitions - 1)
	{
		print {$producer} "$partition\n";
		$last_offset[$partition]++;
	}
	$producer->flush;
	return;
}

# Any further arguments are code to run between tries.
sub wait_until
{
	my ($condition, @meanwhile) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	while ($target->query("SELECT $condition") ne 't')
	{
		$_->pump_nb for values %consumers;
		die "a consumer failed: $complaints" if $complaints =~ /Traceback/;
		die "timed out waiting for $condition" if time > $deadline;
		$_->() for @meanwhile;
		usleep(100_000);
	}
	return;
}

sub start_consumer
{
	my ($name) = @_;
	$consumers{$name} = IPC::Run::start(
		[
			"$FindBin::RealBin/../examples/kafka_consumer.py",
			$brokers,
			$target->connstr . " application_name=$name",
			'bank',
			'--stream=bank',
			'-Xsession.timeout.ms=3000',
			'-Xheartbeat.interval.ms=200'
		],
		'2>' => \$complaints);
	return;
}

sub kill_consumer
{
	my ($name) = @_;
	my $consumer = delete $consumers{$name};
	$consumer->signal('KILL');
	$consumer->finish;
	return;
}

# Keeps the topic busy until all these consumers have a share of it.
sub await_sharing
{
	my @names = @_;
	$target->query('DELETE FROM calls');
	wait_until(
		"array_agg(consumer) @> '{@{[ join ',', @names ]}}' FROM calls WHERE duplicates = 0",
		\&produce);
	return;
}

sub await_blocked
{
	my ($name) = @_;
	wait_until(
		"count(*) > 0 FROM pg_stat_activity WHERE application_name = '$name' AND wait_event_type = 'Lock'",
		\&produce);
	return;
}

sub applied_once
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	wait_until(
		"array_agg(position ORDER BY partition) = '{@{[ join ',', @last_offset ]}}' FROM repl_positions"
	);
	is( $target->query(
			"SELECT balance - $LOCAL_DEPOSIT FROM accounts ORDER BY id"),
		join("\n", @balance),
		"$name: each delta is added once");
	is($target->query('SELECT count(*), count(DISTINCT n) FROM history'),
		"$deposits|$deposits", "$name: each keyless row is there once");
	return;
}

produce();
start_consumer($_) for qw(ann bob);
await_sharing(qw(ann bob));
applied_once('two consumers');

# One dies with a call under way, which commits once its successor has read
# the position. The other's call is undone.
$blocker->query('BEGIN; SELECT FROM accounts FOR UPDATE');
await_blocked($_) for qw(ann bob);
kill_consumer($_) for qw(ann bob);
$target->query(
	"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'bob'"
);
start_consumer('cat');
await_blocked('cat');
$blocker->query('COMMIT');
applied_once('killed during calls');
cmp_ok(
	$target->query("SELECT sum(duplicates) FROM calls WHERE consumer = 'cat'"),
	'>', 0, "the dead consumer's last call made duplicates for its successor");
is($target->query("SELECT count(*) FROM calls WHERE consumer = 'cat' AND first = 0"),
	0, 'the successor did not read from the beginning');

# One is stopped with messages in hand, and loses its partitions.
$blocker->query("SELECT pg_advisory_lock(hashtext('cat'))");
await_blocked('cat');
$consumers{cat}->signal('STOP');
start_consumer('dan');
produce();
applied_once('one consumer stopped');

$target->query('DELETE FROM calls');
$blocker->query('SELECT pg_advisory_unlock_all()');
$consumers{cat}->signal('CONT');
wait_until("count(*) > 0 FROM calls WHERE consumer = 'cat'");
cmp_ok(
	$target->query("SELECT sum(duplicates) FROM calls WHERE consumer = 'cat'"),
	'>', 0, 'the stale consumer delivers its messages, as duplicates');
await_sharing(qw(cat dan));
applied_once('the stale consumer continued');
unlike($complaints, qr/Traceback/, 'no consumer met an error');

# A position that Kafka does not have must not turn into a silent gap.
kill_consumer($_) for qw(cat dan);
$target->query("SELECT repl_set_position('bank', '999999', 'bank/0')");
start_consumer('eve');
my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
while ($consumers{eve}->pumpable && time < $deadline)
{
	$consumers{eve}->pump_nb;
	usleep(100_000);
}
like($complaints, qr/KafkaException.*Offset out of range/,
	'a consumer stops at an offset that the topic lacks');

$_->disconnect for $target, $blocker;
done_testing();
