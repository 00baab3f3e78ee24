# Random histories give the same results as the model in t/model/.
# MODEL_SEED and MODEL_CHANGES choose which, and how many.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use IPC::Run;
use Replapply::Test qw(start_node);
use Test::More;

my $DEFAULT_CHANGES = 30_000;
my $seed = $ENV{MODEL_SEED} // 1;
my $changes = $ENV{MODEL_CHANGES} // $DEFAULT_CHANGES;

my %resolutions = (
	insert_exists => [qw(error overwrite skip newest oldest)],
	update_differs => [qw(error overwrite skip merge newest oldest delta)],
	update_missing => [qw(error insert insert_partial skip)],
	update_exists => [qw(error overwrite skip)],
	delete_differs => [qw(error delete skip)],
	delete_missing => [qw(error skip)]);
my @cases = (
	qw(applied resolved noops duplicates filtered rollback),
	'rollback to savepoint',
	'short call', 'long call', 'many tables');
for my $conflict (sort keys %resolutions)
{
	push @cases, map { "$conflict $_" } @{ $resolutions{$conflict} };
}
for my $kind (
	qw(keyed composite keyless partitioned partitioned_keyless key_columns))
{
	push @cases, map { "$_ $kind" } qw(insert update delete truncate refresh);
}

# Refreshes and comparisons.
push @cases, 'dry_run', 'refresh stopped', 'refresh from an empty source',
  (map { "compare $_" } qw(missing extra differs)),
  (map { "refresh $_" } qw(inserted updated deleted unchanged duplicates)),
  (map { "refresh queued $_" } qw(22003 23502 23505 23514)),
  'partial refresh keeps a row', 'refresh replaces a failed reading';
for my $extent (qw(full partial))
{
	push @cases, map { "$extent refresh $_" } 'retires a row', 'keeps a change';
}

# Soft deletes and history.
push @cases, (map { "$_ marks" } qw(delete truncate refresh)),
  (map { "$_ meets a mark" } qw(insert update refresh)),
  (map { "$_ adds history" } qw(insert update delete truncate refresh));

# The failure queue.
push @cases, 'max_failed', 'stop behind a queued change', 'retry after a rename',
  'discard part of a unit', 'wait by key', 'wait by row',
  (map { "queue_unit $_" } qw(transaction change)),
  (map { "wait behind $_" } qw(insert update delete truncate));
for my $tried (qw(all ids load))
{
	push @cases, map { "retry $tried $_" } qw(applied resolved failed blocked);
}

my $node = start_node('main');
my $agreed = IPC::Run::run(
	[
		'/usr/bin/python3', "$FindBin::RealBin/model/run.py",
		$node->connstr('postgres'), $seed,
		$changes
	],
	'>' => \my $counts,
	'2>' => \my $history);
ok($agreed, "$changes changes from seed $seed agree with the model")
  or diag($history);
note($counts);

# The rarest cases come once in 15,000 changes, so another seed needs a margin.
my $enough = $DEFAULT_CHANGES * ($seed == 1 ? 1 : 5);
SKIP:
{
	skip 'the run was too short or ended early', scalar @cases
	  if !$agreed || $changes < $enough;
	my %reached = map { split /\t/ } split /\n/, $counts;
	ok($reached{$_}, "reached: $_") for @cases;
}

done_testing();
