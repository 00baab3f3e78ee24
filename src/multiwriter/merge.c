/*
 * merge.c
 *		Merge two rows of one generation.
 *
 * Each row is a whole state, not a step, so the result is the same in any
 * order and however often a row comes. What the versions cannot explain is
 * reported, since it would never heal.
 */
#include "postgres.h"

#include "catalog/membership.h"
#include "catalog/site.h"
#include "multiwriter/multiwriter.h"

/* What the two versions say on one subject.  A rank of 0 says nothing. */
typedef struct Pairing
{
	VersionEntry local;
	VersionEntry incoming;
	int order; /* above 0 if the incoming one is later */
	int column;
} Pairing;

/* Set when a change shows that this site has lost some of its own. */
bool has_met_own_changes;

static void
report_namesake(const Target *target, Span site)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("more than one site has written table %s as \"%s\"",
				   target_name(target), span_cstring(site)),
			errdetail(
				"Two sites have that name, or one has kept it after losing changes, as by a restore."),
			membership_read().id ?
				errhint("Call repl_rejoin() at that site.") :
				errhint(
					"Give that site a new name with repl_set_site(). Then refresh its tables from every other site, and theirs from it."));
}

/*
 * Raise an error if news comes under this site's name, since no other site can
 * know of a change of ours that we lack.
 */
static void
check_not_ours(const Target *target, Span site)
{
	const char *ours = site_name();

	if (ours && span_equal(site, span_of(ours)))
	{
		has_met_own_changes = true;
		report_namesake(target, site);
	}
}

/* Raise an error if a generation that is new here bears this site's name. */
void
check_made_elsewhere(const Target *target, const RowVersion *version)
{
	check_not_ours(target, version->generation.site);
	for (int i = 0; i < version->count; i++)
		check_not_ours(target, version->entries[i].site);
}

static int
pair_entries(const RowVersion *local, const RowVersion *incoming,
			 Pairing *pairings)
{
	int count = 0;

	for (int l = 0, i = 0; l < local->count || i < incoming->count;)
	{
		Pairing *pairing = &pairings[count++];
		int order = l == local->count ?
						1 :
					i == incoming->count ?
						-1 :
						entry_compare_subjects(&local->entries[l],
											   &incoming->entries[i]);

		pairing->local = order <= 0 ? local->entries[l++] : (VersionEntry){0};
		pairing->incoming =
			order >= 0 ? incoming->entries[i++] : (VersionEntry){0};
		pairing->order =
			stamp_compare((Stamp){pairing->incoming.rank, pairing->incoming.site},
						  (Stamp){pairing->local.rank, pairing->local.site});
	}
	return count;
}

static const VersionEntry *
later_of(const Pairing *pairing)
{
	return pairing->order > 0 ? &pairing->incoming : &pairing->local;
}

/* Was the entry written under the rule that its column has here? */
static bool
fits_rule(const Merge *merge, int column, const VersionEntry *entry)
{
	MergeRule rule = merge->versioning->rules[column];

	return merge_rule_of_sum(entry->sum) ==
		   (rule == MERGE_GROUP ? MERGE_LATEST : rule);
}

static void
report_other_rule(const Merge *merge, int column, const VersionEntry *entry)
{
	const char *name = merge->target->columns[column].name;
	const char *site = span_cstring(entry->site);
	MergeRule ours = merge->versioning->rules[column];
	MergeRule theirs = merge_rule_of_sum(entry->sum);

	if (ours == MERGE_DELTA || theirs == MERGE_DELTA)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sites disagree on whether \"%s\" is a delta column of table %s",
					   name, target_name(merge->target)),
				theirs == MERGE_DELTA ?
					errdetail("It is one at site \"%s\", but not here.", site) :
					errdetail("It is one here, but not at site \"%s\".", site),
				errhint(
					"Call repl_enable_multiwriter() with the same delta_columns at every site."));
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("sites disagree on how to merge column \"%s\" of table %s",
				   name, target_name(merge->target)),
			merges_by_value(theirs) ?
				errdetail("It is merged by %s at site \"%s\", but not here.",
						  merge_rule_name(theirs), site) :
				errdetail("It is %s here, but not at site \"%s\".",
						  merge_rules_describe(merge->versioning->named_rules,
											   name),
						  site),
			errhint(
				"Call repl_enable_multiwriter() with the same merge and column_groups at every site."));
}

static void
check_pairing(Merge *merge, Pairing *pairing)
{
	const VersionEntry *incoming = &pairing->incoming;

	/* Two sums under one count mean that two sites have used one name. */
	if (pairing->order == 0 && !span_equal(pairing->local.sum, incoming->sum))
	{
		if (!merge->trusts_incoming)
			report_namesake(merge->target, incoming->site);
		pairing->order = 1;
		merge->local_loses = true;
	}
	if (pairing->order <= 0)
		return;
	check_not_ours(merge->target, incoming->site);
	if (pairing->column >= 0 && !merge->rules_agree &&
		!fits_rule(merge, pairing->column, incoming))
		report_other_rule(merge, pairing->column, incoming);
}

