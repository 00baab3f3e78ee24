# A site that joins others: a session on the database "shop" of its own server.
package Replapply::Member;

use strict;
use warnings FATAL => 'all';

use parent 'Replapply::Session';

use File::Path qw(rmtree);
use PostgreSQL::Test::Utils;
use Replapply::Session qw(literal);
use Replapply::Sites   qw(start_site_node);

# The site has the tables that the SQL creates, and has not joined.
sub start
{
	my ($class, $name, $sql) = @_;
	my $self = $class->new(start_site_node($name), 'postgres');
	$self->{name} = $name;
	return $self->reset_to($sql);
}

# Replaces the database with a new one.  Without SQL, it lacks the extension.
sub reset_to
{
	my ($self, $sql) = @_;
	my $node = $self->{node};

	$self->disconnect;
	$node->safe_psql('postgres', 'ALTER DATABASE shop ALLOW_CONNECTIONS false') if $self->{dbname} eq 'shop';
	$node->poll_query_until('postgres',
		q{SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity WHERE backend_type = 'walsender'})
	  or die "the slots stay active\n";
	$node->safe_psql('postgres', 'DROP DATABASE IF EXISTS shop WITH (FORCE); CREATE DATABASE shop');
	$self->{dbname} = 'shop';
	$self->reconnect;
	$self->query("CREATE EXTENSION replapply; $sql") if defined $sql;
	return $self;
}

sub join_sql
{
	my ($self, $via) = @_;
	return 'CALL repl_join('
	  . join(', ', map { literal($_) } $self->{name}, $self->connstr, $via ? $via->connstr : ()) . ')';
}

sub join_via
{
	my ($self, $via) = @_;
	$self->query($self->join_sql($via));
	return $self;
}

sub wait_all
{
	my ($self) = @_;
	$self->query("CALL repl_wait_all('" . 0.9 * $PostgreSQL::Test::Utils::timeout_default . " s')");
	return $self;
}

sub halt
{
	my ($self) = @_;
	$self->disconnect;
	$self->{node}->stop('immediate');
	return $self;
}

sub resume
{
	my ($self) = @_;
	$self->{node}->start;
	$self->reconnect;
	return $self;
}

# A "copy" of the files has the slots, a "base" backup lacks them, and a "dump" is pg_dump's.
sub back_up
{
	my ($self, $kind) = @_;
	my $node = $self->{node};
	my $backup = $node->backup_dir . '/latest';

	rmtree($backup);
	$self->{backup_kind} = $kind;
	if ($kind eq 'copy')
	{
		$self->halt;
		system_or_bail('cp', '-a', $node->data_dir, $backup);
		return $self->resume;
	}
	system_or_bail(
		$kind eq 'dump'
		? ('pg_dump', '--no-sync', '--file', $backup, $self->connstr)
		: ('pg_basebackup', '--no-sync', '--checkpoint=fast', '--pgdata', $backup, '--dbname', $self->connstr));
	return $self;
}

sub restore
{
	my ($self) = @_;
	my $node = $self->{node};
	my $backup = $node->backup_dir . '/latest';

	if ($self->{backup_kind} eq 'dump')
	{
		$self->reset_to(undef);
		system_or_bail('psql', '-Xq', '-vON_ERROR_STOP=1', '--file', $backup, $self->connstr);
		return $self;
	}
	$self->halt;
	rmtree($node->data_dir);
	system_or_bail('cp', '-a', $backup, $node->data_dir);
	return $self->resume;
}

# How many lasting slots, origins and streams its server has.
sub plumbing
{
	my ($self) = @_;
	return $self->query(
		"SELECT (SELECT count(*) FROM pg_replication_slots WHERE NOT temporary), (SELECT count(*) FROM pg_replication_origin),
				(SELECT count(*) FROM repl_streams WHERE stream <> 'default')");
}

1;
