-- How a source's tables and columns find the target's.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE TABLE "Odd.na: me" (id int PRIMARY KEY, "x[1]" text, "order" text, "a""é" text);

-- A table's name is read as SQL reads it.
SELECT apply(ins('app.t', '{"id":1}') || ins('APP.T', '{"id":2}') || ins('"app" . "t"', '{"id":3}'));
SELECT apply(ins('app."Odd.na: me"', '{"id":1,"x[1]":"x","order":"o","a\"\u00e9":"q"}'));
SELECT contents('"Odd.na: me"');

-- An exact match wins, then the only one that ignores case.
CREATE TABLE "Twin" (id int, "Ab" int, "aB" int);
CREATE TABLE "TWIN" (id int);
SELECT apply(ins('"APP"."T"', '{"ID":4,"V":"upper"}') || ins('"Twin"', '{"id":1,"aB":2}'));
SELECT contents('t'), contents('"Twin"'), contents('"TWIN"');
SELECT brief(apply(ins('twin', '{"id":1}')));
SELECT apply(ins('"Twin"', '{"ab":1}'));
SELECT apply(ins('t', '{"id":5,"v":"a","V":"b"}'));

-- source and schema_map.
TRUNCATE t;
SELECT FROM repl_create_stream('s', schema_map => '{"erp":"app"}');
SELECT FROM repl_set_table('t', stream => 's', source => 'legacy.things');
SELECT apply(ins('legacy.things', '{"id":1}') || ins('erp."TWIN"', '{"id":2}'), 's');
SELECT contents('t'), contents('"TWIN"');
-- They hold for their stream alone.
SELECT brief(apply(ins('legacy.things', '{"id":3}'))), brief(apply(ins('erp."TWIN"', '{"id":3}')));

-- Unknown tables and columns.
SELECT apply(ins('app.nowhere', '{"id":1}'), 's');
SELECT apply(ins('"TWIN"', '{"id":3,"extra":1}'), 's');
SELECT FROM repl_alter_stream('s', unknown_tables => 'skip', unknown_columns => 'ignore');
SELECT apply(ins('app.nowhere', '{"id":1}') || ins('no.where', '{"id":1}') || ins('"TWIN"', '{"id":3,"extra":1}'), 's');
SELECT contents('"TWIN"');

-- ignore_columns drops source columns, whether or not the target has them.
CREATE TABLE u (id int PRIMARY KEY, v text, note text DEFAULT 'default');
INSERT INTO u VALUES (1, 'a', 'mine');
\set changes 'ins(''u'', ''{"id":2,"v":"x","note":"theirs"}'') || upd(''u'', ''{"id":1,"v":"a","note":"was"}'', ''{"id":1,"v":"b","note":"theirs"}'')'
SELECT trial('u', $$ignore_columns => '{note,extra}'$$, :changes || ins('u', '{"id":3,"extra":1}'));
-- local_columns are neither written nor compared, not even by an overwrite.
SELECT trial('u', $$local_columns => '{note}'$$, :changes);
SELECT trial('u', $$local_columns => '{note}', insert_exists => 'overwrite'$$, ins('u', '{"id":1,"v":"z","note":"theirs"}'));

-- System columns are no columns.
SELECT brief(apply(ins('u', '{"id":7,"ctid":"(0,1)"}')));
\i sql/common/teardown.psql
