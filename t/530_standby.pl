# A read-only transaction, a hot standby of the target, and its promotion.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Records qw(create_roles fill_records records_of records_go_on);
use Replapply::Stream  qw(follow_items);
use Replapply::Test    qw(start_node error_of tables_match);
use Test::More;

my $source_node = start_node('source');
my $primary = start_node('primary', 'shared_preload_libraries = replapply');
my ($source, $target, $stream) = follow_items($source_node, $primary);
create_roles($target);
fill_records($target);
$source->query('INSERT INTO items VALUES (1)');
$stream->pull;
$primary->backup('base');

sub start_standby
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init_from_backup($primary, 'base', has_streaming => 1);
	$node->start;
	return ($node, Replapply::Session->new($node, 'target'));
}

my $failed = $target->query('SELECT id FROM repl_failed');
my @writers = (
	(map { "SELECT $_" } split /\n\s*/, <<~"END"),
		repl_apply('{"position":9,"changes":[]}', 'feed')
		repl_explain('{"position":9,"changes":[]}', 'feed')
		repl_insert('items', '{"id":9}')
		repl_update('items', NULL, '{"id":1}')
		repl_delete('items', '{"id":1}')
		repl_create_stream('new')
		repl_alter_stream('feed', on_error => 'stop')
		repl_reset_stream('feed')
		repl_drop_stream('erp')
		repl_grant('feed', 'keeper')
		repl_revoke('feed', 'keeper')
		repl_set_position('feed', '9')
		repl_set_table('items', insert_exists => 'skip')
		repl_reset_table('stock')
		repl_start('erp')
		repl_stop('erp')
		repl_refresh('items', stream => 'erp')
		repl_retry('feed')
		repl_edit_failed($failed, '{"op":"truncate","table":"items"}')
		repl_discard('{$failed}')
		repl_purge('0')
		repl_sync_sequences('feed')
		END
	"CALL repl_pull('erp')",
	"CALL repl_refresh_all('erp')");
my %readers = (
	"SELECT count(*) FROM repl_compare('items', query => 'SELECT 2 AS id')" => 2,
	"SELECT count(*) FROM repl_compare('items', stream => 'erp')" => 0,
	"SELECT differing FROM repl_compare_all('erp')" => 0,
	"SELECT inserted FROM repl_refresh('items', query => 'SELECT 2 AS id', dry_run => true)" => 1,
	"SELECT unchanged FROM repl_refresh('items', stream => 'erp', dry_run => true)" => 1,
	"SELECT count(*) FROM repl_check('erp') WHERE severity = 'error'" => 0,
	'SELECT count(*) FROM repl_stat_streams' => 3,
	'SELECT count(*) FROM repl_progress' => 0,
	'SELECT repl_in_conflict()' => 'f');
my $records = records_of($target);

sub only_reads
{
	my ($session, $name) = @_;
	like(error_of(sub { $session->query($_) }),
		qr/25006: cannot execute .* in a read-only transaction/, "$name refuses $_")
	  for @writers;
	for my $sql (sort keys %readers)
	{
		my $answer;
		is(error_of(sub { $answer = $session->query($sql) }) || $answer,
			$readers{$sql}, "$name answers $sql");
	}
	is_deeply(records_of($session), $records, "$name shows the views");
	return;
}

$target->query('SET default_transaction_read_only = on');
only_reads($target, 'a read-only transaction');
$target->query('RESET default_transaction_read_only');

my ($late_node, $late) = start_standby('late');
only_reads($late, 'a standby');
is( $target->query(
		q{BEGIN; SELECT FROM repl_apply('{"position":9,"changes":[]}'); SET TRANSACTION READ ONLY; COMMIT;
		  SELECT position FROM repl_positions WHERE stream = 'default'}),
	9, 'a transaction that turns read-only keeps what it has applied');

$stream->start->catch_up;
$primary->wait_for_catchup($late_node);
my $late_stream = Replapply::Stream->new($source, $late, 'erp');
is($late_stream->status('state'), 'down', 'a standby runs no worker');
like(
	error_of(sub { $late_stream->catch_up }),
	qr/25006: .*during recovery/,
	'so there is none to wait for');

# One standby misses the last change, and another gets it.
$late->disconnect;
$late_node->stop;
$source->query('INSERT INTO items VALUES (2)');
$stream->catch_up;
my ($current_node, $current) = start_standby('current');
$records = records_of($target)->{repl_failed};
$target->disconnect;
$primary->wait_for_catchup($current_node);
$primary->stop;

$late_node->start;
$late_node->promote;
$late->reconnect;
$late_stream->shows(
	'state, last_error',
	qr/^retrying\|55000: slot .* is ahead of stream/,
	'a promoted standby that is behind the slot reports the gap');
like(
	error_of(sub { $late_stream->stop->pull }),
	qr/is ahead of stream/,
	'and refuses a pull');
is($late->rows_of('items'), '(1,)', 'having applied nothing');

$current_node->promote;
$source->query('INSERT INTO items VALUES (3)');
Replapply::Stream->new($source, $current, 'erp')->catch_up;
tables_match($source, $current, 'items',
	'one that had everything follows by itself');
is($current->rows_of('repl_failed'), $records, 'with the same queue');
records_go_on($current, 'after promotion');

$_->disconnect for $source, $late, $current;
done_testing();
