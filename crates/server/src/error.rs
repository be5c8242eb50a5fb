//! Errors as JSON, with a status for each of the library's codes.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use truemark::{Error, command::Fault};

pub type Result<T> = std::result::Result<T, ApiError>;

#[derive(Clone, Debug)]
pub struct ApiError {
    status: StatusCode,
    fault: Fault,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self { status, fault: Fault { code: code.into(), message: message.into(), marked: None } }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_input", message)
    }

    pub fn no_such_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_route", "there is no such route; `/openapi.json` lists them")
    }

    pub fn overloaded(what: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", format!("there are too many {what}; try again"))
    }

    pub fn too_slow() -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, "too_slow", "the body took too long, and nothing was changed")
    }

    pub fn cut_short() -> Self {
        Self::invalid("the body was cut short, and nothing was changed")
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error.code() {
            "invalid_name" | "invalid_path" | "invalid_input" => StatusCode::BAD_REQUEST,
            "withheld" | "expired" => StatusCode::FORBIDDEN,
            "no_such_partition" | "no_such_node" => StatusCode::NOT_FOUND,
            "path_clash" | "protected" | "no_local_change" | "merge_conflict" | "upstream_unknown" | "stale" => {
                StatusCode::CONFLICT
            }
            "not_owner" => StatusCode::MISDIRECTED_REQUEST,
            "freed" => StatusCode::GONE,
            "precondition_failed" => StatusCode::PRECONDITION_FAILED,
            "too_large" => StatusCode::PAYLOAD_TOO_LARGE,
            "source" => StatusCode::BAD_GATEWAY,
            "overloaded" | "shut_down" | "store_busy" | "database_down" => StatusCode::SERVICE_UNAVAILABLE,
            _ => {
                tracing::error!(error = ?error.to_string(), "a request failed");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self { status, fault: error.into() }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let mut response = (self.status, Json(self.fault)).into_response();
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// Runs work that reads the disk at length, away from the threads that answer requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> truemark::Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    Ok(done.map_err(|error| Error::Crashed(error.to_string()))??)
}
