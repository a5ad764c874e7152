//! `--keys FILE`: its keys, each of which has been seen to fit the job's table.

mod sheet;

use crate::control::Request;
use crate::inspection::Draft;
use serde::{Deserialize, Serialize};
use sheet::Line;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use stride_base::keys::Key;
use stride_base::{Engine, Error, Kind, Result, time};
use stride_db::Db;
use stride_model::layout::{Class, Layout};
use stride_model::part::Part;
use stride_model::spec::Spec;
use stride_process::Node;
use stride_table::{Keyed, Scope, parse_key};

const MAX_BYTES: u64 = 256 << 20;
const TRIED_AT_ONCE: usize = 1_000;

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyFile {
    /// What errors call it.
    pub name: String,
    /// A plain list, or CSV.
    pub text: String,
    /// Those that hold the key. By default the key's own names.
    #[serde(default)]
    pub columns: Vec<String>,
}

fn text_of(file: &Path) -> Result<String> {
    let unreadable =
        |why: &dyn std::fmt::Display, help| Error::usage(format!("cannot read {}: {why}", file.display()), help);
    let (mut bytes, is_stdin) = (Vec::new(), file == Path::new("-"));
    let opened = if is_stdin {
        Ok(Box::new(std::io::stdin()) as Box<dyn Read>)
    } else {
        std::fs::File::open(file).map(|file| Box::new(file) as _)
    };
    opened
        .and_then(|from| from.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error, "check its path"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unreadable(&"it is over 256 MiB", "keep only the key's column, or divide it"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(unreadable(&"it is not UTF-8 text", "save it as CSV UTF-8")),
    }
}

/// The first part whose table has a key.
async fn first_keyed(draft: &Draft<'_>) -> Result<(Db, Part, Layout)> {
    let (parts, mut faults) = draft.parts().await?;
    for part in parts {
        let db = draft.node.sources.of(&part.spec)?;
        match async { Keyed::of(&mut db.begin(part.reading()).await?, &part.spec).await }.await {
            Ok(keyed) => return Ok((db, part, keyed.layout)),
            Err(fault) => faults.push(fault),
        }
    }
    Err(faults.into_iter().next().unwrap_or_else(|| Kind::Failed.error("the job has no table")))
}

/// The position of a key that PostgreSQL cannot read as its column's type, and what it says. The others read anything.
async fn first_unreadable(db: &Db, part: &Part, layout: &Layout, keys: &[Key]) -> Result<Option<(usize, Error)>> {
    let is_any_text = |name: &str| ["text", "character varying"].contains(&name);
    if db.engine() != Engine::Postgres
        || layout.key.iter().all(|column| column.class == Class::Integer || is_any_text(&column.type_name))
    {
        return Ok(None);
    }
    let mut untried: Vec<_> = (0..keys.len())
        .step_by(TRIED_AT_ONCE)
        .map(|first| first..keys.len().min(first + TRIED_AT_ONCE))
        .rev()
        .collect();
    let scope = Scope::with_layout(&mut db.begin(part.reading()).await?, part, Some(layout)).await?;
    while let Some(some) = untried.pop() {
        let (mut tx, middle) = (db.begin(part.reading()).await?, some.start + some.len() / 2);
        let tried = scope.rows_of(&mut tx, &keys[some.clone()], 1).await;
        tx.rollback().await;
        match tried {
            Err(error) if error.kind != Kind::Data => return Err(error),
            Err(error) if some.len() == 1 => return Ok(Some((some.start, error))),
            Err(_) => untried.extend([middle..some.end, some.start..middle]),
            Ok(_) => {}
        }
    }
    Ok(None)
}

/// A key as `--key` takes it.
fn spelt(parts: &[String]) -> Result<String> {
    if let [only] = parts { Ok(only.clone()) } else { Ok(serde_json::to_string(parts)?) }
}

impl KeyFile {
    /// `-` is stdin.
    pub fn open(file: &Path, columns: &[String]) -> Result<Self> {
        Ok(Self { name: file.display().to_string(), text: text_of(file)?, columns: columns.into() })
    }

    fn at_line(&self, line: u64, error: Error) -> Error {
        Error { kind: Kind::Usage, ..error.context(format!("{}, line {line}", self.name)) }
    }

    /// Each with the number of its line.
    fn keys(&self, layout: &Layout) -> Result<(Vec<u64>, Vec<Key>)> {
        let key_of = |cells: &[String]| parse_key(&spelt(cells)?, layout);
        let (text, columns) = (&self.text, &self.columns);
        let sheet = sheet::Sheet { text, key: &layout.key_names(), columns, fits: &|cells| key_of(cells).is_ok() };
        let lines = sheet.lines().map_err(|(line, error)| self.at_line(line, error))?;
        let keyed = |Line { number, cells }| Ok((number, key_of(&cells).map_err(|error| self.at_line(number, error))?));
        lines.into_iter().map(keyed).collect()
    }

    /// The request for the file's keys alone, read as the job's table has them.
    pub async fn narrow(&self, request: Request, node: &Node, job: &str, spec: &Arc<Spec>) -> Result<Request> {
        let run = request.clone().with_keys(Vec::new())?.draft(job, spec, time::now())?;
        let (db, part, layout) = first_keyed(&Draft { node, run: &run, listed: None }).await?;
        let (lines, keys) = self.keys(&layout)?;
        if let Some((at, error)) = first_unreadable(&db, &part, &layout, &keys).await? {
            return Err(self.at_line(lines[at], error.help("give a value of the job's key")));
        }
        request.with_keys(keys.iter().map(|key| spelt(&key.0)).collect::<Result<_>>()?)
    }
}
