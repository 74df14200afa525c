//! The Redis or Valkey server at which replicas share decisions, each under the hash of the messages that it is about.

use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, cmd};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::config::providers::Secret;

const PATIENCE: Duration = Duration::from_secs(1);
/// After a failure the server is left alone for this long, so that only one request waits for it in vain.
const PAUSE: Duration = Duration::from_secs(5);
const KEYS_PER_COMMAND: usize = 256;
/// Takes or renews a claim, unless it is another owner's.
const CLAIM: &str = "local owner = redis.call('GET', KEYS[1])
    if owner and owner ~= ARGV[1] then return 0 end
    redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
    return 1";
const RELEASE: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

/// Why the server could not be used. It never holds the URL, which may have a password.
#[derive(Debug, Clone, thiserror::Error)]
#[error("The server in `store.shared` cannot be used: {0}.")]
pub struct Unreachable(String);

#[derive(Debug, Clone, Copy)]
pub enum Entry {
    Summary,
    View,
}

impl Entry {
    fn key(self, hash: u128) -> String {
        match self {
            Entry::Summary => format!("compactd:1:summary:{hash:x}"),
            Entry::View => format!("compactd:1:view:{hash:x}"),
        }
    }
}

pub struct SharedStore {
    url: Secret,
    link: Mutex<Link>,
}

enum Link {
    Closed,
    Open(MultiplexedConnection),
    Failed(Instant, Unreachable),
}

impl SharedStore {
    /// Connects at first use.
    pub fn new(url: Secret) -> SharedStore {
        SharedStore { url, link: Mutex::new(Link::Closed) }
    }

    /// The entry under the last of `hashes` that has one. An entry that this version cannot read counts as none.
    pub async fn newest<T: DeserializeOwned>(&self, entry: Entry, hashes: &[u128]) -> Result<Option<T>, Unreachable> {
        for chunk in hashes.rchunks(KEYS_PER_COMMAND) {
            let keys: Vec<String> = chunk.iter().map(|&hash| entry.key(hash)).collect();
            let values: Vec<Option<Vec<u8>>> = self.run(cmd("MGET").arg(keys)).await?;
            if let Some(found) = values.iter().flatten().rev().find_map(|json| serde_json::from_slice(json).ok()) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub async fn publish(
        &self,
        entry: Entry,
        hash: u128,
        value: &impl Serialize,
        life: Option<Duration>,
    ) -> Result<(), Unreachable> {
        let json = serde_json::to_vec(value).expect("our own types serialise");
        self.run(cmd("SET").arg(entry.key(hash)).arg(json).arg(life.map(|life| ("PX", life.as_millis() as u64)))).await
    }

    /// Deletes every entry under these hashes.
    pub async fn delete(&self, hashes: &[u128]) -> Result<(), Unreachable> {
        for chunk in hashes.chunks(KEYS_PER_COMMAND) {
            let keys: Vec<String> =
                chunk.iter().flat_map(|&hash| [Entry::Summary.key(hash), Entry::View.key(hash)]).collect();
            self.run::<()>(cmd("DEL").arg(keys)).await?;
        }
        Ok(())
    }

    /// Takes or renews the claim on a summary, unless another owner's still holds.
    pub async fn claim(&self, hash: u128, owner: &str, life: Duration) -> Result<bool, Unreachable> {
        self.run(cmd("EVAL").arg(CLAIM).arg(1).arg(claim_key(hash)).arg(owner).arg(life.as_millis() as u64)).await
    }

    pub async fn release(&self, hash: u128, owner: &str) -> Result<(), Unreachable> {
        self.run(cmd("EVAL").arg(RELEASE).arg(1).arg(claim_key(hash)).arg(owner)).await
    }

    async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Unreachable> {
        let mut outcome = command.query_async(&mut self.connection().await?).await;
        // Servers and load balancers close idle connections, so the first failure only calls for a new one.
        if outcome.as_ref().is_err_and(|error| error.is_connection_dropped() && !error.is_timeout()) {
            *self.link.lock().await = Link::Closed;
            outcome = command.query_async(&mut self.connection().await?).await;
        }
        match outcome {
            Ok(value) => Ok(value),
            Err(error) => Err(self.link.lock().await.fail(error.to_string())),
        }
    }

    async fn connection(&self) -> Result<MultiplexedConnection, Unreachable> {
        let mut link = self.link.lock().await;
        match &*link {
            Link::Open(connection) => return Ok(connection.clone()),
            Link::Failed(when, why) if when.elapsed() < PAUSE => return Err(why.clone()),
            _ => {}
        }
        let connection = self.connect().await.map_err(|problem| link.fail(problem))?;
        *link = Link::Open(connection.clone());
        Ok(connection)
    }

    async fn connect(&self) -> Result<MultiplexedConnection, String> {
        let client = Client::open(self.url.reveal()?).map_err(|_| "it is not a redis:// or rediss:// URL")?;
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
        client.get_multiplexed_async_connection_with_config(&config).await.map_err(|error| error.to_string())
    }
}

impl Link {
    fn fail(&mut self, problem: String) -> Unreachable {
        let why = Unreachable(problem);
        *self = Link::Failed(Instant::now(), why.clone());
        why
    }
}

fn claim_key(hash: u128) -> String {
    format!("compactd:1:claim:{hash:x}")
}
