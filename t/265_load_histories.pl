# Tables are added, loaded and repaired under traffic, and processes and servers
# are killed at each phase. LOAD_SEED and LOAD_ROUNDS choose which, and how often.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use List::Util qw(shuffle);
use Replapply::Gates qw(create_gates close_gate open_gate request_load
  $AT_GATE $LOADERS $COPYING $INDEXING $CATCHING_UP);
use Replapply::Poll qw(await eventually);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database);
use Replapply::Traffic;
use Test::More;

my $seed = $ENV{LOAD_SEED} // 1;
my $rounds = $ENV{LOAD_ROUNDS} // 12;
my $ROWS = 12_000;    # a few ranges
srand $seed;

# Each kind of table has the same columns, so that one script writes them all.
my $COLUMNS = 'id int, n bigint, pad text, body text';
my %kinds = (
	keyed => "CREATE TABLE %s ($COLUMNS, PRIMARY KEY (id))",
	deltas => "CREATE TABLE %1\$s ($COLUMNS, PRIMARY KEY (id)); ALTER TABLE %1\$s REPLICA IDENTITY FULL",
	keyless => "CREATE TABLE %1\$s ($COLUMNS); ALTER TABLE %1\$s REPLICA IDENTITY FULL",
	parted => "CREATE TABLE %1\$s ($COLUMNS, PRIMARY KEY (id)) PARTITION BY RANGE (id);
			   CREATE TABLE %1\$s_low PARTITION OF %1\$s FOR VALUES FROM (MINVALUE) TO (0);
			   CREATE TABLE %1\$s_high PARTITION OF %1\$s DEFAULT");

my $source_node = start_node('source');
my $target_node = start_node('target', 'shared_preload_libraries = replapply', 'restart_after_crash = on');
my ($source, $target) = map { new_database($_, 'shop') } $source_node, $target_node;
$_->query('CREATE TABLE ticks (id bigint PRIMARY KEY)') for $source, $target;

# A row's key changes sign, which moves it between partitions. Its body is TOASTed.
$source->query(
	qq{CREATE SEQUENCE tick; CREATE SEQUENCE fresh START $ROWS; CREATE TABLE busy (name text);
	   CREATE PUBLICATION changes FOR TABLE ticks WITH (publish_via_partition_root);
	   CREATE FUNCTION write(pick float8, step int, key int) RETURNS void LANGUAGE plpgsql AS \$\$
	   DECLARE
		   chosen text := (SELECT name FROM busy ORDER BY name OFFSET floor(pick * (SELECT count(*) FROM busy)) LIMIT 1);
	   BEGIN
		   INSERT INTO ticks VALUES (nextval('tick'));
		   IF chosen IS NOT NULL THEN
			   EXECUTE format((ARRAY[
				   'UPDATE %I SET n = n + 1 WHERE id IN (\$1, -\$1)',
				   'UPDATE %I SET n = n + 3 WHERE id = \$1 %% 20',
				   'UPDATE %I SET id = -id WHERE id IN (\$1, -\$1) AND \$1 > 20',
				   'DELETE FROM %I WHERE id = \$1 AND id > 20',
				   'INSERT INTO %I VALUES (nextval(''fresh'') + 1, 0, ''new'')'])[step], chosen)
			   USING key;
		   END IF;
	   END \$\$});

# Each parked update asks about its gate, which a server with sanitizers must keep up with.
my $RATE = 100;
my $SCRIPT = <<"SCRIPT";
\\set pick random(0, 999)
\\set step random(1, 5)
\\set key random(1, $ROWS)
SELECT write(:pick / 1000.0, :step, :key);
SCRIPT

create_gates($target);
$target->query('CREATE EXTENSION replapply');
my $stream = Replapply::Stream->new($source, $target, 's')->create(load_tables => 'auto', inspect_interval => '200 ms')->start;
my $traffic = Replapply::Traffic->start($source, $SCRIPT, $RATE);
my (@tables, %indexes);

sub indexes_of
{
	my ($table) = @_;
	return $target->query(
		"SELECT string_agg(pg_get_indexdef(indexrelid), ' ' ORDER BY indexrelid::regclass::text) FROM pg_index
		 WHERE indisvalid AND indrelid::regclass::text ~ '^$table(_|\$)'");
}

# The table is being written before it is published, and so is stale from the start.
sub add_table
{
	my ($kind) = @_;
	my $table = $kind . @tables;
	my $leaf = $kind eq 'parted' ? "${table}_high" : $table;
	$_->query(sprintf $kinds{$kind}, $table) for $source, $target;
	$target->query(
		"ALTER TABLE $table ADD CHECK (gate($COPYING, id BETWEEN $ROWS - 50 AND $ROWS));
		 CREATE INDEX ON $leaf (gate($INDEXING, id < 50)); CREATE INDEX ON $table (id, n);
		 CREATE TRIGGER gate BEFORE UPDATE ON $table FOR EACH ROW EXECUTE FUNCTION gate_trigger();
		 ALTER TABLE $table ENABLE ALWAYS TRIGGER gate");
	$target->query("SELECT repl_set_table('$table', delta_columns => '{n}')") if $kind eq 'deltas';
	$indexes{$table} = indexes_of($table);
	$source->query(
		"ALTER TABLE $table ALTER body SET STORAGE EXTERNAL; CREATE INDEX ON $table (id);
		 INSERT INTO $table SELECT g, 0, repeat('x', 150), CASE WHEN g < 20 THEN repeat(g::text, 3000) END
		 FROM generate_series(1, $ROWS) g;
		 DELETE FROM busy WHERE name <> (SELECT min(name) FROM busy); INSERT INTO busy VALUES ('$table');
		 ALTER PUBLICATION changes ADD TABLE $table");
	push @tables, $table;
	return $table;
}

# No load overwrites sums.
sub repairable { return grep { !/^deltas/ } @tables }

# Damage that the stream does not notice, and that the repair is held at.
sub repair_table
{
	my $table = (shuffle repairable())[0];
	$target->query(
		"INSERT INTO $table VALUES (-9999999); DELETE FROM $table WHERE id BETWEEN $ROWS - 5 AND $ROWS");
	$source->query("INSERT INTO busy VALUES ('$table')");
	request_load($target, 's', "{$table}");
	return $table;
}

sub crash
{
	my ($node, $session) = @_;
	$session->disconnect;
	$node->stop('immediate');
	$node->start;
	$session->reconnect;
	return;
}

sub terminate
{
	my ($type) = @_;
	$target->query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type LIKE '$type'");
	return;
}

my %mishaps = (
	'the loader is terminated' => sub { terminate('replapply loader') },
	'all jobs are terminated' => sub { terminate('replapply load%') },
	'the worker is terminated' => sub { terminate('replapply worker') },
	'the target crashes' => sub { crash($target_node, $target) },
	'the source crashes' => sub {
		crash($source_node, $source);
		$traffic = Replapply::Traffic->start($source, $SCRIPT, $RATE);
	},
	'the loader is killed' => sub {
		my $pid = $target->query("SELECT min(pid) FROM $LOADERS");
		my $offset = -s $target_node->logfile;
		$target->disconnect;
		kill 'KILL', $pid or die "could not kill loader $pid: $!";
		$target_node->wait_for_log(qr/ready to accept connections/, $offset);
		$target->reconnect;
	});
my %gates = (copying => $COPYING, indexing => $INDEXING, 'catching up' => $CATCHING_UP);

# Deals out the items in a random order, and then again in another.
sub dealer
{
	my (@items) = @_;
	my @left;
	return sub { @left = shuffle @items unless @left; return shift @left };
}

my ($next_kind, $next_mishap, $next_phase) =
  map { dealer(sort keys %$_) } \%kinds, \%mishaps, \%gates;

for my $round (1 .. $rounds)
{
	my ($phase, $mishap) = ($next_phase->(), $next_mishap->());
	my $adds = !repairable() || $phase ne 'copying' || rand() < 0.5;

	# Changes must be parked before any can be held while they catch up.
	close_gate($target, $_) for $gates{$phase}, $COPYING;
	my $table = $adds ? add_table($next_kind->()) : repair_table();
	my $name = "seed $seed, round $round: $table, $phase";
	await($target, "SELECT $AT_GATE");

	my $ticks = $source->query('SELECT max(id) + 100 FROM ticks');
	eventually($target, "SELECT max(id) > $ticks FROM ticks", 't', "$name: the other tables go on");
	if ($phase ne 'copying')
	{
		$source->query("UPDATE $table SET n = n + 1 WHERE id = 7; INSERT INTO ticks VALUES (-$round)");
		await($target, "SELECT EXISTS (SELECT FROM ticks WHERE id = -$round)");
		$target->query("SELECT pg_advisory_unlock($COPYING)");
		await($target, "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
						AND objid = $gates{$phase} AND NOT granted)");
	}

	$mishaps{$mishap}->();
	open_gate($target);
	eventually($target, q{SELECT bool_and(state = 'following') FROM repl_stream_tables},
		't', "$name: it follows though $mishap");
	$traffic->stop;
	$stream->catch_up;
	for my $each (@tables)
	{
		my $sql = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM $each t";
		is($target->query($sql), $source->query($sql), "$name: $each is equal");
	}
	is(indexes_of($table), $indexes{$table}, "$name: it has its indexes");
	$traffic = Replapply::Traffic->start($source, $SCRIPT, $RATE);
}

$traffic->stop;
is($target->query('SELECT count(*) FROM repl_conflicts'), 0, 'no change met a row that it did not expect');
$_->disconnect for $source, $target;
done_testing();
