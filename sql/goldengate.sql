-- GoldenGate's JSON records, written from its documentation.
\i sql/common/setup.psql
\i sql/common/queue.psql
CREATE TABLE t (id int PRIMARY KEY, a text DEFAULT 'default', b text);
CREATE FUNCTION gg(op text, images text, pos text DEFAULT NULL, tab text DEFAULT 'APP.T') RETURNS text
RETURN format(E'{"table":%s,"op_type":"%s","op_ts":"2021-02-03 04:05:06.000007","current_ts":"%s",%s"primary_keys":["ID"],"tokens":{"R":"x"}%s}\r\n',
              to_json(tab), op, clock_timestamp(), '"pos":"' || pos || '",', ',' || images);

-- An absent column is left alone, and null is NULL.  "before" is optional.
SELECT apply(gg('I', '"after":{"ID":1,"B":"b"}') || gg('i', '"before":null,"after":{"ID":"2","A":null,"B":"b"}')), contents('t');
SELECT trial('t', '', gg('U', before || '"after":{"ID":1,"A":null}'))
FROM unnest(ARRAY['', '"before":null,', '"before":{},', '"before":{"ID":1},', '"before":{"ID":1,"A":"other"},']) before;
SELECT trial('t', '', gg('U', '"before":{"ID":1},"after":{"ID":3}'));
SELECT trial('t', $$update_missing => 'insert'$$, gg('U', '"after":{"ID":3,"A":"a"}'));
SELECT trial('t', '', gg('D', '"before":{"ID":1},"after":null'));
SELECT apply(gg('I', '"after":{"ID":3}')::jsonb), apply(gg('I', '"after":{"ID":4}')::bytea), apply(gg('T', NULL), arguments => $$format => 'goldengate'$$), contents('t');

-- The catalog is dropped, and a name that matches exactly wins.
CREATE TABLE "T" (id int);
CREATE TABLE "a.b" (id int);
SELECT apply(gg('I', '"after":{"ID":1}', tab => name)) FROM unnest('{PDB1.APP.T,T,"APP.\"a.b\""}'::text[]) name;
SELECT contents('t'), contents('"T"'), contents('"a.b"');
DROP TABLE "T";
SELECT brief(apply(gg('T', NULL, tab => name))) FROM unnest(ARRAY['', 'A.B.APP.T', 'APP.', '.T', 'APP."T', '"APP"T']) name;

-- Values are read by the target's type, here and after a stay in the queue.
CREATE DOMAIN moment AS timestamp;
CREATE TABLE v (id bigint PRIMARY KEY, n numeric, d date, ts moment, tz timestamptz, tm time, label text, raw bytea, doc jsonb);
CREATE FUNCTION samples() RETURNS text
RETURN gg('I', '"after":{"ID":9007199254740993,"N":"-.50","D":"2017-12-06:00:00:00","TS":"2017-12-06:17:27:04.493411000","TZ":"2017-12-06:17:27:04.493411000 -08:00","TM":"2017-12-06:17:27:04","LABEL":"2017-12-06:17:27:04","RAW":"AP9c","DOC":"{\"k\": 1}"}', tab => 'APP.V')
    || gg('I', '"after":{"ID":"2","N":1.2500E+2,"D":"2017-12-06 00:00:00","TS":"2017-12-06T17:27:04","TZ":null,"TM":"17:27:04","LABEL":1.50,"RAW":"","DOC":{"k":2}}', tab => 'APP.V');
SELECT apply(samples());
SELECT * FROM v ORDER BY id;
CREATE TABLE direct AS TABLE v;
TRUNCATE v;
ALTER TABLE v ADD CONSTRAINT shut CHECK (id < 0);
SELECT FROM repl_create_stream('q', on_error => 'queue');
SELECT apply(samples() || gg('U', '"before":{"ID":2,"TS":"2017-12-06:17:27:04"},"after":{"ID":2,"TZ":null}', tab => 'APP.V'), 'q');
SELECT change FROM repl_failed WHERE change ->> 'op' = 'update';
ALTER TABLE v DROP CONSTRAINT shut;
SELECT retry('q'), contents('v') = contents('direct');
SELECT apply(gg('I', '"after":{"ID":3,"RAW":"\\x00"}', tab => 'APP.V'));
SELECT brief(apply(ins('v', '{"id":3,"raw":"AP9c"}'))), brief(apply(gg('I', '"after":{"ID":4,"TS":"2017-12-06:25:00:00"}', tab => 'APP.V')));
SELECT encode(raw, 'escape') FROM v WHERE id = 3;

