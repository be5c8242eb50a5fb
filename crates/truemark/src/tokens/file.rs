//! The tokens of a store that has no database: one JSON file, which is replaced whole.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use truemark_core::Hash;

use crate::model::{Error, Result};

const NAME: &str = "tokens.json";

#[derive(Serialize, Deserialize)]
struct TokenFile {
    tokens: Value,
    /// Without it, one flipped bit in a field's name would undo a revocation or an expiry.
    checksum: Hash,
}

fn checksum(tokens: &Value) -> Hash {
    Hash::of(tokens.to_string().as_bytes())
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<Vec<T>> {
    let file: TokenFile = serde_json::from_slice(bytes)?;
    if checksum(&file.tokens) != file.checksum {
        return Err(io::Error::other("it is damaged or was edited"));
    }
    Ok(serde_json::from_value(file.tokens)?)
}

pub(super) fn read<T: DeserializeOwned>(dir: &Path) -> Result<Vec<T>> {
    let path = dir.join(NAME);
    let records = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        bytes => bytes.and_then(|bytes| decode(&bytes)),
    };
    records.map_err(|error| Error::io(format!("read `{}` (deleting it revokes every token)", path.display()), error))
}

/// A power cut leaves the old file or the new one. Only its owner can read it.
pub(super) fn write(dir: &Path, records: &[impl Serialize]) -> Result<()> {
    let path = dir.join(NAME);
    let replace = || -> io::Result<()> {
        let mut aside = tempfile::NamedTempFile::with_prefix_in(NAME, dir)?;
        let tokens = serde_json::to_value(records)?;
        aside.write_all(&serde_json::to_vec_pretty(&TokenFile { checksum: checksum(&tokens), tokens })?)?;
        aside.as_file().sync_all()?;
        aside.persist(&path)?;
        File::open(dir)?.sync_all()
    };
    replace().map_err(|error| Error::io(format!("write `{}`", path.display()), error))
}
