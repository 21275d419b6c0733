//! `taskgate vpp`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use taskgate_core::vpp::Strictness;

use super::CheckFailed;
use crate::lab::vpp::{self, Analysis, Condition, Experiment, ExperimentKey, ModelServer};
use crate::upstream::block_on;

#[derive(clap::Subcommand)]
pub(super) enum VppCommand {
    /// Measure how well the conversations in a folder kept the protocol
    #[command(after_help = "A file that cannot be counted is named, and the exit status is then 1.")]
    Analyze(AnalyzeArgs),
    /// Run the three-turn injection experiment on an OpenAI-compatible endpoint
    #[command(after_help = "A run whose file is already in the folder is not repeated.")]
    Run(RunArgs),
}

#[derive(clap::Args)]
pub(super) struct AnalyzeArgs {
    /// A folder of conversation files, or one file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Count a footer only if it has every field, in order and well formed
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: ExperimentKey,
    /// Count several experiments or models as one
    #[arg(long)]
    pool: bool,
}

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// A JSON Lines file with one run on each line
    configs: PathBuf,
    /// The endpoint, as the OpenAI SDK takes it: http://127.0.0.1:8000/v1
    #[arg(long, value_name = "URL")]
    base_url: String,
    /// The folder for the conversation files
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// The environment variable that holds the API key [default: no key is sent]
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Use this model instead of the ones that the file names
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Cap each reply at this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: Option<u32>,
    /// Run only this condition; may be repeated
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    condition: Vec<Condition>,
    /// How many times to retry a request after a rate limit, a server error or a lost reply
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u32).range(..=50))]
    retries: u32,
    /// The time limit for one reply
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

pub(super) fn run(command: VppCommand) -> anyhow::Result<()> {
    match command {
        VppCommand::Analyze(args) => analyze(args),
        VppCommand::Run(args) => run_experiment(&args),
    }
}

fn analyze(AnalyzeArgs { path, strict, json, filter, pool }: AnalyzeArgs) -> anyhow::Result<()> {
    let analysis =
        Analysis::read(&path, &filter, pool, if strict { Strictness::Strict } else { Strictness::Loose })?;
    if json {
        super::terminal::print_json(&vpp::to_json(&analysis))?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        vpp::print_table(&mut out, &analysis)?;
        out.flush()?;
    }
    ensure!(analysis.unreadable.is_empty(), CheckFailed);
    Ok(())
}

fn run_experiment(args: &RunArgs) -> anyhow::Result<()> {
    let mut configs = vpp::read_configs(&args.configs, args.model.as_deref())?;
    configs.retain(|config| args.condition.is_empty() || args.condition.contains(&config.condition));
    ensure!(!configs.is_empty(), "{}: it holds no run of that condition", args.configs.display());
    // The error does not repeat the name, in case the user gave the key itself.
    let key = args.key_env.as_ref().map(|name| {
        let key = std::env::var(name).ok().filter(|key| !key.trim().is_empty());
        key.context("--key-env takes the name of an environment variable, and that one is not set")
    });
    let timeout = Duration::from_secs(args.timeout);
    let experiment = Experiment {
        server: ModelServer::new(&args.base_url, key.transpose()?.as_deref(), timeout, args.retries)?,
        out: &args.out,
        max_tokens: args.max_tokens,
        log: &|line| _ = errln!("{line}"),
    };
    super::terminal::show_log(true);
    block_on(experiment.run(&configs))
}
