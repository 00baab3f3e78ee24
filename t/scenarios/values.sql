-- Values reach the target unchanged, whatever their type and the sessions' settings.

-- scenario: no digit of a number is lost
-- both:
CREATE TABLE t (id bigint PRIMARY KEY, exact numeric, approximate float8, small float4);
-- changes:
INSERT INTO t VALUES (9007199254740992, 0.00000000000000000000419, 0.1::float8 + 0.2::float8, 1e-37),
                     (9007199254740993, 7.5000, '-0', 16777216),
                     (-9223372036854775808, -1e25, 1.7976931348623157e308, '-0');
-- check: SELECT * FROM t ORDER BY id
-- expect:
-9223372036854775808|-10000000000000000000000000|1.7976931348623157e+308|-0
9007199254740992|0.00000000000000000000419|0.30000000000000004|1e-37
9007199254740993|7.5000|-0|1.6777216e+07

-- scenario: NaN and infinity
-- formats: pgoutput test_decoding
-- both:
CREATE TABLE t (id int PRIMARY KEY, n numeric, f float8);
-- changes:
INSERT INTO t VALUES (1, 'NaN', 'NaN'), (2, 'Infinity', '-Infinity');

-- scenario: wal2json sends NaN and infinity as null
-- formats: wal2json1 wal2json2
-- both:
CREATE TABLE t (id int PRIMARY KEY, n numeric, f float8);
-- changes:
INSERT INTO t VALUES (1, 'NaN', '-Infinity');
-- expect: (1,,)

-- scenario: bytea alone, in a domain and in an array
-- both:
CREATE DOMAIN picture AS bytea;
CREATE TABLE t (id int PRIMARY KEY, plain bytea, wrapped picture, many bytea[]);
-- changes:
INSERT INTO t VALUES (1, '\x00be5c', '\x00be5c', ARRAY['\x00ff'::bytea]), (2, '', '', '{}'),
                     (3, '\x5c783431', '\x1234', NULL);
-- check: SELECT * FROM t ORDER BY id
-- expect:
1|\x00be5c|\x00be5c|{"\\x00ff"}
2|\x|\x|{}
3|\x5c783431|\x1234|NULL

-- scenario: bytea as a key
-- both:
CREATE TABLE t (k bytea PRIMARY KEY, n int);
INSERT INTO t VALUES ('\x00', 0), ('\x3030', 0), ('', 0);
-- changes:
UPDATE t SET n = 1 WHERE k = '\x00';
DELETE FROM t WHERE k = '';

-- scenario: JSON's null stays apart from SQL's, and json keeps its spelling
-- both:
CREATE TABLE t (id int PRIMARY KEY, parsed jsonb, verbatim json);
-- changes:
INSERT INTO t VALUES (1, 'null', '{"a":1,   "a":2}'), (2, NULL, NULL), (3, '"null"', '"[1]"');
-- check: SELECT id, jsonb_typeof(parsed), verbatim FROM t ORDER BY id
-- expect:
1|null|{"a":1,   "a":2}
2|NULL|NULL
3|string|"[1]"

-- scenario: names and values that need quotes
-- both:
CREATE TABLE "A.b: ""c""" (id int PRIMARY KEY, "n[0]" varchar(20), bits varbit, "select" text, "ID" int);
-- changes:
INSERT INTO "A.b: ""c""" VALUES (1, 'd''Arc''', B'001', 'null', 7);
-- check: TABLE "A.b: ""c"""
-- expect: 1|d'Arc'|001|null|7

-- scenario: text with escapes and characters beyond ASCII
-- both:
CREATE TABLE t (k text PRIMARY KEY, padded char(4), "größe" text);
-- changes:
INSERT INTO t VALUES (E'a\nb\tc\\d"e/\x01', 'x', 'żółć 🐘'), ('', '', E'\\u0041'), (' ', NULL, 'NULL');
UPDATE t SET padded = 'y' WHERE length(k) <> 1;

-- scenario: arrays
-- both:
CREATE TABLE t (id int PRIMARY KEY, n int[], s text[], j jsonb[]);
ALTER TABLE t REPLICA IDENTITY FULL;
-- changes:
INSERT INTO t VALUES (1, '[-1:0]={1,NULL}', ARRAY['NULL', NULL, 'a,"b"', ''], ARRAY['null'::jsonb, NULL]),
                     (2, '{{1,2},{3,4}}', '{}', NULL);
UPDATE t SET s = s || 'z'::text;

-- scenario: composites, enums, ranges and domains
-- formats: pgoutput wal2json1 wal2json2 test_decoding -binary
-- both:
CREATE TYPE mood AS ENUM ('calm', 'very "odd"');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (m mood, note text, p positive[]);
CREATE TABLE t (k mood PRIMARY KEY, c pair, cs pair[], r tstzrange, mr int4multirange, p positive);
ALTER TABLE t REPLICA IDENTITY FULL;
-- changes:
INSERT INTO t VALUES ('calm', ('calm', 'a,b', '{1}'), ARRAY[(NULL, '', NULL)::pair], '[2024-03-04,)', '{[1,3),[7,9)}', 1),
                     ('very "odd"', (NULL, NULL, NULL), NULL, 'empty', '{}', NULL);
UPDATE t SET p = 5;

