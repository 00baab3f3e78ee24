# Three servers write the same rows of multiwriter tables, in seeded histories,
# with links paused, batches delivered twice, skewed clocks and crashes.
#
# HISTORY_COUNT  default 30
# HISTORY_SEED   of the first history; default 1
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib", "$FindBin::RealBin/multiwriter";

use ConsumerLink;
use Ledger;
use Replapply::Sites qw(start_site_node open_site follow_site);
use Replapply::Test  qw(error_of);
use Test::More;

my $count = $ENV{HISTORY_COUNT} // 30;
my $first_seed = $ENV{HISTORY_SEED} // 1;
my $STEPS = 40;
my $KEYS = 3;
my $CRASH_EVERY = 10;
my @FIELDS = qw(id birth a b big n stamp);

# A history has keys of its own. The first of them starts with no version.
sub tables_sql
{
	my ($columns) = @_;
	my $last_seed = $first_seed + $count;
	return "CREATE TABLE plain ($columns);
		CREATE TABLE parted ($columns) PARTITION BY HASH (id);
		CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);"
	  . join ';', map {
		"ALTER TABLE $_ ALTER big SET STORAGE EXTERNAL;
		 INSERT INTO $_ (id, birth, n)
		 SELECT $KEYS * seed, 'initial', 100 FROM generate_series($first_seed, $last_seed) seed;
		 SELECT repl_enable_multiwriter('$_', '{n}')"
	  } qw(plain parted);
}

my @names = qw(east west north);
my @nodes = map { start_site_node($_) } @names;
my @sites = map {
	open_site(
		$nodes[$_],
		$names[$_],
		tables_sql(
			$_
			? 'id int PRIMARY KEY, birth text, a text, b text, big text, n int'
			: 'n int, big text, b text, a text, birth text, id int PRIMARY KEY'))
} 0 .. 2;
my ($east, $west, $north) = @sites;

# The workers run beside the writes; the other links move when they are told.
my @workers = (follow_site($east, $west), follow_site($west, $east));
my @consumers = (
	ConsumerLink->new($east, $north, 'pgoutput'),
	ConsumerLink->new($north, $east, 'wal2json2'),
	ConsumerLink->new($west, $north, 'test_decoding'),
	ConsumerLink->new($north, $west, 'wal2json1'));

my ($table, $base, $ledger, $serial);
my %done;

