-- Erasure is rare, so it scans an account's rows and costs the plain turn no index.

-- name: erasure_session
SELECT now() - interval '1 minute', set_config('default_transaction_isolation', 'read committed', false),
    set_config('default_transaction_read_only', %(read_only)s, false), set_config('lock_timeout', '10s', false),
    set_config('synchronous_commit', 'on', false), set_config('jit', 'off', false);

-- name: erasure_barrier
-- Waits for every statement that is writing a turn.
LOCK TABLE turnledger.turns IN SHARE MODE;

-- name: erasure_conversations
SELECT id::text FROM turnledger.conversations
WHERE account = %(account)s AND (user_id = ANY (%(users)s::text[]) OR id = %(id)s::uuid);

-- name: erasure_cases_of_user
SELECT workflow, id FROM turnledger.cases
WHERE account = %(account)s AND (owner = %(user)s OR owner IS NULL AND stream IN (
    SELECT unnest(streams) FROM turnledger.erasures
    WHERE (account, kind, subject) = (%(account)s, 'user', %(user)s)));

-- name: erasure_cases
SELECT workflow, id, owner, digest IS NULL AND terms IS NULL FROM turnledger.cases
WHERE stream = ANY (%(streams)s::uuid[]);

-- name: erasure_conversation_of_command
SELECT t.conversation_id::text FROM turnledger.commands c JOIN turnledger.turns t ON t.id = c.turn_id
WHERE c.id = %(id)s::uuid;

-- name: erasure_mentions
SELECT DISTINCT c.id::text FROM turnledger.conversations c JOIN turnledger.turns t ON t.conversation_id = c.id,
    concat(t.input, t.plan, t.reply, t.memory) AS stored
WHERE c.account = %(account)s AND coalesce(t.finished_at >= %(since)s::timestamptz, true)
  AND c.id <> ALL (%(known)s::uuid[])
  -- Cutting a turn into its strings costs as much as some dozens of searches, however many ids there are.
  AND CASE WHEN cardinality(%(needles)s::text[]) <= 32
      THEN EXISTS (SELECT FROM unnest(%(needles)s::text[]) AS needle WHERE strpos(stored, '"' || needle || '"') > 0)
      ELSE EXISTS (SELECT FROM unnest(string_to_array(stored, '"')) AS piece WHERE piece = ANY (%(needles)s::text[]))
  END;

-- name: erasure_commands
SELECT id::text FROM turnledger.commands c
WHERE account = %(account)s AND (
    turn_id IN (SELECT id FROM turnledger.turns WHERE conversation_id = ANY (%(conversations)s::uuid[]))
    OR (header -> 'case')::text = ANY (%(keys)s::text[])
    OR EXISTS (SELECT FROM json_each(header -> 'further') WHERE value::text = ANY (%(keys)s::text[])));

-- name: erasure_commands_of_turns
SELECT unnest(command_ids)::text FROM turnledger.turns WHERE conversation_id = ANY (%(conversations)s::uuid[]);

-- name: erasure_lock_turns
SELECT id::text FROM turnledger.turns
WHERE finished_at IS NULL AND conversation_id IN (
    SELECT id FROM turnledger.conversations
    WHERE account = %(account)s AND (%(everyone)s OR id = ANY (%(conversations)s::uuid[])))
ORDER BY turns.id FOR NO KEY UPDATE;

-- name: erasure_turns
SELECT id::text, attempt, phase, coalesce(command_ids::text[], '{}'),
    input::text, plan::text, ending::text, reply::text, memory::text
FROM turnledger.turns WHERE conversation_id = %(conversation)s::uuid ORDER BY seq;

-- name: erasure_cards
SELECT id::text, raised_in::text, stream IS NOT NULL, body::text FROM turnledger.cards
WHERE conversation_id = %(conversation)s::uuid AND body IS NOT NULL;

-- name: erasure_events
WITH wanted AS (
    SELECT notification_id, state FROM turnledger.events WHERE originator_id = ANY (%(streams)s::uuid[]::text[])
    UNION ALL
    SELECT e.* FROM turnledger.commands c, unnest(c.streams, c.versions) AS place (stream, version), LATERAL (
        SELECT notification_id, state FROM turnledger.events
        WHERE originator_id = place.stream::text AND originator_version = place.version LIMIT 1
    ) e
    WHERE c.id = ANY (%(commands)s::uuid[]) AND c.account = %(account)s AND place.stream <> ALL (%(streams)s::uuid[])
)
SELECT convert_from(substring(state FOR cut), 'UTF8')::json ->> 'id', notification_id, length(state) > cut
FROM wanted, position('\x0a'::bytea IN state) AS cut;

