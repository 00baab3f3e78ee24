# handle_collisions gives the outcomes of GoldenGate's HANDLECOLLISIONS, and
# without it each collision stops the stream.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Scenario qw(run_scenarios);
use Test::More;

my %SQLSTATE = (exists => '23505', missing => 'P0002', differs => '23R01');

# Rows are "memberid city age". Only a full before image shows *_differs.
my @collisions = (
	{
		name => 'insert of a taken key',
		target => ['1234 Rotterdam 31'],
		changes => insert_sql('1234 Amsterdam 31'),
		handled => ['1234 Amsterdam 31'],
		conflict => 'insert_exists',
		resolution => 'overwrite'
	},
	{
		name => 'insert that differs only in its key',
		target => ['3333 Berlin 31'],
		changes => insert_sql('2222 Berlin 31'),
		handled => [ '2222 Berlin 31', '3333 Berlin 31' ]
	},
	{
		name => 'update of a row that drifted',
		source => ['2222 Berlin 31'],
		target => ['2222 Berlin 41'],
		changes => "UPDATE members SET city = 'Bremen'",
		handled => ['2222 Bremen 31'],
		conflict => 'update_differs',
		resolution => 'overwrite'
	},
	{
		name => 'update of a missing row',
		source => ['2222 Bremen 31'],
		target => ['2234 Bremen 31'],
		changes => "UPDATE members SET city = 'Bonn'",
		handled => [ '2222 Bonn 31', '2234 Bremen 31' ],
		conflict => 'update_missing',
		resolution => 'insert'
	},
	{
		name => 'delete of a missing row',
		source => ['2222 Bonn 31'],
		target => ['5678 Hamburg 31'],
		changes => 'DELETE FROM members WHERE memberid = 2222',
		handled => ['5678 Hamburg 31'],
		conflict => 'delete_missing',
		resolution => 'skip'
	},
	{
		name => 'delete of a row that only the target has',
		source => ['2222 Bonn 31'],
		target => [ '2222 Bonn 31', '5678 Hamburg 31' ],

		# The insert gives pgoutput something to send.
		changes => 'DELETE FROM members WHERE memberid = 5678;'
		  . insert_sql('9000 Kiel 20'),
		handled => [ '2222 Bonn 31', '5678 Hamburg 31', '9000 Kiel 20' ]
	},
	{
		name => 'delete of a row that drifted',
		source => ['3333 Bonn 31'],
		target => ['3333 Frankfurt 41'],
		changes => 'DELETE FROM members WHERE memberid = 3333',
		handled => [],
		conflict => 'delete_differs',
		resolution => 'delete'
	},
	{
		name => 'key update of a missing row',
		source => ['2222 Bonn 31'],
		target => ['5678 Hamburg 31'],
		changes => 'UPDATE members SET memberid = 4444',
		handled => [ '4444 Bonn 31', '5678 Hamburg 31' ],
		conflict => 'update_missing',
		resolution => 'insert'
	},
	{
		name => 'key update to a taken key',
		source => ['2222 Bonn 31'],
		target => [ '2222 Bonn 31', '4444 Hamburg 50' ],
		changes => 'UPDATE members SET memberid = 4444',
		handled => ['4444 Bonn 31'],
		conflict => 'update_exists',
		resolution => 'overwrite'
	},
	{
		name => 'insert of a twin into a keyless table',
		keyless => 1,
		target => ['1234 Delft 31'],
		changes => insert_sql('1234 Delft 31'),
		handled => [ '1234 Delft 31', '1234 Delft 31' ]
	});

sub insert_sql
{
	my @rows = @_;
	my $sql = '';
	for my $row (@rows)
	{
		my ($id, $city, $age) = split ' ', $row;
		$sql .=
		  "INSERT INTO members VALUES ('Ada', '$city', $age, '1990-03-04', $id);";
	}
	return $sql;
}

sub scenario_of
{
	my ($collision, $identity, $handling) = @_;
	my $key = $collision->{keyless} ? '' : 'PRIMARY KEY';
	my $conflict = $collision->{conflict} // '';
	my $kind = $conflict =~ s/.*_//r;
	$conflict = '' if $kind eq 'differs' && $identity ne 'FULL';

	my $stops = $conflict && $handling eq 'false';
	my @expected = @{ $collision->{ $stops ? 'target' : 'handled' } };
	push @expected, "$conflict $collision->{resolution}"
	  if $conflict && !$stops;

	return {
		name =>
		  "$collision->{name}, identity $identity, handle_collisions $handling",
		formats => 'pgoutput wal2json1 wal2json2 test_decoding -binary -verbose',
		both =>
		  "CREATE TABLE members (name text, city text, age int, birthdate date, memberid int $key);
		   ALTER TABLE members REPLICA IDENTITY $identity;",
		source => insert_sql(@{ $collision->{source} // [] }),
		target => insert_sql(@{ $collision->{target} })
		  . "SELECT repl_alter_stream('feed', handle_collisions => $handling);",
		changes => $collision->{changes},
		error => $stops && "$SQLSTATE{$kind}: [^\\n]*$conflict",
		counts => $conflict ? 'resolved=1' : 'applied=1',
		check =>
		  "SELECT concat_ws(' ', memberid, city, age) FROM members ORDER BY 1;
		   SELECT concat_ws(' ', conflict, resolution) FROM repl_conflicts",
		expect => join("\n", @expected)
	};
}

my @scenarios;
for my $collision (@collisions)
{
	for my $identity (qw(DEFAULT FULL))
	{
		push @scenarios,
		  map { scenario_of($collision, $identity, $_) } qw(true false);
	}
}
run_scenarios(@scenarios);

done_testing();
