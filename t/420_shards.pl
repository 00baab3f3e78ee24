# A table that postgres_fdw shards over two servers, with a local partition too,
# follows a source.

use strict;
use warnings;

use Replapply::Session;
use Replapply::Stream;
use Replapply::Test qw(start_node source_and_target error_of tables_match);
use Test::More;

my ($source, $target) = source_and_target(start_node('front'));
my @shards = map { Replapply::Session->new(start_node("shard$_"), 'postgres') } 0, 1;
my $columns = 'id int, note text, n int';

$source->query(
	"CREATE TABLE stock ($columns, PRIMARY KEY (id));
	 ALTER TABLE stock REPLICA IDENTITY FULL;
	 CREATE TABLE events (what text);
	 ALTER TABLE events REPLICA IDENTITY FULL;
	 CREATE PUBLICATION changes FOR TABLE stock, events");
$target->query(
	"CREATE EXTENSION postgres_fdw;
	 CREATE TABLE stock ($columns) PARTITION BY RANGE (id);
	 CREATE TABLE stock_here PARTITION OF stock DEFAULT");
for my $i (0, 1)
{
	my $node = $shards[$i]{node};
	$shards[$i]->query(
		"CREATE TABLE stock$i ($columns, PRIMARY KEY (id)); CREATE TABLE events (what text)");
	$target->query(
		"CREATE SERVER shard$i FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}', dbname 'postgres');
		 CREATE USER MAPPING FOR CURRENT_USER SERVER shard$i;
		 CREATE FOREIGN TABLE stock$i PARTITION OF stock
			FOR VALUES FROM ($i * 100) TO ($i * 100 + 100) SERVER shard$i");
}
$target->query(
	"CREATE FOREIGN TABLE events (what text) SERVER shard0;
	 SELECT repl_set_table('stock', key_columns => '{id}', delta_columns => '{n}')");
my $stream = Replapply::Stream->new($source, $target, 'erp')->create;

sub replicate
{
	$source->query(shift);
	$stream->pull;
	return;
}

sub rows_at_shards
{
	return join ' ', map { $shards[$_]->query("SELECT count(*) FROM stock$_") } 0, 1;
}

replicate(
	"INSERT INTO stock SELECT g, 'new', 10 FROM generate_series(0, 249) g;
	 UPDATE stock SET n = n + id WHERE id % 3 = 0;
	 DELETE FROM stock WHERE id % 10 = 9;
	 UPDATE stock SET id = 109 WHERE id = 2;
	 UPDATE stock SET id = 9 WHERE id = 202;
	 UPDATE stock SET id = 119 WHERE id = 4;
	 INSERT INTO events VALUES ('twin'), ('twin'), ('twin'), (NULL);
	 UPDATE events SET what = 'one' WHERE ctid = '(0,1)';
	 DELETE FROM events WHERE ctid = '(0,2)'");
tables_match($source, $target, $_, "$_ follows") for qw(stock events);
is(rows_at_shards(), '89 92', 'each row is at its shard, moved ones too');

$shards[1]->query('UPDATE stock1 SET n = n + 20 WHERE id = 101');
replicate('UPDATE stock SET n = n + 10 WHERE id = 101');
is($shards[1]->query('SELECT n FROM stock1 WHERE id = 101'), 40, 'a delta is added at a shard');

$shards[0]->query("INSERT INTO stock0 VALUES (19, 'was here', 0)");
like(
	error_of(sub { replicate("INSERT INTO stock VALUES (129, 'new', 0), (19, 'new', 0)") }),
	qr/23505: .*insert_exists/,
	'a conflict at a shard stops the stream');
is(rows_at_shards(), '90 92', 'and its transaction reaches no shard');

$target->query(
	q{CREATE FUNCTION join_notes() RETURNS trigger LANGUAGE plpgsql AS $$
	  BEGIN NEW.note := OLD.note || ', ' || NEW.note; RETURN NEW; END $$;
	  CREATE TRIGGER settle BEFORE UPDATE ON stock FOR EACH ROW
	  WHEN (repl_in_conflict('insert_exists')) EXECUTE FUNCTION join_notes()});
$stream->pull;
is( $shards[0]->query('SELECT note FROM stock0 WHERE id = 19'),
	'was here, new', 'a conflict trigger settles it');

my $warnings = q{SELECT count(*) FROM repl_check('erp') WHERE problem LIKE '%commits apart%'};
is($target->query($warnings), 1, 'repl_check warns of deltas at a shard');
$target->query(q{SELECT repl_reset_table('stock', options => '{delta_columns}')});
is($target->query($warnings), 0, 'and not without them');

$target->query(q{SELECT repl_create_stream('kafka')});
my $insert = q{SELECT applied FROM repl_apply(
	'{"op": "insert", "table": "stock", "new": {"id": 29}, "position": 1}', 'kafka')};
$target->query("BEGIN; $insert; ROLLBACK");
is($target->query($insert), 1, 'a rollback here undoes the write at the shard');
is($target->query($insert), 0, 'and a commit makes it a duplicate');

$stream->alter(on_truncate => 'apply');
replicate('TRUNCATE stock, events');
is(rows_at_shards() . ' ' . $target->query('SELECT (SELECT count(*) FROM stock) + count(*) FROM events'),
	'0 0 0', 'TRUNCATE empties every shard');

done_testing();
