/*
 * dialect.h
 *		What is peculiar to a format's values and images.
 *
 * A Change with no dialect has plain values: text for the type's input
 * function, or JSON as json_populate_record() reads it.
 */
#ifndef REPLAPPLY_FORMAT_DIALECT_H
#define REPLAPPLY_FORMAT_DIALECT_H

#include "catalog/options.h"

/* The type that a value is to be read as. */
typedef struct ValueType
{
	Oid type; /* with domains stripped */
	int32 typmod;
	bool is_domain;
	const Options *options; /* of the table */

	/* Only for messages. */
	const char *column;
	Oid relid;
} ValueType;

struct Dialect
{
	const char *name;	/* in a serialized change */
	const char *sender; /* in messages */

	/* Make a value plain, in place.  It is VALUE_TEXT or VALUE_JSON. */
	void (*make_plain)(const ValueType *as, Field *field);

	bool has_json_values;  /* scalars too are VALUE_JSON */
	bool needs_typmod;	   /* a value may not tell its scale or length */
	bool uses_caller_zone; /* for a time with no zone */
	bool pads_old_image;   /* with made-up values, for columns not logged */
	bool redelivers;	   /* the sender repeats changes under new offsets */
};

/* May the old image hold values that the source never had? */
static inline bool
change_has_padding(const Change *change, const Options *options)
{
	return change->dialect && change->dialect->pads_old_image &&
		   !option_bool(options, OPT_FULL_IMAGES);
}

/* May the change have been applied before, although its offset is new? */
static inline bool
change_may_be_redelivered(const Change *change, const Options *options)
{
	return change->dialect && change->dialect->redelivers &&
		   !option_bool(options, OPT_ACCEPT_REDELIVERY);
}

#endif
