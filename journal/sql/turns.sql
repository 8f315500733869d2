-- Each statement serves a whole group, given as a JSON array. Where one joins a table by key, it also
-- says "= ANY (ARRAY(...))", which bounds the work whatever join the planner picks. A test such as
-- "status || ''" is written so that it cannot draw the planner away from the key to a partial index.

-- name: open_conversations
INSERT INTO turnledger.conversations (id, account, user_id, key, metadata)
SELECT id, account, user_id, key, metadata::json
FROM json_to_recordset(%(batch)s::json) AS b (n int, id uuid, account text, user_id text, key text, metadata text)
ORDER BY account, user_id, key, n
ON CONFLICT DO NOTHING;

-- name: opened_conversations
SELECT coalesce(by_key.id, b.id)::text, coalesce(by_key.metadata::text, b.metadata)
FROM json_to_recordset(%(batch)s::json) AS b (n int, id uuid, account text, user_id text, key text, metadata text)
LEFT JOIN LATERAL (
    SELECT id, metadata FROM turnledger.conversations c
    WHERE (c.account, c.user_id, c.key) = (b.account, b.user_id, b.key) LIMIT 1
) by_key ON true
ORDER BY n;

-- name: accept
WITH seen AS MATERIALIZED (
    SELECT b.*, latest.id AS latest, latest.seq, latest.finished, latest.memory,
        same.id IS NOT NULL AS resent, same.finished AS answered, same.input AS first_input, same.reply
    FROM json_to_recordset(%(batch)s::json) AS b (
        n int, id uuid, conversation uuid, account text, user_id text, input text, authority text,
        now timestamptz, card uuid)
    JOIN LATERAL (
        SELECT account, user_id, erased_at FROM turnledger.conversations WHERE id = b.conversation LIMIT 1
    ) c ON (c.account, c.user_id) = (b.account, b.user_id) AND c.erased_at IS NULL
    LEFT JOIN LATERAL (
        SELECT id, seq, finished_at IS NOT NULL AS finished, memory::text FROM turnledger.turns
        WHERE conversation_id = b.conversation ORDER BY seq DESC LIMIT 1
    ) latest ON true
    LEFT JOIN LATERAL (
        SELECT id, finished_at IS NOT NULL AS finished, input::text, reply::text FROM turnledger.turns
        WHERE id = b.id LIMIT 1
    ) same ON true
), accepted AS (
    INSERT INTO turnledger.turns (id, conversation_id, owner, seq, received_at, authority, input)
    SELECT id, conversation, %(owner)s::uuid, coalesce(seq, 0) + 1, now, authority::json, input::json
    FROM seen WHERE NOT resent AND finished IS NOT false
    ON CONFLICT DO NOTHING RETURNING id
)
SELECT n, id IN (SELECT id FROM accepted), answered, first_input, reply,
    CASE WHEN NOT finished THEN latest::text END, memory,
    nullif(ARRAY(
        (SELECT turnledger.card_json(c) FROM turnledger.cards c
         WHERE c.conversation_id = seen.conversation AND c.status = 'active' AND c.id IS DISTINCT FROM seen.card
         ORDER BY c.created_at DESC LIMIT 16)
        UNION ALL
        (SELECT turnledger.card_json(c) FROM turnledger.cards c
         WHERE c.id = seen.card AND c.conversation_id::text = seen.conversation::text)
    ), '{}')
FROM seen;

-- name: take_over
-- Waits for the row, and so for a commit of the earlier attempt that is still in flight.
UPDATE turnledger.turns t SET attempt = attempt + 1, owner = %(owner)s::uuid
WHERE id = %(id)s::uuid AND phase NOT IN ('delivered', 'failed') AND (
    owner = %(owner)s::uuid
    OR NOT EXISTS (SELECT FROM turnledger.hosts WHERE id = t.owner AND expires_at > clock_timestamp()))
RETURNING attempt;

