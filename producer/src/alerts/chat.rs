//! What each service takes: its body, its signature, its pace, and how it refuses.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use openssl::hash::MessageDigest;
use serde_json::{Value, json};
use std::time::Duration;
use stride_base::error::excerpt;
use stride_base::time::Millis;
use stride_base::{Kind, Result, counted};
use stride_model::notify::Format;

/// WeCom takes 2,048 bytes of text, and the others more.
const MAX_TEXT_BYTES: usize = 2_000;

/// A request's body, with what its URL and its headers gain.
#[derive(Default)]
pub struct Message {
    pub body: Vec<u8>,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
}

/// The least time between two messages to one URL. Slack takes one a second, DingTalk and WeCom 20 a minute, and
/// Feishu 100.
pub fn gap(format: Format) -> Duration {
    Duration::from_millis(match format {
        Format::Json => 0,
        Format::Slack => 1_100,
        Format::Dingtalk | Format::Wecom => 3_200,
        Format::Feishu => 700,
    })
}

/// Text from data, in which the service finds no mention and no markup.
fn harmless(text: &str, format: Format) -> String {
    let text = text.replace('@', "＠");
    match format {
        Format::Slack => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        _ => text.replace('<', "＜"),
    }
}

fn text(alert: &Value, format: Format) -> String {
    let said = |key: &str| alert[key].as_str();
    let (job, state) = (said("job").unwrap_or_default(), said("state").unwrap_or_default());
    let mut lines = vec![match state {
        "late" | "paused" | "partial" | "cancelled" | "skipped" => format!("Stride: {job} is {state}"),
        "calendar" => format!("Stride: the calendar of {job} is running out"),
        "test" => format!("Stride: this is a test of the alerts of {job}"),
        _ => format!("Stride: {job} {state}"),
    }];
    let facts = [
        alert["id"].as_i64().map(|id| format!("{} {id}", if alert["jobs"].is_array() { "flow" } else { "run" })),
        said("scheduled_at").map(|at| format!("for {at}")),
        alert["rows"].as_i64().map(|rows| counted(rows, "row")),
        alert["skipped_count"].as_i64().filter(|keys| *keys > 0).map(|keys| counted(keys, "skipped key")),
        said("owner").map(|owner| format!("owner: {owner}")),
    ];
    lines.push(facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    lines.extend(said("error").map(String::from));
    lines.retain(|line| !line.is_empty());
    let link = said("url").map(|url| format!("\n{url}")).unwrap_or_default();
    let (text, room) = (harmless(&lines.join("\n"), format), MAX_TEXT_BYTES.saturating_sub(link.len()));
    let cut = if text.len() > room { "…" } else { "" };
    format!("{}{cut}{link}", &text[..text.floor_char_boundary(room)])
}

fn hmac(key: &str, message: &[u8]) -> Result<Vec<u8>> {
    let signed = openssl::pkey::PKey::hmac(key.as_bytes())
        .and_then(|key| openssl::sign::Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(message));
    signed.map_err(|error| Kind::Failed.error(format!("cannot sign the alert: {error}")))
}

pub fn message(alert: &Value, format: Format, secret: Option<&str>, now: Millis) -> Result<Message> {
    let (text, seconds, mut message) = (text(alert, format), now / 1_000, Message::default());
    let mut body = match format {
        Format::Json => alert.clone(),
        Format::Slack => json!({ "text": text, "mrkdwn": false }),
        Format::Dingtalk | Format::Wecom => json!({ "msgtype": "text", "text": { "content": text } }),
        Format::Feishu => json!({ "msg_type": "text", "content": { "text": text } }),
    };
    match (format, secret) {
        (Format::Dingtalk, Some(secret)) => {
            let sign = STANDARD.encode(hmac(secret, format!("{now}\n{secret}").as_bytes())?);
            message.query = vec![("timestamp", now.to_string()), ("sign", sign)];
        }
        (Format::Feishu, Some(secret)) => {
            body["timestamp"] = seconds.to_string().into();
            body["sign"] = STANDARD.encode(hmac(&format!("{seconds}\n{secret}"), b"")?).into();
        }
        (Format::Json, Some(secret)) => {
            let sign = hex::encode(hmac(secret, format!("{seconds}.{body}").as_bytes())?);
            message.headers = vec![("Stride-Signature", format!("t={seconds},v1={sign}"))];
        }
        _ => {}
    }
    Ok(Message { body: body.to_string().into(), ..message })
}

/// Fails for a refusal that came with HTTP 200.
pub fn check_answer(format: Format, answer: &[u8]) -> Result<()> {
    let keys: &[&str] = match format {
        Format::Json | Format::Slack => return Ok(()),
        Format::Dingtalk | Format::Wecom => &["errcode"],
        Format::Feishu => &["code", "StatusCode"],
    };
    let read: Value = serde_json::from_slice(answer).unwrap_or_default();
    match keys.iter().find_map(|key| read[key].as_i64()) {
        Some(0) => Ok(()),
        _ => Err(Kind::Failed.error(format!("the chat did not take the message: {}", excerpt(answer)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHATS: [Format; 4] = [Format::Slack, Format::Dingtalk, Format::Wecom, Format::Feishu];

    #[test]
    fn text_from_data_mentions_nobody_and_leaves_room_for_the_link() {
        let error = format!("<!channel> <at user_id=\"all\"></at> <@ann> @all {}", "语".repeat(3_000));
        let alert = json!({ "id": 7, "job": "@here", "state": "failed", "error": error, "url": "http://s/#run=7" });
        for format in CHATS {
            let text = text(&alert, format);
            assert!(!text.contains(['@', '<']) && text.len() <= 2_048, "{text}");
            assert!(text.starts_with("Stride: ＠here failed\nrun 7\n") && text.ends_with("…\nhttp://s/#run=7"));
        }
    }

    #[test]
    fn feishu_is_signed_with_its_time_and_secret_as_the_key() {
        let body = message(&json!({}), Format::Feishu, Some("secret"), 1_599_360_473_000).unwrap().body;
        let body: Value = serde_json::from_slice(&body).unwrap();
        assert_eq!([&body["timestamp"], &body["sign"]], ["1599360473", "q4jswNiMy51J5JuQV566yJat0/lQ/c+22kINzUgKsGU="]);
    }

    #[test]
    fn only_a_code_of_0_is_a_delivery() {
        for (format, answer, is_taken) in [
            (Format::Dingtalk, r#"{"errcode":0,"errmsg":"ok"}"#, true),
            (Format::Wecom, r#"{"errcode":45009}"#, false),
            (Format::Feishu, r#"{"code":19021,"StatusCode":0}"#, false),
            (Format::Feishu, r#"{"StatusCode":0}"#, true),
            (Format::Dingtalk, "<html>", false),
            (Format::Slack, "ok", true),
        ] {
            assert_eq!(check_answer(format, answer.as_bytes()).is_ok(), is_taken, "{answer}");
        }
    }
}
