//! Commands for people, over the same engine as the RPC methods.

mod app;
mod config;
mod context;
mod delete;
mod history;
mod hook;
mod log;
mod maintenance;
mod replay;
mod room;
mod screen;
mod sessions;
mod transfer;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Config;
use crate::store::{Needs, Store};
use crate::{mcp, rpc};
use app::{App, block_on};
use screen::{Outcome, Stop};

const EXAMPLES: &str = "\
Examples:
  compactd replay run.jsonl --window 16000   See what compactd would have done
  compactd import run.jsonl --session run    Store an agent's transcript
  compactd context detail run                See what fills its window
  compactd reset run                         Get a note to continue from";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Options {
    /// The store, or :memory: to keep nothing on disk. By default, one in your platform's data folder
    #[arg(long, global = true, env = "COMPACTD_DB", value_name = "PATH")]
    db: Option<PathBuf>,
    /// A JSON5 config file, or an openclaw.json
    #[arg(long, global = true, env = "COMPACTD_CONFIG", value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    json: bool,
    /// How much to log to stderr: off, error, warn, info or debug
    #[arg(long, global = true, env = "COMPACTD_LOG", value_name = "LEVEL", default_value = "warn")]
    log_level: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Speak JSON-RPC on stdin and stdout
    Serve {
        /// Has no effect. It is accepted because editors pass it
        #[arg(long)]
        stdio: bool,
    },
    /// Give an agent the recall tools and the context report, as an MCP server on stdin and stdout
    #[command(after_help = "Examples:\n  claude mcp add compactd -- compactd mcp\n  compactd mcp --session run")]
    Mcp {
        /// The whole id of the session to serve. By default the one that Claude Code or Codex names
        #[arg(long, value_name = "ID")]
        session: Option<String>,
    },
    Hook(hook::Hook),
    Replay(replay::Replay),
    #[command(flatten)]
    OnStore(StoreCommand),
    /// Find, read and check the configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  compactd completions fish > ~/.config/fish/completions/compactd.fish")]
    Completions {
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
enum StoreCommand {
    Import(transfer::Import),
    Sessions(sessions::List),
    Status(sessions::Status),
    /// Show what fills a session's window
    #[command(subcommand)]
    Context(context::Command),
    Compact(room::Compact),
    Prune(room::Prune),
    #[command(visible_alias = "new")]
    Reset(room::Reset),
    Search(history::Search),
    Show(history::Show),
    Log(log::Log),
    Export(transfer::Export),
    Delete(delete::Delete),
    Backup(maintenance::Backup),
    Check(maintenance::Check),
}

pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    // Libraries log whole requests at their finer levels, which would leak users' text, so only our own lines pass.
    let only_ours = Targets::new().with_target("compactd", options.log_level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(|| crate::rpc::LossyStderr))
        .with(only_ours)
        .init();
    run(command, &options).unwrap_or_else(Stop::report)
}

fn run(command: Command, options: &Options) -> Outcome<ExitCode> {
    match command {
        Command::Serve { .. } => return Ok(rpc::serve(options.store_path()?, options.load_config()?)?),
        Command::Mcp { session } => {
            block_on(async { Ok(mcp::serve(options.store_path()?, options.load_config()?, session).await?) })
        }
        Command::Hook(command) => command.run(options),
        Command::OnStore(command) => {
            let (path, config) = (options.store_path()?, options.load_config()?);
            let store = match command.only_looks_at() {
                Some(needs) => Store::for_looking(path, config.store.durability, needs)?,
                None => Store::new(path, config.store.durability),
            };
            let app = App::with_store(store, config, options.json);
            block_on(async {
                let outcome = command.run(&app).await;
                app.engine.stop().await;
                outcome
            })
        }
        Command::Replay(command) => block_on(command.run(options.load_config()?, options.json)),
        Command::Config(command) => command.run(options.config.as_deref(), options.json),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "compactd", &mut script);
            screen::line(String::from_utf8_lossy(&script).trim_end())
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

impl StoreCommand {
    /// What the command reads, if it changes no session and so works on a read-only store.
    fn only_looks_at(&self) -> Option<Needs> {
        use StoreCommand::{Check, Context, Export, Log, Search, Sessions, Show, Status};
        match self {
            Sessions(_) | Status(_) | Context(_) | Show(_) | Log(_) | Export(_) | Check(_) => Some(Needs::Log),
            Search(_) => Some(Needs::SearchIndex),
            _ => None,
        }
    }

    async fn run(self, app: &App) -> Outcome {
        match self {
            StoreCommand::Sessions(command) => command.run(app).await,
            StoreCommand::Status(command) => command.run(app).await,
            StoreCommand::Context(command) => command.run(app).await,
            StoreCommand::Compact(command) => command.run(app).await,
            StoreCommand::Prune(command) => command.run(app).await,
            StoreCommand::Reset(command) => command.run(app).await,
            StoreCommand::Search(command) => command.run(app).await,
            StoreCommand::Show(command) => command.run(app).await,
            StoreCommand::Log(command) => command.run(app).await,
            StoreCommand::Import(command) => command.run(app).await,
            StoreCommand::Export(command) => command.run(app).await,
            StoreCommand::Delete(command) => command.run(app).await,
            StoreCommand::Backup(command) => command.run(app).await,
            StoreCommand::Check(command) => command.run(app).await,
        }
    }
}

impl Options {
    fn load_config(&self) -> Outcome<Config> {
        Ok(Config::load(self.config.as_deref())?)
    }

    fn store_path(&self) -> Outcome<PathBuf> {
        let path = self.db.clone().or_else(crate::config::default_store_path);
        path.ok_or_else(|| Stop::failed("There is no home folder for the store. Pass --db."))
    }
}
