//! Paging and filters, which every listing takes in the same way.

use super::answer::{Answer, Answered, ok};
use serde::Serialize;
use std::collections::BTreeMap;
use std::str::FromStr;
use stride_base::error::suggest;
use stride_base::time::{self, Millis, Zone};
use stride_base::{Error, Result};
use stride_model::run::{RunId, State};
use stride_store::{Filter, Page};

pub const ALL: u32 = u32::MAX;
const PAGING: [&str; 3] = ["limit", "offset", "after"];

#[derive(Clone, Default)]
pub struct Query(pub BTreeMap<String, String>);

fn read<T: FromStr>(name: &str, text: &str, help: &str) -> Result<T> {
    text.trim().parse().map_err(|_| Error::usage(format!("`{name}` cannot be {text:?}"), help))
}

impl Query {
    /// A parameter that was ignored would pass for a filter.
    pub fn check(&self, known: &[&str]) -> Result<()> {
        match self.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(Error::usage(format!("unknown query parameter {name:?}"), suggest(name, known.to_vec()))),
            None => Ok(()),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(|text| read(name, text, "give a whole number, from 0")).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.text(name).map_or(Ok(false), |text| read(name, text, "give true or false"))
    }

    /// A date stands for its whole day, in UTC.
    fn time(&self, name: &str) -> Result<Option<Millis>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let at = time::parse_time(text, Zone::utc())?;
        Ok(Some(if name == "to" && time::parse_date(text).is_some() { Zone::utc().day_of(at).1 } else { at }))
    }

    pub fn page(&self, usual: u32, most: u32) -> Result<Page> {
        let limit = self.number("limit")?.unwrap_or(usual).min(most);
        Ok(Page { after: self.number("after")?, offset: self.number("offset")?.unwrap_or(0), limit })
    }

    pub fn filter(&self, jobs: Option<Vec<String>>) -> Result<Filter> {
        let help = "give some of queued, running, stopping, paused, succeeded, partial, failed, cancelled and skipped";
        let states = self.text("state").into_iter().flat_map(|states| states.split(','));
        Ok(Filter {
            jobs,
            states: states.map(|state| read::<State>("state", &state.to_lowercase(), help)).collect::<Result<_>>()?,
            from: self.time("from")?,
            to: self.time("to")?,
            run: self.number("run")?.map(RunId),
            actor: self.text("actor").map(String::from),
            action: self.text("action").map(String::from),
        })
    }

    fn filters(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(name, _)| !PAGING.contains(&name.as_str()))
    }

    /// What to read for a `page` whose items are yet to be sifted.
    pub fn unsifted(&self, page: Page) -> Page {
        if self.filters().next().is_some() { Page { offset: 0, limit: ALL, ..page } } else { page }
    }

    /// The page of those items whose fields have the values that the filters give.
    pub fn sifted<T: Serialize>(&self, items: Vec<T>, page: Page, id: Option<fn(&T) -> i64>) -> Answered<Vec<T>> {
        let passes = |item: &T| {
            let item = serde_json::json!(item);
            let field = |name: &String| item[name].as_str().map_or_else(|| item[name].to_string(), String::from);
            self.filters().all(|(name, wanted)| field(name) == *wanted)
        };
        let items = if self.filters().next().is_some() { page.of(items.into_iter().filter(passes)) } else { items };
        self.listed(items, page, id)
    }

    /// A full page links to the next one: by its last item's id, where the items have ids, and else by an offset.
    pub fn listed<T>(&self, items: Vec<T>, page: Page, id: Option<fn(&T) -> i64>) -> Answered<Vec<T>> {
        let Some(last) = items.last().filter(|_| items.len() >= page.limit as usize) else { return ok(items) };
        let mut next = url::form_urlencoded::Serializer::new(String::new());
        next.extend_pairs(self.filters()).append_pair("limit", &page.limit.to_string());
        match id {
            Some(id) => next.append_pair("after", &id(last).to_string()),
            None => next.append_pair("offset", &page.offset.saturating_add(page.limit).to_string()),
        };
        Ok(Answer { headers: vec![("link", format!("<?{}>; rel=\"next\"", next.finish()))], ..ok(items)? })
    }
}
