//! The rules for a job that is about to be stored. One that is stored already still runs if it breaks them.

use super::mistake::{Checked, require};
use super::{AtKey, Code, Program, Service, Spec};
use crate::notify::Notify;
use crate::range::LONGEST_WAIT;

const MAX_NOTIFIED: usize = 20;
const MAX_NOTE_CHARS: usize = 1_000;

impl Spec {
    pub fn check_new(&self) -> Checked {
        require(self.job.undoing.is_none(), "undoing", "a job has no key `undoing`", "did you mean `undo`?")?;
        require(self.job.restoring.is_none(), "restoring", "a job has no key `restoring`", "use `stride restore`")?;
        self.schedule.check_that_it_fires()?;
        require(self.tolerance.retry_delay <= LONGEST_WAIT, "retry_delay", "it is too long", "give at most \"1h\"")?;
        for (key, text) in [("description", &self.job.description), ("owner", &self.job.owner)] {
            let is_short = text.as_ref().is_none_or(|text| text.chars().count() <= MAX_NOTE_CHARS);
            require(is_short, key, format!("`{key}` is over {MAX_NOTE_CHARS} characters"), "shorten it")?;
        }
        let is_too_frequent = self.timing.is_in_seconds && self.job.every.is_some_and(|every| every.millis() < 1_000);
        require(!is_too_frequent, "every", "the windows of :run.since are whole seconds", "give at least \"1s\"")?;
        for (key, work) in self.works() {
            let or_own = |own| if key == "sql" { own } else { key };
            let (settings, their_key) = match work.code() {
                Some(Code::Command(Program { env, .. })) => (env, "env"),
                Some(Code::Url(Service { url, headers, .. })) => {
                    url.check_http_url().at(or_own("url"))?;
                    (headers, "headers")
                }
                _ => continue,
            };
            settings.iter().try_for_each(|(name, setting)| setting.check_stored(name)).at(or_own(their_key))?;
        }
        let has_listener = self.deadline.is_none() || !self.notify.is_empty();
        require(has_listener, "deadline", "nobody would hear of a run that is late", "add `notify`")?;
        require(
            self.notify.len() <= MAX_NOTIFIED,
            "notify",
            format!("it has over {MAX_NOTIFIED} entries"),
            "remove some",
        )?;
        self.notify.iter().try_for_each(Notify::check).at("notify")
    }
}
