-- Each conflict with each resolution.  A trial shows: outcome | rows | log.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, a text, b text);
INSERT INTO t VALUES (1, 'mine', 'b'), (2, 'two', 'b');

SELECT ins('t', '{"id":1,"a":"new","b":"new"}') AS insert_exists,
       upd('t', '{"id":1,"a":"was","b":"b"}', '{"id":1,"a":"was","b":"new"}') AS update_differs,
       upd('t', '{"id":3}', '{"id":3,"a":"new","b":"new"}') AS update_missing,
       upd('t', '{"id":1}', '{"id":2,"a":"new","b":"new"}') AS update_exists,
       del('t', '{"id":1,"a":"was","b":"b"}') AS delete_differs,
       del('t', '{"id":3}') AS delete_missing \gset

-- Each is an error by default.
SELECT apply(:'insert_exists'::text);
SELECT apply(:'update_differs'::text);
SELECT apply(:'update_missing'::text);
SELECT apply(:'update_exists'::text);
SELECT apply(:'delete_differs'::text);
SELECT apply(ins('t', '{"id":7}') || ins('t', '{"id":8}') || :'delete_missing');

SELECT trials('t', 'insert_exists', '{error,overwrite,skip}', :'insert_exists');
SELECT trials('t', 'update_differs', '{error,overwrite,skip,merge}', :'update_differs');
SELECT trials('t', 'update_missing', '{error,insert,insert_partial,skip}', :'update_missing');
SELECT trials('t', 'update_exists', '{error,overwrite,skip}', :'update_exists');
SELECT trials('t', 'delete_differs', '{error,delete,skip}', :'delete_differs');
SELECT trials('t', 'delete_missing', '{error,skip}', :'delete_missing');

-- The call in each hint settles its conflict.
SELECT trial('t', substring(apply(change) FROM '\w+ => ''\w+''(?=\))'), change) LIKE 'resolved=1%'
FROM unnest(ARRAY[:'insert_exists', :'update_differs', :'update_exists', :'delete_differs']) change;

-- An identical row is a conflict too, and so is a key taken earlier in the call.
SELECT trial('t', '', ins('t', '{"id":1,"a":"mine","b":"b"}'));
SELECT trials('t', 'insert_exists', '{error,overwrite,skip}', ins('t', '{"id":3,"a":"first"}') || ins('t', '{"id":3,"a":"second"}'));
-- A change with two conflicts needs both settled, and counts once.
SELECT trial('t', options, upd('t', '{"id":1,"a":"was"}', '{"id":2,"a":"new","b":"new"}'))
FROM unnest(ARRAY[$$update_differs => 'overwrite'$$, 'handle_collisions => true']) options;
SELECT trial('t', options, upd('t', '{"id":3}', '{"id":2,"a":"new","b":"new"}'))
FROM unnest(ARRAY[$$update_missing => 'insert'$$, 'handle_collisions => true']) options;

-- Only the columns of the before image are compared, and NULL is a value.
SELECT trial('t', '', del('t', old)) FROM unnest(ARRAY['{"id":1}', '{"id":1,"b":"b"}', '{"id":1,"b":null}']) old;
-- compare_columns narrows the comparison, and insists on its columns.
SELECT trials('t', 'compare_columns', '{"{b}","{a}"}', :'update_differs');
SELECT FROM repl_set_table('t', compare_columns => '{a}');
SELECT apply(upd('t', '{"id":1}', '{"id":1,"b":"new"}'));
SELECT brief(apply(del('t', '{"id":1}')));
SELECT FROM repl_reset_table('t', options => '{compare_columns}');

-- merge: a column that both sides changed is fine only if they agree.
SELECT FROM repl_set_table('t', update_differs => 'merge');
SELECT trial('t', '', upd('t', '{"id":1,"a":"was","b":"b"}', '{"id":1,"a":"mine","b":"new"}'));
SELECT apply(upd('t', '{"id":1,"a":"was","b":"b"}', '{"id":1,"a":"theirs","b":"new"}'));

-- A clash on another unique index is the server's error, and removes no row.
CREATE UNIQUE INDEX ON t (a);
SELECT apply(ins('t', '{"id":3,"a":"two"}'), arguments => 'handle_collisions => true');
SELECT trial('t', 'handle_collisions => true', ins('t', '{"id":1,"a":"two"}'));
SELECT trial('t', 'handle_collisions => true', upd('t', '{"id":1}', '{"id":1,"a":"two"}'));
-- The row that a key update replaces does not clash with the one that moves.
SELECT trial('t', 'handle_collisions => true', upd('t', '{"id":1}', '{"id":2,"a":"mine","b":"b"}'));
\i sql/common/teardown.psql
