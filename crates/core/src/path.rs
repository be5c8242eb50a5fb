use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::limits;

/// A relative, `/`-separated UTF-8 path, kept as spelled and ordered by its bytes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct NodePath(Arc<str>);

/// Text that cannot be a [`NodePath`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{path:.200}` is not a valid path: {reason}")]
pub struct InvalidPath {
    /// The text.
    pub path: String,
    /// What is wrong with it.
    pub reason: String,
}

impl NodePath {
    /// Checks `path`.
    pub fn new(path: &str) -> Result<Self, InvalidPath> {
        match fault_in(path) {
            None => Ok(Self(path.into())),
            Some(reason) => Err(InvalidPath { path: path.to_owned(), reason }),
        }
    }

    /// The folders that hold this path, outermost first.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        ancestors(self)
    }

    /// Whether this is `folder` or lies below it. Everything lies below the empty path.
    pub fn is_within(&self, folder: &str) -> bool {
        folder.is_empty() || self.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn fault_in(path: &str) -> Option<String> {
    if path.len() > limits::PATH_BYTES {
        return Some(format!("it is longer than {} bytes", limits::PATH_BYTES));
    }
    if path.starts_with('/') {
        return Some("it must be relative, so leave out the leading `/`".into());
    }
    if path.contains('\0') {
        return Some("it contains a NUL byte".into());
    }
    path.as_bytes().split(|&byte| byte == b'/').enumerate().find_map(|(depth, component)| match component {
        b"" => Some("it has an empty component".into()),
        b"." | b".." => Some("it has a `.` or `..` component".into()),
        // In any letter case, since an export may land on a file system that ignores case.
        _ if component.eq_ignore_ascii_case(b".git") => Some("it has a `.git` component".into()),
        _ if depth >= limits::PATH_DEPTH => Some(format!("it is more than {} levels deep", limits::PATH_DEPTH)),
        _ => None,
    })
}

/// A partition's name: letters, digits, `.`, `_` and `-`, starting with a letter or a digit.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
pub struct PartitionName(Arc<str>);

/// Text that cannot be a [`PartitionName`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "`{0:.200}` is not a valid partition name: use at most {max} letters, digits, `.`, `_` and `-`, \
     starting with a letter or a digit",
    max = limits::NAME_BYTES
)]
pub struct InvalidName(pub String);

impl PartitionName {
    /// Checks `name`.
    pub fn new(name: &str) -> Result<Self, InvalidName> {
        let valid = name.len() <= limits::NAME_BYTES
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if valid { Ok(Self(name.into())) } else { Err(InvalidName(name.to_owned())) }
    }
}

macro_rules! checked_text {
    ($name:ident, $error:ident) => {
        impl $name {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.as_str() == *other
            }
        }

        impl FromStr for $name {
            type Err = $error;

            fn from_str(text: &str) -> Result<Self, $error> {
                Self::new(text)
            }
        }

        impl TryFrom<String> for $name {
            type Error = $error;

            fn try_from(text: String) -> Result<Self, $error> {
                Self::new(&text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }
    };
}

checked_text!(NodePath, InvalidPath);
checked_text!(PartitionName, InvalidName);
