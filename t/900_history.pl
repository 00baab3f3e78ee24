# History and soft deletes on a stream that follows its source: through loads,
# schema changes and a crash.
use strict;
use warnings FATAL => 'all';

use Replapply::Crash   qw(lose_unflushed_commits);
use Replapply::Poll    qw(await);
use Replapply::Schemas qw(replicate);
use Replapply::Tables  qw(new_stream loaded_stream end_stream states findings);
use Replapply::Test    qw(start_node error_of);
use Test::More;

my $ITEMS = 'CREATE TABLE items (id int PRIMARY KEY, note text)';
my $node = start_node('main', 'shared_preload_libraries = replapply',
	'track_commit_timestamp = on', 'restart_after_crash = on');
my $other = start_node('other');
$node->safe_psql('postgres', 'CREATE ROLE keeper');

sub listed
{
	my ($session, $columns, $from, $order) = @_;
	return $session->query(
		"SELECT coalesce(string_agg(concat_ws(':', $columns), ' ' ORDER BY ${\($order // 'id')}), '') FROM $from");
}

sub past
{
	my ($target) = @_;
	return listed($target, 'repl_op, id, note', 'items_history', 'repl_order');
}

subtest 'each change has its transaction and its commit time' => sub {
	my ($source, $target, $stream) = loaded_stream($node, both => $ITEMS,
		source => 'ALTER TABLE items ALTER note SET STORAGE EXTERNAL');
	my @moments;

	$target->query("SELECT repl_keep_history('items')");
	for my $sql (
		"INSERT INTO items VALUES (1, 'a'), (2, repeat('x', 9000))",
		"UPDATE items SET note = 'b' WHERE id = 1; UPDATE items SET note = 'c' WHERE id = 1",
		'UPDATE items SET id = 3 WHERE id = 2',
		'DELETE FROM items WHERE id = 1',
		'TRUNCATE items')
	{
		my $xid = $source->query("BEGIN; $sql; SELECT pg_current_xact_id()::xid; COMMIT");
		my $time = $source->query("SELECT pg_xact_commit_timestamp('$xid')");
		push @moments, [ $xid, $time, listed($source, 'id, md5(note)', 'items') ];
	}
	$stream->pull;
	for (@moments)
	{
		my ($xid, $time, $rows) = @$_;
		is(listed($target, 'id, md5(note)', "repl_as_of(NULL::items, '$time')"), $rows, 'the rows at a commit');
		is( $target->query(
				"SELECT DISTINCT repl_stream, repl_source, repl_committed_at FROM items_history
				 WHERE repl_transaction = '$xid'"),
			"erp|public.items|$time", 'and its facts');
	}
	end_stream($source, $target, $stream);
};

for my $load ('repl_refresh_all', 'repl_load')
{
	subtest "$load records what it changed" => sub {
		my ($source, $target, $stream) = new_stream(
			$node,
			both => $ITEMS,
			source => "INSERT INTO items VALUES (1, 'a'), (2, 'b'), (4, 'd'), (5, 'e')",
			target => "ALTER TABLE items ADD gone boolean;
				INSERT INTO items VALUES (1, 'a'), (2, 'x'), (3, 'c'); INSERT INTO items VALUES (4, 'y', true), (6, 'z', true);
				SELECT repl_set_table('items', deleted_column => 'gone'); SELECT repl_keep_history('items')");

		$stream->start if $load eq 'repl_load';
		$target->query("CALL $load('erp')");
		$stream->start->catch_up->stop;
		is(listed($target, 'id, note, gone', 'items'), '1:a 2:b 3:c:t 4:d:f 5:e:f 6:z:t', 'the rows');
		is(listed($target, 'repl_op, id, note', "items_history WHERE repl_op <> 'start'"),
			'update:2:b delete:3:c insert:4:d insert:5:e', 'the history');
		is($stream->status('loaded_rows'), 4, 'the count');
		is($target->query("SELECT count(*) FROM repl_compare('items', stream => 'erp')"), 0, 'a compare');
		$target->query("SELECT count(*) FROM repl_compare_all('erp')");
		is(states($target), '', 'and one by checksums');
		is(findings($target), '', 'repl_check has nothing to say');
		end_stream($source, $target, $stream);
	};
}

for my $load (q{repl_refresh_all('erp')}, q{repl_load('erp', '{items}')})
{
	subtest "$load stands in for changes" => sub {
		my ($source, $target, $stream) = loaded_stream($node, both => $ITEMS, source => "INSERT INTO items VALUES (1, 'a')");

		$target->query("SELECT repl_keep_history('items')");
		my $before = $source->query('SELECT clock_timestamp()');
		my $between = $source->query("UPDATE items SET note = 'b'; SELECT clock_timestamp(); UPDATE items SET note = 'c'");
		$target->query("CALL $load");
		$stream->pull;
		like(error_of(sub { $target->query("SELECT repl_as_of(NULL::items, '$between')") }),
			qr/22023.*A load stood in for the changes/s, 'their time is not covered');
		is(listed($target, 'id, note', "repl_as_of(NULL::items, $_->[0])"), $_->[1], "but $_->[1] is")
		  for [ "'$before'", '1:a' ], [ 'now()', '1:c' ];
		end_stream($source, $target, $stream);
	};
}

for my $case ('is older than the history', 'is queued')
{
	subtest "a refresh stands in for a change that $case" => sub {
		my ($source, $target, $stream) = loaded_stream($node, both => $ITEMS, source => "INSERT INTO items VALUES (1, 'a')",
			target => "ALTER TABLE items ADD CONSTRAINT picky CHECK (note <> 'b')", options => { on_error => 'queue' });

		$source->query("UPDATE items SET note = 'b'");
		$target->query("SELECT repl_keep_history('items')");
		$stream->pull if $case eq 'is queued';
		my $between = $target->query('ALTER TABLE items DROP CONSTRAINT picky; SELECT clock_timestamp()');
		$target->query("CALL repl_refresh_all('erp')");
		$stream->pull;
		like(error_of(sub { $target->query("SELECT repl_as_of(NULL::items, '$between')") }), qr/A load stood in/, 'there is a gap');
		is(listed($target, 'id, note', 'repl_as_of(NULL::items, now())'), '1:b', 'which has ended');
		end_stream($source, $target, $stream);
	};
}

subtest 'a first load' => sub {
	my ($source, $target, $stream) = new_stream($node, both => $ITEMS,
		source => "INSERT INTO items VALUES (1, 'a')",
		target => qq{ALTER TABLE items ADD via text; SELECT repl_keep_history('items');
			SELECT repl_set_table('items', column_map => '{"via": "(repl_change()).stream || (repl_change()).source"}')});

	$stream->start;
	$target->query("CALL repl_load('erp')");
	is(listed($target, 'repl_op, id, via', 'items_history'), 'insert:1:erppublic.items', 'is in the history');
	$target->query($_) for "UPDATE items SET via = 'other'", "SELECT count(*) FROM repl_compare_all('erp')";
	is(states($target), '', 'a column that is mapped from repl_change() is not compared');
	end_stream($source, $target, $stream);
};

subtest 'schema changes, and a crash' => sub {
	my ($source, $target, $stream) = replicate($other, $node, "$ITEMS; INSERT INTO items VALUES (1, 'a')");

	$stream->pull;
	$target->query(
		"ALTER TABLE items ADD gone timestamptz; SELECT repl_set_table('items', deleted_column => 'gone');
		 SELECT repl_keep_history('items')");
	$stream->alter(on_drop => 'apply')->start;
	$source->query($_)
	  for 'ALTER TABLE items ADD n int DEFAULT 7', 'UPDATE items SET n = 8',
	  'ALTER TABLE items RENAME n TO m', 'CREATE UNIQUE INDEX ON items (note)',
	  'DELETE FROM items', "INSERT INTO items VALUES (2, 'a', 9)";
	$stream->catch_up;
	is(listed($target, 'repl_op, id, m', 'items_history', 'repl_order'),
		'start:1:7 update:1:8 delete:1:8 insert:2:9', 'the history has the new column');
	is(listed($target, 'id, gone IS NULL', 'items'), '1:f 2:t', 'a marked row is not in the way');

	lose_unflushed_commits(
		$node, $target,
		sub {
			$source->query("UPDATE items SET note = '$_'") for qw(b c);
			await($target, "SELECT note = 'c' FROM items WHERE id = 2");
		});
	$stream->catch_up;
	$source->query('ALTER TABLE items DROP m');
	$source->query("UPDATE items SET note = 'd'");
	$stream->catch_up;
	is(past($target), 'start:1:a update:1:a delete:1:a insert:2:a update:2:b update:2:c update:2:d',
		'each change is there once');
	is(listed($target, 'm_old1', 'items_history', 'repl_order'), '7 8 8 9 9 9 ', 'with a dropped column');
	end_stream($source, $target, $stream);
};

subtest 'two-way streams' => sub {
	my ($source, $target, $stream) = new_stream($node, both => "$ITEMS; ALTER TABLE items ADD gone boolean",
		options => { two_way => 'true' });

	like(error_of(sub { $target->query($_) }), qr/two-way/, "refused: $_")
	  for "SELECT repl_keep_history('items')", "SELECT repl_set_table('items', deleted_column => 'gone')";
	$stream->drop;
	$target->query("SELECT repl_keep_history('items')");
	like(
		error_of(
			sub {
				$stream->create(two_way => 'true');
				$source->query('INSERT INTO items VALUES (1)');
				$stream->pull;
			}),
		qr/two-way/,
		'and so is a stream that comes later');
};

done_testing();
