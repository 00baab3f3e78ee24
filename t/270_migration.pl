# The steps of docs/migration.md move 300 tables, though the target crashes during
# the load. The source is OLD_SOURCE_PG_CONFIG's server, if that is set.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use Replapply::Gates qw(create_gates close_gate await_gate request_load $COPYING);
use Replapply::Poll qw(eventually);
use Replapply::Stream;
use Replapply::Test qw(start_node start_old_node new_database);
use Replapply::Traffic;
use Test::More;

my $TABLES = 300;

my $source = new_database($ENV{OLD_SOURCE_BINDIR} ? start_old_node('old') : start_node('old'), 'shop');
my $target_node = start_node('new');
my $target = new_database($target_node, 'shop');

# Every tenth table is partitioned, and each refers to the first.
$source->query(q{CREATE TYPE status AS ENUM ('open', 'shipped'); CREATE SEQUENCE numbers});
for my $n (1 .. $TABLES)
{
	my $table = "CREATE TABLE t$n (id bigint PRIMARY KEY DEFAULT nextval('numbers'), status status,
								   parent bigint REFERENCES t1, line serial)";
	$table .= " PARTITION BY HASH (id);" . join '',
	  map {"CREATE TABLE t${n}_$_ PARTITION OF t$n FOR VALUES WITH (MODULUS 2, REMAINDER $_);"} 0, 1
	  if $n % 10 == 0;
	$source->query("$table; INSERT INTO t$n (status, parent) SELECT 'open', 1 FROM generate_series(1, 50)");
}

IPC::Run::run([ 'pg_dump', '--schema-only', $source->connstr ],
	'|', [ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', $target->connstr ], '>', \my $output)
  or die 'could not copy the schema';
$source->query('CREATE PUBLICATION changes FOR ALL TABLES');
create_gates($target);
$target->query("CREATE EXTENSION replapply; ALTER TABLE t155 ADD CHECK (gate($COPYING, true))");
my $stream = Replapply::Stream->new($source, $target, 'old')->create(noop_update => 'skip');

my $published = $TABLES * 1.1;
my $states = 'SELECT state, count(*) FROM repl_stream_tables GROUP BY state';
is($target->query($states), "stale|$published", 'every table needs a load');

my $traffic = Replapply::Traffic->start($source, <<'SCRIPT');
\set n random(2, 300)
INSERT INTO t:n (status, parent) VALUES ('open', 1);
UPDATE t:n SET status = 'shipped' WHERE line = 7;
SCRIPT
$stream->start;
close_gate($target, $COPYING);
request_load($target, 'old', $target->query('SELECT array_agg(relation) FROM repl_stream_tables'));
await_gate($target);
$target->disconnect;
$target_node->stop('immediate');
$target_node->start;
$target->reconnect;

$target->query(q{SET client_min_messages = warning; SELECT repl_start('old'); CALL repl_load('old')});
is($target->query($states), "following|$published", 'the same calls finish the load');
my $differences = q{SELECT count(*), sum(differing), count(error) FROM repl_compare_all('old')};
is($target->query($differences), "$published|0|0", 'nothing differs under traffic');

$target->query('CREATE PUBLICATION back FOR TABLES IN SCHEMA public');
$traffic->stop;
$stream->catch_up;
my $all_rows = 'SELECT count(*), sum(hashtextextended(t::text, 0)) FROM (' . join(' UNION ALL ', map {"TABLE t$_"} 1 .. $TABLES) . ') t';
is($target->query($all_rows), $source->query($all_rows), 'the tables are equal at the cut-over');
is($target->query(q{SELECT count(*) FROM repl_sync_sequences('old')}), $TABLES + 1, 'every sequence moves');
$stream->drop;

my $next = $source->query(q{SELECT nextval('numbers')});
$source->query("SET client_min_messages = warning; CREATE SUBSCRIPTION back CONNECTION \$\$" . $target->connstr . "\$\$ PUBLICATION back WITH (copy_data = false)");
is($target->query(q{INSERT INTO t10 (status) VALUES ('open') RETURNING id}), $next, 'the unowned sequence goes on');
eventually($source, "SELECT status FROM t10 WHERE id = $next", 'open', 'the old server follows the new one');

$_->disconnect for $source, $target;
done_testing();
