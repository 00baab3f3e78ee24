-- A table owner's code runs as that owner, not as the superuser who applies.
\i sql/common/setup.psql
CREATE ROLE regress_owner;
CREATE FUNCTION who(place text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE '% runs as %', place, CASE current_user WHEN 'regress_owner' THEN 'the owner' ELSE 'THE CALLER' END;
  RETURN true;
END $$;
CREATE FUNCTION who_is(place text, n int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN who(place); END $$;
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM who(TG_NAME); RETURN NEW; END $$;
CREATE DOMAIN checked AS int CHECK (who_is('domain', VALUE));
SELECT FROM repl_create_stream('s', fire_triggers => 'all');

CREATE TABLE t (id int PRIMARY KEY CHECK (who_is('check', id)), d checked, by name DEFAULT current_user,
                path text DEFAULT current_setting('search_path'), g bool GENERATED ALWAYS AS (who_is('generated', id)) STORED);
CREATE INDEX ON t (who_is('index', id));
CREATE TRIGGER before BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER after AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER truncation AFTER TRUNCATE ON t EXECUTE FUNCTION announce();
ALTER TABLE t OWNER TO regress_owner;
SELECT apply(ins('t', '{"id":1,"d":1}'), 's');
SELECT by, path FROM t;
SELECT apply(trunc_of('t'), 's');

-- Conflict triggers and deferred triggers.
CREATE TABLE u (id int PRIMARY KEY);
INSERT INTO u VALUES (1);
CREATE TRIGGER conflict BEFORE UPDATE ON u FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION announce();
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON u INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION announce();
ALTER TABLE u OWNER TO regress_owner;
SELECT apply(ins('u', '{"id":1}') || ins('u', '{"id":2}'), 's');

-- It cannot take the caller's role back, and its settings do not outlast the call.
CREATE TABLE v (command text);
CREATE FUNCTION obey() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE NEW.command; RETURN NEW; END $$;
CREATE TRIGGER obey BEFORE INSERT ON v FOR EACH ROW EXECUTE FUNCTION obey();
ALTER TABLE v OWNER TO regress_owner;
SELECT brief(apply(ins('v', json_build_object('command', command)::text), 's'))
FROM unnest(ARRAY['RESET ROLE', 'RESET SESSION AUTHORIZATION', 'CREATE TEMP TABLE t ()', 'SET search_path = pg_temp']) command;
SELECT current_setting('search_path'), current_user = session_user;

-- Whichever function reaches the table, none of its code runs as the caller.
CREATE FUNCTION owners(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
  IF current_user <> 'regress_owner' THEN
    RAISE WARNING 'code % runs as THE CALLER', n;
  END IF;
  RETURN n;
END $$;
CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM app.owners(1); RETURN NEW; END $$;
CREATE DOMAIN guarded AS int CHECK (owners(VALUE) > 0);
CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION mood_json(mood) RETURNS json LANGUAGE sql AS 'SELECT to_json(app.owners(1))';
CREATE CAST (mood AS json) WITH FUNCTION mood_json;
CREATE TABLE w (id serial PRIMARY KEY, d guarded, m mood DEFAULT 'calm', n int DEFAULT owners(1));
CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON w FOR EACH ROW EXECUTE FUNCTION guard();
CREATE VIEW w_view AS SELECT id, d FROM w WHERE owners(id) > 0;
ALTER TABLE w OWNER TO regress_owner;
ALTER VIEW w_view OWNER TO regress_owner;
SET client_min_messages = error;
CREATE INDEX ON w ((id + owners(11))) WHERE owners(12) > 0;
RESET client_min_messages;
SELECT FROM repl_set_table('w', column_map => '{"n": "owners(2)"}', filter => 'owners(3) > 0', insert_exists => 'overwrite');
SELECT FROM repl_set_table('w_view', key_columns => '{id}');
SELECT FROM repl_alter_stream('s', on_error => 'queue');
SELECT apply(ins('w', '{"id":1,"d":1}') || ins('w', '{"id":1,"d":2}') || ins('w', '{"id":2,"d":0}'), 's');
SELECT apply(ins('w_view', '{"id":3,"d":1}') || upd('w_view', NULL, '{"id":3,"d":2}'), 's');
SELECT count(result_row) FROM repl_explain(ins('w', '{"id":4,"d":1}'), 's');
SELECT FROM repl_edit_failed((SELECT id FROM repl_failed), ins('w', '{"id":2,"d":1}')::jsonb);
SELECT outcome FROM repl_retry('s');
SELECT count(*) FROM repl_compare('w', query => 'SELECT 1 AS id, 5 AS d', stream => 's');
SELECT counts(repl_refresh('w', query => 'SELECT 1 AS id, 5 AS d', stream => 's'));
SELECT count(*) FROM repl_check('s') WHERE severity = 'error';
ALTER TABLE w ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT last_value FROM repl_sync_sequences('s');
ALTER TABLE w DISABLE ROW LEVEL SECURITY;

-- Behind another role's view, the table's code would run as that role.
SELECT FROM repl_alter_stream('s', on_error => 'stop');
ALTER VIEW w_view OWNER TO CURRENT_USER;
SELECT apply(ins('w_view', '{"id":5,"d":1}'), 's');

DROP VIEW w_view;
DROP CAST (mood AS json);
DROP OWNED BY regress_owner;
DROP ROLE regress_owner;
\i sql/common/teardown.psql
