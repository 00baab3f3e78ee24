
-- Streams and options.  The library finds arguments by name; a new one goes
-- after all the others, and a new column at the end of its view.

-- What catalog/options.h declares, for the test that compares it with this file.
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

CREATE FUNCTION repl_create_stream(
    stream text,
    insert_exists text = NULL, update_differs text = NULL,
    update_missing text = NULL, update_exists text = NULL,
    delete_differs text = NULL, delete_missing text = NULL,
    handle_collisions boolean = NULL, collisions_until text = NULL,
    collisions_for interval = NULL, noop_update text = NULL,
    unknown_columns text = NULL, on_truncate text = NULL,
    log_conflicts text = NULL, format text = NULL, schema_map jsonb = NULL,
    unknown_tables text = NULL, fire_triggers text = NULL, conninfo text = NULL,
    publication text = NULL, slot text = NULL, two_way boolean = NULL,
    filtered_at_source boolean = NULL, on_error text = NULL,
    queue_unit text = NULL, max_failed bigint = NULL,
    full_images boolean = NULL, decimal_mode text = NULL, time_unit text = NULL,
    accept_redelivery boolean = NULL,
    owner regrole = NULL,
    inspect_interval interval = NULL, exclude_tables text[] = NULL,
    load_tables text = NULL, load_jobs bigint = NULL,
    defer_indexes boolean = NULL, schema_changes text = NULL,
    on_drop text = NULL, table_owner regrole = NULL,
    require_positions boolean = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_alter_stream(
    stream text,
    insert_exists text = NULL, update_differs text = NULL,
    update_missing text = NULL, update_exists text = NULL,
    delete_differs text = NULL, delete_missing text = NULL,
    handle_collisions boolean = NULL, collisions_until text = NULL,
    collisions_for interval = NULL, noop_update text = NULL,
    unknown_columns text = NULL, on_truncate text = NULL,
    log_conflicts text = NULL, format text = NULL, schema_map jsonb = NULL,
    unknown_tables text = NULL, fire_triggers text = NULL, conninfo text = NULL,
    publication text = NULL, slot text = NULL, two_way boolean = NULL,
    filtered_at_source boolean = NULL, on_error text = NULL,
    queue_unit text = NULL, max_failed bigint = NULL,
    full_images boolean = NULL, decimal_mode text = NULL, time_unit text = NULL,
    accept_redelivery boolean = NULL,
    owner regrole = NULL,
    inspect_interval interval = NULL, exclude_tables text[] = NULL,
    load_tables text = NULL, load_jobs bigint = NULL,
    defer_indexes boolean = NULL, schema_changes text = NULL,
    on_drop text = NULL, table_owner regrole = NULL,
    require_positions boolean = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION repl_set_table(
    target regclass, stream text = NULL,
    insert_exists text = NULL, update_differs text = NULL,
    update_missing text = NULL, update_exists text = NULL,
    delete_differs text = NULL, delete_missing text = NULL,
    handle_collisions boolean = NULL, collisions_until text = NULL,
    collisions_for interval = NULL, noop_update text = NULL,
    unknown_columns text = NULL, on_truncate text = NULL,
    log_conflicts text = NULL, source text = NULL, key_columns text[] = NULL,
    compare_columns text[] = NULL, delta_columns text[] = NULL,
    version_column text = NULL, ignore_columns text[] = NULL,
    local_columns text[] = NULL, column_map jsonb = NULL, filter text = NULL,
    full_images boolean = NULL, decimal_mode text = NULL, time_unit text = NULL,
    accept_redelivery boolean = NULL,
    deleted_column text = NULL, history_table regclass = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE VIEW repl_streams WITH (security_barrier) AS
SELECT s.name AS stream, s.owner, s.grantees, o.*
FROM replapply.streams s,
     jsonb_to_record(replapply.options_in_effect(s.name, 0)) o (
         insert_exists text, update_differs text, update_missing text,
         update_exists text, delete_differs text, delete_missing text,
         handle_collisions boolean, collisions_until text,
         collisions_for timestamptz, noop_update text, unknown_columns text,
         on_truncate text, log_conflicts text, format text, schema_map jsonb,
         unknown_tables text, fire_triggers text, conninfo text,
         publication text, slot text, two_way boolean,
         filtered_at_source boolean, on_error text, queue_unit text,
         max_failed bigint, full_images boolean, decimal_mode text,
         time_unit text, accept_redelivery boolean, inspect_interval interval,
         exclude_tables text[], load_tables text, load_jobs bigint,
         defer_indexes boolean, schema_changes text, on_drop text,
         table_owner text, require_positions boolean)
WHERE replapply.may_use(s.owner, s.grantees);

CREATE VIEW repl_tables WITH (security_barrier) AS
SELECT s.name AS stream, c.oid::regclass AS relation, o.*
FROM replapply.streams s, pg_class c,
     jsonb_to_record(replapply.options_in_effect(s.name, c.oid)) o (
         insert_exists text, update_differs text, update_missing text,
         update_exists text, delete_differs text, delete_missing text,
         handle_collisions boolean, collisions_until text,
         collisions_for timestamptz, noop_update text, unknown_columns text,
         on_truncate text, log_conflicts text, source text, key_columns text[],
         compare_columns text[], delta_columns text[], version_column text,
         ignore_columns text[], local_columns text[], column_map jsonb,
         filter text, full_images boolean, decimal_mode text, time_unit text,
         accept_redelivery boolean, deleted_column text, history_table regclass)
WHERE (s.name, c.oid) IN
      (SELECT s.name, t.relation
       FROM replapply.table_options t
       JOIN replapply.streams s ON t.stream IN (s.name, ''))
  AND (replapply.may_use(s.owner, s.grantees)
       OR pg_has_role(c.relowner, 'USAGE'));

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
