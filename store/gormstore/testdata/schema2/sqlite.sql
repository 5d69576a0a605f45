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
, deny BOOLEAN NOT NULL DEFAULT FALSE);
INSERT INTO ratelimit_tiers VALUES('anonymous',0,0,0);
INSERT INTO ratelimit_tiers VALUES('free',0,0,0);
INSERT INTO ratelimit_tiers VALUES('gold',2,0,0);
INSERT INTO ratelimit_tiers VALUES('staff',9,1,0);
INSERT INTO ratelimit_tiers VALUES('suspended',10,0,1);
CREATE TABLE ratelimit_policies (
    name            TEXT NOT NULL PRIMARY KEY,
    skip_limits     TEXT,
    unlimited_tiers TEXT
, deny BOOLEAN NOT NULL DEFAULT FALSE, allow_denied BOOLEAN NOT NULL DEFAULT FALSE, denied_tiers TEXT);
INSERT INTO ratelimit_policies VALUES('billing','monthly',NULL,0,1,NULL);
INSERT INTO ratelimit_policies VALUES('model',NULL,NULL,1,0,NULL);
INSERT INTO ratelimit_policies VALUES('search',NULL,'staff',0,0,'anonymous');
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
    sort_order     INTEGER NOT NULL DEFAULT 100, hidden BOOLEAN NOT NULL DEFAULT FALSE, per_seat BOOLEAN NOT NULL DEFAULT FALSE, max_overage BIGINT,
    PRIMARY KEY (tier, policy, name)
);
INSERT INTO ratelimit_limits VALUES('anonymous','','burst','fixed_window',1,NULL,'1h',NULL,NULL,NULL,'ip',NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL);
INSERT INTO ratelimit_limits VALUES('free','','monthly','quota',100,NULL,NULL,NULL,'month',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL);
INSERT INTO ratelimit_limits VALUES('free','','trial','fixed_window',50,NULL,'1h',NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,2,0,0,NULL);
INSERT INTO ratelimit_limits VALUES('gold','','monthly','quota',100,NULL,NULL,NULL,'month',NULL,'account',NULL,NULL,0,NULL,NULL,NULL,1,0,1,50);
INSERT INTO ratelimit_limits VALUES('gold','','personal','quota',5000,NULL,NULL,NULL,'month',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,2,0,0,NULL);
INSERT INTO ratelimit_limits VALUES('gold','','pool','concurrency',200,NULL,NULL,NULL,NULL,NULL,'all',NULL,NULL,0,NULL,NULL,NULL,3,1,0,NULL);
INSERT INTO ratelimit_limits VALUES('gold','model','tokens','quota',1000,NULL,NULL,NULL,'day',NULL,NULL,'meter:output_tokens',NULL,0,NULL,NULL,NULL,1,0,0,NULL);
INSERT INTO ratelimit_limits VALUES('','search','tries','fixed_window',1,NULL,'1h',NULL,NULL,NULL,'ip',NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL);
CREATE TABLE ratelimit_overrides (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    subject      TEXT NOT NULL DEFAULT '',
    account      TEXT NOT NULL DEFAULT '',
    tier         TEXT NOT NULL DEFAULT '',
    anchor_us    BIGINT,
    expires_us   BIGINT,
    note         TEXT NOT NULL DEFAULT '',
    is_temporary SMALLINT GENERATED ALWAYS AS (CASE WHEN expires_us IS NULL THEN 0 ELSE 1 END) STORED, seats BIGINT, next_at_us BIGINT, next_tier TEXT, next_seats BIGINT, extras TEXT,
    CONSTRAINT ratelimit_overrides_customer UNIQUE (subject, account, is_temporary)
);
INSERT INTO ratelimit_overrides VALUES(1,'','hooli','gold',NULL,NULL,'it''s "paid" \ 日本 🎉',4,4012965000000000,'free',1,'[{"name":"monthly","add":1500,"max_overage":0},{"name":"model.tokens","add":10}]');
INSERT INTO ratelimit_overrides VALUES(2,'','initech','gold',4008214800000000,NULL,'',2,4010893200000000,NULL,1,'[{"name":"monthly","add":10,"max_overage":30}]');
INSERT INTO ratelimit_overrides VALUES(3,'','initech','',NULL,4009262400000000,'',NULL,NULL,NULL,NULL,'[{"name":"monthly","add":5}]');
INSERT INTO ratelimit_overrides VALUES(4,'','globex','gold',4008657663000000,NULL,'',NULL,NULL,NULL,NULL,NULL);
INSERT INTO ratelimit_overrides VALUES(5,'','late','suspended',NULL,NULL,'',NULL,NULL,NULL,NULL,NULL);
INSERT INTO ratelimit_overrides VALUES(8,'sam','','',4008214800000000,NULL,'',NULL,NULL,NULL,NULL,NULL);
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
    sort_order     INTEGER NOT NULL DEFAULT 100, hidden BOOLEAN NOT NULL DEFAULT FALSE, per_seat BOOLEAN NOT NULL DEFAULT FALSE, max_overage BIGINT,
    PRIMARY KEY (override_id, name),
    FOREIGN KEY (override_id) REFERENCES ratelimit_overrides (id) ON DELETE CASCADE
);
INSERT INTO ratelimit_override_limits VALUES(1,'images','quota',20,NULL,NULL,NULL,'day',NULL,'account','meter:images',NULL,0,NULL,NULL,NULL,1,1,1,5);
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
INSERT INTO ratelimit_history VALUES(1,4008657600000000,'','tier','anonymous','','',0,NULL,'{"limits":[{"algorithm":"fixed_window","by":"ip","limit":"1","name":"burst","window":"1h"}]}',NULL);
INSERT INTO ratelimit_history VALUES(2,4008657600000000,'','tier','free','','',0,NULL,'{"limits":[{"algorithm":"quota","limit":"100","name":"monthly","period":"month"},{"algorithm":"fixed_window","limit":"50","name":"trial","shadow":"true","window":"1h"}]}',NULL);
INSERT INTO ratelimit_history VALUES(3,4008657600000000,'','tier','gold','','',0,NULL,'{"rank":"2","limits":[{"algorithm":"quota","by":"account","limit":"100","max_overage":"50","name":"monthly","per_seat":"true","period":"month"},{"algorithm":"quota","limit":"5000","name":"personal","period":"month"},{"algorithm":"concurrency","by":"all","hidden":"true","limit":"200","name":"pool"}]}',NULL);
INSERT INTO ratelimit_history VALUES(4,4008657600000000,'','tier','staff','','',0,NULL,'{"rank":"9","unlimited":"true"}',NULL);
INSERT INTO ratelimit_history VALUES(5,4008657600000000,'','tier','suspended','','',0,NULL,'{"rank":"10","deny":"true"}',NULL);
INSERT INTO ratelimit_history VALUES(6,4008657600000000,'','policy','billing','','',0,NULL,'{"skip":"monthly","allow_denied":"true"}',NULL);
INSERT INTO ratelimit_history VALUES(7,4008657600000000,'','policy','model','','',0,NULL,'{"deny":"true","limits":[{"algorithm":"quota","limit":"1000","name":"tokens","period":"day","tier":"gold","unit":"meter:output_tokens"}]}',NULL);
INSERT INTO ratelimit_history VALUES(8,4008657600000000,'','policy','search','','',0,NULL,'{"unlimited_tiers":"staff","denied_tiers":"anonymous","limits":[{"algorithm":"fixed_window","by":"ip","limit":"1","name":"tries","window":"1h"}]}',NULL);
INSERT INTO ratelimit_history VALUES(9,4008657600000000,'','default_tier','','','',0,NULL,'{"tier":"free"}',NULL);
INSERT INTO ratelimit_history VALUES(10,4008657600000000,'','override','','','hooli',0,NULL,'{"tier":"gold","note":"it''s \"paid\" \\ 日本 🎉","seats":"4","next_at_us":"4012965000000000","next_tier":"free","next_seats":"1","extras":"[{\"name\":\"monthly\",\"add\":1500,\"max_overage\":0},{\"name\":\"model.tokens\",\"add\":10}]","limits":[{"algorithm":"quota","by":"account","hidden":"true","limit":"20","max_overage":"5","name":"images","per_seat":"true","period":"day","unit":"meter:images"}]}',NULL);
INSERT INTO ratelimit_history VALUES(11,4008657600000001,'billing','override','','','initech',0,NULL,'{"tier":"gold","anchor_us":"4008214800000000","seats":"2","next_at_us":"4010893200000000","next_seats":"1","extras":"[{\"name\":\"monthly\",\"add\":10,\"max_overage\":30}]"}',NULL);
INSERT INTO ratelimit_history VALUES(12,4008657600000002,'billing','override','','','initech',1,NULL,'{"expires_us":"4009262400000000","extras":"[{\"name\":\"monthly\",\"add\":5}]"}',NULL);
INSERT INTO ratelimit_history VALUES(13,4008657600000003,'billing','credit','spent','','initech',0,NULL,'{"credit":{"id":"spent","limit":"monthly","amount":20}}',NULL);
INSERT INTO ratelimit_history VALUES(14,4008657600000004,'billing','credit','expired','base64:cHJlAHBhaWT/','',0,NULL,'{"credit":{"id":"expired","limit":"monthly","amount":9,"expires_us":"4008657601000000"}}',NULL);
INSERT INTO ratelimit_history VALUES(15,4008657600000005,'billing','credit','voided','base64:cHJlAHBhaWT/','',0,NULL,'{"credit":{"id":"voided","limit":"monthly","amount":15,"expires_us":"4008744000000000"}}',NULL);
INSERT INTO ratelimit_history VALUES(16,4008657600000006,'billing','credit','live é','base64:cHJlAHBhaWT/','',0,NULL,'{"credit":{"id":"live é","limit":"monthly","amount":999999999000,"expires_us":"4016433600000001","note":"it''s \\ 🎉"}}',NULL);
INSERT INTO ratelimit_history VALUES(17,4008657600000007,'billing','credit','barred','base64:cHJlAHBhaWT/','',0,'{"credit":{"id":"barred"}}',NULL,NULL);
INSERT INTO ratelimit_history VALUES(18,4008657600000008,'billing','override','','','globex',0,NULL,'{"tier":"gold"}',NULL);
INSERT INTO ratelimit_history VALUES(19,4008657600000009,'billing','override','','','late',0,NULL,'{"tier":"suspended"}',NULL);
INSERT INTO ratelimit_history VALUES(20,4008657600000010,'billing','override','','','cancelled',0,NULL,'{"tier":"gold"}',NULL);
INSERT INTO ratelimit_history VALUES(21,4008657600000011,'billing','override','','','cancelled',0,'{"tier":"gold"}',NULL,NULL);
INSERT INTO ratelimit_history VALUES(22,4008657603000000,'billing','credit','voided','base64:cHJlAHBhaWT/','',0,'{"credit":{"id":"voided","limit":"monthly","amount":15,"spent":4,"expires_us":"4008744000000000"}}',NULL,NULL);
INSERT INTO ratelimit_history VALUES(23,4008657603000001,'billing','usage','','','globex',0,'{"used":[{"limit":"monthly","units":40}]}','{"restarted_anchor_us":"4008657663000000"}',NULL);
INSERT INTO ratelimit_history VALUES(24,4008657603000001,'billing','override','','','globex',0,'{"tier":"gold"}','{"tier":"gold","anchor_us":"4008657663000000"}',NULL);
INSERT INTO ratelimit_history VALUES(25,4008657603000002,'billing','usage','','sam','',0,'{}','{"restarted_anchor_us":"4008214800000000"}',NULL);
INSERT INTO ratelimit_history VALUES(26,4008657603000002,'billing','override','','sam','',0,NULL,'{"anchor_us":"4008214800000000"}',NULL);
INSERT INTO ratelimit_history VALUES(27,4008657603000003,'billing','usage','','rita','',0,'{"used":[{"limit":"monthly","units":30}]}','{"used":[{"limit":"monthly","units":0}]}',NULL);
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
    shadow   BOOLEAN NOT NULL DEFAULT FALSE, tier TEXT NOT NULL DEFAULT '', from_credits BIGINT NOT NULL DEFAULT 0, overage BIGINT NOT NULL DEFAULT 0, excess BIGINT NOT NULL DEFAULT 0, published BOOLEAN NOT NULL DEFAULT FALSE, restarted_us BIGINT NOT NULL DEFAULT 0, amount_us BIGINT NOT NULL DEFAULT 0, cut_short BOOLEAN NOT NULL DEFAULT FALSE, anchored_by TEXT NOT NULL DEFAULT '',
    CONSTRAINT ratelimit_usage_period UNIQUE (subject, account, end_us, policy, name, period, count_by)
);
INSERT INTO ratelimit_usage VALUES(1,'ian','','','personal','month','caller',4008214800000000,4010893200000000,300,5000,0,'gold',0,0,0,0,0,4008657602000000,0,'initech');
INSERT INTO ratelimit_usage VALUES(2,'base64:cHJlAHBhaWT/','','','monthly','month','caller',4007836800000000,4010515200000000,110,100,0,'free',10,0,0,1,0,4008657602000000,0,'');
INSERT INTO ratelimit_usage VALUES(3,'','initech','','monthly','month','account',4008214800000000,4010893200000000,300,215,0,'gold',20,30,35,1,0,4008657602000000,0,'');
INSERT INTO ratelimit_usage VALUES(4,'gus','','','personal','month','caller',4007836800000000,4008657603000001,40,5000,0,'gold',0,0,0,0,0,4008657602000000,1,'globex');
INSERT INTO ratelimit_usage VALUES(5,'erased','','','monthly','month','caller',4007836800000000,4010515200000000,2,100,0,'free',0,0,0,0,0,4008657602000000,0,'');
INSERT INTO ratelimit_usage VALUES(6,'rita','','','monthly','month','caller',4007836800000000,4010515200000000,1,100,0,'free',0,0,0,0,0,4008657602000000,0,'');
INSERT INTO ratelimit_usage VALUES(7,'','globex','','monthly','month','account',4007836800000000,4008657603000001,40,100,0,'gold',0,0,0,0,0,4008657602000000,1,'');
INSERT INTO ratelimit_usage VALUES(8,'gus','','','personal','month','caller',4008657603000001,4011336063000000,3,5000,0,'gold',0,0,0,0,4008657603000001,4008657604000000,0,'globex');
INSERT INTO ratelimit_usage VALUES(9,'gus','','model','tokens','day','caller',4008614400000000,4008700800000000,700,1000,0,'gold',0,0,0,0,0,4008657604000000,0,'');
INSERT INTO ratelimit_usage VALUES(10,'','globex','','monthly','month','account',4008657603000001,4011336063000000,3,100,0,'gold',0,0,0,0,4008657603000001,4008657604000000,0,'');
CREATE TABLE ratelimit_writers (
    writer     TEXT NOT NULL PRIMARY KEY,
    last_batch BIGINT NOT NULL,
    seen_us    BIGINT NOT NULL
);
INSERT INTO ratelimit_writers VALUES('w2YL3BAPCZO6VPJYPXGFRT3ZYBN',3,4008657604000000);
INSERT INTO ratelimit_writers VALUES('w3XKOZXA2Y5GR52F6BALHEUSRNU',2,4008657604000000);
CREATE TABLE ratelimit_resets (
    generation INTEGER NOT NULL PRIMARY KEY,
    subject    TEXT NOT NULL,
    account    TEXT NOT NULL,
    reset_us   BIGINT NOT NULL
);
INSERT INTO ratelimit_resets VALUES(4008657603000003,'rita','',4008657603000000);
CREATE TABLE ratelimit_sequences (
    name   TEXT NOT NULL PRIMARY KEY,
    latest BIGINT NOT NULL
);
INSERT INTO ratelimit_sequences VALUES('history',27);
INSERT INTO ratelimit_sequences VALUES('generation',4008657603000003);
INSERT INTO ratelimit_sequences VALUES('balance',4008657604000000);
INSERT INTO ratelimit_sequences VALUES('balance_writes',10);
INSERT INTO ratelimit_sequences VALUES('activity',0);
CREATE TABLE ratelimit_schema (
    version     INTEGER NOT NULL PRIMARY KEY,
    oldest_code INTEGER NOT NULL
);
INSERT INTO ratelimit_schema VALUES(1,1);
INSERT INTO ratelimit_schema VALUES(2,1);
CREATE TABLE ratelimit_override_sequences (
    subject      TEXT NOT NULL,
    account      TEXT NOT NULL,
    is_temporary SMALLINT NOT NULL,
    highest      BIGINT NOT NULL,
    PRIMARY KEY (subject, account, is_temporary)
);
INSERT INTO ratelimit_override_sequences VALUES('','initech',0,7);
INSERT INTO ratelimit_override_sequences VALUES('','initech',1,3);
INSERT INTO ratelimit_override_sequences VALUES('','cancelled',0,9007199254740992);
INSERT INTO ratelimit_override_sequences VALUES('sam','',0,0);
CREATE TABLE ratelimit_credits (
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
INSERT INTO ratelimit_credits VALUES(1,'','initech','spent','monthly',20,20,9223372036854775807,NULL,4008657600000003,0,4008657600000000,0);
INSERT INTO ratelimit_credits VALUES(2,'base64:cHJlAHBhaWT/','','expired','monthly',9,0,4008657601000000,NULL,4008657600000004,0,4008657600000001,0);
INSERT INTO ratelimit_credits VALUES(3,'base64:cHJlAHBhaWT/','','voided','monthly',15,4,4008744000000000,NULL,4008657600000005,4008657603000000,4008657600000002,4008657603000000);
INSERT INTO ratelimit_credits VALUES(4,'base64:cHJlAHBhaWT/','','live é','monthly',999999999000,6,4016433600000001,'it''s \ 🎉',4008657600000006,0,4008657600000003,0);
INSERT INTO ratelimit_credits VALUES(5,'base64:cHJlAHBhaWT/','','barred','',0,0,9223372036854775807,NULL,4008657600000007,4008657600000007,0,0);
CREATE TABLE ratelimit_balances (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    subject    TEXT NOT NULL DEFAULT '',
    account    TEXT NOT NULL DEFAULT '',
    limit_name TEXT NOT NULL,
    edition    BIGINT NOT NULL DEFAULT 0,
    version    BIGINT NOT NULL,
    CONSTRAINT ratelimit_balances_key UNIQUE (subject, account, limit_name)
);
INSERT INTO ratelimit_balances VALUES(1,'','initech','monthly',4008657600000000,4008657602000000);
INSERT INTO ratelimit_balances VALUES(2,'base64:cHJlAHBhaWT/','','monthly',4008657603000000,4008657604000000);
CREATE TABLE ratelimit_restarts (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    subject      TEXT NOT NULL DEFAULT '',
    account      TEXT NOT NULL DEFAULT '',
    restarted_us BIGINT NOT NULL,
    anchor_us    BIGINT NOT NULL,
    version      BIGINT NOT NULL,
    CONSTRAINT ratelimit_restarts_key UNIQUE (subject, account)
);
INSERT INTO ratelimit_restarts VALUES(1,'','globex',4008657603000001,4008657663000000,4008657603000001);
INSERT INTO ratelimit_restarts VALUES(2,'sam','',4008657603000002,4008214800000000,4008657603000002);
CREATE TABLE ratelimit_callers (
    id           TEXT NOT NULL PRIMARY KEY,
    subject      TEXT NOT NULL,
    account      TEXT NOT NULL,
    address      TEXT NOT NULL,
    claimed_tier TEXT NOT NULL,
    tier         TEXT NOT NULL,
    last_us      BIGINT NOT NULL,
    search_text  TEXT NOT NULL
);
INSERT INTO ratelimit_callers VALUES('333c8a07d697eceabefcdcc7e0a7aa73','ian','initech','','free','gold',4008657602000000,replace('ian\ninitech\n','\n',char(10)));
INSERT INTO ratelimit_callers VALUES('464e29dcf3ab1b2493e905de5bdcd709','base64:cHJlAHBhaWT/','','','','free',4008657604000000,replace('pre�paid�\n\n','\n',char(10)));
INSERT INTO ratelimit_callers VALUES('8f2e8618c70f0149549ba20c2963ccaf','rita','','192.0.2.1','','free',4008657604000000,replace('rita\n\n192.0.2.1','\n',char(10)));
INSERT INTO ratelimit_callers VALUES('a4af26cd04d34ecc4d7bb021cf97ce5e','gus','globex','','','gold',4008657604000000,replace('gus\nglobex\n','\n',char(10)));
INSERT INTO ratelimit_callers VALUES('df37eafdef402bc8cd8fa06c70f4f3cf','lena','late','','','suspended',4008657604000000,replace('lena\nlate\n','\n',char(10)));
CREATE TABLE ratelimit_refusals (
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
INSERT INTO ratelimit_refusals VALUES('03fb745070c1e7ac2821d7c7b7b3a49d79df76cd','refused','customer','ian','initech','','monthly',1,4008657602000000,4008657602000000,4008661202000000,'free','gold','account',1,'',300,265,2235598000000);
INSERT INTO ratelimit_refusals VALUES('03fb7450ec3f3b746aec503b4c06ad79ec3550c1','shadow','customer','base64:cHJlAHBhaWT/','','','trial',1,4008657602000000,4008657602000000,4008744002000000,'','free','subject',104,'',0,50,0);
INSERT INTO ratelimit_refusals VALUES('03fb7450b3a7e4aab742d3996a6211e41fe841d2','refused','address','','','203.0.113.9','burst',1,4008657604000000,4008657604000000,4008661204000000,'','anonymous','address',1,'',1,1,3600000000);
INSERT INTO ratelimit_refusals VALUES('03fb7450c516ddcd3e5a8232e0034c09fecc8781','refused','customer','gus','globex','','model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'','gold','subject',700,'output_tokens',700,1000,43196000000);
INSERT INTO ratelimit_refusals VALUES('03fb7450d3e27b80c8dd694a20e1e24c48c7e150','denied','customer','lena','late','','',1,4008657604000000,4008657604000000,4008661204000000,'','suspended','',0,'',0,0,0);
INSERT INTO ratelimit_refusals VALUES('03fb7450f10348724f56071732a9b1b2d8faa317','refused','customer','rita','','192.0.2.1','search.tries',1,4008657604000000,4008657604000000,4008661204000000,'','free','address',1,'',1,1,3600000000);
CREATE TABLE ratelimit_streaks (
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
INSERT INTO ratelimit_streaks VALUES('23e34fd1d495169bd03038b3b3ea873a','refused','all','','','','monthly',1,4008657602000000,4008657602000000,4008661202000000,'','gold','account',1,'',300,265,2235598000000);
INSERT INTO ratelimit_streaks VALUES('70c1e7ac2821d7c7b7b3a49d79df76cd','refused','customer','ian','initech','','monthly',1,4008657602000000,4008657602000000,4008661202000000,'free','gold','account',1,'',300,265,2235598000000);
INSERT INTO ratelimit_streaks VALUES('88594d1583ed79a28f0a349025940078','shadow','all','','','','trial',1,4008657602000000,4008657602000000,4008744002000000,'','free','subject',104,'',0,50,0);
INSERT INTO ratelimit_streaks VALUES('ec3f3b746aec503b4c06ad79ec3550c1','shadow','customer','base64:cHJlAHBhaWT/','','','trial',1,4008657602000000,4008657602000000,4008744002000000,'','free','subject',104,'',0,50,0);
INSERT INTO ratelimit_streaks VALUES('325c2ddf7e2ee1e85a83713235ef248d','refused','all','','','','search.tries',1,4008657604000000,4008657604000000,4008661204000000,'','free','address',1,'',1,1,3600000000);
INSERT INTO ratelimit_streaks VALUES('44cd8bd333940ea64059a94cf6dd53b1','denied','all','','','','',1,4008657604000000,4008657604000000,4008661204000000,'','suspended','',0,'',0,0,0);
INSERT INTO ratelimit_streaks VALUES('b3a7e4aab742d3996a6211e41fe841d2','refused','address','','','203.0.113.9','burst',1,4008657604000000,4008657604000000,4008661204000000,'','anonymous','address',1,'',1,1,3600000000);
INSERT INTO ratelimit_streaks VALUES('b8b7b20ee649a7707ad3356eaa274623','refused','all','','','','burst',1,4008657604000000,4008657604000000,4008661204000000,'','anonymous','address',1,'',1,1,3600000000);
INSERT INTO ratelimit_streaks VALUES('c516ddcd3e5a8232e0034c09fecc8781','refused','customer','gus','globex','','model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'','gold','subject',700,'output_tokens',700,1000,43196000000);
INSERT INTO ratelimit_streaks VALUES('ce6139daa26d8cb2eb8c798b430d8576','refused','all','','','','model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'','gold','subject',700,'output_tokens',700,1000,43196000000);
INSERT INTO ratelimit_streaks VALUES('d3e27b80c8dd694a20e1e24c48c7e150','denied','customer','lena','late','','',1,4008657604000000,4008657604000000,4008661204000000,'','suspended','',0,'',0,0,0);
INSERT INTO ratelimit_streaks VALUES('f10348724f56071732a9b1b2d8faa317','refused','customer','rita','','192.0.2.1','search.tries',1,4008657604000000,4008657604000000,4008661204000000,'','free','address',1,'',1,1,3600000000);
CREATE TABLE ratelimit_traffic (
    id       TEXT NOT NULL PRIMARY KEY,
    start_us BIGINT NOT NULL,
    minutes  BIGINT NOT NULL,
    tier     TEXT NOT NULL,
    allowed  BIGINT NOT NULL,
    refused  BIGINT NOT NULL,
    denied   BIGINT NOT NULL
);
INSERT INTO ratelimit_traffic VALUES('h03fb745098e446527dfcceabfcef4e2adef092a3',4008657600000000,60,'free',5,1,0);
INSERT INTO ratelimit_traffic VALUES('h03fb74509f5734d4bb9191252301943672667cad',4008657600000000,60,'gold',3,2,0);
INSERT INTO ratelimit_traffic VALUES('m03fb745098e446527dfcceabfcef4e2adef092a3',4008657600000000,1,'free',5,1,0);
INSERT INTO ratelimit_traffic VALUES('m03fb74509f5734d4bb9191252301943672667cad',4008657600000000,1,'gold',3,2,0);
INSERT INTO ratelimit_traffic VALUES('h03fb7450872bee3a85152d588c8f8dc8381f501c',4008657600000000,60,'anonymous',1,1,0);
INSERT INTO ratelimit_traffic VALUES('h03fb7450c2ea4714c9600988763c65dcfa1d29bf',4008657600000000,60,'suspended',0,0,1);
INSERT INTO ratelimit_traffic VALUES('m03fb7450872bee3a85152d588c8f8dc8381f501c',4008657600000000,1,'anonymous',1,1,0);
INSERT INTO ratelimit_traffic VALUES('m03fb7450c2ea4714c9600988763c65dcfa1d29bf',4008657600000000,1,'suspended',0,0,1);
CREATE TABLE ratelimit_policy_use (
    id      TEXT NOT NULL PRIMARY KEY,
    policy  TEXT NOT NULL,
    tier    TEXT NOT NULL,
    last_us BIGINT NOT NULL
);
INSERT INTO ratelimit_policy_use VALUES('492afad54e99ca569bfc41cd7ea3b40c','','gold',4008657602000000);
INSERT INTO ratelimit_policy_use VALUES('c2951bd7f0da557edccd5351c036284c','','free',4008657604000000);
INSERT INTO ratelimit_policy_use VALUES('41167cfe8b233cb6ef1eaf6de005541e','','anonymous',4008657604000000);
INSERT INTO ratelimit_policy_use VALUES('71266867715f4da7345ed1aa93bd6520','search','free',4008657604000000);
INSERT INTO ratelimit_policy_use VALUES('82a9c9a6b0fa37ca71bdb2d8c124c385','','suspended',4008657604000000);
INSERT INTO ratelimit_policy_use VALUES('9594ecb4a35bda74680f8a1857a05dac','model','gold',4008657604000000);
CREATE TABLE ratelimit_erasures (
    id        TEXT NOT NULL PRIMARY KEY,
    erased_us BIGINT NOT NULL
);
INSERT INTO ratelimit_erasures VALUES('66b536e8c6a6d9df4007425a82777cdd',4008657603000000);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('ratelimit_overrides',8);
INSERT INTO sqlite_sequence VALUES('ratelimit_balances',8);
INSERT INTO sqlite_sequence VALUES('ratelimit_credits',5);
INSERT INTO sqlite_sequence VALUES('ratelimit_usage',10);
INSERT INTO sqlite_sequence VALUES('ratelimit_restarts',2);
CREATE INDEX ratelimit_history_customer ON ratelimit_history (subject, account, id);
CREATE INDEX ratelimit_history_item ON ratelimit_history (kind, name, id);
CREATE INDEX ratelimit_history_changed ON ratelimit_history (changed_us);
CREATE INDEX ratelimit_usage_end ON ratelimit_usage (end_us, id);
CREATE INDEX ratelimit_resets_time ON ratelimit_resets (reset_us);
CREATE INDEX ratelimit_usage_members ON ratelimit_usage (anchored_by, end_us) WHERE anchored_by <> '';
CREATE INDEX ratelimit_credits_limit ON ratelimit_credits (limit_name, expires_us);
CREATE INDEX ratelimit_balances_version ON ratelimit_balances (version, id);
CREATE INDEX ratelimit_balances_edition ON ratelimit_balances (edition);
CREATE INDEX ratelimit_restarts_version ON ratelimit_restarts (version);
CREATE INDEX ratelimit_callers_subject ON ratelimit_callers (subject);
CREATE INDEX ratelimit_callers_account ON ratelimit_callers (account);
CREATE INDEX ratelimit_callers_address ON ratelimit_callers (address);
CREATE INDEX ratelimit_callers_search ON ratelimit_callers (last_us, search_text, id);
CREATE INDEX ratelimit_callers_tier ON ratelimit_callers (tier, claimed_tier, last_us);
CREATE INDEX ratelimit_refusals_subject ON ratelimit_refusals (subject, id);
CREATE INDEX ratelimit_refusals_account ON ratelimit_refusals (account, id);
CREATE INDEX ratelimit_refusals_address ON ratelimit_refusals (address, id);
CREATE INDEX ratelimit_refusals_last ON ratelimit_refusals (last_us);
CREATE INDEX ratelimit_streaks_subject ON ratelimit_streaks (subject);
CREATE INDEX ratelimit_streaks_account ON ratelimit_streaks (account);
CREATE INDEX ratelimit_streaks_address ON ratelimit_streaks (address);
CREATE INDEX ratelimit_streaks_last ON ratelimit_streaks (last_us);
CREATE INDEX ratelimit_streaks_running ON ratelimit_streaks (kind, caller_group, until_us, requests, id);
CREATE INDEX ratelimit_traffic_start ON ratelimit_traffic (start_us);
CREATE INDEX ratelimit_policy_use_last ON ratelimit_policy_use (last_us);
CREATE INDEX ratelimit_erasures_time ON ratelimit_erasures (erased_us);
COMMIT;
