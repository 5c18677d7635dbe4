-- What keeps takes and counts cheap, however many keys are unsettled. These tables follow from the
-- rows of `keys`, and `refile` brings them up to date in the transaction that changes those.

-- The unsettled items that were accepted in a lane. The one with the lowest turn is at the front.
CREATE TABLE @.lanes (id bytea PRIMARY KEY, lane bytea NOT NULL, turn bigint NOT NULL);
CREATE INDEX lanes_in_turn ON @.lanes (lane, turn, id);

-- Each item that nobody holds, unless it is behind another in its lane. It has a row under its own
-- scope, and an inner row under each scope around that.
CREATE TABLE @.offers (
    due bigint NOT NULL,
    place bigint NOT NULL,
    is_inner boolean NOT NULL,
    is_doubt boolean NOT NULL,
    scope bytea NOT NULL,
    id bytea NOT NULL,
    -- Its lane, or else its id.
    slot bytea NOT NULL
);
CREATE INDEX offers_due ON @.offers (scope, is_inner, is_doubt, due, place);
CREATE INDEX offers_by_slot ON @.offers (slot);
ALTER TABLE @.offers REPLICA IDENTITY FULL;

-- The keys that are accepted, paused or in doubt, under their top-level scopes.
CREATE TABLE @.resting (
    since bigint NOT NULL,
    expires bigint,
    state text COLLATE "C" NOT NULL,
    scope bytea NOT NULL,
    id bytea PRIMARY KEY
);
CREATE INDEX resting_oldest ON @.resting (scope, state, since);
CREATE INDEX resting_forgotten ON @.resting (expires) WHERE expires IS NOT NULL;

-- How many rows `resting` has. Each commit adds its difference, and upkeep sums those up.
CREATE TABLE @.cohorts (scope bytea NOT NULL, state text COLLATE "C" NOT NULL, keys bigint NOT NULL);
ALTER TABLE @.cohorts REPLICA IDENTITY FULL;

CREATE FUNCTION @.top_scope(id bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT substring(id FOR greatest(position(decode('ff', 'hex') IN id), 1) - 1)
$$;

CREATE FUNCTION @.is_behind(p_id bytea) RETURNS boolean LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM @.lanes AS own WHERE id = p_id
        AND id <> (SELECT id FROM @.lanes WHERE lane = own.lane ORDER BY turn, id LIMIT 1));
END $$;

-- Takes keys that were just written, each with when its state began if it is resting, and with its
-- lane if it has one. With a turn, the key joins that lane. A turn below zero puts it at the back.
--
-- A transaction locks lanes after all its keys, and then changes no key, so these locks make no
-- deadlock. They last until it commits, so a later commit never joins ahead of an earlier one.
-- Lanes share 128 locks, since the server has room for only some thousands.
CREATE FUNCTION @.refile(p_ids bytea[], p_since bigint[], p_lanes bytea[], p_turns bigint[])
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    v_lanes bytea[] := ARRAY(
        SELECT lane FROM @.lanes WHERE id = ANY (p_ids)
        UNION SELECT unnest(array_remove(p_lanes, NULL)));
BEGIN
    WITH gone AS (DELETE FROM @.resting WHERE id = ANY (p_ids) RETURNING scope, state)
    INSERT INTO @.cohorts SELECT scope, state, -count(*) FROM gone GROUP BY scope, state;
    WITH come AS (
        INSERT INTO @.resting SELECT since, expires, state, @.top_scope(id), id
        FROM unnest(p_ids, p_since) AS given (given_id, since),
            LATERAL (SELECT * FROM @.keys WHERE id = given_id LIMIT 1) AS stored
        WHERE since IS NOT NULL RETURNING scope, state
    )
    INSERT INTO @.cohorts SELECT scope, state, count(*) FROM come GROUP BY scope, state;

    IF cardinality(v_lanes) > 0 THEN
        PERFORM pg_advisory_xact_lock((@.id() >> 32)::integer, shared)
        FROM (SELECT DISTINCT get_byte(sha256(unnest(v_lanes)), 0) % 128 ORDER BY 1) AS locks (shared);
        DELETE FROM @.lanes WHERE id = ANY (ARRAY(
            SELECT id FROM unnest(p_ids, p_lanes, p_turns) AS given (id, lane, turn)
            WHERE lane IS NULL OR turn IS NOT NULL));
        INSERT INTO @.lanes SELECT id, lane, CASE WHEN turn < 0 THEN nextval('@.numbers') ELSE turn END
        FROM unnest(p_ids, p_lanes, p_turns) AS given (id, lane, turn)
        WHERE lane IS NOT NULL AND turn IS NOT NULL;
    END IF;

    DELETE FROM @.offers WHERE slot = ANY (p_ids || v_lanes);
    INSERT INTO @.offers
    SELECT due, place, length < length(queue), state = 'in doubt', substr(queue, 1, length), id, slot
    FROM (
        SELECT id, id FROM unnest(p_ids, p_lanes) AS given (id, lane) WHERE lane IS NULL
        UNION ALL SELECT (SELECT id FROM @.lanes WHERE lane = changed ORDER BY turn, id LIMIT 1), changed
        FROM unnest(v_lanes) AS changed
    ) AS fronts (front, slot),
        LATERAL (SELECT * FROM @.keys WHERE id = front LIMIT 1) AS item,
        generate_series(1, CASE WHEN holder IS NULL THEN length(queue) END) AS length
    -- This byte ends each segment of a scope's path.
    WHERE get_byte(queue, length - 1) = 255;
END $$;
