/*
 * expression.c
 *		Compile column_map and filter, which are SQL over the source's columns.
 *
 * Most formats do not say what type a source column has. So each mention of
 * one becomes a parameter, whose type is the target column's if there is one,
 * and otherwise follows from how it is used.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "target/expression.h"

typedef struct Compiler
{
	Target *target;
	Expression *expression;

	/* Mentions are listed by location, since BETWEEN copies its operands. */
	List *cast;	   /* those that are cast at once */
	List *numeric; /* those that are computed with */
	List *untyped; /* for refuse_guesses() */
} Compiler;

static void
refuse(const char *why)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("expression is not allowed here"),
			errdetail_internal("%s", why));
}

static bool
is_number(const Node *node)
{
	return node && IsA(node, A_Const) && !((const A_Const *) node)->isnull &&
		   (IsA(&((const A_Const *) node)->val, Integer) ||
			IsA(&((const A_Const *) node)->val, Float));
}

static List *
add_mention(List *mentions, const Node *node)
{
	return node && IsA(node, ColumnRef) ?
			   lappend_int(mentions, ((const ColumnRef *) node)->location) :
			   mentions;
}

/* The name, if the node is a mention of a column that the target lacks. */
static const char *
foreign_column(const Compiler *compiler, const Node *node)
{
	Node *name = node && IsA(node, ColumnRef) ?
					 llast(((const ColumnRef *) node)->fields) :
					 NULL;

	return name && IsA(name, String) &&
				   target_find_column(compiler->target, strVal(name)) < 0 ?
			   strVal(name) :
			   NULL;
}

/* Can the parser infer the other operand's type from this one? */
static bool
lends_type(const Compiler *compiler, const Node *node)
{
	return node && !foreign_column(compiler, node) &&
		   (!IsA(node, A_Const) || is_number(node));
}

static void
check_sum(const Compiler *compiler, const A_Expr *sum)
{
	const char *left = foreign_column(compiler, sum->lexpr);
	const char *column = left ? left : foreign_column(compiler, sum->rexpr);

	if (column && !lends_type(compiler, sum->lexpr) &&
		!lends_type(compiler, sum->rexpr))
		report_unknown_type(column, "it could be a number or a time");
}

/* Refuse subqueries, and note which mentions are cast or computed with. */
static bool
survey(Node *node, void *arg)
{
	Compiler *compiler = arg;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
		refuse("It has a subquery. Put the query in a function, and call that.");
	if (IsA(node, TypeCast))
		compiler->cast = add_mention(compiler->cast, ((TypeCast *) node)->arg);
	if (IsA(node, A_Expr) && ((A_Expr *) node)->kind == AEXPR_OP)
	{
		A_Expr *operation = (A_Expr *) node;
		const char *name = strVal(llast(operation->name));

		if (strcmp(name, "+") == 0 || strcmp(name, "-") == 0)
			check_sum(compiler, operation);
		if ((name[1] == '\0' && strchr("*/%^", name[0])) ||
			(strspn(name, "+-<>=") == strlen(name) &&
			 strncmp(name, "->", 2) != 0 &&
			 (is_number(operation->lexpr) || is_number(operation->rexpr))))
			compiler->numeric =
				add_mention(add_mention(compiler->numeric, operation->lexpr),
							operation->rexpr);
	}
	return raw_expression_tree_walker(node, survey, arg);
}

/* Parser hook: turn the mention of a source column into a parameter. */
static Node *
resolve_column(ParseState *parse, ColumnRef *reference)
{
	Compiler *compiler = parse->p_ref_hook_state;
	Input *input = palloc0(sizeof(Input));
	Param *param = makeNode(Param);
	bool is_cast = list_member_int(compiler->cast, reference->location);
	const Column *namesake;
	int column;

	if (list_length(reference->fields) != 1 ||
		!IsA(linitial(reference->fields), String))
		refuse("A source column is named by itself, with no table before it.");
	input->column.name = strVal(linitial(reference->fields));
	input->what = compiler->expression->what;
	input->param = param;
	column = target_find_column(compiler->target, input->column.name);
	namesake = column >= 0 ? &compiler->target->columns[column] : NULL;
	input->local =
		namesake && namesake->replicated && !namesake->is_mapped ? column : -1;
	input->heeds_cast = input->local < 0 && !is_cast;
	if (input->local < 0 && is_cast)
		namesake = NULL;
	compiler->untyped =
		lappend(compiler->untyped, namesake || is_cast ?
									   NULL :
									   unconstify(char *, input->column.name));
	compiler->expression->inputs = lappend(compiler->expression->inputs, input);

	param->paramkind = PARAM_EXTERN;
	param->paramid = list_length(compiler->expression->inputs);
	param->paramtype = namesake ? namesake->base_type :
					   list_member_int(compiler->numeric, reference->location) ?
								  NUMERICOID :
								  UNKNOWNOID;
	param->paramtypmod = -1;
	param->paramcollid = namesake ? namesake->attr->attcollation : InvalidOid;
	param->location = reference->location;
	return (Node *) param;
}

