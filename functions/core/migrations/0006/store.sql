-- Set for a blob that is being put, and whose row is still to come. If none comes, the sweep clears this.
ALTER TABLE discarded_blobs ADD COLUMN staged_at INTEGER;

-- At most one row. A health check writes it to learn whether a store that was full takes writes again.
CREATE TABLE write_probe (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL
);
