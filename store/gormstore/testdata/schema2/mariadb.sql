/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!40101 SET NAMES utf8mb4 */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_balances` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `limit_name` varchar(129) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `edition` bigint(20) NOT NULL DEFAULT 0,
  `version` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_balances_key` (`subject`,`account`,`limit_name`),
  KEY `ratelimit_balances_version` (`version`,`id`),
  KEY `ratelimit_balances_edition` (`edition`)
) ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_balances` VALUES
(1,'','initech','monthly',4008657600000000,4008657602000000),
(2,'base64:cHJlAHBhaWT/','','monthly',4008657603000000,4008657604000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_callers` (
  `id` varbinary(48) NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `address` varbinary(200) NOT NULL,
  `claimed_tier` varbinary(400) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `last_us` bigint(20) NOT NULL,
  `search_text` varbinary(2000) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_callers_subject` (`subject`),
  KEY `ratelimit_callers_account` (`account`),
  KEY `ratelimit_callers_address` (`address`),
  KEY `ratelimit_callers_search` (`last_us`,`search_text`,`id`),
  KEY `ratelimit_callers_tier` (`tier`,`claimed_tier`,`last_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_callers` VALUES
('333c8a07d697eceabefcdcc7e0a7aa73','ian','initech','','free','gold',4008657602000000,'ian\ninitech\n'),
('464e29dcf3ab1b2493e905de5bdcd709','base64:cHJlAHBhaWT/','','','','free',4008657604000000,'pre�paid�\n\n'),
('8f2e8618c70f0149549ba20c2963ccaf','rita','','192.0.2.1','','free',4008657604000000,'rita\n\n192.0.2.1'),
('a4af26cd04d34ecc4d7bb021cf97ce5e','gus','globex','','','gold',4008657604000000,'gus\nglobex\n'),
('df37eafdef402bc8cd8fa06c70f4f3cf','lena','late','','','suspended',4008657604000000,'lena\nlate\n');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_credits` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `credit_id` varbinary(255) NOT NULL,
  `limit_name` varchar(129) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `amount` bigint(20) NOT NULL,
  `spent` bigint(20) NOT NULL DEFAULT 0,
  `expires_us` bigint(20) NOT NULL DEFAULT 9223372036854775807,
  `note` text DEFAULT NULL,
  `added_us` bigint(20) NOT NULL DEFAULT 0,
  `voided_us` bigint(20) NOT NULL DEFAULT 0,
  `added_edition` bigint(20) NOT NULL DEFAULT 0,
  `voided_edition` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_credits_key` (`subject`,`account`,`credit_id`),
  KEY `ratelimit_credits_limit` (`limit_name`,`expires_us`)
) ENGINE=InnoDB AUTO_INCREMENT=6 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_credits` VALUES
(1,'','initech','spent','monthly',20,20,9223372036854775807,NULL,4008657600000003,0,4008657600000000,0),
(2,'base64:cHJlAHBhaWT/','','expired','monthly',9,0,4008657601000000,NULL,4008657600000004,0,4008657600000001,0),
(3,'base64:cHJlAHBhaWT/','','voided','monthly',15,4,4008744000000000,NULL,4008657600000005,4008657603000000,4008657600000002,4008657603000000),
(4,'base64:cHJlAHBhaWT/','','live é','monthly',999999999000,6,4016433600000001,'it\'s \\ 🎉',4008657600000006,0,4008657600000003,0),
(5,'base64:cHJlAHBhaWT/','','barred','',0,0,9223372036854775807,NULL,4008657600000007,4008657600000007,0,0);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_erasures` (
  `id` varbinary(48) NOT NULL,
  `erased_us` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_erasures_time` (`erased_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_erasures` VALUES
('66b536e8c6a6d9df4007425a82777cdd',4008657603000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_history` (
  `id` bigint(20) NOT NULL,
  `changed_us` bigint(20) NOT NULL,
  `actor` varchar(255) NOT NULL,
  `kind` varchar(16) NOT NULL,
  `name` varchar(64) NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `is_temporary` smallint(6) NOT NULL,
  `before_json` mediumtext DEFAULT NULL,
  `after_json` mediumtext DEFAULT NULL,
  `undoes` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_history_customer` (`subject`,`account`,`id`),
  KEY `ratelimit_history_item` (`kind`,`name`,`id`),
  KEY `ratelimit_history_changed` (`changed_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_history` VALUES
(1,4008657600000000,'','tier','anonymous','','',0,NULL,'{\"limits\":[{\"algorithm\":\"fixed_window\",\"by\":\"ip\",\"limit\":\"1\",\"name\":\"burst\",\"window\":\"1h\"}]}',NULL),
(2,4008657600000000,'','tier','free','','',0,NULL,'{\"limits\":[{\"algorithm\":\"quota\",\"limit\":\"100\",\"name\":\"monthly\",\"period\":\"month\"},{\"algorithm\":\"fixed_window\",\"limit\":\"50\",\"name\":\"trial\",\"shadow\":\"true\",\"window\":\"1h\"}]}',NULL),
(3,4008657600000000,'','tier','gold','','',0,NULL,'{\"rank\":\"2\",\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"limit\":\"100\",\"max_overage\":\"50\",\"name\":\"monthly\",\"per_seat\":\"true\",\"period\":\"month\"},{\"algorithm\":\"quota\",\"limit\":\"5000\",\"name\":\"personal\",\"period\":\"month\"},{\"algorithm\":\"concurrency\",\"by\":\"all\",\"hidden\":\"true\",\"limit\":\"200\",\"name\":\"pool\"}]}',NULL),
(4,4008657600000000,'','tier','staff','','',0,NULL,'{\"rank\":\"9\",\"unlimited\":\"true\"}',NULL),
(5,4008657600000000,'','tier','suspended','','',0,NULL,'{\"rank\":\"10\",\"deny\":\"true\"}',NULL),
(6,4008657600000000,'','policy','billing','','',0,NULL,'{\"skip\":\"monthly\",\"allow_denied\":\"true\"}',NULL),
(7,4008657600000000,'','policy','model','','',0,NULL,'{\"deny\":\"true\",\"limits\":[{\"algorithm\":\"quota\",\"limit\":\"1000\",\"name\":\"tokens\",\"period\":\"day\",\"tier\":\"gold\",\"unit\":\"meter:output_tokens\"}]}',NULL),
(8,4008657600000000,'','policy','search','','',0,NULL,'{\"unlimited_tiers\":\"staff\",\"denied_tiers\":\"anonymous\",\"limits\":[{\"algorithm\":\"fixed_window\",\"by\":\"ip\",\"limit\":\"1\",\"name\":\"tries\",\"window\":\"1h\"}]}',NULL),
(9,4008657600000000,'','default_tier','','','',0,NULL,'{\"tier\":\"free\"}',NULL),
(10,4008657600000000,'','override','','','hooli',0,NULL,'{\"tier\":\"gold\",\"note\":\"it\'s \\\"paid\\\" \\\\ 日本 🎉\",\"seats\":\"4\",\"next_at_us\":\"4012965000000000\",\"next_tier\":\"free\",\"next_seats\":\"1\",\"extras\":\"[{\\\"name\\\":\\\"monthly\\\",\\\"add\\\":1500,\\\"max_overage\\\":0},{\\\"name\\\":\\\"model.tokens\\\",\\\"add\\\":10}]\",\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"hidden\":\"true\",\"limit\":\"20\",\"max_overage\":\"5\",\"name\":\"images\",\"per_seat\":\"true\",\"period\":\"day\",\"unit\":\"meter:images\"}]}',NULL),
(11,4008657600000001,'billing','override','','','initech',0,NULL,'{\"tier\":\"gold\",\"anchor_us\":\"4008214800000000\",\"seats\":\"2\",\"next_at_us\":\"4010893200000000\",\"next_seats\":\"1\",\"extras\":\"[{\\\"name\\\":\\\"monthly\\\",\\\"add\\\":10,\\\"max_overage\\\":30}]\"}',NULL),
(12,4008657600000002,'billing','override','','','initech',1,NULL,'{\"expires_us\":\"4009262400000000\",\"extras\":\"[{\\\"name\\\":\\\"monthly\\\",\\\"add\\\":5}]\"}',NULL),
(13,4008657600000003,'billing','credit','spent','','initech',0,NULL,'{\"credit\":{\"id\":\"spent\",\"limit\":\"monthly\",\"amount\":20}}',NULL),
(14,4008657600000004,'billing','credit','expired','base64:cHJlAHBhaWT/','',0,NULL,'{\"credit\":{\"id\":\"expired\",\"limit\":\"monthly\",\"amount\":9,\"expires_us\":\"4008657601000000\"}}',NULL),
(15,4008657600000005,'billing','credit','voided','base64:cHJlAHBhaWT/','',0,NULL,'{\"credit\":{\"id\":\"voided\",\"limit\":\"monthly\",\"amount\":15,\"expires_us\":\"4008744000000000\"}}',NULL),
(16,4008657600000006,'billing','credit','live é','base64:cHJlAHBhaWT/','',0,NULL,'{\"credit\":{\"id\":\"live é\",\"limit\":\"monthly\",\"amount\":999999999000,\"expires_us\":\"4016433600000001\",\"note\":\"it\'s \\\\ 🎉\"}}',NULL),
(17,4008657600000007,'billing','credit','barred','base64:cHJlAHBhaWT/','',0,'{\"credit\":{\"id\":\"barred\"}}',NULL,NULL),
(18,4008657600000008,'billing','override','','','globex',0,NULL,'{\"tier\":\"gold\"}',NULL),
(19,4008657600000009,'billing','override','','','late',0,NULL,'{\"tier\":\"suspended\"}',NULL),
(20,4008657600000010,'billing','override','','','cancelled',0,NULL,'{\"tier\":\"gold\"}',NULL),
(21,4008657600000011,'billing','override','','','cancelled',0,'{\"tier\":\"gold\"}',NULL,NULL),
(22,4008657603000000,'billing','credit','voided','base64:cHJlAHBhaWT/','',0,'{\"credit\":{\"id\":\"voided\",\"limit\":\"monthly\",\"amount\":15,\"spent\":4,\"expires_us\":\"4008744000000000\"}}',NULL,NULL),
(23,4008657603000001,'billing','usage','','','globex',0,'{\"used\":[{\"limit\":\"monthly\",\"units\":40}]}','{\"restarted_anchor_us\":\"4008657663000000\"}',NULL),
(24,4008657603000001,'billing','override','','','globex',0,'{\"tier\":\"gold\"}','{\"tier\":\"gold\",\"anchor_us\":\"4008657663000000\"}',NULL),
(25,4008657603000002,'billing','usage','','sam','',0,'{}','{\"restarted_anchor_us\":\"4008214800000000\"}',NULL),
(26,4008657603000002,'billing','override','','sam','',0,NULL,'{\"anchor_us\":\"4008214800000000\"}',NULL),
(27,4008657603000003,'billing','usage','','rita','',0,'{\"used\":[{\"limit\":\"monthly\",\"units\":30}]}','{\"used\":[{\"limit\":\"monthly\",\"units\":0}]}',NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_limits` (
  `tier` varchar(64) NOT NULL DEFAULT '',
  `policy` varchar(64) NOT NULL DEFAULT '',
  `name` varchar(64) NOT NULL,
  `algorithm` varchar(32) NOT NULL,
  `amount` bigint(20) NOT NULL,
  `refill` bigint(20) DEFAULT NULL,
  `window_size` varchar(64) DEFAULT NULL,
  `segments` int(11) DEFAULT NULL,
  `period` varchar(16) DEFAULT NULL,
  `timezone` varchar(128) DEFAULT NULL,
  `count_by` varchar(128) DEFAULT NULL,
  `unit` varchar(128) DEFAULT NULL,
  `refund` text DEFAULT NULL,
  `shadow` tinyint(1) NOT NULL DEFAULT 0,
  `queue_size` int(11) DEFAULT NULL,
  `queue_order` varchar(32) DEFAULT NULL,
  `queue_max_wait` varchar(64) DEFAULT NULL,
  `sort_order` int(11) NOT NULL DEFAULT 100,
  `hidden` tinyint(1) NOT NULL DEFAULT 0,
  `per_seat` tinyint(1) NOT NULL DEFAULT 0,
  `max_overage` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`tier`,`policy`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_limits` VALUES
('','search','tries','fixed_window',1,NULL,'1h',NULL,NULL,NULL,'ip',NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL),
('anonymous','','burst','fixed_window',1,NULL,'1h',NULL,NULL,NULL,'ip',NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL),
('free','','monthly','quota',100,NULL,NULL,NULL,'month',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL),
('free','','trial','fixed_window',50,NULL,'1h',NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,2,0,0,NULL),
('gold','','monthly','quota',100,NULL,NULL,NULL,'month',NULL,'account',NULL,NULL,0,NULL,NULL,NULL,1,0,1,50),
('gold','','personal','quota',5000,NULL,NULL,NULL,'month',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,2,0,0,NULL),
('gold','','pool','concurrency',200,NULL,NULL,NULL,NULL,NULL,'all',NULL,NULL,0,NULL,NULL,NULL,3,1,0,NULL),
('gold','model','tokens','quota',1000,NULL,NULL,NULL,'day',NULL,NULL,'meter:output_tokens',NULL,0,NULL,NULL,NULL,1,0,0,NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_override_limits` (
  `override_id` bigint(20) NOT NULL,
  `name` varchar(129) NOT NULL,
  `algorithm` varchar(32) NOT NULL,
  `amount` bigint(20) NOT NULL,
  `refill` bigint(20) DEFAULT NULL,
  `window_size` varchar(64) DEFAULT NULL,
  `segments` int(11) DEFAULT NULL,
  `period` varchar(16) DEFAULT NULL,
  `timezone` varchar(128) DEFAULT NULL,
  `count_by` varchar(128) DEFAULT NULL,
  `unit` varchar(128) DEFAULT NULL,
  `refund` text DEFAULT NULL,
  `shadow` tinyint(1) NOT NULL DEFAULT 0,
  `queue_size` int(11) DEFAULT NULL,
  `queue_order` varchar(32) DEFAULT NULL,
  `queue_max_wait` varchar(64) DEFAULT NULL,
  `sort_order` int(11) NOT NULL DEFAULT 100,
  `hidden` tinyint(1) NOT NULL DEFAULT 0,
  `per_seat` tinyint(1) NOT NULL DEFAULT 0,
  `max_overage` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`override_id`,`name`),
  CONSTRAINT `ratelimit_override_limits_ibfk_1` FOREIGN KEY (`override_id`) REFERENCES `ratelimit_overrides` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_override_limits` VALUES
(1,'images','quota',20,NULL,NULL,NULL,'day',NULL,'account','meter:images',NULL,0,NULL,NULL,NULL,1,1,1,5);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_override_sequences` (
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `is_temporary` smallint(6) NOT NULL,
  `highest` bigint(20) NOT NULL,
  PRIMARY KEY (`subject`,`account`,`is_temporary`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_override_sequences` VALUES
('','cancelled',0,9007199254740992),
('','initech',0,7),
('','initech',1,3),
('sam','',0,0);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_overrides` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `tier` varchar(64) NOT NULL DEFAULT '',
  `anchor_us` bigint(20) DEFAULT NULL,
  `expires_us` bigint(20) DEFAULT NULL,
  `note` varchar(4096) NOT NULL DEFAULT '',
  `is_temporary` smallint(6) GENERATED ALWAYS AS (case when `expires_us` is null then 0 else 1 end) STORED,
  `seats` bigint(20) DEFAULT NULL,
  `next_at_us` bigint(20) DEFAULT NULL,
  `next_tier` varchar(64) DEFAULT NULL,
  `next_seats` bigint(20) DEFAULT NULL,
  `extras` text DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_overrides_customer` (`subject`,`account`,`is_temporary`)
) ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_overrides` VALUES
(1,'','hooli','gold',NULL,NULL,'it\'s \"paid\" \\ 日本 🎉',0,4,4012965000000000,'free',1,'[{\"name\":\"monthly\",\"add\":1500,\"max_overage\":0},{\"name\":\"model.tokens\",\"add\":10}]'),
(2,'','initech','gold',4008214800000000,NULL,'',0,2,4010893200000000,NULL,1,'[{\"name\":\"monthly\",\"add\":10,\"max_overage\":30}]'),
(3,'','initech','',NULL,4009262400000000,'',1,NULL,NULL,NULL,NULL,'[{\"name\":\"monthly\",\"add\":5}]'),
(4,'','globex','gold',4008657663000000,NULL,'',0,NULL,NULL,NULL,NULL,NULL),
(5,'','late','suspended',NULL,NULL,'',0,NULL,NULL,NULL,NULL,NULL),
(8,'sam','','',4008214800000000,NULL,'',0,NULL,NULL,NULL,NULL,NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_policies` (
  `name` varchar(64) NOT NULL,
  `skip_limits` text DEFAULT NULL,
  `unlimited_tiers` text DEFAULT NULL,
  `deny` tinyint(1) NOT NULL DEFAULT 0,
  `allow_denied` tinyint(1) NOT NULL DEFAULT 0,
  `denied_tiers` text DEFAULT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_policies` VALUES
('billing','monthly',NULL,0,1,NULL),
('model',NULL,NULL,1,0,NULL),
('search',NULL,'staff',0,0,'anonymous');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_policy_use` (
  `id` varbinary(48) NOT NULL,
  `policy` varbinary(129) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `last_us` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_policy_use_last` (`last_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_policy_use` VALUES
('41167cfe8b233cb6ef1eaf6de005541e','','anonymous',4008657604000000),
('492afad54e99ca569bfc41cd7ea3b40c','','gold',4008657602000000),
('71266867715f4da7345ed1aa93bd6520','search','free',4008657604000000),
('82a9c9a6b0fa37ca71bdb2d8c124c385','','suspended',4008657604000000),
('9594ecb4a35bda74680f8a1857a05dac','model','gold',4008657604000000),
('c2951bd7f0da557edccd5351c036284c','','free',4008657604000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_refusals` (
  `id` varbinary(48) NOT NULL,
  `kind` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `caller_group` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `address` varbinary(200) NOT NULL,
  `limit_name` varbinary(129) NOT NULL,
  `requests` bigint(20) NOT NULL,
  `since_us` bigint(20) NOT NULL,
  `last_us` bigint(20) NOT NULL,
  `until_us` bigint(20) NOT NULL,
  `claimed_tier` varbinary(400) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `counter` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `need` bigint(20) NOT NULL,
  `meter` varbinary(64) NOT NULL,
  `used` bigint(20) NOT NULL,
  `amount` bigint(20) NOT NULL,
  `retry_after_us` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_refusals_subject` (`subject`,`id`),
  KEY `ratelimit_refusals_account` (`account`,`id`),
  KEY `ratelimit_refusals_address` (`address`,`id`),
  KEY `ratelimit_refusals_last` (`last_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_refusals` VALUES
('03fb745070c1e7ac2821d7c7b7b3a49d79df76cd','refused','customer','ian','initech','','monthly',1,4008657602000000,4008657602000000,4008661202000000,'free','gold','account',1,'',300,265,2235598000000),
('03fb7450b3a7e4aab742d3996a6211e41fe841d2','refused','address','','','203.0.113.9','burst',1,4008657604000000,4008657604000000,4008661204000000,'','anonymous','address',1,'',1,1,3600000000),
('03fb7450c516ddcd3e5a8232e0034c09fecc8781','refused','customer','gus','globex','','model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'','gold','subject',700,'output_tokens',700,1000,43196000000),
('03fb7450d3e27b80c8dd694a20e1e24c48c7e150','denied','customer','lena','late','','',1,4008657604000000,4008657604000000,4008661204000000,'','suspended','',0,'',0,0,0),
('03fb7450ec3f3b746aec503b4c06ad79ec3550c1','shadow','customer','base64:cHJlAHBhaWT/','','','trial',1,4008657602000000,4008657602000000,4008744002000000,'','free','subject',104,'',0,50,0),
('03fb7450f10348724f56071732a9b1b2d8faa317','refused','customer','rita','','192.0.2.1','search.tries',1,4008657604000000,4008657604000000,4008661204000000,'','free','address',1,'',1,1,3600000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_resets` (
  `generation` bigint(20) NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `reset_us` bigint(20) NOT NULL,
  PRIMARY KEY (`generation`),
  KEY `ratelimit_resets_time` (`reset_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_resets` VALUES
(4008657603000003,'rita','',4008657603000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_restarts` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `restarted_us` bigint(20) NOT NULL,
  `anchor_us` bigint(20) NOT NULL,
  `version` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_restarts_key` (`subject`,`account`),
  KEY `ratelimit_restarts_version` (`version`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_restarts` VALUES
(1,'','globex',4008657603000001,4008657663000000,4008657603000001),
(2,'sam','',4008657603000002,4008214800000000,4008657603000002);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_schema` (
  `version` int(11) NOT NULL,
  `oldest_code` int(11) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_schema` VALUES
(1,1),
(2,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_sequences` (
  `name` varchar(16) NOT NULL,
  `latest` bigint(20) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_sequences` VALUES
('activity',0),
('balance',4008657604000000),
('balance_writes',10),
('generation',4008657603000003),
('history',27),
('period',5);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_settings` (
  `id` int(11) NOT NULL DEFAULT 1 CHECK (`id` = 1),
  `default_tier` varchar(64) NOT NULL DEFAULT '',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_settings` VALUES
(1,'free');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_streaks` (
  `id` varbinary(48) NOT NULL,
  `kind` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `caller_group` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `address` varbinary(200) NOT NULL,
  `limit_name` varbinary(129) NOT NULL,
  `requests` bigint(20) NOT NULL,
  `since_us` bigint(20) NOT NULL,
  `last_us` bigint(20) NOT NULL,
  `until_us` bigint(20) NOT NULL,
  `claimed_tier` varbinary(400) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `counter` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `need` bigint(20) NOT NULL,
  `meter` varbinary(64) NOT NULL,
  `used` bigint(20) NOT NULL,
  `amount` bigint(20) NOT NULL,
  `retry_after_us` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_streaks_subject` (`subject`),
  KEY `ratelimit_streaks_account` (`account`),
  KEY `ratelimit_streaks_address` (`address`),
  KEY `ratelimit_streaks_last` (`last_us`),
  KEY `ratelimit_streaks_running` (`kind`,`caller_group`,`until_us`,`requests`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_streaks` VALUES
('23e34fd1d495169bd03038b3b3ea873a','refused','all','','','','monthly',1,4008657602000000,4008657602000000,4008661202000000,'','gold','account',1,'',300,265,2235598000000),
('325c2ddf7e2ee1e85a83713235ef248d','refused','all','','','','search.tries',1,4008657604000000,4008657604000000,4008661204000000,'','free','address',1,'',1,1,3600000000),
('44cd8bd333940ea64059a94cf6dd53b1','denied','all','','','','',1,4008657604000000,4008657604000000,4008661204000000,'','suspended','',0,'',0,0,0),
('70c1e7ac2821d7c7b7b3a49d79df76cd','refused','customer','ian','initech','','monthly',1,4008657602000000,4008657602000000,4008661202000000,'free','gold','account',1,'',300,265,2235598000000),
('88594d1583ed79a28f0a349025940078','shadow','all','','','','trial',1,4008657602000000,4008657602000000,4008744002000000,'','free','subject',104,'',0,50,0),
('b3a7e4aab742d3996a6211e41fe841d2','refused','address','','','203.0.113.9','burst',1,4008657604000000,4008657604000000,4008661204000000,'','anonymous','address',1,'',1,1,3600000000),
('b8b7b20ee649a7707ad3356eaa274623','refused','all','','','','burst',1,4008657604000000,4008657604000000,4008661204000000,'','anonymous','address',1,'',1,1,3600000000),
('c516ddcd3e5a8232e0034c09fecc8781','refused','customer','gus','globex','','model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'','gold','subject',700,'output_tokens',700,1000,43196000000),
('ce6139daa26d8cb2eb8c798b430d8576','refused','all','','','','model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'','gold','subject',700,'output_tokens',700,1000,43196000000),
('d3e27b80c8dd694a20e1e24c48c7e150','denied','customer','lena','late','','',1,4008657604000000,4008657604000000,4008661204000000,'','suspended','',0,'',0,0,0),
('ec3f3b746aec503b4c06ad79ec3550c1','shadow','customer','base64:cHJlAHBhaWT/','','','trial',1,4008657602000000,4008657602000000,4008744002000000,'','free','subject',104,'',0,50,0),
('f10348724f56071732a9b1b2d8faa317','refused','customer','rita','','192.0.2.1','search.tries',1,4008657604000000,4008657604000000,4008661204000000,'','free','address',1,'',1,1,3600000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_tiers` (
  `name` varchar(64) NOT NULL,
  `tier_rank` int(11) NOT NULL DEFAULT 0,
  `unlimited` tinyint(1) NOT NULL DEFAULT 0,
  `deny` tinyint(1) NOT NULL DEFAULT 0,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_tiers` VALUES
('anonymous',0,0,0),
('free',0,0,0),
('gold',2,0,0),
('staff',9,1,0),
('suspended',10,0,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_traffic` (
  `id` varbinary(48) NOT NULL,
  `start_us` bigint(20) NOT NULL,
  `minutes` bigint(20) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `allowed` bigint(20) NOT NULL,
  `refused` bigint(20) NOT NULL,
  `denied` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_traffic_start` (`start_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_traffic` VALUES
('h03fb7450872bee3a85152d588c8f8dc8381f501c',4008657600000000,60,'anonymous',1,1,0),
('h03fb745098e446527dfcceabfcef4e2adef092a3',4008657600000000,60,'free',5,1,0),
('h03fb74509f5734d4bb9191252301943672667cad',4008657600000000,60,'gold',3,2,0),
('h03fb7450c2ea4714c9600988763c65dcfa1d29bf',4008657600000000,60,'suspended',0,0,1),
('m03fb7450872bee3a85152d588c8f8dc8381f501c',4008657600000000,1,'anonymous',1,1,0),
('m03fb745098e446527dfcceabfcef4e2adef092a3',4008657600000000,1,'free',5,1,0),
('m03fb74509f5734d4bb9191252301943672667cad',4008657600000000,1,'gold',3,2,0),
('m03fb7450c2ea4714c9600988763c65dcfa1d29bf',4008657600000000,1,'suspended',0,0,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_usage` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `policy` varchar(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL DEFAULT '',
  `name` varchar(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `period` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `count_by` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `start_us` bigint(20) NOT NULL,
  `end_us` bigint(20) NOT NULL,
  `used` bigint(20) NOT NULL,
  `amount` bigint(20) NOT NULL,
  `shadow` tinyint(1) NOT NULL DEFAULT 0,
  `tier` varchar(64) NOT NULL DEFAULT '',
  `from_credits` bigint(20) NOT NULL DEFAULT 0,
  `overage` bigint(20) NOT NULL DEFAULT 0,
  `excess` bigint(20) NOT NULL DEFAULT 0,
  `published` tinyint(1) NOT NULL DEFAULT 0,
  `restarted_us` bigint(20) NOT NULL DEFAULT 0,
  `amount_us` bigint(20) NOT NULL DEFAULT 0,
  `cut_short` tinyint(1) NOT NULL DEFAULT 0,
  `anchored_by` varbinary(1400) NOT NULL DEFAULT '',
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_usage_period` (`subject`,`account`,`end_us`,`policy`,`name`,`period`,`count_by`),
  KEY `ratelimit_usage_end` (`end_us`,`id`),
  KEY `ratelimit_usage_members` (`anchored_by`,`end_us`)
) ENGINE=InnoDB AUTO_INCREMENT=11 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_usage` VALUES
(1,'ian','','','personal','month','caller',4008214800000000,4010893200000000,300,5000,0,'gold',0,0,0,0,0,4008657602000000,0,'initech'),
(2,'base64:cHJlAHBhaWT/','','','monthly','month','caller',4007836800000000,4010515200000000,110,100,0,'free',10,0,0,1,0,4008657602000000,0,''),
(3,'','initech','','monthly','month','account',4008214800000000,4010893200000000,300,215,0,'gold',20,30,35,1,0,4008657602000000,0,''),
(4,'gus','','','personal','month','caller',4007836800000000,4008657603000001,40,5000,0,'gold',0,0,0,0,0,4008657602000000,1,'globex'),
(5,'erased','','','monthly','month','caller',4007836800000000,4010515200000000,2,100,0,'free',0,0,0,0,0,4008657602000000,0,''),
(6,'rita','','','monthly','month','caller',4007836800000000,4010515200000000,1,100,0,'free',0,0,0,0,0,4008657602000000,0,''),
(7,'','globex','','monthly','month','account',4007836800000000,4008657603000001,40,100,0,'gold',0,0,0,0,0,4008657602000000,1,''),
(8,'gus','','','personal','month','caller',4008657603000001,4011336063000000,3,5000,0,'gold',0,0,0,0,4008657603000001,4008657604000000,0,'globex'),
(9,'gus','','model','tokens','day','caller',4008614400000000,4008700800000000,700,1000,0,'gold',0,0,0,0,0,4008657604000000,0,''),
(10,'','globex','','monthly','month','account',4008657603000001,4011336063000000,3,100,0,'gold',0,0,0,0,4008657603000001,4008657604000000,0,'');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_writers` (
  `writer` varchar(64) NOT NULL,
  `last_batch` bigint(20) NOT NULL,
  `seen_us` bigint(20) NOT NULL,
  PRIMARY KEY (`writer`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_writers` VALUES
('wHAUQQBCQE4O3DW5JOYJHBJG4ZN',3,4008657604000000),
('wJB3SAMABEZKHFTJNFOG5D7LKHQ',2,4008657604000000);
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;
