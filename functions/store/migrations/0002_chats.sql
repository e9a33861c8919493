-- Set for a message that is on a chat platform, and empty until the platform has named it. Such a
-- message's disposition is also 'unsent' if it could not be posted in time.
ALTER TABLE messages ADD COLUMN platform_id TEXT;
-- The run that sent it.
ALTER TABLE messages ADD COLUMN run TEXT;

-- JSON: a connector and a channel.
ALTER TABLE automations ADD COLUMN deliver_to TEXT;

-- JSON: where its answer or its failure is posted.
ALTER TABLE runs ADD COLUMN posts TEXT;

-- For the kinds chat, typing and file, whose state can also be 'offered' (to a bridge).
ALTER TABLE deliveries ADD COLUMN target TEXT;
-- How many of its parts are out.
ALTER TABLE deliveries ADD COLUMN progress INTEGER NOT NULL DEFAULT 0;
-- Unless a part is out by then, none ever is.
ALTER TABLE deliveries ADD COLUMN expires_at INTEGER;
-- The kind of its last fault.
ALTER TABLE deliveries ADD COLUMN fault TEXT;

CREATE TABLE connector_states (
    id          TEXT PRIMARY KEY,
    quiet_until INTEGER,  -- the end of a rate limit
    refusal     TEXT,     -- of its token, at the last post
    holder      TEXT,     -- of its bridge
    runner      TEXT,
    held_until  INTEGER,
    problem     TEXT      -- as the holder reports it
) WITHOUT ROWID;

CREATE TABLE bridge_cursors (
    connector TEXT NOT NULL,
    name      TEXT NOT NULL,
    position  TEXT NOT NULL,
    PRIMARY KEY (connector, name)
) WITHOUT ROWID;
