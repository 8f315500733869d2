ALTER TABLE turnledger.outbox
    -- When a pending row may leave, a dispatching row's lease ends, or an unknown outcome is looked up.
    ADD COLUMN due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    ADD COLUMN claimed_at timestamptz,
    ADD COLUMN claim uuid,
    ADD COLUMN attempts integer NOT NULL DEFAULT 0,
    ADD COLUMN look_ups integer NOT NULL DEFAULT 0,
    ADD COLUMN deduplicates boolean NOT NULL DEFAULT false,
    -- An earlier attempt may have arrived, so a later one that does not proves no failure.
    ADD COLUMN in_doubt boolean NOT NULL DEFAULT false,
    ADD COLUMN worker text,
    ADD COLUMN settled_by text,
    ADD COLUMN reason text,  -- erasable
    ADD CHECK (status IN ('pending', 'dispatching', 'completed', 'failed', 'outcome_unknown'));
CREATE INDEX sends_due ON turnledger.outbox (status, destination, due_at)
    WHERE status IN ('pending', 'dispatching', 'outcome_unknown');
CREATE INDEX sends_by_account ON turnledger.outbox (account, status, created_at, id);

-- What came from outside, kept until a turn has applied or refused it.
-- A row's id derives from its account, source and delivery key, so each is stored once.
CREATE TABLE turnledger.inbox (
    id uuid PRIMARY KEY,
    position bigserial,
    stream uuid NOT NULL,
    send_id uuid,
    conversation_id uuid,
    turn_id uuid,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at timestamptz,  -- only the first pending delivery of a case has one
    tries integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    once boolean NOT NULL,  -- its operation runs once for its send, whoever brings it
    account text NOT NULL,
    source text NOT NULL,
    workflow text NOT NULL,
    case_id text NOT NULL,
    operation text NOT NULL,
    status text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'applied', 'duplicate', 'refused', 'discarded')),
    code text,
    locale text,
    timezone text,
    settled_by text,
    arguments json,  -- erasable
    reason text      -- erasable
);
CREATE INDEX deliveries_due ON turnledger.inbox (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_waiting ON turnledger.inbox (stream, position) WHERE status = 'pending';
CREATE INDEX deliveries_by_send ON turnledger.inbox (send_id) WHERE send_id IS NOT NULL;
CREATE INDEX deliveries_by_account ON turnledger.inbox (account, status, created_at, id);

CREATE FUNCTION turnledger.send_json(s turnledger.outbox) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT json_build_object('id', s.id, 'account', s.account, 'case', ARRAY[s.workflow, s.case_id],
        'conversation', s.conversation_id, 'destination', s.destination, 'payload', s.payload,
        'answer_operation', s.answer_operation, 'failure_operation', s.failure_operation, 'status', s.status,
        'attempts', s.attempts, 'look_ups', s.look_ups, 'deduplicates', s.deduplicates, 'in_doubt', s.in_doubt,
        'worker', s.worker, 'settled_by', s.settled_by, 'reason', s.reason, 'created_at', s.created_at,
        'claimed_at', s.claimed_at)::text
$$;

CREATE FUNCTION turnledger.delivery_json(d turnledger.inbox) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT json_build_object('id', d.id, 'account', d.account, 'case', ARRAY[d.workflow, d.case_id],
        'source', d.source, 'operation', d.operation, 'arguments', d.arguments, 'send', d.send_id, 'once', d.once,
        'conversation', d.conversation_id, 'locale', d.locale, 'timezone', d.timezone, 'turn', d.turn_id,
        'user', (SELECT user_id FROM turnledger.conversations WHERE id = d.conversation_id),
        'status', d.status, 'tries', d.tries, 'failures', d.failures, 'code', d.code, 'reason', d.reason,
        'settled_by', d.settled_by, 'created_at', d.created_at)::text
$$;
