-- name: ping
SELECT max(version) FROM turnledger.migrations;

-- name: cases
SELECT stream::text, revision, digest, owner, workflow_version, events, label, conversation_id::text
FROM turnledger.cases WHERE stream = ANY (%(streams)s::uuid[]);

-- name: owned_cases
SELECT ARRAY(
    (SELECT id FROM turnledger.cases c
     WHERE b.terms IS NULL AND (c.account, c.owner, c.workflow) = (b.account, b.owner, b.workflow)
     ORDER BY created_at DESC LIMIT b.most)
    UNION ALL
    (SELECT id FROM turnledger.cases c WHERE b.terms IS NOT NULL AND c.terms @> b.terms LIMIT b.most))
FROM json_to_recordset(%(batch)s::json) AS b (n int, account text, owner text, workflow text, terms text[], most int)
ORDER BY n;

-- name: events_of_commands
SELECT c.id::text, c.account, e.notification_id, e.state
FROM turnledger.commands c, unnest(c.streams, c.versions) WITH ORDINALITY AS place (stream, version, n),
LATERAL (
    SELECT notification_id, state FROM turnledger.events
    WHERE originator_id = place.stream::text AND originator_version = place.version LIMIT 1
) e
WHERE c.id = ANY (%(ids)s::uuid[]);

-- name: events_of_stream
SELECT notification_id, originator_version, state FROM turnledger.events
WHERE originator_id = %(stream)s AND originator_version > %(after)s ORDER BY originator_version LIMIT %(limit)s;

-- name: commands
SELECT id::text, status, header::text, body::text FROM turnledger.commands
WHERE id = ANY (%(ids)s::uuid[]) AND account = %(account)s;

-- name: conversation
SELECT user_id, metadata::text FROM turnledger.conversations
WHERE id = %(id)s::uuid AND account || '' = %(account)s AND erased_at IS NULL;

-- name: turn
SELECT t.conversation_id::text, c.account, c.user_id, t.seq, t.phase, t.attempt, t.received_at,
    t.authority::text, t.input::text, t.plan::text, t.ending::text, t.reply::text, t.command_ids::text[],
    (SELECT memory::text FROM turnledger.turns WHERE conversation_id = t.conversation_id AND seq = t.seq - 1)
FROM turnledger.turns t JOIN turnledger.conversations c ON c.id = t.conversation_id WHERE t.id = %(id)s::uuid;

-- name: latest_memory
SELECT memory::text FROM turnledger.turns
WHERE conversation_id = %(conversation)s::uuid AND phase IN ('delivered', 'failed') ORDER BY seq DESC LIMIT 1;

-- name: turns_before
-- A try from outside that did nothing is no part of the conversation.
SELECT id::text, seq, authority::text, input::text, reply::text FROM turnledger.turns
WHERE conversation_id = %(conversation)s::uuid AND seq < %(cursor)s
  AND (authority -> 'outside' IS NULL OR reply::text ~ '"type":"(receipt|card)"')
ORDER BY seq DESC LIMIT %(limit)s;

-- name: turns_after
SELECT id::text, seq, authority::text, input::text, reply::text FROM turnledger.turns
WHERE conversation_id = %(conversation)s::uuid AND seq > %(cursor)s
  AND (authority -> 'outside' IS NULL OR reply::text ~ '"type":"(receipt|card)"')
ORDER BY seq LIMIT %(limit)s;

-- name: unfinished_turns
SELECT t.id::text, t.conversation_id::text, c.account, c.user_id, t.phase, t.attempt, t.received_at,
    EXISTS (SELECT FROM turnledger.hosts WHERE id = t.owner AND expires_at > clock_timestamp()) AS owned
FROM turnledger.turns t,
LATERAL (SELECT account, user_id FROM turnledger.conversations WHERE id = t.conversation_id LIMIT 1) c
WHERE t.finished_at IS NULL AND t.received_at <= %(before)s AND c.account = coalesce(%(account)s, c.account)
  AND t.owner = coalesce(%(owner)s::uuid, t.owner)
ORDER BY t.received_at, t.id LIMIT %(limit)s;
