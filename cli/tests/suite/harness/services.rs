//! A set of servers run by `deploy/local/services`.

use super::{Engine, Output};
use std::path::PathBuf;
use std::process::Command;

const S3_SET: u16 = 18;

#[derive(Clone)]
pub struct Services {
    port: u16,
    pub directory: PathBuf,
}

/// A private set, which is wiped when this is dropped.
pub struct Started(Services);

impl std::ops::Deref for Started {
    type Target = Services;
    fn deref(&self) -> &Services {
        &self.0
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.command("wipe");
    }
}

impl Services {
    /// The set that all tests share, and none may disturb.
    pub fn shared() -> Self {
        let default = || std::env::temp_dir().join(format!("stride-local-{}", rustix::process::geteuid().as_raw()));
        Self {
            port: std::env::var("STRIDE_LOCAL_PORT").map_or(19400, |port| port.parse().unwrap()),
            directory: std::env::var_os("STRIDE_LOCAL_DIR").map_or_else(default, PathBuf::from),
        }
    }

    /// Starts these servers of another set afresh. Each user has its own `number`, from 1 up.
    pub fn private(number: u16, names: &str) -> Started {
        Self::private_with(number, names, &[])
    }

    /// The same, with these variables in the servers' environment.
    pub fn private_with(number: u16, names: &str, variables: &[(&str, &str)]) -> Started {
        assert_ne!(number, 0, "the shared set is never wiped");
        let port = Self::shared().port + 20 * number;
        let started = Started(Self { port, directory: std::env::temp_dir().join(format!("stride-private-{port}")) });
        started.command("wipe");
        Output::from(started.script(&format!("start {names}")).envs(variables.iter().copied()).output().unwrap()).ok();
        started
    }

    fn script(&self, arguments: &str) -> Command {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/local/services"));
        script.args(arguments.split(' ')).env("STRIDE_LOCAL_DIR", &self.directory);
        script.env("STRIDE_LOCAL_PORT", self.port.to_string());
        script
    }

    pub fn command(&self, arguments: &str) {
        Output::from(self.script(arguments).output().unwrap()).ok();
    }

    /// The address at one of the offsets that `services --help` lists.
    pub fn address(&self, offset: u16) -> String {
        format!("127.0.0.1:{}", self.port + offset)
    }

    pub fn redis(&self) -> String {
        format!("redis://{}", self.address(1))
    }

    pub fn kafka(&self) -> String {
        self.address(2)
    }

    /// The S3 server is up only for the one test that needs it, as it may keep a core busy while it is idle.
    pub fn with_s3() -> Started {
        Self::private(S3_SET, "s3")
    }

    /// The variables by which a program finds it.
    pub fn s3() -> [(&'static str, String); 3] {
        let endpoint = format!("http://{}", Self::shared().address(20 * S3_SET + 14));
        [
            ("AWS_ENDPOINT_URL", endpoint),
            ("AWS_ACCESS_KEY_ID", "stride".into()),
            ("AWS_SECRET_ACCESS_KEY", "stride-local".into()),
        ]
    }

    pub fn ca(&self) -> String {
        self.directory.join("tls/ca.pem").display().to_string()
    }

    pub fn url(&self, engine: Engine, database: &str) -> String {
        let (scheme, offset) = match engine {
            Engine::Postgres => ("postgres", 0),
            Engine::MariaDb => ("mysql", 4),
            Engine::MySql => ("mysql", 5),
            Engine::Sqlite => panic!("SQLite has no server"),
        };
        format!("{scheme}://stride:stride-local@{}/{database}", self.address(offset))
    }
}
