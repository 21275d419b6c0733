//! Reads a `sed` script, which can run a program with `e` and can open files with `r` and `w`.

use super::words::{eat, is_name_char, take_char, take_while};
use super::{READ, WRITE};

/// The files that the script reads and writes. Returns `None` unless it is plain that it does nothing else but edit.
pub(crate) fn files(mut script: &str) -> Option<Vec<(&'static str, &str)>> {
    // To BSD's sed, the empty word in `-i ''` is no script, and the script is the word that follows.
    let (rest, mut files) = (Some(&mut script).filter(|it| !it.is_empty())?, Vec::new());
    loop {
        take_while(rest, |c| " \t\n;".contains(c));
        if rest.is_empty() {
            return Some(files);
        }
        address(rest)?;
        if eat(rest, ",") {
            address(rest)?;
        }
        take_while(rest, |c| " \t!".contains(c));
        match take_char(rest)? {
            '{' => continue,
            '}' | 'p' | 'P' | 'd' | 'D' | 'n' | 'N' | 'g' | 'G' | 'h' | 'H' | 'x' | 'z' | 'l' | 'q' | 'Q'
            | '=' => {}
            '#' => drop(take_while(rest, |c| c != '\n')),
            ':' | 'b' | 't' | 'T' => {
                take_while(rest, |c| c == ' ');
                take_while(rest, is_name_char);
            }
            'a' | 'i' | 'c' => added_text(rest)?,
            command @ ('r' | 'w') => {
                let path = take_while(rest, |c| c != '\n').trim_start_matches([' ', '\t']);
                files.push((if command == 'r' { READ } else { WRITE }, path));
            }
            command @ ('s' | 'y') => {
                let delimiter =
                    take_char(rest).filter(|c| c.is_ascii_punctuation() && !"\\[]".contains(*c))?;
                delimited(rest, delimiter, command == 's')?;
                delimited(rest, delimiter, false)?;
                take_while(rest, |c| c.is_ascii_digit() || "gpiImM".contains(c));
            }
            _ => return None,
        }
        take_while(rest, |c| c == ' ' || c == '\t');
        if !rest.chars().take(1).all(|c| ";\n}".contains(c)) {
            return None;
        }
    }
}

/// Reads an address, if there is one.
fn address(rest: &mut &str) -> Option<()> {
    take_while(rest, |c| c == ' ');
    if eat(rest, "/") {
        delimited(rest, '/', true)?;
        eat(rest, "I");
    } else {
        take_while(rest, |c| c.is_ascii_digit() || "$+~".contains(c));
    }
    take_while(rest, |c| c == ' ');
    Some(())
}

/// Reads up to a delimiter. Versions of sed disagree about one that stands inside brackets, so that is not understood.
fn delimited(rest: &mut &str, delimiter: char, is_a_pattern: bool) -> Option<()> {
    loop {
        match take_char(rest)? {
            '\n' => return None,
            '\\' => drop(take_char(rest)?),
            '[' if is_a_pattern => brackets(rest, delimiter)?,
            c if c == delimiter => return Some(()),
            _ => {}
        }
    }
}

/// Reads what follows a `[`.
fn brackets(rest: &mut &str, delimiter: char) -> Option<()> {
    let start = *rest;
    eat(rest, "^");
    eat(rest, "]");
    while !eat(rest, "]") {
        if eat(rest, "[:") {
            take_while(rest, |c| c.is_ascii_lowercase());
            eat(rest, ":]").then_some(())?;
        } else if rest.starts_with("[.") || rest.starts_with("[=") || take_char(rest)? == '\n' {
            return None;
        }
    }
    (!start.strip_suffix(*rest)?.contains(delimiter)).then_some(())
}

/// The text of `a`, `i` or `c` ends at the first line break that has no backslash before it.
fn added_text(rest: &mut &str) -> Option<()> {
    take_while(rest, |c| c == ' ' || c == '\t');
    // The first backslash is part of the command, and escapes nothing but a line break. Versions of sed disagree about
    // whether a second one then escapes the next character, which matters only at the end of a line.
    let backslashes = take_while(rest, |c| c == '\\').len();
    if rest.starts_with('\n') && backslashes != 1 {
        return None;
    }
    take_char(rest);
    loop {
        take_while(rest, |c| c != '\n' && c != '\\');
        if !eat(rest, "\\") {
            return Some(());
        }
        take_char(rest);
    }
}
