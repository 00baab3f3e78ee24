# Damaged messages of every format cause no crash, hang or internal error, and
# give the same rows through the failure queue as without it.
#
# FUZZ_COUNT    mutants for each format; default 2000
# FUZZ_SEED     default 1
# FUZZ_FORMATS  names from %FORMATS, separated by commas; default: all
use strict;
use warnings FATAL => 'all';

use lib 't/fuzz';

use List::Util qw(min);
use Mutator    qw(mutant);
use PostgreSQL::Test::Utils;
use Replapply::Slot;
use Replapply::Test qw(start_node new_database);
use Test::More;

# Seeds come from a slot, with options for its plugin, or else from the lines
# of t/fuzz/NAME.jsonl. "format" defaults to the name; "options" are a stream's.
my %FORMATS = (
	native => {},
	goldengate => {},
	versions => { format => 'native' },
	debezium => {
		options =>
		  "decimal_mode => 'precise', time_unit => 'us', accept_redelivery => true"
	},
	pgoutput => { slot => [ {}, { binary => 'on' } ] },
	test_decoding => { slot => [ { 'include-timestamp' => 'off' } ] },
	wal2json1 => { slot => [ {} ], format => 'wal2json' },
	wal2json2 => { slot => [ {} ], format => 'wal2json' });

my $BATCH = 1000;
my $MAX_FAULTS = 10;
my $count = $ENV{FUZZ_COUNT} // 2000;
my $seed = $ENV{FUZZ_SEED} // 1;
my @names = split /,/, $ENV{FUZZ_FORMATS} // join ',', sort keys %FORMATS;
$FORMATS{$_} or BAIL_OUT("unknown format $_") for @names;

my $node = start_node('fuzz', 'fsync = off');
my $source = new_database($node, 'source');
$node->safe_psql($_, slurp_file('t/fuzz/tables.sql')) for qw(source postgres);
$node->safe_psql('postgres', slurp_file('t/fuzz/target.sql'));

# Each of these fits the tables as they start, whatever came before it.
my @TRANSACTIONS = (
	(   map {
			(   "INSERT INTO $_ (id) VALUES (3)",
				"UPDATE $_ SET id = 4 WHERE id = 1")
		} qw(numbers times strings nested keyless)),
	'UPDATE mapped SET total = 15 WHERE id = 1',
	'DELETE FROM keyless WHERE id = 2; DELETE FROM times WHERE id = 2',
	"SELECT pg_logical_emit_message(true, 'p', 'x'); INSERT INTO mapped VALUES (3)",
	'TRUNCATE keyless, mapped');

# A commit's time would make each run differ.
sub without_time
{
	my ($message) = @_;
	return $message->{data} unless $message->{binary};
	return $message->{data} =~ s/\A(B.{8}|C.{17}).{8}/$1 . "\0" x 8/ser;
}

