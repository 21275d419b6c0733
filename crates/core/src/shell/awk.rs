//! Tells whether an `awk` program only prints. The language can run programs, open files and read the environment.

use crate::work::{WorkBudget, WorkResult};

/// None of these may stand anywhere, not even in a string, so that no reading of the quotes can hide one.
const FORBIDDEN: [&str; 9] =
    ["system", "getline", "ENVIRON", "ARGV", "ARGC", "SYMTAB", "PROCINFO", "@", "\\\n"];

pub(super) fn only_prints(program: &str, work: &WorkBudget) -> WorkResult<bool> {
    if FORBIDDEN.iter().any(|word| program.contains(word)) {
        return Ok(false);
    }
    // Each `print` is read by itself, since one inside a string would make the quotes after it seem reversed.
    for (at, _) in program.match_indices("print") {
        let statement = program.get(at..).unwrap_or_default();
        work.spend_each(statement.len(), 4)?;
        if may_redirect(statement) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn may_redirect(statement: &str) -> bool {
    let (mut chars, mut in_string) = (statement.chars(), false);
    while let Some(c) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            '"' => in_string = !in_string,
            _ if in_string => {}
            '>' | '|' => return true,
            ';' | '}' => return false,
            // A pattern or a comment could hold a quote or a semicolon, so the statement's end is no longer plain.
            '/' | '#' => return chars.as_str().contains(['>', '|']),
            _ => {}
        }
    }
    false
}
