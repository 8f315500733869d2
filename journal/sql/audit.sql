-- An audit scans, so it costs the plain turn no index. A null account means every account.

-- name: audit_session
-- One snapshot for the whole audit, so that a commit is seen whole or not at all.
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL TimeZone = 'UTC';
SET LOCAL jit = off;
SET LOCAL work_mem = '32MB';
SET LOCAL cursor_tuple_fraction = 1;
SET LOCAL plan_cache_mode = force_custom_plan;
SET LOCAL idle_in_transaction_session_timeout = 0;

-- name: audit_head
SELECT coalesce(max(notification_id), 0) FROM turnledger.events;

-- name: audit_accounts_of_case
SELECT account FROM turnledger.cases WHERE workflow = %(workflow)s AND id = %(id)s LIMIT 2;

-- name: audit_case
SELECT revision, digest, workflow_version FROM turnledger.cases WHERE stream = %(stream)s::uuid;

-- name: audit_stream
SELECT originator_version, notification_id, state, r.redacted_at, r.authority
FROM turnledger.events LEFT JOIN turnledger.redactions r ON r.position = notification_id
WHERE originator_id = %(stream)s AND originator_version > %(after)s ORDER BY originator_version LIMIT %(limit)s;

-- name: audit_commands
SELECT c.id::text, c.account, c.status, c.failure, c.turn_id::text,
    (SELECT conversation_id::text FROM turnledger.turns WHERE id = c.turn_id),
    coalesce(cardinality(c.streams), 0), c.header::text, c.body::text
FROM turnledger.commands c WHERE c.id = ANY (%(ids)s::uuid[]);

-- name: audit_headers
SELECT id::text, header::text FROM turnledger.commands WHERE id = ANY (%(ids)s::uuid[]);

-- name: audit_events_of_commands
SELECT e.notification_id, e.state
FROM unnest(%(ids)s::uuid[]) WITH ORDINALITY AS wanted (id, n) JOIN turnledger.commands c USING (id),
unnest(c.streams, c.versions) WITH ORDINALITY AS place (stream, version, n),
LATERAL (
    SELECT notification_id, state FROM turnledger.events
    WHERE originator_id = place.stream::text AND originator_version = place.version LIMIT 1
) e
ORDER BY wanted.n, place.n;

-- name: audit_account_of_turn
SELECT c.account FROM turnledger.turns t JOIN turnledger.conversations c ON c.id = t.conversation_id
WHERE t.id = %(id)s::uuid;

-- name: audit_account_of_conversation
SELECT account FROM turnledger.conversations WHERE id = %(id)s::uuid;

-- name: audit_turns_of_conversation
SELECT id::text FROM turnledger.turns WHERE conversation_id = %(id)s::uuid ORDER BY seq;

-- name: audit_cards
SELECT turnledger.card_json(c), raised_in::text FROM turnledger.cards c WHERE id = ANY (%(ids)s::uuid[]);

-- name: audit_sends
SELECT id::text, destination, status, attempts, settled_by, payload::text
FROM turnledger.outbox WHERE id = ANY (%(ids)s::uuid[]);

-- name: audit_finished_turns
-- In the order in which they came, so that each case's states are rebuilt forwards.
SELECT t.id::text, c.account FROM turnledger.turns t JOIN turnledger.conversations c ON c.id = t.conversation_id
WHERE t.finished_at IS NOT NULL AND c.account = coalesce(%(account)s, c.account)
  AND (%(conversation)s::uuid IS NULL OR c.id = %(conversation)s::uuid)
  AND (%(since)s::timestamptz IS NULL OR t.received_at >= %(since)s::timestamptz)
  AND (%(case)s::text IS NULL OR strpos(t.plan::text, %(case)s::text) > 0)
ORDER BY t.received_at, t.seq;

-- name: audit_log
SELECT notification_id, originator_id, originator_version, topic, state FROM turnledger.events
WHERE notification_id <= %(last)s ORDER BY notification_id;

