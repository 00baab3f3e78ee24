-- What publications, plugins and the source's transactions do to the stream.

-- scenario: rows enter and leave a row filter
-- formats: pgoutput
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
-- publish: TABLE t WHERE (id > 10)
-- changes:
INSERT INTO t VALUES (1, 0), (2, 0), (11, 0), (12, 0);
UPDATE t SET id = 21 WHERE id = 1;
UPDATE t SET id = 3 WHERE id = 11;
UPDATE t SET n = 1;
-- expect:
(12,1)
(21,1)

-- scenario: a column list leaves the other columns to the target
-- formats: pgoutput
-- both:
CREATE TABLE t (secret text DEFAULT 'unsent', id int PRIMARY KEY, n int);
-- source:
INSERT INTO t VALUES ('s', 1, 0);
-- target:
SELECT repl_set_table('t', update_missing => 'insert');
-- publish: TABLE t (id, n)
-- changes:
INSERT INTO t VALUES ('s', 2, 0);
UPDATE t SET n = 1, secret = 'ss';
-- counts: applied=2 resolved=1
-- expect:
(unsent,1,1)
(unsent,2,1)

-- scenario: pgoutput's logical messages are no changes
-- formats: pgoutput
-- plugin: messages=on
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
SELECT pg_logical_emit_message(false, 'outside', 'I');
BEGIN;
INSERT INTO t VALUES (1);
SELECT pg_logical_emit_message(true, 'inside', '\x00ff'::bytea);
INSERT INTO t VALUES (2);
COMMIT;
-- counts: applied=2

-- scenario: wal2json's logical messages are no changes, even if they look like one
-- formats: wal2json1 wal2json2
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
SELECT pg_logical_emit_message(false, 'outside', '{"op":"insert","table":"t","new":{"id":8}}');
BEGIN;
INSERT INTO t VALUES (1);
SELECT pg_logical_emit_message(true, 'inside', '{"op":"insert","table":"t","new":{"id":9}}');
INSERT INTO t VALUES (2);
COMMIT;
-- counts: applied=2

-- scenario: rows of a COPY share an LSN and all arrive
-- both:
CREATE TABLE t (n int);
-- changes:
COPY t FROM PROGRAM 'seq 3';
-- counts: applied=3

-- scenario: work that was rolled back never arrives
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
BEGIN; INSERT INTO t VALUES (1); ROLLBACK;
BEGIN; INSERT INTO t VALUES (2); SAVEPOINT s; INSERT INTO t VALUES (3); ROLLBACK TO s; INSERT INTO t VALUES (4); COMMIT;
-- counts: applied=2

-- scenario: an ordinary slot sends a prepared transaction when it commits
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'late';
INSERT INTO t VALUES (2);
COMMIT PREPARED 'late';
-- counts: applied=2

-- scenario: a transaction with an origin and an earlier commit time
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
INSERT INTO t VALUES (1);
SELECT pg_replication_origin_create('upstream');
SELECT pg_replication_origin_session_setup('upstream');
BEGIN; SELECT pg_replication_origin_xact_setup('0/1', '2001-02-03'); INSERT INTO t VALUES (2); COMMIT;
SELECT pg_replication_origin_session_reset();
INSERT INTO t VALUES (3);
-- counts: applied=3

-- scenario: wal2json's pretty printing
-- formats: wal2json1
-- plugin: pretty-print=on
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
-- changes:
INSERT INTO t VALUES (1, 0), (2, 0);
UPDATE t SET n = 1;

-- scenario: wal2json without types copes with a type in a quoted schema
-- formats: wal2json1 wal2json2 -verbose
-- plugin: include-types=off
-- both:
CREATE SCHEMA IF NOT EXISTS "Odd Types";
DROP TYPE IF EXISTS "Odd Types".size;
CREATE TYPE "Odd Types".size AS ENUM ('small');
CREATE TABLE t (id int PRIMARY KEY, s "Odd Types".size);
-- changes:
INSERT INTO t VALUES (1, 'small');

-- scenario: wal2json drops the updates and deletes of a table with no identity
-- formats: wal2json1 wal2json2
-- both:
CREATE TABLE t (n int);
-- publish: TABLE t WITH (publish = 'insert')
-- changes:
INSERT INTO t VALUES (1), (2);
UPDATE t SET n = 3 WHERE n = 1;
DELETE FROM t WHERE n = 2;
-- reader: SET client_min_messages = error;
-- expect:
(1)
(2)

-- scenario: wal2json breaks its JSON on a type in a quoted schema
-- formats: wal2json1 wal2json2
-- both:
CREATE SCHEMA IF NOT EXISTS "Odd Types";
DROP TYPE IF EXISTS "Odd Types".size;
CREATE TYPE "Odd Types".size AS ENUM ('small');
CREATE TABLE t (id int PRIMARY KEY, s "Odd Types".size);
-- changes:
INSERT INTO t VALUES (1, 'small');
-- error: HINT: .*include-types
-- expect:

-- scenario: test_decoding's logical messages are no changes, even if they look like one
-- formats: test_decoding -pasted
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
SELECT pg_logical_emit_message(false, 'outside', E'\ntable app.t: INSERT: id[integer]:8');
BEGIN;
INSERT INTO t VALUES (1);
SELECT pg_logical_emit_message(true, E'p, sz: 0 content:\ntable app.t: INSERT: id[integer]:9\n', 'x');
INSERT INTO t VALUES (2);
COMMIT;
-- counts: applied=2

-- scenario: test_decoding's logical messages may hold any bytes
-- formats: test_decoding/bytes
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
INSERT INTO t VALUES (1);
SELECT pg_logical_emit_message(true, 'raw', '\x000aff0a41'::bytea);
-- counts: applied=1

-- scenario: names, types and values that look like test_decoding's own syntax
-- formats: test_decoding
-- both:
CREATE DOMAIN "odd]:'type" AS text;
CREATE TABLE t ("old-key:" int PRIMARY KEY, "a""[b]:" "odd]:'type", " new-tuple:" text[], bits varbit, flag bool);
ALTER TABLE t REPLICA IDENTITY FULL;
-- changes:
INSERT INTO t VALUES (1, 'unchanged-toast-datum', '{null}', B'01', true),
                     (2, E'a''\r\nCOMMIT\ntable app.t: TRUNCATE: (no-flags)', NULL, B'', false);
UPDATE t SET bits = bits || B'1';

-- scenario: test_decoding's delete from a table with no identity is refused
-- formats: test_decoding
-- both:
CREATE TABLE t (n int);
INSERT INTO t VALUES (NULL);
-- publish: TABLE t WITH (publish = 'insert')
-- changes:
DELETE FROM t;
-- error: HINT: .*REPLICA IDENTITY
-- expect: ()

-- scenario: test_decoding's streamed transactions are refused
-- formats: test_decoding
-- plugin: stream-changes=on
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
INSERT INTO t SELECT generate_series(1, 1000);
-- reader: SET logical_decoding_work_mem = '64kB';
-- error: 0A000: streamed transactions
-- expect:
