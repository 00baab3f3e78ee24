/*
 * sequences.h
 *		Move a stream's sequences past the numbers that are used elsewhere.
 */
#ifndef REPLAPPLY_REFRESH_SEQUENCES_H
#define REPLAPPLY_REFRESH_SEQUENCES_H

#include "catalog/sql.h"
#include "catalog/stream.h"
#include "target/owner.h"

/* A number, or the lack of one. */
typedef struct Mark
{
	bool is_set;
	int64 value;
} Mark;

/* A column here that takes its values from a sequence. */
typedef struct SequenceColumn
{
	struct LocalSequence *sequence;
	Oid relid;
	const char *name;
	bool owns;		  /* the sequence, as a serial or identity column does */
	bool is_computed; /* its default makes something else of the number */
	bool in_stream;	  /* its table is one of the stream's */
} SequenceColumn;

/* A sequence at the source whose numbers arrive in such a column. */
typedef struct SourceSequence
{
	const char *schema;
	const char *name;
	int64 start;
	int64 increment;
	int64 last_value;
	bool is_called; /* false if last_value is its next number */
	bool is_mapped; /* last_value went through column_map, and start did not */
} SourceSequence;

typedef struct LocalSequence
{
	Oid relid;
	List *columns; /* in any table of this database */
	List *sources;
} LocalSequence;

/* sequence_find.c */
extern SqlResult table_sequence_columns(Oid relid);
extern List *stream_sequences(const Stream *stream);

/* sequence_scan.c */
extern void sequence_enter_owner(OwnerScope *scope, Oid relid);
extern Mark sequence_query(const char *sql, bool *flag);
extern Mark sequence_scan_columns(const LocalSequence *sequence, bool ascending,
								  int64 first, int64 last);

/* sequence_move.c */
extern Mark sequence_move(const LocalSequence *sequence, bool two_way);

#endif
