/*
 * version.c
 *		Choose between two rows by their version_column.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "utils/lsyscache.h"

#include "policy/policy.h"

/* Bytewise, where the type has no order of its own or calls them equal. */
static int
compare_values(Column *column, Datum a, Datum b)
{
	FmgrInfo *compare = &column_type(column)->cmp_proc_finfo;
	int order =
		OidIsValid(compare->fn_oid) ?
			DatumGetInt32(FunctionCall2Coll(compare, C_COLLATION_OID, a, b)) :
			0;
	Oid output;
	bool varlena;

	if (order != 0)
		return order;
	getTypeOutputInfo(column->base_type, &output, &varlena);
	return strcmp(OidOutputFunctionCall(output, a),
				  OidOutputFunctionCall(output, b));
}

/* The first column by name decides, since sites may order them differently. */
static int
compare_contents(const RowChange *c, const Row *local)
{
	const Row *incoming = &c->incoming;
	Column *columns = c->target->columns;
	int first = -1;

	for (int i = 0; i < c->target->ncolumns; i++)
		if (row_comparable(c->target, incoming, i) && !c->rules->is_delta[i] &&
			!row_same_image(c->target, i, incoming, local) &&
			(first < 0 || strcmp(columns[i].name, columns[first].name) < 0))
			first = i;
	if (first < 0)
		return 0;
	if (incoming->nulls[first] || local->nulls[first])
		return incoming->nulls[first] ? -1 : 1;
	return compare_values(&columns[first], incoming->values[first],
						  local->values[first]);
}

/*
 * Does the incoming row win under 'newest' or 'oldest'?  It wins a tie, except on
 * a two-way stream, where the contents decide so that both sites choose alike.
 */
bool
incoming_wins(const RowChange *c, Conflict conflict, Choice rule)
{
	const Found *local = c->local;
	int index = c->rules->version;
	Column *column;
	int order;

	if (index < 0)
		report_conflict(c, conflict, local,
						psprintf("The resolution '%s' needs a version_column, and the table has none.",
								 choice_name(rule)),
						"Set version_column with repl_set_table().");
	column = &c->target->columns[index];
	target_require(c->target, ACL_SELECT, index);
	if (!row_sent(&c->incoming, index) || c->incoming.nulls[index] ||
		local->row.nulls[index])
		report_conflict(c, conflict, local,
						psprintf("The %s row has no value in version_column \"%s\", so neither is the %s.",
								 local->row.nulls[index] ? "local" : "source's",
								 column->name, choice_name(rule)),
						"Give every row a version, here and at the source.");

	order = DatumGetInt32(
		FunctionCall2Coll(&column_type(column)->cmp_proc_finfo,
						  column->attr->attcollation, c->incoming.values[index],
						  local->row.values[index]));
	if (order == 0)
		return !option_bool(c->rules->options, OPT_TWO_WAY) ||
			   compare_contents(c, &local->row) >= 0;
	return (order > 0) == (rule == CHOICE_NEWEST);
}
