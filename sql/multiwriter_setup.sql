\i sql/common/setup.psql
-- Naming the site, and turning tables into multiwriter tables and back.
CREATE FUNCTION shape(tab regclass) RETURNS text LANGUAGE sql AS $$
  SELECT format('identity %s | %s | %s', relreplident,
    (SELECT string_agg(attname || CASE WHEN attnotnull THEN '!' ELSE '' END, ' ' ORDER BY attnum)
     FROM pg_attribute WHERE attrelid = tab AND attnum > 0 AND NOT attisdropped),
    (SELECT coalesce(string_agg(tgname || ':' || tgenabled::text, ' ' ORDER BY tgname), 'no triggers')
     FROM pg_trigger WHERE tgrelid = tab))
  FROM pg_class WHERE oid = tab
$$;
CREATE TABLE stock (id int PRIMARY KEY, name text, quantity int, price numeric NOT NULL);
INSERT INTO stock VALUES (1, 'nut', 10, 1);

-- The site comes first.  Its name is folded to lower case, and never comes back.
SELECT repl_site();
SELECT run($$SELECT repl_enable_multiwriter('stock')$$);
SELECT run(format('SELECT repl_set_site(%L)', name)) FROM unnest(ARRAY['', 'new york', repeat('x', 33), NULL]) name;
SELECT repl_set_site('Bonn');
SELECT repl_set_site('BONN');
SELECT repl_site();
SELECT repl_set_site('berlin');
SELECT run($$SELECT repl_set_site('bonn')$$);
BEGIN;
SELECT repl_set_site('undone');
ROLLBACK;
SELECT repl_site();

-- Enabling rewrites nothing.  Doing it again changes the delta columns, if it names any.
SELECT pg_relation_filenode('stock') AS file \gset
SELECT repl_enable_multiwriter('stock', delta_columns => '{Quantity,quantity}');
SELECT shape('stock'), pg_relation_filenode('stock') = :file, contents('stock');
SELECT repl_enable_multiwriter('stock', '{quantity,price}');
SELECT repl_enable_multiwriter('stock');
SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = 'stock'::regclass ORDER BY tgname;
SELECT run('TRUNCATE stock');
SELECT count(*) FROM repl_check();

-- Disabling restores the table, and drops its tombstones.
DELETE FROM stock;
SELECT relation, key, version FROM repl_tombstones;
SELECT repl_disable_multiwriter('stock');
SELECT shape('stock'), (SELECT count(*) FROM replapply.tombstone);
SELECT run($$SELECT repl_disable_multiwriter('stock')$$);
CREATE TABLE coded (code text NOT NULL CONSTRAINT by_code UNIQUE, n int);
ALTER TABLE coded REPLICA IDENTITY USING INDEX by_code;
SELECT repl_enable_multiwriter('coded');
SELECT repl_disable_multiwriter('coded');
SELECT shape('coded');

-- So does dropping the table.
SELECT repl_enable_multiwriter('coded');
INSERT INTO coded VALUES ('a');
DELETE FROM coded;
DROP TABLE coded;
SELECT count(*) FROM replapply.tombstone;

-- What cannot converge is refused, and the table stays as it was.
CREATE TABLE keyless (n int);
CREATE TABLE deferring (id int PRIMARY KEY DEFERRABLE);
CREATE TABLE computed (n int, id int GENERATED ALWAYS AS (n) STORED PRIMARY KEY);
CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
CREATE VIEW viewed AS TABLE stock;
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
CREATE TABLE namesake (id int PRIMARY KEY, repl_version int);
CREATE TABLE textual (id int PRIMARY KEY, repl_version text);
INSERT INTO textual VALUES (1, 'v2');
SELECT run(format('SELECT repl_enable_multiwriter(%L)', name))
FROM unnest('{keyless,deferring,computed,unlogged,viewed,parent,child,namesake,textual,pg_class,NULL}'::text[]) name;
CREATE TABLE typed (id int PRIMARY KEY, f float8, t text, n int, g int GENERATED ALWAYS AS (n) STORED);
INSERT INTO typed VALUES (1);
SELECT run(format('SELECT repl_enable_multiwriter(%L, ARRAY[%L])', 'typed', name))
FROM unnest('{f,t,id,g,n,nope,NULL}'::text[]) name;
SELECT shape('typed');
DROP VIEW viewed;

