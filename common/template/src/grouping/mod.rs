//! Sums and ranks that see only one chunk's rows, and are taken for those of the whole table.

mod fate;
mod query;

use self::fate::fate_in;
use self::query::{Aggregate, Name, after_by, clauses, distinct_on, entries, matches, partitions};
use crate::condition::terms;
use crate::names::{self, TableName};
use crate::select::aliased;
use crate::tree::{Arm, Group, Node};
use crate::{Template, change, reach};
use stride_base::Engine;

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
    /// One that could be added to those of other chunks, and is not.
    Sum,
    /// One that could not, such as a rank or an average.
    Rank,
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
    /// Where rows agree in the first column of a pair, they do in the second.
    implied: Vec<(Name, Name)>,
    /// The names under which aggregates' values go.
    sums: Vec<String>,
    /// The WITH queries that return a chunk's rows one by one.
    queries: Vec<String>,
}

impl Search<'_> {
    /// Whether rows that agree in these columns are of one chunk.
    fn are_of_one_chunk(&self, mut columns: Vec<Name>) -> bool {
        let mut next = 0;
        while let Some(name) = columns.get(next).cloned() {
            for (one, other) in &self.implied {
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
        let is_outer = |name: &Name| {
            !name.is_of_any(&tables)
                && (name.is_of_any(&self.others)
                    || name.qualifier.as_ref().is_some_and(|own| names::same(own, self.cut.table)))
        };
        let matched = matches(arm, self.engine, &|name, _| name).into_iter();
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
        let grouping: Vec<_> = clauses(arm, &["GROUP"]).flat_map(|clause| after_by(&clause.nodes)).collect();
        let sums: Vec<_> =
            clauses(arm, &["SELECT", "HAVING"]).flat_map(|clause| Aggregate::all_in(&clause.nodes)).collect();
        let has_partial_sums = !sums.is_empty() && spans_chunks(&grouping);
        if has_partial_sums && !self.add_up(arm, &sums) {
            return Some(Partial::Rank);
        }
        let is_partial = distinct_on(arm).is_some_and(|list| spans_chunks(&list))
            || (has_partial_sums && !(grouping.is_empty() && place.is_lookup));
        (is_partial && place.fate == Fate::Replacing).then_some(Partial::Sum)
    }

    /// Whether the chunks' results can be combined. An average cannot, nor a sum that is tested, other than against 0.
    fn add_up(&self, arm: &Arm, sums: &[Aggregate<'_>]) -> bool {
        let is_once_in_run =
            |values: &[Node]| Name::of(values, self.engine).is_some_and(|name| self.are_of_one_chunk(vec![name]));
        let mut tests = clauses(arm, &["HAVING"]).flat_map(|clause| terms(&clause.nodes, &["AND", "OR"]));
        sums.iter().all(|sum| sum.is_additive() && sum.distinct().is_none_or(is_once_in_run))
            && tests
                .all(|test| Aggregate::all_in(test).next().is_none() || test.last().is_some_and(|last| last.is("0")))
    }

    /// Notes what an arm's conditions and aliases say of its columns.
    fn learn(&mut self, arm: &Arm) {
        let engine = self.engine;
        // In an arm without the job's table, a bare name is none of its columns.
        let resolve = |name: Name, arm: &Arm| {
            let tables = names::tables_of(arm, engine);
            let other = tables
                .first()
                .filter(|_| name.qualifier.is_none() && tables.iter().all(|table| self.others.contains(table)));
            let called = other.and_then(|table| table.alias.as_ref().or(table.parts.last()));
            Name { qualifier: called.map(|called| called.to_lowercase()).or(name.qualifier), ..name }
        };
        let mut implied = Vec::new();
        for (one, other) in matches(arm, engine, &resolve) {
            implied.extend([(one.clone(), other.clone()), (other, one)]);
        }
        let shared = clauses(arm, &["USING"])
            .filter_map(|clause| clause.nodes.first()?.group())
            .filter(|list| !list.is_statement());
        implied.extend(
            shared
                .flat_map(|list| names::listed(list, engine))
                .map(|column| (Name::bare(&column), Name::bare(&column))),
        );
        let mut sums = Vec::new();
        for (expression, alias) in entries(arm).into_iter().map(aliased) {
            let Some(alias) = alias.and_then(|alias| names::name(alias, engine)) else { continue };
            implied.extend(Name::of(expression, engine).map(|column| (Name::bare(&alias), resolve(column, arm))));
            sums.extend(Aggregate::all_in(expression).next().map(|_| alias.to_lowercase()));
        }
        self.implied.extend(implied);
        self.sums.extend(sums);
    }

    fn in_group(&mut self, group: &Group, mut place: Place) -> Option<Partial> {
        if change::is_change(group) {
            place = Place { fate: fate_in(group, &self.sums, self.engine), is_lookup: false };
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
        let others = self.tables().into_iter().filter(|table| !table.is_called(cut.table)).collect();
        let (implied, sums, queries) = Default::default();
        let mut search = Search { cut, engine: self.engine, others, implied, sums, queries };
        self.root
            .descendants()
            .into_iter()
            .filter(|group| group.is_statement())
            .flat_map(Group::arms)
            .for_each(|arm| search.learn(arm));
        for bounded in self.bounded_columns() {
            search
                .implied
                .extend(cut.key.get(bounded.position).map(|key| (Name::bare(&bounded.column), Name::bare(key))));
        }
        search.in_group(&self.root, Place { fate, is_lookup: false })
    }
}
