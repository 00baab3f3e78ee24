/*
 * progression.c
 *		Which numbers a table's sequences will draw, and which it has used.
 */
#include "postgres.h"

#include "access/relation.h"
#include "common/int.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "compat.h"
#include "sites/keys.h"

/* The columns of replapply.table_sequences(), which are those of a Progression. */
enum
{
	COL_COLUMN,
	COL_SEQUENCE,
	COL_INCREMENT,
	COL_MINIMUM,
	COL_MAXIMUM,
	COL_LAST,
	COL_IS_CALLED,
	COL_CYCLES,
	COL_IS_PLAIN,
	COL_IS_MULTIWRITER,
	COLUMNS
};

/* clang-format off */
#define PROGRESSION_SQL \
	"SELECT $1, $2, seqincrement, seqmin, seqmax, last_value, is_called, seqcycle," \
	" CASE seqincrement WHEN 1 THEN seqmin <= 1 AND seqmax >= largest" \
	"  WHEN -1 THEN seqmax >= -1 AND seqmin <= -largest ELSE false END, $3::boolean" \
	" FROM pg_sequence, %s, LATERAL (SELECT CASE seqtypid WHEN 'int2'::regtype THEN 32767 ELSE 2147483647 END) t (largest)" \
	" WHERE seqrelid = $2::regclass"
/* clang-format on */

static List *
rows_here(Oid relid)
{
	SqlResult fed = table_sequence_columns(relid);
	List *rows = NIL;

	for (uint64 i = 0; i < fed.nrows; i++)
	{
		char *sequence = qualified_name(atooid(fed.rows[i][1]));

		rows =
			lappend(rows, sql_run(psprintf(PROGRESSION_SQL, sequence),
								  fed.rows[i][0], sequence,
								  OidIsValid(multiwriter_root(relid)) ? "true" :
																		"false")
							  .rows[0]);
	}
	return rows;
}

static List *
add_progression(List *progressions, char **row)
{
	return lappend(progressions,
				   palloc_copy((Progression){row[COL_COLUMN], row[COL_SEQUENCE],
											 pg_strtoint64(row[COL_INCREMENT]),
											 pg_strtoint64(row[COL_MINIMUM]),
											 pg_strtoint64(row[COL_MAXIMUM]),
											 pg_strtoint64(row[COL_LAST]),
											 row[COL_IS_CALLED][0] == 't',
											 row[COL_CYCLES][0] == 't',
											 row[COL_IS_PLAIN][0] == 't',
											 row[COL_IS_MULTIWRITER][0] == 't'}));
}

/* Return the rows of replapply.table_sequences(). */
void
progressions_describe(Oid relid, ReturnSetInfo *result)
{
	AttInMetadata *metadata = TupleDescGetAttInMetadata(result->setDesc);

	foreach_ptr (SqlValue, row, rows_here(relid))
		tuplestore_puttuple(result->setResult,
							BuildTupleFromCStrings(metadata, row));
}

/* List the Progressions of a table's columns. */
List *
progressions_here(Oid relid)
{
	List *progressions = NIL;

	foreach_ptr (SqlValue, row, rows_here(relid))
		progressions = add_progression(progressions, row);
	return progressions;
}

/* List those of the table's namesake at another member, if it has one. */
List *
progressions_at(Connection *connection, Oid relid)
{
	SqlResult result =
		connection_query(connection, COLUMNS,
						 "SELECT * FROM replapply.table_sequences(to_regclass(%s))",
						 quote_literal_cstr(qualified_name(relid)));
	List *progressions = NIL;

	for (uint64 i = 0; i < result.nrows; i++)
		progressions = add_progression(progressions, result.rows[i]);
	return progressions;
}

/* Could two sites' sequences draw the same number for one column? */
bool
progressions_overlap(const Progression *a, const Progression *b)
{
	int64 period =
		DatumGetInt64(DirectFunctionCall2(int8gcd, Int64GetDatum(a->increment),
										  Int64GetDatum(b->increment)));

	return strcmp(a->column, b->column) == 0 && a->minimum <= b->maximum &&
		   b->minimum <= a->maximum &&
		   (a->last % period - b->last % period) % period == 0;
}

