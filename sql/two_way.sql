-- What a two-way stream accepts, and which transactions it may share.
\i sql/common/setup.psql
\i sql/common/pgoutput.psql
CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT FROM repl_create_stream('peer', two_way => true);
SELECT FROM repl_create_stream('trusted', two_way => true, filtered_at_source => true);

-- Input that shows no origin is refused, unless echoes are dropped elsewhere.
\set added '{"action":"I","schema":"app","table":"t","columns":[{"name":"id","value":2}]'
SELECT apply(ins('t', '{"id":1}'), 'peer');
SELECT brief(apply(:'added' || '}', 'peer'));
SELECT apply(ins('t', '{"id":1}'), 'trusted');

-- wal2json shows a number, so any origin is an echo, but only to a two-way stream.
SELECT apply(:'added' || ',"origin":3}', 'peer');
SELECT apply(:'added' || ',"origin":0}', 'peer');
DELETE FROM t;
SELECT apply(:'added' || ',"origin":3}');

-- pgoutput shows a name, so only the extension's own origins are echoes.
CREATE FUNCTION tagged(commit_start pg_lsn, origin text, id text) RETURNS bytea[]
RETURN m_txn(commit_start, 'O' || lsn('0/0') || cstr(origin),
             m_relation(1, 't', 'd', '*id int4', 'v text'), m_insert(1, ARRAY[id, origin]));
SELECT apply(tagged('0/100', 'replapply_1', '3') || tagged('0/200', 'pg_16400', '4'), 'peer');
-- An echo stays one from call to call.
SELECT apply((tagged('0/300', 'replapply_1', '5'))[:2], 'peer');
SELECT apply((tagged('0/300', 'replapply_1', '5'))[3:], 'peer');
SELECT contents('t');

-- The tag covers a whole transaction, so other writes may not come first, or between.
BEGIN;
INSERT INTO t VALUES (10);
SELECT apply(ins('t', '{"id":11}'), 'trusted');
ROLLBACK;
BEGIN;
SELECT apply(ins('t', '{"id":10}'), 'trusted');
SELECT apply(ins('t', '{"id":11}'), 'trusted');
SELECT brief(apply(ins('t', '{"id":12}')));
INSERT INTO t VALUES (13);
SELECT brief(apply(ins('t', '{"id":14}'), 'trusted'));
ROLLBACK;

-- A call that fails leaves no tag, and the next may go ahead.  None outlasts a commit.
BEGIN;
SELECT brief(apply(ins('t', '{"id":2}'), 'trusted'));
SELECT pg_replication_origin_session_is_setup();
SELECT apply(ins('t', '{"id":10}'), 'trusted');
SELECT pg_replication_origin_session_is_setup();
COMMIT;
SELECT pg_replication_origin_session_is_setup();

-- A tie of versions goes to the greater contents, by the first column by name
-- that differs, so that both sites keep one row.  NULL is the least.
CREATE TABLE tie (id int PRIMARY KEY, z text, j json, a numeric, at int);
INSERT INTO tie VALUES (1, 'm', '[5]', 5.0, 1);
SELECT FROM repl_set_table('tie', version_column => 'at', insert_exists => 'newest');
SELECT format('SELECT apply(ins(%L, %L), %L), contents(%1$L)', 'tie', '{"id":1,"at":1,' || columns || '}', 'trusted')
FROM unnest(ARRAY['"z":"z","a":4', '"a":null', '"z":"a","a":10', '"a":10.0', '"j":[4]', '"j":[6]']) columns \gexec

-- The table is shared, so a truncate has to be asked for.
SELECT apply(trunc_of('t'), 'trusted');
SELECT contents('t');
\i sql/common/teardown.psql
SELECT count(*) FROM pg_replication_origin WHERE roname LIKE 'replapply%';
