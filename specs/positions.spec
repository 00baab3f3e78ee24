# Callers that share a position take turns, so that a change is applied once.
# Callers that do not share one never wait, though they count and log
# conflicts for the same table.

setup
{
	CREATE TABLE events (n int);
	ALTER TABLE events REPLICA IDENTITY FULL;
	DO $$ BEGIN
		PERFORM repl_create_stream(name, delete_missing => 'skip') FROM unnest(ARRAY['east', 'west']) name;
	END $$;

	-- A source transaction with one insert and one conflict.
	CREATE FUNCTION deliver(to_stream text, to_partition text, n int)
	RETURNS TABLE (applied bigint, resolved bigint, duplicates bigint) LANGUAGE sql AS $$
		SELECT applied, resolved, duplicates FROM repl_apply(
			json_build_object('position', n, 'changes', json_build_array(
				json_build_object('op', 'insert', 'table', 'events', 'new', ROW(n)::events),
				json_build_object('op', 'delete', 'table', 'events', 'old', ROW(0)::events))),
			stream => to_stream, partition => to_partition)
	$$;
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('east'), repl_drop_stream('west'); END $$;
	DROP FUNCTION deliver;
	DROP TABLE events;
}

session first
step earlier			{ SELECT * FROM deliver('east', 'a', 1); }
step first_begin		{ BEGIN; }
step first_deliver		{ SELECT * FROM deliver('east', 'a', 2); }
step first_commit		{ COMMIT; }
step first_rollback		{ ROLLBACK; }

session second
step same_position		{ SELECT * FROM deliver('east', 'a', 2); }
step other_partition	{ SELECT * FROM deliver('east', 'b', 2); }
step other_stream		{ SELECT * FROM deliver('west', 'a', 2); }
step show				{ SELECT n, count(*) FROM events GROUP BY n ORDER BY n; }
step show_counters		{ SELECT stream, inserts, delete_missing FROM repl_stat_tables WHERE relation::text = 'events' ORDER BY stream; }

# Each case runs before the position's row exists, and after.
permutation first_begin first_deliver same_position first_commit show
permutation earlier first_begin first_deliver same_position first_commit show
permutation first_begin first_deliver same_position first_rollback show
permutation earlier first_begin first_deliver same_position first_rollback show
permutation first_begin first_deliver other_partition other_stream first_commit show_counters
permutation earlier first_begin first_deliver other_partition other_stream first_commit show_counters
