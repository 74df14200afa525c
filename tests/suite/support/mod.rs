//! What the tests share.

mod chat;
mod memory;
mod server;
pub mod wire;

use std::time::{Duration, Instant};

use rusqlite::Connection;

pub use chat::Chat;
pub use memory::memory_of;
pub use server::{Folder, Server};

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn database(folder: &Folder) -> Connection {
    let connection = Connection::open(folder.path("store.db")).unwrap();
    connection.busy_timeout(Duration::from_secs(120)).unwrap();
    connection
}
