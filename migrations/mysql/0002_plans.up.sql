-- Denials, meters, seats, extras, overage, credits and activity. It only adds,
-- so the code of schema 1 can still use the tables.
--
-- MySQL has no ADD COLUMN IF NOT EXISTS. So that the file can be repeated, each
-- table gets one ALTER, which runs only if its first new column is missing.

SET @ratelimit_alter = IF(EXISTS(SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'ratelimit_tiers' AND column_name = 'deny'), 'DO 0',
    'ALTER TABLE ratelimit_tiers
        ADD COLUMN deny BOOLEAN NOT NULL DEFAULT FALSE');
PREPARE ratelimit_alter FROM @ratelimit_alter;
EXECUTE ratelimit_alter;

SET @ratelimit_alter = IF(EXISTS(SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'ratelimit_policies' AND column_name = 'deny'), 'DO 0',
    'ALTER TABLE ratelimit_policies
        ADD COLUMN deny BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN allow_denied BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN denied_tiers TEXT');
PREPARE ratelimit_alter FROM @ratelimit_alter;
EXECUTE ratelimit_alter;

SET @ratelimit_alter = IF(EXISTS(SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'ratelimit_limits' AND column_name = 'hidden'), 'DO 0',
    'ALTER TABLE ratelimit_limits
        ADD COLUMN hidden BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN per_seat BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN max_overage BIGINT,
        MODIFY COLUMN unit VARCHAR(128)');
PREPARE ratelimit_alter FROM @ratelimit_alter;
EXECUTE ratelimit_alter;

SET @ratelimit_alter = IF(EXISTS(SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'ratelimit_override_limits' AND column_name = 'hidden'), 'DO 0',
    'ALTER TABLE ratelimit_override_limits
        ADD COLUMN hidden BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN per_seat BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN max_overage BIGINT,
        MODIFY COLUMN unit VARCHAR(128)');
PREPARE ratelimit_alter FROM @ratelimit_alter;
EXECUTE ratelimit_alter;

-- Seats, scheduled changes and extras. "extras" is a JSON list.
SET @ratelimit_alter = IF(EXISTS(SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'ratelimit_overrides' AND column_name = 'seats'), 'DO 0',
    'ALTER TABLE ratelimit_overrides
        ADD COLUMN seats BIGINT,
        ADD COLUMN next_at_us BIGINT,
        ADD COLUMN next_tier VARCHAR(64),
        ADD COLUMN next_seats BIGINT,
        ADD COLUMN extras TEXT');
PREPARE ratelimit_alter FROM @ratelimit_alter;
EXECUTE ratelimit_alter;

-- The highest sequence that a patch to each override has carried. It outlives the override.
CREATE TABLE IF NOT EXISTS ratelimit_override_sequences (
    subject      VARBINARY(1400) NOT NULL,
    account      VARBINARY(1400) NOT NULL,
    is_temporary SMALLINT NOT NULL,
    highest      BIGINT NOT NULL,
    PRIMARY KEY (subject, account, is_temporary)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

SET @ratelimit_alter = IF(EXISTS(SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'ratelimit_usage' AND column_name = 'tier'), 'DO 0',
    'ALTER TABLE ratelimit_usage
        ADD COLUMN tier VARCHAR(64) NOT NULL DEFAULT '''',
        ADD COLUMN from_credits BIGINT NOT NULL DEFAULT 0,
        ADD COLUMN overage BIGINT NOT NULL DEFAULT 0,
        ADD COLUMN excess BIGINT NOT NULL DEFAULT 0,
        ADD COLUMN published BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN restarted_us BIGINT NOT NULL DEFAULT 0,
        ADD COLUMN amount_us BIGINT NOT NULL DEFAULT 0,
        ADD COLUMN cut_short BOOLEAN NOT NULL DEFAULT FALSE,
        ADD COLUMN anchored_by VARBINARY(1400) NOT NULL DEFAULT '''',
        ADD INDEX ratelimit_usage_members (anchored_by, end_us)');
PREPARE ratelimit_alter FROM @ratelimit_alter;
EXECUTE ratelimit_alter;

-- Prepaid credits, kept for ever. A barred ID has no limit and no amount.
CREATE TABLE IF NOT EXISTS ratelimit_credits (
    id             BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    subject        VARBINARY(1400) NOT NULL DEFAULT '',
    account        VARBINARY(1400) NOT NULL DEFAULT '',
    credit_id      VARBINARY(255) NOT NULL,
    limit_name     VARCHAR(129) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    amount         BIGINT NOT NULL,
    spent          BIGINT NOT NULL DEFAULT 0,
    expires_us     BIGINT NOT NULL DEFAULT 9223372036854775807,
    note           TEXT,
    added_us       BIGINT NOT NULL DEFAULT 0,
    voided_us      BIGINT NOT NULL DEFAULT 0,
    added_edition  BIGINT NOT NULL DEFAULT 0,
    voided_edition BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT ratelimit_credits_key UNIQUE (subject, account, credit_id),
    INDEX ratelimit_credits_limit (limit_name, expires_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- When each customer's credits or published usage of one limit last changed.
CREATE TABLE IF NOT EXISTS ratelimit_balances (
    id         BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    subject    VARBINARY(1400) NOT NULL DEFAULT '',
    account    VARBINARY(1400) NOT NULL DEFAULT '',
    limit_name VARCHAR(129) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    edition    BIGINT NOT NULL DEFAULT 0,
    version    BIGINT NOT NULL,
    CONSTRAINT ratelimit_balances_key UNIQUE (subject, account, limit_name),
    INDEX ratelimit_balances_version (version, id),
    INDEX ratelimit_balances_edition (edition)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- Each customer's latest restart of their periods.
CREATE TABLE IF NOT EXISTS ratelimit_restarts (
    id           BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    subject      VARBINARY(1400) NOT NULL DEFAULT '',
    account      VARBINARY(1400) NOT NULL DEFAULT '',
    restarted_us BIGINT NOT NULL,
    anchor_us    BIGINT NOT NULL,
    version      BIGINT NOT NULL,
    CONSTRAINT ratelimit_restarts_key UNIQUE (subject, account),
    INDEX ratelimit_restarts_version (version)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

INSERT IGNORE INTO ratelimit_sequences (name, latest) VALUES ('balance', 0), ('balance_writes', 0);

-- The last request of each subject in each account. The store computes the ids of
-- this table and the next five.
CREATE TABLE IF NOT EXISTS ratelimit_callers (
    id           VARBINARY(48) NOT NULL PRIMARY KEY,
    subject      VARBINARY(1400) NOT NULL,
    account      VARBINARY(1400) NOT NULL,
    address      VARBINARY(200) NOT NULL,
    claimed_tier VARBINARY(400) NOT NULL,
    tier         VARBINARY(64) NOT NULL,
    last_us      BIGINT NOT NULL,
    search_text  VARBINARY(2000) NOT NULL,
    INDEX ratelimit_callers_subject (subject),
    INDEX ratelimit_callers_account (account),
    INDEX ratelimit_callers_address (address),
    INDEX ratelimit_callers_search (last_us, search_text, id),
    INDEX ratelimit_callers_tier (tier, claimed_tier, last_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- The requests of one caller that one limit turned away in one minute.
CREATE TABLE IF NOT EXISTS ratelimit_refusals (
    id             VARBINARY(48) NOT NULL PRIMARY KEY,
    kind           VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    caller_group   VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    subject        VARBINARY(1400) NOT NULL,
    account        VARBINARY(1400) NOT NULL,
    address        VARBINARY(200) NOT NULL,
    limit_name     VARBINARY(129) NOT NULL,
    requests       BIGINT NOT NULL,
    since_us       BIGINT NOT NULL,
    last_us        BIGINT NOT NULL,
    until_us       BIGINT NOT NULL,
    claimed_tier   VARBINARY(400) NOT NULL,
    tier           VARBINARY(64) NOT NULL,
    counter        VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    need           BIGINT NOT NULL,
    meter          VARBINARY(64) NOT NULL,
    used           BIGINT NOT NULL,
    amount         BIGINT NOT NULL,
    retry_after_us BIGINT NOT NULL,
    INDEX ratelimit_refusals_subject (subject, id),
    INDEX ratelimit_refusals_account (account, id),
    INDEX ratelimit_refusals_address (address, id),
    INDEX ratelimit_refusals_last (last_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- The same, added up for as long as they keep coming.
CREATE TABLE IF NOT EXISTS ratelimit_streaks (
    id             VARBINARY(48) NOT NULL PRIMARY KEY,
    kind           VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    caller_group   VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    subject        VARBINARY(1400) NOT NULL,
    account        VARBINARY(1400) NOT NULL,
    address        VARBINARY(200) NOT NULL,
    limit_name     VARBINARY(129) NOT NULL,
    requests       BIGINT NOT NULL,
    since_us       BIGINT NOT NULL,
    last_us        BIGINT NOT NULL,
    until_us       BIGINT NOT NULL,
    claimed_tier   VARBINARY(400) NOT NULL,
    tier           VARBINARY(64) NOT NULL,
    counter        VARCHAR(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    need           BIGINT NOT NULL,
    meter          VARBINARY(64) NOT NULL,
    used           BIGINT NOT NULL,
    amount         BIGINT NOT NULL,
    retry_after_us BIGINT NOT NULL,
    INDEX ratelimit_streaks_subject (subject),
    INDEX ratelimit_streaks_account (account),
    INDEX ratelimit_streaks_address (address),
    INDEX ratelimit_streaks_last (last_us),
    INDEX ratelimit_streaks_running (kind, caller_group, until_us, requests, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- Each tier's requests in one minute, or in sixty.
CREATE TABLE IF NOT EXISTS ratelimit_traffic (
    id       VARBINARY(48) NOT NULL PRIMARY KEY,
    start_us BIGINT NOT NULL,
    minutes  BIGINT NOT NULL,
    tier     VARBINARY(64) NOT NULL,
    allowed  BIGINT NOT NULL,
    refused  BIGINT NOT NULL,
    denied   BIGINT NOT NULL,
    INDEX ratelimit_traffic_start (start_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- Each tier's last request under each policy.
CREATE TABLE IF NOT EXISTS ratelimit_policy_use (
    id      VARBINARY(48) NOT NULL PRIMARY KEY,
    policy  VARBINARY(129) NOT NULL,
    tier    VARBINARY(64) NOT NULL,
    last_us BIGINT NOT NULL,
    INDEX ratelimit_policy_use_last (last_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- When a customer's activity was erased. The id is a hash of their name.
CREATE TABLE IF NOT EXISTS ratelimit_erasures (
    id        VARBINARY(48) NOT NULL PRIMARY KEY,
    erased_us BIGINT NOT NULL,
    INDEX ratelimit_erasures_time (erased_us)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

INSERT IGNORE INTO ratelimit_sequences (name, latest) VALUES ('activity', 0);

DEALLOCATE PREPARE ratelimit_alter;
INSERT IGNORE INTO ratelimit_schema (version, oldest_code) VALUES (2, 1);
