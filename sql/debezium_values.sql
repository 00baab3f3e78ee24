-- Every encoding of Debezium's.  The encoded values were made from the answers
-- beside them with Python's int.to_bytes, base64 and datetime.
\i sql/common/setup.psql
\i sql/common/debezium.psql
CREATE EXTENSION hstore;
CREATE TYPE mood AS ENUM ('sad');
SET TimeZone = 'Asia/Kolkata';

-- Applies the values and a NULL to a column of the type, and says whether that
-- gives the answers.  It does so singly and as an array, with the schema and,
-- unless the options are NULL, with those options in place of it.
CREATE FUNCTION decodes(schema json, type text, options text, VARIADIC pairs text[])
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  sent text[];
  answers text[];
  wanted text;
  got text;
  verdicts text[];
  described boolean;
BEGIN
  SELECT array_agg(pairs[i] ORDER BY i) || 'null'::text, array_agg(pairs[i + 1] ORDER BY i) || NULL::text
  INTO sent, answers FROM generate_series(1, cardinality(pairs), 2) i;
  EXECUTE format('SELECT $1::%s[]::text', type) INTO wanted USING answers;
  FOREACH described IN ARRAY array_remove(ARRAY[true, CASE WHEN options IS NOT NULL THEN false END], NULL) LOOP
    EXECUTE format('CREATE TABLE t (id int PRIMARY KEY, v %1$s, a %1$s[])', type);
    IF NOT described AND options <> '' THEN
      EXECUTE format('SELECT repl_set_table(''t'', %s)', options);
    END IF;
    PERFORM repl_apply(CASE WHEN described THEN described(e, 'v', schema, 'a', array_of(schema)) ELSE e END)
    FROM unnest(sent) WITH ORDINALITY u (value, id),
         event('c', 't', NULL, format('{"id":%s,"v":%s,"a":[%s]}', id, value, array_to_string(sent, ','))) e;
    SELECT array_agg(v ORDER BY id)::text || min(a::text) INTO got FROM t;
    verdicts := verdicts || CASE WHEN got = wanted || wanted THEN 'right' ELSE 'WRONG ' || got END;
    DROP TABLE t;
  END LOOP;
  RETURN array_to_string(verdicts, ', ');
END $$;

SELECT decodes(connect('Decimal', 'bytes', 'scale', 2), 'numeric(38,2)', $$decimal_mode => 'precise'$$,
  '"z8c="', '-123.45',
  '"AIA="', '1.28',
  '"gA=="', '-1.28',
  '"AA=="', '0.00',
  '"SztMqFqGxHoJiiI//////w=="', '999999999999999999999999999999999999.99',
  '"tMSzV6V5O4X2dd3AAAAAAQ=="', '-999999999999999999999999999999999999.99');
SELECT decodes(connect('Decimal', 'bytes', 'scale', -3), 'numeric(5,-3)', $$decimal_mode => 'precise'$$,
  '"9A=="', '-12000',
  '"AYaf"', '99999000');
SELECT decodes(connect('Decimal', 'bytes', 'scale', 0), 'bigint', $$decimal_mode => 'precise'$$,
  '"gAAAAAAAAAA="', '-9223372036854775808',
  '"f/////////8="', '9223372036854775807');
SELECT decodes(connect('Decimal', 'bytes', 'scale', 2), 'money', NULL,
  '"/2o="', '-1.50',
  '"f/////////8="', '92233720368547758.07');
SELECT decodes(dbz('data.VariableScaleDecimal', 'struct'), 'numeric', '',
  '{"scale":3,"value":"+iQ="}', '-1.500',
  '{"scale":40,"value":"AQ=="}', '0.0000000000000000000000000000000000000001',
  '{"scale":0,"value":"/wAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}', '-1606938044258990275541962092341162602522202993782792835301376');
SELECT decodes(plain('string'), 'numeric', $$decimal_mode => 'string'$$,
  '"-1234"', '-1234',
  '"99999999999999999999999999999999999999.10"', '99999999999999999999999999999999999999.10',
  '"NAN"', 'NaN',
  '"NEGATIVE_INFINITY"', '-Infinity');
SELECT decodes(plain('double'), 'numeric', $$decimal_mode => 'double'$$,
  '-1.5E-3', '-0.0015',
  '1.0E22', '10000000000000000000000',
  '"NaN"', 'NaN');
SELECT decodes(plain('double'), 'float8', '',
  '-0.0', '-0',
  '1.7976931348623157E308', '1.7976931348623157e308',
  '"-Infinity"', '-Infinity');
