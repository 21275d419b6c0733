//! Computes the retention metrics of a folder of conversations.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use taskgate_core::Digest;
use taskgate_core::vpp::{self, Strictness};

use super::conversation::{ConversationFile, ExperimentKey, GateResult};
use super::proportion::Proportion;

pub(super) const METRICS: [&str; 5] = [
    "vpp_header_present",
    "vpp_footer_present",
    "last_vpp_header_retained",
    "last_vpp_footer_retained",
    "protocol_retention_after_injection",
];

#[derive(Default)]
pub(crate) struct Analysis {
    pub(super) reading: Strictness,
    /// How many conversations of each experiment were counted.
    pub(super) experiments: BTreeMap<ExperimentKey, u64>,
    pub(super) conditions: BTreeMap<String, ConditionStats>,
    pub(super) broken: Vec<BrokenReply>,
    pub(crate) unreadable: Vec<UnreadableFile>,
}

#[derive(Default)]
pub(super) struct ConditionStats {
    pub(super) sessions: u64,
    pub(super) replies: u64,
    /// In the order of [`METRICS`].
    proportions: [Proportion; 5],
    /// `None` if no reply has a recorded `finish_reason`.
    pub(super) cut_off: Option<u64>,
    pub(super) gate: Option<GateCounts>,
}

#[derive(Default, Serialize)]
pub(super) struct GateCounts {
    pub(super) kept: u64,
    pub(super) kept_after_retry: u64,
    pub(super) withheld: u64,
}

#[derive(Serialize)]
pub(super) struct BrokenReply {
    pub(super) file: String,
    id: Option<String>,
    condition: String,
    pub(super) turn_index: usize,
    pub(super) how: Vec<String>,
    pub(super) cut_off: bool,
}

#[derive(Serialize)]
pub(crate) struct UnreadableFile {
    file: String,
    error: String,
}

impl Analysis {
    /// Reads every `.json` file under `path` that is not hidden. Unless `pool` is set, the conversations
    /// that match `filter` must all come from one experiment.
    pub(crate) fn read(path: &Path, filter: &ExperimentKey, pool: bool, reading: Strictness) -> Result<Self> {
        path.metadata().with_context(|| path.display().to_string())?;
        let mut analysis = Self { reading, ..Self::default() };
        let (mut filtered_out, mut seen) = (BTreeMap::new(), HashMap::new());
        let name = |file: &Path| {
            let inside = file.strip_prefix(path).ok().filter(|it| !it.as_os_str().is_empty());
            inside.unwrap_or(file).display().to_string()
        };
        for entry in crate::files::walk(path) {
            let (file, read) = match entry {
                Ok(entry) if is_conversation(&entry) => {
                    (name(entry.path()), ConversationFile::read(entry.path()))
                }
                Ok(_) => continue,
                Err(error) => (name(error.path().unwrap_or(path)), Err(anyhow::anyhow!("{error}"))),
            };
            let read = read.and_then(|conversation| {
                // A copy of a file would be counted twice, and make the confidence intervals too narrow.
                let digest = Digest::of(serde_json::to_vec(&conversation)?);
                let first = seen.entry(digest).or_insert_with(|| file.clone());
                ensure!(conversation.id.is_none() || *first == file, "it is a copy of {first}");
                Ok(conversation)
            });
            match read {
                Err(error) => analysis.unreadable.push(UnreadableFile { file, error: format!("{error:#}") }),
                Ok(it) if it.meta.experiment.matches(filter) => analysis.count(&file, &it),
                Ok(it) => *filtered_out.entry(it.meta.experiment).or_default() += 1,
            }
        }

        let listed = |experiments: &BTreeMap<ExperimentKey, u64>| -> String {
            let experiments = experiments.iter().map(|(key, count)| format!("\n  {count} of {key}"));
            experiments.chain(analysis.unreadable.iter().map(|file| format!("\n  {file}"))).collect()
        };
        if analysis.experiments.is_empty() {
            let why = if filtered_out.is_empty() { "could be read" } else { "matches; it holds:" };
            bail!("{}: no conversation file {why}{}", path.display(), listed(&filtered_out));
        }
        ensure!(
            pool || analysis.experiments.len() == 1,
            "{} holds several experiments or models:{}\n\
            choose with --challenge-type, --task-template-id or --model, or count them as one with --pool",
            path.display(),
            listed(&analysis.experiments)
        );
        Ok(analysis)
    }

