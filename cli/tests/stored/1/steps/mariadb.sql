CREATE TABLE `killed` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `killed` VALUES
(1,0),
(2,0),
(3,0),
(4,0),
(5,0),
(6,0),
(7,0),
(8,0),
(9,0),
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
CREATE TABLE `single` (
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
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
  `id` bigint(20) NOT NULL,
  `n` int(11) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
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
  `total` int(11) NOT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `steps` VALUES
('before',0);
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
) ENGINE=InnoDB AUTO_INCREMENT=26 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_events` VALUES
(1,1,1798544470564,'queued',NULL,NULL,NULL,NULL),
(2,1,1798544470564,'running',NULL,NULL,NULL,NULL),
(3,1,1798544470770,'claimed',-1,1,'host:2555:d414',NULL),
(4,1,1798544470795,'done',-1,1,'host:2555:d414','1 rows'),
(5,1,1798544470837,'planned',NULL,NULL,NULL,'3 ranges, 7 chunks'),
(6,1,1798544470878,'claimed',0,1,'host:2555:d414',NULL),
(7,1,1798544470888,'claimed',1,1,'host:2555:d414',NULL),
(8,1,1798544470888,'claimed',2,1,'host:2555:d414',NULL),
(9,1,1798544470925,'done',0,1,'host:2555:d414','9 rows'),
(10,1,1798544470954,'done',2,1,'host:2555:d414','2 rows'),
(11,1,1798544470976,'done',1,1,'host:2555:d414','9 rows'),
(12,1,1798544471036,'claimed',-2,1,'host:2555:d414',NULL),
(13,1,1798544471055,'failed',-2,1,'host:2555:d414','Column \'total\' cannot be null (error 1048)'),
(14,1,1798544471074,'stopping',NULL,NULL,NULL,'to be failed'),
(15,1,1798544471124,'failed',NULL,NULL,NULL,'`after` failed: Column \'total\' cannot be null (error 1048)'),
(16,2,1798544471344,'queued',NULL,NULL,NULL,NULL),
(17,2,1798544471344,'running',NULL,NULL,NULL,NULL),
(18,2,1798544471449,'planned',NULL,NULL,NULL,'3 ranges, 7 chunks'),
(19,2,1798544471505,'claimed',2,1,'host:2581:7f86',NULL),
(20,2,1798544471521,'claimed',0,1,'host:2581:7f86',NULL),
(21,2,1798544471521,'claimed',1,1,'host:2581:7f86',NULL),
(22,2,1798544471552,'done',2,1,'host:2581:7f86','2 rows'),
(23,2,1798544472947,'done',1,1,'host:2581:7f86','9 rows'),
(24,3,1798544473313,'queued',NULL,NULL,NULL,NULL),
(25,3,1798544473313,'running',NULL,NULL,NULL,NULL);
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
('2d70e32a-3a30-4b9f-9dcf-fa61127e523b','stride','killed',1,0,0,1798544471427,NULL),
('56856423-051b-4c83-9ac7-865b6d831314','stride','stepped',2,0,0,1798544470709,NULL);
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
('killed','{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_rows_per_second\":5,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE killed SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"killed\",\"timezone\":\"UTC\"}',1798544471319,NULL,0,0,'{}',NULL,0,1798544473528000),
('single','{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE single SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"single\",\"timezone\":\"UTC\"}',1798544473295,NULL,0,0,'{}',NULL,0,0),
('stepped','{\"after\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'after\', SUM(n) * (SELECT is_on FROM switches) FROM stepped\"],\"url\":null},\"before\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'before\', SUM(n) FROM stepped\"],\"url\":null},\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE stepped SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"stepped\",\"timezone\":\"UTC\"}',1798544470533,NULL,0,0,'{}',NULL,0,0);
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
('2d70e32a-3a30-4b9f-9dcf-fa61127e523b',1,0,1,1,'\"12\"',3,NULL),
('2d70e32a-3a30-4b9f-9dcf-fa61127e523b',1,1,1,1,'\"15\"',3,NULL),
('2d70e32a-3a30-4b9f-9dcf-fa61127e523b',1,2,1,1,'\"18\"',3,NULL),
('2d70e32a-3a30-4b9f-9dcf-fa61127e523b',2,0,1,1,'\"20\"',2,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',-1,0,1,1,NULL,1,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',0,0,1,1,'\"3\"',3,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',0,1,1,1,'\"6\"',3,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',0,2,1,1,'\"9\"',3,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',1,0,1,1,'\"12\"',3,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',1,1,1,1,'\"15\"',3,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',1,2,1,1,'\"18\"',3,NULL),
('56856423-051b-4c83-9ac7-865b6d831314',2,0,1,1,'\"20\"',2,NULL);
CREATE TABLE `stride_members` (
  `node` varchar(190) NOT NULL,
  `kind` varchar(16) NOT NULL,
  `info` longtext NOT NULL,
  `started_at` bigint(20) NOT NULL,
  `lease_until` bigint(20) NOT NULL,
  PRIMARY KEY (`node`,`kind`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_members` VALUES
