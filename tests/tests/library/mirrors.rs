//! Mirrors, in the process that holds the store.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use truemark::{Changeset, Kind, PutOptions, Settings, SettingsChange, SourceError};
use truemark_folders::{Error, Mirror, MirrorOptions, MirrorReport, Partition, Stop};
use truemark_tests::{Fixture, Folder, Repo, ada, eventually, files, read_files};

fn link(store: &Fixture) -> PathBuf {
    store.scratch("current")
}

fn mirror(store: &Fixture, options: MirrorOptions) -> Mirror {
    Mirror::new(Partition::of(store, "docs"), link(store), options).unwrap()
}

fn publish(store: &Fixture) -> MirrorReport {
    mirror(store, MirrorOptions::default()).publish().unwrap()
}

fn checking(command: &str) -> MirrorOptions {
    MirrorOptions { check: Some(command.into()), ..MirrorOptions::default() }
}

fn live(store: &Fixture) -> PathBuf {
    link(store).canonicalize().unwrap()
}

/// Whether any file in any of the mirror's folders has `text`.
fn has_anywhere(store: &Fixture, text: &str) -> bool {
    read_files(live(store).parent().unwrap()).values().any(|(_, bytes)| bytes == text.as_bytes())
}

fn write_in_place(file: &Path, text: &str) {
    let before = fs::metadata(file).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o644)).unwrap();
    fs::write(file, text).unwrap();
    fs::File::open(file).unwrap().set_modified(before.modified().unwrap()).unwrap();
    fs::set_permissions(file, before.permissions()).unwrap();
}

#[tokio::test]
async fn a_version_is_named_after_its_revision_is_read_only_and_shares_unchanged_files() {
    let repo = Repo::with(&[("a", "1"), ("d/same", "2"), ("x", "a file"), ("run", "true")]);
    repo.chmod("run", 0o755);
    repo.symlink("link", "a");
    let first_commit = repo.commit();
    let store = Fixture::following(repo.settings()).await;
    assert_eq!(publish(&store).version, Some(first_commit));
    let (first, first_files) = (live(&store), repo.files());
    assert_eq!(fs::metadata(first.join("run")).unwrap().mode() & 0o722, 0o500);
    assert!(!publish(&store).published);

    repo.write("a", "3");
    repo.remove("x");
    repo.write("x/y", "now in a folder");
    let second_commit = repo.commit();
    store.run().await;
    assert_eq!(publish(&store).version, Some(second_commit));
    assert_eq!((read_files(&link(&store)), read_files(&first)), (repo.files(), first_files));
    let metadata = |path: &str| [&first, &live(&store)].map(|version| fs::metadata(version.join(path)).unwrap());
    assert_eq!(metadata("d/same")[0].ino(), metadata("d/same")[1].ino());
    assert_ne!(metadata("a")[0].mtime(), metadata("a")[1].mtime(), "a web server would take it for unchanged");

    mirror(&store, MirrorOptions { keep: Duration::ZERO, ..MirrorOptions::default() }).publish().unwrap();
    assert!(!first.exists());
}

#[tokio::test]
async fn what_is_not_a_mirror_of_this_partition_is_refused_and_left_as_it_is() {
    let (store, home) = (Fixture::shipping(&[("a", "1")]).await, Folder::with(&[("file", "1"), ("folder/a", "1")]));
    home.symlink("link", "folder");
    let before = home.files();
    let publish =
        |name, link| Mirror::new(Partition::of(&store, name), home.join(link), MirrorOptions::default())?.publish();
    for link in ["file", "folder", "link", "link/"] {
        assert!(matches!(publish("docs", link), Err(Error::NotAMirror(_))), "{link}");
    }
    assert!(publish("mistyped", "new").is_err());
    assert_eq!((home.files(), fs::read_dir(home.root()).unwrap().count()), (before, 3));

    store.add("other", Fixture::scripted()).await.unwrap();
    publish("docs", "new").unwrap();
    assert!(matches!(publish("other", "new"), Err(Error::OtherPartition { .. })));
}

