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