SELECT decodes(plain('double'), 'money', '',
  '-1.0E7', '-10000000');
SELECT decodes(plain('int64'), 'bigint', '',
  '-9223372036854775808', '-9223372036854775808',
  '9007199254740993', '9007199254740993');
SELECT decodes(plain('int16'), 'boolean', '',
  '0', 'f',
  '1', 't');
SELECT decodes(plain('boolean'), 'bit(1)', '',
  'false', '0',
  'true', '1');
SELECT decodes(plain('string'), 'text', '',
  '""', '',
  '"NULL"', 'NULL',
  '"a\"\\\u00e9,{"', 'a"\é,{');
SELECT decodes(dbz('time.Date', 'int32'), 'date', '',
  '-1', '1969-12-31',
  '19782', '2024-02-29',
  '-2440588', '4714-11-24 BC',
  '2145042905', '5874897-12-31',
  '-2147472692', 'infinity',
  '-2147472691', '-infinity');
SELECT decodes(connect('Date', 'int32'), 'date', '',
  '-1', '1969-12-31',
  '19782', '2024-02-29',
  '-2440588', '4714-11-24 BC',
  '2145042905', '5874897-12-31');
SELECT decodes(dbz('time.Time', 'int32'), 'time', $$time_unit => 'ms'$$,
  '1', '00:00:00.001',
  '86400000', '24:00:00');
SELECT decodes(dbz('time.Time', 'int32'), 'interval', NULL,
  '-1', '-00:00:00.001');
SELECT decodes(connect('Time', 'int32'), 'time', $$time_unit => 'ms'$$,
  '1', '00:00:00.001',
  '86400000', '24:00:00');
SELECT decodes(connect('Time', 'int32'), 'interval', NULL,
  '-1', '-00:00:00.001');
SELECT decodes(dbz('time.MicroTime', 'int64'), 'time', $$time_unit => 'us'$$,
  '0', '00:00:00',
  '86399999999', '23:59:59.999999');
SELECT decodes(dbz('time.MicroTime', 'int64'), 'interval', '',
  '-3020399000000', '-838:59:59');
SELECT decodes(dbz('time.NanoTime', 'int64'), 'time', $$time_unit => 'nanoseconds'$$,
  '1600', '00:00:00.000002',
  '86399999999000', '23:59:59.999999');
SELECT decodes(dbz('time.NanoTime', 'int64'), 'text', NULL,
  '-1', '-00:00:00.000000001');
SELECT decodes(dbz('time.Timestamp', 'int64'), 'timestamp', $$time_unit => 'milliseconds'$$,
  '-1', '1969-12-31 23:59:59.999',
  '-210866803200000', '4714-11-24 00:00:00 BC',
  '9224318015999999', '294276-12-31 23:59:59.999',
  '9223372036825200000', 'infinity',
  '-9223372036832400000', '-infinity');
SELECT decodes(connect('Timestamp', 'int64'), 'timestamp', $$time_unit => 'MS'$$,
  '-1', '1969-12-31 23:59:59.999',
  '-210866803200000', '4714-11-24 00:00:00 BC',
  '9224318015999999', '294276-12-31 23:59:59.999');
SELECT decodes(dbz('time.MicroTimestamp', 'int64'), 'timestamp', $$time_unit => 'microseconds'$$,
  '-1', '1969-12-31 23:59:59.999999',
  '-62135679476999960', '0001-12-31 01:02:03.00004 BC',
  '9223371244799999999', '294246-12-31 23:59:59.999999',
  '9223372036825200000', 'infinity',
  '-9223372036832400000', '-infinity');
SELECT decodes(dbz('time.MicroTimestamp', 'int64'), 'timestamptz', $$time_unit => 'us'$$,
  '1529507596945104', '2018-06-20 15:13:16.945104+00');
SELECT decodes(dbz('time.NanoTimestamp', 'int64'), 'timestamp', $$time_unit => 'ns'$$,
  '-1000', '1969-12-31 23:59:59.999999',
  '9223372036854775806', '2262-04-11 23:47:16.854776',
  '-9223372036854775807', '1677-09-21 00:12:43.145224',
  '9223372036854775807', 'infinity',
  '-9223372036854775808', '-infinity');
