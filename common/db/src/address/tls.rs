//! Whether and how a connection is encrypted. It uses OpenSSL, and so accepts what the databases' own clients do.

use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::x509::X509;
use std::path::{Path, PathBuf};
use stride_base::{Error, Kind, Result};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Mode {
    Off,
    IfOffered,
    Required,
    VerifyAuthority,
    VerifyName,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tls {
    pub mode: Mode,
    /// Whether the URL left the mode to Stride.
    pub is_default: bool,
    /// The only authorities to trust. With none, the system's are.
    authority: Option<PathBuf>,
    /// The client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

/// The files that a URL names.
pub(super) struct Files<'a> {
    pub authority: Option<&'a str>,
    pub certificate: Option<&'a str>,
    pub key: Option<&'a str>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Kind::Failed.error(format!("cannot read {}: {error}", path.display())))
}

impl Tls {
    pub(super) fn new(given: Option<Mode>, is_local: bool, files: Files<'_>, directory: &Path) -> Result<Self> {
        let mut mode = given.unwrap_or(if is_local { Mode::IfOffered } else { Mode::Required });
        // Whoever names an authority means it to be asked.
        if files.authority.is_some() && matches!(mode, Mode::IfOffered | Mode::Required) {
            mode = Mode::VerifyAuthority;
        }
        let identity = match (files.certificate, files.key) {
            (Some(certificate), Some(key)) => Some((directory.join(certificate), directory.join(key))),
            (None, None) => None,
            _ => return Err(Error::usage("the URL has a client certificate or its key alone", "give both")),
        };
        let authority = files.authority.map(|path| directory.join(path));
        Ok(Self { mode, is_default: given.is_none(), authority, identity })
    }

    /// The certificates of the authorities, as PEM.
    pub fn authority(&self) -> Result<Option<Vec<u8>>> {
        self.authority.as_deref().map(read).transpose()
    }

    /// The client's certificate and key as a PKCS #12 archive with an empty password, which both drivers take.
    pub fn identity(&self) -> Result<Option<Vec<u8>>> {
        let Some((certificate, key)) = &self.identity else { return Ok(None) };
        let (certificates, key) = (read(certificate)?, read(key)?);
        let archive = || {
            let mut chain = X509::stack_from_pem(&certificates)?.into_iter();
            let (mut archive, mut issuers) = (Pkcs12::builder(), openssl::stack::Stack::new()?);
            if let Some(own) = chain.next() {
                archive.cert(&own);
            }
            chain.try_for_each(|issuer| issuers.push(issuer))?;
            let key = PKey::private_key_from_pem_passphrase(&key, b"")?;
            archive.pkey(&key).ca(issuers).build2("")?.to_der()
        };
        archive().map(Some).map_err(|error| Kind::Failed.error(format!("cannot use the client certificate: {error}")))
    }

    /// The error for a server that offers no TLS. `off` is the option that does without.
    pub(crate) fn not_offered(&self, off: &str) -> Error {
        let why =
            if self.is_default { "off loopback Stride sends no password without it" } else { "the URL asks for it" };
        let help = format!("turn TLS on at the server or, on a network that you trust, put ?{off} in the URL");
        Kind::Unreachable.error(format!("the server offers no TLS, and {why}")).help(help)
    }
}
