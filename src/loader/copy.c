/*
 * copy.c
 *		Give a table the rows of the round's snapshot, by a copy or a repair.
 *
 * An empty table is copied in ranges of the source's pages, each in its own
 * transaction. A table with rows is repaired in one, as repl_refresh() would.
 *
 * A copy that is interrupted goes on from a later snapshot. Rows may have moved
 * between the ranges by then, so a repair follows it. That compares checksums,
 * and reads only what differs.
 */
#include "postgres.h"

#include "catalog/failed.h"
#include "catalog/history_periods.h"
#include "loader/loader.h"

/* A table is cut into about this many ranges, within these sizes. */
#define RANGES_PER_TABLE 32
#define MIN_RANGE_PAGES 128
#define MAX_RANGE_PAGES 8192

/*
 * Can rows be added without looking at the others, and a repeated key be
 * noticed?
 */
static bool
takes_plain_inserts(const Job *job)
{
	const Stream *stream = stream_get(job->stream);
	Workspace ws;
	Options options;
	Rules rules;
	Target *target;
	bool result;

	stream_table_options(stream, job->relid, &options);
	workspace_init(&ws, (WorkspaceArgs){0});
	workspace_enter(&ws);
	target = rules_open_table(&ws, job->relid, &options, stream, &rules);
	result = target->nkey == 0 || target_layout(target).key_is_indexed;
	workspace_close(&ws);
	return result;
}

static void
add_ranges(const Job *job, const PublishedTable *source, const List *leaves,
		   int64 range_pages)
{
	foreach_ptr (SourceLeaf, leaf, leaves)
	{
		if (!leaf->has_ranges)
		{
			load_range_add(job->stream, &(LoadRange){job->relid, source->oid});
			return;
		}
	}
	foreach_ptr (const SourceLeaf, leaf, leaves)
	{
		for (int64 first = 0; first == 0 || first < leaf->pages;
			 first += range_pages)
			load_range_add(job->stream,
						   &(LoadRange){job->relid, source->oid, leaf->oid, first,
										first + range_pages < leaf->pages ?
											first + range_pages :
											0});
	}
}

/* Start the copy of an empty table.  A small one is finished at once. */
static void
plan_copy(Job *job, const TableLoad *table, const List *leaves_by_source,
		  int64 pages)
{
	ListCell *source;
	ListCell *leaves;

	if (stream_get(job->stream)->has_queued)
	{
		history_period_interrupt(root_table(job->relid),
								 failed_first_commit(job->stream, job->relid));
		(void) failed_delete_superseded(job->stream, job->relid, true);
	}
	if (pages <= MIN_RANGE_PAGES)
	{
		(void) load_append(job->load, table, table->sources, false);
		task_set_step(job, STEP_INDEX);
		return;
	}

	forboth (source, table->sources, leaves, leaves_by_source)
		add_ranges(job, lfirst(source), lfirst(leaves),
				   Min(Max(pages / RANGES_PER_TABLE, MIN_RANGE_PAGES),
					   MAX_RANGE_PAGES));
	if (option_bool(&stream_get(job->stream)->options, OPT_DEFER_INDEXES))
		indexes_defer(job->stream, job->relid);
	task_set_step(job, STEP_COPY);
}

/* Choose how the task's table gets its rows. */
void
plan_table(Job *job)
{
	const TableLoad *table = task_table_load(job);
	List *leaves_by_source = NIL;
	int64 pages = 0;
	int64 rows = 0;
	ListCell *cell;

	/*
	 * It is no longer published, or is excluded: only its indexes are left to
	 * do.
	 */
	if (table->sources == NIL)
	{
		task_set_step(job, STEP_INDEX);
		return;
	}
	if (load_ranges_progress(job->stream, job->relid, job->boundary).has_copied)
	{
		task_set_step(job, STEP_COPY);
		return;
	}

	job->request = load_request(job, true, true);
	refresh_check_rights(&job->request, job->relid);
	check_rows_are_here(job);
	load_ranges_drop_uncopied(job->stream, job->relid);
	foreach (cell, table->sources)
	{
		List *leaves =
			published_leaves(job->load->snapshot->connection, lfirst(cell));

		foreach_ptr (SourceLeaf, leaf, leaves)
		{
			pages += leaf->pages;
			rows += leaf->rows;
		}
		leaves_by_source = lappend(leaves_by_source, leaves);
	}
	table_load_set_estimate(job->stream, job->relid, rows);

	if (table_has_rows(job->relid))
		check_rows_may_go(job, table);
	else if (takes_plain_inserts(job))
	{
		plan_copy(job, table, leaves_by_source, pages);
		return;
	}
	task_set_step(job, STEP_REPAIR);
}

/* The rows of a range, as a table to read; NULL if the source has lost them. */
static PublishedTable *
range_source(const Job *job, const TableLoad *table, const LoadRange *range)
{
	foreach_ptr (PublishedTable, source, table->sources)
		if (source->oid == range->source)
			return OidIsValid(range->leaf) ?
					   published_pages(job->load->snapshot->connection, source,
									   range->leaf, range->first_page,
									   range->end_page) :
					   source;
	return NULL;
}

/* Copy one range of the task's table. */
void
copy_range(Job *job, const LoadRange *range)
{
	const TableLoad *table = task_table_load(job);
	PublishedTable *source = range_source(job, table, range);
	bool is_resumed =
		load_ranges_progress(job->stream, job->relid, job->boundary).has_older;
	OutcomeCounts counts = {0};

	/* Only a later snapshot can lack the range, and then a repair follows. */
	if (source == NULL && !is_resumed)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("source of table %s has changed since the snapshot was taken",
					   qualified_name(job->relid)));
	job->request = load_request(job, true, true);
	if (source)
		counts = load_append(job->load, table, list_make1(source), is_resumed);
	load_range_set_copied(job->stream, range, job->boundary,
						  counts.of[OUTCOME_INSERTED]);
}

/* Move on from a copy that has all its ranges. */
void
end_copy(Job *job)
{
	task_set_step(job,
				  load_ranges_progress(job->stream, job->relid, job->boundary)
						  .has_older ?
					  STEP_REPAIR :
					  STEP_INDEX);
}

/* Make the task's table equal to the snapshot's, writing only what differs. */
void
repair_table(Job *job)
{
	const TableLoad *table = task_table_load(job);

	job->request =
		load_request(job, true,
					 load_ranges_progress(job->stream, job->relid, job->boundary)
						 .has_copied);
	if (table->sources != NIL)
		(void) load_table(job->load, table);
	task_set_step(job, STEP_INDEX);
}
