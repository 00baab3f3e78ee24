# Random DML and DDL at a source, followed with random lags and crashes.
# SCHEMA_SEED is the first history, and SCHEMA_HISTORIES how many there are.
# SCHEMA_WORKERS is the share of them that a worker follows; the others are pulled.
# The source is the server of OLD_SOURCE_PG_CONFIG, or scripts/harden's stock one.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils qw(slurp_file);
use Replapply::Schemas qw(rows_in mirrors);
use Replapply::Stream;
use Replapply::Test qw(start_node start_old_node new_database error_of);
use Test::More;

my $first = $ENV{SCHEMA_SEED} // 1;
my $count = $ENV{SCHEMA_HISTORIES} // 30;
my $SCHEMAS = 'one|two';

local $ENV{OLD_SOURCE_BINDIR} = $ENV{OLD_SOURCE_BINDIR} // $ENV{STOCK_BINDIR} // '';
my $source_node = $ENV{OLD_SOURCE_BINDIR} ? start_old_node('source') : start_node('source');
my $target_node = start_node('target', 'shared_preload_libraries = replapply', "timezone = 'Asia/Tokyo'");
my ($source, $target) = map { new_database($_, 'shop') } $source_node, $target_node;
my $stream = Replapply::Stream->new($source, $target, 's');
my $played;

sub connect_target
{
	$target->reconnect;
	$target->query(q{SET timezone = 'GMT'; SET client_min_messages = error});
	return;
}

connect_target();
$source->query(slurp_file("$FindBin::RealBin/schema/history.sql") . q{SET timezone = 'GMT'});
$target->query('CREATE EXTENSION replapply; CREATE ROLE keeper; GRANT CREATE ON DATABASE shop TO keeper');

sub any_of
{
	my (@choices) = @_;
	return $choices[ rand @choices ];
}

