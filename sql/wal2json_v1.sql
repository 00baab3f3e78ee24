-- wal2json's format version 1: one object for each transaction.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text, n int);
SELECT FROM repl_create_stream('s');

-- With the plugin's defaults there is no position.
SELECT apply('{"change":[
  {"kind":"insert","schema":"app","table":"t","columnnames":["id","v","n"],"columntypes":["integer","text","integer"],"columnvalues":[1,"a",1]},
  {"kind":"insert","schema":"app","table":"t","columnnames":["id","v","n"],"columntypes":["integer","text","integer"],"columnvalues":[2,null,2]},
  {"kind":"update","schema":"app","table":"t","columnnames":["id","v","n"],"columntypes":["integer","text","integer"],"columnvalues":[3,"b",1],
   "oldkeys":{"keynames":["id"],"keytypes":["integer"],"keyvalues":[1]}},
  {"kind":"delete","schema":"app","table":"t","oldkeys":{"keynames":["id"],"keytypes":["integer"],"keyvalues":[2]}}]}'::text, 's');
SELECT contents('t');

-- With every include-* option, and a logical message.  The second delivery is a duplicate.
SELECT apply('{"xid":700,"nextlsn":"0/100","timestamp":"2024-03-04 05:06:07.1+00","origin":0,"change":[
  {"kind":"message","transactional":true,"prefix":"p","content":"hello"},
  {"kind":"insert","schema":"app","table":"t","columnnames":["id","v","n"],"columntypes":["integer","text","integer"],
   "columntypeoids":[23,25,23],"columnpositions":[1,2,3],"columnoptionals":[false,true,true],"columndefaults":[null,null,null],
   "columnvalues":[4,"c",4],"pk":{"pknames":["id"],"pktypes":["integer"]}}]}'::text, 's') FROM generate_series(1, 2);
-- An empty transaction moves the position.
SELECT apply('{"nextlsn":"0/200","change":[]}'::text, 's');
-- Without schemas and types, as jsonb, whose keys are reordered.  The absent v keeps its value.
SELECT apply('{"nextlsn":"0/300","change":[{"kind":"update","table":"t","columnnames":["id","n"],"columnvalues":[4,5],
               "oldkeys":{"keynames":["id"],"keyvalues":[4]}}]}'::jsonb, 's');
SELECT contents('t');

-- A FULL old image leaves its NULLs out.
CREATE TABLE keyless (a int, b text);
INSERT INTO keyless VALUES (1, 'stay'), (1, NULL), (NULL, NULL);
SELECT trial('keyless', '', '{"change":[
  {"kind":"update","schema":"app","table":"keyless","columnnames":["a","b"],"columnvalues":[2,null],"oldkeys":{"keynames":["a"],"keyvalues":[1]}},
  {"kind":"delete","schema":"app","table":"keyless","oldkeys":{"keynames":[],"keyvalues":[]}}]}');

-- Names are not SQL: they arrive bare.
CREATE TABLE "Odd.na: me" (id int);
SELECT apply('{"change":[{"kind":"insert","schema":"app","table":"Odd.na: me","columnnames":["id"],"columnvalues":[1]}]}'::text);

-- Malformed changes.
SELECT apply('{"change":[{"kind":"insert","table":"t","columnnames":["id","v"],"columnvalues":[9]}]}'::text);
SELECT apply('{"change":[{"kind":"insert","table":"t","columnnames":["id"],"columnvalues":[9,9]}]}'::text);
SELECT apply('{"change":[{"kind":"merge","table":"t"}]}'::text);
SELECT apply('{"change":[{"kind":"delete","table":"t"}]}'::text);
SELECT apply('{"nextlsn":"soon","change":[]}'::text);
-- What the plugin makes of a type in a quoted schema.
SELECT apply('{"change":[{"kind":"insert","table":"t","columnnames":["id"],"columntypes":[""My".num"],"columnvalues":[9]}]}'::text);
\i sql/common/teardown.psql
