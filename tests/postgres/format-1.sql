-- What release 0.1.0 left in a schema, as pg_dump gave it. Never regenerate this file.
-- The scope `charges` is a copy of tests/golden/format-1. In `jobs`, the command line ran `done`
-- twice, and was killed while it ran `killed`.

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA format_1;

CREATE TYPE format_1.reply AS (
	id bytea,
	version bigint,
	token bigint,
	place bigint,
	record bytea,
	lives boolean,
	now bigint,
	numbers bigint[]
);

CREATE FUNCTION format_1.draw(count integer) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    drawn bigint[] := '{}';
BEGIN
    FOR n IN 1..count LOOP
        drawn[n] := nextval('"format_1".numbers');
    END LOOP;
    RETURN drawn;
END $$;

CREATE FUNCTION format_1.id() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT -8055754643394966814 $$;

CREATE FUNCTION format_1.lock(p_owner bigint, p_now bigint, p_draws integer, p_ids bytea[], p_held_queues bytea[], p_held_tickets bigint[], p_queues bytea[], p_limits bigint[], p_doubt_limits bigint[]) RETURNS SETOF format_1.reply
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    v_now bigint := coalesce(p_now, "format_1".now());
    v_ids bytea[] := p_ids;
BEGIN
    FOR n IN 1..cardinality(p_held_queues) LOOP
        v_ids := v_ids || ARRAY(
            SELECT id FROM "format_1".keys
            WHERE queue = p_held_queues[n] AND state IN ('in progress', 'in doubt')
                AND holder = p_owner AND ticket = p_held_tickets[n]);
    END LOOP;
    INSERT INTO "format_1".keys (id) SELECT DISTINCT unnest(v_ids) ORDER BY 1
    ON CONFLICT (id) DO UPDATE SET replaces = 0 WHERE false;

    FOR n IN 1..cardinality(p_queues) LOOP
        v_ids := v_ids || ARRAY(
            SELECT id FROM "format_1".keys
            WHERE queue = p_queues[n] AND state IN ('in progress', 'in doubt')
                AND (due <= v_now
                    OR holder <> p_owner AND holder NOT IN (SELECT owner FROM "format_1".live_handles))
            ORDER BY place LIMIT p_doubt_limits[n] FOR UPDATE SKIP LOCKED
        ) || ARRAY(
            SELECT id FROM "format_1".keys
            WHERE queue = p_queues[n] AND state = 'accepted' AND due <= v_now
            ORDER BY due, place LIMIT p_limits[n] FOR UPDATE SKIP LOCKED);
    END LOOP;

    RETURN QUERY SELECT id, version, token, place, record, lives, NULL::bigint, NULL::bigint[]
        FROM "format_1".rows WHERE id = ANY (v_ids);
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, "format_1".now(),
        "format_1".draw(p_draws + cardinality(v_ids) - cardinality(p_ids)))::"format_1".reply;
END $$;

CREATE FUNCTION format_1.may_write(p_ledger bigint, p_lock_timeout text, p_now bigint) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT p_ledger = "format_1".id()
        AND coalesce("format_1".now() - p_now <= 100 AND "format_1".now() >= p_now, true)
        AND set_config('lock_timeout', p_lock_timeout, true) IS NOT NULL
        AND (current_setting('synchronous_commit') IN ('on', 'remote_apply')
            OR set_config('synchronous_commit', 'on', true) IS NOT NULL)
$$;

CREATE FUNCTION format_1.now() RETURNS bigint
    LANGUAGE sql
    AS $$ SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint + 921990984 $$;

CREATE FUNCTION format_1.put(p_ledger bigint, p_lock_timeout text, p_now bigint, p_owner bigint, p_serial bigint, p_scopes bytea[], p_counts bigint[], p_version bigint, p_ids bytea[], p_replaces bigint[], p_tokens bigint[], p_places bigint[], p_expires bigint[], p_holders bigint[], p_tickets bigint[], p_dues bigint[], p_states text[], p_queues bytea[], p_records bytea[], p_guessed bytea[], p_guesses bigint[], p_draws integer) RETURNS SETOF format_1.reply
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    v_wrong boolean := NOT "format_1".may_write(p_ledger, p_lock_timeout, p_now);
    v_numbers bigint[] := '{}';
    v_written bigint;
