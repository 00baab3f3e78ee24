-- Values stored out of line, which an update sends only when they change.

-- scenario: an untouched toasted value stays, and one set to NULL goes
-- both:
CREATE TABLE t (id int PRIMARY KEY, revision int, document text);
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
INSERT INTO t VALUES (1, 0, repeat('a', 6000)), (2, 0, repeat('b', 6000));
-- changes:
UPDATE t SET revision = 1 WHERE id = 1;
UPDATE t SET document = NULL WHERE id = 2;
-- check: SELECT id, revision, length(document) FROM t ORDER BY id
-- expect:
1|1|6000
2|0|NULL

-- scenario: a full before image supplies the toasted value of a missing row
-- both:
CREATE TABLE t (id int PRIMARY KEY, revision int, document text);
ALTER TABLE t ALTER document SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
-- source:
INSERT INTO t VALUES (1, 0, repeat('a', 6000));
-- target:
SELECT repl_set_table('t', update_missing => 'insert');
-- changes:
UPDATE t SET revision = 1;
-- check: SELECT id, revision, length(document) FROM t
-- expect: 1|1|6000

-- scenario: a missing row is not inserted without its toasted value
-- both:
CREATE TABLE t (id int PRIMARY KEY, revision int, document text);
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
-- source:
INSERT INTO t VALUES (1, 0, repeat('a', 6000));
-- target:
SELECT repl_alter_stream('feed', handle_collisions => true);
-- changes:
UPDATE t SET revision = 1;
-- error: ERROR.*document
-- expect:

-- scenario: insert_partial gives a toasted value its default
-- both:
CREATE TABLE t (id int PRIMARY KEY, revision int, document text DEFAULT 'lost');
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
-- source:
INSERT INTO t VALUES (1, 0, repeat('a', 6000));
-- target:
SELECT repl_set_table('t', update_missing => 'insert_partial');
-- changes:
UPDATE t SET revision = 1;
-- check: TABLE t; SELECT resolution FROM repl_conflicts
-- expect:
1|1|lost
insert_partial

-- scenario: a local column is not mistaken for a toasted value
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
-- source:
INSERT INTO t VALUES (1, 0);
-- target:
ALTER TABLE t ADD remark text DEFAULT 'ours';
SELECT repl_set_table('t', update_missing => 'insert', local_columns => '{remark}');
-- changes:
UPDATE t SET n = 1;
-- expect: (1,1,ours)

-- scenario: a toasted key is found in the before image
-- both:
CREATE TABLE t (k text PRIMARY KEY, n int);
ALTER TABLE t ALTER k SET STORAGE EXTERNAL;
INSERT INTO t VALUES (repeat('a', 2500), 0), (repeat('b', 2500), 0), (repeat('c', 2500), 0);
-- changes:
UPDATE t SET n = 1 WHERE k LIKE 'a%';
DELETE FROM t WHERE k LIKE 'b%';
UPDATE t SET k = repeat('d', 2500) WHERE k LIKE 'c%';
-- counts: applied=3
-- check: SELECT left(k, 1), length(k), n FROM t ORDER BY k

-- scenario: half of a key changes while its toasted half does not
-- both:
CREATE TABLE t (k text, n int, PRIMARY KEY (k, n));
ALTER TABLE t ALTER k SET STORAGE EXTERNAL;
INSERT INTO t VALUES (repeat('a', 2500), 1);
-- changes:
UPDATE t SET n = 2;
-- check: SELECT length(k), n FROM t

-- scenario: an update of nothing but a toasted key is a no-op
-- both:
CREATE TABLE t (k text PRIMARY KEY);
ALTER TABLE t ALTER k SET STORAGE EXTERNAL;
INSERT INTO t VALUES (repeat('a', 2500));
-- changes:
UPDATE t SET k = k;
-- counts: noops=1
-- check: SELECT length(k) FROM t

-- scenario: keyless rows that differ only in a toasted value, compressed at the target
-- both:
CREATE TABLE t (n int, document text);
ALTER TABLE t REPLICA IDENTITY FULL;
-- source:
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
INSERT INTO t VALUES (0, repeat('a', 6000)), (0, repeat('a', 6000) || 'z');
-- target:
INSERT INTO t VALUES (0, repeat('a', 6000)), (0, repeat('a', 6000) || 'z');
-- changes:
UPDATE t SET n = 1 WHERE document LIKE '%z';
-- check: SELECT n, length(document) FROM t ORDER BY n

-- scenario: a toasted value follows its row to another partition
-- source:
CREATE TABLE t (id int PRIMARY KEY, document text);
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
-- target:
CREATE TABLE t (id int PRIMARY KEY, document text) PARTITION BY LIST (id);
CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
CREATE TABLE two PARTITION OF t FOR VALUES IN (2);
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
-- changes:
INSERT INTO t VALUES (1, repeat('a', 6000));
UPDATE t SET id = 2;
-- check: TRUNCATE one; SELECT id, document = repeat('a', 6000) FROM two
-- expect: 2|t

-- scenario: a toasted value follows its row onto a taken key
-- both:
CREATE TABLE t (id int PRIMARY KEY, document text);
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
INSERT INTO t VALUES (1, repeat('a', 6000));
-- target:
INSERT INTO t VALUES (2, 'in the way');
SELECT repl_set_table('t', update_exists => 'overwrite');
-- changes:
UPDATE t SET id = 2;
-- check: SELECT id, md5(document) FROM t

-- scenario: a row that enters a row filter without its toasted value is refused
-- formats: pgoutput
-- both:
CREATE TABLE t (id int PRIMARY KEY, document text);
-- source:
ALTER TABLE t ALTER document SET STORAGE EXTERNAL;
INSERT INTO t VALUES (1, repeat('a', 6000));
-- publish: TABLE t WHERE (id > 10)
-- changes:
UPDATE t SET id = 11;
-- error: ERROR.*document
-- expect:
