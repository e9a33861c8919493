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
