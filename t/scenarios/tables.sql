-- Tables of every shape, and shapes that differ between the sides or change on the way.

-- scenario: tables joined by a foreign key are truncated together
-- formats: pgoutput wal2json2 test_decoding
-- both:
CREATE TABLE orders (id int PRIMARY KEY);
CREATE TABLE lines (order_id int PRIMARY KEY REFERENCES orders);
INSERT INTO orders VALUES (1);
INSERT INTO lines VALUES (1);
-- changes:
BEGIN; TRUNCATE orders CASCADE; INSERT INTO orders VALUES (2); COMMIT;
-- check: TABLE orders; SELECT count(*) FROM lines
-- expect:
2
0

-- scenario: a truncate never cascades to a table that only the target has
-- formats: pgoutput wal2json2 test_decoding
-- both:
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
-- target:
CREATE TABLE notes (id int REFERENCES t);
INSERT INTO notes VALUES (1);
-- changes:
TRUNCATE t CASCADE;
-- error: ERROR.*foreign key
-- check: TABLE t; TABLE notes
-- expect:
1
1

-- scenario: a truncate falls between the changes around it
-- formats: pgoutput wal2json2 test_decoding
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
-- changes:
BEGIN;
INSERT INTO t VALUES (1, 0), (2, 0); TRUNCATE t; INSERT INTO t VALUES (1, 1); UPDATE t SET n = 2;
COMMIT;

-- scenario: wal2json 1 never sends a truncate
-- formats: wal2json1
-- both:
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
-- changes:
TRUNCATE t;
-- expect: (1)

-- scenario: foreign key actions arrive as changes and do not run again
-- both:
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE t (id int PRIMARY KEY, owner int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE,
                friend int REFERENCES parent ON DELETE SET NULL);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO parent VALUES (1), (2);
INSERT INTO t VALUES (10, 1, NULL), (20, 2, 1);
-- changes:
DELETE FROM parent WHERE id = 1;
UPDATE parent SET id = 3;
-- counts: applied=5

-- scenario: a change to an inheritance parent leaves its children alone
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
CREATE TABLE child (extra text, PRIMARY KEY (id)) INHERITS (t);
INSERT INTO t VALUES (1, 0), (2, 0);
INSERT INTO child VALUES (1, 0, 'a'), (2, 0, 'b');
-- changes:
UPDATE ONLY t SET n = 1 WHERE id = 1;
DELETE FROM ONLY t WHERE id = 2;
UPDATE t SET n = n + 10;
-- check: SELECT tableoid::regclass::text, * FROM t ORDER BY 1, 2

-- scenario: a truncate of only an inheritance parent
-- formats: pgoutput wal2json2 test_decoding
-- both:
CREATE TABLE t (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (t);
INSERT INTO t VALUES (1);
INSERT INTO child VALUES (2);
-- changes:
TRUNCATE ONLY t;
-- expect: (2)

-- scenario: identity columns take the source's value and generated ones are computed
-- both:
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, net int,
                gross int GENERATED ALWAYS AS (net * 2) STORED);
-- changes:
INSERT INTO t (net) VALUES (5);
UPDATE t SET net = 6;
UPDATE t SET id = DEFAULT;
-- expect: (2,6,12)

-- scenario: a generated column with another formula is not compared
-- source:
CREATE TABLE t (id int PRIMARY KEY, net int, gross int GENERATED ALWAYS AS (net * 2) STORED);
ALTER TABLE t REPLICA IDENTITY FULL;
-- target:
CREATE TABLE t (id int PRIMARY KEY, net int, gross int GENERATED ALWAYS AS (net * 3) STORED);
-- changes:
INSERT INTO t VALUES (1, 5);
UPDATE t SET net = 6;
-- counts: applied=2
-- expect: (1,6,18)

