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
