-- Each registration of a descriptor. `pin` is a digest of the fields that pinning watches.
CREATE TABLE capabilities (
    position :KEY,
    name :TEXT NOT NULL,
    version :TEXT NOT NULL,
    pin :TEXT NOT NULL,
    accepted BIGINT NOT NULL
);
CREATE INDEX capabilities_by_name ON capabilities (name, accepted, position);

-- Arguments and results stay in the ledger, at `position` and `outcome`. A call's id starts with its position,
-- and the indexes are partial, so that an ordinary call touches one page. A call is `lingering` while it is
-- unknown, or once it has run past the end of its tile of events; other running calls are in the last tile.
CREATE TABLE calls (
    position :KEY,
    id :TEXT NOT NULL,
    capability BIGINT NOT NULL,
    scope BIGINT NOT NULL,
    session BIGINT NOT NULL,
    run :TEXT NOT NULL,
    key :TEXT,
    status :TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    outcome BIGINT,
    lingering BIGINT NOT NULL
);
CREATE INDEX calls_lingering ON calls (session) WHERE lingering = 1;
CREATE INDEX calls_by_key ON calls (scope, key) WHERE key IS NOT NULL;

-- What has been used of the budgets.
CREATE TABLE meters (
    id :TEXT PRIMARY KEY,
    calls BIGINT NOT NULL,
    microseconds BIGINT NOT NULL,
    nanocost BIGINT NOT NULL
);
