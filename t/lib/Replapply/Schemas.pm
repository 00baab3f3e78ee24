# Compares what two databases hold in some schemas: definitions and rows.
package Replapply::Schemas;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Replapply::Stream;
use Replapply::Test qw(new_database);
use Test::More;

our @EXPORT_OK = qw(definitions_in rows_in mirrors replicate last_change);

my $KEPT = q{'^repl_kept_'};

my $databases = 0;

# Returns a new database with what the SQL creates, another that was empty, and a
# stream that applies schema changes to it. The role "keeper" must exist there.
sub replicate
{
	my ($source_node, $target_node, $sql, %options) = @_;
	my $name = 'shop' . ++$databases;
	my ($source, $target) = map { new_database($_, $name) } $source_node, $target_node;
	$source->query($sql);
	$source->query('CREATE PUBLICATION changes FOR ALL TABLES') unless $sql =~ /CREATE PUBLICATION/;
	$target->query(
		"CREATE EXTENSION replapply;
		 GRANT CREATE ON DATABASE $name TO keeper; GRANT CREATE ON SCHEMA public TO keeper");
	my $stream = Replapply::Stream->new($source, $target, 's')
	  ->create(schema_changes => 'apply', table_owner => 'keeper', %options);
	return ($source, $target, $stream);
}

sub last_change
{
	my ($target, $columns) = @_;
	return $target->query("SELECT $columns FROM repl_schema_changes ORDER BY id DESC LIMIT 1");
}

sub tables_sql
{
	my ($schemas) = @_;
	return qq{SELECT oid, format('%s.%I', relnamespace::regnamespace, relname) AS name, relkind, relispartition, relpartbound, relreplident
		FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text ~ '^($schemas)\$' AND relname !~ $KEPT};
}

# A line for each fact of each table. The names of sequences are left out, and so is
# what a partition has from its parent.
sub definitions_in
{
	my ($database, $schemas) = @_;
	my $tables = tables_sql($schemas);
	return split /\n/, $database->query(
		qq{WITH t AS ($tables) SELECT name || ' ' || fact COLLATE "C" FROM t, LATERAL (
			SELECT concat_ws(' ', relreplident, pg_get_partkeydef(t.oid), pg_get_expr(relpartbound, t.oid),
				(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = t.oid))
			UNION ALL SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod),
				(SELECT string_agg(enumlabel, ',' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = atttypid),
				CASE WHEN NOT relispartition THEN concat_ws(' ', attnotnull, attidentity, attgenerated,
					regexp_replace(pg_get_expr(adbin, adrelid), 'nextval.*', 'serial')) END)
			FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
			WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND attname !~ $KEPT
			UNION ALL SELECT concat(conname, ' ', pg_get_constraintdef(oid)) FROM pg_constraint
			WHERE conrelid = t.oid AND contype IN ('p', 'u', 'c', 'x') AND conparentid = 0 AND coninhcount = 0
			UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class c ON c.oid = indexrelid
			WHERE indrelid = t.oid AND NOT c.relispartition) facts (fact) ORDER BY 1});
}

# A line for each row, with its table's name first.
sub rows_in
{
	my ($database, $schemas) = @_;
	my $tables = tables_sql($schemas);
	my $sql = $database->query(
		qq{SELECT string_agg(format(\$q\$SELECT %L || (SELECT jsonb_object_agg(key, CASE WHEN length(value) > 60 THEN md5(value) ELSE value END)
			FROM jsonb_each_text(to_jsonb(r)) WHERE key !~ $KEPT)::text COLLATE "C" FROM ONLY %s r\$q\$, name || ' ', name), ' UNION ALL ')
		   FROM ($tables) t WHERE relkind = 'r'});
	return $sql eq 'NULL' ? () : split /\n/, $database->query("$sql ORDER BY 1");
}

# Passes if the target has the source's definitions and rows, and no others.
sub mirrors
{
	my ($source, $target, $name, $schemas) = @_;
	my ($wanted, $got) =
	  map { [ definitions_in($_, $schemas // 'public'), rows_in($_, $schemas // 'public') ] } $source, $target;
	my %count;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$count{$_}++ for @$got;
	$count{$_}-- for @$wanted;
	return is(join("\n", map { ($count{$_} > 0 ? 'extra: ' : 'lacking: ') . $_ } grep { $count{$_} } sort keys %count), '', $name);
}

1;
