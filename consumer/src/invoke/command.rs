//! Runs a program for a chunk, in a process group that ends with it.

use super::group::{GRACE, Group};
use super::printed::{Heeded, Printed, read_ends};
use crate::api::context::Context;
use crate::journal::LineWriter;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::time::Duration;
use stride_base::error::excerpt;
use stride_base::{Error, Kind, Result};
use stride_config::Config;
use stride_db::{Returned, Rows};
use stride_model::spec::Program;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

/// The exit status that gives up on the range: EX_DATAERR.
const GIVE_UP: i32 = 65;
/// How long a process that left the group may keep the output open.
const LINGER: Duration = Duration::from_secs(2);
pub const WIND_DOWN: Duration = GRACE.saturating_add(Duration::from_millis(500));

pub(super) fn failure(program: &str, status: ExitStatus, said: &[u8]) -> Error {
    let said = excerpt(said);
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

/// Tells whether the pipe took them all.
pub(super) async fn feed_blocks(feed: &mut pipe::Sender, blocks: impl Iterator<Item = Vec<u8>>) -> bool {
    for block in blocks {
        if feed.write_all(&block).await.is_err() {
            return false;
        }
    }
    true
}

pub(super) async fn call(
    given @ Program { program, .. }: &Program,
    config: &Config,
    context: &Context,
    rows: &Rows,
    heeded: Heeded,
) -> Result<Returned> {
    let failed = |error: std::io::Error| Kind::Failed.error(format!("cannot run {program:?}: {error}"));
    let Started { mut group, mut child, mut feed, unread, stdout, stderr } = start(given, config, Some(context))?;

    let (mut printed, mut said, mut fed, mut status) = (Printed::default(), Vec::new(), rows.is_empty(), None);
    let run = async {
        let feeding = async {
            fed |= feed_blocks(&mut feed, rows.json_lines()).await;
            drop(feed);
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
    let read = printed.read(program, stdout, heeded);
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
                    Err(error) if heeded != Heeded::Nothing => return Err(error),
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
        return Err(failure(program, status, &[printed.logged, said].concat()));
    }
    if !fed || rustix::io::ioctl_fionread(&unread).is_ok_and(|left| left > 0) {
        return Err(Kind::Failed
            .error(format!("{program:?} ended without reading all its rows"))
            .help("read stdin to its end, or remove `read`"));
    }
    printed.rows()
}
