-- name: add_signals
WITH fresh AS (
    INSERT INTO turnledger.signal_reports AS old (host, number) VALUES (%(host)s::uuid, %(number)s)
    ON CONFLICT (host) DO UPDATE SET number = excluded.number, reported_at = now()
    WHERE old.number < excluded.number
    RETURNING 1
)
-- In one order, so that two hosts cannot deadlock.
INSERT INTO turnledger.signal_totals AS old (series, total)
SELECT key, value::double precision FROM json_each_text(%(amounts)s::json)
WHERE EXISTS (SELECT FROM fresh) ORDER BY key
ON CONFLICT (series) DO UPDATE SET total = old.total + excluded.total;

-- name: forget_signal_reports
DELETE FROM turnledger.signal_reports WHERE host IN (
    SELECT host FROM turnledger.signal_reports WHERE reported_at < now() - interval '7 days'
    ORDER BY host FOR UPDATE SKIP LOCKED);

-- name: signal_totals
SELECT series, total FROM turnledger.signal_totals ORDER BY series;
