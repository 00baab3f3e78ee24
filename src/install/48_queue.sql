
-- The failure queue, and foreseeing failures.

CREATE FUNCTION repl_retry(stream text = 'default', ids bigint[] = NULL)
RETURNS TABLE (id bigint, outcome text, message text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_edit_failed(id bigint, change jsonb) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_discard(ids bigint[]) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_check(stream text = 'default', max_slot_wal text = '256MB')
RETURNS TABLE (relation regclass, severity text, problem text, hint text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.follow_rename(pg_ddl_command) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_follow_rename';

-- Queued values follow a renamed column.  Other commands don't need the library.
CREATE FUNCTION replapply.follow_renames() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE objsubid > 0) THEN
        PERFORM replapply.follow_rename(command)
        FROM pg_event_trigger_ddl_commands() WHERE objsubid > 0;
    END IF;
END $$;

CREATE EVENT TRIGGER replapply_follow_renames ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'ALTER FOREIGN TABLE', 'ALTER TYPE')
EXECUTE FUNCTION replapply.follow_renames();
ALTER EVENT TRIGGER replapply_follow_renames ENABLE ALWAYS;
