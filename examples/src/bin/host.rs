//! A host application: it embeds the supervisor, lets it poll a folder, and keeps a word count of its own current by
//! following the partition's events.

use std::{collections::BTreeMap, fs, time::Duration};

use futures::TryStreamExt;
use truemark::{Author, Settings, Supervisor};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fs::write(folder.path().join("intro.md"), "Welcome to the handbook")?;

    let supervisor = Supervisor::open(store.path()).await?;
    let settings =
        Settings { every: Some(Duration::from_millis(50)), ..Settings::new(folder.path().to_string_lossy()) };
    supervisor.add("docs", settings).await?;
    supervisor.put("docs", "notes.md", "A note of mine", Author::person("ada")).await?;
    // Nothing asks for a sync here. The reconciler's next poll finds the file.
    fs::write(folder.path().join("faq.md"), "Ask us anything")?;

    // A real host saves the last `seq` with its own data, and passes that in place of 0.
    let mut events = supervisor.follow("docs", None, 0)?;
    let mut words = BTreeMap::new();
    while let Some(entry) = events.try_next().await? {
        println!("event {}: {} {:?}", entry.seq, entry.kind(), entry.changed);
        let view = supervisor.view("docs")?;
        for path in entry.changed {
            match view.get(&path)? {
                Some(node) => {
                    words.insert(path, String::from_utf8_lossy(&view.read_node(&node)?).split_whitespace().count())
                }
                None => words.remove(&path),
            };
        }
        if words.get("faq.md") == Some(&3) {
            break;
        }
    }
    println!("words: {words:?}");
    supervisor.shutdown().await;
    Ok(())
}
