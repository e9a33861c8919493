-- A run's state can also be 'cancelled'. A running one keeps its place until its runner or its lease lets go.
ALTER TABLE runs ADD COLUMN cancelled_at INTEGER;
-- Why it has a not_before, if that is its connector's doing: burst, hourly or paused.
ALTER TABLE runs ADD COLUMN hold TEXT;
-- The key of the run that it was merged into, which has its answer.
ALTER TABLE runs ADD COLUMN leader INTEGER;
-- The key of the last run that was merged into it.
ALTER TABLE runs ADD COLUMN merged_up_to INTEGER;

ALTER TABLE connector_states ADD COLUMN paused_at INTEGER;
-- Copied from its config, for claims to read.
ALTER TABLE connector_states ADD COLUMN debounce_ms INTEGER;
ALTER TABLE connector_states ADD COLUMN longest_debounce_ms INTEGER;
ALTER TABLE connector_states ADD COLUMN runs_per_hour INTEGER;

-- For the channels that have an hourly cap.
CREATE TABLE channel_hours (
    channel TEXT PRIMARY KEY,
    ends_at INTEGER NOT NULL,
    runs    INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE agent_states (
    agent       TEXT PRIMARY KEY,
    paused_at   INTEGER,
    limit_until INTEGER,  -- the end of a usage limit
    daily_runs  INTEGER,  -- as a runner last sent them
    daily_usd   REAL
) WITHOUT ROWID;

CREATE TABLE agent_days (
    day      INTEGER NOT NULL,  -- when it began, in UTC
    agent    TEXT NOT NULL,
    runs     INTEGER NOT NULL DEFAULT 0,  -- each start counts
    failures INTEGER NOT NULL DEFAULT 0,
    usd      REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (day, agent)
) WITHOUT ROWID;

CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    run        INTEGER NOT NULL,  -- its key
    attempt    INTEGER NOT NULL,
    tool       TEXT NOT NULL,
    asked_at   INTEGER NOT NULL,
    deadline   INTEGER NOT NULL,
    lease_ms   INTEGER NOT NULL,  -- how long after it the run's lease was stretched to
    decision   TEXT,              -- approved, denied
    decided_at INTEGER,
    decided_by TEXT,
    input      TEXT NOT NULL      -- JSON
);
CREATE INDEX approvals_by_run ON approvals (run);
