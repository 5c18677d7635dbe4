-- The tables and indexes that format 2 adds to base.sql. Times are ledger time, in milliseconds.

ALTER TABLE @.ledger
    -- Ledger time is the server's clock plus this, which takes up the steps that handles have seen.
    ADD skew bigint NOT NULL DEFAULT 0,
    -- When a handle last closed.
    ADD closed bigint NOT NULL DEFAULT 0,
    -- Without this, the row could not be updated in a database that publishes all its tables.
    REPLICA IDENTITY FULL;

CREATE INDEX keys_unsettled ON @.keys (state, id) WHERE state NOT IN ('completed', 'refused', 'mark');
CREATE INDEX keys_taken ON @.keys (queue, place) WHERE queue IS NOT NULL AND holder IS NOT NULL;

-- Drawn from before a mark is committed. Until then, as in most ledgers, no claim looks for one.
-- Unlike a table, it shows what has happened since a statement began.
CREATE SEQUENCE @.marked;

CREATE TABLE @.leases (
    owner bigint PRIMARY KEY,
    renewed bigint NOT NULL,
    length bigint NOT NULL,
    -- The last commit that the handle had heard of when it renewed.
    heard bigint NOT NULL,
    -- The server process that it renewed through.
    backend integer NOT NULL
);

-- When handles first reached the server after an outage. PostgreSQL empties an unlogged table after
-- a crash and on a promoted standby, and a clean restart changes the time that the server started.
CREATE UNLOGGED TABLE @.recoveries (server_started timestamptz NOT NULL, reached bigint NOT NULL);

-- A row for each commit, until its handle has heard of it. A handle that cannot find the row of a
-- commit puts one without numbers in its place, so that the commit can never follow.
CREATE TABLE @.commits (
    owner bigint,
    serial bigint,
    numbers bigint[],
    -- Changes to the counters, four counts to a scope. One row that every commit updated would
    -- slow down for as long as any transaction on the server stayed open.
    scopes bytea[],
    counts bigint[],
    PRIMARY KEY (owner, serial)
);
