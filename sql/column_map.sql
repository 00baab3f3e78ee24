-- Columns computed from the source's.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, name text, cents int, active boolean, seen timestamptz);
SELECT FROM repl_set_table('t', column_map => $${"name": "first || ' ' || last", "cents": "price * 100", "active": "active::text = 'J'"}$$);
SELECT apply(ins('t', '{"id":1,"FIRST":"Ada","last":"King","price":12.34,"active":"J"}')), contents('t');
-- The old image is mapped too, so it can be compared.
SELECT apply(upd('t', '{"id":1,"price":12.34}', '{"price":1}')), contents('t');
SELECT brief(apply(upd('t', '{"id":1,"price":12.34}', '{"price":2}')));
-- Some of a column's inputs are not enough, unless the old image has the rest.
SELECT apply(upd('t', '{"id":1}', '{"last":"Byron"}'));
SELECT apply(upd('t', '{"id":1,"first":"Ada","last":"King"}', '{"last":"Byron"}')), contents('t');
SELECT brief(apply(ins('t', '{"id":2}'))), brief(apply(upd('t', '{"id":1}', '{"other":1}')));
-- What changes by itself is not compared.
SELECT FROM repl_set_table('t', column_map => '{"seen": "clock_timestamp()"}');
SELECT apply(upd('t', '{"id":1,"cents":100}', '{"cents":5}') || upd('t', '{"id":1,"cents":5}', '{"cents":6}'));
SELECT cents, seen IS NOT NULL FROM t;
-- It is never a difference, and is written only with a row that is written anyway.
UPDATE t SET seen = '2000-01-01';
SELECT apply(upd('t', '{"id":1,"cents":6}', '{"id":1,"cents":6}'));
SELECT count(*) FROM repl_compare('t', query => 'SELECT 1 AS id, 6 AS cents');
SELECT counts(repl_refresh('t', query => 'SELECT 1 AS id, 6 AS cents')), contents('t');
SELECT columns FROM repl_compare('t', query => 'SELECT 1 AS id, 7 AS cents');
SELECT counts(repl_refresh('t', query => 'SELECT 1 AS id, 7 AS cents'));
SELECT cents, seen > '2000-01-01' FROM t;
-- So too with no key, and where it also reads a column that is compared itself.
CREATE TABLE k (v text, note text);
SELECT FROM repl_set_table('k', column_map => '{"note": "v || clock_timestamp()"}');
SELECT apply(ins('k', '{"v":"a"}') || upd('k', '{"v":"a"}', '{"v":"b"}'));
SELECT counts(repl_refresh('k', query => $$SELECT 'b' AS v$$));
-- concat() is not immutable either, but a change to its inputs is a change.
SELECT FROM repl_set_table('t', column_map => '{"name": "concat(first, last)"}');
SELECT apply(upd('t', '{"id":1,"first":"A","last":"B"}', '{"id":1,"first":"A","last":"C"}'));
SELECT apply(upd('t', '{"id":1,"first":"A","last":"C"}', '{"id":1,"first":"A","last":"C"}'));
SELECT columns FROM repl_compare('t', query => $$SELECT 1 AS id, 'A' AS first, 'D' AS last$$);

-- A value that does not fit the type of its namesake needs a cast.
SELECT FROM repl_set_table('t', column_map => '{"cents": "cents * 100"}');
SELECT apply(ins('t', '{"id":2,"cents":12.34}'));
SELECT trial('t', $$column_map => '{"cents": "cents::numeric * 100"}'$$, upd('t', NULL, '{"id":1,"cents":12.34,"seen":null}'));

-- They are checked when set.
CREATE FUNCTION set_map(map jsonb) RETURNS text RETURN run(format($$SELECT repl_set_table('t', column_map => %L)$$, map));
SELECT set_map('{"nope": "1"}');
SELECT set_map('{"cents": "1 +"}');
SELECT set_map('{"cents": "1; DROP TABLE t"}');
SELECT set_map('{"cents": "1 FROM t"}');
SELECT set_map('{"cents": "(SELECT 1)"}');
SELECT set_map('{"cents": "sum(id)"}');
SELECT set_map('{"cents": "now()"}');
SELECT set_map('{"cents": "nope(id)"}');
SELECT set_map('{"cents": 1}');
SELECT set_map('{"cents": ""}');
SELECT set_map('{"cents": "net + tax"}');
SELECT set_map('{"cents": "qty / 2 * 2"}');

-- Several sources feed one table, told apart by a constant in its key.
CREATE TABLE merged (site text, id int, v text, PRIMARY KEY (site, id));
SELECT FROM repl_create_stream('east') a, repl_create_stream('west') b;
SELECT FROM unnest('{east,west}'::text[]) s, repl_set_table('merged', stream => s, column_map => jsonb_build_object('site', quote_literal(s)));
SELECT apply(ins('merged', '{"id":1,"v":"e"}') || ins('merged', '{"id":2,"v":"e"}'), 'east'), apply(ins('merged', '{"id":1,"v":"w"}'), 'west');
SELECT apply(upd('merged', NULL, '{"id":1,"v":"W"}'), 'west'), contents('merged');
SELECT key, difference FROM repl_compare('merged', query => $$SELECT 1 AS id, 'e' AS v$$, stream => 'east');
SELECT counts(repl_refresh('merged', query => $$SELECT 1 AS id, 'E' AS v$$, stream => 'east', force => true)), contents('merged');

-- They run as the table's owner.
CREATE ROLE regress_owner;
CREATE TABLE mine (id int PRIMARY KEY, who name);
ALTER TABLE mine OWNER TO regress_owner;
SELECT FROM repl_set_table('mine', column_map => '{"who": "current_user"}', filter => $$current_user = 'regress_owner'$$);
SELECT apply(ins('mine', '{"id":1}')), contents('mine');
\i sql/common/teardown.psql
DROP ROLE regress_owner;