-- scenario: the other built-in types, as a whole before image
-- both:
CREATE TABLE t (b bool, u uuid, i inet, m macaddr, cash money, x xml, v tsvector, l pg_lsn, o oid, c "char",
                d date, t time, tz timetz, ts timestamp, tstz timestamptz, span interval, g polygon, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
-- changes:
INSERT INTO t VALUES (true, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '192.0.2.1/24', '08:00:2b:01:02:03', -1234.56,
                      '<a>b</a>', 'fat:1 cat:2A', '1/A', 4294967295, 'q', '0044-03-15 BC', '24:00', '01:02+05:30',
                      'infinity', '2024-03-04 05:06:07.000008+02', '-1 year 2 days -00:00:03', '((0,0),(1,1),(2,0))', 0);
UPDATE t SET n = 1, b = false;

-- scenario: the target's type modifiers apply
-- formats: pgoutput wal2json1 wal2json2 test_decoding -binary
-- source:
CREATE TABLE t (id int PRIMARY KEY, n numeric, moment timestamp, flag bool);
-- target:
CREATE TABLE t (id bigint PRIMARY KEY, n numeric(4, 1), moment timestamp(0), flag bool);
-- changes:
INSERT INTO t VALUES (1, 1.26, '2024-03-04 05:06:07.8', true);
-- check: TABLE t
-- expect: 1|1.3|2024-03-04 05:06:08|t

-- scenario: a value too long for the target is not cut
-- source:
CREATE TABLE t (id int PRIMARY KEY, code varchar(9));
-- target:
CREATE TABLE t (id int PRIMARY KEY, code varchar(3));
-- changes:
INSERT INTO t VALUES (1, 'abcd');
-- error: 22001: .*code
-- expect:

-- scenario: a domain at the target refuses NULL
-- formats: pgoutput wal2json1 wal2json2 test_decoding -binary
-- source:
CREATE TABLE t (id int PRIMARY KEY, n int);
-- target:
CREATE DOMAIN required AS int NOT NULL;
CREATE TABLE t (id int PRIMARY KEY, n required);
-- changes:
INSERT INTO t VALUES (1, NULL);
-- error: 23502
-- expect:

-- scenario: a binary value is not read as another type of its size
-- formats: pgoutput/binary
-- source:
CREATE TABLE t (id int PRIMARY KEY, reading float4);
-- target:
CREATE TABLE t (id int PRIMARY KEY, reading int);
-- changes:
INSERT INTO t VALUES (1, 1.5);
-- error: ERROR.*reading
-- expect:

-- scenario: the caller's settings do not change what a value means
-- both:
CREATE TABLE t (id int PRIMARY KEY, d date, span interval, a text[], x xml, moment timestamptz);
-- changes:
INSERT INTO t VALUES (1, '2024-03-04', '-1 day +02:00', ARRAY[NULL, 'NULL'], 'no <b>root</b>', '2024-03-04 05:06+00'),
                     (2, '0001-02-03', '-1 year -2 months 3 days', NULL, NULL, NULL);
-- caller:
SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET TimeZone = 'Asia/Kolkata';
SET array_nulls = off; SET xmloption = document;

-- scenario: the caller's settings do not change which keyless row matches
-- both:
CREATE TABLE t (f float8, d date, b bytea, p point, n int);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (0.3, '2024-03-04', '\x01', '(0.3,0)', 0), (0.30000000000000004, '2024-03-04', '\x01', '(0.3,0)', 0);
-- changes:
UPDATE t SET n = 1 WHERE f > 0.3;
-- caller:
SET extra_float_digits = -3; SET DateStyle = German; SET bytea_output = escape;

-- scenario: a reader's time zone and unambiguous interval style do no harm
-- both:
CREATE TABLE t (id int PRIMARY KEY, moment timestamptz, span interval);
-- changes:
INSERT INTO t VALUES (1, '2024-03-04 05:06+00', '-1 day +02:00');
-- reader:
SET TimeZone = 'Asia/Kathmandu'; SET IntervalStyle = iso_8601; SET DateStyle = 'ISO, DMY';

-- scenario: a date in the reader's SQL style is refused
-- formats: pgoutput wal2json1 wal2json2 test_decoding -binary
-- both:
CREATE TABLE t (id int PRIMARY KEY, d date);
-- changes:
INSERT INTO t VALUES (1, '2024-03-04');
-- reader: SET DateStyle = 'SQL, DMY';
-- error: 04/03/2024.*DateStyle
-- expect:

-- scenario: a timestamp in the reader's German style is refused
-- formats: pgoutput wal2json1 wal2json2 test_decoding -binary
-- both:
CREATE TABLE t (id int PRIMARY KEY, moment timestamptz);
-- changes:
INSERT INTO t VALUES (1, '2024-03-04 05:06');
-- reader: SET DateStyle = German;
-- error: 04\.03\.2024.*DateStyle
-- expect:

-- scenario: a date in the reader's Postgres style is refused inside an array
-- formats: pgoutput wal2json1 wal2json2 test_decoding -binary
-- both:
CREATE TABLE t (id int PRIMARY KEY, days date[]);
-- changes:
INSERT INTO t VALUES (1, '{2024-03-04}');
-- reader: SET DateStyle = 'Postgres, DMY';
-- error: 04-03-2024.*DateStyle
-- expect:

-- scenario: a date in the reader's SQL style is refused inside a range
-- formats: pgoutput wal2json1 wal2json2 test_decoding -binary
-- both:
CREATE TABLE t (id int PRIMARY KEY, stay daterange);
-- changes:
INSERT INTO t VALUES (1, '[2024-03-04,)');
-- reader: SET DateStyle = 'SQL, DMY';
-- error: 04/03/2024.*DateStyle
-- expect:

-- scenario: bytea in the reader's escape style
-- formats: pgoutput test_decoding
-- both:
CREATE TABLE t (id int PRIMARY KEY, b bytea);
-- changes:
INSERT INTO t VALUES (1, 'cafe'), (2, '\x005cff');
-- reader: SET bytea_output = escape;
