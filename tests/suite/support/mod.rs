//! What the tests share.

mod chat;
mod server;
pub mod wire;

pub use chat::Chat;
pub use server::{Folder, Server};
