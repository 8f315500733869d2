-- The attempts that an erasure cut short. They were no fault of the turn's, so they do not count.
ALTER TABLE turnledger.turns ADD COLUMN spared integer NOT NULL DEFAULT 0;
