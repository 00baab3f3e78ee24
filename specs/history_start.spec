# A history that begins while changes are being applied misses none of them.

setup
{
	CREATE TABLE items (id int PRIMARY KEY);

	CREATE FUNCTION add(id int) RETURNS bigint
	RETURN (repl_insert('items', jsonb_build_object('id', id))).applied;
}

teardown
{
	DROP FUNCTION add;
	DROP TABLE items, items_history;
}

session admin
step admin_begin	{ BEGIN; }
step admin_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM 1; END $$; }
step keep			{ SELECT repl_keep_history('items'); }
step admin_commit	{ COMMIT; }
step show			{ SELECT repl_op, id FROM items_history ORDER BY repl_order; }

session applier
step begin			{ BEGIN; }
step snapshot		{ BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM 1; END $$; }
step first			{ SELECT add(1); }
step second			{ SELECT add(2); }
step commit			{ COMMIT; }

# The start waits for a writer, and has its rows, whatever its own snapshot.
permutation begin first keep commit second show
permutation begin first admin_snapshot keep commit admin_commit second show

# A writer waits for the start, and then adds to the history.
permutation first admin_begin keep second admin_commit show
permutation first snapshot keep second commit show
