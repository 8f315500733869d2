-- name: lock_turns
SELECT id::text, attempt, phase FROM turnledger.turns WHERE id = ANY (%(ids)s::uuid[])
ORDER BY id FOR NO KEY UPDATE;

-- name: lock_cases
SELECT stream::text, revision, digest, owner, workflow_version, events, label, conversation_id::text
FROM turnledger.cases WHERE stream = ANY (%(streams)s::uuid[]) ORDER BY stream FOR NO KEY UPDATE;

-- name: known_commands
SELECT id::text, body::text FROM turnledger.commands WHERE id = ANY (%(ids)s::uuid[]);

-- name: commit
WITH written AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(cases)s::json) AS w (
        stream uuid, new boolean, conversation uuid, revision bigint, events bigint, workflow_version int,
        account text, workflow text, id text, owner text, digest text, label text, terms text[])
), created AS (
    INSERT INTO turnledger.cases
        (stream, conversation_id, revision, events, workflow_version, account, workflow, id, owner, digest,
         label, terms)
    SELECT stream, conversation, revision, events, workflow_version, account, workflow, id, owner, digest,
        label, terms
    FROM written WHERE new ORDER BY stream
), revised AS (
    UPDATE turnledger.cases c
    SET conversation_id = coalesce(w.conversation, c.conversation_id), revision = w.revision,
        events = w.events, workflow_version = w.workflow_version, owner = w.owner, digest = w.digest,
        label = w.label, terms = coalesce(w.terms, c.terms)
    FROM written w WHERE c.stream = ANY (ARRAY(SELECT stream FROM written WHERE NOT new)) AND c.stream = w.stream
), outcomes AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(commands)s::json) AS o (
        id uuid, streams uuid[], versions bigint[], account text, header text, body text)
), journaled AS (
    INSERT INTO turnledger.commands (id, account, status, streams, versions, header, body)
    SELECT id, account, 'committed', streams, versions, header::json, body::json
    FROM outcomes WHERE header IS NOT NULL
), committed AS (
    UPDATE turnledger.commands c SET status = 'committed', streams = o.streams, versions = o.versions
    FROM outcomes o WHERE c.id = ANY (ARRAY(SELECT id FROM outcomes WHERE header IS NULL)) AND c.id = o.id
), turns AS (
    UPDATE turnledger.turns SET phase = 'committed' WHERE id = ANY (%(turns)s::uuid[]) RETURNING id, card_id
), answered AS (
    UPDATE turnledger.cards c SET status = %(card_statuses)s::json ->> c.answered_in::text
    WHERE c.id = ANY (ARRAY(SELECT card_id FROM turns WHERE card_id IS NOT NULL)) AND c.status || '' = 'resolving'
), outdated AS (
    UPDATE turnledger.cards SET status = 'invalidated', reason = 'revision'
    WHERE bound && ARRAY(SELECT stream FROM written) AND status || '' = 'active'
)
INSERT INTO turnledger.outbox
    (id, command_id, conversation_id, account, workflow, case_id, destination, answer_operation,
     failure_operation, payload)
SELECT id, command, conversation, account, workflow, case_id, destination, answer, failure, payload::json
FROM json_to_recordset(%(sends)s::json) AS s (
    id uuid, command uuid, conversation uuid, account text, workflow text, case_id text, destination text,
    answer text, failure text, payload text);

-- name: lock_journal
SELECT pg_advisory_xact_lock(hashtextextended('turnledger.events', 0));
