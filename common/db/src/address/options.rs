//! What follows the `?` of a database's URL. An option that is ignored could change a result, so none is unknown.

use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use stride_base::error::suggest;
use stride_base::{Error, Result};

/// The options of one engine's URLs.
pub(super) struct Vocabulary {
    pub known: &'static [&'static str],
    /// Options of other clients that change no result, and are ignored.
    pub harmless: &'static [&'static str],
    /// Options of other clients, in lower case, each with what to do in its place.
    pub foreign: &'static [(&'static str, &'static str)],
}

#[derive(Default)]
pub(super) struct Options(BTreeMap<&'static str, String>);

pub(super) fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().map(String::from);
    decoded.map_err(|_| Error::usage("the URL has a `%` that stands for no character", "write a plain % as %25"))
}

impl Vocabulary {
    fn unknown(&self, name: &str) -> Error {
        let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let respelt = self.known.iter().find(|known| letters(known) == letters(name));
        let help = match (respelt, self.foreign.iter().find(|(foreign, _)| letters(foreign) == letters(name))) {
            (Some(known), _) => format!("write `{known}`"),
            (None, Some((_, mend))) => (*mend).into(),
            (None, None) => format!("remove it, or {}", suggest(name, self.known.iter().copied())),
        };
        Error::usage(format!("the URL has the unknown option `{name}`"), help)
    }
}

impl Options {
    /// No error repeats a value, or anything that is not plainly an option's name: it may be a password.
    pub fn parse(query: &str, vocabulary: &Vocabulary) -> Result<Self> {
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.[]".contains(&byte));
        let mut options = Self::default();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let Some((name, value)) = option.split_once('=').filter(|(name, _)| is_name(name)) else {
                return Err(Error::usage("cannot read the URL's options", "write them as ?name=value&name=value"));
            };
            let Some(known) = vocabulary.known.iter().find(|known| **known == name) else {
                if vocabulary.harmless.contains(&name) {
                    continue;
                }
                return Err(vocabulary.unknown(name));
            };
            if options.0.insert(known, decode(value)?).is_some() {
                return Err(Error::usage(format!("the URL gives `{known}` twice"), "keep one"));
            }
        }
        Ok(options)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Gives an option a value, unless it has one.
    pub fn fill(&mut self, name: &'static str, value: Option<String>) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.0.entry(name).or_insert(value);
        }
    }

    /// The meaning of an option that takes one of some words, in any letter case.
    pub fn choice<T: Copy>(&self, name: &str, words: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.get(name) else { return Ok(None) };
        match words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)) {
            Some((_, meaning)) => Ok(Some(*meaning)),
            None => {
                let words: Vec<_> = words.iter().map(|(word, _)| *word).collect();
                let message = format!("the URL's `{name}` has a value that Stride does not know");
                Err(Error::usage(message, format!("choose one of: {}", words.join(", "))))
            }
        }
    }
}
