# repl_load() loads tables in the background, while the stream's others go on.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Gates qw(create_gates close_gate open_gate await_gate request_load
  $LOADERS $COPYING $INDEXING);
use Replapply::Poll qw(await eventually);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database error_of tables_match);
use Test::More;

my $ROWS = 60_000;    # about 1,100 pages, so nine ranges

my $source_node = start_node('source', 'log_statement = all');
my $target_node = start_node('target', 'max_worker_processes = 4',
	'max_logical_replication_workers = 0', 'max_parallel_maintenance_workers = 0');
my ($source, $target, $stream);
my $pairs = 0;

# Makes new databases with the same tables, and a stream "s" between them.
sub pair
{
	my (%sql) = @_;
	my $name = 'pair_' . ++$pairs;
	$_->disconnect for grep { defined } $source, $target;
	($source, $target) = map { new_database($_, $name) } $source_node, $target_node;
	$source->query("$sql{both}; $sql{source}; CREATE PUBLICATION changes "
		  . ($sql{publish} // 'FOR ALL TABLES'));
	create_gates($target);
	$target->query("$sql{both}; CREATE EXTENSION replapply; " . ($sql{target} // ''));
	$stream = Replapply::Stream->new($source, $target, 's')->create(%{ $sql{options} // {} });
	return;
}

# A large table whose copy can be held at 90%, and a small one.
sub large_pair
{
	my (%options) = @_;
	pair(
		both => 'CREATE TABLE big (id int PRIMARY KEY, n int, pad text);
				 ALTER TABLE big REPLICA IDENTITY FULL;
				 CREATE INDEX big_n ON big (n) WHERE n > 0;
				 CREATE TABLE small (id int PRIMARY KEY)',
		source => "INSERT INTO big SELECT g, g, repeat('x', 100) FROM generate_series(1, $ROWS) g",
		target => "ALTER TABLE big ADD CHECK (gate($COPYING, id = $ROWS * 0.95));
				   CREATE INDEX big_gate ON big (gate($INDEXING, id = 2));
				   SELECT repl_set_table('big', delta_columns => '{n}')",
		options => \%options);
	return;
}

sub states_sql
{
	return q{SELECT string_agg(relation || ' ' || state, ', ' ORDER BY relation::text) FROM repl_stream_tables};
}

sub reason_sql
{
	my ($table) = @_;
	return "SELECT reason FROM repl_stream_tables WHERE relation = '$table'::regclass";
}

sub indexes
{
	return $target->query(
		q{SELECT string_agg(pg_get_indexdef(indexrelid), E'\n' ORDER BY indexrelid::regclass::text)
		  FROM pg_index WHERE indisvalid AND indrelid = 'big'::regclass});
}

sub same_rows
{
	my ($table, $name) = @_;
	my $sql = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM $table t";
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($target->query($sql), $source->query($sql), $name);
}

sub load
{
	my ($tables) = @_;
	return $stream->run('CALL', 'repl_load', tables => $tables);
}

sub failure_of { my ($sql) = @_; return error_of(sub { $target->query($sql) }) }

sub hold_at
{
	my ($gate) = @_;
	close_gate($target, $gate);
	like(request_load($target, 's', '{big}'), qr/canceling statement/, 'the call is cancelled');
	await_gate($target);
	return;
}

subtest 'a first load' => sub {
	large_pair();
	my $indexes = indexes();
	is($target->query(states_sql()), 'big stale, small following', 'an empty table is stale');
	$source->query('UPDATE big SET n = n + 1 WHERE id <= 10; INSERT INTO small VALUES (1)');
	load();
	is($target->query(states_sql()), 'big following, small following', 'it follows once loaded');
	is( $target->query(q{SELECT loaded_at IS NOT NULL FROM repl_stream_tables WHERE relation = 'big'::regclass}),
		't', 'loaded_at is set');
	same_rows('big', 'a change that the snapshot has is not applied again');
	same_rows('small', 'a stopped stream is pulled');
	is(indexes(), $indexes, 'it has its indexes');
	is($target->query(q{SELECT count(*) FROM repl_check('s')}), 0, 'there is no finding');
	eventually($target, "SELECT count(*) FROM $LOADERS", 0, 'the loader exits');

	my $versions = 'SELECT count(DISTINCT xmin::text) FROM big WHERE id > 3';
	my $before = $target->query($versions);
	$target->query('UPDATE big SET pad = NULL WHERE id = 1; DELETE FROM big WHERE id = 2; INSERT INTO big VALUES (-1)');
	$target->query(q{SELECT repl_reset_table('big')});
	load('{big}');
	same_rows('big', 'a table with rows is repaired');
	is($target->query($versions), $before, 'and its other rows are not written');

	like(failure_of(q{CALL repl_load('s', '{pg_class}')}), qr/42P01.*no source table for "pg_class"/, 'a table with no source');
	like(failure_of(q{CALL repl_load('s', '{NULL}')}), qr/22004/, 'a null table');
	like(failure_of(q{CALL repl_load('default')}), qr/55000.*has no source/, 'a stream with no source');
	like(failure_of(q{BEGIN; CALL repl_load('s'); ROLLBACK}), qr/25001/, 'a transaction block');
	$stream->drop;
};

subtest 'while a table is loading' => sub {
	large_pair(load_jobs => 1);
	my $indexes = indexes();
	$stream->start;
	hold_at($COPYING);
	is( $target->query(
			"SELECT state, rows_done BETWEEN $ROWS * 0.8 AND $ROWS * 0.95 FROM repl_stream_tables WHERE relation = 'big'::regclass"),
		'loading|t', 'the view shows how far it is');
	unlike(indexes(), qr/big_n/, 'a plain index is deferred');

	$source->query(
		"BEGIN; UPDATE big SET n = n + 7 WHERE id IN (1, $ROWS); UPDATE big SET id = -id WHERE id = 5;
		 INSERT INTO small VALUES (1); COMMIT");
	eventually($target, 'TABLE small', 1, 'another table goes on');
	is($target->query('SELECT n FROM big WHERE id = 1'), 1, "the loading table's changes are parked");
	is($stream->status(q{state, failed, lag > '0'}), 'running|0|t', 'they are no failure, but count as lag');
	like(error_of(sub { $stream->catch_up('300 ms') }), qr/timed out/, 'repl_wait waits for them');
	like(failure_of(q{SELECT repl_refresh('big', stream => 's')}), qr/55006.*is being loaded/, 'a refresh is refused');
	like(failure_of(q{SELECT repl_insert('big', '{"id": 0}', 's')}), qr/55006/, "and so is a consumer's change");

	open_gate($target);
	$stream->catch_up;
	same_rows('big', 'the parked changes are applied once');
	is(indexes(), $indexes, 'the indexes are back');
	$stream->drop;
};

subtest 'a load that is killed at 90%' => sub {
	large_pair(load_jobs => 1);
	my $indexes = indexes();
	$stream->start;
	hold_at($COPYING);
	$source->query(
		"UPDATE big SET n = n + 1 WHERE id IN (10, $ROWS); DELETE FROM big WHERE id = 11;
		 UPDATE big SET id = -id WHERE id = 12");
	$target->disconnect;
	$target_node->stop('immediate');
	$target_node->start;
	$target->reconnect;
	my $offset = -s $source_node->logfile;
	load();
	same_rows('big', 'it ends equal, though rows have moved between ranges');
	is(indexes(), $indexes, 'a crash loses no index');
	my @copies = slurp_file($source_node->logfile, $offset) =~ /statement: (COPY .*"big".*)/g;
	cmp_ok(scalar(grep {/ctid >=/} @copies), '<=', 2, 'only the last ranges are copied');
	is_deeply([ grep {/^COPY "public"/} @copies ], [], 'and the table is not read whole');
	$stream->drop;
};

subtest 'deferred indexes' => sub {
	large_pair();
	my $indexes = indexes();
	hold_at($COPYING);
	my ($dump) = run_command([ 'pg_dump', '--data-only', '--exclude-table=big', $target->connstr ]);
	like($dump, qr/big_n\tUSING btree \(n\) WHERE/, 'a dump keeps the definition');
	like(failure_of('BEGIN; DROP EXTENSION replapply; ROLLBACK'),
		qr/HINT:  CREATE INDEX IF NOT EXISTS big_n ON public.big USING btree \(n\) WHERE \(n > 0\);/,
		'DROP EXTENSION warns with it');
	await_gate($target);
	like(error_of(sub { $stream->drop }), qr/WARNING.*leaves 1 table not fully loaded/, 'dropping the stream warns');
	is(indexes(), $indexes, 'and builds the indexes');
	open_gate($target);
	eventually($target, "SELECT count(*) FROM $LOADERS", 0, 'its loader exits');

	large_pair();
	hold_at($COPYING);
	like(failure_of(q{SELECT repl_reset_stream('s', '{conninfo}')}), qr/WARNING.*leaves 1 table not fully loaded/, 'so does detaching it');
	is(indexes(), $indexes, 'which builds them too');
	open_gate($target);
	$source->query('UPDATE big SET n = n + 1 WHERE id = 1');
	$stream->alter(conninfo => $source->connstr);
	load();
	same_rows('big', 'attached again, it finishes the load');
	$stream->drop;

	large_pair(defer_indexes => 'false');
	hold_at($COPYING);
	is(indexes(), $indexes, 'defer_indexes => false keeps them');
	open_gate($target);
	load();
	$stream->drop;
};

subtest 'jobs that race for the same tables' => sub {
	my $each = q{DO $$ BEGIN FOR n IN 1 .. 30 LOOP EXECUTE format('%s', n); END LOOP; END $$};
	my $count = 'SELECT ' . join ' + ', map {"(SELECT count(*) FROM t$_)"} 1 .. 30;
	pair(
		both => sprintf($each, 'CREATE TABLE t%s (id int PRIMARY KEY, pad text) WITH (fillfactor = 10)'),
		source => sprintf($each, 'INSERT INTO t%s SELECT g, repeat(chr(120), 500) FROM generate_series(1, 300) g'),
		options => { load_jobs => 4 });
	load();
	is($target->query($count), 30 * 300, 'end no copy before all its ranges');
	$stream->drop;
};

subtest 'loads that fail' => sub {
	pair(
		both => 'CREATE TABLE fine (id int PRIMARY KEY); CREATE TABLE secret (LIKE fine INCLUDING ALL);
				 CREATE TABLE tight (LIKE fine INCLUDING ALL)',
		source => 'INSERT INTO fine VALUES (1); INSERT INTO secret VALUES (1); INSERT INTO tight VALUES (1), (200);
				   CREATE ROLE reader LOGIN REPLICATION; GRANT SELECT ON fine, tight TO reader',
		target => 'ALTER TABLE tight ADD CONSTRAINT small CHECK (id < 100)');
	$stream->alter(conninfo => $source->connstr . ' user=reader')->start;
	my $errors = failure_of(q{CALL repl_load('s')});
	like($errors, qr/ERROR:  42501.*permission denied for table secret/s, 'the call raises the first error');
	like($errors, qr/WARNING:  23514.*violates check constraint "small"/, 'and warns of the others');
	like($target->query(reason_sql('tight')), qr/violates check constraint/, 'the view has the error');
	is($target->query(q{SELECT count(DISTINCT relation) FROM repl_check('s')}), 2, 'and so has repl_check');
	$source->query('INSERT INTO fine VALUES (2); UPDATE secret SET id = 3');
	eventually($target, 'SELECT count(*) FROM fine', 2, 'the others are loaded, and go on');

	$source->query('GRANT SELECT ON secret TO reader');
	$target->query('ALTER TABLE tight DROP CONSTRAINT small');
	eventually($target, states_sql(), 'fine following, secret following, tight following', 'each is tried again');
	tables_match($source, $target, $_, "$_ is equal") for qw(secret tight);

	$source->query(q{SELECT pg_create_physical_replication_slot('filler_' || g)
					 FROM generate_series(2, current_setting('max_replication_slots')::int) g});
	like(failure_of(q{CALL repl_load('s', '{fine}')}), qr/53400.*too few free replication slots/, 'no free slot');
	like($target->query(reason_sql('fine')), qr/too few free replication slots/, 'the view says so');
	$source->query(q{INSERT INTO fine VALUES (3);
					 SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name ~ '^filler'});
	load();
	$stream->catch_up;
	tables_match($source, $target, 'fine', 'nothing is lost');

	await($target, "SELECT NOT EXISTS (SELECT FROM $LOADERS)");
	my @others = map { Replapply::Stream->new($source, $target, "other_$_") } 1 .. 3;
	$_->create(exclude_tables => '{*.*}')->start for @others;
	like(failure_of(q{CALL repl_load('s', '{fine}')}), qr/53400.*no background worker is free/, 'no free worker');
	like($target->query(reason_sql('fine')), qr/no background worker is free/, 'the view says that too');
	$_->drop for @others;
	await($target, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'replapply worker'});
	load();
	is($target->query(states_sql()), 'fine following, secret following, tight following', 'a second call succeeds');
	$stream->drop;
};

subtest 'rows that may be wanted' => sub {
	my $both = 'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)';
	my %cases = (
		'Its source is empty' => { source => 'DELETE FROM t' },
		'Its publication leaves out some actions' => { publish => q{FOR TABLE t WITH (publish = 'insert')} },
		"Its on_truncate is 'skip'" => { options => { on_truncate => 'skip' } },
		'A two-way stream or several streams write it' => { options => { two_way => 'true' } });
	for my $why (sort keys %cases)
	{
		pair(both => $both, source => '', target => 'INSERT INTO t VALUES (2)', %{ $cases{$why} });
		like(failure_of(q{CALL repl_load('s')}), qr/55000.*could remove rows.*\Q$why\E/s, "$why: refused");
		is($target->query(states_sql()), 't stale', 'the table is stale');
		$source->query('INSERT INTO t VALUES (3)');
		error_of(sub { $stream->pull });
		is($target->query('SELECT count(*) FROM t'), 3, 'it keeps its rows, and gets new ones');
		my ($call) = $target->query(reason_sql('t')) =~ /(SELECT \* FROM repl_refresh.*)/;
		$target->query($call);
		is($target->query(states_sql()), 't following', 'the call in its reason settles it');
		error_of(sub { $stream->drop });
	}
};

subtest 'sums that were added here' => sub {
	pair(
		both => 'CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL',
		source => '',
		target => q{SELECT repl_set_table('t', delta_columns => '{n}')},
		options => { load_tables => 'auto' });
	$source->query('INSERT INTO t VALUES (1, 10)');
	$stream->start->catch_up;
	$target->query('UPDATE t SET n = n + 20');
	$source->query('VACUUM FULL t');
	error_of(sub { $stream->catch_up });
	like($target->query(reason_sql('t')), qr/would undo what has been added to its delta columns/, 'no load is made');
	is($target->query('SELECT n FROM t'), 30, 'so they stay');
	error_of(sub { $stream->drop });
};

subtest 'a load that leaves its table out' => sub {
	pair(
		both => 'CREATE TABLE t (id int PRIMARY KEY)',
		source => 'INSERT INTO t VALUES (1), (200)',
		target => 'INSERT INTO t VALUES (2); ALTER TABLE t ADD CONSTRAINT small CHECK (id < 100)');
	like(failure_of(q{CALL repl_load('s')}), qr/violates check constraint/, 'fails first');
	$target->query('ALTER TABLE t RENAME TO aside; ALTER TABLE aside DROP CONSTRAINT small');
	await($target, 'SELECT NOT EXISTS (SELECT FROM replapply.table_load)');
	$target->query('ALTER TABLE aside RENAME TO t');
	is($target->query(states_sql()), 't stale', 'is no proof');
	load();
	tables_match($source, $target, 't', 'and is made again');
	$stream->drop;

	pair(
		both => 'CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT',
		source => 'INSERT INTO t VALUES (1)',
		target => 'INSERT INTO t VALUES (2); CREATE TABLE other PARTITION OF t FOR VALUES IN (0)',
		publish => q{FOR ALL TABLES WITH (publish = 'insert')});
	like(failure_of(q{CALL repl_load('s')}), qr/could remove rows/, 'nor is one that is refused');
	is($target->query('SELECT verdict FROM replapply.source_table'), 'stale', 'whatever becomes of the refusal');
	error_of(sub { $stream->drop });
};

subtest 'a parked change fails in an archive' => sub {
	pair(
		both => 'CREATE TABLE t (id int)',
		source => 'INSERT INTO t VALUES (1)',
		target => "ALTER TABLE t ADD CONSTRAINT small CHECK (id < 100), ADD CHECK (gate($COPYING, id = 1))",
		publish => q{FOR TABLE t WITH (publish = 'insert')});
	$source->query('INSERT INTO t VALUES (2)');
	close_gate($target, $COPYING);
	request_load($target, 's', '{t}');
	await_gate($target);
	$source->query('INSERT INTO t VALUES (500)');
	$stream->pull;
	open_gate($target);
	await($target, q{SELECT reason ~ 'small' FROM repl_stream_tables});
	$target->query('ALTER TABLE t DROP CONSTRAINT small');
	await($target, 'SELECT NOT EXISTS (SELECT FROM replapply.parked)');
	is($target->query('SELECT array_agg(id ORDER BY id) FROM t'), '{1,2,500}', 'no change is applied twice');
	error_of(sub { $stream->drop });
};

subtest 'a target that keeps its rows elsewhere' => sub {
	for my $fire_triggers (qw(replica all))
	{
		pair(
			both => 'CREATE TABLE plain (id int PRIMARY KEY)',
			source => 'CREATE TABLE shown (id int PRIMARY KEY); INSERT INTO plain VALUES (1)',
			target => 'CREATE TABLE behind (id int PRIMARY KEY); CREATE VIEW shown AS TABLE behind',
			options => { fire_triggers => $fire_triggers });
		like(failure_of(q{CALL repl_load('s', '{shown}')}), qr/ERROR:  42809: cannot load public.shown/, 'naming it is an error');
		like(failure_of(q{CALL repl_load('s')}), qr/WARNING:  42809: cannot load public.shown/, 'otherwise it is left out');
		is($target->query(states_sql()), 'plain following, shown unverified', 'and the others are loaded');

		$stream->alter(load_tables => 'auto')->start;
		$source->query('INSERT INTO shown VALUES (1); ALTER TABLE shown ALTER id TYPE int USING id + 0');
		error_of(sub { $stream->catch_up });
		like($target->query(reason_sql('shown')), qr/cannot load public.shown/, 'a stale one is refused');
		$source->query('INSERT INTO shown VALUES (2)');
		eventually($target, 'SELECT count(*) FROM behind', 2, 'and goes on getting its changes');
		error_of(sub { $stream->drop });
	}
};

subtest 'load_tables => auto' => sub {
	pair(
		both => 'CREATE TABLE early (id int PRIMARY KEY, n int); CREATE TABLE late (LIKE early INCLUDING ALL)',
		source => 'INSERT INTO early VALUES (1, 1); INSERT INTO late VALUES (1, 1)',
		publish => 'FOR TABLE early',
		options => { load_tables => 'auto' });
	$stream->start->catch_up;
	tables_match($source, $target, 'early', 'a started stream loads by itself');
	$source->query('ALTER PUBLICATION changes ADD TABLE late; UPDATE late SET n = 2; ALTER TABLE early ALTER n TYPE int USING n * 10');
	$stream->catch_up;
	tables_match($source, $target, $_, "repl_wait waits for the load of $_") for qw(early late);
	$stream->drop;
};

subtest 'partitions and foreign keys' => sub {
	my $parts = 'CREATE TABLE t (id int PRIMARY KEY, pad text) PARTITION BY RANGE (id);
				 CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (20000); CREATE TABLE t2 PARTITION OF t DEFAULT';
	my $fill = q{INSERT INTO t SELECT g, repeat('x', 100) FROM generate_series(1, 30000) g};
	for my $publish ('FOR TABLE t', 'FOR TABLE t WITH (publish_via_partition_root)', 'FOR TABLE t1 WHERE (id % 2 = 0)')
	{
		for my $flat ($publish =~ /t1/ ? 0 : (0, 1))
		{
			pair(both => '', source => "$parts; $fill", publish => $publish,
				target => $flat ? 'CREATE TABLE t (id int PRIMARY KEY, pad text)' : $parts);
			load('{t}');
			is($target->query('SELECT count(*) FROM t'), $publish =~ /t1/ ? 9999 : 30000, "$publish, flat $flat");
			$stream->drop;
		}
	}

	my $family = 'CREATE TABLE child (id int PRIMARY KEY); CREATE TABLE parent (id int PRIMARY KEY);
				  ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent';
	my $rows = 'INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)';
	pair(both => $family, source => $rows, options => { fire_triggers => 'all' });
	load();
	tables_match($source, $target, 'child', "under fire_triggers => 'all', a table waits for the one it refers to");
	$stream->drop;

	for my $loading (qw(parent child))
	{
		pair(both => "$family; $rows", source => 'INSERT INTO parent VALUES (2); INSERT INTO child VALUES (2)',
			target => "ALTER TABLE $loading ADD CHECK (gate($COPYING, id = 2))");
		$stream->start;
		close_gate($target, $COPYING);
		request_load($target, 's', "{$loading}");
		await_gate($target);
		$source->query('TRUNCATE parent, child; INSERT INTO parent VALUES (3); INSERT INTO child VALUES (3)');
		my $other = $loading eq 'parent' ? 'child' : 'parent';
		eventually($target, "TABLE $other", 3, "a TRUNCATE of $other goes on while $loading is loading");
		open_gate($target);
		$stream->catch_up;
		is($target->query("TABLE $loading"), 3, "$loading is truncated when it catches up");
		$stream->drop;
	}
};

$_->disconnect for $source, $target;
done_testing();
