# A key that another transaction is inserting cannot be seen by a probe. The
# change must wait, and then get the resolution that was configured.

setup
{
	CREATE TABLE items (id int PRIMARY KEY, writer text);
	INSERT INTO items VALUES (1, 'both');
	DO $$ BEGIN PERFORM repl_create_stream('feed'); END $$;
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('feed'); END $$;
	DROP TABLE items;
}

session local
setup				{ BEGIN; }
step local_insert	{ INSERT INTO items VALUES (2, 'local'); }
step local_commit	{ COMMIT; }
step local_rollback	{ ROLLBACK; }

session applier
step overwriting	{ DO $$ BEGIN PERFORM repl_alter_stream('feed', handle_collisions => true); END $$; }
step skipping		{ DO $$ BEGIN PERFORM repl_alter_stream('feed', insert_exists => 'skip', update_exists => 'skip'); END $$; }
step apply_insert	{ SELECT applied, resolved FROM repl_insert('items', to_jsonb((2, 'source')::items), stream => 'feed'); }
step apply_inserts
{
	SELECT applied, resolved FROM repl_apply(ARRAY(
		SELECT json_build_object('op', 'insert', 'table', 'items', 'new', json_build_object('id', id, 'writer', 'source'))::text
		FROM generate_series(4, 2, -1) id), stream => 'feed');
}
step apply_rekey	{ SELECT applied, resolved FROM repl_update('items', jsonb_build_object('id', 1), to_jsonb((2, 'source')::items), stream => 'feed'); }
step apply_update	{ SELECT applied, resolved FROM repl_update('items', jsonb_build_object('id', 2), to_jsonb((2, 'source')::items), stream => 'feed'); }
step show			{ SELECT * FROM items ORDER BY id; }
step show_log		{ SELECT conflict, resolution, local_row FROM repl_conflicts WHERE stream = 'feed' ORDER BY id; }

# An insert.
permutation overwriting local_insert apply_insert local_commit show show_log
permutation skipping local_insert apply_insert local_commit show show_log
permutation local_insert apply_insert local_commit show
permutation local_insert apply_insert local_rollback show show_log

# The inserts before it in the call are written once.
permutation overwriting local_insert apply_inserts local_commit show

# A key update.
permutation overwriting local_insert apply_rekey local_commit show show_log
permutation skipping local_insert apply_rekey local_commit show show_log
permutation local_insert apply_rekey local_commit show
permutation local_insert apply_rekey local_rollback show show_log

# An update that would insert its missing row.
permutation overwriting local_insert apply_update local_commit show
permutation overwriting local_insert apply_update local_rollback show show_log
