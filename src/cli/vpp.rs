//! `taskgate vpp`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use taskgate_core::text::visible;
use taskgate_core::vpp::Reading;

use super::Exit;
use crate::lab::vpp::{self, Analysis, Condition, Experiment, Provider, Selection};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Measure how well the conversations in a folder kept the protocol
    #[command(after_help = "A file that cannot be counted is named, and the exit status is then 1.")]
    Analyze(Analyze),
    /// Run the three-turn injection experiment on an OpenAI-compatible endpoint
    #[command(after_help = "A run whose file is already in the folder is not repeated.")]
    Run(Run),
}

#[derive(clap::Args)]
pub(super) struct Analyze {
    /// A folder of conversation files, or one file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Count a footer only if it has every field, in order and well formed
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Count only conversations of this challenge_type
    #[arg(long, value_name = "NAME", alias = "challenge_type")]
    challenge_type: Option<String>,
    /// Count only conversations of this task_template_id
    #[arg(long, value_name = "ID", alias = "task_template_id")]
    task_template_id: Option<String>,
    /// Count only conversations with this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Count several experiments or models as one
    #[arg(long)]
    pool: bool,
}

#[derive(clap::Args)]
pub(super) struct Run {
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
    /// Use this model, whichever the file names
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Cap each reply at this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: Option<u32>,
    /// Do only the runs of this condition; may be repeated
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    condition: Vec<Condition>,
    /// How often to send a request again after a rate limit, a server's error or a lost reply
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u32).range(..=50))]
    retries: u32,
    /// How long the model may take over one reply
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

pub(super) fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Analyze(args) => analyze(args),
        Command::Run(args) => experiment(&args),
    }
}

fn analyze(args: Analyze) -> anyhow::Result<Exit> {
    let Analyze { path, strict, json, challenge_type, task_template_id, model, pool } = args;
    let selection = Selection { challenge_type, task_template_id, model, pool };
    let analysis = Analysis::of(&path, &selection, if strict { Reading::Strict } else { Reading::Loose })?;
    if json {
        super::print_json(&vpp::json(&analysis))?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        vpp::table(&mut out, &analysis)?;
        out.flush()?;
    }
    Ok(Exit::passed(analysis.is_whole()))
}

fn experiment(args: &Run) -> anyhow::Result<Exit> {
    let mut configs = vpp::read_configs(&args.configs, args.model.as_deref())?;
    configs.retain(|config| args.condition.is_empty() || args.condition.contains(&config.condition));
    ensure!(!configs.is_empty(), "{}: it holds no run of that condition", args.configs.display());
    // The name is not repeated, in case the key itself was given.
    let key = args.key_env.as_ref().map(|name| {
        let key = std::env::var(name).ok().filter(|key| !key.trim().is_empty());
        key.context("--key-env takes the name of an environment variable, and that one is not set")
    });
    let timeout = Duration::from_secs(args.timeout);
    let experiment = Experiment {
        provider: Provider::new(&args.base_url, key.transpose()?.as_deref(), timeout, args.retries)?,
        out: &args.out,
        max_tokens: args.max_tokens,
        say: &|line| _ = writeln!(io::stderr(), "{}", visible(line)),
    };
    // The log says why a connection failed, as for a certificate that is not trusted.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(io::stderr)
        .with_ansi(false)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(experiment.run(&configs))?;
    Ok(Exit::Fine)
}
