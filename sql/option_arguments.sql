-- The SQL objects list the library's options, and the library reads them by name.
\i sql/common/setup.psql
CREATE VIEW declared AS
SELECT routine, name, format_type(type, NULL) AS type
FROM pg_proc, CAST(proname AS text) routine, unnest(proargnames, proargtypes::oid[]) a (name, type)
WHERE proname IN ('repl_create_stream', 'repl_alter_stream', 'repl_set_table')
UNION ALL
SELECT attrelid::regclass::text, attname,
       CASE attname WHEN 'table_owner' THEN 'regrole' -- shown by name, since the role may be gone
            ELSE replace(format_type(atttypid, NULL), 'timestamp with time zone', 'interval') END
FROM pg_attribute WHERE attrelid IN ('repl_streams'::regclass, 'repl_tables'::regclass) AND attnum > 0;
CREATE VIEW known AS
SELECT routine, name, type
FROM replapply.option_list(),
     unnest(CASE WHEN of_stream THEN '{repl_create_stream,repl_alter_stream,repl_streams}'::text[] END ||
            CASE WHEN of_table THEN '{repl_set_table,repl_tables}'::text[] END) routine;

-- None is missing, and the rest are no options.
TABLE known EXCEPT TABLE declared;
SELECT routine, string_agg(name, ' ' ORDER BY name) FROM (TABLE declared EXCEPT TABLE known) rest GROUP BY 1 ORDER BY 1;

-- Another release's function has other arguments, in other places.
CREATE FUNCTION create_stream(stream text, owner regrole, max_failed bigint, noop_update text)
RETURNS void LANGUAGE c AS '$libdir/replapply', 'repl_create_stream';
SELECT FROM create_stream('s', 'pg_monitor', 7, 'skip');
SELECT owner, max_failed, noop_update, insert_exists FROM repl_streams WHERE stream = 's';
\i sql/common/teardown.psql
