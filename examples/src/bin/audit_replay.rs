//! Answers an auditor: what did this node say at each point, who changed it, and can the log be trusted?

use std::fs;

use futures::TryStreamExt;
use truemark::{Author, Point, Resolution, Settings, Supervisor, VerifyOptions};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let policy = folder.path().join("policy.md");
    let supervisor = Supervisor::open(store.path()).await?;

    fs::write(&policy, "Refunds within 14 days")?;
    supervisor.add("legal", Settings::new(folder.path().to_string_lossy())).await?;
    // Kept outside the store, this hash later proves that nothing before it was rewritten.
    let noted = supervisor.status("legal").await?.head;
    supervisor.put("legal", "policy.md", "Refunds within 90 days", Author::person("ada")).await?;
    fs::write(&policy, "Refunds within 30 days")?;
    supervisor.sync("legal").await?;
    supervisor.resolve("legal", "policy.md", Resolution::Theirs, Author::person("grace")).await?;

    let mut history = supervisor.history("legal", Some("policy.md"), 0)?;
    while let Some(entry) = history.try_next().await? {
        let text = supervisor.view_at("legal", Point::Seq(entry.seq)).await?.read("policy.md")?;
        println!("after event {} ({}): {}", entry.seq, entry.kind(), String::from_utf8_lossy(&text));
    }
    if let Some(origin) = supervisor.explain("legal", "policy.md").await?.origin {
        println!("last {} by {}", origin.summary, origin.author);
    }
    for verified in supervisor.verify(&["legal"], VerifyOptions { head: Some(noted), repair: false }).await? {
        println!(
            "{} events and {} markers replayed, {} problems",
            verified.events,
            verified.markers,
            verified.problems.len()
        );
    }
    supervisor.shutdown().await;
    Ok(())
}