#[tokio::test]
async fn a_partition_that_was_never_synced_is_not_published_as_empty() {
    let store = Fixture::new().await;
    store.add_without_sync("docs", Fixture::scripted()).await.unwrap();
    assert!(publish(&store).behind.is_some() && link(&store).symlink_metadata().is_err());

    // Nor does it replace what an earlier store had published there.
    let earlier = Fixture::shipping(&[("a", "1")]).await;
    Mirror::new(Partition::of(&earlier, "docs"), link(&store), MirrorOptions::default()).unwrap().publish().unwrap();
    assert!(publish(&store).behind.is_some() && read_files(&link(&store)) == earlier.files());
    let store = store.ship(&[("b", "2")]).await;
    assert!(publish(&store).published && read_files(&link(&store)) == store.files());

    // A purge that leaves nothing is not taken for that.
    store.purge("docs").await.unwrap();
    publish(&store);
    assert_eq!(read_files(&link(&store)), files(&[]));
}

#[tokio::test]
async fn every_kind_of_damage_is_noticed_and_mended() {
    let store = Fixture::shipping(&[("a", "one"), ("d/b", "two")]).await;
    let damages: [fn(&Path); 9] = [
        |version| write_in_place(&version.join("a"), "ONE"),
        |version| fs::set_permissions(version.join("a"), fs::Permissions::from_mode(0o400)).unwrap(),
        |version| fs::remove_file(version.join("a")).unwrap(),
        |version| fs::rename(version.join("d/b"), version.join("a")).unwrap(),
        |version| fs::write(version.join("d/stray"), "1").unwrap(),
        |version| fs::create_dir(version.join("stray")).unwrap(),
        |version| fs::remove_dir_all(version).unwrap(),
        |version| fs::write(version.with_file_name(".state"), "junk").unwrap(),
        |version| fs::remove_dir_all(version.parent().unwrap()).unwrap(),
    ];
    publish(&store);
    for (number, damage) in damages.into_iter().enumerate() {
        // A change in the tick of the seal would not move the ctime past it.
        std::thread::sleep(Duration::from_millis(20));
        damage(&live(&store));
        assert!(publish(&store).published, "{number}");
        assert_eq!(read_files(&link(&store)), store.files(), "{number}");
        assert!(!publish(&store).published, "{number}");
    }
}

#[tokio::test]
async fn a_node_that_cannot_be_written_is_named_and_no_path_leads_outside() {
    let (store, outside) = (Fixture::shipping(&[("a", "1")]).await, Folder::with(&[]));
    let as_link = || PutOptions { kind: Some(Kind::Symlink), ..ada().into() };
    store.put("docs", "out", outside.location(), as_link()).await.unwrap();
    publish(&store);
    let long = format!("d/{}", "n".repeat(300));
    let edits = Changeset::new(ada()).delete("out").put("out/escape", "1").put(&long, "1");
    store.commit("docs", edits).await.unwrap();
    for is_first in [true, false] {
        let report = publish(&store);
        assert_eq!((report.published, &report.left_out[0].path, report.left_out.len()), (is_first, &long, 1));
    }
    assert_eq!((read_files(&link(&store)), outside.files()), (files(&[("a", "1"), ("out/escape", "1")]), files(&[])));
    assert!(store.status("docs").await.unwrap().behind[0].reason.contains("lacks"));
}

#[tokio::test]
async fn a_check_that_fails_hangs_or_alters_files_leaves_the_old_version_whole() {
    let store = Fixture::shipping(&[("a", "old"), ("same", "1")]).await;
    mirror(&store, checking("test -f a")).publish().unwrap();
    let (old, old_files) = (live(&store), store.files());
    store.edit("a", "new").await;
    for (command, reason) in [
        ("exit 7", "exit status: 7"),
        ("chmod u+w same && echo 2 >> same", "altered `same`"),
        ("rm a", "altered `a`"),
        ("touch stray", "left files"),
        ("sleep 600", "stopped after"),
    ] {
        let timeout = if command.starts_with("sleep") { Duration::from_millis(50) } else { Duration::from_secs(60) };
        let report = mirror(&store, MirrorOptions { timeout, ..checking(command) }).publish().unwrap();
        assert!(report.behind.as_ref().unwrap().contains(reason), "{report:?}");
        assert_eq!((live(&store), read_files(&old)), (old.clone(), old_files.clone()));
        assert!(store.status("docs").await.unwrap().behind[0].reason.contains(reason));
    }
    assert!(mirror(&store, checking("grep -q new a && test $(cat same) = 1")).publish().unwrap().published);
    assert_eq!(store.status("docs").await.unwrap().behind, []);
}

