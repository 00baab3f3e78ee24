-- A queue's offsets as positions.
\i sql/common/setup.psql
\i sql/common/pgoutput.psql
\i sql/common/queue.psql
CREATE TABLE t (n int);
SELECT FROM repl_create_stream('s');

CREATE FUNCTION send(part text, offsets bigint[], changes anycompatible, stream text DEFAULT 's') RETURNS text
LANGUAGE sql AS $$ SELECT apply(changes, stream, format('partition => %L, offsets => %L', part, offsets)) $$;
CREATE FUNCTION add(n int) RETURNS text RETURN ins('t', format('{"n":%s}', n));
CREATE FUNCTION at(part text) RETURNS text RETURN (SELECT position FROM repl_positions WHERE partition = part);
CREATE FUNCTION drain() RETURNS text LANGUAGE sql AS $$
  WITH gone AS (DELETE FROM t RETURNING n) SELECT string_agg(n::text, ' ' ORDER BY n) FROM gone
$$;

-- Offset 0 is a position like any other.  Offsets may have gaps, and each partition has its own.
SELECT send('a/0', '{0}', add(1));
SELECT at('a/0');
SELECT send('a/0', '{0}', add(1));
SELECT send('a/0', '{0,1,5}', ARRAY[add(1), add(2), add(3)]);
SELECT send('a/0', '{1}', add(2)::jsonb);
SELECT send('a/1', '{1}', add(4)::json);
SELECT send('a/1', '{9223372036854775807}', convert_to(add(5), 'UTF8')) FROM generate_series(1, 2);
SELECT drain();

-- A message holds several records, whole transactions, or nothing.  Positions in it don't count.
SELECT send('b/0', '{1,2,3}', ARRAY[add(1) || add(2), txn('"0/10"', add(3) || add(4)) || txn('7', add(5)),
  '{"position":7,"op":"insert","table":"t","new":{"n":6}}']) FROM generate_series(1, 2);
SELECT send('b/0', '{4}', '{"nextlsn":"0/8","change":[{"kind":"insert","schema":"app","table":"t","columnnames":["n"],"columnvalues":[7]}]}'::text)
FROM generate_series(1, 2);
SELECT send('b/0', '{5,6,7}', ARRAY['', '[]', NULL]);
SELECT send('b/0', '{8}', NULL::bytea);
SELECT send('b/0', '{}', '{}'::text[]), send('b/0', '{}', NULL::text[]);
SELECT drain();

-- Debezium's delete is followed by a tombstone.
CREATE TABLE d (n int PRIMARY KEY);
SELECT send('debezium', '{1,2,3}', ARRAY['{"op":"c","source":{"schema":"app","table":"d"},"before":null,"after":{"n":1}}',
  '{"op":"d","source":{"schema":"app","table":"d"},"before":{"n":1},"after":null}', NULL]::bytea[]) FROM generate_series(1, 2);

-- Within a call, a message may come again, but nothing new may lie behind.
SELECT send('c/0', '{1,2,1,2,3}', ARRAY[add(1), add(2), add(1), add(2), add(3)]);
SELECT send('c/0', '{5,3,5,6}', ARRAY[add(5), add(3), add(5), add(6)]);
SELECT send('c/0', '{7,7}', ARRAY[add(7), add(8)]);
SELECT send('c/0', '{8,7}', ARRAY[add(8), add(7)]);
SELECT send('c/1', '{1,0}', ARRAY[add(1), add(0)]);
SELECT at('c/0'), at('c/1'), drain();

-- Wrong arguments.
SELECT send(NULL, '{1}', add(1));
SELECT brief(send('', '{1}', add(1)));
SELECT apply(add(1), 's', $$partition => 'd/0', offsets => '{1}', lsns => '{0/1}'$$);
SELECT send('d/0', '{-1}', add(1));
SELECT send('d/0', '{NULL}', add(1));
SELECT send('d/0', '{1,2}', add(1) || add(2));
SELECT brief(send('d/0', '{1}', ARRAY[add(1), add(2)])), brief(send('d/0', '{1}', NULL::text[]));

