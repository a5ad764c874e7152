//! A user's directory: a `stride.toml`, its databases, and the commands run there.

use super::{Database, Engine, Output, Process, RUNTIME, Services, program, unique_name, wait_for};
use rdkafka::admin::{AdminClient, AdminOptions};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub struct Site {
    /// The source, named `main`. It is the store too, in a cluster.
    pub db: Database,
    pub namespace: String,
    /// The file up to its jobs. It ends inside `[sources.main]`.
    pub head: String,
    services: Services,
    directory: tempfile::TempDir,
}

pub struct Checkout(tempfile::TempDir);

impl Checkout {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        let mut command = Command::new(program("stride"));
        Process::spawn(command.args(arguments.split_whitespace()).current_dir(self.path()).env_remove("STRIDE_CONFIG"))
    }

    #[track_caller]
    pub fn stride(&self, arguments: &str) -> Output {
        self.spawn(arguments).wait()
    }
}

impl Site {
    /// With no service but the source.
    pub fn embedded(engine: Engine) -> Self {
        Self::embedded_on(&Services::shared(), engine)
    }

    pub fn embedded_on(services: &Services, engine: Engine) -> Self {
        Self::around(services, Database::on(services, engine))
    }

    pub fn cluster(engine: Engine) -> Self {
        Self::cluster_on(&Services::shared(), engine)
    }

    pub fn cluster_on(services: &Services, engine: Engine) -> Self {
        let site = Self::around(services, Database::on(services, engine));
        let sections = format!(
            "[store]\nurl = '{}'\n[redis]\nurl = '{}'\n[kafka]\nbrokers = '{}'\npartitions = 6\n",
            site.db.url,
            services.redis(),
            services.kafka()
        );
        site.with(&sections)
    }

    /// A cluster that has only its store.
    pub fn shared_store(engine: Engine) -> Self {
        let site = Self::embedded(engine);
        let store = format!("[store]\nurl = '{}'\n", site.db.url);
        site.with(&store)
    }

    fn around(services: &Services, db: Database) -> Self {
        let namespace = unique_name();
        let head = format!("namespace = '{namespace}'\n[sources.main]\nurl = '{}'\n", db.url);
        Self { db, namespace, head, services: services.clone(), directory: tempfile::tempdir().unwrap() }
    }

    /// Adds sections before the source's.
    pub fn with(mut self, sections: &str) -> Self {
        self.head = self.head.replacen("[sources.main]", &format!("{sections}\n[sources.main]"), 1);
        self
    }

    /// Adds a source, whose URL may be followed by other keys.
    pub fn with_source(self, name: &str, url: &str, keys: &str) -> Self {
        self.with(&format!("[sources.{name}]\nurl = '{url}'\n{keys}"))
    }

