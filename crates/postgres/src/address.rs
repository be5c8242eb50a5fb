//! A PostgreSQL URL, and what it says about TLS.

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

const KEEPALIVE: Duration = Duration::from_secs(10);

/// Where the database is. It is shown without its password.
#[derive(Clone)]
pub struct Address {
    pub(crate) config: Config,
    root_certificates: Option<String>,
}

impl Address {
    /// Reads a `postgres://` URL. One without a password takes it from `PGPASSWORD`.
    ///
    /// TLS is always verified, and is required unless the server is on this machine or the URL says `sslmode=disable`.
    pub fn parse(url: &str) -> Result<Self> {
        // No part of a URL that was not understood is repeated, since it could be part of the password.
        let invalid = |fault: &str| Error::Address(fault.into());
        let url = url.trim_start_matches('\u{feff}').trim();
        let is_scheme = |scheme: &str| ["postgres", "postgresql"].contains(&scheme.to_lowercase().as_str());
        let (_, rest) = (url.split_once("://").filter(|(scheme, _)| is_scheme(scheme)))
            .ok_or_else(|| invalid("write it like `postgres://USER:PASSWORD@HOST/DATABASE`"))?;
        if rest.split_once('@').is_some_and(|(login, after)| after.contains('@') || login.contains(['/', '?'])) {
            return Err(invalid("in a name or a password, write `@` as `%40`, `/` as `%2F` and `?` as `%3F`"));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut mode, mut root_certificates, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value.to_lowercase()),
                Some(("sslrootcert", path)) => root_certificates = Some(percent_decode_str(path).decode_utf8_lossy()),
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("postgres://{place}?{}", others.join("&"))
            .parse()
            .map_err(|_| invalid("its port or one of its options is not understood"))?;
        if config.get_hosts().is_empty() {
            return Err(invalid("it names no host; for a socket, add `?host=/var/run/postgresql`"));
        }
        let is_local =
            config.get_hosts().iter().all(is_this_machine) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(match mode.as_deref() {
            None | Some("allow" | "prefer") if is_local && root_certificates.is_none() => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => return Err(invalid("`sslmode` must be `verify-full` or `disable`")),
        });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("truemark");
        }
        config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(3);
        Ok(Self { config, root_certificates: root_certificates.filter(|path| path != "system").map(Into::into) })
    }

    /// Whether connections must be encrypted.
    pub fn uses_tls(&self) -> bool {
        self.config.get_ssl_mode() != SslMode::Disable
    }

    pub(crate) fn tls(&self) -> Result<MakeRustlsConnect> {
        let unusable = |error: rustls::Error| Error::Address(format!("TLS cannot be set up: {error}"));
        #[expect(deprecated, reason = "the feed source uses the same provider, which is small and quick to build")]
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        let builder = match &self.root_certificates {
            _ if !self.uses_tls() => builder.with_root_certificates(RootCertStore::empty()),
            Some(path) => builder.with_root_certificates(read_roots(path)?),
            None => builder.with_platform_verifier().map_err(unusable)?,
        };
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
    }
}

fn read_roots(path: &str) -> Result<RootCertStore> {
    let unreadable = |cause: &dyn fmt::Display| Error::Address(format!("`sslrootcert={path}` cannot be read: {cause}"));
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.map_err(|error| unreadable(&error))?);
    if roots.is_empty() { Err(unreadable(&"it has no certificate in PEM form")) } else { Ok(roots) }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.config;
        let hosts = config.get_hosts().iter().enumerate().map(|(index, host)| {
            let port = config.get_ports().get(index).or(config.get_ports().first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(path) => format!("{}:{port}", path.display()),
            }
        });
        let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
        write!(f, "{}/{database}", hosts.collect::<Vec<_>>().join(","))?;
        config.get_options().map_or(Ok(()), |options| write!(f, " ({options})"))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
