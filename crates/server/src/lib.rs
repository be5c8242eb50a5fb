//! Truemark over HTTP: the API, GitHub's webhook, metrics and the audit page.
//!
//! A [`Service`] runs on a listener of its own, or gives a router that a host mounts under any prefix:
//!
//! ```
//! use truemark_server::{Service, Token};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let store = tempfile::tempdir()?;
//! let supervisor = truemark::Supervisor::open(store.path()).await?;
//! let token = Token::kept_in(&Token::file_in(supervisor.dir()))?;
//! let app: axum::Router = axum::Router::new().nest("/truemark", Service::new(supervisor, token).router());
//! # Ok(())
//! # }
//! ```
//!
//! `api` has the routes that need the [`Token`], and the OpenAPI document that is generated from them. `webhook`
//! turns deliveries into runs, `page` serves the files in `page/`, and `connections` holds clients to the [`Limits`].

mod api;
mod body;
mod connections;
mod error;
mod extract;
mod limits;
mod page;
mod token;
mod webhook;

use std::sync::Arc;

use axum::Router;
use ring::hmac;
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::sync::CancellationToken;
use truemark::Supervisor;

pub use self::{connections::listen, limits::Limits, token::Token};

/// A supervisor's HTTP face.
#[must_use]
pub struct Service(App);

/// What the handlers share.
struct App {
    supervisor: Supervisor,
    token: Token,
    webhook_key: Option<hmac::Key>,
    limits: Limits,
    streams: Arc<Semaphore>,
    uploads: Semaphore,
    /// Room for request bodies that are held whole, in bytes. Deliveries have their own, since anyone can send one.
    body_room: Semaphore,
    delivery_room: Semaphore,
    triggers: webhook::Triggers,
    /// Ends the event streams, which would otherwise keep their connections open for ever.
    stopping: CancellationToken,
}

type State = axum::extract::State<Arc<App>>;

impl Service {
    /// Serves `supervisor` to those who have `token`, with the default limits and no webhook.
    pub fn new(supervisor: Supervisor, token: Token) -> Self {
        let limits = Limits::default();
        Self(App {
            supervisor,
            token,
            webhook_key: None,
            streams: Arc::new(Semaphore::new(limits.streams)),
            uploads: Semaphore::new(limits.uploads),
            body_room: Semaphore::new(limits::HELD_BYTES),
            delivery_room: Semaphore::new(limits::HELD_BYTES),
            limits,
            triggers: webhook::Triggers::default(),
            stopping: CancellationToken::new(),
        })
    }

    /// Accepts the deliveries that GitHub signs with `secret`. An empty one accepts none.
    pub fn webhook_secret(self, secret: impl AsRef<[u8]>) -> Self {
        let secret = Some(secret.as_ref()).filter(|secret| !secret.is_empty());
        Self(App { webhook_key: secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret)), ..self.0 })
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        let (streams, uploads) = (Arc::new(Semaphore::new(limits.streams)), Semaphore::new(limits.uploads));
        Self(App { limits, streams, uploads, ..self.0 })
    }

    /// The routes, for a host's own server. The limits on connections, headers and slow readers are then the host's
    /// to keep. Event streams end when the supervisor shuts down.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        api::router(Arc::new(self.0))
    }

    /// Serves until `stop` is ready, and then lets the requests in progress end. The supervisor stays up.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        connections::serve(Arc::new(self.0), listener, stop).await;
    }
}
