-- When, and on whose authority. The subject is only an id, so that it can be erased again after a restore.
CREATE TABLE turnledger.erasures (
    id bigserial PRIMARY KEY,
    erased_at timestamptz NOT NULL DEFAULT now(),
    authority text NOT NULL,
    account text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('user', 'conversation', 'case', 'event')),
    subject text NOT NULL,
    streams uuid[] NOT NULL
);
CREATE INDEX erasures_by_subject ON turnledger.erasures (account, kind, subject);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON turnledger.erasures
    FOR EACH STATEMENT EXECUTE FUNCTION turnledger.guard_events();
