//! Who may use the API: the bearer of its token.

use axum::http::{HeaderMap, StatusCode, header};
use sha2::{Digest, Sha256};
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use stride_base::secret;
use stride_base::{Error, Result};
use stride_process::Node;
use stride_process::say;

const TOKEN_FILE: &str = ".stride/token";

/// The token's hash, which can be compared without its time telling anything. With none, the API is closed.
pub struct Guard(Option<[u8; 32]>);

/// Reads the token, having made it if there is none. Of processes that start together, one makes it for all.
fn own_token(path: &Path) -> std::io::Result<String> {
    let directory = path.parent().unwrap_or(path);
    if !path.exists() {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut new = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(new, "{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())?;
        new.as_file().sync_all()?;
        match new.persist_noclobber(path) {
            Err(refusal) if refusal.error.kind() != std::io::ErrorKind::AlreadyExists => return Err(refusal.error),
            _ => {}
        }
    }
    if path.metadata()?.permissions().mode() & 0o077 != 0 {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o600))?;
    }
    std::fs::read_to_string(path)
}

/// The token from `.stride/token`. A person at a terminal gets a link that holds it, and a log only the file's path.
fn announce_own_token(node: &Node, address: SocketAddr) -> Result<String> {
    let path = node.config.directory().join(TOKEN_FILE);
    let token = own_token(&path).map_err(|error| {
        Error::usage(format!("cannot use {}: {error}", path.display()), "make its folder writable, or set [api] token")
    })?;
    secret::register(&token);
    tracing::info!("the API's token is in {}", path.display());
    if std::io::stderr().is_terminal() {
        say!("the dashboard: http://{address}/#token={}", token.trim());
    }
    Ok(token)
}

impl Guard {
    pub fn new(node: &Node, address: SocketAddr) -> Result<Self> {
        let wrong = |error| node.config.locate(error, &["api", "token"]);
        let token = match &node.config.api.token {
            Some(token) => token.expand().map_err(wrong)?,
            None if !node.store.is_shared() => announce_own_token(node, address)?,
            // Each producer would make another.
            None => {
                tracing::warn!("the API and the dashboard are closed: on a shared store they need [api] token");
                return Ok(Self(None));
            }
        };
        if token.trim().is_empty() {
            return Err(wrong(Error::usage("the API's token is empty", "give a long random one")));
        }
        Ok(Self(Some(Sha256::digest(token.trim()).into())))
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let Some(hash) = self.0 else {
            return Err((StatusCode::FORBIDDEN, "the API and the dashboard need [api] token in the producer's file"));
        };
        let given =
            headers.get(header::AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
        match given {
            Some((scheme, token))
                if scheme.eq_ignore_ascii_case("bearer") && Sha256::digest(token.trim())[..] == hash =>
            {
                Ok(())
            }
            _ => Err((StatusCode::UNAUTHORIZED, "send the header Authorization: Bearer TOKEN")),
        }
    }
}
