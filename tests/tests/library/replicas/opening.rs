//! Which stores and databases go together, and how the server is reached.

use std::{io, path::Path};

use futures::future::join_all;
use truemark::{
    Error, Supervisor,
    command::{Command, Connection, Output},
};
use truemark_tests::{Database, Fixture, Folder, Scripted};

use super::{beside, database, first};

async fn open(store: &Path, url: &str) -> truemark::Result<Supervisor> {
    Supervisor::builder(store).postgres(url).open().await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_race_to_make_the_tables_all_get_the_same_ones() {
    let (database, source) = (Database::required(), Scripted::default());
    let start = |_| Fixture::on(Some(database.clone()), source.clone(), |builder| builder);
    let replicas = join_all((0..6).map(start)).await;
    replicas[0].add("docs", Fixture::scripted()).await.unwrap();
    for replica in &replicas {
        assert_eq!(replica.partitions().await.unwrap(), ["docs"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_with_its_own_history_or_another_database_is_refused_and_left_as_it_is() {
    let own = Fixture::on(None, Scripted::default(), |builder| builder).await.ship(&[("a", "own")]).await;
    let (cache, other, unused) = (first(&[("a", "cached")]).await, first(&[]).await, Database::required());
    for (mut store, fault) in [(own, "history of its own"), (cache, "follows another database")] {
        let before = (store.files(), store.seq());
        store.shutdown().await;
        for url in [&database(&other).url, &unused.url] {
            let refusal = open(&store.store(), url).await.unwrap_err();
            assert!(matches!(&refusal, Error::WrongStore(message) if message.contains(fault)), "{refusal}");
        }
        store.restart().await;
        assert_eq!((store.files(), store.seq()), before);
    }
    assert_eq!(unused.sql("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema"), ["0"]);
    other.shutdown().await;
    assert_eq!(Supervisor::open(other.store()).await.unwrap_err().code(), "wrong_store");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cache_that_is_ahead_of_a_restored_database_commits_nothing_there_and_can_be_saved() {
    let mut one = first(&[("a", "1")]).await;
    one.add("other", Fixture::scripted()).await.unwrap();
    database(&one).sql("CREATE TABLE saved AS TABLE truemark_partitions");
    one.edit("a", "lost in the restore").await;
    database(&one).sql(
        "DELETE FROM truemark_events WHERE seq > (SELECT max(seq) FROM saved);
         DELETE FROM truemark_partitions; INSERT INTO truemark_partitions TABLE saved",
    );
    let new = beside(&one).await;
    for (text, code) in [("as long", "wrong_store"), ("longer", "database")] {
        new.edit("a", text).await;
        assert_eq!(one.put("docs", "b", "2", truemark_tests::ada()).await.unwrap_err().code(), code);
    }
    one.restart().await;
    one.put("other", "b", "2", truemark_tests::ada()).await.unwrap();
    assert_eq!(one.status("other").await.unwrap().nodes, 2);
    assert!(one.replica().unwrap().stale.is_some() && one.verify(&[], Default::default()).await.is_err());

    one.shutdown().await;
    let (mut archive, saved) = (Vec::new(), Fixture::on(None, Scripted::default(), |builder| builder).await);
    let mut keep = |output| {
        if let Output::Bytes(bytes) = output {
            archive.extend(bytes);
        }
        Ok(())
    };
    let without_database = Supervisor::builder(one.store());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            Connection::open(without_database, Command::Backup { names: Vec::new() }, || {})
                .unwrap()
                .execute(&mut io::empty(), &mut keep)
                .unwrap()
        });
    });
    saved.load(io::Cursor::new(archive)).await.unwrap();
    assert_eq!(saved.text("a"), "lost in the restore");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backup_of_a_cache_without_its_database_purges_nothing() {
    let (mut one, hour) = (first(&[("a", "1")]).await, std::time::Duration::from_secs(3600));
    one.change(truemark::SettingsChange { retain: Some(Some(hour)), ..Default::default() }).await;
    one.run().await;
    let late = Supervisor::builder(one.store()).clock(move || truemark::Timestamp::now() + 2 * hour);
    let back_up = || {
        let connection = Connection::open(late, Command::Backup { names: Vec::new() }, || {}).unwrap();
        connection.execute(&mut io::empty(), &mut |_| Ok(())).unwrap();
    };
    one.while_stopped(|_| back_up()).await;
    assert_eq!(one.text("a"), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_altered_event_or_a_later_schema_is_refused() {
    let (one, home) = (first(&[("a", "1")]).await, Folder::with(&[]));
    for (change, fault) in [
        (
            "UPDATE truemark_events SET bytes = overlay(bytes PLACING 'X' FROM position('scripted' IN bytes)) WHERE seq = 1",
            "altered",
        ),
        ("UPDATE truemark_store SET version = 3", "upgrade truemark"),
    ] {
        database(&one).sql(change);
        let status = async { open(&home.join("store"), &database(&one).url).await?.status("docs").await };
        let refusal = status.await.unwrap_err().to_string();
        assert!(refusal.contains(fault), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_is_used_only_with_a_certificate_for_that_name_from_a_trusted_authority() {
    let (database, home) = (Database::required(), Folder::with(&[]));
    let root = format!("&sslrootcert={}", std::env::var("TRUEMARK_TEST_POSTGRES_ROOT").unwrap());
    let named = database.url.replace("127.0.0.1", "localhost");
    for url in [format!("{named}&sslmode=require"), format!("{}{root}", database.url)] {
        let refusal = open(&home.join("store"), &url).await.unwrap_err().to_string();
        assert!(refusal.contains("certificate") && refusal.contains("sslrootcert"), "{refusal}");
    }
    let _replica = open(&home.join("store"), &format!("{named}{root}&application_name=encrypted")).await.unwrap();
    let encrypted =
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'encrypted'";
    assert_eq!(database.sql(encrypted), ["t"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_is_no_longer_let_in_serves_its_last_state() {
    let (one, home) = (first(&[("a", "1")]).await, Folder::with(&[]));
    let (database, user) = (database(&one), format!("user_{}", fastrand::u64(..)));
    database.sql(&format!("CREATE ROLE {user} SUPERUSER LOGIN PASSWORD '{}'", database.password()));
    let two = open(&home.join("store"), &database.url.replacen("tester", &user, 1)).await.unwrap();
    database.sql(&format!("ALTER ROLE {user} NOLOGIN"));
    database.sql(&format!("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = '{user}'"));
    for _ in 0..3 {
        assert!(two.status("docs").await.unwrap().replica.unwrap().stale.is_some());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_race_to_migrate_the_first_schema_all_find_its_history() {
    let one = first(&[("a", "1")]).await;
    one.edit("mine", "from before the upgrade").await;
    let head = one.status("docs").await.unwrap().head;
    one.shutdown().await;
    database(&one).sql(
        "ALTER TABLE truemark_events RENAME transaction_id TO turn; ALTER TABLE truemark_content DROP bases;
         DROP TABLE truemark_tokens; UPDATE truemark_store SET version = 1",
    );

    let replicas = join_all((0..3).map(|_| beside(&one))).await;
    for replica in &replicas {
        assert_eq!(replica.status("docs").await.unwrap().head, head);
    }
    replicas[0].edit("mine", "from after it").await;
    replicas[1].assert_verified().await;
    assert_eq!(database(&one).sql("SELECT version FROM truemark_store"), ["2"]);
}
