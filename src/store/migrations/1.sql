CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- NULL while an import is still writing it.
    name TEXT UNIQUE,
    -- The search index holds its messages up to this one, with their terms hashed under this secret.
    indexed_seq INTEGER NOT NULL DEFAULT 0,
    index_secret BLOB NOT NULL DEFAULT (randomblob(16)),
    created_ms INTEGER NOT NULL
) STRICT;

-- The log. In both tables, id is the session's id shifted left by 32 bits, plus the entry's number.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    time_ms INTEGER NOT NULL,
    -- A JSON array: the o200k tokens of each part.
    tokens TEXT NOT NULL,
    -- A JSON object: what the host said about a reply.
    facts TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    after_seq INTEGER NOT NULL,
    time_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX decisions_by_kind ON decisions (kind);

-- What the log's marks and rewinds come to for each message, so that nothing has to replay them.
CREATE TABLE standings (
    id INTEGER PRIMARY KEY,
    standing TEXT NOT NULL CHECK (standing IN ('pinned', 'excluded', 'rewound'))
) STRICT;
CREATE INDEX pins ON standings (id) WHERE standing = 'pinned';

CREATE TABLE append_keys (
    session INTEGER NOT NULL,
    key TEXT NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    PRIMARY KEY (session, key)
) STRICT, WITHOUT ROWID;

-- Who is writing a summary. The owner renews the claim, so that of a dead process expires.
CREATE TABLE claims (
    session INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;

-- What usage reports and errors have taught us about each model.
CREATE TABLE models (
    name TEXT PRIMARY KEY,
    fit TEXT NOT NULL DEFAULT '{}',
    learned_limit INTEGER,
    learned_ms INTEGER
) STRICT, WITHOUT ROWID;

-- Which messages have which terms, without their text or positions. See index.rs.
CREATE VIRTUAL TABLE search USING fts5 (tokens, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
-- A lookup reads through one page of each segment, so pages are small: four fit in one of SQLite's.
INSERT INTO search (search, rank) VALUES ('pgsz', 1000);
