/*
 * source_sums.c
 *		Have the source sum its rows by bucket, or send only some buckets.
 *
 * A row is hashed as the text of ROW(columns), in our encoding. local_sums.c
 * must compute the same hashes as the SQL here.
 */
#include "postgres.h"

#include "refresh/checksums.h"

/*
 * Each query returns up to a line for each bucket, so a table's partitions are
 * summed together.  It locks them all, so there is a limit.
 */
#define TABLES_PER_QUERY 200

/* Holds a BucketSet's bits, so that they are sent once for many tables. */
#define SET_PARAMETER "'replapply_session.buckets'"

/* clang-format off */

/* textsend() gives the bytes in the client's encoding. */
#define PRINTED_SQL "textsend(ROW(%s)::text)"
#define PRINTED_KEY_HASH_SQL "hashtext(encode(%s, 'hex'))"
#define INTEGER_HASH_SQL "hashint8extended(coalesce(%s::bigint, 0), %d::bigint)"

/* A second hash is the cheapest way to fold the digest into a bigint. */
#define ROW_HASH_SQL "hashtextextended(encode(sha256(%s), 'hex'), 0::bigint)"

#define SUMS_SQL \
	"SELECT bucket, count(*), sum(hash) FROM (%s OFFSET 0) hashed (bucket, hash) GROUP BY bucket"

#define WITHIN_SQL \
	"get_bit((SELECT decode(current_setting(" SET_PARAMETER "), 'hex')), %s::bigint) = 1"

/* clang-format on */

struct SourceSums
{
	Connection *connection;
	const char *select_list;
	List *running; /* the PublishedTables of the query that has been sent */
	List *waiting;
};

static char *
printed_sql(const List *columns, bool only_key)
{
	List *names = NIL;

	foreach_ptr (const SummedColumn, column, columns)
		if (column->picks_bucket || !only_key)
			names = lappend(names, column->source_name);
	return psprintf(PRINTED_SQL, quote_list(names, quote_source_name));
}

static char *
integer_key_hash_sql(const List *columns)
{
	StringInfoData sql;
	int seed = 0;

	initStringInfo(&sql);
	foreach_ptr (const SummedColumn, column, columns)
		if (column->picks_bucket)
			appendStringInfo(&sql, "%s" INTEGER_HASH_SQL,
							 sql.len > 0 ? " # " : "",
							 quote_source_name(column->source_name), seed++);
	return sql.data;
}

static char *
bucket_sql(const List *columns, uint32 count)
{
	return psprintf("((%s) & %u)",
					key_is_integers(columns) ?
						integer_key_hash_sql(columns) :
						psprintf(PRINTED_KEY_HASH_SQL,
								 printed_sql(columns, true)),
					count - 1);
}

static void
send_next_query(SourceSums *request)
{
	StringInfoData rows;

	request->running =
		list_truncate(list_copy(request->waiting), TABLES_PER_QUERY);
	request->waiting = list_copy_tail(request->waiting, TABLES_PER_QUERY);
	if (request->running == NIL)
		return;
	initStringInfo(&rows);
	foreach_ptr (const PublishedTable, table, request->running)
		appendStringInfo(&rows, "%s%s", rows.len > 0 ? " UNION ALL " : "",
						 table_select(table, request->select_list));
	table_query_send(request->connection, request->running,
					 psprintf(SUMS_SQL, rows.data));
}

/*
 * Set the source to summing the rows of these PublishedTables in count buckets.
 * The connection is busy until source_sums_subtract() has taken the sums.
 */
SourceSums *
source_sums_request(Connection *connection, List *tables, const List *columns,
					uint32 count)
{
	SourceSums *request = palloc(sizeof(SourceSums));

	*request =
		(SourceSums){connection,
					 psprintf("%s, " ROW_HASH_SQL, bucket_sql(columns, count),
							  printed_sql(columns, false)),
					 .waiting = tables};
	send_next_query(request);
	return request;
}

/* Take an integer of any size, modulo 2^64, from the start of a line. */
static uint64
take_integer(Span *line)
{
	const char *next = line->data;
	const char *end = next + line->len;
	bool is_negative = next < end && *next == '-';
	const char *digits = next += is_negative;
	uint64 value = 0;

	for (; next < end && isdigit((unsigned char) *next); next++)
		value = value * 10 + (*next - '0');
	if (next == digits || (next < end && *next++ != '\t'))
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("source sent a checksum that is not a number"));
	*line = (Span){next, (int) (end - next)};
	return is_negative ? -value : value;
}

/* Take the source's sums from ours, which leaves zeros where they are equal. */
void
source_sums_subtract(SourceSums *request, Buckets *buckets)
{
	Connection *connection = request->connection;
	Span line;

	for (; request->running != NIL; send_next_query(request))
	{
		connection_await(connection);
		while (connection_next_line(connection, &line))
		{
			BucketSum *sum =
				&buckets->sums[take_integer(&line) % buckets->count];

			CHECK_FOR_INTERRUPTS();
			sum->rows -= (int64) take_integer(&line);
			sum->hash -= take_integer(&line);
		}
		table_query_end(connection, request->running);
	}
}

/*
 * Copy PublishedTables so that they have only their rows in the set's buckets.
 * The copies can be read until the next call for this connection.
 */
List *
tables_within_buckets(Connection *connection, const List *tables,
					  const List *columns, const BucketSet *set)
{
	Size nbytes = set->count / BITS_PER_BYTE;
	char *hex = palloc0(2 * nbytes + 1);
	char *condition = psprintf(WITHIN_SQL, bucket_sql(columns, set->count));
	List *copies = NIL;

	(void) hex_encode((const char *) set->bits, nbytes, hex);
	connection_run(connection,
				   "SELECT set_config(" SET_PARAMETER ", '%s', true) IS NULL",
				   hex);
	foreach_ptr (const PublishedTable, table, tables)
		copies = lappend(copies, published_where(table, condition));
	return copies;
}
