# pgbench in the background, running one script until it is told to stop.
package Replapply::Traffic;

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use Replapply::Poll qw(await);

# The rate is bounded so that a slow machine's followers can keep up.
sub start
{
	my ($class, $session, $script, $rate) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/script.sql';
	append_to_file($file, $script);
	my $self = bless { session => $session, output => '' }, $class;
	$self->{pgbench} = IPC::Run::start(
		[
			'pgbench', '--no-vacuum', '--client=2', '--rate=' . ($rate // 400),
			"--time=$PostgreSQL::Test::Utils::timeout_default",
			'--max-tries=100', "--file=$file",
			$session->connstr . ' application_name=pgbench'
		],
		'>&' => \$self->{output});
	return $self;
}

# Returns once no commit can still be under way.
sub stop
{
	my ($self) = @_;
	$self->end_pgbench;
	await($self->{session},
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'"
	);
	return;
}

sub end_pgbench
{
	my ($self) = @_;
	my $pgbench = delete $self->{pgbench} or return;
	$pgbench->kill_kill;
	print $self->{output};
	return;
}

sub DESTROY
{
	my ($self) = @_;
	local $? = $?;
	return $self->end_pgbench;
}

1;
