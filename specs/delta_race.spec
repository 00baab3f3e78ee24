# A delta is added to the row as it is once locked, so neither it nor a racing
# local update is lost.

setup
{
	CREATE TABLE stock (id int PRIMARY KEY, quantity int);
	INSERT INTO stock VALUES (1, 10);
	DO $$ BEGIN
		PERFORM repl_create_stream('feed');
		PERFORM repl_set_table('stock', delta_columns => ARRAY['quantity']);
	END $$;
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('feed'); END $$;
	DROP TABLE stock;
}

session local
step local_begin	{ BEGIN; }
step local_add_20	{ UPDATE stock SET quantity = quantity + 20; }
step local_commit	{ COMMIT; }
step local_rollback	{ ROLLBACK; }

session applier
step apply_begin	{ BEGIN; }
step apply_add_10	{ SELECT applied, resolved FROM repl_update('stock', to_jsonb((1, 10)::stock), to_jsonb((1, 20)::stock), stream => 'feed'); }
step apply_commit	{ COMMIT; }
step show			{ TABLE stock; }

# 40, whichever side is first.
permutation local_begin local_add_20 apply_add_10 local_commit show
permutation apply_begin apply_add_10 local_add_20 apply_commit show

# 20, and no conflict.
permutation local_begin local_add_20 apply_add_10 local_rollback show
