//! Who may use the API: the bearer of the token or, with no token on loopback, anyone but another site's page.

use axum::http::{HeaderMap, StatusCode, header};
use sha2::{Digest, Sha256};
use std::net::{IpAddr, SocketAddr};
use stride_common::config::Config;
use stride_common::{Error, Result};

pub enum Guard {
    /// The token's hash, which can be compared without its time telling anything.
    Token([u8; 32]),
    Loopback,
    Closed,
}

/// A name that another site cannot make point here.
fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(name, _)| name);
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl Guard {
    pub fn new(config: &Config, address: SocketAddr) -> Result<Self> {
        let wrong = |error| config.locate(error, &["api", "token"]);
        match config.api.token.as_ref().map(|token| token.expand()).transpose().map_err(wrong)? {
            Some(token) if token.trim().is_empty() => {
                Err(wrong(Error::usage("the API's token is empty", "give a long random one")))
            }
            Some(token) => Ok(Self::Token(Sha256::digest(token.trim()).into())),
            None if address.ip().is_loopback() => Ok(Self::Loopback),
            None => {
                tracing::warn!("the API and the dashboard are closed: off loopback they need [api] token");
                Ok(Self::Closed)
            }
        }
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let text = |name| headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default());
        match self {
            Self::Closed => Err((
                StatusCode::FORBIDDEN,
                "off loopback, the API and the dashboard need [api] token in the producer's file",
            )),
            Self::Token(hash) => match text(header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
                Some((scheme, token))
                    if scheme.eq_ignore_ascii_case("bearer") && Sha256::digest(token.trim())[..] == hash[..] =>
                {
                    Ok(())
                }
                _ => Err((StatusCode::UNAUTHORIZED, "send the header Authorization: Bearer TOKEN")),
            },
            Self::Loopback => {
                let host = text(header::HOST).unwrap_or("localhost");
                let foreign = text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
                let site = |name| text(header::HeaderName::from_static(name));
                let embedded = matches!(site("sec-fetch-site"), Some("cross-site" | "same-site"))
                    && site("sec-fetch-mode") != Some("navigate");
                if is_loopback(host) && !foreign && !embedded {
                    Ok(())
                } else {
                    Err((StatusCode::FORBIDDEN, "requests from other sites are refused"))
                }
            }
        }
    }
}
