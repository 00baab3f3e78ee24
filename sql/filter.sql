-- A table that holds only some of the source's rows.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, region text, v text);
INSERT INTO t VALUES (1, 'eu', 'a');
SELECT FROM repl_set_table('t', filter => $$region = 'eu'$$);
SELECT trial('t', '', ins('t', '{"id":2,"region":"eu"}') || ins('t', '{"id":3,"region":"us"}') || ins('t', '{"id":4,"region":null}'));
-- An update that stays, leaves, enters, or stays out.
SELECT trial('t', '', upd('t', '{"id":1,"region":"eu","v":"a"}', '{"id":1,"region":"eu","v":"b"}'));
SELECT trial('t', '', upd('t', '{"id":1,"region":"eu","v":"a"}', '{"id":1,"region":"us","v":"a"}'));
SELECT trial('t', '', upd('t', '{"id":2,"region":"us","v":"kept"}', '{"region":"eu"}'));
SELECT trial('t', '', upd('t', '{"id":2,"region":"us"}', '{"v":"b"}') || del('t', '{"id":2,"region":"us"}'));
-- A row that should be here is still missed.
SELECT trial('t', '', del('t', '{"id":2,"region":"eu"}'));
-- With no before image, the local row tells where the row was.
SELECT trial('t', '', upd('t', NULL, '{"id":1,"v":"b"}') || upd('t', NULL, '{"id":2,"v":"b"}'));
SELECT trial('t', '', upd('t', NULL, '{"id":1,"region":"us","v":"b"}') || upd('t', NULL, '{"id":2,"region":"eu","v":"b"}'));
SELECT trial('t', '', del('t', '{"id":1}') || del('t', '{"id":2}'));
-- A row cannot enter with a value unknown.
SELECT apply(upd('t', NULL, '{"id":2,"region":"eu"}'));
-- A column that is not kept here needs a before image.
SELECT FROM repl_set_table('t', filter => 'score > 1.5');
SELECT trial('t', '', ins('t', '{"id":2,"score":2}') || ins('t', '{"id":3,"score":1}'));
SELECT apply(del('t', '{"id":1}'));

-- Refresh and compare see the same rows.
SELECT key, difference FROM repl_compare('t', query => 'SELECT n AS id, n AS score FROM generate_series(1, 2) n') ORDER BY key;
SELECT counts(repl_refresh('t', query => 'SELECT n AS id, n AS score FROM generate_series(1, 2) n')), contents('t');

-- It is checked when set.
SELECT run($$SELECT repl_set_table('t', filter => 'id')$$);
SELECT run($$SELECT repl_set_table('t', filter => 'true) OR (true')$$);
SELECT run($$SELECT repl_set_table('t', filter => 't.id = 1')$$);
SELECT run($$SELECT repl_set_table('t', filter => ' ')$$);

-- The type of a column that the table lacks is not guessed where that decides.
CREATE FUNCTION set_filter(filter text) RETURNS text RETURN run(format($$SELECT repl_set_table('t', filter => %L)$$, filter));
SELECT set_filter('score > low');
SELECT f, brief(set_filter(f)) FROM unnest(ARRAY[
  $$score >= '9'$$, 'score BETWEEN low AND high', 'coalesce(score, low) < high::text', '(score, id) > (low, 1)',
  'score > ALL (ARRAY[low, high])', 'greatest(score, low) IS NULL', 'CASE WHEN id = 1 THEN score END > v',
  'score = low', 'score IS DISTINCT FROM low', 'score - low > 0', '-score < 0', '(score + 1) / 2 = 5', 'round(score) = 10']) f;
SELECT f, set_filter(f), trial('t', '', ins('t', '{"id":3,"score":10,"low":9}')) FROM unnest(ARRAY[
  'score::int > low', 'score::text < low::text', 'score::text BETWEEN low::text AND low::text', $$score = '10' AND low IN ('8', '9')$$,
  'score / 4.0 = 2.5 AND low > id', 'score::int / 4 = 2 AND low * 2 = 18', 'round(score::numeric) - low = 1']) f;
-- A misspelt name shows with the first change.
SELECT set_filter($$regoin = 'eu'$$), apply(ins('t', '{"id":3,"region":"eu"}'));
\i sql/common/teardown.psql
