# Every way of configuring a plugin is either understood or refused.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Apply qw(apply_batch apply_singly);
use Replapply::Slot  qw(@WAL2JSON_SWITCHES);
use Replapply::Test  qw(start_node source_and_target error_of tables_match);
use Test::More;

my $node = start_node(
	'main',
	'logical_decoding_work_mem = 64kB',
	'max_prepared_transactions = 1');
my ($source, $target) = source_and_target($node);
$_->query(
	"CREATE DOMAIN picture AS bytea;
	 CREATE TABLE t (id int PRIMARY KEY, label varchar(9) NOT NULL DEFAULT 'none',
	                 raw bytea, wrapped picture, doc jsonb, n numeric(5, 2));
	 CREATE TABLE keyless (a int, b text);
	 ALTER TABLE keyless REPLICA IDENTITY FULL;") for $source, $target;
$source->query('CREATE PUBLICATION changes FOR ALL TABLES');

sub start_afresh
{
	$target->query(
		"TRUNCATE t, keyless;
		 SELECT repl_drop_stream(stream) FROM repl_streams WHERE stream = 'feed';
		 SELECT repl_create_stream('feed')");
	return;
}

sub contents
{
	my ($session) = @_;
	return join "\n", map { $session->rows_of($_) } qw(t keyless);
}

my %slots =
  map { $_ => Replapply::Slot->create($source, $_) } qw(wal2json1 wal2json2);
$source->query(
	q{INSERT INTO t VALUES (1, 'a', '\x1234', '\x5678', 'null', 1.5), (2, 'b', NULL, NULL, NULL, NULL);
	  INSERT INTO keyless VALUES (1, NULL), (1, 'x');
	  BEGIN;
	  UPDATE t SET id = 3, label = 'c' WHERE id = 1;
	  DELETE FROM t WHERE id = 2;
	  UPDATE keyless SET a = 2 WHERE b IS NULL;
	  COMMIT;});
my $expected = contents($source);

for my $format (sort keys %slots)
{
	for my $others (qw(on off))
	{
		for my $flipped ('nothing', @WAL2JSON_SWITCHES)
		{
			my %options = map { $_ => $others } @WAL2JSON_SWITCHES;
			$options{$flipped} = $others eq 'on' ? 'off' : 'on'
			  if $options{$flipped};
			my @messages = $slots{$format}->peek(%options);
			start_afresh();
			my $error = error_of(
				sub { apply_batch($target, \@messages, stream => 'feed') });
			is($error || contents($target),
				$expected, "$format: every switch $others except $flipped");
		}
	}
}

# Chunks are JSON only when put together.
my @chunks = $slots{wal2json1}->peek('write-in-chunks' => 'on');
start_afresh();
like(
	error_of(sub { apply_singly($target, \@chunks, stream => 'feed') }),
	qr/ERROR.*JSON/is,
	'a lone chunk is refused');
apply_batch(
	$target,
	[ { data => join '', map { $_->{data} } @chunks } ],
	stream => 'feed');
is(contents($target), $expected, 'joined chunks are applied');

# With no commit to go by, a row's own LSN must not pass for a position.
my @bare = $slots{wal2json2}->peek('include-transaction' => 'off');
start_afresh();
like(
	error_of(
		sub { apply_batch($target, \@bare, stream => 'feed', lsns => 1) }),
	qr/ERROR.*transaction/s,
	'lsns without transactions is refused');
apply_batch($target, \@bare, stream => 'feed');
is( $target->query(
		"SELECT count(position) FROM repl_positions WHERE stream = 'feed'"),
	0,
	"a row's LSN is not stored as a position");
$_->drop for values %slots;

sub is_refused
{
	my ($messages, $pattern, $name) = @_;
	for my $apply (\&apply_batch, \&apply_singly)
	{
		start_afresh();
		like(
			error_of(sub { $apply->($target, $messages, stream => 'feed') }),
			$pattern, "$name is refused");
		is($target->rows_of('keyless'), '', "$name writes nothing");
	}
	return;
}

# Streamed and prepared transactions may yet roll back.
my $slot = Replapply::Slot->create($source, 'pgoutput');
$source->query(
	"TRUNCATE keyless; INSERT INTO keyless SELECT generate_series(1, 2000), 'x'"
);
is_refused(
	[ $slot->peek(proto_version => 2, streaming => 'on') ],
	qr/0A000: .*stream/s,
	'a streamed transaction');

# PostgreSQL 18 can send this although nothing was streamed.
my $stream_abort =
  { binary => 1, data => pack('aNN', 'A', 4_000_000, 4_000_000) };
start_afresh();
apply_batch(
	$target,
	[ $stream_abort, $slot->peek(proto_version => 3) ],
	stream => 'feed');
tables_match($source, $target, 'keyless',
	'protocol 3 applies without streaming, and a stray Stream Abort is ignored'
);
$slot->drop;

$slot = Replapply::Slot->create($source, 'pgoutput', two_phase => 1);
$source->query(
	"BEGIN; INSERT INTO keyless VALUES (1, 'undecided'); PREPARE TRANSACTION 'p'"
);
is_refused(
	[ $slot->peek(proto_version => 3, two_phase => 'on') ],
	qr/0A000: .*(prepared|two.phase)/s,
	'a prepared transaction');

$_->disconnect for $source, $target;
done_testing();
