-- Where a redaction moves a case's digest, so that an audit can still check the snapshot.
ALTER TABLE turnledger.cases
    ADD COLUMN redacted_digest text;  -- erasable
