/*
 * attachment.c
 *		Whether this database follows the source of a stream.
 *
 * Two followers of one slot would each miss what the other took.  So the rows
 * of replapply.attachment are not dumped, and the view replapply.attached hides
 * those that were copied from another database.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/source.h"
#include "catalog/sql.h"

/* Read a stream's state; all of it is false or NULL unless it is attached. */
AttachmentState
attachment_read(const char *stream)
{
	SqlResult state =
		sql_run("SELECT started, last_error FROM replapply.attached WHERE stream = $1",
				stream);

	if (state.nrows == 0)
		return (AttachmentState){0};
	return (AttachmentState){true, state.rows[0][0][0] == 't', state.rows[0][1]};
}

/* List the names of the streams that should have a worker. */
List *
attachments_started(void)
{
	return sql_first_texts(
		sql_run_array("SELECT stream FROM replapply.attached WHERE started", 0,
					  NULL));
}

/* Mark a stream as attached.  It stays started only if it was started here. */
void
attachment_store(const char *stream)
{
	sql_run("INSERT INTO replapply.attachment AS a VALUES ($1, $2::oid, false) ON CONFLICT (stream) DO UPDATE SET started = a.started AND a.database = $2::oid, database = $2::oid",
			stream, oid_text(MyDatabaseId));
}

/* Record whether an attached stream should have a worker. */
void
attachment_set_started(const char *stream, bool started)
{
	sql_run("UPDATE replapply.attachment SET started = $2::boolean WHERE stream = $1",
			stream, started ? "true" : "false");
}

/* Record the error that a stream's worker has met, or with NULL clear it. */
void
attachment_set_error(const char *stream, const char *error)
{
	sql_run("UPDATE replapply.attachment SET last_error = $2, last_error_at = CASE WHEN $2 IS NOT NULL THEN now() END WHERE stream = $1 AND last_error IS DISTINCT FROM $2",
			stream, error);
}

/* Mark a stream as detached. */
void
attachment_delete(const char *stream)
{
	sql_run("DELETE FROM replapply.attachment WHERE stream = $1", stream);
}
