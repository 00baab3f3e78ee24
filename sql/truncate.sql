-- TRUNCATE and on_truncate.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);

-- It takes effect at its place in the call.
SELECT trial('t', '', ins('t', '{"id":2}') || trunc_of('t') || ins('t', '{"id":1}') || ins('t', '{"id":3}'));
SELECT trials('t', 'on_truncate', '{apply,skip,error}', trunc_of('t'));

-- Consecutive ones go together, so a foreign key is no obstacle.  None cascades.
CREATE TABLE child (id int REFERENCES t);
INSERT INTO child VALUES (1);
SELECT apply(trunc_of('t'));
SELECT trial('child', '', txn('null', trunc_of('t') || trunc_of('child')));
DROP TABLE child;

-- Once two named streams write a table, neither may empty it unasked.
SELECT FROM repl_create_stream('east');
SELECT FROM repl_create_stream('west');
SELECT apply(trunc_of('t') || ins('t', '{"id":1}'), 'east');
SELECT apply(ins('t', '{"id":2}'), 'west');
SELECT apply(trunc_of('t'), 'east');
SELECT contents('t');
SELECT FROM repl_set_table('t', stream => 'east', on_truncate => 'apply');
SELECT brief(apply(trunc_of('t'), 'west')), apply(trunc_of('t'), 'east');
SELECT contents('t');
\i sql/common/teardown.psql
