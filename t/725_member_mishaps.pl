# What is left half done or unlike between members neither drifts nor gets stuck.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use Replapply::Member;
use Replapply::Poll qw(await);
use Replapply::Stream;
use Replapply::Test qw(error_of new_database tables_match);
use Test::More;

my $TABLE = 'CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE, n int NOT NULL DEFAULT 0)';
my $ENABLE = q{SELECT repl_enable_multiwriter('t')};

my @sites = map { Replapply::Member->start($_, '') } qw(north south west);
my ($north, $south, $west) = @sites;

sub fails
{
	my ($site, $sql, $pattern, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like(error_of(sub { $site->query($sql) }), $pattern, $name);
}

# All sites get new databases with the table, and north founds a membership.
sub start_over
{
	my ($sql) = @_;
	$_->query("SELECT repl_stop(stream) FROM repl_streams WHERE conninfo <> ''") for @sites;
	$_->reset_to("$TABLE; " . ($sql // '')) for @sites;
	$north->join_via->query($ENABLE);
	return;
}

sub stop_stream
{
	my ($from, $to) = @_;
	return Replapply::Stream->new($from, $to, $from->{name})->stop;
}

# Cancels a call that joins or rejoins, once the members have heard of it.
sub interrupt
{
	my ($site, $sql) = @_;
	$site->query('BEGIN; LOCK t IN ROW EXCLUSIVE MODE');
	my $call = IPC::Run::start([ 'psql', '-Xq', '-c', $sql, $site->connstr ], '2>' => \my $said);
	await($north, "SELECT count(*) = 1 FROM repl_sites WHERE (site, state) = ('$site->{name}', 'joining')");
	$site->query("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query ^@ 'CALL repl_'; COMMIT");
	$call->finish;
	return;
}

sub ids { my ($site) = @_; return $site->query('SELECT array_agg(id ORDER BY id) FROM t') }

subtest 'a site is parted in the middle of rejoining' => sub {
	start_over();
	$_->join_via($north) for $south, $west;
	stop_stream($south, $west);
	$south->query('INSERT INTO t VALUES (1)');
	await($north, 'SELECT count(*) = 1 FROM t');

	interrupt($south, 'CALL repl_rejoin()');

	fails($north, "CALL repl_part('south')", qr/55000: site "south" has not finished rejoining/, 'that needs force');
	fails($north, "CALL repl_part('south', true)", qr/WARNING.*its last changes could not be loaded/, 'which warns');
	is(ids($west), '{1}', 'and levels the others');
};

subtest 'a site is parted after its rows have reached one member' => sub {
	start_over();
	$south->join_via($north)->query(
		q{CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		  CREATE TRIGGER refuse AFTER INSERT ON t FOR EACH ROW WHEN ((repl_change()).stream = 'west') EXECUTE FUNCTION refuse();
		  ALTER TABLE t ENABLE ALWAYS TRIGGER refuse});
	$west->query("SELECT repl_set_site('west'); $ENABLE; INSERT INTO t VALUES (1)");
	fails($west, $west->join_sql($north), qr/site "south".*disk_full/s, 'the join fails');
	is(ids($north) . ids($south), '{1}NULL', 'half way');
	$north->query("CALL repl_part('west')");
	is(ids($south), '{1}', 'parting levels the members');
	is(join(' ', map { $_->plumbing } @sites), '1|1|1 1|1|1 0|0|0', 'and leaves nothing behind');
};

subtest 'a site is parted while another is not following' => sub {
	start_over();
	$_->join_via($north) for $south, $west;
	$west->query('CALL repl_rejoin()');
	$north->query("CALL repl_part('west')");
	interrupt($west, $west->join_sql($north));
	fails($north, "CALL repl_part('south')", qr/site "west" has not finished joining/, 'one that is joining');
	$north->query("CALL repl_part('west')");

	$south->back_up('dump')->restore;
	fails($north, "CALL repl_part('north')", qr/site "south" has been restored/, 'one that is rewound');
};

subtest 'a restored site has to queue a change that it had lost' => sub {
	start_over();
	$_->join_via($north) for $south, $west;
	$south->back_up('dump');
	stop_stream($south, $north);
	$south->query("INSERT INTO t VALUES (1, 'ada')");
	await($west, 'SELECT count(*) = 1 FROM t');
	$south->restore;
	$north->query("INSERT INTO t VALUES (2, 'ada')");
	error_of(sub { $south->query('CALL repl_rejoin()') });
	$north->query("UPDATE t SET email = 'bea' WHERE id = 2");
	is(ids($_->wait_all), '{1,2}', "it reaches $_->{name}") for @sites;
};

subtest 'a site that has purged while apart comes back' => sub {
	start_over();
	$south->join_via($north)->query("CALL repl_part('south')");
	$north->query('INSERT INTO t VALUES (1)');
	$south->query("SET client_min_messages = error; INSERT INTO t VALUES (2); DELETE FROM t; SELECT repl_purge('0')");
	is(ids($south->join_via($north)->wait_all) . ids($north), '{1}{1}', "with the members' older rows");
};

subtest 'a queued change is edited' => sub {
	start_over();
	$south->join_via($north)->query("ALTER TABLE t ADD CHECK (email <> 'bad')");
	$north->query("INSERT INTO t VALUES (1, 'bad')");
	await($south, 'SELECT count(*) = 1 FROM repl_failed');
	fails($south, "SELECT repl_edit_failed(id, replace(change::text, 'bad', 'good')::jsonb) FROM repl_failed",
		qr/WARNING.*the edit reaches no other site/, 'which warns');
};

subtest 'a later table differs' => sub {
	start_over();
	$south->join_via($north);
	$north->query("CREATE TABLE later (id int PRIMARY KEY, price numeric(9, 2) NOT NULL); SELECT repl_enable_multiwriter('later')");
	fails($south, "BEGIN; CREATE TABLE later (id int, $_->[0]); SELECT repl_enable_multiwriter('later'); ROLLBACK",
		qr/tables differ between this site and site "north".*"price" of table public.later is $_->[1] here/s, "refused: $_->[0]")
	  for [ 'price numeric(9), PRIMARY KEY (id)', 'of type numeric\(9,0\)' ],
	  [ 'price numeric(9, 2), PRIMARY KEY (id, price)', 'of type numeric\(9,2\), in the key' ],
	  [ 'PRIMARY KEY (id)', 'missing' ];
	$south->query("CREATE TABLE later (id int PRIMARY KEY, price numeric(9, 2)); SELECT repl_enable_multiwriter('later')");
	$south->wait_all->query('ALTER TABLE later ALTER price TYPE numeric(9)');
	fails($north, 'CALL repl_wait_all()', qr/disagree on column "price" of table public.later/, 'a later difference is found');
};

subtest 'a key gets its sequence later' => sub {
	start_over();
	$_->join_via($north) for $south, $west;
	$_->query('ALTER TABLE t ALTER id ADD GENERATED BY DEFAULT AS IDENTITY') for @sites;
	$_->query("SET client_min_messages = error; $ENABLE") for @sites;
	my %residues = map { $_->query('INSERT INTO t DEFAULT VALUES RETURNING id % 16') => 1 } @sites;
	is(scalar keys %residues, 3, 'enabling again interleaves it');
};

subtest 'clashes of a join heal, though tombstones have been purged' => sub {
	start_over();
	$north->query("INSERT INTO t VALUES (1, 'ada'), (2, 'bad'); INSERT INTO t VALUES (3); DELETE FROM t WHERE id = 3");
	$north->query("SELECT repl_purge('0')");
	$south->query("SELECT repl_set_site('south'); $ENABLE; INSERT INTO t VALUES (50, 'ada')");
	$south->query("ALTER TABLE t ADD CONSTRAINT picky CHECK (email <> 'bad')");
	error_of(sub { $south->join_via($north) });
	is($south->query('SELECT count(*) FROM repl_failed'), 2, 'two older rows are queued');
	$south->query("UPDATE t SET email = 'bea' WHERE id = 50; ALTER TABLE t DROP CONSTRAINT picky");
	is(ids($south->wait_all) . ids($north), '{1,2,50}' x 2, 'and arrive');
};

subtest 'a table is disabled at one member' => sub {
	start_over();
	$south->join_via($north)->query('INSERT INTO t SELECT generate_series(1, 4)');
	$north->wait_all->query('DELETE FROM t WHERE id = 4');
	$north->wait_all;
	stop_stream($south, $north);
	$south->query("DELETE FROM t WHERE id = 1; SELECT repl_disable_multiwriter('t'); DELETE FROM t WHERE id = 2");
	fails($south, 'CALL repl_rejoin()', qr/WARNING.*public.t is not a multiwriter table here.*deleted here come back/s, 'rejoining warns');
	is(ids($south->wait_all) . ids($north), '{2,3}' x 2, 'a delete from before is not lost');

	$north->query("SELECT repl_purge('0')");
	$south->query("SELECT repl_disable_multiwriter('t'); INSERT INTO t VALUES (9)");
	my ($remedy) = error_of(sub { $south->query('CALL repl_rejoin()') }) =~ /older than the source's purged.*(SELECT \* FROM repl_refresh.*?;)/s;
	ok($remedy, 'a new row could be one whose tombstone is purged');
	$south->query($remedy);
	$south->query('CALL repl_rejoin()');
	tables_match($north, $south->wait_all, 't', 'the hint lets it rejoin');
};

subtest 'a site with a copy joins after the rules have changed' => sub {
	start_over('ALTER TABLE t ADD step int, ADD a int, ADD b int; INSERT INTO t VALUES (1)');
	$north->query('UPDATE t SET n = 10, step = 1, a = 1');
	$north->query(q{SELECT repl_enable_multiwriter('t', '{n}', merge => '{"step": "max"}', column_groups => '[["a", "b"]]')});
	$north->query('UPDATE t SET n = n + 2, step = 2');
	$south->join_via($north)->query('UPDATE t SET n = n + 1');
	is($_->wait_all->query('SELECT n, step, a FROM t'), '13|2|1', "$_->{name} has all writes") for $north, $south;
};

subtest 'text that would merge by value in another order' => sub {
	start_over();
	fails(
		$north,
		q{BEGIN; CREATE EXTENSION citext; ALTER TABLE t ADD tags citext[];
		  SELECT repl_enable_multiwriter('t', merge => '{"tags": "union"}'); ROLLBACK},
		qr/42804.*citext\[\] has no order that is sure/s, 'citext is refused');

	$north->query(q{SELECT repl_enable_multiwriter('t', merge => '{"email": "max"}')});
	my $other = new_database($south->{node}, 'other', "TEMPLATE template0 ENCODING 'WIN1252' LOCALE 'C'");
	$other->query("CREATE EXTENSION replapply; $TABLE");
	fails($other, sprintf('CALL repl_join($$other$$, $$%s$$, $$%s$$)', $other->connstr, $north->connstr),
		qr/disagree on the order of the text in column "email".*WIN1252 here/s, 'and so is another encoding');
};

done_testing();
