
-- Refresh and compare.

CREATE FUNCTION repl_refresh(
    target regclass, source regclass = NULL, query text = NULL,
    stream text = 'default', order_by text = NULL,
    delete_extra boolean = true, allow_empty boolean = false,
    force boolean = false, dry_run boolean = false,
    OUT inserted bigint, OUT updated bigint, OUT deleted bigint,
    OUT unchanged bigint, OUT duplicates bigint, OUT failed bigint)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_refresh_all(
    stream text, delete_extra boolean = true, allow_empty boolean = false,
    force boolean = false)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_compare(
    target regclass, source regclass = NULL, query text = NULL,
    stream text = 'default')
RETURNS TABLE (key jsonb, difference text, columns text[], local_row jsonb,
               source_row jsonb)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_compare_all(stream text)
RETURNS TABLE (relation regclass, source_rows bigint, local_rows bigint,
               differing bigint, in_flight bigint, error text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_sync_sequences(stream text = 'default')
RETURNS TABLE (sequence regclass, last_value bigint)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.refresh_progress(pid int)
RETURNS TABLE (relation regclass, operation text, phase text,
               rows_read bigint, rows_written bigint)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_refresh_progress';

-- pg_stat_activity shows a process's state only to those who may watch it.
CREATE VIEW repl_progress AS
SELECT pid, p.*
FROM pg_stat_activity, replapply.refresh_progress(pid) p
WHERE datname = current_database() AND state = 'active';

GRANT SELECT ON repl_progress TO PUBLIC;
