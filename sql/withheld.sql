-- Columns that an update leaves out.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, n int, body text DEFAULT 'default', twice int GENERATED ALWAYS AS (2 * n) STORED);
INSERT INTO t VALUES (1, 1, 'one'), (2, 2, 'two');

-- They keep their value through an overwrite, and go with a row that replaces another.
SELECT trial('t', 'handle_collisions => true', upd('t', '{"id":1,"n":0}', '{"id":1,"n":5}'));
SELECT trial('t', 'handle_collisions => true', upd('t', '{"id":1}', '{"id":2,"n":5}'));

-- For a missing row, the before image fills them.  Failing that, only insert_partial goes on.
SELECT trials('t', 'update_missing', '{insert,insert_partial}', upd('t', '{"id":3,"n":0,"body":"old"}', '{"id":3,"n":5}'));
SELECT trials('t', 'update_missing', '{insert,insert_partial}', upd('t', '{"id":3}', '{"id":3,"n":5}'));
SELECT apply(upd('t', '{"id":3}', '{"id":3,"n":5}'), arguments => 'handle_collisions => true');
-- So it does for a key that only the before image has.
SELECT trials('t', 'update_missing', '{insert}', upd('t', '{"id":3}', '{"n":5,"body":"new"}'));

-- Local and ignored columns are not withheld.
SELECT trial('t', option || $$ => '{body}', update_missing => 'insert'$$, upd('t', '{"id":3}', '{"id":3,"n":5}'))
FROM unnest('{local_columns,ignore_columns}'::text[]) option;

-- A value stored out of line survives its row's move and the old row's removal.
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
UPDATE t SET body = repeat('q', 50000) WHERE id = 1;
SELECT apply(upd('t', '{"id":1}', '{"id":2,"n":5}'), arguments => 'handle_collisions => true');
VACUUM t;
SELECT id, n, body = repeat('q', 50000) FROM t;
\i sql/common/teardown.psql
