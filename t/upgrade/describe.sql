-- Describes, a line to a fact, everything that was created in this database.
-- No line holds an OID, so two databases can be compared.
SET search_path = pg_catalog;

WITH member AS (
    SELECT classid, objid FROM pg_depend
    WHERE deptype = 'e'
      AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'replapply')
), relation AS (
    -- Lower OIDs are initdb's.
    SELECT * FROM pg_class
    WHERE oid >= 16384 AND relnamespace <> 'pg_toast'::regnamespace
), fact (kind, name, detail) AS (
    SELECT 'member', pg_describe_object(classid, objid, 0), '' FROM member
    UNION ALL
    SELECT 'schema', nspname, nspowner::regrole::text FROM pg_namespace
    WHERE oid >= 16384 AND nspname !~ '^pg_'
    UNION ALL
    SELECT 'function', oid::regprocedure::text, pg_get_functiondef(oid)
    FROM pg_proc WHERE oid >= 16384
    UNION ALL
    SELECT 'relation', oid::regclass::text,
           (relkind, relpersistence, relreplident, relrowsecurity,
            relforcerowsecurity, reloptions, relowner::regrole)::text
    FROM relation
    UNION ALL
    -- The C code addresses columns by number.
    SELECT 'column', attrelid::regclass || '.' || attname,
           (attnum, format_type(atttypid, atttypmod), attcollation::regcollation,
            attnotnull, attidentity, attgenerated, attstorage,
            pg_get_expr(adbin, adrelid))::text
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid IN (SELECT oid FROM relation) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 'view', ev_class::regclass::text, pg_get_ruledef(oid)
    FROM pg_rewrite WHERE oid >= 16384
    UNION ALL
    SELECT 'index', oid::regclass::text, pg_get_indexdef(oid)
    FROM relation WHERE relkind IN ('i', 'I')
    UNION ALL
    SELECT 'constraint', pg_describe_object(tableoid, oid, 0), pg_get_constraintdef(oid)
    FROM pg_constraint WHERE oid >= 16384
    UNION ALL
    SELECT 'sequence', seqrelid::regclass::text, (to_jsonb(s) - 'seqrelid')::text
    FROM pg_sequence s
    UNION ALL
    SELECT 'enum', enumtypid::regtype::text,
           array_agg(enumlabel ORDER BY enumsortorder)::text
    FROM pg_enum GROUP BY enumtypid
    UNION ALL
    SELECT 'trigger', tgname, (pg_get_triggerdef(oid), tgenabled)::text
    FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL
    SELECT 'event trigger', evtname, (evtevent, evtfoid::regproc, evtenabled, evttags)::text
    FROM pg_event_trigger
    UNION ALL
    SELECT 'policy', policyname, p::text FROM pg_policies p
    UNION ALL
    SELECT 'comment', pg_describe_object(classoid, objoid, objsubid), description
    FROM pg_description WHERE objoid >= 16384
    UNION ALL
    SELECT 'privileges', pg_describe_object(catalog, id, part),
           ARRAY(SELECT item::text FROM unnest(acl) AS item ORDER BY 1)::text
    FROM (SELECT tableoid, oid, 0, coalesce(nspacl, acldefault('n', nspowner))
          FROM pg_namespace WHERE nspname !~ '^pg_'
          UNION ALL
          SELECT tableoid, oid, 0, coalesce(proacl, acldefault('f', proowner))
          FROM pg_proc
          UNION ALL
          SELECT tableoid, oid, 0, coalesce(relacl, acldefault('r', relowner))
          FROM pg_class WHERE oid IN (SELECT oid FROM relation)
          UNION ALL
          SELECT 'pg_class'::regclass, attrelid, attnum, attacl
          FROM pg_attribute WHERE cardinality(attacl) > 0
          UNION ALL
          SELECT tableoid, oid, 0, typacl FROM pg_type WHERE typacl IS NOT NULL
         ) AS granted (catalog, id, part, acl)
    WHERE id >= 16384
    UNION ALL
    SELECT 'dump configuration', id::regclass::text, condition
    FROM pg_extension, unnest(extconfig, extcondition) AS dumped (id, condition)
)
SELECT format('%s %s: %s', kind, name, replace(detail, E'\n', '\n')) FROM fact ORDER BY 1;