-- name: admit
WITH batch AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(batch)s::json) AS b (
        id uuid, attempt int, account text, plan text, commands uuid[], card uuid, status text, option text)
), mine AS MATERIALIZED (
    SELECT b.* FROM batch b JOIN turnledger.turns t ON t.id = b.id
    WHERE t.id = ANY (ARRAY(SELECT id FROM batch)) AND t.attempt = b.attempt AND t.phase = 'received'
    FOR NO KEY UPDATE OF t
), clicked AS (
    UPDATE turnledger.cards c SET status = m.status, option = m.option, answered_in = m.id FROM mine m
    WHERE c.id = ANY (ARRAY(SELECT card FROM mine WHERE card IS NOT NULL)) AND c.id = m.card
      AND c.status || '' = 'active' AND c.account = m.account
    RETURNING m.id
), admitted AS (
    UPDATE turnledger.turns t
    SET phase = CASE WHEN m.commands IS NULL THEN 'reduced' ELSE 'executing' END,
        plan = m.plan::json, command_ids = m.commands, card_id = m.card
    FROM mine m
    WHERE t.id = ANY (ARRAY(SELECT id FROM mine)) AND t.id = m.id
      AND (m.card IS NULL OR m.id IN (SELECT id FROM clicked))
    RETURNING t.id
), journaled AS (
    -- A key that is taken, and not by this card's own waiting command, fails the statement on the null.
    INSERT INTO turnledger.commands AS old (id, turn_id, account, status, header, body)
    SELECT id, turn, account, 'pending', header::json, body::json
    FROM json_to_recordset(%(commands)s::json) AS c (id uuid, turn uuid, account text, header text, body text)
    WHERE turn IN (SELECT id FROM admitted)
    ON CONFLICT (id) DO UPDATE
    SET status = CASE WHEN old.status = 'awaiting_confirmation' AND old.account = excluded.account
                      THEN 'pending' END,
        awaits_card = NULL, turn_id = excluded.turn_id, header = excluded.header, body = excluded.body
), closed AS (
    UPDATE turnledger.cards c SET status = x.status, reason = x.reason
    FROM json_to_recordset(%(closes)s::json) AS x (card uuid, turn uuid, status text, reason text)
    WHERE c.id = ANY (%(closed)s::uuid[]) AND c.id = x.card AND x.turn IN (SELECT id FROM admitted)
      AND c.status || '' IN ('active', x.status)
)
SELECT id::text, id IN (SELECT id FROM admitted) FROM mine;

-- name: hold_turn
SELECT phase, plan::text FROM turnledger.turns
WHERE id = %(id)s::uuid AND attempt = %(attempt)s AND phase NOT IN ('delivered', 'failed')
FOR NO KEY UPDATE;

-- name: deliver
WITH batch AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(batch)s::json) AS b (
        id uuid, attempt int, phase text, failure text, plan text, ending text, reply text, memory text)
), delivered AS (
    UPDATE turnledger.turns t
    SET phase = b.phase, finished_at = now(), plan = coalesce(t.plan, b.plan::json), ending = b.ending::json,
        reply = b.reply::json, memory = b.memory::json
    FROM batch b
    WHERE t.id = ANY (ARRAY(SELECT id FROM batch)) AND t.id = b.id AND t.attempt = b.attempt
      -- A reply can neither deny a commit nor leave commands pending.
      AND t.phase IN ('received', 'reduced', CASE WHEN b.failure IS NULL THEN 'committed' ELSE 'executing' END)
    RETURNING t.id, t.card_id, t.command_ids, b.failure
), failed AS MATERIALIZED (
    SELECT * FROM delivered WHERE failure IS NOT NULL
), commands AS (
    UPDATE turnledger.commands c SET status = 'failed', failure = f.failure FROM failed f
    WHERE c.id = ANY (ARRAY(SELECT unnest(command_ids) FROM failed)) AND c.turn_id = f.id
      AND c.status = 'pending'
), cards AS (
    UPDATE turnledger.cards SET status = 'failed'
    WHERE id = ANY (ARRAY(SELECT card_id FROM failed)) AND status || '' = 'resolving'
)
SELECT id::text FROM delivered;
