# A logical slot, read in one format. A message is { lsn, data, binary }.
package Replapply::Slot;

use strict;
use warnings FATAL => 'all';

use Carp               qw(croak);
use Exporter           qw(import);
use Replapply::Session qw(literal);

our @EXPORT_OK = qw(@FORMATS @WAL2JSON_SWITCHES);

# Those whose messages carry their position; test_decoding needs "lsns".
our @FORMATS = qw(pgoutput wal2json1 wal2json2);

our @WAL2JSON_SWITCHES = map { "include-$_" } qw(
  column-positions default domain-data-type lsn not-null origin pk schemas
  timestamp transaction type-oids types typmod xids);

# pgoutput reads the publication named "changes".
my %PLUGIN_OPTIONS = (
	pgoutput => { proto_version => 1, publication_names => 'changes' },
	wal2json1 => { 'format-version' => 1, 'include-lsn' => 'on' },
	wal2json2 => { 'format-version' => 2, 'include-lsn' => 'on' },
	test_decoding => { 'include-xids' => 'on' });

# Optional arguments: name (default: the format's), two_phase.
sub create
{
	my ($class, $source, $format, %args) = @_;
	croak "unknown format $format" unless $PLUGIN_OPTIONS{$format};
	my $name = $args{name} // $format;
	my $plugin = $format =~ s/\d$//r;
	my $two_phase = $args{two_phase} ? 'true' : 'false';
	$source->query("SELECT pg_create_logical_replication_slot("
		  . "'$name', '$plugin', false, $two_phase)");
	return bless { source => $source, format => $format, name => $name },
	  $class;
}

# Returns the waiting messages and leaves them in the slot. The arguments are
# options for the plugin.
sub peek
{
	my ($self, %overrides) = @_;
	my %options = (%{ $PLUGIN_OPTIONS{ $self->{format} } }, %overrides);
	my $options = join ', ',
	  map { (literal($_), literal($options{$_})) } sort keys %options;
	my $rows = $self->{source}->query(
		"SELECT lsn, encode(data, 'hex')
		 FROM pg_logical_slot_peek_binary_changes('$self->{name}', NULL, NULL, $options)"
	);
	my @messages;
	for my $row (split /\n/, $rows)
	{
		my ($lsn, $hex) = split /[|]/, $row;
		push @messages,
		  {
			lsn => $lsn,
			data => pack('H*', $hex),
			binary => $self->{format} eq 'pgoutput'
		  };
	}
	return @messages;
}

# Confirms everything up to a message that ends a transaction.
sub advance_past
{
	my ($self, $message) = @_;
	$self->{source}->query(
		"SELECT pg_replication_slot_advance('$self->{name}', '$message->{lsn}')"
	);
	return;
}

sub drop
{
	my ($self) = @_;
	$self->{source}
	  ->query("SELECT pg_drop_replication_slot('$self->{name}')");
	return;
}

1;
