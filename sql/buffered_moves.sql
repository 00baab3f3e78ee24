-- A row that has a trigger takes the key of a row with buffered updates.
\i sql/common/setup.psql
CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE plain PARTITION OF t FOR VALUES FROM (0) TO (100);
CREATE TABLE watched PARTITION OF t FOR VALUES FROM (100) TO (200);
INSERT INTO t VALUES (101, 0);
CREATE SEQUENCE calls;
CREATE TABLE seen (call int, n int);
CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO seen SELECT nextval('calls'), n FROM plain;
  RETURN OLD;
END $$;
CREATE TRIGGER look BEFORE DELETE ON watched FOR EACH ROW EXECUTE FUNCTION look();
ALTER TABLE watched ENABLE ALWAYS TRIGGER look;
SELECT FROM repl_set_table('t', update_exists => 'overwrite');

-- The trigger fires once, and sees the last update.
SELECT apply(ins('t', '{"id":1,"n":0}') ||
             string_agg(upd('t', NULL, format('{"id":1,"n":%s}', n)), '' ORDER BY n) ||
             upd('t', '{"id":101}', '{"id":1,"n":51}'))
FROM generate_series(1, 50) n;
SELECT contents('t');
SELECT contents('seen');
\i sql/common/teardown.psql