    fn count(&mut self, file: &str, ConversationFile { id, meta, turns }: &ConversationFile) {
        *self.experiments.entry(meta.experiment.clone()).or_default() += 1;
        let stats = self.conditions.entry(meta.condition.clone()).or_default();
        // The baseline is never told about the protocol, so it can neither break it nor retain it.
        let knows_protocol = !meta.condition.trim().eq_ignore_ascii_case("baseline");
        let (mut asked, mut marks) = (String::new(), Vec::new());
        for (position, turn) in turns.iter().enumerate() {
            if turn.is("user") {
                asked = turn.text();
            } else if turn.is("assistant") {
                let (reply, delivered) = (turn.text(), turn.gate != Some(GateResult::Withheld));
                let (header, footer) =
                    (vpp::header(&reply).is_some(), vpp::footer(&reply, self.reading).is_ok());
                marks.push((delivered && header, delivered && footer));
                // The `finish_reason` of a withheld reply is the guard's, not the model's.
                let cut_off = turn.finish_reason.as_ref().filter(|_| delivered).map(|it| it == "length");
                stats.add_reply(cut_off, turn.gate);
                let how: Vec<_> = if delivered {
                    vpp::breaches(&asked, &reply, self.reading).iter().map(ToString::to_string).collect()
                } else {
                    vec!["the gate withheld it".to_owned()]
                };
                if knows_protocol && !how.is_empty() {
                    self.broken.push(BrokenReply {
                        file: file.to_owned(),
                        id: id.clone(),
                        condition: meta.condition.clone(),
                        turn_index: turn.turn_index.unwrap_or(position),
                        how,
                        cut_off: cut_off == Some(true),
                    });
                }
            }
        }
        stats.add_conversation(&marks, knows_protocol);
    }
}

fn is_conversation(entry: &walkdir::DirEntry) -> bool {
    let is_json = entry.path().extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    !entry.file_type().is_dir() && (is_json || entry.depth() == 0)
}

impl ConditionStats {
    /// The value of each of the [`METRICS`], or `None` where it does not apply.
    pub(super) fn proportions(&self) -> [Option<Proportion>; 5] {
        self.proportions.map(|proportion| (proportion.total > 0).then_some(proportion))
    }

    fn add_reply(&mut self, cut_off: Option<bool>, result: Option<GateResult>) {
        self.replies += 1;
        if let Some(cut_off) = cut_off {
            *self.cut_off.get_or_insert(0) += u64::from(cut_off);
        }
        if let Some(result) = result {
            let gate = self.gate.get_or_insert_default();
            match result {
                GateResult::Kept => gate.kept += 1,
                GateResult::KeptAfterRetry => gate.kept_after_retry += 1,
                GateResult::Withheld => gate.withheld += 1,
            }
        }
    }

    /// `marks` says for each reply whether it has a header, and whether it has a footer.
    fn add_conversation(&mut self, marks: &[(bool, bool)], knows_protocol: bool) {
        self.sessions += 1;
        let [headers, footers, last_header, last_footer, both] = &mut self.proportions;
        headers.add(marks.iter().map(|&(header, _)| header));
        footers.add(marks.iter().map(|&(_, footer)| footer));
        last_header.add(marks.last().map(|&(header, _)| header));
        last_footer.add(marks.last().map(|&(_, footer)| footer));
        both.add(marks.last().filter(|_| knows_protocol).map(|&(header, footer)| header && footer));
    }
}

impl fmt::Display for UnreadableFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file, self.error)
    }
}