/* A site that has the group has given its news to all of the group's columns. */
static void
check_group(const Merge *merge, const Bitmapset *group, const Pairing *pairings,
			int count)
{
	for (const Pairing *news = pairings; news < pairings + count; news++)
	{
		int alike = 0;

		if (news->order <= 0 || news->column < 0 ||
			!bms_is_member(news->column, group))
			continue;
		for (const Pairing *other = pairings; other < pairings + count; other++)
			alike += other->column >= 0 && bms_is_member(other->column, group) &&
					 other->incoming.rank == news->incoming.rank &&
					 span_equal(other->incoming.site, news->incoming.site);
		if (alike < bms_num_members(group))
			report_other_rule(merge, news->column, &news->incoming);
		return;
	}
}

static bool
differs_from_old(const Merge *merge, int column, const Row *row)
{
	return !row_sent(merge->old, column) ||
		   !row_same_image(merge->target, column, merge->old, row);
}

static void
note_loss(Merge *merge, const Pairing *pairing)
{
	bool incoming_wins = pairing->order > 0;

	merge->local_loses |= incoming_wins;
	merge->incoming_loses |= !incoming_wins;
	if (merge->winner.data == NULL)
	{
		merge->winner = later_of(pairing)->site;
		merge->loser =
			incoming_wins ? pairing->local.site : pairing->incoming.site;
	}
	if (!row_same_image(merge->target, pairing->column, merge->local,
						merge->incoming))
		merge->lost = bms_add_member(merge->lost, pairing->column);
}

static void
require_sent(const Merge *merge, int column)
{
	if (!row_sent(merge->incoming, column))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("change to table %s withholds column \"%s\", which its version says is newer",
					   target_name(merge->target),
					   merge->target->columns[column].name),
				errhint("Send every column, in the old image or the new one."));
}

/*
 * Take a column from the row that changed it later.  The other edit counts as
 * lost only if another site made the later one without having seen it.
 */
static void
merge_column(Merge *merge, const Pairing *pairing)
{
	int column = pairing->column;
	bool rivals = pairing->local.rank > 0 && pairing->incoming.rank > 0 &&
				  !span_equal(pairing->local.site, pairing->incoming.site);

	if (pairing->order < 0)
	{
		merge->keeps_columns = true;
		if (rivals && row_sent(merge->incoming, column) &&
			differs_from_old(merge, column, merge->incoming))
			note_loss(merge, pairing);
		return;
	}
	require_sent(merge, column);
	if (rivals && differs_from_old(merge, column, merge->local))
		note_loss(merge, pairing);
	row_take(&merge->row, column, merge->incoming);
}

static void
note_drift(Merge *merge, int column)
{
	if (merge->drifted < 0)
		merge->drifted = column;
	merge->lost = bms_add_member(merge->lost, column);
	merge->gains |= merge->trusts_incoming;
}

static Amount
amount_in(const Merge *merge, const Row *row, int column)
{
	return amount_of_value(&merge->target->columns[column], row->values[column],
						   row->nulls[column]);
}

/*
 * Compute a delta column.  Adding to each row the sums that it lacks must give
 * one result; if not, the column has drifted.
 */
static void
merge_delta(Merge *merge, int index, const Pairing *pairings, int count)
{
	const Column *column = &merge->target->columns[index];
	bool is_sent = row_sent(merge->incoming, index);
	Amount from_local = amount_in(merge, merge->local, index);
	Amount from_incoming =
		is_sent ? amount_in(merge, merge->incoming, index) : from_local;

	for (const Pairing *pairing = pairings; pairing < pairings + count;
		 pairing++)
	{
		Amount ours;
		Amount theirs;

		if (pairing->column != index || pairing->order == 0 ||
			!entry_is_sum(later_of(pairing)))
			continue;
		ours = amount_of_sum(column, pairing->local.sum);
		theirs = amount_of_sum(column, pairing->incoming.sum);
		if (pairing->order > 0)
			from_local = amount_moved(from_local, ours, theirs);
		else
			from_incoming = amount_moved(from_incoming, theirs, ours);
	}
	if (is_sent && !amount_equal(from_local, from_incoming))
	{
		note_drift(merge, index);
		if (merge->trusts_incoming)
			from_local = from_incoming;
	}
	merge->row.values[index] = amount_as_value(from_local);
}

/*
 * Merge a column by its values.  If only one row has news, its value must be
 * the result; if not, the column has drifted.
 */
