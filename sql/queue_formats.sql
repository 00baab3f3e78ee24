-- A queued change comes back exactly, whatever its format was.
\i sql/common/setup.psql
\i sql/common/pgoutput.psql
\i sql/common/queue.psql
CREATE TABLE t (id bigint PRIMARY KEY, n numeric, f float8, j json, b bytea, big text, CONSTRAINT shut CHECK (id < 0));
SELECT FROM repl_create_stream('s', on_error => 'queue');
SELECT apply(ins('t', '{"id":9007199254740993,"n":1.2500,"f":-0,"j":{"z":1,  "z":2},"b":"\\x00ff"}'), 's');
SELECT apply(text '{"action":"I","schema":"app","table":"t","columns":[{"name":"id","value":2},{"name":"n","value":1.2500},{"name":"f","value":-0},{"name":"j","value":"null"},{"name":"b","value":"00ff"}]}', 's');
SELECT apply(m_txn('0/100', m_relation(1, 't', 'd', '*id int8', 'n numeric', 'f float8', 'j json', 'b bytea', 'big text'),
                   m_insert(1, '{3,NaN,1e-320," [1, 2] ","\\x",long}'),
                   m_update(1, '{3,0.10,#8000000000000000,"\"a\"",#00ff,TOAST}')), 's');
SELECT change FROM repl_failed;
ALTER TABLE t DROP CONSTRAINT shut;
SELECT retry('s');
SELECT * FROM t ORDER BY id;

-- A transaction that spans calls is kept from the failing call on.
SELECT apply(ARRAY[m_begin('0/200'), m_insert(1, '{4,1,1,1,NULL,NULL}')], 's');
SELECT apply(m_insert(1, '{3,1,1,1,NULL,NULL}'), 's');
SELECT apply(m_insert(1, '{5,1,1,1,NULL,NULL}'), 's');
SELECT apply(m_commit('0/200') || m_txn('0/300', m_insert(1, '{6,1,1,1,NULL,NULL}')), 's');
SELECT queued();
SELECT count(DISTINCT unit) FROM repl_failed;

-- Lack of privilege is raised.  A retry has the rights of sender or editor.
CREATE ROLE regress_sender;
CREATE ROLE regress_editor;
SELECT FROM repl_create_stream('r', on_error => 'queue', fire_triggers => 'all'), repl_grant('r', 'regress_sender') a, repl_grant('r', 'regress_editor') b;
SELECT repl_discard(array_agg(id)) FROM repl_failed;
CREATE TABLE open (id int PRIMARY KEY CHECK (id > 0));
CREATE TABLE closed (id int PRIMARY KEY);
GRANT INSERT ON open TO regress_sender;
SET SESSION AUTHORIZATION regress_sender;
SELECT brief(apply(ins('closed', '{"id":1}'), 'r')), apply(ins('open', '{"id":-1}'), 'r');
SELECT nth(1) AS id \gset
SET SESSION AUTHORIZATION regress_editor;
SELECT count(*) FROM repl_failed;
SELECT brief(run(format('SELECT repl_discard(ARRAY[%s])', :id))), brief(run(format($$SELECT repl_edit_failed(%s, '{}')$$, :id)));
SELECT outcome, message FROM repl_retry('r');
SET SESSION AUTHORIZATION regress_sender;
SELECT FROM repl_edit_failed(:id, ins('closed', '{"id":1}')::jsonb);
RESET SESSION AUTHORIZATION;
SELECT retry('r');
SELECT FROM repl_edit_failed(:id, ins('closed', '{"id":1}')::jsonb);
SELECT retry('r'), contents('closed');

-- A binary value that its text would not give back is raised, not queued: here
-- a tsvector that has one word twice.
CREATE TABLE words (w tsvector CHECK (w IS NULL));
SELECT FROM repl_create_stream('w', on_error => 'queue');
SELECT split_part(apply(m_txn('0/10', m_relation(9, 'words', 'd', 'w tsvector'),
                              m_insert(9, '{#00000002610000010001610000010002}')), 'w'), E'\n', 1);

-- A number is text like any other value, which wal2json's bytea reads as hex.
CREATE TABLE blobs (b bytea CONSTRAINT shut CHECK (b IS NULL));
SELECT apply(text '{"action":"I","schema":"app","table":"blobs","columns":[{"name":"b","value":10}]}', 'w');
ALTER TABLE blobs DROP CONSTRAINT shut;
SELECT retry('w');
TABLE blobs;

-- A queued value is rounded by its column as a new one is, so its row is known.
CREATE TABLE rounded (price numeric(5, 1) CONSTRAINT shut CHECK (price IS NULL));
SELECT apply(text 'table app.rounded: INSERT: price[numeric]:1.26', 'w');
SELECT apply(text 'table app.rounded: UPDATE: old-key: price[numeric]:1.26 new-tuple: price[numeric]:2.26', 'w');
SELECT blocked_by IS NOT NULL FROM repl_failed WHERE stream = 'w' ORDER BY id;
ALTER TABLE rounded DROP CONSTRAINT shut;
SELECT retry('w');
TABLE rounded;
\i sql/common/teardown.psql
DROP ROLE regress_sender, regress_editor;
