-- The native record, and the shapes of input that repl_apply takes.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT 'default', n int);

\pset tuples_only off
SELECT * FROM repl_apply('{"op":"insert","table":"t","new":{"id":1,"v":"a","n":1}}');
\pset tuples_only on

-- A column that is left out takes its default on insert and stays on update; null is NULL.
SELECT apply(ins('t', '{"id":2}') || ins('t', '{"id":3,"v":null}') || upd('t', '{"id":1}', '{"id":1,"n":2}'));
SELECT contents('t');
-- With no old image, the key in the new one finds the row.  With one, the key can change.
SELECT apply(upd('t', NULL, '{"id":2,"n":5}') || upd('t', 'null', '{"id":3,"n":6}') || upd('t', '{"id":1}', '{"id":9}'));
SELECT contents('t');
-- Changes see the earlier ones of their call.
SELECT apply(del('t', '{"id":2}') || ins('t', '{"id":2}') || upd('t', '{"id":2}', '{"id":4}') || del('t', '{"id":4}'));
SELECT contents('t');

-- op is in any letter case or one letter, and keys come in any order.
SELECT apply('{"op":"T","table":"t"} {"op":"INSERT","table":"t","new":{"id":1}} {"op":"i","table":"t","new":{"id":2}}
              {"new":{"n":7,"id":1},"table":"t","op":"Update"} {"old":{"id":2},"op":"d","table":"t"}'::text);
SELECT contents('t');

-- Every overload.
TRUNCATE t;
SELECT apply(ins('t', '{"id":1}')::json);
SELECT apply(ins('t', '{"id":2}')::jsonb);
SELECT apply(convert_to(ins('t', '{"id":3,"v":"é"}'), 'UTF8'));
SELECT apply(ARRAY[ins('t', '{"id":4}'), NULL, '', ins('t', '{"id":5}') || ins('t', '{"id":6}')]);
SELECT apply(ARRAY[ins('t', '{"id":7}')::bytea, ins('t', '{"id":8}')::bytea]);
SELECT apply(ins('t', '{"id":9}'), arguments => $$format => 'native'$$);
SELECT contents('t');

-- Batches: an array, JSON Lines with CRLF and blank lines, records back to back, a byte order mark.
\set one '{"op":"i","table":"t","new":{"id":11}}'
\set two '{"op":"i","table":"t","new":{"id":12}}'
TRUNCATE t;
SELECT trial('t', '', format(layout, :'one', :'two'))
FROM unnest(ARRAY['[%s, %s]', E'%s\r\n%s\r\n', E'\n\n%s\n \t\n%s', '%s%s', E'\uFEFF%s\n%s', '[%s] [%s]']) layout;

-- NULL and empty input.
SELECT apply(NULL::text), apply(NULL::json), apply(NULL::jsonb), apply(NULL::bytea), apply(NULL::text[]), apply(NULL::bytea[]);
SELECT apply(''::text), apply(E' \n'::text), apply('[]'::json), apply(''::bytea), apply('{}'::text[]), apply('{}'::bytea[]);
SELECT counts(repl_apply(NULL));

-- The call belongs to the caller's transaction.
BEGIN;
SELECT apply(ins('t', '{"id":1}'));
ROLLBACK;
SELECT contents('t');

-- A call for each row of a query, and DDL between calls.
SELECT sum((repl_apply(ins('t', format('{"id":%s}', g)))).applied) FROM generate_series(1, 100) g;
BEGIN;
SELECT apply(trunc_of('t') || ins('t', '{"id":1,"v":"a"}'));
ALTER TABLE t DROP v, ADD w date, ALTER n TYPE text;
CREATE INDEX ON t (w);
SELECT apply(ins('t', '{"id":2,"w":"2024-03-04","n":"text"}'));
COMMIT;
SET enable_seqscan = off;
SELECT * FROM t WHERE w = '2024-03-04';
\i sql/common/teardown.psql
