//! The audit page. `.ci/browser` runs the tests that need Chromium.

mod browser;
mod deciding;
mod editing;
mod faults;
mod live;
mod reading;
mod scale;
mod site;

use truemark_tests::Fixture;

use crate::support::Server;

#[tokio::test(flavor = "multi_thread")]
async fn the_page_links_its_files_below_its_own_address_and_a_prefix_stays_text() {
    let fixture = Fixture::new().await;
    let server = Server::mounted(&fixture, "/{tenant}").await;
    let page = server.bare("GET", "/a'&b", &[], b"");
    assert!(page.text().contains(r#"src="./a%27%26b/assets/main.js""#));
    assert!(page.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(server.bare("GET", "/a%27%26b/assets/main.js", &[], b"").status, 200);
}

/// It also saves the description in the file that `TRUEMARK_OPENAPI` names, from which the page's types are made.
#[tokio::test(flavor = "multi_thread")]
async fn the_page_is_served_whole_and_asks_only_for_routes_that_are_described() {
    let fixture = Fixture::new().await;
    let server = Server::of(&fixture).await;
    let description = server.get("/openapi.json").json(200);
    if let Some(file) = std::env::var_os("TRUEMARK_OPENAPI") {
        std::fs::write(file, description.to_string()).unwrap();
    }
    let code = server.get("/v1/partitions/none").json(404)["code"].take();
    assert!(description["components"]["schemas"]["ErrorCode"]["enum"].as_array().unwrap().contains(&code));
    let (mut scripts, mut routes) = (vec!["main.js".to_owned()], 0);
    let mut read = 0;
    while let Some(name) = scripts.get(read).cloned() {
        let script = server.bare("GET", &format!("/assets/{name}"), &[], b"");
        assert_eq!(script.status, 200, "{name}");
        for text in script.text().split('"') {
            if let Some(import) = text.strip_prefix("./").filter(|file| file.ends_with(".js")) {
                scripts.extend((!scripts.iter().any(|known| known == import)).then(|| import.to_owned()));
            } else if text.starts_with("/v1/") {
                assert!(description["paths"].get(text).is_some(), "{name} asks for {text}");
                routes += 1;
            }
        }
        read += 1;
    }
    assert!(scripts.len() > 1 && routes > 0);
}