/* Find the furthest number from first to last that a column has, or has had as a key. */
Mark
furthest_key(Oid relid, const char *column, int64 first, int64 last)
{
	SequenceColumn scanned = {NULL, relid, column};
	LocalSequence sequence = {InvalidOid, list_make1(&scanned)};
	Mark furthest;
	const char *absent;

	if (get_attnum(relid, column) == InvalidAttrNumber)
		return (Mark){0};
	furthest = sequence_scan_columns(&sequence, first < last, first, last);
	if (furthest.is_set && furthest.value == last)
		return furthest;
	absent =
		absent_keys_furthest(relid, column,
							 furthest.is_set ? furthest.value : first, last);
	return absent ? (Mark){true, pg_strtoint64(absent)} : furthest;
}

/* Move a sequence past a key, by whole increments, while it is in use. */
void
pass_key(Oid sequence, int64 increment, int64 key)
{
	SourceSequence mark = {.increment = increment,
						   .last_value = key,
						   .is_called = true,
						   .is_mapped = true};

	(void) sequence_move(&(LocalSequence){sequence, NIL, list_make1(&mark)},
						 true);
}

static void
pass_absent_keys_of(Relation rel)
{
	const Versioning *versioning = versioning_build(rel);

	foreach_ptr (const Progression, ours, progressions_here(versioning->root))
	{
		const char *key =
			feeds_key(versioning, ours) ?
				absent_keys_furthest(versioning->root, ours->column, ours->last,
									 range_last(ours)) :
				NULL;
		int64 next;

		/* Even the last number that it has drawn must be beyond the key. */
		if (key && pg_strtoint64(key) != ours->last &&
			!pg_add_s64_overflow(pg_strtoint64(key), ours->increment, &next) &&
			is_in_range(ours, next))
			pass_key(DatumGetObjectId(
						 DirectFunctionCall1(regclassin,
											 CStringGetDatum(ours->sequence))),
					 ours->increment, next);
	}
}

/*
 * At a member, move the sequences of the caller's tables past the keys that a
 * purge may forget.  A site that gets the number of one that has gone starts
 * beyond the members' sequences, and so does not draw those keys again.
 */
void
keys_pass_absent(void)
{
	if (membership_read().state != MEMBER_ACTIVE)
		return;
	foreach_oid (relid, multiwriter_tables())
	{
		Relation rel = compat_owns_table(relid, GetUserId()) ?
						   try_relation_open(relid, AccessShareLock) :
						   NULL;

		if (rel == NULL)
			continue;
		pass_absent_keys_of(rel);
		relation_close(rel, AccessShareLock);
	}
}

/* Name the sequences of a table's key that leave no numbers to other sites. */
List *
keys_unshared(const Versioning *versioning)
{
	List *names = NIL;

	foreach_ptr (const Progression, ours,
				 progressions_here(RelationGetRelid(versioning->rel)))
		if (ours->is_plain && feeds_key(versioning, ours))
			names = lappend(names, pstrdup(ours->sequence));
	return names;
}

/* Name the others that overlap with a member's, if the connection's role may ask. */
List *
keys_colliding(Connection *connection, const Versioning *versioning)
{
	List *here = progressions_here(versioning->root);
	List *names = NIL;

	if (here == NIL ||
		!connection_value(connection,
						  "SELECT 1 WHERE has_schema_privilege('" PRIVATE_SCHEMA
						  "', 'USAGE')"))
		return NIL;
	foreach_ptr (const Progression, theirs,
				 progressions_at(connection, versioning->root))
		foreach_ptr (const Progression, ours, here)
			if (!ours->is_plain && feeds_key(versioning, ours) &&
				progressions_overlap(ours, theirs))
				names = lappend(names, pstrdup(ours->sequence));
	return names;
}
