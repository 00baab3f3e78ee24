# A target with a row in everything that the extension keeps, for the tests
# that move it: to a standby, through a dump, or to another major version.
package Replapply::Records;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(create_roles fill_records records_of records_go_on);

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

# Passes if the moved records still do their work.
sub records_go_on
{
	my ($target, $name) = @_;
	my $deltas = join ' ', map { sprintf $DELTA, $_ } 1, 2;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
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
