# The files of examples/prometheus, with the real exporter and promtool: what the
# exporter reads from a healthy stream raises no alert, and each fault raises its own.
use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use HTTP::Tiny;
use IPC::Run;
use JSON::PP qw(encode_json);
use PostgreSQL::Test::Utils;
use Replapply::Poll   qw(await);
use Replapply::Tables qw(loaded_stream);
use Replapply::Test   qw(start_node);
use Test::More;
use Time::HiRes qw(usleep);

my $EXAMPLES = abs_path('examples/prometheus');

my $node = start_node('main');
my ($source, $target, $stream) = loaded_stream($node,
	both => 'CREATE TABLE items (id int PRIMARY KEY, n int)',
	source => 'INSERT INTO items VALUES (1, 1), (2, 2)');
$target->query('CREATE ROLE exporter LOGIN IN ROLE pg_monitor');

my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
my $directory = PostgreSQL::Test::Utils::tempdir();
local $ENV{DATA_SOURCE_NAME} = $target->connstr . ' user=exporter sslmode=disable';

# Its driver refuses some of libpq's variables.
delete local @ENV{ grep { /^PG/ } keys %ENV };
my $exporter = IPC::Run::start(
	[
		'prometheus-postgres-exporter', "--web.listen-address=$address",
		"--extend.query-path=$EXAMPLES/queries.yaml"
	],
	'>&' => "$directory/log");
END { local $? = $?; $exporter->kill_kill if $exporter }

# The values of our metrics, by series.
sub scrape
{
	my $client = HTTP::Tiny->new(proxy => undef, http_proxy => undef, https_proxy => undef);
	for (1 .. 50 * $PostgreSQL::Test::Utils::timeout_default)
	{
		my $response = $client->get("http://$address/metrics");
		return { $response->{content} =~ /^(replapply_\S.*\}) (\S+)$/mg } if $response->{success};
		usleep 20_000;
	}
	die "the exporter does not answer\n";
}

sub metric
{
	my ($scraped, $name) = @_;
	return map { $scraped->{$_} } grep { /^replapply_$name\{.*stream="erp"/ } keys %$scraped;
}

# Passes if just these alerts fire after 90 minutes, of which the last 45 saw
# $after and the earlier ones $before.
sub alerts_are
{
	my ($before, $after, $alerts, $name) = @_;
	my @series = map { { series => $_, values => "$before->{$_} " x 46 . "$after->{$_} " x 46 } }
	  keys %$after;
	my $query = {
		expr => 'group by (alertname) (ALERTS{alertstate="firing"})',
		eval_time => '90m',
		exp_samples => [ map { { labels => qq({alertname="Replapply$_"}), value => 1 } } @$alerts ]
	};
	my $test = { interval => '1m', input_series => \@series, promql_expr_test => [$query] };
	my $file = "$directory/" . $name =~ s/\W/_/gr;
	my $output;

	append_to_file($file, encode_json({ rule_files => ["$EXAMPLES/alerts.yaml"], tests => [$test] }));
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok(IPC::Run::run([ qw(promtool test rules), $file ], '>&' => \$output), $name)
	  || diag($output);
}

$stream->start;
$source->query('UPDATE items SET n = 5');
$stream->catch_up;
$target->query("SELECT count(*) FROM repl_check('erp')");
my $healthy = scrape();
my @columns = split /\n/, $target->query(
	"SELECT attname FROM pg_attribute WHERE attrelid = 'repl_metrics'::regclass AND attnum > 1");
is_deeply([ grep { !metric($healthy, $_) } @columns ], [], 'every column is a metric');
is_deeply([ map { metric($healthy, $_) } qw(running updates loaded_rows check_errors) ],
	[ 1, 2, 2, 0 ], 'with its value');
alerts_are($healthy, $healthy, [], 'a healthy stream');
alerts_are({}, {}, ['NoMetrics'], 'no exporter');

my %behind = map { $_ => /lag_bytes/ ? 2e9 : $healthy->{$_} } keys %$healthy;
alerts_are($healthy, \%behind, ['Behind'], 'a stream that is behind');

$stream->alter(on_error => 'queue', handle_collisions => 'true');
$target->query('DELETE FROM items WHERE id = 1; ALTER TABLE items ADD CHECK (n < 10)');
$source->query('DELETE FROM items WHERE id = 1');
$source->query("INSERT INTO items VALUES ($_, 10)") for 3, 4;
await($target, 'SELECT count(*) = 2 FROM repl_failed');
$target->query('SELECT repl_discard(ARRAY[min(id)]) FROM repl_failed');
$source->query('ALTER TABLE items ALTER n TYPE bigint USING n + 1, ADD extra int');
$stream->stop;
$target->query("SELECT count(*) FROM repl_check('erp')");
my $troubled = scrape();
my @lasting = qw(NotRunning ChangesQueued TablesStale CheckFails);
alerts_are($healthy, $troubled, [ @lasting, qw(Conflicts ChangesDiscarded) ], 'faults that are new');
alerts_are($troubled, $troubled, [ @lasting, qw(HandlingCollisions SchemaChangeWaits) ], 'faults that have lasted');

done_testing();
