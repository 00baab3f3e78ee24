-- Debezium's records.  debezium_values.sql has the encodings.
\i sql/common/setup.psql
\i sql/common/debezium.psql
\i sql/common/queue.psql
CREATE TABLE t (id int PRIMARY KEY, n int, note text);

-- Each op; with a schema; through jsonb, which sorts the keys; from MySQL.
SELECT apply(event('c', 't', NULL, '{"id":1,"n":1,"note":"a"}') || event('r', 't', NULL, '{"id":2,"n":2,"note":null}')), contents('t');
SELECT apply(event('u', 't', NULL, '{"id":1,"n":5,"note":"b"}'), arguments => $$format => 'debezium'$$), contents('t');
SELECT apply(event('d', 't', '{"id":2,"n":0,"note":""}', NULL)::jsonb), contents('t');
SELECT apply(described(event('c', 't', NULL, '{"id":3,"n":3}'), 'n', plain('int32'))::jsonb), contents('t');
SELECT apply(text '{"op":"c","after":{"ID":4},"source":{"connector":"mysql","db":"app","table":"T","file":"mysql-bin.000003","pos":154}}'), contents('t');
SELECT apply(format('{"payload":%s,"schema":null}', event('t', 't', NULL, NULL))), contents('t');

-- These carry no row.
SELECT apply(m), apply(m::jsonb), apply(m, arguments => $$format => 'debezium'$$) FROM unnest(ARRAY[
  NULL, 'null', '[null]', '{"schema":null,"payload":null}',
  '{"ts_ms":1700000000000}',
  '{"schema":{"type":"struct","name":"io.debezium.connector.common.Heartbeat"},"payload":{"ts_ms":1}}',
  '{"status":"BEGIN","id":"571:53195829","event_count":null,"data_collections":null}',
  '{"status":"END","id":"571:53195832","ts_ms":1,"event_count":2,"data_collections":[{"data_collection":"s1.a","event_count":2}]}',
  '{"source":{"db":"app","table":"t"},"databaseName":"app","ddl":"DROP TABLE t","tableChanges":[]}',
  '{"op":"m","source":{"schema":"","table":""},"message":{"prefix":"p","content":"YQ=="}}']) m;

-- These must not pass for such.
SELECT apply(text '{"id":1,"status":"END","note":"unwrapped","ts_ms":1}');
SELECT split_part(apply(m, arguments => $$format => 'debezium'$$), E'\n', 1) FROM unnest(ARRAY[
  '{}', '7', '{"payload":7}', '{"payload":{"id":1}}', '{"id":1,"payload":null}', '{"ddl":"x"}',
  '{"op":"c","op":"d"}', '{"op":"c","after":{}}', '{"op":"c","source":{}}', '{"op":"c","source":[]}',
  event('x', 't', NULL, '{}'), event('c', 't', NULL, NULL), event('d', 't', NULL, NULL), event('c', 't', NULL, '[]'),
  event('c', 't', NULL, '{"id":1,"id":2}'), event('c', 't', NULL, '{"id":1,"extra":2}'),
  format('{"schema":7,"payload":%s}', event('c', 't', NULL, '{"id":1}')),
  format('{"schema":{},"payload":%s}', event('c', 't', NULL, '{"id":1}'))]) m;

-- Beyond the key, "before" counts only with full_images.
INSERT INTO t VALUES (1, 10, 'here');
SELECT trials('t', 'full_images', '{false,true}', e) FROM unnest(ARRAY[
  event('d', 't', '{"id":1,"n":0,"note":""}', NULL),
  event('u', 't', '{"id":1,"n":0,"note":""}', '{"id":1,"n":0,"note":""}'),
  event('u', 't', '{"id":1,"n":0,"note":""}', '{"id":2,"n":1,"note":"x"}'),
  event('u', 't', '{"id":1,"n":10,"note":"here"}', '{"id":1,"n":1,"note":"x"}')]) e;
SELECT trial('t', $$filter => 'n > 5'$$, event('d', 't', '{"id":1,"n":0,"note":""}', NULL));
SELECT trial('t', $$column_map => '{"id":"code + 1"}'$$, event('d', 't', '{"code":0,"n":0,"note":""}', NULL));
CREATE TABLE keyless AS SELECT 0 AS n;
SELECT apply(event('d', 'keyless', '{"n":0}', NULL));
SELECT trial('keyless', 'full_images => true', event('d', 'keyless', '{"n":0}', NULL));

-- Deltas.  A snapshot's row overwrites; an insert does not.
SELECT FROM repl_set_table('t', delta_columns => '{n}');
SELECT trial('t', '', event(op, 't', NULL, '{"id":1,"n":3,"note":"x"}')) FROM unnest('{r,c}'::text[]) op;
SELECT event('u', 't', '{"id":1,"n":1,"note":"here"}', '{"id":1,"n":3,"note":"here"}') AS plus_two \gset
SELECT apply(text :'plus_two');
SELECT FROM repl_set_table('t', accept_redelivery => true);
SELECT apply(text :'plus_two');
SELECT trial('t', 'full_images => true', :'plus_two');
SELECT FROM repl_reset_table('t');

-- Each form of the placeholder leaves the value as it is.
CREATE EXTENSION hstore;
CREATE FUNCTION after_update(type text, local text, value text, schema json) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  e text := event('u', 'w', NULL, format('{"id":1,"n":2,"v":%s}', value));
  outcome text;
