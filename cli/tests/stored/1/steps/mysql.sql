CREATE TABLE `killed` (
  `id` bigint NOT NULL,
  `n` int NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `killed` VALUES
(1,1),
(2,1),
(3,1),
(4,1),
(5,1),
(6,1),
(7,0),
(8,0),
(9,0),
(10,1),
(11,1),
(12,1),
(13,0),
(14,0),
(15,0),
(16,0),
(17,0),
(18,0),
(19,1),
(20,1);
CREATE TABLE `single` (
  `id` bigint NOT NULL,
  `n` int NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `single` VALUES
(1,0),
(2,0),
(3,0),
(4,0),
(5,0),
(6,0),
(7,0),
(8,0),
(9,0),
(10,0),
(11,0),
(12,0),
(13,0),
(14,0),
(15,0),
(16,0),
(17,0),
(18,0),
(19,0),
(20,0);
CREATE TABLE `stepped` (
  `id` bigint NOT NULL,
  `n` int NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `stepped` VALUES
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
(13,1),
(14,1),
(15,1),
(16,1),
(17,1),
(18,1),
(19,1),
(20,1);
CREATE TABLE `steps` (
  `step` varchar(9) DEFAULT NULL,
  `total` int NOT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `steps` VALUES
('before',0);
CREATE TABLE `stride_events` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `run_id` bigint NOT NULL,
  `happened_at` bigint NOT NULL,
  `kind` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `range_no` bigint DEFAULT NULL,
  `attempt` bigint DEFAULT NULL,
  `node` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `detail` longtext COLLATE utf8mb4_bin,
  PRIMARY KEY (`id`),
  KEY `stride_events_by_run` (`run_id`,`id`)
) ENGINE=InnoDB AUTO_INCREMENT=25 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_events` VALUES
(1,1,1798544465933,'queued',NULL,NULL,NULL,NULL),
(2,1,1798544465933,'running',NULL,NULL,NULL,NULL),
(3,1,1798544466288,'claimed',-1,1,'host:2448:5615',NULL),
(4,1,1798544466335,'done',-1,1,'host:2448:5615','1 rows'),
(5,1,1798544466383,'planned',NULL,NULL,NULL,'3 ranges, 7 chunks'),
(6,1,1798544466432,'claimed',0,1,'host:2448:5615',NULL),
(7,1,1798544466432,'claimed',1,1,'host:2448:5615',NULL),
(8,1,1798544466432,'claimed',2,1,'host:2448:5615',NULL),
(9,1,1798544466483,'done',2,1,'host:2448:5615','2 rows'),
(10,1,1798544466539,'done',0,1,'host:2448:5615','9 rows'),
(11,1,1798544466575,'done',1,1,'host:2448:5615','9 rows'),
(12,1,1798544466668,'claimed',-2,1,'host:2448:5615',NULL),
(13,1,1798544466704,'failed',-2,1,'host:2448:5615','Column \'total\' cannot be null (error 1048)'),
(14,1,1798544466725,'stopping',NULL,NULL,NULL,'to be failed'),
(15,1,1798544466790,'failed',NULL,NULL,NULL,'`after` failed: Column \'total\' cannot be null (error 1048)'),
(16,2,1798544467063,'queued',NULL,NULL,NULL,NULL),
(17,2,1798544467063,'running',NULL,NULL,NULL,NULL),
(18,2,1798544467175,'planned',NULL,NULL,NULL,'3 ranges, 7 chunks'),
(19,2,1798544467225,'claimed',2,1,'host:2512:50f9',NULL),
(20,2,1798544467246,'claimed',0,1,'host:2512:50f9',NULL),
(21,2,1798544467246,'claimed',1,1,'host:2512:50f9',NULL),
(22,2,1798544467280,'done',2,1,'host:2512:50f9','2 rows'),
(23,3,1798544469048,'queued',NULL,NULL,NULL,NULL),
(24,3,1798544469048,'running',NULL,NULL,NULL,NULL);
CREATE TABLE `stride_gates` (
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `namespace` varchar(40) COLLATE utf8mb4_bin NOT NULL,
  `job` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `epoch` bigint NOT NULL,
  `skipped` bigint NOT NULL,
  `succeeded` bigint NOT NULL,
  `created_at` bigint NOT NULL,
  `sealed_at` bigint DEFAULT NULL,
  PRIMARY KEY (`run_uuid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_gates` VALUES
('84fd470f-8f53-446d-8f3b-a9df73dfe59e','stride','killed',1,0,0,1798544467155,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be','stride','stepped',2,0,0,1798544466196,NULL);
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
  PRIMARY KEY (`name`),
  KEY `stride_jobs_by_next` (`next_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_jobs` VALUES
('killed','{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_rows_per_second\":5,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE killed SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"killed\",\"timezone\":\"UTC\"}',1798544467029,NULL,0,0,'{}',NULL,0,1798544469247000),
('single','{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE single SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"single\",\"timezone\":\"UTC\"}',1798544468996,NULL,0,0,'{}',NULL,0,0),
('stepped','{\"after\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'after\', SUM(n) * (SELECT is_on FROM switches) FROM stepped\"],\"url\":null},\"before\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'before\', SUM(n) FROM stepped\"],\"url\":null},\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE stepped SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"stepped\",\"timezone\":\"UTC\"}',1798544465888,NULL,0,0,'{}',NULL,0,0);
CREATE TABLE `stride_leader` (
  `id` bigint NOT NULL,
  `epoch` bigint NOT NULL,
  `node` varchar(190) COLLATE utf8mb4_bin DEFAULT NULL,
  `lease_until` bigint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_leader` VALUES
(1,0,NULL,0);
CREATE TABLE `stride_ledger` (
  `run_uuid` varchar(36) COLLATE utf8mb4_bin NOT NULL,
  `range_no` bigint NOT NULL,
  `chunk_no` bigint NOT NULL,
  `version` bigint NOT NULL,
  `done` bigint NOT NULL,
  `last_key` longtext COLLATE utf8mb4_bin,
  `row_count` bigint NOT NULL,
  `skipped` longtext COLLATE utf8mb4_bin,
  PRIMARY KEY (`run_uuid`,`range_no`,`chunk_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ledger` VALUES
('84fd470f-8f53-446d-8f3b-a9df73dfe59e',0,0,1,1,'\"3\"',3,NULL),
('84fd470f-8f53-446d-8f3b-a9df73dfe59e',0,1,1,1,'\"6\"',3,NULL),
('84fd470f-8f53-446d-8f3b-a9df73dfe59e',1,0,1,1,'\"12\"',3,NULL),
('84fd470f-8f53-446d-8f3b-a9df73dfe59e',2,0,1,1,'\"20\"',2,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',-1,0,1,1,NULL,1,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',0,0,1,1,'\"3\"',3,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',0,1,1,1,'\"6\"',3,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',0,2,1,1,'\"9\"',3,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',1,0,1,1,'\"12\"',3,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',1,1,1,1,'\"15\"',3,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',1,2,1,1,'\"18\"',3,NULL),
('f3392cdd-4b07-4377-8d32-f3d07dd394be',2,0,1,1,'\"20\"',2,NULL);
CREATE TABLE `stride_members` (
  `node` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `kind` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `info` longtext COLLATE utf8mb4_bin NOT NULL,
  `started_at` bigint NOT NULL,
  `lease_until` bigint NOT NULL,
  PRIMARY KEY (`node`,`kind`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_members` VALUES
('host:2512:50f9','consumer','{\"node\":\"host:2512:50f9\",\"role\":\"consumer\",\"version\":\"0.1.0\",\"address\":null,\"pool\":\"default\",\"threads\":10,\"partitions\":[0],\"handlers\":[],\"sources\":[\"main\"],\"allow_commands\":true,\"embedded\":true,\"refused\":[]}',1798544467142,1798544473113);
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
  PRIMARY KEY (`run_id`,`range_no`),
  KEY `stride_ranges_by_state` (`state`,`of_run`,`range_no`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_ranges` VALUES
(1,-2,1,1,'failed',1,0,'host:2448:5615',1798544467204,1,-1,1,0,'Column \'total\' cannot be null (error 1048)',NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,-1,1,1,'done',0,0,'host:2448:5615',0,1,-1,1,1,NULL,NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,0,1,1,'done',0,0,'host:2448:5615',0,3,0,3,9,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"9\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,1,1,1,'done',0,0,'host:2448:5615',0,3,3,3,9,NULL,NULL,'{\"bounds\":{\"start\":\"9\",\"start_inclusive\":false,\"end\":\"18\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,2,1,1,'done',0,0,'host:2448:5615',0,1,6,1,2,NULL,NULL,'{\"bounds\":{\"start\":\"18\",\"start_inclusive\":false,\"end\":\"20\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(2,0,2,1,'running',0,0,'host:2512:50f9',1798544478113,3,0,3,0,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"9\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(2,1,2,1,'running',0,0,'host:2512:50f9',1798544478113,3,3,3,0,NULL,NULL,'{\"bounds\":{\"start\":\"9\",\"start_inclusive\":false,\"end\":\"18\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(2,2,2,1,'done',0,0,'host:2512:50f9',0,1,6,1,2,NULL,NULL,'{\"bounds\":{\"start\":\"18\",\"start_inclusive\":false,\"end\":\"20\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}');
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
  `plan` longtext COLLATE utf8mb4_bin,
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
  `skipped` longtext COLLATE utf8mb4_bin,
  `notify_at` bigint DEFAULT NULL,
  `notify_tries` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`id`),
  UNIQUE KEY `stride_runs_by_slot` (`job`,`slot`),
  KEY `stride_runs_by_state` (`state`,`job`),
  KEY `stride_runs_by_job` (`job`,`id`),
  KEY `stride_runs_by_finish` (`finished_at`),
  KEY `stride_runs_by_notify` (`notify_at`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_runs` VALUES
(1,'f3392cdd-4b07-4377-8d32-f3d07dd394be','stepped','manual',NULL,1798544465933,'{\"after\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'after\', SUM(n) * (SELECT is_on FROM switches) FROM stepped\"],\"url\":null},\"before\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'before\', SUM(n) FROM stepped\"],\"url\":null},\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE stepped SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"stepped\",\"timezone\":\"UTC\"}','failed',NULL,2,1,0,0,0,1798544465933,1798544466790,'{\"layout\":{\"table\":\"`stepped`\",\"name\":\"stepped\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"shared\":[]},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"20\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"20\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":20}',1,3,7,NULL,20,7,NULL,NULL,'`after` failed: Column \'total\' cannot be null (error 1048)',0,NULL,NULL,NULL,0),
(2,'84fd470f-8f53-446d-8f3b-a9df73dfe59e','killed','manual',NULL,1798544467063,'{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_rows_per_second\":5,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE killed SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"killed\",\"timezone\":\"UTC\"}','running',NULL,1,1,0,0,0,1798544467063,NULL,'{\"layout\":{\"table\":\"`killed`\",\"name\":\"killed\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"shared\":[]},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"20\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"20\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":20}',1,3,7,NULL,0,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0),
(3,'16aaaf35-9200-45db-b29b-f4fdc402d61e','single','manual','7',1798544469048,'{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE single SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"single\",\"timezone\":\"UTC\"}','running',NULL,1,0,0,0,0,1798544469048,NULL,NULL,0,0,0,NULL,0,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
CREATE TABLE `stride_schema` (
  `id` bigint NOT NULL,
  `step` bigint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_schema` VALUES
(1,17);
CREATE TABLE `stride_settings` (
  `name` varchar(190) COLLATE utf8mb4_bin NOT NULL,
  `amount` bigint NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_settings` VALUES
('apply',0);
CREATE TABLE `switches` (
  `is_on` int DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `switches` VALUES
(NULL);
