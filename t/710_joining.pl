# A site joins others by refresh, and one that is restored takes a new name.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use List::Util       qw(sum);
use Replapply::Poll  qw(await);
use Replapply::Sites qw(start_site_node open_site follow_site);
use Replapply::Test  qw(new_database error_of tables_match);
use Replapply::Traffic;
use Test::More;

my @nodes = map { start_site_node($_) } qw(one two three four);

my $STOCK = q{
	CREATE TABLE stock (id int PRIMARY KEY, note text, n int) PARTITION BY RANGE (id);
	CREATE TABLE stock_low PARTITION OF stock FOR VALUES FROM (0) TO (100);
	CREATE TABLE stock_high PARTITION OF stock DEFAULT};
my $ENABLE = q{SELECT repl_enable_multiwriter('stock', '{n}')};

# Rows 1 to 5 are never deleted, so each site's own ledger tells their totals.
my $WRITES = <<'SCRIPT';
\set kept random(1, 5)
\set id random(90, 110)
\set choice random(1, 4)
\set amount random(-9, 9)
BEGIN;
UPDATE stock SET n = n + :amount WHERE id = :kept;
INSERT INTO own.ledger VALUES (:amount);
\if :choice = 1
DELETE FROM stock WHERE id = :id;
\else
INSERT INTO stock VALUES (:id, 'new', 1) ON CONFLICT (id) DO UPDATE SET n = stock.n + 1, note = :amount;
\endif
COMMIT;
SCRIPT

