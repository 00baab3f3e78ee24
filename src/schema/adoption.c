/*
 * adoption.c
 *		Keep a column that the source has added from taking over the target's own.
 *
 * A column that has been added here ahead of the source's has the same value in
 * every row.  Any other value is one that only the target has.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "schema/schema.h"
#include "target/target.h"

static void
refuse_adoption(Oid relid, const char *name)
{
	ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
			errmsg("column \"%s\" of table %s is here already, with values of its own",
				   name, qualified_name(relid)),
			errhint(
				"Rename it, or list it in local_columns. Or, only if its values are to be replaced by the source's, set them to NULL."));
}

/* Raise an error if a row has its own value.  Returns whether one has lost the common one. */
static bool
check_values(Relation table, const char *name)
{
	int number = get_attnum(RelationGetRelid(table), name);
	Form_pg_attribute column =
		TupleDescAttr(RelationGetDescr(table), number - 1);
	bool has_none;
	Datum common = getmissingattr(RelationGetDescr(table), number, &has_none);
	TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	bool has_gaps = false;

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		bool is_null;
		Datum value = slot_getattr(slot, number, &is_null);

		CHECK_FOR_INTERRUPTS();
		if (is_null)
			has_gaps |= !has_none;
		else if (has_none || !datum_image_eq(value, common, column->attbyval,
											 column->attlen))
			refuse_adoption(RelationGetRelid(table), name);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	return has_gaps;
}

/* Raise an error if a plan would give a column with values to the source. */
void
plan_check_adoptions(DdlPlan *plan)
{
	Oid target = plan->of.target;

	if (plan->adopted == NIL)
		return;
	foreach_oid (relid, table_and_partitions(target, AccessShareLock))
	{
		Relation table = table_open(relid, AccessShareLock);

		foreach_ptr (const char, name,
					 table->rd_rel->relkind == RELKIND_RELATION ? plan->adopted :
																  NIL)
			plan->needs_load |= check_values(table, name);
		table_close(table, NoLock);
	}
}
