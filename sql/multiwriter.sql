\i sql/common/setup.psql
-- Local writes to a multiwriter table, and the merge of other sites' rows.
SET client_min_messages = warning;
SELECT repl_set_site('here');
CREATE TABLE item (id int PRIMARY KEY, a text, b text, n int);
INSERT INTO item VALUES (1, 'a', 'b', 10);
SELECT repl_enable_multiwriter('item', '{n}');

-- A version with its real times masked, and a row with that.
CREATE FUNCTION masked(version text) RETURNS text RETURN regexp_replace(version, '\m[1-9a-y]\w{9,}@', 'NOW@', 'g');
CREATE FUNCTION graves() RETURNS text LANGUAGE sql AS $$
  SELECT coalesce(string_agg(format('%s: %s', key, masked(version)), ', ' ORDER BY key::text, version), 'no tombstones')
  FROM repl_tombstones
$$;
CREATE FUNCTION state(tab regclass DEFAULT 'item') RETURNS text RETURN masked(contents(tab)) || ' | ' || graves();

-- An update stamps what it changes, and counts and sums a delta.  One that changes nothing leaves no trace.
UPDATE item SET a = a, n = n;
SELECT state();
UPDATE item SET a = 'x', n = n + 5;
UPDATE item SET n = n - 7;
SELECT state();
SELECT kind, column_name, site, written_at BETWEEN now() - interval '1 hour' AND now(), changes, sum
FROM item, repl_show_version(repl_version);

-- What a client writes to the version is ignored, in every way of writing.
UPDATE item SET repl_version = 'junk';
UPDATE item SET b = NULL, repl_version = NULL;
INSERT INTO item VALUES (2, 'a', 'b', 0, '1 zzzzzzzzzzz@forged');
COPY item FROM stdin;
3	a	b	0	junk
\.
INSERT INTO item VALUES (2, 'c', 'c', 4) ON CONFLICT (id) DO UPDATE
SET a = excluded.a, n = item.n + excluded.n, repl_version = excluded.repl_version;
INSERT INTO item VALUES (3, 'c', 'c', 4) ON CONFLICT DO NOTHING;
MERGE INTO item USING (VALUES (3), (4)) v (id) ON item.id = v.id
WHEN MATCHED THEN UPDATE SET b = 'm' WHEN NOT MATCHED THEN INSERT VALUES (v.id, 'm', 'm', 0);
SET session_replication_role = replica;
UPDATE item SET a = 'r' WHERE id = 4;
RESET session_replication_role;
SELECT id, a, b, n, masked(repl_version) FROM item ORDER BY id;

-- A delete leaves a tombstone, and so does a key update, which starts a generation.
DELETE FROM item WHERE id IN (1, 3);
UPDATE item SET id = 5 WHERE id = 2;
SELECT state();

-- A user's trigger comes before ours: its changes are stamped, and its vetoes leave nothing.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP = 'DELETE' THEN RETURN NULL; END IF;
  NEW.b := 'meddled';
  NEW.id := CASE NEW.a WHEN 'move' THEN 6 ELSE NEW.id END;
  RETURN NEW;
END $$;
CREATE TRIGGER zzz BEFORE UPDATE OR DELETE ON item FOR EACH ROW EXECUTE FUNCTION meddle();
UPDATE item SET a = CASE id WHEN 4 THEN 'move' ELSE 'stay' END;
DELETE FROM item;
SELECT state();
DROP TRIGGER zzz ON item;

-- A stamp is above the one it replaces, and a generation above the tombstone, whatever the clock says.
DELETE FROM item;
DELETE FROM replapply.tombstone;
SELECT apply(ins('item', '{"id": 1, "n": 0, "repl_version": "1 zzzzzzzzz00@far a=zzzzzzzzz50@far"}'));
UPDATE item SET a = 'x', b = 'y';
SELECT state();
WITH gone AS (DELETE FROM item RETURNING *) INSERT INTO item TABLE gone;
SELECT state();
DELETE FROM item;
SELECT state();
DELETE FROM replapply.tombstone;
SET replapply.clock_offset = '-2h';
INSERT INTO item VALUES (1, 'a', 'b', 0);
RESET replapply.clock_offset;
SELECT date_trunc('hour', now() - written_at) FROM item, repl_show_version(repl_version);
DELETE FROM item;
DELETE FROM replapply.tombstone;

