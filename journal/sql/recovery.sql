-- name: host_is_beating
SELECT EXISTS (SELECT FROM turnledger.hosts WHERE name = %(name)s AND expires_at > clock_timestamp());

-- name: latest_lives
SELECT DISTINCT ON (name) name, started_at, heartbeat_at, expires_at > clock_timestamp()
FROM turnledger.hosts ORDER BY name, heartbeat_at DESC;

-- name: turns_to_settle
WITH others AS MATERIALIZED (
    SELECT id FROM turnledger.hosts
    WHERE expires_at > clock_timestamp() AND id IS DISTINCT FROM %(owner)s::uuid
)
SELECT t.id::text, t.conversation_id::text, c.account, c.user_id
FROM turnledger.turns t,
LATERAL (SELECT account, user_id FROM turnledger.conversations WHERE id = t.conversation_id LIMIT 1) c
WHERE t.finished_at IS NULL AND t.owner NOT IN (SELECT id FROM others)
ORDER BY t.received_at, t.id;

-- name: attempts_so_far
SELECT attempt - spared FROM turnledger.turns t
WHERE id = %(id)s::uuid AND phase NOT IN ('delivered', 'failed') AND (
    owner = %(owner)s::uuid
    OR NOT EXISTS (SELECT FROM turnledger.hosts WHERE id = t.owner AND expires_at > clock_timestamp()));

-- name: cards_past_their_time
SELECT id::text FROM turnledger.cards WHERE status = 'active' AND expires_at <= %(now)s;

-- name: expire_cards
UPDATE turnledger.cards SET status = 'expired'
WHERE id = ANY (ARRAY(
    SELECT id FROM turnledger.cards WHERE id = ANY (%(ids)s::uuid[]) AND status || '' = 'active'
    FOR NO KEY UPDATE SKIP LOCKED));

-- name: count_unfinished_turns
SELECT count(*), count(*) FILTER (WHERE NOT EXISTS (
    SELECT FROM turnledger.hosts WHERE id = t.owner AND expires_at > clock_timestamp())), min(received_at)
FROM turnledger.turns t WHERE finished_at IS NULL;

-- name: count_open_sends
SELECT count(*) FILTER (WHERE status <> 'outcome_unknown'), count(*) FILTER (WHERE status = 'outcome_unknown'),
    min(created_at) FILTER (WHERE status <> 'outcome_unknown')
FROM turnledger.outbox WHERE status IN ('pending', 'dispatching', 'outcome_unknown');

-- name: unfinished_ids
SELECT id::text FROM turnledger.turns WHERE finished_at IS NULL;
