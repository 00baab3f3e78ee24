-- test_decoding's text.  t/scenarios/ has what real slots send.
\i sql/common/setup.psql
\i sql/common/queue.psql
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE FUNCTION row_of(id int) RETURNS text
RETURN format('table app.t: INSERT: id[integer]:%s v[text]:null', id);

-- Every way of passing it gives the same result.
SELECT trial('t', '', E'BEGIN 7\ntable app.t: INSERT: id[integer]:1 v[text]:''it''''s''\nCOMMIT 7');
SELECT trial('t', '', E'\uFEFF\r\n BEGIN \r\n\r\n table app.t: INSERT: id[integer]:1 v[text]:''it''''s''  \r\n COMMIT\r\n\r\n');
SELECT trial('t', '', E'begin\nTABLE APP.T: insert: ID[integer]:1 V[text]:''it''''s''\ncommit');
SELECT apply(row_of(1)), apply(convert_to(row_of(2), 'UTF8')), apply(ARRAY['BEGIN', row_of(3), '', 'COMMIT']::bytea[]),
       apply(row_of(4), arguments => $$format => 'test_decoding'$$), apply(text E' \n', arguments => $$format => 'test_decoding'$$);
SELECT apply(ins('t', '{"id":5}'), arguments => $$format => 'test_decoding'$$);
SELECT brief(apply(row_of(5), arguments => $$format => 'wal2json'$$));

-- Only a bare word is NULL or withheld.
SELECT apply(text $$table app.t: UPDATE: id[integer]:1 v[text]:'null'
table app.t: UPDATE: id[integer]:2 v[text]:'unchanged-toast-datum'
table app.t: UPDATE: old-key: id[integer]:1 new-tuple: id[integer]:9 v[text]:unchanged-toast-datum
table app.t: DELETE: id[integer]:3$$), contents('t');
SELECT brief(apply(text 'table app.t: INSERT: id[integer]:5 v[text]:unchanged-toast-datum'));

-- TRUNCATE takes its tables together, and never cascades by itself.
CREATE TABLE parent (id serial PRIMARY KEY);
CREATE TABLE "Child, too" (id int REFERENCES parent);
INSERT INTO parent VALUES (DEFAULT);
INSERT INTO "Child, too" VALUES (1);
SELECT brief(apply(text 'table app.parent: TRUNCATE: cascade'));
SELECT apply(text 'table app.parent, app."Child, too": TRUNCATE: (no-flags)'), nextval('parent_id_seq');
SELECT apply(text 'table app.parent, app."Child, too": TRUNCATE: restart_seqs cascade'), nextval('parent_id_seq');
SELECT apply(text 'table app.t: TRUNCATE: restart_seqs'), contents('t');

-- The position is the COMMIT's LSN.
SELECT FROM repl_create_stream('s');
SELECT apply(ARRAY['BEGIN 7', row_of(1), 'COMMIT 7 (at 2024-03-04 05:06:07.8+02)'], 's', $$lsns => '{0/10,0/10,0/30}'$$) FROM generate_series(1, 2);
SELECT committed_at FROM replapply.bookmark WHERE stream = 's';
SELECT apply(ARRAY['BEGIN 6', row_of(2), 'COMMIT 6'], 's', $$lsns => '{0/8,0/8,0/40}'$$);
SELECT brief(apply(ARRAY['BEGIN', row_of(3)], 's', $$lsns => '{0/50,0/50}'$$));
SELECT apply(concat_ws(E'\n', 'BEGIN', row_of(3), 'COMMIT', 'BEGIN', row_of(4), 'COMMIT'), 's', $$lsns => '{0/60}'$$);

-- Logical messages are passed over, but only where their end is certain.
SELECT apply(ARRAY['message: transactional: 0 prefix: p, sz: 2 content:hi', E'message: transactional: 1 prefix: p, sz: 7 content:\nCOMMIT\r\n']);
SELECT apply(E'message: transactional: 0 prefix: p, sz: 2 content:hi\n' || row_of(3));
SELECT brief(apply(row_of(3) || E'\nmessage: transactional: 0 prefix: p, sz: 2 content:hi'));

-- What may yet roll back is refused.
SELECT apply(ARRAY['BEGIN 8', row_of(3), $$PREPARE TRANSACTION 'g', txid 8$$]);
SELECT apply(text 'opening a streamed block for transaction TXN 8');
SELECT brief(apply(m)), brief(apply(m::bytea)) FROM unnest(ARRAY[$$COMMIT PREPARED 'g'$$, $$ROLLBACK PREPARED 'g'$$,
  'streaming change for TXN 8', 'closing a streamed block for transaction', $$preparing streamed transaction 'g'$$,
  'committing streamed transaction', 'aborting streamed (sub)transaction TXN 8']) m;

-- Damage is named.
SELECT apply(text E' lsn | xid | data\n-----+-----+-----\n 0/10 | 7 | BEGIN 7');
SELECT apply(text $$table app.t: INSERT: id[integer]:3 v[text]:'first line$$);
SELECT split_part(apply(m), E'\n', 2) FROM unnest(ARRAY['BEGIN;', 'COMMIT 7 (at 2024', 'table t: INSERT:', 'table app."": INSERT:',
  'table app.t: MERGE:', 'table app.t, app.t: INSERT:', 'table app.t: TRUNCATE:', 'table app.t: INSERT: (no-tuple-data)',
  'table app.t: INSERT: id[integer', 'table app.t: INSERT: id[integer]:', 'table app.t: INSERT: id[integer]:3 v[text]:nul',
  'table app.t: UPDATE: old-key: id[integer]:1', 'table app.t: DELETE: id[integer]:1 new-tuple:',
  E'table app.t: INSERT: id[integer]:3\nv[text]:null']) m;
SELECT apply(text 'table app.t: DELETE: (no-tuple-data)');
SELECT contents('t');

-- No message that is cut short, or lacks a character, causes an internal error.
SELECT DISTINCT left(trial('t', '', damaged), 8) = 'ERROR XX' AS internal
FROM unnest(ARRAY[$$table "app".t: UPDATE: old-key: id[integer]:1 new-tuple: id["a""b"[]]:1 v[text]:'é''b'$$,
                  'COMMIT 7 (at 2024-03-04 05:06:07+02)', E'message: transactional: 1 prefix: p, sz: 3 content:a\nb']) m,
     generate_series(1, length(m)) n, unnest(ARRAY[left(m, n), overlay(m PLACING '' FROM n FOR 1)]) damaged;

-- The queue keeps values, withheld columns and omitted NULLs.
CREATE TABLE q (id bigint PRIMARY KEY, f float8, j json, bits varbit, big text, CONSTRAINT shut CHECK (id < 0));
CREATE TABLE keyless (a int, b int);
SELECT FROM repl_create_stream('q', on_error => 'queue', unknown_tables => 'skip');
SELECT apply(text $$table app.q: INSERT: id[bigint]:9007199254740993 f[double precision]:NaN j[json]:'null' bits[bit varying]:B'01' big[text]:'long'
table app.q: UPDATE: id[bigint]:9007199254740993 f[double precision]:-0 j[json]:' [1,  2]' bits[bit varying]:B'01' big[text]:unchanged-toast-datum
table app.keyless: DELETE: a[integer]:1
table app.keyless: DELETE: (no-tuple-data)
table app.elsewhere: DELETE: (no-tuple-data)$$, 'q');
SELECT change FROM repl_failed ORDER BY id;
ALTER TABLE q DROP CONSTRAINT shut;
INSERT INTO keyless VALUES (1, 1), (1, NULL), (NULL, NULL);
SELECT retry('q');
SELECT *, contents('keyless') FROM q;
\i sql/common/teardown.psql
