# A consumer behind PgBouncer in transaction mode: every call may meet another
# backend, so nothing that a stream needs may stay in one.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use IPC::Run;
use PostgreSQL::Test::Utils;
use Replapply::Apply qw(apply_singly);
use Replapply::Poll  qw(await);
use Replapply::Slot;
use Replapply::Stream qw(publish_items);
use Replapply::Test   qw(start_node source_and_target tables_match);
use Test::More;
use Time::HiRes qw(usleep);

my $node = start_node('main');
my ($source, $target) = source_and_target($node);
publish_items($source, $target);

my $directory = PostgreSQL::Test::Utils::tempdir_short();
my ($host, $port) = ($node->host, $node->port);
my $user = $target->query('SELECT current_user');
append_to_file("$directory/pgbouncer.ini", <<"END");
[databases]
target = host=$host port=$port user=$user
[pgbouncer]
unix_socket_dir = $directory
listen_port = $port
auth_type = any
pool_mode = transaction
server_round_robin = 1
END

local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
my $pgbouncer = IPC::Run::start([ 'pgbouncer', "$directory/pgbouncer.ini" ],
	'>&' => "$directory/log");
END { local $? = $?; $pgbouncer->kill_kill if $pgbouncer }
for (1 .. 50 * $PostgreSQL::Test::Utils::timeout_default)
{
	last if -S "$directory/.s.PGSQL.$port";
	usleep 20_000;
}

# Open transactions make the pool grow to three backends.
my @clients = map {
	Replapply::Session->new($node, 'target',
		"host=$directory port=$port dbname=target")
} 1 .. 3;
$_->query('BEGIN; SELECT') for @clients;
$_->query('COMMIT') for @clients;
my $client = $clients[0];
my %backends = map { $client->query('SELECT pg_backend_pid()') => 1 } 1 .. 3;
is(keys %backends, 3, 'each statement meets another backend');

my $slot = Replapply::Slot->create($source, 'pgoutput');
for my $two_way (qw(false true))
{
	my %args = (stream => "two_way_$two_way");
	$client->query(
		"SELECT repl_create_stream('$args{stream}', two_way => $two_way)");
	$source->query(
		"BEGIN; INSERT INTO items VALUES (1), (2); UPDATE items SET id = -id; COMMIT;
		 DELETE FROM items WHERE id = -1");
	my @messages = $slot->peek;
	is(apply_singly($client, [ @messages[ 0 .. 3 ] ], %args),
		'applied=2', "$args{stream}: a transaction is begun");
	is( apply_singly($client, \@messages, %args),
		'applied=3 duplicates=2',
		'and finished when it is sent again');
	tables_match($source, $target, 'items', 'the rows match');

	$_->query('DELETE FROM items') for $source, $target;
	$slot->advance_past(($slot->peek)[-1]);
}

$client->query(
	q{SELECT repl_insert('items', '{"id":1}'); SELECT repl_set_table('items', insert_exists => 'skip')}
);
is( $client->query(q{SELECT resolved FROM repl_insert('items', '{"id":1}')}),
	1,
	"backend $_ knows a new option") for 1 .. 3;

my $stream = Replapply::Stream->new($source, $client, 'erp')->create;
$source->query('INSERT INTO items VALUES (1), (2)');
$stream->pull;
$source->query('INSERT INTO items VALUES (3)');
$client->query(
	"BEGIN; SET LOCAL client_min_messages = warning; SELECT repl_start('erp'); COMMIT"
);
$stream->catch_up;
tables_match($source, $target, 'items', 'pull, start and wait work');
$stream->drop;

await($target,
	"SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'replapply worker'"
);
is($target->query("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"),
	0, 'no lock stays with a pooled backend');
is($client->query('SELECT pg_replication_origin_session_is_setup()'),
	'f', "nor an origin with backend $_") for 1 .. 3;

$_->disconnect for $source, $target, @clients;
done_testing();
