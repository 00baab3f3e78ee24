
-- Loading tables in the background.

-- A table that is to be loaded, until it follows its stream again.
CREATE TABLE replapply.table_load (
    stream text COLLATE "C",
    relation regclass,
    step text COLLATE "C" NOT NULL, -- see LoadStep
    boundary pg_lsn,                -- of the snapshot that is read
    rows_total bigint,              -- the source's estimate
    error text[],                   -- its SQLSTATE, message, detail and hint
    failures int NOT NULL,
    retry_at timestamptz,
    statements text,                -- the DDL that it is parked for
    PRIMARY KEY (stream, relation)
);

-- Pages of a source table, which are copied and committed together.
CREATE TABLE replapply.load_range (
    stream text COLLATE "C",
    relation regclass,
    source oid,                 -- a published table
    leaf oid,                   -- or 0, to read all of the source
    first_page bigint,
    end_page bigint,            -- NULL for the last range of a leaf
    boundary pg_lsn,            -- NULL until the range is copied
    rows bigint,
    PRIMARY KEY (stream, relation, source, leaf, first_page)
);

-- The changes that have arrived for a table while it is being loaded.
CREATE TABLE replapply.parked (
    stream text COLLATE "C",
    relation regclass,          -- the table that is being loaded
    id bigserial,
    target regclass NOT NULL,   -- that table, or one of its partitions
    position pg_lsn NOT NULL,
    committed_at timestamptz,
    xid xid NOT NULL,
    change text NOT NULL,
    PRIMARY KEY (stream, relation, id)
);

-- An index that a load has dropped, and has yet to build again.
CREATE TABLE replapply.deferred_index (
    stream text COLLATE "C",
    relation regclass,          -- the table that is being loaded
    leaf regclass,              -- that table, or one of its partitions
    name text COLLATE "C",
    definition text NOT NULL,   -- from USING on
    PRIMARY KEY (stream, relation, leaf, name)
);

SELECT pg_extension_config_dump('replapply.table_load', '');
SELECT pg_extension_config_dump('replapply.load_range', '');
SELECT pg_extension_config_dump('replapply.parked', '');
SELECT pg_extension_config_dump('replapply.parked_id_seq', '');
SELECT pg_extension_config_dump('replapply.deferred_index', '');

-- How each load looks to a user.  A table that no load may touch is stale.
CREATE VIEW replapply.load_states AS
SELECT stream, relation,
       CASE step WHEN 'waiting' THEN 'waiting'
                 WHEN 'refused' THEN 'stale'
                 WHEN 'index' THEN 'indexing'
                 WHEN 'tighten' THEN CASE WHEN error IS NULL THEN 'indexing' ELSE 'blocked' END
                 WHEN 'blocked' THEN 'blocked'
                 WHEN 'catch_up' THEN 'catching_up'
                 WHEN 'release' THEN 'catching_up'
                 ELSE 'loading' END AS state,
       nullif(array_to_string(error[2:], E'\n'), '') AS reason,
       (SELECT coalesce(sum(rows), 0)::bigint FROM replapply.load_range r
        WHERE (r.stream, r.relation) = (l.stream, l.relation)) AS rows_done,
       rows_total,
       (SELECT committed_at FROM replapply.parked p
        WHERE (p.stream, p.relation) = (l.stream, l.relation)
        ORDER BY id LIMIT 1) AS parked_since
FROM replapply.table_load l;