-- From here on, rows come from sites p and q.  Each trial starts from one row, and is undone.
CREATE FUNCTION r(id int, a text, b text, n int, repl_version text) RETURNS text
RETURN (SELECT to_json(t) FROM (SELECT id, a, b, n, repl_version) t);
CREATE FUNCTION meet(changes text, options text DEFAULT '') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  report text;
BEGIN
  IF options <> '' THEN
    EXECUTE format('SELECT repl_set_table(%L, %s)', 'item', options);
  END IF;
  report := apply(changes);
  report := concat_ws(E'\n  ', report, state(), logged('item'));
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN report;
END $$;
SELECT r(1, 'a', 'b', 10, '1 5@p') AS first, r(1, 'pa', 'b', 12, '1 5@p a=7@p n+1@p:2') AS ours \gset
SELECT apply(ins('item', :'first') || upd('item', :'first', :'ours'));

-- A higher generation replaces the row and a lower one is dropped; the site's name breaks a tie.
SELECT meet(ins('item', r(1, 'new', NULL, 1, '1 5@q')));
SELECT meet(ins('item', r(1, 'old', NULL, 1, '1 4@q')));
SELECT meet(upd('item', r(1, 'new', NULL, 1, '1 6@q'), r(1, 'new', NULL, 3, '1 6@q n+1@q:2')));
SELECT meet(upd('item', r(1, 'old', NULL, 1, NULL), r(1, 'old', NULL, 3, '1 - n+1@q:2')));

-- In one generation, each column goes to the higher stamp, and deltas add up.
SELECT meet(upd('item', :'first', r(1, 'a', 'qb', 10, '1 5@p b=6@q')));
SELECT meet(upd('item', :'first', r(1, 'qa', 'b', 10, '1 5@p a=8@q')));
SELECT meet(upd('item', :'first', r(1, 'qa', 'b', 10, '1 5@p a=6@q')));
SELECT meet(upd('item', :'first', r(1, 'qa', 'b', 40, '1 5@p a=6@q n+1@q:30')));
SELECT meet(upd('item', r(1, 'pa', 'b', 10, '1 5@p a=7@p'), r(1, 'pa', 'b', 40, '1 5@p a=7@p n+1@q:30')));

-- What has been here before is a duplicate, and what comes early brings along what it has seen.
SELECT meet(ins('item', :'first') || upd('item', :'first', :'ours'));
SELECT meet(upd('item', r(1, 'pa', 'b', 15, '1 5@p a=7@p n+2@p:5'), r(1, 'pa', 'b', 16, '1 5@p a=7@p n+2@p:5 n+1@q:1'))
         || upd('item', :'ours', r(1, 'pa', 'b', 15, '1 5@p a=7@p n+2@p:5')));
SELECT meet(upd('item', r(2, 'a', 'b', 0, '1 5@p'), r(2, 'a', 'b', 1, '1 5@p n+1@q:1')) || ins('item', r(2, 'a', 'b', 0, '1 5@p')));

-- A delete beats every edit of its generation, but not a later generation.
SELECT meet(del('item', :'ours'));
SELECT meet(del('item', :'first') || upd('item', :'first', r(1, 'qa', 'b', 10, '1 5@p a=8@q')));
SELECT meet(del('item', r(1, 'a', 'b', 0, '1 4@q')));
SELECT meet(del('item', r(1, 'a', 'b', 0, '1 6@q')) || ins('item', r(1, 'a', 'b', 0, '1 6@q')) || ins('item', r(1, 'a', 'b', 0, '1 7@q')));
SELECT meet(del('item', r(2, 'a', 'b', 0, NULL)) || upd('item', r(2, 'a', 'b', 0, NULL), r(2, 'x', 'b', 0, '1 - a=1@q')));

-- The two halves of a key update are decided apart.
SELECT meet(upd('item', :'ours', r(2, 'pa', 'b', 12, '1 8@p')));
SELECT meet(upd('item', r(1, 'a', 'b', 0, '1 4@q'), r(2, 'a', 'b', 0, '1 8@q')));
SELECT meet(ins('item', r(2, 'low', 'b', 0, '1 7@q')) || upd('item', :'ours', r(2, 'pa', 'b', 12, '1 8@p')));
SELECT meet(ins('item', r(2, 'high', 'b', 0, '1 9@q')) || upd('item', :'ours', r(2, 'pa', 'b', 12, '1 8@p')));
SELECT meet(del('item', r(2, 'a', 'b', 0, '1 9@q')) || upd('item', :'ours', r(2, 'pa', 'b', 12, '1 8@p')));
SELECT meet(upd('item', :'ours', r(2, 'pa', 'b', 12, '1 8@p')) || upd('item', :'ours', r(2, 'pa', 'b', 12, '1 8@p')));

