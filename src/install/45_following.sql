
-- Following a PostgreSQL source.

CREATE PROCEDURE repl_pull(stream text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_load(stream text, tables regclass[] = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_start(stream text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_stop(stream text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_skip(stream text, whole_transaction boolean = false) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_wait(stream text, timeout interval = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.worker_status(
    stream text, OUT pid int, OUT lag interval, OUT lag_bytes bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_worker_status';

CREATE FUNCTION replapply.before_drop() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_before_drop';

CREATE EVENT TRIGGER replapply_before_drop ON ddl_command_start
WHEN TAG IN ('DROP EXTENSION') EXECUTE FUNCTION replapply.before_drop();
ALTER EVENT TRIGGER replapply_before_drop ENABLE ALWAYS;
