//! Commands for people, over the same engine as the RPC methods.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{self, Config};
use crate::rpc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The store. By default, one in your platform's data folder
    #[arg(long, global = true, env = "COMPACTD_DB", value_name = "PATH")]
    db: Option<PathBuf>,
    /// A JSON5 config file, or an openclaw.json
    #[arg(long, global = true, env = "COMPACTD_CONFIG", value_name = "PATH")]
    config: Option<PathBuf>,
    /// How much to log to stderr: off, error, warn, info or debug
    #[arg(long, global = true, env = "COMPACTD_LOG", value_name = "LEVEL", default_value = "warn")]
    log_level: LevelFilter,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Speak JSON-RPC on stdin and stdout
    Serve {
        /// Accepted, since editors pass it
        #[arg(long)]
        stdio: bool,
    },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // Libraries log whole requests at their finer levels, so only our own lines pass.
    let only_ours = Targets::new().with_target("compactd", cli.log_level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(only_ours)
        .init();
    run(cli).unwrap_or_else(|problem| {
        eprintln!("compactd: {problem}");
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode, String> {
    let config = Config::load(cli.config.as_deref())?;
    let store_path =
        cli.db.or_else(config::default_store_path).ok_or("there is no home folder for the store; pass --db")?;
    match cli.command {
        Command::Serve { .. } => rpc::serve(store_path, config).map_err(|error| error.to_string()),
    }
}
