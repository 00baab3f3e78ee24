-- Plays random DML and DDL on the schemas "one" and "two". A step that the server
-- refuses is rolled back to its savepoint, as some others are on purpose.
CREATE SCHEMA history;
CREATE SEQUENCE history.number;
SET search_path = history;

CREATE FUNCTION fresh(prefix text) RETURNS text LANGUAGE sql
AS $$ SELECT prefix || nextval('history.number') $$;

CREATE FUNCTION any_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
AS $$ SELECT choices[1 + floor(random() * cardinality(choices))] $$;

CREATE VIEW tables AS
SELECT oid::regclass AS rel, relname::text, relnamespace::regnamespace::text AS schema, relkind, relispartition
FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text IN ('one', 'two');

CREATE FUNCTION any_table(condition text) RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    rel regclass;
BEGIN
    EXECUTE 'SELECT history.any_of(VARIADIC array_agg(rel::text ORDER BY rel::text)) FROM history.tables WHERE ' || condition INTO rel;
    RETURN rel;
END $$;

-- Any column but the first, which is the key.
CREATE FUNCTION any_column(rel regclass, type text = '') RETURNS text LANGUAGE sql AS $$
    SELECT history.any_of(VARIADIC array_agg(attname::text ORDER BY attnum)) FROM pg_attribute
    WHERE attrelid = rel AND attnum > 0 AND attname <> 'id' AND NOT attisdropped AND format_type(atttypid, NULL) ~ type
$$;

CREATE FUNCTION any_enum() RETURNS regtype LANGUAGE sql AS $$
    SELECT history.any_of(VARIADIC array_agg(oid::regtype::text ORDER BY typname))::regtype FROM pg_type WHERE typtype = 'e'
$$;

CREATE FUNCTION any_label(type regtype) RETURNS text LANGUAGE sql AS $$
    SELECT quote_literal(history.any_of(VARIADIC array_agg(enumlabel::text ORDER BY enumsortorder))) FROM pg_enum WHERE enumtypid = type
$$;

CREATE FUNCTION any_type() RETURNS text LANGUAGE sql AS $$
    SELECT history.any_of('int', 'int', 'bigint', 'text', 'varchar(8)', 'numeric(8,2)', 'timestamptz', history.any_enum()::text)
$$;

CREATE FUNCTION any_value(type regtype) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN typtype = 'e' THEN history.any_label(type)
                WHEN typcategory = 'D' THEN quote_literal('2030-01-01'::date + (random() * 99)::int)
                WHEN type = 'text'::regtype AND random() < 0.1 THEN
                    $v$(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 150) g)$v$
                ELSE quote_literal((random() * 999)::int) END
    FROM pg_type WHERE oid = type
$$;

CREATE FUNCTION settable(rel regclass) RETURNS TABLE (name text, value text) LANGUAGE sql AS $$
    SELECT attname::text, CASE WHEN attnotnull OR random() < 0.85 THEN history.any_value(atttypid) ELSE 'NULL' END
    FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND attname <> 'id' AND NOT attisdropped
      AND attgenerated = '' AND attidentity = '' ORDER BY attnum
$$;

CREATE FUNCTION any_insert(rel regclass, id int = (random() * 59)::int) RETURNS text LANGUAGE sql AS $$
    SELECT format('INSERT INTO %s (id%s) VALUES (%s%s) ON CONFLICT DO NOTHING;', rel,
                  string_agg(', ' || name, ''), id, string_agg(', ' || value, ''))
    FROM history.settable(rel) WHERE random() < 0.9
$$;

-- Under FOR TABLE, the statement that publishes a table.
CREATE FUNCTION publishing(name text) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN puballtables THEN '' ELSE format('ALTER PUBLICATION changes ADD TABLE %s;', name) END FROM pg_publication
$$;

CREATE FUNCTION any_dml() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    t regclass := history.any_table('NOT relispartition');
    some_rows text := format('id %% 3 = %s', (random() * 2)::int);
    setting text := history.any_of(VARIADIC array_agg(name || ' = ' || value)) FROM history.settable(t);
BEGIN
    RETURN CASE history.any_of('insert', 'insert', 'insert', 'update', 'update', 'move', 'delete')
        WHEN 'insert' THEN history.any_insert(t) || history.any_insert(t) || history.any_insert(t)
        WHEN 'update' THEN format('UPDATE %s SET %s WHERE %s', t, setting, some_rows)
        WHEN 'move' THEN format('UPDATE %s SET id = (id + 17) %% 60 WHERE id = (SELECT min(id) FROM %1$s)', t)
        ELSE format('DELETE FROM %s WHERE id %% 7 = %s', t, (random() * 6)::int) END;
END $$;

CREATE FUNCTION any_column_ddl() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    t regclass := history.any_table('NOT relispartition');
    a text := history.any_column(t);
    b text := history.any_column(t);
    n text := history.any_column(t, 'int');
    c text := history.fresh('c');
    type text := history.any_type();
    a_value text := history.any_value(atttypid) FROM pg_attribute WHERE attrelid = t AND attname = a;
