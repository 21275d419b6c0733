//! `taskgate report`.

use std::path::{Path, PathBuf};

use taskgate_core::Enforcement;

use super::output::OutputFile;
use super::traces;
use crate::authoring::cases::{self, CaseSuite};
use crate::evidence::brief;
use crate::evidence::replay::{ReplaySetup, TextListing};

#[derive(clap::Args)]
#[command(after_help = "The exit status is 0 whatever the verdict; `taskgate test` is the check for CI.")]
pub(super) struct Args {
    /// The policy file; its test cases are next to it
    #[arg(value_name = "POLICY")]
    policy: PathBuf,
    /// Data folders, or traces from `log export` or `import`, to replay under the policy
    #[arg(value_name = "TRACES")]
    traces: Vec<PathBuf>,
    /// The default is html for an --output that ends in .html, and otherwise markdown
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<BriefFormat>,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Short for --format html --output FILE
    #[arg(long, value_name = "FILE", conflicts_with_all = ["format", "output"])]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum BriefFormat {
    #[value(alias = "md")]
    Markdown,
    Html,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let given = &args.policy;
    let path = if cases::is_cases_file(given) { cases::policy_of(given)? } else { given.clone() };
    let suite = CaseSuite::load(&path)?;
    let inputs = [&[path.clone(), suite.path.clone()][..], &args.traces].concat();
    let output = OutputFile::document(args.html.as_deref().or(args.output.as_deref()), &inputs)?;
    let runs = [Enforcement::default()];
    let setup = ReplaySetup::new(&suite.policy, &runs);
    let replay = || traces::replay(&args.traces, setup, None::<TextListing>).map(|(summary, _)| summary);
    let summary = (!args.traces.is_empty()).then(replay).transpose()?;
    let results = suite.run();
    let unused_grants = suite.unused_grants(&results);
    let evidence = brief::Evidence::new(&suite.policy, results, unused_grants);
    let document =
        brief::brief(&path.file_name().unwrap_or_default().to_string_lossy(), &evidence, summary.as_ref());

    let extension = args.output.as_deref().and_then(Path::extension).unwrap_or_default();
    let named_html =
        args.html.is_some() || ["html", "htm"].iter().any(|it| extension.eq_ignore_ascii_case(it));
    let is_html = args.format.map_or(named_html, |format| format == BriefFormat::Html);
    output.write(&if is_html { document.html() } else { document.markdown() })
}