BEGIN
    IF NOT v_wrong AND cardinality(p_guessed) > 0 THEN
        PERFORM FROM (SELECT unnest(p_guessed) AS id, unnest(p_guesses) AS version) AS guess
        WHERE version <> coalesce((SELECT version FROM "format_1".keys WHERE id = guess.id), 0);
        v_wrong := FOUND;
    END IF;
    IF v_wrong THEN
        RETURN QUERY SELECT * FROM "format_1".read(p_ledger, p_guessed);
        RETURN;
    END IF;

    IF cardinality(p_ids) > 0 THEN
        IF p_draws > 0 THEN
            v_numbers := "format_1".draw(p_draws);
        END IF;
        WITH written AS (
            INSERT INTO "format_1".keys AS stored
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
        IF p_draws > 0 AND pg_sequence_last_value('"format_1".numbers') >= v_numbers[1] + p_draws THEN
            v_numbers := "format_1".redraw(p_draws, p_ids, p_tokens);
        END IF;
        IF array_position(p_states, NULL) IS NOT NULL THEN
            DELETE FROM "format_1".keys WHERE id = ANY (p_ids) AND record IS NULL;
        END IF;
    END IF;

    IF p_serial IS NOT NULL THEN
        INSERT INTO "format_1".receipts VALUES (p_owner, p_serial, v_numbers, p_scopes, p_counts);
    END IF;
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, "format_1".now(), v_numbers)::"format_1".reply;
END $$;

CREATE FUNCTION format_1.read(p_ledger bigint, p_ids bytea[]) RETURNS SETOF format_1.reply
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    -- The ledger was replaced, or a pooler handed over another client's prepared statement.
    IF p_ledger <> "format_1".id() THEN
        RAISE invalid_sql_statement_name;
    END IF;
    RETURN QUERY SELECT id, version, token, place, record, lives, NULL::bigint, NULL::bigint[]
        FROM "format_1".rows WHERE id = ANY (p_ids);
    RETURN NEXT (NULL, NULL, NULL, NULL, NULL, NULL, "format_1".now(), NULL)::"format_1".reply;
END $$;

