//! Makes one commit for each author.

use std::collections::BTreeMap;

use gix::{ObjectId, actor::Signature, date::Time, objs::Commit};

use super::{screen::Change, trees::Trees};
use crate::{Push, SourceError, git::Fault};

pub(super) const COMMITTER: &str = "Truemark";
const COMMITTER_EMAIL: &str = "truemark@localhost";

/// Commits `changes` on top of `parent`, and returns the last commit. What is there already makes none.
pub(super) fn commit_all(
    trees: &Trees<'_>,
    parent: ObjectId,
    changes: &[Change<'_>],
    push: &Push<'_>,
) -> Result<ObjectId, Fault> {
    let mut by_author = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        by_author.entry(identity(&change.outgoing.author)).or_default().push(change);
    }
    let mut by_author: Vec<_> = by_author.into_iter().collect();
    // Whoever deleted goes first, or a file that takes a folder's place would take the credit for emptying it.
    by_author.sort_by_key(|(_, changes)| changes.iter().all(|change| change.slot.is_some()));

    let time = Time::new(jiff::Timestamp::now().as_second(), 0);
    let sign = |name: &str, email: &str| Signature { name: name.into(), email: email.into(), time };
    let (mut head, mut tree) = (parent, trees.objects.commit(parent)?.tree);
    for ((name, email), changes) in by_author {
        let mut edits = Vec::new();
        for change in changes {
            if trees.get(tree, &change.path)?.filter(|slot| !slot.mode.is_tree()) != change.slot {
                edits.push((change.path.as_str(), change.slot));
            }
        }
        if edits.is_empty() {
            continue;
        }
        tree = trees.edit(tree, &edits)?;
        let paths: Vec<_> = edits.iter().map(|(path, _)| *path).collect();
        head = trees.objects.write(&Commit {
            tree,
            parents: [head].into(),
            author: sign(&name, &email),
            committer: sign(COMMITTER, COMMITTER_EMAIL),
            encoding: None,
            message: message(push.message, &paths).into(),
            extra_headers: Vec::new(),
        })?;
    }
    if let Some(subdir) = &push.context.settings.subdir
        && head != parent
        && trees.get(tree, subdir)?.is_none()
    {
        return Err(SourceError::invalid(format!(
            "the push would delete the last file in `{subdir}`, and git keeps no empty folder; add or keep one file"
        ))
        .into());
    }
    Ok(head)
}

/// A name and an email address that git accepts, from `Name <address>`, a bare name or a bare address.
fn identity(author: &str) -> (String, String) {
    let clean = |text: &str| {
        let words = text.split(|letter: char| letter.is_control() || letter.is_whitespace() || "<>".contains(letter));
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    };
    let (name, email) = match author.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<')) {
        Some((name, email)) => (clean(name), clean(email)),
        None if author.contains('@') && !clean(author).contains(' ') => (String::new(), clean(author)),
        None => (clean(author), String::new()),
    };
    let name = [name.as_str(), &email].into_iter().find(|name| !name.is_empty()).unwrap_or("unknown").to_owned();
    (name, email)
}

fn message(given: Option<&str>, paths: &[&str]) -> String {
    let text = match (given.map(str::trim).filter(|given| !given.is_empty()), paths) {
        (Some(given), _) => given.replace('\0', ""),
        (None, [path]) => format!("Update {}", path.replace(char::is_control, " ")),
        (None, _) => format!("Update {} files", paths.len()),
    };
    text + "\n"
}
