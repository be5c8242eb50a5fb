//! The three hooks: a validator keeps broken JSON out, a veto keeps a type that is still in use, and a report of
//! drift earns one reconciling run.

use std::fs;

use truemark::{Settings, Supervisor};

const TYPES_IN_USE: [&str; 1] = ["invoice.json"];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
    for name in ["contact.json", "invoice.json", "quote.json"] {
        fs::write(folder.path().join(name), "{}")?;
    }
    let supervisor = Supervisor::builder(store.path())
        .background(false)
        // Raise the version when the check changes, and what it refused is offered again.
        .validator("1", |node| {
            serde_json::from_slice::<serde_json::Value>(node.bytes).map(drop).map_err(|_| "it is not JSON".into())
        })
        .prune_veto(|_partition, path| TYPES_IN_USE.contains(&path.as_str()).then(|| "it still has instances".into()))
        .open()
        .await?;
    supervisor.add("types", Settings::new(folder.path().to_string_lossy())).await?;

    fs::write(folder.path().join("contact.json"), "{ broken")?;
    fs::remove_file(folder.path().join("invoice.json"))?;
    fs::remove_file(folder.path().join("quote.json"))?;
    let report = supervisor.sync("types").await?;
    println!("pruned {:?}", report.paths.pruned);
    for failed in &report.paths.failed {
        println!("refused {}: {}", failed.path, failed.reason);
    }
    for kept in &report.paths.preserved {
        println!("kept {}: {}", kept.path, kept.detail.as_deref().unwrap_or_default());
    }

    // A folder has no revisions, so its fingerprint stands for one.
    let revision = report.fingerprint.map(|fingerprint| fingerprint.to_string()).unwrap_or_default();
    for _ in 0..2 {
        supervisor.report_drift("types", &revision).await?;
        println!("drift earned {} runs", supervisor.reconcile().await?.len());
    }
    supervisor.shutdown().await;
    Ok(())
}
