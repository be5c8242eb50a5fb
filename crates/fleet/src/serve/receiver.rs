//! A server that takes notifications.

use std::{sync::Arc, time::Duration};

use ring::hmac;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use super::worker::on_thread;

/// How long a receiver may be silent.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How many notifications are on their way to one URL at once, each for another partition.
const POSTS_AT_ONCE: usize = 8;

pub struct Receiver {
    url: Url,
    key: hmac::Key,
    slots: Semaphore,
}

impl Receiver {
    pub fn new(url: Url, secret: &[u8]) -> Arc<Self> {
        Arc::new(Self { url, key: hmac::Key::new(hmac::HMAC_SHA256, secret), slots: Semaphore::new(POSTS_AT_ONCE) })
    }

    /// All of the URL that may be shown, since some receivers keep a secret in its path or query.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// Succeeds once the receiver has answered with a status from 200 to 299.
    pub async fn post(self: &Arc<Self>, notice: &Value) -> Result<(), String> {
        let (receiver, body, _slot) = (self.clone(), notice.to_string(), self.slots.acquire().await);
        let answer = on_thread(move || receiver.send(&body)).await.map_err(|error| error.to_string())?;
        answer.map_err(|cause| format!("{} {cause}", self.host()))
    }

    /// No connection is kept, so that idle partitions hold none.
    fn send(&self, body: &str) -> Result<(), String> {
        let agent =
            truemark_sources::http::agent(&self.url, TIMEOUT).map_err(|error| format!("cannot be asked: {error}"))?;
        let signature = format!("sha256={}", hex::encode(hmac::sign(&self.key, body.as_bytes())));
        let request = agent.post(self.url.as_str()).content_type("application/json");
        match request.header("Truemark-Signature", signature).send(body) {
            Ok(answer) if answer.status().is_success() => Ok(()),
            Ok(answer) => Err(format!("answered {}", answer.status())),
            Err(ureq::Error::BadUri(_)) => Err("has a URL that cannot be used".into()),
            Err(error) => Err(format!("did not answer: {error}")),
        }
    }
}
