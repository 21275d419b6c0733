//! `taskgate explain`.

use std::path::PathBuf;

use anyhow::bail;

use super::terminal::print_json;
use super::traces;
use crate::authoring::explain::{CallId, explain};
use crate::upstream::config::load_policy;

#[derive(clap::Args)]
#[command(
    after_help = "To find a call, run `taskgate log show DIR`, which prints each call's task and number."
)]
pub(super) struct Args {
    /// Data folders, or traces from `log export` or `import`
    #[arg(required = true, value_name = "TRACES")]
    traces: Vec<PathBuf>,
    /// The id of a call (TASK-3) or of an approval (TASK-a3), or a task and a number (TASK#3)
    #[arg(value_name = "CALL")]
    call: CallId,
    /// The policy to decide the call under
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (policy, id) = (load_policy(&args.policy)?, &args.call.task);
    let explanation =
        match &traces::read_tasks(&args.traces, |task| task == taskgate_core::Family::root_id(id))?[..] {
            [task] => explain(task, &args.call, &policy, &args.policy, traces::replay_task)?,
            [] => bail!(
                "these traces do not hold the opening of a task `{id}`; `taskgate log show` lists their calls"
            ),
            _ => bail!("these traces hold more than one task `{id}`; name only one of the traces"),
        };
    if args.json {
        return print_json(&explanation);
    }
    Ok(explanation.lines().iter().try_for_each(|line| outln!("{line}"))?)
}
