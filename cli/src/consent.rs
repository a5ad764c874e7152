//! Doubts: at a terminal they are asked, and elsewhere they refuse the command.

use crate::arguments::Consent;
use crate::client::{Client, Received};
use axum::http::StatusCode;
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
    /// The same as `give` for a command to the API. One that is only accepted is repeated until it has taken effect.
    pub async fn post(self, client: &Client, path: &str, body: serde_json::Value) -> Result<Received> {
        let post = async |yes: bool| {
            let mut body = body.clone();
            body["yes"] = yes.into();
            loop {
                let received = client.post(path, body.clone()).await?;
                if received.status != StatusCode::ACCEPTED {
                    return Ok(received);
                }
            }
        };
        self.give(post).await
    }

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
