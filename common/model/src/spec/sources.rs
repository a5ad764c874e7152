//! The sources that a job touches, and which processes must know them.

use super::Spec;

impl Spec {
    pub fn write_source(&self) -> Option<&str> {
        self.work.write().map(|write| write.source.as_str())
    }

    /// Whether it has a `write`, and that goes to its own source.
    pub fn writes_to_its_source(&self) -> bool {
        self.write_source().is_some() && self.write_source() == self.source.as_deref()
    }

    /// The source that rows go to or come from, where that may be another than its own.
    pub(super) fn second_source(&self) -> Option<&str> {
        self.write_source().or(self.archive_source())
    }

    /// Its source, or all those of its fleet.
    pub fn own_sources(&self) -> &[String] {
        self.fleet.as_ref().map_or(self.source.as_slice(), |fleet| &fleet.sources)
    }

    /// Whether any of its chunks count towards the source's `max_chunks`.
    pub fn uses(&self, source: &str) -> bool {
        self.own_sources().iter().any(|own| own == source) || self.second_source() == Some(source)
    }

    /// Its own sources if they are `used`, and the one that it writes to.
    fn sources_if(&self, are_used: bool) -> Vec<&str> {
        let mut sources: Vec<&str> = Vec::new();
        if are_used {
            sources.extend(self.own_sources().iter().map(String::as_str));
        }
        sources.extend(self.second_source().filter(|written| !sources.contains(written)));
        sources
    }

    /// The sources that a consumer must know to run it.
    pub fn consumer_sources(&self) -> Vec<&str> {
        let reads = self.work.read().is_some() && !self.work.is_pushed();
        self.sources_if(reads || self.has_sql() || self.writes_to_its_source())
    }

    /// All the sources that a leader must know.
    pub fn leader_sources(&self) -> impl Iterator<Item = &str> {
        let watched = self.limits.pause_when.as_ref().and_then(|condition| condition.source.as_deref());
        self.sources_if(self.rows.is_some() || self.has_sql() || self.limits.has_conditions())
            .into_iter()
            .chain(watched)
    }
}