sub open_stock
{
	my ($node, $name, $rows) = @_;
	return open_site(
		$node, $name,
		"$STOCK; INSERT INTO stock SELECT id, 'first', 0 FROM generate_series(1, $rows) id;
		 $ENABLE; CREATE SCHEMA own; CREATE TABLE own.ledger (amount int)");
}

sub await_writes
{
	my @sites = @_;
	await($_,
		'SELECT count(*) >= 100 + ' . $_->query('SELECT count(*) FROM own.ledger')
		  . ' FROM own.ledger')
	  for @sites;
	return;
}

sub refresh
{
	my ($stream, $arguments) = @_;
	return $stream->{target}->query(
		"SELECT inserted, updated, deleted, unchanged
		 FROM repl_refresh('stock', stream => '$stream->{name}' $arguments)");
}

subtest 'a fourth site joins under traffic' => sub {
	my @sites = map { open_stock($nodes[$_], "site$_", 200) } 0 .. 2;
	my @streams;
	for my $to (@sites)
	{
		push @streams, map { follow_site($_, $to) } grep { $_ != $to } @sites;
	}
	$_->start for @streams;
	$sites[0]->query('DELETE FROM stock WHERE id > 190');
	my @traffic = map { Replapply::Traffic->start($_, $WRITES) } @sites;
	await_writes(@sites);

	my $joiner = open_stock($nodes[3], 'site3', 0);
	push @streams, map { follow_site($joiner, $_)->start } @sites;
	for my $stream (map { follow_site($_, $joiner) } @sites)
	{
		$joiner->query(
			"SET client_min_messages = warning; CALL repl_refresh_all('$stream->{name}')");
		push @streams, $stream->start;
	}
	push @sites, $joiner;
	push @traffic, Replapply::Traffic->start($joiner, $WRITES);
	await_writes(@sites);
	$_->stop for @traffic;
	$_->catch_up for @streams;

	tables_match($sites[0], $_, 'stock', 'the sites are equal') for @sites[ 1 .. 3 ];
	is( $joiner->query('SELECT sum(n) FROM stock WHERE id <= 5'),
		sum(map { $_->query('SELECT sum(amount) FROM own.ledger') } @sites),
		'the totals are exact');
	is( $joiner->query(
			q{SELECT count(*) FROM repl_tombstones WHERE (key ->> 'id')::int > 190}),
		10,
		'it has the tombstones from before it came');
	is( $joiner->query(
			q{SELECT count(*) FROM repl_compare('stock', stream => 'site0');
			  SELECT count(*) FROM repl_check('site0')}),
		"0\n0",
		'compare and check find nothing');
	$_->drop for @streams;
	$_->disconnect for @sites;
};

my ($east, $west) = map { open_stock($nodes[$_], (qw(east west))[$_], 6) } 0, 1;
my $stream = follow_site($east, $west);

subtest 'a refresh merges' => sub {
	$east->query(
		"DELETE FROM stock WHERE id IN (1, 2); INSERT INTO stock VALUES (2, 'again', 0);
		 UPDATE stock SET n = n + 1 WHERE id IN (3, 4)");
	$west->query(
		"UPDATE stock SET n = n + 10 WHERE id IN (1, 3); DELETE FROM stock WHERE id = 4;
		 INSERT INTO stock VALUES (7, 'west', 0)");
	is(refresh($stream, ', dry_run => true'), '1|1|2|3', 'a dry run counts');
	is(refresh($stream, ''), '1|1|2|3', 'what the refresh does');
	my $rows = q{SELECT string_agg(concat_ws(':', id, note, n), ' ' ORDER BY id) FROM stock};
	my $merged = '2:again:0 3:first:11 5:first:0 6:first:0 7:west:0';
	is($west->query($rows), $merged, "both sites' writes stand");
	is( $west->query(
			q{SELECT key ->> 'id', conflict, resolution FROM repl_conflicts ORDER BY 1}),
		"1|delete_differs|delete\n3|insert_exists|delta\n4|insert_exists|skip",
		'and the losers are logged');
	$stream->pull;
	is($west->query($rows), $merged, 'the stream adds nothing');
};

subtest 'a refresh mends drift, and the stream goes on' => sub {
	$east->query(
		q{ALTER TABLE stock_low DISABLE TRIGGER "~repl_version";
		  UPDATE stock SET note = 'unstamped' WHERE id IN (3, 5);}
		  . $ENABLE);
	like(error_of(sub { $stream->pull }), qr/has no version/, 'the stream stops');
	is(refresh($stream, ''), '0|2|0|3', 'the rows are overwritten');
	$stream->pull;
	is($west->query('SELECT note, n FROM stock WHERE id = 3'),
		'unstamped|11', 'but keep their deltas');
};

subtest 'purged tombstones' => sub {
	$west->query("UPDATE stock SET note = 'edited' WHERE id = 6");
	$east->query("DELETE FROM stock WHERE id = 6");
	is($east->query("SELECT repl_purge('0')"), 3, 'the source purges');
	like(
		error_of(sub { refresh($stream, '') }),
		qr/older than the source's purged tombstones.*"id": 6/s,
		'a refresh does not guess');
	is(refresh($stream, ', force => true'), '0|0|1|4', 'unless it is forced');
	like(
		error_of(
			sub {
				$west->query(
					q{SELECT repl_insert('stock', '{"id": 6, "n": 0, "repl_version": "1 -"}')});
			}),
		qr/older than its purged tombstones/,
		'and then the row cannot come back');
};

subtest 'sites that are set up differently' => sub {
	my $check = sub {
		my ($sql, $undo) = @_;
		$east->query($sql);
		my $found = $west->query(
			q{SELECT DISTINCT problem FROM repl_check('east') ORDER BY 1});
		$found .= ' (refused)' if error_of(sub { $stream->pull });
		$east->query($undo);
		return $found;
	};
	is( $check->(q{SELECT repl_enable_multiwriter('stock', '{}')}, $ENABLE),
		'"n" is a delta column here, but not at the source',
		'other delta columns');
	is( $check->(q{SELECT repl_set_site('west')}, q{SELECT repl_set_site('east2')}),
		'this site and the source of stream "east" are both named "west" (refused)',
		'the same name');
	like(
		$check->(
			"ALTER PUBLICATION changes SET $_",
			"ALTER PUBLICATION changes SET (publish = 'insert, update, delete');
			 ALTER PUBLICATION changes SET TABLES IN SCHEMA public"),
		qr/^source publishes only some changes of .*stock_low.* \(refused\)$/ms,
		$_)
	  for 'TABLE stock_high, stock_low WHERE (n > 0)', "(publish = 'insert, update')";
	like(
		$check->(q{SELECT repl_disable_multiwriter('stock')}, $ENABLE),
		qr/source table public.stock_low is not a multiwriter table/,
		'no versions');
};

subtest 'a restored site' => sub {
	$west->query(
		"CREATE TYPE mood AS ENUM ('sad', 'glad');
		 CREATE TABLE moods (mood mood PRIMARY KEY);
		 INSERT INTO moods VALUES ('sad');
		 SELECT repl_enable_multiwriter('moods');
		 DELETE FROM moods");
	my $dump = $nodes[1]->basedir . '/west.sql';
	my $copy = new_database($nodes[2], 'copy');
	PostgreSQL::Test::Utils::system_or_bail('pg_dump', '--file', $dump,
		$west->connstr);
	PostgreSQL::Test::Utils::system_or_bail('psql', '-Xq', '-vON_ERROR_STOP=1',
		'--file', $dump, $copy->connstr);

	tables_match($west, $copy, $_, "$_ is restored") for qw(stock repl_tombstones);
	like(error_of(sub { $copy->query('UPDATE stock SET n = n + 1') }),
		qr/has no site name/, 'it cannot write');
	like(error_of(sub { $copy->query("SELECT repl_set_site('west')") }),
		qr/has been used before/, 'nor take its old name');
	$copy->query("SELECT repl_set_site('south'); UPDATE stock SET n = n + 1");
	like(
		$copy->query('SELECT repl_version FROM stock WHERE id = 3'),
		qr/ n\+1\@east:1 n\+1\@south:1 n\+1\@west:10$/,
		'under a new one it counts afresh');
	is( $copy->query(
			q{SELECT resolved FROM repl_insert('moods', '{"mood": "sad", "repl_version": "1 -"}');
			  SELECT count(*) FROM moods}),
		"1\n0",
		'and its tombstones hold');
	like(error_of(sub { $copy->query('TRUNCATE stock_low') }),
		qr/cannot truncate/, 'as do its triggers');
};

done_testing();
