//! The one error type: what went wrong, the mend, and a kind that says what to do next.

use crate::secret;
use std::fmt::Display;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The longest error text that is stored or shown, in characters.
const MAX_TEXT: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A mistake in the file or on the command line.
    Usage,
    /// A table, column, job or run that does not exist.
    Missing,
    /// A request that the state of a run does not allow.
    Refused,
    /// A request that is valid, but most often a mistake. It goes on only with a person's consent.
    Doubt,
    /// A service out of reach, or a connection lost.
    Unreachable,
    /// This process's URL leads to another database than the run began in.
    Elsewhere,
    /// A table has changed since this process read its catalogue.
    Outdated,
    /// A deadlock, or a lock that was not granted in time.
    Locked,
    /// A lost compare-and-set, or a server with no room just now.
    Contention,
    /// A transaction that the database could not order among the others. A smaller one stands a better chance.
    Serialization,
    Timeout,
    /// More bytes or parameters than one piece may hold.
    TooLarge,
    /// A unique key or an object that exists already.
    Duplicate,
    /// An error that a row's values caused.
    Data,
    /// A missing database privilege.
    Denied,
    /// The run's gate has moved on, or this process was told to drop the work.
    Stopped,
    /// A failure that trying again cannot mend.
    Permanent,
    Failed,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}{}", help.as_ref().map(|help| format!("; {help}")).unwrap_or_default())]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub help: Option<String>,
    /// `file:line`.
    pub location: Option<Box<str>>,
    pub retry_after: Option<Duration>,
    /// What a database calls the error: PostgreSQL's SQLSTATE, or MySQL's or SQLite's number. Stride's own are words.
    pub code: Option<Box<str>>,
}

impl Kind {
    /// Text from outside reaches the store, the API and the terminal only through here, and loses its secrets.
    pub fn error(self, message: impl Display) -> Error {
        let message = secret::mask(&message.to_string()).replace('\0', "\u{fffd}").chars().take(MAX_TEXT).collect();
        Error { kind: self, message, help: None, location: None, retry_after: None, code: None }
    }

    /// Whether another transaction was in the way.
    pub fn is_contention(self) -> bool {
        matches!(self, Self::Locked | Self::Contention | Self::Serialization)
    }
}

impl Error {
    pub fn usage(message: impl Display, help: impl Display) -> Self {
        Kind::Usage.error(message).help(help)
    }

    pub fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    pub fn context(mut self, what: impl Display) -> Self {
        self.message = format!("{what}: {}", self.message);
        self
    }

    pub fn with_code(self, code: &str) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// Whether the same call may succeed if it is simply made again.
    pub fn is_transient(&self) -> bool {
        self.kind == Kind::Unreachable || self.kind.is_contention()
    }

    /// Whether one row may be to blame, so that the others can be done without it.
    pub fn blames_a_row(&self) -> bool {
        matches!(self.kind, Kind::Data | Kind::Duplicate)
    }

    pub fn exit_status(&self) -> u8 {
        if matches!(self.kind, Kind::Usage | Kind::Missing | Kind::Refused | Kind::Doubt) { 2 } else { 1 }
    }

    /// The error as a terminal shows it.
    pub fn report(&self) -> String {
        let location = self.location.as_ref().map(|at| format!("\n  --> {at}")).unwrap_or_default();
        let help = self.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        format!("error: {}{location}{help}", self.message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Kind::Failed.error(format!("unreadable JSON: {error}"))
    }
}

/// Suggests the known name nearest to `given`, or lists the names when none is near.
pub fn suggest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let given = given.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let last = name.rsplit('/').next().unwrap_or_default();
        strsim::normalized_damerau_levenshtein(&given, &name).max(strsim::normalized_damerau_levenshtein(&given, last))
    };
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none".into(),
        Some(nearest) if likeness(nearest) >= 0.4 || known.len() > 12 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose one of: {}", known.join(", ")),
    }
}

/// Whether one name is most likely a slip of the hand for the other.
pub fn is_slip_for(given: &str, known: &str) -> bool {
    strsim::damerau_levenshtein(&given.to_lowercase(), &known.to_lowercase()) <= usize::from(known.len() > 2)
}

/// The start and the end of what a command or a server said, as an error may quote it.
pub fn excerpt(said: &[u8]) -> String {
    const WINDOW: usize = 8 << 10;
    const EACH_END: usize = 800;
    let (start, rest) = said.split_at(said.len().min(WINDOW));
    let ends = [start, &rest[rest.len().saturating_sub(WINDOW)..]].concat();
    // Masked first, since a cut may fall inside a secret.
    let said = secret::mask(String::from_utf8_lossy(&ends).trim());
    if said.len() <= 2 * EACH_END {
        return said;
    }
    let (start, end) = (said.floor_char_boundary(EACH_END), said.ceil_char_boundary(said.len() - EACH_END));
    format!("{} […] {}", &said[..start], &said[end..])
}
