-- name: add_delivery
INSERT INTO turnledger.inbox AS d
    (id, stream, send_id, once, account, source, workflow, case_id, operation, arguments, conversation_id, locale,
     timezone, due_at)
SELECT %(id)s::uuid, %(stream)s::uuid, %(send)s::uuid, %(once)s, %(account)s, %(source)s, %(workflow)s, %(case_id)s,
    %(operation)s, %(arguments)s::json, origin.conversation_id, origin.header ->> 'locale',
    origin.header ->> 'timezone',
    CASE WHEN (
        SELECT min(position) FROM turnledger.inbox WHERE stream = %(stream)s::uuid AND status = 'pending'
    ) IS NULL THEN now() + make_interval(secs => %(due_in)s) END
FROM (SELECT) one LEFT JOIN (
    SELECT conversation_id, (SELECT header FROM turnledger.commands WHERE id = s.command_id)
    FROM turnledger.outbox s WHERE id = %(send)s::uuid
) origin ON true
ON CONFLICT (id) DO NOTHING
RETURNING turnledger.delivery_json(d);

-- name: delivery
SELECT turnledger.delivery_json(d) FROM turnledger.inbox d WHERE id = %(id)s::uuid AND account || '' = %(account)s;

-- name: first_delivery
SELECT turnledger.delivery_json(d) FROM turnledger.inbox d WHERE stream = %(stream)s::uuid AND status = 'pending'
ORDER BY position LIMIT 1;

-- name: applied_for_send
SELECT turnledger.delivery_json(d) FROM turnledger.inbox d
WHERE send_id = %(send)s::uuid AND operation = %(operation)s AND status || '' = 'applied' LIMIT 1;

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

-- name: save_delivery
UPDATE turnledger.inbox
SET status = %(status)s, tries = %(tries)s, failures = %(failures)s, code = %(code)s, once = %(once)s,
    reason = CASE WHEN arguments IS NOT NULL THEN %(reason)s END, conversation_id = %(conversation)s::uuid,
    turn_id = %(turn)s::uuid, settled_by = %(settled_by)s,
    position = CASE WHEN status <> 'pending' AND %(status)s = 'pending'
        THEN nextval('turnledger.inbox_position_seq') ELSE position END,
    due_at = CASE WHEN %(status)s = 'pending' AND due_at IS NOT NULL THEN now() + make_interval(secs => %(seconds)s) END
WHERE id = %(id)s::uuid;

-- name: promote_delivery
UPDATE turnledger.inbox SET due_at = coalesce(due_at, now()) WHERE id = (
    SELECT id FROM turnledger.inbox WHERE stream = %(stream)s::uuid AND status = 'pending' ORDER BY position LIMIT 1);

-- name: deliveries
SELECT turnledger.delivery_json(d) FROM unnest(%(statuses)s::text[]) AS wanted (status), LATERAL (
    SELECT i AS d, created_at, id FROM turnledger.inbox i
    WHERE account = %(account)s AND i.status = wanted.status AND (created_at, id) > (
        coalesce((SELECT created_at FROM turnledger.inbox WHERE id = %(after)s::uuid), '-infinity'),
        %(after)s::uuid)
    ORDER BY created_at, id LIMIT %(limit)s) page
ORDER BY created_at, id LIMIT %(limit)s;

-- name: turn_of_delivery
SELECT phase, (SELECT status FROM turnledger.commands WHERE id = command_ids[1]), plan::text, ending::text
FROM turnledger.turns WHERE id = %(id)s::uuid;

-- name: last_conversation_of_case
SELECT c.id::text, c.user_id,
    (SELECT input::text FROM turnledger.turns WHERE conversation_id = c.id ORDER BY seq DESC LIMIT 1)
FROM turnledger.conversations c
WHERE c.id = (SELECT conversation_id FROM turnledger.cases WHERE stream = %(stream)s::uuid) AND erased_at IS NULL;
