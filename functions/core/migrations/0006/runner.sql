-- JSON: for each attempt's number, what has been counted of its usage.
ALTER TABLE runs ADD COLUMN attempt_usage TEXT;
-- Some of cost_usd was worked out from tokens, because the agent never gave its own figure.
ALTER TABLE runs ADD COLUMN cost_is_estimate INTEGER NOT NULL DEFAULT 0;
-- Its runner pauses the agent when it sleeps, so the attempt can go on after its lease has lapsed.
ALTER TABLE runs ADD COLUMN can_resume INTEGER NOT NULL DEFAULT 0;
-- Set while a run that may not start again waits for its silent runner: when it stops waiting.
ALTER TABLE runs ADD COLUMN awaited_until INTEGER;
