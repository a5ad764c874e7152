//! A process group that ends with this process, even if that is killed.

use rustix::process::{Pid, Signal, kill_process_group};
use std::io::PipeReader;
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};

/// Between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(3);

/// Its leader is a shell that waits on a pipe from this process. When that closes, it ends the group.
pub struct Group {
    leader: Child,
    id: Pid,
}

impl Group {
    /// The shell keeps the pipes of the command's output open, or else SIGPIPE could end it before it has tidied up.
    pub fn new([stdout, stderr]: [PipeReader; 2]) -> std::io::Result<Self> {
        let watch = format!("trap '' TERM INT HUP; read _; kill -s TERM 0; sleep {}; kill -s KILL 0", GRACE.as_secs());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &watch]).env_clear().process_group(0);
        let leader = shell.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(std::io::ErrorKind::NotFound)?;
        Ok(Self { leader, id })
    }

    pub fn spawn(&self, mut command: Command) -> std::io::Result<Child> {
        command.process_group(self.id.as_raw_pid()).spawn()
    }

    /// Sends SIGTERM, and SIGKILL after the grace. Dropping the group does the same.
    pub fn terminate(&mut self) {
        drop(self.leader.stdin.take());
    }

    pub async fn kill(mut self) -> std::io::Result<()> {
        match kill_process_group(self.id, Signal::KILL) {
            // It has ended itself.
            Ok(()) | Err(rustix::io::Errno::SRCH | rustix::io::Errno::PERM) => self.leader.wait().await.map(drop),
            Err(error) => Err(error.into()),
        }
    }
}
