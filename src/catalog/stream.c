/*
 * stream.c
 *		Store streams, cache them with their tables' options, and check rights.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/counters.h"
#include "catalog/extension.h"
#include "catalog/membership.h"
#include "catalog/pending.h"
#include "catalog/store.h"
#include "catalog/stream.h"

enum
{
	COL_NAME,
	COL_OWNER,
	COL_GRANTEES,
	COL_OPTIONS,
	COL_HAS_QUEUED
};

static MemoryContext cache_context;
static uint64 cached_at; /* the invalidation_count() then */
static List *cached_streams;

static TableOptions *
find_table(const Stream *stream, Oid relid)
{
	if (stream->ntables == 0)
		return NULL;
	return bsearch(&relid, stream->tables, stream->ntables,
				   sizeof(TableOptions), oid_cmp);
}

/* Lay the table options that are stored under one name over the stream's. */
static void
load_tables(Stream *stream, const char *stored_under)
{
	List *added = NIL;

	foreach_ptr (TableOptions, table, table_options_read(stored_under))
	{
		TableOptions *known = find_table(stream, table->relid);

		if (known)
			options_override(&known->options, &table->options);
		else
			added = lappend(added, table);
	}

	stream->tables =
		repalloc(stream->tables,
				 (stream->ntables + list_length(added)) * sizeof(TableOptions));
	foreach_ptr (const TableOptions, table, added)
		stream->tables[stream->ntables++] = *table;
	qsort(stream->tables, stream->ntables, sizeof(TableOptions), oid_cmp);
}

static bool
load_row(Stream *stream)
{
	Datum key = CStringGetTextDatum(stream->name);
	StoreScan scan;
	bool found;

	store_scan_begin(&scan, "stream", AccessShareLock, 1, &key);
	found = store_scan_next(&scan);
	if (found)
	{
		stream->owner = DatumGetObjectId(scan.values[COL_OWNER]);
		stream->grantees = store_scan_oids(&scan, COL_GRANTEES);
		stream->has_queued = !scan.nulls[COL_HAS_QUEUED] &&
							 DatumGetBool(scan.values[COL_HAS_QUEUED]);
		options_parse(DatumGetJsonbPCopy(scan.values[COL_OPTIONS]),
					  &stream->options);
	}
	store_scan_end(&scan);
	return found;
}

/*
 * Read a stream and its tables; NULL if there is none.  The default stream
 * always exists, though it has no row until something is set on it.
 */
static Stream *
load_stream(const char *name)
{
	Stream *stream = palloc0(sizeof(Stream));

	stream->name = pstrdup(name);
	stream->owner = extension_owner();
	if (!load_row(stream) && strcmp(name, DEFAULT_STREAM) != 0)
		return NULL;

	stream->links_members = membership_has_stream(name);
	stream->tables = palloc(0);
	load_tables(stream, EVERY_STREAM);
	load_tables(stream, name);
	for (int i = 0; i < stream->ntables; i++)
		if (stream->tables[i].options.value[OPT_SOURCE])
			stream->renamed = lappend(stream->renamed, &stream->tables[i]);
	return stream;
}

static void
renew_cache(uint64 invalidations)
{
	/* A call further up the stack may still be using the old streams. */
	if (cache_context)
		MemoryContextSetParent(cache_context, TopTransactionContext);
	cached_streams = NIL;
	cache_context = NULL;
	cache_context =
		AllocSetContextCreate(CacheMemoryContext, "replapply streams",
							  ALLOCSET_SMALL_SIZES);
	cached_at = invalidations;
}

/*
 * Look up a stream in the cache, reading it if need be; NULL if there is none.
 * Unlike stream_get(), this works with an older release's tables.
 */
const Stream *
stream_find(const char *name)
{
	uint64 invalidations = invalidation_count();
	MemoryContext context;
	MemoryContext previous;
	Stream *stream;

	if (invalidations != cached_at)
		renew_cache(invalidations);
	foreach_ptr (const Stream, cached, cached_streams)
		if (strcmp(cached->name, name) == 0)
			return cached;

	context = AllocSetContextCreate(CurrentMemoryContext, "replapply stream",
									ALLOCSET_SMALL_SIZES);
	previous = MemoryContextSwitchTo(context);
	stream = load_stream(name);
	if (stream)
	{
		MemoryContextSetParent(context, cache_context);
		cached_streams = lappend(list_copy(cached_streams), stream);
	}
	MemoryContextSwitchTo(previous);
	return stream;
}

/* Look up a stream that is to be used, or raise an error. */
const Stream *
stream_get(const char *name)
{
	const Stream *stream;

	extension_require_current();
	stream = stream_find(name);
	if (stream == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("stream \"%s\" does not exist", name),
				errhint("Create it with repl_create_stream(%s).",
						quote_literal_cstr(name)));
	return stream;
}

static void
override_from_table(const Stream *stream, Oid relid, Options *options)
{
	const TableOptions *table = find_table(stream, relid);

	if (table)
		options_override(options, &table->options);
}

/*
 * Work out the options that are in effect for a table on a stream.  Sources
 * usually name the partition, so it inherits those of the tables above it.
 */
