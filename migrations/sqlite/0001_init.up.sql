-- The catalog, its history and quota usage. Every statement can be repeated.
-- Columns that end in _us hold microseconds since the Unix epoch.

CREATE TABLE IF NOT EXISTS ratelimit_settings (
    id           INTEGER NOT NULL PRIMARY KEY DEFAULT 1 CHECK (id = 1),
    default_tier TEXT NOT NULL DEFAULT ''
);

CREATE TABLE IF NOT EXISTS ratelimit_tiers (
    name      TEXT NOT NULL PRIMARY KEY,
    tier_rank INTEGER NOT NULL DEFAULT 0,
    unlimited BOOLEAN NOT NULL DEFAULT FALSE
);

-- Lists are separated by commas.
CREATE TABLE IF NOT EXISTS ratelimit_policies (
    name            TEXT NOT NULL PRIMARY KEY,
    skip_limits     TEXT,
    unlimited_tiers TEXT
);

CREATE TABLE IF NOT EXISTS ratelimit_limits (
    tier           TEXT NOT NULL DEFAULT '',
    policy         TEXT NOT NULL DEFAULT '',
    name           TEXT NOT NULL,
    algorithm      TEXT NOT NULL,
    amount         BIGINT NOT NULL,
    refill         BIGINT,
    window_size    TEXT,
    segments       INTEGER,
    period         TEXT,
    timezone       TEXT,
    count_by       TEXT,
    unit           TEXT,
    refund         TEXT,
    shadow         BOOLEAN NOT NULL DEFAULT FALSE,
    queue_size     INTEGER,
    queue_order    TEXT,
    queue_max_wait TEXT,
    sort_order     INTEGER NOT NULL DEFAULT 100,
    PRIMARY KEY (tier, policy, name)
);

CREATE TABLE IF NOT EXISTS ratelimit_overrides (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    subject      TEXT NOT NULL DEFAULT '',
    account      TEXT NOT NULL DEFAULT '',
    tier         TEXT NOT NULL DEFAULT '',
    anchor_us    BIGINT,
    expires_us   BIGINT,
    note         TEXT NOT NULL DEFAULT '',
    is_temporary SMALLINT GENERATED ALWAYS AS (CASE WHEN expires_us IS NULL THEN 0 ELSE 1 END) STORED,
    CONSTRAINT ratelimit_overrides_customer UNIQUE (subject, account, is_temporary)
);

CREATE TABLE IF NOT EXISTS ratelimit_override_limits (
    override_id    BIGINT NOT NULL,
    name           TEXT NOT NULL,
    algorithm      TEXT NOT NULL,
    amount         BIGINT NOT NULL,
    refill         BIGINT,
    window_size    TEXT,
    segments       INTEGER,
    period         TEXT,
    timezone       TEXT,
    count_by       TEXT,
    unit           TEXT,
    refund         TEXT,
    shadow         BOOLEAN NOT NULL DEFAULT FALSE,
    queue_size     INTEGER,
    queue_order    TEXT,
    queue_max_wait TEXT,
    sort_order     INTEGER NOT NULL DEFAULT 100,
    PRIMARY KEY (override_id, name),
    FOREIGN KEY (override_id) REFERENCES ratelimit_overrides (id) ON DELETE CASCADE
);

CREATE TABLE IF NOT EXISTS ratelimit_history (
    id           INTEGER NOT NULL PRIMARY KEY,
    changed_us   BIGINT NOT NULL,
    actor        TEXT NOT NULL,
    kind         TEXT NOT NULL,
    name         TEXT NOT NULL,
    subject      TEXT NOT NULL,
    account      TEXT NOT NULL,
    is_temporary SMALLINT NOT NULL,
    before_json  TEXT,
    after_json   TEXT,
    undoes       BIGINT
);
CREATE INDEX IF NOT EXISTS ratelimit_history_customer ON ratelimit_history (subject, account, id);
CREATE INDEX IF NOT EXISTS ratelimit_history_item ON ratelimit_history (kind, name, id);
CREATE INDEX IF NOT EXISTS ratelimit_history_changed ON ratelimit_history (changed_us);

CREATE TABLE IF NOT EXISTS ratelimit_usage (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    subject  TEXT NOT NULL DEFAULT '',
    account  TEXT NOT NULL DEFAULT '',
    policy   TEXT NOT NULL DEFAULT '',
    name     TEXT NOT NULL,
    period   TEXT NOT NULL,
    count_by TEXT NOT NULL,
    start_us BIGINT NOT NULL,
    end_us   BIGINT NOT NULL,
    used     BIGINT NOT NULL,
    amount   BIGINT NOT NULL,
    shadow   BOOLEAN NOT NULL DEFAULT FALSE,
    CONSTRAINT ratelimit_usage_period UNIQUE (subject, account, end_us, policy, name, period, count_by)
);
CREATE INDEX IF NOT EXISTS ratelimit_usage_end ON ratelimit_usage (end_us, id);

-- The last batch of usage that each running limiter saved.
CREATE TABLE IF NOT EXISTS ratelimit_writers (
    writer     TEXT NOT NULL PRIMARY KEY,
    last_batch BIGINT NOT NULL,
    seen_us    BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS ratelimit_resets (
    generation INTEGER NOT NULL PRIMARY KEY,
    subject    TEXT NOT NULL,
    account    TEXT NOT NULL,
    reset_us   BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_resets_time ON ratelimit_resets (reset_us);

-- A writer locks one of these rows until it commits, so numbers are handed
-- out in commit order.
CREATE TABLE IF NOT EXISTS ratelimit_sequences (
    name   TEXT NOT NULL PRIMARY KEY,
    latest BIGINT NOT NULL
);

-- One row for each migration. Code that knows fewer than oldest_code
-- migrations refuses the database.
CREATE TABLE IF NOT EXISTS ratelimit_schema (
    version     INTEGER NOT NULL PRIMARY KEY,
    oldest_code INTEGER NOT NULL
);

INSERT INTO ratelimit_settings (id) VALUES (1) ON CONFLICT DO NOTHING;
INSERT INTO ratelimit_sequences (name, latest) VALUES ('history', 0), ('generation', 0) ON CONFLICT DO NOTHING;
INSERT INTO ratelimit_schema (version, oldest_code) VALUES (1, 1) ON CONFLICT DO NOTHING;
