-- Tries mutants at the target.  Each is rolled back, so none depends on another.
CREATE EXTENSION replapply;
SELECT repl_set_table('mapped', delta_columns => '{total}', filter => 'id < 100',
  column_map => '{"label": "upper(label)"}', full_images => true);
SELECT repl_set_table('keyless', full_images => true);

-- A multiwriter table, whose versions are text to be parsed.
CREATE TABLE shared (id int PRIMARY KEY, "a b" text, n int NOT NULL, x numeric NOT NULL, i interval NOT NULL,
  repl_version text);
INSERT INTO shared VALUES (1, 'a', 10, 1.5, '1 day', '1 5@p a%20b=7@p i+1@p:0,1,0 n+2@p:3 x+1@q:0.5'),
  (2, NULL, 0, 0, '0', NULL);
SELECT repl_set_site('here'), repl_enable_multiwriter('shared', '{n,x,i}');

-- While fuzz.refuse is on, every new row fails, and goes to the queue.
DO $$
DECLARE
  name text;
BEGIN
  FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' LOOP
    EXECUTE format($q$ALTER TABLE %I ADD CHECK (current_setting('fuzz.refuse', true) IS DISTINCT FROM 'on')$q$,
                   name);
  END LOOP;
END $$;

CREATE VIEW all_rows (line) AS
  SELECT t::text FROM numbers t UNION ALL SELECT t::text FROM times t UNION ALL
  SELECT t::text FROM strings t UNION ALL SELECT t::text FROM nested t UNION ALL
  SELECT t::text FROM keyless t UNION ALL SELECT t::text FROM mapped t UNION ALL
  SELECT t::text FROM shared t;

CREATE UNLOGGED TABLE mutants (n int, format text, queued bool, messages bytea[]);

-- The outcome is "unparsed", "empty", "bad value", "rejected" (for any other reason
-- after parsing), "applied", "not queueable", or else describes a fault.
CREATE FUNCTION try(mutant mutants, stream text, queues bool, OUT outcome text, OUT rows text[])
LANGUAGE plpgsql AS $$
DECLARE
  result record;
  context text;
  reads_queue bool = false;
BEGIN
  IF queues THEN
    SET LOCAL fuzz.refuse = on;
  END IF;
  result = repl_apply(mutant.messages, stream, mutant.format);
  outcome = CASE WHEN result.applied + result.resolved + result.failed > 0 THEN 'applied' ELSE 'empty' END;
  IF result.failed > 0 THEN
    reads_queue = true;
    SET LOCAL fuzz.refuse = off;
    PERFORM f::text FROM repl_failed f;
    IF (SELECT bool_or(r.outcome IN ('failed', 'blocked')) FROM repl_retry(stream) r) THEN
      outcome = 'rejected';
    END IF;
  END IF;
  IF mutant.queued AND outcome = 'applied' THEN
    rows = ARRAY(SELECT line FROM all_rows ORDER BY 1);
  END IF;
  RAISE SQLSTATE 'UNDO0';
EXCEPTION
  WHEN SQLSTATE 'UNDO0' THEN
  WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    outcome = CASE WHEN SQLSTATE LIKE 'XX%' OR reads_queue THEN format('%s %s', SQLSTATE, to_json(SQLERRM))
                   WHEN context LIKE '%keeping the binary value%' THEN 'not queueable'
                   WHEN context LIKE '%column "%change % of the call%' THEN 'bad value'
                   WHEN context LIKE '%change % of the call%' THEN 'rejected'
                   ELSE 'unparsed' END;
END $$;

-- Reports each outcome at once, so that a crash or a hang shows its mutant.
CREATE PROCEDURE try_mutants(stream text) LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
  mutant mutants;
  direct record;
  queued record;
BEGIN
  FOR mutant IN SELECT * FROM mutants ORDER BY n LOOP
    direct = try(mutant, stream, false);
    IF mutant.queued AND direct.outcome IN ('applied', 'bad value', 'rejected') THEN
      queued = try(mutant, stream || '_queue', true);
      IF queued.outcome = 'not queueable' THEN
        NULL;  -- an error that loses nothing
      ELSIF queued.outcome NOT IN ('applied', 'empty', 'unparsed', 'bad value', 'rejected') THEN
        direct.outcome = 'through the queue: ' || queued.outcome;
      ELSIF direct.outcome = 'applied' AND queued.rows IS DISTINCT FROM direct.rows THEN
        direct.outcome = 'other rows through the queue: ' || queued.outcome;
      END IF;
    END IF;
    RAISE INFO 'outcome: %', direct.outcome;
  END LOOP;
END $$;
