-- require_positions and "after" make a consumer's mistakes loud.
\i sql/common/setup.psql
\i sql/common/debezium.psql
CREATE TABLE t (id int);
SELECT FROM repl_create_stream('strict', require_positions => true, on_error => 'queue');
SELECT stream, require_positions FROM repl_streams ORDER BY stream;

-- A change with no position fails the whole call, and is not queued.
SELECT apply(txn('1', ins('t', '{"id":1}')) || ins('t', '{"id":2}'), 'strict'), contents('t');
SELECT brief(apply(m, 'strict')) FROM unnest(ARRAY[
  txn('null', ins('t', '{"id":1}')), trunc_of('t'), event('c', 't', NULL, '{"id":1}'),
  '{"table":"T","op_type":"I","after":{"ID":1}}',
  '{"action":"B"} {"action":"I","schema":"app","table":"t","columns":[{"name":"id","value":1}]} {"action":"C"}',
  E'BEGIN 7\ntable app.t: INSERT: id[integer]:1\nCOMMIT 7']) m;
SELECT brief(run($$SELECT repl_insert('t', '{"id":1}', stream => 'strict')$$));
SELECT count(*) FROM repl_failed;

-- Any way of giving one will do, and what has no rows needs none.
SELECT apply(txn('1', ins('t', '{"id":1}')), 'strict');
SELECT apply(event('c', 't', NULL, '{"id":2}'), 'strict', $$partition => 'kafka', offsets => '{4}'$$);
SELECT apply(ARRAY['BEGIN 7', 'table app.t: INSERT: id[integer]:3', 'COMMIT 7'], 'strict', $$partition => 'slot', lsns => '{0/10,0/10,0/20}'$$);
SELECT apply(text 'null', 'strict');
SELECT result_row FROM repl_explain(ins('t', '{"id":4}'), stream => 'strict');

-- A queued change is retried, whatever the option has become.
SELECT FROM repl_reset_stream('strict', '{require_positions}');
ALTER TABLE t ADD CONSTRAINT small CHECK (id < 5);
SELECT apply(ins('t', '{"id":5}'), 'strict');
SELECT FROM repl_alter_stream('strict', require_positions => true);
ALTER TABLE t DROP CONSTRAINT small;
SELECT outcome FROM repl_retry('strict');

-- "after" passes at the position and before it, for each kind of position.
SELECT after, partition, apply(NULL::text, 'strict', format('after => %L, partition => %L', after, partition))
FROM (VALUES ('1', NULL), ('0', NULL), ('2', NULL), ('4', 'kafka'), (' 3 ', 'kafka'), ('5', 'kafka'),
             ('0/20', 'slot'), ('0/21', 'slot'), ('0', 'new'), (NULL, 'new'),
             ('0/20', 'kafka'), ('soon', 'kafka')) v (after, partition);

-- A batch that was lost can't be passed over.
SELECT brief(apply(ins('t', '{"id":7}'), 'strict', $$partition => 'kafka', offsets => '{7}', after => '6'$$));
SELECT apply(ins('t', '{"id":6}'), 'strict', $$partition => 'kafka', offsets => '{6}', after => '4'$$);
SELECT apply(ins('t', '{"id":7}'), 'strict', $$partition => 'kafka', offsets => '{7}', after => '6'$$);
SELECT contents('t');
\i sql/common/teardown.psql
