# Consumers of different partitions never wait for each other.  A stale consumer
# of the same partition waits, and then applies only what is still new.

setup
{
	CREATE TABLE events (n int CHECK (n < 100));
	DO $$ BEGIN
		PERFORM repl_create_stream('kafka', on_error => 'queue');
		PERFORM repl_create_stream('peer', two_way => true, filtered_at_source => true);
	END $$;

	-- Each message inserts its offset.
	CREATE FUNCTION deliver(to_stream text, to_partition text, VARIADIC ns bigint[])
	RETURNS TABLE (applied bigint, duplicates bigint, failed bigint, "offset" text) LANGUAGE sql AS $$
		SELECT applied, duplicates, failed, position FROM repl_apply(
			array(SELECT json_build_object('op', 'insert', 'table', 'events', 'new', ROW(n)::events)::text FROM unnest(ns) n),
			stream => to_stream, partition => to_partition, offsets => ns)
	$$;
}

teardown
{
	DO $$ BEGIN PERFORM repl_drop_stream('kafka'), repl_drop_stream('peer'); END $$;
	DROP FUNCTION deliver;
	DROP TABLE events;
}

# The two partitions' names have the same 32-bit hash, where bytes are little-endian.
session owner
step earlier			{ SELECT * FROM deliver('kafka', 'shop/74440', 0); }
step owner_begin		{ BEGIN; }
step owner_deliver		{ SELECT * FROM deliver('kafka', 'shop/74440', 0, 1, 2); }
step owner_fail			{ SELECT * FROM deliver('kafka', 'shop/74440', 100); }
step owner_two_way		{ SELECT * FROM deliver('peer', 'shop/74440', 0); }
step owner_commit		{ COMMIT; }
step owner_rollback		{ ROLLBACK; }

session other
step other_deliver		{ SELECT * FROM deliver('kafka', 'shop/162299', 0, 1, 200); }
step other_two_way		{ SELECT * FROM deliver('peer', 'shop/162299', 0); }
step show				{ SELECT array_agg(n ORDER BY n) FROM events; }

session stale
step stale_snapshot		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM events; }
step stale_deliver		{ SELECT * FROM deliver('kafka', 'shop/74440', 0, 1); }
step stale_ahead		{ SELECT * FROM deliver('kafka', 'shop/74440', 0, 1, 2, 3); }
step stale_rollback		{ ROLLBACK; }

permutation owner_begin owner_deliver owner_fail other_deliver owner_commit show
permutation owner_begin owner_two_way other_two_way owner_commit show

# The position neither goes back nor lets a message through twice.
permutation owner_begin owner_deliver stale_deliver owner_commit show
permutation earlier owner_begin owner_deliver stale_ahead owner_commit owner_deliver show
permutation earlier owner_begin owner_deliver stale_deliver owner_rollback owner_deliver show
permutation earlier stale_snapshot owner_deliver stale_deliver stale_rollback stale_deliver show
