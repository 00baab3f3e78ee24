# Crashes that lose the commits which nobody has flushed.
package Replapply::Crash;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(kill_process lose_unflushed_commits);

# The postmaster answers SIGKILL by restarting every process.
sub kill_process
{
	my ($node, $session, $pid) = @_;
	my $offset = -s $node->logfile;
	$session->disconnect;
	kill 'KILL', $pid or croak "could not kill process $pid: $!";
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	$session->reconnect;
	return;
}

# Runs a block while the WAL writer is paused, and then crashes the server.  WAL
# that was only written would survive a crash, since the kernel keeps it.
sub lose_unflushed_commits
{
	my ($node, $session, $code) = @_;
	my $writer = q{FROM pg_stat_activity WHERE backend_type = 'walwriter'};
	my $pid = '';

	# It must not be paused with a lock in hand.
	while ($pid eq '')
	{
		$pid = $session->query("SELECT pid $writer") or next;
		kill 'STOP', $pid or croak "could not pause process $pid: $!";
		next if $session->query("SELECT wait_event $writer") eq 'WalWriterMain';
		kill 'CONT', $pid;
		$pid = '';
	}
	my $succeeded = eval { $code->(); 1 };
	my $error = $@;
	kill_process($node, $session, $pid);
	croak $error unless $succeeded;
	return;
}

1;
