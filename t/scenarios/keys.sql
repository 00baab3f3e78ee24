-- Finding the one row that a change means.

-- scenario: NULL matches NULL in a keyless table
-- both:
CREATE TABLE t (n int, label text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (5, 'bystander'), (5, NULL), (NULL, NULL);
-- changes:
UPDATE t SET n = 6 WHERE n = 5 AND label IS NULL;
DELETE FROM t WHERE n IS NULL;
-- expect:
(5,bystander)
(6,)

-- scenario: one of two keyless twins goes, though their types have no equality
-- both:
CREATE TABLE t (doc json, place point, amount numeric);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES ('{}', '(3,4)', 1.0), ('{}', '(3,4)', 1.00), ('{}', '(3,4)', 1.00);
-- changes:
DELETE FROM t WHERE ctid = '(0,3)';
-- check: SELECT * FROM t ORDER BY scale(amount)
-- expect:
{}|(3,4)|1.0
{}|(3,4)|1.00

-- scenario: keyless values that are equal but not the same
-- both:
CREATE TABLE t (f float8, span interval, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (0, '1 day', 0), ('-0', '1 day', 0), (0, '24 hours', 0);
-- changes:
UPDATE t SET n = 1 WHERE f::text = '-0';
UPDATE t SET n = 2 WHERE span::text = '24:00:00';

-- scenario: keyless twins are inserted, updated and deleted in one transaction
-- both:
CREATE TABLE t (n int);
ALTER TABLE t REPLICA IDENTITY FULL;
-- changes:
BEGIN;
INSERT INTO t VALUES (1), (1), (1), (2);
UPDATE t SET n = n + 1;
UPDATE t SET n = n + 1;
DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE n = 3);
COMMIT;
-- counts: applied=13

-- scenario: a keyless update sets a value to NULL and back
-- both:
CREATE TABLE t (a int, b text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'x');
-- changes:
UPDATE t SET a = NULL, b = NULL;
UPDATE t SET b = 'y';

-- scenario: a key's collation is used, and its INCLUDE column is not
-- formats: pgoutput wal2json1 wal2json2 test_decoding -singly
-- both:
CREATE TABLE t (word text COLLATE "en-x-icu", seen int, PRIMARY KEY (word) INCLUDE (seen));
INSERT INTO t SELECT initial || n, 0 FROM unnest('{_,b,C,d,E}'::text[]) initial, generate_series(1, 400) n;
-- changes:
UPDATE t SET seen = 1;
-- check: SELECT count(*), sum(seen) FROM t
-- expect: 2000|2000

-- scenario: a key of several columns, in another order than the table's
-- both:
CREATE TABLE t (a int, note text, b text, PRIMARY KEY (b, a));
INSERT INTO t VALUES (1, '', 'x'), (1, '', 'y'), (2, '', 'x');
-- changes:
UPDATE t SET note = 'hit' WHERE a = 1 AND b = 'y';
UPDATE t SET a = 3 WHERE a = 2;
DELETE FROM t WHERE a = 1 AND b = 'x';

-- scenario: a replica identity index beats the primary key
-- both:
CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE, n int);
ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key;
INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0);
-- changes:
UPDATE t SET id = 10 WHERE code = 'a';
UPDATE t SET code = 'z' WHERE code = 'b';
DELETE FROM t WHERE code = 'c';

-- scenario: a before image that does not cover the target's key is refused
-- source:
CREATE TABLE t (id int PRIMARY KEY, code text);
INSERT INTO t VALUES (1, 'a');
-- target:
CREATE TABLE t (id int, code text PRIMARY KEY);
INSERT INTO t VALUES (1, 'a');
-- changes:
DELETE FROM t;
-- error: ERROR.*code
-- expect: (1,a)

-- scenario: key_columns gives a table with no index a key
-- source:
CREATE TABLE t (id int PRIMARY KEY, n int);
-- target:
CREATE TABLE t (id int, n int);
SELECT repl_set_table('t', key_columns => '{id}');
-- changes:
INSERT INTO t VALUES (1, 0), (2, 0);
UPDATE t SET n = 1 WHERE id = 2;
DELETE FROM t WHERE id = 1;

-- scenario: the columns outside a key image are unknown, not NULL
-- both:
CREATE TABLE t (id int PRIMARY KEY, label text);
INSERT INTO t VALUES (1, 'a'), (2, 'b');
-- changes:
UPDATE t SET id = 3 WHERE id = 1;
DELETE FROM t WHERE id = 2;
-- counts: applied=2

-- scenario: a key is deleted, reused and moved in one transaction
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 0);
-- changes:
BEGIN;
DELETE FROM t; INSERT INTO t VALUES (1, 1); UPDATE t SET id = 2; INSERT INTO t VALUES (1, 2);
UPDATE t SET n = n + 10; UPDATE t SET n = n + 10;
COMMIT;
-- counts: applied=8

-- scenario: two rows trade the values of a deferrable unique column
-- both:
CREATE TABLE t (id int PRIMARY KEY, seat int UNIQUE DEFERRABLE);
INSERT INTO t VALUES (1, 10), (2, 20);
-- changes:
UPDATE t SET seat = 30 - seat;
-- expect:
(1,20)
(2,10)

-- scenario: two rows trade a deferrable primary key
-- both:
CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, label text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'a'), (2, 'b');
-- changes:
UPDATE t SET id = 3 - id;
-- counts: applied=2

-- scenario: a deferrable primary key is shifted with collision handling on
-- both:
CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, label text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- target:
SELECT repl_alter_stream('feed', handle_collisions => true);
-- changes:
UPDATE t SET id = id + 1;

-- scenario: a deferrable constraint that stays broken is an error
-- formats: pgoutput wal2json1 wal2json2 test_decoding -singly
-- both:
CREATE TABLE t (id int PRIMARY KEY, seat int UNIQUE DEFERRABLE);
-- target:
INSERT INTO t VALUES (1, 10);
-- changes:
INSERT INTO t VALUES (2, 10);
-- error: 23505
-- expect: (1,10)

-- scenario: collision handling removes no row for another unique index
-- both:
CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE);
-- target:
INSERT INTO t VALUES (1, 'taken');
SELECT repl_alter_stream('feed', handle_collisions => true);
-- changes:
INSERT INTO t VALUES (2, 'taken');
-- error: 23505.*t_email_key
-- expect: (1,taken)
