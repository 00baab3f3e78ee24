-- wal2json's format version 2: one object for each change.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, v text, n int);
SELECT FROM repl_create_stream('s');

-- With the plugin's defaults there is no position.
SELECT apply('{"action":"B"}
{"action":"I","schema":"app","table":"t","columns":[{"name":"id","type":"integer","value":1},{"name":"v","type":"text","value":"a"},{"name":"n","type":"integer","value":1}]}
{"action":"I","schema":"app","table":"t","columns":[{"name":"id","value":2},{"name":"v","value":null},{"name":"n","value":2}]}
{"action":"U","schema":"app","table":"t","columns":[{"name":"id","value":3},{"name":"n","value":7}],"identity":[{"name":"id","value":1}]}
{"action":"D","schema":"app","table":"t","identity":[{"name":"id","value":2}]}
{"action":"C"}'::text, 's');
SELECT contents('t');

-- With every include-* option, and logical messages.  The second delivery is a duplicate.
SELECT apply('{"action":"M","transactional":false,"prefix":"p","content":"hello"}
{"action":"B","xid":700,"timestamp":"2024-03-04 05:06:07.1+00","origin":0,"lsn":"0/100","nextlsn":"0/130"}
{"action":"M","xid":700,"lsn":"0/80","transactional":true,"prefix":"p","content":"hello"}
{"action":"I","xid":700,"timestamp":"2024-03-04 05:06:07.1+00","origin":0,"lsn":"0/90","schema":"app","table":"t",
 "columns":[{"name":"id","type":"integer","typeoid":23,"value":4,"optional":false,"position":1,"default":null}],"pk":[{"name":"id","type":"integer","typeoid":23}]}
{"action":"C","xid":700,"timestamp":"2024-03-04 05:06:07.1+00","origin":0,"lsn":"0/100","nextlsn":"0/130"}'::text, 's')
FROM generate_series(1, 2);
-- This commit starts where the last one ended, and its row is older than both.  It is new.
SELECT apply('{"action":"B","lsn":"0/130","nextlsn":"0/160"}
{"action":"D","lsn":"0/10","schema":"app","table":"t","identity":[{"name":"id","value":4}]}
{"action":"C","lsn":"0/130","nextlsn":"0/160"}'::text, 's');
-- With include-transaction off, a row's LSN is no position.
SELECT apply('{"action":"I","lsn":"0/20","schema":"app","table":"t","columns":[{"name":"id","value":5}]}'::jsonb);
SELECT contents('t');

-- A FULL identity is compared.
SELECT brief(apply('{"action":"D","table":"t","identity":[{"name":"id","value":3},{"name":"v","value":null},{"name":"n","value":7}]}'::text));
-- An absent text column may be unchanged TOAST, so a missing row is not made up.
SELECT apply('{"action":"U","table":"t","columns":[{"name":"id","value":9},{"name":"n","value":1}],"identity":[{"name":"id","value":9}]}'::text,
             arguments => 'handle_collisions => true');

-- bytea lacks its \x except in domains and arrays; json comes as a string; numbers keep their digits.
CREATE DOMAIN blob AS bytea;
CREATE TABLE vals (b bytea, d blob, a bytea[], j jsonb, k json, n numeric, f float8, yes bool);
SELECT apply('{"action":"I","table":"vals","columns":[{"name":"b","value":"00c0ff"},{"name":"d","value":"\\x00c0ff"},
  {"name":"a","value":"{\"\\\\x01\"}"},{"name":"j","value":"null"},{"name":"k","value":"{\"z\":1,  \"z\":2}"},
  {"name":"n","value":9007199254740993.2500},{"name":"f","value":-0},{"name":"yes","value":true}]}
{"action":"I","table":"vals","columns":[{"name":"b","value":""},{"name":"j","value":null},{"name":"n","value":"NaN"}]}'::text);
SELECT * FROM vals;

-- One TRUNCATE arrives as a message for each table, the referenced one first.
CREATE TABLE child (id int REFERENCES t);
SELECT trial('t', '', '{"action":"B"} {"action":"T","schema":"app","table":"t"} {"action":"T","schema":"app","table":"child"} {"action":"C"}');

-- Malformed changes.
SELECT apply('{"action":"X"}'::text);
SELECT apply('{"action":"I","columns":[]}'::text);
SELECT apply('{"action":"I","table":"t","columns":[{"name":"id"}]}'::text);
SELECT apply('{"action":"I","table":"t","columns":[{"value":1}]}'::text);
SELECT apply('{"action":"I","table":"vals","columns":[{"name":"b","value":"xyz"}]}'::text);
\i sql/common/teardown.psql
