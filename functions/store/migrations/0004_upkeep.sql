-- Set for a message that came from an AMC install, and is never swept: the batch that brought it.
-- Its body is AMC's `raw`.
ALTER TABLE messages ADD COLUMN amc_batch TEXT;
-- A message's disposition can also be 'hollowed': its content is gone, and its row holds its key.
CREATE INDEX messages_hollowed ON messages (dedupe_until) WHERE disposition = 'hollowed';

ALTER TABLE attachments ADD COLUMN is_from_amc INTEGER NOT NULL DEFAULT 0;
CREATE INDEX attachments_expiring ON attachments (id) WHERE NOT is_from_amc;

-- What becomes its due_at when the import that brought it ends.
ALTER TABLE deliveries ADD COLUMN resume_at INTEGER;

-- At most one row. Messages that are older count their age from it.
CREATE TABLE age_floor (
    id    INTEGER PRIMARY KEY,
    since INTEGER NOT NULL
);
INSERT INTO age_floor SELECT 1, :now WHERE EXISTS (SELECT 1 FROM messages);

-- How far each sweep has come.
CREATE TABLE sweeps (
    cause      TEXT PRIMARY KEY,  -- age, size
    after_seq  INTEGER NOT NULL,
    spared_seq INTEGER,           -- the first message that it passed and may take later
    revisit_at INTEGER            -- when it goes back there
) WITHOUT ROWID;

-- Blobs whose rows are gone.
CREATE TABLE discarded_blobs (
    key TEXT PRIMARY KEY
) WITHOUT ROWID;

CREATE TABLE imports (
    id          TEXT PRIMARY KEY,  -- from its file's header
    rows_done   INTEGER NOT NULL DEFAULT 0,
    finished_at INTEGER
) WITHOUT ROWID;
