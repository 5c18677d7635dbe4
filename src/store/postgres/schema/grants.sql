-- Ends a migration: whoever could read or write the keys gets the same rights to what is new.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS whom
        FROM pg_class, aclexplode(relacl) WHERE oid = '@.keys'::regclass
    LOOP
        EXECUTE format('GRANT %s ON @.leases, @.recoveries, @.commits, @.lease_ends, @.rows TO %s',
            given.privilege_type, given.whom);
    END LOOP;
END $$;
