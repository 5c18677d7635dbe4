-- Runs on a format-1 schema, once it has all that a new one has. No record changes.

UPDATE @.ledger SET format = 2, closed = @.now(), skew = (@.now() - @.wall()) / 1000 * 1000;
INSERT INTO @.commits TABLE @.receipts;
TRUNCATE @.receipts, @.handles;

-- Every statement of release 0.1 that reads or writes a key asks for the time. This error makes a
-- handle that is still connected reconnect, and find a format that it does not know. Its other
-- functions and its two empty tables stay, or it would take their loss for damage.
CREATE OR REPLACE FUNCTION @.now() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RAISE connection_failure USING MESSAGE = 'the ledger needs onceledger 0.2 or later';
END $$;

-- Whoever could read or write the keys gets the same rights to what is new.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS whom
        FROM pg_class, aclexplode(relacl) WHERE oid = '@.keys'::regclass
    LOOP
        EXECUTE format(
            'GRANT %s ON @.leases, @.recoveries, @.commits, @.lanes, @.offers, @.resting, '
                '@.cohorts, @.lease_ends, @.rows TO %s',
            given.privilege_type, given.whom);
        IF given.privilege_type = 'INSERT' THEN
            EXECUTE format('GRANT USAGE ON @.marked TO %s', given.whom);
        END IF;
    END LOOP;
END $$;
