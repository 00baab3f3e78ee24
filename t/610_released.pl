# A site that runs the last release follows one that runs this code, and is then
# upgraded in place. scripts/test builds that release into RELEASED_BINDIR.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use File::Basename qw(basename);
use File::Copy     qw(copy);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Replapply::Records qw(create_roles fill_records_of_0_1 records_of records_go_on);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database error_of tables_match);
use Test::More;

plan skip_all => 'RELEASED_BINDIR is not set' unless $ENV{RELEASED_BINDIR};

my $new_node = start_node('new');
my ($old_node, $preloading_node) = do
{
	local $ENV{PATH} = "$ENV{RELEASED_BINDIR}:$ENV{PATH}";
	(start_node('old'), start_node('preloading', 'shared_preload_libraries = replapply'));
};

sub directories_of
{
	my ($node) = @_;
	return split /\n/, $node->safe_psql('postgres',
		"SELECT setting FROM pg_config WHERE name IN ('PKGLIBDIR', 'SHAREDIR') ORDER BY name");
}

# As a package does, replace the files while the servers run.
sub install_new_files
{
	my ($new_lib, $new_share) = directories_of($new_node);
	my ($old_lib, $old_share) = directories_of($old_node);
	my %directory_of = ("$new_lib/replapply.so" => $old_lib,
		map { $_ => "$old_share/extension" } glob "'$new_share/extension/replapply'{.control,--[0-9]*}");

	while (my ($file, $directory) = each %directory_of)
	{
		unlink "$directory/" . basename($file);
		copy($file, $directory) or die "could not copy $file: $!";
	}
}

sub create_site
{
	my ($node, $name) = @_;
	my $site = new_database($node, 'target');
	$site->query($_) for 'CREATE EXTENSION replapply', "SELECT repl_set_site('$name')",
	  'CREATE TABLE shared (id int PRIMARY KEY, sold int)',
	  "SELECT repl_enable_multiwriter('shared', '{sold}')",
	  'CREATE PUBLICATION changes FOR TABLE shared';
	return $site;
}

my $old = create_site($old_node, 'old');
my $new = create_site($new_node, 'new');
my $preloading = create_site($preloading_node, 'preloading');
my @streams = map { Replapply::Stream->new(@$_, 'peer')->create(two_way => 'true')->start }
  [ $new, $old ], [ $old, $new ];
my $id = 1;

sub write_at_both
{
	for my $site ($old, $new)
	{
		$id += 2;
		$site->query($_) for 'UPDATE shared SET sold = sold + 1 WHERE id = 1',
		  "INSERT INTO shared VALUES ($id - 1, 0), ($id, 0)",
		  "DELETE FROM shared WHERE id = $id";
	}
}

sub sites_agree
{
	my ($name) = @_;
	$_->catch_up for @streams;
	tables_match($old, $new, 'shared', $name);
	is($old->query('SELECT sold FROM shared WHERE id = 1'), ($id - 1) / 2, 'with each delta once');
}

is($old->query("SELECT extversion FROM pg_extension WHERE extname = 'replapply'"), '0.1', 'the old site runs 0.1');
$old->query('INSERT INTO shared VALUES (1, 0)');
$_->catch_up for @streams;
write_at_both();
sites_agree('sites of both releases follow each other');

# The other stream's records move by themselves.
sub feed_records
{
	return [ sort grep { /feed/ } map { split /\n/ } values %{ records_of($old) } ];
}

create_roles($_) for $old, $new;
fill_records_of_0_1($old);

# The release kept state among the options.
$old->query($_) for "SELECT repl_refresh('shared', stream => 'peer')", 'CREATE TABLE notes (id int PRIMARY KEY, "a b" text)',
  q{SELECT repl_set_table('notes', ignore_columns => '{"a b",absent}')};
my $boundary = $old->query("SELECT max(options ->> 'loaded_until') FROM replapply.table_options") or die 'no boundary';
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
command_ok([ 'pg_dump', '-f', $dump, '-d', $old->connstr ], 'the release is dumped');

sub state_has_moved
{
	my ($site) = @_;
	is($site->query('SELECT name FROM replapply.stream WHERE has_queued'), 'feed', 'has_queued is kept');
	is($site->query('SELECT stream, relation, loaded_until FROM replapply.table_options WHERE loaded_until IS NOT NULL'),
		"peer|shared|$boundary", 'the boundary is kept');
	like(error_of(sub { $site->query(q{ALTER TABLE notes RENAME "a b" TO c; SELECT repl_insert('notes', '{"id": 1}')}) }),
		qr/"a b" named in ignore_columns/, 'a renamed ignored column is noticed');
}

