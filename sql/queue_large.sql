-- The queue with more than a window holds, and with many deferred checks.
\i sql/common/setup.psql
\i sql/common/queue.psql
SELECT FROM repl_create_stream('s', on_error => 'queue', fire_triggers => 'all');
CREATE FUNCTION summary() RETURNS text
RETURN (SELECT format('%s changes, %s units, %s errors, %s positions', count(*), count(DISTINCT unit), count(sqlstate), count(DISTINCT position)) FROM repl_failed);
CREATE FUNCTION outcomes() RETURNS text
RETURN (SELECT string_agg(outcome || '=' || n, ' ' ORDER BY outcome) FROM (SELECT outcome, count(*) n FROM repl_retry('s') GROUP BY 1) o);

-- A transaction of 10 MB in wal2json.  The escape makes the window copy each value.
CREATE FUNCTION big(lsn pg_lsn, first int, u text) RETURNS text[] LANGUAGE sql AS $$
  SELECT format('{"action":"B","lsn":"%s"}', lsn)
      || array_agg(format('{"action":"I","schema":"app","table":"w","columns":[{"name":"id","value":%s},{"name":"u","value":%s},{"name":"v","value":"%s"}]}',
                          first + n, CASE n WHEN 2 THEN u ELSE (first + n)::text END, '\n' || repeat('x', 25000)) ORDER BY n)
      || format('{"action":"C","lsn":"%s","nextlsn":"%s"}', lsn, lsn + 8)
  FROM generate_series(1, 400) n
$$;
CREATE FUNCTION feed(messages text[]) RETURNS text RETURN counts(repl_apply(messages, 's'));
-- Notes the most memory that changes took while a row was written.
CREATE SEQUENCE peak MINVALUE 0 START 0;
CREATE FUNCTION measure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM setval('app.peak', greatest(sum(total_bytes)::bigint, (SELECT last_value FROM app.peak)))
  FROM pg_backend_memory_contexts WHERE name LIKE 'replapply%';
  RETURN NEW;
END $$;
CREATE TABLE w (id int PRIMARY KEY, u int CONSTRAINT once UNIQUE DEFERRABLE CONSTRAINT positive CHECK (u > 0), v text);
CREATE TRIGGER measure BEFORE INSERT ON w FOR EACH ROW WHEN (NEW.id % 50 = 0) EXECUTE FUNCTION measure();

-- It is applied whole, or queued whole: for an error, a deferred one, or a blocker.
SELECT feed(big('0/100', 0, '2'));
SELECT feed(big('0/200', 1000, '-1') || big('0/300', 2000, '1') || big('0/400', 1399, 'null'));
SELECT summary(), (SELECT count(*) FROM w);
SELECT key, sqlstate, position, (SELECT count(*) FROM repl_failed b WHERE b.blocked_by = f.id) FROM repl_failed f WHERE sqlstate IS NOT NULL;
SELECT outcomes();
ALTER TABLE w DROP CONSTRAINT positive;
UPDATE w SET u = NULL WHERE id = 1;
SELECT repl_discard(array_agg(id)) FROM repl_failed WHERE unit = (SELECT max(unit) FROM repl_failed);
SELECT outcomes();
SELECT count(*), count(DISTINCT v), min(length(v)) FROM w;
-- By single changes, only the culprit is queued, though its check runs windows later.
SELECT FROM repl_alter_stream('s', queue_unit => 'change');
SELECT feed(big('0/500', 3000, '5'));
SELECT queued();
SELECT repl_discard(array_agg(id)) FROM repl_failed;
-- Spread over two calls, it still makes one unit.
SELECT FROM repl_alter_stream('s', queue_unit => 'transaction');
SELECT feed(m[:200]), feed(m[201:]) FROM big('0/600', 4000, '"x"') m;
SELECT summary();
SELECT repl_discard(array_agg(id)) FROM repl_failed;
SELECT last_value BETWEEN 1 AND 16e6 AS bounded FROM peak;

-- Many failures of each kind of deferred check take a few passes, not one each.
CREATE SEQUENCE writes;
CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent VALUES (1);
CREATE TABLE d (id int PRIMARY KEY, u int UNIQUE DEFERRABLE, r int4range, p int REFERENCES parent DEFERRABLE,
                counted bigint DEFAULT nextval('writes'), EXCLUDE USING gist (r WITH &&) DEFERRABLE);
INSERT INTO d VALUES (0, 0, '[0,9]', 1, 0);
SELECT apply(string_agg(ins('d', format('{"id":%s,%s}', n, (ARRAY['"u":0', '"r":"[1,2]"', '"p":2', '"p":1'])[n % 4 + 1])), ''), 's') FROM generate_series(1, 200) n;
SELECT sqlstate, count(*) FROM repl_failed GROUP BY 1 ORDER BY 1;
SELECT last_value <= 4 * 200 AS linear FROM writes;
SELECT repl_discard(array_agg(id)) FROM repl_failed;

-- A failure between the halves of a swap does not part them.
CREATE TABLE e (id int PRIMARY KEY, u int UNIQUE DEFERRABLE);
INSERT INTO e SELECT n, n FROM generate_series(1, 6000) n;
SELECT apply(upd('e', '{"id":1}', '{"u":2}') || ins('e', '{"id":3}') || upd('e', '{"id":4}', '{"u":5}') || del('e', '{"id":4}') || upd('e', '{"id":6}', '{"u":7}') || upd('e', '{"id":2}', '{"u":1}'), 's');
SELECT queued();
SELECT repl_discard(array_agg(id)) FROM repl_failed;
-- Nor does the end of a window.
SELECT apply(string_agg(upd('e', format('{"id":%s}', id), format('{"u":%s}', 6001 - u)), '' ORDER BY id), 's') FROM e;
-- Each change of a chain fails for want of the next.
SELECT apply(string_agg(upd('e', format('{"id":%s}', id), format('{"u":%s}', u + 1)), '' ORDER BY u), 's') FROM e WHERE u <= 100;
SELECT count(*) = count(DISTINCT u) FROM e;
SELECT repl_discard(array_agg(id)) FROM repl_failed;

-- A refresh moves values between rows and off extra ones, and queues only a true clash.
SELECT counts(repl_refresh('e', query => 'SELECT n AS id, least(n - 1, 6000) AS u FROM generate_series(2, 6002) n WHERE n <> 11', stream => 's'));
SELECT queued();
SELECT count(*) = count(DISTINCT u) FROM e;
-- Rows may refer to later ones, and extra rows to each other.
CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree DEFERRABLE);
CREATE INDEX ON tree (up);
SELECT counts(repl_refresh('tree', query => 'SELECT n AS id, CASE n WHEN 5 THEN 0 ELSE 6000 END AS up FROM generate_series(1, 6000) n', stream => 's'));
SELECT counts(repl_refresh('tree', query => 'SELECT 1 AS id, 1 AS up', stream => 's'));
SELECT repl_discard(array_agg(id)) FROM repl_failed;
\i sql/common/teardown.psql
