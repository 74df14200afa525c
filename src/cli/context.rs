//! `context list|detail|json|map`.

use std::io::Write;
use std::path::PathBuf;

use clap::Subcommand;

use super::app::{App, SessionArg};
use super::screen::{self, Outcome};

#[derive(Subcommand)]
#[command(after_help = "Examples:\n  compactd context detail run\n  compactd context map run --output map.svg")]
pub enum Command {
    /// The size of each section, and of each injected file
    List(SessionArg),
    /// The largest things in the prompt, and what to do about them
    Detail(SessionArg),
    /// All the figures behind `detail`, as JSON
    Json(SessionArg),
    /// A treemap of the prompt, as SVG
    Map {
        #[command(flatten)]
        session: SessionArg,
        /// Write it to this file, and not to stdout
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

impl Command {
    pub async fn run(self, app: &App) -> Outcome {
        match self {
            Command::List(session) => {
                let list = app.engine.context_list(session.params(app).await?).await?;
                app.answer(&list, &list.text)
            }
            Command::Detail(session) => {
                let detail = app.engine.context_detail(session.params(app).await?).await?;
                app.answer(&detail, &detail.text)
            }
            Command::Json(session) => screen::json(&app.engine.context_detail(session.params(app).await?).await?),
            Command::Map { session, output } => {
                let map = app.engine.context_map(session.params(app).await?).await?;
                match output {
                    Some(path) => Ok(writeln!(app.create_file(&path)?, "{}", map.svg)?),
                    None if app.json => screen::json(&map),
                    None => screen::line(&map.svg),
                }
            }
        }
    }
}
