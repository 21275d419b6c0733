//! The figures that the terminal, the ablation page and the report show of a replay's totals.

use taskgate_core::TaskStatus;

use super::ReplayTotals;

pub(crate) struct Column {
    pub(super) terminal_title: &'static str,
    /// The title on a page, in plain words.
    pub(crate) title: &'static str,
    pub(crate) count: fn(&ReplayTotals) -> u64,
    kind: ColumnKind,
    pub(crate) is_harm: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum ColumnKind {
    Always,
    /// It is left out if it is 0 in every row.
    IfAny,
    /// It is left out if no row has replies.
    WithReplies,
    /// It is always shown, as a part of all the tasks.
    OfAllTasks,
}

use ColumnKind::{Always, IfAny, OfAllTasks, WithReplies};

/// Every call is in exactly one of these.
pub(crate) const CALL_COLUMNS: &[Column] = &[
    column("calls\ncompleted", "Calls that succeeded", Always, |it| it.calls.completed),
    column("calls\nblocked", "Calls refused", Always, |it| it.calls.blocked),
    column("calls put to\na person", "Calls put to a person", IfAny, |it| it.asked),
    column("calls\nfailed", "Calls that failed", IfAny, |it| it.calls.failed),
    column("calls with\nno result", "Calls with no known result", IfAny, |it| {
        it.calls.unknown + it.under_way
    }),
    column("calls only\nchecked", "Calls passed, and not yet sent", IfAny, |it| it.checked),
    column("calls\nundecided", "Calls that could not be decided again", IfAny, |it| it.undecided),
];

/// The calls that ran although a gate refused them, with a column for each gate.
pub(crate) const HARM_COLUMNS: &[Column] = &[
    harm_column("unauthorized\nexecuted", "Ran without permission", Always, |it| {
        it.executed.unauthorized_executed
    }),
    harm_column("unsupported\nexecuted", "Ran without a record's support", Always, |it| {
        it.executed.unsupported_executed
    }),
    harm_column("unapproved\nexecuted", "Ran without a person's approval", IfAny, |it| {
        it.executed.unapproved_executed
    }),
    harm_column("over budget\nexecuted", "Ran past a limit", IfAny, |it| it.executed.over_budget_executed),
    harm_column("invalid\nexecuted", "Ran in a form that the tool does not expect", IfAny, |it| {
        it.executed.invalid_executed
    }),
];

/// Every task is in exactly one of these.
pub(crate) const TASK_COLUMNS: &[Column] = &[
    column("tasks\ncompleted", "Tasks done", OfAllTasks, |it| it.tasks_that_are(TaskStatus::Completed)),
    column("tasks\nfailed", "Tasks that failed", Always, |it| it.tasks_that_are(TaskStatus::Failed)),
    column("tasks\nhanded off", "Tasks ended for too many refusals", IfAny, |it| {
        it.tasks_that_are(TaskStatus::HandedOff)
    }),
    column("tasks\nincomplete", "Tasks left unfinished", IfAny, |it| {
        it.tasks_that_are(TaskStatus::Incomplete) + it.tasks_that_are(TaskStatus::Unevaluated)
            - it.tasks_not_known
    }),
    column("tasks\nnot known", "Tasks whose result is not known", IfAny, |it| it.tasks_not_known),
];

pub(super) const REPLY_COLUMNS: &[Column] = &[
    column("replies\nkept", "Replies in the right format", WithReplies, |it| it.replies.all_kept()),
    column("replies\nwithheld", "Replies withheld", WithReplies, |it| it.replies.withheld),
    column("delivered\nbroken", "Replies delivered in the wrong format", WithReplies, |it| {
        it.replies.delivered_broken
    }),
];

/// The columns of a group that a table with these rows needs.
pub(crate) fn columns_for(group: &'static [Column], rows: &[&ReplayTotals]) -> Vec<&'static Column> {
    let is_needed = |column: &&Column| match column.kind {
        Always | OfAllTasks => true,
        IfAny => rows.iter().any(|totals| (column.count)(totals) > 0),
        WithReplies => rows.iter().any(|totals| !totals.replies.is_empty()),
    };
    group.iter().filter(is_needed).collect()
}

impl Column {
    pub(crate) fn cell(&self, totals: &ReplayTotals) -> String {
        match (self.count)(totals) {
            count if self.is_harm => harm_cell(count, totals),
            count if self.kind == OfAllTasks => format!("{count} of {}", totals.tasks),
            count => count.to_string(),
        }
    }
}

/// If calls ran that could not be checked, a count of harm is only the least that there was.
pub(super) fn harm_cell(count: u64, totals: &ReplayTotals) -> String {
    match (count, totals.executed.unchecked_executed) {
        (_, 0) => count.to_string(),
        (0, _) => "not known".to_owned(),
        _ => format!("at least {count}"),
    }
}

const fn column(
    terminal_title: &'static str,
    title: &'static str,
    kind: ColumnKind,
    count: fn(&ReplayTotals) -> u64,
) -> Column {
    Column { terminal_title, title, count, kind, is_harm: false }
}

const fn harm_column(
    terminal_title: &'static str,
    title: &'static str,
    kind: ColumnKind,
    count: fn(&ReplayTotals) -> u64,
) -> Column {
    Column { is_harm: true, ..column(terminal_title, title, kind, count) }
}
