# Real tools alter a source under traffic, and nobody touches the target.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file);
use Replapply::Poll         qw(await);
use Replapply::Schemas      qw(replicate mirrors);
use Replapply::Test         qw(start_node);
use Replapply::Traffic;
use Test::More;

my @nodes = (start_node('source'), start_node('target', 'shared_preload_libraries = replapply'));
plan skip_all => 'this server lacks pg_partman or pg_repack'
  if $nodes[0]->safe_psql('postgres', q{SELECT count(*) FROM pg_available_extensions WHERE name IN ('pg_partman', 'pg_repack')}) < 2;
$nodes[1]->safe_psql('postgres', 'CREATE ROLE keeper');
my ($host, $port) = ($nodes[0]->host, $nodes[0]->port);

sub run_tool
{
	my ($input, @command) = @_;
	my $output;
	IPC::Run::run(\@command, '<' => \$input, '>&' => \$output) or die "@command: $output";
	return $output;
}

sub ends_equal
{
	my ($source, $target, $stream) = @_;
	$stream->catch_up;
	mirrors($source, $target, 'the target ends equal');
	is($target->query(q{SELECT source, state, reason FROM repl_stream_tables WHERE state NOT IN ('following', 'excluded')}), '', 'with no table in doubt');
	is($target->query(q{SELECT change, reason FROM repl_schema_changes WHERE outcome IN ('proposed', 'blocked')}), '', 'and nothing left to do');
	$stream->drop;
	$_->disconnect for $source, $target;
	return;
}

for my $via_root (qw(true false))
{
	subtest "pg_partman, with publish_via_partition_root $via_root" => sub {
		my ($source, $target, $stream) = replicate(
			@nodes, qq{
			CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
			CREATE TABLE events (id bigserial PRIMARY KEY, note text) PARTITION BY RANGE (id);
			CREATE INDEX ON events (note);
			SELECT partman.create_parent('public.events', 'id', 'native', '100', p_premake => 1);
			UPDATE partman.part_config SET retention = '300', retention_keep_table = false;
			CREATE PUBLICATION changes FOR ALL TABLES WITH (publish_via_partition_root = $via_root)},
			on_drop => 'apply', exclude_tables => '{partman.*}');
		$stream->start->catch_up;
		my $traffic = Replapply::Traffic->start($source, q{INSERT INTO events (note) VALUES (random())}, 200);
		for my $round (1 .. 4)
		{
			await($source, "SELECT max(id) > $round * 220 FROM events");

			# Rows that have outrun the partitions are in the default one, and must move first.
			$source->query(
				q{BEGIN; LOCK events; SELECT partman.partition_data_id('public.events', p_batch_count => 99);
				  SELECT partman.run_maintenance(); COMMIT});
		}
		$traffic->stop;
		is($source->query(q{SELECT to_regclass('events_p0'), 'events_p800'::regclass}), 'NULL|events_p800', 'partitions come and go');
		ends_equal($source, $target, $stream);
	};
}

subtest 'pg_repack' => sub {
	my ($source, $target, $stream) = replicate(
		@nodes, q{
		CREATE EXTENSION pg_repack;
		CREATE TABLE items (id int PRIMARY KEY, amount int, note text); CREATE INDEX ON items (amount);
		INSERT INTO items SELECT g, g, repeat('x', 50) FROM generate_series(1, 20000) g},
		exclude_tables => '{repack.*}');
	$stream->start->catch_up;
	my $files = q{SELECT pg_relation_filenode('items')};
	my @before = map { $_->query($files) } $source, $target;
	my $traffic = Replapply::Traffic->start($source, "\\set id random(1, 20000)\nUPDATE items SET amount = amount + 1 WHERE id = :id");
	for my $options ([], ['--order-by=amount'], ['--only-indexes'])
	{
		run_tool('', 'pg_repack', "--host=$host", "--port=$port", "--dbname=$source->{dbname}", '--table=items', @$options);
		$stream->catch_up if @$options;
	}
	$traffic->stop;
	isnt($source->query($files), $before[0], 'the table is rewritten there');
	is($target->query($files), $before[1], 'and not here');
	ends_equal($source, $target, $stream);
};

# Each is a version of an application's models. Django works out the migrations.
my @MODELS = (
	[ 'name = m.CharField(max_length=20)', 'stock = m.IntegerField(default=0)', 'remark = m.TextField(null=True)' ],
	[ 'name = m.CharField(max_length=80, db_index=True)', 'stock = m.IntegerField(default=0)', 'remark = m.TextField(null=True)',
		'active = m.BooleanField(default=True)' ],
	[ 'title = m.CharField(max_length=80, db_index=True)', 'stock = m.IntegerField(default=0)', 'remark = m.TextField(default="none")',
		'active = m.BooleanField(default=True)' ],
	[ 'title = m.CharField(max_length=80, unique=True)', 'stock = m.PositiveBigIntegerField(default=0)',
		'owner = m.ForeignKey("auth.User", m.CASCADE, null=True)', 'groups = m.ManyToManyField("auth.Group")' ]);

subtest 'Django' => sub {
	my ($source, $target, $stream) = replicate(@nodes, 'SELECT', on_drop => 'apply');
	my $project = PostgreSQL::Test::Utils::tempdir();
	local $ENV{PYTHONPATH} = $project;
	local $ENV{PYTHONDONTWRITEBYTECODE} = 1;
	my $django = sub { run_tool("y\n" x 9, '/usr/bin/python3', '-m', 'django', @_, '--settings=settings') };
	mkdir "$project/shop";
	append_to_file("$project/shop/__init__.py", '');
	append_to_file("$project/settings.py", <<"END");
SECRET_KEY = "test"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "$source->{dbname}", "HOST": "$host", "PORT": $port}}
END
	$stream->start;
	$django->('migrate', 'auth', '0001');
	$stream->catch_up;

	my $traffic;
	for my $fields (@MODELS)
	{
		unlink "$project/shop/models.py";
		append_to_file("$project/shop/models.py", join "\n    ", "from django.db import models as m\nclass Item(m.Model):", @$fields);
		$django->('makemigrations', 'shop');
		$django->('migrate');
		next if $traffic;
		$source->query('INSERT INTO shop_item (name, stock) SELECT g, g FROM generate_series(1, 500) g');
		$traffic = Replapply::Traffic->start($source, "\\set id random(1, 500)\nUPDATE shop_item SET stock = stock + 1 WHERE id = :id", 100);
	}
	$traffic->stop;
	$stream->catch_up;
	mirrors($source, $target, 'migrations arrive');
	is($target->query(q{SELECT count(*) FROM shop_item WHERE title = id::text}), 500, 'with the rows');
	$django->('migrate', 'shop', '0001');
	$django->('migrate', 'sessions', 'zero');
	ends_equal($source, $target, $stream);
};

done_testing();
