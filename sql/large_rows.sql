-- Large rows in the conflict log, and in the views that show rows as jsonb.
\i sql/common/setup.psql

-- Each large row is written by itself, and all of them end up in one entry.
CREATE TABLE t (id int PRIMARY KEY, n int, body text);
INSERT INTO t VALUES (1, 100, repeat('l', 1100000)), (2, 100, 'small');
SELECT FROM repl_set_table('t', update_differs => 'overwrite');
SELECT apply(upd('t', json_build_object('id', 1, 'n', 0, 'body', repeat('o', 1200000))::text, '{"id":1,"n":1}')
          || upd('t', '{"id":2,"n":0}', json_build_object('id', 2, 'n', 1, 'body', repeat('n', 1300000))::text));
SELECT key, part, image - 'body', left(image ->> 'body', 5), length(image ->> 'body')
FROM repl_conflicts, LATERAL (VALUES ('local', local_row), ('old', source_old), ('new', source_new), ('result', result_row)) v (part, image)
WHERE relation = 't'::regclass ORDER BY id, part;

-- A row that is past one of jsonb's limits is abridged.  Depth is the one that is cheap to reach.
CREATE TABLE deep (id int PRIMARY KEY, doc json);
INSERT INTO deep VALUES (1, (repeat('[', 3000) || repeat(']', 3000))::json);
SELECT FROM repl_set_table('deep', insert_exists => 'overwrite');
SELECT apply(ins('deep', '{"id":1,"doc":1}'));
SET max_stack_depth = '100kB';
SELECT key, left(local_row #>> '{}', 20), result_row FROM repl_conflicts WHERE relation = 'deep'::regclass;
RESET max_stack_depth;
\i sql/common/teardown.psql
