//! All partitions in brief, with those that need a person first.

use axum::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use truemark::{Condition, PartitionName, Status, Urgency};
use utoipa::{IntoParams, ToSchema};

use crate::{
    State,
    caller::Caller,
    error::Result,
    extract::{Query, page_size},
};

#[derive(Serialize, ToSchema)]
pub struct Brief {
    partition: PartitionName,
    state: Condition,
    urgency: Urgency,
    /// Why it is not converged, in words.
    reason: Option<String>,
    /// The path that those words name.
    named_path: Option<String>,
    source: Option<String>,
    /// The last revision that a run tried.
    revision: Option<String>,
    nodes: Option<u64>,
    unconverged_since: Option<Timestamp>,
    /// Whether a run is in progress.
    running: bool,
    /// Whether a mirror or a hook is behind.
    behind: bool,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// Only partitions with this in their name or source, in any letter case.
    search: String,
    /// Only partitions of this urgency.
    #[param(inline)]
    urgency: Option<Urgency>,
    /// How many to pass over.
    offset: usize,
    /// The most partitions in the page. The default is 50.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Fleet {
    /// How many of all partitions have each urgency.
    counts: Counts,
    /// How many are wanted, over all pages.
    matching: usize,
    /// By urgency, and then by name.
    partitions: Vec<Brief>,
}

#[derive(Serialize, ToSchema)]
pub struct Counts {
    failing: usize,
    blocked: usize,
    diverged: usize,
    converged: usize,
}

/// Lists partitions in brief, with those that need attention first.
#[utoipa::path(
    get, path = "/v1/fleet", security(("token" = ["read"])), params(Wanted),
    responses((status = OK, description = "One page.", body = Fleet)),
)]
pub async fn fleet(app: State, caller: Caller, Query(wanted): Query<Wanted>) -> Result<Json<Fleet>> {
    let (limit, search) = (page_size(wanted.limit, 50)?, wanted.search.trim().to_lowercase());
    let mut all: Vec<_> = caller.statuses(&app).await?.into_iter().map(brief).collect();
    let count = |urgency| all.iter().filter(|brief| brief.urgency == urgency).count();
    let counts = Counts {
        failing: count(Urgency::Failing),
        blocked: count(Urgency::Blocked),
        diverged: count(Urgency::Diverged),
        converged: count(Urgency::Converged),
    };
    let is_found = |text: &str| text.to_lowercase().contains(&search);
    all.retain(|brief| {
        wanted.urgency.is_none_or(|urgency| urgency == brief.urgency)
            && (is_found(&brief.partition) || brief.source.as_deref().is_some_and(is_found))
    });
    all.sort_by_key(|brief| brief.urgency);
    Ok(Json(Fleet {
        counts,
        matching: all.len(),
        partitions: all.into_iter().skip(wanted.offset).take(limit).collect(),
    }))
}

fn brief((partition, status): (PartitionName, truemark::Result<Status>)) -> Brief {
    let reason = status.as_ref().map_or_else(|error| Some(error.to_string()), Status::summary);
    let status = status.ok();
    Brief {
        partition,
        urgency: status.as_ref().map_or(Urgency::Failing, |status| status.urgency),
        reason,
        named_path: status.as_ref().and_then(Status::summary_path).map(Into::into),
        state: status.as_ref().map_or(Condition::Failed, |status| status.state),
        nodes: status.as_ref().map(|status| status.nodes),
        unconverged_since: status.as_ref().and_then(|status| status.unconverged_since),
        behind: status.as_ref().is_some_and(|status| !status.behind.is_empty()),
        running: status.as_ref().is_some_and(|status| status.running),
        revision: status.as_ref().and_then(|status| status.attempted.clone()),
        source: status.map(|status| status.settings.source),
    }
}
