//! What the tests share.

mod server;

pub use server::{Folder, Server};