/* Parser hook: give an untyped parameter the type that its use asks for. */
static Node *
infer_type(ParseState *parse, Param *param, Oid type, int32 typmod, int location)
{
	if (param->paramtype != UNKNOWNOID || getBaseType(type) != type)
		return NULL;
	param->paramtype = type;
	param->paramcollid = get_typcollation(type);
	return (Node *) param;
}

static Node *
parse_text(const char *text, bool is_filter)
{
	SelectStmt *select =
		(SelectStmt *) linitial_node(RawStmt,
									 raw_parser(text, RAW_PARSE_PLPGSQL_EXPR))
			->stmt;
	SelectStmt *bare = makeNode(SelectStmt);

	if (select->targetList == NIL && select->fromClause == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expression is empty"),
				is_filter ?
					errhint(
						"To remove the filter, call repl_reset_table() with options => '{filter}'.") :
					errhint(
						"Leave the column out of the map, or remove the map by calling repl_reset_table() with options => '{column_map}'."));
	bare->targetList = select->targetList;
	bare->limitOption = select->limitOption;
	if (list_length(select->targetList) != 1 || !equal(select, bare) ||
		linitial_node(ResTarget, select->targetList)->name)
		refuse("It is not a single expression.");
	return linitial_node(ResTarget, select->targetList)->val;
}

static Node *
analyze(Compiler *compiler, const Column *result)
{
	ParseState *parse = make_parsestate(NULL);
	Node *node = parse_text(compiler->expression->text, result == NULL);
	Oid type;

	compiler->expression->is_copy = IsA(node, ColumnRef);
	(void) survey(node, compiler);
	parse->p_sourcetext = compiler->expression->text;
	parse->p_pre_columnref_hook = resolve_column;
	parse->p_coerce_param_hook = infer_type;
	parse->p_ref_hook_state = compiler;
	node = transformExpr(parse, node, EXPR_KIND_OTHER);
	if (parse->p_hasAggs || parse->p_hasWindowFuncs ||
		expression_returns_set(node))
		refuse("It has an aggregate, window or set-returning function.");
	(void) refuse_guesses(node, compiler->untyped);

	type = exprType(node);
	node = result ?
			   coerce_to_target_type(parse, node, type, result->base_type,
									 result->base_typmod, COERCION_ASSIGNMENT,
									 COERCE_IMPLICIT_CAST, -1) :
			   coerce_to_boolean(parse, node, "filter");
	if (node == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is of type %s but its expression is of type %s",
					   result->name, format_type_be(result->base_type),
					   format_type_be(type)),
				errhint("You will need to rewrite or cast the expression."));
	assign_expr_collations(parse, node);
	free_parsestate(parse);
	return node;
}

/* A position in an error is one in the expression, not in the caller's query. */
static void
describe_expression(void *arg)
{
	const Compiler *compiler = arg;
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(compiler->expression->text);
	}
	errcontext("%s of table %s", compiler->expression->what,
			   target_name(compiler->target));
}

static bool
has_input(Node *node, void *arg)
{
	return node && (IsA(node, Param) || IsA(node, CaseTestExpr) ||
					expression_tree_walker(node, has_input, arg));
}

static bool
varies_by_itself(Node *node, void *arg)
{
	return has_input(node, NULL) ?
			   expression_tree_walker(node, varies_by_itself, arg) :
			   contain_mutable_functions(node);
}

static bool
calls_repl_change(Node *node, void *arg)
{
	return node && (calls_own_function(node, "repl_change") ||
					expression_tree_walker(node, calls_repl_change, arg));
}

