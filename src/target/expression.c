/*
 * expression.c
 *		An SQL expression over the source's columns.
 *
 * Most formats do not say what type a source column has. So each mention of
 * one becomes a parameter, whose type is the target column's if there is one,
 * and otherwise follows from how it is used.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "target/expression.h"

typedef struct Input
{
	Column column; /* for reading the value */
	Param *param;
	int local; /* the target's column that holds the same, or -1 */
} Input;

typedef struct Compiler
{
	Target *target;
	Expression *expression;
	const char *what;
	List *cast;	   /* ColumnRefs that are cast at once */
	List *numeric; /* and those that are computed with */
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

static bool
survey(Node *node, void *arg)
{
	Compiler *compiler = arg;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
		refuse("It has a subquery. Put the query in a function, and call that.");
	if (IsA(node, TypeCast))
		compiler->cast = lappend(compiler->cast, ((TypeCast *) node)->arg);
	if (IsA(node, A_Expr) && ((A_Expr *) node)->kind == AEXPR_OP)
	{
		A_Expr *operation = (A_Expr *) node;
		const char *name = strVal(llast(operation->name));

		if ((name[1] == '\0' && strchr("*/%^", name[0])) ||
			(strspn(name, "+-<>=") == strlen(name) &&
			 strncmp(name, "->", 2) != 0 &&
			 (is_number(operation->lexpr) || is_number(operation->rexpr))))
			compiler->numeric =
				lappend(lappend(compiler->numeric, operation->lexpr),
						operation->rexpr);
	}
	return raw_expression_tree_walker(node, survey, arg);
}

static Node *
resolve_column(ParseState *parse, ColumnRef *reference)
{
	Compiler *compiler = parse->p_ref_hook_state;
	Input *input = palloc0(sizeof(Input));
	Param *param = makeNode(Param);
	const Column *namesake = NULL;
	int column;

	if (list_length(reference->fields) != 1 ||
		!IsA(linitial(reference->fields), String))
		refuse("A source column is named by itself, with no table before it.");
	input->column.name = strVal(linitial(reference->fields));
	input->param = param;
	column = target_find_column(compiler->target, input->column.name);
	if (column >= 0 && !(compiler->target->columns[column].is_mapped &&
						 list_member_ptr(compiler->cast, reference)))
		namesake = &compiler->target->columns[column];
	input->local =
		namesake && namesake->replicated && !namesake->is_mapped ? column : -1;
	compiler->expression->inputs = lappend(compiler->expression->inputs, input);

	param->paramkind = PARAM_EXTERN;
	param->paramid = list_length(compiler->expression->inputs);
	param->paramtype = namesake ? namesake->base_type :
					   list_member_ptr(compiler->numeric, reference) ?
								  NUMERICOID :
								  UNKNOWNOID;
	param->paramtypmod = -1;
	param->paramcollid = namesake ? namesake->attr->attcollation : InvalidOid;
	param->location = reference->location;
	return (Node *) param;
}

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
parse_text(const char *text)
{
	SelectStmt *select =
		(SelectStmt *) linitial_node(RawStmt,
									 raw_parser(text, RAW_PARSE_PLPGSQL_EXPR))
			->stmt;
	SelectStmt *bare = makeNode(SelectStmt);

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
	Node *node = parse_text(compiler->expression->text);
	Oid type;

	(void) survey(node, compiler);
	parse->p_sourcetext = compiler->expression->text;
	parse->p_pre_columnref_hook = resolve_column;
	parse->p_coerce_param_hook = infer_type;
	parse->p_ref_hook_state = compiler;
	node = transformExpr(parse, node, EXPR_KIND_OTHER);
	if (parse->p_hasAggs || parse->p_hasWindowFuncs ||
		expression_returns_set(node))
		refuse("It has an aggregate, window or set-returning function.");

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
	errcontext("%s of table %s", compiler->what, target_name(compiler->target));
}

/* In the owner's scope.  With no result column, it is a condition. */
Expression *
expression_compile(Target *target, const char *text, const Column *result,
				   const char *what)
{
	MemoryContext previous = MemoryContextSwitchTo(target->ws->context);
	Expression *expression = palloc0(sizeof(Expression));
	Compiler compiler = {target, expression, what};
	ErrorContextCallback context = {error_context_stack, describe_expression,
									&compiler};
	Expr *planned;
	Node *node;
	ListCell *cell;

	expression->text = text;
	error_context_stack = &context;
	node = analyze(&compiler, result);
	expression->params = makeParamList(list_length(expression->inputs));
	foreach (cell, expression->inputs)
	{
		Input *input = lfirst(cell);

		if (input->param->paramtype == UNKNOWNOID)
			(void) infer_type(NULL, input->param, TEXTOID, -1, -1);
		input->column.base_type = input->param->paramtype;
		input->column.base_typmod = -1;
		expression->params->params[foreach_current_index(cell)] =
			(ParamExternData){.ptype = input->param->paramtype};
	}
	planned = expression_planner((Expr *) node);
	expression->is_immutable = !contain_mutable_functions((Node *) planned);
	expression->is_volatile = contain_volatile_functions((Node *) planned);
	expression->state = ExecInitExpr(planned, NULL);
	error_context_stack = context.previous;
	MemoryContextSwitchTo(previous);
	return expression;
}

bool
expression_reads(const Expression *expression, const char *name)
{
	ListCell *cell;

	foreach (cell, expression->inputs)
		if (names_match_loosely(((Input *) lfirst(cell))->column.name, name))
			return true;
	return false;
}

bool
expression_reads_only_local(const Expression *expression)
{
	ListCell *cell;

	foreach (cell, expression->inputs)
		if (((Input *) lfirst(cell))->local < 0)
			return false;
	return true;
}

/* The field of that name, if the image has it; it may be withheld. */
static const Field *
find_field(const Image *image, const char *name)
{
	Span wanted = span_of(name);
	List *names = NIL;
	int match;

	for (int i = 0; image && i < image->nfields; i++)
		if (span_equal(image->fields[i].name, wanted))
			return &image->fields[i];
	for (int i = 0; image && i < image->nfields; i++)
		names = lappend(names, span_cstring(image->fields[i].name));
	match = match_name(name, names);
	return match < 0 ? NULL : &image->fields[match];
}

static bool
read_input(Target *target, Input *input, const Inputs *inputs,
		   ParamExternData *param, Evaluation *evaluation)
{
	const Field *field = find_field(inputs->image, input->column.name);
	bool omitted_null = field == NULL && inputs->image->absence == ABSENT_NULL &&
						target->nkey == 0;
	bool lacking = field == NULL && inputs->image->absence == ABSENT_LACKING;

	if (field && field->kind != VALUE_WITHHELD)
		evaluation->available = INPUTS_SOME;
	else
		field = find_field(inputs->unchanged, input->column.name);

	if (field && field->kind != VALUE_WITHHELD)
	{
		target->ws->reading_column = input->column.name;
		param->isnull = field->kind == VALUE_NULL;
		param->value = param->isnull ? (Datum) 0 :
									   value_read(&input->column, field,
												  inputs->change_flags,
												  target->ws->context);
		target->ws->reading_column = NULL;
	}
	else if (omitted_null)
		param->isnull = true;
	else if (inputs->local && input->local >= 0 && !lacking)
		*param = (ParamExternData){inputs->local->values[input->local],
								   inputs->local->nulls[input->local], 0,
								   param->ptype};
	else
	{
		evaluation->missing = input->column.name;
		evaluation->missing_is_lacking |= lacking;
		return false;
	}
	return true;
}

Evaluation
expression_evaluate(Target *target, Expression *expression, const Inputs *inputs)
{
	Evaluation evaluation = {INPUTS_NONE};
	ExprContext *context;
	bool complete = true;
	ListCell *cell;

	foreach (cell, expression->inputs)
		complete &=
			read_input(target, lfirst(cell), inputs,
					   &expression->params->params[foreach_current_index(cell)],
					   &evaluation);
	if (!complete)
		return evaluation;

	if (expression->is_volatile)
		shortcuts_end(target->ws);
	context = target_expressions(target, NULL);
	context->ecxt_param_list_info = expression->params;
	evaluation.available = INPUTS_ALL;
	evaluation.value =
		ExecEvalExpr(expression->state, context, &evaluation.isnull);
	return evaluation;
}

void
report_missing_input(const Target *target, const Evaluation *evaluation,
					 const char *what)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("change has no value for source column \"%s\", which the %s of table %s reads",
				   evaluation->missing, what, target_name(target)),
			evaluation->missing_is_lacking ?
				errhint(
					"The source has no such column. Correct the expression with repl_set_table().") :
				errhint(
					"Send the column, or set REPLICA IDENTITY FULL on the source table."));
}
