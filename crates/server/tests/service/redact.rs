//! Erasing a password that was saved by mistake.

use serde_json::json;
use truemark::{Grant, Hash, Role};
use truemark_tests::{Fixture, Folder, ada};

use crate::support::{DOCS, Holder, Server};

const SAVED: &str = "user = ada\npassword = hunter2\n";

#[tokio::test(flavor = "multi_thread")]
async fn once_it_is_redacted_no_route_gives_a_version_at_any_point() {
    let fixture = Fixture::shipping(&[("a", "user = ada\n")]).await;
    let server = Server::of(&fixture).await;
    fixture.edit("a", SAVED).await;
    let (saved, chosen) = (fixture.seq(), json!({ "hashes": [Hash::of(SAVED.as_bytes())] }));
    let read = || server.get(&format!("{DOCS}/nodes/a?at={saved}"));
    assert_eq!(read().text(), SAVED);
    server.post("redact/a", chosen.clone()).refused(409, "in_use");
    fixture.edit("a", "user = ada\npassword = from the vault\n").await;
    server.post("redact/a", json!({ "hashes": [] })).refused(400, "invalid_input");
    assert_eq!(server.post("redact/a", chosen.clone()).json(200)["hashes"], chosen["hashes"]);

    read().refused(410, "freed");
    server.post("revert/a", json!({ "to": saved })).refused(410, "freed");
    for operation in server.operations().iter().filter(|it| it.method == "GET" && !it.is_stream()) {
        for query in ["".into(), format!("at={saved}"), format!("from={saved}"), format!("from=0&to={saved}")] {
            let answer = server.get(&format!("{}?{query}", operation.path("docs", "a")));
            assert!(answer.status < 500 && !answer.text().contains("hunter2"), "{}?{query}", operation.template);
        }
    }
    let event = server.docs("history?path=a&before=99&limit=1")["events"][0].take();
    assert_eq!([&event["kind"], &event["by"]], ["redacted", "ada"]);
    fixture.assert_verified().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_of_some_partitions_neither_erases_nor_names_another() {
    let fixture = Fixture::shipping(&[("a", "1")]).await;
    fixture.add("payroll", Fixture::scripted()).await.unwrap();
    let server = Server::of(&fixture).await;
    let bob = Holder::of(&fixture, Grant::new("bob", Role::Admin).partitions(["docs"])).await;
    let redact = |path: &str| server.bare("POST", &format!("{DOCS}/redact/{path}"), &[bob.header()], b"");
    for (path, text) in [("shared", SAVED), ("shared", "later"), ("own", "only here"), ("own", "later")] {
        fixture.edit(path, text).await;
    }
    let seq = fixture.seq();
    for text in [SAVED, "now it is a past version there"] {
        fixture.put("payroll", "salaries", text, ada()).await.unwrap();
        let refused = redact("shared");
        refused.refused(403, "forbidden");
        assert!(!refused.text().contains("payroll") && !refused.text().contains("salaries"));
    }
    assert_eq!(fixture.seq(), seq);
    assert_eq!(redact("own").json(200)["hashes"], json!([Hash::of(b"only here")]));
    assert_eq!(server.post("redact/shared", json!({})).json(200)["also_in"], json!(["payroll"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_in_another_partition_is_not_named_to_an_admin_of_some() {
    let mut fixture = Fixture::shipping(&[]).await;
    fixture.add("payroll", Folder::with(&[("salaries", "1")]).settings()).await.unwrap();
    fixture.while_stopped(|dir| std::fs::write(dir.join("packs/00000000.pack"), "").unwrap()).await;
    for text in [SAVED, "later"] {
        fixture.edit("a", text).await;
    }
    let (server, bob) = (Server::of(&fixture).await, Grant::new("bob", Role::Admin).partitions(["docs"]));
    let failed = server.bare("POST", &format!("{DOCS}/redact/a"), &[Holder::of(&fixture, bob).await.header()], b"");
    failed.refused(500, "damaged");
    assert!(!failed.text().contains("payroll") && server.post("redact/a", json!({})).text().contains("payroll"));
}
