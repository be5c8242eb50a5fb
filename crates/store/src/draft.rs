//! Puts of bytes that may have no other copy, so that neither old damage nor a collection can take them.

use std::io::{self, Read};

use truemark_core::{Content, Hash};

use crate::{
    content::{CHUNK_BYTES, Packed, split},
    error::Result,
    pins::Pin,
    store::Store,
};

/// A body that is stored and not yet committed. It is not collected while this lives.
#[derive(Debug)]
pub struct Draft {
    /// The body.
    pub content: Content,
    _pin: Pin,
}

impl Store {
    /// Like [`Store::put_after`], but a copy that the store has already is read before it is relied on.
    pub fn put_checked(&self, mut bytes: &[u8], predecessor: Option<Hash>) -> Result<Content> {
        if bytes.len() > CHUNK_BYTES {
            return Ok(self.draft(&mut bytes, predecessor)?.expect("a slice cannot fail to be read").content);
        }
        self.count_offer();
        let content = Content::of(bytes);
        self.contents.check_copy(content.hash)?;
        self.contents.put_chunk(content.hash, bytes, predecessor).map(|()| content)
    }

    /// [`Store::put_checked`] for a body that has no predecessor, and that is hashed and compressed already.
    pub fn put_packed(&self, packed: &Packed) -> Result<Content> {
        self.count_offer();
        self.contents.check_copy(packed.content.hash)?;
        self.contents.put_packed(packed).map(|()| packed.content)
    }

    /// [`Store::put_checked`] for a stream, which could not be read again after a collection. The inner error is
    /// the reader's.
    pub fn draft(&self, reader: &mut dyn Read, predecessor: Option<Hash>) -> Result<io::Result<Draft>> {
        self.count_offer();
        let (pin, old_chunks) = (self.pins.add(), self.contents.chunks_of(predecessor)?);
        let pinned = |hash, put: &dyn Fn() -> Result<()>| {
            let _no_collection = self.commits.collecting.read();
            pin.lock().push(hash);
            self.contents.check_copy(hash).and_then(|()| put())
        };
        let put_chunk = |position, hash, bytes: &[u8]| {
            pinned(hash, &|| self.contents.put_chunk(hash, bytes, old_chunks.get::<usize>(position).copied()))
        };
        let (content, chunks) = match split(reader, put_chunk)? {
            Ok(split) => split,
            Err(error) => return Ok(Err(error)),
        };
        if chunks.len() > 1 {
            pinned(content.hash, &|| self.contents.put_list(content.hash, &chunks))?;
        }
        Ok(Ok(Draft { content, _pin: pin }))
    }
}
