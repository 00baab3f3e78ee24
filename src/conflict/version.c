/*
 * version.c
 *		Choose between two rows by their version_column.
 */
#include "postgres.h"

#include "conflict/conflict.h"

bool
incoming_wins(const Case *c, Conflict conflict, const Found *local, Choice rule)
{
	int index = c->rules->version;
	Column *column;
	int order;

	if (index < 0)
		report_conflict(c, conflict, local,
						psprintf("The resolution '%s' needs a version_column, and the table has none.",
								 choice_name(rule)),
						"Set version_column with repl_set_table().");
	column = &c->target->columns[index];
	if (!row_sent(&c->incoming, index) || c->incoming.nulls[index] ||
		local->row.nulls[index])
		report_conflict(c, conflict, local,
						psprintf("The %s row has no value in version_column \"%s\", so neither is the %s.",
								 local->row.nulls[index] ? "local" : "source's",
								 column->name, choice_name(rule)),
						"Give every row a version, or choose another resolution.");

	order = DatumGetInt32(
		FunctionCall2Coll(&column_type(column)->cmp_proc_finfo,
						  column->attr->attcollation, c->incoming.values[index],
						  local->row.values[index]));
	if (order == 0)
		return true;
	return (order > 0) == (rule == CHOICE_NEWEST);
}