-- Offsets compare with no other kind of position, even that of an unfinished transaction.
SELECT apply(txn('1', add(1)), 's', $$partition => 'integer'$$);
SELECT send('integer', '{2}', add(2));
SELECT apply(m_begin('0/10'), 's', $$partition => 'lsn'$$);
SELECT brief(send('lsn', '{2}', NULL::text));
SELECT brief(apply(txn(pos, add(2)), 's', $$partition => 'a/0'$$)) FROM unnest(ARRAY['9', '"0/9"']) pos;
SELECT drain();

-- An error names the offset and undoes the call.  repl_set_position skips a message, or goes back.
\set SHOW_CONTEXT errors
SELECT repl_apply(ARRAY[add(1), '{"op":"upsert"}'], 's', partition => 'e/0', offsets => '{10,11}');
SELECT repl_apply(ARRAY[del('t', '{"n":1}'), add(1)], 's', NULL, NULL, 'e/0', '{10,11}');
\set SHOW_CONTEXT never
SELECT at('e/0');
SELECT FROM repl_set_position('s', '10', 'e/0');
SELECT send('e/0', '{10,11}', ARRAY[del('t', '{"n":1}'), add(1)]);
SELECT FROM repl_set_position('s', '10', 'e/0');
SELECT send('e/0', '{10,11}', ARRAY[add(0), add(1)]);
SELECT FROM repl_set_position('s', NULL, 'e/0');
SELECT send('e/0', '{0}', add(2));
SELECT drain();

-- repl_explain moves nothing.
SELECT n, resolution, result_row FROM repl_explain(ARRAY[add(2), add(3)], 's', partition => 'e/0', offsets => '{0,1}');
SELECT at('e/0'), drain();

-- wal2json's BEGIN, rows and COMMIT, in calls that start and end anywhere and overlap.
CREATE TABLE topic (part text, o bigint, message bytea);
CREATE FUNCTION publish(part text, VARIADIC messages bytea[]) RETURNS void LANGUAGE sql AS $$
  INSERT INTO topic SELECT part, o - 1, m FROM unnest(messages) WITH ORDINALITY u (m, o)
$$;
CREATE FUNCTION consume(part text, first int, last int, stream text DEFAULT 's') RETURNS text LANGUAGE sql AS $$
  SELECT send($1, array_agg(o ORDER BY o), array_agg(message ORDER BY o), stream)
  FROM topic WHERE part = $1 AND o BETWEEN first AND last
$$;
CREATE FUNCTION w(action text, tab text DEFAULT NULL, n int DEFAULT NULL) RETURNS bytea
RETURN convert_to(json_strip_nulls(json_build_object('action', action, 'lsn', '0/10', 'schema', 'app', 'table', tab,
  'timestamp', '2024-03-04 05:06:07+00',
  'columns', CASE WHEN n IS NOT NULL THEN json_build_array(json_build_object('name', 'n', 'value', n)) END))::text, 'UTF8');
SELECT FROM publish('w', w('B'), w('I', 't', 1), w('I', 't', 2), w('C'), w('B'), w('I', 't', 3), w('C'), w('I', 't', 4));
SELECT consume('w', f, l) FROM (VALUES (0, 0), (0, 1), (0, 0), (1, 2), (2, 5), (0, 3), (4, 4), (5, 7), (0, 7)) v (f, l);
SELECT drain();

-- A repeated Relation message does not replace a later one, nor a repeated COMMIT end a later transaction.
CREATE TABLE p (a int, b int);
SELECT FROM publish('p', VARIADIC
  m_txn('0/200', m_relation(1, 'p', 'd', 'a int4'), m_insert(1, '{1}')) ||
  m_txn('0/100', m_relation(1, 'p', 'd', 'b int4', 'a int4'), m_insert(1, '{20,2}'), m_insert(1, '{30,3}')));
SELECT consume('p', f, l) FROM (VALUES (0, 6), (0, 3), (7, 8), (0, 8)) v (f, l);
SELECT contents('p');
SELECT send('p', '{9}', m_insert(1, '{40,4}'));

