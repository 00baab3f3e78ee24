# One psql process that stays connected, so that a statement costs a round
# trip rather than a process. Every statement commits by itself, as in psql.
package Replapply::Session;

use strict;
use warnings FATAL => 'all';

use Carp     qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(literal);

sub literal
{
	my ($text) = @_;
	return q{'} . ($text =~ s/'/''/gr) . q{'};
}

# A connection string may lead another way to the database, as through a pooler.
sub new
{
	my ($class, $node, $dbname, $via) = @_;
	my $self = bless { node => $node, dbname => $dbname, via => $via }, $class;
	$self->reconnect;
	return $self;
}

sub reconnect
{
	my ($self) = @_;
	$self->disconnect;
	$self->{psql} = $self->{node}->background_psql(
		$self->{dbname},
		on_error_stop => 0,
		extra_params => [
			'--set=VERBOSITY=verbose', '--pset=null=NULL',
			$self->{via} ? "--dbname=$self->{via}" : ()
		]);
	$self->{psql}->set_query_timer_restart;
	return;
}

sub disconnect
{
	my ($self) = @_;
	my $psql = delete $self->{psql};
	$psql->quit if $psql;
	return;
}

sub connstr
{
	my ($self) = @_;
	return $self->{node}->connstr($self->{dbname});
}

# Returns the rows. An error is fatal, and so is a warning: that is how the
# server reports a leaked resource.
sub query
{
	my ($self, $sql) = @_;
	my $rows = $self->{psql}->query($sql);
	my $complaint = $self->{psql}->{stderr};
	$self->{psql}->{stderr} = '';
	croak $complaint if $complaint ne '';
	return $rows;
}

# Every row of a table as text, in an order that needs no key.
sub rows_of
{
	my ($self, $table) = @_;
	return $self->query(
		qq{SELECT whole::text COLLATE "C" FROM $table whole ORDER BY 1});
}

1;
