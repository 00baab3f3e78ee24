# Every form of dump carries everything to a cluster that has other OIDs.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils;
use Replapply::Records qw(create_roles fill_records records_of records_go_on);
use Replapply::Test    qw(start_node new_database error_of);
use Test::More;

my $old_node = start_node('old');
my $new_node = start_node('new');
my $directory = PostgreSQL::Test::Utils::tempdir();
my ($old, $admin) = map { new_database($_, 'target') } $old_node, $new_node;

# The first role has the same OID on both, and another name.
$old->query('CREATE ROLE departed');
$admin->query('CREATE ROLE newcomer; CREATE ROLE spacer');
create_roles($_) for $old, $admin;
is( $old->query("SELECT 'departed'::regrole::oid"),
	$admin->query("SELECT 'newcomer'::regrole::oid"),
	'two roles share an OID');
$old->query('CREATE EXTENSION replapply');
fill_records($old);

my %WAYS = (
	plain => [ ['--format=plain'], [qw(psql -X -v ON_ERROR_STOP=1 -f)] ],
	inserts => [ ['--column-inserts'], [qw(psql -X -v ON_ERROR_STOP=1 -1 -f)] ],
	custom => [ ['--format=custom'], [qw(pg_restore --single-transaction)] ],
	parallel =>
	  [ [qw(--format=directory --jobs=2)], [qw(pg_restore --jobs=2)] ]);

sub moved
{
	my ($name, $dump, $restore) = @_;
	my $copy = new_database($new_node, $name);
	command_ok(
		[ 'pg_dump', @$dump, '-f', "$directory/$name", '-d', $old->connstr ],
		"$name: dump");
	command_ok(
		[
			$restore->[0], '-d', $copy->connstr,
			@$restore[ 1 .. $#$restore ], "$directory/$name"
		],
		"$name: restore");
	return $copy;
}

for my $way (sort keys %WAYS)
{
	my $copy = moved($way, @{ $WAYS{$way} });
	is_deeply(records_of($copy), records_of($old), "$way: the views agree");
	records_go_on($copy, $way);
	$copy->disconnect;
}

$old->query(
	q{SELECT repl_grant('feed', 'departed'), repl_create_stream('orphan', owner => 'departed');
	  GRANT ALL ON stock TO departed;
	  SET ROLE departed;
	  SELECT repl_insert('stock', '{"id":3,"n":100}', 'feed');
	  RESET ROLE;
	  DROP OWNED BY departed; DROP ROLE departed});
my $copy = moved('after_drop_role', @{ $WAYS{custom} });
is( $copy->query(
		'SET ROLE newcomer; SELECT (SELECT count(*) FROM repl_streams), (SELECT count(*) FROM repl_failed); RESET ROLE'
	),
	'0|0',
	"a dropped role's streams and changes pass to nobody");
like(
	error_of(sub { $copy->query("SELECT repl_retry('feed')") }),
	qr/42501: .*HINT: .*repl_edit_failed/s,
	'its queued change has no rights');
is( $copy->query(
		q{ALTER TABLE stock DROP CONSTRAINT small;
		  SELECT FROM repl_alter_stream('orphan', owner => 'keeper');
		  SELECT FROM repl_failed, repl_edit_failed(id, change);
		  SELECT string_agg(outcome, ' ') FROM repl_retry('feed')}) =~ s/\A\s+//r,
	'applied applied',
	'until a superuser takes it over');

$_->disconnect for $old, $admin, $copy;
done_testing();
