-- A new ledger is this file, then additions.sql, filing.sql and routines.sql. Format 1 had this
-- part too, so a migration leaves it in place.
-- An at sign stands for the schema's name.

CREATE TABLE @.ledger (format integer NOT NULL, id bigint NOT NULL);

-- Fencing tokens, and places in queues. With a cache, sessions would draw out of order.
CREATE SEQUENCE @.numbers CACHE 1;

CREATE TABLE @.keys (
    -- Names the write that left the row. Zero in a row that only locks an absent key.
    version bigint NOT NULL DEFAULT 0,
    -- Carries the expected version into ON CONFLICT. Zero in every committed row.
    replaces bigint NOT NULL DEFAULT 0,
    token bigint NOT NULL DEFAULT 0,
    place bigint NOT NULL DEFAULT 0,
    -- From here to `queue`, copies of what is in the record, to find it by. What an expired key
    -- leaves for its next use is a row too, in the state 'mark'.
    expires bigint,
    holder bigint,
    ticket bigint,
    due bigint,
    state text COLLATE "C",
    queue bytea,
    id bytea PRIMARY KEY,
    record bytea
);
CREATE INDEX keys_settled ON @.keys (expires) WHERE expires IS NOT NULL;

CREATE TABLE @.counters (
    scope bytea PRIMARY KEY,
    completed bigint NOT NULL,
    refused bigint NOT NULL,
    duplicates bigint NOT NULL,
    mismatches bigint NOT NULL
);

CREATE FUNCTION @.tallies(scopes bytea[], counts bigint[]) RETURNS SETOF @.counters
LANGUAGE sql IMMUTABLE AS $$
    SELECT scope, counts[4 * n - 3], counts[4 * n - 2], counts[4 * n - 1], counts[4 * n]
    FROM unnest(scopes) WITH ORDINALITY AS listed (scope, n)
$$;

CREATE FUNCTION @.draw(count integer) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    drawn bigint[] := '{}';
BEGIN
    FOR n IN 1..count LOOP
        drawn[n] := nextval('@.numbers');
    END LOOP;
    RETURN drawn;
END $$;
