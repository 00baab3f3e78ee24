/*
 * bind.h
 *		Turn a change into rows in the target's terms: mapped, and tested
 *		against the filter.
 */
#ifndef REPLAPPLY_BIND_BIND_H
#define REPLAPPLY_BIND_BIND_H

#include "storage/storage.h"
#include "target/expression.h"

#define UNKNOWN_COLUMN_HINT \
	"If the source has renamed a column, rename it here too. If the column is new, add it, and give the existing rows their values with repl_refresh(). To do without a new column, name it in ignore_columns."

/* Whether a row passes the filter. */
typedef enum Membership
{
	NOT_MEMBER,
	MEMBER,
	MEMBERSHIP_UNTOLD, /* the image has none of the filter's columns */
	MEMBERSHIP_PARTLY_TOLD
} Membership;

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
	Datum value; /* only with INPUTS_ALL */
	bool isnull;
	const char *missing; /* an input that was not found */
	bool missing_is_lacking;
} Evaluation;

/* Were two fields sent with the same value? The first may be NULL. */
static inline bool
same_field(const Field *a, const Field *b)
{
	return a && a->kind == b->kind && span_equal(a->value, b->value);
}

/* bind.c */
extern void bind_change(Target *target, const Change *change, Row *old,
						Row *new);

/* padding.c */
extern Change *change_drop_padding(Target *target, Change *change);

/* mapping.c */
extern void mapping_fill(Target *target, const Change *change, bool is_new,
						 Row *row);
extern void mapping_refill(Target *target, const Change *change, Row *row);
extern bool mapping_is_unchanged(const Column *column, const Change *change);
extern bool mapping_owns_row(Target *target, const Row *local);
extern Membership filter_test(Target *target, const Change *change, bool is_new,
							  const Row *local);

/* evaluate.c */
extern bool expression_inputs_unchanged(const Expression *expression,
										const Change *change);
extern const Field *expression_copied_field(const Expression *expression,
											const Image *image);
extern Evaluation expression_evaluate(Target *target, Expression *expression,
									  const Inputs *inputs);
extern void report_missing_input(const Target *target,
								 const Evaluation *evaluation,
								 const Change *change,
								 const char *what) pg_attribute_cold;

#endif
