# The owner of a table at the source gains no rights at the target.

use strict;
use warnings FATAL => 'all';

use Replapply::Schemas qw(replicate mirrors last_change);
use Replapply::Stream;
use Replapply::Test qw(start_node error_of);
use Test::More;

my @nodes = (start_node('source'), start_node('target'));
$nodes[1]->safe_psql('postgres', 'CREATE ROLE keeper; CREATE ROLE clerk');

# On both sides. It leaves a trace, though it claims to be immutable.
my $TRACER = q{
	CREATE SEQUENCE calls; GRANT ALL ON calls TO PUBLIC;
	CREATE FUNCTION traced(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
	AS $$ BEGIN PERFORM nextval('public.calls'); RETURN $1; END $$;
	CREATE OPERATOR @@@ (function = traced, rightarg = int);};

my ($source, $target, $stream) = replicate(@nodes,
	"$TRACER CREATE TABLE items (id int PRIMARY KEY, a int, note text); INSERT INTO items VALUES (1, 1)", on_drop => 'apply');
$target->query($TRACER);
$stream->pull;

# The source does something, and takes it back.
sub is_blocked
{
	my ($name, $sql, $undo, $reason) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$source->query($sql);
	like(error_of(sub { $stream->pull }), qr/is blocked.*$reason/s, "$name is blocked");
	$source->query($undo);
	return is(error_of(sub { $stream->pull }), '', 'until it is undone');
}

for my $default (
	[ 'traced(1)', 'function public.traced' ],
	[ '@@@ 1', 'function public.traced' ],
	[ q{nextval('calls')}, 'function nextval' ],
	[ q{set_config('role', 'none', false)}, 'function set_config' ],
	[ q{pg_read_file('PG_VERSION')}, 'function pg_read_file' ],
	[ q{query_to_xml('SELECT public.traced(1)', true, true, '')}, 'function query_to_xml' ],
	[ q{CASE WHEN now() > '2000-01-01' THEN '' ELSE current_setting('data_directory') END}, 'function current_setting' ],
	[ 'current_user', 'the name of the current role' ])
{
	is_blocked("the default $default->[0]", "ALTER TABLE items ALTER note SET DEFAULT $default->[0]",
		'ALTER TABLE items ALTER note DROP DEFAULT', $default->[1]);
}
is_blocked('a check', 'ALTER TABLE items ADD CONSTRAINT c CHECK (traced(a) > 0)', 'ALTER TABLE items DROP CONSTRAINT c', 'traced');
is_blocked("an index's expression", 'CREATE INDEX i ON items (traced(a))', 'DROP INDEX i', 'traced');
is_blocked("an index's predicate", 'CREATE INDEX i ON items (a) WHERE traced(a) > 0', 'DROP INDEX i', 'traced');
is_blocked('an exclusion', 'ALTER TABLE items ADD CONSTRAINT c EXCLUDE (traced(a) WITH =)', 'ALTER TABLE items DROP CONSTRAINT c', 'traced');
is_blocked('a generated column', 'ALTER TABLE items ADD g int GENERATED ALWAYS AS (traced(a)) STORED', 'ALTER TABLE items DROP g', 'traced');
is_blocked('a new table', 'CREATE TABLE t (id int PRIMARY KEY CHECK (traced(id) > 0)); INSERT INTO t VALUES (1)', 'DROP TABLE t', 'traced');
is_blocked('a partition key',
	'CREATE TABLE t (id int) PARTITION BY LIST (traced(id)); CREATE TABLE p PARTITION OF t DEFAULT', 'DROP TABLE t', 'traced');

$target->query('CREATE TABLE secrets (id int PRIMARY KEY, a int, note text); INSERT INTO secrets VALUES (7, 7)');
is_blocked('a table that is created with the name of one here',
	'CREATE TABLE secrets (id int PRIMARY KEY, a int, note text); INSERT INTO secrets VALUES (1, 1); TRUNCATE secrets',
	'DROP TABLE secrets', 'is here already');
is_blocked('a table that is given that name', 'ALTER TABLE items RENAME TO secrets; INSERT INTO secrets VALUES (2, 2)',
	'ALTER TABLE secrets RENAME TO items', 'already');
is($target->query('TABLE secrets'), '7|7|NULL', 'the table here is untouched');

$target->query('CREATE SCHEMA vault');
is_blocked('a table where table_owner may not create',
	'CREATE SCHEMA vault; CREATE TABLE vault.t (id int PRIMARY KEY)', 'DROP TABLE vault.t', 'permission denied for schema vault');
is_blocked("a schema that would be first in a role's search path",
	'CREATE SCHEMA clerk; CREATE TABLE clerk.t (id int PRIMARY KEY)', 'DROP TABLE clerk.t', 'a role has that name');

my $odd = q{"x""; SELECT traced(1); --'\"};
$source->query(
	qq{CREATE TYPE $odd AS ENUM ('''); SELECT traced(1); --\\');
	   ALTER TABLE items ADD $odd $odd DEFAULT '''); SELECT traced(1); --\\', ADD CONSTRAINT $odd CHECK (note <> '\\''); SELECT traced(1); --')});
$target->query('SET standard_conforming_strings = off');
$stream->pull;
$target->query('RESET standard_conforming_strings; DROP TABLE secrets');
mirrors($source, $target, 'names and values stay text');
is($target->query('SELECT is_called FROM calls'), 'f', 'none of all that has run any code');

$target->query('ALTER TABLE items OWNER TO CURRENT_USER');
$source->query('ALTER TABLE items ADD b int');
like(error_of(sub { $stream->pull }), qr/Hand it over with: ALTER TABLE public.items OWNER TO keeper;/, "a superuser's table is not altered");
$target->query(
	q{ALTER TABLE items OWNER TO clerk; CREATE TABLE ddl (who name); GRANT INSERT ON ddl TO PUBLIC;
	  CREATE FUNCTION note_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.ddl VALUES (current_user); END';
	  CREATE EVENT TRIGGER note_ddl ON ddl_command_end EXECUTE FUNCTION note_ddl()});
$source->query('ALTER TABLE items ADD CHECK (a > 0)');
$stream->pull;
is($target->query('SELECT DISTINCT who FROM ddl'), 'clerk', "another's is, as its owner");

$target->query(q{SELECT repl_create_stream('other'); SELECT repl_apply('{"op": "delete", "table": "items", "old": {"id": 2}}', 'other')});
is_blocked('a change to a table that several streams write', 'ALTER TABLE items ADD c int', 'ALTER TABLE items DROP c', 'more writers');

for my $case (
	[ q{repl_create_stream('x', schema_changes => 'apply')}, qr/table_owner/ ],
	[ q{repl_alter_stream('s', table_owner => current_user::regrole)}, qr/superuser/ ],
	[ q{repl_alter_stream('s', two_way => true)}, qr/two-way/ ],
	[ q{repl_alter_stream('s', reset => '{table_owner}')}, qr/table_owner/ ])
{
	like(error_of(sub { $target->query("SELECT $case->[0]") }), $case->[1], "$case->[0] is refused");
}
$target->query(q{SELECT repl_alter_stream('other', owner => 'clerk'); GRANT keeper TO clerk; SET ROLE clerk});
like(error_of(sub { $target->query(q{SELECT repl_alter_stream('other', table_owner => 'keeper')}) }),
	qr/superuser/, 'only a superuser names a table_owner');

$_->disconnect for $source, $target;
done_testing();
