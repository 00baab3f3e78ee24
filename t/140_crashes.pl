# Crashes under traffic lose nothing, and apply nothing twice.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Crash qw(kill_process lose_unflushed_commits);
use Replapply::Poll  qw(await);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database tables_match);
use Replapply::Traffic;
use Test::More;

my $ROUNDS = 20;

# A delta and a table with no key: neither would notice a change that came twice.
my $PAYMENT = <<'SCRIPT';
\set id random(1, 20)
\set amount random(1, 1000)
BEGIN;
UPDATE accounts SET balance = balance + :amount WHERE id = :id;
INSERT INTO history VALUES (:id, :amount);
COMMIT;
SCRIPT

my $source_node = start_node('source');
my $target_node = start_node(
	'target',
	'shared_preload_libraries = replapply',
	'restart_after_crash = on');
my $source = new_database($source_node, 'bank');
my $target = new_database($target_node, 'bank');
$_->query(
	'CREATE TABLE accounts (id int PRIMARY KEY, balance bigint);
	 ALTER TABLE accounts REPLICA IDENTITY FULL;
	 INSERT INTO accounts SELECT generate_series(1, 20), 0;
	 CREATE TABLE history (id int, amount int)') for $source, $target;
$source->query('CREATE PUBLICATION changes FOR ALL TABLES');
$target->query(
	"CREATE EXTENSION replapply;
	 SELECT repl_set_table('accounts', delta_columns => '{balance}')");
my $stream = Replapply::Stream->new($source, $target, 'bank')->create->start;
my $traffic;

sub start_traffic
{
	$traffic = Replapply::Traffic->start($source, $PAYMENT);
}

sub crash
{
	my ($node, $session) = @_;
	$session->disconnect;
	$node->stop('immediate');
	$node->start;
	$session->reconnect;
}

my @mishaps = (
	[
		'a crash of the source',
		sub { crash($source_node, $source); start_traffic() }
	],
	[ 'a crash of the target', sub { crash($target_node, $target) } ],
	[
		'a killed worker',
		sub { kill_process($target_node, $target, $stream->status('pid')) }
	],
	[
		'the loss of unflushed commits',
		sub { lose_unflushed_commits($target_node, $target, \&await_progress) }
	],
	[
		'a terminated worker',
		sub {
			$target->query(
				$stream->status_sql('pg_terminate_backend(pid, 60000)'));
		}
	]);

sub await_progress
{
	my $count = $target->query('SELECT count(*) FROM history');
	await($target, "SELECT count(*) > $count + 50 FROM history");
}

for my $synchronous (qw(on off))
{
	$_->query(
		"ALTER SYSTEM SET synchronous_commit = $synchronous; SELECT pg_reload_conf()"
	) for $source, $target;
	start_traffic();
	for my $round (1 .. $ROUNDS / 2)
	{
		my ($name, $mishap) = @{ $mishaps[0] };
		push @mishaps, shift @mishaps;
		await_progress();
		$mishap->();
		is( $target->query(
				'SELECT sum(balance) - (SELECT sum(amount) FROM history) FROM accounts'
			),
			0,
			"synchronous_commit = $synchronous: $name splits no transaction");
	}
	await_progress();
	$traffic->stop;
	$stream->catch_up;
	tables_match($source, $target, $_,
		"synchronous_commit = $synchronous: $_ is exact")
	  for qw(accounts history);
}

$_->disconnect for $source, $target;
done_testing();
