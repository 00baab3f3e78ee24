# Who may point a stream at a source, run it, and read about it.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Stream qw(publish_items);
use Replapply::Test   qw(start_node source_and_target error_of tables_match);
use Test::More;

my $node = start_node('main');
my ($source, $target) = source_and_target($node);
publish_items($source, $target);
$target->query(
	'CREATE ROLE keeper; CREATE ROLE feeder; CREATE ROLE stranger;
	 CREATE ROLE watcher IN ROLE pg_monitor;
	 GRANT SET ON PARAMETER session_replication_role TO keeper');
my $stream = Replapply::Stream->new($source, $target, 'erp')->create(
	conninfo => $source->connstr . ' password=sesame',
	owner => 'keeper');
$target->query("SELECT repl_grant('erp', 'feeder')");

# Returns what the block returns, or its error.
sub as_role
{
	my ($role, $code) = @_;
	my $result;
	$target->query("SET SESSION AUTHORIZATION $role");
	my $error = error_of(sub { $result = $code->() });
	$target->query('RESET SESSION AUTHORIZATION');
	return $error || $result;
}

like($target->rows_of('repl_streams'), qr/sesame/, 'a superuser reads conninfo');
for my $role (qw(keeper feeder watcher stranger))
{
	unlike(as_role($role, sub { $target->rows_of('repl_streams') }),
		qr/sesame|ERROR/, "$role does not");
}
for my $role (qw(feeder watcher stranger))
{
	like(as_role($role, sub { $stream->$_ }),
		qr/42501: /, "$role may not $_") for qw(pull start stop catch_up drop);
}
like(as_role('keeper', sub { $stream->alter(%$_) }),
	qr/42501: .*superuser/, 'the owner may not set ' . join '', keys %$_)
  for { conninfo => $source->connstr }, { slot => 'other' };

$source->query("INSERT INTO items VALUES (1, 'first')");
as_role('keeper', sub { $stream->start });
$stream->shows(
	'last_error',
	qr/^42501: .*items/,
	"the worker has only the owner's rights");
$target->query(
	"INSERT INTO items VALUES (1, 'confidential'); GRANT ALL ON items TO keeper"
);
$stream->shows('last_error', qr/^23505: /, 'and gains what is granted');

like(as_role('keeper', sub { $stream->status('last_error') }),
	qr/confidential/, 'the owner reads the last error');
is( as_role($_, sub { $stream->status('state, last_error') }),
	'retrying|23505: <insufficient privilege>',
	"$_ reads only its SQLSTATE") for qw(feeder watcher);
is(as_role('stranger', sub { $stream->status('state') }),
	'', 'a stranger sees no stream');

$target->query('REVOKE SELECT ON items FROM keeper');
$stream->shows('last_error', qr/^(?!.*confidential)\w{5}: /s,
	'an error quotes no row that the owner may not read');

$target->query('GRANT SELECT ON items TO keeper');
as_role('keeper',
	sub { $stream->stop->alter(insert_exists => 'overwrite')->pull });
tables_match($source, $target, 'items', 'the owner may stop, alter and pull');

$_->disconnect for $source, $target;
done_testing();
