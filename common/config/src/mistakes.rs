//! Every mistake in a file at once. Each is taken out of the file's tree, which is then read again.

use crate::Config;
use crate::document::Document;
use crate::files::Files;
use std::collections::BTreeSet;
use std::path::Path;
use stride_base::{Error, Result};
use stride_model::spec::Mistake;

const MOST_ROUNDS: usize = 200;
/// The keys of a job that no other key needs. It can be checked further without one.
const SELF_CONTAINED: [&str; 31] = [
    "cron",
    "every",
    "repeat",
    "at",
    "start_at",
    "end_at",
    "timezone",
    "calendar",
    "overlap",
    "misfire",
    "misfire_after",
    "on_failure",
    "lag",
    "priority",
    "pool",
    "notify",
    "retries",
    "retry_delay",
    "deadline",
    "description",
    "owner",
    "timeout",
    "lock_timeout",
    "max_skipped",
    "range_size",
    "chunk_size",
    "max_chunks",
    "max_rows_per_second",
    "target_duration",
    "window",
    "max_replica_lag",
];

#[derive(Default)]
struct Search {
    found: Vec<Error>,
    /// The jobs that have lost a key which others may need. What then follows from that is no mistake of its own.
    maimed: BTreeSet<String>,
    has_lost_setting: bool,
    /// Whether a whole job was taken out in an earlier round. Its flow is then in pieces.
    has_lost_job: bool,
}

impl Search {
    fn note(&mut self, error: Error) {
        let is_known = |known: &Error| (&known.message, &known.location) == (&error.message, &error.location);
        if !self.found.iter().any(is_known) {
            self.found.push(error);
        }
    }

    /// Tells whether the document is the smaller for it.
    fn take_out(&mut self, document: &mut Document<'_>, error: Error) -> bool {
        let removed = document.remove_blamed(&error);
        for path in &removed {
            match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["jobs", job, "notify"] => _ = document.remove(&["jobs", job, "deadline"]),
                ["jobs", _, key] if SELF_CONTAINED.contains(&key) => {}
                ["jobs", job, ..] => _ = self.maimed.insert(job.into()),
                ["defaults" | "calendars", ..] => {}
                _ => self.has_lost_setting = true,
            }
        }
        self.note(error);
        !removed.is_empty()
    }

    fn take_out_of_job(&mut self, document: &mut Document<'_>, config: &Config, job: &str, mistake: Mistake) {
        let (key, is_alone) = (mistake.0, SELF_CONTAINED.contains(&mistake.0));
        let follows_from_loss = self.maimed.contains(job)
            || (self.has_lost_setting && ["", "source", "sources", "write", "archive"].contains(&key));
        let is_about_text = mistake.1.message.contains("has no {chunk}");
        let is_of_broken_flow = self.has_lost_job && (key == "needs" || mistake.1.message == "there is nothing to do");
        if (is_alone || is_about_text || !follows_from_loss) && !is_of_broken_flow {
            self.note(config.blame(job, mistake));
        }
        if !(is_alone && document.remove(&["jobs", job, key])) {
            document.remove(&["jobs", job]);
        }
    }
}

impl Config {
    /// The file's mistakes, in the order of their lines, and the jobs that can be checked further in spite of them.
    pub fn load_with_mistakes(path: &Path) -> Result<(Option<Self>, Vec<Error>)> {
        let files = Files::load(path)?;
        let (mut document, unknown_calendars) = Document::parse_leniently(&files)?;
        let (mut search, mut sound) = (Search::default(), None);
        unknown_calendars.into_iter().for_each(|error| search.note(error));
        for _ in 0..MOST_ROUNDS {
            let mut config = match Self::of(&document, &files) {
                Ok(config) => config,
                Err(error) => match search.take_out(&mut document, error) {
                    true => continue,
                    false => break,
                },
            };
            let mistakes = config.compile_jobs();
            if mistakes.is_empty() {
                config.jobs.retain(|name, _| !search.maimed.contains(name));
                sound = Some(config).filter(|_| !search.has_lost_setting);
                break;
            }
            let loses_job = mistakes.iter().any(|(_, mistake)| !SELF_CONTAINED.contains(&mistake.0));
            mistakes
                .into_iter()
                .for_each(|(job, mistake)| search.take_out_of_job(&mut document, &config, &job, mistake));
            search.has_lost_job |= loses_job;
        }
        search.found.sort_by_key(|error| files.offset_of(error.location.as_deref()?));
        Ok((sound, search.found))
    }
}
