//! Whether a session keeps the time of a zone. Names do not tell: `SYSTEM`, `PRC` and `+08:00` may all be Shanghai.

use crate::Value;
use stride_base::Engine;
use stride_base::time::{self, DAY, Millis, Zone};

/// A moment in each week of the last year and of the next.
pub(crate) struct ZoneSamples(Vec<Millis>);

impl ZoneSamples {
    pub(crate) fn around_now() -> Self {
        let today = time::now() / DAY * DAY;
        Self((-53..=53).map(|week| today + week * 7 * DAY).collect())
    }

    /// Asks for the name of the session's zone, and then for its offset at each moment.
    pub fn query(&self, engine: Engine) -> String {
        let offset = |at: &Millis| match (engine, at / 1_000) {
            (Engine::MySql, at) => format!("TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({at})) - {at}"),
            (_, at) => format!("EXTRACT(TIMEZONE FROM to_timestamp({at}))::int"),
        };
        let name = match engine {
            Engine::MySql => "IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)",
            _ => "current_setting('TimeZone')",
        };
        format!("SELECT {name}, {}", self.0.iter().map(offset).collect::<Vec<_>>().join(", "))
    }

    /// The name in the query's answer, unless the session keeps the time of `zone`.
    pub(crate) fn other_zone(&self, answer: &[Value], zone: Zone) -> Option<String> {
        let mut texts = answer.iter().map(|value| value.text().unwrap_or_default());
        let name = texts.next().unwrap_or_default().into_owned();
        // The server's rules for the same name may be older than Stride's.
        let agrees = name.eq_ignore_ascii_case(zone.name())
            || self.0.iter().all(|at| texts.next().is_some_and(|offset| offset.parse() == Ok(zone.offset(*at))));
        (!agrees).then_some(name)
    }
}
