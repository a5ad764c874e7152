//! Runs a program for a chunk, in a process group that ends with it.

use crate::api::context::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;
use stride_base::error::tail;
use stride_base::{Kind, Result};
use stride_config::Config;
use stride_db::MAX_CHUNK_BYTES;
use stride_model::spec::Program;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

/// The exit status that gives up on the range: EX_DATAERR.
const GIVE_UP: i32 = 65;
const KEPT_STDERR: usize = 8 << 10;
/// How long a process that left the group may keep the output open.
const LINGER: Duration = Duration::from_secs(2);

struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// Reads a stream to its end, keeping its last `keep` bytes at least.
async fn read_tail(stream: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>, keep: usize) -> std::io::Result<()> {
    let Some(mut stream) = stream else { return Ok(()) };
    while stream.read_buf(kept).await? > 0 {
        if kept.len() > 2 * keep {
            kept.drain(..kept.len() - keep);
        }
    }
    Ok(())
}

/// Returns what the program printed, if that is `wanted`.
pub async fn call(
    Program { program, arguments, env, cwd }: &Program,
    config: &Config,
    context: &Context,
    input: Vec<u8>,
    wanted: bool,
) -> Result<Vec<u8>> {
    let failed = |error: std::io::Error| Kind::Failed.error(format!("cannot run {program:?}: {error}"));
    let directory = std::path::absolute(config.directory().join(cwd.as_deref().unwrap_or("."))).map_err(failed)?;
    let mut command =
        tokio::process::Command::new(if program.contains('/') { directory.join(program) } else { program.into() });
    for name in config.credential_variables() {
        command.env_remove(name);
    }
    for (name, value) in env {
        command.env(name, config.expand_stored(value)?);
    }
    // The reading end is kept too, to see afterwards whether rows were left in the pipe.
    let (unread, feed) = std::io::pipe().map_err(failed)?;
    let mut feed = pipe::Sender::from_owned_fd(OwnedFd::from(feed)).map_err(failed)?;
    command
        .args(arguments)
        .current_dir(directory)
        .env("STRIDE_CONTEXT", serde_json::to_string(context)?)
        .process_group(0);
    command.stdin(unread.try_clone().map_err(failed)?).stderr(Stdio::piped());
    let mut child = command.stdout(if wanted { Stdio::piped() } else { Stdio::null() }).spawn().map_err(failed)?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());

    let (mut output, mut said, mut fed, mut status) = (Vec::new(), Vec::new(), input.is_empty(), None);
    let run = async {
        let feeding = async {
            fed |= feed.write_all(&input).await.is_ok();
            drop((feed, input));
            std::future::pending().await
        };
        status =
            Some(tokio::select! { biased; never = feeding => never, status = child.wait() => status.map_err(failed)? });
        drop(group);
        Ok(())
    };
    let read = async {
        if let Some(stdout) = stdout {
            stdout.take(MAX_CHUNK_BYTES as u64 + 1).read_to_end(&mut output).await.map_err(failed)?;
        }
        if output.len() > MAX_CHUNK_BYTES {
            return Err(Kind::Failed
                .error(format!("{program:?} printed more than the limit of 64 MiB"))
                .help("lower `chunk_size`"));
        }
        Ok(())
    };
    {
        let mut reading = std::pin::pin!(async {
            tokio::try_join!(read, async { read_tail(stderr, &mut said, KEPT_STDERR).await.map_err(failed) })
        });
        let mut run = std::pin::pin!(run);
        tokio::select! {
            read = &mut reading => {
                read?;
                run.await?;
            }
            ran = &mut run => {
                Result::<()>::from(ran)?;
                let left_open = |_| Kind::Failed.error(format!("{program:?} left a process behind that holds its output open"));
                match tokio::time::timeout(LINGER, reading).await.map_err(left_open) {
                    Ok(read) => drop(read?),
                    Err(error) if wanted => return Err(error),
                    Err(_) => {}
                }
            }
        }
    }

    if let Some(status) = status.filter(|status| !status.success()) {
        let kind = if status.code() == Some(GIVE_UP) { Kind::Permanent } else { Kind::Failed };
        return Err(kind.error(format!("{program:?} ended with {status}: {}", tail(&said))));
    }
    if !fed || rustix::io::ioctl_fionread(&unread).is_ok_and(|left| left > 0) {
        return Err(Kind::Failed
            .error(format!("{program:?} ended without reading all its rows"))
            .help("read stdin to its end, or remove `read`"));
    }
    Ok(output)
}
