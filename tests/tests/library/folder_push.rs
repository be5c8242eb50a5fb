//! What a push to a folder keeps, and what it holds back.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use rustix::fs::XattrFlags;
use truemark::{Changeset, Settings};
use truemark_tests::{Fixture, Folder, Repo, ada};

use crate::{git_support::held_back, support::FORCE};

const ACL: &str = "system.posix_acl_access";

/// The kernel's form of an ACL that lets the owner and one other user read and write, and nobody else.
fn acl_for(user: u32) -> Vec<u8> {
    let entries =
        [(0x01u16, 6u16, u32::MAX), (0x02, 6, user), (0x04, 0, u32::MAX), (0x10, 6, u32::MAX), (0x20, 0, u32::MAX)];
    let entries =
        entries.map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    [2u32.to_le_bytes().to_vec(), entries.concat()].concat()
}

/// The mode, owner, group, ACL and one other attribute.
fn access(path: &Path) -> impl PartialEq + std::fmt::Debug + use<> {
    let attribute = |name| {
        let mut value = [0; 256];
        rustix::fs::getxattr(path, name, &mut value).ok().map(|length| value[..length].to_vec())
    };
    let metadata = fs::metadata(path).unwrap();
    (metadata.mode(), metadata.uid(), metadata.gid(), attribute(ACL), attribute("user.note"))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_same_people_have_the_same_access_after_a_push() {
    let folder = Folder::with(&[("shared", "1"), ("plain", "1")]);
    let set =
        |path: &str, name, value: &[u8]| rustix::fs::setxattr(folder.join(path), name, value, XattrFlags::empty());
    folder.chmod("plain", 0o640);
    set("shared", ACL, &acl_for(1234)).unwrap();
    set("shared", "user.note", b"kept").unwrap();
    // A file that is made in the folder from now on inherits this.
    set("", "system.posix_acl_default", &acl_for(4321)).unwrap();
    let before = ["shared", "plain"].map(|name| access(&folder.join(name)));

    let store = Fixture::following(folder.settings()).await;
    store.edit("shared", "2").await;
    store.edit("plain", "2").await;
    assert_eq!(store.push("docs", Default::default()).await.unwrap().sent, ["plain", "shared"]);
    assert_eq!(["shared", "plain"].map(|name| access(&folder.join(name))), before);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_moved_file_or_folder_has_the_access_that_it_had() {
    let folder = Folder::with(&[("key", "1"), ("shared", "2"), ("public", "3"), ("private/inner/a", "4")]);
    folder.chmod("key", 0o600);
    folder.chmod("private", 0o700);
    folder.chmod("private/inner", 0o750);
    rustix::fs::setxattr(folder.join("shared"), ACL, &acl_for(1234), XattrFlags::empty()).unwrap();
    let before = ["key", "shared", "private", "private/inner"].map(|name| access(&folder.join(name)));

    let store = Fixture::following(folder.settings()).await;
    store.erase("public").await;
    for (from, to) in [("key", "tls"), ("shared", "public"), ("private", "moved")] {
        store.commit("docs", Changeset::new(ada()).rename(from, to)).await.unwrap();
    }
    store.edit("moved/added", "5").await;
    assert!(store.push("docs", Default::default()).await.unwrap().sync.converged);
    assert_eq!(["tls", "public", "moved", "moved/inner"].map(|name| access(&folder.join(name))), before);
}

#[tokio::test]
async fn a_change_of_a_gitignore_that_would_uncover_a_file_is_held_back() {
    let change = || Changeset::new(ada());
    for (changeset, held) in [
        (change().rename("app", "svc"), &["app/.gitignore", "svc/.gitignore"][..]),
        (change().put("app/.gitignore", "*.log\n"), &["app/.gitignore"]),
        (change().put("app/conf/.gitignore", "!.env\n"), &["app/conf/.gitignore"]),
        (change().put("app/.gitignore", ".env\n*.tmp\n"), &[]),
        (change().put("app/.gitignore", "").put(".gitignore", ".env\n"), &[]),
    ] {
        let repo = Repo::with(&[("app/.gitignore", ".env\n*.log\n"), ("app/main", "1"), ("app/conf/.env", "secret")]);
        let store = Fixture::following(Settings::new(repo.location())).await;
        store.commit("docs", changeset).await.unwrap();
        let report = store.push("docs", Default::default()).await.unwrap();
        assert_eq!(held_back(&report), held);
        assert!(report.held_back.first().is_none_or(|held| held.reason.contains("`app/conf/.env`")), "{report:#?}");
        assert!(!store.files().contains_key("app/conf/.env"));
    }
}

#[tokio::test]
async fn a_path_that_the_folder_cannot_hold_or_would_leave_out_is_held_back_without_a_trace() {
    let repo = Repo::with(&[(".gitignore", "build/\n")]);
    let store = Fixture::following(Settings::new(repo.location())).await;
    let (long_name, long_path) = (format!("long/{}", "n".repeat(270)), vec!["p".repeat(240); 17].join("/"));
    for path in ["build/new", "fine", "kept/.truemark-push", &long_name, &long_path] {
        store.edit(path, "1").await;
    }
    let report = store.push("docs", Default::default()).await.unwrap();
    assert_eq!(report.sent, ["fine"]);
    assert_eq!(report.held_back.len(), 4);
    for (held, reason) in report.held_back.iter().zip(["git ignores", "keeps for itself", "255 bytes", "too long"]) {
        assert!(held.reason.contains(reason), "{held:?}");
    }
    assert_eq!(fs::read_dir(repo.root()).unwrap().count(), [".git", ".gitignore", "fine"].len());
}

#[tokio::test]
async fn a_file_that_another_program_saves_during_a_push_is_never_replaced() {
    let folder = Folder::with(&[("a", "0")]);
    let store = Fixture::following(folder.settings()).await;
    for round in 0..40 {
        store.edit("a", &format!("ours {round}")).await;
        let (file, theirs) = (folder.join("a"), format!("theirs {round}"));
        let (staged, saved) = (folder.join(".truemark-push"), folder.join("saved"));
        fs::write(&saved, &theirs).unwrap();
        // Each round saves a little later after the push has begun to write, and so closer to its rename.
        let saver = std::thread::spawn(move || {
            while !staged.exists() && !fs::read(&file).unwrap().starts_with(b"ours") {}
            std::thread::sleep(std::time::Duration::from_micros(50 * round));
            fs::rename(saved, file).unwrap();
        });
        store.push("docs", Default::default()).await.unwrap();
        saver.join().unwrap();
        assert_eq!(fs::read_to_string(folder.join("a")).unwrap(), theirs);
        store.run_with(FORCE).await;
    }
}

#[tokio::test]
async fn nothing_is_pushed_into_a_checkout_inside_the_source() {
    let folder = Folder::with(&[("a", "1"), ("work/.truemark-checkout/state", "")]);
    let store = Fixture::following(folder.settings()).await;
    store.edit("work/new", "mine").await;
    let report = store.push("docs", Default::default()).await.unwrap();
    assert!(report.held_back[0].reason.contains("checkout") && !folder.join("work/new").exists());
}
