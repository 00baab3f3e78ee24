# Sites join, part, get lost and are restored, in seeded histories.  Each has one
# such change, under writes at the other sites, and a crash in the middle of it.
#
# HISTORY_COUNT  default 12
# HISTORY_SEED   of the first history; default 1
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib", "$FindBin::RealBin/multiwriter";

use IPC::Run;
use List::Util qw(min);
use OrderBook;
use Replapply::Member;
use Replapply::Test qw(error_of);
use Test::More;
use Time::HiRes qw(time usleep);

my $count = $ENV{HISTORY_COUNT} // 12;
my $first_seed = $ENV{HISTORY_SEED} // 1;
my $CLASH_EVERY = 3;
my $PURGE_EVERY = 5;
my $MAX_CALLS = 8;

my @sites = map { Replapply::Member->start($_, OrderBook::tables_sql()) } qw(east north south west);
my $book = OrderBook->new(@sites);
my @members = ($sites[0]->join_via);
my (%seconds_for, %done);

$sites[0]->query(OrderBook::enabling_sql());
push @members, $_->join_via($sites[0]) for @sites[ 1, 2 ];

sub any_of
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub all_but
{
	my ($site, @all) = @_;
	return grep { $_ != $site } @all;
}

sub write_some
{
	$book->write_at(any_of(@members)) for 1 .. 8;
	return;
}

# Makes a call while others write.  Given a moment, it then crashes one of the victims.
sub call_under_traffic
{
	my ($caller, $sql, $writers, $moment, @victims) = @_;
	my $said = '';
	my $call = IPC::Run::start([ 'psql', '-Xq', '-vVERBOSITY=verbose', '-c', $sql, $caller->connstr ], '>&' => \$said);
	my $began = time;

	while ($call->pumpable)
	{
		if (defined $moment && time - $began >= $moment)
		{
			any_of(@victims)->halt->resume;
			$done{crash}++;
			undef $moment;
		}
		$book->write_at(any_of(@$writers));
		usleep 25_000;
		$call->pump_nb;
	}
	return ($call->finish, $said, time - $began);
}

# Repeats a call until it succeeds.  Only a crash or a clash may make it fail.
sub see_through
{
	my ($kind, $caller, $sql, $writers, @victims) = @_;
	my $moment = rand($seconds_for{$kind} // 0.3);

	for my $calls (1 .. $MAX_CALLS)
	{
		my ($succeeded, $said, $seconds) = call_under_traffic($caller, $sql, $writers, $moment, @victims);

		die "$sql: $said\n" if $succeeded && $calls > 1 && $said =~ /WARNING/;
		$seconds_for{$kind} = min($seconds, 1.5) if $succeeded && $calls > 1;
		$done{"repeated $kind"}++ if $succeeded && $calls > 1;
		return if $succeeded;
		if ($said =~ /has queued changes/)
		{
			$done{clash}++;
			$book->correct_clashes(@$writers);
		}
		elsif ($calls > 1)
		{
			die "$sql: $said\n";
		}
		undef $moment;
	}
	die "$sql keeps failing\n";
}

# Lets a site's last changes reach only some of the others.
sub cut_off
{
	my ($site) = @_;
	any_of(all_but($site, @members))->query("SELECT repl_stop('$site->{name}')");
	$book->write_at($site) for 1 .. 6;
	usleep rand 30_000;
	return;
}

# Gives two sites the same email before either hears of the other's.
sub clash
{
	my $one = any_of(@members);
	my @pair = ($one, any_of(all_but($one, @members)));
	$pair[$_]->query("SELECT repl_stop('$pair[1 - $_]{name}')") for 0, 1;
	$_->query("INSERT INTO orders (email) VALUES ('clash')") for @pair;
	$pair[$_]->query("SELECT repl_start('$pair[1 - $_]{name}')") for 0, 1;
	return;
}

my %CHANGES = (
	join => sub {
		my $site = any_of(grep { my $one = $_; !grep { $_ == $one } @members } @sites);
		$site->reset_to(OrderBook::tables_sql()) if delete $site->{is_outdated};
		see_through('join', $site, $site->join_sql(any_of(@members)), \@members, $site, @members);
		push @members, $site;
	},
	part => sub {
		my $site = any_of(@members);
		see_through('part', any_of(@members), "CALL repl_part('$site->{name}')", \@members, @members);
		@members = all_but($site, @members);
		die "$site->{name} has kept " . $site->plumbing . "\n" if $site->plumbing ne '0|0|0';
	},
	lose => sub {
		my $site = any_of(@members);
		$book->may_lose_from_now($site);
		cut_off($site);
		@members = all_but($site->halt, @members);
		$book->note_survivors($site, @members);
		see_through('lose', any_of(@members), "CALL repl_part('$site->{name}', force => true)", \@members, @members);
		$site->resume->{is_outdated} = 1;
	},
	restore => sub {
		my $site = any_of(@members);
		my @others = all_but($site, @members);
		$book->may_lose_from_now($site);
		$site->back_up(any_of(qw(copy base dump)));
		write_some();
		cut_off($site);
		$book->note_survivors($site->restore, @members);
		see_through('restore', $site, 'CALL repl_rejoin()', \@others, @members);
	});

sub settle
{
	for (1 .. $MAX_CALLS)
	{
		my $error = error_of(sub { any_of(@members)->wait_all }) or return;
		die "$error\n" if $error !~ /has queued changes/;
		$done{clash}++;
		$book->correct_clashes(@members);
	}
	die "the clashes do not heal\n";
}

# Returns what is wrong at its end.
sub play
{
	my ($seed) = @_;
	srand $seed;
	my $kind = (qw(lose part restore part lose restore join))[ $seed % 7 ];
	$kind = 'join' if @members == 2 && $kind ne 'restore';
	$kind = $seed % 8 < 4 ? 'part' : 'lose' if @members == @sites;

	$book->begin($seed, any_of(@members));
	write_some();
	clash() if $seed % $CLASH_EVERY == 0;
	$CHANGES{$kind}->();
	$done{$kind}++;
	settle();

	my $links = @members - 1;
	my @faults = (
		$book->faults(@members),
		map { "$_->{name} has the slots, origins and streams " . $_->plumbing }
		  grep { $_->plumbing !~ /^$links\|[0-$links]\|$links$/ } @members);

	# A site that was away for longer than tombstones are kept comes back empty.
	if ($seed % $PURGE_EVERY == 0)
	{
		$_->{is_outdated} = 1 for @sites;
		delete $_->{is_outdated} for @members;
		$_->query("SELECT repl_purge('0')") for @members;
	}
	return @faults;
}

my @faults;
for my $seed ($first_seed .. $first_seed + $count - 1)
{
	my $error = error_of(sub { @faults = play($seed) });
	@faults = map { "HISTORY_SEED=$seed: $_" } @faults, $error || ();
	last if @faults;
}
note "$count histories: ", join ', ', map { "$done{$_} $_" } sort keys %done;
is_deeply(\@faults, [], 'the members end equal, with keys of their own, exact totals and no leftovers')
  or diag @faults;
ok($done{$_}, "the histories had a $_") for qw(join part lose restore crash clash);

done_testing();
