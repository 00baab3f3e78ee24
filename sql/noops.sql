-- Updates that change no replicated column.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT 'default');
CREATE TABLE keyless (LIKE t);
INSERT INTO t VALUES (1, 'a');
INSERT INTO keyless VALUES (1, 'a');
\set policies '{error_if_keyless,error,skip,apply}'
\set same '{"id":1,"v":"a"}'

SELECT trials('t', 'noop_update', :'policies', upd('t', :'same', :'same'));
SELECT trials('keyless', 'noop_update', :'policies', upd('keyless', :'same', :'same'));
SELECT apply(upd('keyless', :'same', :'same'));
SELECT trial('keyless', $$key_columns => '{id}'$$, upd('keyless', :'same', :'same'));

-- These are no-ops: only the key, no columns, only ignored, unknown or local ones, another spelling.
SELECT trial('t', '', upd('t', NULL, '{"id":1}') || upd('t', '{"id":1}', '{"id":1}') || upd('t', '{"id":1}', '{}'));
SELECT trial('t', $$ignore_columns => '{x}'$$, upd('t', '{"id":1,"v":"a","x":1}', '{"id":1,"v":"a","x":2}'));
SELECT trial('t', $$unknown_columns => 'ignore'$$, upd('t', '{"id":1,"x":1}', '{"id":1,"x":2}'));
SELECT trial('t', $$local_columns => '{v}'$$, upd('t', :'same', '{"id":1,"v":"b"}'));
SELECT trial('t', '', upd('t', :'same', '{"id":"1","v":"\u0061"}'));
-- These are not: a new key, and a new image that merely equals the local row.
SELECT trial('t', '', upd('t', '{"id":1}', '{"id":2}'));
SELECT trial('t', '', upd('t', '{"id":1}', :'same'));

-- A skipped no-op meets no conflict; an applied one does.
SELECT trials('t', 'noop_update', '{skip,apply}', upd('t', '{"id":1,"v":"z"}', '{"id":1,"v":"z"}'));
SELECT trials('t', 'noop_update', '{skip,apply}', upd('t', '{"id":2,"v":"z"}', '{"id":2,"v":"z"}'));
-- Where missing rows are inserted, it still looks for its row.
SELECT trials('t', 'update_missing', '{insert,insert_partial,skip}', upd('t', '{"id":2,"v":"z"}', '{"id":2,"v":"z"}'));
SELECT trial('t', 'handle_collisions => true', upd('t', NULL, '{"id":2}'));
SELECT trial('t', 'handle_collisions => true', upd('t', '{"id":1,"v":"z"}', '{"id":1,"v":"z"}'));

-- skip writes nothing; apply writes, and fires triggers.  Both count among the updates.
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'fired'; RETURN NULL; END $$;
CREATE TRIGGER announce AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION announce();
ALTER TABLE t ENABLE ALWAYS TRIGGER announce;
SELECT FROM repl_create_stream('skips');
SELECT FROM repl_create_stream('applies', noop_update => 'apply');
SELECT ctid AS before FROM t \gset
SELECT apply(upd('t', :'same', :'same'), 'skips');
SELECT ctid = :'before' FROM t;
SELECT apply(upd('t', :'same', :'same'), 'applies');
SELECT ctid = :'before' FROM t;
SELECT stream, updates, noops FROM repl_stat_tables ORDER BY 1;
\i sql/common/teardown.psql
