
-- The history of a table's rows.

-- See struct HistoryPeriod.
CREATE TABLE replapply.history_period (
    relation regclass,
    began_at timestamptz,
    ended_at timestamptz,
    history_table regclass NOT NULL,
    first_order bigint NOT NULL,
    key_columns text[] NOT NULL,
    PRIMARY KEY (relation, began_at)
);

SELECT pg_extension_config_dump('replapply.history_period', $where$WHERE relation IN
    (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$);

CREATE FUNCTION repl_keep_history(target regclass) RETURNS regclass
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_as_of(row_type anyelement, at timestamptz) RETURNS SETOF anyelement
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION replapply.retire_history_column(history_table oid, name text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_retire_history_column';

-- Only a drop that bears on a history needs the library, or writes anything.
CREATE FUNCTION replapply.follow_history_drops() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped oid[] := array(SELECT objid FROM pg_event_trigger_dropped_objects()
                           WHERE classid = 'pg_class'::regclass AND objsubid = 0);
    period replapply.history_period;
BEGIN
    FOR period IN
        SELECT DISTINCT ON (relation, history_table) * FROM replapply.history_period
        WHERE relation <> ALL (dropped) AND relation IN
              (SELECT relation FROM replapply.history_period, pg_event_trigger_dropped_objects()
               WHERE objid IN (relation, history_table))
        ORDER BY relation, history_table, began_at DESC
    LOOP
        IF period.history_table <> ALL (dropped) THEN
            PERFORM replapply.retire_history_column(period.history_table, address_names[3])
            FROM pg_event_trigger_dropped_objects()
            WHERE classid = 'pg_class'::regclass AND objid = period.relation AND objsubid > 0;
        ELSIF period.ended_at IS NULL THEN
            -- An error would make pg_restore --clean load the history twice.
            RAISE WARNING USING
                MESSAGE = format('table %s has lost its history table, and takes no changes', period.relation),
                HINT = format('Begin another with repl_keep_history(), or do without: SELECT repl_reset_table(%L, options => ''{history_table}'');',
                              period.relation);
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM replapply.history_period
               WHERE relation = ANY (dropped) OR history_table = ANY (dropped)) THEN
        DELETE FROM replapply.history_period
        WHERE relation = ANY (dropped) OR history_table = ANY (dropped);
    END IF;
END $$;

CREATE EVENT TRIGGER replapply_follow_history_drops ON sql_drop
EXECUTE FUNCTION replapply.follow_history_drops();
ALTER EVENT TRIGGER replapply_follow_history_drops ENABLE ALWAYS;

CREATE FUNCTION replapply.follow_history() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_follow_history';

CREATE EVENT TRIGGER replapply_history_before_ddl ON ddl_command_start
WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE', 'DROP OWNED', 'DROP SCHEMA', 'DROP TABLE')
EXECUTE FUNCTION replapply.follow_history();
ALTER EVENT TRIGGER replapply_history_before_ddl ENABLE ALWAYS;

CREATE EVENT TRIGGER replapply_history_after_ddl ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE') EXECUTE FUNCTION replapply.follow_history();
ALTER EVENT TRIGGER replapply_history_after_ddl ENABLE ALWAYS;
