//! Puts of bytes that may have no other copy, so that neither old damage nor a collection can take them.

use std::{
    io::{self, Read},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use truemark_core::{Content, Hash};

use crate::{Store, error::Result};

/// A body that is stored and not yet committed. It is not collected while this lives.
#[derive(Debug)]
pub struct Draft {
    /// The body.
    pub content: Content,
    _frames: Arc<Frames>,
}

type Frames = Mutex<Vec<Hash>>;

#[derive(Default)]
pub(crate) struct Drafts(Mutex<Vec<Weak<Frames>>>);

impl Drafts {
    fn begin(&self) -> Arc<Frames> {
        let (frames, mut all) = (Arc::default(), self.0.lock());
        all.retain(|draft| draft.strong_count() > 0);
        all.push(Arc::downgrade(&frames));
        frames
    }

    pub fn hashes(&self) -> Vec<Hash> {
        self.0.lock().iter().filter_map(Weak::upgrade).flat_map(|frames| frames.lock().clone()).collect()
    }
}

impl Store {
    /// Like [`Store::put`], but a copy that the store has already is read before it is relied on.
    pub fn put_checked(&self, bytes: &[u8]) -> Result<Content> {
        self.count_offer();
        self.contents.put_with(bytes, &|hash| self.contents.check_copy(hash))
    }

    /// [`Store::put_checked`] for a stream, which could not be read again after a collection. The inner error is the
    /// reader's.
    pub fn draft(&self, reader: &mut dyn Read) -> Result<io::Result<Draft>> {
        self.count_offer();
        let frames = self.drafts.begin();
        let keep = |hash| {
            let no_collection = self.committer.gate.read();
            frames.lock().push(hash);
            self.contents.check_copy(hash).map(|()| no_collection)
        };
        Ok(self.contents.put_stream(reader, &keep)?.map(|content| Draft { content, _frames: frames }))
    }
}
