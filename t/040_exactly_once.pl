# However a consumer fails and resends, each change is applied once. The table
# has no key, so a change applied twice would show as a row too many.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use List::Util       qw(first);
use Replapply::Apply qw(apply_batch apply_singly catch_up);
use Replapply::Session;
use Replapply::Slot qw(@FORMATS);
use Replapply::Test qw(start_node source_and_target error_of tables_match);
use Test::More;

my $node = start_node('main');
my ($source, $target) = source_and_target($node);
$source->query('CREATE PUBLICATION changes FOR ALL TABLES');

# Runs a test in some formats, each with an empty table, slot and stream.
sub in_formats
{
	my ($name, $formats, $test) = @_;
	for my $format (@$formats)
	{
		$_->query('CREATE TABLE t (label text)') for $source, $target;
		$target->query("SELECT repl_create_stream('feed')");
		my $slot = Replapply::Slot->create($source, $format);
		subtest "$name ($format)" => sub {
			$test->($slot, $format);
			tables_match($source, $target, 't', 'the tables end equal');
		};
		$slot->drop;
		$target->query("SELECT repl_drop_stream('feed')");
		$_->query('DROP TABLE t') for $source, $target;
	}
	return;
}

# One source transaction, with a row for each label.
sub commit_rows
{
	my @labels = @_;
	$source->query(
		'INSERT INTO t VALUES ' . join(', ', map { "('$_')" } @labels));
	return;
}

sub batch
{
	my @messages = @_;
	return apply_batch($target, \@messages, stream => 'feed');
}

sub singly
{
	my @messages = @_;
	return apply_singly($target, \@messages, stream => 'feed');
}

# The messages up to and including the one that holds a label.
sub up_to
{
	my ($label, @messages) = @_;
	my $end = first { $messages[$_]{data} =~ /$label/ } 0 .. $#messages;
	return @messages[ 0 .. $end ];
}

sub stored_position
{
	return $target->query(
		"SELECT position FROM repl_positions WHERE stream = 'feed'");
}

my @SPLIT_FORMATS = qw(pgoutput wal2json2);

in_formats 'redelivery', \@FORMATS, sub {
	my ($slot) = @_;
	commit_rows(qw(first second));
	is(batch($slot->peek), 'applied=2', 'first delivery');
	is(stored_position(), ($slot->peek)[-1]{lsn},
		'the position is where the slot may be advanced to');
	is(singly($slot->peek), 'duplicates=2', 'second delivery');

	commit_rows('third');
	is( batch($slot->peek, $slot->peek),
		'applied=1 duplicates=5',
		'overlap within one call');
	is(catch_up($target, $slot, stream => 'feed'),
		'duplicates=3', 'the consumer advances at last');
	commit_rows('fourth');
	is(catch_up($target, $slot, stream => 'feed'), 'applied=1',
		'and goes on');
};

in_formats 'commit order differs from row order', \@FORMATS, sub {
	my ($slot) = @_;
	my $slow = Replapply::Session->new($node, 'source');
	$slow->query("BEGIN; INSERT INTO t VALUES ('written first')");
	commit_rows('committed first');
	is(singly($slot->peek), 'applied=1', 'the later row comes first');
	$slow->query('COMMIT');
	$slow->disconnect;
	is(singly($slot->peek), 'applied=1 duplicates=1',
		'the earlier row follows');
};

in_formats 'one commit starts where the last ended', \@FORMATS, sub {
	my ($slot) = @_;
	my $other = Replapply::Session->new($node, 'source');
	$_->query("BEGIN; INSERT INTO t VALUES ('twin')") for $source, $other;
	$_->query('COMMIT') for $source, $other;
	$other->disconnect;
	is(singly($slot->peek), 'applied=2', 'neither is a duplicate');
};

in_formats 'the position follows rollbacks', \@FORMATS, sub {
	my ($slot) = @_;
	commit_rows(qw(first second));
	$target->query('BEGIN');
	is(batch($slot->peek), 'applied=2', 'in a transaction');
	$target->query('ROLLBACK; BEGIN; SAVEPOINT attempt');
	is(singly($slot->peek), 'applied=2', 'after its rollback');
	$target->query('ROLLBACK TO attempt');
	is(batch($slot->peek), 'applied=2', 'after a rollback to a savepoint');
	is(batch($slot->peek), 'duplicates=2', 'before the commit');
	$target->query('COMMIT');
};

in_formats 'an error undoes the whole call', \@FORMATS, sub {
	my ($slot) = @_;
	commit_rows($_) for qw(good bad);
	$target->query("ALTER TABLE t ADD CONSTRAINT picky CHECK (label <> 'bad')");
	like(error_of(sub { catch_up($target, $slot, stream => 'feed') }),
		qr/23514/, 'the second transaction fails');
	is($target->rows_of('t'), '', 'the first is undone');
	$target->query('ALTER TABLE t DROP CONSTRAINT picky');
	is(catch_up($target, $slot, stream => 'feed'),
		'applied=2', 'the slot still has both');
};

