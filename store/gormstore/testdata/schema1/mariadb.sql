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
(1,1798177627124910,'','tier','anonymous','','',0,NULL,'{\"rank\":\"-1\",\"limits\":[{\"algorithm\":\"fixed_window\",\"by\":\"ip+agent\",\"limit\":\"0\",\"name\":\"burst\",\"window\":\"1s500ms\"}]}',NULL),
(2,1798177627124910,'','tier','free','','',0,NULL,'{\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"limit\":\"1000\",\"name\":\"monthly\",\"period\":\"month\",\"refund\":\"5xx,404\",\"unit\":\"requests\"},{\"algorithm\":\"token_bucket\",\"by\":\"caller\",\"limit\":\"10\",\"name\":\"burst\",\"refill\":\"10\",\"unit\":\"cost\",\"window\":\"1s\"},{\"algorithm\":\"quota\",\"limit\":\"500\",\"name\":\"aim\",\"period\":\"week\",\"shadow\":\"true\",\"timezone\":\"UTC\"}]}',NULL),
(3,1798177627124910,'','tier','gold','','',0,NULL,'{\"rank\":\"2\",\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"limit\":\"1000000000000\",\"name\":\"monthly\",\"period\":\"month\"},{\"algorithm\":\"concurrency\",\"limit\":\"5\",\"name\":\"running\",\"queue.max_wait\":\"1m30s\",\"queue.order\":\"newest_first\",\"queue.size\":\"3\"}]}',NULL),
(4,1798177627124910,'','tier','staff','','',0,NULL,'{\"rank\":\"9\",\"unlimited\":\"true\"}',NULL),
(5,1798177627124910,'','policy','billing','','',0,NULL,'{\"skip\":\"monthly,aim\"}',NULL),
(6,1798177627124910,'','policy','blank','','',0,NULL,'{}',NULL),
(7,1798177627124910,'','policy','search','','',0,NULL,'{\"unlimited_tiers\":\"staff\",\"limits\":[{\"algorithm\":\"sliding_window\",\"by\":\"key:user\",\"limit\":\"3\",\"name\":\"logins\",\"window\":\"1d\"},{\"algorithm\":\"quota\",\"limit\":\"20\",\"name\":\"daily\",\"period\":\"day\",\"timezone\":\"Asia/Tehran\"},{\"algorithm\":\"sliding_window\",\"by\":\"all\",\"limit\":\"50000\",\"name\":\"wide\",\"segments\":\"6\",\"tier\":\"gold\",\"window\":\"1m\"},{\"algorithm\":\"quota\",\"limit\":\"200\",\"name\":\"daily\",\"period\":\"day\",\"tier\":\"gold\"}]}',NULL),
(8,1798177627124910,'','default_tier','','','',0,NULL,'{\"tier\":\"free\"}',NULL),
(9,1798177627124910,'','override','','','acme',0,NULL,'{\"tier\":\"gold\",\"anchor_us\":\"1769850000000001\",\"note\":\"it\'s \\\"paid\\\" \\\\ 日本 🎉\"}',NULL),
(10,1798177627124910,'','override','','','acme',1,NULL,'{\"expires_us\":\"4071513600000000\",\"limits\":[{\"algorithm\":\"quota\",\"limit\":\"900\",\"name\":\"search.daily\",\"period\":\"day\"},{\"algorithm\":\"token_bucket\",\"limit\":\"500\",\"name\":\"burst\",\"window\":\"1s\"}]}',NULL),
(11,1798177627124910,'','override','','acme','',0,NULL,'{\"tier\":\"staff\"}',NULL),
(12,1798177627142840,'support','tier','free','','',0,'{\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"limit\":\"1000\",\"name\":\"monthly\",\"period\":\"month\",\"refund\":\"5xx,404\",\"unit\":\"requests\"},{\"algorithm\":\"token_bucket\",\"by\":\"caller\",\"limit\":\"10\",\"name\":\"burst\",\"refill\":\"10\",\"unit\":\"cost\",\"window\":\"1s\"},{\"algorithm\":\"quota\",\"limit\":\"500\",\"name\":\"aim\",\"period\":\"week\",\"shadow\":\"true\",\"timezone\":\"UTC\"}]}','{\"limits\":[{\"algorithm\":\"quota\",\"by\":\"account\",\"limit\":\"2000\",\"name\":\"monthly\",\"period\":\"month\",\"refund\":\"5xx,404\",\"unit\":\"requests\"},{\"algorithm\":\"token_bucket\",\"by\":\"caller\",\"limit\":\"10\",\"name\":\"burst\",\"refill\":\"10\",\"unit\":\"cost\",\"window\":\"1s\"},{\"algorithm\":\"quota\",\"limit\":\"500\",\"name\":\"aim\",\"period\":\"week\",\"shadow\":\"true\",\"timezone\":\"UTC\"}]}',NULL),
(13,1798177627153871,'support','policy','blank','','',0,'{}',NULL,NULL),
(14,1798177627161132,'support','override','','base64:bnVsAP8=','',0,NULL,'{\"tier\":\"gold\"}',NULL),
(15,1798177627166720,'support','override','','','acme',1,'{\"expires_us\":\"4071513600000000\",\"limits\":[{\"algorithm\":\"quota\",\"limit\":\"900\",\"name\":\"search.daily\",\"period\":\"day\"},{\"algorithm\":\"token_bucket\",\"limit\":\"500\",\"name\":\"burst\",\"window\":\"1s\"}]}',NULL,NULL),
(16,1798177627173363,'support','override','','','acme',1,NULL,'{\"expires_us\":\"4071513600000000\",\"limits\":[{\"algorithm\":\"quota\",\"limit\":\"900\",\"name\":\"search.daily\",\"period\":\"day\"},{\"algorithm\":\"token_bucket\",\"limit\":\"500\",\"name\":\"burst\",\"window\":\"1s\"}]}',15),
(17,1798177627188508,'support','usage','','alice','',0,'{\"used\":[{\"limit\":\"monthly\",\"units\":40}]}','{\"used\":[{\"limit\":\"monthly\",\"units\":0}]}',NULL);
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
  `unit` varchar(16) DEFAULT NULL,
  `refund` text DEFAULT NULL,
  `shadow` tinyint(1) NOT NULL DEFAULT 0,
  `queue_size` int(11) DEFAULT NULL,
  `queue_order` varchar(32) DEFAULT NULL,
  `queue_max_wait` varchar(64) DEFAULT NULL,
  `sort_order` int(11) NOT NULL DEFAULT 100,
  PRIMARY KEY (`tier`,`policy`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_limits` VALUES
('','search','daily','quota',20,NULL,NULL,NULL,'day','Asia/Tehran',NULL,NULL,NULL,0,NULL,NULL,NULL,2),
('','search','logins','sliding_window',3,NULL,'1d',NULL,NULL,NULL,'key:user',NULL,NULL,0,NULL,NULL,NULL,1),
('anonymous','','burst','fixed_window',0,NULL,'1s500ms',NULL,NULL,NULL,'ip+agent',NULL,NULL,0,NULL,NULL,NULL,1),
('free','','aim','quota',500,NULL,NULL,NULL,'week','UTC',NULL,NULL,NULL,1,NULL,NULL,NULL,3),
('free','','burst','token_bucket',10,10,'1s',NULL,NULL,NULL,'caller','cost',NULL,0,NULL,NULL,NULL,2),
('free','','monthly','quota',2000,NULL,NULL,NULL,'month',NULL,'account','requests','5xx,404',0,NULL,NULL,NULL,1),
('gold','','monthly','quota',1000000000000,NULL,NULL,NULL,'month',NULL,'account',NULL,NULL,0,NULL,NULL,NULL,1),
('gold','','running','concurrency',5,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,3,'newest_first','1m30s',2),
('gold','search','daily','quota',200,NULL,NULL,NULL,'day',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,2),
('gold','search','wide','sliding_window',50000,NULL,'1m',6,NULL,NULL,'all',NULL,NULL,0,NULL,NULL,NULL,1);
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
  `unit` varchar(16) DEFAULT NULL,
  `refund` text DEFAULT NULL,
  `shadow` tinyint(1) NOT NULL DEFAULT 0,
  `queue_size` int(11) DEFAULT NULL,
  `queue_order` varchar(32) DEFAULT NULL,
  `queue_max_wait` varchar(64) DEFAULT NULL,
  `sort_order` int(11) NOT NULL DEFAULT 100,
  PRIMARY KEY (`override_id`,`name`),
  CONSTRAINT `ratelimit_override_limits_ibfk_1` FOREIGN KEY (`override_id`) REFERENCES `ratelimit_overrides` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_override_limits` VALUES
(5,'burst','token_bucket',500,NULL,'1s',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,2),
(5,'search.daily','quota',900,NULL,NULL,NULL,'day',NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1);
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
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_overrides_customer` (`subject`,`account`,`is_temporary`)
) ENGINE=InnoDB AUTO_INCREMENT=6 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_overrides` VALUES
(1,'','acme','gold',1769850000000001,NULL,'it\'s \"paid\" \\ 日本 🎉',0),
(3,'acme','','staff',NULL,NULL,'',0),
(4,'base64:bnVsAP8=','','gold',NULL,NULL,'',0),
(5,'','acme','',NULL,4071513600000000,'',1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_policies` (
  `name` varchar(64) NOT NULL,
  `skip_limits` text DEFAULT NULL,
  `unlimited_tiers` text DEFAULT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_policies` VALUES
('billing','monthly,aim',NULL),
('search',NULL,'staff');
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
(1,'alice','',1798177627188749);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_schema` (
  `version` int(11) NOT NULL,
  `oldest_code` int(11) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_schema` VALUES
(1,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `ratelimit_sequences` (
  `name` varchar(16) NOT NULL,
  `latest` bigint(20) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_sequences` VALUES
('generation',1),
('history',17);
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
CREATE TABLE `ratelimit_tiers` (
  `name` varchar(64) NOT NULL,
  `tier_rank` int(11) NOT NULL DEFAULT 0,
  `unlimited` tinyint(1) NOT NULL DEFAULT 0,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_tiers` VALUES
('anonymous',-1,0),
('free',0,0),
('gold',2,0),
('staff',9,1);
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
  PRIMARY KEY (`id`),
  UNIQUE KEY `ratelimit_usage_period` (`subject`,`account`,`end_us`,`policy`,`name`,`period`,`count_by`),
  KEY `ratelimit_usage_end` (`end_us`,`id`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `ratelimit_usage` VALUES
(1,'','acme','','monthly','month','account',4039372800000000,4042051200000000,999999999999,1000000000000,0),
(2,'base64:bnVsAP8=','','search','daily','day','caller',4042051200000000,4042137600000000,7,20,1),
(3,'alice','','','monthly','month','caller',4042051200000000,4044470400000000,0,1000,0);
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
('0123456789abcdef0123456789abcdef',1,4042051200000000);
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;
