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

-- Only a session that context.fit made has a scope. used_ms starts as the real time of any session's creation, and
-- context.fit renews it at most once an hour.
ALTER TABLE sessions ADD COLUMN scope TEXT;
ALTER TABLE sessions ADD COLUMN used_ms INTEGER;

-- The hash of a list of messages that a host may send, and the last message of the log that the list stands for.
CREATE TABLE prefixes (
    hash BLOB NOT NULL,
    session INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (hash, session)
) STRICT, WITHOUT ROWID;
CREATE INDEX prefixes_by_session ON prefixes (session);

-- A message that a branch has inherited has an empty body, and names the row that holds it.
ALTER TABLE messages ADD COLUMN body_id INTEGER;
CREATE INDEX inherited_messages ON messages (body_id) WHERE body_id IS NOT NULL;

CREATE VIEW whole_messages AS SELECT id, time_ms, tokens, facts,
    iif(body_id IS NULL, body, (SELECT body FROM messages AS holder WHERE holder.id = messages.body_id)) AS body
FROM messages;

-- When that row is deleted, the newest branch takes the body over, and the others then name its row.
CREATE TRIGGER hand_over_body AFTER DELETE ON messages
WHEN EXISTS (SELECT 1 FROM messages WHERE body_id = old.id) BEGIN
    UPDATE messages SET body = old.body WHERE id = (SELECT max(id) FROM messages WHERE body_id = old.id);
    UPDATE messages SET body_id = nullif((SELECT max(id) FROM messages WHERE body_id = old.id), id) WHERE body_id = old.id;
END;

-- A branch searches these of its messages in the index of the session that it has inherited them from.
CREATE TABLE index_loans (
    borrower INTEGER NOT NULL,
    lender INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    PRIMARY KEY (borrower, first_seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX index_loans_by_lender ON index_loans (lender);

-- A session that loses its name is about to be deleted, so its borrowers have to index their messages themselves.
CREATE TRIGGER end_index_loans AFTER UPDATE OF name ON sessions WHEN new.name IS NULL BEGIN
    UPDATE sessions SET indexed_seq = 0 WHERE id IN (SELECT borrower FROM index_loans WHERE lender = old.id);
    DELETE FROM index_loans WHERE borrower = old.id OR borrower IN (SELECT borrower FROM index_loans WHERE lender = old.id);
END;

-- Marking a message asks whether any near it is excluded, which must not mean reading past all the pins.
CREATE INDEX exclusions ON standings (id) WHERE standing = 'excluded';

-- A long decision, such as a compaction, has only its outline as its body. All of its JSON is here, compressed with zstd.
ALTER TABLE decisions ADD COLUMN packed BLOB;
