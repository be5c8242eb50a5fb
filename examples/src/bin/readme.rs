//! The README's example. It keeps `./docs` in a store in the working folder.

use truemark::{Author, Settings, Supervisor};

#[tokio::main]
async fn main() -> truemark::Result<()> {
    let store = Supervisor::open(".truemark").await?;
    store.add("docs", Settings::new("./docs")).await?;
    store.put("docs", "notes.md", "Mine", Author::person("ada")).await?;
    println!("{:?}", store.sync("docs").await?.paths.preserved);
    store.shutdown().await;
    Ok(())
}