#[tokio::test]
async fn exec_runs_once_for_a_version_and_again_until_it_succeeds_with_all_that_it_missed() {
    let (mut store, home) = (Fixture::shipping(&[("a", "1"), ("hook", "planted")]).await, Folder::with(&[]));
    home.write("hook", "#!/bin/sh\ncd \"$(dirname \"$0\")\" && test ! -e down && cat \"$TRUEMARK_CHANGES\" >> heard\n");
    home.chmod("hook", 0o755);
    let options =
        MirrorOptions { exec: Some("test -f a && ./hook".into()), origin: home.root().into(), ..Default::default() };
    let publish = |store: &Fixture| mirror(store, options.clone()).publish().unwrap().exec_failed.is_none();
    let heard = || {
        let lines = fs::read_to_string(home.join("heard")).unwrap();
        let path =
            |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["path"].as_str().unwrap_or("|").to_owned();
        lines.lines().map(path).collect::<Vec<_>>().join(" ")
    };
    assert!(publish(&store) && publish(&store));
    assert_eq!(heard(), "a hook |");

    home.write("down", "");
    for path in ["b", "c"] {
        store.edit(path, "1").await;
        assert!(!publish(&store) && link(&store).join(path).exists());
    }
    store.restart().await;
    assert!(store.status("docs").await.unwrap().behind[0].reason.contains("exec"));
    home.remove("down");
    assert!(publish(&store) && publish(&store));
    assert_eq!(heard(), "a hook | b c |");
}

#[tokio::test]
async fn a_hook_runs_the_operators_programs_and_the_partitions_only_when_it_says_so() {
    let (source, home) = (Folder::with(&[("conf/a", "data\n")]), Folder::with(&[("conf/a", "other data\n")]));
    let plant = |folder: &Folder, path: &str, says: &str| {
        folder.write(path, format!("#!/bin/sh\necho {says}\n"));
        folder.chmod(path, 0o755);
    };
    for path in ["reload.sh", "bin/my check"] {
        plant(&home, path, "operator");
        plant(&source, path, "partition");
    }
    plant(&source, "bin/planted", "partition");
    source.symlink("linked", "bin");
    let store = Fixture::following(source.settings()).await;
    let run = |number: usize, command: &str| {
        let exec = Some(format!("exec > \"$TRUEMARK_HOOK_DIR\"/output; {command}"));
        let options = MirrorOptions { exec, origin: home.root().into(), ..MirrorOptions::default() };
        let mirror = Mirror::new(Partition::of(&store, "docs"), store.scratch(&number.to_string()), options).unwrap();
        home.write("output", "");
        (mirror.publish().unwrap().exec_failed, fs::read_to_string(home.join("output")).unwrap())
    };

    let valid = [
        ("./reload.sh", "operator"),
        ("NOW=$(date +%s) ./reload.sh", "operator"),
        ("nice -n 5 ./reload.sh", "operator"),
        ("timeout 5 ./reload.sh", "operator"),
        ("A=b/c 'bin/my check' | cat", "operator"),
        ("if ! false; then echo $(./reload.sh) 2>&1; fi", "operator"),
        ("true\nsh ./reload.sh", "operator"),
        ("echo $((4/2))", "2"),
        ("cd /bin && ./echo done", "done"),
        ("echo 'a; ./b' \"c | ./d\" \\; ./é", "a; ./b c | ./d ; ./é"),
        ("cat ./conf/a", "data"),
        ("cat conf/* | sed s/d/D/", "Data"),
        ("\"$PWD\"/reload.sh", "partition"),
    ];
    for (number, (command, output)) in valid.into_iter().enumerate() {
        assert_eq!(run(number, command), (None, format!("{output}\n")), "{command}");
    }
    let ambiguous = [
        "nice bin/planted",
        "linked/planted",
        "'linked/my check'",
        "sh -c './reload.sh now'",
        "echo \"$(./reload.sh)\"",
        "HOOK=./reload.sh; $HOOK",
        "./re*.sh",
        "NAME=load; ./re$NAME.sh",
        "cd bin && ./planted",
    ];
    for (number, command) in (valid.len()..).zip(ambiguous) {
        let (failure, output) = run(number, command);
        assert!(failure.is_some_and(|failure| failure.contains("was not run")) && output.is_empty(), "{command}");
    }
}

