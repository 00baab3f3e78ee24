/*
 * guess.c
 *		Refuse an expression whose result depends on a source column's unknown
 *		type.
 *
 * The parser gives an untyped parameter text, or float8 among numbers. A value
 * that does not fit its type is an error, but these two take nearly any value,
 * and then order or round it in their own way.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "target/expression.h"

/* Raise the error for a source column whose type would have to be guessed. */
void
report_unknown_type(const char *column, const char *consequence)
{
	ereport(ERROR, errcode(ERRCODE_INDETERMINATE_DATATYPE),
			errmsg("could not determine the type of source column \"%s\"",
				   column),
			errdetail("The table has no such column, and %s.", consequence),
			errhint("Cast the column to its type at the source, as in %s::numeric.",
					quote_identifier(column)));
}

/* Name an untyped column whose value the node, or list, yields as that type. */
static const char *
guessed(const void *node, Oid type, const List *untyped)
{
	const char *column = NULL;

	switch (node ? nodeTag(node) : T_Invalid)
	{
		case T_Param:
			return ((const Param *) node)->paramtype == type ?
					   list_nth(untyped, ((const Param *) node)->paramid - 1) :
					   NULL;
		case T_List:
			foreach_ptr (Node, item, (const List *) node)
				column = column ? column : guessed(item, type, untyped);
			return column;
		case T_CoalesceExpr:
			return guessed(((const CoalesceExpr *) node)->args, type, untyped);
		case T_NullIfExpr:
			return guessed(((const NullIfExpr *) node)->args, type, untyped);
		case T_ArrayExpr:
			return guessed(((const ArrayExpr *) node)->elements, type, untyped);
		case T_CaseWhen:
			return guessed(((const CaseWhen *) node)->result, type, untyped);
		case T_CaseExpr:
			column = guessed(((const CaseExpr *) node)->args, type, untyped);
			return column ? column :
							guessed(((const CaseExpr *) node)->defresult, type,
									untyped);
		default:
			return NULL;
	}
}

/* Would it be an integer if the untyped columns were?  Names one of them. */
static bool
may_be_integer(Node *node, const List *untyped, const char **column)
{
	const char *name = guessed(node, NUMERICOID, untyped);
	Oid type = exprType(strip_implicit_coercions(node));

	if (name && *column == NULL)
		*column = name;
	if (name || type == INT2OID || type == INT4OID || type == INT8OID)
		return true;
	if (!IsA(node, OpExpr) || type != NUMERICOID ||
		((OpExpr *) node)->opfuncid == F_NUMERIC_POWER)
		return false;
	foreach_ptr (Node, argument, ((OpExpr *) node)->args)
		if (!may_be_integer(argument, untyped, column))
			return false;
	return true;
}

static void
refuse_ordering(const List *operands, const List *untyped)
{
	const char *column = guessed(operands, TEXTOID, untyped);

	if (column)
		report_unknown_type(column, "as text 10 would come before 9");
}

static void
check_operator(Oid function, const List *operands, const List *untyped)
{
	const char *column = NULL;

	if (function == F_TEXT_LT || function == F_TEXT_LE ||
		function == F_TEXT_GT || function == F_TEXT_GE)
		refuse_ordering(operands, untyped);
	else if ((function == F_TEXTEQ || function == F_TEXTNE) &&
			 guessed(linitial(operands), TEXTOID, untyped) &&
			 guessed(lsecond(operands), TEXTOID, untyped))
		report_unknown_type(guessed(operands, TEXTOID, untyped),
							"as text 1.0 would not equal 1.00");
	else if (function == F_NUMERIC_DIV &&
			 may_be_integer(linitial(operands), untyped, &column) &&
			 may_be_integer(lsecond(operands), untyped, &column) && column)
		report_unknown_type(column, "3 / 2 is 1 for integers but 1.5 otherwise");
}

/* Of round(), abs() and their like, the parser prefers the one for float8. */
static void
check_call(const FuncExpr *call, const List *untyped)
{
	const char *column = guessed(call->args, FLOAT8OID, untyped);
	FuncCandidateList namesakes;

	if (column == NULL || call->funcformat != COERCE_EXPLICIT_CALL)
		return;
	namesakes =
		FuncnameGetCandidates(list_make1(makeString(get_func_name(call->funcid))),
							  list_length(call->args), NIL, false, false, false,
							  true);
	if (namesakes && namesakes->next)
		report_unknown_type(column, "as a float it could lose digits");
}

/*
 * Refuse an expression whose result depends on a guessed type.  This is a tree
 * walker.  The list has an element for each parameter: its column's name if
 * that is untyped, or else NULL.
 */
bool
refuse_guesses(Node *node, void *untyped)
{
	if (node == NULL)
		return false;
	if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		check_operator(((OpExpr *) node)->opfuncid, ((OpExpr *) node)->args,
					   untyped);
	else if (IsA(node, ScalarArrayOpExpr))
		check_operator(((ScalarArrayOpExpr *) node)->opfuncid,
					   ((ScalarArrayOpExpr *) node)->args, untyped);
	else if (IsA(node, RowCompareExpr))
		refuse_ordering(list_concat_copy(((RowCompareExpr *) node)->largs,
										 ((RowCompareExpr *) node)->rargs),
						untyped);
	else if (IsA(node, MinMaxExpr))
		refuse_ordering(((MinMaxExpr *) node)->args, untyped);
	else if (IsA(node, FuncExpr))
		check_call((FuncExpr *) node, untyped);
	return expression_tree_walker(node, refuse_guesses, untyped);
}
