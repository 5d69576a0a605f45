-- Denials, meters, seats, extras, overage, credits and activity. It only adds,
-- so the code of schema 1 can still use the tables.
--
-- SQLite cannot add a column only if it is missing, so a statement that is
-- repeated fails with "duplicate column name" and changes nothing. Carry on
-- with the next one, as gormstore and the sqlite3 shell do.

ALTER TABLE ratelimit_tiers ADD COLUMN deny BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE ratelimit_policies ADD COLUMN deny BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE ratelimit_policies ADD COLUMN allow_denied BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE ratelimit_policies ADD COLUMN denied_tiers TEXT;

ALTER TABLE ratelimit_limits ADD COLUMN hidden BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE ratelimit_override_limits ADD COLUMN hidden BOOLEAN NOT NULL DEFAULT FALSE;

-- Seats, overage, scheduled changes and extras. "extras" is a JSON list.
ALTER TABLE ratelimit_limits ADD COLUMN per_seat BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE ratelimit_limits ADD COLUMN max_overage BIGINT;

ALTER TABLE ratelimit_override_limits ADD COLUMN per_seat BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE ratelimit_override_limits ADD COLUMN max_overage BIGINT;

ALTER TABLE ratelimit_overrides ADD COLUMN seats BIGINT;
ALTER TABLE ratelimit_overrides ADD COLUMN next_at_us BIGINT;
ALTER TABLE ratelimit_overrides ADD COLUMN next_tier TEXT;
ALTER TABLE ratelimit_overrides ADD COLUMN next_seats BIGINT;
ALTER TABLE ratelimit_overrides ADD COLUMN extras TEXT;

-- The highest sequence that a patch to each override has carried. It outlives the override.
CREATE TABLE IF NOT EXISTS ratelimit_override_sequences (
    subject      TEXT NOT NULL,
    account      TEXT NOT NULL,
    is_temporary SMALLINT NOT NULL,
    highest      BIGINT NOT NULL,
    PRIMARY KEY (subject, account, is_temporary)
);

ALTER TABLE ratelimit_usage ADD COLUMN tier TEXT NOT NULL DEFAULT '';
ALTER TABLE ratelimit_usage ADD COLUMN from_credits BIGINT NOT NULL DEFAULT 0;
ALTER TABLE ratelimit_usage ADD COLUMN overage BIGINT NOT NULL DEFAULT 0;
ALTER TABLE ratelimit_usage ADD COLUMN excess BIGINT NOT NULL DEFAULT 0;
ALTER TABLE ratelimit_usage ADD COLUMN published BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE ratelimit_usage ADD COLUMN restarted_us BIGINT NOT NULL DEFAULT 0;
ALTER TABLE ratelimit_usage ADD COLUMN amount_us BIGINT NOT NULL DEFAULT 0;
ALTER TABLE ratelimit_usage ADD COLUMN cut_short BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE ratelimit_usage ADD COLUMN anchored_by TEXT NOT NULL DEFAULT '';
CREATE INDEX IF NOT EXISTS ratelimit_usage_members ON ratelimit_usage (anchored_by, end_us) WHERE anchored_by <> '';

-- Prepaid credits, kept for ever. A barred ID has no limit and no amount.
CREATE TABLE IF NOT EXISTS ratelimit_credits (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    subject        TEXT NOT NULL DEFAULT '',
    account        TEXT NOT NULL DEFAULT '',
    credit_id      TEXT NOT NULL,
    limit_name     TEXT NOT NULL,
    amount         BIGINT NOT NULL,
    spent          BIGINT NOT NULL DEFAULT 0,
    expires_us     BIGINT NOT NULL DEFAULT 9223372036854775807,
    note           TEXT,
    added_us       BIGINT NOT NULL DEFAULT 0,
    voided_us      BIGINT NOT NULL DEFAULT 0,
    added_edition  BIGINT NOT NULL DEFAULT 0,
    voided_edition BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT ratelimit_credits_key UNIQUE (subject, account, credit_id)
);
CREATE INDEX IF NOT EXISTS ratelimit_credits_limit ON ratelimit_credits (limit_name, expires_us);

-- When each customer's credits or published usage of one limit last changed.
CREATE TABLE IF NOT EXISTS ratelimit_balances (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    subject    TEXT NOT NULL DEFAULT '',
    account    TEXT NOT NULL DEFAULT '',
    limit_name TEXT NOT NULL,
    edition    BIGINT NOT NULL DEFAULT 0,
    version    BIGINT NOT NULL,
    CONSTRAINT ratelimit_balances_key UNIQUE (subject, account, limit_name)
);
CREATE INDEX IF NOT EXISTS ratelimit_balances_version ON ratelimit_balances (version, id);
CREATE INDEX IF NOT EXISTS ratelimit_balances_edition ON ratelimit_balances (edition);

-- Each customer's latest restart of their periods.
CREATE TABLE IF NOT EXISTS ratelimit_restarts (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    subject      TEXT NOT NULL DEFAULT '',
    account      TEXT NOT NULL DEFAULT '',
    restarted_us BIGINT NOT NULL,
    anchor_us    BIGINT NOT NULL,
    version      BIGINT NOT NULL,
    CONSTRAINT ratelimit_restarts_key UNIQUE (subject, account)
);
CREATE INDEX IF NOT EXISTS ratelimit_restarts_version ON ratelimit_restarts (version);

