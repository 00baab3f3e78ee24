
-- Streams and options.  Each option is declared once, in catalog/options.c.

CREATE FUNCTION replapply.option_list(
    OUT n int, OUT name text, OUT type text,
    OUT of_stream boolean, OUT of_table boolean)
RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_option_list';

CREATE FUNCTION replapply.options_in_effect(stream text, relation oid)
RETURNS jsonb STRICT
LANGUAGE c AS 'MODULE_PATHNAME', 'replapply_options_in_effect';

-- Roles may have been dropped since they were stored.
CREATE FUNCTION replapply.may_use(owner regrole, grantees regrole[])
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM unnest(grantees || owner) role
               WHERE pg_has_role(role::oid, 'USAGE'));

DO $$
DECLARE
    stream record;
    tables record;
    lists text := $lists$
        SELECT string_agg(format('%%I %%s = NULL', name, type), ', '
                          ORDER BY n) AS arguments,
               string_agg(format('%%I %%s', name,
                                 replace(type, 'interval', 'timestamptz')),
                          ', ' ORDER BY n) AS columns
        FROM replapply.option_list() WHERE %I$lists$;
BEGIN
    EXECUTE format(lists, 'of_stream') INTO stream;
    EXECUTE format(lists, 'of_table') INTO tables;

    EXECUTE format($create$
        CREATE FUNCTION repl_create_stream(
            stream text, %1$s, owner regrole = NULL)
        RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

        CREATE FUNCTION repl_alter_stream(
            stream text, %1$s, owner regrole = NULL)
        RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

        CREATE FUNCTION repl_set_table(
            target regclass, stream text = NULL, %2$s)
        RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

        CREATE VIEW repl_streams WITH (security_barrier) AS
        SELECT s.name AS stream, s.owner, s.grantees, o.*
        FROM replapply.streams s,
             jsonb_to_record(replapply.options_in_effect(s.name, 0)) o (%3$s)
        WHERE replapply.may_use(s.owner, s.grantees);

        CREATE VIEW repl_tables WITH (security_barrier) AS
        SELECT s.name AS stream, c.oid::regclass AS relation, o.*
        FROM replapply.streams s, pg_class c,
             jsonb_to_record(replapply.options_in_effect(s.name, c.oid))
                 o (%4$s)
        WHERE (s.name, c.oid) IN
              (SELECT s.name, t.relation
               FROM replapply.table_options t
               JOIN replapply.streams s ON t.stream IN (s.name, ''))
          AND (replapply.may_use(s.owner, s.grantees)
               OR pg_has_role(c.relowner, 'USAGE'));
        $create$,
        stream.arguments, tables.arguments, stream.columns, tables.columns);
END $$;

CREATE FUNCTION repl_reset_stream(stream text, options text[] = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_reset_table(
    target regclass, stream text = NULL, options text[] = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_drop_stream(stream text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_grant(stream text, role regrole)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_revoke(stream text, role regrole)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_set_position(
    stream text, to_position text, partition text = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

GRANT SELECT ON repl_streams, repl_tables TO PUBLIC;