BEGIN
  EXECUTE format('CREATE TABLE w (id int PRIMARY KEY, n int, v %s); INSERT INTO w VALUES (1, 1, %L)', type, local);
  outcome := trial('w', '', e) || ' || ' || trial('w', '', described(e, 'n', plain('int32'), 'v', schema));
  DROP TABLE w;
  RETURN outcome;
END $$;
\set mark __debezium_unavailable_value
SELECT json_agg(ascii(c)) AS ints, json_agg(ascii(c) + 0.0) AS floats,
       json_agg(encode(int2send((ascii(c) * 100)::int2), 'base64')) AS decimals,
       json_agg(json_build_object('scale', 0, 'value', encode(c::bytea, 'base64'))) AS variable,
       to_json(encode(:'mark', 'base64')) AS bytes, to_json(text :'mark') AS string
FROM string_to_table(:'mark', NULL) c \gset
SELECT type, after_update(type, local, value, schema) FROM (VALUES
  ('text', 'kept', :'string', plain('string')),
  ('jsonb', '1', :'string', dbz('data.Json', 'string')),
  ('bytea', '\x01', :'bytes', plain('bytes')),
  ('bytea', '\x01', to_json(encode(:'mark', 'hex'))::text, plain('string')),
  ('text[]', '{kept}', '[' || :'string' || ']', array_of(plain('string'))),
  ('bytea[]', '{}', '[' || :'bytes' || ']', array_of(plain('bytes'))),
  ('bigint[]', '{1}', :'ints', array_of(plain('int64'))),
  ('date[]', '{}', :'ints', array_of(dbz('time.Date', 'int32'))),
  ('float8[]', '{1}', :'floats', array_of(plain('double'))),
  ('numeric(9,2)[]', '{1}', :'decimals', array_of(connect('Decimal', 'bytes', 'scale', 2))),
  ('numeric[]', '{1}', :'variable', array_of(dbz('data.VariableScaleDecimal', 'struct'))),
  ('uuid[]', '{}', '["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]', array_of(dbz('data.Uuid', 'string'))),
  ('hstore', '', format('{%1$s:%1$s}', :'string'), plain('map')),
  ('hstore', '', to_json(format('{%1$s:%1$s}', :'string'))::text, dbz('data.Json', 'string')),
  -- These only resemble it.
  ('int[]', '{1}', '[95,95]', array_of(plain('int32'))),
  ('int[]', '{1}', '[]', array_of(plain('int32'))),
  ('text[]', '{kept}', '[' || :'string' || ',"b"]', array_of(plain('string')))) v (type, local, value, schema);
DROP EXTENSION hstore;
SELECT trial('t', $$update_missing => 'insert'$$, event(op, 't', NULL, format('{"id":2,"n":2,"note":%s}', :'string')))
FROM unnest('{u,c,r}'::text[]) op;

-- Looking for it does not trip over a NUL in a column that is not read.
SELECT trial('t', $$ignore_columns => '{s,a}'$$, event('c', 't', NULL, '{"id":2,"s":"\u0000","a":["\u0000"]}'));

-- Expressions see decoded values.
CREATE TABLE m (id int PRIMARY KEY, price numeric(9,2), cents int, year int);
SELECT FROM repl_set_table('m', decimal_mode => 'precise', filter => 'price > 100',
  column_map => '{"cents":"price * 100","year":"extract(year FROM day::date)"}');
SELECT event('c', 'm', NULL, '{"id":1,"price":"MDk=","day":-1}') || event('c', 'm', NULL, '{"id":2,"price":"z8c=","day":0}') AS two \gset
SELECT trial('m', '', :'two');
SELECT trial('m', '', string_agg(described(e, 'price', connect('Decimal', 'bytes', 'scale', 2), 'day', dbz('time.Date', 'int32')), ''))
FROM string_to_table(rtrim(:'two', E'\n'), E'\n') e;

-- A queued change keeps its meaning, and is applied once the options are set.
CREATE TABLE q (id int PRIMARY KEY, price numeric(9,2), at timestamp, doc json, CONSTRAINT shut CHECK (id < 2));
SELECT FROM repl_create_stream('s', on_error => 'queue', format => 'debezium');
SELECT apply(event('c', 'q', NULL, '{"id":1,"price":"z8c=","at":9007199254740993,"doc":"null"}')
          || event('u', 'q', '{"id":1,"price":"AA==","at":0,"doc":""}', format('{"id":1,"price":"MDk=","at":9007199254740993,"doc":%s}', :'string'))
          || described(event('r', 'q', NULL, '{"id":2,"price":"z8c=","doc":"[1,  2]"}'), 'price', connect('Decimal', 'bytes', 'scale', 2), 'doc', dbz('data.Json', 'string'))
          || described(event('c', 'q', NULL, '{"id":0,"odd":1}'), 'odd', dbz('time.Fortnights', 'int32')), 's');
SELECT change, message FROM repl_failed ORDER BY id;
SELECT decimal_mode, time_unit, full_images, accept_redelivery FROM repl_streams WHERE stream = 's';
ALTER TABLE q DROP CONSTRAINT shut;
SELECT FROM repl_alter_stream('s', decimal_mode => 'precise', time_unit => 'us', unknown_columns => 'ignore');
SELECT retry('s');
SELECT * FROM q ORDER BY id;

-- The time of the change is the source's, not the connector's.
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE NOTICE 'committed at %', (repl_conflict()).committed_at;
  RETURN NULL;
END $$;
CREATE TRIGGER tell BEFORE UPDATE ON t FOR EACH ROW WHEN (repl_in_conflict()) EXECUTE FUNCTION tell();
SELECT apply(event('c', 't', NULL, '{"id":1}'));
\i sql/common/teardown.psql
