//! Answers that are streamed: server-sent events, and changes.

use std::sync::Arc;

use axum::{
    body::Body,
    http::{HeaderMap, header},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;
use truemark::{Activity, Batch, Change};
use utoipa::IntoParams;

use super::history;
use crate::{
    App, State,
    caller::Caller,
    error::{ApiError, Result},
    extract::{NoQuery, Partition, Path, Query},
};

const LINES_PER_PIECE: usize = 256;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// Only events after this one.
    since: u64,
    /// Only events that concern this node or folder.
    path: Option<String>,
}

/// Streams a partition's events, past and to come, with no gap and no repeat.
#[utoipa::path(
    get, path = "/v1/partitions/{name}/events", security(("token" = ["read"])),
    params(Partition, Wanted, ("Last-Event-ID" = Option<u64>, Header, description = "Takes the place of `since`.")),
    responses((
        status = OK, description = "Each message's `id` is its event's `seq`.",
        body = history::Event, content_type = "text/event-stream",
    )),
)]
pub async fn events(
    app: State,
    Path(Partition { name }): Path<Partition>,
    Query(wanted): Query<Wanted>,
    headers: HeaderMap,
) -> Result<Response> {
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| id.to_str().ok()?.parse().ok());
    let since = resumed.unwrap_or(Some(wanted.since));
    let since = since.ok_or_else(|| ApiError::invalid("`Last-Event-ID` must be an event's number"))?;
    let entries = app.supervisor.follow(&name, wanted.path.as_deref(), since)?;
    respond(&app, entries.map_ok(|entry| Event::default().id(entry.seq.to_string()).data(entry.to_json().to_string())))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WantedChanges {
    /// The `cursor` of the last batch that was seen. Without it, the first batch is the current tree.
    since: Option<String>,
    /// Give all that changed as one batch.
    net: bool,
}

/// Lists what changed, commit by commit: a line for each node, and then one with a `cursor` that closes the batch.
#[utoipa::path(
    get, path = "/v1/partitions/{name}/changes", security(("token" = ["read"])), params(Partition, WantedChanges),
    responses((status = OK, description = "JSON Lines.", body = Change, content_type = "application/jsonl")),
)]
pub async fn changes(
    app: State,
    Path(Partition { name }): Path<Partition>,
    Query(wanted): Query<WantedChanges>,
) -> Result<Response> {
    let since = wanted.since.as_deref().map(str::parse).transpose()?;
    let batches = match wanted.net {
        true => stream::iter([Ok(app.supervisor.changes_since(&name, since).await?)]).boxed(),
        false => app.supervisor.changes(&name, since).await?,
    };
    let lines = batches.map_ok(|Batch { commit, .. }| {
        let closing = commit.closing_json();
        let lines = commit.changes.into_iter().map(|change| json!(change)).chain([closing]);
        stream::iter(lines).chunks(LINES_PER_PIECE).map(|lines| {
            truemark::Result::<_>::Ok(lines.iter().map(|line| line.to_string() + "\n").collect::<String>())
        })
    });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines.try_flatten())).into_response())
}

/// Streams the names of the partitions in which something happens from now on.
#[utoipa::path(
    get, path = "/v1/activity", security(("token" = ["read"])),
    responses((
        status = OK, description = "Messages like `{\"partition\":\"docs\"}`. The name is null where some were missed.",
        body = Object, content_type = "text/event-stream",
    )),
)]
pub async fn activity(app: State, caller: Caller, _: NoQuery) -> Result<Response> {
    let news = stream::unfold(app.supervisor.activity(), |mut news| async move {
        let partition = match news.recv().await {
            Ok(
                Activity::Committed { partition, .. }
                | Activity::RunStarted { partition }
                | Activity::RunEnded { partition, .. }
                | Activity::SubscriberChanged { partition },
            ) => Some(partition),
            Err(RecvError::Closed) => return None,
            _ => None,
        };
        Some((partition, news))
    });
    let seen = news.filter(move |partition| ready(partition.as_ref().is_none_or(|name| caller.sees(name))));
    respond(&app, seen.map(|partition| Ok(Event::default().data(json!({ "partition": partition }).to_string()))))
}

fn respond(app: &Arc<App>, events: impl Stream<Item = truemark::Result<Event>> + Send + 'static) -> Result<Response> {
    let place = app.streams.clone().try_acquire_owned().map_err(|_| ApiError::overloaded("event streams"))?;
    let app = app.clone();
    let ended = async move {
        tokio::select! {
            () = app.stopping.cancelled() => drop(place),
            () = app.supervisor.closed() => {}
        }
    };
    // The comment gets the headers through proxies that wait for a first byte.
    let events = stream::iter([Ok(Event::default().comment("open"))]).chain(events).take_until(ended);
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}
