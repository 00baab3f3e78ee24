-- Tables with no key: the whole row finds exactly one row.
\i sql/common/setup.psql
CREATE TABLE t (a int, b text);
INSERT INTO t VALUES (1, 'x'), (1, 'x'), (1, NULL), (NULL, NULL);

-- One of two twins changes; a third delete finds none.
SELECT trial('t', '', upd('t', '{"a":1,"b":"x"}', '{"a":2,"b":"x"}'));
SELECT trial('t', '', repeat(del('t', '{"a":1,"b":"x"}'), n)) FROM generate_series(1, 3) n;
-- NULL matches NULL, and nothing else.
SELECT trial('t', '', upd('t', '{"a":1,"b":null}', '{"a":2,"b":null}') || del('t', '{"a":null,"b":null}'));
-- An insert never collides.
SELECT trial('t', 'handle_collisions => true', ins('t', '{"a":1,"b":"x"}'));
-- A row that differs is a missing row.
SELECT trial('t', 'handle_collisions => true', upd('t', '{"a":1,"b":"y"}', '{"a":3,"b":"y"}') || del('t', '{"a":9,"b":"x"}'));
-- Rows written earlier in the call are found.
SELECT trial('t', '', ins('t', '{"a":5,"b":"p"}') || upd('t', '{"a":5,"b":"p"}', '{"a":6,"b":"p"}') ||
                      upd('t', '{"a":6,"b":"p"}', '{"a":5,"b":"p"}') || del('t', '{"a":5,"b":"p"}'));
-- Part of a row, or no old image, identifies nothing.
SELECT apply(del('t', '{"a":1}'));
SELECT brief(apply(upd('t', NULL, '{"a":1,"b":"z"}'))), brief(apply(del('t', '{}')));

-- Values that = takes for equal are told apart, and types with no = work.
CREATE TABLE alike (n numeric, f float8, i interval, j json, p point);
INSERT INTO alike VALUES (1.00, 0, '1 day', '[1]', '(0,1)'), (1.0, '-0', '1 day', '[1]', '(0,1)'),
                         (1.0, 0, '24 hours', '[1]', '(0,1)'), (1.0, 0, '1 day', '[1]', '(0,1)');
SELECT apply(del('alike', '{"n":1.0,"f":0,"i":"1 day","j":[1],"p":"(0,1)"}'));
SELECT * FROM alike;

-- Stored values are compared whatever their compression, and a column added later has its default.
CREATE TABLE big (body text);
INSERT INTO big VALUES (repeat('q', 100000));
ALTER TABLE big ADD n int DEFAULT 7;
SELECT apply(del('big', json_build_object('body', repeat('q', 100000), 'n', 7)::text));

-- A large batch, with many twins.
CREATE TABLE many AS SELECT g % 100 AS a FROM generate_series(1, 1000) g;
SELECT apply(string_agg(upd('many', format('{"a":%s}', a), format('{"a":%s}', a + 1)), '')) FROM many;
SELECT min(a), max(a), sum(a), count(*) FROM many;
\i sql/common/teardown.psql
