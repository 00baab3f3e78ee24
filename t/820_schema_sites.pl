# Sites that follow each other are altered one by one, under traffic.

use strict;
use warnings FATAL => 'all';

use List::Util       qw(shuffle);
use Replapply::Poll  qw(await);
use Replapply::Sites qw(start_site_node open_site follow_site);
use Replapply::Test  qw(tables_match);
use Replapply::Traffic;
use Test::More;

my $node = start_site_node('sites');
srand($ENV{SCHEMA_SEED} // 1);

# Writes whichever columns the table has at that moment. Each delta is also booked.
my $APPLICATION = q{
	CREATE TABLE items (id int PRIMARY KEY, quantity int NOT NULL DEFAULT 0, note text, spare int);
	ALTER TABLE items REPLICA IDENTITY FULL;
	INSERT INTO items SELECT g, 0, 'first', g FROM generate_series(1, 6) g;
	CREATE SCHEMA local;
	CREATE TABLE local.bookings (amount int);
	CREATE FUNCTION local.work(first_id int, ids int) RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
		chosen int := first_id + floor(random() * ids);
		other name;
		delta name;
	BEGIN
		LOCK items IN ROW EXCLUSIVE MODE;
		SELECT attname INTO delta FROM pg_attribute WHERE attrelid = 'items'::regclass AND attnum = 2;
		SELECT attname INTO other FROM pg_attribute
		WHERE attrelid = 'items'::regclass AND attnum > 2 AND NOT attisdropped AND attname <> 'repl_version' ORDER BY random();
		EXECUTE format('UPDATE items SET %I = %1$I + 1 WHERE id = 1', delta);
		INSERT INTO local.bookings VALUES (1);
		EXECUTE format('UPDATE items SET %I = %L WHERE id = %s', other, (random() * 999)::int, chosen);
		IF random() < 0.2 THEN
			INSERT INTO items (id) VALUES (pg_current_xact_id()::text::int);
		END IF;
	END $$;};

my @STEPS = (
	'ADD colour int DEFAULT 7; ALTER TABLE items ALTER colour SET DEFAULT 8',
	'RENAME note TO remark',
	'RENAME quantity TO stock',
	'DROP spare',
	'RENAME colour TO hue');

sub let_some_pass
{
	my ($site) = @_;
	my $count = $site->query('SELECT count(*) FROM local.bookings');
	return await($site, "SELECT count(*) > $count + 10 FROM local.bookings");
}

# The first site is altered by hand, and each other as its streams propose.
sub alter_site_by_site
{
	my ($step, @sites) = @_;
	my ($first, @rest) = shuffle @sites;
	$first->query(
		"BEGIN; ALTER TABLE items $step;
		 SELECT repl_set_table('items', delta_columns => ARRAY[attname::text]) FROM pg_attribute
		 WHERE attrelid = 'items'::regclass AND attnum = 2 AND repl_site() IN ('north', 'south'); COMMIT");
	for my $site (@rest)
	{
		let_some_pass($site);
		$site->query("SELECT count(*) FROM repl_check('$first->{dbname}')");
		my $statements = $site->query(
			"SELECT statements FROM repl_schema_changes WHERE outcome = 'proposed' AND stream = '$first->{dbname}'");
		like($statements, qr/^ALTER TABLE/, "$step is proposed");
		$site->query("BEGIN; $statements COMMIT");
	}
	return let_some_pass($first);
}

sub play
{
	my ($set_up, $ids_of, @names) = @_;
	my @sites = map { open_site($node, $_, "$APPLICATION $set_up") } @names;
	my @streams;
	for my $target (@sites)
	{
		push @streams, map { follow_site($_, $target)->alter(on_drop => 'apply') } grep { $_ != $target } @sites;
	}
	$_->start for @streams;
	my @traffic = map { Replapply::Traffic->start($_, "SELECT local.work($ids_of->{$_->{dbname}})", 40) } @sites;
	for my $step (@STEPS)
	{
		alter_site_by_site($step, @sites);
		$_->{target}->query("SET client_min_messages = error; CALL repl_wait('$_->{name}', timeout => '1 min')") for @streams;
	}
	$_->end_pgbench for @traffic;
	$traffic[0]->stop;
	$_->catch_up for @streams;

	tables_match($sites[0], $_, 'items', "$_->{dbname} ends equal") for @sites[ 1 .. $#sites ];
	my $booked = 0;
	$booked += $_->query('SELECT sum(amount) FROM local.bookings') for @sites;
	is($sites[0]->query('SELECT sum(stock) FROM items'), $booked, 'with every delta');
	is($_->query(q{SELECT change FROM repl_schema_changes WHERE outcome <> 'applied'}), '', "nothing is left to do at $_->{dbname}") for @sites;
	$_->drop for @streams;
	$_->disconnect for @sites;
	return;
}

subtest 'two sites' => sub {
	play(q{SELECT repl_set_table('items', delta_columns => '{quantity}')}, { north => '2, 2', south => '4, 2' }, qw(north south));
};

subtest 'three multiwriter sites' => sub {
	my @names = qw(red green blue);
	play(q{SELECT repl_enable_multiwriter('items', delta_columns => '{quantity}')}, { map { $_ => '1, 6' } @names }, @names);
};

subtest 'a row that arrives while its table is being altered' => sub {
	my ($near, $far) = map { open_site($node, $_, $APPLICATION) } qw(near far);
	my $stream = follow_site($far, $near);
	$stream->start->catch_up;
	$near->query("BEGIN; ALTER TABLE items $STEPS[0]");
	$far->query('INSERT INTO items (id) VALUES (7)');
	await($far, q{SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = 'near' AND wait_event = 'relation'});
	$near->query('COMMIT');
	await($near, 'SELECT count(*) = 1 FROM items WHERE id = 7');
	is($near->query('SELECT colour FROM items WHERE id = 7'), 7, "gets the older rows' value, not the new default");
	$stream->drop;
	$_->disconnect for $near, $far;
};

done_testing();
