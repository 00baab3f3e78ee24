# Runs the SQL examples of the README and of docs/, each page in one psql
# session on a new database. For examples with two servers, psql variables hold
# the connection strings of that database and of one on a second server.
#
# A "text" block right after an "sql" block shows how its output ends. An
# example may raise only the errors and warnings that it shows.

use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Replapply::Test qw(start_node);
use Test::More;

my $END_OF_EXAMPLE = '<end of example>';

sub examples_of
{
	my ($page) = @_;
	my $markdown = slurp_file($page);
	my @examples;

	while ($markdown =~ /^```sql\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?/msg)
	{
		my ($sql, $shown, $start) = ($1, $2, $-[0]);
		my $line = 1 + (substr($markdown, 0, $start) =~ tr/\n//);
		push @examples, { sql => $sql, shown => $shown, name => "$page:$line" };
	}
	return @examples;
}

# Returns what each example printed, with its errors in their places.
sub run_examples
{
	my ($here, $there, @examples) = @_;
	my @variables = map { "--set=$_" } "target=$here", "north=$here",
	  "source=$there", "south=$there";
	my $script = join '', map { "$_->{sql}\\echo $END_OF_EXAMPLE\n" } @examples;
	my $output;

	IPC::Run::run(
		[ 'psql', '-Xq', '-P', 'footer=off', @variables, '-d', $here ],
		'<', \$script, '>&', \$output);
	return split /^\Q$END_OF_EXAMPLE\E\n/m, $output, -1;
}

sub significant_lines
{
	my ($text) = @_;
	return grep { length } map { s/\s+$//r } split /\n/, $text // '';
}

sub check_example
{
	my ($example, $output) = @_;
	my @shown = significant_lines($example->{shown});
	my @hidden = significant_lines($output // 'ERROR: psql ended early');
	my @ending = splice @hidden, @hidden > @shown ? @hidden - @shown : 0;
	my @complaints = grep { /\b(?:error|warning|fatal):|^invalid command/i } @hidden;

	is(join("\n", @complaints, @ending), join("\n", @shown), $example->{name})
	  or diag("The whole output:\n$output");
}

sub check_links
{
	my ($page) = @_;
	my $directory = $page =~ s{[^/]*$}{}r;
	my @files = slurp_file($page) =~ /\]\(([^):#]+)[)#]/g;

	is_deeply([ grep { !-e "$directory$_" } @files ], [], "links of $page");
}

my @nodes = map { start_node($_) } qw(here there);

for my $page ('README.md', glob 'docs/*.md')
{
	my $database = $page =~ s/\W/_/gr;
	my @examples = examples_of($page);

	$_->safe_psql('postgres', qq{CREATE DATABASE "$database"}) for @nodes;
	my @outputs =
	  run_examples((map { $_->connstr . " dbname=$database" } @nodes), @examples);
	check_example($_, shift @outputs) for @examples;
	check_links($page);
}

done_testing();
