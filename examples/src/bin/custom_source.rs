//! A source of the host's own: rows of a table become nodes. It only lists; skipping, pruning and keeping people's
//! changes are the engine's work.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use truemark::{
    Kind, Settings, Supervisor,
    source::{Fetch, Listing, Source, SourceError},
};

/// Stands in for a database table of mail templates.
#[derive(Clone, Default)]
struct Templates(Arc<Mutex<BTreeMap<&'static str, &'static str>>>);

impl Source for Templates {
    fn fetch(&self, fetch: &Fetch<'_>) -> Result<Listing, SourceError> {
        // An error fails the run and changes nothing. An empty listing would mean that the table is empty.
        let rows = self.0.lock().map_err(|_| SourceError::unavailable("the table cannot be read"))?;
        let mut entries = Vec::new();
        for (name, body) in rows.iter() {
            entries.push((format!("{name}.txt"), fetch.take(Kind::File, body.as_bytes())?));
        }
        Ok(Listing::full(entries))
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, table) = (tempfile::tempdir()?, Templates::default());
    table.0.lock().expect("no thread panicked").extend([("welcome", "Hello"), ("goodbye", "Farewell")]);
    let supervisor = Supervisor::builder(store.path()).source("templates", table.clone()).open().await?;

    println!("written {:?}", supervisor.add("mail", Settings::new("host:templates")).await?.paths.written);
    println!("then {:?}", supervisor.sync("mail").await?.outcome);
    table.0.lock().expect("no thread panicked").remove("goodbye");
    println!("pruned {:?}", supervisor.sync("mail").await?.paths.pruned);
    supervisor.shutdown().await;
    Ok(())
}
