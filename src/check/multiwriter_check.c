/*
 * multiwriter_check.c
 *		Find what would keep the sites of a multiwriter table from converging.
 */
#include "postgres.h"

#include "apply/route.h"
#include "catalog/source_tables.h"
#include "check/check.h"
#include "sites/keys.h"
#include "storage/leaf.h"

/* Has column $2 of any of the tables $1 a CHECK constraint, or has its domain? */
/* clang-format off */
#define CONSTRAINED_SQL \
	"WITH RECURSIVE col AS (SELECT attrelid, attnum, atttypid FROM pg_attribute" \
	"  WHERE attrelid = ANY ($1::oid[]) AND attname = $2::name)," \
	" types (oid) AS (SELECT atttypid FROM col" \
	"  UNION SELECT typbasetype FROM types JOIN pg_type USING (oid) WHERE typtype = 'd')" \
	" SELECT FROM col JOIN pg_constraint ON conrelid = attrelid AND attnum = ANY (conkey) WHERE contype = 'c'" \
	" UNION ALL SELECT FROM types JOIN pg_constraint ON contypid = types.oid WHERE contype = 'c'"
/* clang-format on */

/*
 * Check one of a leaf's triggers.  Every partition has a clone of its parent's
 * trigger, so a clone is reported only for the first leaf.
 */
static void
check_trigger(Checker *checker, const Leaf *leaf, int index, bool is_first)
{
	const Trigger *trigger = &leaf->info->ri_TrigDesc->triggers[index];
	Oid relid = RelationGetRelid(leaf->rel);

	if (is_own_function(trigger->tgfoid))
	{
		if (trigger->tgenabled != TRIGGER_FIRES_ALWAYS)
			found_error(checker, relid,
						"Call repl_enable_multiwriter() again, and then repl_compare().",
						"trigger \"%s\" is not enabled always, so local writes may go without a version",
						trigger->tgname);
	}
	else if (trigger->tgisclone && !is_first)
		return;
	else if (leaf->trigger_times[index] == FIRES_ON_CONFLICT)
		found_warning(checker, relid, "Drop the trigger.",
					  "conflict trigger \"%s\" is never asked, since versions decide",
					  trigger->tgname);
	else if (leaf->trigger_times[index] != FIRES_NEVER)
		found_warning(checker, relid,
					  "Make sure that it changes no replicated row.",
					  "trigger \"%s\" fires during apply, and what it writes reaches no other site",
					  trigger->tgname);
}

/* Check a multiwriter table's options, triggers and unique indexes. */
void
check_multiwriter(Checker *checker, Target *target, const Rules *rules)
{
	TargetLayout layout = target_layout(target);

	rules_check_convergence(rules, target);
	foreach_oid (relid, layout.leaves)
	{
		const Leaf *leaf = leaf_open(target->open->ws, relid, InvalidOid);

		versioning_check_writes(versioning_build(leaf->rel));
		for (int i = 0; i < leaf->info->ri_TrigDesc->numtriggers; i++)
			check_trigger(checker, leaf, i, foreach_current_index(relid) == 0);
	}
	if (layout.has_other_unique)
		found_warning(
			checker, target->relid,
			checker->stream->links_members ?
				"Make the values unique by construction. If two rows do clash, change one at its site." :
				"Make the values unique by construction. If two rows do clash, change one at its site, and run repl_refresh() at the others.",
			"two sites can each accept a value that a second unique index then refuses");
	for (int i = 0; i < target->ncolumns; i++)
		if (rules->versioning->rules[i] == MERGE_DELTA &&
			sql_any(CONSTRAINED_SQL, oids_text(layout.leaves),
					target->columns[i].name))
			found_warning(checker, target->relid,
						  "Drop the constraint, or give each site its own share in its own row.",
						  "a CHECK constraint on delta column \"%s\" can hold at each site, and fail for the sum",
						  target->columns[i].name);
	foreach_ptr (const char, sequence, keys_unshared(rules->versioning))
		found_warning(checker, target->relid, UNSHARED_HINT, UNSHARED_MESSAGE,
					  sequence);
}

static void
compare_rules(Checker *checker, Oid relid, const char *column, const List *ours,
			  const List *theirs)
{
	const char *here = merge_rules_describe(ours, column);
	const char *there = merge_rules_describe(theirs, column);

	if (here && there ? !names_match_loosely(here, there) : here != there)
		found_error(checker, relid,
					"Stop writes to the table, call repl_enable_multiwriter() with the same arguments at every site, and then repl_compare().",
					"\"%s\" is %s %s", column, here ? here : there,
					here ? "here, but not at the source" :
						   "at the source, but not here");
}

/* Check that the source has set a multiwriter table up as this site has. */
void
check_peer(Checker *checker, const PublishedTable *table, const Rules *rules)
{
	const Target *shape = rules->versioning->table;
	Peer peer = peer_inspect(checker->connection, table);

	if (peer.site == NULL)
		found_warning(checker, table->target,
					  "Call repl_set_site() there, with a name that no site has had.",
					  "the source has no site name, so it cannot write the table");
	for (int i = 0; i < shape->ncolumns; i++)
		if (shape->columns[i].name)
			compare_rules(checker, table->target, shape->columns[i].name,
						  rules->versioning->named_rules, peer.rules);
	if (checker->stream->links_members)
		foreach_ptr (const char, sequence,
					 keys_colliding(checker->connection, rules->versioning))
			found_warning(checker, table->target,
						  "Call repl_join() again at one of the two sites, with its own name and conninfo.",
						  "sequence %s can draw the same keys as the source's",
						  sequence);
}

/* Find the multiwriter tables that the source has too, and does not send. */
void
check_multiwriter_is_published(void *arg)
{
	Checker *checker = arg;
	const Stream *stream = checker->stream;
	IdMap sent = {CurrentMemoryContext};
	SqlResult theirs;

	if (!option_bool(&stream->options, OPT_TWO_WAY))
		return;
	foreach_ptr (DescribedTable, source, checker->source_tables)
		id_map_put(&sent, root_table(source->table->target), source);
	foreach_oid (relid, source_tables_of_siblings(stream->name))
		id_map_put(&sent, root_table(relid), &sent);
	theirs = peer_multiwriter_tables(checker->connection);
	for (uint64 i = 0; i < theirs.nrows; i++)
	{
		Oid relid =
			route_to_target(stream, theirs.rows[i][0], theirs.rows[i][1], true);

		if (id_map_get(&sent, relid) == NULL &&
			OidIsValid(multiwriter_root(relid)))
			found_error(checker, relid,
						stream->links_members ?
							"Call repl_enable_multiwriter() again at the source." :
							"Add it to the publication at the source, and then refresh it here.",
						"the source does not publish this multiwriter table, so its writes never arrive");
	}
}
