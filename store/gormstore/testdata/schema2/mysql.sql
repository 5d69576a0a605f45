/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!50503 SET NAMES utf8mb4 */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_balances` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `limit_name` varchar(129) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `edition` bigint NOT NULL DEFAULT '0',
  `version` bigint NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_balances_key` (`subject`,`account`,`limit_name`),
  KEY `ratelimit_balances_version` (`version`,`id`),
  KEY `ratelimit_balances_edition` (`edition`)
) ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_balances` VALUES (1,'',_binary 'initech','monthly',4008657600000000,4008657602000000),(2,_binary 'base64:cHJlAHBhaWT/','','monthly',4008657603000000,4008657604000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_callers` (
  `id` varbinary(48) NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `address` varbinary(200) NOT NULL,
  `claimed_tier` varbinary(400) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `last_us` bigint NOT NULL,
  `search_text` varbinary(2000) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_callers_subject` (`subject`),
  KEY `ratelimit_callers_account` (`account`),
  KEY `ratelimit_callers_address` (`address`),
  KEY `ratelimit_callers_search` (`last_us`,`search_text`,`id`),
  KEY `ratelimit_callers_tier` (`tier`,`claimed_tier`,`last_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_callers` VALUES (_binary '333c8a07d697eceabefcdcc7e0a7aa73',_binary 'ian',_binary 'initech','',_binary 'free',_binary 'gold',4008657602000000,_binary 'ian\ninitech\n'),(_binary '464e29dcf3ab1b2493e905de5bdcd709',_binary 'base64:cHJlAHBhaWT/','','','',_binary 'free',4008657604000000,_binary 'pre�paid�\n\n'),(_binary '8f2e8618c70f0149549ba20c2963ccaf',_binary 'rita','',_binary '192.0.2.1','',_binary 'free',4008657604000000,_binary 'rita\n\n192.0.2.1'),(_binary 'a4af26cd04d34ecc4d7bb021cf97ce5e',_binary 'gus',_binary 'globex','','',_binary 'gold',4008657604000000,_binary 'gus\nglobex\n'),(_binary 'df37eafdef402bc8cd8fa06c70f4f3cf',_binary 'lena',_binary 'late','','',_binary 'suspended',4008657604000000,_binary 'lena\nlate\n');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_credits` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `credit_id` varbinary(255) NOT NULL,
  `limit_name` varchar(129) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `amount` bigint NOT NULL,
  `spent` bigint NOT NULL DEFAULT '0',
  `expires_us` bigint NOT NULL DEFAULT '9223372036854775807',
  `note` text COLLATE utf8mb4_bin,
  `added_us` bigint NOT NULL DEFAULT '0',
  `voided_us` bigint NOT NULL DEFAULT '0',
  `added_edition` bigint NOT NULL DEFAULT '0',
  `voided_edition` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_credits_key` (`subject`,`account`,`credit_id`),
  KEY `ratelimit_credits_limit` (`limit_name`,`expires_us`)
) ENGINE=InnoDB AUTO_INCREMENT=6 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_credits` VALUES (1,'',_binary 'initech',_binary 'spent','monthly',20,20,9223372036854775807,NULL,4008657600000003,0,4008657600000000,0),(2,_binary 'base64:cHJlAHBhaWT/','',_binary 'expired','monthly',9,0,4008657601000000,NULL,4008657600000004,0,4008657600000001,0),(3,_binary 'base64:cHJlAHBhaWT/','',_binary 'voided','monthly',15,4,4008744000000000,NULL,4008657600000005,4008657603000000,4008657600000002,4008657603000000),(4,_binary 'base64:cHJlAHBhaWT/','',_binary 'live é','monthly',999999999000,6,4016433600000001,'it\'s \\ 🎉',4008657600000006,0,4008657600000003,0),(5,_binary 'base64:cHJlAHBhaWT/','',_binary 'barred','',0,0,9223372036854775807,NULL,4008657600000007,4008657600000007,0,0);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_erasures` (
  `id` varbinary(48) NOT NULL,
  `erased_us` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_erasures_time` (`erased_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_erasures` VALUES (_binary '66b536e8c6a6d9df4007425a82777cdd',4008657603000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_history` (
  `id` bigint NOT NULL,
  `changed_us` bigint NOT NULL,
  `actor` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `kind` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `is_temporary` smallint NOT NULL,
  `before_json` mediumtext COLLATE utf8mb4_bin,
  `after_json` mediumtext COLLATE utf8mb4_bin,
  `undoes` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_history_customer` (`subject`,`account`,`id`),
  KEY `ratelimit_history_item` (`kind`,`name`,`id`),
  KEY `ratelimit_history_changed` (`changed_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_history` VALUES (1,4008657600000000,'','tier','anonymous','','',0,NULL,'{\"limits\":[{\"algorithm\":\"fixed_window\",\"by\":\"ip\",\"limit\":\"1\",\"name\":\"burst\",\"window\":\"1h\"}]}',NULL),(2,4008657600000000,'','tier','free','','',0,NULL,'{\"limits\":[{\"algorithm\":\"quota\",\"limit\":\"100\",\"name\":\"monthly\",\"period\":\"month\"},{\"algorithm\":\"fixed_window\",\"limit\":\"50\",\"name\":\"trial\",\"shadow\":\"true\",\"window\":\"1h\"}]}',NULL),(3,4008657600000000,'','tier','gold','','',0,NULL,'{\"rank\":\"2\",\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"limit\":\"100\",\"max_overage\":\"50\",\"name\":\"monthly\",\"per_seat\":\"true\",\"period\":\"month\"},{\"algorithm\":\"quota\",\"limit\":\"5000\",\"name\":\"personal\",\"period\":\"month\"},{\"algorithm\":\"concurrency\",\"by\":\"all\",\"hidden\":\"true\",\"limit\":\"200\",\"name\":\"pool\"}]}',NULL),(4,4008657600000000,'','tier','staff','','',0,NULL,'{\"rank\":\"9\",\"unlimited\":\"true\"}',NULL),(5,4008657600000000,'','tier','suspended','','',0,NULL,'{\"rank\":\"10\",\"deny\":\"true\"}',NULL),(6,4008657600000000,'','policy','billing','','',0,NULL,'{\"skip\":\"monthly\",\"allow_denied\":\"true\"}',NULL),(7,4008657600000000,'','policy','model','','',0,NULL,'{\"deny\":\"true\",\"limits\":[{\"algorithm\":\"quota\",\"limit\":\"1000\",\"name\":\"tokens\",\"period\":\"day\",\"tier\":\"gold\",\"unit\":\"meter:output_tokens\"}]}',NULL),(8,4008657600000000,'','policy','search','','',0,NULL,'{\"unlimited_tiers\":\"staff\",\"denied_tiers\":\"anonymous\",\"limits\":[{\"algorithm\":\"fixed_window\",\"by\":\"ip\",\"limit\":\"1\",\"name\":\"tries\",\"window\":\"1h\"}]}',NULL),(9,4008657600000000,'','default_tier','','','',0,NULL,'{\"tier\":\"free\"}',NULL),(10,4008657600000000,'','override','','',_binary 'hooli',0,NULL,'{\"tier\":\"gold\",\"note\":\"it\'s \\\"paid\\\" \\\\ 日本 🎉\",\"seats\":\"4\",\"next_at_us\":\"4012965000000000\",\"next_tier\":\"free\",\"next_seats\":\"1\",\"extras\":\"[{\\\"name\\\":\\\"monthly\\\",\\\"add\\\":1500,\\\"max_overage\\\":0},{\\\"name\\\":\\\"model.tokens\\\",\\\"add\\\":10}]\",\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"hidden\":\"true\",\"limit\":\"20\",\"max_overage\":\"5\",\"name\":\"images\",\"per_seat\":\"true\",\"period\":\"day\",\"unit\":\"meter:images\"}]}',NULL),(11,4008657600000001,'billing','override','','',_binary 'initech',0,NULL,'{\"tier\":\"gold\",\"anchor_us\":\"4008214800000000\",\"seats\":\"2\",\"next_at_us\":\"4010893200000000\",\"next_seats\":\"1\",\"extras\":\"[{\\\"name\\\":\\\"monthly\\\",\\\"add\\\":10,\\\"max_overage\\\":30}]\"}',NULL),(12,4008657600000002,'billing','override','','',_binary 'initech',1,NULL,'{\"expires_us\":\"4009262400000000\",\"extras\":\"[{\\\"name\\\":\\\"monthly\\\",\\\"add\\\":5}]\"}',NULL),(13,4008657600000003,'billing','credit','spent','',_binary 'initech',0,NULL,'{\"credit\":{\"id\":\"spent\",\"limit\":\"monthly\",\"amount\":20}}',NULL),(14,4008657600000004,'billing','credit','expired',_binary 'base64:cHJlAHBhaWT/','',0,NULL,'{\"credit\":{\"id\":\"expired\",\"limit\":\"monthly\",\"amount\":9,\"expires_us\":\"4008657601000000\"}}',NULL),(15,4008657600000005,'billing','credit','voided',_binary 'base64:cHJlAHBhaWT/','',0,NULL,'{\"credit\":{\"id\":\"voided\",\"limit\":\"monthly\",\"amount\":15,\"expires_us\":\"4008744000000000\"}}',NULL),(16,4008657600000006,'billing','credit','live é',_binary 'base64:cHJlAHBhaWT/','',0,NULL,'{\"credit\":{\"id\":\"live é\",\"limit\":\"monthly\",\"amount\":999999999000,\"expires_us\":\"4016433600000001\",\"note\":\"it\'s \\\\ 🎉\"}}',NULL),(17,4008657600000007,'billing','credit','barred',_binary 'base64:cHJlAHBhaWT/','',0,'{\"credit\":{\"id\":\"barred\"}}',NULL,NULL),(18,4008657600000008,'billing','override','','',_binary 'globex',0,NULL,'{\"tier\":\"gold\"}',NULL),(19,4008657600000009,'billing','override','','',_binary 'late',0,NULL,'{\"tier\":\"suspended\"}',NULL),(20,4008657600000010,'billing','override','','',_binary 'cancelled',0,NULL,'{\"tier\":\"gold\"}',NULL),(21,4008657600000011,'billing','override','','',_binary 'cancelled',0,'{\"tier\":\"gold\"}',NULL,NULL),(22,4008657603000000,'billing','credit','voided',_binary 'base64:cHJlAHBhaWT/','',0,'{\"credit\":{\"id\":\"voided\",\"limit\":\"monthly\",\"amount\":15,\"spent\":4,\"expires_us\":\"4008744000000000\"}}',NULL,NULL),(23,4008657603000001,'billing','usage','','',_binary 'globex',0,'{\"used\":[{\"limit\":\"monthly\",\"units\":40}]}','{\"restarted_anchor_us\":\"4008657663000000\"}',NULL),(24,4008657603000001,'billing','override','','',_binary 'globex',0,'{\"tier\":\"gold\"}','{\"tier\":\"gold\",\"anchor_us\":\"4008657663000000\"}',NULL),(25,4008657603000002,'billing','usage','',_binary 'sam','',0,'{}','{\"restarted_anchor_us\":\"4008214800000000\"}',NULL),(26,4008657603000002,'billing','override','',_binary 'sam','',0,NULL,'{\"anchor_us\":\"4008214800000000\"}',NULL),(27,4008657603000003,'billing','usage','',_binary 'rita','',0,'{\"used\":[{\"limit\":\"monthly\",\"units\":30}]}','{\"used\":[{\"limit\":\"monthly\",\"units\":0}]}',NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_limits` (
  `tier` varchar(64) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `policy` varchar(64) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `algorithm` varchar(32) COLLATE utf8mb4_bin NOT NULL,
  `amount` bigint NOT NULL,
  `refill` bigint DEFAULT NULL,
  `window_size` varchar(64) COLLATE utf8mb4_bin DEFAULT NULL,
  `segments` int DEFAULT NULL,
  `period` varchar(16) COLLATE utf8mb4_bin DEFAULT NULL,
  `timezone` varchar(128) COLLATE utf8mb4_bin DEFAULT NULL,
  `count_by` varchar(128) COLLATE utf8mb4_bin DEFAULT NULL,
  `unit` varchar(128) COLLATE utf8mb4_bin DEFAULT NULL,
  `refund` text COLLATE utf8mb4_bin,
  `shadow` tinyint(1) NOT NULL DEFAULT '0',
  `queue_size` int DEFAULT NULL,
  `queue_order` varchar(32) COLLATE utf8mb4_bin DEFAULT NULL,
  `queue_max_wait` varchar(64) COLLATE utf8mb4_bin DEFAULT NULL,
  `sort_order` int NOT NULL DEFAULT '100',
  `hidden` tinyint(1) NOT NULL DEFAULT '0',
  `per_seat` tinyint(1) NOT NULL DEFAULT '0',
  `max_overage` bigint DEFAULT NULL,
  PRIMARY KEY (`tier`,`policy`,`name`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_limits` VALUES ('','search','tries','fixed_window',1,NULL,'1h',NULL,NULL,NULL,'ip',NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL),('anonymous','','burst','fixed_window',1,NULL,'1h',NULL,NULL,NULL,'ip',NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL),('free','','monthly','quota',100,NULL,NULL,NULL,'month',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1,0,0,NULL),('free','','trial','fixed_window',50,NULL,'1h',NULL,NULL,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,2,0,0,NULL),('gold','','monthly','quota',100,NULL,NULL,NULL,'month',NULL,'account',NULL,NULL,0,NULL,NULL,NULL,1,0,1,50),('gold','','personal','quota',5000,NULL,NULL,NULL,'month',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,2,0,0,NULL),('gold','','pool','concurrency',200,NULL,NULL,NULL,NULL,NULL,'all',NULL,NULL,0,NULL,NULL,NULL,3,1,0,NULL),('gold','model','tokens','quota',1000,NULL,NULL,NULL,'day',NULL,NULL,'meter:output_tokens',NULL,0,NULL,NULL,NULL,1,0,0,NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_override_limits` (
  `override_id` bigint NOT NULL,
  `name` varchar(129) COLLATE utf8mb4_bin NOT NULL,
  `algorithm` varchar(32) COLLATE utf8mb4_bin NOT NULL,
  `amount` bigint NOT NULL,
  `refill` bigint DEFAULT NULL,
  `window_size` varchar(64) COLLATE utf8mb4_bin DEFAULT NULL,
  `segments` int DEFAULT NULL,
  `period` varchar(16) COLLATE utf8mb4_bin DEFAULT NULL,
  `timezone` varchar(128) COLLATE utf8mb4_bin DEFAULT NULL,
  `count_by` varchar(128) COLLATE utf8mb4_bin DEFAULT NULL,
  `unit` varchar(128) COLLATE utf8mb4_bin DEFAULT NULL,
  `refund` text COLLATE utf8mb4_bin,
  `shadow` tinyint(1) NOT NULL DEFAULT '0',
  `queue_size` int DEFAULT NULL,
  `queue_order` varchar(32) COLLATE utf8mb4_bin DEFAULT NULL,
  `queue_max_wait` varchar(64) COLLATE utf8mb4_bin DEFAULT NULL,
  `sort_order` int NOT NULL DEFAULT '100',
  `hidden` tinyint(1) NOT NULL DEFAULT '0',
  `per_seat` tinyint(1) NOT NULL DEFAULT '0',
  `max_overage` bigint DEFAULT NULL,
  PRIMARY KEY (`override_id`,`name`),
  CONSTRAINT `ratelimit_override_limits_ibfk_1` FOREIGN KEY (`override_id`) REFERENCES `ratelimit_overrides` (`id`) ON DELETE CASCADE
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_override_limits` VALUES (1,'images','quota',20,NULL,NULL,NULL,'day',NULL,'account','meter:images',NULL,0,NULL,NULL,NULL,1,1,1,5);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_override_sequences` (
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `is_temporary` smallint NOT NULL,
  `highest` bigint NOT NULL,
  PRIMARY KEY (`subject`,`account`,`is_temporary`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_override_sequences` VALUES ('',_binary 'cancelled',0,9007199254740992),('',_binary 'initech',0,7),('',_binary 'initech',1,3),(_binary 'sam','',0,0);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_overrides` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `tier` varchar(64) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `anchor_us` bigint DEFAULT NULL,
  `expires_us` bigint DEFAULT NULL,
  `note` varchar(4096) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `is_temporary` smallint GENERATED ALWAYS AS ((case when (`expires_us` is null) then 0 else 1 end)) STORED,
  `seats` bigint DEFAULT NULL,
  `next_at_us` bigint DEFAULT NULL,
  `next_tier` varchar(64) COLLATE utf8mb4_bin DEFAULT NULL,
  `next_seats` bigint DEFAULT NULL,
  `extras` text COLLATE utf8mb4_bin,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_overrides_customer` (`subject`,`account`,`is_temporary`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_overrides` (`id`, `subject`, `account`, `tier`, `anchor_us`, `expires_us`, `note`, `seats`, `next_at_us`, `next_tier`, `next_seats`, `extras`) VALUES (1,'',_binary 'hooli','gold',NULL,NULL,'it\'s \"paid\" \\ 日本 🎉',4,4012965000000000,'free',1,'[{\"name\":\"monthly\",\"add\":1500,\"max_overage\":0},{\"name\":\"model.tokens\",\"add\":10}]'),(2,'',_binary 'initech','gold',4008214800000000,NULL,'',2,4010893200000000,NULL,1,'[{\"name\":\"monthly\",\"add\":10,\"max_overage\":30}]'),(3,'',_binary 'initech','',NULL,4009262400000000,'',NULL,NULL,NULL,NULL,'[{\"name\":\"monthly\",\"add\":5}]'),(4,'',_binary 'globex','gold',4008657663000000,NULL,'',NULL,NULL,NULL,NULL,NULL),(5,'',_binary 'late','suspended',NULL,NULL,'',NULL,NULL,NULL,NULL,NULL),(8,_binary 'sam','','',4008214800000000,NULL,'',NULL,NULL,NULL,NULL,NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_policies` (
  `name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `skip_limits` text COLLATE utf8mb4_bin,
  `unlimited_tiers` text COLLATE utf8mb4_bin,
  `deny` tinyint(1) NOT NULL DEFAULT '0',
  `allow_denied` tinyint(1) NOT NULL DEFAULT '0',
  `denied_tiers` text COLLATE utf8mb4_bin,
  PRIMARY KEY (`name`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_policies` VALUES ('billing','monthly',NULL,0,1,NULL),('model',NULL,NULL,1,0,NULL),('search',NULL,'staff',0,0,'anonymous');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_policy_use` (
  `id` varbinary(48) NOT NULL,
  `policy` varbinary(129) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `last_us` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_policy_use_last` (`last_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_policy_use` VALUES (_binary '41167cfe8b233cb6ef1eaf6de005541e','',_binary 'anonymous',4008657604000000),(_binary '492afad54e99ca569bfc41cd7ea3b40c','',_binary 'gold',4008657602000000),(_binary '71266867715f4da7345ed1aa93bd6520',_binary 'search',_binary 'free',4008657604000000),(_binary '82a9c9a6b0fa37ca71bdb2d8c124c385','',_binary 'suspended',4008657604000000),(_binary '9594ecb4a35bda74680f8a1857a05dac',_binary 'model',_binary 'gold',4008657604000000),(_binary 'c2951bd7f0da557edccd5351c036284c','',_binary 'free',4008657604000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_refusals` (
  `id` varbinary(48) NOT NULL,
  `kind` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `caller_group` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `address` varbinary(200) NOT NULL,
  `limit_name` varbinary(129) NOT NULL,
  `requests` bigint NOT NULL,
  `since_us` bigint NOT NULL,
  `last_us` bigint NOT NULL,
  `until_us` bigint NOT NULL,
  `claimed_tier` varbinary(400) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `counter` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `need` bigint NOT NULL,
  `meter` varbinary(64) NOT NULL,
  `used` bigint NOT NULL,
  `amount` bigint NOT NULL,
  `retry_after_us` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_refusals_subject` (`subject`,`id`),
  KEY `ratelimit_refusals_account` (`account`,`id`),
  KEY `ratelimit_refusals_address` (`address`,`id`),
  KEY `ratelimit_refusals_last` (`last_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_refusals` VALUES (_binary '03fb745070c1e7ac2821d7c7b7b3a49d79df76cd','refused','customer',_binary 'ian',_binary 'initech','',_binary 'monthly',1,4008657602000000,4008657602000000,4008661202000000,_binary 'free',_binary 'gold','account',1,'',300,265,2235598000000),(_binary '03fb7450b3a7e4aab742d3996a6211e41fe841d2','refused','address','','',_binary '203.0.113.9',_binary 'burst',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'anonymous','address',1,'',1,1,3600000000),(_binary '03fb7450c516ddcd3e5a8232e0034c09fecc8781','refused','customer',_binary 'gus',_binary 'globex','',_binary 'model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'gold','subject',700,_binary 'output_tokens',700,1000,43196000000),(_binary '03fb7450d3e27b80c8dd694a20e1e24c48c7e150','denied','customer',_binary 'lena',_binary 'late','','',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'suspended','',0,'',0,0,0),(_binary '03fb7450ec3f3b746aec503b4c06ad79ec3550c1','shadow','customer',_binary 'base64:cHJlAHBhaWT/','','',_binary 'trial',1,4008657602000000,4008657602000000,4008744002000000,'',_binary 'free','subject',104,'',0,50,0),(_binary '03fb7450f10348724f56071732a9b1b2d8faa317','refused','customer',_binary 'rita','',_binary '192.0.2.1',_binary 'search.tries',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'free','address',1,'',1,1,3600000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_resets` (
  `generation` bigint NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `reset_us` bigint NOT NULL,
  PRIMARY KEY (`generation`),
  KEY `ratelimit_resets_time` (`reset_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_resets` VALUES (4008657603000003,_binary 'rita','',4008657603000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_restarts` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `restarted_us` bigint NOT NULL,
  `anchor_us` bigint NOT NULL,
  `version` bigint NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_restarts_key` (`subject`,`account`),
  KEY `ratelimit_restarts_version` (`version`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_restarts` VALUES (1,'',_binary 'globex',4008657603000001,4008657663000000,4008657603000001),(2,_binary 'sam','',4008657603000002,4008214800000000,4008657603000002);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_schema` (
  `version` int NOT NULL,
  `oldest_code` int NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_schema` VALUES (1,1),(2,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_sequences` (
  `name` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `latest` bigint NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_sequences` VALUES ('activity',0),('balance',4008657604000000),('balance_writes',10),('generation',4008657603000003),('history',27),('period',5);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_settings` (
  `id` int NOT NULL DEFAULT '1',
  `default_tier` varchar(64) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  PRIMARY KEY (`id`),
  CONSTRAINT `ratelimit_settings_chk_1` CHECK ((`id` = 1))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_settings` VALUES (1,'free');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_streaks` (
  `id` varbinary(48) NOT NULL,
  `kind` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `caller_group` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `subject` varbinary(1400) NOT NULL,
  `account` varbinary(1400) NOT NULL,
  `address` varbinary(200) NOT NULL,
  `limit_name` varbinary(129) NOT NULL,
  `requests` bigint NOT NULL,
  `since_us` bigint NOT NULL,
  `last_us` bigint NOT NULL,
  `until_us` bigint NOT NULL,
  `claimed_tier` varbinary(400) NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `counter` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `need` bigint NOT NULL,
  `meter` varbinary(64) NOT NULL,
  `used` bigint NOT NULL,
  `amount` bigint NOT NULL,
  `retry_after_us` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_streaks_subject` (`subject`),
  KEY `ratelimit_streaks_account` (`account`),
  KEY `ratelimit_streaks_address` (`address`),
  KEY `ratelimit_streaks_last` (`last_us`),
  KEY `ratelimit_streaks_running` (`kind`,`caller_group`,`until_us`,`requests`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_streaks` VALUES (_binary '23e34fd1d495169bd03038b3b3ea873a','refused','all','','','',_binary 'monthly',1,4008657602000000,4008657602000000,4008661202000000,'',_binary 'gold','account',1,'',300,265,2235598000000),(_binary '325c2ddf7e2ee1e85a83713235ef248d','refused','all','','','',_binary 'search.tries',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'free','address',1,'',1,1,3600000000),(_binary '44cd8bd333940ea64059a94cf6dd53b1','denied','all','','','','',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'suspended','',0,'',0,0,0),(_binary '70c1e7ac2821d7c7b7b3a49d79df76cd','refused','customer',_binary 'ian',_binary 'initech','',_binary 'monthly',1,4008657602000000,4008657602000000,4008661202000000,_binary 'free',_binary 'gold','account',1,'',300,265,2235598000000),(_binary '88594d1583ed79a28f0a349025940078','shadow','all','','','',_binary 'trial',1,4008657602000000,4008657602000000,4008744002000000,'',_binary 'free','subject',104,'',0,50,0),(_binary 'b3a7e4aab742d3996a6211e41fe841d2','refused','address','','',_binary '203.0.113.9',_binary 'burst',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'anonymous','address',1,'',1,1,3600000000),(_binary 'b8b7b20ee649a7707ad3356eaa274623','refused','all','','','',_binary 'burst',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'anonymous','address',1,'',1,1,3600000000),(_binary 'c516ddcd3e5a8232e0034c09fecc8781','refused','customer',_binary 'gus',_binary 'globex','',_binary 'model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'gold','subject',700,_binary 'output_tokens',700,1000,43196000000),(_binary 'ce6139daa26d8cb2eb8c798b430d8576','refused','all','','','',_binary 'model.tokens',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'gold','subject',700,_binary 'output_tokens',700,1000,43196000000),(_binary 'd3e27b80c8dd694a20e1e24c48c7e150','denied','customer',_binary 'lena',_binary 'late','','',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'suspended','',0,'',0,0,0),(_binary 'ec3f3b746aec503b4c06ad79ec3550c1','shadow','customer',_binary 'base64:cHJlAHBhaWT/','','',_binary 'trial',1,4008657602000000,4008657602000000,4008744002000000,'',_binary 'free','subject',104,'',0,50,0),(_binary 'f10348724f56071732a9b1b2d8faa317','refused','customer',_binary 'rita','',_binary '192.0.2.1',_binary 'search.tries',1,4008657604000000,4008657604000000,4008661204000000,'',_binary 'free','address',1,'',1,1,3600000000);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_tiers` (
  `name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `tier_rank` int NOT NULL DEFAULT '0',
  `unlimited` tinyint(1) NOT NULL DEFAULT '0',
  `deny` tinyint(1) NOT NULL DEFAULT '0',
  PRIMARY KEY (`name`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_tiers` VALUES ('anonymous',0,0,0),('free',0,0,0),('gold',2,0,0),('staff',9,1,0),('suspended',10,0,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_traffic` (
  `id` varbinary(48) NOT NULL,
  `start_us` bigint NOT NULL,
  `minutes` bigint NOT NULL,
  `tier` varbinary(64) NOT NULL,
  `allowed` bigint NOT NULL,
  `refused` bigint NOT NULL,
  `denied` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `ratelimit_traffic_start` (`start_us`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_traffic` VALUES (_binary 'h03fb7450872bee3a85152d588c8f8dc8381f501c',4008657600000000,60,_binary 'anonymous',1,1,0),(_binary 'h03fb745098e446527dfcceabfcef4e2adef092a3',4008657600000000,60,_binary 'free',5,1,0),(_binary 'h03fb74509f5734d4bb9191252301943672667cad',4008657600000000,60,_binary 'gold',3,2,0),(_binary 'h03fb7450c2ea4714c9600988763c65dcfa1d29bf',4008657600000000,60,_binary 'suspended',0,0,1),(_binary 'm03fb7450872bee3a85152d588c8f8dc8381f501c',4008657600000000,1,_binary 'anonymous',1,1,0),(_binary 'm03fb745098e446527dfcceabfcef4e2adef092a3',4008657600000000,1,_binary 'free',5,1,0),(_binary 'm03fb74509f5734d4bb9191252301943672667cad',4008657600000000,1,_binary 'gold',3,2,0),(_binary 'm03fb7450c2ea4714c9600988763c65dcfa1d29bf',4008657600000000,1,_binary 'suspended',0,0,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_usage` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `subject` varbinary(1400) NOT NULL DEFAULT '',
  `account` varbinary(1400) NOT NULL DEFAULT '',
  `policy` varchar(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL DEFAULT '',
  `name` varchar(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `period` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `count_by` varchar(8) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `start_us` bigint NOT NULL,
  `end_us` bigint NOT NULL,
  `used` bigint NOT NULL,
  `amount` bigint NOT NULL,
  `shadow` tinyint(1) NOT NULL DEFAULT '0',
  `tier` varchar(64) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `from_credits` bigint NOT NULL DEFAULT '0',
  `overage` bigint NOT NULL DEFAULT '0',
  `excess` bigint NOT NULL DEFAULT '0',
  `published` tinyint(1) NOT NULL DEFAULT '0',
  `restarted_us` bigint NOT NULL DEFAULT '0',
  `amount_us` bigint NOT NULL DEFAULT '0',
  `cut_short` tinyint(1) NOT NULL DEFAULT '0',
  `anchored_by` varbinary(1400) NOT NULL DEFAULT '',
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_usage_period` (`subject`,`account`,`end_us`,`policy`,`name`,`period`,`count_by`),
  KEY `ratelimit_usage_end` (`end_us`,`id`),
  KEY `ratelimit_usage_members` (`anchored_by`,`end_us`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB AUTO_INCREMENT=11 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_usage` VALUES (1,'',_binary 'globex','','monthly','month','account',4007836800000000,4008657603000001,40,100,0,'gold',0,0,0,0,0,4008657602000000,1,''),(2,'',_binary 'initech','','monthly','month','account',4008214800000000,4010893200000000,300,215,0,'gold',20,30,35,1,0,4008657602000000,0,''),(3,_binary 'base64:cHJlAHBhaWT/','','','monthly','month','caller',4007836800000000,4010515200000000,110,100,0,'free',10,0,0,1,0,4008657602000000,0,''),(4,_binary 'gus','','','personal','month','caller',4007836800000000,4008657603000001,40,5000,0,'gold',0,0,0,0,0,4008657602000000,1,_binary 'globex'),(5,_binary 'rita','','','monthly','month','caller',4007836800000000,4010515200000000,1,100,0,'free',0,0,0,0,0,4008657602000000,0,''),(6,_binary 'erased','','','monthly','month','caller',4007836800000000,4010515200000000,2,100,0,'free',0,0,0,0,0,4008657602000000,0,''),(7,_binary 'ian','','','personal','month','caller',4008214800000000,4010893200000000,300,5000,0,'gold',0,0,0,0,0,4008657602000000,0,_binary 'initech'),(8,'',_binary 'globex','','monthly','month','account',4008657603000001,4011336063000000,3,100,0,'gold',0,0,0,0,4008657603000001,4008657604000000,0,''),(9,_binary 'gus','','model','tokens','day','caller',4008614400000000,4008700800000000,700,1000,0,'gold',0,0,0,0,0,4008657604000000,0,''),(10,_binary 'gus','','','personal','month','caller',4008657603000001,4011336063000000,3,5000,0,'gold',0,0,0,0,4008657603000001,4008657604000000,0,_binary 'globex');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_writers` (
  `writer` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `last_batch` bigint NOT NULL,
  `seen_us` bigint NOT NULL,
  PRIMARY KEY (`writer`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_writers` VALUES ('wHYVOB5HZKZRQGIK5NJXSBPOFNI',3,4008657604000000),('wK6YYREUCIV4SLL3PP7ARX2676Y',2,4008657604000000);
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;
