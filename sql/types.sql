-- Values of every kind arrive unchanged.
\i sql/common/setup.psql
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, b text[]);
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE DOMAIN document AS jsonb;

-- to_json(row) is inserted, found again by its whole image, and deleted.
CREATE FUNCTION round_trip(type text, VARIADIC literals text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  report text;
BEGIN
  EXECUTE format('CREATE TABLE source (v %s); CREATE TABLE target (LIKE source)', type);
  EXECUTE (SELECT 'INSERT INTO source VALUES ' || string_agg(format('(%L)', l), ',') FROM unnest(literals) l);
  report := apply((SELECT string_agg(ins('target', to_json(s)::text), '') FROM source s));
  report := report || CASE contents('target') WHEN contents('source') THEN ', equal, ' ELSE ', DIFFERENT ' || contents('target') END;
  report := report || apply((SELECT string_agg(del('target', to_json(s)::text), '') FROM source s));
  DROP TABLE source, target;
  RETURN report;
END $$;
SELECT round_trip('bool', 't', 'f', NULL);
SELECT round_trip('int2', '-32768', '32767');
SELECT round_trip('int8', '-9223372036854775808', '9007199254740993');
SELECT round_trip('numeric', '1.2500', '0.00000000000000000000731', '1e100', 'NaN', '-Infinity');
SELECT round_trip('float4', '1.17549435e-38', '3.4028235e38');
SELECT round_trip('float8', '0.30000000000000004', '-0', 'NaN', 'Infinity', '5e-324');
SELECT round_trip('money', '-12.34');
SELECT round_trip('text', '', 'null', E'"\\/\b\f\n\r\t\x01', 'é😀', repeat('long', 50000));
SELECT round_trip('char(4)', 'a');
SELECT round_trip('bytea', '', '\x00c0ff');
SELECT round_trip('varbit', '', '011');
SELECT round_trip('date', '2024-03-04', '0044-03-15 BC', 'infinity');
SELECT round_trip('timestamptz', '2024-03-04 05:06:07.123456+02', '-infinity');
SELECT round_trip('timetz', '24:00+05:30');
SELECT round_trip('interval', '-1 year 2 days -00:00:03', '24 hours', '1 day');
SELECT round_trip('uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11');
SELECT round_trip('inet', '192.0.2.1/24');
SELECT round_trip('point', '(0,1.5)');
SELECT round_trip('int4multirange', '{[1,3),[5,)}');
SELECT round_trip('tsvector', 'a:1 b:2');
SELECT round_trip('json', '{"z":1,  "z":2}', '"text"', '[1, null]', '1.50', 'true');
SELECT round_trip('jsonb', '{"a":[1,{"b":null}]}', '"text"', '"123"', '1.50');
SELECT round_trip('document', '{"a":1}', '"text"');
SELECT round_trip('int[]', '{}', '{1,NULL}', '{{1,2},{3,4}}');
SELECT round_trip('text[]', '{"NULL",NULL,"a,b","\"{"}');
SELECT round_trip('jsonb[]', '{"{\"a\":1}","[1]"}');
SELECT round_trip('mood[]', '{sad,glad}');
SELECT round_trip('pair', '(1,"{a,b}")', '(,)');
SELECT round_trip('pair[]', '{"(1,{a})",NULL}');
SELECT round_trip('positive', '1');

-- Strings are read as literals, with the column's type modifier.
CREATE TABLE t (id int PRIMARY KEY, n numeric(5,2), s varchar(3), a int[], p pair, d positive DEFAULT 1);
SELECT trial('t', '', ins('t', '{"id":"1","n":1.005,"s":12,"a":"[2:3]={1,2}","p":"(1,{x})"}'));
SELECT trial('t', '', ins('t', '{"id":1,"s":"\ud83d\ude00\u00e9"}'));
SELECT r, brief(apply(ins('t', '{"id":1,' || r || '}')))
FROM unnest(ARRAY['"n":1000', '"s":"long"', '"a":[[1],2]', '"a":7', '"p":[1]', '"d":0', '"d":null', '"s":"\u0000"']) r;

-- The caller's settings change nothing, and stay as they were.
CREATE TABLE styled (d date, i interval, a text[]);
SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET array_nulls = off;
SELECT apply(ins('styled', '{"d":"2024-03-04","i":"-1 2:03:04","a":"{NULL}"}'));
SELECT apply(ins('styled', '{"d":"04/03/2024"}'));
SELECT current_setting('DateStyle'), current_setting('IntervalStyle'), current_setting('array_nulls');
SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; RESET array_nulls;
SELECT d, i, a[1] IS NULL FROM styled;

-- An identity column takes the source's value; a generated one is computed here and never compared.
CREATE TABLE g (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a + 100) STORED);
SELECT apply(ins('g', '{"id":7,"a":1,"b":0}') || ins('g', '{"a":2}') || upd('g', '{"id":7,"a":1,"b":0}', '{"id":8,"a":3,"b":0}'));
SELECT contents('g');

-- Constraints hold.
CREATE TABLE c (id int PRIMARY KEY, a int NOT NULL CHECK (a > 0), r int4range, EXCLUDE USING gist (r WITH &&));
INSERT INTO c VALUES (1, 1, '[1,5)');
SELECT brief(apply(ins('c', '{"id":2}'))), brief(apply(upd('c', NULL, '{"id":1,"a":0}'))), brief(apply(ins('c', '{"id":2,"a":1,"r":"[4,6)"}')));
\i sql/common/teardown.psql
