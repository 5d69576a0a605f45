PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE ratelimit_settings (
    id           INTEGER NOT NULL PRIMARY KEY DEFAULT 1 CHECK (id = 1),
    default_tier TEXT NOT NULL DEFAULT ''
);
INSERT INTO ratelimit_settings VALUES(1,'free');
CREATE TABLE ratelimit_tiers (
    name      TEXT NOT NULL PRIMARY KEY,
    tier_rank INTEGER NOT NULL DEFAULT 0,
    unlimited BOOLEAN NOT NULL DEFAULT FALSE
);
INSERT INTO ratelimit_tiers VALUES('anonymous',-1,0);
INSERT INTO ratelimit_tiers VALUES('gold',2,0);
INSERT INTO ratelimit_tiers VALUES('staff',9,1);
INSERT INTO ratelimit_tiers VALUES('free',0,0);
CREATE TABLE ratelimit_policies (
    name            TEXT NOT NULL PRIMARY KEY,
    skip_limits     TEXT,
    unlimited_tiers TEXT
);
INSERT INTO ratelimit_policies VALUES('billing','monthly,aim',NULL);
INSERT INTO ratelimit_policies VALUES('search',NULL,'staff');
CREATE TABLE ratelimit_limits (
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
INSERT INTO ratelimit_limits VALUES('anonymous','','burst','fixed_window',0,NULL,'1s500ms',NULL,NULL,NULL,'ip+agent',NULL,NULL,0,NULL,NULL,NULL,1);
INSERT INTO ratelimit_limits VALUES('gold','','monthly','quota',1000000000000,NULL,NULL,NULL,'month',NULL,'account',NULL,NULL,0,NULL,NULL,NULL,1);
INSERT INTO ratelimit_limits VALUES('gold','','running','concurrency',5,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,3,'newest_first','1m30s',2);
INSERT INTO ratelimit_limits VALUES('','search','logins','sliding_window',3,NULL,'1d',NULL,NULL,NULL,'key:user',NULL,NULL,0,NULL,NULL,NULL,1);
INSERT INTO ratelimit_limits VALUES('','search','daily','quota',20,NULL,NULL,NULL,'day','Asia/Tehran',NULL,NULL,NULL,0,NULL,NULL,NULL,2);
INSERT INTO ratelimit_limits VALUES('gold','search','wide','sliding_window',50000,NULL,'1m',6,NULL,NULL,'all',NULL,NULL,0,NULL,NULL,NULL,1);
INSERT INTO ratelimit_limits VALUES('gold','search','daily','quota',200,NULL,NULL,NULL,'day',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,2);
INSERT INTO ratelimit_limits VALUES('free','','monthly','quota',2000,NULL,NULL,NULL,'month',NULL,'account','requests','5xx,404',0,NULL,NULL,NULL,1);
INSERT INTO ratelimit_limits VALUES('free','','burst','token_bucket',10,10,'1s',NULL,NULL,NULL,'caller','cost',NULL,0,NULL,NULL,NULL,2);
INSERT INTO ratelimit_limits VALUES('free','','aim','quota',500,NULL,NULL,NULL,'week','UTC',NULL,NULL,NULL,1,NULL,NULL,NULL,3);
CREATE TABLE ratelimit_overrides (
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
INSERT INTO ratelimit_overrides VALUES(1,'','acme','gold',1769850000000001,NULL,'it''s "paid" \ 日本 🎉');
INSERT INTO ratelimit_overrides VALUES(3,'acme','','staff',NULL,NULL,'');
INSERT INTO ratelimit_overrides VALUES(4,'base64:bnVsAP8=','','gold',NULL,NULL,'');
INSERT INTO ratelimit_overrides VALUES(5,'','acme','',NULL,4071513600000000,'');
CREATE TABLE ratelimit_override_limits (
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
INSERT INTO ratelimit_override_limits VALUES(5,'search.daily','quota',900,NULL,NULL,NULL,'day',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1);
INSERT INTO ratelimit_override_limits VALUES(5,'burst','token_bucket',500,NULL,'1s',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,2);
CREATE TABLE ratelimit_history (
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
INSERT INTO ratelimit_history VALUES(1,1798177625170650,'','tier','anonymous','','',0,NULL,'{"rank":"-1","limits":[{"algorithm":"fixed_window","by":"ip+agent","limit":"0","name":"burst","window":"1s500ms"}]}',NULL);
INSERT INTO ratelimit_history VALUES(2,1798177625170650,'','tier','free','','',0,NULL,'{"limits":[{"algorithm":"quota","by":"account","limit":"1000","name":"monthly","period":"month","refund":"5xx,404","unit":"requests"},{"algorithm":"token_bucket","by":"caller","limit":"10","name":"burst","refill":"10","unit":"cost","window":"1s"},{"algorithm":"quota","limit":"500","name":"aim","period":"week","shadow":"true","timezone":"UTC"}]}',NULL);
INSERT INTO ratelimit_history VALUES(3,1798177625170650,'','tier','gold','','',0,NULL,'{"rank":"2","limits":[{"algorithm":"quota","by":"account","limit":"1000000000000","name":"monthly","period":"month"},{"algorithm":"concurrency","limit":"5","name":"running","queue.max_wait":"1m30s","queue.order":"newest_first","queue.size":"3"}]}',NULL);
INSERT INTO ratelimit_history VALUES(4,1798177625170650,'','tier','staff','','',0,NULL,'{"rank":"9","unlimited":"true"}',NULL);
INSERT INTO ratelimit_history VALUES(5,1798177625170650,'','policy','billing','','',0,NULL,'{"skip":"monthly,aim"}',NULL);
INSERT INTO ratelimit_history VALUES(6,1798177625170650,'','policy','blank','','',0,NULL,'{}',NULL);
INSERT INTO ratelimit_history VALUES(7,1798177625170650,'','policy','search','','',0,NULL,'{"unlimited_tiers":"staff","limits":[{"algorithm":"sliding_window","by":"key:user","limit":"3","name":"logins","window":"1d"},{"algorithm":"quota","limit":"20","name":"daily","period":"day","timezone":"Asia/Tehran"},{"algorithm":"sliding_window","by":"all","limit":"50000","name":"wide","segments":"6","tier":"gold","window":"1m"},{"algorithm":"quota","limit":"200","name":"daily","period":"day","tier":"gold"}]}',NULL);
INSERT INTO ratelimit_history VALUES(8,1798177625170650,'','default_tier','','','',0,NULL,'{"tier":"free"}',NULL);
INSERT INTO ratelimit_history VALUES(9,1798177625170650,'','override','','','acme',0,NULL,'{"tier":"gold","anchor_us":"1769850000000001","note":"it''s \"paid\" \\ 日本 🎉"}',NULL);
INSERT INTO ratelimit_history VALUES(10,1798177625170650,'','override','','','acme',1,NULL,'{"expires_us":"4071513600000000","limits":[{"algorithm":"quota","limit":"900","name":"search.daily","period":"day"},{"algorithm":"token_bucket","limit":"500","name":"burst","window":"1s"}]}',NULL);
INSERT INTO ratelimit_history VALUES(11,1798177625170650,'','override','','acme','',0,NULL,'{"tier":"staff"}',NULL);
INSERT INTO ratelimit_history VALUES(12,1798177625175335,'support','tier','free','','',0,'{"limits":[{"algorithm":"quota","by":"account","limit":"1000","name":"monthly","period":"month","refund":"5xx,404","unit":"requests"},{"algorithm":"token_bucket","by":"caller","limit":"10","name":"burst","refill":"10","unit":"cost","window":"1s"},{"algorithm":"quota","limit":"500","name":"aim","period":"week","shadow":"true","timezone":"UTC"}]}','{"limits":[{"algorithm":"quota","by":"account","limit":"2000","name":"monthly","period":"month","refund":"5xx,404","unit":"requests"},{"algorithm":"token_bucket","by":"caller","limit":"10","name":"burst","refill":"10","unit":"cost","window":"1s"},{"algorithm":"quota","limit":"500","name":"aim","period":"week","shadow":"true","timezone":"UTC"}]}',NULL);
INSERT INTO ratelimit_history VALUES(13,1798177625177684,'support','policy','blank','','',0,'{}',NULL,NULL);
INSERT INTO ratelimit_history VALUES(14,1798177625179361,'support','override','','base64:bnVsAP8=','',0,NULL,'{"tier":"gold"}',NULL);
INSERT INTO ratelimit_history VALUES(15,1798177625180911,'support','override','','','acme',1,'{"expires_us":"4071513600000000","limits":[{"algorithm":"quota","limit":"900","name":"search.daily","period":"day"},{"algorithm":"token_bucket","limit":"500","name":"burst","window":"1s"}]}',NULL,NULL);
INSERT INTO ratelimit_history VALUES(16,1798177625182693,'support','override','','','acme',1,NULL,'{"expires_us":"4071513600000000","limits":[{"algorithm":"quota","limit":"900","name":"search.daily","period":"day"},{"algorithm":"token_bucket","limit":"500","name":"burst","window":"1s"}]}',15);
INSERT INTO ratelimit_history VALUES(17,1798177625186480,'support','usage','','alice','',0,'{"used":[{"limit":"monthly","units":40}]}','{"used":[{"limit":"monthly","units":0}]}',NULL);
CREATE TABLE ratelimit_usage (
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
INSERT INTO ratelimit_usage VALUES(1,'','acme','','monthly','month','account',4039372800000000,4042051200000000,999999999999,1000000000000,0);
INSERT INTO ratelimit_usage VALUES(2,'base64:bnVsAP8=','','search','daily','day','caller',4042051200000000,4042137600000000,7,20,1);
INSERT INTO ratelimit_usage VALUES(3,'alice','','','monthly','month','caller',4042051200000000,4044470400000000,0,1000,0);
CREATE TABLE ratelimit_writers (
    writer     TEXT NOT NULL PRIMARY KEY,
    last_batch BIGINT NOT NULL,
    seen_us    BIGINT NOT NULL
);
INSERT INTO ratelimit_writers VALUES('0123456789abcdef0123456789abcdef',1,4042051200000000);
CREATE TABLE ratelimit_resets (
    generation INTEGER NOT NULL PRIMARY KEY,
    subject    TEXT NOT NULL,
    account    TEXT NOT NULL,
    reset_us   BIGINT NOT NULL
);
INSERT INTO ratelimit_resets VALUES(1,'alice','',1798177625186502);
CREATE TABLE ratelimit_sequences (
    name   TEXT NOT NULL PRIMARY KEY,
    latest BIGINT NOT NULL
);
INSERT INTO ratelimit_sequences VALUES('history',17);
INSERT INTO ratelimit_sequences VALUES('generation',1);
CREATE TABLE ratelimit_schema (
    version     INTEGER NOT NULL PRIMARY KEY,
    oldest_code INTEGER NOT NULL
);
INSERT INTO ratelimit_schema VALUES(1,1);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('ratelimit_overrides',5);
INSERT INTO sqlite_sequence VALUES('ratelimit_usage',3);
CREATE INDEX ratelimit_history_customer ON ratelimit_history (subject, account, id);
CREATE INDEX ratelimit_history_item ON ratelimit_history (kind, name, id);
CREATE INDEX ratelimit_history_changed ON ratelimit_history (changed_us);
CREATE INDEX ratelimit_usage_end ON ratelimit_usage (end_us, id);
CREATE INDEX ratelimit_resets_time ON ratelimit_resets (reset_us);
COMMIT;
