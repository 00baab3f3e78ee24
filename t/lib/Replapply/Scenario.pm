# Runs scenarios: changes made at a source, decoded from real slots, and
# applied to a fresh target in every format. t/scenarios/README.md describes
# a scenario's sections.
package Replapply::Scenario;

use strict;
use warnings FATAL => 'all';

use Carp                    qw(croak);
use Exporter                qw(import);
use List::Util              qw(any);
use PostgreSQL::Test::Utils qw(slurp_file);
use Replapply::Apply        qw(apply_batch apply_bytes apply_pasted apply_singly);
use Replapply::Slot         qw(@FORMATS @WAL2JSON_SWITCHES);
use Replapply::Test         qw(start_node source_and_target error_of);
use Test::More;

our @EXPORT_OK = qw(read_scenarios run_scenarios);

my %SECTIONS = map { $_ => 1 } qw(formats both source publish target
  changes reader plugin caller error counts check expect);

my %EVERY_SWITCH = map { $_ => 'on' } @WAL2JSON_SWITCHES;

my @DELIVERIES = (
	(   map {
			(   { format => $_, name => 'batch', apply => \&apply_batch },
				{ format => $_, name => 'singly', apply => \&apply_singly })
		} @FORMATS
	),
	{
		format => 'pgoutput',
		name => 'binary',
		apply => \&apply_batch,
		plugin => { binary => 'on' }
	},
	(   map { +{ format => 'test_decoding', %$_ } } (
			{ name => 'batch', apply => \&apply_batch, lsns => 1 },
			{ name => 'singly', apply => \&apply_singly, no_position => 1 },
			{
				name => 'bytes',
				apply => \&apply_bytes,
				lsns => 1,
				plugin => { 'include-timestamp' => 'on' }
			},
			{
				name => 'pasted',
				apply => \&apply_pasted,
				no_position => 1,
				plugin =>
				  { 'include-xids' => 'off', 'skip-empty-xacts' => 'on' }
			})
	),
	map {
		{
			format => $_,
			name => 'verbose',
			apply => \&apply_batch,
			plugin => \%EVERY_SWITCH
		}
	} qw(wal2json1 wal2json2));

my $NEW_SCHEMA = 'CREATE SCHEMA app; GRANT ALL ON SCHEMA app TO PUBLIC;';

sub read_scenarios
{
	my ($file) = @_;
	my (undef, %text) = split /^-- scenario: (.+)\n/m, slurp_file($file);
	my @scenarios;
	for my $name (sort keys %text)
	{
		my (undef, %sections) = split /^-- (\w+):[ \n]/m, $text{$name}, -1;
		for my $section (keys %sections)
		{
			croak "$file: $name: unknown section $section"
			  unless $SECTIONS{$section};
			$sections{$section} =~ s/\s+\z//;
		}
		push @scenarios, { name => $name, %sections };
	}
	return @scenarios;
}

# Starts a cluster and runs the scenarios on it, or only those whose name
# matches the environment's SCENARIO.
sub run_scenarios
{
	my @scenarios = @_;
	my $node = start_node(
		'main',
		"search_path = 'app, public'",
		'max_prepared_transactions = 1');
	my ($source, $target) = source_and_target($node);
	$target->query('CREATE ROLE table_owner');

	my $wanted = $ENV{SCENARIO} // '.';
	for my $scenario (grep { $_->{name} =~ /$wanted/ } @scenarios)
	{
		my @deliveries = deliveries_of($scenario);
		my ($source_rows, @messages) =
		  decode($source, $scenario, @deliveries);
		deliver($target, { expect => $source_rows, %$scenario },
			$_, shift @messages)
		  for @deliveries;
	}
	$_->disconnect for $source, $target;
	return;
}

sub deliveries_of
{
	my ($scenario) = @_;
	my @words = split ' ', $scenario->{formats} // "@FORMATS test_decoding";
	my @deliveries;
	for my $delivery (@DELIVERIES)
	{
		my ($format, $name) = @{$delivery}{qw(format name)};
		next if any { $_ eq "-$name" } @words;
		push @deliveries, $delivery
		  if any { $_ eq $format || $_ eq "$format/$name" } @words;
	}
	croak "$scenario->{name}: no format is left" unless @deliveries;
	return @deliveries;
}

sub sql_of
{
	my ($scenario, @sections) = @_;
	return join "\n", map { $scenario->{$_} // () } @sections;
}

sub checked_rows
{
	my ($session, $scenario) = @_;
	return $session->query($scenario->{check}) if $scenario->{check};
	return $session->rows_of('t');
}

# Returns what the check prints at the source, then each delivery's messages.
sub decode
{
	my ($source, $scenario, @deliveries) = @_;
	my $published = $scenario->{publish} // 'TABLES IN SCHEMA app';
	$source->query($NEW_SCHEMA
		  . sql_of($scenario, qw(both source))
		  . "CREATE PUBLICATION changes FOR $published");
	my %slots;
	$slots{$_} //= Replapply::Slot->create($source, $_)
	  for map { $_->{format} } @deliveries;
	$source->query($scenario->{changes});

	my $rows;
	if (!defined $scenario->{expect})
	{
		$rows = checked_rows($source, $scenario);
		croak "$scenario->{name}: nothing to compare" if $rows eq '';
	}

	$source->query(sql_of($scenario, 'reader'));
	my %options = split /[=\s]/, $scenario->{plugin} // '';
	my @messages = map {
		[ $slots{ $_->{format} }->peek(%{ $_->{plugin} // {} }, %options) ]
	} @deliveries;

	$_->drop for values %slots;
	$source->query(
		'RESET ALL; DROP PUBLICATION changes; DROP SCHEMA app CASCADE');
	return ($rows, @messages);
}

sub deliver
{
	my ($target, $scenario, $delivery, $messages) = @_;
	my $name = "$scenario->{name} ($delivery->{format}/$delivery->{name})";
	$target->query($NEW_SCHEMA
		  . "SELECT repl_create_stream('feed');"
		  . sql_of($scenario, qw(both target caller)));

	my %args = (stream => 'feed', $delivery->{lsns} ? (lsns => 1) : ());
	my $counts;
	my $error = error_of(
		sub {
			$counts = $delivery->{apply}->($target, $messages, %args);
			return if $delivery->{no_position};

			# Whatever was sent, sending it again must change nothing.
			my $again = apply_bytes($target, $messages, %args);
			croak "redelivery gave $again"
			  if $again !~ /^(duplicates=\d+)?$/;
		});
	$target->query('RESET ALL');

	if ($scenario->{error})
	{
		like($error, qr/$scenario->{error}/s, "$name: is refused");
	}
	elsif ($error)
	{
		fail("$name: applies");
		diag($error);
	}
	is($counts, $scenario->{counts}, "$name: counts")
	  if $scenario->{counts} && !$error;
	is(checked_rows($target, $scenario), $scenario->{expect}, $name)
	  if $scenario->{error} || !$error;

	$target->query(
		"SELECT repl_drop_stream('feed'); DROP SCHEMA app CASCADE"
	);
	return;
}

1;
