//! Sums and ranks that see only one chunk's rows, and are taken for those of the whole table.

use crate::condition::{is_match, sides, terms};
use crate::names::{self, TableName};
use crate::tree::{Arm, Clause, Group, Node};
use crate::{Template, change, reach};
use stride_base::Engine;

const AGGREGATES: [&str; 20] = [
    "array_agg",
    "avg",
    "bit_and",
    "bit_or",
    "bool_and",
    "bool_or",
    "count",
    "group_concat",
    "json_agg",
    "json_arrayagg",
    "json_group_array",
    "json_object_agg",
    "json_objectagg",
    "jsonb_agg",
    "jsonb_object_agg",
    "max",
    "min",
    "string_agg",
    "sum",
    "total",
];

/// How the job cuts its table.
pub struct Cut<'a> {
    /// What the SQL calls it.
    pub table: &'a str,
    pub key: &'a [String],
    /// Whether rows that agree in these of its columns are always in one chunk.
    pub keeps_together: &'a dyn Fn(&[String]) -> bool,
}

/// What becomes of the rows that a query returns.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Dropped,
    /// They are added to those of other chunks, as rows or as amounts.
    Added,
    /// They take the place of what is stored.
    Replacing,
}

/// What a statement works out for each chunk alone.
#[derive(Debug, PartialEq)]
pub enum Partial {
    Sum,
    Rank,
}

/// A column, in lower case.
#[derive(Clone, PartialEq)]
struct Name {
    qualifier: Option<String>,
    column: String,
}

impl Name {
    /// The name with which the nodes begin, and what follows it.
    fn first(nodes: &[Node], engine: Engine) -> Option<(Self, &[Node])> {
        let (parts, rest) = names::dotted(nodes, engine)?;
        let mut parts = parts.into_iter().rev().map(|part| part.to_lowercase());
        Some((Self { column: parts.next()?, qualifier: parts.next() }, rest))
    }

    fn of(nodes: &[Node], engine: Engine) -> Option<Self> {
        Self::first(nodes, engine).filter(|(_, rest)| rest.is_empty()).map(|(name, _)| name)
    }

    fn bare(column: &str) -> Self {
        Self { qualifier: None, column: column.to_lowercase() }
    }

    fn may_be(&self, other: &Self) -> bool {
        self.column == other.column && self.qualifier.as_ref().zip(other.qualifier.as_ref()).is_none_or(|(a, b)| a == b)
    }

    fn is_of_any(&self, tables: &[TableName]) -> bool {
        self.qualifier.as_ref().is_some_and(|qualifier| tables.iter().any(|table| table.is_called(qualifier)))
    }
}

fn clauses<'a>(arm: &'a Arm, keywords: &'a [&str]) -> impl Iterator<Item = &'a Clause> {
    arm.iter().filter(|clause| clause.is(keywords))
}

/// The entries of a select list, without DISTINCT.
fn entries(arm: &Arm) -> Vec<&[Node]> {
    let all = clauses(arm, &["SELECT"]).flat_map(Clause::pieces);
    all.map(|entry| &entry[usize::from(entry[0].is("DISTINCT"))..]).collect()
}

/// An entry's expression, and its alias.
fn aliased(entry: &[Node]) -> (&[Node], Option<&Node>) {
    match entry {
        [expression @ .., word, alias] if word.is("AS") => (expression, Some(alias)),
        _ => (entry, None),
    }
}

/// The columns that one side of a match has: one, a row of them, or a subquery's.
fn side_columns(side: &[Node], engine: Engine) -> Vec<Option<Name>> {
    let columns = match side.last().and_then(Node::group).filter(|_| side.len() == 1 || side[0].is("ANY")) {
        Some(query) if query.is_statement() => entries(&query.clauses),
        Some(row) => row.clauses[0].pieces().collect(),
        None => vec![side],
    };
    columns.into_iter().map(|column| Name::of(aliased(column).0, engine)).collect()
}

/// The pairs of columns that a clause's conditions match.
fn matches(clause: &Clause, engine: Engine) -> Vec<(Name, Name)> {
    let mut pairs = Vec::new();
    for sides in terms(&clause.nodes, &["AND", "OR"]).filter(|term| is_match(term)).map(sides) {
        if let [one, other] = sides[..] {
            let both = side_columns(one, engine).into_iter().zip(side_columns(other, engine));
            pairs.extend(both.filter_map(|(one, other)| one.zip(other)));
        }
    }
    pairs
}

