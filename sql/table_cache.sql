-- A table's description is kept between calls, and never outlives the truth.
\i sql/common/setup.psql
CREATE VIEW kept AS
SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'replapply cached table';
CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, v text);
SELECT apply(ins('t', '{"id":1,"n":10,"v":"a"}'));

-- Columns change, in a transaction that is then rolled back.
BEGIN;
ALTER TABLE t RENAME v TO w;
ALTER TABLE t ADD v date;
SELECT apply(ins('t', '{"id":2,"n":20,"v":"2020-01-02"}'));
SELECT contents('t');
ROLLBACK;
SELECT apply(ins('t', '{"id":2,"n":20,"v":"b"}'));
SELECT contents('t');

-- Two streams give the table different keys and columns, in turn.
SELECT FROM repl_create_stream('s');
SELECT FROM repl_set_table('t', stream => 's', key_columns => '{n}', ignore_columns => '{v}');
SELECT apply(upd('t', NULL, '{"id":1,"n":11,"v":"c"}'));
SELECT apply(upd('t', NULL, '{"id":3,"n":11,"v":"d"}'), 's');
SELECT apply(upd('t', NULL, '{"id":3,"n":12,"v":"e"}'));
SELECT contents('t');

-- A partitioned index becomes valid, and so becomes the key.
CREATE TABLE p (id int NOT NULL, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p DEFAULT;
CREATE UNIQUE INDEX p_id ON ONLY p (id);
CREATE UNIQUE INDEX p1_id ON p1 (id);
SELECT apply(ins('p', '{"id":1,"v":"a"}'));
ALTER INDEX p_id ATTACH PARTITION p1_id;
SELECT apply(upd('p', NULL, '{"id":1,"v":"b"}'));
SELECT contents('p');

-- A type, a domain or a function changes while its table does not.
CREATE TYPE pair AS (a int);
CREATE DOMAIN small AS int;
CREATE FUNCTION fallback() RETURNS int IMMUTABLE RETURN 1;
CREATE TABLE typed (id int PRIMARY KEY, c pair, d small, f int DEFAULT fallback());
SELECT apply(ins('typed', '{"id":1,"c":"(1)","d":1}'));
ALTER TYPE pair ADD ATTRIBUTE b date;
ALTER DOMAIN small ADD CHECK (VALUE < 10);
CREATE OR REPLACE FUNCTION fallback() RETURNS int IMMUTABLE RETURN 2;
SELECT brief(apply(ins('typed', '{"id":2,"c":"(1,01/02/2020)","d":1}')));
SELECT brief(apply(ins('typed', '{"id":2,"c":"(1,2020-01-02)","d":10}')));
SELECT apply(ins('typed', '{"id":2,"c":"(1,2020-01-02)","d":2}'));
SELECT contents('typed');

-- Dropped tables leave nothing behind.
DROP TABLE t, p, typed;
SELECT * FROM kept;
SELECT FROM repl_drop_stream('s');
\i sql/common/teardown.psql
