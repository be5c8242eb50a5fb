use ignore::gitignore::{Gitignore, GitignoreBuilder};
use truemark_core::Settings;

use crate::SourceError;

/// The include and exclude rules, in gitignore syntax, for paths relative to the partition's root.
#[derive(Debug)]
pub struct Filter {
    include: Gitignore,
    exclude: Gitignore,
}

impl Filter {
    /// Compiles the rules of `settings`.
    pub fn new(settings: &Settings) -> Result<Self, SourceError> {
        Ok(Self { include: compile(&settings.include)?, exclude: compile(&settings.exclude)? })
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
        !self.excludes(path, true)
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

fn compile(globs: &[String]) -> Result<Gitignore, SourceError> {
    let invalid =
        |error| SourceError::invalid(format!("{error}; rules use gitignore syntax, such as `*.md` or `build/`"));
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    for glob in globs {
        // Left as they are, `./docs` would match nothing and `#notes` would be a comment, both silently.
        let rule = match (glob.strip_prefix("./"), glob.starts_with('#')) {
            (Some(anchored), _) => format!("/{anchored}"),
            (None, true) => format!("\\{glob}"),
            (None, false) => glob.clone(),
        };
        builder.add_line(None, &rule).map_err(invalid)?;
    }
    builder.build().map_err(invalid)
}
