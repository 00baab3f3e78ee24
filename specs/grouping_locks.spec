# A run that is applied table by table does not wait for a row out of its turn.
# The source wrote row 1 of t2 before row 2 of t1, and so does the local writer.

setup
{
	DO $$
	BEGIN
		FOR n IN 1..20 LOOP
			EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, v text)', n);
			EXECUTE format('INSERT INTO t%s VALUES (1), (2)', n);
		END LOOP;
	END $$;
}

teardown
{
	DO $$ BEGIN FOR n IN 1..20 LOOP EXECUTE format('DROP TABLE t%s', n); END LOOP; END $$;
}

session writer
setup			{ BEGIN; }
step first		{ UPDATE t2 SET v = 'local' WHERE id = 1; }
step second		{ UPDATE t1 SET v = 'local' WHERE id = 2; }
step commit		{ COMMIT; }
step look		{ SELECT t1.v, t2.v FROM t1, t2 WHERE t1.id = 2 AND t2.id = 1; }

session applier
step apply
{
	SELECT applied FROM repl_apply((
		SELECT string_agg(json_build_object('op', 'update', 'table', 't' || n,
			'new', json_build_object('id', id, 'v', 'source'))::text, '' ORDER BY id, n)
		FROM generate_series(1, 2) id, generate_series(1, 20) n));
}

permutation first apply second(*) commit look