-- DDL that breaks the set-up stops writes, until it is undone or mended.
SET client_min_messages = warning;
SELECT repl_enable_multiwriter('stock', '{quantity}');
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION after_ddl(ddl text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  report text;
BEGIN
  EXECUTE ddl;
  report := concat_ws(E'\n', run('INSERT INTO stock VALUES (1, NULL, 1, 1) RETURNING price'),
                      (SELECT string_agg(severity || ': ' || problem, E'\n') FROM repl_check()));
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN report;
END $$;
SELECT after_ddl('ALTER TABLE stock REPLICA IDENTITY DEFAULT');
SELECT after_ddl('ALTER TABLE stock SET UNLOGGED');
SELECT after_ddl('ALTER TABLE stock RENAME quantity TO amount'); -- harmless
SELECT after_ddl('ALTER TABLE stock ALTER quantity TYPE real');
SELECT after_ddl('ALTER TABLE stock RENAME repl_version TO other');
SELECT after_ddl('DROP TRIGGER "~repl_version_truncate" ON stock');
SELECT after_ddl('CREATE TRIGGER "~~late" BEFORE INSERT ON stock FOR EACH ROW EXECUTE FUNCTION keep()');
SELECT after_ddl($$ALTER TABLE stock REPLICA IDENTITY DEFAULT, DISABLE TRIGGER ALL;
                   SELECT repl_enable_multiwriter('stock')$$);

-- Lost versions and a changed key cannot be mended, so such DDL is refused where it can be.
SELECT brief(run(ddl)) FROM unnest(ARRAY['ALTER TABLE stock DROP repl_version', 'ALTER TABLE stock DROP id',
  'ALTER TABLE stock ALTER repl_version TYPE varchar', 'ALTER TABLE stock ALTER id TYPE bigint']) ddl;
SELECT run($$ALTER TABLE stock DROP repl_version CASCADE; SELECT repl_enable_multiwriter('stock')$$);
SELECT run($$ALTER TABLE stock DROP CONSTRAINT stock_pkey, ADD PRIMARY KEY (price); SELECT repl_enable_multiwriter('stock')$$);
SELECT brief(run($$INSERT INTO stock VALUES (1, NULL, 1, 1); DELETE FROM stock; DROP TRIGGER "~repl_version_key" ON stock;
                   SELECT repl_enable_multiwriter('stock')$$));
SELECT run('CREATE TABLE heir () INHERITS (stock)');
SELECT brief(run('CREATE TABLE heir (LIKE stock); ALTER TABLE heir INHERIT stock'));

-- Other DDL passes, or is left to repl_check.
SELECT after_ddl('ALTER TABLE stock RENAME id TO number');
SELECT after_ddl('ALTER TABLE stock DISABLE TRIGGER "~repl_version"');
SELECT after_ddl('ALTER TABLE stock DROP CONSTRAINT stock_pkey');
SELECT after_ddl('ALTER TABLE stock ADD UNIQUE (name)');
SELECT after_ddl('CREATE TRIGGER audit AFTER INSERT ON stock FOR EACH ROW EXECUTE FUNCTION keep();
                  ALTER TABLE stock ENABLE REPLICA TRIGGER audit');
SELECT after_ddl('CREATE TRIGGER judge BEFORE UPDATE ON stock FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION keep()');

-- Options that would keep the sites apart.
SELECT run(format('SELECT repl_set_table(%L, %s)', 'stock', option))
FROM unnest(ARRAY[$$filter => 'id > 0'$$, $$column_map => '{"name": "upper(name)"}'$$, $$key_columns => '{name}'$$,
                  $$local_columns => '{repl_version}'$$, $$ignore_columns => '{quantity}'$$,
                  $$delta_columns => '{price}'$$, $$delta_columns => '{quantity}', key_columns => '{id}'$$]) option;
SELECT repl_create_stream('firing', fire_triggers => 'all');
SELECT apply(ins('stock', '{"id": 1}'), 'firing');
SELECT severity, left(problem, 50) FROM repl_check('firing');
SELECT repl_drop_stream('firing');
SELECT brief(apply(trunc_of('stock')));

-- Each partition is set up, whenever it comes.
CREATE TABLE sales (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES FROM (0) TO (10);
SELECT repl_enable_multiwriter('sales', '{n}');
CREATE TABLE sales_2 PARTITION OF sales FOR VALUES FROM (10) TO (20);
CREATE TABLE sales_3 (repl_version text, n int NOT NULL, id int NOT NULL) PARTITION BY HASH (id);
CREATE TABLE sales_3a PARTITION OF sales_3 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO sales_3 VALUES (NULL, 0, 25);
SELECT run('ALTER TABLE sales ATTACH PARTITION sales_3 FOR VALUES FROM (20) TO (30)');
DELETE FROM sales_3;
ALTER TABLE sales ATTACH PARTITION sales_3 FOR VALUES FROM (20) TO (30);
SELECT relid, shape(relid) FROM pg_partition_tree('sales') ORDER BY relid::text;
SELECT run('CREATE UNLOGGED TABLE sales_4 PARTITION OF sales DEFAULT');
SELECT run($$SELECT repl_enable_multiwriter('sales_1')$$);
SELECT run($$SELECT repl_refresh('sales_1', 'sales_2')$$);

-- Rows cannot leave with one.
INSERT INTO sales VALUES (1, 1), (25, 1);
SELECT brief(run('TRUNCATE sales_1'));
SELECT run('ALTER TABLE sales DETACH PARTITION sales_3');
SELECT run('DROP TABLE sales_1');
ALTER TABLE sales DETACH PARTITION sales_2 CONCURRENTLY;
ALTER TABLE sales DETACH PARTITION sales_2;
SELECT shape('sales_2');
DELETE FROM sales_1;
DROP TABLE sales_1;
SELECT relation, key FROM repl_tombstones;
CREATE TABLE above (LIKE stock) PARTITION BY LIST (id);
SELECT run('ALTER TABLE above ATTACH PARTITION stock DEFAULT');
BEGIN;
DROP TABLE sales_3a, sales;
ROLLBACK;
SELECT repl_disable_multiwriter('sales');
SELECT relid, shape(relid) FROM pg_partition_tree('sales') ORDER BY relid::text;

-- An owner enables, purges and reads; a writer needs no right to the version; a stranger can do nothing.
CREATE ROLE regress_mw_owner;
CREATE ROLE regress_mw_writer;
GRANT CREATE ON SCHEMA app TO regress_mw_owner;
SET ROLE regress_mw_owner;
SELECT run($$SELECT repl_set_site('mine')$$);
SELECT run($$SELECT repl_enable_multiwriter('stock')$$), run($$SELECT repl_disable_multiwriter('stock')$$);
CREATE TABLE owned (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
SELECT repl_enable_multiwriter('owned');
CREATE TABLE owned_1 PARTITION OF owned FOR VALUES WITH (MODULUS 1, REMAINDER 0);
GRANT INSERT (id), UPDATE (n), DELETE ON owned TO regress_mw_writer;
SET ROLE regress_mw_writer;
INSERT INTO owned (id) VALUES (1);
UPDATE owned SET n = 1;
DELETE FROM owned;
SELECT count(*), repl_purge('0') FROM repl_tombstones;
SELECT run('DROP TABLE owned_1');
SET ROLE regress_mw_owner;
SELECT relation, key FROM repl_tombstones;
SELECT repl_purge('0');
SELECT repl_disable_multiwriter('owned');
RESET ROLE;
DROP OWNED BY regress_mw_owner, regress_mw_writer;
DROP ROLE regress_mw_owner, regress_mw_writer;
DELETE FROM replapply.site;
\i sql/common/teardown.psql
