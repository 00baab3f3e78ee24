# Throw-away clusters that can decode, and the assertions that tests share.
package Replapply::Test;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use Replapply::Session;
use Test::More;

our @EXPORT_OK =
  qw(start_node start_old_node source_and_target new_database error_of tables_match);

# Starts a cluster with logical decoding, plus any lines for postgresql.conf.
sub start_node
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init(
		allows_streaming => 'logical',
		extra => [ '--encoding=UTF8', '--no-locale' ]);
	$node->append_conf('postgresql.conf', $_)
	  for (
		'autovacuum = off',
		'client_min_messages = warning',
		'log_statement = none',
		'max_connections = 30',
		'shared_buffers = 32MB',
		"timezone = 'UTC'",
		@settings);
	$node->append_conf('postgresql.conf',
		"output_plugin_libraries = 'pgoutput, test_decoding, wal2json'")
	  if lists_output_plugins($node);
	$node->start;
	return $node;
}

# Starts a cluster of the old server that scripts/test has staged as a source.
sub start_old_node
{
	my ($name) = @_;
	local $ENV{PATH} = "$ENV{OLD_SOURCE_BINDIR}:$ENV{PATH}";

	# Some old builds come without time zone files, and GMT needs none.
	return start_node($name, "timezone = 'GMT'");
}

# Only recent minor releases know the setting; the others would not start.
sub lists_output_plugins
{
	my ($node) = @_;

	# IPC::Run would remember the first server that it found in the PATH.
	open my $settings, '-|', $node->installed_command('postgres'), '--describe-config'
	  or die "could not run postgres: $!";
	my $count = grep { /^output_plugin_libraries\b/ } <$settings>;
	close $settings;
	return $count;
}

sub new_database
{
	my ($node, $name, @clauses) = @_;
	$node->safe_psql('postgres', "CREATE DATABASE $name @clauses");
	return Replapply::Session->new($node, $name);
}

# Returns sessions on two new databases. Only the target has the extension.
sub source_and_target
{
	my ($node) = @_;
	my ($source, $target) = map { new_database($node, $_) } qw(source target);
	$target->query('CREATE EXTENSION replapply');
	return ($source, $target);
}

# Runs a block, and returns what it died of, or '' if it did not.
sub error_of
{
	my ($code) = @_;
	return eval { $code->(); 1 } ? '' : $@;
}

# Passes if the table has the same rows on both sides, and has some.
sub tables_match
{
	my ($source, $target, $table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply(
		[ split /\n/, $target->rows_of($table) ],
		[ split /\n/, $source->rows_of($table) || 'the source has no rows' ],
		$name);
}

1;