#[tokio::test]
async fn withheld_content_leaves_every_folder_of_the_mirror_whatever_keep_and_check_say() {
    for is_removed in [false, true] {
        let store = Fixture::shipping(&[("a", "first secret")]).await;
        publish(&store);
        let store = store.ship(&[("a", "second secret")]).await;
        mirror(&store, checking("true")).publish().unwrap();
        assert!(has_anywhere(&store, "first secret"));

        store.source.fail(Some(SourceError::unauthorised("no")));
        store.run().await;
        if is_removed {
            store.remove("docs", false).await.unwrap();
        }
        assert!(mirror(&store, checking("false")).publish().unwrap().behind.unwrap().contains("withheld"));
        assert!(!has_anywhere(&store, "first secret") && !has_anywhere(&store, "second secret"));
        assert!(!publish(&store).published);
        if !is_removed {
            store.source.fail(None);
            store.run().await;
            publish(&store);
            assert_eq!(read_files(&link(&store)), store.files());
        }
    }
}

#[tokio::test]
async fn purged_content_and_a_former_sources_leftovers_leave_a_mirror_whose_check_fails() {
    let store = Fixture::shipping(&[("a", "secret")]).await;
    store.edit("mine", "kept").await;
    publish(&store);
    store.purge("docs").await.unwrap();
    assert_eq!(mirror(&store, checking("false")).publish().unwrap().left_out[0].path, "a");
    assert!(read_files(&link(&store)) == files(&[("mine", "kept")]) && !has_anywhere(&store, "secret"));

    let (store, folder) = (Fixture::shipping(&[("a", "secret")]).await, Folder::with(&[("b", "open")]));
    store.claim("docs", "a", ada()).await.unwrap();
    publish(&store);
    store.source.fail(Some(SourceError::unauthorised("no")));
    store.run().await;
    store.change(SettingsChange { source: Some(folder.location().into()), ..SettingsChange::default() }).await;
    store.run().await;
    publish(&store);
    assert!(read_files(&link(&store)) == folder.files() && !has_anywhere(&store, "secret"));
}

#[tokio::test]
async fn a_redacted_version_leaves_the_older_folders_of_a_mirror() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    for text in ["secret", "open"] {
        store.edit("mine", text).await;
        publish(&store);
    }
    assert!(has_anywhere(&store, "secret"));
    store.redact("docs", "mine", &[]).await.unwrap();
    publish(&store);
    assert!(read_files(&link(&store)) == files(&[("a", "1"), ("mine", "open")]) && !has_anywhere(&store, "secret"));
}

#[tokio::test]
async fn a_removed_partition_leaves_its_mirror_as_it_is() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    publish(&store);
    store.remove("docs", false).await.unwrap();
    assert!(mirror(&store, MirrorOptions::default()).publish().is_err());
    assert_eq!(read_files(&link(&store)), files(&[("a", "1")]));
}

#[tokio::test]
async fn a_redaction_or_a_purge_empties_the_mirror_of_a_removed_partition() {
    for is_purge in [false, true] {
        let store = Fixture::shipping(&[("a", "secret")]).await;
        publish(&store);
        store.remove("docs", false).await.unwrap();
        match is_purge {
            true => drop(store.purge("docs").await.unwrap()),
            false => drop(store.redact("docs", "a", &[]).await.unwrap()),
        }
        assert!(publish(&store).behind.unwrap().contains("erased"));
        assert!(!has_anywhere(&store, "secret"));
    }
}

#[tokio::test]
async fn a_program_that_another_thread_starts_does_not_keep_a_mirror_locked() {
    let store = Fixture::shipping(&[("a", "1")]).await;
    let mirror = mirror(&store, MirrorOptions::default());
    std::thread::scope(|scope| {
        let starter = scope.spawn(|| (0..300).all(|_| std::process::Command::new("true").status().unwrap().success()));
        while !starter.is_finished() {
            assert_eq!(mirror.publish().unwrap().problem(), None);
        }
    });
}

/// Watches until it is dropped.
struct Watch(Stop, Option<std::thread::JoinHandle<()>>);

