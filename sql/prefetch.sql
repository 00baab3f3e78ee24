-- Looking ahead changes no outcome.  A new backend assumes that its pages are on disk.
\i sql/common/setup.psql
CREATE SEQUENCE calls;
CREATE TABLE items (id int PRIMARY KEY, code text, n int, call bigint DEFAULT nextval('calls'));
CREATE INDEX ON items (code);
CREATE INDEX ON items (lower(code));
CREATE INDEX ON items USING hash (n);
INSERT INTO items SELECT id, md5(id::text), 0, 0 FROM generate_series(1, 2000) id;
CREATE VIEW workload AS
  SELECT string_agg(upd('items', NULL, format('{"id":%s,"code":"new","n":1}', id)) ||
                    ins('items', format('{"id":%s,"code":null,"n":2}', -id)) ||
                    del('items', format('{"id":%s}', 1000 + id)), '') AS changes
  FROM generate_series(1, 50) id;
CREATE VIEW searches AS SELECT round(pg_stat_get_xact_numscans('items_pkey'::regclass) / 50.0);
CREATE VIEW outcome AS SELECT n, count(*), max(call) AS last_default FROM items GROUP BY n ORDER BY n;

-- Looking ahead searches twice more for each update, and once more for each delete.
\connect
SET search_path = app, public;
SET effective_io_concurrency = 16;
BEGIN;
SELECT apply(changes) FROM workload;
TABLE searches;
TABLE outcome;
ROLLBACK;

\connect
SET search_path = app, public;
SET effective_io_concurrency = 0;
ALTER SEQUENCE calls RESTART;
BEGIN;
SELECT apply(changes) FROM workload;
TABLE searches;
TABLE outcome;
ROLLBACK;

-- A change that can't be read fails in its turn, after one that fails earlier.
\connect
SET search_path = app, public;
SET effective_io_concurrency = 16;
SELECT apply(changes || del('items', '{"id":5000}') || ins('items', '{"id":"x"}') || ins('absent', '{"id":1}')) FROM workload;
\i sql/common/teardown.psql
