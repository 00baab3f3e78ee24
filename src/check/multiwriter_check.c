/*
 * multiwriter_check.c
 *		Find what would keep the sites of a multiwriter table from converging.
 */
#include "postgres.h"

#include "check/check.h"
#include "storage/leaf.h"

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
		found_warning(checker, target->relid,
					  "Make the values unique by construction. If two rows do clash, change one at its site, and run repl_refresh() at the others.",
					  "two sites can each accept a value that a second unique index then refuses");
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
		if (shape->columns[i].name &&
			rules->versioning->is_delta[i] !=
				(match_name(shape->columns[i].name, peer.delta_columns) >= 0))
			found_error(checker, table->target,
						"Stop writes to the table, call repl_enable_multiwriter() with the same delta_columns at every site, and then repl_compare().",
						"\"%s\" is a delta column %s", shape->columns[i].name,
						rules->versioning->is_delta[i] ?
							"here, but not at the source" :
							"at the source, but not here");
}
