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

DROP OWNED BY regress_owner;
DROP ROLE regress_owner;
\i sql/common/teardown.psql
