-- TRUNCATE and on_truncate.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);

-- It takes effect at its place in the call.
SELECT trial('t', '', ins('t', '{"id":2}') || trunc_of('t') || ins('t', '{"id":1}') || ins('t', '{"id":3}'));
SELECT trials('t', 'on_truncate', '{apply,skip,error}', trunc_of('t'));

-- Consecutive ones go together, so a foreign key is no obstacle.  None cascades.
CREATE TABLE child (id int REFERENCES t);
INSERT INTO child VALUES (1);
SELECT apply(trunc_of('t'));
SELECT trial('child', '', txn('null', trunc_of('t') || trunc_of('child')));
-- An empty table is no obstacle either, whoever else refers to it.
DELETE FROM child;
SELECT trial('t', '', trunc_of('t'));
DROP TABLE child;

-- A source may name only the leaves of partitioned tables, on both sides of a key.
CREATE TABLE up (id int PRIMARY KEY, boss int REFERENCES up) PARTITION BY LIST (id);
CREATE TABLE up_1 PARTITION OF up FOR VALUES IN (1);
CREATE TABLE up_2 PARTITION OF up FOR VALUES IN (2);
CREATE TABLE down (id int REFERENCES up) PARTITION BY LIST (id);
CREATE TABLE down_1 PARTITION OF down FOR VALUES IN (1);
CREATE TABLE down_rest PARTITION OF down DEFAULT PARTITION BY LIST (id);
CREATE TABLE down_2 PARTITION OF down_rest DEFAULT;
CREATE TABLE no_leaves (id int REFERENCES up) PARTITION BY LIST (id);
INSERT INTO up VALUES (1, 2), (2, 1);
INSERT INTO down VALUES (1), (2);
SELECT tables, trial('up', '', (SELECT string_agg(trunc_of(tab), '') FROM unnest(tables::text[]) tab))
FROM unnest(ARRAY['{up_1,up_2,down_1,down_2}', '{up,down_1,down_rest}', '{up_2,down,up_1}',
                  '{up_1,up_2,down_1}', '{up_1,down}', '{up}']) tables;

-- Each table's triggers run as its own owner.  Indexes, TOAST and sequences start afresh.
CREATE ROLE regress_a;
CREATE ROLE regress_b;
CREATE TABLE a (id serial PRIMARY KEY, body text);
CREATE TABLE b (id int GENERATED ALWAYS AS IDENTITY REFERENCES a);
ALTER TABLE a OWNER TO regress_a, ALTER body SET STORAGE EXTERNAL;
ALTER TABLE b OWNER TO regress_b;
INSERT INTO a (body) VALUES (repeat('x', 10000));
INSERT INTO b DEFAULT VALUES;
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  rows int;
BEGIN
  EXECUTE format('SELECT count(*) FROM %I', TG_TABLE_NAME) INTO rows;
  RAISE NOTICE '% %: % rows, as %', TG_WHEN, TG_TABLE_NAME, rows, current_user;
  RETURN NULL;
END $$;
CREATE TRIGGER before BEFORE TRUNCATE ON a EXECUTE FUNCTION announce();
CREATE TRIGGER ordinary AFTER TRUNCATE ON a EXECUTE FUNCTION announce();
CREATE TRIGGER after AFTER TRUNCATE ON b EXECUTE FUNCTION announce();
ALTER TABLE a ENABLE ALWAYS TRIGGER before;
ALTER TABLE b ENABLE REPLICA TRIGGER after;
SELECT apply(replace(trunc_of('b') || trunc_of('a'), '}', ',"restart_identity":true}') || ins('a', '{"id":1}'));
SELECT contents('a'), contents('b'), nextval('a_id_seq'), nextval('b_id_seq'), pg_relation_size(reltoastrelid)
FROM pg_class WHERE oid = 'a'::regclass;
DROP TABLE b, a;
DROP ROLE regress_a, regress_b;

-- Once two named streams write a table, neither may empty it unasked.
SELECT FROM repl_create_stream('east');
SELECT FROM repl_create_stream('west');
SELECT apply(trunc_of('t') || ins('t', '{"id":1}'), 'east');
SELECT apply(ins('t', '{"id":2}'), 'west');
SELECT apply(trunc_of('t'), 'east');
SELECT contents('t');
SELECT FROM repl_set_table('t', stream => 'east', on_truncate => 'apply');
SELECT brief(apply(trunc_of('t'), 'west')), apply(trunc_of('t'), 'east');
SELECT contents('t');
\i sql/common/teardown.psql
