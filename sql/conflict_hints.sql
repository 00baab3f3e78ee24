-- No conflict's hint offers a rule that would leave the table unequal to its source.
\i sql/common/setup.psql

CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 10), (2, 20);
CREATE TABLE conflicting (n serial, change text);
INSERT INTO conflicting (change) VALUES
  (ins('t', '{"id":1,"n":0}')), (upd('t', '{"id":1,"n":0}', '{"id":1,"n":1}')),
  (upd('t', '{"id":3,"n":0}', '{"id":3,"n":1}')), (upd('t', '{"id":1,"n":10}', '{"id":2,"n":10}')),
  (del('t', '{"id":1,"n":0}')), (del('t', '{"id":3}'));
CREATE FUNCTION hints(stream text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT regexp_replace(apply(change, stream), '.*conflict (\w+) on.*HINT: ([^\n]*).*', '\1: \2') FROM conflicting ORDER BY n
$$;
SELECT hints('default');

-- On a two-way stream, taking the source's side at both sites would swap their rows.
SELECT FROM repl_create_stream('both', two_way => true, filtered_at_source => true);
SELECT hints('both');

-- Where several streams write the table, the local row may be another source's.
SELECT FROM repl_drop_stream('both');
SELECT FROM repl_create_stream('east');
SELECT FROM repl_create_stream('west');
BEGIN;
SELECT apply(ins('t', '{"id":4}'), 'east');
SELECT hints('west');
COMMIT;
\i sql/common/teardown.psql