/// The nodes and those of the expressions inside them, but not of subqueries.
fn levels(nodes: &[Node]) -> Vec<&[Node]> {
    let inner = nodes.iter().filter_map(Node::group).filter(|group| !group.is_statement());
    inner.flat_map(|group| &group.clauses).flat_map(|clause| levels(&clause.nodes)).chain([nodes]).collect()
}

fn has_aggregate(nodes: &[Node]) -> bool {
    (0..nodes.len()).any(|at| match &nodes[at..] {
        [_, _, over, ..] if over.is("OVER") => false,
        [_, _, filter, _, over, ..] if filter.is("FILTER") && over.is("OVER") => false,
        // SQLite's max(a, b) is of one row.
        [function, arguments, ..] if function.is_any(&AGGREGATES) => arguments
            .group()
            .is_some_and(|arguments| !function.is_any(&["MIN", "MAX"]) || arguments.clauses[0].pieces().count() == 1),
        _ => false,
    })
}

fn after_by(nodes: &[Node]) -> Vec<&[Node]> {
    let Some(by) = nodes.iter().position(|node| node.is("BY")) else { return Vec::new() };
    nodes[by + 1..].split(|node| node.is(",")).collect()
}

/// What each of the arm's window functions is partitioned by.
fn partitions(arm: &Arm, engine: Engine) -> Vec<Vec<&[Node]>> {
    let mut found = Vec::new();
    let selected = clauses(arm, &["SELECT"]).flat_map(|clause| levels(&clause.nodes));
    for pair in selected.flat_map(|nodes| nodes.windows(2)).filter(|pair| pair[0].is("OVER")) {
        let name = names::name(pair[1].group().and_then(|window| window.nodes().next()).unwrap_or(&pair[1]), engine);
        let mut definitions = arm.iter().flat_map(|clause| clause.nodes.windows(3));
        let named =
            definitions.find(|nodes| name.is_some() && names::name(&nodes[0], engine) == name && nodes[1].is("AS"));
        if let Some(window) = named.and_then(|nodes| nodes[2].group()).or(pair[1].group()) {
            found.push(after_by(&window.clauses[0].nodes));
        }
    }
    found
}

/// Whether the change builds on the value that it finds, as `n = n + …` does, or replaces only a lesser one.
fn accumulates(group: &Group, engine: Engine) -> bool {
    let targets: Vec<_> = change::changes_of(group, false, engine).into_iter().map(|change| change.table).collect();
    let mentions = |nodes: &[Node], column: &str| {
        let is_own = |at: usize| {
            let (name, rest) = Name::first(&nodes[at..], engine)?;
            let is_start = at == 0 || !nodes[at - 1].is(".");
            let is_called = rest.first().is_some_and(|next| next.group().is_some());
            Some(
                is_start
                    && !is_called
                    && name.column == column
                    && (name.qualifier.is_none() || name.is_of_any(&targets)),
            )
        };
        (0..nodes.len()).any(|at| is_own(at) == Some(true))
    };
    let guards = clauses(&group.clauses, &["WHERE", "WHEN"]).flat_map(|clause| terms(&clause.nodes, &["AND"]));
    let guards: Vec<_> = guards
        .flat_map(levels)
        .filter(|term| term.iter().filter(|node| node.is_any(&["<", ">"])).count() == 1)
        .collect();
    clauses(&group.clauses, &["SET"]).flat_map(Clause::pieces).any(|assignment| {
        let Some((Name { column, .. }, [_, value @ ..])) = Name::first(assignment, engine) else { return false };
        // MySQL's VALUES(n) is the new row's.
        let is_new = |level: &[Node]| {
            let mut calls = levels(value).into_iter().flat_map(|nodes| nodes.windows(2));
            calls.any(|call| {
                call[0].is("VALUES") && call[1].group().is_some_and(|of| std::ptr::eq(&*of.clauses[0].nodes, level))
            })
        };
        let builds = Name::of(value, engine).is_none()
            && levels(value).into_iter().any(|level| !is_new(level) && mentions(level, &column));
        builds || guards.iter().any(|guard| mentions(guard, &column))
    })
}

