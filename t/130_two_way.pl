# What a two-way stream applies does not come back.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Replapply::Apply qw(apply_batch apply_singly catch_up);
use Replapply::Slot  qw(@FORMATS);
use Replapply::Stream;
use Replapply::Test qw(start_node new_database error_of);
use Test::More;

my $node = start_node('main', 'max_prepared_transactions = 1');
my @sites = my ($east, $west) = map { new_database($node, $_) } qw(east west);
$_->query(
	"CREATE EXTENSION replapply;
	 CREATE TABLE stock (id int PRIMARY KEY, quantity int);
	 ALTER TABLE stock REPLICA IDENTITY FULL;
	 INSERT INTO stock VALUES (1, 0);
	 SELECT repl_set_table('stock', delta_columns => '{quantity}');
	 CREATE PUBLICATION changes FOR TABLE stock;
	 CREATE PUBLICATION everything FOR ALL TABLES") for @sites;

sub reset_stock
{
	$_->query('UPDATE stock SET quantity = 10') for @sites;
}

sub sell
{
	$east->query('UPDATE stock SET quantity = quantity + 10');
	$west->query('UPDATE stock SET quantity = quantity + 20');
}

sub quantities
{
	return join ' ', map { $_->query('SELECT quantity FROM stock') } @sites;
}

for my $publication (qw(changes everything))
{
	subtest "pulled streams on publication $publication" => sub {
		reset_stock();
		my @streams = map {
			Replapply::Stream->new(@$_, 'peer')
			  ->create(two_way => 'true', publication => $publication)
		} [ $west, $east ], [ $east, $west ];

		sell();
		$_->pull for (@streams) x 3;
		is(quantities(), '40 40', 'each change counts once');
		sell();
		$_->start for @streams;
		$_->catch_up for (@streams) x 3;
		is(quantities(), '70 70', 'also with workers');
		is($_->query('SELECT updates FROM repl_stat_tables'),
			2, 'a site applies only what the other wrote') for @sites;

		# An origin is kept while a slot has yet to read past it.
		$_->stop->pull for @streams;
		$_->query('SET client_min_messages = error') for @sites;
		$_->drop for @streams;
		$_->query('RESET client_min_messages') for @sites;
	};
}

sub peek_with_origins
{
	my ($slot, $format) = @_;
	return [ $slot->peek($format =~ /wal2json/ ? ('include-origin' => 'on') : ()) ];
}

for my $format (@FORMATS)
{
	for my $apply (\&apply_batch, \&apply_singly)
	{
		my $calls = $apply == \&apply_batch ? 'one call' : 'a call a message';
		subtest "$format through repl_apply, in $calls" => sub {
			reset_stock();
			$_->query("SELECT repl_create_stream('peer', two_way => true)")
			  for @sites;
			my @slots = map {
				Replapply::Slot->create($sites[$_], $format, name => "site$_")
			} 0, 1;
			my $send = sub {
				my ($from) = @_;
				return $apply->(
					$sites[ 1 - $from ],
					peek_with_origins($slots[$from], $format),
					stream => 'peer');
			};

			sell();
			like($send->(0), qr/^resolved=1\b/, 'east reaches west');
			like(
				$send->(1),
				qr/^resolved=1 filtered=\d+$/,
				"west's own change reaches east, and the echo is dropped");
			unlike($send->($_), qr/applied|resolved/, 'nothing more comes')
			  for 0, 1;
			is(quantities(), '40 40', 'each change counts once');

			$_->drop for @slots;
			$_->query("SELECT repl_drop_stream('peer')") for @sites;
			is($east->query('SELECT count(*) FROM pg_replication_origin'),
				0, 'the origins go with the streams');
		};
	}
}

$east->query("SELECT repl_create_stream('peer', two_way => true)");

subtest 'wal2json without include-origin' => sub {
	reset_stock();
	my $slot = Replapply::Slot->create($west, 'wal2json2');
	sell();
	like(
		error_of(sub { catch_up($east, $slot, stream => 'peer') }),
		qr/22023: .*HINT: .*include-origin/s,
		'is refused');
	$slot->drop;
};

subtest 'origins' => sub {
	reset_stock();
	my $slot = Replapply::Slot->create($west, 'pgoutput');
	my $back = Replapply::Slot->create($east, 'pgoutput', name => 'back');
	$west->query(
		"SELECT pg_replication_origin_create('subscription');
		 SELECT pg_replication_origin_session_setup('subscription');
		 UPDATE stock SET quantity = 11;
		 SELECT pg_replication_origin_session_reset()");
	like(
		error_of(
			sub {
				$east->query('BEGIN');
				apply_batch($east, [ $slot->peek ], stream => 'peer');
				$east->query("PREPARE TRANSACTION 'later'");
			}),
		qr/0A000: cannot PREPARE/,
		'a tagged transaction cannot be prepared');
	is(catch_up($east, $slot, stream => 'peer'),
		'applied=1', "another tool's origin is no echo");

	$east->query('UPDATE stock SET quantity = 12');
	is(scalar(grep { $_->{data} =~ /^O/ } $back->peek),
		1, "the session's next transaction is not tagged");
	like(
		error_of(sub { $east->query("SELECT repl_drop_stream('peer')") }),
		qr/WARNING: .*was kept.*"back".*HINT: /s,
		'an origin that a slot still needs outlives its stream');
};

$_->disconnect for @sites;
done_testing();