INSERT OR IGNORE INTO ratelimit_sequences (name, latest) VALUES ('balance', 0), ('balance_writes', 0);

-- The last request of each subject in each account. The store computes the ids of
-- this table and the next five.
CREATE TABLE IF NOT EXISTS ratelimit_callers (
    id           TEXT NOT NULL PRIMARY KEY,
    subject      TEXT NOT NULL,
    account      TEXT NOT NULL,
    address      TEXT NOT NULL,
    claimed_tier TEXT NOT NULL,
    tier         TEXT NOT NULL,
    last_us      BIGINT NOT NULL,
    search_text  TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_callers_subject ON ratelimit_callers (subject);
CREATE INDEX IF NOT EXISTS ratelimit_callers_account ON ratelimit_callers (account);
CREATE INDEX IF NOT EXISTS ratelimit_callers_address ON ratelimit_callers (address);
CREATE INDEX IF NOT EXISTS ratelimit_callers_search ON ratelimit_callers (last_us, search_text, id);
CREATE INDEX IF NOT EXISTS ratelimit_callers_tier ON ratelimit_callers (tier, claimed_tier, last_us);

-- The requests of one caller that one limit turned away in one minute.
CREATE TABLE IF NOT EXISTS ratelimit_refusals (
    id             TEXT NOT NULL PRIMARY KEY,
    kind           TEXT NOT NULL,
    caller_group   TEXT NOT NULL,
    subject        TEXT NOT NULL,
    account        TEXT NOT NULL,
    address        TEXT NOT NULL,
    limit_name     TEXT NOT NULL,
    requests       BIGINT NOT NULL,
    since_us       BIGINT NOT NULL,
    last_us        BIGINT NOT NULL,
    until_us       BIGINT NOT NULL,
    claimed_tier   TEXT NOT NULL,
    tier           TEXT NOT NULL,
    counter        TEXT NOT NULL,
    need           BIGINT NOT NULL,
    meter          TEXT NOT NULL,
    used           BIGINT NOT NULL,
    amount         BIGINT NOT NULL,
    retry_after_us BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_refusals_subject ON ratelimit_refusals (subject, id);
CREATE INDEX IF NOT EXISTS ratelimit_refusals_account ON ratelimit_refusals (account, id);
CREATE INDEX IF NOT EXISTS ratelimit_refusals_address ON ratelimit_refusals (address, id);
CREATE INDEX IF NOT EXISTS ratelimit_refusals_last ON ratelimit_refusals (last_us);

-- The same, added up for as long as they keep coming.
CREATE TABLE IF NOT EXISTS ratelimit_streaks (
    id             TEXT NOT NULL PRIMARY KEY,
    kind           TEXT NOT NULL,
    caller_group   TEXT NOT NULL,
    subject        TEXT NOT NULL,
    account        TEXT NOT NULL,
    address        TEXT NOT NULL,
    limit_name     TEXT NOT NULL,
    requests       BIGINT NOT NULL,
    since_us       BIGINT NOT NULL,
    last_us        BIGINT NOT NULL,
    until_us       BIGINT NOT NULL,
    claimed_tier   TEXT NOT NULL,
    tier           TEXT NOT NULL,
    counter        TEXT NOT NULL,
    need           BIGINT NOT NULL,
    meter          TEXT NOT NULL,
    used           BIGINT NOT NULL,
    amount         BIGINT NOT NULL,
    retry_after_us BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_streaks_subject ON ratelimit_streaks (subject);
CREATE INDEX IF NOT EXISTS ratelimit_streaks_account ON ratelimit_streaks (account);
CREATE INDEX IF NOT EXISTS ratelimit_streaks_address ON ratelimit_streaks (address);
CREATE INDEX IF NOT EXISTS ratelimit_streaks_last ON ratelimit_streaks (last_us);
CREATE INDEX IF NOT EXISTS ratelimit_streaks_running ON ratelimit_streaks (kind, caller_group, until_us, requests, id);

-- Each tier's requests in one minute, or in sixty.
CREATE TABLE IF NOT EXISTS ratelimit_traffic (
    id       TEXT NOT NULL PRIMARY KEY,
    start_us BIGINT NOT NULL,
    minutes  BIGINT NOT NULL,
    tier     TEXT NOT NULL,
    allowed  BIGINT NOT NULL,
    refused  BIGINT NOT NULL,
    denied   BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_traffic_start ON ratelimit_traffic (start_us);

-- Each tier's last request under each policy.
CREATE TABLE IF NOT EXISTS ratelimit_policy_use (
    id      TEXT NOT NULL PRIMARY KEY,
    policy  TEXT NOT NULL,
    tier    TEXT NOT NULL,
    last_us BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_policy_use_last ON ratelimit_policy_use (last_us);

-- When a customer's activity was erased. The id is a hash of their name.
CREATE TABLE IF NOT EXISTS ratelimit_erasures (
    id        TEXT NOT NULL PRIMARY KEY,
    erased_us BIGINT NOT NULL
);
CREATE INDEX IF NOT EXISTS ratelimit_erasures_time ON ratelimit_erasures (erased_us);

INSERT OR IGNORE INTO ratelimit_sequences (name, latest) VALUES ('activity', 0);

INSERT OR IGNORE INTO ratelimit_schema (version, oldest_code) VALUES (2, 1);
