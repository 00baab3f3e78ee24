# A setting on the server's command line is the database's, whatever a client sets.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use PostgreSQL::Test::Utils qw(system_or_bail);
use Replapply::Test         qw(start_node);
use Test::More;

my $node = start_node('target');
$node->safe_psql('postgres',
	'CREATE EXTENSION replapply; CREATE TABLE t (at timestamptz)');

for my $case (
	[ '-c timezone=Europe/Berlin', '11:00:00' ],
	[ '-cTimeZone=Asia/Tokyo', '03:00:00' ],
	[ '--timezone=America/Lima', '17:00:00' ])
{
	my ($option, $in_utc) = @$case;
	local $ENV{PGTZ} = 'UTC';
	system_or_bail('pg_ctl', 'restart', '-s', '-D', $node->data_dir, '-l',
		$node->logfile, '-o', $option);
	is( $node->safe_psql(
			'postgres',
			q{SELECT FROM repl_insert('t', '{"at": "2030-01-01 12:00"}');
			  DELETE FROM t RETURNING at::time}) =~ s/\s//gr,
		$in_utc,
		$option);
}

# The node must learn the new postmaster's PID in order to stop it.
$node->restart;

done_testing();
