-- Format 1. An at sign stands for the schema's name.
--
-- Nothing here knows what a state means. The functions lock rows, read them, and replace them
-- if they are still what the state machine saw.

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
    -- From here to `queue`, copies of what is in the record, to find it by.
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
CREATE INDEX keys_unsettled ON @.keys (state, id) WHERE expires IS NULL;
CREATE INDEX keys_queued ON @.keys (queue, state, due, place) WHERE queue IS NOT NULL;

CREATE TABLE @.handles (
    owner bigint PRIMARY KEY,
    renewed timestamptz NOT NULL,
    lease interval NOT NULL,
    -- The last commit that the handle had heard of when it renewed.
    heard bigint NOT NULL
);

-- One for each commit, until its handle has heard of it. A handle that cannot find the receipt
-- for a commit puts one without numbers in its place, so that the commit can never follow.
CREATE TABLE @.receipts (
    owner bigint,
    serial bigint,
    numbers bigint[],
    -- Changes to the counters, four counts to a scope. One row that every commit updated would
    -- slow down for as long as any transaction on the server stayed open.
    scopes bytea[],
    counts bigint[],
    PRIMARY KEY (owner, serial)
);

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

-- Nobody can renew while the server is down, so a restart begins every lease anew.
CREATE VIEW @.live_handles AS
    SELECT owner FROM @.handles
    WHERE greatest(renewed, pg_postmaster_start_time()) + lease > clock_timestamp();

CREATE VIEW @.rows AS
    SELECT *, EXISTS (SELECT FROM @.live_handles WHERE owner = holder) AS lives FROM @.keys;

-- The functions give the rows that they read, and then one without an id, for the last two fields.
CREATE TYPE @.reply AS (
    id bytea, version bigint, token bigint, place bigint, record bytea, lives boolean,
    now bigint, numbers bigint[]
);

CREATE FUNCTION @.draw(count integer) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    drawn bigint[] := '{}';
BEGIN
    FOR n IN 1..count LOOP
        drawn[n] := nextval('@.numbers');
    END LOOP;
    RETURN drawn;
END $$;

-- Locks keys in order, and then whichever of the queues' next items nobody else has locked.
CREATE FUNCTION @.lock(
    p_owner bigint, p_now bigint, p_draws integer, p_ids bytea[],
    p_held_queues bytea[], p_held_tickets bigint[],
    p_queues bytea[], p_limits bigint[], p_doubt_limits bigint[]
) RETURNS SETOF @.reply LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    v_now bigint := coalesce(p_now, @.now());
    v_ids bytea[] := p_ids;
BEGIN
    FOR n IN 1..cardinality(p_held_queues) LOOP
        v_ids := v_ids || ARRAY(
            SELECT id FROM @.keys
            WHERE queue = p_held_queues[n] AND state IN ('in progress', 'in doubt')
                AND holder = p_owner AND ticket = p_held_tickets[n]);
    END LOOP;
    INSERT INTO @.keys (id) SELECT DISTINCT unnest(v_ids) ORDER BY 1
    ON CONFLICT (id) DO UPDATE SET replaces = 0 WHERE false;

    FOR n IN 1..cardinality(p_queues) LOOP
        v_ids := v_ids || ARRAY(
            SELECT id FROM @.keys
            WHERE queue = p_queues[n] AND state IN ('in progress', 'in doubt')
                AND (due <= v_now
                    OR holder <> p_owner AND holder NOT IN (SELECT owner FROM @.live_handles))
            ORDER BY place LIMIT p_doubt_limits[n] FOR UPDATE SKIP LOCKED
        ) || ARRAY(
            SELECT id FROM @.keys
            WHERE queue = p_queues[n] AND state = 'accepted' AND due <= v_now
            ORDER BY due, place LIMIT p_limits[n] FOR UPDATE SKIP LOCKED);
    END LOOP;

    RETURN QUERY SELECT id, version, token, place, record, lives, NULL::bigint, NULL::bigint[]
        FROM @.rows WHERE id = ANY (v_ids);
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, @.now(),
        @.draw(p_draws + cardinality(v_ids) - cardinality(p_ids)))::@.reply;
END $$;

-- Sets a transaction up for writing, and gives whether its ledger and its time are the right ones.
CREATE FUNCTION @.may_write(p_ledger bigint, p_lock_timeout text, p_now bigint) RETURNS boolean
LANGUAGE sql AS $$
    SELECT p_ledger = @.id()
        AND coalesce(@.now() - p_now <= 100 AND @.now() >= p_now, true)
        AND set_config('lock_timeout', p_lock_timeout, true) IS NOT NULL
        AND (current_setting('synchronous_commit') IN ('on', 'remote_apply')
            OR set_config('synchronous_commit', 'on', true) IS NOT NULL)
