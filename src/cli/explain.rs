//! `taskgate explain`.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};

use super::terminal::print_json;
use super::traces::{self, ReplayInputs};
use crate::authoring::explain::{CallId, explain};
use crate::upstream::config::load_policy;

#[derive(clap::Args)]
#[command(
    override_usage = "taskgate explain [OPTIONS] [TRACES]... <CALL>",
    after_help = "To find a call, run `taskgate log show DIR`, which prints each call's task and number."
)]
pub(super) struct Args {
    /// Data folders or traces [default: the folder of `taskgate hook`], and last the id of a call (TASK-3) or of an
    /// approval (TASK-a3), or a task and a number (TASK#3)
    #[arg(required = true, value_name = "TRACES… CALL")]
    operands: Vec<PathBuf>,
    /// The policy to decide the call under [default for a hook's folder: that hook's policy]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (call, traces) = args.operands.split_last().context("name a call")?;
    let call = call.to_string_lossy();
    let call: CallId = call.parse().map_err(|why| anyhow!("`{call}` is not a call: {why}"))?;
    let args = ReplayInputs::new(traces, args.policy.clone(), args.json)?;
    let (policy, id) = (load_policy(&args.policy)?, &call.task);
    let explanation =
        match &traces::read_tasks(&args.traces, |task| task == taskgate_core::Family::root_id(id))?[..] {
            [task] => explain(task, &call, &policy, &args.policy, traces::replay_task)?,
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
