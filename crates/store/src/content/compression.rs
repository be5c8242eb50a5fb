//! Every use of zstd for content. Making a context costs more than a small body does, so each thread keeps its own.

use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, CParameter, DCtx, ParamSwitch, compress_bound, get_frame_content_size};

use super::chunks::CHUNK_BYTES;

/// Against level 1, these take a tenth to a fifth less time for a fortieth more bytes.
const ALONE: [CParameter; 3] = [
    CParameter::CompressionLevel(-1),
    CParameter::MinMatch(7),
    CParameter::LiteralCompressionMode(ParamSwitch::Enable),
];
const LEVEL_WITH_DICTIONARY: i32 = 3;
/// In a larger dictionary, the level's own tables are too small to find most matches.
const LONG_DICTIONARY_BYTES: usize = 128 << 10;
/// The window covers a dictionary and a text of a chunk each.
const LONG: [CParameter; 3] = [
    CParameter::CompressionLevel(LEVEL_WITH_DICTIONARY),
    CParameter::EnableLongDistanceMatching(true),
    CParameter::WindowLog(21),
];
/// How zstd's own dictionary files start.
const DICTIONARY_MAGIC: [u8; 4] = 0xEC30_A437_u32.to_le_bytes();

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(compressor(ALONE));
    static DICTIONARY_COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

fn compressor<'a>(parameters: [CParameter; 3]) -> CCtx<'a> {
    let mut context = CCtx::create();
    for parameter in parameters {
        context.set_parameter(parameter).expect("the parameters are valid");
    }
    context
}

/// `bytes` compressed, if that makes them smaller. They may refer to `dictionary`, which can be empty.
pub fn compress(bytes: &[u8], dictionary: &[u8]) -> Option<Vec<u8>> {
    let (mut output, dictionary) = (Vec::with_capacity(compress_bound(bytes.len())), as_plain_text(dictionary));
    let written = match dictionary.len() {
        0 => COMPRESSOR.with_borrow_mut(|context| context.compress2(&mut output, bytes)),
        1..=LONG_DICTIONARY_BYTES => DICTIONARY_COMPRESSOR.with_borrow_mut(|context| {
            context.compress_using_dict(&mut output, bytes, dictionary, LEVEL_WITH_DICTIONARY)
        }),
        _ => {
            let mut context = compressor(LONG);
            context.ref_prefix(dictionary).and_then(|_| context.compress2(&mut output, bytes))
        }
    };
    (written.ok()? < bytes.len()).then_some(output)
}

/// The reverse of [`compress`], for at most a chunk.
pub fn decompress(compressed: &[u8], dictionary: &[u8]) -> Option<Vec<u8>> {
    let size = get_frame_content_size(compressed).ok()??.min(CHUNK_BYTES as u64);
    let (mut bytes, dictionary) = (Vec::with_capacity(size as usize), as_plain_text(dictionary));
    DECOMPRESSOR.with_borrow_mut(|context| context.decompress_using_dict(&mut bytes, compressed, dictionary)).ok()?;
    Some(bytes)
}

/// zstd would parse a dictionary that starts like one of its own files, so that one loses its first byte.
fn as_plain_text(dictionary: &[u8]) -> &[u8] {
    &dictionary[usize::from(dictionary.starts_with(&DICTIONARY_MAGIC))..]
}
