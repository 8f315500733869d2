-- One row. Its id ties the hosts on a Ray cluster to this database.
CREATE TABLE turnledger.deployment (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    hosts integer
);
INSERT INTO turnledger.deployment DEFAULT VALUES;