impl Watch {
    fn of(mirror: Mirror) -> Self {
        let stop = Stop::default();
        Self(stop.clone(), Some(std::thread::spawn(move || mirror.watch(&stop, |_| {}).unwrap())))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.request();
        self.1.take().unwrap().join().unwrap();
    }
}

#[tokio::test]
async fn a_watch_follows_seeded_commits_and_each_live_version_is_one_of_them() {
    let (folder, mut random) = (Folder::with(&[("keep", "1")]), fastrand::Rng::with_seed(7));
    let store = Fixture::following(Settings { max_shrink: 100, ..folder.settings() }).await;
    let (_watch, mut states) = (Watch::of(mirror(&store, MirrorOptions::default())), vec![folder.files()]);
    eventually("it is published", async || link(&store).exists()).await;
    assert!(matches!(mirror(&store, MirrorOptions::default()).publish(), Err(Error::InUse(_))));
    for step in 0..60 {
        let parts: Vec<_> = (0..random.usize(1..4)).map(|_| ["a", "b"][random.usize(..2)]).collect();
        (1..=parts.len()).for_each(|depth| drop(fs::remove_file(folder.join(&parts[..depth].join("/")))));
        drop(fs::remove_dir_all(folder.join(&parts.join("/"))));
        if random.u8(..4) > 0 {
            folder.write(&parts.join("/"), step.to_string());
        }
        store.run().await;
        states.push(folder.files());
        assert!(states.contains(&read_files(&live(&store))), "at step {step}");
        if step % 3 == 0 {
            eventually("it catches up", async || read_files(&live(&store)) == folder.files()).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_serves_only_whole_versions_through_a_thousand_commits() {
    let store =
        Fixture::shipping(&[("page.html", r#"<!--#include virtual="/part/a"--> <!--#include virtual="/part/d/b"-->"#)])
            .await;
    let commit = async |number: u32| {
        let edits = Changeset::new(ada()).put("a", number.to_string()).put("d/b", number.to_string());
        store.commit("docs", edits).await.unwrap();
        eventually("it is live", async || {
            fs::read_to_string(link(&store).join("a")).is_ok_and(|a| a == number.to_string())
        })
        .await;
    };
    let _watch = Watch::of(mirror(&store, MirrorOptions { keep: Duration::from_secs(5), ..MirrorOptions::default() }));
    commit(0).await;

    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (home, root) = (Folder::with(&[]), link(&store).display().to_string());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path temp;")).concat();
    // A page is made of two files, which come from the version in which the request began. The `map` resolves the link
    // once. A plain `set` does it twice, for the length and for the bytes, and garbles the path if a swap is in between.
    home.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {temporary} map $host $resolved {{ default $realpath_root; }}
         server {{ listen {address}; root {root};
             location = /page.html {{ ssi on; set $version $resolved; }}
             location /part/ {{ alias $version/; }} }} }}"
        ),
    );
    let mut nginx = std::process::Command::new("nginx")
        .args(["-e", "stderr", "-c", "nginx.conf", "-p", home.location()])
        .spawn()
        .unwrap();
    eventually("nginx listens", async || std::net::TcpStream::connect(address).is_ok()).await;
    let done = Stop::default();
    let read = |done: Stop| {
        std::thread::spawn(move || {
            let agent = ureq::config::Config::builder().proxy(None).build().new_agent();
            let get = |path| {
                agent.get(format!("http://{address}/{path}")).call().unwrap().body_mut().read_to_string().unwrap()
            };
            let mut seen = vec![0];
            while !done.is_requested() {
                let page = get("page.html");
                let (a, b) = page.split_once(' ').unwrap();
                assert_eq!(a, b);
                seen.extend([a.parse::<u32>().unwrap(), get("d/b").parse().unwrap()]);
            }
            assert!(seen.is_sorted());
            seen.len()
        })
    };
    let readers = [(); 4].map(|()| read(done.clone()));
    for number in 1..=1000 {
        commit(number).await;
    }
    done.request();
    let requests = readers.map(|reader| reader.join());
    nginx.kill().and_then(|()| nginx.wait()).unwrap();
    let requests: usize = requests.into_iter().map(Result::unwrap).sum();
    println!("{requests} requests");
    assert!(requests > 1000);
}
