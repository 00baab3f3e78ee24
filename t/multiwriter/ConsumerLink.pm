# A link that a consumer feeds from a slot, and that can deliver things twice.
package ConsumerLink;

use strict;
use warnings FATAL => 'all';

use Replapply::Apply qw(apply_batch);
use Replapply::Slot;
use Replapply::Test qw(error_of);

# test_decoding shows no origin, so its link passes on what other sites made.
my %PLUGIN_OPTIONS = (
	pgoutput => [],
	wal2json1 => [ 'include-origin' => 'on' ],
	wal2json2 => [ 'include-origin' => 'on' ],
	test_decoding => []);

sub new
{
	my ($class, $source, $target, $format) = @_;
	my $name = "$source->{dbname}_to_$target->{dbname}";
	my $passes_on = $format eq 'test_decoding' ? 'true' : 'false';
	$target->query(
		"SELECT repl_create_stream('$_', two_way => true, filtered_at_source => $passes_on)"
	) for $name, "${name}_again";
	return bless {
		target => $target,
		name => $name,
		format => $format,
		slot => Replapply::Slot->create($source, $format, name => $name),
		batches => []
	}, $class;
}

# As a consumer must, try again after a deadlock or a serialization failure.
sub apply
{
	my ($self, $messages, $stream) = @_;
	my @lsns = $self->{format} eq 'test_decoding' ? (lsns => 1) : ();
	while (
		my $error = error_of(
			sub { apply_batch($self->{target}, $messages, stream => $stream, @lsns) }
		))
	{
		die $error unless $error =~ /ERROR:  40/;
	}
	return;
}

sub pull
{
	my ($self) = @_;
	my @messages = $self->{slot}->peek(@{ $PLUGIN_OPTIONS{ $self->{format} } })
	  or return;
	$self->apply(\@messages, $self->{name});
	$self->{slot}->advance_past($messages[-1]);
	push @{ $self->{batches} }, \@messages;
	shift @{ $self->{batches} } if @{ $self->{batches} } > 4;
	return;
}

# One of the last batches, through a stream whose position cannot tell.
sub repeat
{
	my ($self, $fraction) = @_;
	my $batch = $self->{batches}[ $fraction * @{ $self->{batches} } ] or return;
	$self->{target}
	  ->query("SELECT repl_set_position('$self->{name}_again', '0/1')");
	return $self->apply($batch, "$self->{name}_again");
}

1;