$$;

-- The answer to a wrong guess: the rows as they are, and no numbers.
CREATE FUNCTION @.read(p_ledger bigint, p_ids bytea[]) RETURNS SETOF @.reply LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    -- The ledger was replaced, or a pooler handed over another client's prepared statement.
    IF p_ledger <> @.id() THEN
        RAISE invalid_sql_statement_name;
    END IF;
    RETURN QUERY SELECT id, version, token, place, record, lives, NULL::bigint, NULL::bigint[]
        FROM @.rows WHERE id = ANY (p_ids);
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, @.now(), NULL)::@.reply;
END $$;

-- A write draws its numbers before it has locked its keys. If anyone has drawn since, one of those
-- keys may have come and gone with a greater token, so the write calls this.
CREATE FUNCTION @.redraw(p_draws integer, p_ids bytea[], p_tokens bigint[]) RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_numbers bigint[] := @.draw(p_draws);
BEGIN
    UPDATE @.keys SET token = v_numbers[-given.token]
    FROM unnest(p_ids, p_tokens) AS given (id, token)
    WHERE keys.id = given.id AND given.token < 0;
    RETURN v_numbers;
END $$;

-- If the time and the guessed versions are right, writes rows in order and gives the numbers that
-- it drew. Otherwise it reads the guessed rows.
--
-- A token or a place of -n stands for the nth number drawn. A row without a record is deleted.
CREATE FUNCTION @.put(
    p_ledger bigint, p_lock_timeout text, p_now bigint,
    p_owner bigint, p_serial bigint, p_scopes bytea[], p_counts bigint[], p_version bigint,
    p_ids bytea[], p_replaces bigint[], p_tokens bigint[], p_places bigint[], p_expires bigint[],
    p_holders bigint[], p_tickets bigint[], p_dues bigint[], p_states text[], p_queues bytea[],
    p_records bytea[], p_guessed bytea[], p_guesses bigint[], p_draws integer
) RETURNS SETOF @.reply LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_wrong boolean := NOT @.may_write(p_ledger, p_lock_timeout, p_now);
    v_numbers bigint[] := '{}';
    v_written bigint;
BEGIN
    IF NOT v_wrong AND cardinality(p_guessed) > 0 THEN
        PERFORM FROM (SELECT unnest(p_guessed) AS id, unnest(p_guesses) AS version) AS guess
        WHERE version <> coalesce((SELECT version FROM @.keys WHERE id = guess.id), 0);
        v_wrong := FOUND;
    END IF;
    IF v_wrong THEN
        RETURN QUERY SELECT * FROM @.read(p_ledger, p_guessed);
        RETURN;
    END IF;

    IF cardinality(p_ids) > 0 THEN
        IF p_draws > 0 THEN
            v_numbers := @.draw(p_draws);
        END IF;
        WITH written AS (
            INSERT INTO @.keys AS stored
            SELECT p_version, replaces,
                coalesce(v_numbers[-least(token, 0)], token),
                coalesce(v_numbers[-least(place, 0)], place),
                expires, holder, ticket, due, state, queue, id, record
            FROM (
                SELECT unnest(p_replaces) AS replaces, unnest(p_tokens) AS token,
                    unnest(p_places) AS place, unnest(p_expires) AS expires,
                    unnest(p_holders) AS holder, unnest(p_tickets) AS ticket,
                    unnest(p_dues) AS due, unnest(p_states) AS state, unnest(p_queues) AS queue,
                    unnest(p_ids) AS id, unnest(p_records) AS record
            ) AS given
            ON CONFLICT (id) DO UPDATE SET
                version = excluded.version, token = excluded.token, place = excluded.place,
                expires = excluded.expires, holder = excluded.holder, ticket = excluded.ticket,
                due = excluded.due, state = excluded.state, queue = excluded.queue,
                record = excluded.record
            WHERE stored.version = excluded.replaces
            RETURNING replaces
        )
        SELECT count(*) INTO v_written FROM written WHERE replaces = 0;
        IF v_written <> cardinality(p_ids) THEN
            RAISE serialization_failure USING MESSAGE = 'another handle wrote first; trying again';
        END IF;
        IF p_draws > 0 AND pg_sequence_last_value('@.numbers') >= v_numbers[1] + p_draws THEN
            v_numbers := @.redraw(p_draws, p_ids, p_tokens);
        END IF;
        IF array_position(p_states, NULL) IS NOT NULL THEN
            DELETE FROM @.keys WHERE id = ANY (p_ids) AND record IS NULL;
        END IF;
    END IF;

    IF p_serial IS NOT NULL THEN
        INSERT INTO @.receipts VALUES (p_owner, p_serial, v_numbers, p_scopes, p_counts);
    END IF;
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, @.now(), v_numbers)::@.reply;
END $$;
