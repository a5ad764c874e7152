//! What a part was planned on, and how what a process finds now differs from that.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// The run's round when they were taken. A later one may read other columns.
    pub round: i64,
    pub sources: BTreeMap<String, SourceFacts>,
    /// The name and the type of each column that `read` returns.
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceFacts {
    /// Empty where the account may not know it. A PostgreSQL standby has its primary's.
    pub server: String,
    /// How the logs of a MySQL server's replicas name it.
    pub log_name: Option<String>,
    /// The servers whose changes it has applied.
    #[serde(skip)]
    pub history: String,
    pub database: String,
    /// The session's clock at one moment in January, and one in July.
    pub zone: String,
    /// By the name that the job has for each.
    pub tables: BTreeMap<String, TableFacts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableFacts {
    /// With its schema.
    pub name: String,
    /// For the job's table and that of `write`: the server's own number for it or, failing that, when it was made.
    pub number: Option<i64>,
    pub made_at: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    Database,
    Zone,
    /// A name, and the table that it now leads to.
    Name(String, String),
    /// Another table has taken this one's name.
    Swap(String),
}

impl TableFacts {
    fn is_swapped_for(&self, now: &Self) -> bool {
        self.number.zip(now.number).or(self.made_at.zip(now.made_at)).is_some_and(|(planned, now)| planned != now)
    }
}

impl SourceFacts {
    /// `has_gate` says that the run's gate is there, which shows a MySQL server to be a replica or a Galera node.
    pub fn difference(&self, now: &Self, has_gate: bool) -> Option<Difference> {
        let is_same_server = self.server == now.server || self.server.is_empty() || now.server.is_empty();
        let is_replica = self.log_name.as_ref().is_some_and(|name| has_gate || now.history.contains(name));
        if self.database != now.database || !(is_same_server || is_replica) {
            return Some(Difference::Database);
        }
        if self.zone != now.zone {
            return Some(Difference::Zone);
        }
        self.tables.iter().find_map(|(name, planned)| match now.tables.get(name)? {
            now if now.name != planned.name => Some(Difference::Name(name.clone(), now.name.clone())),
            now => (is_same_server && planned.is_swapped_for(now)).then(|| Difference::Swap(name.clone())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mysql(server: &str, history: &str, number: Option<i64>, made_at: i64) -> SourceFacts {
        let table = TableFacts { name: "shop.t".into(), number, made_at: Some(made_at) };
        let (log_name, tables) = (Some(server.into()), [("t".into(), table)].into());
        SourceFacts { server: server.into(), log_name, history: history.into(), tables, ..SourceFacts::default() }
    }

    #[test]
    fn a_replica_is_the_same_database_and_an_altered_table_the_same_table() {
        let (planned, swap) = (mysql("a", "", Some(1), 10), Some(Difference::Swap("t".into())));
        for (now, has_gate, difference) in [
            (mysql("a", "", Some(1), 11), false, None),
            (mysql("a", "", Some(2), 10), false, swap.clone()),
            (mysql("a", "", None, 11), false, swap),
            (mysql("b", "a:1-9", Some(2), 11), false, None),
            (mysql("b", "", Some(2), 11), true, None),
            (mysql("b", "", Some(1), 10), false, Some(Difference::Database)),
        ] {
            assert_eq!(planned.difference(&now, has_gate), difference, "{now:?}");
        }
    }
}
