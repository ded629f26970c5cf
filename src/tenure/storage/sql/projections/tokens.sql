-- A token's grant stays in the ledger, at `position`.
CREATE TABLE tokens (
    position :KEY,
    id :TEXT NOT NULL,
    revoked_at BIGINT
);
CREATE UNIQUE INDEX tokens_by_id ON tokens (id);