fn fate_in(change: &Group, engine: Engine) -> Fate {
    let meets_stored_rows = |clause: &Clause| match clause.keyword.as_str() {
        "SET" | "DELETE" | "REPLACE" => true,
        "INSERT" => clause.nodes.iter().any(|node| node.is_any(&["IGNORE", "REPLACE"])),
        "ON" => clause.nodes.iter().any(|node| node.is("NOTHING")),
        _ => false,
    };
    let only_inserts = !change.clauses.iter().any(meets_stored_rows);
    if only_inserts || accumulates(change, engine) { Fate::Added } else { Fate::Replacing }
}

/// Where a query stands.
#[derive(Clone, Copy)]
struct Place {
    fate: Fate,
    /// Whether it only tests, or fetches values for, rows that an outer query picks.
    is_lookup: bool,
}

struct Search<'a> {
    cut: &'a Cut<'a>,
    engine: Engine,
    /// The tables other than the job's.
    others: Vec<TableName>,
    equal: Vec<(Name, Name)>,
    /// The WITH queries that return a chunk's rows one by one.
    queries: Vec<String>,
}

impl Search<'_> {
    /// Whether rows that agree in these columns are of one chunk.
    fn are_of_one_chunk(&self, mut columns: Vec<Name>) -> bool {
        let mut next = 0;
        while let Some(name) = columns.get(next).cloned() {
            for (one, other) in self.equal.iter().flat_map(|(one, other)| [(one, other), (other, one)]) {
                if one.may_be(&name) && !columns.contains(other) {
                    columns.push(other.clone());
                }
            }
            next += 1;
        }
        let own = columns.into_iter().filter(|name| !name.is_of_any(&self.others));
        (self.cut.keeps_together)(&Vec::from_iter(own.map(|name| name.column)))
    }

    /// The columns among a GROUP BY's terms, which may be the numbers or the aliases of the select list's.
    fn columns(&self, arm: &Arm, terms: &[&[Node]]) -> Vec<Name> {
        let entries: Vec<_> = entries(arm).into_iter().map(aliased).collect();
        let column = |term: &&[Node]| {
            let name = Name::first(term, self.engine)
                .filter(|(_, rest)| rest.iter().all(|node| node.is_any(&["ASC", "DESC"])));
            let name = name.map(|(name, _)| name);
            let is_meant = |(number, (_, alias)): &(usize, &(&[Node], Option<&Node>))| {
                let alias = alias.and_then(|alias| Name::of(std::slice::from_ref(alias), self.engine));
                matches!(term, [only] if only.is(&number.to_string())) || (alias.is_some() && alias == name)
            };
            match (1..).zip(&entries).find(is_meant) {
                Some((_, (expression, _))) => Name::of(expression, self.engine),
                None => name,
            }
        };
        terms.iter().filter_map(column).collect()
    }

    fn returns_chunks_rows(&self, query: &Group) -> bool {
        let merges = |arm: &Arm| {
            arm.iter()
                .any(|clause| clause.is(&["GROUP"]) || clause.nodes.first().is_some_and(|node| node.is("DISTINCT")))
        };
        query.arms().any(|arm| self.takes_chunks_rows(arm) && !merges(arm))
    }

    fn takes_chunks_rows(&self, arm: &Arm) -> bool {
        let is_query = |table: &TableName| matches!(&*table.parts, [only] if self.queries.iter().any(|name| names::same(name, only)));
        let mut derived = clauses(arm, &["FROM", "JOIN"]).flat_map(|clause| &clause.nodes).filter_map(Node::group);
        reach::holds_mark(arm)
            || names::tables_of(arm, self.engine).iter().any(is_query)
            || derived.any(|query| self.returns_chunks_rows(query))
    }

    /// The columns by which `IN (SELECT … {chunk})` picks the arm's rows. It takes all the rows that have such a value.
    fn picking(&self, arm: &Arm) -> Vec<Name> {
        let conditions = clauses(arm, &["WHERE"]).flat_map(|clause| terms(&clause.nodes, &["AND"]));
        let picks = |term: &[Node]| match term {
            [column @ .., word, query] if word.is("IN") && query.holds(&Node::is_mark) => Name::of(column, self.engine),
            _ => None,
        };
        conditions.filter_map(picks).collect()
    }

    fn in_arm(&self, arm: &Arm, place: Place) -> Option<Partial> {
        let (is_direct, picking) = (self.takes_chunks_rows(arm), self.picking(arm));
        if place.fate == Fate::Dropped || (!is_direct && picking.is_empty()) {
            return None;
        }
        // A subquery that is run for each outer row is in effect grouped by what it is matched with.
        let tables = names::tables_of(arm, self.engine);
        let is_outer = |name: &Name| name.qualifier.is_some() && !name.is_of_any(&tables);
        let matched = clauses(arm, &["WHERE"]).flat_map(|clause| matches(clause, self.engine));
        let fixed: Vec<_> =
            matched.filter(|(one, other)| is_outer(one) != is_outer(other)).flat_map(<[_; 2]>::from).collect();
        let spans_chunks = |terms: &[&[Node]]| {
            let columns = [self.columns(arm, terms), fixed.clone()].concat();
            let is_whole =
                !is_direct && columns.iter().any(|column| picking.iter().any(|picked| picked.may_be(column)));
            !is_whole && !self.are_of_one_chunk(columns)
        };
        if partitions(arm, self.engine).iter().any(|partition| spans_chunks(partition)) {
            return Some(Partial::Rank);
        }
        let first_of_each = match entries(arm).first() {
            Some([on, list, ..]) if on.is("ON") => {
                list.group().map(|list| list.clauses[0].pieces().collect::<Vec<_>>())
            }
            _ => None,
        };
        let grouping: Vec<_> = clauses(arm, &["GROUP"]).flat_map(|clause| after_by(&clause.nodes)).collect();
        let sums = clauses(arm, &["SELECT", "HAVING"]).flat_map(|clause| levels(&clause.nodes)).any(has_aggregate);
        let is_partial = first_of_each.is_some_and(|list| spans_chunks(&list))
            || (sums && !(grouping.is_empty() && place.is_lookup) && spans_chunks(&grouping));
        (is_partial && place.fate == Fate::Replacing).then_some(Partial::Sum)
    }

    fn in_group(&mut self, group: &Group, mut place: Place) -> Option<Partial> {
        if change::is_change(group) {
            place = Place { fate: fate_in(group, self.engine), is_lookup: false };
        }
        for (name, query) in names::with_queries(group, self.engine) {
            if self.returns_chunks_rows(query) {
                self.queries.push(name);
            }
        }
        for arm in group.arms() {
            if let Some(partial) = self.in_arm(arm, place).filter(|_| group.is_statement()) {
                return Some(partial);
            }
            for clause in arm {
                let is_lookup = place.is_lookup || clause.is(&["WHERE"]) || reach::holds_mark(arm);
                let mut inner = clause.nodes.iter().filter_map(Node::group);
                if let Some(partial) = inner.find_map(|inner| self.in_group(inner, Place { is_lookup, ..place })) {
                    return Some(partial);
                }
            }
        }
        None
    }
}

impl Template {
    /// The first sum or rank whose groups may have rows in several chunks. `fate` is that of the rows that it returns.
    pub fn first_partial(&self, cut: &Cut<'_>, fate: Fate) -> Option<Partial> {
        let (engine, mut equal) = (self.engine, Vec::new());
        for clause in self.root.descendants().into_iter().flat_map(|group| &group.clauses) {
            if clause.is(&["", "WHERE", "ON"]) {
                equal.extend(matches(clause, engine));
            }
            let shared =
                clause.nodes.first().and_then(Node::group).filter(|list| clause.is(&["USING"]) && !list.is_statement());
            let shared = shared.map(|list| names::listed(list, engine)).unwrap_or_default();
            equal.extend(shared.iter().map(|column| (Name::bare(column), Name::bare(column))));
        }
        for bounded in self.bounded_columns() {
            equal.extend(cut.key.get(bounded.position).map(|key| (Name::bare(&bounded.column), Name::bare(key))));
        }
        let others = self.tables().into_iter().filter(|table| !table.is_called(cut.table)).collect();
        Search { cut, engine, others, equal, queries: Vec::new() }
            .in_group(&self.root, Place { fate, is_lookup: false })
    }
}
