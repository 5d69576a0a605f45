-- The catalog, its history and quota usage. Every statement can be repeated.
-- Columns that end in _us hold microseconds since the Unix epoch.

CREATE TABLE IF NOT EXISTS ratelimit_settings (
    id           INTEGER NOT NULL PRIMARY KEY DEFAULT 1 CHECK (id = 1),
    default_tier VARCHAR(64) NOT NULL DEFAULT ''
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS ratelimit_tiers (
    name      VARCHAR(64) NOT NULL PRIMARY KEY,
    tier_rank INTEGER NOT NULL DEFAULT 0,
    unlimited BOOLEAN NOT NULL DEFAULT FALSE
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- Lists are separated by commas.
CREATE TABLE IF NOT EXISTS ratelimit_policies (
    name            VARCHAR(64) NOT NULL PRIMARY KEY,
    skip_limits     TEXT,
    unlimited_tiers TEXT
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS ratelimit_limits (
    tier           VARCHAR(64) NOT NULL DEFAULT '',
    policy         VARCHAR(64) NOT NULL DEFAULT '',
    name           VARCHAR(64) NOT NULL,
    algorithm      VARCHAR(32) NOT NULL,
    amount         BIGINT NOT NULL,
    refill         BIGINT,
    window_size    VARCHAR(64),
    segments       INTEGER,
    period         VARCHAR(16),
    timezone       VARCHAR(128),
    count_by       VARCHAR(128),
    unit           VARCHAR(16),
    refund         TEXT,
    shadow         BOOLEAN NOT NULL DEFAULT FALSE,
    queue_size     INTEGER,
    queue_order    VARCHAR(32),
    queue_max_wait VARCHAR(64),
    sort_order     INTEGER NOT NULL DEFAULT 100,
    PRIMARY KEY (tier, policy, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS ratelimit_overrides (
    id           BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    subject      VARBINARY(1400) NOT NULL DEFAULT '',
    account      VARBINARY(1400) NOT NULL DEFAULT '',
    tier         VARCHAR(64) NOT NULL DEFAULT '',
    anchor_us    BIGINT,
    expires_us   BIGINT,
    note         VARCHAR(4096) NOT NULL DEFAULT '',
    is_temporary SMALLINT GENERATED ALWAYS AS (CASE WHEN expires_us IS NULL THEN 0 ELSE 1 END) STORED,
    CONSTRAINT ratelimit_overrides_customer UNIQUE (subject, account, is_temporary)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS ratelimit_override_limits (
    override_id    BIGINT NOT NULL,
    name           VARCHAR(129) NOT NULL,
    algorithm      VARCHAR(32) NOT NULL,
    amount         BIGINT NOT NULL,
    refill         BIGINT,
    window_size    VARCHAR(64),
    segments       INTEGER,
    period         VARCHAR(16),
    timezone       VARCHAR(128),
    count_by       VARCHAR(128),
    unit           VARCHAR(16),
    refund         TEXT,
    shadow         BOOLEAN NOT NULL DEFAULT FALSE,
    queue_size     INTEGER,
    queue_order    VARCHAR(32),
    queue_max_wait VARCHAR(64),
    sort_order     INTEGER NOT NULL DEFAULT 100,
    PRIMARY KEY (override_id, name),
    FOREIGN KEY (override_id) REFERENCES ratelimit_overrides (id) ON DELETE CASCADE
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS ratelimit_history (
    id           BIGINT NOT NULL PRIMARY KEY,
    changed_us   BIGINT NOT NULL,
    actor        VARCHAR(255) NOT NULL,
    kind         VARCHAR(16) NOT NULL,
    name         VARCHAR(64) NOT NULL,
    subject      VARBINARY(1400) NOT NULL,
    account      VARBINARY(1400) NOT NULL,
    is_temporary SMALLINT NOT NULL,
    before_json  MEDIUMTEXT,
    after_json   MEDIUMTEXT,
    undoes       BIGINT,
    INDEX ratelimit_history_customer (subject, account, id),
    INDEX ratelimit_history_item (kind, name, id),
    INDEX ratelimit_history_changed (changed_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS ratelimit_usage (
    id       BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    subject  VARBINARY(1400) NOT NULL DEFAULT '',
    account  VARBINARY(1400) NOT NULL DEFAULT '',
    policy   VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL DEFAULT '',
    name     VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    period   VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    count_by VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    start_us BIGINT NOT NULL,
    end_us   BIGINT NOT NULL,
    used     BIGINT NOT NULL,
    amount   BIGINT NOT NULL,
    shadow   BOOLEAN NOT NULL DEFAULT FALSE,
    CONSTRAINT ratelimit_usage_period UNIQUE (subject, account, end_us, policy, name, period, count_by),
    INDEX ratelimit_usage_end (end_us, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- The last batch of usage that each running limiter saved.
CREATE TABLE IF NOT EXISTS ratelimit_writers (
    writer     VARCHAR(64) NOT NULL PRIMARY KEY,
    last_batch BIGINT NOT NULL,
    seen_us    BIGINT NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS ratelimit_resets (
    generation BIGINT NOT NULL PRIMARY KEY,
    subject    VARBINARY(1400) NOT NULL,
    account    VARBINARY(1400) NOT NULL,
    reset_us   BIGINT NOT NULL,
    INDEX ratelimit_resets_time (reset_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- A writer locks one of these rows until it commits, so numbers are handed
-- out in commit order.
CREATE TABLE IF NOT EXISTS ratelimit_sequences (
    name   VARCHAR(16) NOT NULL PRIMARY KEY,
    latest BIGINT NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- One row for each migration. Code that knows fewer than oldest_code
-- migrations refuses the database.
CREATE TABLE IF NOT EXISTS ratelimit_schema (
    version     INTEGER NOT NULL PRIMARY KEY,
    oldest_code INTEGER NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

INSERT IGNORE INTO ratelimit_settings (id) VALUES (1);
INSERT IGNORE INTO ratelimit_sequences (name, latest) VALUES ('history', 0), ('generation', 0);
INSERT IGNORE INTO ratelimit_schema (version, oldest_code) VALUES (1, 1);
