-- Random batches give the same rows, results, log and errors with and without shortcuts.
\i sql/common/setup.psql
CREATE TABLE keyed (id int PRIMARY KEY, n int CHECK (n < 400), v text);
CREATE TABLE uniq (id int PRIMARY KEY, n int, v text UNIQUE);
CREATE TABLE keyless (id int, n int, v text);
CREATE TABLE parted (id int PRIMARY KEY, n int, v text) PARTITION BY HASH (id);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 (v text, n int, id int NOT NULL);
ALTER TABLE parted ATTACH PARTITION parted_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
-- Its trigger would notice a write that is held back, or run twice.
CREATE TABLE watching (id int PRIMARY KEY, n int, v text);
CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.v := (SELECT count(*) || '/' || coalesce(sum(n), 0) FROM keyed);
  RETURN NEW;
END $$;
CREATE TRIGGER look BEFORE INSERT OR UPDATE ON watching FOR EACH ROW EXECUTE FUNCTION look();
ALTER TABLE watching ENABLE ALWAYS TRIGGER look;
SELECT FROM repl_set_table('keyed', delta_columns => '{n}');
SELECT FROM repl_create_stream('stop', handle_collisions => true, noop_update => 'skip', on_truncate => 'apply') a,
            repl_create_stream('queue', handle_collisions => true, noop_update => 'skip', on_truncate => 'apply', on_error => 'queue');

CREATE FUNCTION pick(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION random_row(tab text, id int) RETURNS text
RETURN json_build_object('id', id, 'n', CASE tab WHEN 'keyless' THEN 0 ELSE pick(60) END, 'v', CASE tab WHEN 'uniq' THEN pick(900) ELSE pick(2) END);

-- Few keys make rows hot and inserts collide; many let bulk inserts succeed.
CREATE FUNCTION random_batch() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  keys int := (ARRAY[4, 40, 100000])[1 + pick(3)];
  tables int := 1 + pick(4);
  watched boolean := pick(4) = 0;
  batch text := '';
BEGIN
  FOR transaction IN 1..20 LOOP
    DECLARE
      records text := '';
    BEGIN
      FOR change IN 0..pick(10) LOOP
        DECLARE
          tab text := CASE WHEN watched AND pick(40) = 0 THEN 'watching' ELSE (ARRAY['keyed', 'keyless', 'parted', 'uniq'])[1 + pick(tables)] END;
          id int := pick(keys);
          dice int := pick(1000);
        BEGIN
          records := records || CASE
            WHEN dice < 2 THEN trunc_of(tab)
            WHEN dice < 150 OR (keys > 40 AND dice < 950) THEN ins(tab, random_row(tab, id))
            WHEN dice < 250 THEN del(tab, random_row(tab, id))
            ELSE upd(tab, random_row(tab, id), random_row(tab, CASE WHEN dice < 280 THEN pick(keys) ELSE id END)) END;
        END;
      END LOOP;
      batch := batch || txn('null', records);
    END;
  END LOOP;
  RETURN batch;
END $$;

CREATE FUNCTION outcome(batch text, stream text, shortcuts text, keep boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  seen text;
BEGIN
  PERFORM set_config('replapply.shortcuts', shortcuts, true);
  seen := apply(batch, stream);
  seen := concat_ws(E'\n', seen, contents('keyed'), contents('uniq'), contents('keyless'), contents('parted'), contents('watching'),
    (SELECT string_agg((relation, conflict, resolution, key, local_row, source_old, source_new, result_row)::text, ' ' ORDER BY id) FROM repl_conflicts),
    (SELECT string_agg((change, sqlstate, blocked_by IS NULL)::text, ' ' ORDER BY id) FROM repl_failed),
    (SELECT string_agg(s::text, ' ' ORDER BY s::text) FROM repl_stat_tables s));
  IF NOT keep THEN
    RAISE SQLSTATE 'UNDO0';
  END IF;
  PERFORM repl_discard(array_agg(id)), repl_purge('0') FROM repl_failed;
  RETURN seen;
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN seen;
END $$;

CREATE TABLE rounds (plain text, fast text);
CREATE PROCEDURE play(count int) LANGUAGE plpgsql AS $$
BEGIN
  FOR round IN 1..count LOOP
    DECLARE
      batch text := random_batch();
      stream text := (ARRAY['stop', 'queue'])[1 + round % 2];
      plain text := outcome(batch, stream, 'off', false);
    BEGIN
      INSERT INTO rounds VALUES (plain, outcome(batch, stream, 'on', true));
    END;
    COMMIT;
  END LOOP;
END $$;
SELECT FROM setseed(0.25);
-- Discarding caches makes a round a thousand times slower.
SELECT CASE WHEN discards_caches() THEN 4 ELSE 300 END AS count \gset
CALL play(:count);
SELECT count(*) = :count AS all_played, count(*) FILTER (WHERE plain IS DISTINCT FROM fast) AS differing,
       bool_or(fast LIKE 'ERROR XX%') AS any_internal,
       :count < 300 OR (bool_or(fast LIKE 'ERROR 23%') AND bool_or(fast ~ '^[^\n]*failed=') AND
                        count(*) FILTER (WHERE fast LIKE 'applied%') > 150) AS some_failed_some_queued_most_applied
FROM rounds;

-- The shortcuts are really taken: 100 updates of one row leave it in its 2nd version, not its 101st.
CREATE TABLE hot (id int PRIMARY KEY, n int);
CREATE FUNCTION versions_after(shortcuts text) RETURNS int LANGUAGE sql AS $$
  TRUNCATE hot;
  INSERT INTO hot VALUES (1, 0);
  SELECT set_config('replapply.shortcuts', shortcuts, true);
  SELECT repl_apply(string_agg(upd('hot', NULL, format('{"id":1,"n":%s}', n)), '')) FROM generate_series(1, 100) n;
  SELECT (ctid::text::point)[1]::int FROM hot WHERE n = 100;
$$;
SELECT versions_after('on'), versions_after('off');
\i sql/common/teardown.psql
