
-- Appended to the install script by "scripts/test --discard".  For a whole
-- server the setting would spend hours on the tests' own SQL.

GRANT SET ON PARAMETER debug_discard_caches TO PUBLIC;

DO $$
DECLARE
    function regprocedure;
BEGIN
    -- A procedure that has a SET clause cannot commit.
    FOR function IN SELECT oid FROM pg_proc
                    WHERE probin LIKE '%replapply' AND prokind = 'f'
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET debug_discard_caches = 1', function);
    END LOOP;
    IF NOT FOUND THEN
        RAISE 'found no function to discard caches in';
    END IF;
END $$;
