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

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON
) WITHOUT ROWID;

CREATE TABLE messages (
    seq          INTEGER PRIMARY KEY,  -- its order and its time in the inbox. Never delete the newest
    id           TEXT NOT NULL,
    connector    TEXT NOT NULL,
    source       TEXT NOT NULL,        -- webhook, or a chat platform
    channel      TEXT NOT NULL,
    channel_type TEXT NOT NULL,        -- dm, group
    direction    TEXT NOT NULL,        -- inbound, outbound
    disposition  TEXT NOT NULL,        -- accepted, skipped, quarantined, mailed (to a wallet)
    reason       TEXT,                 -- why it was not accepted
    received_at  INTEGER NOT NULL,
    dedupe_key   TEXT,
    send_key     TEXT,                 -- an outbound message's Idempotency-Key
    dedupe_until INTEGER,              -- when either key lapses
    fingerprint  TEXT,                 -- of the request, where its caller chose the key
    rate_key     TEXT,                 -- whom it counts against, on a connector with a rate limit
    sender       TEXT,                 -- who said it, where the call tells
    sender_name  TEXT,
    recipient    TEXT,                 -- a wallet
    person       TEXT,                 -- from the allowlist
    reply_to     TEXT,
    attachments  TEXT NOT NULL DEFAULT '[]',  -- JSON, which outlasts the files
    method       TEXT NOT NULL,
    body_size    INTEGER NOT NULL,
    body_storage TEXT NOT NULL,        -- text, base64, or blob (under the message's id)
    headers      TEXT NOT NULL,        -- JSON, without proofs
    query        TEXT NOT NULL,        -- JSON, without proofs
    text         TEXT,                 -- what was said, when that is not simply the body
    body         TEXT                  -- of a blob, its start
);
CREATE UNIQUE INDEX messages_by_id ON messages (id);
CREATE UNIQUE INDEX messages_by_dedupe_key ON messages (connector, dedupe_key) WHERE dedupe_key IS NOT NULL;
CREATE UNIQUE INDEX messages_by_send_key ON messages (send_key) WHERE send_key IS NOT NULL;
CREATE INDEX messages_by_channel ON messages (channel) WHERE disposition = 'accepted';
CREATE INDEX messages_by_rate_key ON messages (connector, rate_key, received_at) WHERE rate_key IS NOT NULL;
CREATE INDEX messages_inbox ON messages (source) WHERE disposition = 'accepted' AND direction = 'inbound';
CREATE INDEX messages_quarantined ON messages (seq) WHERE disposition = 'quarantined';
CREATE INDEX messages_by_recipient ON messages (recipient) WHERE recipient IS NOT NULL;
CREATE INDEX messages_by_mail_thread ON messages (recipient, channel) WHERE recipient IS NOT NULL;
CREATE INDEX messages_mailed ON messages (seq) WHERE recipient IS NOT NULL;

-- The stretches of messages.seq that a reader has not marked, in each source and again in
-- each channel ('#' and its id). With no row for a scope, all of it is unread.
CREATE TABLE unread (
    reader    TEXT NOT NULL,
    scope     TEXT NOT NULL,
    last_seq  INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    PRIMARY KEY (reader, scope, last_seq)
) WITHOUT ROWID;

-- Each channel's token bucket.
CREATE TABLE send_buckets (
    channel     TEXT PRIMARY KEY,
    full_at     INTEGER NOT NULL,
    interval_ms INTEGER NOT NULL,  -- the rate at which it was emptied
    charged_seq INTEGER NOT NULL  -- the last message that took a token
) WITHOUT ROWID;

CREATE TABLE allowlist (
    source       TEXT NOT NULL,
    sender       TEXT NOT NULL,
    display_name TEXT,
    person       TEXT,
    from_file    INTEGER NOT NULL,  -- the next file replaces it
    PRIMARY KEY (source, sender, from_file)
) WITHOUT ROWID;

-- The bytes are in blobs, in pieces.
CREATE TABLE attachments (
    id         TEXT PRIMARY KEY,  -- a ULID, so the oldest comes first
    mime       TEXT NOT NULL,
    size_bytes INTEGER NOT NULL,
    name       TEXT,
    created_at INTEGER NOT NULL
) WITHOUT ROWID;

-- The channels whose runs can reach an attachment.
CREATE TABLE attachment_channels (
    attachment TEXT NOT NULL,
    channel    TEXT NOT NULL,
    PRIMARY KEY (attachment, channel)
) WITHOUT ROWID;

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
    has_acted        INTEGER NOT NULL DEFAULT 0,  -- it did what must not be repeated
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

CREATE TABLE deliveries (
    key      INTEGER PRIMARY KEY,  -- the order in which they were owed
    id       TEXT NOT NULL,
    kind     TEXT NOT NULL,        -- callback, amc, swarm
    message  TEXT NOT NULL,
    endpoint TEXT NOT NULL,        -- those that share one take turns. For swarm, the subscriber
    url      TEXT,                 -- a callback's. The others are looked up for each attempt
    state    TEXT NOT NULL,        -- held (until its run ends), pending, parked, sending, delivered, dead
    due_at   INTEGER,              -- the next attempt, or when one that is being sent counts as lost
    attempt  INTEGER NOT NULL DEFAULT 0,  -- the fence: one more with every claim
    failures INTEGER NOT NULL DEFAULT 0,  -- its place in the schedule
    claim_id TEXT
);
CREATE UNIQUE INDEX deliveries_by_id ON deliveries (id);
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_open ON deliveries (state, endpoint) WHERE state != 'delivered';

CREATE TABLE delivery_attempts (
    delivery   INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    status     INTEGER,
    error      TEXT,  -- why there is no status
    answer     TEXT,  -- its start
    PRIMARY KEY (delivery, number)
) WITHOUT ROWID;

-- Where a wallet or a token's holder is notified.
CREATE TABLE subscriptions (
    subscriber       TEXT PRIMARY KEY,
    tag              TEXT NOT NULL,  -- new with each registration, and the end of its deliveries' ids
    url              TEXT NOT NULL,
    secret           TEXT NOT NULL,  -- sealed
    failures         INTEGER NOT NULL DEFAULT 0,
    disabled_at      INTEGER,
    last_delivery_at INTEGER,
    created_at       INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE wallets (
    address     TEXT PRIMARY KEY,
    on_chain_at INTEGER,  -- when it proved itself by a transaction
    acked_seq   INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE wallet_sessions (
    id          TEXT PRIMARY KEY,  -- its expiry, then a digest, so that the oldest comes first
    wallet      TEXT NOT NULL,
    nonce       TEXT,
    nonce_until INTEGER,
    proof       TEXT               -- marks the call that verified it
) WITHOUT ROWID;

CREATE TABLE daily_counts (
    name TEXT PRIMARY KEY,
    day  INTEGER NOT NULL,  -- when it began, in UTC
    used INTEGER NOT NULL
) WITHOUT ROWID;
