//! What differs between two points, or between people's changes and upstream.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use truemark_core::{Difference, NodePath, Scratch, Version};

use crate::{Point, Result, Supervisor, View, limits, run::gaps_of};

/// How many patches are made at a time.
const PATCHES_PER_PAGE: usize = 64;

/// One node that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FileDiff {
    /// Where.
    pub path: NodePath,
    /// The earlier version, or upstream's.
    pub before: Option<Version>,
    /// The later version, or the local one.
    pub after: Option<Version>,
    /// The unified diff. Absent if a side is not UTF-8 text, or is too large.
    pub patch: Option<String>,
}

impl Supervisor {
    /// The nodes at or below `path` that differ between two points, in path order. `from` defaults to before the
    /// first event, and `to` to now. With neither, it is the local changes against what upstream last shipped.
    pub async fn diff(
        &self,
        name: &str,
        path: Option<&str>,
        from: Option<Point>,
        to: Option<Point>,
    ) -> Result<BoxStream<'static, Result<FileDiff>>> {
        self.diff_after(name, path, from, to, String::new()).await
    }

    /// [`Supervisor::diff`] from the first path after `cursor`, for paging.
    pub async fn diff_after(
        &self,
        name: &str,
        path: Option<&str>,
        from: Option<Point>,
        to: Option<Point>,
        cursor: String,
    ) -> Result<BoxStream<'static, Result<FileDiff>>> {
        let within = path.map(|path| NodePath::new(path.strip_suffix('/').unwrap_or(path))).transpose()?;
        self.catch_up(Some(name)).await?;
        let is_local = from.is_none() && to.is_none();
        let after = match to {
            None if is_local => self.view(name)?,
            _ => self.view_at(name, to.unwrap_or(Point::Time(jiff::Timestamp::MAX))).await?,
        };
        let before = if is_local { after.clone() } else { self.view_at(name, from.unwrap_or(Point::Seq(0))).await? };
        after.check_readable(None)?;
        let views = Arc::new((before, after));
        let compared = views.clone();
        let differences = self.engine.blocking(move |_| {
            let (before, after) = &*compared;
            let mut differences = if is_local { local_differences(after)? } else { differences(before, after)? };
            differences.retain(|difference| within.as_ref().is_none_or(|within| difference.path.is_within(within)));
            differences.retain(|difference| *difference.path > *cursor);
            Ok(differences)
        });
        let engine = self.engine.clone();
        let pages = futures::stream::iter(differences.await?).chunks(PATCHES_PER_PAGE).then(move |page| {
            let (engine, views) = (engine.clone(), views.clone());
            let patches = move |_: &_| Ok(page.into_iter().map(|difference| file_diff(&views, difference)).collect());
            async move { futures::stream::iter(engine.blocking(patches).await.unwrap_or_else(|error| vec![Err(error)])) }
        });
        Ok(pages.flatten().boxed())
    }
}

fn differences(before: &View, after: &View) -> Result<Vec<Difference>> {
    let pages = Scratch::over(after.store());
    Ok(before.state().whole_tree(&pages)?.diff(after.state().whole_tree(&pages)?, &pages)?)
}

fn local_differences(view: &View) -> Result<Vec<Difference>> {
    let (state, mut differences) = (view.state(), Vec::new());
    let gaps = state.upstream.as_ref().map(|upstream| gaps_of(view.store(), upstream)).transpose()?.unwrap_or_default();
    for (path, change) in &state.local {
        let shipped = state.manifest().get(path, view.store())?;
        // Where upstream's version could not be read, the last one that could stands for it.
        let before = shipped.or_else(|| change.base.filter(|_| gaps.iter().any(|gap| gap.hides(path))));
        if before != change.version {
            differences.push(Difference { path: path.clone(), before, after: change.version });
        }
    }
    Ok(differences)
}

fn file_diff((earlier, later): &(View, View), Difference { path, before, after }: Difference) -> Result<FileDiff> {
    let text = |view: &View, version: Option<Version>| match version {
        None => Ok(Some(String::new())),
        Some(version) if version.size > limits::TEXT_BYTES => Ok(None),
        Some(version) => (view.read_node(&view.node(path.clone(), version)))
            .map(|bytes| String::from_utf8(bytes.to_vec()).ok().filter(|text| !text.contains('\0'))),
    };
    let label = |side: &str, version: Option<Version>| version.map_or("/dev/null".into(), |_| format!("{side}/{path}"));
    let patch = text(earlier, before)?.zip(text(later, after)?).map(|(old, new)| {
        let mut options = diffy::DiffOptions::new();
        options.set_original_filename(label("a", before)).set_modified_filename(label("b", after));
        // Its `Display` garbles a quoted name that is not ASCII.
        with_names_ended(&String::from_utf8_lossy(&options.create_patch(&old, &new).to_bytes()))
    });
    Ok(FileDiff { path, before, after, patch })
}

/// `patch` takes a name to end at its first space, unless a tab follows it.
fn with_names_ended(patch: &str) -> String {
    let ended = |(index, line): (usize, &str)| match line.split_once(' ') {
        Some((_, name)) if index < 2 && name.contains(' ') && !name.starts_with('"') => format!("{line}\t"),
        _ => line.to_owned(),
    };
    patch.splitn(3, '\n').enumerate().map(ended).collect::<Vec<_>>().join("\n")
}
