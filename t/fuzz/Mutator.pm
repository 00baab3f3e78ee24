# Damages valid messages. Every choice comes from rand(), so srand() repeats it.
package Mutator;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(mutant);

my @NUMBERS = qw(
  0 -0 1 -1 2 99 255 1600 32768 65536 2147483647 2147483648 -2147483648
  4294967296 9223372036854775807 -9223372036854775808 18446744073709551616
  0.5 1e308 1e-400 1e131072 1e2147483647 99999999999999999999999999999999999999);
my @INTEGERS = (
	0, 1, 2, 16, 17, 25, 705, 1007, 1600, 2249, 2277, 2281, 9999, 0xffff,
	0x7fffffff, 0x80000000, 0xffffffff);
my @TOKENS = (
	qw(null true NaN -Infinity infinity "" {} [] [[]] [null] {"a":1} '' => \\
	  \\x \\u0000 \\ud800 \\" 04/03/2024 BC unchanged-toast-datum
	  __debezium_unavailable_value),
	split(//, qq({}[]()"':,.= \n\r\0\xff\xc3)),
	"\xf0\x9f\x98\x80",
	'a' x 70,
	'[' x 1100);
my $WORD = qr/[\w.+-]+/a;
my $VALUE = qr/"(?:[^"\\]|\\.)*"|'[^']*'|$WORD/;

sub any_of
{
	my ($list) = @_;
	return $list->[ rand @$list ];
}

# The offset and length of the first match after a random place, if any.
sub somewhere
{
	my ($text, $pattern) = @_;
	pos($text) = int rand length $text;
	return $text =~ /$pattern/g ? ($-[0], $+[0] - $-[0]) : ();
}

sub piece_of
{
	my ($text, $pattern) = @_;
	my ($offset, $length) = somewhere($text, $pattern);
	return substr $text, $offset // 0, $length // 0;
}

# Each is what to replace, and what with, given another valid message. Those
# that keep a message's length or its syntax are the ones that reach binding.
my @MUTATIONS = (
	[ qr/./s, sub { chr rand 256 } ],
	[ qr/./s, sub { chr(ord($_[0]) ^ 1 << rand 8) } ],
	[ qr/\w/a, sub { any_of([ 0 .. 9, 'a' .. 'f', qw(- . : e) ]) } ],
	[ qr/\d/a, sub { int rand 10 } ],
	[ qr/\d+/a, sub { any_of(\@NUMBERS) } ],
	[ qr/(?<=:)-?\d[\d.]*/a, sub { any_of(\@NUMBERS) } ],
	[ qr/\0.../s, sub { pack 'N', any_of(\@INTEGERS) } ],
	[ qr/(?:)/, sub { any_of(\@TOKENS) } ],
	[ $WORD, sub { any_of(\@TOKENS) } ],
	[ $WORD, sub { piece_of($_[1], $WORD) } ],
	[ qr/(?<=:)(?:$VALUE)/, sub { any_of(\@TOKENS) } ],
	[ qr/(?<=:)(?:$VALUE)/, sub { piece_of($_[1], qr/(?<=:)(?:$VALUE)/) } ],
	[ qr/[, ][^, ]+/, sub { $_[0] x rand 3 } ],
	[ qr/.{1,8}/s, sub { $_[0] x rand 4 } ],
	[ qr/.*/s, sub { '' } ],
	[ qr/.*/s, sub { piece_of($_[1], qr/.*/s) } ]);

# These change a digit, or one of pgoutput's values along with its length.
my @GENTLE = (
	[ qr/\d/a, sub { any_of([ 1 .. 9, qw(1 . e -) ]) } ],
	[ qr/\d/a, sub { 1 + int rand 9 } ],
	[   qr/[tb]\0\0\0(.)(??{ '[\0-\xff]' x ord $1 })/s,
		sub {
			my ($kind, $value) = unpack 'a N/a', $_[0];
			substr $value, rand length $value, rand 5,
			  any_of(
				[   '', any_of(\@TOKENS),
					any_of(\@NUMBERS), pack('N', any_of(\@INTEGERS))
				]);
			return pack 'a N/a', $kind, $value;
		}
	]);

# A seed is a list of messages. Returns a changed copy of one of the seeds.
sub mutant
{
	my ($seeds) = @_;
	my $seed = any_of($seeds);
	my @messages = @$seed;

	while ("@messages" eq "@$seed" || rand() < 0.25)
	{
		my $other = any_of(any_of($seeds));

		# Where there are several, the one before the COMMIT is a row.
		my $place = @messages > 1 && rand() < 0.6 ? -2 : int rand @messages;
		if (rand() < 0.03)
		{
			splice @messages, rand @messages, rand 2, $other;
			next;
		}
		my ($pattern, $replace) =
		  @{ any_of(rand() < 0.25 ? \@GENTLE : \@MUTATIONS) };
		my ($offset, $length) = somewhere($messages[$place], $pattern);
		next unless defined $offset;
		my $old = substr $messages[$place], $offset, $length;
		substr $messages[$place], $offset, $length, $replace->($old, $other);
	}
	return \@messages;
}

1;
