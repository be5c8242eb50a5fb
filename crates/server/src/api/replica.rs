//! What a replica does around each request.

use axum::{
    extract::{RawPathParams, Request},
    http::HeaderValue,
    middleware::Next,
    response::Response,
};

use crate::{State, error::Result};

/// Takes in the other replicas' writes first. If it cannot, the answer says since when it may be stale.
pub async fn catch_up(app: State, parameters: RawPathParams, request: Request, next: Next) -> Result<Response> {
    if let Some((_, name)) = parameters.iter().find(|(key, _)| *key == "name") {
        app.supervisor.catch_up(Some(name)).await?;
    }
    let stale = || app.supervisor.replica()?.stale;
    let was_stale = stale();
    let mut response = next.run(request).await;
    if let Some(Ok(since)) = was_stale.or_else(stale).map(|stale| HeaderValue::try_from(stale.since.to_string())) {
        response.headers_mut().insert("truemark-stale-since", since);
    }
    Ok(response)
}
