//! The columns that decide which chunk a row is in. A job that changed one could meet the row again.

use stride_base::{Engine, Error, Result};
use stride_db::Tx;
use stride_model::layout::{Column, Filling, Layout};
use stride_model::spec::Spec;
use stride_table::{Table, Trigger};
use stride_template::Template;

/// The words after which `name =` is an assignment in a trigger, and no comparison.
const BEFORE_ASSIGNMENT: [&str; 7] = ["set", ",", ";", "begin", "then", "else", "loop"];

/// A column that a row's chunk depends on.
pub(crate) struct Deciding<'a> {
    pub column: &'a Column,
    /// The key, or the shard's column, that is this column or is generated from it.
    pub decides: &'a str,
}

impl Deciding<'_> {
    /// `how` ends in the verb, as in "the SQL changes".
    pub fn refusal(&self, how: &str) -> Error {
        let what = match self.column.name == self.decides {
            true => format!("the key {:?}", self.decides),
            false => format!("{:?}, from which the key {:?} is generated", self.column.name, self.decides),
        };
        let help =
            "choose a `key` that the job leaves alone; if no row can land in another chunk, set `beyond_chunk = true`";
        Error::usage(format!("{how} {what}, so a row could move into another chunk"), help)
    }
}

/// These columns of the table, and all that they are generated from.
pub(crate) fn deciding<'a>(table: &'a Table, names: &[String]) -> Vec<Deciding<'a>> {
    let own = names.iter().filter_map(|name| table.find_column(name));
    let (mut all, mut next): (Vec<_>, _) = (own.map(|column| Deciding { column, decides: &column.name }).collect(), 0);
    while let Some(&Deciding { column, decides }) = all.get(next) {
        if let Some(Filling::Generated(words)) = &column.filling {
            let inputs = table.columns.iter().filter(|input| words.contains(&input.name.to_lowercase()));
            let inputs: Vec<_> = inputs.filter(|input| all.iter().all(|known| known.column != *input)).collect();
            all.extend(inputs.into_iter().map(|column| Deciding { column, decides }));
        }
        next += 1;
    }
    all
}

/// The names in the job's own table that decide a row's chunk: its key, and what its shards test.
pub(crate) fn own_names(spec: &Spec, layout: &Layout, engine: Engine) -> Result<Vec<String>> {
    let mut names = layout.key_names();
    for condition in spec.shard_conditions(engine)? {
        names.extend(Template::parse(&condition, engine)?.names_beside_shard());
    }
    Ok(names)
}

/// Whether the database gives the column a value of its own at every update, whatever was assigned to it.
pub(crate) fn is_set_by_database(table: &Table, triggers: &[Trigger], column: &Column) -> bool {
    let own = ["new", ".", &column.name.to_lowercase()].map(String::from);
    let reads_it = |trigger: &Trigger| {
        let uses = trigger.words.windows(5).filter(|words| words[1..4] == own);
        uses.into_iter().any(|words| !BEFORE_ASSIGNMENT.contains(&&*words[0]) || !["=", ":="].contains(&&*words[4]))
    };
    let stamps = |trigger: &Trigger| trigger.is_on_update && sets(trigger, table, column) && !reads_it(trigger);
    column.filling == Some(Filling::TimeOfUpdate) || triggers.iter().any(stamps)
}

pub(crate) fn is_set_by_trigger(table: &Table, triggers: &[Trigger], column: &Column) -> bool {
    triggers.iter().any(|trigger| trigger.is_on_update && sets(trigger, table, column))
}

/// Whether a trigger adds 1 to it, as to a version, which must never go back.
pub(crate) fn counts_updates(triggers: &[Trigger], column: &Column) -> bool {
    let step = [&column.name.to_lowercase(), "+", "1"];
    triggers.iter().any(|trigger| trigger.is_on_update && trigger.words.windows(3).any(|words| words == step))
}

/// Whether the trigger assigns to NEW's column, or updates it in the table.
fn sets(trigger: &Trigger, table: &Table, column: &Column) -> bool {
    let (words, name) = (trigger.words.iter().map(String::as_str).collect::<Vec<_>>(), column.name.to_lowercase());
    let is_assigned = |at: &usize| {
        let (before, after) = (&words[..*at], &words[at + 1..]);
        let updated = before.iter().rposition(|word| *word == "update").and_then(|update| before.get(update + 1));
        let is_own = updated.is_some_and(|name| *name == table.name().to_lowercase());
        let before = before.strip_suffix(&["new", "."]).or(is_own.then_some(before));
        before.and_then(<[_]>::last).is_some_and(|word| BEFORE_ASSIGNMENT.contains(word))
            && matches!(after, ["=" | ":=", value @ ..] if !value.starts_with(&["old", ".", &name, ";"]))
    };
    (0..words.len()).filter(|at| words[*at] == name).any(|at| is_assigned(&at))
}

/// Refuses a table in which any update changes one of these columns. `kept` are those that the update sets to themselves.
pub(crate) async fn check_untouched_by_update(
    tx: &mut Tx,
    table: &Table,
    columns: &[Deciding<'_>],
    kept: &[String],
) -> Result<()> {
    let row_start = Some(Filling::Generated(vec!["row".into(), "start".into()]));
    let triggers = table.relation.triggers(tx).await?;
    for deciding in columns {
        let column = deciding.column;
        let is_stamped =
            column.filling == Some(Filling::TimeOfUpdate) && !kept.iter().any(|name| column.is_named(name));
        if is_stamped || column.filling == row_start {
            return Err(deciding.refusal("every update changes"));
        }
        if let Some(trigger) = triggers.iter().find(|trigger| trigger.is_on_update && sets(trigger, table, column)) {
            return Err(deciding.refusal(&format!("the trigger {:?} changes", trigger.name)));
        }
    }
    Ok(())
}

/// The refusal of an insert into the job's own table. `who` is what makes it.
pub(crate) fn inserts_inside(who: &str, table: &Table) -> Error {
    Error::usage(
        format!(
            "{who} adds rows to {:?} whose keys can fall inside the run, so they could be done in their turn",
            table.name()
        ),
        "cut by a column that numbers itself; if `where` excludes the new rows, or they lie past the last key, set `beyond_chunk = true`",
    )
}
