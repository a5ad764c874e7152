//! One line for a fault that many parts share.

use std::collections::HashMap;
use stride_base::{Error, count};
use stride_model::fleet::{Site, some_of};
use stride_model::part::Part;

/// The message without the names and numbers that are the part's own.
fn likeness(site: &Site, message: &str) -> String {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let names = [&site.table, &site.schema, &site.source];
    let own: Vec<_> = names.iter().flat_map(|name| name.split(|character| !is_in_word(character))).collect();
    let words = message.split(|character| !is_in_word(character)).filter(|word| !own.contains(word));
    words.flat_map(str::chars).filter(|character| !character.is_ascii_digit()).collect()
}

/// Each fault once, as its first part has it, with the parts that have it too. There are `total` parts.
pub fn grouped(faults: Vec<(&Part, Error)>, total: usize) -> Vec<Error> {
    let (mut groups, mut places) = (Vec::<(Error, Vec<_>)>::new(), HashMap::new());
    for (part, fault) in faults {
        let Some(site) = &part.site else {
            groups.push((fault, Vec::new()));
            continue;
        };
        let place = *places.entry(likeness(site, &fault.message)).or_insert(groups.len());
        if place == groups.len() {
            groups.push((fault, Vec::new()));
        }
        groups[place].1.push(site);
    }
    let worded = |(fault, sites): (Error, Vec<_>)| match sites.len() {
        0 => fault,
        some => fault.context(format!("{} of {} tables ({})", count(some), count(total), some_of(&sites))),
    };
    groups.into_iter().map(worded).collect()
}