in_formats 'the consumer keeps dying inside a transaction', \@SPLIT_FORMATS,
  sub {
	my ($slot) = @_;
	commit_rows('earlier');
	commit_rows(qw(first second third fourth));
	my @messages = $slot->peek;
	is(singly(up_to('second', @messages)), 'applied=3', 'half way');
	$target->reconnect;
	is(singly(up_to('first', @messages)), 'duplicates=2', 'less far');
	$target->reconnect;
	is(batch(up_to('third', @messages)), 'applied=1 duplicates=3', 'further');
	is(singly(up_to('fourth', @messages)),
		'applied=1 duplicates=4',
		'all but the commit');
	is(batch(@messages), 'duplicates=5', 'to the end');
	is(stored_position(), $messages[-1]{lsn}, 'the position is the commit');
  };

in_formats 'the server crashes inside a transaction', \@SPLIT_FORMATS, sub {
	my ($slot) = @_;
	commit_rows(qw(first second third));
	singly(up_to('second', $slot->peek));
	$node->stop('immediate');
	$node->start;
	$_->reconnect for $source, $target;
	is(singly($slot->peek), 'applied=1 duplicates=2', 'the rest is applied');
};

in_formats 'every message takes another connection', \@SPLIT_FORMATS, sub {
	my ($slot) = @_;
	commit_rows(qw(first second));
	for my $message ($slot->peek)
	{
		$target->reconnect;
		singly($message);
	}
	is(batch($slot->peek), 'duplicates=2', 'the position was kept');
};

in_formats 'a batch with a Relation message is rolled back', ['pgoutput'],
  sub {
	my ($slot) = @_;
	$_->query('ALTER TABLE t ADD remark text') for $source, $target;
	commit_rows('first');
	commit_rows('second');

	# Afterwards the same two names are sent in the other order.
	$source->query(
		"ALTER TABLE t RENAME label TO spare; ALTER TABLE t RENAME remark TO label;
		 ALTER TABLE t RENAME spare TO remark; INSERT INTO t (label) VALUES ('third')"
	);
	my @messages = $slot->peek;
	my @first = up_to('first', @messages);
	my @rest = @messages[ @first .. $#messages ];
	batch(@first);
	$target->query('BEGIN');
	batch(@rest);
	$target->query('ROLLBACK');
	is(batch(@rest), 'applied=2', 'it is sent again');
	is( $target->rows_of('t'),
		"(first,)\n(second,)\n(third,)",
		'each row is read with the columns of its time');

	# Follow the source's order of columns, for the final comparison.
	$target->query(
		"UPDATE t SET label = NULL, remark = label WHERE label = 'third'");
  };

in_formats 'a row whose Relation message was never sent', ['pgoutput'], sub {
	my ($slot) = @_;
	commit_rows('first');
	like(
		error_of(sub { batch(grep { $_->{data} !~ /^R/ } $slot->peek) }),
		qr/ERROR.*Relation/is, 'is refused');
	is(batch($slot->peek), 'applied=1', 'and is not counted as applied');
};

in_formats 'positions from lsns', \@FORMATS, sub {
	my ($slot, $format) = @_;
	my @no_lsn = $format eq 'pgoutput' ? () : ('include-lsn' => 'off');
	my @args = (stream => 'feed', lsns => 1);
	commit_rows(qw(first second));
	is(apply_batch($target, [ $slot->peek(@no_lsn) ], @args),
		'applied=2', 'first delivery');
	commit_rows(qw(third fourth));
	my @messages = $slot->peek(@no_lsn);
	like(
		error_of(
			sub { apply_batch($target, [ up_to('third', @messages) ], @args) }
		),
		qr/ERROR.*transaction/s,
		'half a transaction is refused') if $format eq 'wal2json2';
	is( apply_batch($target, \@messages, @args),
		'applied=2 duplicates=2',
		'overlapping delivery');
	is(stored_position(), $messages[-1]{lsn}, 'the position is the last LSN');
	is(batch($slot->peek), 'duplicates=4', "the payload's positions agree");
};

in_formats 'collisions_until', \@FORMATS, sub {
	my ($slot) = @_;
	$_->query(
		'ALTER TABLE t ADD PRIMARY KEY (label), ADD n int DEFAULT 0, REPLICA IDENTITY FULL'
	) for $source, $target;

	# A load taken while the slot was filling already holds these changes.
	commit_rows('loaded');
	$source->query('UPDATE t SET n = 5');
	my $loaded_at = ($slot->peek)[-1]{lsn};
	$target->query(
		"INSERT INTO t VALUES ('loaded', 5), ('clash', 0);
		 SELECT repl_set_table('t', delta_columns => '{n}');
		 SELECT repl_alter_stream('feed', collisions_until => '$loaded_at')");
	my $handling =
	  "SELECT handling_collisions FROM repl_stat_streams WHERE stream = 'feed'";
	is($target->query($handling), 't', 'handling is on');
	is(singly($slot->peek), 'applied=1 resolved=1',
		'the overlap is absorbed');

	$source->query('UPDATE t SET n = n + 1');
	batch($slot->peek);
	is($target->query($handling), 'f', 'handling has ended');
	commit_rows('clash');
	like(
		error_of(sub { batch($slot->peek) }),
		qr/23505: .*insert_exists/,
		'a later collision stops the stream');
};

$_->disconnect for $source, $target;
done_testing();
