-- Views, and tables that another extension manages, are written through SQL.
\i sql/common/setup.psql
CREATE TABLE stock (id int PRIMARY KEY, "Note" text, n int, site text DEFAULT 'here');
CREATE VIEW v AS SELECT id, "Note", n, site, n * 2 AS twice FROM stock;
INSERT INTO stock VALUES (1, 'mine', 30), (2, 'two', 0);

-- No index shows a view's key.
SELECT FROM repl_set_table('v', local_columns => '{twice}');
SELECT problem FROM repl_check();
SELECT FROM repl_set_table('v', key_columns => '{id}', delta_columns => '{n}');
SELECT count(*) FROM repl_check();

SELECT trial('v', '', ins('v', $${"id":3,"Note":"'); DROP TABLE stock; --"}$$));
SELECT trial('v', '', upd('v', '{"id":1,"n":10}', '{"id":1,"n":20}'));
SELECT trial('v', '', upd('v', '{"id":1}', '{"id":5}') || del('v', '{"id":2}'));
SELECT trials('v', 'insert_exists', '{error,overwrite,skip}', ins('v', '{"id":1,"Note":"new"}'));
SELECT trial('v', 'handle_collisions => true', upd('v', '{"id":1}', '{"id":2,"Note":"moved"}'));
SELECT trial('v', $$noop_update => 'apply'$$, upd('v', '{"id":1}', '{"id":1}'));
SELECT trial('v', '', trunc_of('v'));
SELECT trial('v', $$key_columns => '{site}'$$, del('v', '{"site":"here"}'));
SELECT run($$SELECT repl_refresh('v', 'stock')$$);

-- With no key, one change touches one row, by its image.
CREATE TABLE bag (x numeric, j json);
CREATE VIEW w AS TABLE bag;
INSERT INTO bag VALUES (1.0, '[]'), (1.00, '[]'), (1.00, '[]'), (NULL, NULL), (NULL, NULL);
SELECT trial('w', '', del('w', '{"x":1.00,"j":[]}') || del('w', '{"x":null,"j":null}'));
SELECT trial('w', '', upd('w', '{"x":1.00,"j":[]}', '{"x":2,"j":{}}') || upd('w', '{"x":1.00,"j":[]}', '{"x":3,"j":{}}'));
SELECT trial('w', '', del('w', '{"x":1.000,"j":[]}'));

-- A write that would come to nothing is an error.
CREATE VIEW grouped AS SELECT DISTINCT x FROM bag;
SELECT brief(apply(ins('grouped', '{"x":1}')));
CREATE FUNCTION redirect() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO app.bag VALUES (NEW.x);
  RETURN NEW;
END $$;
CREATE TRIGGER redirect INSTEAD OF INSERT ON grouped FOR EACH ROW EXECUTE FUNCTION redirect();
CREATE VIEW nested AS TABLE grouped;
SELECT apply(ins('nested', '{"x":7}'));
SELECT FROM repl_create_stream('all', fire_triggers => 'all');
SELECT apply(ins('nested', '{"x":7}'), 'all');
SELECT count(*) FROM bag WHERE x = 7;
CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER swallow BEFORE INSERT ON bag FOR EACH ROW EXECUTE FUNCTION swallow();
SELECT apply(ins('w', '{"x":8}'), 'all');

-- The caller needs rights on the view.
CREATE ROLE regress_applier;
SELECT FROM repl_grant('all', 'regress_applier');
SET SESSION AUTHORIZATION regress_applier;
SELECT brief(apply(ins('v', '{"id":9}'), 'all'));
RESET SESSION AUTHORIZATION;
GRANT SELECT, INSERT, UPDATE ON v TO regress_applier;
SET SESSION AUTHORIZATION regress_applier;
SELECT apply(ins('v', '{"id":9}'), 'all'), brief(apply(del('v', '{"id":9}'), 'all'));
RESET SESSION AUTHORIZATION;

-- A stand-in for TimescaleDB's catalog: a listed table's rows are in its children.
CREATE SCHEMA _timescaledb_catalog;
CREATE TABLE _timescaledb_catalog.hypertable (schema_name name, table_name name);
CREATE TABLE readings (id int PRIMARY KEY, n int);
CREATE TABLE chunk () INHERITS (readings);
INSERT INTO chunk VALUES (1, 1);
SELECT trial('readings', '', upd('readings', NULL, '{"id":1,"n":2}'));
INSERT INTO _timescaledb_catalog.hypertable VALUES ('app', 'readings');
SELECT trial('readings', '', upd('readings', NULL, '{"id":1,"n":2}'));
SELECT trial('readings', '', trunc_of('readings'));
DROP TABLE _timescaledb_catalog.hypertable;
DROP SCHEMA _timescaledb_catalog;
\i sql/common/teardown.psql
DROP ROLE regress_applier;
