# Messages past a limit are refused, and awkward ones within the limits are
# taken, on a server whose processes have little memory.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Replapply::Test qw(start_node new_database error_of);
use Test::More;

my $CAP_MB = 160;

plan skip_all => 'needs prlimit' unless $^O eq 'linux';
plan skip_all => 'AddressSanitizer cannot run under a cap on memory'
  if (run_command([ 'pg_config', '--cflags' ]))[0] =~ /-fsanitize=\S*address/;

my $node = start_node('limits', 'jit = off');
my $db = new_database($node, 'target');

# This is stored compressed, and could not be expanded under the cap.
$db->query(
	q{CREATE EXTENSION replapply;
	CREATE TABLE t (id int PRIMARY KEY, doc json);
	CREATE TABLE huge AS SELECT repeat(repeat(' ', 1024), 512 * 1024 + 1) AS message});

my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /(\d+)/;
system_or_bail('prlimit', "--pid=$postmaster", '--data=' . $CAP_MB * 1024**2);
$db->reconnect;

sub applied
{
	my ($message) = @_;
	return $db->query("SELECT applied FROM repl_apply($message)");
}

sub refuses
{
	my ($message, $error, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like(error_of(sub { applied($message) }), $error, $name);
}

sub nested
{
	my ($depth) = @_;
	return "repeat('[', $depth) || repeat(']', $depth)";
}

like(error_of(sub { $db->query(q{SELECT message || '' FROM huge}) }),
	qr/53200/, 'the cap holds');
refuses(
	'(SELECT message FROM huge)',
	qr/54000: argument "changes" is larger than 512 MB/,
	'a message that is too large');

my %AROUND_A_VALUE = (
	native => '{"op": "i", "table": "t", "new": {"id": 1, "doc": %s}}',
	wal2json =>
	  '{"action": "I", "table": "t", "columns": [{"name": "id", "value": 2}], "pk": %s}',
	GoldenGate =>
	  '{"op_type": "I", "table": "t", "after": {"id": 3, "doc": %s}}',
	Debezium =>
	  '{"source": {"table": "t"}, "op": "c", "after": {"id": 4}, "transaction": %s}'
);
for my $format (sort keys %AROUND_A_VALUE)
{
	my $around = $AROUND_A_VALUE{$format};
	is(applied("format('$around', " . nested(1000) . ')'),
		1, "$format: 1000 levels");
	refuses(
		"format('$around', " . nested($_) . ')',
		qr/54000: .* nested more than 1000 levels/,
		"$format: $_ levels") for 1001, 5_000_000;
}

refuses(
	q{'T'::bytea || int4send(5000000) || '\x00' || repeat('aaaa', 5000000)::bytea},
	qr/54000: message names more than 100000 tables/,
	'pgoutput: too many tables');
refuses(
	q{'table ' || repeat('a.b, ', 4000000) || 'a.b: TRUNCATE: (no-flags)'},
	qr/54000: message names more than 100000 tables/,
	'test_decoding: too many tables');

my %TOO_WIDE = (
	'a row' => q{'{"new": {' || repeat('"a":1,', 3000000) || '"a":1}}'},
	'"withheld"' => q{'{"new": {}, "withheld": [' || repeat('"",', 6000000) || '""]}'},
	"Debezium's schema" =>
	  q{'{"payload": {"op": "t", "source": {"table": "t"}}, "schema": {"fields": ['
	  || repeat('{},', 6000000) || '{}]}}'});
refuses($TOO_WIDE{$_}, qr/54011/, "too many columns in $_")
  for sort keys %TOO_WIDE;

is( applied(
		q{'{"op_type": "T", "table": "t"' || repeat(',"\n":1', 1000000) || '}'}),
	1,
	'a million short strings with escapes');
is( applied(
		q{'table public.t: INSERT: id[' || repeat('"a""b" ', 1000000) || ']:1'}),
	1,
	'a million short names with quotes');
is( applied(
		q{'{"action": "B"}' || repeat('{"action": "T", "table": "t"}', 50000)}),
	0,
	'a call that ends in 50000 truncates holds them for the next');

$db->query(
	q{SELECT repl_create_stream('commits', delete_missing => 'skip');
	CREATE PROCEDURE commit_calls(calls int, OUT bytes numeric) LANGUAGE plpgsql AS $$
	BEGIN
		FOR n IN 1..calls LOOP
			PERFORM repl_delete('t', '{"id": 9}', 'commits');
			COMMIT;
		END LOOP;
		SELECT sum(used_bytes) INTO bytes FROM pg_backend_memory_contexts;
	END $$});

# A leak of a kilobyte in each would be 2 MB.
my ($before, $after) =
  map { $db->query("CALL commit_calls($_, NULL)") } 100, 2100;
cmp_ok($after - $before,
	'<', 256 * 1024, 'a procedure keeps nothing of the calls that it commits');

done_testing();
