/*
 * record_check.c
 *		Report the tables that may differ from their source, and what never
 *		travels.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "apply/route.h"
#include "catalog/definitions.h"
#include "check/check.h"
#include "source/record.h"

/* clang-format off */

/* Large objects count if the whole database is published, or may be referred to. */
#define LARGE_OBJECTS_SQL \
	"SELECT count(*) FROM pg_largeobject_metadata" \
	" WHERE %s OR EXISTS (SELECT FROM pg_publication WHERE pubname = ANY (%s) AND puballtables)"

/* clang-format on */

static void
check_large_objects(Checker *checker)
{
	char *there = connection_value(checker->connection, LARGE_OBJECTS_SQL,
								   checker->sends_oids ? "true" : "false",
								   publications_array(checker->stream));

	if (sql_any("SELECT FROM pg_largeobject_metadata HAVING count(*) < $1::bigint",
				there))
		found_warning(checker, InvalidOid,
					  "Copy them with pg_dump once the source's writers have stopped, or keep such data in bytea columns.",
					  "the source has large objects that are not here, and logical decoding never sends them");
}

/* Report what the source has, but never sends.  The argument is a Checker. */
void
check_unsent(void *arg)
{
	Checker *checker = arg;

	foreach_ptr (const ObservedTable, table,
				 unlogged_tables_read(checker->connection, checker->stream))
	{
		char *name = quote_qualified_identifier(table->shape.name.schema,
												table->shape.name.name);

		found_warning(checker, table->shape.target,
					  psprintf("Run ALTER TABLE %s SET LOGGED at the source, and load the table. If it is not wanted, add it to exclude_tables.",
							   name),
					  "source table %s is unlogged, so its changes are never sent",
					  name);
	}
	check_large_objects(checker);
}

/* Report the parts of a published table's target that a crash would empty. */
void
check_target_is_logged(Checker *checker, Oid relid)
{
	foreach_oid (member, table_and_partitions(relid, AccessShareLock))
		if (get_rel_relkind(member) == RELKIND_RELATION &&
			get_rel_persistence(member) == RELPERSISTENCE_UNLOGGED)
			found_warning(checker, member,
						  psprintf("Run ALTER TABLE %s SET LOGGED. If the server has crashed since the table was loaded, load it again.",
								   qualified_name(member)),
						  "the table is unlogged, so a crash empties it while the stream keeps its position");
}

/* List the targets that a table's ancestors at the source have by their names. */
static List *
ancestors_targets(const Stream *stream, const RecordedTable *table)
{
	List *targets = NIL;

	foreach_ptr (const TableName, ancestor, table->ancestors)
	{
		Oid target = route_with_ancestors(stream, *ancestor, NIL).target;

		if (OidIsValid(target))
			targets = lappend_oid(targets, target);
	}
	return targets;
}

/* mirrors holds the tables here that stand for partitioned source tables. */
static void
check_attachment(Checker *checker, const IdMap *mirrors,
				 const RecordedTable *table)
{
	List *here = target_lineage(table->target);
	List *there = ancestors_targets(checker->stream, table);
	char *name =
		quote_qualified_identifier(table->name.schema, table->name.name);

	if (there != NIL && !list_member_oid(here, llast_oid(there)))
		found_warning(checker, table->target,
					  "Attach it here too. Or drop it here, so that its rows go to the parent, and load that.",
					  "source table %s is a partition, but its target is not part of %s, which lacks its rows",
					  name, qualified_name(llast_oid(there)));
	else if (list_length(here) > 1 && id_map_get(mirrors, llast_oid(here)) &&
			 !list_member_oid(there, llast_oid(here)))
		found_warning(checker, table->target, "Detach it here too.",
					  "the target of %s is a partition of %s, but at the source it is not",
					  name, qualified_name(llast_oid(here)));
}

/*
 * Report the tables that are attached on one side only.  Each may equal its
 * source, and yet their parents differ.
 */
static void
check_attachments(Checker *checker, const Reading *reading)
{
	IdMap mirrors = {CurrentMemoryContext};

	foreach_ptr (ObservedTable, seen, reading->tables)
	{
		const RecordedPart *self = find_part(&seen->shape, seen->shape.oid);

		if (self && !OidIsValid(self->file))
			id_map_put(&mirrors, seen->shape.target, seen);
		foreach_oid (target, ancestors_targets(checker->stream, &seen->shape))
			id_map_put(&mirrors, target, seen);
	}
	foreach_ptr (const ObservedTable, seen, reading->tables)
	{
		Options options;

		/* A table whose source is set is where its user wants it. */
		stream_table_options(checker->stream, seen->shape.target, &options);
		if (OidIsValid(seen->shape.target) && !seen->is_inherited &&
			options.value[OPT_SOURCE] == NULL)
			check_attachment(checker, &mirrors, &seen->shape);
	}
}

/*
 * Inspect the source, if it can be asked, and report the tables that are stale,
 * missing or gone.  The argument is a Checker.
 */
void
check_record(void *arg)
{
	Checker *checker = arg;
	const Stream *stream = checker->stream;
	Judgement judgement = {.is_stored = true};

	if (checker->is_continuous)
	{
		ErrorData *error;
		Reading *reading = reading_take(checker->connection, stream,
										DEPTH_EMPTY, InvalidXLogRecPtr, &error);

		if (reading)
		{
			check_attachments(checker, reading);
			judgement = record_judge_soon(stream, reading, false);
		}
		else
			found_warning(checker, InvalidOid,
						  "If a table is locked at the source, check again later.",
						  "the source's tables could not be inspected: %s",
						  error->detail ? error->detail : error->message);
	}
	foreach_ptr (const TableFinding, finding,
				 record_findings(stream->name, &judgement))
	{
		const char *hint = finding_hint(stream->name, finding);
		const char *statements =
			schema_change_hint(stream->name, finding->source, finding->target);
		bool stops = strcmp(finding->state, "missing") == 0 ||
					 strcmp(finding->state, "blocked") == 0;

		add_finding(checker, finding->target, stops ? "error" : "warning",
					finding_problem(finding),
					statements ? hint_with_proposal(hint, statements) : hint);
	}
}
