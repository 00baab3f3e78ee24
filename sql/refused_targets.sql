-- What cannot be written is refused.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY);
CREATE MATERIALIZED VIEW a_matview AS SELECT * FROM t;
CREATE SEQUENCE a_sequence;
CREATE TYPE a_type AS (id int);
CREATE FOREIGN DATA WRAPPER regress_wrapper;
CREATE SERVER regress_server FOREIGN DATA WRAPPER regress_wrapper;
CREATE FOREIGN TABLE a_foreign_table (id int) SERVER regress_server;

SELECT apply(ins('a_matview', '{"id":1}'));
SELECT name, brief(apply(ins(name, '{"id":1}'))), brief(apply(trunc_of(name))),
       brief(run(format('SELECT repl_set_table(%L, handle_collisions => true)', name)))
FROM unnest('{a_matview,a_sequence,a_type,t_pkey}'::text[]) name;

-- A foreign partition whose wrapper cannot write.
CREATE TABLE parted (id int) PARTITION BY LIST (id);
ALTER TABLE parted ATTACH PARTITION a_foreign_table DEFAULT;
SELECT brief(apply(ins('parted', '{"id":1}'))), brief(apply(del('parted', '{"id":1}')));

-- System catalogs, even for a superuser.
SELECT apply(del('pg_catalog.pg_description', '{"objoid":0,"classoid":0,"objsubid":0}'));
-- The extension's own tables are filtered.
SELECT DISTINCT apply(ins(oid::regclass::text, '{"any":1}') || trunc_of(oid::regclass::text))
FROM pg_class WHERE relnamespace = 'replapply'::regnamespace AND relkind = 'r';

-- A read-only transaction.
BEGIN READ ONLY;
SELECT apply(ins('t', '{"id":1}'));
ROLLBACK;
SELECT contents('t');

-- Unlogged and temporary tables are fine.
CREATE UNLOGGED TABLE unlogged (id int);
CREATE TEMP TABLE temporary (id int);
SELECT apply(ins('unlogged', '{"id":1}') || ins('temporary', '{"id":1}'));
DROP TABLE temporary, parted;
DROP SERVER regress_server;
DROP FOREIGN DATA WRAPPER regress_wrapper;
\i sql/common/teardown.psql