-- A producer that starts a transaction again would have its first rows applied twice.
SELECT FROM publish('again', w('B'), w('B'), w('I', 't', 1), w('B'), w('I', 't', 1), w('I', 't', 2), w('C'));
SELECT consume('again', 0, 6);
SELECT consume('again', 0, 2);
SELECT FROM repl_set_position('s', '4', 'again');
SELECT consume('again', 0, 6);
SELECT drain();

-- A truncate waits for the other tables of its statement, whatever is repeated meanwhile.
CREATE TABLE parent (n int PRIMARY KEY);
CREATE TABLE child (n int REFERENCES parent);
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (1);
SELECT FROM publish('trunc', w('B'), w('C'), w('B'), w('T', 'parent'), w('T', 'child'), w('I', 'parent', 2), w('C'));
SELECT consume('trunc', f, l) FROM (VALUES (0, 3), (0, 3), (0, 1), (3, 4), (4, 6), (0, 6)) v (f, l);
SELECT contents('parent'), contents('child');

-- A deferrable key is checked at the COMMIT of its own transaction, not at a repeated one.
CREATE TABLE seats (n int UNIQUE DEFERRABLE INITIALLY DEFERRED, id serial PRIMARY KEY);
SELECT FROM publish('seats', w('B'), w('I', 'seats', 1), w('C'), w('B'), w('I', 'seats', 1), w('C'));
SELECT brief(consume('seats', f, l)) FROM (VALUES (0, 4), (0, 4), (5, 5)) v (f, l);

-- What fails is queued once, with its offset, and the rest of its transaction joins it.
SELECT FROM repl_create_stream('q', on_error => 'queue');
CREATE TABLE small (n int PRIMARY KEY CONSTRAINT is_small CHECK (n < 10));
SELECT FROM publish('q', w('B'), w('I', 'small', 10), w('I', 'small', 1), w('C'), w('B'), w('I', 'small', 2), w('C'));
SELECT consume('q', f, l, 'q') FROM (VALUES (0, 1), (0, 1), (1, 6), (0, 6)) v (f, l);
SELECT queued();
SELECT position FROM repl_failed ORDER BY id;
ALTER TABLE small DROP CONSTRAINT is_small;
SELECT retry('q');
SELECT contents('small'), at('q');

-- collisions_until is an offset, and the log shows offsets.
SELECT FROM repl_create_stream('load', collisions_until => '1');
SELECT send('load', '{0,1}', ARRAY[ins('small', '{"n":1}'), txn('99', del('small', '{"n":3}'))], 'load');
SELECT brief(send('load', '{2}', del('small', '{"n":3}'), 'load'));
SELECT conflict, position FROM repl_conflicts WHERE stream = 'load' ORDER BY id;
SELECT handling_collisions FROM repl_stat_streams WHERE stream = 'load';

-- An echo moves the position, and stays an echo when an earlier transaction is repeated.
SELECT FROM repl_create_stream('peer', two_way => true);
SELECT FROM publish('peer', VARIADIC
  m_txn('0/100', m_relation(1, 't', 'd', 'n int4'), m_insert(1, '{1}')) ||
  m_txn('0/200', 'O' || lsn('0/0') || cstr('replapply_1'), m_insert(1, '{2}')));
SELECT consume('peer', 0, 5, 'peer');
SELECT consume('peer', 0, 4, 'peer');
SELECT consume('peer', 6, 7, 'peer');
SELECT drain();

-- The lag is that of the last transaction, whatever comes after it.
SELECT send('peer', '{8}', NULL::text, 'peer');
SELECT lag > '0' FROM repl_stat_streams WHERE stream = 'peer';

-- A call larger than a window, half of it repeated.
SELECT send('big', array_agg(o), array_agg(add(o))) FROM generate_series(1, 10000) o;
SELECT send('big', array_agg(o), array_agg(add(o))) FROM generate_series(1, 20000) o;
SELECT count(*), count(DISTINCT n) FROM t;

\i sql/common/teardown.psql
