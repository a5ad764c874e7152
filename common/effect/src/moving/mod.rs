//! What purges, archives and restores share: the live tables, and how their rows are taken, carried and staged.

mod archive_tables;
mod files;
pub(crate) mod late;
mod load;
pub mod outline;
mod receiving;
pub(crate) mod staging;
mod taking;

pub(crate) use archive_tables::Tables;
pub(crate) use files::Files;
pub(crate) use load::counts;
pub(crate) use receiving::{Receiver, Sides};
pub(crate) use taking::{Taken, Taker};

use crate::{Applied, Manner, Piece, Sources};
use std::time::Duration;
use stride_base::{Error, Kind, Result};
use stride_db::{Db, Session, Tx, Value};
use stride_ledger::{Tally, record_move};
use stride_model::part::Part;
use stride_table::{Family, Scope};
use stride_template::parse_name;
use uuid::Uuid;

/// How long a piece may take over its work in an archive, while its transaction in the live database idles.
const PATIENCE: Duration = Duration::from_secs(20);

/// A part's tables in the application's database.
#[derive(Clone)]
pub(crate) struct Live {
    pub db: Db,
    pub source: String,
    pub family: Family,
    /// Tells that database from any other.
    place: String,
    own_schema: String,
}

impl Live {
    pub async fn find(sources: &Sources, part: &Part) -> Result<Self> {
        let (spec, db) = (&part.spec, sources.own(&part.spec)?);
        let table = spec.work.restore().map_or(&spec.coverage()?.table, |restore| &restore.table);
        let children = spec.work.children().ok_or_else(|| Kind::Failed.error("the job moves no rows"))?;
        let mut tx = db.begin(part.reading()).await?;
        let family = Family::find(&mut tx, &parse_name(table)?, children).await?;
        let (place, own_schema) = stride_table::place(&mut tx).await?;
        tx.commit().await?;
        if spec.work.archive().is_some() && family.table(0).identity().is_empty() {
            let message =
                format!("{:?} has no primary key, by which an archive would know its rows", family.table(0).name());
            return Err(Error::usage(message, "add one"));
        }
        Ok(Self { db, source: spec.source.clone().unwrap_or_default(), family, place, own_schema })
    }

    /// A member's schema, unless that is the session's own.
    fn schema(&self, member: usize) -> Option<&str> {
        Some(&*self.family.table(member).relation.schema).filter(|schema| *schema != self.own_schema)
    }

    /// A member's name as it stays, even if the database gets another.
    fn name(&self, member: usize) -> Vec<String> {
        self.schema(member).into_iter().chain([self.family.table(member).name()]).map(String::from).collect()
    }

    fn is_beside_root(&self, member: usize) -> bool {
        self.family.table(member).relation.schema == self.family.table(0).relation.schema
    }

    /// A member's name in a run's `tables`, where the namesakes of many schemas count together.
    fn shown_name(&self, member: usize) -> String {
        let relation = &self.family.table(member).relation;
        if self.is_beside_root(member) {
            relation.name.clone()
        } else {
            format!("{}.{}", relation.schema, relation.name)
        }
    }

    /// Notes in the piece's transaction that the try with this token has moved so many rows of each member.
    pub async fn record(
        &self,
        tx: &mut Tx,
        piece: &Piece<'_>,
        token: Uuid,
        counts: &[u64],
        bereft: Option<Value>,
    ) -> Result<Applied> {
        let tables: Vec<_> = counts.iter().enumerate().map(|(member, rows)| (self.shown_name(member), *rows)).collect();
        if !piece.is_trial {
            record_move(tx, piece.part.gate().id, token, &Tally::from_iter(tables.clone()), bereft).await?;
        }
        Ok(Applied { rows: counts[0] as i64, tables, ..Applied::default() })
    }

    /// `source` is given if a chunk can be cut.
    pub fn manner(&self, part: &Part, source: Option<(Db, Scope)>) -> Manner {
        let (db, can_be_cut) = (Some(self.db.clone()), source.is_some());
        Manner {
            source,
            db,
            session: session(part),
            can_be_cut,
            counts_rows: true,
            needs_proof: false,
            keeps_calls: false,
        }
    }
}

/// The settings of a piece's transactions. Each idles while the other works.
pub(crate) fn session(part: &Part) -> Session {
    let session = part.writing(false);
    Session { idle_timeout: session.idle_timeout + PATIENCE, ..session }
}

/// A piece that takes longer is halved.
pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late =
        |_| Kind::Timeout.error(format!("the archive did not take or give a piece within {} s", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, work).await.map_err(late)?
}
