//! `taskgate suggest`.

use super::terminal::print_json;
use super::traces::{self, ReplayArgs};
use crate::authoring::suggest::{Draft, suggest};

#[derive(clap::Args)]
#[command(
    after_help = "Each change is tried on the same traces before it is printed. The policy is never edited."
)]
pub(super) struct Args {
    #[command(flatten)]
    replay: ReplayArgs,
    /// Spare the calls that ran only because the gates were off, which nobody approved
    #[arg(long)]
    shadow: bool,
}

pub(super) fn run(Args { replay: args, shadow }: &Args) -> anyhow::Result<()> {
    let args = args.with_defaults()?;
    let draft = Draft::read(&args.policy)?;
    let tasks = traces::read_tasks(&args.traces, |_| true)?;
    let report = suggest(&tasks, &draft, *shadow, traces::replay_task)?;
    if args.json {
        return print_json(&report);
    }
    Ok(report.lines().iter().try_for_each(|line| outln!("{line}"))?)
}
