-- The index of events by session, which is filled in steps. See session_index.py.
CREATE TABLE session_index (
    session BIGINT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (session, position)
) WITHOUT ROWID;

CREATE VIEW indexed_events AS
SELECT i.position, ts, type, i.session, leaf, envelope, body
FROM session_index i CROSS JOIN events e ON e.position = i.position;