void
stream_table_options(const Stream *stream, Oid relid, Options *options)
{
	*options = stream->options;
	if (stream->ntables > 0 && get_rel_relispartition(relid))
	{
		List *ancestors = get_partition_ancestors(relid);

		for (int i = list_length(ancestors) - 1; i >= 0; i--)
			override_from_table(stream, list_nth_oid(ancestors, i), options);
		options->value[OPT_SOURCE] = NULL;
	}
	override_from_table(stream, relid, options);
}

/* Read the options that are set on a table itself, for every stream. */
void
shared_table_options(Oid relid, Options *options)
{
	*options = (Options){0};
	foreach_ptr (const TableOptions, table, table_options_read(EVERY_STREAM))
		if (table->relid == relid)
			*options = table->options;
}

/* Name a two-way stream that is known to write a table or a partition; or NULL. */
char *
two_way_writer(Oid relid)
{
	return sql_first_value(
		sql_run("SELECT name FROM replapply.stream WHERE options @> $1::jsonb AND name IN (SELECT stream FROM"
				" (SELECT stream, relation FROM replapply.counters() UNION ALL SELECT stream, relation FROM replapply.table_options"
				"  UNION ALL SELECT stream, relation FROM replapply.source_table WHERE NOT is_excluded) known"
				" WHERE relation = ANY (" PARTITION_TREE_SQL ")) ORDER BY name",
				"{\"two_way\": true}", oid_text(relid)));
}

/* Raise an error unless the role may apply changes on the stream. */
void
stream_require_use_by(const Stream *stream, Oid role)
{
	foreach_oid (relid, stream->grantees)
		if (has_privs_of_role(role, relid))
			return;
	if (!has_privs_of_role(role, stream->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for stream \"%s\"", stream->name),
				errhint("The stream's owner can allow it with repl_grant(%s, %s).",
						quote_literal_cstr(stream->name),
						quote_literal_cstr(
							quote_identifier(GetUserNameFromId(role, false)))));
}

/* Raise an error unless the current user may apply changes on the stream. */
void
stream_require_use(const Stream *stream)
{
	stream_require_use_by(stream, GetUserId());
}

/*
 * Raise an error unless the current user has the rights of the stream's owner.
 */
void
stream_require_owner(const Stream *stream)
{
	if (!has_privs_of_role(GetUserId(), stream->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream \"%s\"", stream->name));
}

/*
 * Would the table hold other sources' rows, if this stream wrote it too?  It
 * would if a two-way stream wrote it, or several named ones.
 */
bool
table_is_shared(Oid relid, const char *stream)
{
	int named_writers = 0;
	bool two_way = false;
	StoreScan scan;

	store_scan_begin(&scan, "stream", AccessShareLock, 0, NULL);
	while (store_scan_next(&scan))
	{
		char *name = store_scan_text(&scan, COL_NAME);
		Options options;

		if (strcmp(name, stream) != 0 && !counters_exist(name, relid) &&
			!store_has_row("table_options", name, relid))
			continue;
		options_parse(DatumGetJsonbP(scan.values[COL_OPTIONS]), &options);
		two_way |= option_bool(&options, OPT_TWO_WAY);
		named_writers += strcmp(name, DEFAULT_STREAM) != 0;
	}
	store_scan_end(&scan);
	return two_way || named_writers > 1;
}

/*
 * Create a stream's row, or change its owner and options.  removed is an array
 * of names and added is a JSON object, both as text.
 */
void
stream_store(const char *name, Oid owner, const char *removed, const char *added)
{
	sql_run("INSERT INTO replapply.stream AS s VALUES ($1, $2::oid, '{}', $4::jsonb, $4::jsonb @> '{\"on_error\": \"queue\"}')"
			" ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, options = (s.options - $3::text[]) || excluded.options,"
			" has_queued = s.has_queued OR excluded.has_queued",
			name, oid_text(owner), removed, added);
}

/* Let a role use a stream, or stop it from doing so. */
void
stream_set_grant(const Stream *stream, Oid role, bool granted)
{
	/* The default stream may have no row yet. */
	stream_store(stream->name, stream->owner, "{}", "{}");
	sql_run("UPDATE replapply.stream SET grantees = array_remove(grantees, $2::oid::regrole) || array(SELECT $2::oid::regrole WHERE $3::boolean) WHERE name = $1",
			stream->name, oid_text(role), granted ? "true" : "false");
}

/* Delete a stream, with its rows in all of our tables except its attachment. */
void
stream_delete(const char *name)
{
	pending_flush();
	sql_run("SELECT replapply.forget_stream($1)", name);
}

/* List the names of all streams: the default one, then the others in order. */
List *
stream_names(void)
{
	return sql_first_texts(
		sql_run("SELECT name FROM replapply.streams ORDER BY name <> $1, name",
				DEFAULT_STREAM));
}

/* List the existing tables that a stream has written or has options for. */
List *
stream_known_tables(const Stream *stream)
{
	return sql_first_oids(
		sql_run("SELECT oid FROM pg_class WHERE oid IN (SELECT relation FROM replapply.counters() WHERE stream = $1"
				" UNION SELECT relation FROM replapply.table_options WHERE stream IN ($1, $2))",
				stream->name, EVERY_STREAM));
}

/* Set a stream's slot option, which attaching may have chosen a name for. */
void
stream_set_slot(const char *name, const char *slot)
{
	sql_run("UPDATE replapply.stream SET options = options || jsonb_build_object('slot', $2) WHERE name = $1",
			name, slot);
}
