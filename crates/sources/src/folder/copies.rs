//! Recognises mirrors and checkouts. One that lay inside its own source and was imported would feed on itself.

use std::os::fd::AsFd;

use rustix::fs::AtFlags;

/// The folder in a checkout that holds its state.
pub const CHECKOUT_STATE: &str = ".truemark-checkout";
/// How the name of the folder that holds a mirror's versions ends.
pub const MIRROR_SUFFIX: &str = ".truemark-mirror";

/// Whether `folder` is the root of a checkout.
pub fn is_checkout(folder: impl AsFd) -> bool {
    rustix::fs::statat(folder, CHECKOUT_STATE, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

/// Whether a symlink with this target leads into the folder that holds a mirror's versions.
pub fn leads_into_mirror(target: &[u8]) -> bool {
    target.split(|&byte| byte == b'/').any(|name| name.ends_with(MIRROR_SUFFIX.as_bytes()))
}
