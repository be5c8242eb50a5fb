//! How partitions stand, and what can be done to one. Nothing here names a source or changes a setting.

use axum::{Json, http::HeaderMap};
use serde::{Deserialize, Serialize};
use truemark::{
    Condition, Expect, Hash, PartitionName, PushOptions, PushReport, Report, Resolution, Sides, Status, SyncOptions,
    Written, command::Fault,
};
use utoipa::ToSchema;

use super::nodes::expectation;
use crate::{
    State,
    error::Result,
    extract::{NoQuery, Options, Partition, Path, Place, Writer},
};

/// A partition's status, or why its log cannot be read.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Standing {
    Known(Box<Status>),
    Unreadable { partition: PartitionName, state: Condition, error: Fault },
}

/// The status of every partition, in name order.
#[utoipa::path(get, path = "/v1/partitions", responses((status = OK, description = "The statuses.", body = [Standing])))]
pub async fn list(app: State, _: NoQuery) -> Result<Json<Vec<Standing>>> {
    let standing = |(partition, status): (_, truemark::Result<Status>)| match status {
        Ok(status) => Standing::Known(status.into()),
        Err(error) => Standing::Unreadable { partition, state: Condition::Failed, error: error.into() },
    };
    Ok(Json(app.supervisor.statuses().await?.into_iter().map(standing).collect()))
}

/// The status of one partition.
#[utoipa::path(
    get, path = "/v1/partitions/{name}", params(Partition),
    responses((status = OK, description = "The status.", body = Status)),
)]
pub async fn status(app: State, _: NoQuery, Path(Partition { name }): Path<Partition>) -> Result<Json<Status>> {
    Ok(Json(app.supervisor.status(&name).await?))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SyncRequest {
    /// Report what a run would do, and change nothing.
    dry_run: bool,
    /// Bypass the skip and the caches.
    reconcile: bool,
    /// Like `reconcile`, and discard local changes.
    force: bool,
}

/// Runs a sync.
#[utoipa::path(
    post, path = "/v1/partitions/{name}/sync", params(Partition), request_body = Option<SyncRequest>,
    responses((status = OK, description = "The report, also of a run that failed.", body = Report)),
)]
pub async fn sync(
    app: State,
    Path(Partition { name }): Path<Partition>,
    Options(SyncRequest { dry_run, reconcile, force }): Options<SyncRequest>,
) -> Result<Json<Report>> {
    Ok(Json(app.supervisor.sync_with(&name, SyncOptions { dry_run, reconcile, force, approve: None }).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApproveRequest {
    /// The fingerprint in the report that refused the prune. Other content is not approved by it.
    fingerprint: Hash,
    /// Report what would be pruned, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

/// Runs a sync that may make a refused prune.
#[utoipa::path(
    post, path = "/v1/partitions/{name}/approve", params(Partition), request_body = ApproveRequest,
    responses((status = OK, description = "The report.", body = Report)),
)]
pub async fn approve(
    app: State,
    Path(Partition { name }): Path<Partition>,
    Options(ApproveRequest { fingerprint, dry_run }): Options<ApproveRequest>,
) -> Result<Json<Report>> {
    let options = SyncOptions { dry_run, approve: Some(fingerprint), ..SyncOptions::default() };
    Ok(Json(app.supervisor.sync_with(&name, options).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResolveRequest {
    how: Resolution,
    /// Without it, the choice applies to whatever the two sides are by then.
    seen: Option<Seen>,
}

/// The hashes of the two sides as the diff gave them, with null for no node. If either has changed, the answer is 412.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Seen {
    local: Option<Hash>,
    upstream: Option<Hash>,
}

/// Settles a conflict. A merge that is not clean changes nothing, and its error has the text with markers.
#[utoipa::path(
    post, path = "/v1/partitions/{name}/resolve/{*path}", params(Place, Writer), request_body = ResolveRequest,
    responses((status = OK, description = "What is there now.", body = Written)),
)]
pub async fn resolve(
    app: State,
    Path(Place { name, path }): Path<Place>,
    Writer { author }: Writer,
    headers: HeaderMap,
    Options(ResolveRequest { how, seen }): Options<ResolveRequest>,
) -> Result<Json<Written>> {
    let local = expectation(&app.supervisor.view(&name)?, &path, &headers)?;
    let exactly = |seen: Seen| Sides { local: Expect::exactly(seen.local), upstream: Expect::exactly(seen.upstream) };
    let sides = seen.map_or(Sides { local, upstream: Expect::Any }, exactly);
    Ok(Json(app.supervisor.resolve_if(&name, &path, sides, how, author).await?))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PushRequest {
    /// The commit message.
    message: Option<String>,
    /// A branch for review.
    branch: Option<String>,
    /// Report what would go, and change nothing.
    dry_run: bool,
}

/// Sends local changes upstream.
#[utoipa::path(
    post, path = "/v1/partitions/{name}/push", params(Partition), request_body = Option<PushRequest>,
    responses((status = OK, description = "What went, and what was held back.", body = PushReport)),
)]
pub async fn push(
    app: State,
    Path(Partition { name }): Path<Partition>,
    Options(PushRequest { message, branch, dry_run }): Options<PushRequest>,
) -> Result<Json<PushReport>> {
    Ok(Json(app.supervisor.push(&name, PushOptions { message, branch, dry_run }).await?))
}
