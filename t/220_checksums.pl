# Checksums spare the reading of equal rows, and never hide a difference.
use strict;
use warnings FATAL => 'all';

use IO::Select;
use IO::Socket::UNIX;
use POSIX ();
use PostgreSQL::Test::Utils;
use Replapply::Stream;
use Replapply::Test qw(start_node new_database error_of tables_match);
use Test::More;

my $source_node = start_node('source', 'max_replication_slots = 20',
	"timezone = 'Asia/Kolkata'");
my $target_node = start_node('target', 'max_replication_slots = 20');
my $relay_directory = PostgreSQL::Test::Utils::tempdir_short();
my $meter = "$relay_directory/meter";
my ($source, $target, $stream);

# Passes connections on to the source. Before it passes on any bytes, it makes
# the meter's file as many bytes longer.
sub relay
{
	my ($listener) = @_;
	my $select = IO::Select->new($listener);
	my (%peer, $total);
	local $SIG{PIPE} = 'IGNORE';
	while (getppid != 1)
	{
		for my $socket ($select->can_read(1))
		{
			if ($socket == $listener)
			{
				my $client = $listener->accept;
				my $server = IO::Socket::UNIX->new(
					Peer => $source_node->host . '/.s.PGSQL.' . $source_node->port);
				@peer{ $client, $server } = ($server, $client);
				$select->add($client, $server);
			}
			elsif (my $other = $peer{$socket})
			{
				if (my $length = sysread $socket, my $bytes, 65_536)
				{
					truncate $meter, $total += $length;
					print {$other} $bytes;
					next;
				}
				delete @peer{ $socket, $other };
				$select->remove($socket, $other);
				close $_ for $socket, $other;
			}
		}
	}
	return;
}

sub start_relay
{
	my $listener = IO::Socket::UNIX->new(
		Local => "$relay_directory/.s.PGSQL." . $source_node->port,
		Listen => 5) or BAIL_OUT("cannot listen: $!");
	append_to_file($meter, '');
	my $pid = fork // BAIL_OUT("cannot fork: $!");
	return $pid if $pid;
	error_of(sub { relay($listener) });
	return POSIX::_exit(0);
}

my $relay_pid = start_relay();
END { kill 'KILL', $relay_pid if $relay_pid }

# Returns a query's rows, and the bytes that it moved in either direction.
sub metered
{
	my ($sql) = @_;
	my $before = -s $meter;
	my $rows = $target->query($sql);
	return ($rows, (-s $meter) - $before);
}

