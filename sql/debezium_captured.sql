-- Records that Debezium 3.6 has sent; t/connect/ captures them.
\i sql/common/setup.psql
\i sql/common/debezium.psql
CREATE TABLE lines (n serial, line text);

-- Each kind of event: a snapshot, changes, a change of key, tombstones, markers, a message, DDL and TRUNCATE.
CREATE TABLE parent (id int PRIMARY KEY, n int NOT NULL, body text);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);
SELECT FROM repl_create_stream('shop', schema_map => '{"public": "app", "myshop": "app"}');
CREATE VIEW story AS
  SELECT line::json -> 'payload' ->> 'op' AS op,
         regexp_replace(apply(line, 'shop', format('partition => ''p'', offsets => ''{%s}''', n)), ' ?position=.*', ''),
         run($$SELECT coalesce(string_agg((id, n, length(body))::text, ' ' ORDER BY id), 'empty') FROM parent$$) AS parents,
         contents('child')
  FROM (SELECT * FROM lines ORDER BY n) lines;

\copy lines (line) FROM 'sql/captured/postgres_events.jsonl' (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')
SELECT * FROM story;
TRUNCATE parent, child;
SELECT applied, resolved FROM repl_apply(array(SELECT line FROM lines ORDER BY n), stream => 'shop');

TRUNCATE lines, parent, child;
SELECT FROM repl_set_position('shop', NULL, 'p');
\copy lines (line) FROM 'sql/captured/mysql_events.jsonl' (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')
SELECT * FROM story;

-- Each line has a column's type, the source's value, and the schema and JSON that were sent for it.
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('calm', 'a "b", c');
CREATE TYPE pair AS (n int, note text);
CREATE DOMAIN price AS numeric(7, 2);
CREATE DOMAIN moment AS timestamp(3);
CREATE FUNCTION arrives(line json) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  is_exact boolean;
BEGIN
  EXECUTE format('CREATE TABLE t (id int, v %s)', line ->> 0);
  PERFORM repl_apply(described(event('c', 't', NULL, format('{"id":1,"v":%s}', line -> 3)), 'v', line -> 2));
  EXECUTE format('SELECT v::text = %L::%s::text FROM t', line ->> 1, line ->> 0) INTO is_exact;
  DROP TABLE t;
  RETURN is_exact;
END $$;
TRUNCATE lines;
\copy lines (line) FROM 'sql/captured/postgres_types.jsonl' (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')
\copy lines (line) FROM 'sql/captured/postgres_iso_times.jsonl' (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')
\copy lines (line) FROM 'sql/captured/postgres_precise_decimals.jsonl' (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')
\copy lines (line) FROM 'sql/captured/mysql_types.jsonl' (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')
SELECT count(*), string_agg(line, E'\n') FILTER (WHERE arrives(line::json) IS NOT TRUE) AS inexact FROM lines;
\i sql/common/teardown.psql
