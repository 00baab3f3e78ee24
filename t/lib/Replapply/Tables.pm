# Streams in databases of their own, for tests of the states of their tables.
package Replapply::Tables;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Replapply::Stream;
use Replapply::Test qw(new_database);

our @EXPORT_OK = qw(loaded_stream new_stream end_stream states reason findings);

my $count = 0;

# Returns a source, a target and a stream "erp". The set-up has SQL for "both",
# the "source" and the "target", the "publication"'s clauses, and "options".
sub new_stream
{
	my ($node, %set_up) = @_;
	$count++;
	my ($source, $target) =
	  map { new_database($node, "$_$count") } qw(source target);
	$target->query('CREATE EXTENSION replapply');
	$_->query($set_up{both} // 'SELECT') for $source, $target;
	$source->query($set_up{source} // 'SELECT');
	$target->query($set_up{target} // 'SELECT');
	$source->query(
		'CREATE PUBLICATION changes ' . ($set_up{publication} // 'FOR ALL TABLES'));
	return ($source, $target,
		Replapply::Stream->new($source, $target, 'erp')
		  ->create(%{ $set_up{options} // {} }));
}

sub loaded_stream
{
	my (@arguments) = @_;
	my ($source, $target, $stream) = new_stream(@arguments);
	$target->query("CALL repl_refresh_all('erp')");
	return ($source, $target, $stream->pull);
}

sub end_stream
{
	my ($source, $target, $stream) = @_;
	$stream->drop;
	$_->disconnect for $source, $target;
	return;
}

# The tables that are not following, as in "a:stale b:gone".
sub states
{
	my ($target) = @_;
	return $target->query(
		q{SELECT coalesce(string_agg(regexp_replace(source, '^public\.', '') || ':' || state,
									 ' ' ORDER BY source, state), '')
		  FROM repl_stream_tables WHERE state <> 'following'});
}

sub reason
{
	my ($target, $table) = @_;
	return $target->query(
		"SELECT reason FROM repl_stream_tables WHERE source = 'public.$table'");
}

sub findings
{
	my ($target) = @_;
	return $target->query(
		q{SELECT coalesce(string_agg(problem, E'\n'), '') FROM repl_check('erp')});
}

1;