-- A withheld column that wins is taken from the before image.
SELECT meet(upd('item', r(1, 'a', 'big', 10, '1 5@p b=6@q'), '{"id": 1, "n": 11, "repl_version": "1 5@p b=6@q n+1@q:1"}'));
SELECT meet(upd('item', NULL, '{"id": 1, "n": 11, "repl_version": "1 5@p b=6@q n+1@q:1"}'));
SELECT meet(upd('item', NULL, '{"id": 2, "n": 11, "repl_version": "1 5@p n+1@q:1"}'));

-- Options and collision handling decide nothing that versions can.  A local column stays.
SELECT meet(ins('item', r(1, 'old', NULL, 1, '1 4@q')), 'handle_collisions => true');
SELECT meet(ins('item', r(1, 'new', 'theirs', 1, '1 6@q')), $$insert_exists => 'error', local_columns => '{b}'$$);
SELECT meet(upd('item', :'ours', r(1, 'pa', 'qb', 12, '1 5@p a=7@p b=8@q gone=8@q n+1@p:2')), $$local_columns => '{b}'$$);
SELECT meet(upd('item', r(2, 'a', 'b', 0, NULL), r(2, 'a', 'b', 0, NULL)), $$noop_update => 'apply', update_missing => 'insert'$$);

-- A difference that the versions do not explain is drift, and only that is left to the options.
SELECT upd('item', r(1, 'a', 'drift', 10, '1 5@p'), r(1, 'a', 'drift', 11, '1 5@p n+1@q:1')) AS drifted \gset
SELECT meet(:'drifted');
SELECT meet(:'drifted', $$update_differs => 'overwrite'$$);
SELECT meet(:'drifted', $$update_differs => 'skip'$$);
SELECT upd('item', r(1, 'a', 'b', 90, '1 5@p'), r(1, 'a', 'b', 91, '1 5@p n+1@q:1')) AS drifted \gset
SELECT brief(meet(:'drifted'));
SELECT meet(:'drifted', 'handle_collisions => true');

-- Changes that no site's triggers made.
SELECT apply(ins('item', '{"id": 2, "n": 0}'));
SELECT apply(ins('item', '{"n": 0, "repl_version": "1 5@p"}'));
SELECT apply(upd('item', r(1, 'a', 'b', 0, NULL), r(1, 'x', 'b', 0, NULL)));
SELECT apply(upd('item', :'first', r(1, 'x', 'b', 10, '1 5@p')));
SELECT apply(del('item', '{"id": 1}'));

-- Two sites with one name, and sites that are set up differently.
SELECT apply(ins('item', r(2, 'a', 'b', 0, '1 5@here')));
SELECT brief(apply(ins('item', r(1, 'a', 'b', 0, '1 6@q a=7@here'))));
SELECT brief(apply(upd('item', :'first', r(1, 'a', 'b', 11, '1 5@p n+1@here:1'))));
SELECT split_part(apply(upd('item', :'first', r(1, 'a', 'b', 13, '1 5@p n+1@p:3'))), E'\n', 1);
SELECT apply(upd('item', :'first', r(1, 'a', 'b', 13, '1 5@p n=8@q')));
SELECT apply(upd('item', :'first', r(1, 'x', 'b', 10, '1 5@p a+1@q:1')));
SELECT apply(upd('item', :'first', r(1, 'a', 'b', 10, '1 5@p n+1@q:0,0,1')));

-- A merged row that breaks a constraint is an error like any other, and can be queued and retried.
ALTER TABLE item ADD CONSTRAINT at_most CHECK (n <= 20);
SELECT repl_create_stream('queued', on_error => 'queue');
SELECT apply(upd('item', :'first', r(1, 'a', 'b', 20, '1 5@p n+1@q:10')), 'queued');
SELECT sqlstate, key FROM repl_failed;
SELECT apply(upd('item', :'ours', r(1, 'pa', 'b', 2, '1 5@p a=7@p n+2@p:-8')));
SELECT outcome FROM repl_retry('queued');
SELECT state();
SELECT op, conflict, resolution, result_row FROM repl_explain(del('item', :'first'));
SELECT state();

