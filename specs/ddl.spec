# DDL in another session, between calls and while one waits for it.

setup
{
	CREATE TABLE items (id int PRIMARY KEY, note text);
	DO $$ BEGIN PERFORM repl_create_stream('feed'); END $$;

	CREATE FUNCTION attempt(id int) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM repl_apply(json_build_object('op', 'insert', 'table', 'items', 'position', id,
			'new', json_build_object('id', id, 'note', '7')), stream => 'feed');
		RETURN 'done';
	EXCEPTION WHEN OTHERS THEN
		RETURN SQLSTATE || ': ' || SQLERRM;
	END $$;
}

teardown
{
	SET client_min_messages = warning;
	DO $$ BEGIN PERFORM repl_drop_stream(stream) FROM repl_streams WHERE stream = 'feed'; END $$;
	DROP FUNCTION attempt;
	DROP TABLE IF EXISTS items, former;
}

session admin
step begin_ddl		{ BEGIN; }
step reshape		{ ALTER TABLE items ALTER note TYPE int USING note::int, ADD extra int DEFAULT 5; }
step constrain		{ CREATE UNIQUE INDEX ON items (note); }
step drop_column	{ ALTER TABLE items DROP note; }
step drop_table		{ DROP TABLE items; }
step swap			{ ALTER TABLE items RENAME TO former; CREATE TABLE items (note text, id int PRIMARY KEY); }
step drop_stream	{ DO $$ BEGIN PERFORM repl_drop_stream('feed'); END $$; }
step drop_extension	{ DROP EXTENSION replapply; }
step renew			{ CREATE EXTENSION replapply; }
step commit_ddl		{ COMMIT; }

session applier
step begin			{ BEGIN; }
step serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; DO $$ BEGIN PERFORM 1; END $$; }
step first			{ SELECT attempt(1); }
step second			{ SELECT attempt(2); }
step commit			{ COMMIT; }
step show			{ SELECT * FROM items ORDER BY id; }
step positions		{ SELECT stream, position FROM repl_positions; }

# A call sees what was committed while it waited.
permutation first begin_ddl reshape second commit_ddl show
permutation first begin_ddl constrain second commit_ddl positions
permutation first begin_ddl drop_column second commit_ddl positions
permutation first begin_ddl drop_table second commit_ddl positions
permutation first begin_ddl swap second commit_ddl show
permutation first begin_ddl drop_stream second commit_ddl positions
permutation first begin_ddl drop_extension second renew commit_ddl positions

# So does one whose snapshot is older.
permutation serializable swap first commit show
permutation serializable drop_stream first commit positions

# DDL waits for a transaction that has applied.
permutation begin first reshape second commit show
permutation begin first drop_stream second commit positions
permutation begin first drop_extension second commit renew show positions
