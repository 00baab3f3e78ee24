# Sites that write multiwriter tables, and the links between them.
package Replapply::Sites;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database);

our @EXPORT_OK = qw(start_site_node open_site follow_site);

sub start_site_node
{
	my ($name) = @_;
	return start_node(
		$name,
		'deadlock_timeout = 20ms',
		'shared_preload_libraries = replapply',
		'max_replication_slots = 20',
		'max_wal_senders = 12');
}

# A new database, named like the site. It publishes what the SQL creates.
sub open_site
{
	my ($node, $name, $sql) = @_;
	my $site = new_database($node, $name);
	$site->query(
		"CREATE EXTENSION replapply;
		 SELECT repl_set_site('$name');
		 $sql;
		 CREATE PUBLICATION changes FOR TABLES IN SCHEMA public");
	return $site;
}

# A two-way stream, named like its source. It is not started.
sub follow_site
{
	my ($source, $target) = @_;
	return Replapply::Stream->new($source, $target, $source->{dbname})
	  ->create(two_way => 'true');
}

1;
