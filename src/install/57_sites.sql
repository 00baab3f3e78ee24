
-- Sites that have joined each other.  The calls of src/sites/ run the private
-- functions here at every member.

-- Every identity that the membership has had; see struct Member.
CREATE TABLE replapply.member (
    identity text COLLATE "C" PRIMARY KEY,
    site text COLLATE "C" NOT NULL,
    number int NOT NULL,
    conninfo text NOT NULL,
    state text NOT NULL
);

-- Which of those this database is.  It has at most one row.
CREATE TABLE replapply.membership (
    id uuid PRIMARY KEY,
    identity text COLLATE "C" NOT NULL,
    is_rewound boolean NOT NULL
);

-- This site's half of the two streams between it and another.
CREATE TABLE replapply.member_link (
    site text COLLATE "C" PRIMARY KEY,
    stream text COLLATE "C",    -- from that site
    identities text[],          -- ours and its, when the stream was attached
    conninfo text,              -- its, then
    is_loaded boolean,
    slot text,                  -- here, for its stream from this site
    publications text[]         -- that this stream reads
);

SELECT pg_extension_config_dump('replapply.member', '');
SELECT pg_extension_config_dump('replapply.membership', '');
SELECT pg_extension_config_dump('replapply.member_link', '');

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.member EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.member ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.membership EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.membership ENABLE ALWAYS TRIGGER changed;

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON replapply.member_link EXECUTE FUNCTION replapply.options_changed();
ALTER TABLE replapply.member_link ENABLE ALWAYS TRIGGER changed;

