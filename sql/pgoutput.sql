-- pgoutput messages.
\i sql/common/setup.psql
\i sql/common/pgoutput.psql
CREATE TABLE t (id int PRIMARY KEY, v text, n int);
SELECT FROM repl_create_stream('s');

-- Columns match by name.  The NULLs of a K image are not compared, and TOAST keeps its value.
SELECT apply(m_txn('0/100', m_relation(1, 't', 'd', 'v text', '*id int4', 'n int4'),
  m_insert(1, '{é,1,1}'), m_insert(1, '{NULL,2,2}'), m_insert(1, '{"",3,3}'),
  m_update(1, '{TOAST,1,5}'), m_update(1, 'K', '{NULL,2,NULL}', '{b,4,NULL}'), m_delete(1, 'K', '{NULL,3,NULL}')), 's');
SELECT contents('t');

-- A Relation message holds for later calls and sessions, on its stream alone.
\c
SET search_path = app, public;
SELECT apply(m_txn('0/200', m_insert(1, '{c,5,5}')), 's') FROM generate_series(1, 2);
SELECT apply(m_txn('0/200', m_insert(1, '{c,5,5}')));
-- It is undone with its transaction.
BEGIN;
SELECT apply(m_txn('0/300', m_relation(1, 't', 'd', '*id int4'), m_insert(1, '{6}')), 's');
ROLLBACK;
SELECT apply(m_txn('0/300', m_insert(1, '{d,6,6}')), 's');
-- One in a duplicate transaction still counts.
SELECT apply(m_txn('0/300', m_relation(1, 't', 'f', '*id int4', '*v text', '*n int4'), m_insert(1, '{6,d,6}')) ||
             m_txn('0/308', m_delete(1, 'O', '{6,d,6}')), 's');
-- An O image is compared, NULLs included.
SELECT brief(apply(m_txn('0/400', m_delete(1, 'O', '{5,NULL,5}')), 's'));

-- Origin, Type and logical messages, and a stray Stream Abort, carry no rows.
SELECT apply(m_txn('0/400', 'O' || lsn('0/1') || cstr('origin'), 'Y' || int4send(20000) || cstr('app') || cstr('mood'),
                   'M\001' || lsn('0/1') || cstr('prefix') || int4send(2) || 'hi') || ('A' || int4send(9) || int4send(9)), 's');
-- Binary values need the same type on both sides.
SELECT apply(m_txn('0/500', m_insert(1, '{#00000007,#6869,NULL}')), 's');
SELECT apply(m_txn('0/600', m_relation(2, 't', 'd', '*id float4'), m_insert(2, '{#3f800000}')), 's');
SELECT brief(apply(m_txn('0/600', m_insert(1, ARRAY[v, NULL, NULL])), 's')) FROM unnest('{#0008,#0000000800}'::text[]) v;
SELECT contents('t');

-- A column that the source lacks is not withheld, but an unchanged TOAST value is.
SELECT FROM repl_set_table('t', update_missing => 'insert');
SELECT apply(m_txn('0/600', m_relation(2, 't', 'd', '*id int4', 'v text'), m_update(2, '{8,e}')), 's');
SELECT apply(m_txn('0/700', m_update(2, '{9,TOAST}')), 's');
SELECT apply(m_txn('0/700', m_update(1, 'O', '{9,long,1}', '{9,TOAST,2}')), 's');
SELECT * FROM t WHERE id > 7 ORDER BY id;
SELECT apply(m_txn('0/800', m_insert(2, '{10,TOAST}')), 's');

-- One message truncates several tables.
CREATE TABLE child (id int REFERENCES t);
SELECT apply(m_txn('0/800', m_relation(3, 'child', 'd', 'id int4'), m_truncate(1, 3)), 's');
SELECT contents('t');

-- Streamed and prepared transactions may yet roll back.
SELECT apply('S' || int4send(700) || '\x01', 's');
SELECT apply('b' || lsn('0/900') || lsn('0/908') || int8send(0) || int4send(700) || cstr('gid'), 's');

-- Malformed messages.
SELECT apply(m_txn('0/900', 'Z'), 's');
SELECT apply(m_txn('0/900', m_insert(1, '{1,a}')), 's');
SELECT apply(m_txn('0/900', m_insert(1, '{1,a,1}') || 'x'), 's');
SELECT apply(m_txn('0/900', substr(m_insert(1, '{1,a,1}'), 1, 12)), 's');
SELECT brief(apply(m_txn('0/900', 'I' || int4send(2) || 'N' || int2send(2::int2) || 't' || int4send(1) || '1' || v), 's'))
FROM unnest(ARRAY['x', 't' || int4send(-1), 't' || int4send(2147483647), 't' || int4send(1) || '\xff', 't' || int4send(1) || '\x00']) v;
-- No proper prefix of a message is accepted.
SELECT DISTINCT brief(apply(m_txn('0/900', substr(m, 1, n)), 's'))
FROM unnest(ARRAY[m_begin('0/900'), m_commit('0/900'), m_relation(4, 't', 'd', '*id int4'), m_insert(1, '{1,a,1}'),
                  m_update(1, 'O', '{1,a,1}', '{1,b,1}'), m_delete(1, 'K', '{1,NULL,NULL}'), m_truncate(1, 3)]) m,
     generate_series(1, length(m) - 1) n;
SELECT contents('t'), position FROM repl_positions WHERE stream = 's';
\i sql/common/teardown.psql
