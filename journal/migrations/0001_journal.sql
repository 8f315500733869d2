-- Columns marked "erasable" may hold personal data. No other column holds more than ids and times.
-- JSON is stored as json, not jsonb, so that it reads back byte for byte.

CREATE TABLE turnledger.conversations (
    id uuid PRIMARY KEY,
    account text NOT NULL,
    user_id text NOT NULL,
    key text,       -- erasable
    metadata json,  -- erasable
    created_at timestamptz NOT NULL DEFAULT now(),
    erased_at timestamptz,
    UNIQUE (account, user_id, key)
);

-- One row for each life of a host process. Its turns are its own while its heartbeat is fresh.
CREATE TABLE turnledger.hosts (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    heartbeat_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE turnledger.turns (
    id uuid PRIMARY KEY,
    conversation_id uuid NOT NULL,
    owner uuid NOT NULL,
    seq bigint NOT NULL,
    received_at timestamptz NOT NULL,
    finished_at timestamptz,
    attempt integer NOT NULL DEFAULT 1,
    phase text NOT NULL DEFAULT 'received',
    card_id uuid,
    command_ids uuid[],
    authority json,
    input json,   -- erasable
    plan json,    -- erasable; with ending, the replay record
    ending json,  -- erasable
    reply json,   -- erasable
    memory json,  -- erasable
    UNIQUE (conversation_id, seq)
);
CREATE UNIQUE INDEX one_unfinished_turn ON turnledger.turns (conversation_id) WHERE finished_at IS NULL;

CREATE TABLE turnledger.commands (
    id uuid PRIMARY KEY,
    turn_id uuid,
    awaits_card uuid,
    account text NOT NULL,
    status text NOT NULL,
    failure text,
    -- Where its events are, in order.
    streams uuid[],
    versions bigint[],
    header json NOT NULL,
    body json  -- erasable: arguments and facts
);
CREATE INDEX commands_behind_a_card ON turnledger.commands (awaits_card) WHERE awaits_card IS NOT NULL;

CREATE TABLE turnledger.cases (
    stream uuid PRIMARY KEY,
    conversation_id uuid,  -- the last one that wrote it
    revision bigint NOT NULL,
    events bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    workflow_version integer NOT NULL,
    account text NOT NULL,
    workflow text NOT NULL,
    id text NOT NULL,
    owner text,
    digest text,  -- erasable: of the state that the journal last saw
    label text,   -- erasable
    terms text[]  -- erasable: the words of the id and label, each tagged with the owner
) WITH (fillfactor = 80);
CREATE INDEX cases_by_owner ON turnledger.cases (account, owner, workflow, created_at DESC);
CREATE INDEX cases_by_name ON turnledger.cases USING gin (terms) WITH (fastupdate = off);

CREATE TABLE turnledger.cards (
    id uuid PRIMARY KEY,
    conversation_id uuid NOT NULL,
    raised_in uuid NOT NULL,
    answered_in uuid,
    stream uuid,
    revision bigint,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL,
    blocking boolean NOT NULL,
    account text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL DEFAULT 'active',
    reason text,
    option text,
    bound uuid[],  -- a new revision of any of these streams invalidates it
    body json      -- erasable
);
CREATE UNIQUE INDEX one_blocking_card ON turnledger.cards (stream)
    WHERE blocking AND status IN ('active', 'resolving');
CREATE INDEX active_cards ON turnledger.cards (conversation_id, created_at DESC) WHERE status = 'active';
CREATE INDEX cards_by_revision ON turnledger.cards (stream, revision) WHERE stream IS NOT NULL;
CREATE INDEX open_reviews ON turnledger.cards (account, created_at)
    WHERE kind = 'professional_review' AND status = 'active';
CREATE INDEX cards_by_binding ON turnledger.cards USING gin (bound) WITH (fastupdate = off)
    WHERE bound IS NOT NULL;

CREATE FUNCTION turnledger.guard_card() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.body::text <> coalesce(OLD.body::text, '') THEN
        RAISE EXCEPTION 'a card''s payload is frozen' USING ERRCODE = 'check_violation';
    END IF;
    IF NEW.status <> OLD.status AND OLD.status NOT IN ('active', 'resolving') THEN
        RAISE EXCEPTION 'a card that is % stays so', OLD.status USING ERRCODE = 'check_violation';
    END IF;
    IF NEW.status NOT IN ('active', 'resolving') THEN
        NEW.bound := NULL;
        UPDATE turnledger.commands SET status = 'failed', failure = 'card_' || NEW.status, awaits_card = NULL
        WHERE awaits_card = NEW.id AND NEW.status <> OLD.status;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER guard BEFORE UPDATE ON turnledger.cards FOR EACH ROW EXECUTE FUNCTION turnledger.guard_card();

CREATE FUNCTION turnledger.card_json(c turnledger.cards) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT json_build_object('id', c.id, 'conversation', c.conversation_id, 'status', c.status,
        'expires_at', c.expires_at, 'reason', c.reason, 'option', c.option, 'body', c.body)::text
$$;

-- A row's id is the idempotency key that goes out with it.
CREATE TABLE turnledger.outbox (
    id uuid PRIMARY KEY,
    command_id uuid NOT NULL,
    conversation_id uuid,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    account text NOT NULL,
    workflow text NOT NULL,
    case_id text NOT NULL,
    destination text NOT NULL,
    answer_operation text,
    failure_operation text,
    status text NOT NULL DEFAULT 'pending',
    payload json  -- erasable
);

-- The table and the type are those of eventsourcing's PostgresApplicationRecorder.
CREATE TYPE turnledger.stored_event_text AS (
    originator_id text, originator_version bigint, topic text, state bytea
);
CREATE TABLE turnledger.events (
    originator_id text COLLATE "C" NOT NULL,
    originator_version bigint NOT NULL,
    topic text,
    state bytea,  -- two lines of JSON: the envelope, then the erasable body
    notification_id bigserial,
    PRIMARY KEY (originator_id, originator_version)
);
CREATE UNIQUE INDEX events_notification_id_idx ON turnledger.events (notification_id);

CREATE TABLE turnledger.redactions (
    position bigint PRIMARY KEY,
    redacted_at timestamptz NOT NULL DEFAULT now(),
    authority text NOT NULL
);

CREATE FUNCTION turnledger.guard_events() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        IF (NEW.originator_id, NEW.originator_version, NEW.topic, NEW.notification_id)
            = (OLD.originator_id, OLD.originator_version, OLD.topic, OLD.notification_id)
            AND NEW.state = substring(OLD.state FOR position('\x0a'::bytea IN OLD.state))
            AND EXISTS (SELECT FROM turnledger.redactions WHERE position = OLD.notification_id)
        THEN
            RETURN NEW;
        END IF;
    END IF;
    RAISE EXCEPTION 'the journal is append-only' USING ERRCODE = 'insufficient_privilege';
END $$;
CREATE TRIGGER only_redaction BEFORE UPDATE ON turnledger.events
    FOR EACH ROW EXECUTE FUNCTION turnledger.guard_events();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON turnledger.events
    FOR EACH STATEMENT EXECUTE FUNCTION turnledger.guard_events();