BEGIN
    RETURN replace(history.any_of(
        format('@ ADD %s %s', c, type),
        format('@ ADD %s %s DEFAULT %s', c, type, history.any_value(type::regtype)),
        format('@ ADD %s int NOT NULL DEFAULT 7; @ ALTER %1$s DROP DEFAULT', c),
        format('@ ADD %s timestamptz DEFAULT now()', c),
        format('@ ADD %s int DEFAULT (random() * 99)::int', c),
        format('@ ADD %s %s', c, history.any_of('serial', 'int GENERATED BY DEFAULT AS IDENTITY')),
        format('@ ADD %s bigint GENERATED ALWAYS AS (id + 1) STORED', c),
        format('@ DROP %s', a), format('@ DROP %s', a),
        format('@ DROP %s, ADD %1$s %s', a, type),
        format('@ RENAME %s TO %s', a, c), format('@ RENAME %s TO %s', a, c),
        format('@ RENAME %s TO %s; @ RENAME %s TO %1$s; @ RENAME %2$s TO %3$s', a, c, b),
        format('@ ALTER %s TYPE %s', history.any_column(t, 'varying'), history.any_of('text', 'varchar(20)', 'varchar(4)')),
        format('@ ALTER %s TYPE numeric(12,%s)', history.any_column(t, 'numeric'), history.any_of('2', '1')),
        format('@ ALTER %s TYPE %s USING %1$s + 1', n, history.any_of('int', 'bigint')),
        format('@ ALTER %s DROP DEFAULT, ALTER %1$s TYPE %s USING %s', a, type, history.any_value(type::regtype)),
        format('@ ALTER id TYPE bigint'),
        format('@ ALTER %s SET DEFAULT %s', a, a_value),
        format('@ ALTER %s DROP %s', a, history.any_of('DEFAULT', 'NOT NULL', 'NOT NULL', 'EXPRESSION', 'IDENTITY')),
        format('UPDATE %s SET %s = %s WHERE %2$s IS NULL; @ ALTER %2$s SET NOT NULL', t, a, a_value)),
        '@', 'ALTER TABLE ' || t);
END $$;

CREATE FUNCTION any_constraint_ddl() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    t regclass := history.any_table('true');
    a text := history.any_column(t);
    n text := history.any_column(t, 'int');
    k text := history.fresh('k');
    old text := history.any_of(VARIADIC array_agg(conname::text ORDER BY conname)) FROM pg_constraint
                WHERE conrelid = t AND contype IN ('c', 'u');
    key text := conname FROM pg_constraint WHERE conrelid = t AND contype = 'p';
    index text := history.any_of(VARIADIC array_agg(indexrelid::regclass::text ORDER BY indexrelid)) FROM pg_index WHERE indrelid = t;
BEGIN
    RETURN replace(history.any_of(
        format('DELETE FROM %s WHERE %s > 500; @ ADD CONSTRAINT %s CHECK (%2$s <= 500)', t, n, k),
        format('@ ADD CONSTRAINT %s UNIQUE (%s%s)', k, a, history.any_of('', ', id')),
        format('@ DROP CONSTRAINT %s', old), format('@ DROP CONSTRAINT %s', old),
        format('@ RENAME CONSTRAINT %s TO %s', old, k),
        format('CREATE INDEX %s ON %s (%s)', k, t, history.any_of(a, format('(%s + 1)', n), format('id) WHERE (%s > 5', n))),
        format('DROP INDEX %s', index),
        format('ALTER INDEX %s RENAME TO %s', index, k),
        format('@ DROP CONSTRAINT %s; @ REPLICA IDENTITY FULL', key),
        format('@ ADD CONSTRAINT %s PRIMARY KEY (id)', k),
        format('@ REPLICA IDENTITY %s', CASE WHEN key IS NULL THEN 'FULL' ELSE history.any_of('FULL', 'DEFAULT') END)),
        '@', 'ALTER TABLE ' || t);
END $$;

CREATE FUNCTION any_table_ddl() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    t history.tables := x FROM history.tables x WHERE rel = (SELECT history.any_table('NOT relispartition'));
    plain history.tables := x FROM history.tables x WHERE rel = (SELECT history.any_table($c$NOT relispartition AND relkind = 'r'$c$));
    name text := history.fresh('t');
    new text := history.any_of('one.', 'one.', 'two.') || name;
    copy text := plain.schema || '.' || name;
