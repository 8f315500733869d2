-- name: configure
-- Each statement finds its rows by key. With sequential scans off, a plan made on an empty table stays right.
SELECT set_config(name, value, false) FROM (VALUES
    ('enable_seqscan', 'off'), ('plan_cache_mode', 'force_generic_plan'), ('jit', 'off'),
    ('lock_timeout', '1s'), ('idle_in_transaction_session_timeout', '5s'), ('TimeZone', 'UTC'),
    ('default_transaction_isolation', 'read committed'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),
    ('default_transaction_read_only', %(read_only)s)
) AS settings (name, value);

-- name: be_hasty
SET lock_timeout = '20ms';

-- name: evict_stalled_writers
-- The idle timeout misses a client that froze in the middle of a pipeline.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = %(name)s AND datname = current_database() AND usename = current_user
  AND wait_event_type = 'Client' AND xact_start < clock_timestamp() - interval '4 seconds';

-- name: heartbeat
INSERT INTO turnledger.hosts (id, name, heartbeat_at, expires_at)
VALUES (%(id)s, %(name)s, clock_timestamp(), clock_timestamp() + make_interval(secs => %(lease)s))
ON CONFLICT (id) DO UPDATE SET heartbeat_at = excluded.heartbeat_at, expires_at = excluded.expires_at;

-- name: retire
DELETE FROM turnledger.hosts WHERE id = %(id)s OR expires_at < now() - interval '1 hour';
