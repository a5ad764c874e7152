//! The secrets that this process knows, and their removal from all text that leaves it.
//!
//! Text leaves as an error or as a log line. `Kind::error` and the log's writer both call [`mask`].

use base64::Engine as _;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::sync::{PoisonError, RwLock};

/// Masking a shorter text would spoil ordinary words, and hide little.
const SHORTEST: usize = 4;
/// The same for a part of a secret, such as a token in a URL's query.
const SHORTEST_PART: usize = 8;
const HIDDEN: &str = "***";

/// Each spelling of a secret, the longest first, and what stands in its place.
static KNOWN: RwLock<Vec<(String, String)>> = RwLock::new(Vec::new());

/// Has a password or a token masked from now on.
pub fn register(secret: &str) {
    register_as(secret, HIDDEN);
}

/// The same for a variable's value, which is shown as `${NAME}`.
pub fn register_variable(name: &str, value: &str) {
    let label = format!("${{{name}}}");
    register_as(value, &label);
    // A program that repeats "Bearer abc" or a URL may repeat only the part that matters.
    let last_word = value.split_whitespace().next_back().into_iter().map(String::from);
    let parts = last_word.chain(url_parts(value)).filter(|part| part.len() >= SHORTEST_PART);
    parts.for_each(|part| register_as(&part, &label));
    register_url(value);
}

/// Has the password in a URL masked, if there is one.
pub fn register_url(url: &str) {
    for password in passwords_in(url) {
        register(&password);
    }
    if let Some((user, password)) = account(url) {
        let login = format!("{}:{}", decoded(user), decoded(password));
        register(&base64::engine::general_purpose::STANDARD.encode(login));
    }
}

/// The passwords of a URL, as it writes them and as they are meant. The URL need not be sound.
pub fn passwords_in(url: &str) -> Vec<String> {
    let options = url.split(['?', '&', ';']).skip(1).filter_map(|option| option.split_once('='));
    let in_options = options.filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value);
    let written = account(url).map(|(_, password)| password).into_iter().chain(in_options);
    written.filter(|password| !password.is_empty()).flat_map(|password| [password.into(), decoded(password)]).collect()
}

/// Whether a header, a variable or an option of this name is one that holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 13] = [
        "password",
        "passwd",
        "passphrase",
        "pwd",
        "secret",
        "token",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "subscriptionkey",
        "authorization",
        "cookie",
    ];
    let letters = name.to_lowercase().replace(['-', '_', '.'], "");
    name != "PWD" && ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

pub fn mask(text: &str) -> String {
    let mut text = text.to_owned();
    for (secret, label) in KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if text.contains(secret) {
            text = text.replace(secret, label);
        }
    }
    text
}

fn register_as(secret: &str, label: &str) {
    let secret = secret.trim();
    // A log is masked line by line.
    if secret.contains('\n') {
        secret.lines().filter(|line| line.len() >= SHORTEST_PART).for_each(|line| register_as(line, label));
    }
    if secret.len() < SHORTEST {
        return;
    }
    let json = serde_json::Value::from(secret).to_string();
    let spellings = [
        secret.to_owned(),
        json[1..json.len() - 1].to_owned(),
        secret.escape_debug().to_string(),
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
    ];
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    for spelling in spellings {
        if known.iter().all(|(other, _)| *other != spelling) {
            let place = known.partition_point(|(other, _)| other.len() >= spelling.len());
            known.insert(place, (spelling, label.into()));
        }
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The user and the password before a URL's host.
fn account(url: &str) -> Option<(&str, &str)> {
    let authority = url.split_once(":/")?.1.trim_start_matches('/').split(['/', '?']).next()?;
    authority.rsplit_once('@')?.0.split_once(':')
}

/// Where a web address may hold a token: the end of its path, and the values of its query.
fn url_parts(text: &str) -> Vec<String> {
    let Some(url) = url::Url::parse(text).ok().filter(|url| url.scheme().starts_with("http")) else {
        return Vec::new();
    };
    let last = url.path().rsplit('/').next().filter(|last| last.contains(|c: char| c.is_ascii_digit()));
    url.query_pairs().map(|(_, value)| value.into_owned()).chain(last.map(String::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_spelt() {
        register_variable("SHOP", "postgres://ann:p%40ss%22word@db/shop");
        register_variable("AUTH", "Bearer tok-1234567");
        register_variable("HOOK", "https://chat.example/send/T0A1B2C3D4?key=k-7654321");
        for (said, shown) in [
            ("cannot use postgres://ann:p%40ss%22word@db/shop", "cannot use ${SHOP}"),
            ("login p@ss\"word failed", "login *** failed"),
            (r#"{"password": "p@ss\"word"}"#, r#"{"password": "***"}"#),
            ("Basic YW5uOnBAc3Mid29yZA==", "Basic ***"),
            ("unknown token tok-1234567", "unknown token ${AUTH}"),
            ("no /send/T0A1B2C3D4?key=k-7654321", "no /send/${HOOK}?key=${HOOK}"),
            ("Bearer of the shop", "Bearer of the shop"),
        ] {
            assert_eq!(mask(said), shown);
        }
    }

    #[test]
    fn only_names_of_secrets_are_taken_for_them() {
        assert!(
            ["Authorization", "X-Api-Key", "PGPASSWORD", "sasl.password", "access_token"].map(is_secret_name)
                == [true; 5]
        );
        assert!(["SORT_KEY", "TOKEN_FILE", "MAX_TOKENS", "PWD", "Content-Type"].map(is_secret_name) == [false; 5]);
    }
}
