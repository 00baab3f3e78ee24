# Under REPEATABLE READ, a change that meets a write made since the snapshot
# fails with 40001, which callers retry. It never works from the stale row.

setup
{
	CREATE TABLE stock (id int PRIMARY KEY, quantity int);
	INSERT INTO stock VALUES (1, 10);
	DO $$ BEGIN
		PERFORM repl_create_stream('feed', handle_collisions => true);
		PERFORM repl_set_table('stock', delta_columns => ARRAY['quantity']);
	END $$;

	CREATE FUNCTION attempt(op text, before stock, after stock, at_position int DEFAULT NULL)
	RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM repl_apply(json_strip_nulls(json_build_object(
			'op', op, 'table', 'stock', 'old', before, 'new', after, 'position', at_position)), stream => 'feed');
		RETURN 'done';
	EXCEPTION WHEN serialization_failure THEN
		RETURN SQLSTATE;
	END $$;
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('feed'); END $$;
	DROP FUNCTION attempt;
	DROP TABLE stock;
}

session other
step local_add_20	{ UPDATE stock SET quantity = quantity + 20; }
step local_insert	{ INSERT INTO stock VALUES (2, 1); }
step local_delete	{ DELETE FROM stock; }
step other_earlier	{ SELECT attempt('insert', NULL, (3, 1), at_position => 1); }
step other_same		{ SELECT attempt('delete', (9, 0), NULL, at_position => 2); }

session applier
step snapshot		{ BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM FROM stock; END $$; }
step apply_add_10	{ SELECT attempt('update', (1, 10), (1, 20)); }
step apply_insert	{ SELECT attempt('insert', NULL, (2, 2)); }
step apply_delete	{ SELECT attempt('delete', (1, 10), NULL); }
step apply_same		{ SELECT attempt('delete', (9, 0), NULL, at_position => 2); }
step commit			{ COMMIT; }
step show			{ SELECT * FROM stock ORDER BY id; }
step show_log		{ SELECT count(*) FROM repl_conflicts WHERE stream = 'feed'; }

# The retry ends at 40.
permutation snapshot local_add_20 apply_add_10 commit apply_add_10 show
permutation snapshot local_delete apply_add_10 commit show
permutation snapshot local_insert apply_insert commit show
permutation snapshot local_add_20 apply_delete commit show

# The position moved, or was first stored, after the snapshot.
permutation other_earlier snapshot other_same apply_same commit show_log
permutation snapshot other_same apply_same commit show_log
