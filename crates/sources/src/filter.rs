use ignore::gitignore::{Gitignore, GitignoreBuilder};
use truemark_core::Settings;

use crate::SourceError;

/// The include and exclude rules, in gitignore syntax, for paths relative to the partition's root.
#[derive(Debug)]
pub struct Filter {
    include: Gitignore,
    exclude: Gitignore,
    /// What each include rule matches starts with one of these.
    starts: Vec<String>,
}

impl Filter {
    /// Compiles the rules of `settings`.
    pub fn new(settings: &Settings) -> Result<Self, SourceError> {
        let [include, exclude] =
            [&settings.include, &settings.exclude].map(|globs| globs.iter().map(|glob| as_rule(glob)));
        let starts = include.clone().filter(|rule| !rule.starts_with('!')).map(|rule| fixed_start(&rule)).collect();
        Ok(Self { include: compile(include)?, exclude: compile(exclude)?, starts })
    }

    /// Whether the node at `path` is taken.
    pub fn admits(&self, path: &str) -> bool {
        // The innermost include rule decides, so that `docs` and `!docs/drafts` work together.
        let included = self.include.is_empty() || {
            let mut rulings = outward(path, false).map(|(path, is_folder)| self.include.matched(path, is_folder));
            let ruling = rulings.find(|ruling| !ruling.is_none());
            ruling.map_or(self.include.num_ignores() == 0, |ruling| ruling.is_ignore())
        };
        included && !self.excludes(path, false)
    }

    /// Whether anything below the folder at `path` can be taken.
    pub fn enters(&self, path: &str) -> bool {
        let is_on_the_way = self.starts.is_empty() || {
            let below = format!("{path}/");
            self.starts.iter().any(|start| below.starts_with(start) || start.starts_with(&below))
        };
        is_on_the_way && !self.excludes(path, true)
    }

    /// As in git, nothing below an excluded folder comes back.
    fn excludes(&self, path: &str, is_folder: bool) -> bool {
        !self.exclude.is_empty()
            && outward(path, is_folder).any(|(path, is_folder)| self.exclude.matched(path, is_folder).is_ignore())
    }
}

/// `path` and then each folder above it.
fn outward(path: &str, is_folder: bool) -> impl Iterator<Item = (&str, bool)> {
    [(path, is_folder)].into_iter().chain(path.rmatch_indices('/').map(|(end, _)| (&path[..end], true)))
}

/// Left as they are, `./docs` would match nothing and `#notes` would be a comment, both silently.
fn as_rule(glob: &str) -> String {
    match glob.strip_prefix("./") {
        Some(anchored) => format!("/{anchored}"),
        None if glob.starts_with('#') => format!("\\{glob}"),
        None => glob.to_owned(),
    }
}

/// How every path that `rule` takes begins, with a slash after it. Only a slash inside a rule ties it to the root.
fn fixed_start(rule: &str) -> String {
    let rule = rule.trim_end_matches(' ').trim_end_matches('/');
    let from_root = rule.trim_start_matches('/');
    match from_root.split_once(['*', '?', '[', '{', '\\']) {
        _ if !rule.contains('/') => String::new(),
        Some((fixed, _)) => fixed.to_owned(),
        None => format!("{from_root}/"),
    }
}

fn compile(rules: impl Iterator<Item = String>) -> Result<Gitignore, SourceError> {
    let invalid =
        |error| SourceError::invalid(format!("{error}; rules use gitignore syntax, such as `*.md` or `build/`"));
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for rule in rules {
        builder.add_line(None, &rule).map_err(invalid)?;
    }
    builder.build().map_err(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn including(rules: &[&str]) -> Result<Filter, SourceError> {
        Filter::new(&Settings { include: rules.iter().map(ToString::to_string).collect(), ..Settings::new("/source") })
    }

    /// Every text of up to `most` of the `parts`.
    fn joinings(parts: &[&str], between: &str, most: usize) -> Vec<String> {
        let longer = |text: &String| parts.iter().map(|part| format!("{text}{between}{part}")).collect::<Vec<_>>();
        let shortest: Vec<_> = parts.iter().map(ToString::to_string).collect();
        let lengths = std::iter::successors(Some(shortest), |texts| Some(texts.iter().flat_map(longer).collect()));
        lengths.take(most).flatten().collect()
    }

    #[test]
    fn every_folder_above_a_path_that_is_taken_is_entered() {
        let paths = joinings(&["a", "ab", "a "], "/", 3);
        for rule in joinings(&["a", "/", "a/", "a /", "*", "**", "!", " ", "\\", "{a,b/a}", "./"], "", 3) {
            let Ok(filter) = including(&[&rule]) else { continue };
            for path in paths.iter().filter(|path| filter.admits(path)) {
                assert!(outward(path, false).skip(1).all(|(folder, _)| filter.enters(folder)), "{rule:?} {path:?}");
            }
        }
    }

    #[test]
    fn a_folder_that_no_include_rule_can_reach_is_not_entered() {
        let filter = including(&["/docs", "src/*/api/**", "!*.tmp"]).unwrap();
        let folders = ["docs", "docs/old", "docs-private", "lost+found", "src", "src/any", "tools/docs"];
        assert_eq!(folders.map(|folder| filter.enters(folder)), [true, true, false, false, true, true, false]);
    }
}
