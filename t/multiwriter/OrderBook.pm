# Random writes at members, what they returned, and the rows that may come of them.
#
# Each site adds its own power of a million to one delta column, so the total shows
# how many of its additions have counted.
package OrderBook;

use strict;
use warnings FATAL => 'all';

use List::Util      qw(max);
use Replapply::Test qw(error_of);

my @FIELDS = qw(id birth status low tags address);
my $RETURNING = "id, birth, status, low, array_to_string(tags, ' '), street || '/' || city";
my $EMAILS = 3;

sub tables_sql
{
	return q{
		CREATE TYPE status AS ENUM ('1', '2', '3', '4', '5', '6', '7', '8', '9');
		CREATE TABLE orders (id bigserial PRIMARY KEY, birth text, email text UNIQUE,
			status status, low int, tags int[], street text, city text);
		CREATE TABLE tally (id int PRIMARY KEY, n numeric)};
}

sub enabling_sql
{
	return q{
		INSERT INTO tally VALUES (1, 0);
		SELECT repl_enable_multiwriter('tally', '{n}');
		SELECT repl_enable_multiwriter('orders', column_groups => '[["street", "city"]]',
			merge => '{"status": "max", "low": "min", "tags": "union"}')};
}

sub new
{
	my ($class, @sites) = @_;
	return bless {
		unit => { map { $sites[$_]{name} => '1' . '000000' x $_ } 0 .. $#sites },
		added => { map { $_->{name} => 0 } @sites },
		born => {},
		serial => 0
	}, $class;
}

# A history starts with no order.
sub begin
{
	my ($self, $seed, $site) = @_;
	$site->query('DELETE FROM orders');
	@$self{qw(seed writes doubtful)} = ($seed, [], '');
	return;
}

sub rows_of
{
	my ($text) = @_;
	my @values = split /[|\n]/, $text;
	my @rows;
	push @rows, { map { $_ => shift @values } @FIELDS } while @values;
	return @rows;
}

# Returns undef if the write met another, or a site that is parting or has parted.
sub attempt
{
	my ($site, $sql) = @_;
	my $text;
	my $error = error_of(sub { $text = $site->query($sql) });

	# What it has written since would count if it came back with its rows.
	if ($error =~ /WARNING:.*this site has been parted/)
	{
		$site->{is_outdated} = 1;
		return;
	}
	die "$error\n" if $error && $error !~ /ERROR:  (?:40001|40P01|23505.*email|55000.*site is parting)/s;
	return $text;
}

sub write_at
{
	my ($self, $site) = @_;
	my $n = ++$self->{serial};
	my $email = "'shared $self->{seed} " . int(rand $EMAILS) . q{'};
	my $row = "id = (SELECT id FROM orders WHERE birth LIKE '$self->{seed} %' ORDER BY md5(birth || $n) LIMIT 1)";
	my $choice = rand;

	if ($choice < 0.25)
	{
		$self->{added}{ $site->{name} }++
		  if defined attempt($site, "UPDATE tally SET n = n + $self->{unit}{$site->{name}}");
		return;
	}
	my @edits = (
		"status = greatest(status, '${\(1 + int rand 9)}')", "low = least(low, ${\int rand 100})",
		"tags = $n || tags", "street = 's$n'", "city = 'c$n'", "email = $email");
	my $sql =
		$choice < 0.45 ? "INSERT INTO orders VALUES (DEFAULT, '$self->{seed} $n', ${\($n % 3 ? 'NULL' : $email)}, '1', 100, '{$n}', 's', 'c')"
	  : $choice < 0.5 ? "DELETE FROM orders WHERE $row"
	  :                 "UPDATE orders SET $edits[rand @edits] WHERE $row";
	my ($written) = rows_of(attempt($site, "$sql RETURNING $RETURNING") // '') or return;

	@$written{qw(op site is_sure)} = (substr($sql, 0, 6), $site->{name}, $site->{name} ne $self->{doubtful});
	push @{ $self->{writes} }, $written;
	return;
}

sub correct_clashes
{
	my ($self, @sites) = @_;
	attempt($_, "UPDATE orders SET email = NULL WHERE email IS NOT NULL") for @sites;
	return;
}

# None of the site's writes in this history is sure to survive.
sub may_lose_from_now
{
	my ($self, $site) = @_;
	$self->{doubtful} = $site->{name};
	$_->{is_sure} = 0 for grep { $_->{site} eq $site->{name} } @{ $self->{writes} };
	return;
}

sub additions_seen
{
	my ($self, $name, $site) = @_;
	return $site->query("SELECT div(n, $self->{unit}{$name}) % 1000000 FROM tally");
}

# Whatever one survivor has of a lost site's additions must stay in the total.
sub note_survivors
{
	my ($self, $lost, @survivors) = @_;
	$self->{at_least} = max map { $self->additions_seen($lost->{name}, $_) } @survivors;
	return;
}

sub total_faults
{
	my ($self, $site) = @_;
	my @faults;

	for my $name (sort keys %{ $self->{added} })
	{
		my $seen = $self->additions_seen($name, $site);
		my $added = $self->{added}{$name};
		my $at_least = $name eq $self->{doubtful} ? $self->{at_least} : $added;

		push @faults, "$seen additions of $name count, not $at_least to $added"
		  if $seen < $at_least || $seen > $added;
		$self->{added}{$name} = $seen;
	}
	return @faults;
}

sub row_faults
{
	my ($row, @writes) = @_;
	my @sure = grep { $_->{is_sure} } @writes;
	my %tags = map { $_ => 1 } split / /, $row->{tags};
	my @faults;

	push @faults, 'was deleted' if grep { $_->{op} eq 'DELETE' } @sure;
	push @faults, 'has a lower status' if grep { $_->{status} > $row->{status} } @sure;
	push @faults, 'has a higher low' if grep { $_->{low} < $row->{low} } @sure;
	push @faults, 'lacks a tag' if grep { !$tags{$_} } map { split / /, $_->{tags} } @sure;
	for my $field (qw(status low address))
	{
		push @faults, "has a $field that no site had"
		  unless grep { $_->{$field} eq $row->{$field} } @writes;
	}
	return map { "order $row->{id} $_" } @faults;
}

# Returns what is wrong with the members' rows.
sub faults
{
	my ($self, $first, @others) = @_;
	my @faults = $self->total_faults($first);
	my %final = map { $_->{birth} => $_ } rows_of($first->query("SELECT $RETURNING FROM orders"));

	for my $table (qw(orders tally))
	{
		push @faults, map { "$table differs at $_->{name}:\n" . $_->rows_of($table) . "\n\n" . $first->rows_of($table) }
		  grep { $_->rows_of($table) ne $first->rows_of($table) } @others;
	}
	for my $insert (grep { $_->{op} eq 'INSERT' } @{ $self->{writes} })
	{
		my $row = delete $final{ $insert->{birth} };
		my @writes = grep { $_->{birth} eq $insert->{birth} } @{ $self->{writes} };
		my $is_sure = $insert->{is_sure};

		push @faults, "key $insert->{id} was drawn twice" if $self->{born}{ $insert->{id} };
		push @faults, row_faults($row, @writes) if $row;
		push @faults, "order $insert->{id} is gone"
		  if $is_sure && !$row && !grep { $_->{op} eq 'DELETE' } @writes;

		# Nothing can tell of a key that was lost with its site.
		$self->{born}{ $insert->{id} } = 1 if $row || $is_sure;
	}
	return @faults;
}

1;
