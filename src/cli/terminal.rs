//! Prints to the terminal. Text may come from an agent or a tool, so hidden characters are escaped.

use std::io::{self, Write};

use taskgate_core::text::visible;

/// Prints one escaped line to standard output. Unlike `println!`, it returns an error on a closed pipe.
macro_rules! outln {
    ($($arg:tt)*) => { $crate::cli::terminal::write_line(std::io::stdout(), &format!($($arg)*)) };
}

/// Like `outln!`, for standard error.
macro_rules! errln {
    ($($arg:tt)*) => { $crate::cli::terminal::write_line(std::io::stderr(), &format!($($arg)*)) };
}

pub(super) fn write_line(mut out: impl Write, line: &str) -> io::Result<()> {
    writeln!(out, "{}", visible(line))
}

pub(super) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_string_pretty(value)?.split('\n').try_for_each(|line| write_line(&mut out, line))?;
    Ok(out.flush()?)
}

/// Shows the log on standard error, where it explains why a server or a connection failed. With
/// `warnings_only`, each line starts with its level.
pub(super) fn show_log(warnings_only: bool) {
    let level = if warnings_only { tracing::Level::WARN } else { tracing::Level::INFO };
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level).with_ansi(false);
    log.with_level(warnings_only).with_target(false).without_time().log_internal_errors(false).init();
}
