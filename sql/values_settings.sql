-- No stored value depends on the settings of the session that applies it.
\i sql/common/setup.psql

CREATE TABLE t (id int PRIMARY KEY, at timestamptz, clock timetz, day date, words tsvector, path text,
                noon timestamptz DEFAULT '2030-01-01 12:00'::timestamp);
SELECT FROM repl_set_table('t', column_map => $${"day": "at::date", "words": "to_tsvector(body)", "path": "'a\\b'"}$$);
CREATE FUNCTION sample(id int) RETURNS text
RETURN ins('t', format('{"id":%s,"at":"2030-01-01 20:00","clock":"10:00","body":"running"}', id))
    || ins('t', format('{"id":%s,"at":"2030-01-01 20:00 EST","clock":null,"body":""}', id + 1));
SELECT apply(sample(10));
SET TimeZone = 'Asia/Tokyo'; SET timezone_abbreviations = 'Australia'; SET default_text_search_config = german;
SET standard_conforming_strings = off;
SELECT apply(sample(20));
SELECT current_setting('TimeZone'), current_setting('timezone_abbreviations');
SET TimeZone = UTC; RESET timezone_abbreviations; RESET default_text_search_config; RESET standard_conforming_strings;
SELECT count(*), at, clock, day, path, noon FROM t GROUP BY at, clock, day, words, path, noon ORDER BY at;

-- The database's zone counts, and not that of the connection.  GoldenGate's times are read in the caller's.
CREATE TABLE moments (id int PRIMARY KEY, at timestamptz, local timestamp, day date);
ALTER DATABASE :"DBNAME" SET TimeZone = 'Europe/Berlin';
\set ECHO none
\connect
SET search_path = app, public; SET DateStyle = ISO; SET IntervalStyle = postgres;
\set ECHO all
SET TimeZone = 'Asia/Tokyo';
SELECT apply(ins('moments', '{"id":1,"at":"2030-01-01 12:00"}'));
SELECT apply('{"table":"APP.MOMENTS","op_type":"I","after":{"ID":2,"AT":"2030-01-01:12:00:00"}}'::text);

-- A timestamptz becomes the same timestamp or date, whichever zone it was printed in.
CREATE FUNCTION printed(tab text, new json) RETURNS text
RETURN format(E'{"op":"insert","table":"%s","values":"text","new":%s}\n', tab, new);
SELECT apply(printed('moments', '{"id":3,"local":"2030-01-02 05:00:00+09","day":"2030-01-02 05:00:00+09"}')
          || printed('moments', '{"id":4,"local":"2030-01-01 20:00:00+00","day":"2030-01-01 20:00:00+00"}'));
SELECT counts(repl_refresh('moments', delete_extra => false,
                           query => $$SELECT 5 AS id, timestamptz '2030-01-01 20:00+00' AS local$$));
SET TimeZone = UTC;
SELECT * FROM moments ORDER BY id;
ALTER DATABASE :"DBNAME" SET TimeZone = UTC;

-- A name that the caller's search_path finds keeps its meaning.
CREATE SCHEMA aside CREATE TABLE t ();
CREATE TABLE named (r regclass);
SET search_path = aside, app, public;
SELECT counts(repl_refresh('named', query => $$SELECT 't'::regclass AS r$$));
SET search_path = app, public;
SELECT r FROM named;
DROP TABLE aside.t;
DROP SCHEMA aside;

-- Whatever style the reader of a slot had, a value keeps its meaning or is refused.
CREATE TYPE event AS (note text, at timestamptz, span interval);
CREATE TABLE styled (span interval, spans interval[], at timestamptz, during tstzrange, e event, b bytea);
CREATE FUNCTION arrives(name text, value anyelement, settings text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  outcome text;
BEGIN
  EXECUTE settings;
  outcome := brief(apply(printed('styled', json_build_object(name, value::text))));
  IF outcome = 'applied=1' THEN
    EXECUTE format('SELECT (%I = $1)::text FROM styled', name) INTO outcome USING value;
  END IF;
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN outcome;
END $$;
SELECT style, string_agg(DISTINCT outcome, ' ')
FROM unnest('{postgres,postgres_verbose,sql_standard,iso_8601}'::text[]) style,
     unnest('{-3 days -4 hours, -3 days +4 hours, 3 days -4 hours, -14 months, -1 month -1 day -1 sec, -4 hours}'::interval[]) span,
     concat('SET LOCAL IntervalStyle = ', style) settings,
     unnest(ARRAY[arrives('span', span, settings), arrives('spans', ARRAY[span, -span], settings),
                  arrives('e', ROW('-1 2:03', '2030-01-03 04:00+00', span)::event, settings)]) outcome
GROUP BY style ORDER BY style;
SELECT style, zone, arrives('at', at, settings), arrives('during', tstzrange(at, NULL), settings),
       arrives('e', ROW('', at, '0')::event, settings),
       arrives('e', ROW('Wed Feb 19 20:00:00 2031 CST', NULL, '0')::event, settings)
FROM unnest('{ISO,Postgres,SQL}'::text[]) style, unnest('{Asia/Shanghai,UTC+3,Asia/Kathmandu}'::text[]) zone,
     format('SET LOCAL DateStyle = %s, MDY; SET LOCAL TimeZone = %L', style, zone) settings,
     (SELECT timestamptz '2031-03-03 12:00:00.5+00') v (at)
ORDER BY style, zone;
SELECT apply(ins('styled', '{"at":"Wed Feb 19 20:00:00 2031 CST"}'));

-- Under bytea_output = escape, wal2json has dropped two characters.
SELECT apply(format('{"op":"insert","table":"styled","values":"wal2json","new":{"b":%s}}', to_json(sent)))
FROM unnest(ARRAY['llo world', '\000', '00ff']) sent;
\i sql/common/teardown.psql
