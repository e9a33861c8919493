-- JSON: why it cannot start each of the agents that it cannot.
ALTER TABLE runners ADD COLUMN unavailable TEXT NOT NULL DEFAULT '{}';
-- Tells which hookwake.toml it has read.
ALTER TABLE runners ADD COLUMN settings_digest TEXT;