static void
merge_by_value(Merge *merge, int column, const Pairing *pairings, int count)
{
	const Pairing *ours = NULL;
	const Pairing *theirs = NULL;
	bool is_local;
	bool is_incoming;

	for (const Pairing *pairing = pairings; pairing < pairings + count;
		 pairing++)
		if (pairing->column == column && pairing->order != 0)
			*(pairing->order > 0 ? &theirs : &ours) = pairing;
	if (theirs == NULL)
		return;
	require_sent(merge, column);
	by_value_merge(merge->versioning, column, &merge->row, merge->incoming);
	is_local = row_same_image(merge->target, column, &merge->row, merge->local);
	is_incoming =
		row_same_image(merge->target, column, &merge->row, merge->incoming);

	if (ours == NULL && !is_incoming)
	{
		note_drift(merge, column);
		row_take(&merge->row, column,
				 merge->trusts_incoming ? merge->incoming : merge->local);
	}
	else if (ours && is_local != is_incoming &&
			 merge->versioning->rules[column] != MERGE_UNION)
		note_loss(merge, &(Pairing){ours->local, theirs->incoming,
									is_incoming ? 1 : -1, column});
}

/*
 * Merge the columns whose writes are counted.  Usually the change was made to a
 * row identical to ours, and a delta column's value can be taken as it is.
 */
static void
merge_counted(Merge *merge, const bool *explained, const Pairing *pairings,
			  int count)
{
	bool follows =
		!merge->keeps_deltas &&
		!differs_from_old(merge, merge->versioning->version, merge->local);

	for (int i = 0; i < merge->target->ncolumns; i++)
	{
		if (!explained[i] || merge->versioning->rules[i] < MERGE_DELTA)
			continue;
		target_set_error_column(merge->target, merge->target->columns[i].name);
		if (merges_by_value(merge->versioning->rules[i]))
			merge_by_value(merge, i, pairings, count);
		else if (follows && !differs_from_old(merge, i, merge->local))
			row_take(&merge->row, i, merge->incoming);
		else
			merge_delta(merge, i, pairings, count);
		target_set_error_column(merge->target, NULL);
	}
}

static bool
has_drifted(const Merge *merge, int column)
{
	if (merge->trusts_incoming)
		return !row_same_image(merge->target, column, merge->incoming,
							   merge->local);
	return merge->is_compared[column] &&
		   !row_same_value(merge->target, column, merge->incoming, merge->local);
}

static void
compare_unexplained(Merge *merge, const bool *explained)
{
	for (int i = 0; i < merge->target->ncolumns; i++)
	{
		if (explained[i] || i == merge->versioning->version ||
			!row_sent(merge->incoming, i) || !has_drifted(merge, i))
			continue;
		note_drift(merge, i);
		if (merge->trusts_incoming)
			row_take(&merge->row, i, merge->incoming);
	}
}

/* Returns whether the entries account for a difference in their column. */
static bool
merge_pairing(Merge *merge, Pairing *pairing)
{
	const VersionEntry *later = later_of(pairing);
	int column = versioning_find_column(merge->versioning, later->label);

	/* The entries of a column that is not replicated here still pass on. */
	pairing->column =
		column >= 0 && merge->target->columns[column].replicated ? column : -1;
	check_pairing(merge, pairing);
	merge->gains |= pairing->order > 0;
	if (pairing->order == 0 || pairing->column < 0 ||
		!fits_rule(merge, column, later))
		return false;

	if (merges_by_value(merge->versioning->rules[column]))
		merge->keeps_columns |= pairing->order < 0;
	else if (entry_is_sum(later))
		merge->keeps_deltas |= pairing->order < 0;
	else
		merge_column(merge, pairing);
	return true;
}

/*
 * Merge the local row with the incoming one, given their versions, and fill in
 * the second part of the Merge.
 */
void
merge_rows(Merge *merge, bool trusts_incoming, const RowVersion *local,
		   const RowVersion *incoming)
{
	int version_column = merge->versioning->version;
	Pairing *pairings =
		palloc((local->count + incoming->count) * sizeof(Pairing));
	int count = pair_entries(local, incoming, pairings);
	RowVersion version = {local->generation,
						  palloc(count * sizeof(VersionEntry)), count, count};
	bool *explained = palloc0(merge->target->ncolumns);
	bool is_new = false;

	merge->row = row_copy(merge->target, merge->local);
	merge->drifted = -1;
	merge->trusts_incoming = trusts_incoming;
	for (int i = 0; i < count; i++)
	{
		if (merge_pairing(merge, &pairings[i]))
			explained[pairings[i].column] = true;
		version.entries[i] = *later_of(&pairings[i]);
		is_new |= pairings[i].order > 0;
	}
	foreach_ptr (const Bitmapset, group,
				 merge->rules_agree ? NIL : merge->versioning->groups)
		check_group(merge, group, pairings, count);
	merge_counted(merge, explained, pairings, count);
	compare_unexplained(merge, explained);

	if (is_new)
	{
		merge->row.values[version_column] = row_version_write(&version);
		merge->row.nulls[version_column] = false;
	}
}
