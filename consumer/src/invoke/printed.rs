//! Reads what a command prints as it comes, so that its rows are never held as text too.

use crate::journal::LineWriter;
use stride_base::{Error, Kind, Result};
use stride_db::{MAX_CHUNK_BYTES, Returned};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const KEPT_AT_EACH_END: usize = 8 << 10;
const BUFFER_BYTES: usize = 64 << 10;

/// What counts of a command's output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Heeded {
    Rows,
    /// Only the rows with `_error`.
    Refusals,
    Nothing,
}

/// Adds to a text of which only the start and the end are kept.
fn keep_ends(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend_from_slice(more);
    if kept.len() > 3 * KEPT_AT_EACH_END {
        kept.drain(KEPT_AT_EACH_END..kept.len() - KEPT_AT_EACH_END);
    }
}

/// Reads a stream to its end into the log, and keeps its start and its end.
pub(super) async fn read_ends(
    mut stream: impl AsyncRead + Unpin,
    kept: &mut Vec<u8>,
    log: &mut LineWriter<'_>,
) -> std::io::Result<()> {
    let mut part = Vec::with_capacity(BUFFER_BYTES);
    while stream.read_buf(&mut part).await? > 0 {
        log.write(&part);
        keep_ends(kept, &part);
        part.clear();
    }
    Ok(())
}

pub(super) fn too_much(whose: &str) -> Error {
    Kind::Failed
        .error(format!("{whose} printed more than the limit of 64 MiB"))
        .help("lower `chunk_size`, and go on with `stride run --amend`")
}

#[derive(Default)]
pub(super) struct Printed {
    returned: Returned,
    /// What is wrong with the first line that is no row. The command's own failure would say more.
    unreadable: Option<Error>,
    /// Some programs log to stdout. The lines that may be rows hold users' data, and are not among these.
    pub logged: Vec<u8>,
}

impl Printed {
    fn add(&mut self, line: &[u8], heeded: Heeded) {
        if !line.trim_ascii_start().starts_with(b"{") {
            keep_ends(&mut self.logged, line);
        }
        let added = match heeded {
            _ if self.unreadable.is_some() => return,
            Heeded::Rows => self.returned.add_line(line),
            Heeded::Refusals => self.returned.add_if_refused(line),
            Heeded::Nothing => Ok(()),
        };
        self.unreadable = added.err();
    }

    pub async fn read(&mut self, program: &str, stdout: impl AsyncRead + Unpin, heeded: Heeded) -> Result<()> {
        let failed = |error| Kind::Failed.error(format!("cannot read what {program:?} prints: {error}"));
        let (mut stdout, mut line, mut bytes) = (BufReader::with_capacity(BUFFER_BYTES, stdout), Vec::new(), 0);
        while (&mut stdout).take(MAX_CHUNK_BYTES as u64 + 1).read_until(b'\n', &mut line).await.map_err(failed)? > 0 {
            bytes += line.len();
            if bytes > MAX_CHUNK_BYTES && heeded != Heeded::Nothing {
                return Err(too_much(&format!("{program:?}")));
            }
            self.add(&line, heeded);
            line.clear();
        }
        Ok(())
    }

    pub fn rows(self) -> Result<Returned> {
        self.unreadable.map_or(Ok(self.returned), Err)
    }
}
