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

-- JSON: for each attempt's number, what has been counted of its usage.
ALTER TABLE runs ADD COLUMN attempt_usage TEXT;
-- Some of cost_usd was worked out from tokens, because the agent never gave its own figure.
ALTER TABLE runs ADD COLUMN cost_is_estimate INTEGER NOT NULL DEFAULT 0;
-- Its runner pauses the agent when it sleeps, so the attempt can go on after its lease has lapsed.
ALTER TABLE runs ADD COLUMN can_resume INTEGER NOT NULL DEFAULT 0;
-- Set while a run that may not start again waits for its silent runner: when it stops waiting.
ALTER TABLE runs ADD COLUMN awaited_until INTEGER;

-- Deliveries that tend to fail together have the same share, and take turns at its slots. A claim sets it.
ALTER TABLE deliveries ADD COLUMN share TEXT;
-- Of a parked one: it is next at its endpoint, and waits only for a slot.
ALTER TABLE deliveries ADD COLUMN needs_slot INTEGER NOT NULL DEFAULT 0;
-- While it is tried ahead of its schedule, the due_at that it goes back to if that fails.
ALTER TABLE deliveries ADD COLUMN scheduled_at INTEGER;
-- How long a chat post has waited since its quick retries ran out.
ALTER TABLE deliveries ADD COLUMN waited_ms INTEGER NOT NULL DEFAULT 0;
CREATE INDEX deliveries_queued ON deliveries (share) WHERE state = 'parked' AND needs_slot;
CREATE INDEX deliveries_failing ON deliveries (share, due_at) WHERE failures > 0 AND state NOT IN ('delivered', 'dead');

-- At most one row: where clients reach the inbox. A push answers no request, so it makes its links from this.
CREATE TABLE inbox_origin (
    id     INTEGER PRIMARY KEY,
    origin TEXT NOT NULL
);

-- Set for a blob that is being put, and whose row is still to come. If none comes, the sweep clears this.
ALTER TABLE discarded_blobs ADD COLUMN staged_at INTEGER;

-- At most one row. A health check writes it to learn whether a store that was full takes writes again.
CREATE TABLE write_probe (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL
);

-- For a platform that the gateway tells a connector's URL and secret: the URL that it last took, a digest of the secrets
-- that it took, and why the last try failed. The digest is empty while it has taken none, and NULL if that is not known.
ALTER TABLE connector_states ADD COLUMN registered_url TEXT;
ALTER TABLE connector_states ADD COLUMN registered_digest TEXT;
ALTER TABLE connector_states ADD COLUMN registration_error TEXT;

-- JSON: why it cannot start each of the agents that it cannot.
ALTER TABLE runners ADD COLUMN unavailable TEXT NOT NULL DEFAULT '{}';
-- Tells which hookwake.toml it has read.
ALTER TABLE runners ADD COLUMN settings_digest TEXT;
CREATE INDEX runners_by_seen_at ON runners (seen_at);
CREATE INDEX connectors_by_adapter ON connectors (adapter);
CREATE INDEX tokens_by_id ON tokens (id);

-- One row, which tells a watcher whether to read again. A watcher begins a revision, and the first change ends it.
CREATE TABLE revision (
    id         INTEGER PRIMARY KEY,
    number     INTEGER NOT NULL,
    is_current INTEGER NOT NULL
);
INSERT INTO revision VALUES (1, 0, 0);

-- A change to anything that a live page or the judgement of health shows needs a trigger here. A new message needs none,
-- nor do the runs and deliveries that come with it: a watcher reads the newest seq. Renewing a lease is no news.
CREATE TRIGGER message_changed AFTER UPDATE ON messages
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER message_deleted AFTER DELETE ON messages
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER run_changed AFTER UPDATE OF state, not_before, cancelled_at, cost_usd, awaited_until ON runs
WHEN (old.state, old.not_before, old.cancelled_at, old.cost_usd, old.awaited_until)
    IS NOT (new.state, new.not_before, new.cancelled_at, new.cost_usd, new.awaited_until)
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER delivery_changed AFTER UPDATE ON deliveries
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER approval_added AFTER INSERT ON approvals
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER approval_changed AFTER UPDATE ON approvals
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER connector_added AFTER INSERT ON connectors
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER connector_changed AFTER UPDATE ON connectors
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER connector_deleted AFTER DELETE ON connectors
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER automation_added AFTER INSERT ON automations
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER automation_deleted AFTER DELETE ON automations
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER setting_added AFTER INSERT ON settings
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER setting_changed AFTER UPDATE ON settings
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER setting_deleted AFTER DELETE ON settings
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER subscription_added AFTER INSERT ON subscriptions
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER subscription_changed AFTER UPDATE ON subscriptions
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER subscription_deleted AFTER DELETE ON subscriptions
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER agent_state_added AFTER INSERT ON agent_states
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER agent_state_changed AFTER UPDATE ON agent_states
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER connector_state_added AFTER INSERT ON connector_states
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER connector_state_changed AFTER UPDATE ON connector_states
WHEN (old.paused_at, old.refusal, old.problem, old.registered_digest, old.registration_error)
    IS NOT (new.paused_at, new.refusal, new.problem, new.registered_digest, new.registration_error)
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER runner_added AFTER INSERT ON runners
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER runner_changed AFTER UPDATE ON runners
WHEN (old.agents, old.unavailable) IS NOT (new.agents, new.unavailable)
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER refusal_added AFTER INSERT ON refusals
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER import_added AFTER INSERT ON imports
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
CREATE TRIGGER import_changed AFTER UPDATE ON imports
BEGIN UPDATE revision SET is_current = 0 WHERE is_current; END;
