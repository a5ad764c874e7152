//! Streams rows into PostgreSQL, in the text format of its COPY.

use super::postgres::{Connection, failure};
use bytes::Bytes;
use futures_util::SinkExt;
use std::borrow::Cow;
use std::pin::pin;
use stride_base::Result;

/// The server works on one block while the next is made.
const BLOCK_BYTES: usize = 64 << 10;

/// A value as its column's type reads it.
pub enum Spelt<'v> {
    Null,
    Int(i64),
    Text(Cow<'v, str>),
}

fn escape(byte: u8) -> Option<&'static [u8]> {
    match byte {
        b'\\' => Some(br"\\"),
        b'\t' => Some(br"\t"),
        b'\n' => Some(br"\n"),
        b'\r' => Some(br"\r"),
        _ => None,
    }
}

fn write_text(to: &mut Vec<u8>, text: &[u8]) {
    // Most text has nothing to escape, and a test that never stops early is done many bytes at a time.
    if text.iter().fold(true, |is_plain, byte| is_plain & (*byte >= b' ') & (*byte != b'\\')) {
        return to.extend_from_slice(text);
    }
    for byte in text {
        to.extend_from_slice(escape(*byte).unwrap_or(std::slice::from_ref(byte)));
    }
}

/// Each `width` of the values are a row. If one is an error, the statement is called off.
pub(super) async fn copy_in<'v>(
    connection: &mut Connection,
    sql: &str,
    width: usize,
    values: impl Iterator<Item = Result<Spelt<'v>>>,
) -> Result<u64> {
    let copied = stream(connection, sql, width, values).await;
    if copied.is_err() {
        // A COPY that fails before it reads any data is answered twice. The driver would take the second answer for
        // that of the next statement, and so on for ever. An empty statement shows whether that has happened.
        connection.is_out_of_step = !connection.script("").await.is_ok_and(|outcome| outcome.counts.len() == 1);
    }
    copied
}

async fn stream<'v>(
    connection: &Connection,
    sql: &str,
    width: usize,
    values: impl Iterator<Item = Result<Spelt<'v>>>,
) -> Result<u64> {
    let mut sink = pin!(connection.client.copy_in::<_, Bytes>(sql).await.map_err(failure)?);
    let (mut block, mut column) = (Vec::new(), 0);
    for value in values {
        match value? {
            Spelt::Null => block.extend_from_slice(br"\N"),
            Spelt::Int(number) => serde_json::to_writer(&mut block, &number)?,
            Spelt::Text(text) => write_text(&mut block, text.as_bytes()),
        }
        column = if column + 1 == width { 0 } else { column + 1 };
        block.push(if column == 0 { b'\n' } else { b'\t' });
        if block.len() >= BLOCK_BYTES {
            let full = std::mem::replace(&mut block, Vec::with_capacity(2 * BLOCK_BYTES));
            sink.send(full.into()).await.map_err(failure)?;
        }
    }
    sink.send(block.into()).await.map_err(failure)?;
    sink.finish().await.map_err(failure)
}
