//! The TLS connector that a PostgreSQL URL asks for.

use crate::address::tls::{Mode, Tls};
use postgres_native_tls::MakeTlsConnector;
use std::sync::{Mutex, PoisonError};
use stride_base::{Kind, Result};

/// Making a connector reads all the system's authorities, so each is made once.
pub(super) fn connector(tls: &Tls) -> Result<MakeTlsConnector> {
    static MADE: Mutex<Vec<(Tls, MakeTlsConnector)>> = Mutex::new(Vec::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, connector)) = made.iter().find(|(other, _)| other == tls) {
        return Ok(connector.clone());
    }
    let unfit = |error| Kind::Failed.error(format!("cannot use the URL's certificates: {error}"));
    let mut builder = native_tls::TlsConnector::builder();
    builder.danger_accept_invalid_certs(tls.mode < Mode::VerifyAuthority);
    builder.danger_accept_invalid_hostnames(tls.mode < Mode::VerifyName);
    postgres_native_tls::set_postgresql_alpn(&mut builder);
    if let Some(pem) = tls.authority()? {
        builder.disable_built_in_roots(true);
        for authority in native_tls::Certificate::stack_from_pem(&pem).map_err(unfit)? {
            builder.add_root_certificate(authority);
        }
    }
    if let Some(archive) = tls.identity()? {
        builder.identity(native_tls::Identity::from_pkcs12(&archive, "").map_err(unfit)?);
    }
    let connector = MakeTlsConnector::new(builder.build().map_err(unfit)?);
    made.push((tls.clone(), connector.clone()));
    Ok(connector)
}