-- After a purge, an old change to a missing row is an error; a tombstone from the future is kept.
SELECT apply(del('item', r(2, 'a', 'b', 0, '1 8@p')) || del('item', r(3, 'a', 'b', 0, '1 6@p'))
          || del('item', r(4, 'a', 'b', 0, '1 zzzzzzzzzzz@p')));
SELECT repl_purge('1 day');
DELETE FROM replapply.conflict;
SELECT repl_purge('0');
SELECT repl_purge('0');
SELECT graves();
SELECT apply(ins('item', r(3, 'a', 'b', 0, '1 6@p')));
SELECT brief(apply(upd('item', r(2, 'a', 'b', 0, '1 8@p'), r(2, 'x', 'b', 0, '1 8@p a=9@p'))));
SELECT apply(del('item', r(3, 'a', 'b', 0, '1 6@p')) || ins('item', r(2, 'a', 'b', 0, '1 9@p'))
          || upd('item', :'first', r(1, 'a', 'x', 10, '1 5@p b=6@q')));

-- A transaction that a two-way stream has tagged must not write the table.
SELECT repl_create_stream('peer', two_way => true, filtered_at_source => true);
BEGIN;
SELECT counts(repl_apply(ins('item', :'first'), 'peer'));
DELETE FROM item;
ROLLBACK;

-- A refresh from a query merges.  Rows with no version are overwritten or deleted; others that it lacks stay.
CREATE TABLE site (id int PRIMARY KEY, a text UNIQUE, b text, n int);
INSERT INTO site VALUES (1, 'stale', 'b', 0), (2, 'extra', 'b', 0), (7, 'edited', 'b', 0);
SELECT repl_enable_multiwriter('site', '{n}');
UPDATE site SET b = 'ours', n = 1 WHERE id = 7;
SELECT apply(ins('site', r(3, 'only here', 'b', 0, '1 5@p')) || ins('site', r(4, 'newer', 'b', 0, '1 6@p'))
          || del('site', r(5, 'deleted', 'b', 0, '1 5@p')) || ins('site', r(8, 'older', 'b', 0, '1 4@p')), 'peer');
CREATE TABLE other (LIKE site);
INSERT INTO other VALUES (1, 'extra', 'b', 5, NULL), (4, 'older', 'b', 0, '1 5@p'), (5, 'deleted', 'b', 0, '1 5@p'),
  (6, 'missing', 'b', 0, '1 5@p'), (7, 'theirs', 'b', 2, '1 - a=5@p n+1@p:2'), (8, 'later', 'b', 0, '1 5@p');
DELETE FROM replapply.conflict;
SELECT counts(repl_refresh('site', 'other', stream => 'peer', dry_run => true));
SELECT counts(repl_refresh('site', 'other', stream => 'peer'));
SELECT id, a, b, n, masked(repl_version) FROM site ORDER BY id;
SELECT key, conflict, resolution FROM repl_conflicts ORDER BY key;
SELECT counts(repl_refresh('site', 'other', stream => 'peer'));
SELECT key, difference, columns FROM repl_compare('site', 'other') ORDER BY key;
SELECT run($$SELECT repl_refresh('site', query => 'SELECT id, a, b, n FROM other')$$);

-- Its delete of an extra row leaves a tombstone only where it travels, and so leaves them elsewhere.
SELECT key FROM repl_tombstones WHERE relation = 'site'::regclass;
SELECT counts(repl_refresh('site', query => 'SELECT * FROM other WHERE id = 6'));
SELECT key FROM repl_tombstones WHERE relation = 'site'::regclass ORDER BY key;

-- It settles the two sums that sites with one name have made.
UPDATE other SET n = 3, repl_version = '1 - a=5@p n+1@p:3' WHERE id = 7;
SELECT counts(repl_refresh('site', query => 'SELECT * FROM other WHERE id = 7', stream => 'peer'));
SELECT n, masked(repl_version) FROM site WHERE id = 7;
DELETE FROM replapply.site;
\i sql/common/teardown.psql
