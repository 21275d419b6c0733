//! Decides whether a text is one SQL statement that stays within a policy's kinds, tables and functions.
//!
//! `tokens` splits the text as the database would, `parse` builds a tree with the `sqlparser` crate, and `walk` goes
//! through every node of that tree. Each of them accepts what it knows and refuses the rest.

mod names;
mod parse;
#[cfg(test)]
mod tests;
mod tokens;
mod walk;

use std::thread;

pub use self::names::{NameKind, NameList};
use crate::text::named;
use crate::work::{OutOfSteps, WorkBudget};

/// One level of nesting can take the parser over 100 KB of stack, so it runs on a thread of its own while the caller
/// waits. Only the part of this stack that it touches takes memory.
const STACK_BYTES: usize = 16 << 20;
const THREAD_STEPS: u64 = 60_000;

named! {
    enum Dialect {
        Postgres = "postgres",
        MySql = "mysql",
        Sqlite = "sqlite",
    }
}

named! {
    enum StatementKind {
        Select = "select",
        Insert = "insert",
        Update = "update",
        Delete = "delete",
        Explain = "explain",
    }
}

pub struct SqlRule {
    pub dialect: Dialect,
    pub statements: Vec<StatementKind>,
    pub tables: NameList,
    /// Without a list, the dialect's harmless functions are allowed.
    pub functions: Option<NameList>,
}

/// Why a statement does not match.
#[derive(Debug, PartialEq)]
pub enum SqlFault {
    /// Completes the sentence "The SQL …".
    Refused(String),
    OutOfSteps,
    /// The parser panicked, or its thread could not be started.
    Broken,
}

type SqlResult<T = ()> = Result<T, SqlFault>;

impl From<OutOfSteps> for SqlFault {
    fn from(_: OutOfSteps) -> Self {
        Self::OutOfSteps
    }
}

impl SqlRule {
    pub fn check_text(&self, text: &str, work: &WorkBudget) -> SqlResult {
        let tokens = tokens::split(text, self.dialect, work)?;
        work.spend(THREAD_STEPS)?;
        let own_work = WorkBudget::new(work.left());
        let check = move || {
            let result = parse::statement(tokens, self.dialect, &own_work)
                .and_then(|statement| walk::check(&statement, self, &own_work));
            (result, own_work)
        };
        let (result, own_work) = thread::scope(|scope| {
            let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, check);
            thread.ok().and_then(|it| it.join().ok()).ok_or(SqlFault::Broken)
        })?;
        work.take_over(&own_work)?;
        result
    }
}

fn refuse<T>(why: impl Into<String>) -> SqlResult<T> {
    Err(SqlFault::Refused(why.into()))
}

fn unsupported<T>(what: &str) -> SqlResult<T> {
    refuse(format!("has {what}, which the guard does not accept"))
}
