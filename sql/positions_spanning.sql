-- Source transactions that span calls, and positions that come from lsns.
\i sql/common/setup.psql
\i sql/common/pgoutput.psql
CREATE TABLE t (n int);
CREATE FUNCTION b(lsn pg_lsn) RETURNS text RETURN format('{"action":"B","lsn":"%s","nextlsn":"%s"}', lsn, lsn + 8);
CREATE FUNCTION c(lsn pg_lsn) RETURNS text RETURN replace(b(lsn), '"B"', '"C"');
CREATE FUNCTION i(n int) RETURNS text RETURN format('{"action":"I","table":"t","columns":[{"name":"n","value":%s}]}', n);
SELECT FROM repl_create_stream('json');
SELECT FROM repl_create_stream('binary');
SELECT FROM repl_create_stream('lsns');

-- One message a call, in autocommit.  The consumer dies after two rows of three.
SELECT apply(b('0/100'), 'json');
SELECT apply(i(1), 'json');
SELECT apply(i(2), 'json');
\c
SET search_path = app, public;
-- Its next run dies even earlier, and the third gets through.
SELECT apply(b('0/100') || i(1), 'json');
SELECT apply(m, 'json') FROM unnest(ARRAY[b('0/100'), i(1), i(2), i(3), c('0/100')]) m;
-- The whole transaction again.
SELECT apply(m, 'json') FROM unnest(ARRAY[b('0/100'), i(1), i(2), i(3), c('0/100')]) m;
SELECT contents('t');

-- A rolled-back call does not count as progress.
TRUNCATE t;
SELECT apply(b('0/200') || i(1), 'json');
BEGIN;
SELECT apply(i(2), 'json');
ROLLBACK;
-- The consumer starts again from an earlier transaction.
SELECT apply(b('0/100') || i(1) || i(2) || i(3) || c('0/100') || b('0/200') || i(1) || i(2) || c('0/200'), 'json');
SELECT contents('t');

-- A later transaction while one is unfinished would lose the rest of that one.
SELECT apply(b('0/300') || i(1), 'json');
SELECT apply(b('0/400') || i(9) || c('0/400'), 'json');
SELECT apply(c('0/400'), 'json');
-- repl_set_position gives the unfinished one up.
SELECT FROM repl_set_position('json', '0/308');
SELECT apply(b('0/400') || i(9) || c('0/400'), 'json');

-- The same with pgoutput.
TRUNCATE t;
SELECT apply(m, 'binary') FROM unnest(ARRAY[m_begin('0/100'), m_relation(1, 't', 'f', '*n int4'), m_insert(1, '{1}')]) m;
SELECT apply(m_txn('0/100', m_relation(1, 't', 'f', '*n int4'), m_insert(1, '{1}'), m_insert(1, '{2}')), 'binary');
-- A row outside any transaction has no position to be judged by.
SELECT apply(m_insert(1, '{3}'), 'binary');
SELECT contents('t');

-- With lsns, the one beside the commit is the position.
TRUNCATE t;
\set B '''{"action":"B"}'''
\set C '''{"action":"C"}'''
SELECT apply(ARRAY[:B, i(1), :C], 'lsns', $$lsns => '{0/50,0/50,0/100}'$$);
SELECT apply(ARRAY[:B, i(1), :C, :B, i(2), :C], 'lsns', $$lsns => '{0/50,0/50,0/100,0/10,0/10,0/200}'$$);
SELECT apply('{"change":[{"kind":"insert","table":"t","columnnames":["n"],"columnvalues":[3]}]}'::text, 'lsns', $$lsns => '{0/300}'$$)
FROM generate_series(1, 2);
-- So a call must hold whole transactions, and an LSN for each message.
SELECT apply(ARRAY[:B, i(4)], 'lsns', $$lsns => '{0/350,0/350}'$$);
SELECT apply(ARRAY[i(4), :C], 'lsns', $$lsns => '{0/350,0/400}'$$);
SELECT apply(ARRAY[:B, i(4), :C], 'lsns', $$lsns => '{0/350,0/400}'$$);
SELECT apply(ARRAY[:B, i(4), :C], 'lsns', $$lsns => '{0/350,0/350,NULL}'$$);
SELECT apply(ins('t', '{"n":4}'), 'lsns', $$lsns => '{0/400}'$$);
SELECT contents('t');
\i sql/common/teardown.psql