/* Compile the value of a result column or, if there is none, a condition. */
static Expression *
expression_compile(Target *target, const char *text, const Column *result,
				   const char *what)
{
	MemoryContext previous = MemoryContextSwitchTo(target->open_context);
	Expression *expression = palloc0(sizeof(Expression));
	Compiler compiler = {target, expression};
	ErrorContextCallback context = {error_context_stack, describe_expression,
									&compiler};
	Expr *planned;
	Node *node;

	expression->text = text;
	expression->what = pstrdup(what);
	error_context_stack = &context;
	node = analyze(&compiler, result);
	expression->params = makeParamList(list_length(expression->inputs));
	foreach_ptr (Input, input, expression->inputs)
	{
		if (input->param->paramtype == UNKNOWNOID)
			(void) infer_type(NULL, input->param, TEXTOID, -1, -1);
		input->column.base_type = input->param->paramtype;
		input->column.base_typmod = -1;
		expression->params->params[foreach_current_index(input)] =
			(ParamExternData){.ptype = input->param->paramtype};
	}
	expression->is_copy &=
		result && expression->inputs != NIL &&
		expression->params->params[0].ptype == result->base_type;
	planned = expression_planner((Expr *) node);
	expression->is_immutable = !contain_mutable_functions((Node *) planned);
	expression->is_volatile = contain_volatile_functions((Node *) planned);
	expression->varies_by_itself = varies_by_itself((Node *) planned, NULL);
	expression->reads_change = calls_repl_change((Node *) planned, NULL);
	expression->state = ExecInitExpr(planned, NULL);
	error_context_stack = context.previous;
	MemoryContextSwitchTo(previous);
	return expression;
}

/*
 * Compile column_map and filter, if that has not been done since the table was
 * opened.  Call it in the owner's scope.
 */
void
mapping_prepare(Target *target)
{
	const OptionValue *map = target->options->value[OPT_COLUMN_MAP];
	const char *filter = option_text(target->options, OPT_FILTER);

	if (target->mapping_prepared)
		return;
	Assert(target->open != NULL);
	for (int i = 0; map && i < list_length(map->names); i++)
	{
		Column *column =
			&target->columns[target_option_column(target, OPT_COLUMN_MAP,
												  list_nth(map->names, i))];

		if (!column->replicated || column->attr->attgenerated)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column \"%s\" cannot be used in column_map",
						   column->name),
					errdetail("It is generated, local or ignored."));
		column->mapping =
			expression_compile(target, list_nth(map->values, i), column,
							   psprintf("column_map for column \"%s\"",
										column->name));
		column->is_constant =
			column->mapping->inputs == NIL && column->mapping->is_immutable;
		if (column->is_key && column->mapping->reads_change)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key column \"%s\" cannot be mapped from repl_change()",
						   column->name),
					errdetail("A later change to the row would not find it."),
					errhint(
						"To keep a row for each change, call repl_keep_history()."));

		/*
		 * A value such as now() differs each time, so it is not compared.  But
		 * it must be if it reads a source column that no other column holds,
		 * or a change of that column would go unnoticed.  A comparison has no
		 * change to compute repl_change() from.
		 */
		column->is_uncompared =
			column->mapping->reads_change ||
			(column->mapping->varies_by_itself && !column->is_key &&
			 expression_reads_only_local(column->mapping));
	}
	if (filter)
		target->filter = expression_compile(target, filter, NULL, "filter");
	target->mapping_prepared = true;
}

/*
 * List the source columns that an expression reads, once each, as String nodes.
 */
List *
expression_input_names(const Expression *expression)
{
	List *names = NIL;

	foreach_ptr (Input, input, expression->inputs)
		names =
			list_append_unique(names, makeString(pstrdup(input->column.name)));
	return names;
}

/* Does the expression read this source column, in any letter case? */
bool
expression_reads(const Expression *expression, const char *name)
{
	foreach_ptr (Input, input, expression->inputs)
		if (names_match_loosely(input->column.name, name))
			return true;
	return false;
}

/*
 * Does the target hold a copy of every source column that the expression reads?
 */
bool
expression_reads_only_local(const Expression *expression)
{
	foreach_ptr (Input, input, expression->inputs)
		if (input->local < 0)
			return false;
	return true;
}
