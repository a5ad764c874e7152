//! The table that `write` names, and which of its columns the returned fields are.

mod check;
mod making;
mod writing;

pub(crate) use making::relations_read;

use crate::cutting;
use stride_base::keys::Span;
use stride_base::{Error, Kind, Result};
use stride_db::{ResultColumn, Rows, Tx};
use stride_model::job::Mode;
use stride_model::layout::{Column, Filling};
use stride_model::part::Part;
use stride_table::{Field, Record, Role, Scope, Table, Writer};

/// The code of an update that passed over a row which is too young.
pub(crate) const CHANGED: &str = "changed";

/// How the written table stands to the job's.
#[derive(Clone, Copy, PartialEq)]
enum Kinship {
    Same,
    /// It has the same name in another database.
    Namesake,
    Other,
}

pub struct Target {
    writer: Writer,
    pub record: Option<Record>,
    kinship: Kinship,
    has_triggers: bool,
    /// The columns that find a row.
    pub on: Vec<String>,
    /// `if_unchanged`.
    pub watched: Vec<String>,
    /// The job's key.
    key: Vec<String>,
    /// The columns that decide a row's chunk, if the job's own table is written.
    deciding: Vec<String>,
    /// Whether `read` plainly takes `on` from the chunk's rows.
    pub is_read_trusted: bool,
    /// Whether it is another table than the job's, whose rows `read` takes and the write changes.
    pub is_joined: bool,
    /// The columns of that `read` which say nothing of a change, as they have a clock in them.
    pub moving: stride_template::Moving,
}

/// One piece's rows, on their way to the table.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub part: &'a Part,
    pub span: &'a Span,
    /// Given where the job's own source is written.
    pub scope: Option<&'a Scope>,
    pub read: Option<&'a Rows>,
    pub returned: &'a Rows,
    /// Fails with [`CHANGED`] if a row has been written since this horizon.
    pub older_than: Option<i64>,
    /// That of its chunk.
    pub ordinal: i64,
}

fn same_names(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && includes(a, b)
}

fn includes(all: &[String], some: &[String]) -> bool {
    some.iter().all(|name| all.iter().any(|other| other.eq_ignore_ascii_case(name)))
}

impl Target {
    pub fn table(&self) -> &Table {
        &self.writer.table
    }

    /// For a plain copy: which columns of `read` need not be decoded on their way. A record, a row's key and a
    /// trigger's error all need their values.
    pub fn take_undecoded(&mut self, columns: &[ResultColumn]) -> Vec<usize> {
        if self.record.is_some() || self.has_triggers || self.is_own() {
            return Vec::new();
        }
        self.writer.take_undecoded(columns, &[&self.key[..], &self.on, &self.watched].concat())
    }

    pub fn mode(&self) -> Mode {
        self.writer.mode
    }

    pub fn updates_only(&self) -> bool {
        self.writer.mode == Mode::Update
    }

    pub fn is_own(&self) -> bool {
        self.kinship == Kinship::Same
    }

    /// Whether each of its rows belongs to one chunk: it is the job's own table, or is found by the job's key.
    pub fn meets_each_row_once(&self) -> bool {
        self.is_own() || includes(&self.on, &self.key)
    }

    /// Whether a write rests on rows of the job's table being as they were read.
    pub fn can_overwrite(&self) -> bool {
        (self.is_own() && self.writer.mode != Mode::Insert) || !self.watched.is_empty()
    }

    /// Locks the rows that these would change.
    pub async fn lock(&self, tx: &mut Tx, returned: &Rows) -> Result<()> {
        self.writer.first_unmet(tx, &self.fields(returned)?, &returned.to_list()).await.map(drop)
    }

    fn role(&self, column: &Column) -> Role {
        let decides = cutting::deciding(self.table(), &self.deciding).iter().any(|deciding| deciding.column == column);
        match self.writer.mode {
            Mode::Insert => Role::Written,
            _ if self.on.contains(&column.name) => Role::Finds,
            _ if decides || column.filling == Some(Filling::Counter { is_fixed: true }) => Role::Pinned,
            _ => Role::Written,
        }
    }

    /// Matches fields with columns. The job's key may come along, to say which row is whose, and is then left out.
    /// So is a column that the table generates.
    fn fields(&self, rows: &Rows) -> Result<Vec<Field<'_>>> {
        let mut fields: Vec<Field<'_>> = Vec::new();
        for (at, name) in rows.columns.iter().enumerate() {
            match self.table().column(name) {
                Ok(column) if fields.iter().any(|field| field.column == column) => {
                    return Err(Kind::Failed.error(format!("the returned rows name {:?} twice", column.name)));
                }
                Ok(column)
                    if column.is_generated()
                        && (self.role(column), self.writer.mode) != (Role::Finds, Mode::Update) => {}
                Ok(column) => fields.push(Field { column, at, role: self.role(column) }),
                Err(_) if includes(&self.key, std::slice::from_ref(name)) => {}
                Err(error) => {
                    return Err(Error { kind: Kind::Failed, ..error.context("a returned row has an unknown field") });
                }
            }
        }
        if fields.is_empty() || (self.writer.mode == Mode::Update && !fields.iter().any(Field::is_assigned)) {
            return Err(Kind::Failed.error("the returned rows hold no column to write"));
        }
        if self.writer.mode != Mode::Insert
            && fields.iter().filter(|field| field.role == Role::Finds).count() < self.on.len()
        {
            let message = format!("the returned rows lack {}, by which `write` finds them", self.on.join(", "));
            return Err(Kind::Failed
                .error(message)
                .help("return it in every row; an upsert cannot match on a generated column"));
        }
        Ok(fields)
    }
}
