use std::time::Duration;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde::de::DeserializeOwned;
use truemark::{Error, Follow, NodePath, OnConflict, PruneMode, SettingsChange, parse};

/// An option's value, which `set` can take away again.
#[derive(Clone, Debug)]
pub struct Clearable<T>(Option<T>);

#[derive(Debug, Args)]
#[command(next_help_heading = "Settings (an empty value clears one that is optional)")]
pub struct SettingsArgs {
    /// A git branch, tag or commit; with it, a path is read as a repository
    #[arg(long = "ref", value_name = "REF", allow_hyphen_values = true)]
    reference: Option<String>,
    /// The folder inside the source that becomes the partition's root
    #[arg(long, value_name = "DIR", value_parser = subdir)]
    subdir: Option<Clearable<NodePath>>,
    /// Take only what matches (gitignore syntax; may be repeated)
    #[arg(long, value_name = "GLOB")]
    include: Option<Vec<String>>,
    /// Leave out what matches (gitignore syntax; may be repeated)
    #[arg(long, value_name = "GLOB")]
    exclude: Option<Vec<String>>,
    /// Which nodes go when upstream lacks them [default: mirror]
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = one_of::<PruneMode>(&["mirror", "owned", "never"]))]
    prune: Option<PruneMode>,
    /// How far a run may shrink the partition without approval [default: 50]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_shrink: Option<u8>,
    /// The largest node [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    max_node_size: Option<u64>,
    /// What a run does with a conflict [default: keep]
    #[arg(long, value_name = "ACTION", ignore_case = true, value_parser = one_of::<OnConflict>(&["keep", "merge"]))]
    on_conflict: Option<OnConflict>,
    /// The poll interval under a supervisor
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    every: Option<Clearable<Duration>>,
    /// Take each pushed commit, or only those with a green build [default: push]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of::<Follow>(&["push", "green"]))]
    follow: Option<Follow>,
    /// The only workflow whose success counts as green [default: any]
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// The environment variable that holds the source's token
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
    /// A feed's profile: `demand`, `kinto` or a TOML file [default: demand]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// A feed's query parameter (may be repeated)
    #[arg(long = "filter", value_name = "KEY=VALUE")]
    filters: Option<Vec<String>>,
    /// Purge a feed's content once no run has confirmed it for this long
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    retain: Option<Clearable<Duration>>,
    /// Every replica has the same files at the source's path, so any may read it [default: false]
    #[arg(long, value_name = "BOOL", ignore_case = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    shared: Option<bool>,
}

impl SettingsArgs {
    pub fn into_change(self, source: Option<String>) -> Result<SettingsChange, Error> {
        let text = |value: Option<String>| value.map(|value| Some(value).filter(|value| !value.is_empty()));
        let list = |values: Option<Vec<String>>| {
            values.map(|values| values.into_iter().filter(|value| !value.is_empty()).collect::<Vec<_>>())
        };
        let change = SettingsChange {
            source,
            reference: text(self.reference),
            subdir: self.subdir.map(|subdir| subdir.0),
            include: list(self.include),
            exclude: list(self.exclude),
            prune: self.prune,
            max_shrink: self.max_shrink,
            max_node_size: self.max_node_size,
            on_conflict: self.on_conflict,
            every: self.every.map(|every| every.0),
            follow: self.follow,
            workflow: text(self.workflow),
            token_env: text(self.token_env),
            profile: text(self.profile),
            filters: list(self.filters).map(filters).transpose()?,
            retain: self.retain.map(|retain| retain.0),
            shared: self.shared,
        };
        change.located()
    }
}

fn filters(pairs: Vec<String>) -> Result<std::collections::BTreeMap<String, String>, Error> {
    let mut filters = std::collections::BTreeMap::new();
    for pair in pairs {
        let (key, value) = pair.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| {
            Error::InvalidInput(format!("`--filter {pair}` is not KEY=VALUE; write it like `--filter region=eu`"))
        })?;
        if filters.insert(key.to_owned(), value.to_owned()).is_some() {
            return Err(Error::InvalidInput(format!("`--filter` has the key `{key}` twice; give each key once")));
        }
    }
    Ok(filters)
}

fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

fn subdir(text: &str) -> Result<Clearable<NodePath>, Error> {
    let path = text.trim_start_matches("./").trim_matches('/');
    Ok(Clearable((!["", "."].contains(&path)).then(|| NodePath::new(path)).transpose()?))
}

fn percent(text: &str) -> Result<u8, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|number| *number <= 100).ok_or("give a whole number from 0 to 100")
}

fn interval(text: &str) -> Result<Clearable<Duration>, Error> {
    Ok(Clearable((!text.is_empty()).then(|| parse::duration(text)).transpose()?))
}
