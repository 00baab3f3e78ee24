
-- Applying changes, and what a trigger calls.

CREATE TYPE repl_result AS (
    applied bigint,
    resolved bigint,
    noops bigint,
    duplicates bigint,
    filtered bigint,
    failed bigint,
    position text
);

DO $$
DECLARE
    type text;
BEGIN
    FOREACH type IN ARRAY '{text,json,jsonb,bytea,"text[]","bytea[]"}'::text[]
    LOOP
        EXECUTE format($create$
            CREATE FUNCTION repl_apply(changes %1$s, %2$s)
            RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

            CREATE FUNCTION repl_explain(changes %1$s, %2$s)
            RETURNS TABLE (n bigint, relation regclass, op text, conflict text,
                           resolution text, result_row jsonb, error text)
            LANGUAGE c AS 'MODULE_PATHNAME'$create$,
            type,
            $arguments$stream text = 'default', format text = NULL,
                handle_collisions boolean = NULL, partition text = NULL,
                offsets bigint[] = NULL, lsns pg_lsn[] = NULL,
                after text = NULL$arguments$);
    END LOOP;
END $$;

CREATE FUNCTION repl_insert(
    target regclass, new_row jsonb,
    stream text = 'default', handle_collisions boolean = NULL)
RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_update(
    target regclass, old_row jsonb, new_row jsonb,
    stream text = 'default', handle_collisions boolean = NULL)
RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_delete(
    target regclass, old_row jsonb,
    stream text = 'default', handle_collisions boolean = NULL)
RETURNS repl_result LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_change(
    OUT op text, OUT stream text, OUT source text, OUT "position" text,
    OUT transaction text, OUT committed_at timestamptz)
LANGUAGE c STABLE AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_in_conflict(conflict text = NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_use_default() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_source_old(anyelement) RETURNS anyelement
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_source_new(anyelement) RETURNS anyelement
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_conflict(
    OUT conflict text, OUT stream text, OUT "position" text,
    OUT committed_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME';
