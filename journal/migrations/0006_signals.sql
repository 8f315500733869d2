-- Metrics, summed over every host that has ever run, so that no restart makes one fall.
CREATE TABLE turnledger.signal_totals (
    series text PRIMARY KEY,
    total double precision NOT NULL
);

-- The number of each host's last report, so that one sent twice is added once.
CREATE TABLE turnledger.signal_reports (
    host uuid PRIMARY KEY,
    number bigint NOT NULL,
    reported_at timestamptz NOT NULL DEFAULT now()
);
