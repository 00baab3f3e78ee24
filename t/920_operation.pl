# What an operator does with a followed stream: skip a change, and read its counters.
use strict;
use warnings FATAL => 'all';

use Replapply::Poll qw(await eventually);
use Replapply::Session;
use Replapply::Tables qw(loaded_stream end_stream);
use Replapply::Test   qw(start_node error_of);
use Test::More;

my $node = start_node('main', 'shared_preload_libraries = replapply');

sub picky_stream
{
	return loaded_stream(
		$node,
		both => 'CREATE TABLE items (id int PRIMARY KEY, n int)',
		target => 'ALTER TABLE items ADD CHECK (n < 10), ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED',
		options => { fire_triggers => 'all' });
}

sub ids
{
	my ($target) = @_;
	return $target->query("SELECT string_agg(id::text, ' ' ORDER BY id) FROM items");
}

sub skipped
{
	my ($target) = @_;
	return $target->query(
		"SELECT string_agg(change #>> '{new,id}', ' ' ORDER BY id) FROM repl_conflicts WHERE resolution = 'discard'");
}

sub pull_error
{
	my ($stream) = @_;
	return error_of(sub { $stream->pull });
}

subtest 'a worker that is stopped by a change' => sub {
	my ($source, $target, $stream) = picky_stream();

	like(error_of(sub { $target->query("SELECT repl_skip('erp')") }), qr/no change is stopping/, 'nothing to skip');
	$source->query("INSERT INTO items VALUES $_") for '(1, 1)', '(2, 2), (3, 30), (4, 4), (5, 50)', '(6, 6)';
	$stream->start->shows('last_error', qr/items_n_check/, 'it fails');
	$target->query("BEGIN; SELECT repl_skip('erp'); ROLLBACK");
	$target->query("SELECT repl_skip('erp')");
	await($target, "SELECT count(*) = 1 FROM replapply.stoppage WHERE failed <> ALL (skipped)");
	is(ids($target), 1, 'a second bad change stops it again');

	$node->restart;
	$_->reconnect for $source, $target;
	$target->query("SELECT repl_skip('erp')");
	$stream->catch_up;
	is(ids($target), '1 2 4 6', 'all else is applied');
	is(skipped($target), '3 5', 'both are logged');
	is( $target->query(
			"SELECT relation, conflict, key, source_new, position IS NOT NULL, committed_at IS NOT NULL
			 FROM repl_conflicts ORDER BY id LIMIT 1"),
		'items|failed|{"id": 3}|{"n": 30, "id": 3}|t|t', 'as a discard is');
	is($stream->status('state, discarded, errors >= 2'), 'running|2|t', 'and counted');
	like(error_of(sub { $target->query("SELECT repl_skip('erp')") }), qr/no change is stopping/, 'a repeat skips nothing');
	end_stream($source, $target, $stream);
};

subtest 'repl_pull' => sub {
	my ($source, $target, $stream) = picky_stream();

	$source->query("INSERT INTO items VALUES $_") for '(1, 1)', '(2, 2), (3, 30)', '(4, 4)';
	like(pull_error($stream), qr/items_n_check/, 'fails');
	$target->query("SELECT repl_skip('erp', whole_transaction => true)");
	$stream->pull;
	is(ids($target) . ', ' . skipped($target), '1 4, 2 3', 'a whole transaction is skipped');

	$source->query("INSERT INTO items VALUES $_") for '(5, 5)', '(6, 1), (7, 7)', '(8, 8)';
	like(pull_error($stream), qr/items_n_key/, 'a deferred constraint fails');
	$target->query("SELECT repl_skip('erp')");
	$stream->pull;
	is(ids($target) . ', ' . skipped($target), '1 4 5 7 8, 2 3 6', 'its change is skipped');

	$source->query('INSERT INTO items VALUES (9, 90)');
	like(pull_error($stream), qr/items_n_check/, 'another fails');
	$target->query('ALTER TABLE items DROP CONSTRAINT items_n_check');
	$stream->pull;
	like(error_of(sub { $target->query("SELECT repl_skip('erp')") }), qr/no change is stopping/, 'and is mended');
	is($stream->status('errors, discarded'), '3|3', 'the counters');
	end_stream($source, $target, $stream);
};

subtest 'filtered changes are counted, though nothing is written' => sub {
	my ($source, $target, $stream) = picky_stream();

	$target->query("SELECT repl_set_table('items', filter => 'id < 0')");
	$source->query('INSERT INTO items VALUES (1), (2)');
	$stream->pull->pull;
	is($stream->status('filtered'), 2, 'by repl_pull');
	$source->query('INSERT INTO items VALUES (3)');
	$stream->start->shows('filtered', 3, 'and by a worker');
	$target->query("SELECT repl_reset_stats('erp')");
	$source->query('INSERT INTO items VALUES (-1)');
	$stream->catch_up;
	is($target->query("SELECT filtered, inserts FROM repl_metrics WHERE stream = 'erp'"), '0|1', 'a reset under a worker');
	end_stream($source, $target, $stream);
};

subtest 'lag_bytes grows while the worker waits for a lock' => sub {
	my ($source, $target, $stream) = picky_stream();
	my $holder = Replapply::Session->new($node, $target->{dbname});

	$stream->start->catch_up;
	$holder->query('BEGIN; LOCK items');
	$source->query('INSERT INTO items VALUES (0)');
	await($target, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$source->query('INSERT INTO items SELECT generate_series(1, 20000)');
	$stream->shows('lag_bytes > 1000000', 't', 'by what the source has written since');
	$holder->query('COMMIT');
	$stream->catch_up->shows('lag_bytes < 100000', 't', 'and falls again');
};

done_testing();
