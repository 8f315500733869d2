-- name: add_deliveries
INSERT INTO turnledger.inbox
    (id, stream, send_id, once, account, source, workflow, case_id, operation, arguments, conversation_id, locale,
     timezone)
SELECT id, stream, send, once, account, source, workflow, case_id, operation, arguments::json,
    origin.conversation_id, origin.header ->> 'locale', origin.header ->> 'timezone'
FROM json_to_recordset(%(batch)s::json) AS b (
    n int, id uuid, stream uuid, send uuid, once boolean, account text, source text, workflow text, case_id text,
    operation text, arguments text)
LEFT JOIN LATERAL (
    SELECT conversation_id, (SELECT header FROM turnledger.commands WHERE id = s.command_id)
    FROM turnledger.outbox s WHERE id = b.send LIMIT 1
) origin ON true
ORDER BY n
ON CONFLICT (id) DO NOTHING;

-- name: deliveries_by_id
SELECT turnledger.delivery_json(d) FROM turnledger.inbox d WHERE id = ANY (%(ids)s::uuid[]);

-- name: first_deliveries
SELECT turnledger.delivery_json(d), (
    SELECT turnledger.delivery_json(e) FROM turnledger.inbox e
    WHERE (d).once AND send_id = (d).send_id AND operation = (d).operation AND status || '' = 'applied' LIMIT 1)
FROM unnest(%(streams)s::uuid[]) AS wanted (stream), LATERAL (
    SELECT i AS d FROM turnledger.inbox i WHERE i.stream = wanted.stream AND status = 'pending'
    ORDER BY position LIMIT 1
) first;

-- name: claim_deliveries
UPDATE turnledger.inbox SET due_at = now() + make_interval(secs => %(seconds)s)
WHERE id = ANY (ARRAY(
    SELECT id FROM turnledger.inbox WHERE due_at <= now() ORDER BY due_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
RETURNING account, workflow, case_id;

-- name: pin_delivery
UPDATE turnledger.inbox
SET conversation_id = %(conversation)s::uuid, locale = coalesce(locale, %(locale)s),
    timezone = coalesce(timezone, %(timezone)s)
WHERE id = %(id)s::uuid AND conversation_id IS NULL;

-- name: save_deliveries
WITH batch AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(batch)s::json) AS b (
        id uuid, status text, tries int, failures int, code text, once boolean, reason text, conversation uuid,
        turn uuid, settled_by text, due_in float8)
)
UPDATE turnledger.inbox d
SET status = b.status, tries = b.tries, failures = b.failures, code = b.code, once = b.once,
    reason = CASE WHEN arguments IS NOT NULL THEN b.reason END, conversation_id = b.conversation,
    turn_id = b.turn, settled_by = b.settled_by,
    position = CASE WHEN d.status <> 'pending' AND b.status = 'pending'
        THEN nextval('turnledger.inbox_position_seq') ELSE position END,
    due_at = CASE WHEN b.status = 'pending' AND due_at IS NOT NULL THEN now() + make_interval(secs => b.due_in) END
FROM batch b WHERE d.id = ANY (ARRAY(SELECT id FROM batch)) AND d.id = b.id;

-- name: promote_deliveries
UPDATE turnledger.inbox SET due_at = now() + make_interval(secs => %(seconds)s)
WHERE due_at IS NULL AND id = ANY (ARRAY(
    SELECT (SELECT id FROM turnledger.inbox WHERE stream = wanted AND status = 'pending' ORDER BY position LIMIT 1)
    FROM unnest(%(streams)s::uuid[]) AS wanted));

-- name: deliveries
SELECT turnledger.delivery_json(d) FROM unnest(%(statuses)s::text[]) AS wanted (status), LATERAL (
    SELECT i AS d, created_at, id FROM turnledger.inbox i
    WHERE account = %(account)s AND i.status = wanted.status AND (created_at, id) > (
        coalesce((SELECT created_at FROM turnledger.inbox WHERE id = %(after)s::uuid), '-infinity'),
        %(after)s::uuid)
    ORDER BY created_at, id LIMIT %(limit)s) page
ORDER BY created_at, id LIMIT %(limit)s;

-- name: turns_of_deliveries
SELECT id::text, phase, (SELECT status FROM turnledger.commands WHERE id = command_ids[1]), plan::text, ending::text
FROM turnledger.turns WHERE id = ANY (%(ids)s::uuid[]);

-- name: last_conversation_of_case
SELECT c.id::text, c.user_id,
    (SELECT input::text FROM turnledger.turns WHERE conversation_id = c.id ORDER BY seq DESC LIMIT 1)
FROM turnledger.conversations c
WHERE c.id = (SELECT conversation_id FROM turnledger.cases WHERE stream = %(stream)s::uuid) AND erased_at IS NULL;
