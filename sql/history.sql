\i sql/common/setup.psql
\i sql/common/history.psql
-- repl_keep_history() and repl_as_of().
CREATE TABLE item (id int PRIMARY KEY, name varchar(5) NOT NULL, body text, twice int GENERATED ALWAYS AS (id * 2) STORED);
INSERT INTO item VALUES (1, 'a'), (2, 'b');
SELECT run('SELECT repl_as_of(NULL::item, now())');
SELECT repl_keep_history('item');
SELECT columns('item_history');
SELECT history_table FROM repl_tables WHERE relation = 'item'::regclass;

-- Every change adds a row, though they would fold.  A key update ends the old key.
SELECT repl_create_stream('s');
SELECT on_day(1, ins('item', '{"id": 3, "name": "c"}') || upd('item', NULL, '{"id": 3, "name": "d"}') || upd('item', NULL, '{"id": 3, "name": "e"}')) ||
       on_day(2, del('item', '{"id": 1}') || upd('item', '{"id": 2}', '{"id": 4, "name": "b"}')) ||
       on_day(3, trunc_of('item') || ins('item', '{"id": 5, "name": "f"}') || del('item', '{"id": 5}') || ins('item', '{"id": 1, "name": "g"}')) AS batch \gset
SELECT apply(:'batch'::text, 's');
SELECT id, name, twice, repl_op, repl_stream, repl_position, repl_transaction, repl_committed_at::date FROM item_history ORDER BY repl_order;
SELECT day, as_of('item', day) FROM generate_series(0, 4) day;
SELECT undated(run($$SELECT repl_as_of(NULL::item, '2020-01-01')$$));

-- What is delivered again adds nothing, and neither does what is skipped, changes nothing or fails.
SELECT apply(:'batch'::text, 's');
SELECT apply(ins('item', '{"id": 1, "name": "g"}') || del('item', '{"id": 9}'), arguments => 'handle_collisions => true');
SELECT apply(upd('item', '{"id": 1, "name": "g"}', '{"id": 1, "name": "g"}'));
SELECT repl_alter_stream('s', on_error => 'queue');
SELECT apply(on_day(4, ins('item', '{"id": 6, "name": "h"}') || ins('item', '{"id": 7, "name": "too long"}')), 's');
SELECT count(*) FROM item_history;

-- A retry adds its rows with the time at which they committed.
ALTER TABLE item ALTER name TYPE text;
SELECT outcome FROM repl_retry('s');
SELECT as_of('item', 3), as_of('item', 4);

-- A row is whole, with a large value that the change left out.  Without a commit time, that of apply counts.
CREATE TABLE doc (id int PRIMARY KEY, n int, body text);
ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
INSERT INTO doc VALUES (1, 0, repeat('x', 50000));
SELECT repl_keep_history('doc');
SELECT clock_timestamp() AS before \gset
SELECT apply(upd('doc', NULL, '{"id": 1, "n": 1}'));
SELECT clock_timestamp() AS between \gset
SELECT apply(del('doc', '{"id": 1}'));
VACUUM doc;
SELECT repl_op, n, length(body), body ~ '^x+$' FROM doc_history ORDER BY repl_order;
SELECT (SELECT n FROM repl_as_of(NULL::doc, :'before')), (SELECT n FROM repl_as_of(NULL::doc, :'between')),
       (SELECT count(*) FROM repl_as_of(NULL::doc, clock_timestamp()));

-- It has what was written, after triggers, deltas and soft deletes.
CREATE TABLE stock (id int PRIMARY KEY, n int, label text, gone boolean);
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.label := upper(NEW.label); RETURN NEW; END $$;
CREATE TRIGGER shout BEFORE INSERT OR UPDATE ON stock FOR EACH ROW EXECUTE FUNCTION shout();
INSERT INTO stock VALUES (1, 100, 'a', false), (2, 0, 'b', true);
ALTER TABLE stock ENABLE ALWAYS TRIGGER shout;
SELECT repl_set_table('stock', delta_columns => '{n}', deleted_column => 'gone');
SELECT repl_keep_history('stock');
SELECT apply(upd('stock', '{"id": 1, "n": 10}', '{"id": 1, "n": 7, "label": "c"}') || del('stock', '{"id": 1}') ||
             ins('stock', '{"id": 2, "n": 5, "label": "d"}') || ins('stock', '{"id": 3, "n": 6, "label": "e"}'));
