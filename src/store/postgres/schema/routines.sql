-- Views and functions. Nothing here knows what a state means: they lock rows, read them, and
-- replace them if they are still what the state machine saw.

-- The server's clock, in milliseconds.
CREATE FUNCTION @.wall() RETURNS bigint LANGUAGE sql AS $$
    SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint
$$;

-- Nobody can renew during an outage, so every lease begins anew when the server is reached again.
CREATE VIEW @.lease_ends AS
    SELECT owner, now, length + greatest(renewed, coalesce(
        (SELECT max(reached) FROM @.recoveries WHERE server_started = pg_postmaster_start_time()),
        now)) AS ends
    FROM @.leases, (SELECT @.wall() + skew AS now FROM @.ledger) AS clock;

CREATE FUNCTION @.live_owners() RETURNS bigint[] LANGUAGE plpgsql STABLE SET enable_seqscan = on AS $$
BEGIN
    RETURN ARRAY(SELECT owner FROM @.lease_ends WHERE ends > now);
END $$;

CREATE VIEW @.rows AS
    SELECT *, holder IS NOT NULL AND holder = ANY ((SELECT @.live_owners())::bigint[]) AS lives,
        queue IS NOT NULL AND @.is_behind(id) AS is_behind
    FROM @.keys;

-- The functions give the rows that they read, and then one without an id, for the last two fields.
CREATE TYPE @.answer AS (
    id bytea, version bigint, token bigint, place bigint, record bytea, lives boolean,
    is_behind boolean, wall bigint, numbers bigint[]
);

-- Reads rows. It is also the answer to a wrong guess.
CREATE FUNCTION @.read_rows(p_ledger bigint, p_ids bytea[], p_draws integer DEFAULT NULL)
RETURNS SETOF @.answer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    -- The ledger was replaced, or a pooler handed over another client's prepared statement.
    IF p_ledger <> @.id() THEN
        RAISE invalid_sql_statement_name;
    END IF;
    RETURN QUERY SELECT id, version, token, place, record, lives, is_behind, NULL::bigint, NULL::bigint[]
        FROM @.rows WHERE id = ANY (p_ids);
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, NULL, @.wall(),
        CASE WHEN p_draws IS NOT NULL THEN @.draw(p_draws) END)::@.answer;
END $$;

-- Locks keys in order, and then whichever of the queues' next items nobody else has locked. It
-- reads them, and the marks, which only the holder of their key's lock can change.
CREATE FUNCTION @.lock_rows(
    p_ledger bigint, p_owner bigint, p_now bigint, p_skew bigint, p_draws integer,
    p_ids bytea[], p_marks bytea[], p_held_queues bytea[], p_held_tickets bigint[],
    p_queues bytea[], p_are_inner boolean[], p_are_doubts boolean[], p_limits bigint[]
) RETURNS SETOF @.answer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
DECLARE
    v_now bigint := coalesce(@.wall() + p_skew, p_now);
    v_ids bytea[] := p_ids;
    -- The scopes inside one sort after it, and before it with this byte added.
    v_last bytea := decode('ff', 'hex');
BEGIN
    FOR n IN 1..cardinality(p_held_queues) LOOP
        v_ids := v_ids || ARRAY(
            SELECT id FROM @.keys
            WHERE queue BETWEEN p_held_queues[n] AND p_held_queues[n] || v_last
                AND holder = p_owner AND ticket = p_held_tickets[n]);
    END LOOP;
    IF cardinality(v_ids) > 0 THEN
        INSERT INTO @.keys (id) SELECT DISTINCT unnest(v_ids) ORDER BY 1
        ON CONFLICT (id) DO UPDATE SET replaces = 0 WHERE false;
    END IF;

    FOR n IN 1..cardinality(p_queues) LOOP
        IF p_are_doubts[n] THEN
            v_ids := v_ids || ARRAY(
                SELECT id FROM @.keys
                WHERE queue BETWEEN p_queues[n]
                        AND p_queues[n] || CASE WHEN p_are_inner[n] THEN v_last ELSE '' END
                    AND holder IS NOT NULL AND CASE WHEN due <= v_now OR holder <> p_owner
                        AND holder <> ALL ((SELECT @.live_owners())::bigint[]) THEN NOT @.is_behind(id) END
                ORDER BY queue, place LIMIT p_limits[n] FOR UPDATE SKIP LOCKED);
        END IF;
        v_ids := v_ids || ARRAY(
            SELECT id FROM @.offers, LATERAL (
                SELECT FROM @.keys
                WHERE id = offers.id AND place = offers.place AND coalesce(expires > v_now, true)
                FOR UPDATE SKIP LOCKED
            ) AS unchanged
            WHERE scope = p_queues[n] AND is_inner = p_are_inner[n] AND is_doubt = p_are_doubts[n]
                AND due <= v_now
            ORDER BY due, place LIMIT p_limits[n]);
    END LOOP;

    RETURN QUERY SELECT * FROM @.read_rows(
        p_ledger, v_ids || p_marks, p_draws + cardinality(v_ids) - cardinality(p_ids));
END $$;