sub new_pair
{
	my ($name, %setup) = @_;
	$_->disconnect for grep { defined } $source, $target;
	$source = new_database($source_node, $name, $setup{source_database} // ());
	$target = new_database($target_node, $name);
	$_->query($setup{both} // '') for $source, $target;
	$source->query($setup{source});
	$target->query('CREATE EXTENSION replapply; ' . ($setup{target} // ''));
	$stream = Replapply::Stream->new($source, $target, 'erp')
	  ->create(conninfo => $source->connstr . " host=$relay_directory");
	$target->query("CALL repl_refresh_all('erp')");
	return;
}

sub compare_sql
{
	my ($table) = @_;
	return "SELECT c::text FROM repl_compare('$table', stream => 'erp') c ORDER BY 1";
}

# Compares a table with checksums and without. Both must list the same rows, as
# many as expected, and the checksums must have spared most of the reading.
sub finds
{
	my ($table, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($rows, $bytes) = metered(compare_sql($table));
	my ($all_rows, $all_bytes) = metered(
		'SET replapply.shortcuts = off; ' . compare_sql($table) . '; RESET replapply.shortcuts');
	is($rows, $all_rows, "$name: as without checksums");
	is(scalar(() = $rows =~ /^\(/mg), $expected, "$name: $expected found");
	cmp_ok($bytes, '<', $all_bytes / 4, "$name: little is read");
	return $rows;
}

sub refresh
{
	my ($table, $arguments) = @_;
	return "SELECT inserted, updated, deleted, unchanged
			FROM repl_refresh('$table', stream => 'erp'" . ($arguments // '') . ')';
}

subtest 'bytes moved' => sub {
	my $partitions = join '', map {
		"CREATE TABLE tree_$_ PARTITION OF tree FOR VALUES WITH (MODULUS 8, REMAINDER $_);"
	} 0 .. 7;
	new_pair(
		'bytes',
		both => "CREATE TABLE narrow (id int PRIMARY KEY, n int);
			CREATE TABLE tree (id int PRIMARY KEY, note text) PARTITION BY HASH (id); $partitions",
		source => 'INSERT INTO narrow SELECT n, n FROM generate_series(1, 300000) n;
			INSERT INTO tree SELECT n, repeat(md5(n::text), 3) FROM generate_series(1, 50000) n;
			CREATE PUBLICATION changes FOR TABLE narrow, tree');

	my %size;
	for my $table (qw(narrow tree))
	{
		$size{$table} = $source->query("SELECT sum(length(t::text)) FROM $table t");
		my ($rows, $bytes) = metered(compare_sql($table));
		is($rows, '', "$table is equal");
		cmp_ok($bytes, '<', $size{$table} / 100, 'and moves under 1% of its text');
		note("$table: $bytes of $size{$table} bytes");
	}

	$target->query(
		'UPDATE narrow SET n = 0 WHERE id % 3000 = 0; DELETE FROM narrow WHERE id % 3000 = 1;
		 INSERT INTO narrow SELECT -n, n FROM generate_series(1, 100) n');
	my ($counts, $bytes) = metered(refresh('narrow'));
	is($counts, '100|100|100|299800', 'a refresh counts the rows that it did not read');
	cmp_ok($bytes, '<', $size{narrow} / 8, 'and fetches little for scattered differences');
	note("scattered: $bytes bytes");
	is($target->query('SELECT count(*), sum(n) FROM narrow WHERE id = n'),
		$source->query('SELECT count(*), sum(n) FROM narrow'), 'which it repairs');
	is($target->query(refresh('narrow')), '0|0|0|300000', 'an equal source is not an empty one');

	$target->query("UPDATE tree SET note = 'other'");
	is($target->query(refresh('tree')), '0|50000|0|0', 'a table that differs everywhere is read');
	$source->query('TRUNCATE tree');
	like(error_of(sub { $target->query(refresh('tree')) }),
		qr/P0002: source for table "tree" is empty/, 'an empty source is refused');
};

subtest 'a table that is large enough to be sampled' => sub {
	new_pair(
		'sampled',
		both => 'CREATE TABLE wide (kind text, id int, note text, PRIMARY KEY (kind, id))
			WITH (fillfactor = 10)',
		source => "INSERT INTO wide SELECT 'a', n, repeat(md5(n::text), 6) FROM generate_series(1, 20000) n;
			CREATE PUBLICATION changes FOR TABLE wide");
	my $size = $source->query('SELECT sum(length(note)) FROM wide');
	cmp_ok($target->query("SELECT pg_relation_size('wide')"), '>=', 32 * 1024**2, 'it is');

	$target->query("UPDATE wide SET note = 'x' WHERE id % 1000 = 0");
	finds('wide', 20, 'a few differences');
	$target->query("UPDATE wide SET note = 'x' WHERE id % 5 = 0");
	my ($counts, $bytes) = metered(refresh('wide'));
	is($counts, '0|4000|0|16000', 'many differences are repaired');
	cmp_ok($bytes, '>', $size, 'by reading every row');
};

subtest 'values' => sub {
	new_pair(
		'types',
		both => q{CREATE TYPE mood AS ENUM ('calm', 'busy');
			CREATE TYPE pair AS (a text, b int);
			CREATE DOMAIN positive AS int CHECK (VALUE > 0);
			CREATE TABLE items (
				id int PRIMARY KEY, a text, b text, price numeric, weight float8, seen timestamptz,
				age interval, tags text[], doc json, raw bytea, mood mood, pair pair, code char(4),
				flag bool, span int4range, kind regclass, amount positive, body text);
			ALTER TABLE items ALTER body SET STORAGE EXTERNAL},
		source => q{INSERT INTO items
			SELECT n, '', E'é "q" \\\\ (,)\t\n', 1.0, 0, '2024-01-01 00:00+00', '1 day', '{a,NULL}',
				   '{"a": 1}', '\x00ff', 'calm', ('x y', 1)::pair, 'ab', true, '[1,5)', 'items', 1,
				   repeat('long', CASE WHEN n <= 20 THEN 1000 ELSE 1 END)
			FROM generate_series(1, 8000) n;
			CREATE PUBLICATION changes FOR TABLE items});
	$target->query(
		"SET DateStyle = 'German'; SET IntervalStyle = 'iso_8601'; SET extra_float_digits = -5;
		 SET bytea_output = 'escape'; SET TimeZone = 'America/Lima'");
	finds('items', 0, 'equal values, under other settings');
	is($target->query('SHOW TimeZone'), 'America/Lima', 'which stay as they were');

	my @drift = (
		'a = NULL', q{a = '""'}, 'a = b, b = a', "b = b || ' '", 'price = 1.00',
		"weight = '-0'", 'weight = 1e-300', "seen = seen + '1 us'", "age = '24 hours'",
		q{tags = '{a,"NULL"}'}, "tags = '[0:1]={a,NULL}'", q{doc = '{"a":1}'}, q{raw = '\x00'},
		"mood = 'busy'", "pair = ('x y', NULL)::pair", "code = 'a b'", 'flag = NULL',
		"span = '[1,6)'", 'amount = 2', "body = overlay(body PLACING 'x' FROM 3000)");
	$target->query("UPDATE items SET $drift[$_] WHERE id = $_ + 1") for 0 .. $#drift;
	finds('items', scalar @drift, 'each small difference');

	$target->query(refresh('items'));
	$source->query("UPDATE items SET a = 'x,y', b = 'z' WHERE id = 1; UPDATE items SET price = id WHERE id IN (2, 3)");
	$stream->pull;
	$target->query("UPDATE items SET a = 'x', b = 'y,z' WHERE id = 1; UPDATE items SET price = 5 - id WHERE id IN (2, 3)");
	finds('items', 3, 'text that moves between columns, and values between rows');
};

subtest 'tables that are not alike' => sub {
	my $series = 'FROM generate_series(1, 10000) n';
	new_pair(
		'shapes',
		source_database => "ENCODING 'LATIN1' TEMPLATE template0",
		both => "CREATE TABLE twins (line text, n int); ALTER TABLE twins REPLICA IDENTITY FULL;
			CREATE TABLE chosen (id int PRIMARY KEY, note text, secret text);
			CREATE TABLE cells (x smallint, y bigint, note text, PRIMARY KEY (y, x));
			CREATE TABLE counts (a int, b int);
			CREATE TABLE mapped (id int PRIMARY KEY, note text);
			CREATE TABLE sifted (id int PRIMARY KEY, note text)",
		source => "CREATE TABLE words (word text COLLATE \"C\" PRIMARY KEY, n int, dropped text, mine text);
			INSERT INTO words SELECT chr(233) || md5(n::text), n, 'x', 'theirs' $series;
			CREATE TABLE tree (id int PRIMARY KEY, note text) PARTITION BY LIST (id);
			CREATE TABLE tree_all PARTITION OF tree DEFAULT;
			INSERT INTO tree SELECT n, md5(n::text) $series;
			INSERT INTO twins SELECT md5((n / 2)::text), n / 2 $series;
			INSERT INTO chosen SELECT n, md5(n::text), 'secret' $series;
			INSERT INTO cells SELECT -n % 100, -n * 10000000000, md5(n::text) $series;
			INSERT INTO counts SELECT nullif(n % 3, 0), n FROM generate_series(1, 30000) n;
			INSERT INTO mapped SELECT n, md5(n::text) $series;
			INSERT INTO sifted SELECT n, md5(n::text) $series;
			CREATE TABLE rounded (id int PRIMARY KEY, price numeric, note text);
			INSERT INTO rounded SELECT n, CASE n WHEN 1 THEN 1.504 ELSE 1.5 END, 'a' $series;
			CREATE TABLE clipped (id int PRIMARY KEY, note text);
			INSERT INTO clipped SELECT n, md5(n::text) || CASE n WHEN 1 THEN '  ' ELSE '' END $series;
			CREATE PUBLICATION changes FOR TABLE words, tree, twins, cells, counts, mapped, sifted, rounded, clipped,
				chosen (id, note) WHERE (id > 10) WITH (publish_via_partition_root)",
		target => "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
			CREATE TABLE words (extra int DEFAULT 7, mine text, n bigint, word text COLLATE caseless PRIMARY KEY);
			SELECT repl_set_table('words', ignore_columns => '{dropped}', local_columns => '{mine}');
			CREATE TABLE tree (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
			CREATE TABLE tree_low (note text, id int NOT NULL);
			ALTER TABLE tree ATTACH PARTITION tree_low FOR VALUES FROM (0) TO (5000);
			CREATE TABLE tree_high PARTITION OF tree DEFAULT;
			CREATE TABLE rounded (id int PRIMARY KEY, price numeric(6, 2), note text);
			CREATE TABLE clipped (id int PRIMARY KEY, note varchar(32))");

	$target->query("UPDATE words SET mine = 'ours', extra = 8 WHERE n < 5");
	finds('words', 0, 'another encoding, collation and column order, and local columns');
	$target->query('UPDATE words SET word = upper(word) WHERE n = 1; UPDATE words SET n = 0 WHERE n = 2');
	like(finds('words', 2, 'an equal key with another text'), qr/differs,\{word\}/, 'is paired');
	is($target->query(refresh('words')), '0|2|0|9998', 'and repaired');

	$target->query("UPDATE tree SET note = 'x' WHERE id IN (1, 9000); DELETE FROM tree WHERE id = 2");
	finds('tree', 3, 'other partitions');

	$target->query(
		'INSERT INTO twins SELECT * FROM twins WHERE n = 7;
		 DELETE FROM twins WHERE ctid = (SELECT min(ctid) FROM twins WHERE n = 8);
		 DELETE FROM twins WHERE n = 9');
	finds('twins', 5, 'twins with no key');
	is($target->query(refresh('twins')), '3|0|2|9997', 'are counted');
	tables_match($source, $target, 'twins', 'and repaired');

	$target->query("UPDATE cells SET note = 'x' WHERE y = -10000000000; UPDATE counts SET a = 0 WHERE b = 3");
	finds('cells', 1, 'a key of several integers');
	finds('counts', 2, 'zero for NULL, with no key');

	$target->query("UPDATE chosen SET secret = 'ours' WHERE id = 20;
		INSERT INTO chosen VALUES (1, md5('1'), 'secret')");
	like(finds('chosen', 1, 'a row filter and a column list'), qr/extra/, 'leave an unpublished row extra');

	like(finds('clipped', 1, 'a shorter string type'), qr/differs/, 'shows what it has cut');
	like($target->query(compare_sql('rounded')), qr/\A[^\n]*: 1\}",differs,\{price\}[^\n]*\z/,
		'and so does a type that rounds');

	$target->query(
		q{SELECT repl_set_table('mapped', column_map => '{"note": "CASE id WHEN 1 THEN ''x'' ELSE note END"}');
		  SELECT repl_set_table('sifted', filter => 'id > 1')});
	like($target->query(compare_sql('mapped')), qr/differs/, 'a row that column_map would change differs');
	like($target->query(compare_sql('sifted')), qr/extra/, 'a row that the filter excludes is extra');

	$source->query('ALTER TABLE tree ADD late int');
	like(error_of(sub { $target->query(compare_sql('tree')) }),
		qr/42703: column "late" does not exist/, 'an unknown column is an error');
};

subtest 'changes that are yet to be applied' => sub {
	new_pair(
		'pending',
		both => 'CREATE TABLE items (id int PRIMARY KEY, note text)',
		source => 'INSERT INTO items SELECT n, md5(n::text) FROM generate_series(1, 10000) n;
			CREATE PUBLICATION changes FOR TABLE items');
	$source->query("UPDATE items SET note = 'new' WHERE id = 1; DELETE FROM items WHERE id = 2;
		INSERT INTO items VALUES (0, 'new'); UPDATE items SET note = note WHERE id = 4");
	$target->query("UPDATE items SET note = 'drift' WHERE id = 3");
	is(scalar(() = finds('items', 4, 'changes in flight') =~ /in_flight/g), 3, 'are told from drift');
	$target->query("INSERT INTO items VALUES (-1, 'ours')");
	is($target->query(refresh('items', ', delete_extra => false')),
		'1|2|1|9997', 'a refresh that keeps extra rows makes the pending removal');

	$stream->alter(on_error => 'queue');
	$target->query("INSERT INTO items VALUES (-2, 'same')");
	$source->query("INSERT INTO items VALUES (-2, 'same')");
	$target->query('SET client_min_messages = error');
	$stream->pull;
	is($target->query('SELECT count(*) FROM repl_failed'), 1, 'an insert is queued');
	is($target->query(refresh('items')), '0|0|1|10001', 'a refresh finds its row equal');
	is($target->query('SELECT count(*) FROM repl_failed'), 0, 'and supersedes it');

	$source->query("UPDATE items SET note = 'newer' WHERE id = 5");
	$target->query(refresh('items'));
	$source->query("UPDATE items SET note = 'newest' WHERE id = 6");
	$stream->pull;
	tables_match($source, $target, 'items', 'the stream goes on from the boundary');
};

done_testing();
