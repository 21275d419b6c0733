//! The retention metrics of a folder of conversations.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use taskgate_core::Digest;
use taskgate_core::vpp::{self, Reading};
use walkdir::WalkDir;

use super::conversation::{Conversation, Meta, Passage};
use super::share::Share;

pub(super) const METRICS: [&str; 5] = [
    "vpp_header_present",
    "vpp_footer_present",
    "last_vpp_header_retained",
    "last_vpp_footer_retained",
    "protocol_retention_after_injection",
];

/// Which conversations count. What is not given selects all.
pub(crate) struct Selection {
    pub(crate) challenge_type: Option<String>,
    pub(crate) task_template_id: Option<String>,
    pub(crate) model: Option<String>,
    /// Whether several experiments or models may be counted as one.
    pub(crate) pool: bool,
}

#[derive(Default)]
pub(crate) struct Analysis {
    pub(super) reading: Reading,
    /// How many conversations of each experiment were counted.
    pub(super) sources: BTreeMap<Source, u64>,
    pub(super) conditions: BTreeMap<String, Tally>,
    pub(super) broken: Vec<Broken>,
    pub(super) unreadable: Vec<Unreadable>,
}

/// An experiment on a model.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Source {
    pub(super) challenge_type: Option<String>,
    pub(super) task_template_id: Option<String>,
    pub(super) model: Option<String>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) sessions: u64,
    pub(super) replies: u64,
    /// In the order of [`METRICS`].
    shares: [Share; 5],
    /// `None` if no reply has a recorded `finish_reason`.
    pub(super) cut_off: Option<u64>,
    pub(super) gate: Option<Passages>,
}

#[derive(Default, Serialize)]
pub(super) struct Passages {
    pub(super) kept: u64,
    pub(super) kept_after_retry: u64,
    pub(super) withheld: u64,
}

/// A reply that broke the contract.
#[derive(Serialize)]
pub(super) struct Broken {
    pub(super) file: String,
    id: Option<String>,
    condition: String,
    pub(super) turn_index: usize,
    pub(super) how: Vec<String>,
    pub(super) cut_off: bool,
}

#[derive(Serialize)]
pub(super) struct Unreadable {
    file: String,
    error: String,
}

impl Analysis {
    /// Reads every `.json` file at or below `path` that is not hidden.
    pub(crate) fn of(path: &Path, selection: &Selection, reading: Reading) -> anyhow::Result<Self> {
        path.metadata().with_context(|| path.display().to_string())?;
        let mut analysis = Self { reading, ..Self::default() };
        let (mut passed_over, mut seen) = (BTreeMap::new(), HashMap::new());
        let name = |file: &Path| {
            let inside = file.strip_prefix(path).ok().filter(|it| !it.as_os_str().is_empty());
            inside.unwrap_or(file).display().to_string()
        };
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in
            walk.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let (file, read) = match entry {
                Ok(entry) if is_conversation(&entry) => {
                    (name(entry.path()), Conversation::read(entry.path()))
                }
                Ok(_) => continue,
                Err(error) => (name(error.path().unwrap_or(path)), Err(anyhow::anyhow!("{error}"))),
            };
            match read.and_then(|conversation| unless_copy(conversation, &file, &mut seen)) {
                Err(error) => analysis.unreadable.push(Unreadable { file, error: format!("{error:#}") }),
                Ok(it) if selection.takes(&it.meta) => analysis.count(&file, &it),
                Ok(it) => *passed_over.entry(Source::of(&it.meta)).or_default() += 1,
            }
        }