-- "pos" is the position, and "op_ts" gives no commit time.
SELECT FROM repl_create_stream('s');
SELECT apply(gg('I', '"after":{"ID":1,"A":"a"}', '00000000020000001444') || gg('I', '"after":{"ID":2,"A":"a"}', '00000000020000001445'), 's') FROM generate_series(1, 2);
SELECT apply(gg('I', '"after":{"A":"a","ID":"2"}', '20000001445')::jsonb, 's');
SELECT position, committed_at FROM replapply.bookmark WHERE stream = 's';

-- A key update may come as a delete and an insert with one "pos".
SELECT gg('D', '"before":{"ID":1}', '30000000000') AS del, gg('I', '"after":{"ID":5}', '30000000000') AS ins \gset
SELECT apply(:'del'::text, 's');
SELECT apply(:'del'::text, 's');
SELECT apply(:'ins'::text, 's');
SELECT apply(:'del'::text || :'ins', 's');
SELECT apply(gg('D', '"before":{"ID":5}', '30000000100') || gg('I', '"after":{"ID":6}', '30000000100'), 's') FROM generate_series(1, 2);

-- Any other sharing is an error, not a duplicate, unless the position was set by hand.
SELECT apply(gg('I', '"after":{"ID":7}', '30000000100'), 's');
SELECT brief(apply(gg('I', '"after":{"ID":7}', '30000000200') || gg('D', '"before":{"ID":7}', '30000000200'), 's'));
SELECT FROM repl_set_position('s', '30000000300');
SELECT apply(gg('I', '"after":{"ID":7}', '30000000300'), 's'), contents('t');
SELECT brief(apply(gg('T', NULL, pos), 's')) FROM unnest(ARRAY[repeat('9', 38), repeat('9', 39), '-1', '0/10', '']) pos;

-- Other keys are ignored, even Debezium's; columns may be marked as missing; an interval has one sign.
CREATE TABLE marked (id int PRIMARY KEY, v text, took interval);
SELECT apply(text '{"source":{"db":"x"},"table":"MARKED","op_type":"I","after":{"ID":1,"V":"kept","TOOK":"-01 02:03:04.5"}}'), contents('marked');
SELECT trial('marked', $$unknown_columns => 'ignore'$$, format('{"table":"MARKED","op_type":"U","after":{%s}}', after)) FROM unnest(ARRAY[
  '"ID":1,"ID_isMissing":false,"V":null,"V_isMissing":true,"TOOK":null,"TOOK_isMissing":false',
  '"ID":1,"V":null,"V_isMissing":true']) after;

-- Records that say too little.
SELECT apply(gg('X', NULL));
SELECT apply(gg('I', '"ID":1'));
SELECT split_part(apply(m), E'\n', 1) FROM unnest(ARRAY['{"op_type":"T"}', '{"op_type":null}', gg('D', NULL), gg('D', '"before":{}'), gg('U', '"after":[]')]) m;
SELECT apply(ins('t', '{"id":1}'), arguments => $$format => 'goldengate'$$);
SELECT apply(format('{"schema":{"type":"struct","fields":[]},"payload":%s}', gg('I', '"after":{"ID":8}')));

-- No record that is cut short, or lacks a character, causes an internal error.
TRUNCATE v;
SELECT DISTINCT left(trial('v', '', damaged), 8) = 'ERROR XX' AS internal
FROM samples() m, generate_series(1, length(m)) n, unnest(ARRAY[left(m, n), overlay(m PLACING '' FROM n FOR 1)]) damaged;
\i sql/common/teardown.psql
