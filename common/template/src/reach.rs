//! Whether a statement stays inside its chunk, and does all of it.

use crate::names::{self, TableName};
use crate::tree::{Arm, Clause, Group, Item, Node};
use crate::{Template, change};
use stride_base::{Engine, Error, Result};

const ON_PURPOSE: &str = "if that is meant, set `beyond_chunk = true`";

/// A column that `{bounds:…}` names.
#[derive(Clone, Debug)]
pub struct BoundedColumn {
    /// Which of the key's columns it stands for.
    pub position: usize,
    pub column: String,
    /// The tables that it may belong to, the nearest first.
    pub tables: Vec<TableName>,
}

/// Refuses an OR that has bounds on one side only. Tells whether the group holds any.
pub(crate) fn check_alternatives(group: &Group, engine: Engine) -> Result<bool> {
    let is_or = |node: &Node| node.is_any(&["OR", "XOR"]) || (engine == Engine::MySql && node.is("||"));
    let mut has_marks = false;
    for condition in group.clauses.iter().flat_map(Clause::pieces) {
        let mut bounded = Vec::new();
        for branch in condition.split(is_or) {
            let mut is_bounded = branch.iter().any(Node::is_mark);
            for inner in branch.iter().filter_map(Node::group) {
                is_bounded |= check_alternatives(inner, engine)?;
            }
            bounded.push(is_bounded);
        }
        if bounded.contains(&true) && bounded.contains(&false) {
            return Err(Error::usage(
                "a bare OR beside {chunk} would reach rows outside the chunk, once for every chunk",
                "put the alternatives in parentheses: WHERE {chunk} AND (a OR b)",
            ));
        }
        has_marks |= bounded.contains(&true);
    }
    Ok(has_marks)
}

/// Whether the node at `at` follows NOT, NOT IN or NOT EXISTS.
fn is_negated(nodes: &[Node], at: usize) -> bool {
    match &nodes[..at] {
        [.., not, word] if word.is_any(&["IN", "EXISTS"]) => not.is("NOT"),
        [.., not] => not.is_any(&["NOT", "!"]),
        [] => false,
    }
}

/// Whether the clause at `at` belongs to an outer join, which keeps the rows that it does not match.
fn is_optional(arm: &Arm, at: usize) -> bool {
    arm[at].is(&["LEFT JOIN"]) || (arm[at].is(&["ON"]) && at > 0 && arm[at - 1].is(&["LEFT JOIN", "RIGHT JOIN"]))
}

fn in_condition(nodes: &[Node], test: &impl Fn(&Node) -> bool) -> bool {
    let inside = |group: &Group| !group.is_statement() && in_condition(&group.clauses[0].nodes, test);
    nodes
        .iter()
        .enumerate()
        .any(|(at, node)| !is_negated(nodes, at) && (test(node) || node.group().is_some_and(inside)))
}

fn holds(arm: &Arm, test: &impl Fn(&Node) -> bool) -> bool {
    let is_condition = |at: &usize| arm[*at].is(&["WHERE", "ON", "HAVING"]) && !is_optional(arm, *at);
    (0..arm.len()).filter(is_condition).any(|at| in_condition(&arm[at].nodes, test))
}

/// Whether `{chunk}` stands in the arm's own conditions, and not only in a subquery.
pub(crate) fn holds_chunk(arm: &Arm) -> bool {
    holds(arm, &|node| matches!(node.item, Item::Chunk))
}

/// The same for `{chunk}` or `{bounds:…}`.
pub(crate) fn holds_mark(arm: &Arm) -> bool {
    holds(arm, &Node::is_mark)
}

/// Follows a statement's bounds through its subqueries, WITH queries and unions.
struct Reach {
    engine: Engine,
    counts_bounds: bool,
    /// The WITH queries whose rows are one chunk's.
    bounded_queries: Vec<String>,
    /// The first thing that was seen to cancel a bound, and its mend.
    leak: Option<(&'static str, &'static str)>,
    has_unbounded_change: bool,
}

impl Reach {
    fn is_bounded(&mut self, group: &Group) -> bool {
        for (name, query) in names::with_queries(group, self.engine) {
            // A recursive query is bounded if its first arm is.
            let place = self.bounded_queries.len();
            self.bounded_queries.push(name);
            if !self.is_bounded(query) {
                self.bounded_queries.truncate(place);
            }
        }
        let mut is_bounded = false;
        for arm in group.arms() {
            let is_arm_bounded = self.is_arm_bounded(arm, group.is_statement());
            is_bounded = match arm[0].keyword.as_str() {
                "UNION" if is_bounded != is_arm_bounded => {
                    self.leak.get_or_insert(("an arm of the UNION has no {chunk}", "bound every arm"));
                    false
                }
                "UNION" | "EXCEPT" => is_bounded,
                _ => is_bounded || is_arm_bounded,
            };
        }
        self.has_unbounded_change |= !is_bounded && change::is_change(group);
        is_bounded
    }

