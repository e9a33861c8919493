-- The message that it is a copy of, or 'test' for a call that the operator made up.
ALTER TABLE messages ADD COLUMN copy_of TEXT;
-- Its latest copy.
ALTER TABLE messages ADD COLUMN replayed_as TEXT;
-- How often it was delivered again, and when last.
ALTER TABLE messages ADD COLUMN duplicates INTEGER;
ALTER TABLE messages ADD COLUMN duplicate_at INTEGER;

-- JSON: the tools that its last attempt called.
ALTER TABLE runs ADD COLUMN tool_calls TEXT;

-- A few slots, each overwritten only after a while, so that unproved calls cannot spend the quota.
CREATE TABLE refusals (
    slot      INTEGER PRIMARY KEY,
    at        INTEGER NOT NULL,
    connector TEXT NOT NULL,
    kind      TEXT NOT NULL,  -- a repeat of it takes no slot
    status    INTEGER NOT NULL,
    reason    TEXT NOT NULL
);

CREATE TABLE runners (
    name    TEXT PRIMARY KEY,
    seen_at INTEGER NOT NULL,
    agents  TEXT NOT NULL  -- JSON
) WITHOUT ROWID;
