//! Repairs a fleet that another importer left behind. Each partition has a marker that says `Succeeded`, over a file
//! that upstream deleted long ago. One pass of the reconciler prunes that file, and keeps what a person added.

use std::{fs, io::Cursor};

use serde_json::json;
use truemark::{Settings, Supervisor};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fs::write(folder.path().join("contact.cs"), "class Contact {}")?;
    // With background work on, each partition would be repaired as soon as it is adopted.
    let supervisor = Supervisor::builder(store.path()).background(false).open().await?;

    for (name, person) in [("crm", Some("ada")), ("edu", None)] {
        let mut lines = vec![
            json!({"type": "node", "path": "contact.cs", "content": "class Contact {}", "author": "system"}),
            json!({"type": "node", "path": "retired.cs", "content": "class Retired {}"}),
            json!({"type": "marker", "fingerprint": "5d41402abc4b2a76", "outcome": "Succeeded"}),
        ];
        lines.extend(
            person.map(|author| json!({"type": "node", "path": "notes.md", "content": "Call back", "author": author})),
        );
        let file: String = lines.iter().map(|line| format!("{line}\n")).collect();
        supervisor.add_without_sync(name, Settings::new(folder.path().to_string_lossy())).await?;
        supervisor.adopt(name, Cursor::new(file), &[]).await?;
        println!("{name}: {}", supervisor.status(name).await?.state);
    }

    for report in supervisor.reconcile().await? {
        let kept: Vec<_> = report.paths.preserved.iter().map(|preserved| &preserved.path).collect();
        println!("{}: pruned {:?}, preserved {kept:?}", report.partition, report.paths.pruned);
    }
    println!("a second pass runs {} re-imports", supervisor.reconcile().await?.len());
    supervisor.shutdown().await;
    Ok(())
}
