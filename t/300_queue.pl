# The failure queue of a followed stream.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Poll   qw(await);
use Replapply::Stream qw(follow_items);
use Replapply::Test   qw(start_node new_database error_of tables_match);
use Replapply::Traffic;
use Test::More;

my @nodes = map { start_node($_) } qw(source target);
my ($source, $target, $stream) = follow_items(@nodes);
$_->query('CREATE TABLE stock (id int PRIMARY KEY, quantity int, tag int)')
  for $source, $target;
$_->query('INSERT INTO stock SELECT n, 0, 0 FROM generate_series(1, 500) n')
  for $source, $target;
$source->query(
	'ALTER TABLE stock REPLICA IDENTITY FULL;
	 ALTER PUBLICATION changes ADD TABLE stock');
$target->query("SELECT repl_set_table('stock', delta_columns => '{quantity}')");
$target->query("CALL repl_refresh_all('erp')");
$stream->alter(on_error => 'queue');

sub forbid
{
	my ($condition) = @_;
	return $target->query(
		"ALTER TABLE stock ADD CONSTRAINT poison CHECK (NOT ($condition)) NOT VALID"
	);
}

sub retry
{
	return $target->query(
		"SELECT string_agg(DISTINCT outcome, ' ') FROM repl_retry('erp')");
}

sub mend_and_retry
{
	$target->query('ALTER TABLE stock DROP CONSTRAINT poison');
	return retry();
}

subtest 'one poison row under traffic' => sub {
	forbid('tag = 13');
	$stream->start;
	my $traffic = Replapply::Traffic->start($source,
		"\\set id random(1, 500)\nUPDATE stock SET quantity = quantity + 1 WHERE id = :id;"
	);
	$source->query(
		'UPDATE stock SET tag = CASE id WHEN 50 THEN 13 ELSE 1 END WHERE id <= 100'
	);
	await($target, 'SELECT count(*) > 110 FROM repl_failed');
	$source->query('INSERT INTO items VALUES (1)');
	$stream->catch_up;
	tables_match($source, $target, 'items', 'the stream goes on');
	is( $target->query(
			'SELECT count(*), min(sqlstate) FROM repl_failed
			 WHERE unit = (SELECT min(id) FROM repl_failed)'),
		'100|23514',
		'the transaction is kept whole');
	is($target->query('SELECT sum(tag) FROM stock'),
		0, 'and none of it is applied');

	is(mend_and_retry(), 'applied', 'a retry applies it, and what waited');
	$traffic->stop;
	$stream->catch_up->stop;
	is($stream->status('failed'), 0, 'the queue is empty');
	tables_match($source, $target, 'stock', 'the tables are equal');
};

subtest 'a transaction larger than a window' => sub {
	my $insert =
	  'INSERT INTO stock SELECT n, 0, n FROM generate_series(1001, 9000) n';
	forbid('tag = 8999');
	$source->query($_) for 'INSERT INTO items VALUES (2)', $insert;
	$stream->alter(max_failed => 10);
	like(error_of(sub { $stream->pull }),
		qr/54000/, 'stops the stream if it is over the limit');
	tables_match($source, $target, 'items', 'after the one before it');
	$stream->alter(max_failed => 10_000)->pull;
	is($stream->status('failed'), 8000, 'and is otherwise kept whole');
	mend_and_retry();
	tables_match($source, $target, 'stock', 'to be retried');
	$source->query('DELETE FROM stock WHERE id > 40');
};

subtest 'a wide transaction, renames, and a dump' => sub {
	$_->query('CREATE TABLE wide (gone int, id int PRIMARY KEY, a text, b text);
		ALTER TABLE wide DROP gone') for $source, $target;
	$target->query('ALTER TABLE wide ADD CONSTRAINT poison CHECK (id <> 150)');
	$source->query('ALTER PUBLICATION changes ADD TABLE wide');
	$source->query(
		"INSERT INTO wide SELECT n, repeat('a', 100000), n FROM generate_series(1, 200) n"
	);
	is($stream->pull->status('failed'), 200, 'it is queued whole');
	$_->query(
		'ALTER TABLE wide RENAME id TO code; ALTER TABLE wide RENAME a TO spare;
		 ALTER TABLE wide RENAME b TO a; ALTER TABLE wide RENAME spare TO b;
		 ALTER TABLE wide RENAME TO broad; CREATE TABLE wide (LIKE broad)')
	  for $source, $target;
	$source->query("UPDATE broad SET a = 'later' WHERE code = 1");
	is($stream->pull->status('failed'), 201, 'a later change waits');
	$target->query('ALTER TABLE broad DROP CONSTRAINT poison');

	my $copy = new_database($nodes[1], 'copy');
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/target.dump';
	command_ok([ 'pg_dump', '-Fc', '-f', $dump, '-d', $target->connstr ],
		'pg_dump succeeds');
	command_ok([ 'pg_restore', '-d', $copy->connstr, $dump ],
		'pg_restore succeeds');
	$_->query("SELECT count(*) FROM repl_retry('erp')") for $target, $copy;
	tables_match($source, $target, 'broad', 'a retry finds table and columns');
	tables_match($source, $copy, 'broad', 'and so does one after a restore');
};

# Local sales change the same quantities, so a lost or repeated delta shows.
for my $unit (qw(transaction change))
{
	subtest "random failures, by $unit" => sub {
		my $seed = $ENV{SEED} // 1;
		srand $seed;
		$stream->alter(queue_unit => $unit)->pull;
		$target->query('UPDATE stock SET quantity = quantity + 1000');
		forbid('tag % 7 = 3');

		my $most_failed = 0;
		for my $round (1 .. 30)
		{
			$source->query(random_transaction()) for 1 .. 10;
			my $failed = $stream->pull->status('failed');
			$most_failed = $failed if $failed > $most_failed;
			retry() if $round % 3 == 0;
			next if $round % 10;
			mend_and_retry();
			forbid('tag % 7 = 3');
		}
		mend_and_retry();
		$target->query(
			'UPDATE stock SET quantity = quantity - 1000 WHERE quantity > 500');
		cmp_ok($most_failed, '>', 20, "many changes failed (seed $seed)");
		is($stream->status('failed'), 0, 'none is left');
		tables_match($source, $target, 'stock', 'the tables are equal');
	};
}

sub random_transaction
{
	my @statements = map { random_statement() } 0 .. rand 3;
	return join '; ', 'BEGIN', @statements, 'COMMIT';
}

sub random_statement
{
	my ($id, $other, $tag) = map { int rand $_ } 60, 60, 20;
	my $dice = rand;
	return "INSERT INTO stock VALUES ($id, 0, $tag) ON CONFLICT DO NOTHING"
	  if $dice < 0.15;
	return "UPDATE stock SET id = $other WHERE id = $id
			AND NOT EXISTS (SELECT FROM stock WHERE id = $other)"
	  if $dice < 0.3;
	return "DELETE FROM stock WHERE id = $id AND quantity = 0 AND tag > 1"
	  if $dice < 0.4;
	return
	  "UPDATE stock SET quantity = quantity + 1, tag = $tag WHERE id = $id";
}

done_testing();
