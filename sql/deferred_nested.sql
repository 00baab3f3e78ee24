-- What a cascade, a trigger or a view defers also waits for the end of the source transaction.
\i sql/common/setup.psql
CREATE ROLE regress_owner;
CREATE ROLE regress_other;
GRANT CREATE ON SCHEMA app TO regress_owner;
SELECT FROM repl_create_stream('s', fire_triggers => 'all', on_truncate => 'apply');
CREATE FUNCTION attempt(changes text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  report text;
BEGIN
  report := brief(apply(changes, 's'));
  SET CONSTRAINTS ALL IMMEDIATE;
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN report;
END $$;

SET ROLE regress_owner;
CREATE TABLE shop (id int PRIMARY KEY);
CREATE TABLE shelf (id int PRIMARY KEY, shop int UNIQUE REFERENCES shop ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE item (id int PRIMARY KEY, shelf int REFERENCES shelf INITIALLY DEFERRED, shop int REFERENCES shelf (shop) DEFERRABLE);
INSERT INTO shop VALUES (1), (2);
INSERT INTO shelf VALUES (1, 1), (2, 2);
INSERT INTO item VALUES (1, 1, 1);
RESET ROLE;

-- The key may be broken within the transaction, but not at its end.
SELECT del('shop', '{"id":1}') AS close, upd('shop', '{"id":1}', '{"id":7}') AS renumber \gset
SELECT attempt(txn('1', del('shop', '{"id":2}')));
SELECT attempt(txn('1', :'close' || del('item', '{"id":1}')));
SELECT attempt(txn('1', :'close') || txn('2', del('item', '{"id":1}')));
SELECT attempt(txn('1', :'renumber' || upd('item', NULL, '{"id":1,"shop":7}')));
SELECT attempt(txn('1', :'renumber'));

-- A TRUNCATE of another table brings no check forward, and one of the rows in question ends it.
CREATE TABLE other (id int);
SELECT attempt(txn('1', ins('item', '{"id":2,"shelf":3}') || trunc_of('other') || ins('shelf', '{"id":3}')));
SELECT attempt(txn('1', ins('item', '{"id":2,"shelf":3}') || trunc_of('other')));
SELECT attempt(txn('1', ins('item', '{"id":2,"shelf":1}') || :'close' || trunc_of('item')));
SELECT attempt(txn('1', del('shop', '{"id":2}')) || txn('2', trunc_of('shelf') || trunc_of('item')));

-- A failure can be queued.
BEGIN;
SELECT FROM repl_alter_stream('s', on_error => 'queue');
SELECT apply(txn('1', :'close') || txn('2', del('shop', '{"id":2}')), 's');
SELECT contents('shelf'), relation FROM repl_failed;
ROLLBACK;

-- A constraint trigger fires once, if its columns and WHEN clause say so, and not as the caller.
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE '% % % as %', TG_NAME, TG_OP, coalesce(NEW, OLD), current_user;
  RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER gone AFTER DELETE ON shelf INITIALLY DEFERRED FOR EACH ROW WHEN (OLD.id = 2) EXECUTE FUNCTION announce();
CREATE CONSTRAINT TRIGGER moved AFTER UPDATE OF shop ON shelf INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION announce();
CREATE CONSTRAINT TRIGGER renamed AFTER UPDATE OF id ON shelf INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION announce();
SELECT attempt(txn('1', upd('shop', '{"id":2}', '{"id":8}') || del('shop', '{"id":8}') || :'close' || del('item', '{"id":1}')));

-- The writes of triggers, deferred ones too.
CREATE TABLE orders (command text);
CREATE TABLE late_orders (command text);
CREATE FUNCTION obey() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE NEW.command; RETURN NULL; END $$;
CREATE TRIGGER obey AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION obey();
CREATE CONSTRAINT TRIGGER obey AFTER INSERT ON late_orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION obey();
CREATE TABLE sale (shop int REFERENCES shop INITIALLY DEFERRED) PARTITION BY LIST (shop);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES IN (1);
CREATE TABLE sale_rest PARTITION OF sale DEFAULT;
CREATE TABLE seat (n int UNIQUE INITIALLY DEFERRED, span int4range, EXCLUDE USING gist (span WITH &&) WHERE (n > 0) INITIALLY DEFERRED);
INSERT INTO seat VALUES (1, '[1,5)');
ALTER TABLE orders OWNER TO regress_other;
ALTER TABLE late_orders OWNER TO regress_other;
GRANT ALL ON item, shelf, sale, seat TO regress_other;
CREATE FUNCTION ordering(command text, tab text DEFAULT 'orders') RETURNS text
RETURN ins(tab, json_build_object('command', command)::text);

SELECT command, attempt(txn('1', ordering(command))), attempt(txn('1', ordering(command, 'late_orders'))),
       attempt(txn('1', ordering(command) || remedy))
FROM (VALUES ('INSERT INTO item VALUES (2, 3)', ins('shelf', '{"id":3}')),
             ('INSERT INTO sale VALUES (1), (3)', ins('shop', '{"id":3}')),
             ('WITH s AS (INSERT INTO sale VALUES (3)) SELECT', ins('shop', '{"id":3}')),
             ('INSERT INTO seat VALUES (1)', ordering('DELETE FROM seat WHERE span IS NULL')),
             ('INSERT INTO seat VALUES (2, ''[2,3)'')', ordering('UPDATE seat SET n = 0 WHERE n = 2'))) v (command, remedy);

-- A trigger's write passes on no more rights than it had, and leaves no event if it is undone.
SELECT attempt(txn('1', ordering('UPDATE shelf SET shop = NULL WHERE id = 2')));
SELECT attempt(txn('1', ordering('DO $$ BEGIN DELETE FROM shelf WHERE id = 2; RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END $$')));
-- Its exception handler still hears of a key that is initially immediate.
SELECT attempt(txn('1', ordering('DO $$ BEGIN INSERT INTO item VALUES (2, 1, 9); EXCEPTION WHEN foreign_key_violation THEN END $$')));

-- Through a view.
CREATE VIEW items AS SELECT id, shelf FROM item;
ALTER VIEW items OWNER TO regress_owner;
SELECT attempt(txn('1', ins('items', '{"id":2,"shelf":3}') || remedy)) FROM unnest(ARRAY['', ins('shelf', '{"id":3}')]) remedy;

-- A deferrable unique constraint holds behind a view or a trigger under the replica role too.
CREATE VIEW seats AS SELECT n FROM seat;
BEGIN;
SELECT FROM repl_alter_stream('s', fire_triggers => 'replica');
ALTER TABLE orders ENABLE ALWAYS TRIGGER obey;
SELECT attempt(txn('1', change)), attempt(txn('1', change || del('seat', '{"n":1,"span":null}')))
FROM unnest(ARRAY[ins('seats', '{"n":1}'), ordering('INSERT INTO seat VALUES (1)')]) change;
ROLLBACK;

-- One statement may write rows in any order, so even a key that is not deferrable waits.
CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff);
INSERT INTO staff VALUES (1, NULL), (2, 1);
SELECT attempt(txn('1', first || second)) AS together, attempt(txn('1', first) || txn('2', second)) AS apart
FROM (VALUES (del('staff', '{"id":1}'), del('staff', '{"id":2}')),
             (ins('staff', '{"id":4,"boss":3}'), ins('staff', '{"id":3}')),
             (upd('staff', '{"id":1}', '{"id":5}'), upd('staff', NULL, '{"id":2,"boss":5}'))) v (first, second);

-- The caller's own deferred checks are left for its commit.
BEGIN;
INSERT INTO sale VALUES (9);
SELECT apply(txn('1', del('shop', '{"id":2}')), 's');
COMMIT;

SET client_min_messages = warning;
DROP OWNED BY regress_other, regress_owner CASCADE;
DROP ROLE regress_owner, regress_other;
\i sql/common/teardown.psql
