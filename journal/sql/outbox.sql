-- name: due_sends
SELECT now(), ARRAY(
    SELECT ARRAY[q.status, q.destination]
    FROM unnest(%(statuses)s::text[], %(destinations)s::text[]) AS q (status, destination), LATERAL (
        SELECT FROM turnledger.outbox s
        WHERE s.status IN ('pending', 'dispatching', 'outcome_unknown')
          AND (s.status, s.destination) = (q.status, q.destination)
          AND s.due_at <= coalesce(%(before)s::timestamptz, now())
        ORDER BY s.due_at LIMIT 1) first
), coalesce((SELECT min(due_at) FROM turnledger.inbox WHERE due_at IS NOT NULL) <= now(), false);

-- name: hold_keys
SELECT pg_advisory_xact_lock(hashtextextended(key::text, 0)) FROM unnest(%(keys)s::uuid[]) AS key;

-- name: sends_of_claim
SELECT turnledger.send_json(s) FROM turnledger.outbox s
WHERE status = 'dispatching' AND destination = %(destination)s AND claim = %(claim)s::uuid ORDER BY created_at;

-- name: claim_sends
UPDATE turnledger.outbox s
SET status = 'dispatching', attempts = attempts + 1, claim = %(claim)s::uuid, worker = %(worker)s,
    claimed_at = now(), due_at = now() + make_interval(secs => %(seconds)s), deduplicates = %(deduplicates)s
WHERE id = ANY (ARRAY(
    SELECT id FROM turnledger.outbox
    WHERE status = 'pending' AND destination = %(destination)s
      AND due_at <= coalesce(%(before)s::timestamptz, now())
    ORDER BY due_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
RETURNING turnledger.send_json(s);

-- name: claim_look_ups
UPDATE turnledger.outbox s SET look_ups = look_ups + 1, due_at = now() + make_interval(secs => %(seconds)s)
WHERE id = ANY (ARRAY(
    SELECT id FROM turnledger.outbox
    WHERE status = 'outcome_unknown' AND destination = %(destination)s
      AND due_at <= coalesce(%(before)s::timestamptz, now())
    ORDER BY due_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
RETURNING turnledger.send_json(s);

-- name: renew_leases
UPDATE turnledger.outbox SET due_at = clock_timestamp() + make_interval(secs => %(seconds)s)
WHERE id = ANY (%(ids)s::uuid[]) AND status || '' = 'dispatching' AND worker = %(worker)s
RETURNING id::text, attempts;

-- name: lock_expired_sends
SELECT turnledger.send_json(s) FROM turnledger.outbox s
WHERE status = 'dispatching' AND destination = %(destination)s AND due_at <= now() AND id <> ALL (%(held)s::uuid[])
ORDER BY due_at LIMIT 64 FOR UPDATE SKIP LOCKED;

-- name: send
SELECT turnledger.send_json(s) FROM turnledger.outbox s WHERE id = %(id)s::uuid AND account || '' = %(account)s;

-- name: lock_send
SELECT turnledger.send_json(s) FROM turnledger.outbox s WHERE id = %(id)s::uuid AND account || '' = %(account)s
FOR UPDATE;

-- name: lock_sends
SELECT turnledger.send_json(s) FROM turnledger.outbox s WHERE id = ANY (%(ids)s::uuid[]) ORDER BY id FOR UPDATE;

-- name: move_sends
WITH batch AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(batch)s::json) AS b (
        id uuid, status text, reason text, in_doubt boolean, settled_by text, due_in float8)
)
UPDATE turnledger.outbox s
SET status = b.status, reason = CASE WHEN payload IS NOT NULL THEN b.reason END, in_doubt = b.in_doubt,
    settled_by = b.settled_by, due_at = now() + make_interval(secs => b.due_in)
FROM batch b WHERE s.id = ANY (ARRAY(SELECT id FROM batch)) AND s.id = b.id;

-- name: sends
SELECT turnledger.send_json(s) FROM unnest(%(statuses)s::text[]) AS wanted (status), LATERAL (
    SELECT o AS s, created_at, id FROM turnledger.outbox o
    WHERE account = %(account)s AND o.status = wanted.status AND (created_at, id) > (
        coalesce((SELECT created_at FROM turnledger.outbox WHERE id = %(after)s::uuid), '-infinity'),
        %(after)s::uuid)
    ORDER BY created_at, id LIMIT %(limit)s) page
ORDER BY created_at, id LIMIT %(limit)s;

-- name: accounts_with_sends
-- Steps from each account to the next, since the tables hold every send that there ever was.
WITH RECURSIVE found (account) AS (
    SELECT ''
    UNION ALL
    SELECT least(
        (SELECT min(account) FROM turnledger.outbox WHERE account > found.account),
        (SELECT min(account) FROM turnledger.inbox WHERE account > found.account))
    FROM found WHERE account IS NOT NULL
)
SELECT account FROM found WHERE account <> '';
