//! Runs a program for a chunk, in a process group that ends with it.

use super::group::{GRACE, Group};
use crate::api::context::Context;
use crate::journal::LineWriter;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::time::Duration;
use stride_base::error::excerpt;
use stride_base::{Error, Kind, Result};
use stride_config::Config;
use stride_db::MAX_CHUNK_BYTES;
use stride_model::spec::Program;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

/// The exit status that gives up on the range: EX_DATAERR.
const GIVE_UP: i32 = 65;
const KEPT_AT_EACH_END: usize = 8 << 10;
/// How long a process that left the group may keep the output open.
const LINGER: Duration = Duration::from_secs(2);
pub const WIND_DOWN: Duration = GRACE.saturating_add(Duration::from_millis(500));

/// Reads a stream to its end into the log, and keeps its start and its end.
pub(super) async fn read_ends(
    mut stream: impl AsyncRead + Unpin,
    kept: &mut Vec<u8>,
    log: &mut LineWriter<'_>,
) -> std::io::Result<()> {
    let mut part = Vec::with_capacity(64 << 10);
    while stream.read_buf(&mut part).await? > 0 {
        log.write(&part);
        kept.append(&mut part);
        if kept.len() > 3 * KEPT_AT_EACH_END {
            kept.drain(KEPT_AT_EACH_END..kept.len() - KEPT_AT_EACH_END);
        }
    }
    Ok(())
}

/// Some programs log to stdout. Its lines that may be rows hold users' data, and are not quoted.
pub(super) fn failure(program: &str, status: ExitStatus, stdout: &[u8], stderr: &[u8]) -> Error {
    let logged = stdout.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().starts_with(b"{"));
    let said = excerpt(&[&logged.collect::<Vec<_>>().concat(), stderr].concat());
    let kind = if status.code() == Some(GIVE_UP) { Kind::Permanent } else { Kind::Failed };
    kind.error(format!("{program:?} ended with {status}: {said}"))
}

/// A program that has been started, with the ends of its pipes.
pub(super) struct Started {
    pub group: Group,
    pub child: tokio::process::Child,
    pub feed: pipe::Sender,
    /// The reading end of its input, which shows whether anything is left in that pipe.
    pub unread: std::io::PipeReader,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

pub(super) fn start(
    Program { program, arguments, env, cwd, .. }: &Program,
    config: &Config,
    context: Option<&Context>,
) -> Result<Started> {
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
    command.args(arguments).current_dir(directory);
    command.envs(context.map(serde_json::to_string).transpose()?.map(|context| ("STRIDE_CONTEXT", context)));
    let (unread, feed) = std::io::pipe().map_err(failed)?;
    let feed = pipe::Sender::from_owned_fd(OwnedFd::from(feed)).map_err(failed)?;
    let ((stdout, printed), (stderr, logged)) = (std::io::pipe().map_err(failed)?, std::io::pipe().map_err(failed)?);
    command.stdin(unread.try_clone().map_err(failed)?).stdout(printed).stderr(logged);
    let watched = [stdout.try_clone().map_err(failed)?, stderr.try_clone().map_err(failed)?];
    let group = Group::new(watched).map_err(|error| failed(error).context("/bin/sh, which watches over a command"))?;
    let child = group.spawn(command).map_err(|error| failed(error).with_code(crate::range::UNBEGUN))?;
    let [stdout, stderr] = [stdout, stderr].map(|end| pipe::Receiver::from_owned_fd(end.into()).map_err(failed));
    Ok(Started { group, child, feed, unread, stdout: stdout?, stderr: stderr? })
}

/// Returns what the program printed, if that is `wanted`.
pub async fn call(
    given @ Program { program, .. }: &Program,
    config: &Config,
    context: &Context,
    input: Vec<u8>,
    wanted: bool,
) -> Result<Vec<u8>> {
    let failed = |error: std::io::Error| Kind::Failed.error(format!("cannot run {program:?}: {error}"));
    let Started { mut group, mut child, mut feed, unread, stdout, stderr } = start(given, config, Some(context))?;

    let (mut output, mut said, mut fed, mut status) = (Vec::new(), Vec::new(), input.is_empty(), None);
    let run = async {
        let feeding = async {
            fed |= feed.write_all(&input).await.is_ok();
            drop((feed, input));
            std::future::pending().await
        };
        let ending = async {
            context.cancelled().await;
            group.terminate();
            std::future::pending().await
        };
        status = Some(tokio::select! {
            biased;
            never = feeding => never,
            never = ending => never,
            status = child.wait() => status.map_err(failed)?,
        });
        group.kill().await.map_err(failed)
    };
    let read = async {
        if wanted {
            stdout.take(MAX_CHUNK_BYTES as u64 + 1).read_to_end(&mut output).await.map_err(failed)?;
        } else {
            read_ends(stdout, &mut output, &mut LineWriter::new(None)).await.map_err(failed)?;
        }
        if output.len() > MAX_CHUNK_BYTES {
            return Err(Kind::Failed
                .error(format!("{program:?} printed more than the limit of 64 MiB"))
                .help("lower `chunk_size`, and go on with `stride run --amend`"));
        }
        Ok(())
    };
    {
        let mut reading = std::pin::pin!(async {
            tokio::try_join!(read, async {
                read_ends(stderr, &mut said, &mut LineWriter::new(context.pen.as_ref())).await.map_err(failed)
            })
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

    // It may have ended well on the signal, with only some of its rows done.
    if context.is_cancelled() {
        return Err(Kind::Stopped.error("the command was cancelled"));
    }
    if let Some(status) = status.filter(|status| !status.success()) {
        return Err(failure(program, status, &output, &said));
    }
    if !fed || rustix::io::ioctl_fionread(&unread).is_ok_and(|left| left > 0) {
        return Err(Kind::Failed
            .error(format!("{program:?} ended without reading all its rows"))
            .help("read stdin to its end, or remove `read`"));
    }
    Ok(if wanted { output } else { Vec::new() })
}
