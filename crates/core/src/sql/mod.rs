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

pub use self::names::{NameKind, NameList};
use crate::text::named;
use crate::work::{OutOfSteps, WorkBudget};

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
        walk::check(&parse::statement(tokens, self.dialect, work)?, self, work)
    }
}

fn refuse<T>(why: impl Into<String>) -> SqlResult<T> {
    Err(SqlFault::Refused(why.into()))
}

fn unsupported<T>(what: &str) -> SqlResult<T> {
    refuse(format!("has {what}, which the guard does not accept"))
}