SELECT repl_op, id, n, label, gone FROM stock_history ORDER BY repl_order;

-- A history that was ended has a gap until it is begun again.
SELECT clock_timestamp() AS kept \gset
SELECT repl_reset_table('stock', options => '{history_table}');
SELECT apply(del('stock', '{"id": 2}'));
SELECT clock_timestamp() AS gap \gset
SELECT run($$SELECT repl_keep_history('stock')$$);
SELECT repl_set_table('stock', history_table => 'stock_history');
SELECT (SELECT array_agg(id) FROM repl_as_of(NULL::stock, :'kept')), (SELECT array_agg(id) FROM repl_as_of(NULL::stock, clock_timestamp()));
SELECT undated(run(format('SELECT repl_as_of(NULL::stock, %L)', :'gap')));

-- A local write is not a change.  Another call takes in the rows as they are.
DELETE FROM stock WHERE id = 3;
SELECT count(*) FROM repl_as_of(NULL::stock, clock_timestamp());
SELECT repl_keep_history('stock');
SELECT count(*) FROM repl_as_of(NULL::stock, clock_timestamp());

-- The rows of one event have one time, so that no time shows a part of it.
CREATE TABLE many (id int PRIMARY KEY, gone boolean);
INSERT INTO many SELECT i, i > 90 FROM generate_series(1, 100) i;
SELECT repl_keep_history('many');
SELECT apply(upd('many', '{"id": 1}', '{"id": 0}'));
BEGIN;
SELECT apply(trunc_of('many'));
SELECT array_agg(DISTINCT repl_op), count(*) FROM many_history GROUP BY repl_applied_at ORDER BY repl_applied_at;
ROLLBACK;

-- All streams must agree on which rows exist.
SELECT run($$SELECT repl_set_table('many', stream => 's', deleted_column => 'gone')$$);
SELECT repl_set_table('many', deleted_column => 'gone');
SELECT count(*) FROM repl_as_of(NULL::many, clock_timestamp());
SELECT repl_reset_table('many', options => '{deleted_column}');
SELECT count(*) FROM repl_as_of(NULL::many, clock_timestamp());

-- What can't work is refused.
CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY);
CREATE TABLE bag (name text);
CREATE TABLE swapped (id int PRIMARY KEY DEFERRABLE);
CREATE TABLE clash (id int PRIMARY KEY, repl_op text);
CREATE VIEW items AS TABLE item;
SELECT run(format('SELECT repl_keep_history(%L)', tab)) FROM unnest('{fleeting,bag,swapped,clash,items,item_history,NULL}'::text[]) tab;
CREATE TABLE plain (id int PRIMARY KEY);
SELECT run(format('SELECT repl_set_table(%L, history_table => %L)', 'plain', tab)) FROM unnest('{plain,bag,item_history,items}'::text[]) tab;
SELECT run($$SELECT repl_set_table('item', stream => 's', history_table => 'item_history')$$);
SELECT run('SELECT repl_as_of(1, now())');
SELECT run('SELECT repl_as_of(NULL::item, NULL)');

-- Whoever may write the table adds to its history, but reading that takes a grant.
CREATE ROLE regress_replapply_writer;
SELECT repl_create_stream('theirs', owner => 'regress_replapply_writer', fire_triggers => 'all');
BEGIN;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC, regress_replapply_writer;
SELECT has_table_privilege('regress_replapply_writer', repl_keep_history('plain'), 'SELECT');
ROLLBACK;
GRANT ALL ON doc, plain TO regress_replapply_writer;
SET ROLE regress_replapply_writer;
SELECT apply(ins('doc', '{"id": 2}'), 'theirs');
SELECT run('SELECT repl_as_of(NULL::doc, now())');
SELECT run($$SELECT repl_keep_history('plain')$$);
RESET ROLE;
SELECT repl_op, repl_stream FROM doc_history WHERE id = 2;
\i sql/common/teardown.psql
DROP ROLE regress_replapply_writer;