    fn is_arm_bounded(&mut self, arm: &Arm, is_statement: bool) -> bool {
        let has_from = is_statement && arm.iter().any(|clause| clause.is(&["FROM"]));
        let is_query = |table: &TableName| matches!(&*table.parts, [only] if self.bounded_queries.iter().any(|name| names::same(name, only)));
        let mut is_bounded = is_statement && names::tables_of(arm, self.engine).iter().any(is_query);
        for (place, clause) in arm.iter().enumerate().filter(|(_, clause)| !clause.is(&["WITH"])) {
            for (at, node) in clause.nodes.iter().enumerate() {
                let bounds = match &node.item {
                    Item::Chunk => true,
                    Item::Bounds(_) => self.counts_bounds,
                    Item::Group(group) => self.is_bounded(group),
                    _ => false,
                };
                let leak = match () {
                    () if !bounds => continue,
                    () if is_negated(&clause.nodes, at) => ("NOT turns {chunk} into every other row", "remove it"),
                    () if is_optional(arm, place) => {
                        ("an outer join keeps the rows that its {chunk} leaves out", "move {chunk} to WHERE")
                    }
                    () if has_from && clause.is(&["SELECT", "ORDER", "RETURNING"]) => {
                        ("{chunk} does not pick the statement's rows", "add it to WHERE")
                    }
                    () => {
                        is_bounded = true;
                        continue;
                    }
                };
                self.leak.get_or_insert(leak);
            }
        }
        is_bounded
    }
}

/// What in an arm takes only some of its rows.
fn cut_short(arm: &Arm) -> Option<&'static str> {
    let skips = arm.iter().any(|clause| clause.is(&["FOR"]) && clause.nodes.iter().any(|node| node.is("LOCKED")));
    let limit = ["LIMIT", "FETCH", "OFFSET"].into_iter().find(|keyword| arm.iter().any(|clause| clause.is(&[keyword])));
    limit.or(skips.then_some("SKIP LOCKED"))
}

/// The first LIMIT or the like that applies to the chunk's rows. `is_lookup` says that the group only fetches values
/// for rows that an outer query has bounded.
fn first_cut(group: &Group, is_lookup: bool, queries: &[String], engine: Engine) -> Option<&'static str> {
    let has_chunk = |node: &Node| matches!(node.item, Item::Chunk) || (!is_lookup && node.is_mark());
    let reads_query = |arm: &Arm| {
        let tables = names::tables_of(arm, engine);
        !is_lookup && tables.iter().any(|table| queries.iter().any(|name| table.parts == [name.clone()]))
    };
    if (group.nodes().any(|node| node.holds(&has_chunk)) || group.arms().any(reads_query))
        && let Some(cut) = group.arms().find_map(cut_short)
    {
        return Some(cut);
    }
    group.arms().find_map(|arm| {
        let is_lookup = is_lookup || holds_mark(arm);
        arm.iter().find_map(|clause| {
            // EXISTS asks for one row in any case.
            let follows_exists = |at: usize| at > 0 && clause.nodes[at - 1].is("EXISTS");
            let groups = clause.nodes.iter().enumerate().filter(|(at, _)| !follows_exists(*at));
            groups.filter_map(|(_, node)| node.group()).find_map(|inner| first_cut(inner, is_lookup, queries, engine))
        })
    })
}

impl Template {
    fn reach(&self, counts_bounds: bool) -> (bool, Reach) {
        let mut reach = Reach {
            engine: self.engine,
            counts_bounds,
            bounded_queries: Vec::new(),
            leak: None,
            has_unbounded_change: false,
        };
        let is_bounded = reach.is_bounded(&self.root);
        // A query after a WITH that changes rows only reports.
        let changes = self.root.descendants().into_iter().any(change::is_change);
        (if changes { !reach.has_unbounded_change } else { is_bounded }, reach)
    }

    /// Refuses a statement that would reach rows outside its chunk.
    pub fn check_reach(&self) -> Result<()> {
        let (is_bounded, reach) = self.reach(true);
        if is_bounded {
            return Ok(());
        }
        let (why, mend) = reach.leak.unwrap_or(("a part of the SQL has no {chunk}", "add it to that part's WHERE"));
        Err(Error::usage(format!("{why}, so rows would be done once for every chunk"), format!("{mend}; {ON_PURPOSE}")))
    }

    /// Whether `{chunk}` would hold it even without its `{bounds:…}`.
    pub fn is_held_by_chunk(&self) -> bool {
        self.reach(false).0
    }

    /// Refuses a statement that would do only some of its chunk.
    pub fn check_whole(&self) -> Result<()> {
        let queries = self.root.descendants().into_iter().flat_map(|group| names::with_queries(group, self.engine));
        let has_marks = |query: &Group| query.nodes().any(|node| node.holds(&Node::is_mark));
        let queries: Vec<_> = queries.filter(|(_, query)| has_marks(query)).map(|(name, _)| name).collect();
        first_cut(&self.root, false, &queries, self.engine).map_or(Ok(()), |cut| {
            let message = format!("{cut} would leave out rows of a chunk that then counts as done");
            Err(Error::usage(message, "remove it; `chunk_size` says how many rows a transaction takes"))
        })
    }

    /// The columns that its `{bounds:…}` name.
    pub fn bounded_columns(&self) -> Vec<BoundedColumn> {
        let mut found = Vec::new();
        self.collect_bounded(&self.root, &[], &mut found);
        found
    }

    fn collect_bounded(&self, group: &Group, outer: &[TableName], found: &mut Vec<BoundedColumn>) {
        for arm in group.arms() {
            let tables = names::tables_in_scope(group, arm, outer, self.engine);
            for node in arm.iter().flat_map(|clause| &clause.nodes) {
                match &node.item {
                    Item::Group(inner) => self.collect_bounded(inner, &tables, found),
                    Item::Bounds(columns) => {
                        found.extend(columns.split(',').enumerate().filter_map(|(position, text)| {
                            let mut parts = names::parse_name(text).ok()?;
                            let column = parts.pop()?;
                            let is_named = |table: &&TableName| parts.last().is_none_or(|name| table.is_called(name));
                            Some(BoundedColumn {
                                position,
                                column,
                                tables: tables.iter().filter(is_named).cloned().collect(),
                            })
                        }))
                    }
                    _ => {}
                }
            }
        }
    }
}
