/*
 * expression.h
 *		An SQL expression over the source's columns.
 */
#ifndef REPLAPPLY_TARGET_EXPRESSION_H
#define REPLAPPLY_TARGET_EXPRESSION_H

#include "target/target.h"

typedef struct Expression
{
	const char *text;
	const char *what; /* its name in messages */
	ExprState *state;
	List *inputs;
	ParamListInfo params;
	bool is_immutable;
	bool is_volatile;
	bool is_copy;		   /* of one source column, read as the result's type */
	bool varies_by_itself; /* a part does that reads no input, such as now() */
} Expression;

/* Where an expression's inputs are looked for, in this order. */
typedef struct Inputs
{
	const Image *image;
	const Image *unchanged; /* may be NULL */
	const Row *local;		/* may be NULL */
	const Dialect *dialect;
} Inputs;

typedef enum Availability
{
	INPUTS_NONE, /* the change says nothing of them */
	INPUTS_SOME,
	INPUTS_ALL
} Availability;

typedef struct Evaluation
{
	Availability available;
	Datum value;
	bool isnull;
	const char *missing; /* an input that was not found */
	bool missing_is_lacking;
} Evaluation;

/* expression.c */
extern Expression *expression_compile(Target *target, const char *text,
									  const Column *result, const char *what);
extern List *expression_input_names(const Expression *expression);
extern bool expression_inputs_unchanged(const Expression *expression,
										const Change *change);
extern const Field *expression_copied_field(const Expression *expression,
											const Image *image);
extern bool expression_reads(const Expression *expression, const char *name);
extern bool expression_reads_only_local(const Expression *expression);
extern Evaluation expression_evaluate(Target *target, Expression *expression,
									  const Inputs *inputs);
extern void report_missing_input(const Target *target,
								 const Evaluation *evaluation,
								 const Change *change,
								 const char *what) pg_attribute_cold;

/* guess.c */
extern bool refuse_guesses(Node *node, void *untyped);
extern void report_unknown_type(const char *column,
								const char *consequence) pg_attribute_cold;

#endif
