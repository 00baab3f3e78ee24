/*
 * known_rows.c
 *		Refuse a table whose rows would not merge soundly with a member's.
 *
 * These run at the site that joins, or that enables the table, and send the
 * keys of its rows to the member in batches.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_operator.h"
#include "executor/spi.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "sites/keys.h"

#define KEYS_PER_QUERY 10000

#define GENERATION_SQL(version) \
	"pg_catalog.split_part(coalesce(" version ", '1 -'), ' ', 2)"

/* A table's key, as SQL that reads it into JSON, and that finds it by sought.key. */
typedef struct KeySql
{
	const char *table;
	char *as_json;
	char *its_row; /* a subquery for the generation of the member's row */
	char *its_tombstones; /* and one for those of its tombstones */
	bool is_drawn;		  /* a sequence feeds it */
} KeySql;

static char *
equality_operator(Oid type)
{
	HeapTuple tuple =
		SearchSysCache1(OPEROID,
						lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr);
	Form_pg_operator form;
	char *text;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "no equality operator for type %u", type);
	form = (Form_pg_operator) GETSTRUCT(tuple);
	text = psprintf("OPERATOR(%s.%s)",
					quote_identifier(get_namespace_name(form->oprnamespace)),
					NameStr(form->oprname));
	ReleaseSysCache(tuple);
	return text;
}

static void
add_key_column(KeySql *key, const Column *column)
{
	const char *name = quote_literal_cstr(column->name);
	const char *type =
		format_type_extended(column->base_type, column->base_typmod,
							 FORMAT_TYPE_TYPEMOD_GIVEN |
								 FORMAT_TYPE_FORCE_QUALIFY);
	const char *sought =
		psprintf("%s (sought.key ->> %s)::%s",
				 equality_operator(column->base_type), name, type);

	key->as_json = psprintf("%s%s%s, %s::pg_catalog.text", key->as_json,
							key->as_json[0] ? ", " : "", name,
							quote_identifier(column->name));
	key->its_row = psprintf("%s AND t.%s %s", key->its_row,
							quote_identifier(column->name), sought);
	key->its_tombstones = psprintf("%s AND (t.key ->> %s)::%s %s",
								   key->its_tombstones, name, type, sought);
}

static KeySql
describe_key(Oid relid, const Member *member)
{
	Relation rel = relation_open(relid, AccessShareLock);
	const Versioning *versioning = versioning_build(rel);
	KeySql key = {qualified_name(relid), ""};

	key.its_row = psprintf("SELECT FROM %s t WHERE true", key.table);
	key.its_tombstones =
		psprintf("SELECT FROM %s.repl_tombstones t WHERE t.relation = %s::regclass",
				 member->contact->schema, quote_literal_cstr(key.table));
	for (int i = 0; i < versioning->table->nkey; i++)
		add_key_column(&key,
					   &versioning->table->columns[versioning->table->key[i]]);
	foreach_ptr (const Progression, progression, progressions_here(relid))
		key.is_drawn |= feeds_key(versioning, progression);
	relation_close(rel, AccessShareLock);
	return key;
}

/* The next batch of a cursor's JSON values, as an array's literal; NULL at the end. */
static char *
fetch_batch(Portal cursor)
{
	MemoryContext context = CurrentMemoryContext;
	List *values = NIL;

	SPI_cursor_fetch(cursor, true, KEYS_PER_QUERY);
	MemoryContextSwitchTo(context);
	for (uint64 i = 0; i < SPI_processed; i++)
		values = lappend(values, SPI_getvalue(SPI_tuptable->vals[i],
											  SPI_tuptable->tupdesc, 1));
	SPI_freetuptable(SPI_tuptable);
	return values ?
			   quote_literal_cstr(psprintf("[%s]", quote_list(values, pstrdup))) :
			   NULL;
}

/*
 * Of the rows here that meet one condition, return the key of one that meets
 * another at the member, where it is sought.key and sought.generation; or NULL.
 */
