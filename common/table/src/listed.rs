//! Keys that a person lists: whether each fits the table's key, and which rows they stand for.

use crate::{Scope, fit};
use std::collections::HashSet;
use stride_base::keys::Key;
use stride_base::{Error, Result};
use stride_db::Tx;
use stride_model::layout::{Class, Column, Layout};
use stride_model::range::KeyList;

/// What a table has of some listed keys.
#[derive(Default)]
pub struct Resolved {
    pub lists: Vec<KeyList>,
    /// For each listed key, whether any row has it.
    pub found: Vec<bool>,
}

/// Its one spelling, if it is an integer. MySQL would take what does not fit for some other value, and match that.
fn fitted(column: &Column, text: &str) -> Option<String> {
    let digits_at = |places: &[usize]| places.iter().all(|at| text.as_bytes().get(*at).is_some_and(u8::is_ascii_digit));
    let fits = match column.class {
        Class::Integer => return text.parse::<i128>().ok().map(|number| number.to_string()),
        Class::Decimal => fit::Decimal::parse(text).is_some() && !text.contains("E+"),
        Class::Time => digits_at(&[0, 1, 2, 3, 5]) && text.as_bytes()[4] == b'-',
        _ if column.type_name == "uuid" => {
            text.chars()
                .filter(|c| !"-{}".contains(*c))
                .try_fold(0, |count, c| c.is_ascii_hexdigit().then_some(count + 1))
                == Some(32)
        }
        _ => !text.contains('\0'),
    };
    fits.then(|| text.into())
}

/// Reads a listed key. The parts of a composite key stand between commas, or in a JSON array.
pub fn parse_key(text: &str, layout: &Layout) -> Result<Key> {
    let split = || Key(text.splitn(layout.key.len(), ',').map(Into::into).collect());
    let Key(parts) =
        if layout.key.len() > 1 { serde_json::from_str(text).unwrap_or_else(|_| split()) } else { split() };
    let key = parts.iter().zip(&layout.key).map(|(part, column)| fitted(column, part)).collect::<Option<_>>();
    key.filter(|_| parts.len() == layout.key.len()).map(Key).ok_or_else(|| {
        let columns: Vec<_> =
            layout.key.iter().map(|column| format!("{} ({})", column.name, column.type_name)).collect();
        let help = format!("give a key as {}, with plain digits and the year first", columns.join(","));
        Error::usage(format!("{text:?} is no key of {}", layout.name), help)
    })
}

impl Scope {
    /// The keys of the first `most` rows that have one of these, as the table spells them.
    pub async fn rows_of(&self, tx: &mut Tx, keys: &[Key], most: u64) -> Result<Vec<Key>> {
        self.unfiltered().listed(Some(keys.into())).listed_keys(tx, most).await
    }

    /// Marks those of the `unspelt` keys that match a row all the same, as under a collation.
    async fn find_unspelt(&self, tx: &mut Tx, keys: &[Key], unspelt: Vec<usize>, found: &mut [bool]) -> Result<()> {
        let mut unasked = vec![&unspelt[..]];
        while let Some(some) = unasked.pop().filter(|some| !some.is_empty()) {
            if self.rows_of(tx, &some.iter().map(|at| keys[*at].clone()).collect::<Vec<_>>(), 1).await?.is_empty() {
                continue;
            }
            match some {
                [only] => found[*only] = true,
                _ => unasked.extend(<[_; 2]>::from(some.split_at(some.len() / 2))),
            }
        }
        Ok(())
    }

    /// Sorts the rows of these keys into lists of at most `most_keys`, and of about `most_rows`.
    ///
    /// Only the database knows which spellings are one key. It gives all of a key's at once, and so within one snapshot
    /// a key that was listed again finds none that is new.
    pub async fn resolve(&self, tx: &mut Tx, keys: &[Key], most_keys: usize, most_rows: u64) -> Result<Resolved> {
        let (layout, mut order) = (self.layout()?, Vec::from_iter(0..keys.len()));
        let are_integers = layout.key.iter().all(|column| column.class == Class::Integer);
        order.sort_by_cached_key(|at| (keys[*at].0.first().and_then(|first| first.parse::<i128>().ok()), &keys[*at].0));
        let (mut resolved, mut seen) = (Resolved { lists: Vec::new(), found: vec![false; keys.len()] }, HashSet::new());
        let mut unasked: Vec<_> = order.chunks(most_keys).rev().collect();
        while let Some(some) = unasked.pop() {
            let asked: Vec<_> = some.iter().map(|at| keys[*at].clone()).collect();
            let is_alone = some.len() == 1;
            let most = if is_alone && layout.spells_keys_alike() {
                1
            } else if is_alone {
                i64::MAX as u64
            } else {
                most_rows + 1
            };
            let mut spelt = self.rows_of(tx, &asked, most).await?;
            if !is_alone && spelt.len() as u64 > most_rows {
                let (first, second) = some.split_at(some.len() / 2);
                unasked.extend([second, first]);
                continue;
            }
            spelt.retain(|key| seen.insert(key.clone()));
            let (exact, unspelt): (Vec<_>, _) = some.iter().partition(|at| seen.contains(&keys[**at]));
            exact.into_iter().for_each(|at| resolved.found[at] = true);
            if !are_integers {
                self.find_unspelt(tx, keys, unspelt, &mut resolved.found).await?;
            }
            resolved.lists.extend((!spelt.is_empty()).then(|| KeyList(spelt.into())));
        }
        Ok(resolved)
    }
}
