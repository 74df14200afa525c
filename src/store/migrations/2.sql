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

-- Where the last import into each session stopped, so that the next one reads only what was added to the file.
CREATE TABLE import_bookmarks (
    session INTEGER PRIMARY KEY,
    -- A hash of the file's first line. It finds the bookmark before the file's own session id has been read.
    first_line_hash INTEGER NOT NULL,
    -- The session's last decision at the time. A rewind after that one makes the bookmark useless.
    last_decision INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX import_bookmarks_by_first_line ON import_bookmarks (first_line_hash);

-- A bookmark may hold the text of the file's last messages.
CREATE TRIGGER delete_import_bookmark AFTER DELETE ON sessions BEGIN
    DELETE FROM import_bookmarks WHERE session = old.id;
END;