CREATE FUNCTION format_1.redraw(p_draws integer, p_ids bytea[], p_tokens bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    v_numbers bigint[] := "format_1".draw(p_draws);
BEGIN
    UPDATE "format_1".keys SET token = v_numbers[-given.token]
    FROM unnest(p_ids, p_tokens) AS given (id, token)
    WHERE keys.id = given.id AND given.token < 0;
    RETURN v_numbers;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE format_1.counters (
    scope bytea NOT NULL,
    completed bigint NOT NULL,
    refused bigint NOT NULL,
    duplicates bigint NOT NULL,
    mismatches bigint NOT NULL
);

CREATE FUNCTION format_1.tallies(scopes bytea[], counts bigint[]) RETURNS SETOF format_1.counters
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT scope, counts[4 * n - 3], counts[4 * n - 2], counts[4 * n - 1], counts[4 * n]
    FROM unnest(scopes) WITH ORDINALITY AS listed (scope, n)
$$;

CREATE TABLE format_1.handles (
    owner bigint NOT NULL,
    renewed timestamp with time zone NOT NULL,
    lease interval NOT NULL,
    heard bigint NOT NULL
);

CREATE TABLE format_1.keys (
    version bigint DEFAULT 0 NOT NULL,
    replaces bigint DEFAULT 0 NOT NULL,
    token bigint DEFAULT 0 NOT NULL,
    place bigint DEFAULT 0 NOT NULL,
    expires bigint,
    holder bigint,
    ticket bigint,
    due bigint,
    state text COLLATE pg_catalog."C",
    queue bytea,
    id bytea NOT NULL,
    record bytea
);

CREATE TABLE format_1.ledger (
    format integer NOT NULL,
    id bigint NOT NULL
);

CREATE VIEW format_1.live_handles AS
 SELECT handles.owner
   FROM format_1.handles
  WHERE ((GREATEST(handles.renewed, pg_postmaster_start_time()) + handles.lease) > clock_timestamp());

CREATE SEQUENCE format_1.numbers
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE format_1.receipts (
    owner bigint NOT NULL,
    serial bigint NOT NULL,
    numbers bigint[],
    scopes bytea[],
    counts bigint[]
);

CREATE VIEW format_1.rows AS
 SELECT keys.version,
    keys.replaces,
    keys.token,
    keys.place,
    keys.expires,
    keys.holder,
    keys.ticket,
    keys.due,
    keys.state,
    keys.queue,
    keys.id,
    keys.record,
    (EXISTS ( SELECT
           FROM format_1.live_handles
          WHERE (live_handles.owner = keys.holder))) AS lives
   FROM format_1.keys;

INSERT INTO format_1.counters VALUES
	('\x63686172676573', 8, 2, 4, 0),
	('\x6a6f6273', 1, 0, 1, 0);

INSERT INTO format_1.handles VALUES
	(3400057417334337038, '2027-01-04 15:53:29.126514+00', '00:00:15', 0);

INSERT INTO format_1.keys VALUES
	(1, 0, 16, 57, NULL, NULL, NULL, NULL, 'in doubt', NULL, '\x63686172676573ff666c7573686564fffe696e20646f756274', '\x1000080063686172676573ff666c7573686564ff696e20646f7562740100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b0404fd00505c18a3010000fde8535c18a301000000000100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203220000000000010101fb923306676f6c64656e0000010104040401fb923306676f6c64656e001efe96cf4fae77f5'),
	(1, 0, 0, 58, NULL, NULL, NULL, 1800000000000, 'accepted', '\x63686172676573ff666c7573686564ff', '\x63686172676573ff666c7573686564fffe6163636570746564', '\x1000080063686172676573ff666c7573686564ff61636365707465640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b00fd00505c18a30100000000fd00505c18a301000000fc00840c2401010a000000020892a3746561cd01c203100000000000000000fb923306676f6c64656e00839a3de945460789'),
	(1, 0, 19, 59, NULL, NULL, NULL, NULL, 'paused', NULL, '\x63686172676573ff666c7573686564fffe706175736564', '\x1000060063686172676573ff666c7573686564ff7061757365640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b050100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c2020b000000077265736572766502010c03210000000000010101fb923306676f6c64656e00000101050301fb923306676f6c64656e0095e7e6d454eefd75'),
	(1, 0, 26, 60, NULL, 2273486118155639712, 14, NULL, 'in progress', NULL, '\x63686172676573ff666c7573686564fffe696e2070726f6772657373', '\x10000b0063686172676573ff666c7573686564ff696e2070726f67726573730100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b01fda0db723a940b8d1f0e0000fdffffffffffffffff0100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203100000000000010101fb923306676f6c64656e00d12c73a2948a17db'),
	(1, 0, 22, 61, NULL, 2273486118155639712, 15, NULL, 'in doubt', NULL, '\x63686172676573ff666c7573686564fffe6578616d696e6564', '\x1000080063686172676573ff666c7573686564ff6578616d696e65640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b0402fd00505c18a3010000000001fda0db723a940b8d1f0ffdffffffffffffffff0100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203220000000000010101fb923306676f6c64656e0000010104040201fb923306676f6c64656e0071b4843be91a1cb8'),
	(1, 0, 29, 62, NULL, 2273486118155639712, 16, NULL, 'in progress', NULL, '\x63686172676573ff666c7573686564fffe72657472696564', '\x1000070063686172676573ff666c7573686564ff726574726965640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b01fda0db723a940b8d1f100102fd00505c18a301000000fd00505c18a30100001700fdffffffffffffffff0200fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203330000000000010101fb923306676f6c64656e0000010104040201fb923306676f6c64656e00000104010702fb923306676f6c64656e00cdf5390c1dde5f88'),
	(1, 0, 41, 63, NULL, NULL, NULL, NULL, 'in doubt', NULL, '\x63686172676573ff726563656e74fffe696e20646f756274', '\x0f00080063686172676573ff726563656e74ff696e20646f7562740100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b0404fd00505c18a3010000fde8535c18a301000000000100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203220000000000010101fb923306676f6c64656e0000010104040401fb923306676f6c64656e0087f01bd588c1f69e'),
	(1, 0, 0, 64, NULL, NULL, NULL, 1800000000000, 'accepted', '\x63686172676573ff726563656e74ff', '\x63686172676573ff726563656e74fffe6163636570746564', '\x0f00080063686172676573ff726563656e74ff61636365707465640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b00fd00505c18a30100000000fd00505c18a301000000fc00840c2401010a000000020892a3746561cd01c203100000000000000000fb923306676f6c64656e00f99872881c5924ee'),
	(1, 0, 44, 65, NULL, NULL, NULL, NULL, 'paused', NULL, '\x63686172676573ff726563656e74fffe706175736564', '\x0f00060063686172676573ff726563656e74ff7061757365640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b050100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c2020b000000077265736572766502010c03210000000000010101fb923306676f6c64656e00000101050301fb923306676f6c64656e00532891e326b65a81'),
	(1, 0, 51, 66, NULL, 2273486118155639712, 27, NULL, 'in progress', NULL, '\x63686172676573ff726563656e74fffe696e2070726f6772657373', '\x0f000b0063686172676573ff726563656e74ff696e2070726f67726573730100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b01fda0db723a940b8d1f1b0000fdffffffffffffffff0100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203100000000000010101fb923306676f6c64656e007c5b9a19d672d87a'),
	(1, 0, 47, 67, NULL, 2273486118155639712, 28, NULL, 'in doubt', NULL, '\x63686172676573ff726563656e74fffe6578616d696e6564', '\x0f00080063686172676573ff726563656e74ff6578616d696e65640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b0402fd00505c18a3010000000001fda0db723a940b8d1f1cfdffffffffffffffff0100fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203220000000000010101fb923306676f6c64656e0000010104040201fb923306676f6c64656e005a9b7a272a846990'),
	(1, 0, 54, 68, NULL, 2273486118155639712, 29, NULL, 'in progress', NULL, '\x63686172676573ff726563656e74fffe72657472696564', '\x0f00070063686172676573ff726563656e74ff726574726965640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b01fda0db723a940b8d1f1d0102fd00505c18a301000000fd00505c18a30100003000fdffffffffffffffff0200fd00505c18a301000000fc00840c2400010a000000020892a3746561cd01c203330000000000010101fb923306676f6c64656e0000010104040201fb923306676f6c64656e00000104010702fb923306676f6c64656e00f1df77547b79f8df'),
	(1, 0, 6, 69, 1800604800000, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff666c7573686564fffe636f6d706c65746564', '\x1000090063686172676573ff666c7573686564ff636f6d706c657465640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b02020a81a772656365697074070100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101020201fb923306676f6c64656e004f2ca4299c4db804'),
	(1, 0, 8, 70, 1800604800000, NULL, NULL, NULL, 'refused', NULL, '\x63686172676573ff666c7573686564fffe72656675736564', '\x1000070063686172676573ff666c7573686564ff726566757365640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b030209a86465636c696e65640100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101030201fb923306676f6c64656e00d0af5d9ef9540d3a'),
	(1, 0, 10, 71, 1800604800000, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff666c7573686564fffe726177', '\x1000030063686172676573ff666c7573686564ff7261770100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b02010200ff0100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101020201fb923306676f6c64656e0079cca76e525afa86'),
	(1, 0, 12, 72, 1800604800000, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff666c7573686564fffe756e617661696c61626c65', '\x10000b0063686172676573ff666c7573686564ff756e617661696c61626c650100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b0200000100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101020201fb923306676f6c64656e00960551e0c0403535'),
	(1, 0, 31, 73, 1800604800000, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff726563656e74fffe636f6d706c65746564', '\x0f00090063686172676573ff726563656e74ff636f6d706c657465640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b02020a81a772656365697074070100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101020201fb923306676f6c64656e00acdd986c3ca04762'),
	(1, 0, 33, 74, 1800604800000, NULL, NULL, NULL, 'refused', NULL, '\x63686172676573ff726563656e74fffe72656675736564', '\x0f00070063686172676573ff726563656e74ff726566757365640100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b030209a86465636c696e65640100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101030201fb923306676f6c64656e007c673b548cd652d3'),
	(1, 0, 35, 75, 1800604800000, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff726563656e74fffe726177', '\x0f00030063686172676573ff726563656e74ff7261770100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b02010200ff0100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101020201fb923306676f6c64656e0016864594f6a6a450'),
	(1, 0, 37, 76, 1800604800000, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff726563656e74fffe756e617661696c61626c65', '\x0f000b0063686172676573ff726563656e74ff756e617661696c61626c650100d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b0200000100fd00505c18a301000000fc00840c240003210000000000010101fb923306676f6c64656e00000101020201fb923306676f6c64656e00bbc1b189af2ad858'),
	(1, 0, 14, 77, 9223372036854775807, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff666c7573686564fffe666f7265766572', '\x1000070063686172676573ff666c7573686564ff666f7265766572000000000000000000000000000000000000000000000000000000000000000000020201c00100fd00505c18a301000000fdffffffffffffffff0003290000000000010101fb923306676f6c64656e046b657074000101020201fb923306676f6c64656e046b6570740b8f86fbbf36b54a'),
	(1, 0, 39, 78, 9223372036854775807, NULL, NULL, NULL, 'completed', NULL, '\x63686172676573ff726563656e74fffe666f7265766572', '\x0f00070063686172676573ff726563656e74ff666f7265766572000000000000000000000000000000000000000000000000000000000000000000020201c00100fd00505c18a301000000fdffffffffffffffff0003290000000000010101fb923306676f6c64656e046b657074000101020201fb923306676f6c64656e046b6570746d8c83b93e9c8b24'),
	(6868523966711701187, 0, 79, 0, 1800604800061, NULL, NULL, NULL, 'completed', NULL, '\x6a6f6273fffe646f6e65', '\x050004006a6f6273ff646f6e6501ecb4730c9a33ced3165f1eca29be34c09dfbaa5865391cae0928b3c890b89a1202023a82a46578697400a66f75747075749192a67374646f7574d92161656463653330336563313430653235386564643036373363356330663332630a0100fd3a505c18a301000003fc00840c240003210000000000010101fba95706676f6c64656e00030101020201fba95706676f6c64656e00c5b0b73e75e689ed'),
	(-5529314765565243995, 0, 81, 81, NULL, 3400057417334337038, 0, NULL, 'in progress', NULL, '\x6a6f6273fffe6b696c6c6564', '\x050006006a6f6273ff6b696c6c656401e2fd772d366f0160caf4c90ca427b74d8341b19d67a6dd1a76a46157430a2e6c01fd0e2e25f0346e2f2f000000fdffffffffffffffff0100fd73505c18a301000000fc00840c240003100000000000010101fbb75706676f6c64656e007ca313e29856ba02');

INSERT INTO format_1.ledger VALUES
	(1, -8055754643394966814);

INSERT INTO format_1.receipts VALUES
	(3400057417334337038, 1, '{81}', '{}', '{}');

SELECT pg_catalog.setval('format_1.numbers', 81, true);

ALTER TABLE ONLY format_1.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (scope);

ALTER TABLE ONLY format_1.handles
    ADD CONSTRAINT handles_pkey PRIMARY KEY (owner);

ALTER TABLE ONLY format_1.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);

ALTER TABLE ONLY format_1.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (owner, serial);

CREATE INDEX keys_queued ON format_1.keys USING btree (queue, state, due, place) WHERE (queue IS NOT NULL);

CREATE INDEX keys_settled ON format_1.keys USING btree (expires) WHERE (expires IS NOT NULL);

CREATE INDEX keys_unsettled ON format_1.keys USING btree (state, id) WHERE (expires IS NULL);

