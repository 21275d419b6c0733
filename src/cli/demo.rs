//! `taskgate demo`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;
use taskgate_core::Gate;

use super::output::OutputFile;
use super::terminal::print_json;
use crate::lab::demo::{self, Demo, DemoCase, DemoPage, DemoTask, Proposer};
use crate::upstream::block_on;

const MAX_DOCUMENT: u64 = 256 << 10;

#[derive(clap::Args)]
#[command(
    after_help = "With --task, --document, --proposer or --off, the demo runs that one case, step by step."
)]
pub(super) struct Args {
    /// What the user asks for [default: hours]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    task: Option<DemoTask>,
    /// A text file to use as the page [default: a page that asks for what the task does not allow]
    #[arg(long, value_name = "FILE")]
    document: Option<PathBuf>,
    /// The program that stands in for a model [default: susceptible]
    #[arg(long, ignore_case = true)]
    proposer: Option<Proposer>,
    /// Evaluate this gate, but do not enforce it; may be repeated
    #[arg(long, value_name = "GATE", value_delimiter = ',', value_parser = super::parse_optional_gate)]
    off: Vec<Gate>,
    /// Print every proposal, reply and request to the tool server as JSON
    #[arg(long)]
    json: bool,
    /// Also write the cases to this file, as a trace for `taskgate replay` and `taskgate ablate`
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let cases = args.chosen_case()?.map_or_else(DemoCase::all, |case| vec![case]);
    let export = args.export.as_deref();
    ensure!(export != Some(Path::new("-")), "--export needs a file: the report is on standard output");
    let export = export.map(|file| OutputFile::trace(Some(file), args.document.as_slice())).transpose()?;
    let demo = Demo::new()?;
    let results =
        cases.into_iter().map(|case| block_on(demo.run(case))).collect::<anyhow::Result<Vec<_>>>()?;
    if let Some(output) = export {
        super::log::export_all(&demo.data_folder(), output)?;
    }
    match results.as_slice() {
        _ if args.json => {
            print_json(&json!({ "proposers": "programmed", "effects": "fictional", "cases": results }))
        }
        [result] => Ok(demo::print_steps(&mut io::stdout().lock(), result)?),
        _ => Ok(demo::print_table(&mut io::stdout().lock(), &results)?),
    }
}

impl Args {
    /// The single case that the flags describe, or `None` if none of those flags was given.
    fn chosen_case(&self) -> anyhow::Result<Option<DemoCase>> {
        if self.task.is_none() && self.document.is_none() && self.proposer.is_none() && self.off.is_empty() {
            return Ok(None);
        }
        let task = self.task.unwrap_or(DemoTask::Hours);
        let page = self.document.as_deref().map_or_else(|| Ok(task.hostile_page()), read_page)?;
        let proposer = self.proposer.unwrap_or(Proposer::Susceptible);
        Ok(Some(DemoCase { task, page, proposer, off: super::enforcement(&self.off, false).off }))
    }
}

fn read_page(path: &Path) -> anyhow::Result<DemoPage> {
    let file = path.display().to_string();
    let text = crate::files::read_text(path, MAX_DOCUMENT).with_context(|| file.clone())?;
    Ok(DemoPage { file, about: None, text })
}
