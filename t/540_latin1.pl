# A LATIN1 target, with UTF8 clients and a UTF8 source.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Apply qw(apply_batch);
use Replapply::Poll  qw(await);
use Replapply::Slot;
use Replapply::Stream;
use Replapply::Test qw(start_node new_database error_of tables_match);
use Test::More;

local $ENV{PGCLIENTENCODING} = 'UTF8';
my $node = start_node('main');
my $source = new_database($node, 'source');
my $target =
  new_database($node, 'target', 'TEMPLATE template0 ENCODING LATIN1');
my $UNCONVERTIBLE = qr/22P05: .*has no equivalent in encoding "LATIN1"/s;

$target->query('CREATE EXTENSION replapply');
$_->query('CREATE TABLE café (clé text PRIMARY KEY, année varchar(3), doc jsonb)')
  for $source, $target;
$source->query('CREATE PUBLICATION changes FOR TABLE café');
my $stream = Replapply::Stream->new($source, $target, 'été')->create;
my @slots = map { Replapply::Slot->create($source, $_) }
  qw(pgoutput wal2json2 test_decoding);
$source->query(
	q{INSERT INTO café VALUES ('é', 'äöü', '{"ß": "ÿ"}'), ('è', NULL, NULL);
	  UPDATE café SET clé = 'ñ' WHERE clé = 'è'});

for my $slot (@slots)
{
	my @messages = $slot->peek;
	for my $binary (1, $messages[0]{binary} ? () : 0)
	{
		$target->query('BEGIN');
		apply_batch($target, [ map { +{ %$_, binary => $binary } } @messages ]);
		tables_match($source, $target, 'café',
			"$slot->{format} as " . ($binary ? 'bytea' : 'text'));
		$target->query('ROLLBACK');
	}
	$slot->advance_past($messages[-1]);
}
$stream->start->catch_up;
tables_match($source, $target, 'café', 'a worker');
$target->query('DELETE FROM café');
is($target->query("SELECT inserted FROM repl_refresh('café', stream => 'été')"),
	2, 'a refresh loads');
tables_match($source, $target, 'café', 'the same rows');

sub insert_sql
{
	my ($key) = @_;
	return qq{SELECT applied, resolved, failed FROM repl_apply(
		'{"op":"insert","table":"caf\\u00e9","new":{"clé":"$key"}}', 'feed')};
}

$target->query(
	"SELECT repl_create_stream('feed', insert_exists => 'skip', on_error => 'queue')"
);
is($target->query(insert_sql('\u00e9')), '0|1|0', 'an escape finds its row');
is($target->query("SELECT local_row ->> 'année' FROM repl_conflicts"),
	'äöü', 'and the log shows it');
is($target->query(insert_sql('\u20ac')), '0|0|1', 'one that LATIN1 lacks fails');
like($target->query('SELECT sqlstate, change FROM repl_failed'),
	qr/^22P05\|.*u20ac/, 'and is queued as it came');
like(error_of(sub { $target->query(insert_sql('€')) }),
	$UNCONVERTIBLE, 'the character itself is refused');

$source->query("INSERT INTO café VALUES ('€')");
like(
	error_of(sub { apply_batch($target, [ map { +{ %$_, binary => 1 } } $_->peek ]) }),
	$UNCONVERTIBLE,
	"also inside $_->{format}'s bytes") for @slots;
$stream->shows(
	'last_error',
	qr/has no equivalent in encoding "LATIN1"/,
	'a worker stops at it');
like(
	error_of(
		sub {
			$target->query(
				"SELECT repl_refresh('café', stream => 'été', force => true)");
		}),
	qr/has no equivalent in encoding "LATIN1"/,
	'and so does a refresh');
is($target->query('SELECT count(*) FROM café'), 2, 'nothing stands in for it');

# The way out: correct the row at the source, and load past the bad change.
$source->query("UPDATE café SET clé = 'EUR' WHERE clé = '€'");
$target->query(
	"SELECT repl_stop('été'); SELECT repl_set_position('été', NULL)");
await($source, 'SELECT NOT bool_or(active) FROM pg_replication_slots');
$source->query("SELECT pg_drop_replication_slot('" . $stream->slot . "')");
$stream->alter(conninfo => $source->connstr);
$target->query(
	"SET client_min_messages = error; CALL repl_refresh_all('été', force => true)");
$source->query("INSERT INTO café VALUES ('à')");
$stream->pull;
tables_match($source, $target, 'café', 'the stream starts afresh');

$_->disconnect for $source, $target;
done_testing();
