# pg_upgrade of a target to the major version of OTHER_PG_CONFIG.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Records qw(create_roles fill_records records_of records_go_on);
use Replapply::Stream  qw(follow_items);
use Replapply::Test    qw(start_node tables_match);
use Test::More;

plan skip_all => 'set OTHER_PG_CONFIG to a second major version'
  unless $ENV{OTHER_BINDIR};

my $PRELOAD = 'shared_preload_libraries = replapply';
my $old = start_node('old', $PRELOAD);
my $new = do
{
	local $ENV{PATH} = "$ENV{OTHER_BINDIR}:$ENV{PATH}";
	start_node('new', $PRELOAD);
};
plan skip_all => 'OTHER_PG_CONFIG is not the newer version'
  unless $new->pg_version > $old->pg_version;

# Recent minor releases give every column an option that earlier ones reject.
my @marks_columns = map {
	$_->safe_psql(
		'postgres',
		q{CREATE TEMP TABLE t (n int);
		  SELECT attoptions IS NOT NULL FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum = 1}
	)
} $old, $new;
plan skip_all => 'pg_upgrade needs a later minor release as OTHER_PG_CONFIG'
  if "@marks_columns" eq 't f';
$new->stop;

my ($source, $target, $stream) = follow_items(start_node('source'), $old);
create_roles($target);
fill_records($target);
$source->query('INSERT INTO items VALUES (1)');
$stream->alter(two_way => 'true')->start->catch_up;

# The worker moves its position at any time.
sub settled_records
{
	my ($session) = @_;
	my $records = records_of($session);
	$records->{$_} =~ s/^\(erp,.*\n?//m for qw(repl_positions repl_stat_tables);
	return $records;
}

my $records = settled_records($target);
$target->disconnect;
$old->stop;
$source->query('INSERT INTO items VALUES (2)');

# From 18 on, initdb turns checksums on, and the two clusters must agree.
system_log("$ENV{OTHER_BINDIR}/pg_checksums", '--no-sync', '--disable', $new->data_dir);
chdir $new->basedir or die "chdir: $!\n";
command_ok(
	[
		"$ENV{OTHER_BINDIR}/pg_upgrade", '--no-sync',
		'--old-bindir' => $old->config_data('--bindir'),
		'--old-datadir' => $old->data_dir,
		'--old-port' => $old->port,
		'--new-datadir' => $new->data_dir,
		'--new-port' => $new->port,
		'--socketdir' => $new->host
	],
	'pg_upgrade succeeds');
chdir $ENV{TESTDIR} or die "chdir: $!\n";

local $ENV{PATH} = "$ENV{OTHER_BINDIR}:$ENV{PATH}";
$new->start;
$target = Replapply::Session->new($new, 'target');
is_deeply(settled_records($target), $records, 'the views agree');
records_go_on($target, 'upgraded');

Replapply::Stream->new($source, $target, 'erp')->catch_up;
tables_match($source, $target, 'items', 'a started stream goes on by itself');
is($target->query("SELECT inserts FROM repl_stat_tables WHERE stream = 'erp'"),
	2, 'each change was applied once');
is($target->query('SELECT count(*) FROM pg_replication_origin'),
	1, 'its origin is made anew');

$target->query('SET client_min_messages = error; DROP EXTENSION replapply');
is($target->query("SELECT to_regnamespace('replapply')"),
	'NULL', 'the extension still owns its objects');

$_->disconnect for $source, $target;
done_testing();
