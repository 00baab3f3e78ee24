-- Debezium sends a change of key as a delete, and an insert that withholds the large values.
\i sql/common/setup.psql
\i sql/common/debezium.psql
\i sql/common/queue.psql
CREATE TABLE t (id int PRIMARY KEY, body text, data bytea, at int[]);
CREATE TABLE other (LIKE t INCLUDING ALL);
CREATE FUNCTION gone(id int) RETURNS text
RETURN event('d', 't', format('{"id":%s,"body":null,"data":null,"at":null}', id), NULL);
CREATE FUNCTION back(id int, tab text DEFAULT 't') RETURNS text
RETURN event('c', tab, NULL, format('{"id":%s,"body":"__debezium_unavailable_value","data":"%s","at":[2]}',
                                    id, encode('__debezium_unavailable_value', 'base64')));
CREATE FUNCTION at_offset(message text, n int, stream text DEFAULT 'feed') RETURNS text
RETURN apply(message, stream, format('partition => ''t/0'', offsets => ''{%s}''', n));
SELECT FROM repl_create_stream('feed');
INSERT INTO t VALUES (1, 'a "b"', '\x00ff', '{1}');

-- In one call they are one update.
SELECT apply(ARRAY[gone(1), NULL, back(2)]), contents('t');

-- In several calls, the deleted values wait with the position.
SELECT at_offset(gone(2), 1), contents('t');
SELECT at_offset(NULL, 2);
SELECT at_offset(gone(2), 1);
SELECT at_offset(back(3), 3), contents('t');
SELECT count(deleted_values) FROM replapply.bookmark;

-- They go to no other insert: not of another table, another update, or after another change.
BEGIN;
SELECT at_offset(gone(3), 4);
SELECT at_offset(back(4, 'other'), 5);
SELECT brief(at_offset(replace(back(4), '"lsn":24023128', '"lsn":24023999'), 5));
SELECT at_offset(event('c', 'other', NULL, '{"id":1}'), 5);
SELECT brief(at_offset(back(4), 6));
ROLLBACK;
SELECT brief(apply(gone(3) || replace(back(4), '"lsn":24023128', '"lsn":24023999'))), contents('t');

-- If the insert fails, the queue has its values.
SELECT FROM repl_create_stream('queue', on_error => 'queue');
ALTER TABLE t ADD CONSTRAINT small CHECK (id < 5);
SELECT at_offset(gone(3), 1, 'queue'), at_offset(back(5), 2, 'queue');
ALTER TABLE t DROP CONSTRAINT small;
SELECT retry('queue'), contents('t');

-- Wherever a window ends.
INSERT INTO t SELECT id, md5(id::text), '' FROM generate_series(101, 4100) id;
SELECT apply(string_agg(gone(id) || back(-id), '')) ~ '^applied=\d+$' FROM generate_series(101, 4100) id;
SELECT count(*), count(*) FILTER (WHERE body = md5((-id)::text)) FROM t WHERE id <> 5;

-- A delete that ends a window may be put off, and its values are then no other's.
CREATE TABLE ranks (id int PRIMARY KEY, body text, rank int UNIQUE);
INSERT INTO ranks VALUES (1, 'one', 1), (2, 'two', 2), (3, 'three', 3), (4, 'four', 4);
SELECT FROM repl_alter_stream('queue', delete_missing => 'skip');
ALTER TABLE ranks DROP CONSTRAINT ranks_rank_key, ADD UNIQUE (rank) DEFERRABLE;
CREATE FUNCTION rank_of(id int, rank int) RETURNS text
RETURN event('u', 'ranks', NULL, format('{"id":%s,"rank":%s}', id, rank));
CREATE FUNCTION unranked(id int, padding int DEFAULT 0) RETURNS text
RETURN replace(event('d', 'ranks', format('{"id":%s,"body":null,"rank":null}', id), NULL), '"shop"', '"\n' || repeat('x', padding) || '"');
SELECT at_offset(rank_of(1, 2) || unranked(3, 9000000) || rank_of(2, 1) || unranked(50), 3, 'queue');
SELECT at_offset(event('c', 'ranks', NULL, '{"id":51,"body":"__debezium_unavailable_value","rank":5}'), 4, 'queue'), contents('ranks');
SELECT at_offset(rank_of(1, 1) || unranked(4, 9000000), 5, 'queue'), contents('ranks');

-- A user's object is not mistaken for a kept value.
CREATE TABLE docs (id int PRIMARY KEY, doc jsonb);
SELECT apply(event('c', 'docs', NULL, '{"id":1,"doc":{"replapply text": "1", "b": 2}}')), contents('docs');
\i sql/common/teardown.psql
