//! A folder on this machine.

mod cache_file;
mod children;
mod copies;
mod file;
mod gitignore;
mod ignore_cache;
mod memo;
mod name_cache;
mod push;
mod root;
mod stamp;
mod stat_cache;
mod threads;
mod walk;
mod watch;

use self::root::root;
use crate::{Changed, Context, Fetch, Listing, Push, Pushed, Source, SourceError, Traits, Watcher};

/// How the folder source looks at files, for code that must see them the same way. The system's types are `rustix`'s.
pub mod disk {
    pub use super::{
        copies::{CHECKOUT_STATE, MIRROR_SUFFIX, is_checkout, leads_into_mirror},
        file::{kind_of, open_file, open_folder},
        stamp::Stamp,
    };
}

pub(crate) struct Folder;

impl Source for Folder {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        let root = root(&fetch.context)?;
        let of_changes = fetch.changed.map(|paths| watch::list(&root, paths, fetch)).transpose()?.flatten();
        of_changes.map_or_else(|| walk::list(&root, fetch), Ok)
    }

    fn traits(&self) -> Traits {
        Traits { watches: true, ..Traits::default() }
    }

    fn watch(&self, context: &Context<'_>, on_quiet: Box<dyn Fn(Changed) + Send>) -> Option<Watcher> {
        watch::start(context, on_quiet)
    }

    fn check_push(&self, _context: &Context<'_>, branch: Option<&str>) -> Result<(), SourceError> {
        match branch {
            Some(_) => Err(SourceError::invalid("a folder has no branches; push without `--branch`")),
            None => Ok(()),
        }
    }

    fn push(&self, push: &Push<'_>) -> Result<Pushed, SourceError> {
        push::send(&root(&push.context)?, push)
    }
}
