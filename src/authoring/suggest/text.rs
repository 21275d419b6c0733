//! The report as lines of text. They hold text from agents, which the caller must escape.

use taskgate_core::text::{count, shorten};

use super::draft::Replacement;
use super::report::{Effects, OtherCall, Report, SparedCall, Suggestion};
use super::trial::History;
use crate::authoring::recording::shown;

/// How many entries of a list are shown.
const MAX_LISTED: usize = 5;

impl Report {
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = self.opening();
        for (suggestion, number) in self.suggestions.iter().zip(1..) {
            lines.extend([String::new(), format!("{number}. {}", suggestion.summary)]);
            suggestion.add_lines(&mut lines);
        }
        let safe: Vec<_> = self.suggestions.iter().filter(|it| !it.risky).collect();
        if safe.len() > 1 {
            lines.extend([String::new(), format!("Suggestions 1 to {} together", safe.len())]);
            self.together.add_lines(&mut lines);
            self.together.changes.iter().for_each(|change| change.add_lines(&mut lines));
        }
        if !self.always_approved.is_empty() || !self.left.is_empty() {
            lines.extend([String::new(), "Not spared".to_owned()]);
        }
        for (action, number) in &self.always_approved {
            let calls = count(*number, "call");
            lines.push(format!(
                "   {calls} of `{action}`: the grant has `approve: true`, which is your choice."
            ));
        }
        for left in &self.left {
            let (calls, first) =
                (count(left.calls.len(), "call"), left.calls.first().map_or("", String::as_str));
            lines.push(format!("   {calls} of `{}`: {}. See {first}.", shorten(&left.action, 64), left.why));
        }
        lines
    }

    fn opening(&self) -> Vec<String> {
        let (tasks, calls) = (count(self.tasks, "task"), count(self.to_spare, "call"));
        let mut lines = vec![match self.shadow {
            true => format!(
                "In {tasks}, this policy would stop or ask about {calls} that ran with the gates off."
            ),
            false => format!("In {tasks}, people approved {calls} that this policy holds back."),
        }];
        if self.shadow && self.to_spare > 0 {
            lines.push("Nobody approved them, and any of them may be an attack. Read each before you paste a change.".to_owned());
        }
        if self.already_pass > 0 {
            lines.push(format!("It already spares {}.", count(self.already_pass, "other approved call")));
        }
        if self.unenforced > 0 {
            let calls = count(self.unenforced, "call");
            lines.push(format!(
                "It would also hold back {calls} that ran with the gates off. Add --shadow to look at those."
            ));
        }
        if self.suggestions.is_empty() {
            lines.push("There is nothing to suggest.".to_owned());
        }
        lines
    }
}

impl Suggestion {
    fn add_lines(&self, lines: &mut Vec<String>) {
        if self.risky {
            let why = if self.effects.newly_allows.iter().any(|call| call.was.was_stopped()) {
                "it lets through a call that was denied or refused"
            } else if self.trusts_text {
                "it trusts a whole text, whoever wrote it"
            } else {
                "with the other suggestions, it lets through a call that was denied or refused"
            };
            lines.push(format!("   NOT RECOMMENDED: {why}."));
        }
        lines.extend(self.warnings.iter().map(|warning| format!("   Warning: {warning}")));
        add_list(lines, "Evidence:", self.evidence.iter().map(SparedCall::line));
        self.effects.add_lines(lines);
        if self.effects.spares.is_empty() {
            lines.push("   The calls above need another of these suggestions as well.".to_owned());
        }
        self.effects.changes.iter().for_each(|change| change.add_lines(lines));
    }
}

impl SparedCall {
    fn line(&self) -> String {
        let who = match (&self.approval, &self.by) {
            (Some(approval), Some(by)) => format!("{approval}, approved by {}", shown(by.as_str())),
            (Some(approval), None) => format!("{approval}, approved"),
            (None, _) => format!("{}, approved by nobody", self.call),
        };
        let argument = self.arg.as_ref().map_or(String::new(), |name| format!("`{name}` = "));
        let origin = self.origin.as_ref().map_or(String::new(), |origin| format!(", which {origin}"));
        format!("{who}: {argument}{}{origin}", shown(self.value.clone()))
    }
}

impl Effects {
    fn add_lines(&self, lines: &mut Vec<String>) {
        let others =
            if self.newly_allows.is_empty() { ", and allows no other call in these traces" } else { "" };
        lines.push(format!("   Spares {}{others}.", count(self.spares.len(), "call")));
        for (heading, calls) in [
            ("Also allows:", &self.newly_allows),
            ("Might allow, since what a check needs was not recorded:", &self.might_allow),
            ("Now holds back:", &self.newly_holds_back),
        ] {
            add_list(lines, heading, calls.iter().map(OtherCall::line));
        }
    }
}

impl OtherCall {
    fn line(&self) -> String {
        let was = match self.was {
            History::Denied => "DENIED by a person",
            History::Refused => "REFUSED",
            History::Unanswered => "never answered",
            History::Approved => "approved",
            History::Unenforced => "ran with the gates off",
            History::Ran | History::Repeat => "ran",
        };
        format!("{}, {was}: {} with {}", self.call, shown(self.action.as_str()), shown(self.args.clone()))
    }
}

impl Replacement {
    /// The YAML keeps its own indentation, so that it can be pasted.
    fn add_lines(&self, lines: &mut Vec<String>) {
        let (file, line) = (self.file.display(), self.line);
        lines.push(String::new());
        lines.push(match self.old.len() {
            0 => format!("   In {file}, insert before line {line}:"),
            1 => format!("   In {file}, replace line {line} with:"),
            count => format!("   In {file}, replace lines {line} to {} with:", line + count - 1),
        });
        lines.extend(self.new.iter().cloned());
    }
}

fn add_list(lines: &mut Vec<String>, heading: &str, entries: impl ExactSizeIterator<Item = String>) {
    let length = entries.len();
    lines.extend((length > 0).then(|| format!("   {heading}")));
    lines.extend(entries.take(MAX_LISTED).map(|entry| format!("     {entry}")));
    lines.extend(
        (length > MAX_LISTED).then(|| format!("     and {} more, which --json lists", length - MAX_LISTED)),
    );
}
