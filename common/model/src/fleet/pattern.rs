//! A table's name with ranges of numbers in it, as in `shop_{0..3}.orders_{00..63}`.

use stride_base::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
struct Numbers {
    first: u64,
    last: u64,
    /// The least number of digits.
    width: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    /// Each range, with the text before it.
    ranges: Vec<(String, Numbers)>,
    ending: String,
}

/// One of a pattern's names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Name {
    pub text: String,
    /// Those of the last range.
    pub digits: String,
}

impl Numbers {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once("..")?;
        let number = |digits: &str| digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()));
        let (first, last) = (first.trim(), last.trim());
        let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 1 };
        Some(Self { first: number(first)?, last: number(last)?, width }).filter(|range| range.first <= range.last)
    }
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            let help = "write a range as {0..63} or {00..63}, the lower number first; for any other set of names, \
                write tables = { sql = \"SELECT …\" }";
            Error::usage(format!("cannot read the tables {text:?}"), help)
        };
        let (mut ranges, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('{') {
            let (numbers, after) = after.split_once('}').ok_or_else(wrong)?;
            ranges.push((before.into(), Numbers::parse(numbers).ok_or_else(wrong)?));
            rest = after;
        }
        if text.contains('*') { Err(wrong()) } else { Ok(Self { ranges, ending: rest.into() }) }
    }

    pub fn plain(name: &str) -> Self {
        Self { ranges: Vec::new(), ending: name.into() }
    }

    pub fn has_range(&self) -> bool {
        !self.ranges.is_empty()
    }

    pub fn count(&self) -> u64 {
        let counts = self.ranges.iter().map(|(_, numbers)| (numbers.last - numbers.first).saturating_add(1));
        counts.fold(1, u64::saturating_mul)
    }

    pub fn names(&self) -> Vec<Name> {
        let mut names = vec![Name::default()];
        for (before, Numbers { first, last, width }) in &self.ranges {
            let longer = |name: Name| {
                let digits = (*first..=*last).map(|number| format!("{number:0width$}"));
                digits.map(move |digits| Name { text: format!("{}{before}{digits}", name.text), digits })
            };
            names = names.into_iter().flat_map(longer).collect();
        }
        names.iter_mut().for_each(|name| name.text += &self.ending);
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_multiply_and_keep_their_zeros() {
        let pattern = Pattern::parse("s{9..10}.t_{ 08 .. 09 }_old").unwrap();
        let names: Vec<_> = pattern.names().into_iter().map(|name| format!("{} {}", name.text, name.digits)).collect();
        assert_eq!(names, ["s9.t_08_old 08", "s9.t_09_old 09", "s10.t_08_old 08", "s10.t_09_old 09"]);
        assert_eq!(pattern.count(), 4);
    }

    #[test]
    fn what_is_no_range_is_refused() {
        for text in
            ["t{3..1}", "t{0..", "t{a..c}", "t{1,2}", "t{-1..2}", "t{+1..2}", "t_*", "t{0..99999999999999999999}"]
        {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
        assert_eq!(Pattern::parse("{0..18446744073709551615}{0..9}").unwrap().count(), u64::MAX);
    }
}
