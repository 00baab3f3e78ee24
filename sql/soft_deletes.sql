\i sql/common/setup.psql
-- The option deleted_column.
CREATE TABLE item (id int PRIMARY KEY, name text DEFAULT 'none', note text, gone timestamptz);
INSERT INTO item VALUES (1, 'a', 'mine'), (2, 'b', 'mine');
SELECT repl_set_table('item', deleted_column => 'gone', local_columns => '{note}');
CREATE FUNCTION at(day int, record text) RETURNS text
RETURN format('{"committed_at": "2024-03-%sT00:00:00Z", %s', day, substr(record, 2));

-- A delete marks its row with the commit time, or else the time of apply.  TRUNCATE keeps earlier marks.
SELECT apply(at(11, del('item', '{"id": 1}'))), contents('item');
SELECT trial('item', '', at(12, trunc_of('item')));
BEGIN;
SELECT apply(del('item', '{"id": 2}'));
SELECT gone BETWEEN now() AND clock_timestamp() FROM item WHERE id = 2;
ROLLBACK;

-- A marked row is absent.
SELECT trial('item', '', at(12, del('item', '{"id": 1}')));
SELECT trials('item', 'update_missing', '{error,skip,insert}', upd('item', NULL, '{"id": 1, "name": "x"}'));

-- An insert revives it, with only its local columns.  A key update takes its place.
SELECT trial('item', '', ins('item', '{"id": 1}'));
SELECT trial('item', '', upd('item', '{"id": 2}', '{"id": 1, "name": "b"}'));

-- Changes that would cancel out still leave a mark.
SELECT trial('item', '', ins('item', '{"id": 3, "name": "c"}') || upd('item', NULL, '{"id": 3, "name": "d"}') ||
                         at(12, del('item', '{"id": 3}')) || at(13, del('item', '{"id": 2}')) || ins('item', '{"id": 2, "name": "e"}'));

-- The source can't set the mark.
SELECT apply(ins('item', '{"id": 4, "gone": "2024-01-01"}'));

-- A boolean, in a partitioned table and in one without a key.
CREATE TABLE parted (id int PRIMARY KEY, gone boolean NOT NULL DEFAULT false) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE high (gone boolean NOT NULL DEFAULT false, id int PRIMARY KEY);
ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
INSERT INTO parted VALUES (1), (2), (11);
SELECT repl_set_table('parted', deleted_column => 'gone');
SELECT trial('parted', '', del('parted', '{"id": 1}') || del('high', '{"id": 11}'));
SELECT trial('parted', '', trunc_of('low'));
SELECT trial('parted', '', trunc_of('parted') || ins('parted', '{"id": 2}') || upd('parted', '{"id": 2}', '{"id": 11}'));
CREATE TABLE bag (name text, gone boolean);
INSERT INTO bag VALUES ('a'), ('a');
SELECT trial('bag', $$deleted_column => 'gone'$$, del('bag', '{"name": "a"}') || del('bag', '{"name": "a"}') || ins('bag', '{"name": "a"}'));

-- Other unique indexes must leave marked rows out.
CREATE TABLE person (id int PRIMARY KEY, email text UNIQUE, gone timestamptz, age int, born timestamptz NOT NULL DEFAULT 'epoch');
SELECT run($$SELECT repl_set_table('person', deleted_column => 'gone')$$);
ALTER TABLE person DROP CONSTRAINT person_email_key;
CREATE UNIQUE INDEX ON person (email) WHERE gone IS NULL;
SELECT trial('person', $$deleted_column => 'gone'$$, ins('person', '{"id": 1, "email": "a"}') ||
             at(11, del('person', '{"id": 1}')) || ins('person', '{"id": 2, "email": "a"}'));
CREATE UNIQUE INDEX later ON item (name);
SELECT severity, relation, problem FROM repl_check('default') WHERE relation = 'item'::regclass;
DROP INDEX later;

-- Marked rows would outlive parents that are really deleted.
CREATE TABLE part (id int PRIMARY KEY, item int REFERENCES item, person int REFERENCES person, gone boolean);
SELECT repl_set_table('part', deleted_column => 'gone');
SELECT severity, problem FROM repl_check('default') WHERE relation = 'part'::regclass;
DROP TABLE part;

-- What can't work is refused.
SELECT run(format('SELECT repl_set_table(%L, deleted_column => %L)', tab, name))
FROM (VALUES ('person', 'age'), ('person', 'born'), ('person', 'nothing'), ('person', ''), ('low', 'gone')) v (tab, name);
CREATE VIEW people AS TABLE person;
SELECT run($$SELECT repl_set_table('people', deleted_column => 'gone')$$);

-- A mark is an update, for privileges and for triggers.
CREATE ROLE regress_replapply_marker;
SELECT repl_create_stream('theirs', owner => 'regress_replapply_marker', fire_triggers => 'all');
GRANT SELECT, DELETE ON item TO regress_replapply_marker;
SET ROLE regress_replapply_marker;
SELECT apply(del('item', '{"id": 2}'), 'theirs');
RESET ROLE;
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE '% for %', TG_OP, (repl_change()).op;
  RETURN NEW;
END $$;
CREATE TRIGGER tell BEFORE INSERT OR UPDATE OR DELETE ON item FOR EACH ROW EXECUTE FUNCTION tell();
ALTER TABLE item ENABLE ALWAYS TRIGGER tell;
SELECT apply(at(12, del('item', '{"id": 2}')) || ins('item', '{"id": 1}')), contents('item');

-- Without its column, a delete fails and removes nothing.
ALTER TABLE item DROP gone;
SELECT trial('item', '', del('item', '{"id": 1}'));
\i sql/common/teardown.psql
DROP ROLE regress_replapply_marker;
