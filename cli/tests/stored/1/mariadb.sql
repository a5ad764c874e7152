CREATE TABLE `counters` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `counters` VALUES
(1,1),
(2,1),
(3,1),
(4,1),
(5,1),
(6,1),
(7,1),
(8,1),
(9,1),
(10,1),
(11,1),
(12,1),
(13,0),
(14,0),
(15,0),
(16,0),
(17,0),
(18,0),
(19,0),
(20,0);
CREATE TABLE `named` (
  `name` varchar(10) NOT NULL,
  `n` int(11) NOT NULL,
  `step` int(11) DEFAULT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `named` VALUES
('k01',1,1),
('k02',1,1),
('k03',1,1),
('k04',1,1),
('k05',1,1),
('k06',1,1),
('k07',0,NULL),
('k08',1,1),
('k09',1,1),
('k10',1,1);
CREATE TABLE `stride_events` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `run_id` bigint(20) NOT NULL,
  `happened_at` bigint(20) NOT NULL,
  `kind` varchar(16) NOT NULL,
  `range_no` bigint(20) DEFAULT NULL,
  `attempt` bigint(20) DEFAULT NULL,
  `node` varchar(190) DEFAULT NULL,
  `detail` longtext DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `stride_events_by_run` (`run_id`,`id`)
) ENGINE=InnoDB AUTO_INCREMENT=19 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_events` VALUES
(1,1,1798270423323,'queued',NULL,NULL,NULL,NULL),
(2,1,1798270423323,'running',NULL,NULL,NULL,NULL),
(3,1,1798270423377,'planned',NULL,NULL,NULL,'3 ranges, 7 chunks'),
(4,1,1798270423393,'claimed',0,1,'host:22513:7138',NULL),
(5,1,1798270423399,'claimed',1,1,'host:22513:7138',NULL),
(6,1,1798270423423,'parked',1,1,'host:22513:7138','3 rows'),
(7,1,1798270423430,'done',0,1,'host:22513:7138','9 rows'),
(8,1,1798270423436,'stopping',NULL,NULL,NULL,'to be paused'),
(9,1,1798270423459,'paused',NULL,NULL,NULL,NULL),
(10,2,1798270423561,'queued',NULL,NULL,NULL,NULL),
(11,2,1798270423561,'running',NULL,NULL,NULL,NULL),
(12,2,1798270423600,'planned',NULL,NULL,NULL,'2 ranges, 4 chunks'),
(13,2,1798270423626,'claimed',0,1,'host:22526:1121',NULL),
(14,2,1798270423626,'claimed',1,1,'host:22526:1121',NULL),
(15,2,1798270423654,'done',1,1,'host:22526:1121','1 rows'),
(16,2,1798270423661,'done',0,1,'host:22526:1121','8 rows'),
(17,2,1798270423672,'stopping',NULL,NULL,NULL,'to be succeeded'),
(18,2,1798270423683,'partial',NULL,NULL,NULL,NULL);
CREATE TABLE `stride_gates` (
  `run_uuid` varchar(36) NOT NULL,
  `namespace` varchar(40) NOT NULL,
  `job` varchar(190) NOT NULL,
  `epoch` bigint(20) NOT NULL,
  `skipped` bigint(20) NOT NULL,
  `succeeded` bigint(20) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `sealed_at` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`run_uuid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_gates` VALUES
('93afa965-79da-4c13-80a5-a56be685a511','stride','by_rows',2,1,1,1798270423589,NULL),
('f89f067c-a3a2-4d4b-bc5a-3ab6349a5367','stride','by_ids',2,0,0,1798270423367,NULL);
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
  PRIMARY KEY (`name`),
  KEY `stride_jobs_by_next` (`next_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_jobs` VALUES
('by_ids','{\"chunk_size\":3,\"command\":[],\"cron\":[\"0 0 2 1 1 ? 2099\"],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{\"most\":20},\"priority\":0,\"range_size\":9,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE counters SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"counters\",\"timezone\":\"Asia/Shanghai\",\"where\":\"id <= :most\"}',1798270423217,4070887200000,0,0,'{}',NULL,0,0),
('by_rows','{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":1,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"read\":\"SELECT name, n + step AS n FROM named WHERE {chunk}\",\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[],\"strategy\":\"least-loaded\",\"table\":\"named\",\"timezone\":\"UTC\",\"write\":{\"if_unchanged\":[],\"mode\":\"update\",\"on\":[],\"source\":null,\"table\":null}}',1798270423217,NULL,0,0,'{}',NULL,0,0);
CREATE TABLE `stride_leader` (
  `id` bigint(20) NOT NULL,
  `epoch` bigint(20) NOT NULL,
  `node` varchar(190) DEFAULT NULL,
  `lease_until` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_leader` VALUES
