-- When a message entered the inbox. Set only if its seq cannot say so, because a wrong clock left the sequence ahead.
ALTER TABLE messages ADD COLUMN dated_at INTEGER;

-- One row: about the latest time at which the store was written. A clock that shows an earlier time has been set back.
CREATE TABLE clock (
    id     INTEGER PRIMARY KEY,
    latest INTEGER NOT NULL
);
INSERT INTO clock VALUES (1, :now);

-- About one row for each hour that the gateway has run. Retention measures age by these, and not by the clock alone.
CREATE TABLE age_marks (
    age      INTEGER PRIMARY KEY,       -- the milliseconds that are known to have passed since the first mark
    at       INTEGER NOT NULL,          -- what the clock showed
    last_seq INTEGER NOT NULL,          -- the newest message then
    leap     INTEGER NOT NULL DEFAULT 0 -- a step of the clock that is not part of its age yet
);
INSERT INTO age_marks (age, at, last_seq)
SELECT 0, min(:now, coalesce(newest, :now)), coalesce(newest, 0) FROM (SELECT max(seq) AS newest FROM messages);
