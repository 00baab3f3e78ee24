-- Every kind of change over many tables and many partitions, in one call.
\i sql/common/setup.psql
SELECT FROM repl_create_stream('stop');
SELECT FROM repl_create_stream('queue', on_error => 'queue', fire_triggers => 'all');

-- A third have a key, a third only an index, and a third a deferrable key.
DO $$
BEGIN
  CREATE TABLE by_key (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
  CREATE TABLE by_value (id int, v int) PARTITION BY HASH (v);
  CREATE INDEX ON by_value (id);
  PERFORM repl_set_table('by_value', key_columns => '{id}');
  FOR n IN 1..30 LOOP
    EXECUTE format('CREATE TABLE t%s (id int %s, v int)', n, (ARRAY['PRIMARY KEY', '', 'PRIMARY KEY DEFERRABLE'])[n % 3 + 1]);
    EXECUTE format('CREATE INDEX ON t%s (v)', n);
    EXECUTE format('CREATE TABLE by_key_%s PARTITION OF by_key FOR VALUES IN (%1$s, %s, %s)', n, n + 100, n + 200);
    EXECUTE format('CREATE TABLE by_value_%s PARTITION OF by_value FOR VALUES WITH (MODULUS 30, REMAINDER %s)', n, n - 1);
  END LOOP;
END $$;
CREATE VIEW places AS
  SELECT n, tab FROM generate_series(1, 30) n, unnest(ARRAY['t' || n, 'by_key', 'by_value']) tab;
CREATE FUNCTION pair(id int, v int) RETURNS text RETURN format('{"id":%s,"v":%s}', id, v);

-- Each step visits every table before the next begins.  The fifth moves rows between partitions.
CREATE VIEW workload AS SELECT string_agg(change, '' ORDER BY step, n, tab) AS changes
FROM places, unnest(ARRAY[
  ins(tab, pair(n, 0)), trunc_of(tab), ins(tab, pair(n, 1)) || ins(tab, pair(n + 100, 1)),
  upd(tab, pair(n, 1), pair(n, 2)), upd(tab, pair(n, 2), pair(201 + n % 30, n)), del(tab, pair(n + 100, 1))
]) WITH ORDINALITY s (change, step);
CREATE VIEW outcome AS
  SELECT count(*) FILTER (WHERE contents(tab::regclass) = format('(%s,%s)', 201 + n % 30, n)) AS tables,
         (SELECT count(*) || '/' || count(*) FILTER (WHERE id = 201 + v % 30) FROM by_key) AS by_key,
         (SELECT count(*) || '/' || count(*) FILTER (WHERE id = 201 + v % 30) FROM by_value) AS by_value
  FROM places WHERE tab LIKE 't%';

BEGIN;
SELECT apply(changes, 'stop') FROM workload;
TABLE outcome;
ROLLBACK;
BEGIN;
SELECT apply(txn('1', changes), 'queue') FROM workload;
TABLE outcome;
ROLLBACK;
BEGIN;
SET LOCAL replapply.shortcuts = off;
SELECT apply(changes, 'stop') FROM workload;
TABLE outcome;
-- A missing row is looked for everywhere, twice.
SELECT apply(string_agg(del(tab, pair(n, 0)), ''), 'stop', 'handle_collisions => true') FROM places;
ROLLBACK;

-- Names in another case cost one scan of pg_class together, and DDL is still noticed.
BEGIN;
SELECT pg_stat_get_xact_numscans('pg_class'::regclass) AS scans \gset
SELECT apply(string_agg(ins('T' || n, pair(n, 0)), '')) FROM generate_series(1, 30) n;
SELECT pg_stat_get_xact_numscans('pg_class'::regclass) - :scans < 10 OR discards_caches();
ALTER TABLE t1 RENAME TO first;
SELECT brief(apply(ins('T1', pair(2, 0)))), apply(ins('FIRST', pair(2, 0)));
ROLLBACK;

-- An index that was built over updated rows is used like any other.
CREATE TABLE late (id int NOT NULL, v int);
INSERT INTO late VALUES (1, 0), (2, 0);
BEGIN;
UPDATE late SET id = 3 WHERE id = 1;
ALTER TABLE late ADD PRIMARY KEY (id);
COMMIT;
SELECT indcheckxmin FROM pg_index WHERE indrelid = 'late'::regclass;
BEGIN;
SELECT pg_stat_get_xact_numscans('late'::regclass) AS scans \gset
SELECT apply(upd('late', NULL, pair(3, 1)) || del('late', '{"id":2}') || ins('late', pair(1, 1)));
SELECT pg_stat_get_xact_numscans('late'::regclass) - :scans, contents('late');
COMMIT;
\i sql/common/teardown.psql