    /// Gives the source's sessions a zone, where they can have one.
    pub fn in_zone(mut self, zone: &str) -> Self {
        if self.db.engine != Engine::Sqlite {
            self.head += &format!("timezone = '{zone}'\n");
        }
        self
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path().join(name), text).unwrap();
    }

    /// Writes `stride.toml` anew, with these jobs.
    pub fn jobs(&self, jobs: &str) {
        self.write("stride.toml", &format!("{}{jobs}\n", self.head));
    }

    /// Makes the table `t`, and the job `count`, which adds 1 to each row's `n` and has the `keys` too.
    pub fn counting(&self, rows: i64, keys: &str) {
        self.db.counters("t", rows);
        self.jobs(&format!("[jobs.count]\ntable = 't'\nsql = 'UPDATE t SET n = n + 1 WHERE {{chunk}}'\n{keys}"));
    }

    /// Writes the job `j` on the table `t`, in chunks of 100 unless the `keys` say otherwise. It is not retried.
    pub fn job(&self, keys: &str) {
        let chunks = if keys.contains("chunk_size") { "" } else { "chunk_size = 100" };
        self.jobs(&format!("[jobs.j]\ntable = 't'\nretries = 0\n{chunks}\n{keys}"));
    }

    /// Asserts that `j` with these keys passes `check` and succeeds. Returns its `rows`.
    #[track_caller]
    pub fn does(&self, keys: &str) -> i64 {
        self.job(keys);
        let (check, run) = (self.stride("check"), self.stride("run j --new --json"));
        assert!(check.status == 0 && run.status == 0, "{:?}\n{keys}\n{check:?}\n{run:?}", self.db.engine);
        run.json()["rows"].as_i64().unwrap()
    }

    /// Asserts that both `check` and `run` refuse `j` with these keys, and name the cause.
    #[track_caller]
    pub fn refuses(&self, keys: &str, cause: &str) {
        self.job(keys);
        for output in [self.stride("check"), self.stride("run j --new")] {
            assert!(output.status == 2 && output.has(cause), "{:?}\n{keys}\n{output:?}", self.db.engine);
        }
    }

    /// Asserts that a run of `j` with these keys fails, and names the cause.
    #[track_caller]
    pub fn fails(&self, keys: &str, cause: &str) -> Output {
        self.job(keys);
        let output = self.stride("run j --new");
        assert!(output.status == 1 && output.has(cause), "{:?}\n{keys}\n{output:?}", self.db.engine);
        output
    }

    /// The same file and source in another directory, which has a store of its own unless the file names one.
    pub fn checkout(&self) -> Checkout {
        let directory = tempfile::tempdir().unwrap();
        std::fs::copy(self.path().join("stride.toml"), directory.path().join("stride.toml")).unwrap();
        Checkout(directory)
    }

    /// A job's runs, oldest first.
    pub fn runs(&self, job: &str) -> Vec<Value> {
        self.list(&format!("runs {job}")).into_iter().rev().collect()
    }

    /// The job's runs, once `count` of them are in the state.
    #[track_caller]
    pub fn runs_once(&self, job: &str, count: usize, state: &str) -> Vec<Value> {
        wait_for(&format!("{count} runs of {job} are {state}"), || {
            Some(self.runs(job)).filter(|runs| runs.iter().filter(|run| run["state"] == state).count() >= count)
        })
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, name: &str, arguments: &str) -> Command {
        let mut command = Command::new(program(name));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.path())
            .env_remove("STRIDE_CONFIG")
            .env_remove("STRIDE_SERVER");
        command.envs(Services::s3());
        // Reading the system's authorities is most of what a short command costs. Benchmarks still pay for it.
        if cfg!(debug_assertions) {
            command.env("SSL_CERT_FILE", &*super::STRANGER).env_remove("SSL_CERT_DIR");
        }
        command
    }

    pub fn spawn(&self, name: &str, arguments: &str) -> Process {
        Process::spawn(&mut self.command(name, arguments))
    }

    #[track_caller]
    pub fn stride(&self, arguments: &str) -> Output {
        self.spawn("stride", arguments).wait()
    }

    /// What a command that must succeed prints with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.stride(&format!("{arguments} --json")).ok().json()
    }

    #[track_caller]
    pub fn list(&self, arguments: &str) -> Vec<Value> {
        self.json(arguments).as_array().unwrap().clone()
    }

    pub fn producer(&self) -> Process {
        self.spawn("stride-producer", "--listen 127.0.0.1:0").ready()
    }

    pub fn consumer(&self) -> Process {
        self.spawn("stride-consumer", "--listen 127.0.0.1:0").ready()
    }

    /// A service whose file has one text in place of another.
    pub fn with_edit(&self, name: &str, old: &str, new: &str) -> Process {
        let (file, edited) = (std::fs::read_to_string(self.path().join("stride.toml")).unwrap(), unique_name());
        assert!(file.contains(old));
        self.write(&edited, &file.replace(old, new));
        self.spawn(name, &format!("--config {edited} --listen 127.0.0.1:0"))
    }

    /// Waits until the run's `waiting_on` has the text.
    #[track_caller]
    pub fn waits_on(&self, run: i64, what: &str) -> Value {
        self.run_when(run, |run| run["waiting_on"].as_str().is_some_and(|said| said.contains(what)))
    }

    /// A consumer with the handlers of `examples/counter.rs`.
    pub fn rust_consumer(&self) -> Process {
        self.spawn("examples/counter", "consume --listen 127.0.0.1:0").ready()
    }

    pub fn serve(&self) -> Process {
        self.spawn("stride", "serve --listen 127.0.0.1:0").ready()
    }

    /// The API's token, where a service has made one.
    pub fn token(&self) -> Option<String> {
        Some(std::fs::read_to_string(self.path().join(".stride/token")).ok()?.trim().into())
    }

    /// Waits until the run exists and its JSON passes the test.
    #[track_caller]
    pub fn run_when(&self, run: i64, holds: impl Fn(&Value) -> bool) -> Value {
        let status = || serde_json::from_str(&self.stride(&format!("status {run} --json")).stdout).ok();
        wait_for(&format!("run {run} is as expected"), || status().filter(&holds))
    }

    #[track_caller]
    pub fn ended(&self, run: i64) -> Value {
        self.run_when(run, |run| !["queued", "running", "stopping"].contains(&run["state"].as_str().unwrap()))
    }

    pub fn topic(&self) -> String {
        format!("{}.default", self.namespace)
    }

    pub fn kafka(&self) -> rdkafka::ClientConfig {
        let mut client = rdkafka::ClientConfig::new();
        client.set("bootstrap.servers", self.services.kafka()).set("message.timeout.ms", "5000");
        client
    }

    pub fn delete_topic(&self) -> bool {
        let admin: AdminClient<_> = self.kafka().create().unwrap();
        let options = AdminOptions::new().request_timeout(Some(std::time::Duration::from_secs(5)));
        RUNTIME.block_on(admin.delete_topics(&[&self.topic()], &options)).is_ok_and(|answers| answers[0].is_ok())
    }

    /// Whether the broker took the message.
    pub fn publish(&self, payloads: &[&[u8]]) -> bool {
        let producer: rdkafka::producer::FutureProducer = self.kafka().create().unwrap();
        let topic = self.topic();
        let send =
            |payload| producer.send(rdkafka::producer::FutureRecord::<(), [u8]>::to(&topic).payload(payload), None);
        RUNTIME.block_on(futures_util::future::try_join_all(payloads.iter().copied().map(send))).is_ok()
    }

    /// Each message on the topic as kcat prints it: its headers, a space, and its body.
    pub fn messages(&self) -> Vec<String> {
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &self.services.kafka(), "-t", &self.topic(), "-C", "-e", "-q", "-f", "%h %s\n"]);
        Process::spawn(&mut kcat).wait().stdout.lines().map(String::from).collect()
    }
}
