SET foreign_key_checks = 0;
CREATE TABLE `counters` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `counters` VALUES
(1,1),
(2,1),
(3,1),
(4,1),
(5,1),
(6,1);
CREATE TABLE `items` (
  `id` bigint(20) NOT NULL,
  `order_id` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `items_by_order` (`order_id`),
  CONSTRAINT `items_ibfk_1` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `items` VALUES
(7,7);
CREATE TABLE `items_old` (
  `id` bigint(20) NOT NULL,
  `order_id` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `order_id` (`order_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `items_old` VALUES
(1,1),
(2,2),
(3,3);
CREATE TABLE `orders` (
  `id` bigint(20) NOT NULL,
  `amount` decimal(12,2) DEFAULT NULL,
  `at` datetime DEFAULT NULL,
  `note` varchar(9) DEFAULT NULL,
  `data` blob DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `orders` VALUES
(7,NULL,NULL,NULL,NULL);
CREATE TABLE `orders_old` (
  `id` bigint(20) NOT NULL,
  `amount` decimal(12,2) DEFAULT NULL,
  `at` datetime DEFAULT NULL,
  `note` varchar(9) DEFAULT NULL,
  `data` blob DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `orders_old` VALUES
(1,1.25,'2026-01-01 02:03:04','订单',0x00FF),
(2,1.25,'2026-01-01 02:03:04','订单',0x00FF),
(3,1.25,'2026-01-01 02:03:04','订单',0x00FF);
CREATE TABLE `sent` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `sent` VALUES
(1,0),
(2,0),
(3,0),
(4,0),
(5,0),
(6,0);
CREATE TABLE `shard_1` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `shard_1` VALUES
(1,1),
(2,1),
(3,1),
(4,1),
(5,1),
(6,1);
CREATE TABLE `shard_2` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `shard_2` VALUES
(1,0),
(2,0),
(3,0),
(4,0),
(5,0),
(6,0);
CREATE TABLE `stamped` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL DEFAULT 0,
  `at` datetime DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `stamped` VALUES
(1,1,'2026-01-01 12:00:00'),
(2,0,'2026-01-02 12:00:00');
CREATE TABLE `steps` (
  `step` varchar(9) DEFAULT NULL,
  `is_on` int(11) NOT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `steps` VALUES
('first',1);
CREATE TABLE `stride_alerts` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `due` bigint(20) NOT NULL,
  `made_at` bigint(20) NOT NULL,
  `tries` bigint(20) NOT NULL DEFAULT 0,
  `of_run` bigint(20) DEFAULT NULL,
  `alert` longtext NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_alerts_by_due` (`due`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_archives` (
  `archive_table` varchar(190) NOT NULL,
  `root_table` varchar(190) NOT NULL,
  `origin` longtext NOT NULL,
  PRIMARY KEY (`archive_table`,`root_table`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_archives` VALUES
('items_old','orders_old','items'),
('orders_old','orders_old','orders');
CREATE TABLE `stride_audit` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `happened_at` bigint(20) NOT NULL,
  `actor` varchar(190) NOT NULL,
  `action` varchar(16) NOT NULL,
  `job` varchar(190) DEFAULT NULL,
  `run_id` bigint(20) DEFAULT NULL,
  `detail` longtext NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_audit_by_job` (`job`,`id`),
  KEY `stride_audit_by_run` (`run_id`,`id`),
  KEY `stride_audit_by_time` (`happened_at`)
) ENGINE=InnoDB AUTO_INCREMENT=18 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_audit` VALUES
(1,1798733136010,'ada@host','apply','undoable',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(2,1798733136107,'ada@host','run','undoable',1,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:05:36.107Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(3,1798733137705,'ada@host','apply','fleet',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(4,1798733137772,'ada@host','run','fleet',2,'{\"detail\":{\"limit\":2,\"scheduled_at\":\"2026-12-31T16:05:37.772Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(5,1798733139698,'ada@host','apply','beside',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(6,1798733139804,'ada@host','run','beside',3,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:05:39.804Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(7,1798733142109,'ada@host','apply','filed',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(8,1798733142188,'ada@host','run','filed',4,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:05:42.188Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(9,1798733143738,'ada@host','apply','called',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(10,1798733143827,'ada@host','run','called',5,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:05:43.827Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(11,1798733145211,'ada@host','apply','windowed',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(12,1798733145314,'ada@host','run','windowed',6,'{\"detail\":{\"scheduled_at\":\"2026-01-02T00:00:00Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(13,1798733146400,'ada@host','apply','timed',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(14,1798733146450,'ada@host','run','timed',7,'{\"detail\":{\"name\":\"later\",\"scheduled_at\":\"2099-01-01T00:00:00Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(15,1798733146869,'ada@host','apply','second',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(16,1798733146869,'ada@host','apply','first',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(17,1798733146933,'ada@host','run','first',8,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:05:46.933Z\"},\"params\":{},\"reason\":null,\"refused\":null}');
CREATE TABLE `stride_called` (
  `lineage` varchar(36) NOT NULL,
  `key_hash` varchar(36) NOT NULL,
  `run_uuid` varchar(36) NOT NULL,
  PRIMARY KEY (`lineage`,`key_hash`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_calls` (
  `run_uuid` varchar(36) NOT NULL,
  `range_no` bigint(20) NOT NULL,
  `chunk_no` bigint(20) NOT NULL,
  `slice_no` bigint(20) NOT NULL,
  `lineage` varchar(36) NOT NULL,
  `slice` longblob NOT NULL,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`,`slice_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_calls` VALUES
('c445abc2-c218-5512-9db2-da9b26524f59',0,0,0,'5c1f970f-cc8e-5c5c-8267-5cfdf4712975',0x7B2268656164223A7B22636F6E74657874223A7B226A6F62223A2263616C6C6564222C2272756E223A352C22617474656D7074223A302C227363686564756C65645F6174223A22323032362D31322D33315431363A30353A34332E3832375A222C2264617465223A22323032362D31322D3331222C2274696D657A6F6E65223A22555443222C22706172616D73223A7B7D2C227374617274223A2231222C2273746172745F696E636C7573697665223A747275652C22656E64223A2233222C226964656D706F74656E63795F6B6579223A2261336531336637382D396338652D343766662D393762662D3038663662326632653264302F302F30222C226E6F6465223A22766D3A313235313A34366635222C227368617264223A302C22736861726473223A312C2273686172645F706172616D65746572223A6E756C6C2C22736F75726365223A226D61696E222C227461626C65223A2273656E74227D2C226F63636173696F6E223A7B2272756E223A352C227363686564756C65645F6174223A313739383733333134333832372C2273696E6365223A302C22706172616D73223A7B7D7D2C22626F756E6473223A7B227374617274223A2231222C2273746172745F696E636C7573697665223A747275652C22656E64223A2233227D2C227368617264223A6E756C6C2C226C6973746564223A6E756C6C2C2273746F70735F6174223A6E756C6C2C227265646F6E65223A6E756C6C2C226C6566745F6F7574223A5B5D7D2C22676976656E223A5B7B226964223A312C226E223A307D2C7B226964223A322C226E223A307D2C7B226964223A332C226E223A307D5D2C227769746E657373223A6E756C6C7D),
('c445abc2-c218-5512-9db2-da9b26524f59',0,1,0,'5c1f970f-cc8e-5c5c-8267-5cfdf4712975',0x7B2268656164223A7B22636F6E74657874223A7B226A6F62223A2263616C6C6564222C2272756E223A352C22617474656D7074223A302C227363686564756C65645F6174223A22323032362D31322D33315431363A30353A34332E3832375A222C2264617465223A22323032362D31322D3331222C2274696D657A6F6E65223A22555443222C22706172616D73223A7B7D2C227374617274223A2233222C2273746172745F696E636C7573697665223A66616C73652C22656E64223A2236222C226964656D706F74656E63795F6B6579223A2261336531336637382D396338652D343766662D393762662D3038663662326632653264302F302F31222C226E6F6465223A22766D3A313235313A34366635222C227368617264223A302C22736861726473223A312C2273686172645F706172616D65746572223A6E756C6C2C22736F75726365223A226D61696E222C227461626C65223A2273656E74227D2C226F63636173696F6E223A7B2272756E223A352C227363686564756C65645F6174223A313739383733333134333832372C2273696E6365223A302C22706172616D73223A7B7D7D2C22626F756E6473223A7B227374617274223A2233222C2273746172745F696E636C7573697665223A66616C73652C22656E64223A2236227D2C227368617264223A6E756C6C2C226C6973746564223A6E756C6C2C2273746F70735F6174223A6E756C6C2C227265646F6E65223A6E756C6C2C226C6566745F6F7574223A5B5D7D2C22676976656E223A5B7B226964223A342C226E223A307D2C7B226964223A352C226E223A307D2C7B226964223A362C226E223A307D5D2C227769746E657373223A6E756C6C7D);
CREATE TABLE `stride_deadlines` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `due` bigint(20) NOT NULL,
  `job` varchar(190) NOT NULL,
  `run_id` bigint(20) DEFAULT NULL,
  `scheduled_at` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_deadlines_by_due` (`due`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_definitions` (
  `name` varchar(190) NOT NULL,
  `hash` varchar(36) NOT NULL,
  `from_file` bigint(20) NOT NULL,
  PRIMARY KEY (`name`,`hash`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_definitions` VALUES
('job:beside','16f2e6b0-4e4b-5c4d-9149-2a2cb22e38d6',0),
('job:called','8896a2de-e3d9-5eb9-8e50-2cc9808575b7',0),
('job:filed','4cd089bb-2009-5581-8a88-7dd3708eccb0',0),
('job:first','6ac6b7b1-6342-5990-8907-90f37b2d2e36',0),
('job:fleet','436ccf8c-d231-5020-8eb9-7dd571f791e6',0),
('job:second','0c720250-48f7-5e79-81aa-dd24ddcc071b',0),
('job:timed','828167fe-0cd4-5df9-b6d8-65e171742362',0),
('job:undoable','6c8cfc8f-2a24-5831-8507-7043ea8879fc',0),
('job:windowed','cefae078-a5a4-57fd-9072-b03504414725',0),
('source:main','none',0);
CREATE TABLE `stride_events` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `run_id` bigint(20) NOT NULL,
  `happened_at` bigint(20) NOT NULL,
  `kind` varchar(16) NOT NULL,
  `range_no` bigint(20) DEFAULT NULL,
  `attempt` bigint(20) DEFAULT NULL,
  `node` varchar(190) DEFAULT NULL,
  `detail` longtext DEFAULT NULL,
  `actor` varchar(190) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_events_by_run` (`run_id`,`id`)
) ENGINE=InnoDB AUTO_INCREMENT=58 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_events` VALUES
(1,1,1798733136107,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(2,1,1798733136107,'running',NULL,NULL,NULL,NULL,NULL),
(3,1,1798733136666,'planned',NULL,NULL,NULL,'1 range, 2 chunks',NULL),
(4,1,1798733136725,'claimed',0,1,'host:869:46fd',NULL,NULL),
(5,1,1798733137014,'done',0,1,'host:869:46fd','6 rows',NULL),
(6,1,1798733137094,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(7,1,1798733137147,'succeeded',NULL,NULL,NULL,NULL,NULL),
(8,2,1798733137772,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(9,2,1798733137772,'running',NULL,NULL,NULL,NULL,NULL),
(10,2,1798733138397,'claimed',0,1,'host:1014:b4ff',NULL,NULL),
(11,2,1798733138667,'done',0,1,'host:1014:b4ff','6 rows',NULL),
(12,2,1798733138701,'stopping',NULL,NULL,NULL,'to be paused',NULL),
(13,2,1798733138775,'paused',NULL,NULL,NULL,NULL,NULL),
(14,3,1798733139804,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(15,3,1798733139804,'running',NULL,NULL,NULL,NULL,NULL),
(16,3,1798733140695,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(17,3,1798733140795,'claimed',0,1,'host:1066:ee19',NULL,NULL),
(18,3,1798733141184,'done',0,1,'host:1066:ee19','3 rows',NULL),
(19,3,1798733141256,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(20,3,1798733141343,'succeeded',NULL,NULL,NULL,NULL,NULL),
(21,4,1798733142188,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(22,4,1798733142188,'running',NULL,NULL,NULL,NULL,NULL),
(23,4,1798733142591,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(24,4,1798733142649,'claimed',0,1,'host:1161:cf88',NULL,NULL),
(25,4,1798733142937,'done',0,1,'host:1161:cf88','3 rows',NULL),
(26,4,1798733142995,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(27,4,1798733143057,'succeeded',NULL,NULL,NULL,NULL,NULL),
(28,5,1798733143827,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(29,5,1798733143827,'running',NULL,NULL,NULL,NULL,NULL),
(30,5,1798733144159,'planned',NULL,NULL,NULL,'1 range, 2 chunks',NULL),
(31,5,1798733144227,'claimed',0,1,'host:1251:46f5',NULL,NULL),
(32,5,1798733144382,'failed',0,1,'host:1251:46f5','\"sh\" ended with exit status: 1: ',NULL),
(33,5,1798733144432,'stopping',NULL,NULL,NULL,'to be failed',NULL),
(34,5,1798733144482,'failed',NULL,NULL,NULL,'range 0 failed: \"sh\" ended with exit status: 1: ',NULL),
(35,6,1798733145314,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(36,6,1798733145314,'running',NULL,NULL,NULL,NULL,NULL),
(37,6,1798733145629,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(38,6,1798733145668,'claimed',0,1,'host:1290:5af4',NULL,NULL),
(39,6,1798733145734,'done',0,1,'host:1290:5af4','1 rows',NULL),
(40,6,1798733145770,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(41,6,1798733145792,'succeeded',NULL,NULL,NULL,NULL,NULL),
(42,7,1798733146450,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(43,8,1798733146933,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(44,8,1798733147106,'running',NULL,NULL,NULL,NULL,NULL),
(45,8,1798733147148,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(46,8,1798733147177,'claimed',0,1,'host:1341:1327',NULL,NULL),
(47,8,1798733147220,'done',0,1,'host:1341:1327','1 rows',NULL),
(48,8,1798733147239,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(49,8,1798733147265,'succeeded',NULL,NULL,NULL,NULL,NULL),
(50,9,1798733147296,'queued',NULL,NULL,NULL,NULL,NULL),
(51,9,1798733147296,'running',NULL,NULL,NULL,NULL,NULL),
(52,9,1798733147326,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(53,9,1798733147356,'claimed',0,1,'host:1341:1327',NULL,NULL),
(54,9,1798733147378,'failed',0,1,'host:1341:1327','Column \'is_on\' cannot be null (error 1048)',NULL),
(55,9,1798733147394,'stopping',NULL,NULL,NULL,'to be failed',NULL),
(56,9,1798733147441,'failed',NULL,NULL,NULL,'range 0 failed: Column \'is_on\' cannot be null (error 1048)',NULL),
(57,8,1798733147482,'flow ended',NULL,NULL,NULL,'failed',NULL);
CREATE TABLE `stride_flow_runs` (
  `flow` bigint(20) NOT NULL,
  `job` varchar(190) NOT NULL,
  `run_id` bigint(20) NOT NULL,
  PRIMARY KEY (`flow`,`job`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_flow_runs` VALUES
(8,'first',8),
(8,'second',9);
CREATE TABLE `stride_flows` (
  `id` bigint(20) NOT NULL,
  `job` varchar(190) NOT NULL,
  `state` varchar(16) NOT NULL,
  `has_turn` bigint(20) NOT NULL DEFAULT 0,
  `changed` bigint(20) NOT NULL DEFAULT 1,
  `sealed` bigint(20) NOT NULL DEFAULT 0,
  `halt` varchar(16) DEFAULT NULL,
  `finished_at` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_flows_by_state` (`state`,`job`,`id`),
  KEY `stride_flows_by_change` (`changed`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_flows` VALUES
(8,'first','failed',0,0,0,NULL,1798733147482);
CREATE TABLE `stride_gates` (
  `run_uuid` varchar(36) NOT NULL,
  `namespace` varchar(40) NOT NULL,
  `job` varchar(190) NOT NULL,
  `epoch` bigint(20) NOT NULL,
  `skipped_count` bigint(20) NOT NULL,
  `succeeded` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `sealed_at` bigint(20) DEFAULT NULL,
  `of_run` varchar(36) DEFAULT NULL,
  `source_name` varchar(190) DEFAULT NULL,
  `standing` varchar(16) DEFAULT NULL,
  `variant` varchar(36) DEFAULT NULL,
  `scheduled_at` bigint(20) DEFAULT NULL,
  `listed` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`run_uuid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_gates` VALUES
('39fc1108-42ec-5026-98d7-b87b65aa947a','stride','filed',2,0,1,1798733142490,NULL,'050e187c-28cf-4f34-be0f-0f37a283df61','main','stopped','',1798733142188,0),
('4f226662-4f44-5cce-97ce-f65c64819505','stride','undoable',2,0,1,1798733136531,NULL,'ffd7fcf9-d4ee-4549-a653-8036564d8094','main','stopped','',1798733136107,0),
('7d0c1365-1cf3-56b8-8ca7-44831729fb36','stride','second',2,0,0,1798733147318,NULL,'d13112c0-93e6-4ca7-8890-48778c0ee68b','main','stopped','',1798733146933,0),
('7d429e56-e2f4-5cb9-bc2f-daee33aaebad','stride','beside',2,0,1,1798733140308,NULL,'1429a228-1cff-467e-9eb0-616e64265c4c','main','stopped','',1798733139804,0),
('98208b88-a5ac-5d88-87c3-4a16b23191d3','stride','fleet',2,0,0,1798733138110,NULL,'0740f991-220a-4b71-961b-c98d74dd056b','main','stopped','',1798733137772,0),
('c445abc2-c218-5512-9db2-da9b26524f59','stride','called',2,0,0,1798733144070,NULL,'a3e13f78-9c8e-47ff-97bf-08f6b2f2e2d0','main','stopped','',1798733143827,0),
('d74cd74f-39a1-5ba8-b6ba-92432ad909c2','stride','windowed',2,0,1,1798733145537,NULL,'e986a89d-aa53-486d-8404-95961a0e791a','main','stopped','',1767312000000,0),
('ecea3ccb-0c55-5473-9c4e-f2a1a295a171','stride','first',2,0,1,1798733147143,NULL,'b351227c-8c37-4040-959e-648ad71499fa','main','stopped','',1798733146933,0),
('version','','',3,0,1,0,NULL,NULL,NULL,NULL,NULL,NULL,0);
CREATE TABLE `stride_jobs` (
  `name` varchar(190) NOT NULL,
  `definition` longtext NOT NULL,
  `anchor` bigint(20) NOT NULL,
  `next_at` bigint(20) DEFAULT NULL,
  `paused` bigint(20) NOT NULL,
  `retired` bigint(20) NOT NULL,
  `last_fired` longtext NOT NULL,
  `last_success` bigint(20) DEFAULT NULL,
  `since_at` bigint(20) NOT NULL,
  `paced_until` bigint(20) NOT NULL DEFAULT 0,
  `missed_from` bigint(20) DEFAULT NULL,
  `timer_at` bigint(20) DEFAULT NULL,
  `timer_count` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`name`),
  KEY `stride_jobs_by_next` (`next_at`),
  KEY `stride_jobs_by_timer` (`timer_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_jobs` VALUES
('beside','{\"archive\":{\"files\":null,\"source\":null,\"suffix\":\"_old\"},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id <= 3\"}',1798733139698,NULL,0,0,'{}',1798733141343,1798733139804,0,NULL,NULL,0),
('called','{\"chunk_size\":3,\"command\":[\"sh\",\"-c\",\"test -e go && sed s/:0/:1/\"],\"range_size\":6,\"read\":\"SELECT id, n FROM sent WHERE {chunk}\",\"retries\":0,\"source\":\"main\",\"table\":\"sent\",\"write\":{\"if_unchanged\":[],\"may_be_empty\":false,\"mode\":\"update\",\"on\":[],\"source\":null,\"table\":null}}',1798733143738,NULL,0,0,'{}',NULL,0,0,NULL,NULL,0),
('filed','{\"archive\":{\"files\":\"files\",\"source\":null,\"suffix\":null},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id BETWEEN 4 AND 6\"}',1798733142109,NULL,0,0,'{}',1798733143057,1798733142188,0,NULL,NULL,0),
('first','{\"chunk_size\":3,\"flow\":{\"jobs\":{\"second\":{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}},\"root\":\"first\"},\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'first\', 1)\"]}',1798733146869,NULL,0,0,'{}',1798733147265,1798733146933,0,NULL,NULL,0),
('fleet','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE {table} SET n = n + 1 WHERE {chunk}\"],\"tables\":[\"shard_{1..2}\"]}',1798733137705,NULL,0,0,'{}',NULL,0,0,NULL,NULL,0),
('second','{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}',1798733146869,NULL,0,0,'{}',NULL,0,0,NULL,NULL,0),
('timed','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'timed\', 1)\"]}',1798733146400,NULL,0,0,'{}',NULL,0,0,NULL,4070908800000,1),
('undoable','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE counters SET n = n + 1 WHERE {chunk}\"],\"table\":\"counters\",\"undo\":true}',1798733136010,NULL,0,0,'{}',1798733137147,1798733136107,0,NULL,NULL,0),
('windowed','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE stamped SET n = n + 1 WHERE {chunk}\"],\"table\":\"stamped\",\"where\":\"at >= :run.since AND at < :run.scheduled_at\"}',1798733145211,NULL,0,0,'{}',1798733145792,1767312000000,0,NULL,NULL,0);
CREATE TABLE `stride_keys` (
  `run_id` bigint(20) NOT NULL,
  `kind` varchar(16) NOT NULL,
  `key_no` bigint(20) NOT NULL,
  `key_text` longtext NOT NULL,
  `error` longtext DEFAULT NULL,
  `range_no` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`run_id`,`kind`,`key_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_leader` (
  `id` bigint(20) NOT NULL,
  `epoch` bigint(20) NOT NULL,
  `node` varchar(190) DEFAULT NULL,
  `lease_until` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_leader` VALUES
(1,1,NULL,0);
CREATE TABLE `stride_ledger` (
  `run_uuid` varchar(36) NOT NULL,
  `range_no` bigint(20) NOT NULL,
  `chunk_no` bigint(20) NOT NULL,
  `version` bigint(20) NOT NULL,
  `done` bigint(20) NOT NULL,
  `last_key` longtext DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `skipped_count` bigint(20) NOT NULL DEFAULT 0,
  `written_count` bigint(20) NOT NULL DEFAULT 0,
  `call_for` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ledger` VALUES
('39fc1108-42ec-5026-98d7-b87b65aa947a',-100,0,1,1,NULL,0,0,0,NULL),
('39fc1108-42ec-5026-98d7-b87b65aa947a',0,0,1,1,'\"6\"',3,0,0,NULL),
('4f226662-4f44-5cce-97ce-f65c64819505',-100,0,1,1,NULL,0,0,0,NULL),
('4f226662-4f44-5cce-97ce-f65c64819505',0,0,2,1,'\"3\"',3,0,0,NULL),
('4f226662-4f44-5cce-97ce-f65c64819505',0,1,1,1,'\"6\"',3,0,0,NULL),
('7d0c1365-1cf3-56b8-8ca7-44831729fb36',-100,0,1,1,NULL,0,0,0,NULL),
('7d429e56-e2f4-5cb9-bc2f-daee33aaebad',-100,0,1,1,NULL,0,0,0,NULL),
('7d429e56-e2f4-5cb9-bc2f-daee33aaebad',0,0,1,1,'\"3\"',3,0,0,NULL),
('98208b88-a5ac-5d88-87c3-4a16b23191d3',-100,0,1,1,NULL,0,0,0,NULL),
('98208b88-a5ac-5d88-87c3-4a16b23191d3',0,0,2,1,'\"3\"',3,0,0,NULL),
('98208b88-a5ac-5d88-87c3-4a16b23191d3',0,1,1,1,'\"6\"',3,0,0,NULL),
('c445abc2-c218-5512-9db2-da9b26524f59',-100,0,1,1,NULL,0,0,0,NULL),
('c445abc2-c218-5512-9db2-da9b26524f59',0,0,0,0,NULL,0,0,0,-1),
('c445abc2-c218-5512-9db2-da9b26524f59',0,1,0,0,NULL,0,0,0,-1),
('d74cd74f-39a1-5ba8-b6ba-92432ad909c2',-100,0,1,1,NULL,0,0,0,NULL),
('d74cd74f-39a1-5ba8-b6ba-92432ad909c2',0,0,1,1,'\"1\"',1,0,0,NULL),
('ecea3ccb-0c55-5473-9c4e-f2a1a295a171',-100,0,1,1,NULL,0,0,0,NULL),
('ecea3ccb-0c55-5473-9c4e-f2a1a295a171',0,0,1,1,NULL,1,0,0,NULL);
CREATE TABLE `stride_lingering` (
  `run_id` bigint(20) NOT NULL,
  `detail` longtext NOT NULL,
  `is_open` bigint(20) NOT NULL DEFAULT 1,
  PRIMARY KEY (`run_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_lingering` VALUES
(6,'{\"transactions\":[],\"rows\":{\"4023\":1},\"done\":0}',0);
CREATE TABLE `stride_log_sizes` (
  `run_id` bigint(20) NOT NULL,
  `line_count` bigint(20) NOT NULL DEFAULT 0,
  `byte_count` bigint(20) NOT NULL DEFAULT 0,
  `dropped` bigint(20) NOT NULL DEFAULT 0,
  `dropped_at` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`run_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_logs` (
  `run_id` bigint(20) NOT NULL,
  `line_no` bigint(20) NOT NULL,
  `line` longtext NOT NULL,
  PRIMARY KEY (`run_id`,`line_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_marks` (
  `id` varchar(36) NOT NULL,
  `version` bigint(20) NOT NULL,
  `mark` bigint(20) NOT NULL,
  `foreign_mark` bigint(20) NOT NULL,
  `run_no` bigint(20) NOT NULL,
  `of_run` varchar(36) NOT NULL,
  `node` varchar(190) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_marks` VALUES
('0353462e-3455-5653-a7d3-28e17d5f0dbb',1,1798733137772,0,2,'0740f991-220a-4b71-961b-c98d74dd056b','host:1014:b4ff'),
('1080e2e8-51eb-5ef4-9ba5-4d627faf8d9a',1,1798733143827,0,5,'a3e13f78-9c8e-47ff-97bf-08f6b2f2e2d0','host:1251:46f5'),
('10ecc32a-c04f-5b94-8610-cb8114693e78',1,1798733142188,0,4,'050e187c-28cf-4f34-be0f-0f37a283df61','host:1161:cf88'),
('2576f291-5224-58cb-8ffe-18df376fa2f7',1,1798733146933,0,8,'b351227c-8c37-4040-959e-648ad71499fa','host:1341:1327'),
('50fd3905-8e63-571d-8b2c-179ab99b6988',1,1767312000000,0,6,'e986a89d-aa53-486d-8404-95961a0e791a','host:1290:5af4'),
('73d1bd61-b422-5415-ae61-f54e3197ba18',1,1798733136107,0,1,'ffd7fcf9-d4ee-4549-a653-8036564d8094','host:869:46fd'),
('b83f7a20-cf13-510d-9e28-46f4be741986',1,1798733139804,0,3,'1429a228-1cff-467e-9eb0-616e64265c4c','host:1066:ee19'),
('d448ac5a-1c92-5154-979d-628af7327212',1,1798733146933,0,9,'d13112c0-93e6-4ca7-8890-48778c0ee68b','host:1341:1327');
CREATE TABLE `stride_members` (
  `node` varchar(190) NOT NULL,
  `kind` varchar(16) NOT NULL,
  `info` longtext NOT NULL,
  `started_at` bigint(20) NOT NULL,
  `lease_until` bigint(20) NOT NULL,
  PRIMARY KEY (`node`,`kind`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_moves` (
  `run_uuid` varchar(36) NOT NULL,
  `token` varchar(36) NOT NULL,
  `tally` longtext DEFAULT NULL,
  `bereft` longtext DEFAULT NULL,
  PRIMARY KEY (`run_uuid`,`token`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_moves` VALUES
('39fc1108-42ec-5026-98d7-b87b65aa947a','c383dad8-d2b3-43c6-8637-cb1b36a7494a','{\"items\":3,\"orders\":3}',NULL),
('7d429e56-e2f4-5cb9-bc2f-daee33aaebad','49829287-512a-42e9-902c-b1204351dc86','{\"items\":3,\"orders\":3}',NULL);
CREATE TABLE `stride_parts` (
  `run_id` bigint(20) NOT NULL,
  `part_no` bigint(20) NOT NULL,
  `plan` longtext DEFAULT NULL,
  `planned` bigint(20) NOT NULL,
  `site` longtext DEFAULT NULL,
  `source_name` varchar(190) DEFAULT NULL,
  `error` longtext DEFAULT NULL,
  PRIMARY KEY (`run_id`,`part_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_parts` VALUES
(1,0,'{\"layout\":{\"table\":\"`counters`\",\"name\":\"counters\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"counters\":{\"name\":\"stored_2.counters\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false,\"record\":{\"source\":\"main\",\"engine\":\"mysql\",\"schema\":\"stored_2\",\"table\":\"stride_undo_ffd7fcf9d4ee4549a653_0\",\"is_qualified\":false,\"entry\":null,\"recorded\":\"counters\"}}',1,NULL,NULL,NULL),
(2,0,'{\"layout\":{\"table\":\"`stored_2`.`shard_1`\",\"name\":\"shard_1\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"stored_2.shard_1\":{\"name\":\"stored_2.shard_1\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,'{\"source\":\"main\",\"engine\":\"mysql\",\"schema\":\"stored_2\",\"table\":\"shard_1\",\"is_qualified\":false,\"entry\":[0,\"1\"]}','main',NULL),
(2,1,'{\"layout\":{\"table\":\"`stored_2`.`shard_2`\",\"name\":\"shard_2\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"stored_2.shard_2\":{\"name\":\"stored_2.shard_2\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,'{\"source\":\"main\",\"engine\":\"mysql\",\"schema\":\"stored_2\",\"table\":\"shard_2\",\"is_qualified\":false,\"entry\":[1,\"2\"]}','main',NULL),
(3,0,'{\"layout\":{\"table\":\"`orders`\",\"name\":\"orders\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"3\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"3\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":7,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"orders\":{\"name\":\"stored_2.orders\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL),
(4,0,'{\"layout\":{\"table\":\"`orders`\",\"name\":\"orders\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"4\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":4,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"orders\":{\"name\":\"stored_2.orders\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL),
(5,0,'{\"layout\":{\"table\":\"`sent`\",\"name\":\"sent\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"sent\":{\"name\":\"stored_2.sent\",\"number\":null,\"made_at\":null}}}},\"columns\":[\"id\",\"n\"]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL),
(6,0,'{\"layout\":{\"table\":\"`stamped`\",\"name\":\"stamped\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"1\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"1\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":2,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"stamped\":{\"name\":\"stored_2.stamped\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL);
CREATE TABLE `stride_polls` (
  `run_id` bigint(20) NOT NULL,
  `call_key` varchar(190) NOT NULL,
  `range_no` bigint(20) NOT NULL,
  `location` longtext NOT NULL,
  `state` varchar(16) NOT NULL,
  `began_at` bigint(20) NOT NULL,
  `due` bigint(20) NOT NULL,
  `heard_at` bigint(20) NOT NULL,
  PRIMARY KEY (`run_id`,`call_key`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_pruned` (
  `id` bigint(20) NOT NULL,
  `uuid` varchar(36) NOT NULL,
  `job` varchar(190) NOT NULL,
  `variant` varchar(36) NOT NULL,
  `listed` bigint(20) NOT NULL,
  `worked` bigint(20) NOT NULL,
  `scheduled_at` bigint(20) NOT NULL,
  `since_at` bigint(20) NOT NULL,
  `state` varchar(16) NOT NULL,
  `row_count` bigint(20) NOT NULL,
  `awaited` bigint(20) NOT NULL,
  `full_variant` varchar(36) NOT NULL,
  `run_date` varchar(16) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_pruned_by_time` (`job`,`scheduled_at`),
  KEY `stride_pruned_by_job` (`job`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_ranges` (
  `run_id` bigint(20) NOT NULL,
  `range_no` bigint(20) NOT NULL,
  `of_run` bigint(20) NOT NULL,
  `attempt` bigint(20) NOT NULL DEFAULT 0,
  `state` varchar(16) NOT NULL DEFAULT 'pending',
  `failures` bigint(20) NOT NULL DEFAULT 0,
  `crashes` bigint(20) NOT NULL DEFAULT 0,
  `node` varchar(190) DEFAULT NULL,
  `due` bigint(20) NOT NULL DEFAULT 0,
  `chunks` bigint(20) NOT NULL,
  `first_chunk` bigint(20) NOT NULL,
  `slots` bigint(20) NOT NULL DEFAULT 0,
  `row_count` bigint(20) NOT NULL DEFAULT 0,
  `error` longtext DEFAULT NULL,
  `digest` varchar(64) DEFAULT NULL,
  `extent` longtext NOT NULL,
  `part_no` bigint(20) NOT NULL DEFAULT 0,
  `pushed` longtext DEFAULT NULL,
  `chunks_done` bigint(20) NOT NULL DEFAULT 0,
  `idle_tries` bigint(20) NOT NULL DEFAULT 0,
  `began_at` bigint(20) DEFAULT NULL,
  `source_name` varchar(190) DEFAULT NULL,
  `polled` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`run_id`,`range_no`),
  KEY `stride_ranges_by_state` (`state`,`of_run`,`range_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ranges` VALUES
(1,0,1,1,'done',0,0,'host:869:46fd',0,2,0,2,6,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733136840,NULL,0),
(2,0,2,1,'done',0,0,'host:1014:b4ff',0,2,0,2,6,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733138490,'main',0),
(2,1,2,0,'pending',0,0,NULL,0,2,2,0,0,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',1,NULL,0,0,NULL,'main',0),
(3,0,3,1,'done',0,0,'host:1066:ee19',0,1,0,1,3,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"3\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733141105,NULL,0),
(4,0,4,1,'done',0,0,'host:1161:cf88',0,1,0,1,3,NULL,NULL,'{\"bounds\":{\"start\":\"4\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733142841,NULL,0),
(5,0,5,1,'failed',1,0,'host:1251:46f5',1798733144882,2,0,2,0,'\"sh\" ended with exit status: 1: ',NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733144340,NULL,0),
(6,0,6,1,'done',0,0,'host:1290:5af4',0,1,0,1,1,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"1\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,NULL,NULL,0),
(8,0,8,1,'done',0,0,'host:1341:1327',0,1,0,1,1,NULL,NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,NULL,NULL,0),
(9,0,9,1,'failed',1,0,'host:1341:1327',1798733147878,1,0,1,0,'Column \'is_on\' cannot be null (error 1048)',NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,NULL,NULL,0);
CREATE TABLE `stride_runs` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `uuid` varchar(36) NOT NULL,
  `job` varchar(190) NOT NULL,
  `origin` varchar(16) NOT NULL,
  `one_key` longtext DEFAULT NULL,
  `scheduled_at` bigint(20) NOT NULL,
  `definition` longtext NOT NULL,
  `state` varchar(16) NOT NULL,
  `outcome` varchar(16) DEFAULT NULL,
  `epoch` bigint(20) NOT NULL,
  `opened` bigint(20) NOT NULL,
  `round_no` bigint(20) NOT NULL,
  `revision` bigint(20) NOT NULL,
  `since_at` bigint(20) NOT NULL,
  `started_at` bigint(20) DEFAULT NULL,
  `finished_at` bigint(20) DEFAULT NULL,
  `planned` bigint(20) NOT NULL,
  `range_count` bigint(20) NOT NULL,
  `chunk_count` bigint(20) NOT NULL,
  `chunk_limit` bigint(20) DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `chunks_done` bigint(20) NOT NULL,
  `held` longtext DEFAULT NULL,
  `problem` longtext DEFAULT NULL,
  `error` longtext DEFAULT NULL,
  `sealed` bigint(20) NOT NULL,
  `slot` bigint(20) DEFAULT NULL,
  `notify_at` bigint(20) DEFAULT NULL,
  `notify_tries` bigint(20) NOT NULL DEFAULT 0,
  `resumes` bigint(20) NOT NULL DEFAULT 0,
  `stage` varchar(16) NOT NULL DEFAULT 'before',
  `gates` longtext DEFAULT NULL,
  `allowance` bigint(20) DEFAULT NULL,
  `skipped_count` bigint(20) NOT NULL DEFAULT 0,
  `doubted` bigint(20) NOT NULL DEFAULT 0,
  `consent` bigint(20) NOT NULL DEFAULT 0,
  `conflict_count` bigint(20) NOT NULL DEFAULT 0,
  `written_count` bigint(20) NOT NULL DEFAULT 0,
  `late_count` bigint(20) NOT NULL DEFAULT 0,
  `given` longtext DEFAULT NULL,
  `variant` varchar(36) NOT NULL DEFAULT '',
  `full_variant` varchar(36) NOT NULL DEFAULT '',
  `run_date` varchar(16) NOT NULL DEFAULT '',
  `anew` bigint(20) NOT NULL DEFAULT 0,
  `awaited` bigint(20) NOT NULL DEFAULT 0,
  `sources` longtext DEFAULT NULL,
  `only_parts` longtext DEFAULT NULL,
  `key_count` bigint(20) DEFAULT NULL,
  `missing` bigint(20) DEFAULT NULL,
  `undoes` bigint(20) DEFAULT NULL,
  `undone_by` bigint(20) DEFAULT NULL,
  `forgotten` bigint(20) NOT NULL DEFAULT 0,
  `record_rows` bigint(20) NOT NULL DEFAULT 0,
  `record_bytes` bigint(20) NOT NULL DEFAULT 0,
  `moved` longtext DEFAULT NULL,
  `stamp` bigint(20) NOT NULL DEFAULT 0,
  `consumers` longtext DEFAULT NULL,
  `timer` longtext DEFAULT NULL,
  `shown` bigint(20) NOT NULL DEFAULT 1,
  `flow` bigint(20) DEFAULT NULL,
  `worked` bigint(20) NOT NULL DEFAULT 0,
  `resumed_at` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `stride_runs_by_slot` (`job`,`slot`),
  KEY `stride_runs_by_state` (`state`,`job`),
  KEY `stride_runs_by_finish` (`finished_at`),
  KEY `stride_runs_by_notify` (`notify_at`),
  KEY `stride_runs_by_time` (`job`,`scheduled_at`),
  KEY `stride_runs_shown` (`shown`,`id`),
  KEY `stride_shown_by_job` (`job`,`shown`,`id`),
  KEY `stride_shown_by_time` (`shown`,`scheduled_at`)
) ENGINE=InnoDB AUTO_INCREMENT=10 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_runs` VALUES
(1,'ffd7fcf9-d4ee-4549-a653-8036564d8094','undoable','manual',NULL,1798733136107,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE counters SET n = n + 1 WHERE {chunk}\"],\"table\":\"counters\",\"undo\":true}','succeeded',NULL,2,1,0,0,0,1798733136107,1798733137147,1,1,2,NULL,6,2,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,6,16384,'{}',5803849780456954364,'[]',NULL,1,NULL,1040,NULL),
(2,'0740f991-220a-4b71-961b-c98d74dd056b','fleet','manual',NULL,1798733137772,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE {table} SET n = n + 1 WHERE {chunk}\"],\"tables\":[\"shard_{1..2}\"]}','paused',NULL,2,1,0,0,0,1798733137772,NULL,0,2,4,2,6,2,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{\"main\":{\"place\":\"\",\"parts\":{\"start\":0,\"end\":2},\"opened\":1}}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',1251213737820210545,'[]',NULL,1,NULL,1003,NULL),
(3,'1429a228-1cff-467e-9eb0-616e64265c4c','beside','manual',NULL,1798733139804,'{\"archive\":{\"files\":null,\"source\":null,\"suffix\":\"_old\"},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id <= 3\"}','succeeded',NULL,2,1,0,0,0,1798733139804,1798733141343,1,1,1,NULL,3,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{\"items\":3,\"orders\":3}',1637423866144281438,'[]',NULL,1,NULL,1539,NULL),
(4,'050e187c-28cf-4f34-be0f-0f37a283df61','filed','manual',NULL,1798733142188,'{\"archive\":{\"files\":\"files\",\"source\":null,\"suffix\":null},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id BETWEEN 4 AND 6\"}','succeeded',NULL,2,1,0,0,0,1798733142188,1798733143057,1,1,1,NULL,3,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{\"items\":3,\"orders\":3}',5120039195615040500,'[]',NULL,1,NULL,869,NULL),
(5,'a3e13f78-9c8e-47ff-97bf-08f6b2f2e2d0','called','manual',NULL,1798733143827,'{\"chunk_size\":3,\"command\":[\"sh\",\"-c\",\"test -e go && sed s/:0/:1/\"],\"range_size\":6,\"read\":\"SELECT id, n FROM sent WHERE {chunk}\",\"retries\":0,\"source\":\"main\",\"table\":\"sent\",\"write\":{\"if_unchanged\":[],\"may_be_empty\":false,\"mode\":\"update\",\"on\":[],\"source\":null,\"table\":null}}','failed',NULL,2,1,0,0,0,1798733143827,1798733144482,1,1,2,NULL,0,0,NULL,NULL,'range 0 failed: \"sh\" ended with exit status: 1: ',0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',2663482199388672446,'[]',NULL,1,NULL,655,NULL),
(6,'e986a89d-aa53-486d-8404-95961a0e791a','windowed','manual',NULL,1767312000000,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE stamped SET n = n + 1 WHERE {chunk}\"],\"table\":\"stamped\",\"where\":\"at >= :run.since AND at < :run.scheduled_at\"}','succeeded',NULL,2,1,0,0,0,1798733145314,1798733145792,1,1,1,NULL,1,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-01-02',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',2862816748336637992,'[]',NULL,1,NULL,478,NULL),
(7,'b2de279a-86a0-4ff6-b2f2-700b3592d002','timed','timer','timer',4070908800000,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'timed\', 1)\"]}','waiting',NULL,1,0,0,0,0,NULL,NULL,0,0,0,NULL,0,0,NULL,NULL,NULL,0,NULL,NULL,0,0,'before','[]',NULL,0,0,0,0,0,0,'{}','','','2099-01-01',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',7195646839299651080,'[]','\"later\"',0,NULL,0,NULL),
(8,'b351227c-8c37-4040-959e-648ad71499fa','first','manual',NULL,1798733146933,'{\"chunk_size\":3,\"flow\":{\"jobs\":{\"second\":{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}},\"root\":\"first\"},\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'first\', 1)\"]}','succeeded',NULL,2,1,0,0,0,1798733147106,1798733147265,1,1,1,NULL,1,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',8967332267406711943,'[]',NULL,1,8,159,NULL),
(9,'d13112c0-93e6-4ca7-8890-48778c0ee68b','second','flow',NULL,1798733146933,'{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}','failed',NULL,2,1,0,0,0,1798733147296,1798733147441,1,1,1,NULL,0,0,NULL,NULL,'range 0 failed: Column \'is_on\' cannot be null (error 1048)',0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',1945482125510267758,'[]',NULL,1,8,145,NULL);
CREATE TABLE `stride_schema` (
  `id` bigint(20) NOT NULL,
  `step` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_schema` VALUES
(1,103);
CREATE TABLE `stride_settings` (
  `name` varchar(190) NOT NULL,
  `amount` bigint(20) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_settings` VALUES
('apply',0);
CREATE TABLE `stride_skipped` (
  `run_uuid` varchar(36) NOT NULL,
  `range_no` bigint(20) NOT NULL,
  `chunk_no` bigint(20) NOT NULL,
  `key_no` bigint(20) NOT NULL,
  `detail` longtext NOT NULL,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`,`key_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_timers` (
  `run_id` bigint(20) NOT NULL,
  `job` varchar(190) NOT NULL,
  `name_hash` varchar(36) DEFAULT NULL,
  `due_at` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`run_id`),
  UNIQUE KEY `stride_timers_by_name` (`name_hash`),
  KEY `stride_timers_by_due` (`job`,`due_at`,`run_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_timers` VALUES
(7,'timed','7302ee33-f751-5945-ad3a-5fbb65b3879d',4070908800000);
CREATE TABLE `stride_undo_ffd7fcf9d4ee4549a653_0` (
  `stride_no` bigint(20) NOT NULL,
  `stride_change` char(1) NOT NULL,
  `key_id` bigint(20) DEFAULT NULL,
  `old_n` int(11) DEFAULT NULL,
  `new_n` int(11) DEFAULT NULL,
  PRIMARY KEY (`stride_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_undo_ffd7fcf9d4ee4549a653_0` VALUES
(0,'u',1,0,1),
(1,'u',2,0,1),
(2,'u',3,0,1),
(4294967296,'u',4,0,1),
(4294967297,'u',5,0,1),
(4294967298,'u',6,0,1);
CREATE TABLE `stride_windows` (
  `job` varchar(190) NOT NULL,
  `variant` varchar(36) NOT NULL,
  `mark` bigint(20) NOT NULL,
  PRIMARY KEY (`job`,`variant`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_windows` VALUES
('windowed','',1767312000000);
CREATE TABLE `switches` (
  `is_on` int(11) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
