//! `taskgate replay`.

use std::io::{self, BufWriter, Write};

use taskgate_core::Gate;

use super::CheckFailed;
use super::traces::{self, ReplayArgs};
use crate::evidence::replay::{JsonListing, ReplaySetup, TextListing};
use crate::upstream::config::load_policy;

#[derive(clap::Args)]
#[command(
    after_help = "No tool and no fact source is contacted, and the policy's variables need not be set."
)]
pub(super) struct Args {
    #[command(flatten)]
    replay: ReplayArgs,
    /// Evaluate this gate, but do not enforce it; may be repeated
    #[arg(long, value_name = "GATE", value_delimiter = ',', value_parser = super::parse_optional_gate)]
    off: Vec<Gate>,
    /// Decide as `serve --shadow` does
    #[arg(long)]
    shadow: bool,
    /// Exit with status 1 if any call changes its outcome, as a check in CI
    #[arg(long)]
    fail_on_change: bool,
}

pub(super) fn run(Args { replay: args, off, shadow, fail_on_change }: &Args) -> anyhow::Result<()> {
    let args = args.with_defaults()?;
    let policy = load_policy(&args.policy)?;
    let runs = [super::enforcement(off, *shadow)];
    let setup = ReplaySetup::new(&policy, &runs);
    let mut out = BufWriter::new(io::stdout().lock());
    let summary = if args.json {
        let (summary, listing) = traces::replay(&args.traces, setup, JsonListing::new(&runs))?;
        listing.write(&summary, &mut out)?;
        writeln!(out)?;
        summary
    } else {
        let (summary, listing) = traces::replay(&args.traces, setup, TextListing::default())?;
        listing.write(&summary, &mut out)?;
        summary
    };
    out.flush()?;
    anyhow::ensure!(!fail_on_change || summary.runs.iter().all(|run| run.totals.changed == 0), CheckFailed);
    Ok(())
}