subtest 'a dump of the release' => sub {
	my $restored = new_database($new_node, 'restored');
	command_ok([ qw(psql -X -v ON_ERROR_STOP=1 -f), $dump, '-d', $restored->connstr ], 'is restored');
	state_has_moved($restored);
	records_go_on($restored, 'restored');
	$restored->disconnect;
};

# What an application may have built on the release.
$old->query($_) for split /;\n/, <<~'SQL';
	CREATE VIEW my_streams AS SELECT * FROM repl_streams NATURAL JOIN repl_stat_streams;
	CREATE VIEW my_tables AS SELECT * FROM repl_tables;
	CREATE VIEW my_log AS SELECT * FROM repl_conflicts;
	CREATE FUNCTION relax() RETURNS void RETURN repl_set_table('shared', log_conflicts => 'rows');
	REVOKE ALL ON FUNCTION repl_alter_stream FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION repl_alter_stream TO keeper;
	REVOKE SELECT ON repl_failed FROM PUBLIC
	SQL
my $BUILT = <<~'SQL';
	SELECT oid::regclass::text, relacl::text FROM pg_class WHERE relname ~ '^(my|repl)_'
	UNION ALL SELECT proname, proacl::text FROM pg_proc WHERE proname ~ '^(repl_|relax)'
	UNION ALL SELECT tgname, tgenabled::text FROM pg_trigger WHERE tgname <> 'move_state' ORDER BY 1, 2
	SQL
my $built = $old->query($BUILT);
my $records = feed_records();
my $lingering = Replapply::Session->new($old_node, 'target');
$lingering->query("SELECT repl_apply('', 'feed')");

install_new_files();

subtest 'between the installation and the update' => sub {
	like(error_of(sub { $_->query('ALTER EXTENSION replapply UPDATE') }),
		qr/still runs the library of replapply 0.1.*Reconnect/s,
		'the old library refuses the update') for $old, $preloading;
	$old->reconnect;
	is(error_of(\&write_at_both), '', 'applications write multiwriter tables');
	is(error_of(sub { $old->query('CREATE TABLE t (); ALTER TABLE t ADD c int; DROP TABLE t') }), '', 'DDL works');
	is_deeply(feed_records(), $records, 'the views work');

	my $failed = $old->query('SELECT min(id) FROM repl_failed');
	my @procedures = map { "CALL $_('peer')" } qw(repl_pull repl_wait repl_refresh_all);
	my @functions = map { "SELECT $_" } "repl_create_stream('other', owner => 'keeper')",
	  "repl_alter_stream('feed', owner => 'keeper')", "repl_apply('', 'feed')",
	  "repl_explain('')", "repl_insert('shared', '{}')", "repl_set_table('shared')",
	  "repl_reset_table('shared', 'feed')", "repl_set_position('feed', '1')",
	  "repl_compare('shared', 'shared')", "repl_discard('{$failed}')",
	  map { "$_('feed')" } qw(repl_retry repl_check repl_drop_stream repl_start repl_sync_sequences);
	like(error_of(sub { $old->query($_) }), qr/55000: .*ALTER EXTENSION replapply UPDATE/s, "$_ asks for the update")
	  for @procedures, @functions;
};

subtest 'the update' => sub {
	$old->query('ALTER EXTENSION replapply UPDATE');
	my %is_there = map { $_ => 1 } split /\n/, $old->query($BUILT);
	is_deeply([ grep { !$is_there{$_} } split /\n/, $built ], [], 'keeps grants, and what depends on us');

	# A view's new columns come last.
	my @updated = @{ feed_records() };
	is(scalar @updated, scalar @$records, 'keeps every record');
	like(shift @updated, qr/^\Q$_\E[,)]/, 'with its values') for map { s/\)$//r } @$records;
	state_has_moved($old);
	is(error_of(sub { $old->query("SELECT relax(), repl_alter_stream('feed', owner => 'keeper')") }), '', 'and old calls work');
	write_at_both();
	sites_agree('the worker goes on, with the new library');

	like(error_of(sub { $lingering->query(q{SELECT repl_apply('{"position": 99, "changes": []}', 'feed')}) }),
		qr/"stream_key" is not an index/, 'a session with the old library cannot apply');
	is(error_of(sub { $lingering->query('UPDATE shared SET sold = 5 WHERE id = 2') }), '', 'but can write');
	records_go_on($old, 'updated');
};

subtest 'a server that preloads the library' => sub {
	$preloading->disconnect;
	local $ENV{PATH} = "$ENV{RELEASED_BINDIR}:$ENV{PATH}";
	$preloading_node->restart;
	$preloading->reconnect;
	is(error_of(sub { $preloading->query("ALTER EXTENSION replapply UPDATE; SELECT repl_create_stream('s')") }),
		'', 'is updated after a restart');
};

$_->disconnect for $old, $new, $preloading, $lingering;
done_testing();