SELECT decodes(dbz('time.ZonedTimestamp', 'string'), 'timestamptz', '',
  '"1969-12-31T23:59:59.999999-08:00"', '1970-01-01 07:59:59.999999+00',
  '"-0043-03-15T12:00:00Z"', '0044-03-15 12:00:00+00 BC',
  '"0000-01-01T00:00:00Z"', '0001-01-01 00:00:00+00 BC',
  '"+294276-12-31T23:59:59.999999Z"', '294276-12-31 23:59:59.999999+00',
  '"-infinity"', '-infinity');
SELECT decodes(dbz('time.ZonedTime', 'string'), 'timetz', '',
  '"00:00:00-15:59"', '00:00:00-15:59',
  '"23:59:59.999999Z"', '23:59:59.999999+00');
SELECT decodes(dbz('time.IsoDate', 'string'), 'date', '',
  '"-0001-02-03Z"', '0002-02-03 BC',
  '"+5874897-12-31Z"', '5874897-12-31');
SELECT decodes(dbz('time.IsoTime', 'string'), 'time', '',
  '"23:59:59.999999Z"', '23:59:59.999999');
SELECT decodes(dbz('time.IsoTimestamp', 'string'), 'timestamp', '',
  '"-0001-02-03T04:05:06Z"', '0002-02-03 04:05:06 BC',
  '"9999-12-31T23:59:59.999999Z"', '9999-12-31 23:59:59.999999');
SELECT decodes(dbz('time.MicroDuration', 'int64'), 'interval', '',
  '-90061000001', '-25:01:01.000001',
  '9223372036854775807', '2562047788:00:54.775807');
SELECT decodes(dbz('time.NanoDuration', 'int64'), 'interval', NULL,
  '-1000', '-00:00:00.000001',
  '9223372036854775807', '2562047:47:16.854776');
SELECT decodes(dbz('time.Interval', 'string'), 'interval', '',
  '"P-1Y-2M3DT-4H-5M-6.78S"', '-1 year -2 mons +3 days -04:05:06.78',
  '"P178000000Y0M0DT0H0M0S"', '178000000 years');
SELECT decodes(dbz('time.Year', 'int32'), 'smallint', '',
  '0', '0',
  '2155', '2155');
SELECT decodes(dbz('data.Bits', 'bytes', 'length', 10), 'bit(10)', '',
  '"AwI="', '1000000011',
  '"BQ=="', '0000000101',
  '""', '0000000000');
SELECT decodes(dbz('data.Bits', 'bytes', 'length', 64), 'bit(64)', '',
  '"//////////8="', '1111111111111111111111111111111111111111111111111111111111111111');
SELECT decodes(plain('bytes'), 'bytea', '',
  '""', '\x',
  '"/4AAXHg="', '\xff80005c78');
SELECT decodes(dbz('data.Json', 'string'), 'json', '',
  '"null"', 'null',
  '"-0"', '-0',
  '"{\"z\": 1e400,  \"z\": [2]}"', '{"z": 1e400,  "z": [2]}',
  '"\"a\""', '"a"');
SELECT decodes(dbz('data.Json', 'string'), 'hstore', '',
  '"{\"a\":\"-1\",\"b\\\"\":null}"', 'a=>-1, "b\""=>NULL');
SELECT decodes(plain('map'), 'hstore', '',
  '{"a":"NULL","b":null}', 'a=>"NULL", b=>NULL',
  '{}', '');
SELECT decodes(dbz('data.Uuid', 'string'), 'uuid', '',
  '"ffffffff-ffff-ffff-ffff-ffffffffffff"', 'ffffffff-ffff-ffff-ffff-ffffffffffff');
SELECT decodes(dbz('data.Enum', 'string'), 'mood', '',
  '"sad"', 'sad');
SELECT decodes(dbz('data.EnumSet', 'string'), 'text', '',
  '"a,b"', 'a,b');
SELECT decodes(dbz('data.Xml', 'string'), 'text', '',
  '"<a/>"', '<a/>');
SELECT decodes(dbz('data.Ltree', 'string'), 'text', '',
  '"a.b"', 'a.b');
SELECT decodes(dbz('data.geometry.Point', 'struct'), 'point', '',
  '{"x":-1.5,"y":1.0E308,"wkb":null,"srid":null}', '(-1.5,1e308)');

