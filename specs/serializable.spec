# Under SERIALIZABLE, what a call reads and writes counts as SQL's would, and
# its bookkeeping makes no two streams conflict.

setup
{
	CREATE TABLE stock (id int PRIMARY KEY, quantity int);
	CREATE TABLE notes (line text);
	INSERT INTO stock VALUES (1, 10);
	DO $$ BEGIN
		PERFORM repl_create_stream(name, handle_collisions => true) FROM unnest(ARRAY['east', 'west']) name;
	END $$;

	CREATE FUNCTION send(stream text, at_position int, op text, tab text, image text, content json)
	RETURNS repl_result
	RETURN repl_apply(json_build_object('op', op, 'table', tab, image, content, 'position', at_position), stream);
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('east'), repl_drop_stream('west'); END $$;
	DROP FUNCTION send;
	DROP TABLE stock, notes;
}

session east
setup				{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step east_misses	{ SELECT resolved FROM send('east', 1, 'delete', 'stock', 'old', json_build_object('id', 2)); }
step east_updates	{ SELECT applied FROM send('east', 1, 'update', 'stock', 'new', json_build_object('id', 1, 'quantity', 11)); }
step east_notes		{ SELECT applied FROM send('east', 2, 'insert', 'notes', 'new', json_build_object('line', 'a')); }
step east_reads		{ SELECT count(*) FROM notes; }
step east_commit	{ COMMIT; }

session west
setup				{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step west_reads		{ SELECT (SELECT count(*) FROM notes) AS notes, (SELECT sum(quantity) FROM stock) AS stock; }
step west_inserts	{ INSERT INTO stock VALUES (2, 0); }
step west_notes		{ SELECT applied FROM send('west', 1, 'insert', 'notes', 'new', json_build_object('line', 'b')); }
step west_commit	{ COMMIT; }
step positions		{ SELECT stream, position FROM repl_positions ORDER BY 1; }

permutation east_misses east_notes west_notes east_commit west_commit positions

# Write skew, through a row that a call did not find, and one that it updated.
permutation east_misses west_reads east_notes west_inserts east_commit west_commit positions
permutation east_reads west_reads east_updates west_notes east_commit west_commit positions
