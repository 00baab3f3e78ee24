# A refresh's boundary covers only what the refresh has accounted for.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Stream qw(slots_at);
use Replapply::Test   qw(start_node new_database error_of);
use Test::More;

my $node = start_node('all', 'max_replication_slots = 30', 'max_wal_senders = 10');

sub new_site
{
	my ($name, $sql) = @_;
	my $site = new_database($node, $name);
	$site->query("CREATE EXTENSION replapply; $sql");
	return $site;
}

sub refresh
{
	my ($site, $table, $stream, $more) = @_;
	return $site->query("SELECT * FROM repl_refresh('$table', stream => '$stream', $more)");
}

sub rows_in
{
	my ($site, $table) = @_;
	return $site->rows_of($table) =~ s/\n/ /gr;
}

subtest 'keeping extra rows' => sub {
	my ($source, $target) = map {
		new_site(
			$_, "CREATE TABLE keyed (id int PRIMARY KEY, n int);
				 INSERT INTO keyed SELECT n, n FROM generate_series(1, 5) n;
				 CREATE TABLE keyless (n int);
				 ALTER TABLE keyless REPLICA IDENTITY FULL;
				 INSERT INTO keyless VALUES (1), (1), (2);
				 CREATE TABLE archive (id int PRIMARY KEY);
				 CREATE PUBLICATION changes FOR TABLE keyed, keyless;
				 CREATE PUBLICATION inserts FOR TABLE archive WITH (publish = 'insert')")
	} qw(source target);
	my $stream = Replapply::Stream->new($source, $target, 'erp')->create(publication => 'changes, inserts');
	my $keep = sub { return refresh($target, $_[0], 'erp', 'delete_extra => false') };
	$target->query(
		"ALTER TABLE keyed ADD mine text; UPDATE keyed SET mine = 'x' WHERE id = 3;
		 INSERT INTO keyed VALUES (50, 0); INSERT INTO keyless VALUES (1), (50)");

	$source->query(
		'DELETE FROM keyed WHERE id IN (1, 3); INSERT INTO keyed VALUES (3, 4), (6, 6);
		 UPDATE keyed SET id = 20 WHERE id = 2; DELETE FROM keyed WHERE id = 6;
		 DELETE FROM keyless WHERE n = 1; UPDATE keyless SET n = 3');
	is(refresh($target, 'keyed', 'erp', 'delete_extra => false, dry_run => true'),
		'1|1|2|2|0|0', 'a dry run counts the deletes in flight');
	$target->query("CALL repl_refresh_all('erp', delete_extra => false)");
	$stream->pull;
	is(rows_in($target, 'keyed'), '(20,2,) (3,4,x) (4,4,) (5,5,) (50,0,)', 'deletes and new keys arrive');
	is(rows_in($target, 'keyless'), '(1) (3) (50)', 'with no key, as many twins go as at the source');

	$target->query("SELECT repl_set_table('keyed', filter => 'n < 100')");
	$source->query('UPDATE keyed SET n = 100 WHERE id = 20');
	is($keep->('keyed'), '0|0|1|3|0|0', 'a row that leaves the filter goes');
	$target->query("INSERT INTO keyed VALUES (20, 0)");
	is($keep->('keyed'), '0|0|0|3|0|0', 'and a change that was covered is not made again');
	$target->query("SELECT repl_reset_table('keyed')");

	$stream->pull->alter(on_error => 'queue');
	$target->query('ALTER TABLE keyed ADD CONSTRAINT small CHECK (n < 9)');
	$source->query('BEGIN; DELETE FROM keyed WHERE id = 4; UPDATE keyed SET n = 9 WHERE id = 5; COMMIT');
	is($stream->pull->status('failed'), 2, 'a delete that is queued');
	$target->query('ALTER TABLE keyed DROP CONSTRAINT small');
	is($keep->('keyed') . ' ' . $stream->status('failed'), '0|2|1|1|0|0 0', 'is made too');

	$source->query('TRUNCATE keyed; INSERT INTO keyed VALUES (7, 7)');
	$target->query("SELECT repl_set_table('keyed', on_truncate => 'error')");
	like(error_of(sub { $keep->('keyed') }), qr/55000.*has truncated it/s, 'a TRUNCATE needs a policy');
	$target->query("SELECT repl_reset_table('keyed')");
	$keep->('keyed');
	is(rows_in($target, 'keyed'), '(7,7,)', 'and then leaves no extra row');

	$source->query('INSERT INTO archive VALUES (1), (2); DELETE FROM archive WHERE id = 1');
	like(error_of(sub { $keep->('archive') }), qr/55000.*has since lost/s, 'a row that only the stream has is not given up');
	$target->query('ALTER TABLE archive ADD CONSTRAINT big CHECK (id > 1)');
	$stream->pull;
	$keep->('archive');
	$target->query("ALTER TABLE archive DROP CONSTRAINT big; SELECT repl_retry('erp')");
	is(rows_in($target, 'archive'), '(1) (2)', 'nor one that only the queue has');
	$stream->drop;
};

my $stock = "CREATE TABLE stock (id int PRIMARY KEY, quantity int, note text);
	ALTER TABLE stock REPLICA IDENTITY FULL;
	INSERT INTO stock VALUES (1, 0);
	CREATE PUBLICATION changes FOR TABLE stock;
	SELECT repl_set_table('stock', delta_columns => '{quantity}')";

sub add
{
	my ($site, $amount) = @_;
	return $site->query("UPDATE stock SET quantity = quantity + $amount");
}

subtest 'deltas among two-way sites' => sub {
	my @names = qw(east west north);
	my %site = map { $_ => new_site($_, $stock) } @names;
	my %link;
	for my $here (@names)
	{
		$link{"$_ to $here"} = Replapply::Stream->new($site{$_}, $site{$here}, $_)->create(two_way => 'true')
		  for grep { $_ ne $here } @names;
	}
	my $slots = slots_at($site{east});
	my $settle = sub { $link{$_}->pull for sort keys %link };
	my $repair = sub { return refresh($site{north}, 'stock', 'east', 'force => true') };

	for my $case (
		[ 'west', 'west to east', 'a third site has reached only the source' ],
		[ 'west', 'west to north', 'it has reached only us' ],
		[ 'north', 'north to west', 'the source lacks a delta of ours' ])
	{
		my ($writer, $link, $name) = @$case;
		add($site{$writer}, 10);
		$link{$link}->pull;
		like(error_of($repair), qr/55000: .* deltas are on their way/, "refused if $name");
		$settle->();
	}

	add($site{north}, 1);
	$site{north}->query(
		q{DO $$ BEGIN CALL repl_refresh_all('east', force => true);
		  EXCEPTION WHEN object_not_in_prerequisite_state THEN END $$});
	is($site{north}->query('SELECT count(*) FROM pg_replication_slots WHERE active_pid = pg_backend_pid()'),
		0, 'a refusal that is caught leaves no slot');
	$settle->();

	add($site{west}, 1);
	$link{'west to north'}->alter(on_error => 'queue');
	$site{north}->query('ALTER TABLE stock ADD CONSTRAINT few CHECK (quantity < 32)');
	$settle->();
	$site{north}->query('ALTER TABLE stock DROP CONSTRAINT few');
	like(error_of($repair), qr/"west" has changes to it in repl_failed/, 'a queued delta is on its way too');
	$site{north}->query("SELECT repl_retry('west')");

	add($site{east}, 100);
	is($repair->(), '0|1|0|0|0|0', "the source's own deltas are no obstacle");
	$settle->();
	is(join(' ', map { $site{$_}->query('SELECT quantity FROM stock') } @names), '132 132 132', 'and the sums are equal');
	is(slots_at($site{east}), $slots, 'no slot is left');
};

subtest 'changes that were queued before their table was created' => sub {
	my $tables = 'CREATE TABLE first (id int PRIMARY KEY); CREATE TABLE second (id int PRIMARY KEY)';
	my $source = new_site('early', "$tables; CREATE PUBLICATION changes FOR TABLE first, second");
	my $target = new_site('late', '');
	my $stream =
	  Replapply::Stream->new($source, $target, 'erp')->create(publication => 'changes', on_error => 'queue');

	$source->query('INSERT INTO first VALUES (1); INSERT INTO second VALUES (1)');
	$stream->pull;
	$target->query($tables);
	$target->query("CALL repl_refresh_all('erp')");
	$source->query('UPDATE second SET id = 2');
	$stream->pull;
	is($target->query('SELECT count(*) FROM repl_failed'), 0, 'a load covers them');
	is(rows_in($target, 'second'), '(2)', 'and later changes do not wait');
};

subtest 'deltas of several one-way streams' => sub {
	my ($shop, $store, $total) = map { new_site($_, $stock) } qw(shop store total);
	my @streams = (
		Replapply::Stream->new($shop, $total, 'shop')->create(on_error => 'queue'),
		Replapply::Stream->new($store, $total, 'store')->create);
	my $repair = sub { return refresh($total, 'stock', 'shop', 'force => true') };

	add($shop, 1);
	is($repair->(), '0|1|0|0|0|0', 'a sum that only this stream has added to is refreshed');
	add($store, 5);
	$_->pull for @streams;
	like(error_of($repair), qr/55000: cannot overwrite delta column "quantity"/, 'one that another has added to is not');
	add($shop, 5);
	like(error_of($repair), qr/55000: cannot overwrite/, 'even if it is equal by chance');
	$_->pull for @streams;
	is($total->query('SELECT quantity FROM stock'), 11, 'so no delta is lost');
};

done_testing();
