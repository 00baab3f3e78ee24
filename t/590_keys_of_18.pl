# The kinds of key that only PostgreSQL 18 has.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Stream;
use Replapply::Test qw(start_node source_and_target error_of tables_match);
use Test::More;

my $node = start_node('main');
plan skip_all => 'needs PostgreSQL 18'
  if $node->safe_psql('postgres', 'SHOW server_version_num') < 180_000;

my ($source, $target) = source_and_target($node);
$_->query(
	'CREATE TABLE lease (room int4range, days int4multirange, rent int,
		PRIMARY KEY (room, days WITHOUT OVERLAPS));
	 INSERT INTO lease
		SELECT int4range(n, n + 1), int4multirange(int4range(d, d + 10)), 0
		FROM generate_series(1, 100) n, generate_series(0, 20, 10) d;
	 CREATE TABLE legacy (code int UNIQUE, n int);
	 INSERT INTO legacy VALUES (NULL, 1), (NULL, 2), (NULL, 3), (4, 4);
	 ALTER TABLE legacy REPLICA IDENTITY FULL, ADD NOT NULL code NOT VALID'
) for $source, $target;
$source->query('CREATE PUBLICATION changes FOR ALL TABLES');
my $stream = Replapply::Stream->new($source, $target, 'erp')->create;

sub scans_of_lease
{
	$target->query('SELECT pg_stat_force_next_flush()');
	return $target->query(q{SELECT pg_stat_get_numscans('lease'::regclass)});
}

subtest 'a key WITHOUT OVERLAPS' => sub {
	$source->query(
		q{UPDATE lease SET rent = 1 WHERE days @> 15;
		  UPDATE lease SET days = '{[0,5)}' WHERE days @> 0;
		  INSERT INTO lease SELECT room, '{[5,10)}', 2 FROM lease WHERE days @> 0;
		  DELETE FROM lease WHERE days @> 25});
	my $scans = scans_of_lease();
	$stream->pull;
	is(scans_of_lease(), $scans, 'its index finds the rows');
	tables_match($source, $target, 'lease', 'and the right ones');

	my $overlapping = q{'{"room": "[1,2)", "days": "{[1,3)}"}'};
	like(
		error_of(
			sub { $target->query("SELECT repl_delete('lease', $overlapping)") }),
		qr/delete_missing/,
		'a period that only overlaps is another key');
	like(
		error_of(
			sub { $target->query("SELECT repl_insert('lease', $overlapping)") }),
		qr/exclusion constraint/,
		'which cannot be inserted');

	$target->query(
		q{DELETE FROM lease WHERE days @> 5;
		  UPDATE lease SET days = '{[0,8)}' WHERE days @> 0;
		  SELECT repl_refresh('lease', stream => 'erp')});
	tables_match($source, $target, 'lease', 'a refresh mends shifted periods');
};

$source->query(
	'DELETE FROM legacy WHERE n = 2; UPDATE legacy SET code = 3 WHERE n = 3');
$stream->pull;
tables_match($source, $target, 'legacy',
	'a unique column that is NOT NULL NOT VALID is no key');

$_->disconnect for $source, $target;
done_testing();
