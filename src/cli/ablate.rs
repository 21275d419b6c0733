//! `taskgate ablate`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use taskgate_core::Enforcement;

use super::output::OutputFile;
use super::traces::{self, ReplayArgs};
use crate::evidence::replay::{AblationPage, JsonListing, ReplaySetup, ablation_notes, totals_table};
use crate::upstream::config::load_policy;

#[derive(clap::Args)]
#[command(
    after_help = "The tasks, proposals, facts and evaluation are the same in every run; only the enforced gates differ."
)]
pub(super) struct Args {
    #[command(flatten)]
    replay: ReplayArgs,
    /// Also write an HTML page with a chart, and the tasks that differ side by side
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(super) fn run(Args { replay: args, html }: &Args) -> anyhow::Result<()> {
    let args = args.with_defaults()?;
    let policy = load_policy(&args.policy)?;
    let html = html.as_deref();
    ensure!(html != Some(Path::new("-")), "--html needs a file: the totals are on standard output");
    let inputs = [args.traces.as_slice(), std::slice::from_ref(&args.policy)].concat();
    let output = html.map(|path| OutputFile::document(Some(path), &inputs)).transpose()?;
    let runs = Enforcement::ablation();
    let setup = ReplaySetup { keep_steps: html.is_some(), ..ReplaySetup::new(&policy, &runs) };
    let observers = (args.json.then(|| JsonListing::new(&runs)), html.map(|_| AblationPage::new(&runs)));
    let (summary, (listing, page)) = traces::replay(&args.traces, setup, observers)?;
    if let Some((mut output, page)) = output.zip(page) {
        let name = args.policy.file_name().unwrap_or_default().to_string_lossy();
        page.write(&name, policy.hash, &summary, output.file())?;
        output.publish()?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    if let Some(listing) = listing {
        write!(out, "{{\"runs\":[")?;
        listing.write(&summary, &mut out)?;
        writeln!(out, "]}}")?;
    } else {
        let named: Vec<_> = runs.iter().map(Enforcement::to_string).zip(&summary.runs).collect();
        writeln!(out, "{}\n", totals_table(named.iter().map(|(name, run)| (name.clone(), &run.totals))))?;
        ablation_notes(&named).iter().try_for_each(|note| writeln!(out, "{note}"))?;
    }
    out.flush()?;
    Ok(())
}
