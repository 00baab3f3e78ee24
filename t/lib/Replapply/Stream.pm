# A stream that follows a source through its own connection.
package Replapply::Stream;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Replapply::Poll    qw(eventually);
use Replapply::Session qw(literal);
use Replapply::Test    qw(new_database);
use Test::More;

our @EXPORT_OK = qw(follow_items publish_items slots_at workers_in);

# The table that most tests follow, and the publication that streams default to.
sub publish_items
{
	my ($source, @targets) = @_;
	$_->query('CREATE TABLE items (id int PRIMARY KEY, note text)')
	  for $source, @targets;
	$source->query('CREATE PUBLICATION changes FOR TABLE items');
	return;
}

# Returns sessions on a new database of each node, and a stream between them.
sub follow_items
{
	my ($source_node, $target_node) = @_;
	my $source = new_database($source_node, 'source');
	my $target = new_database($target_node, 'target');
	$target->query('CREATE EXTENSION replapply');
	publish_items($source, $target);
	return ($source, $target,
		__PACKAGE__->new($source, $target, 'erp')->create);
}

sub slots_at
{
	my ($source) = @_;
	return $source->query(
		q{SELECT string_agg(slot_name, ' ' ORDER BY slot_name) FROM pg_replication_slots}
	) =~ s/^NULL$//r;
}

# A query that counts a database's workers.
sub workers_in
{
	my ($dbname) = @_;
	return "SELECT count(*) FROM pg_stat_activity
			WHERE backend_type = 'replapply worker' AND datname = '$dbname'";
}

# For a stream that exists already, or is yet to.
sub new
{
	my ($class, $source, $target, $name) = @_;
	return bless { source => $source, target => $target, name => $name },
	  $class;
}

sub call_sql
{
	my ($self, $routine, %args) = @_;
	my $arguments = join ', ', literal($self->{name}),
	  map { "$_ => " . literal($args{$_}) }
	  grep { defined $args{$_} } sort keys %args;
	return "$routine($arguments)";
}

sub create_sql
{
	my ($self, %options) = @_;
	return 'SELECT '
	  . $self->call_sql(
		'repl_create_stream',
		conninfo => $self->{source}->connstr,
		publication => 'changes',
		%options);
}

sub create
{
	my ($self, %options) = @_;
	$self->{target}->query($self->create_sql(%options));
	return $self;
}

sub run
{
	my ($self, $verb, @call) = @_;
	$self->{target}->query("$verb " . $self->call_sql(@call));
	return $self;
}

sub alter
{
	my ($self, %options) = @_;
	return $self->run('SELECT', 'repl_alter_stream', %options);
}

sub drop  { return shift->run('SELECT', 'repl_drop_stream') }
sub start { return shift->run('SELECT', 'repl_start') }
sub stop  { return shift->run('SELECT', 'repl_stop') }
sub pull  { return shift->run('CALL', 'repl_pull') }

# Times out before the session does, so that a failure shows the last error.
sub catch_up
{
	my ($self, $timeout) = @_;
	$timeout //= 0.9 * $PostgreSQL::Test::Utils::timeout_default . ' s';
	return $self->run('CALL', 'repl_wait', timeout => $timeout);
}

sub slot
{
	my ($self) = @_;
	return $self->{target}->query(
		'SELECT slot FROM repl_streams WHERE stream = '
		  . literal($self->{name}));
}

sub status_sql
{
	my ($self, $columns) = @_;
	return "SELECT $columns FROM repl_stat_streams WHERE stream = "
	  . literal($self->{name});
}

sub status
{
	my ($self, $columns) = @_;
	return $self->{target}->query($self->status_sql($columns));
}

# Passes once the stream's status is as expected.
sub shows
{
	my ($self, $columns, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually($self->{target}, $self->status_sql($columns),
		$expected, $name);
}

1;
