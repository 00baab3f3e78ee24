/*
 * defaults.c
 *		Run the code of single columns: defaults, domain checks and mappings.
 *
 * Volatile code may read any table, so it runs behind the write barrier.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"

#include "storage/methods.h"

/* One column's default and domain, compiled when first needed. */
typedef struct ColumnCode
{
	bool default_known;
	bool default_is_volatile;
	ExprState *default_value; /* NULL if there is none */
	bool domain_known;
	bool domain_is_volatile;
	void *domain_cache;
} ColumnCode;

/* Evaluate an expression that reads no row, in the owner's scope. */
Datum
target_evaluate(Target *target, ExprState *state, bool is_volatile,
				ParamListInfo params, bool *isnull)
{
	Workspace *ws = target->open->ws;

	if (is_volatile)
		write_barrier(ws);
	ResetExprContext(ws->econtext);
	ws->econtext->ecxt_param_list_info = params;
	return ExecEvalExpr(state, ws->econtext, isnull);
}

static ColumnCode *
column_code(const Target *target, int column)
{
	if (target->open->code == NULL)
		target->open->code =
			MemoryContextAllocZero(target->open_context,
								   target->ncolumns * sizeof(ColumnCode));
	return &target->open->code[column];
}

static const ColumnCode *
prepare_default(const Target *target, int column)
{
	ColumnCode *code = column_code(target, column);

	if (!code->default_known)
	{
		MemoryContext previous = MemoryContextSwitchTo(target->open_context);
		Node *node = build_column_default(target->open->rel, column + 1);

		if (node)
			code->default_value =
				ExecInitExpr(expression_planner((Expr *) node), NULL);
		code->default_is_volatile = contain_volatile_functions(node);
		code->default_known = true;
		MemoryContextSwitchTo(previous);
	}
	return code;
}

/* Give each column, or each key column, that has no value its default. */
void
row_fill_defaults(Target *target, Row *row, bool key_only)
{
	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];
		const ColumnCode *code;

		if (row->cells[i] >= CELL_DEFAULT || !column->name ||
			column->attr->attgenerated || (key_only && !column->is_key))
			continue;
		code = prepare_default(target, i);
		if (code->default_value)
			row->values[i] = target_evaluate(target, code->default_value,
											 code->default_is_volatile, NULL,
											 &row->nulls[i]);
		row->cells[i] = CELL_DEFAULT;
	}
}

static bool
domain_is_volatile(ColumnCode *code, Oid type, MemoryContext context)
{
	if (!code->domain_known)
	{
		DomainConstraintRef *domain =
			MemoryContextAlloc(context, sizeof(DomainConstraintRef));

		InitDomainConstraintRef(type, domain, context, false);
		foreach_ptr (DomainConstraintState, constraint, domain->constraints)
			code->domain_is_volatile |=
				contain_volatile_functions((Node *) constraint->check_expr);
		code->domain_known = true;
	}
	return code->domain_is_volatile;
}

/*
 * Check the values that are about to be written against their domains, NULLs
 * included.  They were read as their base types, since an old image need not
 * satisfy a domain.  Those that the row had before, if given, are not checked.
 */
void
row_check_domains(Target *target, const Row *row, const Row *before)
{
	Workspace *ws = target->open->ws;

	for (int i = 0; target->has_domains && i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];
		Oid type = column->attr->atttypid;
		ColumnCode *code = column_code(target, i);

		if (!column->name || column->attr->attgenerated ||
			column->base_type == type ||
			(before && row_same_image(target, i, row, before)))
			continue;
		if (ws->buffer.active && domain_is_volatile(code, type, ws->context))
			write_barrier(ws);
		ws->reading_column = column->name;
		domain_check(row->values[i], row->nulls[i], type, &code->domain_cache,
					 ws->context);
		ws->reading_column = NULL;
	}
}