-- scenario: a row moves to a partition whose columns are in another order
-- source:
CREATE TABLE t (id int PRIMARY KEY, label text);
-- target:
CREATE TABLE t (id int PRIMARY KEY, label text) PARTITION BY RANGE (id);
CREATE TABLE small PARTITION OF t FOR VALUES FROM (MINVALUE) TO (100);
CREATE TABLE large (label text, id int NOT NULL);
ALTER TABLE t ATTACH PARTITION large DEFAULT;
-- changes:
INSERT INTO t VALUES (1, 'mover');
UPDATE t SET id = 101;
-- check: SELECT tableoid::regclass, * FROM t
-- expect: large|101|mover

-- scenario: the source's partitions are sent under their own names
-- both:
CREATE TABLE t (id int PRIMARY KEY, label text) PARTITION BY RANGE (id);
CREATE TABLE small PARTITION OF t FOR VALUES FROM (MINVALUE) TO (100);
CREATE TABLE large (label text, id int NOT NULL);
ALTER TABLE t ATTACH PARTITION large DEFAULT;
-- changes:
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (200, 'c');
UPDATE t SET id = 101 WHERE id = 1;
UPDATE t SET label = 'd' WHERE id = 200;
DELETE FROM t WHERE id = 2;

-- scenario: the source's partitions are sent under the root's name
-- formats: pgoutput
-- source:
CREATE TABLE t (id int PRIMARY KEY, label text) PARTITION BY RANGE (id);
CREATE TABLE small PARTITION OF t FOR VALUES FROM (MINVALUE) TO (100);
CREATE TABLE large (label text, id int NOT NULL);
ALTER TABLE t ATTACH PARTITION large DEFAULT;
-- target:
CREATE TABLE t (id int PRIMARY KEY, label text);
-- publish: TABLE t WITH (publish_via_partition_root)
-- changes:
INSERT INTO t VALUES (5, 'gone');
TRUNCATE t;
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (200, 'c');
UPDATE t SET id = 101 WHERE id = 1;
UPDATE t SET label = 'd' WHERE id = 200;
DELETE FROM t WHERE id = 2;

-- scenario: a root's full identity does not make its leaf's key image a full one
-- formats: pgoutput
-- both:
CREATE TABLE t (id int PRIMARY KEY, label text) PARTITION BY LIST (id);
CREATE TABLE leaf PARTITION OF t DEFAULT;
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'a'), (2, 'b');
-- publish: TABLE t WITH (publish_via_partition_root)
-- changes:
UPDATE t SET id = 3 WHERE id = 1;
DELETE FROM t WHERE id = 2;
-- counts: applied=2

-- scenario: a keyless partitioned table
-- source:
CREATE TABLE t (region int, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
-- target:
CREATE TABLE t (region int, n int) PARTITION BY LIST (region);
CREATE TABLE north PARTITION OF t FOR VALUES IN (1);
CREATE TABLE elsewhere PARTITION OF t DEFAULT;
-- changes:
INSERT INTO t VALUES (1, 0), (1, 0), (NULL, 0), (2, 0);
UPDATE t SET region = 1, n = 1 WHERE region IS NULL;
DELETE FROM t WHERE ctid = '(0,1)';

-- scenario: the target is partitioned by a column outside the key
-- source:
CREATE TABLE t (id int PRIMARY KEY, region int);
-- target:
CREATE TABLE t (id int, region int) PARTITION BY LIST (region);
CREATE TABLE north PARTITION OF t FOR VALUES IN (1);
CREATE TABLE south PARTITION OF t FOR VALUES IN (2);
SELECT repl_set_table('t', key_columns => '{id}');
-- changes:
INSERT INTO t VALUES (1, 1), (2, 2);
UPDATE t SET region = 2 WHERE id = 1;
DELETE FROM t WHERE id = 2;

-- scenario: the source adds and drops columns midway
-- source:
CREATE TABLE t (id int PRIMARY KEY, a int, b text);
-- target:
CREATE TABLE t (c date, b text, dropped int, id int PRIMARY KEY, a int);
ALTER TABLE t DROP dropped;
-- changes:
BEGIN;
INSERT INTO t VALUES (1, 1, 'one');
ALTER TABLE t ADD c date;
INSERT INTO t VALUES (2, 2, 'two', '2024-03-04');
ALTER TABLE t DROP a;
UPDATE t SET b = 'uno' WHERE id = 1;
COMMIT;
ALTER TABLE t ADD a int;
INSERT INTO t VALUES (3, 'three', NULL, 3);
-- check: SELECT id, a, b, c FROM t ORDER BY id
-- expect:
1|1|uno|NULL
2|2|two|2024-03-04
3|3|three|NULL

-- scenario: the source changes its replica identity midway
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 0), (2, 0);
-- changes:
UPDATE t SET n = 1;
ALTER TABLE t REPLICA IDENTITY FULL;
UPDATE t SET n = 2;
ALTER TABLE t REPLICA IDENTITY DEFAULT;
DELETE FROM t WHERE id = 1;
-- counts: applied=5

