/*
 * evaluate.c
 *		Evaluate an expression over the fields of a change.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "bind/bind.h"

/*
 * Find the field with that name, which may be withheld; NULL if there is none.
 */
static const Field *
find_field(const Image *image, const char *name)
{
	Span sought = span_of(name);
	List *names = NIL;
	int match;

	for (int i = 0; image && i < image->nfields; i++)
		if (span_equal(image->fields[i].name, sought))
			return &image->fields[i];
	for (int i = 0; image && i < image->nfields; i++)
		names = lappend(names, span_cstring(image->fields[i].name));
	match = match_name(name, names);
	return match < 0 ? NULL : &image->fields[match];
}

/* Return the field that an expression merely copies, or NULL if it computes. */
const Field *
expression_copied_field(const Expression *expression, const Image *image)
{
	return expression->is_copy ?
			   find_field(image,
						  ((Input *) linitial(expression->inputs))->column.name) :
			   NULL;
}

/* Do an update's images show that it leaves every input as it was? */
bool
expression_inputs_unchanged(const Expression *expression, const Change *change)
{
	foreach_ptr (Input, input, expression->inputs)
	{
		const char *name = input->column.name;
		const Field *before = find_field(&change->old, name);
		const Field *after = find_field(&change->new, name);

		if (after && after->kind != VALUE_WITHHELD && !same_field(before, after))
			return false;
	}
	return true;
}

static void
suggest_cast(void *arg)
{
	const Input *input = arg;
	const Column *column = &input->column;

	if (input->heeds_cast &&
		ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_DATA_EXCEPTION)
		errhint("The %s reads source column \"%s\" as %s. If it has another type, cast it there, as in %s::numeric.",
				input->what, column->name, format_type_be(column->base_type),
				quote_identifier(column->name));
}

/* Set one parameter from the first place that has it; false if none does. */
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
		ErrorContextCallback context = {error_context_stack, suggest_cast,
										input};

		error_context_stack = &context;
		target_set_error_column(target, input->column.name);
		param->isnull = field->kind == VALUE_NULL;
		param->value = param->isnull ? (Datum) 0 :
									   value_read(target, &input->column, field,
												  inputs->dialect);
		target_set_error_column(target, NULL);
		error_context_stack = context.previous;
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

/*
 * Evaluate an expression if all of its inputs can be found, and otherwise say
 * what is missing.  Call it in the owner's scope.
 */
Evaluation
expression_evaluate(Target *target, Expression *expression, const Inputs *inputs)
{
	Evaluation evaluation = {INPUTS_NONE};
	bool complete = true;

	foreach_ptr (Input, input, expression->inputs)
		complete &=
			read_input(target, input, inputs,
					   &expression->params->params[foreach_current_index(input)],
					   &evaluation);
	if (!complete)
		return evaluation;

	evaluation.available = INPUTS_ALL;
	evaluation.value =
		target_evaluate(target, expression->state, expression->is_volatile,
						expression->params, &evaluation.isnull);
	return evaluation;
}

/* Raise the error for an expression that lacks an input. */
void
report_missing_input(const Target *target, const Evaluation *evaluation,
					 const Change *change, const char *what)
{
	const char *hint =
		"Correct the name with repl_set_table() if it is wrong. Otherwise send the column, or set REPLICA IDENTITY FULL on the source table.";

	if (evaluation->missing_is_lacking)
		hint =
			"The source has no such column. Correct the expression with repl_set_table().";
	else if (change->kind != CHANGE_INSERT &&
			 change_has_padding(change, target->options))
		hint = FULL_IMAGES_HINT;
	else if (change->kind == CHANGE_INSERT &&
			 !(change->flags & CHANGE_WAS_UPDATE) &&
			 !find_field(&change->new, evaluation->missing))
		hint =
			"Correct the name with repl_set_table() if it is wrong. Otherwise send the column.";
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("change has no value for source column \"%s\", which the %s of table %s reads",
				   evaluation->missing, what, target_name(target)),
			errhint("%s", hint));
}