('host:2581:7f86','consumer','{\"node\":\"host:2581:7f86\",\"role\":\"consumer\",\"version\":\"0.1.0\",\"address\":null,\"pool\":\"default\",\"threads\":10,\"partitions\":[0],\"handlers\":[],\"sources\":[\"main\"],\"allow_commands\":true,\"embedded\":true,\"refused\":[]}',1798544471455,1798544477397);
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
(1,-2,1,1,'failed',1,0,'host:2555:d414',1798544471555,1,-1,1,0,'Column \'total\' cannot be null (error 1048)',NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,-1,1,1,'done',0,0,'host:2555:d414',0,1,-1,1,1,NULL,NULL,'{\"bounds\":null,\"step\":null,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,0,1,1,'done',0,0,'host:2555:d414',0,3,0,3,9,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"9\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,1,1,1,'done',0,0,'host:2555:d414',0,3,3,3,9,NULL,NULL,'{\"bounds\":{\"start\":\"9\",\"start_inclusive\":false,\"end\":\"18\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(1,2,1,1,'done',0,0,'host:2555:d414',0,1,6,1,2,NULL,NULL,'{\"bounds\":{\"start\":\"18\",\"start_inclusive\":false,\"end\":\"20\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(2,0,2,1,'running',0,0,'host:2581:7f86',1798544482397,3,0,3,0,NULL,NULL,'{\"bounds\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"9\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(2,1,2,1,'done',0,0,'host:2581:7f86',0,3,3,3,9,NULL,NULL,'{\"bounds\":{\"start\":\"9\",\"start_inclusive\":false,\"end\":\"18\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}'),
(2,2,2,1,'done',0,0,'host:2581:7f86',0,1,6,1,2,NULL,NULL,'{\"bounds\":{\"start\":\"18\",\"start_inclusive\":false,\"end\":\"20\"},\"step\":3,\"cuts\":[],\"nulls\":false,\"shard\":null}');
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
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `stride_runs` VALUES
(1,'56856423-051b-4c83-9ac7-865b6d831314','stepped','manual',NULL,1798544470564,'{\"after\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'after\', SUM(n) * (SELECT is_on FROM switches) FROM stepped\"],\"url\":null},\"before\":{\"command\":[],\"cwd\":null,\"env\":{},\"handler\":null,\"headers\":{},\"sql\":[\"INSERT INTO steps SELECT \'before\', SUM(n) FROM stepped\"],\"url\":null},\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE stepped SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"stepped\",\"timezone\":\"UTC\"}','failed',NULL,2,1,0,0,0,1798544470564,1798544471124,'{\"layout\":{\"table\":\"`stepped`\",\"name\":\"stepped\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"shared\":[]},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"20\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"20\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":20}',1,3,7,NULL,20,7,NULL,NULL,'`after` failed: Column \'total\' cannot be null (error 1048)',0,NULL,NULL,NULL,0),
(2,'2d70e32a-3a30-4b9f-9dcf-fa61127e523b','killed','manual',NULL,1798544471344,'{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_rows_per_second\":5,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE killed SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"killed\",\"timezone\":\"UTC\"}','running',NULL,1,1,0,0,0,1798544471344,NULL,'{\"layout\":{\"table\":\"`killed`\",\"name\":\"killed\",\"key\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"unique\":true,\"identity\":[{\"name\":\"id\",\"class\":\"integer\",\"type_name\":\"bigint\",\"nullable\":false,\"collation\":null}],\"shared\":[]},\"keys\":{\"start\":\"1\",\"start_inclusive\":true,\"end\":\"20\"},\"by_ids\":true,\"nulls\":false,\"cursor\":\"20\",\"reason\":\"the key is a unique integer, and rows fill at least a tenth of its span\",\"estimated_rows\":20}',1,3,7,NULL,0,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0),
(3,'cce5d428-91a2-46fe-aa69-46e09bdf6205','single','manual','7',1798544473313,'{\"chunk_size\":3,\"command\":[],\"cron\":[],\"env\":{},\"feed\":\"pull\",\"headers\":{},\"key\":[],\"lock_rows\":false,\"max_skipped\":0,\"misfire\":\"once\",\"on_failure\":\"continue\",\"overlap\":\"queue\",\"params\":{},\"priority\":0,\"range_size\":9,\"retries\":0,\"shares_key_with\":[],\"source\":\"main\",\"split\":\"auto\",\"sql\":[\"UPDATE single SET n = n + 1 WHERE {chunk}\"],\"strategy\":\"least-loaded\",\"table\":\"single\",\"timezone\":\"UTC\"}','running',NULL,1,0,0,0,0,1798544473313,NULL,NULL,0,0,0,NULL,0,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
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
('apply',0);
CREATE TABLE `switches` (
  `is_on` int(11) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `switches` VALUES
(NULL);
