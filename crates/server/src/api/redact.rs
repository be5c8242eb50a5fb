//! Erasing versions of a node.

use axum::Json;
use serde::Deserialize;
use truemark::{Error, Hash, Redacted};
use utoipa::ToSchema;

use crate::{
    caller::Caller,
    error::{ApiError, Result},
    extract::{Acting, AuthorHeader, Options, Path, Place},
};

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedactRequest {
    /// Only these versions. Without it, all past versions go.
    hashes: Option<Vec<Hash>>,
}

/// Erases past versions of a node for good, from every partition's history. It is 409 while the bytes are in use.
#[utoipa::path(
    post, path = "/v1/partitions/{name}/redact/{*path}", security(("token" = ["admin"])),
    params(Place, AuthorHeader), request_body = Option<RedactRequest>,
    responses((status = OK, description = "They are gone.", body = Redacted)),
)]
pub async fn redact(
    caller: Caller,
    Acting(supervisor): Acting,
    Path(Place { name, path }): Path<Place>,
    Options(RedactRequest { hashes }): Options<RedactRequest>,
) -> Result<Json<Redacted>> {
    if hashes.as_ref().is_some_and(Vec::is_empty) {
        return Err(ApiError::invalid("`hashes` is empty; name some, or leave it out to erase all past versions"));
    }
    let (hashes, eraser) = (hashes.unwrap_or_default(), caller.clone());
    match supervisor.redact_within(&name, &path, &hashes, move |name| eraser.sees(name)).await {
        Err(Error::InUse(uses)) if uses.iter().any(|found| !caller.sees(&found.partition)) => Err(ApiError::forbidden(
            "a partition outside this token has the same bytes; ask an admin of all partitions to erase them",
        )),
        // The work covers the whole store, so its cause may name any partition.
        Err(error @ (Error::StillStored(_) | Error::Store(_))) if !caller.sees_all() => {
            tracing::error!(error = ?error.to_string(), "a redaction failed");
            let message =
                "the bytes may still be on disk; an admin of all partitions finds the cause in the service's log";
            Err(ApiError::new(error.kind(), message))
        }
        redacted => Ok(Json(redacted?)),
    }
}
