-- What usage reports and errors teach about a model is now in the log of the session that met them.
DROP TABLE models;

-- The session that this one continues after a reset, and that session's last message at the time.
ALTER TABLE sessions ADD COLUMN continues INTEGER;
ALTER TABLE sessions ADD COLUMN continues_after INTEGER;
UPDATE sessions SET continues = (
    SELECT earlier.id FROM decisions, sessions AS earlier
    WHERE decisions.id = (sessions.id << 32) + 1 AND earlier.id < sessions.id
        AND earlier.name = iif(json_valid(decisions.body), decisions.body ->> '$.setup.parent', NULL)
);
CREATE INDEX continuations ON sessions (continues) WHERE continues IS NOT NULL;

-- The search index now has each message's date, and whether anyone speaks in it, so it is built again.
INSERT INTO search (search) VALUES ('delete-all');
UPDATE sessions SET indexed_seq = 0;
