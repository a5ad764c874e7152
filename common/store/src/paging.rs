//! Which items a listing gives.

use stride_base::time::Millis;
use stride_db::{Value, list, marks};
use stride_model::run::{RunId, State};

/// The most items in a page.
pub const MAX_LISTED: u32 = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct Page {
    /// The id of the last item that has been seen.
    pub after: Option<i64>,
    pub offset: u32,
    pub limit: u32,
}

impl Page {
    pub const fn first(limit: u32) -> Self {
        Self { after: None, offset: 0, limit }
    }

    /// Of items that are all in hand.
    pub fn of<T>(self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items.into_iter().skip(self.offset as usize).take(self.limit as usize).collect()
    }

    /// The end of a query whose items go by `id`, within an index that may begin with other columns.
    pub(crate) fn sql(self, leading: &[&str], id: &str, is_newest_first: bool) -> String {
        let (past, direction) = if is_newest_first { ("<", " DESC") } else { (">", "") };
        let after = self.after.map(|after| format!(" AND {id} {past} {after}")).unwrap_or_default();
        let order = list(leading.iter().chain([&id]).map(|column| format!("{column}{direction}")));
        format!("{after} ORDER BY {order} LIMIT {} OFFSET {}", self.limit, self.offset)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// None for all.
    pub jobs: Option<Vec<String>>,
    pub states: Vec<State>,
    /// Both ends are included.
    pub from: Option<Millis>,
    pub to: Option<Millis>,
    pub run: Option<RunId>,
    pub actor: Option<String>,
    pub action: Option<String>,
}

impl Filter {
    /// Its conditions, each behind an AND. `time` is the column that `from` and `to` are about.
    pub(crate) fn sql(&self, time: &str) -> (String, Vec<Value>) {
        let mut sql = self.jobs.as_ref().map(|jobs| format!(" AND job IN ({})", marks(jobs.len()))).unwrap_or_default();
        let mut values: Vec<_> = self.jobs.iter().flatten().map(Value::from).collect();
        if !self.states.is_empty() {
            sql += &format!(" AND state IN ({})", list(self.states.iter().map(|state| format!("'{state}'"))));
        }
        sql.extend(self.from.map(|from| format!(" AND {time} >= {from}")));
        sql.extend(self.to.map(|to| format!(" AND {time} <= {to}")));
        sql.extend(self.run.map(|run| format!(" AND run_id = {run}")));
        for (column, text) in [("actor", &self.actor), ("action", &self.action)] {
            if let Some(text) = text {
                sql += &format!(" AND {column} = ?");
                values.push(Value::from(text));
            }
        }
        (sql, values)
    }

    /// The column that an index on one job's rows begins with, if it asks for one job.
    pub(crate) fn leading(&self) -> Vec<&'static str> {
        Vec::from_iter(self.jobs.as_ref().is_some_and(|jobs| jobs.len() == 1).then_some("job"))
    }
}