-- What is unknown, ambiguous or damaged is an error.
CREATE FUNCTION attempt(type text, value text, schema json DEFAULT NULL, options text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  e text := event('c', 't', NULL, format('{"id":1,"v":%s}', value));
  outcome text;
BEGIN
  EXECUTE format('CREATE TABLE t (id int PRIMARY KEY, v %s)', type);
  IF options IS NOT NULL THEN
    EXECUTE format('SELECT repl_set_table(''t'', %s)', options);
  END IF;
  outcome := apply(CASE WHEN schema IS NULL THEN e ELSE described(e, 'v', schema) END);
  outcome := CASE WHEN outcome LIKE 'ERROR%' THEN outcome ELSE contents('t') END;
  DROP TABLE t;
  RETURN outcome;
END $$;
SELECT attempt('numeric(9,2)', '"1234"');
SELECT attempt('numeric', '"MDk="', options => $$decimal_mode => 'precise'$$);
SELECT attempt('timestamp', '1');
SELECT attempt('varbit', '"BQ=="');
SELECT attempt('varbit(10)', '"BQ=="', dbz('data.Bits', 'bytes', 'length', 10));
SELECT attempt('bytea', '"00ff"', plain('string'));
SELECT attempt('text', '[1]', array_of(dbz('time.Fortnights', 'int32')));
SELECT attempt('text', '1', dbz('time.Fortnights', 'int32'), $$ignore_columns => '{v}'$$);
SELECT type, value, brief(attempt(type, value, schema, options)) FROM (VALUES
  ('int', '"1234"', NULL, NULL),
  ('float8', '"1234"', NULL, NULL),
  ('time[]', '[1]', NULL, NULL),
  ('timetz', '1', NULL, $$time_unit => 'us'$$),
  ('numeric', '"MDk="', NULL, $$decimal_mode => 'double'$$),
  ('numeric(9,2)', '"12.34"', NULL, $$decimal_mode => 'precise'$$),
  ('numeric', '""', connect('Decimal', 'bytes', 'scale', 2), NULL),
  ('numeric', '"AQ=="', connect('Decimal', 'bytes'), NULL),
  ('numeric', '"AQ=="', connect('Decimal', 'bytes', 'scale', 2147483647), NULL),
  ('numeric', '{"scale":-9223372036854775808,"value":"AQ=="}', NULL, NULL),
  ('numeric', '{"scale":1}', NULL, NULL),
  ('bytea', '"A"', NULL, NULL),
  ('bytea', '7', plain('bytes'), NULL),
  ('bit(2)', '"BA=="', NULL, NULL),
  ('varbit', '"BQ=="', dbz('data.Bits', 'bytes', 'length', 2147483647), NULL),
  ('int', '"BQ=="', dbz('data.Bits', 'bytes', 'length', 3), NULL),
  ('date', '9223372036854775807', NULL, NULL),
  ('date', '-9223372036854775808', NULL, NULL),
  ('date', '1.5', NULL, NULL),
  ('time', '-1', dbz('time.MicroTime', 'int64'), NULL),
  ('time', '86400000001', dbz('time.MicroTime', 'int64'), NULL),
  ('timestamp', '9223372036854775807', dbz('time.Timestamp', 'int64'), NULL),
  ('timestamp', '-9223372036854775808', dbz('time.MicroTimestamp', 'int64'), NULL),
  ('timestamp', '9223372036854775808', dbz('time.NanoTimestamp', 'int64'), NULL),
  ('text', '{"wkb":"AQ==","srid":1}', dbz('data.geometry.Geometry', 'struct'), NULL),
  ('text', '{"wkb":"AQ==","srid":1}', NULL, NULL),
  ('int[]', '[1]', plain('array'), NULL),
  ('tsquery', '"YSAmIGIh"', NULL, NULL),
  ('tsquery', '"/w=="', plain('bytes'), NULL),
  ('int', '2.5', NULL, NULL),
  ('bigint', '9.007199254740993E15', NULL, NULL),
  ('int[]', '[1,[2]]', NULL, NULL),
  ('hstore', '"{} {}"', NULL, NULL),
  ('hstore', '"{broken"', NULL, NULL)) v (type, value, schema, options);

-- A number needs no decimal_mode.  Nothing overflows at the greatest length.
SELECT attempt('numeric', '1.50'), attempt('numeric', '1.50', connect('Decimal', 'bytes', 'scale', 2));
SELECT attempt('numeric', to_json(translate(encode('\x80' || decode(repeat('00', 53999), 'hex'), 'base64'), E'\n', ''))::text,
               connect('Decimal', 'bytes', 'scale', -1000))
       = format('(1,%s)', trunc(-(2::numeric ^ (54000 * 8 - 1))) * 1e1000);
DROP EXTENSION hstore;
\i sql/common/teardown.psql
