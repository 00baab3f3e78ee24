# Hands a slot's messages to repl_apply, in the ways that consumers do.
#
# Each function takes the target's session, the messages, and repl_apply's
# other arguments by name; "lsns => 1" passes the slot's lsn column. Each
# returns the counts that are not zero, such as "applied=2 duplicates=1".
package Replapply::Apply;

use strict;
use warnings FATAL => 'all';

use Exporter           qw(import);
use Replapply::Session qw(literal);

our @EXPORT_OK = qw(apply_batch apply_bytes apply_pasted apply_singly catch_up);

my @COUNTS = qw(applied resolved noops duplicates filtered failed);

sub apply_batch
{
	my ($target, $messages, %args) = @_;
	my $changes = join ', ', map { message_literal($_) } @$messages;
	return summarize(
		$target->query(call_sql("ARRAY[$changes]", $messages, %args)));
}

# As bytea[], whatever the format.
sub apply_bytes
{
	my ($target, $messages, %args) = @_;
	return apply_batch($target, [ map { +{ %$_, binary => 1 } } @$messages ],
		%args);
}

# As one text, with CRLF and a blank line after each message.
sub apply_pasted
{
	my ($target, $messages, %args) = @_;
	my $text = join '', map { "$_->{data}\r\n\r\n" } @$messages;
	return summarize(
		$target->query(call_sql(literal($text) . '::text', [], %args)));
}

# One message a call. Outside a transaction block, each call commits.
sub apply_singly
{
	my ($target, $messages, %args) = @_;
	return summarize(
		map { $target->query(call_sql(message_literal($_), [$_], %args)) }
		  @$messages);
}

# The safe order: peek, apply, commit, advance. Takes a slot, not messages.
sub catch_up
{
	my ($target, $slot, %args) = @_;
	my @messages = $slot->peek or return '';
	my $counts = apply_batch($target, \@messages, %args);
	$slot->advance_past($messages[-1]);
	return $counts;
}

sub message_literal
{
	my ($message) = @_;
	return literal($message->{data}) . '::text' unless $message->{binary};
	return literal('\x' . unpack 'H*', $message->{data}) . '::bytea';
}

sub call_sql
{
	my ($changes, $messages, %args) = @_;
	$args{lsns} = '{' . join(',', map { $_->{lsn} } @$messages) . '}'
	  if $args{lsns};
	my $arguments = join ', ', $changes,
	  map { "$_ => " . literal($args{$_}) } sort keys %args;
	return 'SELECT ' . join(', ', @COUNTS) . " FROM repl_apply($arguments)";
}

sub summarize
{
	my @results = @_;
	my %total;
	for my $result (@results)
	{
		my @counts = split /[|]/, $result;
		$total{$_} += shift @counts for @COUNTS;
	}
	return join ' ', map { "$_=$total{$_}" } grep { $total{$_} } @COUNTS;
}

1;
