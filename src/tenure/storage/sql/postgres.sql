-- :SCHEMA stands for the system's schema. Locks are keyed by its table, so systems never wait for one another.

-- The right to write, until the transaction ends. Every setting is local, so it holds behind a pooler too.
CREATE FUNCTION :SCHEMA.take_lock(wait_ms integer, stall_ms integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('lock_timeout', wait_ms::text, true),
            set_config('idle_in_transaction_session_timeout', stall_ms::text, true),
            set_config('tcp_user_timeout', stall_ms::text, true),
            CASE WHEN current_setting('synchronous_commit') = 'off'  -- law: DU-13
                 THEN set_config('synchronous_commit', 'on', true) END,
            pg_advisory_xact_lock(1413828181, ':SCHEMA.events'::regclass::oid::integer);
END $$;

-- Takes the lock, and raises TN001 unless the ledger still ends with the event that the writer last saw.
CREATE FUNCTION :SCHEMA.claim(head bigint, head_leaf bytea, wait_ms integer, stall_ms integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM :SCHEMA.take_lock(wait_ms, stall_ms);
    IF (SELECT position = head AND leaf = head_leaf FROM :SCHEMA.events ORDER BY position DESC LIMIT 1) IS NOT TRUE THEN
        RAISE EXCEPTION 'another writer was first' USING ERRCODE = 'TN001';
    END IF;
    PERFORM :SCHEMA.wake_followers();
END $$;

-- NOTIFY makes all commits in the cluster queue for one lock, so it is sent only while somebody follows.
CREATE FUNCTION :SCHEMA.wake_followers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE ledger oid := ':SCHEMA.events'::regclass;
BEGIN
    IF NOT pg_try_advisory_xact_lock(1413828182, ledger::integer) THEN
        PERFORM pg_notify('tenure_' || ledger, '');
    END IF;
END $$;

-- A whole commit of plain events in one statement, whose plans the server keeps.
CREATE FUNCTION :SCHEMA.append(
    head bigint, head_leaf bytea, wait_ms integer, stall_ms integer,
    at bigint, types text[], sessions bigint[], leaves bytea[], envelopes bytea[], bodies bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM :SCHEMA.claim(head, head_leaf, wait_ms, stall_ms);
    INSERT INTO :SCHEMA.events
    SELECT head + n, at, type, session, leaf, envelope, body
    FROM unnest(types, sessions, leaves, envelopes, bodies) WITH ORDINALITY AS e (type, session, leaf, envelope, body, n);
END $$;