-- name: erasure_sends
WITH sends AS (
    SELECT id, status, payload IS NOT NULL OR reason IS NOT NULL AS held, destination FROM turnledger.outbox
    WHERE account = %(account)s AND (
        command_id = ANY (%(commands)s::uuid[]) OR conversation_id = ANY (%(conversations)s::uuid[]))
)
SELECT 'send', id::text, destination, status, held, status NOT IN ('completed', 'failed') FROM sends
UNION ALL
SELECT 'delivery', id::text, source, status, arguments IS NOT NULL OR reason IS NOT NULL, status = 'pending'
FROM turnledger.inbox
WHERE account = %(account)s AND (
    stream = ANY (%(streams)s::uuid[]) OR conversation_id = ANY (%(conversations)s::uuid[])
    OR send_id IN (SELECT id FROM sends))
ORDER BY 1, 2;

-- name: erasure_held
SELECT (SELECT count(*) FROM turnledger.commands WHERE id = ANY (%(commands)s::uuid[]) AND body IS NOT NULL),
    (SELECT count(*) FROM turnledger.conversations WHERE id = ANY (%(conversations)s::uuid[]) AND erased_at IS NULL);

-- name: erasure_fence
UPDATE turnledger.turns SET attempt = attempt + 1, spared = attempt + 1
WHERE id = ANY (%(ids)s::uuid[]) AND finished_at IS NULL
RETURNING attempt;

-- name: erase_turn
UPDATE turnledger.turns SET input = %(input)s::json, plan = %(plan)s::json, ending = %(ending)s::json,
    reply = %(reply)s::json, memory = %(memory)s::json
WHERE id = %(id)s::uuid;

-- name: erase_cards
UPDATE turnledger.cards
SET body = NULL, status = CASE status WHEN 'active' THEN 'invalidated' ELSE status END,
    reason = CASE status WHEN 'active' THEN 'operator' ELSE reason END
WHERE id = ANY (%(ids)s::uuid[]);

-- name: erase_rows
WITH commands AS (
    UPDATE turnledger.commands SET body = NULL WHERE id = ANY (%(commands)s::uuid[]) AND body IS NOT NULL
), sends AS (
    UPDATE turnledger.outbox SET payload = NULL, reason = NULL WHERE id = ANY (%(sends)s::uuid[])
), deliveries AS (
    UPDATE turnledger.inbox SET arguments = NULL, reason = NULL WHERE id = ANY (%(sends)s::uuid[])
), conversations AS (
    UPDATE turnledger.conversations SET key = NULL, metadata = NULL, erased_at = now()
    WHERE id = ANY (%(conversations)s::uuid[]) AND erased_at IS NULL
)
UPDATE turnledger.cases SET owner = NULL, digest = NULL, redacted_digest = NULL, label = NULL, terms = NULL
WHERE stream = ANY (%(streams)s::uuid[]);

-- name: record_redactions
INSERT INTO turnledger.redactions (position, authority) SELECT unnest(%(positions)s::bigint[]), %(authority)s
ON CONFLICT DO NOTHING;

-- name: forget_states
-- The journal can no longer rebuild these cases, so the next commit of each must journal its whole state.
UPDATE turnledger.cases SET digest = NULL, redacted_digest = digest WHERE digest IS NOT NULL AND stream IN (
    SELECT originator_id::uuid FROM turnledger.events
    WHERE notification_id = ANY (%(positions)s::bigint[]) AND position(',"change":'::bytea IN state) > 0);

-- name: redact_events
UPDATE turnledger.events SET state = substring(state FOR position('\x0a'::bytea IN state))
WHERE notification_id = ANY (%(positions)s::bigint[]);

-- name: record_erasure
INSERT INTO turnledger.erasures (authority, account, kind, subject, streams)
SELECT %(authority)s, %(account)s, %(kind)s, %(subject)s, %(streams)s::uuid[]
WHERE %(changed)s OR NOT EXISTS (
    SELECT FROM turnledger.erasures WHERE (account, kind, subject) = (%(account)s, %(kind)s, %(subject)s));

-- name: erasure_record
SELECT erased_at, authority FROM turnledger.erasures
WHERE (account, kind, subject) = (%(account)s, %(kind)s, %(subject)s) ORDER BY id DESC LIMIT 1;