(1,0,NULL,0);
CREATE TABLE `stride_ledger` (
  `run_uuid` varchar(36) NOT NULL,
  `range_no` bigint(20) NOT NULL,
  `chunk_no` bigint(20) NOT NULL,
  `version` bigint(20) NOT NULL,
  `done` bigint(20) NOT NULL,
  `last_key` longtext DEFAULT NULL,
  `row_count` bigint(20) NOT NULL,
  `skipped` longtext DEFAULT NULL,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ledger` VALUES
('93afa965-79da-4c13-80a5-a56be685a511',0,0,1,1,'\"k03\"',3,NULL),
('93afa965-79da-4c13-80a5-a56be685a511',0,1,1,1,'\"k06\"',3,NULL),
('93afa965-79da-4c13-80a5-a56be685a511',0,2,1,1,'\"k09\"',2,'[{\"key\":\"k07\",\"error\":\"Column \'n\' cannot be null (error 1048)\",\"range\":0,\"round\":0}]'),
('93afa965-79da-4c13-80a5-a56be685a511',1,0,1,1,'\"k10\"',1,NULL),
('f89f067c-a3a2-4d4b-bc5a-3ab6349a5367',0,0,1,1,'\"3\"',3,NULL),
('f89f067c-a3a2-4d4b-bc5a-3ab6349a5367',0,1,1,1,'\"6\"',3,NULL),
('f89f067c-a3a2-4d4b-bc5a-3ab6349a5367',0,2,1,1,'\"9\"',3,NULL),
('f89f067c-a3a2-4d4b-bc5a-3ab6349a5367',1,0,1,1,'\"12\"',3,NULL);
CREATE TABLE `stride_members` (
  `node` varchar(190) NOT NULL,
  `kind` varchar(16) NOT NULL,
  `info` longtext NOT NULL,
  `started_at` bigint(20) NOT NULL,
  `lease_until` bigint(20) NOT NULL,
  PRIMARY KEY (`node`,`kind`)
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
  PRIMARY KEY (`run_id`,`range_no`),
  KEY `stride_ranges_by_state` (`state`,`of_run`,`range_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ranges` VALUES
(1,0,1,1,'done',0,0,'host:22513:7138',0,3,0,3,9,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"9\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,1,1,1,'parked',0,0,'host:22513:7138',0,3,3,1,3,NULL,NULL,'{\"bounds\":{\"start\":\"9\",\"start_inclusive\":false,\"end\":\"18\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,2,1,0,'pending',0,0,NULL,0,1,6,0,0,NULL,NULL,'{\"bounds\":{\"start\":\"18\",\"start_inclusive\":false,\"end\":\"20\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(2,0,2,1,'done',0,0,'host:22526:1121',0,3,0,3,8,NULL,NULL,'{\"bounds\":{\"start\":\"k01\",\"start_inclusive\":true,\"end\":\"k09\"},\"step\":null,\"cuts\":[\"k03\",\"k06\"],\"nulls\":false,\"shard\":null}'),
(2,1,2,1,'done',0,0,'host:22526:1121',0,1,3,1,1,NULL,NULL,'{\"bounds\":{\"start\":\"k09\",\"start_inclusive\":false,\"end\":\"k10\"},\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}');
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
  `plan` longtext DEFAULT NULL,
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
  `skipped` longtext DEFAULT NULL,
  `notify_at` bigint(20) DEFAULT NULL,
  `notify_tries` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`),
  UNIQUE KEY `stride_runs_by_slot` (`job`,`slot`),
  KEY `stride_runs_by_state` (`state`,`job`),
  KEY `stride_runs_by_job` (`job`,`id`),
  KEY `stride_runs_by_finish` (`finished_at`),
  KEY `stride_runs_by_notify` (`notify_at`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_runs` VALUES
(1,'f89f067c-a3a2-4d4b-bc5a-3ab6349a5367','by_ids','manual',NULL,1798270423323,'{\"chunk_size\":3,\"command\":[],\"cron\":[\"0 0 2 1 1 ? 2099\"],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{\"most\":20},\"priority\":0,\"range_size\":9,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE counters SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"counters\",\"timezone\":\"Asia/Shanghai\",\"where\":\"id <= :most\"}','paused',NULL,2,1,0,0,0,1798270423323,NULL,'{\"layout\":{\"table\":\"`counters`\",\"name\":\"counters\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"shared\":[]},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"20\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"20\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":20}',1,3,7,4,12,4,NULL,NULL,NULL,0,NULL,NULL,NULL,0),
(2,'93afa965-79da-4c13-80a5-a56be685a511','by_rows','manual',NULL,1798270423561,'{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":1,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"read\":\"SELECT name, n + step AS n FROM named WHERE {chunk}\",\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[],\"strategy\":\"least-loaded\",\"table\":\"named\",\"timezone\":\"UTC\",\"write\":{\"if_unchanged\":[],\"mode\":\"update\",\"on\":[],\"source\":null,\"table\":null}}','partial',NULL,2,1,0,0,0,1798270423561,1798270423683,'{\"layout\":{\"table\":\"`named`\",\"name\":\"named\",\"key\":[{\"name\":\"name\",\"class\":\"other\",\"type_name\":\"varchar\",\"nullable\":false,\"collation\":\"utf8mb4_general_ci\"}],\"unique\":true,\"identity\":[{\"name\":\"name\",\"class\":\"other\",\"type_name\":\"varchar\",\"nullable\":false,\"collation\":\"utf8mb4_general_ci\"}],\"shared\":[]},\"keys\":{\"start\":\"k01\",\"start_inclusive\":true,\"end\":\"k10\"},\"by_ids\":false,\"nulls\":false,\"cursor\":\"k10\",\"reason\":\"the key is not one integer\",\"estimated_rows\":10}',1,2,4,NULL,9,4,NULL,NULL,NULL,0,NULL,'[{\"key\":\"k07\",\"error\":\"Column \'n\' cannot be null (error 1048)\",\"range\":0,\"round\":0}]',NULL,0);
CREATE TABLE `stride_schema` (
  `id` bigint(20) NOT NULL,
  `step` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_schema` VALUES
(1,17);
CREATE TABLE `stride_settings` (
  `name` varchar(190) NOT NULL,
  `amount` bigint(20) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_settings` VALUES
('apply',0),
('file:4d4ff7e8cfb32a58c2f1fb6f787f899356d0185dd5fc5e599f42a96022f7a546',1798270423237),
('max_chunks:main',4);
