# What the writes of one history returned, and the rows that may come of them.
#
# It knows a generation by the "birth" column, which the test sets whenever it
# puts a row under a key. Of the version it reads only the generation's stamp.
package Ledger;

use strict;
use warnings FATAL => 'all';

my @EDITED = qw(a b big);

sub new
{
	my ($class) = @_;
	return bless { births => {} }, $class;
}

sub born
{
	my ($self, $row) = @_;
	my ($time, $site) = $row->{stamp} =~ /^(\w+)@(.*)$/;
	$self->{births}{ $row->{birth} } = {
		id => $row->{id},
		n => $row->{n},
		order => sprintf('%12s %s', $time // '', $site // ''),
		map { $_ => { $row->{$_} => 1 } } @EDITED
	};
	return;
}

# A value that an edit replaced cannot win, and nor can the inserted one.
sub edited
{
	my ($self, $old, $new) = @_;
	my $birth = $self->{births}{ $old->{birth} };
	$birth->{n} += $new->{n} - $old->{n};
	for my $column (grep { $old->{$_} ne $new->{$_} } @EDITED)
	{
		delete $birth->{$column}{ $old->{$column} };
		$birth->{$column}{ $new->{$column} } = 1;
	}
	return;
}

sub died
{
	my ($self, $row) = @_;
	$self->{births}{ $row->{birth} }{is_dead} = 1;
	return;
}

# Returns what is wrong with the final rows.
sub faults
{
	my ($self, @rows) = @_;
	my $births = $self->{births};
	my %latest = map { $births->{$_}{id} => $_ }
	  sort { $births->{$a}{order} cmp $births->{$b}{order} } keys %$births;
	my $expected = join ' ', sort grep { !$births->{$_}{is_dead} } values %latest;
	my $found = join ' ', sort map { $_->{birth} } @rows;
	return "the rows are ($found), not ($expected)" if $found ne $expected;

	my @faults;
	for my $row (@rows)
	{
		my $birth = $births->{ $row->{birth} };
		push @faults, "$row->{birth} has n = $row->{n}, not $birth->{n}"
		  if $row->{n} != $birth->{n};
		push @faults, map { "$row->{birth} has the superseded $_ = $row->{$_}" }
		  grep { !$birth->{$_}{ $row->{$_} } } @EDITED;
	}
	return @faults;
}

1;