-- name: audit_log_of_account
SELECT notification_id, originator_id, originator_version, topic, state FROM turnledger.events
WHERE notification_id <= %(last)s AND originator_id IN (
    SELECT stream::text FROM turnledger.cases
    WHERE account = %(account)s AND (%(stream)s::uuid IS NULL OR stream = %(stream)s::uuid))
ORDER BY notification_id;

-- name: audit_feed
SELECT notification_id, state FROM turnledger.events e
WHERE notification_id > %(after)s AND (%(account)s::text IS NULL
    OR (SELECT account FROM turnledger.cases WHERE stream = e.originator_id::uuid) = %(account)s::text)
ORDER BY notification_id LIMIT %(limit)s;

-- The next four are merged by their first three columns: a case, then for each of its versions the
-- command that claims it and the event that is there.

-- name: verify_cases
SELECT stream::text, -1, 0, account, workflow, id, revision, events, coalesce(digest, redacted_digest),
    workflow_version, owner, label, terms, stream IN (SELECT unnest(streams) FROM turnledger.erasures)
FROM turnledger.cases WHERE account = coalesce(%(account)s, account) ORDER BY cases.stream;

-- name: verify_places
SELECT place.stream::text, place.version, 1, c.id || '.' || place.n, c.account, coalesce(c.turn_id::text, '')
FROM turnledger.commands c, unnest(c.streams, c.versions) WITH ORDINALITY AS place (stream, version, n)
WHERE c.status = 'committed' AND c.account = coalesce(%(account)s, c.account)
  AND place.stream IS NOT NULL AND place.version IS NOT NULL
ORDER BY place.stream, place.version;

-- name: verify_events
SELECT originator_id, originator_version, 2, notification_id, topic, state, r.position IS NOT NULL
FROM turnledger.events LEFT JOIN turnledger.redactions r ON r.position = notification_id
ORDER BY originator_id, originator_version;

-- name: verify_events_of_account
SELECT originator_id, originator_version, 2, notification_id, topic, state, r.position IS NOT NULL
FROM turnledger.events LEFT JOIN turnledger.redactions r ON r.position = notification_id
WHERE originator_id IN (
    SELECT stream::text FROM turnledger.cases WHERE account = %(account)s
    UNION SELECT unnest(streams)::text FROM turnledger.commands WHERE account = %(account)s)
ORDER BY originator_id, originator_version;

-- name: verify_commands
SELECT c.id::text, c.account, c.header::text, cardinality(c.streams) > 0, c.turn_id::text,
    c.id = ANY (t.command_ids) AND v.account = c.account, v.user_id, t.authority::text,
    k.id::text, k.kind, k.option
FROM turnledger.commands c
LEFT JOIN turnledger.turns t ON t.id = c.turn_id
LEFT JOIN turnledger.conversations v ON v.id = t.conversation_id
LEFT JOIN turnledger.cards k ON k.id = t.card_id AND k.answered_in = t.id AND k.conversation_id = v.id
WHERE c.status = 'committed' AND c.account = coalesce(%(account)s, c.account);

-- name: verify_replies
SELECT t.id::text, c.account, t.reply::text, t.ending::text
FROM turnledger.turns t LEFT JOIN turnledger.conversations c ON c.id = t.conversation_id
WHERE t.reply IS NOT NULL AND (%(account)s::text IS NULL OR c.account = %(account)s::text);

-- name: verify_replies_in
SELECT t.id::text, c.account, t.reply::text, t.ending::text, t.conversation_id::text
FROM unnest(%(firsts)s::uuid[], %(lasts)s::uuid[]) AS span (first, last),
LATERAL (SELECT * FROM turnledger.turns WHERE id BETWEEN span.first AND span.last OFFSET 0) t
LEFT JOIN LATERAL (SELECT account FROM turnledger.conversations WHERE id = t.conversation_id LIMIT 1) c ON true
WHERE t.reply IS NOT NULL AND (%(account)s::text IS NULL OR c.account = %(account)s::text);

-- name: audit_share_moment
SELECT pg_export_snapshot();