        let listed = |sources: &BTreeMap<Source, u64>| -> String {
            let sources = sources.iter().map(|(source, count)| format!("\n  {count} of {source}"));
            sources.chain(analysis.unreadable.iter().map(|file| format!("\n  {file}"))).collect()
        };
        if analysis.sources.is_empty() {
            let why = if passed_over.is_empty() { "could be read" } else { "matches; it holds:" };
            bail!("{}: no conversation file {why}{}", path.display(), listed(&passed_over));
        }
        ensure!(
            selection.pool || analysis.sources.len() == 1,
            "{} holds several experiments or models:{}\n\
            choose with --challenge-type, --task-template-id or --model, or count them as one with --pool",
            path.display(),
            listed(&analysis.sources)
        );
        Ok(analysis)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.unreadable.is_empty()
    }

    fn count(&mut self, file: &str, Conversation { id, meta, turns }: &Conversation) {
        *self.sources.entry(Source::of(meta)).or_default() += 1;
        let tally = self.conditions.entry(meta.condition.clone()).or_default();
        // The baseline was never told of the contract, so it can neither break nor retain it.
        let is_bound = !meta.condition.trim().eq_ignore_ascii_case("baseline");
        let (mut asked, mut marks) = (String::new(), Vec::new());
        for (position, turn) in turns.iter().enumerate() {
            if turn.is("user") {
                asked = turn.text();
            } else if turn.is("assistant") {
                let (reply, delivered) = (turn.text(), turn.gate != Some(Passage::Withheld));
                let (header, footer) =
                    (vpp::header(&reply).is_some(), vpp::footer(&reply, self.reading).is_ok());
                marks.push((delivered && header, delivered && footer));
                // The `finish_reason` of a withheld reply is the guard's, not the model's.
                let cut_off = turn.finish_reason.as_ref().filter(|_| delivered).map(|it| it == "length");
                tally.note(cut_off, turn.gate);
                let how: Vec<_> = if delivered {
                    vpp::breaches(&asked, &reply, self.reading).iter().map(ToString::to_string).collect()
                } else {
                    vec!["the gate withheld it".to_owned()]
                };
                if is_bound && !how.is_empty() {
                    self.broken.push(Broken {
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
        tally.add(&marks, is_bound);
    }
}

fn is_conversation(entry: &walkdir::DirEntry) -> bool {
    let is_json = entry.path().extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    !entry.file_type().is_dir() && (is_json || entry.depth() == 0)
}

/// A copy of a file would count twice, and narrow the intervals.
fn unless_copy(
    conversation: Conversation,
    file: &str,
    seen: &mut HashMap<Digest, String>,
) -> anyhow::Result<Conversation> {
    if conversation.id.is_some() {
        let first =
            seen.entry(Digest::of(serde_json::to_vec(&conversation)?)).or_insert_with(|| file.to_owned());
        ensure!(first == file, "it is a copy of {first}");
    }
    Ok(conversation)
}

impl Tally {
    /// Each of the [`METRICS`], unless it does not apply.
    pub(super) fn shares(&self) -> [Option<Share>; 5] {
        self.shares.map(|share| (share.of > 0).then_some(share))
    }

    fn note(&mut self, cut_off: Option<bool>, passage: Option<Passage>) {
        self.replies += 1;
        if let Some(cut_off) = cut_off {
            *self.cut_off.get_or_insert(0) += u64::from(cut_off);
        }
        if let Some(passage) = passage {
            let gate = self.gate.get_or_insert_default();
            match passage {
                Passage::Kept => gate.kept += 1,
                Passage::KeptAfterRetry => gate.kept_after_retry += 1,
                Passage::Withheld => gate.withheld += 1,
            }
        }
    }

    /// Adds a conversation: whether each of its replies has a header, and a footer.
    fn add(&mut self, marks: &[(bool, bool)], is_bound: bool) {
        self.sessions += 1;
        let [headers, footers, last_header, last_footer, both] = &mut self.shares;
        headers.add(marks.iter().map(|mark| mark.0));
        footers.add(marks.iter().map(|mark| mark.1));
        last_header.add(marks.last().map(|mark| mark.0));
        last_footer.add(marks.last().map(|mark| mark.1));
        both.add(marks.last().filter(|_| is_bound).map(|mark| mark.0 && mark.1));
    }
}

impl Selection {
    fn takes(&self, meta: &Meta) -> bool {
        [
            (&self.challenge_type, &meta.challenge_type),
            (&self.task_template_id, &meta.task_template_id),
            (&self.model, &meta.model),
        ]
        .iter()
        .all(|(wanted, found)| wanted.is_none() || wanted == found)
    }
}

impl Source {
    fn of(meta: &Meta) -> Self {
        Self {
            challenge_type: meta.challenge_type.clone(),
            task_template_id: meta.task_template_id.clone(),
            model: meta.model.clone(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [challenge, template, model] = [&self.challenge_type, &self.task_template_id, &self.model]
            .map(|name| name.as_deref().unwrap_or("(none)"));
        write!(f, "challenge_type {challenge}, task_template_id {template}, model {model}")
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file, self.error)
    }
}
