-- Partitioned targets, whose partitions order their columns differently.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text, n int DEFAULT 0) PARTITION BY RANGE (id);
CREATE TABLE lo PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE hi (n int, gone int, v text, id int NOT NULL) PARTITION BY LIST (id);
ALTER TABLE hi DROP gone;
CREATE TABLE hi_all PARTITION OF hi DEFAULT;
ALTER TABLE t ATTACH PARTITION hi FOR VALUES FROM (10) TO (20);

SELECT apply(ins('t', '{"id":1,"v":"a"}') || ins('t', '{"id":11,"v":"b"}') || upd('t', '{"id":11,"v":"b"}', '{"id":11,"n":5}'));
SELECT tableoid::regclass, * FROM t ORDER BY id;
-- A row that moves keeps the columns that the update leaves out.
SELECT apply(upd('t', '{"id":1}', '{"id":12}') || upd('t', '{"id":11}', '{"id":2}'));
SELECT tableoid::regclass, * FROM t ORDER BY id;

-- The root's options settle conflicts in every partition.
SELECT trial('t', 'handle_collisions => true', change) FROM unnest(ARRAY[
  ins('t', '{"id":12,"v":"c","n":1}'),
  upd('t', '{"id":13}', '{"id":3,"v":"c","n":1}'),
  upd('t', '{"id":2}', '{"id":12,"v":"c","n":1}'),
  del('t', '{"id":12,"v":"other"}')]) change;
SELECT trial('t', $$delta_columns => '{n}'$$, upd('t', '{"id":2,"n":1}', '{"id":15,"n":3}'));

-- No partition takes the row: an error to write it, a missing row to look for it.
SELECT brief(apply(ins('t', '{"id":99}'))), brief(apply(upd('t', '{"id":2}', '{"id":99}'))), brief(apply(del('t', '{"id":99}')));
-- A partition can be named itself, and keeps its bounds.
SELECT trial('t', '', ins('lo', '{"id":3}') || ins('hi', '{"id":13}'));
SELECT brief(apply(ins('lo', '{"id":13}'))), brief(apply(ins('hi', '{"id":3}'))), brief(apply(upd('lo', '{"id":2}', '{"id":13}')));
SELECT trial('t', '', trunc_of('t'));
-- Sources often name the leaf, so it inherits the root's options.
SELECT trial('t', $$delta_columns => '{n}'$$, upd('hi_all', '{"id":12,"n":1}', '{"id":12,"n":3}'));
SELECT trial('t', $$on_truncate => 'skip'$$, trunc_of('lo'));

-- A key that leaves out the partition key is looked for everywhere.
CREATE TABLE events (id int, region text) PARTITION BY LIST (region);
CREATE TABLE east PARTITION OF events FOR VALUES IN ('e');
CREATE TABLE west PARTITION OF events FOR VALUES IN ('w');
INSERT INTO events VALUES (1, 'e'), (2, 'w');
SELECT trial('events', $$key_columns => '{id}'$$, upd('events', NULL, '{"id":2,"region":"e"}') || del('events', '{"id":1}'));
SELECT trial('events', $$key_columns => '{id}'$$, ins('events', '{"id":1,"region":"w"}'));
-- And with no key at all.
SELECT trial('events', '', upd('events', '{"id":2,"region":"w"}', '{"id":2,"region":"e"}'));
\i sql/common/teardown.psql
