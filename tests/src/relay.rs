use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Database;

/// The message in which a client asks for a commit.
const COMMIT: &[u8] = b"Q\0\0\0\x0bCOMMIT\0";

/// What happens to a commit on its way through a [`Relay`].
pub enum Mishap {
    /// The connection breaks before the server hears of it.
    LoseRequest,
    /// The server commits, and the client's connection breaks before it hears of that.
    LoseAnswer,
    /// It says so on the first channel, and is held up until the second closes.
    Delay(oneshot::Sender<()>, mpsc::Receiver<()>),
}

/// A way to a [`Database`] that can be broken.
pub struct Relay {
    /// The database, as it is reached through this.
    pub database: Database,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_cut: bool,
    clients: Vec<TcpStream>,
    mishap: Option<Mishap>,
}

impl Relay {
    /// One that passes everything on, for now.
    pub fn to(database: &Database) -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), database.server().to_owned());
        let url = database.url.replace(&server, &listener.local_addr().unwrap().to_string());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || listener.incoming().try_for_each(|client| connect(client?, &server, &shared)));
        Self { database: Database { url }, state }
    }

    /// Breaks every connection and refuses new ones, or stops refusing.
    pub fn cut(&self, is_cut: bool) {
        let mut state = self.state.lock();
        state.is_cut = is_cut;
        state.clients.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// Lets `mishap` befall the next commit.
    pub fn arrange(&self, mishap: Mishap) {
        self.state.lock().mishap = Some(mishap);
    }

    /// Whether what was arranged has happened.
    pub fn has_struck(&self) -> bool {
        self.state.lock().mishap.is_none()
    }
}

fn connect(client: TcpStream, server: &str, state: &Arc<Mutex<State>>) -> io::Result<()> {
    let mut locked = state.lock();
    if locked.is_cut {
        return Ok(());
    }
    let (server, state) = (TcpStream::connect(server)?, state.clone());
    [&client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    locked.clients.push(client.try_clone()?);
    let (mut answers, mut asker) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || (io::copy(&mut answers, &mut asker), asker.shutdown(Shutdown::Both)));
    thread::spawn(move || (forward(&client, &server, &state), server.shutdown(Shutdown::Write)));
    Ok(())
}

fn forward(mut client: &TcpStream, mut server: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let read @ 1.. = client.read(&mut buffer)? {
        let mishap = state.lock().mishap.take_if(|_| buffer[..read] == *COMMIT);
        match mishap {
            Some(Mishap::LoseRequest) => return client.shutdown(Shutdown::Both),
            Some(Mishap::LoseAnswer) => client.shutdown(Shutdown::Both)?,
            Some(Mishap::Delay(reached, go_on)) => drop((reached.send(()), go_on.recv())),
            None => {}
        }
        server.write_all(&buffer[..read])?;
    }
    Ok(())
}
