-- Times are milliseconds since the Unix epoch. States have no CHECK, since SQLite cannot
-- change one without copying the table. Large columns come last, so that reading the others
-- touches no overflow page. On D1 every index entry is a billed write: each is partial where
-- it can be.
CREATE TABLE tokens (
    hash       TEXT PRIMARY KEY,  -- SHA-256 in hex
    id         TEXT NOT NULL,
    name       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) WITHOUT ROWID;

CREATE TABLE connectors (
    id         TEXT PRIMARY KEY,
    adapter    TEXT NOT NULL,
    owner      TEXT NOT NULL,
    title      TEXT,
    automation TEXT,           -- copied from config, to find a connector by what it starts
    updated_at INTEGER NOT NULL,
    secrets    TEXT NOT NULL,  -- JSON: field name to sealed value
    config     TEXT NOT NULL   -- JSON, without the secret fields
);

CREATE TABLE automations (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    title      TEXT,
    agent      TEXT NOT NULL,
    enabled    INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    triggers   TEXT NOT NULL,  -- JSON
    template   TEXT NOT NULL,
    source     TEXT NOT NULL   -- the file as it was saved
);

-- Copied from automations.triggers, to find the automations that a connector fires.
CREATE TABLE triggers (
    connector  TEXT NOT NULL,
    automation TEXT NOT NULL,
    PRIMARY KEY (connector, automation)
) WITHOUT ROWID;

CREATE TABLE messages (
    seq          INTEGER PRIMARY KEY,  -- arrival order. Never delete the newest: it would be reused
    id           TEXT NOT NULL,
    connector    TEXT NOT NULL,
    channel      TEXT NOT NULL,
    direction    TEXT NOT NULL DEFAULT 'inbound',
    disposition  TEXT NOT NULL,        -- accepted, skipped
    reason       TEXT,                 -- why it was not accepted
    received_at  INTEGER NOT NULL,
    dedupe_key   TEXT,
    dedupe_until INTEGER,
    fingerprint  TEXT,                 -- of the request, where its caller chose the dedupe key
    rate_key     TEXT,                 -- whom it counts against, on a connector with a rate limit
    sender       TEXT,                 -- who said it, where the call tells
    method       TEXT NOT NULL,
    body_size    INTEGER NOT NULL,
    body_storage TEXT NOT NULL,        -- text, base64, or blob (under the message's id)
    headers      TEXT NOT NULL,        -- JSON, without proofs
    query        TEXT NOT NULL,        -- JSON, without proofs
    text         TEXT,                 -- what was said, when that is not simply the body
    body         TEXT
);
CREATE UNIQUE INDEX messages_by_id ON messages (id);
CREATE UNIQUE INDEX messages_by_dedupe_key ON messages (connector, dedupe_key) WHERE dedupe_key IS NOT NULL;
CREATE INDEX messages_by_channel ON messages (channel) WHERE disposition = 'accepted';
CREATE INDEX messages_by_rate_key ON messages (connector, rate_key, received_at) WHERE rate_key IS NOT NULL;

-- Messages that wait to be popped. A popped one stays a while, so that its pop can be repeated.
CREATE TABLE backlog (
    connector TEXT NOT NULL,
    seq       INTEGER NOT NULL,
    pop_id    TEXT,
    popped_at INTEGER,
    PRIMARY KEY (connector, seq)
) WITHOUT ROWID;

CREATE TABLE runs (
    key              INTEGER PRIMARY KEY,  -- its message's seq * 64 + its slot
    id               TEXT NOT NULL,
    agent            TEXT NOT NULL,
    channel          TEXT NOT NULL,
    automation       TEXT,
    trigger_title    TEXT,
    state            TEXT NOT NULL,  -- waiting (behind another), ready, running, complete, error
    ready_at         INTEGER,
    not_before       INTEGER,
    attempt          INTEGER NOT NULL DEFAULT 0,  -- the fence: one more with every claim
    reported_attempt INTEGER NOT NULL DEFAULT 0,
    interruptions    INTEGER NOT NULL DEFAULT 0,
    claim_id         TEXT,
    runner           TEXT,
    lease_until      INTEGER,
    started_at       INTEGER,
    finished_at      INTEGER,
    duration_ms      INTEGER,
    cost_usd         REAL,
    input_tokens     INTEGER,
    output_tokens    INTEGER,
    error            TEXT,
    template         TEXT,  -- as it was when the call came. With none, the prompt is the message's text
    answer           TEXT
);
CREATE INDEX runs_open ON runs (agent, channel) WHERE finished_at IS NULL;
CREATE INDEX runs_ready ON runs (agent, ready_at) WHERE state = 'ready';
CREATE INDEX runs_running ON runs (claim_id) WHERE state = 'running';
CREATE INDEX runs_delayed ON runs (not_before) WHERE not_before IS NOT NULL;
