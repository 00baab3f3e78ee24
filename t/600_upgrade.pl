# Every released version, once updated, equals a fresh install and has kept its
# rows. Throw-away versions show that the comparison finds what a script omits.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Test qw(start_node);
use Test::More;

my $FILES = "$FindBin::RealBin/upgrade";

my $node = start_node('main');
my $current = $node->safe_psql('postgres',
	"SELECT default_version FROM pg_available_extensions WHERE name = 'replapply'");
my $scripts = $node->safe_psql('postgres',
	"SELECT setting || '/extension' FROM pg_config WHERE name = 'SHAREDIR'");
my ($databases, @added_scripts) = (0);

END { unlink @added_scripts }

sub add_script
{
	my ($versions, $sql) = @_;
	my $file = "$scripts/replapply--$versions.sql";

	die "$file exists already" if -e $file;
	push @added_scripts, $file;
	append_to_file($file, $sql);
}

sub lines_of
{
	my ($database, $sql) = @_;
	return split /\n/, $node->safe_psql($database, $sql);
}

# Returns a new database with that version, in a schema that needs quoting.
sub install
{
	my ($version) = @_;
	my $database = 'install_' . ++$databases;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database,
		qq{CREATE SCHEMA "Our schema";
		   CREATE EXTENSION replapply SCHEMA "Our schema" VERSION '$version'});
	return $database;
}

sub description_of
{
	my ($database) = @_;
	return [ lines_of($database, slurp_file("$FILES/describe.sql")) ];
}

sub stored_values
{
	my ($database) = @_;
	my @queries = lines_of($database, <<~'SQL');
		SELECT format($$SELECT format('value %%s.%%s: %%s', %L, e.key, e.value)
		                FROM %1$s t, jsonb_each(to_jsonb(t)) e;$$, oid::regclass)
		FROM pg_class WHERE relnamespace = 'replapply'::regnamespace AND relkind = 'r'
		SQL
	return [ lines_of($database, "@queries SELECT format('value of %s: %s',
		sequencename, last_value) FROM pg_sequences") ];
}

sub only_in
{
	my ($these, $those) = @_;
	my %is_shared = map { $_ => 1 } @$those;
	return grep { !$is_shared{$_} } @$these;
}

# Installs and fills one version, updates it, and returns what is then amiss.
sub faults_of_update
{
	my ($from, $to, $fresh) = @_;
	my $database = install($from);

	$node->safe_psql($database, slurp_file("$FILES/fill.sql"));
	my $stored = stored_values($database);
	$node->safe_psql($database, "ALTER EXTENSION replapply UPDATE TO '$to'");
	my $updated = description_of($database);

	return join '',
	  (map { "missing $_\n" } only_in($fresh, $updated)),
	  (map { "extra $_\n" } only_in($updated, $fresh)),
	  (map { "lost $_\n" } only_in($stored, stored_values($database)));
}

my $fresh = description_of(install($current));

# A release goes in under an alias, so that the current version's is checked
# too: its SQL must not change once it is out.
for my $file (glob "'$FILES/replapply--*.sql'")
{
	my ($version) = $file =~ /--([^\/]*)\.sql$/;

	add_script("released_$version", slurp_file($file));
	add_script("released_$version--$version", '');
	is(faults_of_update("released_$version", $current, $fresh),
		'', "release $version, updated, equals a fresh $current");
}

is_deeply(
	[
		grep { !-e "$FILES/replapply--$_.sql" }
		map { /--([^\/]*)--/ } glob 'src/install/upgrades/*.sql'
	],
	[],
	'every upgrade script starts from a release that is tested');

# The throw-away versions are the current one with more objects. Each step from
# the older to the newer changes one kind of fact.
my $older = slurp_file("$scripts/replapply--$current.sql") . <<'SQL';
CREATE TABLE replapply.trial (id int, note text);
CREATE VIEW trial_view AS SELECT id FROM replapply.trial;
CREATE FUNCTION trial_body() RETURNS int RETURN 1;
CREATE FUNCTION trial_default(n int DEFAULT 1) RETURNS int RETURN n;
CREATE FUNCTION trial_member() RETURNS int RETURN 1;
CREATE FUNCTION trial_obsolete() RETURNS int RETURN 1;
SQL
my @steps = (
	[ 'ALTER EXTENSION replapply DROP FUNCTION trial_member', 'extra member' ],
	[ 'DROP FUNCTION trial_obsolete', 'extra function' ],
	[
		'CREATE OR REPLACE FUNCTION trial_body() RETURNS int RETURN 2',
		'missing function'
	],
	[
		'CREATE OR REPLACE FUNCTION trial_default(n int DEFAULT 2) RETURNS int RETURN n',
		'missing function'
	],
	[
		'CREATE OR REPLACE VIEW trial_view AS SELECT id FROM replapply.trial WHERE id > 0',
		'missing view'
	],
	[ 'ALTER TABLE replapply.trial ADD added int', 'missing column' ],
	[ 'ALTER TABLE replapply.trial ADD CHECK (id > 0)', 'missing constraint' ],
	[ 'ALTER TABLE replapply.trial REPLICA IDENTITY FULL', 'missing relation' ],
	[ 'CREATE INDEX ON replapply.trial (id)', 'missing index' ],
	[
		'CREATE TRIGGER trial BEFORE UPDATE ON replapply.trial FOR EACH ROW
		 EXECUTE FUNCTION suppress_redundant_updates_trigger()',
		'missing trigger'
	],
	[ 'GRANT SELECT ON trial_view TO pg_monitor', 'missing privileges' ],
	[ 'REVOKE ALL ON FUNCTION trial_body FROM PUBLIC', 'missing privileges' ],
	[
		"SELECT pg_extension_config_dump('replapply.trial', '')",
		'missing dump configuration'
	]);

sub script_of
{
	my @chosen = @_;
	return join '', map { "$_->[0];\n" } @chosen;
}

add_script('newer', $older . script_of(@steps));
my $newer = description_of(install('newer'));

sub faults_of_script
{
	my ($sql) = @_;
	my $version = "older_$databases";

	add_script($version, $older);
	add_script("$version--newer", $sql);
	return faults_of_update($version, 'newer', $newer);
}

is(faults_of_script(script_of(@steps)), '', 'a complete script passes');

for my $omitted (@steps)
{
	my ($sql, $fault) = @$omitted;
	like(
		faults_of_script(script_of(grep { $_ != $omitted } @steps)),
		qr/^$fault .*trial/m,
		'a script fails without ' . ($sql =~ s/\s+/ /gr));
}

like(
	faults_of_script(script_of(@steps) . 'DELETE FROM replapply.bookmark;'),
	qr/^lost value replapply\.bookmark\.position/m,
	'a script that loses a row fails');
like(
	faults_of_script(
		script_of(@steps) . 'ALTER SEQUENCE replapply.conflict_id_seq RESTART;'),
	qr/^lost value of conflict_id_seq/m,
	'a script that rewinds a sequence fails');

done_testing();
