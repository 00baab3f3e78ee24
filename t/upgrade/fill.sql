-- Puts a row into each of the extension's tables. It calls none of our
-- functions, since the library need not work on an older version's tables.
DO $$
DECLARE
    target regclass;
    sample text;
BEGIN
    FOR target, sample IN
        SELECT attrelid, string_agg(
            CASE WHEN pg_get_serial_sequence(attrelid::regclass::text, attname) IS NOT NULL
                 THEN 'DEFAULT'
                 ELSE quote_literal(CASE
                     WHEN typcategory = 'A' OR typname IN ('json', 'jsonb') THEN '{}'
                     WHEN typcategory = 'D' THEN '2001-02-03 04:05:06'
                     WHEN typname = 'regclass' THEN 'pg_class'
                     WHEN typname = 'regrole' THEN current_user
                     WHEN typname = 'pg_lsn' THEN '0/1'
                     WHEN typname = 'uuid' THEN md5('')
                     WHEN typname = 'tid' THEN '(0,1)'
                     ELSE '1' END)
            END, ', ' ORDER BY attnum)
        FROM pg_class c
        JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        JOIN pg_type t ON t.oid = atttypid
        WHERE relnamespace = 'replapply'::regnamespace AND relkind = 'r'
        GROUP BY attrelid
    LOOP
        EXECUTE format('INSERT INTO %s VALUES (%s)', target, sample);
    END LOOP;
END $$;
