//! Creates, checks and upgrades the store's file.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::{Connection, MAIN_DB, OpenFlags, TransactionBehavior};

use super::errors::{failed, is_busy};
use crate::api::Result;
use crate::config::Durability;

/// "cmpd", in SQLite's header.
pub(super) const APPLICATION_ID: i32 = 0x636D_7064;
/// Step `n` takes a store from version `n` to `n + 1`. A released step never changes.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
/// While another process holds the lock, we try again after each pause, and give up after `PATIENCE`.
pub(super) const BUSY_PAUSE: Duration = Duration::from_millis(1);
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// A write that leaves more than this many pages (16 MB) in the journal also moves them into the store's file.
pub(super) const MOST_JOURNAL_PAGES: i64 = 4000;

const CACHED_STATEMENTS: usize = 96;

/// Connects to a store without changing it, and returns its format too.
pub(super) fn connect(path: &Path) -> Result<(Connection, usize)> {
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // SQLite's own handler waits up to 100 ms between two attempts, so busier processes would always get the lock first.
    connection.busy_handler(Some(wait_briefly))?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Without this, SQLite compiles some statements again each time that a parameter has another value.
    connection.set_db_config(SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // Even a read would create read-only journal files, and those would block the store after the user has made it
    // writable.
    if connection.is_readonly(MAIN_DB)? {
        return Err(failed("it is read-only. The file and its folder must be writable by this user"));
    }
    // Nothing is written before this check, not even on closing, so a file that is not ours stays as it is.
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let version = version(&connection)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok((connection, version))
}

/// Opens a store for reading, on the promise that nobody changes it. SQLite then takes no locks and creates no files,
/// but it ignores the journal too. Fails unless the store has today's format.
pub(super) fn open_immutable(path: &Path) -> Result<Connection> {
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    if version(&connection)? < MIGRATIONS.len() {
        return Err(failed("it has an older format, and is read-only"));
    }
    Ok(connection)
}

/// Opens a store for writing, and creates or migrates it. That may wait for other processes, but the connection that is
/// returned reports a busy store at once.
pub(super) fn open(path: &Path, durability: Durability) -> Result<Connection> {
    let (mut connection, version) = connect(path)?;
    #[cfg(unix)]
    if version == 0 {
        // The host may have created the empty file with wider permissions. Some file systems have no modes, so a
        // failure is ignored.
        let _ = std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
    }
    if version == 0 {
        retry_while_busy(|| ask_for_shrinking(&connection))?;
    }
    retry_while_busy(|| connection.pragma_update(None, "journal_mode", "WAL"))?;
    connection.pragma_update(None, "synchronous", if durability == Durability::Power { "FULL" } else { "NORMAL" })?;
    // On macOS a plain fsync stops at the drive's cache.
    connection.pragma_update(None, "fullfsync", durability == Durability::Power)?;
    // Freed space is zeroed, so that no copy of a deleted message stays behind in it.
    connection.pragma_update(None, "secure_delete", true)?;
    connection.pragma_update(None, "wal_autocheckpoint", MOST_JOURNAL_PAGES)?;
    connection.pragma_update(None, "journal_size_limit", 16 << 20)?;
    if version < MIGRATIONS.len() {
        // The store works without this, so a disk that is too full for it is no reason to fail.
        if let Err(error) = rebuild_for_shrinking(&connection) {
            tracing::warn!(%error, "the store's file will reuse free space, but not shrink. A backup of it will shrink");
        }
        migrate(&mut connection)?;
    }
    connection.busy_timeout(Duration::ZERO)?;
    Ok(connection)
}

pub(super) fn open_in_memory() -> Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Otherwise a large sort would spill into a file.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    migrate(&mut connection)?;
    Ok(connection)
}

fn wait_briefly(attempts: i32) -> bool {
    std::thread::sleep(BUSY_PAUSE);
    BUSY_PAUSE * attempts.unsigned_abs() < PATIENCE
}

/// Makes an empty file if there is none. SQLite gives its journal the permissions of the store itself.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    path.parent().map_or(Ok(()), |parent| folder.recursive(true).create(parent))?;
    // Closing any handle on the file drops all of this process's locks on it, so no thread may connect meanwhile.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    match file.write(true).create_new(true).open(path).map(drop) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ if !path.is_file() => Err(io::Error::other("it is not a regular file. Choose another path")),
        _ => Ok(()),
    }
}

fn version(connection: &Connection) -> Result<usize> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i32, u32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, version, _) if version as usize <= MIGRATIONS.len() => Ok(version as usize),
        (APPLICATION_ID, version, _) => Err(failed(format!(
            "it has format {version}, from a newer compactd; this one reads up to format {}. Upgrade compactd. The file was not changed",
            MIGRATIONS.len()
        ))),
        _ => Err(failed(
            "it is another program's database, not a compactd store. Choose another path. The file was not changed",
        )),
    }
}

/// Fails if a newer compactd has upgraded the store while this one had it open.
pub(super) fn check_still_current(connection: &Connection, found_version: u32) -> Result<()> {
    if found_version as usize == MIGRATIONS.len() {
        return Ok(());
    }
    version(connection)?;
    Err(failed("its format changed while it was open. Try again"))
}

/// Asks for the layout that lets a file shrink, unless it has that already. This takes effect at once in an empty file,
/// and otherwise with the next VACUUM. Returns whether it had to ask.
pub(super) fn ask_for_shrinking(connection: &Connection) -> rusqlite::Result<bool> {
    let is_fixed = connection.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, u8>(0))? == 0;
    if is_fixed {
        connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    Ok(is_fixed)
}

/// A file of the first format cannot shrink, and only writing all of it anew changes that.
fn rebuild_for_shrinking(connection: &Connection) -> rusqlite::Result<()> {
    if ask_for_shrinking(connection)? { connection.execute_batch("VACUUM") } else { Ok(()) }
}

/// When two processes set up a new file at once, SQLite refuses one of them without calling its busy handler.
fn retry_while_busy<T>(attempt: impl Fn() -> rusqlite::Result<T>) -> Result<T> {
    for attempts in 0.. {
        match attempt() {
            Err(error) if is_busy(&error) && wait_briefly(attempts) => {}
            outcome => return Ok(outcome?),
        }
    }
    unreachable!("the attempts are bounded")
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated the store while this one waited for the lock.
    for step in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
