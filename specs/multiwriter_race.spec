# Races on a multiwriter table. Site "far" has a clock that is far ahead, and
# "near" one that is far behind, so it is known whose generation is higher.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE items (id int PRIMARY KEY, a text, b text, n int NOT NULL);
	INSERT INTO items VALUES (1, 'a', 'b', 10);
	DO $$ BEGIN
		PERFORM repl_set_site('here'), repl_enable_multiwriter('items', ARRAY['n']);
		PERFORM repl_create_stream('feed'), repl_create_stream('other');
	END $$;
	CREATE FUNCTION item(id int, repl_version text, a text = 'a', b text = 'b', n int = 10) RETURNS jsonb
	RETURN to_jsonb((id, a, b, n, repl_version)::items);

	-- A constraint stops a write after its BEFORE triggers, and before the row is there.
	CREATE FUNCTION pause(a text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF a = 'slow' THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
		RETURN 0;
	END $$;
	ALTER TABLE items ADD CHECK (pause(a) = 0);

	CREATE FUNCTION move() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id = 2; RETURN NEW; END';
	CREATE TRIGGER move BEFORE UPDATE ON items FOR EACH ROW WHEN (NEW.b = 'move') EXECUTE FUNCTION move();
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('feed'), repl_drop_stream('other'); END $$;
	DROP FUNCTION item;
	DROP TABLE items;
	DROP FUNCTION pause, move;
	DELETE FROM replapply.site;
}

session local
setup				{ BEGIN; }
step l_snapshot		{ SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM items; }
step l_insert		{ INSERT INTO items VALUES (2, 'local', 'b', 0); }
step l_insert_slow	{ INSERT INTO items VALUES (2, 'slow', 'b', 0); }
step l_rekey_slow	{ UPDATE items SET id = 2, a = 'slow'; }
step l_moved_slow	{ UPDATE items SET b = 'move', a = 'slow'; }
step l_upsert		{ INSERT INTO items VALUES (2, 'local', 'b', 1) ON CONFLICT (id) DO UPDATE SET n = items.n + 1, repl_version = excluded.repl_version; }
step l_update		{ UPDATE items SET a = 'local', n = n + 1; }
step l_delete		{ DELETE FROM items; }
step l_commit		{ COMMIT; }
step l_rollback		{ ROLLBACK; }

session applier
step a_begin		{ BEGIN; }
step a_delete_far	{ SELECT applied, resolved FROM repl_delete('items', item(2, '1 zzzzzzzzzz0@far'), 'feed'); }
step a_delete_near	{ SELECT applied, resolved FROM repl_delete('items', item(2, '1 5@near'), 'feed'); }
step a_delete_first	{ SELECT applied, resolved FROM repl_delete('items', item(1, NULL), 'feed'); }
step a_insert_far	{ SELECT applied, resolved FROM repl_insert('items', item(2, '1 zzzzzzzzzz0@far'), 'feed'); }
step a_insert_near	{ SELECT applied, resolved FROM repl_insert('items', item(2, '1 5@near'), 'feed'); }
step a_rekey_far	{ SELECT applied, resolved FROM repl_update('items', item(1, NULL), item(2, '1 zzzzzzzzzz0@far'), 'feed'); }
step a_update		{ SELECT applied, resolved FROM repl_update('items', item(1, NULL), item(1, '1 - b=5@near n+1@near:20', b => 'near', n => 30), 'feed'); }
step a_commit		{ COMMIT; }
step a_rollback		{ ROLLBACK; }

session other
step o_hold			{ SELECT FROM pg_advisory_lock(1); }
step o_release		{ SELECT FROM pg_advisory_unlock(1); }
step show
{
	SELECT id, a, b, n, regexp_replace(repl_version, '\m[1-9a-y]\w\w\w\w\w\w+@', 'NOW@', 'g') AS version FROM items ORDER BY id;
	SELECT string_agg(conflict || ':' || resolution, ' ' ORDER BY id) AS log FROM repl_conflicts;
}

session second
step s_insert_far	{ SELECT applied, resolved FROM repl_insert('items', item(2, '1 zzzzzzzzzz0@far'), 'other'); }
step s_insert_slow	{ SELECT applied, resolved FROM repl_insert('items', item(2, '1 zzzzzzzzzz0@far', 'slow'), 'other'); }

# An applied delete waits for a local insert, and removes it only if it is older.
permutation l_insert a_delete_far l_commit show
permutation l_insert a_delete_near l_commit show
permutation l_insert a_delete_far l_rollback show

# A local insert goes above a tombstone that is uncommitted, or newer than its snapshot.
permutation a_begin a_delete_far l_insert l_commit a_commit show
permutation l_snapshot a_delete_far l_insert l_commit show

# A delete that gets in between an insert's stamp and its write makes it fail.
permutation o_hold l_insert_slow a_delete_far o_release l_commit show
permutation o_hold l_insert_slow a_delete_near o_release l_commit show
permutation o_hold l_rekey_slow a_delete_far o_release l_commit show
permutation o_hold s_insert_slow a_delete_far o_release s_insert_far l_commit show

# Where a trigger changes the key, deletes are held off instead.
permutation o_hold l_moved_slow a_delete_far o_release l_commit show

# An applied insert waits for another stream's delete.
permutation a_begin a_delete_far s_insert_far a_commit l_commit show
permutation a_begin a_delete_far s_insert_far a_rollback l_commit show

# Two inserts: the higher generation stays, and an upsert joins the applied one.
permutation l_insert a_insert_far l_commit show
permutation l_insert a_insert_near l_commit show
permutation l_insert a_rekey_far l_commit show
permutation a_begin a_insert_near l_upsert a_commit l_commit show
permutation a_begin a_insert_near l_upsert a_rollback l_commit show

# Two updates, in either order, keep both columns and both deltas.
permutation l_update a_update l_commit show
permutation a_begin a_update l_update a_commit l_commit show

# An update and a delete, in every order, leave no row.
permutation l_delete a_update l_commit show
permutation l_delete a_update l_rollback show
permutation a_begin a_update l_delete a_commit l_commit show
permutation l_update a_delete_first l_commit show
