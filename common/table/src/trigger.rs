//! A table's triggers, as far as the words of their bodies tell what they do.

use crate::{Relation, dialect};
use stride_base::Result;
use stride_db::{Row, Tx, args};
use stride_template::{Verb, words};

pub struct Trigger {
    pub name: String,
    pub is_on_update: bool,
    pub is_on_delete: bool,
    /// The words of its body, and of the arguments that it is given.
    pub words: Vec<String>,
}

impl Trigger {
    /// The tables that its own statements change, each by the parts of its name.
    pub fn changes(&self) -> Vec<(Verb, Vec<String>)> {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        let change = |at: usize| {
            let (verb, name) = match &words[at..] {
                ["delete", "from", "only", name @ ..] | ["delete", "from", name @ ..] => (Verb::Delete, name),
                ["insert" | "replace" | "ignore", "into", name @ ..] => (Verb::Insert, name),
                [";" | "begin" | "then" | "else", "update", name @ ..] => (Verb::Update, name),
                ["update", name @ ..] if at == 0 => (Verb::Update, name),
                _ => return None,
            };
            match name {
                [schema, ".", table, ..] => Some((verb, vec![schema.to_string(), table.to_string()])),
                _ => Some((verb, vec![name.first()?.to_string()])),
            }
        };
        (0..words.len()).filter_map(change).collect()
    }
}

impl Relation {
    /// Those that the account may see.
    pub async fn triggers(&self, tx: &mut Tx) -> Result<Vec<Trigger>> {
        let engine = tx.engine();
        let rows = tx.look_up(dialect::of(engine).catalogue().triggers, args![&self.schema, &self.name]).await?;
        let read = |mut row: Row| {
            let (name, is_on_update, is_on_delete) = (row.text()?, row.flag()?, row.flag()?);
            Ok(Trigger { name, is_on_update, is_on_delete, words: words(&row.text()?, engine).unwrap_or_default() })
        };
        rows.into_iter().map(read).collect()
    }

    /// The other tables that lose rows by a trigger when this one does, each with that trigger's name.
    pub async fn emptied_by_triggers(&self, tx: &mut Tx) -> Result<Vec<(String, Self)>> {
        let mut found = Vec::new();
        for trigger in self.triggers(tx).await?.into_iter().filter(|trigger| trigger.is_on_delete) {
            for (_, name) in trigger.changes().into_iter().filter(|(verb, _)| *verb == Verb::Delete) {
                let beside = [self.schema.clone(), name.concat()];
                let table = match Self::find(tx, &name).await? {
                    None => Self::find(tx, &beside).await?,
                    table => table,
                };
                found.extend(table.filter(|table| !table.is(self)).map(|table| (trigger.name.clone(), table)));
            }
        }
        Ok(found)
    }
}