BEGIN
    RETURN history.any_of(
        format('CREATE TABLE %s (id int PRIMARY KEY, a %s, b %s); %s INSERT INTO %1$s VALUES (1), (2)',
               new, history.any_type(), history.any_type(), history.publishing(new)),
        format('CREATE TABLE %s AS SELECT g AS id, g AS a FROM generate_series(1, 5) g; ALTER TABLE %1$s REPLICA IDENTITY FULL; %s',
               new, history.publishing(new)),
        format('ALTER TABLE %s RENAME TO %s', t.rel, name),
        format('ALTER TABLE %s SET SCHEMA %s', t.rel, history.any_of('one', 'two')),
        format('DROP TABLE %s', plain.rel),
        format('DROP TABLE %s; CREATE TABLE %1$s (id int PRIMARY KEY, a int); %s', plain.rel, history.publishing(plain.rel::text)),
        format('CREATE TABLE %s (id int PRIMARY KEY, a text); INSERT INTO %1$s SELECT DISTINCT id, 1 FROM %s; %s
                ALTER TABLE %2$s RENAME TO %4$s_old; ALTER TABLE %1$s RENAME TO %5$s; %6$s',
               copy, plain.rel, history.publishing(copy), name, plain.relname,
               history.any_of('', format('DROP TABLE %s_old', copy))),
        format('TRUNCATE %s', history.any_table('true')),
        format('ALTER PUBLICATION changes %s TABLE %s', history.any_of('ADD', 'DROP'), t.rel),
        format('ALTER PUBLICATION changes SET (publish_via_partition_root = %s)', history.any_of('true', 'false')));
END $$;

CREATE FUNCTION any_partition_ddl() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    root regclass := history.any_table($c$relkind = 'p'$c$);
    leaf regclass := history.any_table('relispartition');
    parent regclass := inhparent FROM pg_inherits WHERE inhrelid = leaf;
    new text := history.fresh('one.p');
    low int := 10 * (random() * 5)::int;
    bound text := format('FOR VALUES FROM (%s) TO (%s)', low, low + 10);
BEGIN
    RETURN history.any_of(
        format('CREATE TABLE %s PARTITION OF %s %s', new, root, bound),
        format('CREATE TABLE %s PARTITION OF %s %s', new, root, history.any_of(bound, 'DEFAULT')),
        format('CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING IDENTITY EXCLUDING DEFAULTS); DELETE FROM %2$s WHERE id / 10 = %s / 10;
                INSERT INTO %1$s (id) VALUES (%3$s); ALTER TABLE %2$s ATTACH PARTITION %1$s %4$s', new, root, low, bound),
        format('ALTER TABLE %s ATTACH PARTITION %s %s', root, history.any_table($c$relname ~ '^p' AND NOT relispartition$c$), bound),
        format('ALTER TABLE %s DETACH PARTITION %s', parent, leaf),
        format('DROP TABLE %s', leaf),
        format('ALTER TABLE %s RENAME TO %s', leaf, history.fresh('p')));
END $$;

CREATE FUNCTION any_enum_ddl() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    type regtype := history.any_enum();
    label text := quote_literal(history.fresh('l'));
BEGIN
    RETURN history.any_of(
        format('CREATE TYPE %s AS ENUM (%s)', history.fresh('one.e'), label),
        format('ALTER TYPE %s ADD VALUE %s', type, label),
        format('ALTER TYPE %s ADD VALUE %s BEFORE %s', type, label, history.any_label(type)),
        format('ALTER TYPE %s RENAME VALUE %s TO %s', type, history.any_label(type), label),
        format('ALTER TYPE %s RENAME TO %s', type, history.fresh('e')),
        format('DROP TYPE %s', type));
END $$;

-- What the target is not expected to take over.
CREATE FUNCTION is_unfollowable() RETURNS boolean LANGUAGE sql AS $$
    -- A detached partition would go on using its parent's sequence.
    SELECT EXISTS (SELECT FROM pg_attrdef JOIN history.tables ON rel = adrelid
                   WHERE (relkind = 'p' OR relname ~ '^p') AND pg_get_expr(adbin, adrelid) ~ 'nextval')
        -- The source itself would refuse to update such a table.
        OR EXISTS (SELECT FROM history.tables t JOIN pg_class c ON c.oid = rel
                   WHERE relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = rel AND indisprimary))
        -- A partition would log other columns than the table that it is published as.
        OR EXISTS (SELECT FROM history.tables t JOIN pg_class c ON c.oid = rel
                   WHERE (t.relkind = 'p' OR t.relispartition) AND relreplident = 'f')
$$;

-- Returns the statements that have taken effect.
CREATE FUNCTION play(steps int, ddl_share float8) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    played text := '';
    command text;
BEGIN
    FOR i IN 1 .. steps LOOP
        BEGIN
            EXECUTE format('SELECT history.any_%s()', CASE WHEN random() > ddl_share THEN 'dml' ELSE
                history.any_of('column', 'column', 'column', 'constraint', 'constraint', 'table', 'partition', 'enum') || '_ddl' END)
            INTO command;
            EXECUTE command;
            IF history.is_unfollowable() OR random() < 0.05 THEN
                RAISE EXCEPTION 'rolled back';
            END IF;
            played := played || left(command, 400) || E';\n';
        EXCEPTION WHEN OTHERS THEN
            NULL;
        END;
    END LOOP;
    RETURN played;
END $$;

RESET search_path;
