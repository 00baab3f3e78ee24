-- Values that print alike match, whatever their bytes.
\i sql/common/setup.psql

-- Fills a keyless table by SQL, and then meets its rows again as text: in a
-- compare, a refresh and a delete.
CREATE FUNCTION meet(type text, fill text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  report text;
  deletes text;
BEGIN
  EXECUTE format('CREATE TABLE t (v %s); %s', type, fill);
  deletes := (SELECT string_agg(format('{"op":"delete","table":"t","values":"text","old":{"v":%s}}',
                                       to_json(format('%s', v))), E'\n') FROM t);
  report := concat_ws(' | ', (SELECT count(*) FROM repl_compare('t', query => 'TABLE t')),
                      counts(repl_refresh('t', query => 'TABLE t')), brief(apply(deletes)));
  report := report || ' | ' || contents('t');
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN report;
END $$;

CREATE TYPE pair AS (a int[], b text);
CREATE TYPE nest AS (p pair, j json);
CREATE DOMAIN ints AS int[];
CREATE TYPE floatrange AS RANGE (subtype = float8);
CREATE TYPE pairrange AS RANGE (subtype = pair);
CREATE TABLE cases (name text, type text, fill text);
INSERT INTO cases VALUES
  ('null bitmap', 'int[]', $$INSERT INTO t VALUES ('{1,NULL}'); UPDATE t SET v[2] = 2$$),
  ('in a domain', 'ints', $$INSERT INTO t VALUES ('{1,NULL}'); UPDATE t SET v[2] = 2$$),
  ('in a composite', 'nest', $$INSERT INTO t VALUES (ROW(ROW('{1,NULL}', 'x'), '1')); UPDATE t SET v.p.a[2] = 2$$),
  ('no equality', 'json[]', $$INSERT INTO t VALUES ('{1,NULL}'); UPDATE t SET v[2] = '2'$$),
  ('added attribute', 'pair[]', $$INSERT INTO t VALUES (ARRAY[ROW('{1}', 'x')::pair]); ALTER TYPE pair ADD ATTRIBUTE c int$$),
  ('dropped attribute', 'nest', $$INSERT INTO t VALUES (ROW(ROW('{1}', 'x'), '1')); ALTER TYPE pair DROP ATTRIBUTE b$$),
  ('range', 'pairrange', $$INSERT INTO t VALUES (pairrange(ROW('{1}', 'x'), NULL)); ALTER TYPE pair ADD ATTRIBUTE c int$$),
  ('float8 NaN', 'float8', $$INSERT INTO t VALUES (-'NaN'::float8), ('NaN')$$),
  ('float4 NaN', 'float4[]', $$INSERT INTO t VALUES (ARRAY[-'NaN'::float4])$$),
  ('point', 'point', $$INSERT INTO t VALUES (point(-'NaN'::float8, 1))$$),
  ('multirange', 'floatmultirange', $$INSERT INTO t VALUES (floatmultirange(floatrange(1, -'NaN'::float8)))$$),
  ('tsquery', 'tsquery', $$INSERT INTO t VALUES ('a & (b & c)'), ('(a & b) & c')$$),
  ('xml', 'xml', $$INSERT INTO t VALUES ('<?xml version="1.0"?><a/>')$$),
  ('jsonb', 'jsonb', $$INSERT INTO t VALUES ('[1]'), ('1'), ('-1'), ('1.0'), ('{"a": true}'), ('{"a": false}')$$);
-- Not every server is built with XML.
DELETE FROM cases WHERE type = 'xml' AND run($$SELECT '<a/>'::xml$$) LIKE 'ERROR%';
SELECT name, meet(type, fill) FROM cases WHERE type <> 'xml';
SELECT name FROM cases WHERE type = 'xml' AND meet(type, fill) <> '0 | unchanged=1 | applied=1 | empty';

-- A numeric in the long format, as pg_upgrade keeps it from old servers.
CREATE CAST (bytea AS numeric) WITHOUT FUNCTION;
CREATE FUNCTION long_seven() RETURNS numeric
RETURN (SELECT CASE WHEN little THEN '\x000000000700' ELSE '\x000000000007' END::bytea::numeric
        FROM (SELECT '\x00800700'::bytea::numeric::text = '7') e (little));
SELECT long_seven(), meet('numeric', 'INSERT INTO t VALUES (long_seven())'),
       meet('numeric[]', 'INSERT INTO t VALUES (ARRAY[long_seven()])');
DROP FUNCTION long_seven();
DROP CAST (bytea AS numeric);

-- The same for rows that are found and deleted through SQL.
CREATE TABLE base (v json[], q tsquery);
CREATE VIEW shown AS TABLE base;
INSERT INTO base VALUES ('{1,NULL}', 'a & (b & c)'), ('{1,3}', 'a & (b & c)');
UPDATE base SET v[2] = '2' WHERE v[2] IS NULL;
SELECT apply(del('shown', '{"v":[1,2],"q":"a & b & c"}'));
SELECT contents('base');

-- What prints otherwise still differs.
CREATE FUNCTION differ(type text, here text, there text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  report text;
BEGIN
  EXECUTE format('CREATE TABLE t (id int PRIMARY KEY, v %s); INSERT INTO t VALUES (1, %L)', type, here);
  report := (SELECT difference FROM repl_compare('t', query => format('SELECT 1 AS id, %L AS v', there)));
  DROP TABLE t;
  RETURN report;
END $$;
SELECT type, here, there, differ(type, here, there) FROM (VALUES
  ('numeric', '1.0', '1.00'), ('numeric[]', '{1.0}', '{1.00}'), ('float8', '0', '-0'), ('float4', 'NaN', '1'),
  ('int[]', '{1,2}', '[0:1]={1,2}'), ('int[]', '{1,2}', '{{1,2}}'), ('int[]', '{1,NULL}', '{1,0}'),
  ('pair', '(,)', '(,"")'), ('numrange', '[1,2)', '[1,2]'), ('numrange', 'empty', '(,)'),
  ('nummultirange', '{[1,2)}', '{[1,2.0)}'), ('jsonb', '[1.0]', '[1.00]'), ('interval', '1 day', '24 hours'),
  ('box', '(1,1),(0,0)', '(2,2),(1,1)'), ('tsquery', 'a & b', 'b & a')) v (type, here, there);

-- Keys pair by their equality, and by nothing less.
CREATE TABLE signed (id numeric PRIMARY KEY);
INSERT INTO signed VALUES (1), (-1), ('NaN'), ('Infinity');
SELECT key, difference FROM repl_compare('signed', query => $$SELECT unnest('{1.0,NaN,Infinity}'::numeric[]) AS id$$) ORDER BY key;
CREATE TABLE nested (a numeric[], j jsonb, PRIMARY KEY (a, j));
INSERT INTO nested VALUES ('{1}', '1'), ('{-1}', '1'), ('{1}', '-1');
SELECT key, difference FROM repl_compare('nested', query => $$SELECT '{1.0}' AS a, '1.0' AS j$$) ORDER BY key::text;
CREATE TABLE floating (id float8 PRIMARY KEY);
INSERT INTO floating VALUES (-'NaN'::float8), (0);
SELECT key, difference FROM repl_compare('floating', query => $$SELECT unnest('{NaN,-0}'::float8[]) AS id$$);

-- An application's extra_float_digits hides no change from a row's version.
BEGIN;
SELECT FROM repl_set_site('here');
CREATE TABLE places (id int PRIMARY KEY, at point);
SELECT FROM repl_enable_multiwriter('places');
INSERT INTO places VALUES (1, '(0.3,0)');
SELECT repl_version AS before FROM places \gset
SET LOCAL extra_float_digits = -3;
UPDATE places SET at = '(0.30000000000000004,0)' RETURNING repl_version LIKE '%at%', :'before' LIKE '%at%';
ROLLBACK;
\i sql/common/teardown.psql
