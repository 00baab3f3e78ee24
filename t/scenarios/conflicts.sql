-- Resolutions, deltas and no-ops, with the images that each format really sends.

-- scenario: a sale at the source and a delivery at the target both count
-- both:
CREATE TABLE t (id int PRIMARY KEY, stock int);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 50);
-- target:
UPDATE t SET stock = stock + 5;
SELECT repl_set_table('t', delta_columns => '{stock}');
-- changes:
UPDATE t SET stock = stock - 8;
-- counts: resolved=1
-- check: SELECT stock FROM t; SELECT conflict, resolution FROM repl_conflicts
-- expect:
47
update_differs|delta

-- scenario: two sites that make the same decrement end two lower
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int, cash money, span interval, exact numeric);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 10, 10, '10 days', 1.0);
-- target:
UPDATE t SET n = 9, cash = 9, span = '9 days', exact = 0.9;
SELECT repl_set_table('t', delta_columns => '{n,cash,span,exact}');
-- changes:
UPDATE t SET n = 9, cash = 9, span = '9 days', exact = 0.9;
-- check: TABLE t
-- expect: 1|8|$8.00|8 days|0.8

-- scenario: a delta needs a full before image
-- both:
CREATE TABLE t (id int PRIMARY KEY, stock int);
INSERT INTO t VALUES (1, 10);
-- target:
SELECT repl_set_table('t', delta_columns => '{stock}');
-- changes:
UPDATE t SET stock = 20;
-- error: HINT: .*REPLICA IDENTITY FULL
-- expect: (1,10)

-- scenario: compare_columns needs a full before image
-- both:
CREATE TABLE t (id int PRIMARY KEY, stock int);
INSERT INTO t VALUES (1, 10);
-- target:
SELECT repl_set_table('t', compare_columns => '{stock}');
-- changes:
UPDATE t SET stock = 20;
-- error: ERROR.*stock
-- expect: (1,10)

-- scenario: where NULL old values are left out, a delta is not guessed
-- formats: wal2json1 test_decoding
-- both:
CREATE TABLE t (id int PRIMARY KEY, stock int);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, NULL);
-- target:
SELECT repl_set_table('t', delta_columns => '{stock}');
-- changes:
UPDATE t SET stock = 5;
-- error: 55000: .*stock
-- expect: (1,)

-- scenario: a delta column that starts as NULL
-- formats: pgoutput wal2json2
-- both:
CREATE TABLE t (id int PRIMARY KEY, stock int);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, NULL);
-- target:
SELECT repl_set_table('t', delta_columns => '{stock}');
-- changes:
UPDATE t SET stock = 5;
UPDATE t SET stock = 6;
-- counts: applied=2

-- scenario: a local value where the source had NULL is a conflict
-- formats: pgoutput wal2json2
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int, label text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 0, NULL);
-- target:
UPDATE t SET label = 'ours';
-- changes:
UPDATE t SET n = 1;
-- error: 23R01: .*update_differs
-- expect: (1,0,ours)

-- scenario: merge keeps what each side changed
-- both:
CREATE TABLE t (id int PRIMARY KEY, phone text, city text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'old', 'old');
-- target:
UPDATE t SET phone = 'ours';
SELECT repl_set_table('t', update_differs => 'merge');
-- changes:
UPDATE t SET city = 'theirs';
-- expect: (1,ours,theirs)

-- scenario: newest holds back an older row without a before image
-- both:
CREATE TABLE t (id int PRIMARY KEY, version int, writer text);
INSERT INTO t VALUES (1, 0, ''), (2, 0, '');
-- target:
UPDATE t SET version = id * 10, writer = 'ours';
SELECT repl_set_table('t', update_differs => 'newest', version_column => 'version');
-- changes:
UPDATE t SET version = 15, writer = 'theirs';
-- expect:
(1,15,theirs)
(2,20,ours)

-- scenario: a conflict trigger sees the source's images
-- both:
CREATE TABLE t (id int PRIMARY KEY, label text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'old'), (2, 'old');
-- target:
UPDATE t SET label = 'ours' WHERE id = 1;
CREATE FUNCTION keep_all() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.label := concat_ws('+', OLD.label, (repl_source_old(NEW)).label, (repl_source_new(NEW)).label,
                         (SELECT stream FROM repl_conflict()));
  RETURN NEW;
END $$;
CREATE TRIGGER keep_all BEFORE UPDATE ON t FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION keep_all();
-- changes:
UPDATE t SET label = 'new';
-- counts: applied=1 resolved=1
-- expect:
(1,ours+old+new+feed)
(2,new)

-- scenario: an update that changes nothing is skipped
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 0);
-- changes:
UPDATE t SET n = n;
-- counts: noops=1

-- scenario: an update that changes nothing is an error without a key
-- both:
CREATE TABLE t (n int);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (0);
-- changes:
UPDATE t SET n = n;
-- error: ERROR.*noop_update

-- scenario: an update that changes nothing still restores a missing row
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
-- source:
INSERT INTO t VALUES (1, 0);
-- target:
SELECT repl_alter_stream('feed', handle_collisions => true);
-- changes:
UPDATE t SET n = n;
-- counts: resolved=1

-- scenario: one collision among many inserts
-- formats: pgoutput wal2json1 wal2json2 test_decoding -singly
-- both:
CREATE TABLE t (id int PRIMARY KEY, writer text);
-- target:
INSERT INTO t VALUES (1100, 'ours');
SELECT repl_set_table('t', insert_exists => 'skip');
-- changes:
INSERT INTO t SELECT generate_series(1, 1500), 'theirs';
-- counts: applied=1499 resolved=1
-- check: SELECT writer, count(*) FROM t GROUP BY 1 ORDER BY 1
-- expect:
ours|1
theirs|1499

-- scenario: a partitioned table's options hold for changes that name a partition
-- both:
CREATE TABLE t (id int PRIMARY KEY, stock int) PARTITION BY LIST (id);
CREATE TABLE leaf PARTITION OF t DEFAULT;
ALTER TABLE leaf REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 10);
-- target:
UPDATE t SET stock = 30;
SELECT repl_set_table('t', delta_columns => '{stock}');
-- changes:
UPDATE t SET stock = 20;
-- expect: (1,40)
