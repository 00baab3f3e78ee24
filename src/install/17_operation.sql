
-- What the operator's functions and views need.

-- The totals that replapply.counter had when they were last reset, at "since".
CREATE TABLE replapply.counter_reset (
    LIKE replapply.counter,
    PRIMARY KEY (stream, relation)
);

-- How many findings a stream's last repl_check() had.
CREATE TABLE replapply.last_check (
    stream text COLLATE "C" PRIMARY KEY,
    checked_at timestamptz NOT NULL,
    errors int NOT NULL,
    warnings int NOT NULL
);

-- See struct Stoppage.
CREATE TABLE replapply.stoppage (
    stream text COLLATE "C" PRIMARY KEY,
    position pg_lsn NOT NULL,
    failed text,
    description text,
    skipped text[] NOT NULL,
    skips_all boolean NOT NULL
);

SELECT pg_extension_config_dump('replapply.counter_reset', $where$WHERE relation::pg_catalog.oid = 0 OR relation IN
    (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$where$);
SELECT pg_extension_config_dump('replapply.last_check', '');