CREATE PROCEDURE repl_join(site text, conninfo text, via text = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_part(site text, force boolean = false)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_rejoin(conninfo text = NULL, via text = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE PROCEDURE repl_wait_all(timeout interval = NULL)
LANGUAGE c AS 'MODULE_PATHNAME';

-- A copy that pg_dump has made has no name, and so counts as rewound.
CREATE FUNCTION replapply.standing(OUT id uuid, OUT identity text, OUT is_rewound boolean)
LANGUAGE sql SECURITY DEFINER BEGIN ATOMIC
    SELECT m.id, m.identity, m.is_rewound OR m.identity IS DISTINCT FROM repl_site()
    FROM replapply.membership m;
END;

CREATE VIEW repl_sites WITH (security_barrier) AS
SELECT m.site, m.number,
       CASE WHEN m.identity = here.identity AND is_rewound THEN 'rewound'
            WHEN m.state IN ('drained', 'withdrawn') THEN 'parting'
            WHEN m.state <> 'active' OR m.identity = here.identity OR s.state = 'running'
            THEN m.state
            ELSE coalesce(s.state, 'unlinked') END AS state,
       s.lag, coalesce(s.failed, 0) AS failed, s.last_error
FROM replapply.standing() here, replapply.member m
LEFT JOIN replapply.member_link l USING (site)
LEFT JOIN repl_stat_streams s USING (stream)
WHERE m.state NOT IN ('replaced', 'parted', 'expelled') AND pg_has_role('pg_monitor', 'USAGE')
  AND here.identity NOT IN (SELECT identity FROM replapply.member WHERE state IN ('parted', 'expelled'))
ORDER BY m.number;

GRANT SELECT ON repl_sites TO PUBLIC;

CREATE FUNCTION replapply.members() RETURNS SETOF replapply.member
LANGUAGE sql AS 'TABLE replapply.member';

CREATE FUNCTION replapply.links() RETURNS SETOF replapply.member_link
LANGUAGE sql AS 'TABLE replapply.member_link';

CREATE FUNCTION replapply.store_member(text, text, int, text, text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO replapply.member VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (identity) DO UPDATE SET conninfo = $4, state = $5;
$$;

CREATE FUNCTION replapply.forget_members() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM replapply.membership;
    DELETE FROM replapply.member;
$$;

-- The links stay, to be renewed or removed.
CREATE FUNCTION replapply.take_identity(id uuid, identity text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT replapply.forget_members();
    SELECT repl_set_site($2);
    INSERT INTO replapply.membership VALUES ($1, $2, false);
    UPDATE replapply.member_link SET identities = NULL;
END;

CREATE FUNCTION replapply.former_names() RETURNS SETOF text
LANGUAGE sql BEGIN ATOMIC
    SELECT name FROM replapply.site WHERE name IS DISTINCT FROM repl_site();
END;

CREATE FUNCTION replapply.forget_horizons() RETURNS SETOF regclass
LANGUAGE sql AS 'DELETE FROM replapply.tombstone WHERE key IS NULL RETURNING relation';

-- What each member's stream would miss, and the publication to add it to.
CREATE FUNCTION replapply.unpublished(OUT relation regclass, OUT publication text)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT DISTINCT absent, names[1]
    FROM (SELECT publications FROM replapply.member_link WHERE publications IS NOT NULL
          UNION SELECT '{replapply_sites}') p (names),
         LATERAL (SELECT relation FROM replapply.multiwriter
                  EXCEPT SELECT coalesce(pg_partition_root(t.relid), t.relid)
                  FROM unnest(names) name, pg_get_publication_tables(name) t
                  EXCEPT SELECT prrelid FROM pg_publication_rel
                  JOIN pg_publication ON pg_publication.oid = prpubid
                  WHERE pubname = ANY (names)) a (absent);
$$;

CREATE FUNCTION replapply.publish_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'replapply_sites') THEN
        CREATE PUBLICATION replapply_sites WITH (publish_via_partition_root);
    END IF;
    FOR command IN
        SELECT format('ALTER PUBLICATION %I ADD TABLE %s', publication, string_agg(relation::text, ', '))
        FROM replapply.unpublished() GROUP BY publication
    LOOP
        EXECUTE command;
    END LOOP;
END $$;

-- Have a site's stream read another slot here, or with NULL none.  The slot is
-- named before it is made, so that no crash can leave it behind.
CREATE FUNCTION replapply.serve_site(site text, slot text, publications text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
DECLARE
    old pg_replication_slots;
BEGIN
    LOOP
        SELECT s.* INTO old FROM pg_replication_slots s JOIN replapply.member_link l ON l.slot = slot_name
        WHERE l.site = $1 AND l.slot IS DISTINCT FROM $2 AND database = current_database();
        EXIT WHEN NOT FOUND;
        BEGIN
            PERFORM pg_terminate_backend(old.active_pid);
            PERFORM pg_drop_replication_slot(old.slot_name);
        EXCEPTION WHEN object_in_use OR undefined_object THEN
            PERFORM pg_sleep(0.01);
        END;
    END LOOP;
    INSERT INTO replapply.member_link AS l (site, slot, publications) VALUES ($1, $2, $3)
    ON CONFLICT ON CONSTRAINT member_link_pkey DO UPDATE SET slot = $2, publications = $3;
    IF $2 IS NOT NULL THEN
        PERFORM replapply.publish_tables();
    END IF;
END $$;

CREATE FUNCTION replapply.store_link(
    site text, stream text, identities text[], conninfo text, is_loaded boolean)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO replapply.member_link VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (site) DO UPDATE SET stream = $2, identities = $3, conninfo = $4, is_loaded = $5;
$$;

-- The two-way streams that were made by hand, and are no link yet.
CREATE FUNCTION replapply.loose_streams(OUT stream text, OUT system_id text, OUT slot text)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT name, system_id, options ->> 'slot'
    FROM replapply.stream JOIN replapply.source ON stream = name JOIN replapply.attached USING (stream)
    WHERE options @> '{"two_way": true}'
      AND NOT EXISTS (SELECT FROM replapply.member_link l WHERE l.stream = name)
    ORDER BY name;
$$;

-- Stop a link's stream for good, and log what it still has queued.  Its slot is
-- left to serve_site().
CREATE FUNCTION replapply.close_stream(stream text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    SELECT repl_stop($1) FROM replapply.attached a WHERE a.stream = $1;
    SELECT repl_discard(array(SELECT id FROM replapply.failed f WHERE f.stream = $1));
    UPDATE replapply.source s SET owned_slot = NULL WHERE s.stream = $1;
END;

-- The log of a site's stream outlives it, as that of the default stream.
CREATE FUNCTION replapply.drop_link(site text) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    UPDATE replapply.conflict c SET stream = 'default'
    FROM replapply.member_link l WHERE l.site = $1 AND c.stream = l.stream;
    SELECT repl_drop_stream(stream) FROM replapply.member_link l
    WHERE l.site = $1 AND stream IS NOT NULL;
    DELETE FROM replapply.member_link l WHERE l.site = $1;
END;

-- What this site can tell another of whether that has been rewound: if it is
-- still a member, and how far this site has followed it.
CREATE FUNCTION replapply.account_of(
    identities text[], OUT has_ended boolean, OUT "position" pg_lsn, OUT has_diverged boolean)
LANGUAGE sql AS $$
    SELECT state NOT IN ('joining', 'active', 'parting', 'drained', 'withdrawn'),
           b.position::pg_lsn, divergence IS NOT NULL
    FROM replapply.member m
    LEFT JOIN replapply.member_link l ON l.site = m.site AND l.identities = $1
    LEFT JOIN replapply.source USING (stream)
    LEFT JOIN replapply.bookmark b ON b.stream = l.stream AND partition = ''
    WHERE identity = $1[2];
$$;

CREATE FUNCTION replapply.multiwriter_names() RETURNS SETOF text
LANGUAGE sql AS 'SELECT relation::regclass::text FROM replapply.multiwriter ORDER BY 1';

-- A row for each replicated column of one table, or of all.  The last two are the
-- same for a whole table.
CREATE FUNCTION replapply.multiwriter_columns(
    target regclass = NULL, OUT relation text, OUT name text, OUT shape text,
    OUT description text, OUT rule text, OUT rules text[], OUT labels text[])
RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_multiwriter_columns';

CREATE FUNCTION replapply.enable_like(target regclass, rules text[], labels text[]) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_enable_like';

CREATE FUNCTION replapply.vet_tables(model text, former_name text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_vet_tables';

-- See sites/keys.c for these four.
CREATE FUNCTION replapply.table_sequences(
    target regclass, OUT name text, OUT sequence text, OUT increment bigint, OUT minimum bigint,
    OUT maximum bigint, OUT last_value bigint, OUT is_called boolean, OUT cycles boolean,
    OUT is_plain boolean, OUT is_multiwriter boolean)
RETURNS SETOF record LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_table_sequences';

CREATE FUNCTION replapply.furthest_key(target regclass, name text, first bigint, last bigint)
RETURNS bigint LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_furthest_key';

CREATE FUNCTION replapply.pass_key(sequence regclass, increment bigint, key bigint) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_pass_key';

CREATE FUNCTION replapply.share_keys(tells_others boolean) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'replapply_share_keys';
