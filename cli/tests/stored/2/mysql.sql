SET foreign_key_checks = 0;
CREATE TABLE `counters` (
  `id` bigint NOT NULL,
  `n` int NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `counters` VALUES
(1,1),
(2,1),
(3,1),
(4,1),
(5,1),
(6,1);
CREATE TABLE `items` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `items_by_order` (`order_id`),
  CONSTRAINT `items_ibfk_1` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `items` VALUES
(7,7);
CREATE TABLE `items_old` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `order_id` (`order_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `items_old` VALUES
(1,1),
(2,2),
(3,3);
CREATE TABLE `orders` (
  `id` bigint NOT NULL,
  `amount` decimal(12,2) DEFAULT NULL,
  `at` datetime DEFAULT NULL,
  `note` varchar(9) DEFAULT NULL,
  `data` blob,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `orders` VALUES
(7,NULL,NULL,NULL,NULL);
CREATE TABLE `orders_old` (
  `id` bigint NOT NULL,
  `amount` decimal(12,2) DEFAULT NULL,
  `at` datetime DEFAULT NULL,
  `note` varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_ai_ci DEFAULT NULL,
  `data` blob,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `orders_old` VALUES
(1,1.25,'2026-01-01 02:03:04','订单',0x00FF),
(2,1.25,'2026-01-01 02:03:04','订单',0x00FF),
(3,1.25,'2026-01-01 02:03:04','订单',0x00FF);
CREATE TABLE `sent` (
  `id` bigint NOT NULL,
  `n` int NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `sent` VALUES
(1,0),
(2,0),
(3,0),
(4,0),
(5,0),
(6,0);
CREATE TABLE `shard_1` (
  `id` bigint NOT NULL,
  `n` int NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `shard_1` VALUES
(1,1),
(2,1),
(3,1),
(4,1),
(5,1),
(6,1);
CREATE TABLE `shard_2` (
  `id` bigint NOT NULL,
  `n` int NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `shard_2` VALUES
(1,0),
(2,0),
(3,0),
(4,0),
(5,0),
(6,0);
CREATE TABLE `stamped` (
  `id` bigint NOT NULL,
  `n` int NOT NULL DEFAULT '0',
  `at` datetime DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `stamped` VALUES
(1,1,'2026-01-01 12:00:00'),
(2,0,'2026-01-02 12:00:00');
CREATE TABLE `steps` (
  `step` varchar(9) DEFAULT NULL,
  `is_on` int NOT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `steps` VALUES
('first',1);
CREATE TABLE `stride_alerts` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `due` bigint NOT NULL,
  `made_at` bigint NOT NULL,
  `tries` bigint NOT NULL DEFAULT '0',
  `of_run` bigint DEFAULT NULL,
  `alert` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_alerts_by_due` (`due`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_archives` (
  `archive_table` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `root_table` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `origin` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`archive_table`,`root_table`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_archives` VALUES
('items_old','orders_old','items'),
('orders_old','orders_old','orders');
CREATE TABLE `stride_audit` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `happened_at` bigint NOT NULL,
  `actor` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `action` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `run_id` bigint DEFAULT NULL,
  `detail` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_audit_by_job` (`job`,`id`),
  KEY `stride_audit_by_run` (`run_id`,`id`),
  KEY `stride_audit_by_time` (`happened_at`)
) ENGINE=InnoDB AUTO_INCREMENT=18 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_audit` VALUES
(1,1798733156474,'ada@host','apply','undoable',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(2,1798733156624,'ada@host','run','undoable',1,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:05:56.624Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(3,1798733158993,'ada@host','apply','fleet',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(4,1798733159089,'ada@host','run','fleet',2,'{\"detail\":{\"limit\":2,\"scheduled_at\":\"2026-12-31T16:05:59.089Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(5,1798733160890,'ada@host','apply','beside',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(6,1798733161031,'ada@host','run','beside',3,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:06:01.031Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(7,1798733163427,'ada@host','apply','filed',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(8,1798733163502,'ada@host','run','filed',4,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:06:03.502Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(9,1798733166000,'ada@host','apply','called',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(10,1798733166159,'ada@host','run','called',5,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:06:06.159Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(11,1798733168617,'ada@host','apply','windowed',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(12,1798733168763,'ada@host','run','windowed',6,'{\"detail\":{\"scheduled_at\":\"2026-01-02T00:00:00Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(13,1798733170448,'ada@host','apply','timed',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(14,1798733170521,'ada@host','run','timed',7,'{\"detail\":{\"name\":\"later\",\"scheduled_at\":\"2099-01-01T00:00:00Z\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(15,1798733171300,'ada@host','apply','second',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(16,1798733171300,'ada@host','apply','first',NULL,'{\"detail\":{\"change\":\"added\"},\"params\":{},\"reason\":null,\"refused\":null}'),
(17,1798733171460,'ada@host','run','first',8,'{\"detail\":{\"scheduled_at\":\"2026-12-31T16:06:11.460Z\"},\"params\":{},\"reason\":null,\"refused\":null}');
CREATE TABLE `stride_called` (
  `lineage` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `key_hash` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`lineage`,`key_hash`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_calls` (
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `range_no` bigint NOT NULL,
  `chunk_no` bigint NOT NULL,
  `slice_no` bigint NOT NULL,
  `lineage` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `slice` longblob NOT NULL,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`,`slice_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_calls` VALUES
('a4760c26-f670-5448-a823-026f08b31f18',0,0,0,'5c1f970f-cc8e-5c5c-8267-5cfdf4712975',0x7B2268656164223A7B22636F6E74657874223A7B226A6F62223A2263616C6C6564222C2272756E223A352C22617474656D7074223A302C227363686564756C65645F6174223A22323032362D31322D33315431363A30363A30362E3135395A222C2264617465223A22323032362D31322D3331222C2274696D657A6F6E65223A22555443222C22706172616D73223A7B7D2C227374617274223A2231222C2273746172745F696E636C7573697665223A747275652C22656E64223A2233222C226964656D706F74656E63795F6B6579223A2238323332306164612D336435382D343230362D623936322D3863366139316131313538302F302F30222C226E6F6465223A22766D3A313939333A38393262222C227368617264223A302C22736861726473223A312C2273686172645F706172616D65746572223A6E756C6C2C22736F75726365223A226D61696E222C227461626C65223A2273656E74227D2C226F63636173696F6E223A7B2272756E223A352C227363686564756C65645F6174223A313739383733333136363135392C2273696E6365223A302C22706172616D73223A7B7D7D2C22626F756E6473223A7B227374617274223A2231222C2273746172745F696E636C7573697665223A747275652C22656E64223A2233227D2C227368617264223A6E756C6C2C226C6973746564223A6E756C6C2C2273746F70735F6174223A6E756C6C2C227265646F6E65223A6E756C6C2C226C6566745F6F7574223A5B5D7D2C22676976656E223A5B7B226964223A312C226E223A307D2C7B226964223A322C226E223A307D2C7B226964223A332C226E223A307D5D2C227769746E657373223A6E756C6C7D),
('a4760c26-f670-5448-a823-026f08b31f18',0,1,0,'5c1f970f-cc8e-5c5c-8267-5cfdf4712975',0x7B2268656164223A7B22636F6E74657874223A7B226A6F62223A2263616C6C6564222C2272756E223A352C22617474656D7074223A302C227363686564756C65645F6174223A22323032362D31322D33315431363A30363A30362E3135395A222C2264617465223A22323032362D31322D3331222C2274696D657A6F6E65223A22555443222C22706172616D73223A7B7D2C227374617274223A2233222C2273746172745F696E636C7573697665223A66616C73652C22656E64223A2236222C226964656D706F74656E63795F6B6579223A2238323332306164612D336435382D343230362D623936322D3863366139316131313538302F302F31222C226E6F6465223A22766D3A313939333A38393262222C227368617264223A302C22736861726473223A312C2273686172645F706172616D65746572223A6E756C6C2C22736F75726365223A226D61696E222C227461626C65223A2273656E74227D2C226F63636173696F6E223A7B2272756E223A352C227363686564756C65645F6174223A313739383733333136363135392C2273696E6365223A302C22706172616D73223A7B7D7D2C22626F756E6473223A7B227374617274223A2233222C2273746172745F696E636C7573697665223A66616C73652C22656E64223A2236227D2C227368617264223A6E756C6C2C226C6973746564223A6E756C6C2C2273746F70735F6174223A6E756C6C2C227265646F6E65223A6E756C6C2C226C6566745F6F7574223A5B5D7D2C22676976656E223A5B7B226964223A342C226E223A307D2C7B226964223A352C226E223A307D2C7B226964223A362C226E223A307D5D2C227769746E657373223A6E756C6C7D);
CREATE TABLE `stride_deadlines` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `due` bigint NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `run_id` bigint DEFAULT NULL,
  `scheduled_at` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_deadlines_by_due` (`due`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_definitions` (
  `name` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `hash` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `from_file` bigint NOT NULL,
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
  `id` bigint NOT NULL AUTO_INCREMENT,
  `run_id` bigint NOT NULL,
  `happened_at` bigint NOT NULL,
  `kind` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `range_no` bigint DEFAULT NULL,
  `attempt` bigint DEFAULT NULL,
  `node` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `detail` longtext COLLATE utf8mb4_bin,
  `actor` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_events_by_run` (`run_id`,`id`)
) ENGINE=InnoDB AUTO_INCREMENT=58 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_events` VALUES
(1,1,1798733156624,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(2,1,1798733156624,'running',NULL,NULL,NULL,NULL,NULL),
(3,1,1798733157633,'planned',NULL,NULL,NULL,'1 range, 2 chunks',NULL),
(4,1,1798733157757,'claimed',0,1,'host:1401:6354',NULL,NULL),
(5,1,1798733158036,'done',0,1,'host:1401:6354','6 rows',NULL),
(6,1,1798733158120,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(7,1,1798733158205,'succeeded',NULL,NULL,NULL,NULL,NULL),
(8,2,1798733159089,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(9,2,1798733159089,'running',NULL,NULL,NULL,NULL,NULL),
(10,2,1798733159665,'claimed',0,1,'host:1849:003f',NULL,NULL),
(11,2,1798733159817,'done',0,1,'host:1849:003f','6 rows',NULL),
(12,2,1798733159853,'stopping',NULL,NULL,NULL,'to be paused',NULL),
(13,2,1798733159943,'paused',NULL,NULL,NULL,NULL,NULL),
(14,3,1798733161031,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(15,3,1798733161031,'running',NULL,NULL,NULL,NULL,NULL),
(16,3,1798733162080,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(17,3,1798733162144,'claimed',0,1,'host:1898:de05',NULL,NULL),
(18,3,1798733162581,'done',0,1,'host:1898:de05','3 rows',NULL),
(19,3,1798733162638,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(20,3,1798733162711,'succeeded',NULL,NULL,NULL,NULL,NULL),
(21,4,1798733163502,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(22,4,1798733163502,'running',NULL,NULL,NULL,NULL,NULL),
(23,4,1798733164330,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(24,4,1798733164466,'claimed',0,1,'host:1956:9db5',NULL,NULL),
(25,4,1798733164969,'done',0,1,'host:1956:9db5','3 rows',NULL),
(26,4,1798733165032,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(27,4,1798733165129,'succeeded',NULL,NULL,NULL,NULL,NULL),
(28,5,1798733166159,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(29,5,1798733166159,'running',NULL,NULL,NULL,NULL,NULL),
(30,5,1798733166907,'planned',NULL,NULL,NULL,'1 range, 2 chunks',NULL),
(31,5,1798733166998,'claimed',0,1,'host:1993:892b',NULL,NULL),
(32,5,1798733167416,'failed',0,1,'host:1993:892b','\"sh\" ended with exit status: 1: ',NULL),
(33,5,1798733167582,'stopping',NULL,NULL,NULL,'to be failed',NULL),
(34,5,1798733167777,'failed',NULL,NULL,NULL,'range 0 failed: \"sh\" ended with exit status: 1: ',NULL),
(35,6,1798733168763,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(36,6,1798733168763,'running',NULL,NULL,NULL,NULL,NULL),
(37,6,1798733169350,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(38,6,1798733169427,'claimed',0,1,'host:2019:6df9',NULL,NULL),
(39,6,1798733169579,'done',0,1,'host:2019:6df9','1 rows',NULL),
(40,6,1798733169629,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(41,6,1798733169670,'succeeded',NULL,NULL,NULL,NULL,NULL),
(42,7,1798733170521,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(43,8,1798733171460,'queued',NULL,NULL,NULL,NULL,'ada@host'),
(44,8,1798733171828,'running',NULL,NULL,NULL,NULL,NULL),
(45,8,1798733171970,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(46,8,1798733172130,'claimed',0,1,'host:2142:5393',NULL,NULL),
(47,8,1798733172218,'done',0,1,'host:2142:5393','1 rows',NULL),
(48,8,1798733172252,'stopping',NULL,NULL,NULL,'to be succeeded',NULL),
(49,8,1798733172318,'succeeded',NULL,NULL,NULL,NULL,NULL),
(50,9,1798733172373,'queued',NULL,NULL,NULL,NULL,NULL),
(51,9,1798733172373,'running',NULL,NULL,NULL,NULL,NULL),
(52,9,1798733172435,'planned',NULL,NULL,NULL,'1 range, 1 chunk',NULL),
(53,9,1798733172499,'claimed',0,1,'host:2142:5393',NULL,NULL),
(54,9,1798733172593,'failed',0,1,'host:2142:5393','Column \'is_on\' cannot be null (error 1048)',NULL),
(55,9,1798733172645,'stopping',NULL,NULL,NULL,'to be failed',NULL),
(56,9,1798733172743,'failed',NULL,NULL,NULL,'range 0 failed: Column \'is_on\' cannot be null (error 1048)',NULL),
(57,8,1798733172801,'flow ended',NULL,NULL,NULL,'failed',NULL);
CREATE TABLE `stride_flow_runs` (
  `flow` bigint NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `run_id` bigint NOT NULL,
  PRIMARY KEY (`flow`,`job`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_flow_runs` VALUES
(8,'first',8),
(8,'second',9);
CREATE TABLE `stride_flows` (
  `id` bigint NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `state` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `has_turn` bigint NOT NULL DEFAULT '0',
  `changed` bigint NOT NULL DEFAULT '1',
  `sealed` bigint NOT NULL DEFAULT '0',
  `halt` varchar(16) COLLATE utf8mb4_bin DEFAULT NULL,
  `finished_at` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_flows_by_state` (`state`,`job`,`id`),
  KEY `stride_flows_by_change` (`changed`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_flows` VALUES
(8,'first','failed',0,0,0,NULL,1798733172801);
CREATE TABLE `stride_gates` (
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `namespace` varchar(40) COLLATE utf8mb4_bin NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `epoch` bigint NOT NULL,
  `skipped_count` bigint NOT NULL,
  `succeeded` bigint NOT NULL,
  `created_at` bigint NOT NULL,
  `sealed_at` bigint DEFAULT NULL,
  `of_run` varchar(36) COLLATE utf8mb4_bin DEFAULT NULL,
  `source_name` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `standing` varchar(16) COLLATE utf8mb4_bin DEFAULT NULL,
  `variant` varchar(36) COLLATE utf8mb4_bin DEFAULT NULL,
  `scheduled_at` bigint DEFAULT NULL,
  `listed` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`run_uuid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_gates` VALUES
('2aec070d-cf2f-5079-833c-59babc3e8f4e','stride','first',2,0,1,1798733171913,NULL,'f5bc53ee-d9f0-461c-b638-8bd203ab4054','main','stopped','',1798733171460,0),
('517e4410-e7f4-5681-852c-021f271641f3','stride','second',2,0,0,1798733172422,NULL,'b62c5c61-a844-4ef7-97e0-2f2fa64816b7','main','stopped','',1798733171460,0),
('672bef39-c348-5afc-8b92-6446a1092007','stride','beside',2,0,1,1798733161553,NULL,'3b987248-6741-4d79-b2f1-257d4a9953df','main','stopped','',1798733161031,0),
('73c82269-3740-5887-b564-21f0839335ae','stride','undoable',2,0,1,1798733157482,NULL,'d964b7db-7f2c-4d46-b27b-517775d17d6e','main','stopped','',1798733156624,0),
('8ac07689-e430-50ff-a34c-4539250b5132','stride','windowed',2,0,1,1798733169223,NULL,'3da7f8e7-1a82-4ac2-a0e6-59b00b955926','main','stopped','',1767312000000,0),
('a4760c26-f670-5448-a823-026f08b31f18','stride','called',2,0,0,1798733166694,NULL,'82320ada-3d58-4206-b962-8c6a91a11580','main','stopped','',1798733166159,0),
('f9017101-34f6-55b2-969e-d2a817bb27dd','stride','filed',2,0,1,1798733164055,NULL,'8818c6a5-edd0-4f56-8661-5c119b92468b','main','stopped','',1798733163502,0),
('fc7d9b70-9d82-50e1-8e1f-bfdd8b3b3d9c','stride','fleet',2,0,0,1798733159389,NULL,'9d16509b-394a-49c4-92a5-aec147008b1d','main','stopped','',1798733159089,0),
('version','','',3,0,1,0,NULL,NULL,NULL,NULL,NULL,NULL,0);
CREATE TABLE `stride_jobs` (
  `name` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `definition` longtext COLLATE utf8mb4_bin NOT NULL,
  `anchor` bigint NOT NULL,
  `next_at` bigint DEFAULT NULL,
  `paused` bigint NOT NULL,
  `retired` bigint NOT NULL,
  `last_fired` longtext COLLATE utf8mb4_bin NOT NULL,
  `last_success` bigint DEFAULT NULL,
  `since_at` bigint NOT NULL,
  `paced_until` bigint NOT NULL DEFAULT '0',
  `missed_from` bigint DEFAULT NULL,
  `timer_at` bigint DEFAULT NULL,
  `timer_count` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`name`),
  KEY `stride_jobs_by_next` (`next_at`),
  KEY `stride_jobs_by_timer` (`timer_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_jobs` VALUES
('beside','{\"archive\":{\"files\":null,\"source\":null,\"suffix\":\"_old\"},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id <= 3\"}',1798733160890,NULL,0,0,'{}',1798733162711,1798733161031,0,NULL,NULL,0),
('called','{\"chunk_size\":3,\"command\":[\"sh\",\"-c\",\"test -e go && sed s/:0/:1/\"],\"range_size\":6,\"read\":\"SELECT id, n FROM sent WHERE {chunk}\",\"retries\":0,\"source\":\"main\",\"table\":\"sent\",\"write\":{\"if_unchanged\":[],\"may_be_empty\":false,\"mode\":\"update\",\"on\":[],\"source\":null,\"table\":null}}',1798733166000,NULL,0,0,'{}',NULL,0,0,NULL,NULL,0),
('filed','{\"archive\":{\"files\":\"files\",\"source\":null,\"suffix\":null},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id BETWEEN 4 AND 6\"}',1798733163427,NULL,0,0,'{}',1798733165129,1798733163502,0,NULL,NULL,0),
('first','{\"chunk_size\":3,\"flow\":{\"jobs\":{\"second\":{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}},\"root\":\"first\"},\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'first\', 1)\"]}',1798733171300,NULL,0,0,'{}',1798733172318,1798733171460,0,NULL,NULL,0),
('fleet','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE {table} SET n = n + 1 WHERE {chunk}\"],\"tables\":[\"shard_{1..2}\"]}',1798733158993,NULL,0,0,'{}',NULL,0,0,NULL,NULL,0),
('second','{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}',1798733171300,NULL,0,0,'{}',NULL,0,0,NULL,NULL,0),
('timed','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'timed\', 1)\"]}',1798733170448,NULL,0,0,'{}',NULL,0,0,NULL,4070908800000,1),
('undoable','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE counters SET n = n + 1 WHERE {chunk}\"],\"table\":\"counters\",\"undo\":true}',1798733156474,NULL,0,0,'{}',1798733158205,1798733156624,0,NULL,NULL,0),
('windowed','{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE stamped SET n = n + 1 WHERE {chunk}\"],\"table\":\"stamped\",\"where\":\"at >= :run.since AND at < :run.scheduled_at\"}',1798733168617,NULL,0,0,'{}',1798733169670,1767312000000,0,NULL,NULL,0);
CREATE TABLE `stride_keys` (
  `run_id` bigint NOT NULL,
  `kind` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `key_no` bigint NOT NULL,
  `key_text` longtext COLLATE utf8mb4_bin NOT NULL,
  `error` longtext COLLATE utf8mb4_bin,
  `range_no` bigint DEFAULT NULL,
  PRIMARY KEY (`run_id`,`kind`,`key_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_leader` (
  `id` bigint NOT NULL,
  `epoch` bigint NOT NULL,
  `node` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `lease_until` bigint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_leader` VALUES
(1,1,NULL,0);
CREATE TABLE `stride_ledger` (
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `range_no` bigint NOT NULL,
  `chunk_no` bigint NOT NULL,
  `version` bigint NOT NULL,
  `done` bigint NOT NULL,
  `last_key` longtext COLLATE utf8mb4_bin,
  `row_count` bigint NOT NULL,
  `skipped_count` bigint NOT NULL DEFAULT '0',
  `written_count` bigint NOT NULL DEFAULT '0',
  `call_for` bigint DEFAULT NULL,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ledger` VALUES
('2aec070d-cf2f-5079-833c-59babc3e8f4e',-100,0,1,1,NULL,0,0,0,NULL),
('2aec070d-cf2f-5079-833c-59babc3e8f4e',0,0,1,1,NULL,1,0,0,NULL),
('517e4410-e7f4-5681-852c-021f271641f3',-100,0,1,1,NULL,0,0,0,NULL),
('672bef39-c348-5afc-8b92-6446a1092007',-100,0,1,1,NULL,0,0,0,NULL),
('672bef39-c348-5afc-8b92-6446a1092007',0,0,1,1,'\"3\"',3,0,0,NULL),
('73c82269-3740-5887-b564-21f0839335ae',-100,0,1,1,NULL,0,0,0,NULL),
('73c82269-3740-5887-b564-21f0839335ae',0,0,1,1,'\"3\"',3,0,0,NULL),
('73c82269-3740-5887-b564-21f0839335ae',0,1,2,1,'\"6\"',3,0,0,NULL),
('8ac07689-e430-50ff-a34c-4539250b5132',-100,0,1,1,NULL,0,0,0,NULL),
('8ac07689-e430-50ff-a34c-4539250b5132',0,0,1,1,'\"1\"',1,0,0,NULL),
('a4760c26-f670-5448-a823-026f08b31f18',-100,0,1,1,NULL,0,0,0,NULL),
('a4760c26-f670-5448-a823-026f08b31f18',0,0,0,0,NULL,0,0,0,-1),
('a4760c26-f670-5448-a823-026f08b31f18',0,1,0,0,NULL,0,0,0,-1),
('f9017101-34f6-55b2-969e-d2a817bb27dd',-100,0,1,1,NULL,0,0,0,NULL),
('f9017101-34f6-55b2-969e-d2a817bb27dd',0,0,1,1,'\"6\"',3,0,0,NULL),
('fc7d9b70-9d82-50e1-8e1f-bfdd8b3b3d9c',-100,0,1,1,NULL,0,0,0,NULL),
('fc7d9b70-9d82-50e1-8e1f-bfdd8b3b3d9c',0,0,1,1,'\"3\"',3,0,0,NULL),
('fc7d9b70-9d82-50e1-8e1f-bfdd8b3b3d9c',0,1,2,1,'\"6\"',3,0,0,NULL);
CREATE TABLE `stride_lingering` (
  `run_id` bigint NOT NULL,
  `detail` longtext COLLATE utf8mb4_bin NOT NULL,
  `is_open` bigint NOT NULL DEFAULT '1',
  PRIMARY KEY (`run_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_lingering` VALUES
(6,'{\"transactions\":[],\"rows\":{\"4023\":1},\"done\":0}',0);
CREATE TABLE `stride_log_sizes` (
  `run_id` bigint NOT NULL,
  `line_count` bigint NOT NULL DEFAULT '0',
  `byte_count` bigint NOT NULL DEFAULT '0',
  `dropped` bigint NOT NULL DEFAULT '0',
  `dropped_at` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`run_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_logs` (
  `run_id` bigint NOT NULL,
  `line_no` bigint NOT NULL,
  `line` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`run_id`,`line_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_marks` (
  `id` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `version` bigint NOT NULL,
  `mark` bigint NOT NULL,
  `foreign_mark` bigint NOT NULL,
  `run_no` bigint NOT NULL,
  `of_run` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `node` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_marks` VALUES
('0353462e-3455-5653-a7d3-28e17d5f0dbb',1,1798733159089,0,2,'9d16509b-394a-49c4-92a5-aec147008b1d','host:1849:003f'),
('1080e2e8-51eb-5ef4-9ba5-4d627faf8d9a',1,1798733166159,0,5,'82320ada-3d58-4206-b962-8c6a91a11580','host:1993:892b'),
('10ecc32a-c04f-5b94-8610-cb8114693e78',1,1798733163502,0,4,'8818c6a5-edd0-4f56-8661-5c119b92468b','host:1956:9db5'),
('2576f291-5224-58cb-8ffe-18df376fa2f7',1,1798733171460,0,8,'f5bc53ee-d9f0-461c-b638-8bd203ab4054','host:2142:5393'),
('50fd3905-8e63-571d-8b2c-179ab99b6988',1,1767312000000,0,6,'3da7f8e7-1a82-4ac2-a0e6-59b00b955926','host:2019:6df9'),
('73d1bd61-b422-5415-ae61-f54e3197ba18',1,1798733156624,0,1,'d964b7db-7f2c-4d46-b27b-517775d17d6e','host:1401:6354'),
('b83f7a20-cf13-510d-9e28-46f4be741986',1,1798733161031,0,3,'3b987248-6741-4d79-b2f1-257d4a9953df','host:1898:de05'),
('d448ac5a-1c92-5154-979d-628af7327212',1,1798733171460,0,9,'b62c5c61-a844-4ef7-97e0-2f2fa64816b7','host:2142:5393');
CREATE TABLE `stride_members` (
  `node` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `kind` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `info` longtext COLLATE utf8mb4_bin NOT NULL,
  `started_at` bigint NOT NULL,
  `lease_until` bigint NOT NULL,
  PRIMARY KEY (`node`,`kind`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_moves` (
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `token` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `tally` longtext COLLATE utf8mb4_bin,
  `bereft` longtext COLLATE utf8mb4_bin,
  PRIMARY KEY (`run_uuid`,`token`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_moves` VALUES
('672bef39-c348-5afc-8b92-6446a1092007','8c591bc8-a614-47b0-b527-fd80f64a5af2','{\"items\":3,\"orders\":3}',NULL),
('f9017101-34f6-55b2-969e-d2a817bb27dd','a5e469f4-03ee-427a-8fde-483fec32f8a1','{\"items\":3,\"orders\":3}',NULL);
CREATE TABLE `stride_parts` (
  `run_id` bigint NOT NULL,
  `part_no` bigint NOT NULL,
  `plan` longtext COLLATE utf8mb4_bin,
  `planned` bigint NOT NULL,
  `site` longtext COLLATE utf8mb4_bin,
  `source_name` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `error` longtext COLLATE utf8mb4_bin,
  PRIMARY KEY (`run_id`,`part_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_parts` VALUES
(1,0,'{\"layout\":{\"table\":\"`counters`\",\"name\":\"counters\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"counters\":{\"name\":\"stored_2.counters\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false,\"record\":{\"source\":\"main\",\"engine\":\"mysql\",\"schema\":\"stored_2\",\"table\":\"stride_undo_d964b7db7f2c4d46b27b_0\",\"is_qualified\":false,\"entry\":null,\"recorded\":\"counters\"}}',1,NULL,NULL,NULL),
(2,0,'{\"layout\":{\"table\":\"`stored_2`.`shard_1`\",\"name\":\"shard_1\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"stored_2.shard_1\":{\"name\":\"stored_2.shard_1\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,'{\"source\":\"main\",\"engine\":\"mysql\",\"schema\":\"stored_2\",\"table\":\"shard_1\",\"is_qualified\":false,\"entry\":[0,\"1\"]}','main',NULL),
(2,1,'{\"layout\":{\"table\":\"`stored_2`.`shard_2`\",\"name\":\"shard_2\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"stored_2.shard_2\":{\"name\":\"stored_2.shard_2\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,'{\"source\":\"main\",\"engine\":\"mysql\",\"schema\":\"stored_2\",\"table\":\"shard_2\",\"is_qualified\":false,\"entry\":[1,\"2\"]}','main',NULL),
(3,0,'{\"layout\":{\"table\":\"`orders`\",\"name\":\"orders\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"3\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"3\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":7,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"orders\":{\"name\":\"stored_2.orders\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL),
(4,0,'{\"layout\":{\"table\":\"`orders`\",\"name\":\"orders\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"4\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":4,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"orders\":{\"name\":\"stored_2.orders\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL),
(5,0,'{\"layout\":{\"table\":\"`sent`\",\"name\":\"sent\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"6\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":6,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"sent\":{\"name\":\"stored_2.sent\",\"number\":null,\"made_at\":null}}}},\"columns\":[\"id\",\"n\"]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL),
(6,0,'{\"layout\":{\"table\":\"`stamped`\",\"name\":\"stamped\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null,\"capacity\":{\"decimal_places\":0}}],\"shared\":[],\"is_divided_by_job\":false},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"1\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"1\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":2,\"facts\":{\"round\":0,\"sources\":{\"main\":{\"server\":\"\",\"log_name\":null,\"database\":\"stored_2\",\"zone\":\"2026-01-15 00:00:00 2026-07-15 00:00:00\",\"tables\":{\"stamped\":{\"name\":\"stored_2.stamped\",\"number\":null,\"made_at\":null}}}},\"columns\":[]},\"amendment\":{\"is_due\":false,\"ends\":null,\"further\":[],\"piece_rows\":null},\"has_lists\":false}',1,NULL,NULL,NULL);
CREATE TABLE `stride_polls` (
  `run_id` bigint NOT NULL,
  `call_key` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `range_no` bigint NOT NULL,
  `location` longtext COLLATE utf8mb4_bin NOT NULL,
  `state` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `began_at` bigint NOT NULL,
  `due` bigint NOT NULL,
  `heard_at` bigint NOT NULL,
  PRIMARY KEY (`run_id`,`call_key`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_pruned` (
  `id` bigint NOT NULL,
  `uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `variant` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `listed` bigint NOT NULL,
  `worked` bigint NOT NULL,
  `scheduled_at` bigint NOT NULL,
  `since_at` bigint NOT NULL,
  `state` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `row_count` bigint NOT NULL,
  `awaited` bigint NOT NULL,
  `full_variant` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `run_date` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_pruned_by_time` (`job`,`scheduled_at`),
  KEY `stride_pruned_by_job` (`job`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_ranges` (
  `run_id` bigint NOT NULL,
  `range_no` bigint NOT NULL,
  `of_run` bigint NOT NULL,
  `attempt` bigint NOT NULL DEFAULT '0',
  `state` varchar(16) COLLATE utf8mb4_bin NOT NULL DEFAULT 'pending',
  `failures` bigint NOT NULL DEFAULT '0',
  `crashes` bigint NOT NULL DEFAULT '0',
  `node` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `due` bigint NOT NULL DEFAULT '0',
  `chunks` bigint NOT NULL,
  `first_chunk` bigint NOT NULL,
  `slots` bigint NOT NULL DEFAULT '0',
  `row_count` bigint NOT NULL DEFAULT '0',
  `error` longtext COLLATE utf8mb4_bin,
  `digest` varchar(64) COLLATE utf8mb4_bin DEFAULT NULL,
  `extent` longtext COLLATE utf8mb4_bin NOT NULL,
  `part_no` bigint NOT NULL DEFAULT '0',
  `pushed` longtext COLLATE utf8mb4_bin,
  `chunks_done` bigint NOT NULL DEFAULT '0',
  `idle_tries` bigint NOT NULL DEFAULT '0',
  `began_at` bigint DEFAULT NULL,
  `source_name` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `polled` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`run_id`,`range_no`),
  KEY `stride_ranges_by_state` (`state`,`of_run`,`range_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ranges` VALUES
(1,0,1,1,'done',0,0,'host:1401:6354',0,2,0,2,6,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733157926,NULL,0),
(2,0,2,1,'done',0,0,'host:1849:003f',0,2,0,2,6,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733159752,'main',0),
(2,1,2,0,'pending',0,0,NULL,0,2,2,0,0,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',1,NULL,0,0,NULL,'main',0),
(3,0,3,1,'done',0,0,'host:1898:de05',0,1,0,1,3,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"3\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733162512,NULL,0),
(4,0,4,1,'done',0,0,'host:1956:9db5',0,1,0,1,3,NULL,NULL,'{\"bounds\":{\"start\":\"4\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733164681,NULL,0),
(5,0,5,1,'failed',1,0,'host:1993:892b',1798733167916,2,0,2,0,'\"sh\" ended with exit status: 1: ',NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"6\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733167243,NULL,0),
(6,0,6,1,'done',0,0,'host:2019:6df9',0,1,0,1,1,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"1\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,1798733169526,NULL,0),
(8,0,8,1,'done',0,0,'host:2142:5393',0,1,0,1,1,NULL,NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,NULL,NULL,0),
(9,0,9,1,'failed',1,0,'host:2142:5393',1798733173093,1,0,1,0,'Column \'is_on\' cannot be null (error 1048)',NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}',0,NULL,0,0,NULL,NULL,0);
CREATE TABLE `stride_runs` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `origin` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `one_key` longtext COLLATE utf8mb4_bin,
  `scheduled_at` bigint NOT NULL,
  `definition` longtext COLLATE utf8mb4_bin NOT NULL,
  `state` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `outcome` varchar(16) COLLATE utf8mb4_bin DEFAULT NULL,
  `epoch` bigint NOT NULL,
  `opened` bigint NOT NULL,
  `round_no` bigint NOT NULL,
  `revision` bigint NOT NULL,
  `since_at` bigint NOT NULL,
  `started_at` bigint DEFAULT NULL,
  `finished_at` bigint DEFAULT NULL,
  `planned` bigint NOT NULL,
  `range_count` bigint NOT NULL,
  `chunk_count` bigint NOT NULL,
  `chunk_limit` bigint DEFAULT NULL,
  `row_count` bigint NOT NULL,
  `chunks_done` bigint NOT NULL,
  `held` longtext COLLATE utf8mb4_bin,
  `problem` longtext COLLATE utf8mb4_bin,
  `error` longtext COLLATE utf8mb4_bin,
  `sealed` bigint NOT NULL,
  `slot` bigint DEFAULT NULL,
  `notify_at` bigint DEFAULT NULL,
  `notify_tries` bigint NOT NULL DEFAULT '0',
  `resumes` bigint NOT NULL DEFAULT '0',
  `stage` varchar(16) COLLATE utf8mb4_bin NOT NULL DEFAULT 'before',
  `gates` longtext COLLATE utf8mb4_bin,
  `allowance` bigint DEFAULT NULL,
  `skipped_count` bigint NOT NULL DEFAULT '0',
  `doubted` bigint NOT NULL DEFAULT '0',
  `consent` bigint NOT NULL DEFAULT '0',
  `conflict_count` bigint NOT NULL DEFAULT '0',
  `written_count` bigint NOT NULL DEFAULT '0',
  `late_count` bigint NOT NULL DEFAULT '0',
  `given` longtext COLLATE utf8mb4_bin,
  `variant` varchar(36) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `full_variant` varchar(36) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `run_date` varchar(16) COLLATE utf8mb4_bin NOT NULL DEFAULT '',
  `anew` bigint NOT NULL DEFAULT '0',
  `awaited` bigint NOT NULL DEFAULT '0',
  `sources` longtext COLLATE utf8mb4_bin,
  `only_parts` longtext COLLATE utf8mb4_bin,
  `key_count` bigint DEFAULT NULL,
  `missing` bigint DEFAULT NULL,
  `undoes` bigint DEFAULT NULL,
  `undone_by` bigint DEFAULT NULL,
  `forgotten` bigint NOT NULL DEFAULT '0',
  `record_rows` bigint NOT NULL DEFAULT '0',
  `record_bytes` bigint NOT NULL DEFAULT '0',
  `moved` longtext COLLATE utf8mb4_bin,
  `stamp` bigint NOT NULL DEFAULT '0',
  `consumers` longtext COLLATE utf8mb4_bin,
  `timer` longtext COLLATE utf8mb4_bin,
  `shown` bigint NOT NULL DEFAULT '1',
  `flow` bigint DEFAULT NULL,
  `worked` bigint NOT NULL DEFAULT '0',
  `resumed_at` bigint DEFAULT NULL,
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
(1,'d964b7db-7f2c-4d46-b27b-517775d17d6e','undoable','manual',NULL,1798733156624,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE counters SET n = n + 1 WHERE {chunk}\"],\"table\":\"counters\",\"undo\":true}','succeeded',NULL,2,1,0,0,0,1798733156624,1798733158205,1,1,2,NULL,6,2,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,6,16384,'{}',2465481094753433727,'[]',NULL,1,NULL,1581,NULL),
(2,'9d16509b-394a-49c4-92a5-aec147008b1d','fleet','manual',NULL,1798733159089,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE {table} SET n = n + 1 WHERE {chunk}\"],\"tables\":[\"shard_{1..2}\"]}','paused',NULL,2,1,0,0,0,1798733159089,NULL,0,2,4,2,6,2,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{\"main\":{\"place\":\"\",\"parts\":{\"start\":0,\"end\":2},\"opened\":1}}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',6832692081144008355,'[]',NULL,1,NULL,854,NULL),
(3,'3b987248-6741-4d79-b2f1-257d4a9953df','beside','manual',NULL,1798733161031,'{\"archive\":{\"files\":null,\"source\":null,\"suffix\":\"_old\"},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id <= 3\"}','succeeded',NULL,2,1,0,0,0,1798733161031,1798733162711,1,1,1,NULL,3,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{\"items\":3,\"orders\":3}',4969628597879562049,'[]',NULL,1,NULL,1680,NULL),
(4,'8818c6a5-edd0-4f56-8661-5c119b92468b','filed','manual',NULL,1798733163502,'{\"archive\":{\"files\":\"files\",\"source\":null,\"suffix\":null},\"children\":[\"all\"],\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"table\":\"orders\",\"where\":\"id BETWEEN 4 AND 6\"}','succeeded',NULL,2,1,0,0,0,1798733163502,1798733165129,1,1,1,NULL,3,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{\"items\":3,\"orders\":3}',1651701452833568931,'[]',NULL,1,NULL,1627,NULL),
(5,'82320ada-3d58-4206-b962-8c6a91a11580','called','manual',NULL,1798733166159,'{\"chunk_size\":3,\"command\":[\"sh\",\"-c\",\"test -e go && sed s/:0/:1/\"],\"range_size\":6,\"read\":\"SELECT id, n FROM sent WHERE {chunk}\",\"retries\":0,\"source\":\"main\",\"table\":\"sent\",\"write\":{\"if_unchanged\":[],\"may_be_empty\":false,\"mode\":\"update\",\"on\":[],\"source\":null,\"table\":null}}','failed',NULL,2,1,0,0,0,1798733166159,1798733167777,1,1,2,NULL,0,0,NULL,NULL,'range 0 failed: \"sh\" ended with exit status: 1: ',0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',1462078927561717657,'[]',NULL,1,NULL,1618,NULL),
(6,'3da7f8e7-1a82-4ac2-a0e6-59b00b955926','windowed','manual',NULL,1767312000000,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"UPDATE stamped SET n = n + 1 WHERE {chunk}\"],\"table\":\"stamped\",\"where\":\"at >= :run.since AND at < :run.scheduled_at\"}','succeeded',NULL,2,1,0,0,0,1798733168763,1798733169670,1,1,1,NULL,1,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-01-02',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',7259985383187625129,'[]',NULL,1,NULL,907,NULL),
(7,'2ee04b1b-ed85-4100-9837-6a0f9a488973','timed','timer','timer',4070908800000,'{\"chunk_size\":3,\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'timed\', 1)\"]}','waiting',NULL,1,0,0,0,0,NULL,NULL,0,0,0,NULL,0,0,NULL,NULL,NULL,0,NULL,NULL,0,0,'before','[]',NULL,0,0,0,0,0,0,'{}','','','2099-01-01',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',7417941958452680324,'[]','\"later\"',0,NULL,0,NULL),
(8,'f5bc53ee-d9f0-461c-b638-8bd203ab4054','first','manual',NULL,1798733171460,'{\"chunk_size\":3,\"flow\":{\"jobs\":{\"second\":{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}},\"root\":\"first\"},\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps VALUES (\'first\', 1)\"]}','succeeded',NULL,2,1,0,0,0,1798733171828,1798733172318,1,1,1,NULL,1,1,NULL,NULL,NULL,0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',3456746190345204312,'[]',NULL,1,8,490,NULL),
(9,'b62c5c61-a844-4ef7-97e0-2f2fa64816b7','second','flow',NULL,1798733171460,'{\"chunk_size\":3,\"needs\":[\"first\"],\"range_size\":6,\"retries\":0,\"source\":\"main\",\"sql\":[\"INSERT INTO steps SELECT \'second\', MAX(is_on) FROM switches\"],\"under\":{\"is_daily\":false,\"root\":\"first\",\"timezone\":null}}','failed',NULL,2,1,0,0,0,1798733172373,1798733172743,1,1,1,NULL,0,0,NULL,NULL,'range 0 failed: Column \'is_on\' cannot be null (error 1048)',0,NULL,NULL,0,0,'rows','[{\"source\":\"main\"}]',NULL,0,0,0,0,0,0,'{}','','','2026-12-31',0,0,'{}','[]',NULL,NULL,NULL,NULL,0,0,0,'{}',4232330687031859637,'[]',NULL,1,8,370,NULL);
CREATE TABLE `stride_schema` (
  `id` bigint NOT NULL,
  `step` bigint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_schema` VALUES
(1,103);
CREATE TABLE `stride_settings` (
  `name` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `amount` bigint NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_settings` VALUES
('apply',0);
CREATE TABLE `stride_skipped` (
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `range_no` bigint NOT NULL,
  `chunk_no` bigint NOT NULL,
  `key_no` bigint NOT NULL,
  `detail` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`,`key_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `stride_timers` (
  `run_id` bigint NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `name_hash` varchar(36) COLLATE utf8mb4_bin DEFAULT NULL,
  `due_at` bigint DEFAULT NULL,
  PRIMARY KEY (`run_id`),
  UNIQUE KEY `stride_timers_by_name` (`name_hash`),
  KEY `stride_timers_by_due` (`job`,`due_at`,`run_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_timers` VALUES
(7,'timed','7302ee33-f751-5945-ad3a-5fbb65b3879d',4070908800000);
CREATE TABLE `stride_undo_d964b7db7f2c4d46b27b_0` (
  `stride_no` bigint NOT NULL,
  `stride_change` char(1) COLLATE utf8mb4_bin NOT NULL,
  `key_id` bigint DEFAULT NULL,
  `old_n` int DEFAULT NULL,
  `new_n` int DEFAULT NULL,
  PRIMARY KEY (`stride_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_undo_d964b7db7f2c4d46b27b_0` VALUES
(0,'u',1,0,1),
(1,'u',2,0,1),
(2,'u',3,0,1),
(4294967296,'u',4,0,1),
(4294967297,'u',5,0,1),
(4294967298,'u',6,0,1);
CREATE TABLE `stride_windows` (
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `variant` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `mark` bigint NOT NULL,
  PRIMARY KEY (`job`,`variant`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_windows` VALUES
('windowed','',1767312000000);
CREATE TABLE `switches` (
  `is_on` int DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
