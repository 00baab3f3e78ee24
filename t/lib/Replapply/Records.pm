# A target with a row in everything that the extension keeps, for the tests
# that move it: to a standby, through a dump, or to another major version.
package Replapply::Records;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(create_roles fill_records fill_records_of_0_1 records_of records_go_on);

my $DELTA =
  '{"op":"update","table":"stock","old":{"id":1,"n":10},"new":{"id":1,"n":20},"position":%d}';

sub create_roles
{
	my ($session) = @_;
	$session->query('CREATE ROLE keeper; CREATE ROLE "Feeder"');
	return;
}

sub fill_records
{
	my ($target) = @_;
	fill_records_of_0_1($target);
	$target->query(
		q{CREATE TABLE kept (id int PRIMARY KEY) PARTITION BY HASH (id);
		CREATE TABLE kept_0 PARTITION OF kept FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO kept VALUES (1);
		SELECT repl_keep_history('kept');
		SELECT repl_insert('kept', '{"id":2}');
		SELECT repl_reset_stats('default')});
	return;
}

sub fill_records_of_0_1
{
	my ($target) = @_;
	my $delta = sprintf $DELTA, 1;
	$target->query(
		qq{CREATE TABLE stock (id int PRIMARY KEY, n int CONSTRAINT small CHECK (n < 100), sku text);
		INSERT INTO stock VALUES (1, 30, 's1');
		GRANT ALL ON stock TO "Feeder";
		SELECT repl_create_stream('feed', owner => 'keeper', on_error => 'queue', fire_triggers => 'all');
		SELECT repl_grant('feed', '"Feeder"');
		SELECT repl_set_table('stock', delta_columns => '{n}', filter => 'id > 0');
		SELECT repl_set_table('stock', stream => 'feed', column_map => '{"sku": "''s'' || id"}');
		SET ROLE "Feeder";
		SELECT repl_apply('$delta', 'feed');
		SELECT repl_apply('{"op":"insert","table":"stock","new":{"id":2,"n":100}}', 'feed',
						  partition => 'stock/0', offsets => '{7}');
		RESET ROLE});
	return;
}

# What the views show, by view.
sub records_of
{
	my ($target) = @_;
	my %records = map { $_ => $target->rows_of($_) }
	  qw(repl_streams repl_tables repl_positions repl_conflicts repl_failed repl_stat_tables);
	$records{$_} or die "$_ is empty\n" for keys %records;
	return \%records;
}

sub history_goes_on
{
	my ($target, $name) = @_;
	$target->query(q{SELECT repl_delete('kept', '{"id":1}')});
	return is(
		$target->query(
			"SELECT string_agg(repl_op || id, ' ' ORDER BY repl_order),
					(SELECT id FROM repl_as_of(NULL::kept, clock_timestamp()))
			 FROM kept_history"),
		'start1 insert2 delete1|2',
		"$name: history goes on");
}

# Passes if the moved records still do their work.
sub records_go_on
{
	my ($target, $name) = @_;
	my $deltas = join ' ', map { sprintf $DELTA, $_ } 1, 2;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	history_goes_on($target, $name)
	  if $target->query("SELECT to_regclass('kept')") eq 'kept';
	my @results = map { $target->query($_) } (
		'ALTER TABLE stock DROP CONSTRAINT small; SET ROLE "Feeder"',
		"SELECT duplicates, resolved FROM repl_apply('$deltas', 'feed')",
		q{SELECT failed FROM repl_update('stock', '{"id":2,"n":100}', '{"id":2,"n":101}', 'feed')},
		"SELECT string_agg(outcome, ' ') FROM repl_retry('feed')",
		"RESET ROLE; SELECT string_agg(s::text, ' ' ORDER BY id) FROM stock s",
		"SELECT count(*) FROM repl_conflicts WHERE stream = 'feed'");
	return is_deeply(\@results,
		[ '', '1|1', 1, 'applied applied', '(1,50,s1) (2,101,s2)', 2 ],
		"$name: position, grant, options, queue and log go on");
}

1;
