-- A compare sees what the target's type has rounded or cut.
\i sql/common/setup.psql

-- Loads one value into a column of another type, and compares.
CREATE FUNCTION compared(source text, target text, value text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  query text := format('SELECT 1 AS id, %L::%s AS v', value, source);
  report text;
BEGIN
  EXECUTE format('CREATE TABLE t (id int PRIMARY KEY, v %s)', target);
  PERFORM repl_refresh('t', query => query);
  report := (SELECT format('%s %s: %s, not %s', difference, columns, local_row -> 'v', source_row -> 'v')
             FROM repl_compare('t', query => query));
  DROP TABLE t;
  RETURN coalesce(report, 'equal');
END $$;

CREATE DOMAIN cents AS numeric(10, 2);
CREATE TYPE wide AS (label text, n numeric);
CREATE TYPE narrow AS (label text, gone int, n cents);
ALTER TYPE narrow DROP ATTRIBUTE gone;
SET lc_monetary = 'C';

SELECT source, target, compared(source, target, value) FROM (VALUES
  ('numeric', 'numeric(10, 2)', '1.2345'), ('numeric', 'cents', '1.2345'), ('numeric', 'money', '1.2345'),
  ('float8', 'float4', '0.123456789012'), ('numeric', 'float8', '0.12345678901234567890123'),
  ('bigint', 'float8', '9007199254740993'),
  ('timestamp', 'timestamp(0)', '2030-01-01 10:00:00.4'), ('timestamptz', 'timestamptz(3)', '2030-01-01 10:00:00.0004+00'),
  ('timestamp', 'date', '2030-01-01 10:00'), ('timestamp', 'time', '2030-01-01 10:00'), ('timetz', 'time', '10:00+02'),
  ('timestamptz', 'timetz', '2030-01-01 10:00+00'),
  ('time', 'time(0)', '10:00:00.4'), ('interval', 'interval day', '1 day 2 hours'),
  ('text', 'varchar(3)', 'abc  '), ('text', '"char"', 'ab'), ('text', 'name', repeat('x', 64)),
  ('numeric[]', 'numeric(10, 2)[]', '{{1,NULL},{2,1.2345}}'), ('float8[]', 'float4[]', '{0.123456789012}'),
  ('wide[]', 'narrow[]', '{"(\"a,b\",1.2345)"}'), ('tsrange', 'daterange', '[2030-01-01 10:00,)'),
  ('tsmultirange', 'datemultirange', '{[2030-01-01,2030-01-02),[2030-02-01,2030-02-02 10:00)}')) v (source, target, value);

-- A value that fits is equal, even if it is written otherwise.
SELECT source, target, compared(source, target, value) FROM (VALUES
  ('numeric', 'numeric(10, 2)', '1.5'), ('numeric', 'cents', '1.2300'), ('numeric', 'cents', 'NaN'),
  ('numeric', 'money', '-1.5'), ('money', 'money', '1234.5'),
  ('numeric', 'float4', '0.100'), ('numeric', 'float4', '0.000'), ('float4', 'float8', '0.1'), ('float8', 'float4', '-Infinity'),
  ('float8', 'float4', '0.10000000149011612'), ('bigint', 'float8', '1152921504606846976'),
  ('timestamp', 'timestamp(0)', '2030-01-01 10:00'), ('timestamp', 'date', '1930-01-01'), ('date', 'date', '5000000-01-01'),
  ('timetz', 'timetz', '10:00-02'), ('text', 'varchar(3)', 'äö '), ('char(8)', 'char(4)', 'ab'),
  ('wide', 'narrow', '("1.2345",1.2)'), ('box[]', 'box[]', '{(1,1),(0,0);(2,2),(1,1)}'), ('oidvector', 'oidvector', '1 2'),
  ('tsrange', 'daterange', 'empty'), ('int4range', 'numrange', '[1,5)')) v (source, target, value);

-- In a key, in a keyless table, and under another name.
CREATE TABLE source AS SELECT 1.2345 AS n;
CREATE TABLE keyed (n cents PRIMARY KEY);
CREATE TABLE keyless (n cents);
CREATE TABLE mapped (copied cents, computed cents);
SELECT FROM repl_set_table('mapped', column_map => '{"copied": "n", "computed": "n::numeric * 2"}');
SELECT counts(repl_refresh(tab, 'source')) FROM unnest('{keyed,keyless,mapped}'::regclass[]) tab;
SELECT tab, c.* FROM unnest('{keyed,keyless,mapped}'::regclass[]) tab, repl_compare(tab, 'source') c;

-- A refresh can do no better, so it writes nothing.
SELECT counts(repl_refresh('keyed', 'source', dry_run => true)), counts(repl_refresh('keyless', 'source'));
\i sql/common/teardown.psql
