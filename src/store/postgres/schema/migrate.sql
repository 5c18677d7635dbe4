-- Runs on a format-1 schema, once it has the tables of additions.sql. No record changes.

INSERT INTO @.commits TABLE @.receipts;
TRUNCATE @.receipts, @.handles;
DROP VIEW @.rows;

-- Every statement of release 0.1 that reads or writes a key asks for the time. This error makes a
-- handle that is still connected reconnect, and find a format that it does not know. Its other
-- functions and its two empty tables stay, or it would take their loss for damage.
CREATE OR REPLACE FUNCTION @.now() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RAISE connection_failure USING MESSAGE = 'the ledger needs onceledger 0.2 or later';
END $$;
