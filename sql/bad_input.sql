-- Bad input gets an error that names the record and the cause, and changes nothing.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text);
-- Each bad record follows a good one.
CREATE FUNCTION second(record text) RETURNS text RETURN apply(ins('t', '{"id":1}') || record);

-- Broken JSON.
SELECT second('{"op":"insert","table":"t","new":{"id":2}');
SELECT second('{"op":"insert","table":"t","new":{"id":2,}}');
SELECT second('{"op":"insert" "table":"t"}');
SELECT second('{"op":"insert","table":"t","new":{"id":2,"v":"\x"}}');
SELECT second('{op:"insert"}');
SELECT second('garbage');
SELECT brief(second(ins('t', '{"id":2,"v":' || v || '}'))) FROM unnest(ARRAY['[1,,2]', '{"a" 1}', '[1}', '01']) v;
SELECT brief(second(ins('t', '{"id":2,"v":' || repeat('[', 1000000))));
-- No proper prefix of a batch is accepted.
SELECT DISTINCT brief(apply(left(batch, n)))
FROM format('[%s]', txn('1', upd('t', '{"id":1}', '{"id":1,"v":"a\"b"}'))) batch, generate_series(1, length(batch) - 1) n;
-- Bytes that are no text.
SELECT apply('{"op":"i","table":"t","new":{"id":2,"v":"\377"}}'::bytea);
SELECT brief(apply('{"op":"i","table":"t","new":{"id":2}}\000'::bytea));

-- JSON that is no record.
SELECT second('42');
SELECT second('{}');
SELECT second('{"id":2,"v":"a"}');
SELECT second('{"table":"t","new":{"id":2}}');
SELECT second('{"op":"upsert","table":"t","new":{"id":2}}');
SELECT second('{"op":"insert","new":{"id":2}}');
SELECT second('{"op":"insert","table":7,"new":{"id":2}}');
SELECT second('{"op":"insert","table":"t","new":{"id":2},"nwe":{}}');
SELECT second('{"op":"insert","op":"delete","table":"t","new":{"id":2}}');
SELECT second('{"op":"insert","table":"t","new":[2]}');
SELECT second('{"op":"insert","table":"t"}');
SELECT second('{"op":"update","table":"t","old":{"id":1}}');
SELECT second('{"op":"delete","table":"t","new":{"id":1}}');
SELECT second('{"op":"truncate","table":"t","old":{"id":1}}');
SELECT second('{"position":1,"changes":{}}');
SELECT second('{"position":1,"changes":[{"position":2,"changes":[]}]}');
SELECT second('{"position":"soon","changes":[]}');
SELECT brief(second(txn(p, ''))) FROM unnest(ARRAY['1.5', '-1', 'true', '"0/"', '""']) p;

-- Names, values and keys.
SELECT second(ins('nowhere', '{"id":2}'));
SELECT brief(second(ins(name, '{"id":2}'))) FROM unnest(ARRAY['', 'a.b.c.d', '"t', 't; DROP TABLE t', 'no.t']) name;
SELECT second(ins('t', '{"id":2,"w":1}'));
SELECT second(ins('t', '{"id":2,"id":3}'));
SELECT second(ins('t', '{"id":"two"}'));
SELECT second(ins('t', '{"id":2147483648}'));
SELECT second(ins('t', '{"v":"a"}'));
SELECT second(upd('t', NULL, '{"v":"a"}'));
SELECT second(del('t', '{"v":"a"}'));

-- Arguments.
SELECT apply(ins('t', '{"id":1}'), 'nowhere');
SELECT apply(ins('t', '{"id":1}'), arguments => $$format => 'csv'$$);
SELECT apply(ins('t', '{"id":1}'), arguments => $$format => 'wal2json'$$);
SELECT apply(ins('t', '{"id":1}'), arguments => $$format => 'pgoutput'$$);

SELECT contents('t');
SELECT count(*) FROM repl_positions WHERE stream = 'default';
\i sql/common/teardown.psql
