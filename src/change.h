/*
 * change.h
 *		A change, in the form that every layer passes on.
 *
 * A Change names its table and columns as the source did, and points into the
 * message that it was read from. It knows nothing of the target.
 */
#ifndef REPLAPPLY_CHANGE_H
#define REPLAPPLY_CHANGE_H

#include "access/transam.h"
#include "common/hashfn.h"
#include "datatype/timestamp.h"

#include "common.h"

/* Bytes that are not owned and not terminated.  data is NULL for no value. */
typedef struct Span
{
	const char *data;
	int len;
} Span;

#define span_is(span, literal) \
	((span).len == sizeof(literal) - 1 && \
	 memcmp((span).data, literal, sizeof(literal) - 1) == 0)

static inline Span
span_of(const char *string)
{
	return (Span){string, (int) strlen(string)};
}

static inline bool
span_equal(Span a, Span b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline uint32
span_hash(Span span)
{
	return hash_bytes((const unsigned char *) span.data, span.len);
}

static inline char *
span_cstring(Span span)
{
	return span.data ? pnstrdup(span.data, span.len) : NULL;
}

typedef enum PositionKind
{
	POSITION_NONE,
	POSITION_LSN,
	POSITION_INTEGER,
	POSITION_OFFSET,
	POSITION_NUMBER /* typed by a user: an integer or an offset */
} PositionKind;

/* An LSN is in low.  Other kinds keep 19 decimal digits in each half. */
typedef struct Position
{
	PositionKind kind;
	uint64 high;
	uint64 low;
} Position;

typedef enum ValueKind
{
	VALUE_NULL,
	VALUE_WITHHELD, /* unchanged TOAST */
	VALUE_TEXT,		/* for the type's input function */
	VALUE_BINARY,	/* for the type's receive function */
	VALUE_JSON		/* JSON text, as json_populate_record() reads it */
} ValueKind;

/* What is peculiar to a format; see format/dialect.h. */
typedef struct Dialect Dialect;

typedef struct Field
{
	Span name;
	Span value;
	ValueKind kind;
	Oid type; /* our OID of the source's type, if known */
} Field;

/* What it means that an image does not list a column. */
typedef enum Absence
{
	ABSENT_UNSENT,	/* nothing is known of it */
	ABSENT_LACKING, /* the source has no such column */
	ABSENT_TOASTED, /* withheld if its type is toastable, else lacking */
	ABSENT_NULL		/* NULL, unless the listed columns cover a key */
} Absence;

/* A row before or after a change.  fields is NULL if there is no image. */
typedef struct Image
{
	Field *fields;
	int nfields;
	Absence absence;
} Image;

/* The order matters: row changes, then TRUNCATE, then transaction control. */
typedef enum ChangeKind
{
	CHANGE_INSERT,
	CHANGE_UPDATE,
	CHANGE_DELETE,
	CHANGE_TRUNCATE,
	CHANGE_BEGIN,
	CHANGE_COMMIT,
	CHANGE_ORIGIN /* of the transaction just begun */
} ChangeKind;

/* The format frames transactions with messages, which may span calls. */
#define CHANGE_FRAMED 0x0001
/* The change cannot stand outside a transaction. */
#define CHANGE_NEEDS_BEGIN 0x0002
/* The row's record has an LSN, so its sender expects exactly-once. */
#define CHANGE_SHOWS_LSN 0x0004
/* A value that its column would round or cut must not match a local value. */
#define CHANGE_EXACT 0x0008
/* TRUNCATE ... RESTART IDENTITY */
#define CHANGE_RESTART_IDENTITY 0x0010
/* The next message may name another table of the same TRUNCATE. */
#define CHANGE_MAY_CONTINUE 0x0020
/* Set on admission: the change is in no source transaction. */
#define CHANGE_STANDALONE 0x0040
/* The format says whether the change has a replication origin. */
#define CHANGE_SHOWS_ORIGIN 0x0080
/* The change has an origin: the source received it from another site. */
#define CHANGE_ECHO 0x0100
/* A row of a load: an insert that overwrites. */
#define CHANGE_LOAD 0x0200
/* Of the images, only the key's columns are to be read. */
#define CHANGE_KEYS_ONLY 0x0400
/* An update that has become an insert by entering a filter. */
#define CHANGE_WAS_UPDATE 0x0800
/* A queued change whose table existed once; unknown_tables cannot skip it. */
#define CHANGE_NEEDS_TABLE 0x1000
/* A delete that the next change may show to be half of a change of key. */
#define CHANGE_MAY_MOVE 0x2000
/* The other half: an insert that withholds values of the deleted row. */
#define CHANGE_HAS_MOVED 0x4000

/* What became of a change, for a caller that asks about each. */
typedef struct Report
{
	int outcome; /* an Outcome */
	Oid relid;
	const char *conflict;
	const char *resolution;
	const char *result_row; /* JSON */
	ErrorData *error;
	int64 blocked_by;
} Report;

typedef struct Change
{
	ChangeKind kind;
	uint32 flags;
	Span schema; /* no data if the record names none */
	Span table;
	Oid relid;			/* the target, if the caller chose it */
	uint32 fingerprint; /* not 0 if another change may share its position */
	Image old;
	Image new;
	const Dialect *dialect; /* NULL if the values are plain */

	/*
	 * Where the source transaction committed.  A BEGIN that knows only the
	 * start of the commit record gives start + 1: that sorts after every
	 * earlier commit's end, and not after its own.
	 */
	Position position;
	uint64 begun; /* an LSN or 0: a COMMIT's BEGIN, or a change of key */
	TimestampTz committed_at; /* 0 if unknown */
	int64 number;			  /* which row change of the call, from 1 */
	int64 record;			  /* which record of the call, from 1 */

	/* The source's name for the transaction; only an xid can span calls. */
	Span transaction;
	TransactionId xid;

	Oid sender;		/* whose rights count, if not the caller's */
	int64 queue_id; /* once it is in the failure queue */
	Report *report; /* NULL if nobody asks */
} Change;

static inline const char *
change_kind_name(ChangeKind kind)
{
	static const char *const names[] = {"insert", "update", "delete",
										"truncate"};

	return names[kind];
}

/* The name of a change's source transaction; NULL if it is not known. */
static inline char *
change_transaction(const Change *change)
{
	return TransactionIdIsValid(change->xid) ? psprintf("%u", change->xid) :
											   span_cstring(change->transaction);
}

#endif
