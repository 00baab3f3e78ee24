-- Delta columns become local + (new - old).
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, n int, v text, ver int);
INSERT INTO t VALUES (1, 30, 'mine', 5);
SELECT FROM repl_set_table('t', delta_columns => '{n}', version_column => 'ver');

-- A difference in them alone does not reach update_differs.
SELECT trials('t', 'update_differs', '{error,skip}', upd('t', '{"id":1,"n":10,"v":"mine"}', '{"id":1,"n":20,"v":"new"}'));
-- No difference, no conflict.
SELECT trial('t', '', upd('t', '{"id":1,"n":30}', '{"id":1,"n":20}'));
-- Both sites went from 31 to 30.
SELECT trial('t', '', upd('t', '{"id":1,"n":31}', '{"id":1,"n":30}'));
-- An update of another column, or of the key, keeps the local sum.
SELECT trial('t', '', upd('t', '{"id":1,"n":10}', '{"id":2,"n":10,"v":"new"}'));
SELECT trial('t', '', upd('t', NULL, '{"id":1,"v":"new"}'));
-- They add whichever side wins the other columns.
SELECT trials('t', 'update_differs', '{error,overwrite,skip,merge,newest,oldest}',
              upd('t', '{"id":1,"n":10,"v":"was","ver":1}', '{"id":1,"n":20,"v":"new","ver":2}'));
-- Inserts never add, and a delete compares them like any column.
SELECT trial('t', 'handle_collisions => true', ins('t', '{"id":1,"n":7,"v":"new","ver":1}') || upd('t', '{"id":2,"n":10}', '{"id":2,"n":20,"v":"new","ver":1}'));
SELECT trial('t', '', del('t', '{"id":1,"n":10}'));
-- A new value needs an old one.
SELECT apply(upd('t', '{"id":1}', '{"id":1,"n":20}'));

-- A difference with no sum is an ordinary update_differs.
SELECT trials('t', 'update_differs', '{overwrite,skip}', upd('t', '{"id":1,"n":null}', '{"id":1,"n":2}'));
-- So it is where the update withholds the column, which keeps its value.
SELECT trials('t', 'update_differs', '{error,overwrite,skip}', upd('t', '{"id":1,"n":null}', '{"id":1,"v":"new"}'));
SELECT trial('t', '', upd('t', '{"id":1,"n":10}', '{"id":1,"v":"new"}'));

-- Up to collisions_until they are assigned, since a load may hold the change.  Plain handle_collisions adds.
SELECT FROM repl_create_stream('s', collisions_until => '1');
SELECT trial('t', 'handle_collisions => true', upd('t', '{"id":1,"n":10}', '{"id":1,"n":20}'));
SELECT apply(txn('1', upd('t', '{"id":1,"n":10}', '{"id":1,"n":20}')), 's'), contents('t');
SELECT apply(txn('2', upd('t', '{"id":1,"n":10}', '{"id":1,"n":11}')), 's'), contents('t');

CREATE DOMAIN stock AS int CHECK (VALUE >= 0);
CREATE FUNCTION delta(type text, local text, old text, new text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  outcome text;
BEGIN
  EXECUTE format('CREATE TABLE d (id int PRIMARY KEY, n %s); INSERT INTO d VALUES (1, %L)', type, local);
  PERFORM repl_set_table('d', delta_columns => '{n}');
  outcome := brief(apply(upd('d', json_build_object('id', 1, 'n', old)::text, json_build_object('id', 1, 'n', new)::text)));
  outcome := outcome || ' | ' || run('SELECT coalesce(n::text, ''NULL'') FROM d');
  DROP TABLE d;
  RETURN outcome;
END $$;
-- Every type.
SELECT delta('numeric', '0.1', '1e-20', '3e-20');
SELECT delta('numeric(4,1)', '1.5', '1', '2.2');
SELECT delta('money', '1.50', '1', '3');
SELECT delta('interval', '1 month', '1 day', '3 days 01:00');
SELECT delta('float4', '1.5', '1', '3');
SELECT delta('float8', '1.5', '1', '3');
SELECT delta('stock', '5', '10', '7');
-- Only the result must fit.
SELECT delta('int2', '-32767', '-32768', '32766');
SELECT delta('int4', '2147483646', '2147483647', '-2147483647');
SELECT delta('int8', '-9223372036854775807', '-9223372036854775808', '9223372036854775806');
SELECT delta('money', '-92233720368547758.07', '-92233720368547758.08', '92233720368547758.06');
SELECT delta('interval', '-1999999999 days', '-2000000000 days', '2000000000 days');
SELECT delta('float4', '-2e38', '-3e38', '2e38');
SELECT delta('float8', '-1e308', '-1.5e308', '1e308');
SELECT type, delta(type, most, '0', '1') FROM (VALUES ('int2', '32767'), ('int4', '2147483647'), ('int8', '9223372036854775807'),
  ('numeric(2)', '99'), ('money', '92233720368547758.07')) extremes (type, most);
SELECT delta('float8', '1e308', '0', '1e308');
SELECT delta('interval', '2147483647 days', '0', '1 day');
SELECT delta('stock', '1', '10', '7');
-- Where local equals old, new is assigned: no rounding, and NULL or NaN will do.
SELECT delta('float8', '1e20', '1e20', '0.1'), delta('int', NULL, NULL, '1'), delta('int', '1', '1', NULL), delta('numeric', 'NaN', 'NaN', '1');
-- Otherwise NULL, NaN and infinity have no sum.
SELECT delta('int', NULL, '1', '2'), delta('int', '5', NULL, '2'), delta('int', '5', '1', NULL);
SELECT delta('numeric', '5', '1', 'NaN'), delta('float8', 'NaN', '1', '2'), delta('float8', '5', 'Infinity', '2');
\i sql/common/teardown.psql
