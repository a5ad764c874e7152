//! `--part`: the parts that one run is kept to.

use super::Site;
use serde::{Deserialize, Serialize};
use stride_base::{Error, Result};
use wildmatch::WildMatch;

/// Patterns of the form SOURCE/TABLE. With none, it picks every part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartFilter(Vec<String>);

fn picks_source(pattern: &str, source: &str) -> bool {
    pattern.match_indices('/').any(|(at, _)| WildMatch::new(&pattern[..at]).matches(source))
}

fn picks(pattern: &str, site: &Site) -> bool {
    let (pattern, Site { source, schema, table, .. }) = (WildMatch::new(pattern), site);
    pattern.matches(&site.to_string()) || pattern.matches(&format!("{source}/{schema}.{table}"))
}

fn picks_nothing(pattern: &str) -> Error {
    Error::usage(format!("--part {pattern} is none of the job's parts"), "write SOURCE/TABLE; `stride plan` lists them")
}

impl PartFilter {
    pub fn new(patterns: &[String], sources: &[String]) -> Result<Self> {
        if let Some(idle) = patterns.iter().find(|pattern| !sources.iter().any(|name| picks_source(pattern, name))) {
            return Err(picks_nothing(idle));
        }
        Ok(Self(std::collections::BTreeSet::from_iter(patterns.iter().cloned()).into_iter().collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn picks_source(&self, source: &str) -> bool {
        self.is_empty() || self.0.iter().any(|pattern| picks_source(pattern, source))
    }

    pub fn picks(&self, site: &Site) -> bool {
        self.is_empty() || self.0.iter().any(|pattern| picks(pattern, site))
    }

    pub(super) fn check_found<'a>(&self, sites: impl Iterator<Item = &'a Site> + Clone) -> Result<()> {
        let idle = self.0.iter().find(|pattern| !sites.clone().any(|site| picks(pattern, site)));
        idle.map_or(Ok(()), |pattern| Err(picks_nothing(pattern)))
    }
}

impl std::fmt::Display for PartFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|pattern| write!(f, " --part {pattern}"))
    }
}
