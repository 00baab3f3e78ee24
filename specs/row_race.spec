# A row that changes or goes while a change waits for it is judged as it is
# afterwards.

setup
{
	CREATE TABLE items (id int PRIMARY KEY, writer text);
	CREATE TABLE keyless (writer text);
	INSERT INTO items VALUES (1, 'both');
	INSERT INTO keyless VALUES ('both'), ('both');
	DO $$ BEGIN PERFORM repl_create_stream('feed', handle_collisions => true); END $$;
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('feed'); END $$;
	DROP TABLE items, keyless;
}

session local
setup				{ BEGIN; }
step local_update	{ UPDATE items SET writer = 'local'; }
step local_rekey	{ UPDATE items SET id = 2; }
step local_delete	{ DELETE FROM items; }
step local_twin		{ UPDATE keyless SET writer = 'local' WHERE ctid = '(0,1)'; }
step local_commit	{ COMMIT; }
step local_rollback	{ ROLLBACK; }

session applier
step apply_insert	{ SELECT applied, resolved FROM repl_insert('items', to_jsonb((1, 'source')::items), stream => 'feed'); }
step apply_update	{ SELECT applied, resolved FROM repl_update('items', to_jsonb((1, 'both')::items), to_jsonb((1, 'source')::items), stream => 'feed'); }
step apply_delete	{ SELECT applied, resolved FROM repl_delete('items', to_jsonb((1, 'both')::items), stream => 'feed'); }
step apply_twin		{ SELECT applied, resolved FROM repl_delete('keyless', jsonb_build_object('writer', 'both'), stream => 'feed'); }
step show			{ SELECT * FROM items ORDER BY id; }
step show_keyless	{ TABLE keyless; }
step show_log		{ SELECT conflict, resolution, local_row FROM repl_conflicts WHERE stream = 'feed' ORDER BY id; }

permutation local_delete apply_update local_commit show show_log
permutation local_delete apply_update local_rollback show show_log
permutation local_update apply_update local_commit show show_log
permutation local_update apply_delete local_commit show show_log
permutation local_delete apply_delete local_commit show show_log
permutation local_delete apply_insert local_commit show show_log

# The row that moved to another key is no longer the one meant.
permutation local_rekey apply_update local_commit show show_log

# The twin that still matches is deleted.
permutation local_twin apply_twin local_commit show_keyless show_log
