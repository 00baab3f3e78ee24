# Holds a background load still at a chosen point, so that a test can act there.
#
# A gate is an advisory lock that the test's session holds. Only a loader's
# processes wait at it, in a check, an index expression or a trigger.
package Replapply::Gates;

use strict;
use warnings FATAL => 'all';

use Exporter        qw(import);
use IPC::Run;
use Replapply::Poll qw(await);

our @EXPORT_OK = qw(create_gates close_gate open_gate await_gate request_load
  $AT_GATE $LOADERS $COPYING $INDEXING $CATCHING_UP);

our ($COPYING, $INDEXING, $CATCHING_UP) = (1, 2, 3);
our $LOADERS = q{pg_stat_activity WHERE backend_type LIKE 'replapply load%'};
our $AT_GATE = q{EXISTS (SELECT FROM pg_locks
	WHERE locktype = 'advisory' AND objsubid = 1 AND NOT granted)};

sub create_gates
{
	my ($target) = @_;
	$target->query(
		qq{CREATE FUNCTION gate(n int, here boolean) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS \$\$
		   BEGIN
			   IF here THEN
				   PERFORM pg_advisory_xact_lock_shared(n) FROM $LOADERS AND pid = pg_backend_pid();
			   END IF;
			   RETURN true;
		   END \$\$;
		   CREATE FUNCTION gate_trigger() RETURNS trigger LANGUAGE plpgsql AS \$\$
		   BEGIN
			   PERFORM gate($CATCHING_UP, true);
			   RETURN NEW;
		   END \$\$});
	return;
}

sub close_gate
{
	my ($target, $gate) = @_;
	$target->query("SELECT pg_advisory_lock($gate)");
	return;
}

sub open_gate
{
	my ($target) = @_;
	$target->query('SELECT pg_advisory_unlock_all()');
	return;
}

sub await_gate
{
	my ($target) = @_;
	await($target, "SELECT $AT_GATE");
	return;
}

# Calls repl_load() in another session, and cancels the call once it is waiting.
sub request_load
{
	my ($target, $stream, $tables) = @_;
	my $call = IPC::Run::start(
		[   'psql', '-Xq', '-d', $target->connstr . ' application_name=load_call',
			'-c', "CALL repl_load('$stream', '$tables')"
		],
		'>&' => \my $output);
	my $caller = q{pg_stat_activity WHERE application_name = 'load_call'};
	$call->pump_nb
	  while $call->pumpable
	  && $target->query("SELECT EXISTS (SELECT FROM $LOADERS) AND EXISTS (SELECT FROM replapply.table_load WHERE relation = ANY ('$tables'::regclass[]))") ne 't';
	$target->query("SELECT pg_cancel_backend(pid) FROM $caller");
	$call->finish;
	return $output;
}

1;
