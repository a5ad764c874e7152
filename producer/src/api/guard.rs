//! Who may use the API: the bearers of its tokens.

use super::call::Caller;
use axum::http::{HeaderMap, StatusCode, header};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use stride_base::{Error, Result, Setting, secret};
use stride_config::Role;
use stride_process::Node;
use stride_process::say;

const TOKEN_FILE: &str = ".stride/token";

/// By each token's hash, which can be compared without its time telling anything. With none, the API is closed.
pub struct Guard(HashMap<[u8; 32], Arc<Caller>>);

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
        say!("the console: http://{address}/#token={}", token.trim());
    }
    Ok(token)
}

impl Guard {
    fn add(&mut self, token: &str, caller: Caller) -> Result<()> {
        if token.trim().is_empty() {
            return Err(Error::usage("the API's token is empty", "give a long random one"));
        }
        match self.0.insert(Sha256::digest(token.trim()).into(), caller.into()) {
            Some(other) => Err(Error::usage(format!("{:?} has the same token", other.actor.name), "give each its own")),
            None => Ok(()),
        }
    }

    pub fn new(node: &Node, address: SocketAddr) -> Result<Self> {
        let (api, mut guard, admin) =
            (&node.config.api, Self(HashMap::new()), || Caller::bearer("api", Role::Admin, None));
        let mut add = |token: &Setting, caller, path: &[&str]| {
            token.expand().and_then(|token| guard.add(&token, caller)).map_err(|error| node.config.locate(error, path))
        };
        api.token.iter().try_for_each(|token| add(token, admin(), &["api", "token"]))?;
        for (name, given) in &api.tokens {
            add(
                &given.token,
                Caller::bearer(name, given.role, given.jobs.as_deref()),
                &["api", "tokens", name, "token"],
            )?;
        }
        match guard.0.is_empty() {
            // Each producer would make another.
            true if node.store.is_shared() => {
                tracing::warn!("the API and the console are closed: on a shared store they need [api] token");
            }
            true => guard.add(&announce_own_token(node, address)?, admin())?,
            false => {}
        }
        Ok(guard)
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<Arc<Caller>, (StatusCode, &'static str)> {
        if self.0.is_empty() {
            return Err((StatusCode::FORBIDDEN, "the API and the console need [api] token in the producer's file"));
        }
        let given =
            headers.get(header::AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
        let token = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let caller = token.and_then(|token| self.0.get(&Sha256::digest(token)[..]).cloned());
        caller.ok_or((StatusCode::UNAUTHORIZED, "send the header Authorization: Bearer TOKEN"))
    }
}
