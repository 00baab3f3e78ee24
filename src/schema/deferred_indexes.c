/*
 * deferred_indexes.c
 *		Drop an empty table's plain indexes, and build them after its copy.
 *
 * Building an index from sorted rows is several times as fast as adding each
 * row to it.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "schema/schema.h"
#include "target/target.h"

static char *
create_command(const DeferredIndex *index)
{
	return psprintf("CREATE INDEX IF NOT EXISTS %s ON %s %s",
					quote_identifier(index->name), qualified_name(index->leaf),
					index->definition);
}

/*
 * Drop the table's indexes that can be built later, unless someone is reading
 * it.
 */
void
indexes_defer(const char *stream, Oid relid)
{
	foreach_ptr (const DeferredIndex, index, deferrable_indexes(relid))
	{
		if (!ConditionalLockRelationOid(index->leaf, AccessExclusiveLock))
			continue;
		deferred_index_add(stream, index);
		run_as_table_owner(index->leaf, AccessExclusiveLock,
						   psprintf("DROP INDEX %s",
									quote_qualified_identifier(get_namespace_name(
																   get_rel_namespace(
																	   index->leaf)),
															   index->name)));
	}
}

static void
describe_index(void *command)
{
	errcontext("deferred index: %s", (const char *) command);
}

/* Build a deferred index, unless the table already has one of its name. */
void
build_deferred_index(const DeferredIndex *index)
{
	Oid namesake =
		get_relname_relid(index->name, get_rel_namespace(index->leaf));
	char *command = create_command(index);
	ErrorContextCallback frame = {error_context_stack, describe_index, command};

	error_context_stack = &frame;
	if (OidIsValid(namesake) && IndexGetRelation(namesake, true) != index->leaf)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("name of index \"%s\" was taken while its table was being loaded",
					   index->name),
				errhint("Rename the relation that has that name now."));
	run_as_table_owner(index->leaf, ShareLock, command);
	error_context_stack = frame.previous;
}

/*
 * Build the indexes that a stream's loads have dropped from a table and its
 * partitions, or with InvalidOid from any.  The loads must be paused.
 */
void
indexes_build_all(const char *stream, Oid relid)
{
	const DeferredIndex *index;

	while ((index = deferred_index_take(stream, relid, false)) != NULL)
		build_deferred_index(index);
}

/* Warn of each index that goes with the extension.  The loads must be paused. */
void
indexes_warn_of_loss(const char *stream)
{
	const DeferredIndex *index;

	while ((index = deferred_index_take(stream, InvalidOid, false)) != NULL)
		ereport(WARNING,
				errmsg("index \"%s\" was dropped for a load, and will not be built again",
					   index->name),
				errhint("%s;", create_command(index)));
}
