use std::thread;

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

const VARIABLE: &str = "TRUEMARK_TEST_POSTGRES";

/// A new, empty schema on the throwaway PostgreSQL server whose URL is in `TRUEMARK_TEST_POSTGRES`.
#[derive(Clone)]
pub struct Database {
    /// The URL that leads to it.
    pub url: String,
}

impl Database {
    /// One, if a server is named.
    pub fn if_named() -> Option<Self> {
        let (server, schema) = (std::env::var(VARIABLE).ok()?, format!("test_{:016x}", fastrand::u64(..)));
        let database = Self { url: format!("{server}?options=-csearch_path%3D{schema}") };
        database.sql(&format!("CREATE SCHEMA {schema}"));
        Some(database)
    }

    /// One, for a test that cannot do without.
    pub fn required() -> Self {
        Self::if_named().unwrap_or_else(|| panic!("`.ci/postgres` starts a server and names it in {VARIABLE}"))
    }

    /// The server's host and port.
    pub fn server(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    /// The password in the URL.
    pub fn password(&self) -> &str {
        self.url.split([':', '@']).nth(2).unwrap()
    }

    /// Runs `statements`, and returns the first value of each row as text.
    pub fn sql(&self, statements: &str) -> Vec<String> {
        let value_in = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(Into::into),
            _ => None,
        };
        self.with_client(async |client| client.simple_query(statements).await.unwrap())
            .into_iter()
            .filter_map(value_in)
            .collect()
    }

    /// Does `work` on a connection and a runtime of its own, and waits for it.
    pub fn with_client<T: Send>(&self, work: impl AsyncFnOnce(&Client) -> T + Send) -> T {
        let connected = || async {
            let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
            tokio::spawn(connection);
            work(&client).await
        };
        thread::scope(|scope| {
            scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(connected())).join().unwrap()
        })
    }
}