sub begin_history
{
	my ($seed) = @_;
	srand $seed;
	my $publication = any_of('ALL TABLES', 'ALL TABLES', 'TABLE one.items, one.logs, one.sales')
	  . ' WITH (publish_via_partition_root = ' . any_of('true', 'false') . ')';
	my %options = (on_drop => any_of('keep', 'apply'), on_error => any_of('stop', 'stop', 'queue'));
	$played = "$publication @{[ map {qq{$_ $options{$_}}} sort keys %options ]}\n";
	$_->query('DROP SCHEMA IF EXISTS one, two CASCADE') for $source, $target;
	$source->query(
		"DROP PUBLICATION IF EXISTS changes; SELECT setseed($seed / 1e6), setval('history.number', 1);
		 CREATE SCHEMA one; CREATE SCHEMA two; CREATE TYPE one.mood AS ENUM ('sad', 'glad');
		 CREATE TABLE one.items (id int PRIMARY KEY, a int, b varchar(8), m one.mood, body text);
		 CREATE TABLE one.logs (id int, a int, b int); ALTER TABLE one.logs REPLICA IDENTITY FULL;
		 CREATE TABLE one.sales (id int PRIMARY KEY, a int, b text) PARTITION BY RANGE (id);
		 CREATE TABLE one.p_low PARTITION OF one.sales FOR VALUES FROM (0) TO (10);
		 CREATE TABLE one.p_mid PARTITION OF one.sales FOR VALUES FROM (10) TO (20);
		 CREATE TABLE one.p_rest PARTITION OF one.sales DEFAULT;
		 CREATE PUBLICATION changes FOR $publication; SELECT history.play(12, 0)");
	$stream->create(schema_changes => 'apply', table_owner => 'keeper', noop_update => 'apply', %options);
	return;
}

sub play_some
{
	my $sql = sprintf 'SELECT history.play(%d, %f)', 1 + rand 6, any_of(0, 0.3, 0.5, 0.8);
	$sql = 'VACUUM FULL ' . $source->query(q{SELECT history.any_table('true')}) if rand() < 0.03;
	$played .= "-- $sql\n" . $source->query($sql) . "\n";
	return;
}

# A table that is swapped for an unpublished one is blocked until that is published.
sub pull
{
	my $error = error_of(sub { $stream->pull });
	$played .= "-- pull\n";
	die $error if $error && $error !~ /passed to a table that is not published/;
	return;
}

sub crash_target
{
	$played .= "-- crash\n";
	$target->disconnect;
	$target_node->stop('immediate');
	$target_node->start;
	connect_target();
	return;
}

# Unpublished tables are left as they were, so end with none.
# A partitioned table may be published only through its partitions.
sub publish_all
{
	$source->query(q{CREATE TABLE one.p_last PARTITION OF one.sales DEFAULT})
	  if $source->query(q{SELECT count(*) FROM pg_partition_tree(to_regclass('one.sales'))}) == 1;
	$source->query($source->query(
		q{SELECT coalesce(string_agg(history.publishing(rel::text), ''), '') || 'SELECT' FROM history.tables
		  WHERE NOT relispartition AND rel NOT IN (SELECT prrelid FROM pg_publication_rel)}));
	return;
}

# What is unpublished and then dropped stays here, and repl_check() says so.
sub drop_gone_tables
{
	my %is_there = map { $_ => 1 } split /\n/, $source->query('SELECT rel FROM history.tables');
	return if $source->query('SELECT puballtables FROM pg_publication') eq 't';
	$target->query("DROP TABLE IF EXISTS $_") for grep { !$is_there{$_} } split /\n/,
	  $target->query(q{SELECT relation FROM repl_stream_tables WHERE state = 'gone'});
	return;
}

sub applied_history
{
	my ($seed) = @_;
	my ($lag, $has_worker) = (any_of(0.3, 0.7, 0.95), rand() < ($ENV{SCHEMA_WORKERS} // 0.15));
	pull() if rand() < 0.8;
	$stream->alter(inspect_interval => '20 ms')->start if $has_worker;
	for (1 .. 10)
	{
		play_some();
		pull() if !$has_worker && rand() > $lag;
		crash_target() if $has_worker && rand() < 0.15;
	}
	publish_all();
	my $error = error_of(sub { $has_worker ? $stream->catch_up : $stream->pull });
	drop_gone_tables();
	my $is_equal = is($error, '', "history $seed is followed") & mirrors($source, $target, "history $seed ends equal", $SCHEMAS)
	  & is($target->query(q{SELECT source, state, reason FROM repl_stream_tables WHERE state <> 'following'}), '', "history $seed leaves no doubt");
	diag $played, $target->query('SELECT source, change, outcome, reason, statements FROM repl_schema_changes;
		TABLE replapply.table_load; SELECT relation, message, detail, change FROM repl_failed; TABLE repl_stat_streams;
		SELECT backend_type, wait_event, state FROM pg_stat_activity WHERE datname = current_database()')
	  unless $is_equal;
	return;
}

sub by_table
{
	my ($database) = @_;
	my %lines;
	$lines{ (split / /)[0] } .= $_ for rows_in($database, $SCHEMAS);
	return \%lines;
}

# An operator runs some of the proposals, sooner or later.
sub manual_history
{
	my ($seed) = @_;
	pull();
	$stream->alter(schema_changes => 'manual', on_error => 'stop');
	for (1 .. 6)
	{
		play_some();
		$played .= '-- pull ' . error_of(sub { $stream->pull }) . "\n" if rand() < 0.6;
		for my $id (split /\n/, $target->query(q{SELECT id FROM repl_schema_changes WHERE outcome = 'proposed'}))
		{
			my $statements = $target->query("SELECT statements FROM repl_schema_changes WHERE id = $id");
			$played .= "-- here: $statements\n" . error_of(sub { $target->query("DO \$run\$ BEGIN $statements END \$run\$") })
			  if rand() < 0.8;
		}
	}
	publish_all();
	my $has_stopped = error_of(sub { $stream->pull });
	my ($there, $here) = map { by_table($_) } $source, $target;
	my %is_reported = map { $_ => 1 } split /\n/, $target->query(
		q{WITH told (relation, source) AS (SELECT relation, source FROM repl_stream_tables WHERE state <> 'following'
			UNION SELECT relation, NULL FROM repl_check('s')
			UNION SELECT relation, source FROM repl_schema_changes WHERE outcome = 'proposed')
		  SELECT source FROM told UNION SELECT relid::text FROM told, pg_partition_tree(coalesce(pg_partition_root(relation), relation))
		  UNION SELECT relation::text FROM told});

	# The rows of a partition that is only proposed are in its siblings.
	for my $tree (split /\n/, $source->query(
		q{SELECT string_agg(rel::text, ' ') FROM history.tables WHERE relispartition GROUP BY pg_partition_root(rel)}))
	{
		my @members = split / /, $tree;
		@is_reported{@members} = (1) x @members if grep { $is_reported{$_} && !exists $here->{$_} } @members;
	}
	my @silent = grep { !$has_stopped && !$is_reported{$_} && $there->{$_} ne ($here->{$_} // '') } sort keys %$there;
	is("@silent", '', "history $seed ends equal by hand, or says so") or diag $played, explain $there, $here;
	return;
}

for my $seed ($first .. $first + $count - 1)
{
	begin_history($seed);
	my $error = error_of(sub { $seed % 6 ? applied_history($seed) : manual_history($seed) });
	is($error, '', "history $seed is played") or diag $played if $error;
	$stream->drop;
}

$_->disconnect for $source, $target;
done_testing();
