# Waits for what another process does, by asking until it shows.
package Replapply::Poll;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT_OK = qw(await eventually);

# Returns the first answer that is the expected one, or else the last.
sub poll
{
	my ($session, $sql, $expected) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $answer = $session->query($sql);
	while (time < $deadline
		&& !(ref $expected ? $answer =~ $expected : $answer eq $expected))
	{
		usleep 20_000;
		$answer = $session->query($sql);
	}
	return $answer;
}

# For a step that a test needs, as against one that it is about.
sub await
{
	my ($session, $condition) = @_;
	croak "timed out waiting for: $condition"
	  unless poll($session, $condition, 't') eq 't';
	return;
}

# Passes once the query returns a text, or something that matches a pattern.
sub eventually
{
	my ($session, $sql, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $answer = poll($session, $sql, $expected);
	return ref $expected
	  ? like($answer, $expected, $name)
	  : is($answer, $expected, $name);
}

1;