sub read_seeds
{
	my %seeds;
	$source->query('CREATE PUBLICATION changes FOR ALL TABLES');
	my %slots = map { $_ => Replapply::Slot->create($source, $_) }
	  grep { $FORMATS{$_}{slot} } sort keys %FORMATS;
	for my $sql (@TRANSACTIONS)
	{
		$source->query("BEGIN; $sql; COMMIT");
		for my $name (grep { $slots{$_} } @names)
		{
			my @messages;
			for my $options (@{ $FORMATS{$name}{slot} })
			{
				@messages = $slots{$name}->peek(%$options);
				push @{ $seeds{$name} }, [ map { without_time($_) } @messages ];
			}
			$slots{$name}->advance_past($messages[-1]);
		}
	}
	$source->query(
		'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
	$seeds{$_} //= [ map { [$_] } split /\n/, slurp_file("t/fuzz/$_.jsonl") ]
	  for @names;
	return %seeds;
}

sub array_text
{
	my ($messages) = @_;
	return
	  '{' . join(',', map { '\\\\x' . unpack 'H*', $_ } @$messages) . '}';
}

# Returns an outcome for each mutant, up to the first that the server does not
# survive. Every other one names its format; some also go through the queue.
sub try_batch
{
	my ($name, $queue_every, @mutants) = @_;
	my $format = $FORMATS{$name}{format} // $name;
	my $rows = join '', map {
		join(',',
			$_,
			$_ % 2 ? $format : 'auto',
			$_ % $queue_every ? 'f' : 't',
			'"' . array_text($mutants[$_]) . qq("\n))
	} 0 .. $#mutants;
	my $limit = $PostgreSQL::Test::Utils::timeout_default;
	my $errors = '';

	$node->psql(
		'postgres', "TRUNCATE mutants;
		VACUUM numbers, times, strings, nested, keyless, mapped, shared,
			replapply.tombstone, replapply.conflict,
			replapply.failed, replapply.source_object, pg_class;
		COPY mutants FROM STDIN (FORMAT csv);\n$rows\\.
		CALL try_mutants('$name')",
		stderr => \$errors,
		timeout => $limit,
		timed_out => \my $hung);
	my @outcomes = $errors =~ /INFO:  outcome: (.*)/g;
	push @outcomes,
	  $hung ? 'hang' : 'crash: ' . $errors =~ s/.*INFO:  outcome: .*\n//gr
	  if @outcomes < @mutants;
	return @outcomes;
}

sub fuzz
{
	my ($name, $seeds) = @_;
	my %seen = map { $_ => 0 } 'bad value', qw(applied rejected empty unparsed);
	my ($done, $faults) = (0, 0);

	srand $seed;
	while ($done < $count && $faults < $MAX_FAULTS)
	{
		my @mutants = map { mutant($seeds) } 1 .. min($BATCH, $count - $done);
		my @outcomes = try_batch($name, 7, @mutants);
		for my $outcome (@outcomes)
		{
			my $messages = shift @mutants;
			$done++;
			if (exists $seen{$outcome})
			{
				$seen{$outcome}++;
				next;
			}
			$faults++;
			diag "$name, FUZZ_SEED=$seed, mutant $done: $outcome";
			diag '  ', s/([^ -~])/sprintf '<%02x>', ord $1/ger for @$messages;
			diag "  as bytea[]: '", array_text($messages), "'";
			BAIL_OUT('the server is lost') if $outcome =~ /^(?:crash|hang)/;
		}
	}
	note "$name: $done mutants; ", join ', ',
	  map { "$seen{$_} $_" } sort keys %seen;
	is($faults, 0, "$name: no fault");
	cmp_ok($seen{applied} + $seen{'bad value'},
		'>', $done / 5, "$name: over a fifth have their values read");
	return;
}

my %seeds = read_seeds();
for my $name (@names)
{
	my $options = join ', ', "update_differs => 'overwrite'",
	  $FORMATS{$name}{options} // ();
	$node->safe_psql(
		'postgres', "SELECT repl_create_stream('$name', $options),
		repl_create_stream('${name}_queue', $options, on_error => 'queue')");

	# Version 1 of wal2json sends a TRUNCATE as an empty transaction.
	my @outcomes = try_batch($name, 1, @{ $seeds{$name} });
	pop @outcomes if $name eq 'wal2json1';
	is_deeply(\@outcomes, [ ('applied') x @outcomes ], "$name: the seeds apply");
	fuzz($name, $seeds{$name});
}

# Version 15 of hstore calls a bad literal an internal error.
is( $node->safe_psql(
		'postgres', q{
		SELECT repl_create_stream('kept', on_error => 'queue');
		SELECT FROM repl_insert('nested', '{"id": 3, "pairs": "a"}', 'kept');
		SELECT left(sqlstate, 2) IN ('22', '42') FROM repl_failed}) =~ s/\s//gr,
	't',
	'a bad value is queued, whatever its type calls it');

# The queue could not read such records back.
for my $action (qw(I D T))
{
	my (undef, undef, $error) = $node->psql(
		'postgres', qq{SELECT repl_apply(
		'{"action": "$action", "table": "mapped", "columns": [], "identity": []}', 'kept')});
	like($error, qr/record cannot have/, "wal2json's $action with both images");
}

unlike(slurp_file($node->logfile), qr/WARNING:.*(?:leak|not closed|problem in|chunk)/,
	'the server reports no leak or damaged memory');

done_testing();
