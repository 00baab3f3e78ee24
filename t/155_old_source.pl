# A source on PostgreSQL 13 or 14 is followed, loaded and compared, and an older
# one is refused. scripts/test stages it from OLD_SOURCE_PG_CONFIG.

use strict;
use warnings FATAL => 'all';

use Replapply::Stream qw(slots_at);
use Replapply::Test   qw(start_node start_old_node new_database error_of tables_match);
use Test::More;

plan skip_all => 'set OLD_SOURCE_PG_CONFIG to a server older than 15'
  unless $ENV{OLD_SOURCE_BINDIR};

my $old_node = start_old_node('old');
my $source = new_database($old_node, 'source');
my $target = new_database(start_node('new'), 'target');
my $stream = Replapply::Stream->new($source, $target, 'erp');
my $major = $source->query(
	"SELECT current_setting('server_version_num')::int / 10000");
$target->query('CREATE EXTENSION replapply');
cmp_ok($major, '<', 15, 'the source is old');

if ($major < 13)
{
	like(
		error_of(sub { $stream->create }),
		qr/0A000: source of stream "erp" is too old.*runs PostgreSQL $major\.\d/s,
		'it is refused by its version');
	is(slots_at($source), '', 'and gets no slot');
	done_testing();
	exit;
}

my @tables = qw(items notes events readings);
$_->query(
	q{CREATE TYPE mood AS ENUM ('calm', 'busy');
	CREATE TABLE items (
		id serial PRIMARY KEY, price numeric, weight float8, seen timestamptz,
		age interval, tags text[], doc jsonb, raw bytea, mood mood, body text,
		twice int GENERATED ALWAYS AS (id * 2) STORED);
	ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
	CREATE TABLE notes (line text);
	ALTER TABLE notes REPLICA IDENTITY FULL;
	CREATE TABLE events (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
	CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (0) TO (100);
	CREATE TABLE events_high PARTITION OF events DEFAULT;
	CREATE TABLE readings (id int PRIMARY KEY) PARTITION BY LIST (id);
	CREATE TABLE readings_all PARTITION OF readings DEFAULT})
  for $source, $target;
$source->query(
	q{CREATE PUBLICATION roots FOR TABLE items, notes, events
		WITH (publish_via_partition_root);
	CREATE PUBLICATION leaves FOR TABLE readings;
	INSERT INTO items (price, weight, seen, age, tags, doc, raw, mood, body)
	SELECT n / 7.0, n / 3::float8, now(), '1 mon -2 days', '{é,NULL}',
		   '{"a": [1.50]}', '\x00ff', 'calm',
		   repeat('long', CASE WHEN n <= 10 THEN 1000 ELSE 1 END)
	FROM generate_series(1, 5000) n;
	INSERT INTO notes VALUES ('old'), ('old');
	INSERT INTO events SELECT n, 'old' FROM generate_series(1, 200) n;
	INSERT INTO readings VALUES (1)});

sub differences
{
	my ($table) = @_;
	return $target->query(
		"SELECT key, difference FROM repl_compare('$table', stream => 'erp') ORDER BY key"
	);
}

$stream->create(publication => 'roots, leaves');
$source->query('UPDATE items SET price = price + 1 WHERE id < 20');
$target->query("CALL repl_refresh_all('erp')");
tables_match($source, $target, $_, "$_ is loaded") for @tables;

$source->query(
	q{UPDATE items SET mood = 'busy', weight = 'NaN' WHERE id < 10;
	UPDATE items SET id = -id WHERE id = 5;
	DELETE FROM items WHERE id = 7;
	TRUNCATE notes;
	INSERT INTO notes VALUES ('twin'), ('twin'), (NULL);
	UPDATE notes SET line = 'found' WHERE line IS NULL;
	UPDATE events SET id = 1000 WHERE id = 1;
	INSERT INTO readings VALUES (2)});
is(differences('readings'), '{"id": 2}|in_flight', 'a change is in flight');
$stream->pull;
tables_match($source, $target, $_, "$_ is pulled") for @tables;

$stream->start;
$source->query("INSERT INTO events VALUES (2000, 'by the worker')");
$stream->catch_up;
tables_match($source, $target, 'events', 'the worker follows');
is($target->query("SELECT problem FROM repl_check('erp') WHERE severity = 'error'"),
	'', 'the check finds no error');

is(differences($_), '', "$_ compares equal") for @tables;
is( $target->query(
		"SELECT count(*), sum(differing + in_flight), min(error) FROM repl_compare_all('erp')"),
	'4|0|NULL',
	'and so do all at once');
$target->query("UPDATE items SET body = 'drift' WHERE id = 4000");
is(differences('items'), '{"id": 4000}|differs', 'drift is found');
is( $target->query(
		"SELECT updated, unchanged FROM repl_refresh('items', stream => 'erp')"),
	'1|4998',
	'and repaired');

$target->query("SELECT repl_sync_sequences('erp')");
is($target->query("SELECT nextval('items_id_seq')"), 5001, 'sequences are moved');

$stream->drop;
is($source->query('SELECT count(*) FROM pg_replication_slots WHERE NOT temporary'),
	0, 'the slot goes with the stream');

done_testing();
