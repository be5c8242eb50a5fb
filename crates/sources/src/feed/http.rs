//! One request: to the feed's own origin alone, within limits of size and time, and with what its status means.

use std::{io::Read, sync::Arc, time::Duration};

use jiff::Timestamp;
use ureq::{
    Agent, Body, Proxy,
    http::{Response, StatusCode},
    tls::{RootCerts, TlsConfig},
};
use url::{Host, Url};

use super::{
    answer::{Answer, header},
    pace,
    profile::{Method, Requests},
    secret::Secret,
};
use crate::SourceError;

/// After decompression.
const PAGE_BYTES: u64 = 64 << 20;
const ERROR_PAGE_BYTES: u64 = 1 << 20;
const REDIRECTS: usize = 5;
/// A body may take this many time-outs in all, so that a trickle ends too.
const TIMEOUTS_PER_BODY: u32 = 15;

/// Why a request has no answer to read.
pub(super) enum Setback {
    /// Asking again at once may work.
    Passing(String),
    /// The server wants a pause, of this length if it named one.
    Busy(String, Option<Duration>),
    /// The server cannot continue from the cursor or checkpoint.
    Conflict(String),
    Missing(String),
    Final(SourceError),
}

impl From<SourceError> for Setback {
    fn from(error: SourceError) -> Self {
        Self::Final(error)
    }
}

pub(super) struct Http<'a> {
    agent: Agent,
    pub base: Url,
    pub secret: &'a Secret,
    pub requests: &'a Requests,
}

impl<'a> Http<'a> {
    pub(super) fn new(base: Url, requests: &'a Requests, secret: &'a Secret) -> Self {
        let timeout = Duration::from_secs(requests.timeout_seconds.get().into());
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is small and quick to build")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(Proxy::try_from_env().filter(|_| !is_loopback(&base)))
            .user_agent(concat!("truemark/", env!("CARGO_PKG_VERSION")))
            .accept("application/json")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_send_request(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_recv_body(Some(timeout * TIMEOUTS_PER_BODY));
        Self { agent: config.build().new_agent(), base, secret, requests }
    }

    /// Resolves a URL that the server gave, and refuses one that would take the token elsewhere.
    pub(super) fn link(&self, from: &Url, link: &str) -> Result<Url, SourceError> {
        let own =
            |url: &Url| url.origin() == self.base.origin() && url.username().is_empty() && url.password().is_none();
        match from.join(link) {
            Ok(url) if own(&url) => Ok(url),
            Ok(url) => Err(SourceError::invalid(format!(
                "the server points to {}, but only plain URLs on the feed's own origin are followed; \
                 if the feed has moved, change `--source`",
                self.secret.quote(&url.origin().ascii_serialization())
            ))),
            Err(error) => Err(SourceError::invalid(format!(
                "the server points to {}, which is not a URL: {error}",
                self.secret.quote(link)
            ))),
        }
    }

    pub(super) fn ask(&self, method: Method, url: &Url) -> Result<Answer<'a>, Setback> {
        // The query is left out: it is long, and a cursor would make one failure look like many.
        let request = self.secret.quote(url.path());
        let mut url = url.clone();
        for _ in 0..=REDIRECTS {
            let mut response = self.send(method, &url).map_err(|error| self.broken(&request, error))?;
            match header(response.headers(), "location").filter(|_| response.status().is_redirection()) {
                Some(location) => url = self.link(&url, &location)?,
                None if response.status().is_success() => {
                    let body = match method {
                        Method::Get => self.page(&request, &mut response)?,
                        Method::Head => b"null".into(),
                    };
                    return Ok(Answer::new(request, url, response.into_parts().0.headers, body, self.secret)?);
                }
                None => return Err(self.refusal(&request, response)),
            }
        }
        Err(SourceError::invalid(format!("{request} redirects more than {REDIRECTS} times; check the source's URL"))
            .into())
    }

    fn send(&self, method: Method, url: &Url) -> Result<Response<Body>, ureq::Error> {
        let mut request = match method {
            Method::Get => self.agent.get(url.as_str()),
            Method::Head => self.agent.head(url.as_str()),
        };
        for (name, value) in &self.requests.headers {
            request = request.header(&name.0, &value.0);
        }
        if let Some(credential) = &self.secret.header {
            request = request.header(&self.requests.auth_header.0, credential);
        }
        request.call()
    }

    fn page(&self, request: &str, response: &mut Response<Body>) -> Result<Vec<u8>, Setback> {
        let body = read_up_to(PAGE_BYTES, response).map_err(|error| self.broken(request, error))?;
        body.ok_or_else(|| {
            let limit = PAGE_BYTES >> 20;
            SourceError::invalid(format!(
                "the answer to {request} is larger than {limit} MiB; ask for smaller pages in the profile's `query`"
            ))
            .into()
        })
    }

    fn broken(&self, request: &str, error: ureq::Error) -> Setback {
        let origin = self.base.origin().ascii_serialization();
        match error {
            // It has had its few seconds already.
            ureq::Error::Timeout(_) => Setback::Final(SourceError::unavailable(format!(
                "the answer to {request} from {origin} stalled and timed out; \
                 try again, or raise the profile's `requests.timeout_seconds`, which is {}",
                self.requests.timeout_seconds
            ))),
            ureq::Error::Io(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
                Setback::Final(SourceError::unavailable(format!(
                    "TLS with {origin} failed: {error}; check the URL, or name a private CA's file in `SSL_CERT_FILE`"
                )))
            }
            ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                Setback::Passing(format!("the answer to {request} from {origin} was cut off"))
            }
            error => {
                Setback::Passing(self.secret.redact(&format!("{request} could not be read from {origin}: {error}")))
            }
        }
    }

    fn refusal(&self, request: &str, mut response: Response<Body>) -> Setback {
        let status = response.status();
        let body = read_up_to(ERROR_PAGE_BYTES, &mut response).ok().flatten().filter(|body| !body.is_empty());
        let words = body.map(|body| format!(" with {}", self.secret.quote(&String::from_utf8_lossy(&body))));
        let what = format!("{request} answered {status}{}", words.unwrap_or_default());
        let retry_after = header(response.headers(), "retry-after");
        let date = header(response.headers(), "date");
        match status {
            StatusCode::CONFLICT | StatusCode::GONE => Setback::Conflict(what),
            _ if retry_after.is_some() || status == StatusCode::TOO_MANY_REQUESTS => {
                Setback::Busy(what, retry_after.and_then(|text| pace::asked(&text, date.as_deref(), Timestamp::now())))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                SourceError::unauthorised(format!("{what}; put a valid token in the variable that `--token-env` names"))
                    .into()
            }
            StatusCode::NOT_FOUND => Setback::Missing(what),
            _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => Setback::Passing(what),
            _ => SourceError::invalid(format!("{what}; check `--filter` and `--profile`")).into(),
        }
    }
}

/// The body, unless it is longer than `limit`.
fn read_up_to(limit: u64, response: &mut Response<Body>) -> Result<Option<Vec<u8>>, ureq::Error> {
    let announced = response.body().content_length().unwrap_or(0);
    if announced > limit {
        return Ok(None);
    }
    let mut body = Vec::with_capacity(announced as usize);
    response.body_mut().as_reader().take(limit + 1).read_to_end(&mut body)?;
    Ok((body.len() as u64 <= limit).then_some(body))
}

/// A proxy would take these addresses for its own.
fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}