sub any_of
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub any_key { return $base + int rand $KEYS }
sub fresh   { return "'v" . ++$serial . q{'} }
sub toasted { return 'rpad(' . fresh() . q{, 3000, '.')} }

sub fields_sql
{
	my ($row) = @_;
	return "$row.id, $row.birth, $row.a, $row.b, rtrim($row.big, '.'), $row.n,
			split_part($row.repl_version, ' ', 2)";
}

sub parse_rows
{
	my ($text) = @_;
	my @values = split /[|\n]/, $text;
	my @rows;
	push @rows, { map { $_ => shift @values } @FIELDS } while @values;
	return @rows;
}

# Returns the rows, or none if the write met another and was undone.
sub try_write
{
	my ($site, $sql) = @_;
	my $text = '';
	my $error = error_of(sub { $text = $site->query($sql) });
	die $error if $error && $error !~ /ERROR:  (?:23505|40001|40P01)/;
	return parse_rows($text);
}

sub update
{
	my ($site, $assignments) = @_;
	return try_write($site,
			"UPDATE $table t SET $assignments FROM (SELECT * FROM $table WHERE id = "
		  . any_key()
		  . ' FOR UPDATE) o WHERE t.id = o.id RETURNING '
		  . join(', ', fields_sql('o'), fields_sql('t')));
}

sub insert
{
	my ($site, $birth, $clause) = @_;
	my $values = join ', ', any_key(), $birth, fresh(), 'NULL', toasted(), 100;
	return try_write($site,
		"INSERT INTO $table AS t (id, birth, a, b, big, n) VALUES ($values) $clause RETURNING "
		  . fields_sql('t'));
}

sub edit
{
	my ($site, $assignments) = @_;
	my @rows = update($site, $assignments) or return 0;
	$ledger->edited(@rows);
	return 1;
}

# Each returns whether it wrote a row.
my %WRITES = (
	insert => sub {
		my ($row) = insert(shift, fresh(), '') or return 0;
		$ledger->born($row);
		return 1;
	},
	upsert => sub {
		my $birth = fresh();
		my ($row) = insert(shift, $birth,
			'ON CONFLICT (id) DO UPDATE SET n = t.n + 7, repl_version = excluded.repl_version'
		) or return 0;
		"'$row->{birth}'" eq $birth
		  ? $ledger->born($row)
		  : $ledger->edited({ %$row, n => $row->{n} - 7 }, $row);
		return 1;
	},
	column => sub { edit(shift, any_of(qw(a b)) . ' = ' . fresh()) },
	toast => sub { edit(shift, 'big = ' . toasted()) },
	delta => sub { edit(shift, 'n = t.n + ' . (int(rand 19) - 9)) },
	both => sub { edit(shift, 'n = t.n - 1, a = ' . fresh()) },
	key => sub {
		my $key = any_key();
		my ($old, $new) = update(shift,
				"id = $key, birth = CASE t.id WHEN $key THEN t.birth ELSE "
			  . fresh()
			  . ' END');
		return 0 if !$old || $old->{id} == $key;
		$ledger->died($old);
		$ledger->born($new);
		return 1;
	},
	delete => sub {
		my ($row) = try_write(shift,
				"DELETE FROM $table t WHERE id = "
			  . any_key()
			  . ' RETURNING '
			  . fields_sql('t'))
		  or return 0;
		$ledger->died($row);
		return 1;
	});
my @WRITE_MIX = (sort(keys %WRITES), qw(column column delta));

sub skew_clock
{
	my ($site) = @_;
	$site->query('SET replapply.clock_offset = '
		  . any_of(0, 0, 5, -5, 2000, -2000, 3_600_000, -3_600_000));
	return;
}

sub crash
{
	my ($index) = @_;
	$nodes[$index]->stop('immediate');
	$nodes[$index]->start;
	$sites[$index]->reconnect;
	return skew_clock($sites[$index]);
}

sub step
{
	my $choice = rand;
	return any_of(@consumers)->pull if $choice < 0.2;
	return any_of(@consumers)->repeat(rand) if $choice < 0.25;
	return any_of(@workers)->start if $choice < 0.29;
	return any_of(@workers)->stop if $choice < 0.33;
	my $write = any_of(@WRITE_MIX);
	$done{$write} += $WRITES{$write}->(any_of(@sites));
	return;
}

sub final_rows
{
	my ($site) = @_;
	return $site->query('SELECT '
		  . fields_sql('t')
		  . " FROM $table t WHERE id BETWEEN $base AND $base + $KEYS - 1 ORDER BY id"
	);
}

sub whole_state
{
	my ($site, $from) = @_;
	return $site->query(
		"SELECT id, birth, a, b, md5(big), n, repl_version FROM $table WHERE id >= $from ORDER BY id;
		 SELECT DISTINCT ON (key) key, version FROM repl_tombstones, repl_show_version(version)
		 WHERE relation = '$table'::regclass AND (key ->> 'id')::int >= $from
		 ORDER BY key, written_at DESC NULLS LAST, site COLLATE \"C\" DESC");
}

# Returns what is wrong at its end.
sub play
{
	my ($seed) = @_;
	srand $seed;
	($table, $base, $ledger) =
	  (any_of(qw(plain parted)), $KEYS * $seed, Ledger->new);
	$ledger->born(parse_rows(final_rows($east) =~ s/NULL$/-/r));
	skew_clock($_) for @sites;

	my $crash_at = $seed % $CRASH_EVERY ? 0 : 1 + int rand $STEPS;
	for my $step (1 .. $STEPS)
	{
		crash(int rand @sites) if $step == $crash_at;
		step();
	}
	$_->pull for @consumers;
	$_->stop->pull for @workers;

	my @states = map { whole_state($_, $base) } @sites;
	return join "\n", 'the sites differ:', map { "\n$_" } @states
	  if grep { $_ ne $states[0] } @states;
	return $ledger->faults(parse_rows(final_rows($east)));
}

my $failed = 0;
for my $seed ($first_seed .. $first_seed + $count - 1)
{
	my @faults = play($seed) or next;
	diag "HISTORY_SEED=$seed: $_" for @faults;
	last if ++$failed == 5;
}
note "$count histories; writes: ", join ', ',
  map { "$done{$_} $_" } sort keys %done;
is($failed, 0,
	'the sites end equal, with no edit lost and with exact totals');

for my $name (qw(plain parted))
{
	$table = $name;
	is(whole_state($_, 0), whole_state($east, 0), "nothing changed later in $name")
	  for $west, $north;
}
is_deeply([ grep { !$done{$_} } sort keys %WRITES ],
	[], 'every kind of write was made');
my %met = map { $_ => 1 } map {
	split /\n/,
	  $_->query(q{SELECT DISTINCT conflict || ':' || resolution FROM repl_conflicts})
} @sites;
ok($met{$_}, "the races included $_") for qw(
  insert_exists:overwrite insert_exists:skip update_differs:merge
  update_differs:skip update_missing:skip delete_differs:delete
  delete_differs:skip delete_missing:skip);

done_testing();
