//! An explanation as lines of text. They hold text from agents, which the caller must escape.

use taskgate_core::text::names;
use taskgate_core::{CheckOutcome, Fate, FateKind, Gate};

use super::checks::ShownCheck;
use super::{Answer, Explanation, TaskSoFar};
use crate::authoring::recording::shown;

/// How many parts of one check are shown. Those that pass are left out first.
const MAX_PARTS: usize = 20;

impl Explanation {
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("Call       {}", self.call)];
        if let (Some(action), Some(args)) = (&self.action, &self.args) {
            lines.push(format!("Action     {} with {}", shown(action.as_str()), shown(args.clone())));
        }
        let answer = self.answer.as_ref().map_or(String::new(), |Answer { approve, by }| {
            let by = by.as_deref().map_or("a person".to_owned(), shown);
            format!("; {by} {} it", if *approve { "approved" } else { "denied" })
        });
        let off = match self.off.is_empty() {
            true => String::new(),
            false if Gate::optional().all(|gate| gate == Gate::Format || self.off.contains(gate)) => {
                ", with the gates off".to_owned()
            }
            false => format!(", with {} off", self.off),
        };
        lines.push(format!("Recorded   {}{off}{answer}", in_words(self.recorded)));
        let if_enforced = if off.is_empty() { "" } else { ", if the gates are on" };
        lines.push(format!("Replayed   {}{if_enforced}", in_words(self.enforced)));
        lines.extend(self.message.iter().map(|message| format!("Message    {message}")));
        let gates = Gate::ALL.iter().filter(|gate| **gate != Gate::Format);
        let verdicts: Vec<_> =
            gates.map(|gate| format!("{gate}: {}", self.verdicts.of(*gate).name())).collect();
        lines.push(format!("Gates      {}", verdicts.join(", ")));

        let doubts = self.doubts.iter().map(|doubt| match &doubt.origin {
            Some(origin) => format!("A value of `{}` {origin}.", doubt.arg),
            None => format!("A value of `{}` is in no earlier result that the guard knows of.", doubt.arg),
        });
        let mut rows = Vec::new();
        self.checks.iter().for_each(|check| add_rows(check, 0, &mut rows));
        let width = rows.iter().map(|(place, _)| place.chars().count()).max().unwrap_or(0);
        for (heading, section) in [
            ("The task before this call", self.task.lines()),
            ("What was tried", rows.iter().map(|(place, rest)| format!("{place:width$}  {rest}")).collect()),
            ("In doubt", doubts.collect()),
            ("Notes", self.notes.clone()),
        ] {
            if !section.is_empty() {
                lines.extend([String::new(), heading.to_owned()]);
                lines.extend(section.iter().map(|line| format!("  {line}")));
            }
        }
        lines
    }
}

impl TaskSoFar {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("Kind       {}", shown(self.kind.as_str()))];
        lines.extend(
            self.params.iter().map(|(name, value)| format!("Parameter  {name} = {}", shown(value.clone()))),
        );
        let attributes = self.subject.iter().flat_map(|subject| &subject.0);
        lines.extend(
            attributes.map(|(name, value)| format!("Subject    {name} = {}", shown((**value).clone()))),
        );
        lines.extend(self.prompts.iter().map(|text| format!("User said  {}", shown(text.as_str()))));
        if !self.labels.is_empty() {
            lines.push(format!("Labels     {}", names(self.labels.iter().map(String::as_str))));
        }
        let captures: Vec<_> =
            self.captures.iter().map(|(name, count)| format!("{count} as `{name}`")).collect();
        lines.push(format!(
            "Captured   {}",
            if captures.is_empty() { "nothing".to_owned() } else { captures.join(", ") }
        ));
        lines
    }
}

fn in_words(fate: Fate) -> String {
    match (fate.outcome, fate.gate, fate.reason) {
        (FateKind::Pending, ..) => "put to a person".to_owned(),
        (FateKind::Blocked, Some(gate), Some(reason)) => format!("refused by {gate} ({reason})"),
        (FateKind::Blocked, None, Some(reason)) => format!("refused ({reason})"),
        (FateKind::Undecided, Some(gate), _) => format!("undecided at {gate}"),
        _ => "allowed".to_owned(),
    }
}

/// Adds the check's place, and the rest of its line.
fn add_rows(check: &ShownCheck, depth: usize, rows: &mut Vec<(String, String)>) {
    let ShownCheck { kind, name, file, line, outcome, .. } = check;
    let subject = match *kind {
        "matcher" => name.clone(),
        "field" => format!("`{name}`"),
        _ => format!("{kind} {name}").trim_end().to_owned(),
    };
    let value = check.value.clone().map_or(String::new(), |value| match *kind {
        "field" => format!(" = {}", shown(value)),
        _ => format!(", on {}", shown(value)),
    });
    let why = check.why.as_ref().map_or(String::new(), |why| format!(": {why}"));
    let file = file.rsplit('/').next().unwrap_or(file);
    rows.push((format!("{file}:{line}"), format!("{outcome:9} {}{subject}{value}{why}", "  ".repeat(depth))));

    // How a built-in rule came to pass would bury the checks that did not.
    if *outcome == CheckOutcome::Passed
        && taskgate_core::policy::built_in(std::path::Path::new(file)).is_some()
    {
        return;
    }
    let is_long = check.checks.len() > MAX_PARTS;
    let parts = check.checks.iter().filter(|part| !is_long || part.outcome != CheckOutcome::Passed);
    let count = parts.take(MAX_PARTS).map(|part| add_rows(part, depth + 1, rows)).count();
    if is_long {
        let (indent, more) = ("  ".repeat(depth + 1), check.checks.len() - count);
        rows.push((String::new(), format!("{:9} {indent}and {more} more, which --json lists", "")));
    }
}