-- scenario: the source renames a table and reuses the name
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- target:
CREATE TABLE archive (id int PRIMARY KEY);
-- changes:
INSERT INTO t VALUES (1);
ALTER TABLE t RENAME TO archive;
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO archive VALUES (2);
INSERT INTO t VALUES (3);
-- check: SELECT array_agg(id ORDER BY id) FROM t; TABLE archive
-- expect:
{1,3}
2

-- scenario: a column that only the target has takes its default and then stays
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
-- target:
ALTER TABLE t ADD arrival serial, ADD remark text DEFAULT 'ours';
-- changes:
INSERT INTO t VALUES (7, 0), (8, 0);
UPDATE t SET n = 1;
-- counts: applied=4
-- expect:
(7,1,1,ours)
(8,1,2,ours)

-- scenario: a keyless table with a local column
-- both:
CREATE TABLE t (a int, b int);
ALTER TABLE t REPLICA IDENTITY FULL;
-- target:
ALTER TABLE t ADD remark text DEFAULT 'ours';
SELECT repl_set_table('t', local_columns => '{remark}');
-- changes:
INSERT INTO t VALUES (1, NULL), (2, 2);
UPDATE t SET b = 1 WHERE a = 1;
DELETE FROM t WHERE a = 2;
-- expect: (1,1,ours)

-- scenario: a column that the target lacks stops the stream
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- changes:
ALTER TABLE t ADD novelty int;
INSERT INTO t VALUES (1, 1);
-- error: 42703: .*novelty
-- expect:

-- scenario: unknown columns and tables can be left out
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
-- source:
ALTER TABLE t ADD novelty int;
CREATE TABLE unwanted (id int);
-- target:
SELECT repl_alter_stream('feed', unknown_columns => 'ignore', unknown_tables => 'skip');
-- changes:
INSERT INTO t VALUES (1, 0, 0);
INSERT INTO unwanted VALUES (1);
UPDATE t SET novelty = 1;
-- counts: applied=1 noops=1 filtered=1
-- expect: (1,0)

-- scenario: a table has another name at the target
-- source:
CREATE TABLE legacy (id int PRIMARY KEY, "LABEL" text);
-- target:
CREATE TABLE t (id int PRIMARY KEY, label text);
SELECT repl_set_table('t', stream => 'feed', source => 'app.legacy');
-- changes:
INSERT INTO legacy VALUES (1, 'a');
UPDATE legacy SET "LABEL" = 'b';
-- expect: (1,b)

-- scenario: a default is computed as the table's owner
-- both:
CREATE TABLE t (id int PRIMARY KEY);
-- target:
ALTER TABLE t ADD written_by name DEFAULT current_user, OWNER TO table_owner;
-- changes:
INSERT INTO t VALUES (1);
-- expect: (1,table_owner)

-- scenario: a trigger that fired at the source does not fire at the target
-- both:
CREATE TABLE t (id int PRIMARY KEY, firings int);
CREATE FUNCTION count_firing() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN NEW.firings := NEW.firings + 1; RETURN NEW; END';
CREATE TRIGGER count_firing BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION count_firing();
-- changes:
INSERT INTO t VALUES (1, 0);
-- expect: (1,1)
