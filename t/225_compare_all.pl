# repl_compare_all() reports on every table, whatever becomes of some.
use strict;
use warnings FATAL => 'all';

use Replapply::Poll qw(await);
use Replapply::Stream qw(slots_at);
use Replapply::Test   qw(start_node new_database error_of);
use Replapply::Traffic;
use Test::More;

my $source_node = start_node('source', 'max_replication_slots = 20');
my $target_node = start_node('target', 'max_replication_slots = 20');
my ($source, $target, $stream, $database);

sub new_pair
{
	my ($name, $both, $at_source, %options) = @_;
	$database = $name;
	$_->disconnect for grep { defined } $source, $target;
	($source, $target) = map { new_database($_, $name) } $source_node, $target_node;
	$_->query($both) for $source, $target;
	$source->query($at_source);
	$target->query('CREATE EXTENSION replapply; SET client_min_messages = error');
	$stream = Replapply::Stream->new($source, $target, 'erp')->create(%options);
	return;
}

sub compared
{
	my ($columns, $condition) = @_;
	return $target->query("SELECT $columns FROM repl_compare_all('erp') WHERE "
		  . ($condition // 'true') . ' ORDER BY relation::text');
}

# Runs the code while a call has its snapshot and waits for a local table.
# Returns the call's rows and its error.
sub while_held_at
{
	my ($table, $code) = @_;
	my $holder = Replapply::Session->new($target_node, $database);
	my $caller = $target_node->background_psql($database, on_error_stop => 0);
	$holder->query("BEGIN; LOCK $table");
	$caller->query_until(qr/sent/,
		"\\echo sent\nSELECT relation, differing, error FROM repl_compare_all('erp');\n");
	await($target, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$code->();
	$holder->query('COMMIT');
	my $rows = $caller->query('');
	my $error = $caller->{stderr};
	$caller->quit;
	$holder->disconnect;
	return ($rows, $error);
}

subtest 'counts' => sub {
	new_pair(
		'counts',
		'CREATE TABLE drifted (id int PRIMARY KEY, note text);
		 CREATE TABLE empty (id int PRIMARY KEY);
		 CREATE TABLE large (id int PRIMARY KEY, note text);
		 CREATE TABLE tree (id int PRIMARY KEY) PARTITION BY LIST (id);
		 CREATE TABLE tree_all PARTITION OF tree DEFAULT;
		 CREATE TABLE twins (note text)',
		"INSERT INTO drifted SELECT n, 'a' FROM generate_series(1, 5) n;
		 INSERT INTO large SELECT n, md5(n::text) FROM generate_series(1, 10000) n;
		 INSERT INTO tree VALUES (1);
		 INSERT INTO twins VALUES ('a'), ('a');
		 CREATE PUBLICATION changes FOR ALL TABLES");
	$target->query("CALL repl_refresh_all('erp')");
	$target->query(
		"DELETE FROM drifted WHERE id < 3; UPDATE drifted SET note = 'b' WHERE id = 3;
		 INSERT INTO drifted VALUES (9, 'a'); DELETE FROM large WHERE id = 1;
		 INSERT INTO twins VALUES ('a')");
	$source->query("UPDATE drifted SET note = 'c' WHERE id = 5; INSERT INTO large VALUES (0, 'new')");

	my $expected = join "\n", 'drifted|5|4|4|1|NULL', 'empty|0|0|0|0|NULL',
	  'large|10001|9999|1|1|NULL', 'tree_all|1|1|0|0|NULL', 'twins|2|3|1|0|NULL';
	is(compared('*'), $expected, 'each table has its row');
	$target->query('BEGIN READ ONLY');
	is(compared('*'), $expected, 'in a read-only transaction too');
	is($target->query("SELECT count(*) FROM pg_locks WHERE relation = 'large'::regclass"),
		0, 'which keeps no lock on the tables');
	$target->query('COMMIT');
	is( $target->query("SELECT relation FROM repl_stream_tables WHERE state = 'unverified' ORDER BY source"),
		"drifted\nlarge\ntwins", 'those that differ are no longer following');
	is(slots_at($source), $stream->slot, 'no slot is left');

	$target->query('CREATE ROLE stranger; SET ROLE stranger');
	like(error_of(sub { compared('*') }), qr/42501/, "only the stream's owner may call it");
	$target->query('RESET ROLE');
	like(error_of(sub { $target->query("SELECT repl_compare_all('default')") }),
		qr/55000: stream "default" has no source/, 'a stream needs a source');

	my ($rows) = while_held_at(
		'drifted',
		sub {
			$source->query('TRUNCATE large');
			$target->query('DROP TABLE empty; ALTER TABLE twins ALTER note TYPE varchar(9)');
		});
	like($rows, qr/^\d+\|\|relation with OID \d+ does not exist/m, 'a table that is dropped meanwhile is an error');
	like($rows, qr/^large\|\|source table public.large has changed its files/m, 'so is one truncated there');
	like($rows, qr/^twins\|\|table public.twins has been truncated or rewritten/m, 'or rewritten here');
	like($rows, qr/^tree_all\|0\|$/m, 'and the others are compared');

	my (undef, $error) = while_held_at('drifted',
		sub { $target->query('SELECT pg_cancel_backend(pid) FROM repl_progress') });
	like($error, qr/canceling statement due to user request/, 'a cancel ends the whole call');
};

subtest 'tables that cannot be compared' => sub {
	my @names = qw(a_rejected b_good c_secret d_good e_lists f_missing g_column h_secret i_good);
	new_pair(
		'errors',
		join('', map { "CREATE TABLE $_ (id int PRIMARY KEY, note text);" } @names),
		join('', map { "INSERT INTO $_ VALUES (1, '1');" } @names)
		  . "INSERT INTO a_rejected SELECT n, 'many' FROM generate_series(2, 100000) n;
			 INSERT INTO h_secret SELECT n, md5(n::text) FROM generate_series(2, 10000) n;
			 CREATE PUBLICATION changes FOR ALL TABLES;
			 CREATE PUBLICATION listed;
			 CREATE ROLE reader LOGIN REPLICATION;
			 GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader",
		conninfo => $source_node->connstr('errors') . ' user=reader',
		publication => 'changes, listed');
	$target->query("CALL repl_refresh_all('erp')");
	$target->query(
		'TRUNCATE a_rejected; ALTER TABLE a_rejected ALTER note TYPE int USING 0;
		 DROP TABLE f_missing; ALTER TABLE g_column DROP note');
	$source->query(
		"REVOKE SELECT ON c_secret, h_secret FROM reader;
		 INSERT INTO a_rejected VALUES (0, '0'); INSERT INTO b_good VALUES (2, 'new');
		 ALTER PUBLICATION listed ADD TABLE e_lists (id)");

	my $rows = compared(q{relation, differing, in_flight, replace(error, E'\n', ' ')});
	like($rows, $_->[0], $_->[1])
	  for (
		[ qr/^a_rejected\|NULL\|NULL\|invalid input syntax/m, 'a value that is rejected here' ],
		[ qr/^c_secret\|NULL\|NULL\|.*permission denied/m, 'no right at the source' ],
		[ qr/^h_secret\|NULL\|NULL\|.*permission denied/m, 'nor to take checksums' ],
		[ qr/^e_lists\|NULL\|NULL\|.*different column lists/m, 'column lists that differ' ],
		[ qr/^NULL\|NULL\|NULL\|table public.f_missing does not exist/m, 'no target' ],
		[ qr/^g_column\|NULL\|NULL\|column "note" does not exist/m, 'a missing column' ]);
	is( compared('relation, differing, in_flight', 'error IS NULL'),
		"b_good|0|1\nd_good|0|0\ni_good|0|0",
		'the tables between them are compared');
	$stream->alter(unknown_tables => 'skip');
	is(compared('error', 'relation IS NULL'), '', 'a table that is skipped has no row');
};

subtest 'which tables become following' => sub {
	my @names = qw(clean drifted pending queued unrouted);
	new_pair(
		'states',
		join('', map { "CREATE TABLE $_ (id int PRIMARY KEY); INSERT INTO $_ VALUES (1);" } @names),
		'CREATE PUBLICATION changes FOR ALL TABLES',
		on_error => 'queue');
	my $verified = q{SELECT string_agg(relation::text, ' ' ORDER BY relation::text)
		FROM repl_stream_tables WHERE state = 'following' AND verified_at IS NOT NULL};

	$target->query('INSERT INTO drifted VALUES (2); INSERT INTO queued VALUES (2); DROP TABLE unrouted');
	$source->query("INSERT INTO $_ VALUES (2)") for qw(queued unrouted);
	$stream->pull;
	$target->query('CREATE TABLE unrouted (id int PRIMARY KEY); INSERT INTO unrouted VALUES (1), (2)');
	$_->query('INSERT INTO pending VALUES (2)') for $source, $target;

	$target->query('BEGIN READ ONLY');
	is(compared('relation', 'differing + in_flight > 0 OR error IS NOT NULL'),
		'drifted', 'all but one have equal rows');
	$target->query('COMMIT');
	is($target->query($verified), 'NULL', 'a read-only transaction records nothing');
	compared('*');
	is($target->query($verified), 'clean', 'a change in flight or queued leaves a table unproven');

	$target->query('DELETE FROM drifted WHERE id = 2; DELETE FROM pending WHERE id = 2;
		SELECT repl_discard(array_agg(id)) FROM repl_failed');
	$stream->pull;
	compared('*');
	is($target->query($verified), "@names", 'until it is at rest');

	# With no loader running, this load stays where it is put.
	$target->query(
		"INSERT INTO replapply.table_load (stream, relation, step, failures)
		 VALUES ('erp', 'clean', 'repair', 0)");
	$source->query('INSERT INTO clean VALUES (2)');
	$stream->pull;
	is(compared('differing, in_flight', "relation = 'clean'::regclass"),
		'0|1', 'a parked change is not drift');
};

subtest 'under traffic' => sub {
	new_pair(
		'traffic',
		'CREATE TABLE accounts (id int PRIMARY KEY, balance int, note text);
		 CREATE TABLE history (id int, amount int);
		 ALTER TABLE history REPLICA IDENTITY FULL',
		'INSERT INTO accounts SELECT n, 0, md5(n::text) FROM generate_series(1, 10000) n;
		 INSERT INTO history SELECT n, 0 FROM generate_series(1, 10000) n;
		 CREATE PUBLICATION changes FOR ALL TABLES');
	$target->query("CALL repl_refresh_all('erp')");
	$target->query("UPDATE accounts SET note = 'drift' WHERE id = 10000");
	$stream->start;
	my $traffic = Replapply::Traffic->start($source, <<~'SQL');
		\set id random(1, 9999)
		BEGIN;
		UPDATE accounts SET balance = balance + 1 WHERE id = :id;
		INSERT INTO history VALUES (:id, 1);
		COMMIT;
		SQL
	await($target, 'SELECT count(*) > 10000 FROM history');
	is( compared('relation, differing, error'),
		"accounts|1|NULL\nhistory|0|NULL",
		"only the drift differs, round $_") for 1 .. 5;
	$traffic->stop;
	$stream->catch_up;
	is(compared('differing, in_flight'), "1|0\n0|0", 'and at rest nothing is in flight');
	$stream->stop;
};

subtest 'more tables than the lock table holds' => sub {
	my $tables = q{DO $$ BEGIN
			FOR n IN 1 .. 1500 LOOP
				EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, n int UNIQUE);
								INSERT INTO t%1$s VALUES (1, 1)', n);
				COMMIT;
			END LOOP;
		END $$};
	$target_node->append_conf('postgresql.conf', 'max_locks_per_transaction = 10');
	$target->disconnect;
	$target_node->restart;
	new_pair('many', $tables, 'CREATE PUBLICATION changes FOR ALL TABLES');
	is( $target->query(
			"SELECT count(*), sum(local_rows), sum(differing), min(error) FROM repl_compare_all('erp')"),
		'1500|1500|0|NULL',
		'are all compared');
};

done_testing();