-- Sets a transaction up for writing, and gives whether its ledger and its time are the right ones.
CREATE FUNCTION @.may_commit(p_ledger bigint, p_lock_timeout text, p_wall bigint) RETURNS boolean
LANGUAGE sql AS $$
    SELECT p_ledger = @.id()
        AND coalesce(@.wall() - p_wall <= 100 AND @.wall() >= p_wall, true)
        AND current_setting('transaction_isolation') = 'read committed'
        AND set_config('lock_timeout', p_lock_timeout, true) IS NOT NULL
        AND (current_setting('synchronous_commit') IN ('on', 'remote_apply')
            OR set_config('synchronous_commit', 'on', true) IS NOT NULL)
$$;

CREATE FUNCTION @.has_marks() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_sequence_last_value('@.marked') IS NOT NULL
$$;

-- Whether a write that drew the numbers up to `p_last` must call `confirm`.
CREATE FUNCTION @.must_confirm(p_last bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_sequence_last_value('@.numbers') > p_last OR @.has_marks()
$$;

-- A write checks its guesses and draws its numbers before it has locked its keys. In between, a key
-- may have come and gone, with a greater token, and may have left a mark. So the write calls this
-- once it has the locks, and uses the numbers that it gives.
CREATE FUNCTION @.confirm(p_numbers bigint[], p_ids bytea[], p_tokens bigint[], p_unmarked bytea[])
RETURNS bigint[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM @.keys WHERE id = ANY (p_unmarked);
    IF FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'another handle wrote first; trying again';
    END IF;
    IF pg_sequence_last_value('@.numbers') >= p_numbers[1] + cardinality(p_numbers) THEN
        p_numbers := @.draw(cardinality(p_numbers));
        UPDATE @.keys SET token = p_numbers[-given.token]
        FROM unnest(p_ids, p_tokens) AS given (id, token)
        WHERE keys.id = given.id AND given.token < 0;
    END IF;
    RETURN p_numbers;
END $$;

-- If the time and the guesses are right, writes rows in order and gives the numbers that it drew.
-- Otherwise it reads the guessed rows. The guesses are that the keys `p_absent` and the marks
-- `p_unmarked` have no rows, and that those of `p_known` have the versions `p_versions`.
--
-- A token or a place of -n stands for the nth number drawn. A row without a record is deleted.
CREATE FUNCTION @.write_rows(
    p_ledger bigint, p_lock_timeout text, p_wall bigint,
    p_owner bigint, p_serial bigint, p_scopes bytea[], p_counts bigint[], p_version bigint,
    p_ids bytea[], p_replaces bigint[], p_tokens bigint[], p_places bigint[], p_expires bigint[],
    p_holders bigint[], p_tickets bigint[], p_dues bigint[], p_states text[], p_queues bytea[],
    p_records bytea[], p_unmarked bytea[],
    p_absent bytea[], p_known bytea[], p_versions bigint[], p_draws integer,
    p_refiled bytea[], p_since bigint[], p_lanes bytea[], p_turns bigint[]
) RETURNS SETOF @.answer LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    v_wrong boolean := NOT @.may_commit(p_ledger, p_lock_timeout, p_wall);
    v_numbers bigint[] := '{}';
    v_written bigint;
    v_absent bytea[] := p_absent || CASE WHEN @.has_marks() THEN p_unmarked END;
BEGIN
    IF NOT v_wrong AND cardinality(v_absent) > 0 THEN
        PERFORM FROM @.keys WHERE id = ANY (v_absent);
        v_wrong := FOUND;
    END IF;
    IF NOT v_wrong AND cardinality(p_known) > 0 THEN
        PERFORM FROM unnest(p_known, p_versions) AS guess (id, version)
        WHERE version IS DISTINCT FROM (SELECT version FROM @.keys WHERE id = guess.id);
        v_wrong := FOUND;
    END IF;
    IF v_wrong THEN
        RETURN QUERY SELECT * FROM @.read_rows(p_ledger, p_absent || p_unmarked || p_known);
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
            -- A mark is written with its key, whose version is checked.
            WHERE stored.version = excluded.replaces OR excluded.state = 'mark'
            RETURNING replaces
        )
        SELECT count(*) INTO v_written FROM written WHERE replaces = 0;
        IF v_written <> cardinality(p_ids) THEN
            RAISE serialization_failure USING MESSAGE = 'another handle wrote first; trying again';
        END IF;
        IF 'mark' = ANY (p_states) THEN
            PERFORM nextval('@.marked');
        END IF;
        IF p_draws > 0 AND @.must_confirm(v_numbers[1] + p_draws - 1) THEN
            v_numbers := @.confirm(v_numbers, p_ids, p_tokens, p_unmarked);
        END IF;
        IF array_position(p_states, NULL) IS NOT NULL THEN
            DELETE FROM @.keys WHERE id = ANY (p_ids) AND record IS NULL;
        END IF;
    END IF;

    IF cardinality(p_refiled) > 0 THEN
        PERFORM @.refile(p_refiled, p_since, p_lanes, p_turns);
    END IF;
    IF p_serial IS NOT NULL THEN
        INSERT INTO @.commits VALUES (p_owner, p_serial, v_numbers, p_scopes, p_counts);
    END IF;
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, NULL, @.wall(), v_numbers)::@.answer;
END $$;
