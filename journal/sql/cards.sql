-- name: card
SELECT turnledger.card_json(c) FROM turnledger.cards c WHERE id = %(id)s::uuid AND account = %(account)s;

-- name: cards_of_conversation
(SELECT turnledger.card_json(c) FROM turnledger.cards c
 WHERE conversation_id = %(conversation)s::uuid AND status = 'active' AND id IS DISTINCT FROM %(card)s::uuid
   AND raised_in IS DISTINCT FROM %(turn)s::uuid
 ORDER BY created_at DESC LIMIT 16)
UNION ALL
SELECT turnledger.card_json(c) FROM turnledger.cards c
WHERE id = %(card)s::uuid AND conversation_id::text = %(conversation)s::uuid::text;

-- name: cards_at
SELECT turnledger.card_json(c) FROM turnledger.cards c
WHERE stream = %(stream)s::uuid AND revision = %(revision)s AND answered_in IS NOT NULL
ORDER BY created_at DESC LIMIT 16;

-- name: card_statuses
SELECT id::text, CASE WHEN status = 'active' AND expires_at <= %(now)s THEN 'expired' ELSE status END
FROM turnledger.cards WHERE id = ANY (%(ids)s::uuid[]);

-- name: open_reviews
SELECT turnledger.card_json(c), v.user_id
FROM turnledger.cards c JOIN turnledger.conversations v ON v.id = c.conversation_id
WHERE c.kind = 'professional_review' AND c.status = 'active' AND c.account = %(account)s
  AND c.expires_at > %(now)s
ORDER BY c.created_at, c.id LIMIT %(limit)s;

-- name: replace_blocking_card
UPDATE turnledger.cards SET status = 'invalidated', reason = 'replaced'
WHERE stream = %(stream)s::uuid AND blocking AND status IN ('active', 'resolving')
  AND status || '' = 'active' AND id <> %(id)s::uuid
  AND NOT EXISTS (SELECT FROM turnledger.cards WHERE id = %(id)s::uuid);

-- name: raise_card
WITH raised AS (
    INSERT INTO turnledger.cards
        (id, conversation_id, raised_in, stream, revision, expires_at, blocking, account, kind, bound, body)
    VALUES (%(id)s::uuid, %(conversation)s::uuid, %(turn)s::uuid, %(stream)s::uuid, %(revision)s,
        %(expires_at)s, %(blocking)s, %(account)s, %(kind)s, %(bound)s::uuid[], %(body)s::json)
    ON CONFLICT DO NOTHING RETURNING id, body
), waiting AS (
    INSERT INTO turnledger.commands (id, turn_id, awaits_card, account, status, header, body)
    SELECT c.id, %(turn)s::uuid, raised.id, %(account)s, 'awaiting_confirmation', c.header::json, c.body::json
    FROM raised, json_to_recordset(%(commands)s::json) AS c (id uuid, header text, body text)
    -- A command that one card could not release moves on to the next.
    ON CONFLICT (id) DO UPDATE SET status = excluded.status, awaits_card = excluded.awaits_card, failure = NULL
    WHERE commands.streams IS NULL AND commands.status <> 'pending'
)
SELECT NULL FROM raised
UNION ALL
SELECT body::text FROM turnledger.cards WHERE id = %(id)s::uuid AND body IS NOT NULL;

-- name: invalidate_card
UPDATE turnledger.cards SET status = 'invalidated', reason = 'operator'
WHERE id = %(id)s::uuid AND account = %(account)s
  AND (status = 'active' OR (status = 'invalidated' AND reason = 'operator'))
RETURNING id;