static char *
find_key(const KeySql *key, const char *here, const Member *member,
		 const char *there)
{
	MemoryContext context = CurrentMemoryContext;
	int guc_level = NewGUCNestLevel();
	char *found = NULL;
	Portal cursor;

	pin_value_settings();
	SPI_connect();
	cursor = SPI_cursor_open_with_args(
		NULL,
		psprintf("SELECT pg_catalog.json_build_object('key', pg_catalog.json_build_object(%s), 'generation', " GENERATION_SQL(
					 VERSION_COLUMN) ") FROM %s WHERE %s",
				 key->as_json, key->table, here),
		0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
	for (bool goes_on = true; goes_on;)
	{
		const char *batch;
		const char *value = NULL;

		scratch_begin("replapply keys");
		batch = fetch_batch(cursor);
		if (batch)
			value =
				member_value(member,
							 "SELECT sought.key FROM jsonb_to_recordset(%s) sought (key jsonb, generation text) WHERE %s LIMIT 1",
							 batch, there);
		if (value)
			found = MemoryContextStrdup(context, value);
		goes_on = batch && !value;
		scratch_end();
	}
	SPI_cursor_close(cursor);
	SPI_finish();
	AtEOXact_GUC(false, guc_level);
	return found;
}

/*
 * Refuse a row with no version that a member neither has nor has deleted.  Such
 * a row stands for what all sites began with.
 */
void
rows_require_known(Oid relid, const Member *member)
{
	KeySql key = describe_key(relid, member);
	const char *found = find_key(&key, VERSION_COLUMN " IS NULL", member,
								 psprintf("NOT EXISTS (%s) AND NOT EXISTS (%s)",
										  key.its_row, key.its_tombstones));

	if (found)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has rows that have no version, and that site \"%s\" lacks",
					   key.table, member->site),
				errdetail("The first has the key %s.", found),
				errhint(
					"Move such rows to another table, and insert them again after joining."));
}

/*
 * Refuse a row that was made here, whose key a member has drawn for another
 * row. own_name is the name that this site has written under, if any.
 */
void
rows_require_own_keys(Oid relid, const Member *member, const char *own_name)
{
	KeySql key = describe_key(relid, member);
	const char *found;

	if (!key.is_drawn)
		return;
	found = find_key(
		&key,
		psprintf("pg_catalog.split_part(" GENERATION_SQL(
					 VERSION_COLUMN) ", '@', 2) IN ('', %s)",
				 quote_literal_cstr(own_name ? own_name : "")),
		member,
		psprintf("(EXISTS (%1$s) OR EXISTS (%2$s)) AND NOT EXISTS (%1$s AND " GENERATION_SQL(
					 "t." VERSION_COLUMN) " = sought.generation)"
										  " AND NOT EXISTS (%2$s AND " GENERATION_SQL(
											  "t.version") " = sought.generation)",
				 key.its_row, key.its_tombstones));
	if (found)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("this site and site \"%s\" have used one key of table %s for different rows",
					   member->site, key.table),
				errdetail("The first such key is %s. One row would replace the other.",
						  found),
				errhint(
					"Give the rows here keys that no site has drawn, or move them to another table and insert them again afterwards."));
}

/* Has a member enabled its namesake of the table? */
bool
member_has_table(const Member *member, Oid relid)
{
	return member_value(member,
						"SELECT 1 FROM replapply.multiwriter_names() name WHERE name = %s",
						quote_literal_cstr(qualified_name(relid))) != NULL;
}

/*
 * Refuse to enable a table that this member has written under its identity
 * before. Its versions are gone, so it would count from the start again.
 */
void
rows_require_none_forgotten(Oid relid, const Peers *peers)
{
	const char *ours =
		quote_literal_cstr(psprintf("@%s ", peers->own->identity));

	foreach_ptr (const Member, member, peers->others)
		if (member_has_table(member, relid) &&
			member_value(member,
						 "SELECT 1 FROM %s WHERE strpos(replace(" VERSION_COLUMN
						 ", ':', ' ') || ' ', %s) > 0 LIMIT 1",
						 qualified_name(relid), ours))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("site \"%s\" has changes that this site made before table %s was disabled or dropped here",
						   member->site, qualified_name(relid)),
					errhint(
						"Call repl_rejoin(), which enables the table and loads it."));
}
