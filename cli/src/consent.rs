//! Doubts: at a terminal they are asked, and elsewhere they refuse the command.

use crate::arguments::Consent;
use std::io::{IsTerminal, Write};
use stride_base::{Error, Kind, Result};

fn ask(doubt: &Error) -> Result<bool> {
    let question = format!("{}\n{}\nGo on? [y/N] ", doubt.message, doubt.help.as_deref().unwrap_or_default());
    std::io::stderr().write_all(question.as_bytes()).map_err(|error| Kind::Failed.error(error))?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).map_err(|error| Kind::Failed.error(error))?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

impl Consent {
    /// Gives a command, and gives it again if a person says to go on.
    pub async fn give<T>(self, command: impl AsyncFn(bool) -> Result<T>) -> Result<T> {
        let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        match command(self.yes).await {
            Err(doubt) if doubt.kind == Kind::Doubt && can_ask => match ask(&doubt)? {
                true => command(true).await,
                false => Err(Kind::Refused.error("nothing was changed")),
            },
            answered => answered,
        }
    }
}
