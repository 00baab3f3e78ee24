
-- What keeps the extension's tables in step with everything else.

CREATE FUNCTION replapply.library_version() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_library_version';

CREATE FUNCTION replapply.options_changed() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_options_changed';

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.stream EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.stream ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.table_options EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.table_options ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.site EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.site ENABLE ALWAYS TRIGGER changed;

-- 0.1 kept state among the options, and so do its dumps.  Move it to the columns
-- of the same names.
CREATE FUNCTION replapply.move_state() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW := jsonb_populate_record(NEW, NEW.options);
    NEW.options := NEW.options - '{has_queued,loaded_until,ignored_here}'::text[];
    RETURN NEW;
END $$;

CREATE TRIGGER move_state BEFORE INSERT OR UPDATE ON replapply.stream
FOR EACH ROW WHEN (NEW.options ? 'has_queued')
EXECUTE FUNCTION replapply.move_state();
ALTER TABLE replapply.stream ENABLE ALWAYS TRIGGER move_state;

CREATE TRIGGER move_state BEFORE INSERT OR UPDATE ON replapply.table_options
FOR EACH ROW WHEN (NEW.options ?| '{loaded_until,ignored_here}')
EXECUTE FUNCTION replapply.move_state();
ALTER TABLE replapply.table_options ENABLE ALWAYS TRIGGER move_state;

-- Positions and counts stay in memory until commit, or until they are read.
CREATE FUNCTION replapply.flush() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_flush';

CREATE FUNCTION replapply.bookmarks() RETURNS SETOF replapply.bookmark
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT replapply.flush();
    SELECT * FROM replapply.bookmark;
$$;

CREATE FUNCTION replapply.counters() RETURNS SETOF replapply.counter
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT replapply.flush();
    SELECT * FROM replapply.counter;
$$;

CREATE FUNCTION replapply.forget_stream(text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM replapply.table_options WHERE stream = $1;
    DELETE FROM replapply.bookmark WHERE stream = $1;
    DELETE FROM replapply.source_object WHERE stream = $1;
    DELETE FROM replapply.source WHERE stream = $1;
    DELETE FROM replapply.recheck WHERE stream = $1;
    DELETE FROM replapply.counter WHERE stream = $1;
    DELETE FROM replapply.counter_reset WHERE stream = $1;
    DELETE FROM replapply.last_check WHERE stream = $1;
    DELETE FROM replapply.stoppage WHERE stream = $1;
    DELETE FROM replapply.conflict WHERE stream = $1;
    DELETE FROM replapply.failed WHERE stream = $1;
    DELETE FROM replapply.table_load WHERE stream = $1;
    DELETE FROM replapply.load_range WHERE stream = $1;
    DELETE FROM replapply.parked WHERE stream = $1;
    DELETE FROM replapply.source_record WHERE stream = $1;
    DELETE FROM replapply.source_table WHERE stream = $1;
    DELETE FROM replapply.sighting WHERE stream = $1;
    DELETE FROM replapply.definition WHERE stream = $1;
    DELETE FROM replapply.schema_change WHERE stream = $1;
    UPDATE replapply.member_link SET stream = NULL, identities = NULL WHERE stream = $1;
    DELETE FROM replapply.stream WHERE name = $1;
$$;

CREATE FUNCTION replapply.forget_dropped_tables() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Only what has rows here, so that other drops write nothing.
    dropped oid[] := array(
        SELECT objid FROM pg_event_trigger_dropped_objects()
        WHERE classid = 'pg_class'::regclass AND objsubid = 0
          AND (objid IN (SELECT relation::oid FROM replapply.table_options
                         UNION SELECT relation::oid FROM replapply.counters()
                         UNION SELECT relation::oid FROM replapply.failed
                         UNION SELECT relation::oid FROM replapply.table_load
                         UNION SELECT leaf::oid FROM replapply.deferred_index)
               OR (SELECT true FROM replapply.tombstone
                   WHERE relation = objid ORDER BY hash LIMIT 1)));
BEGIN
    IF dropped <> '{}' THEN
        DELETE FROM replapply.table_options WHERE relation = ANY (dropped);
        DELETE FROM replapply.counter WHERE relation = ANY (dropped);
        DELETE FROM replapply.counter_reset WHERE relation = ANY (dropped);
        DELETE FROM replapply.conflict WHERE relation = ANY (dropped);
        DELETE FROM replapply.tombstone WHERE relation = ANY (dropped);
        DELETE FROM replapply.table_load WHERE relation = ANY (dropped);
        DELETE FROM replapply.load_range WHERE relation = ANY (dropped);
        DELETE FROM replapply.parked WHERE relation = ANY (dropped);
        DELETE FROM replapply.deferred_index WHERE leaf = ANY (dropped);
        -- A queued change stays: the table may be about to be made anew.
        UPDATE replapply.failed SET relation = NULL
        WHERE relation = ANY (dropped);
    END IF;
END $$;

CREATE EVENT TRIGGER replapply_forget_dropped_tables ON sql_drop
EXECUTE FUNCTION replapply.forget_dropped_tables();
ALTER EVENT TRIGGER replapply_forget_dropped_tables ENABLE ALWAYS;

CREATE VIEW replapply.streams AS
SELECT name, owner, grantees, options FROM replapply.stream
UNION ALL
SELECT 'default', extowner::regrole, '{}', '{}' FROM pg_extension
WHERE extname = 'replapply'
  AND NOT EXISTS (SELECT FROM replapply.stream WHERE name = 'default');
