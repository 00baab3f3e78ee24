/*
 * vet.c
 *		Refuse the expressions that a source's table must not bring here.
 *
 * Whoever owns a table at the source chooses its defaults, checks and indexes.
 * Here they are evaluated for anyone who writes the table, a superuser too.  So
 * each is analyzed alone, before anything is run, and may only compute a value.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "schema/schema.h"

/* The built-in functions that are harmless though they are not immutable. */
static const char *const harmless[] = {"clock_timestamp",
									   "enum_in",
									   "enum_out",
									   "gen_random_uuid",
									   "now",
									   "random",
									   "random_normal",
									   "statement_timestamp",
									   "timeofday",
									   "transaction_timestamp",
									   "uuidv4",
									   "uuidv7"};

static void
refuse(const char *what)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("an expression from the source may not use %s", what),
			errdetail(
				"Only immutable built-in functions, clocks, random and UUID generators and a column's own sequence are taken over."));
}

static bool
is_allowed(Form_pg_proc function)
{
	/* Such as those of uuid-ossp and pgcrypto, which only a superuser can declare. */
	if (function->oid >= FirstGenbkiObjectId)
		return function->prolang == ClanguageId && function->pronargs == 0 &&
			   function->prorettype == UUIDOID;
	if (function->provolatile == PROVOLATILE_IMMUTABLE)
		return true;
	for (int i = 0; i < (int) lengthof(harmless); i++)
		if (strcmp(NameStr(function->proname), harmless[i]) == 0)
			return true;

	/* Arithmetic on times depends on the time zone, and on nothing else. */
	for (int i = 0; i < function->pronargs; i++)
		if (function->provolatile == PROVOLATILE_STABLE &&
			TypeCategory(function->proargtypes.values[i]) == TYPCATEGORY_DATETIME)
			return true;
	return false;
}

static bool
check_function(Oid oid, void *arg)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(oid));

	if (tuple == NULL || !is_allowed((Form_pg_proc) GETSTRUCT(tuple)))
		refuse(psprintf("function %s", format_procedure(oid)));
	return false;
}

static bool
check_node(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	(void) check_functions_in_node(node, check_function, NULL);
	if (IsA(node, SQLValueFunction) &&
		TypeCategory(exprType(node)) != TYPCATEGORY_DATETIME)
		refuse("the name of the current role, database or schema");
	return expression_tree_walker(node, check_node, arg);
}

static Node *
parse_one(const char *sql)
{
	List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);

	if (list_length(statements) != 1)
		refuse("a second statement");
	return linitial_node(RawStmt, statements)->stmt;
}

/* Parser hook: the table may not have the column yet, so stand in for it. */
static Node *
resolve_column(ParseState *parse, ColumnRef *reference)
{
	Node *name = linitial(reference->fields);
	const DdlItem *column =
		list_length(reference->fields) == 1 && IsA(name, String) ?
			item_named(parse->p_ref_hook_state, ITEM_COLUMN, strVal(name)) :
			NULL;
	SelectStmt *select;

	if (column == NULL)
		refuse("a whole row, or a column that is not published");
	select =
		castNode(SelectStmt, parse_one(psprintf("SELECT NULL::%s",
												column ? column->text : "")));
	return transformExpr(make_parsestate(NULL),
						 linitial_node(ResTarget, select->targetList)->val,
						 EXPR_KIND_CHECK_CONSTRAINT);
}

static void
vet_expression(const Definition *table, Node *expression)
{
	ParseState *parse = make_parsestate(NULL);

	parse->p_pre_columnref_hook = resolve_column;
	parse->p_ref_hook_state = unconstify(Definition *, table);
	(void) check_node(transformExpr(parse, expression,
									EXPR_KIND_CHECK_CONSTRAINT),
					  NULL);
	free_parsestate(parse);
}

static void vet_part(const Definition *table, void *part);

/* A bound is a literal, or MINVALUE or MAXVALUE, which parse as columns. */
static void
vet_bound(const Definition *table, const PartitionBoundSpec *bound)
{
	foreach_ptr (Node, datum,
				 list_concat(list_concat_copy(bound->listdatums,
											  bound->lowerdatums),
							 bound->upperdatums))
		if (!IsA(datum, ColumnRef))
			vet_expression(table, datum);
}

static void
vet_command(const Definition *table, const AlterTableCmd *command)
{
	if (command->def == NULL || IsA(command->def, ColumnDef) ||
		IsA(command->def, Constraint) || IsA(command->def, PartitionCmd))
		vet_part(table, command->def);
	else
		vet_expression(table, command->def);
}

/* Vet the expressions in any part of the statements that we make. */
static void
vet_part(const Definition *table, void *part)
{
	if (part == NULL)
		return;
	switch (nodeTag(part))
	{
		case T_List:
			foreach_ptr (Node, member, (List *) part)
				vet_part(table, member);
			break;
		case T_CreateStmt:
			vet_part(table, list_make3(((CreateStmt *) part)->tableElts,
									   ((CreateStmt *) part)->partbound,
									   ((CreateStmt *) part)->partspec));
			break;
		case T_AlterTableStmt:
			foreach_ptr (const AlterTableCmd, command,
						 ((AlterTableStmt *) part)->cmds)
				vet_command(table, command);
			break;
		case T_IndexStmt:
			vet_part(table, ((IndexStmt *) part)->indexParams);
			vet_expression(table, ((IndexStmt *) part)->whereClause);
			break;
		case T_ColumnDef:
			vet_part(table, ((ColumnDef *) part)->constraints);
			break;
		case T_Constraint:
			vet_expression(table, ((Constraint *) part)->raw_expr);
			vet_expression(table, ((Constraint *) part)->where_clause);
			foreach_ptr (const List, exclusion,
						 ((Constraint *) part)->exclusions)
				vet_part(table, linitial(exclusion));
			break;
		case T_IndexElem:
			vet_expression(table, ((IndexElem *) part)->expr);
			break;
		case T_PartitionSpec:
			foreach_ptr (PartitionElem, element,
						 ((PartitionSpec *) part)->partParams)
				vet_expression(table, element->expr);
			break;
		case T_PartitionCmd:
			vet_bound(table, ((PartitionCmd *) part)->bound);
			break;
		case T_PartitionBoundSpec:
			vet_bound(table, part);
			break;
		default:
			refuse("a statement of this kind");
	}
}

/* Raise an error unless all of a plan is safe to run, by anyone. */
void
plan_vet(const DdlPlan *plan)
{
	/* Its tables would come first in that role's search path. */
	if (plan->named_like_role)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("schema \"%s\" is not created, since a role has that name",
					   plan->named_like_role));
	foreach_ptr (const Statement, statement,
				 list_concat_copy(plan->now, plan->later))
	{
		Node *parsed = parse_one(statement->sql);

		if (statement->has_expressions)
			vet_part(plan->of.after, parsed);
	}
}
