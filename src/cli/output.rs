//! Output that appears whole or not at all.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

/// Gathers in a temporary file, which only its owner can read. Dropping it leaves nothing behind.
pub(super) struct Output {
    draft: NamedTempFile,
    to: Destination,
}

enum Destination {
    Stdout,
    /// A device or a pipe, which must not be replaced.
    Stream(PathBuf),
    File(PathBuf),
}

impl Output {
    /// With no path, or `-`, it goes to standard output. A path that cannot be written fails now.
    pub(super) fn new(path: Option<&Path>) -> anyhow::Result<Self> {
        let to = match path.filter(|path| *path != Path::new("-")) {
            None => Destination::Stdout,
            Some(path) if path.exists() && !path.is_file() => {
                ensure!(!path.is_dir(), "{}: this is a folder; name a file", path.display());
                Destination::Stream(path.to_owned())
            }
            // A link stays, and what it points to is replaced.
            Some(path) => Destination::File(path.canonicalize().or_else(|_| std::path::absolute(path))?),
        };
        let draft = match &to {
            Destination::File(path) => {
                NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(|error| {
                    anyhow::anyhow!("{}: cannot be written: {}", path.display(), error.kind())
                })?
            }
            _ => NamedTempFile::new().context("a temporary file is needed")?,
        };
        Ok(Self { draft, to })
    }

    pub(super) fn draft(&mut self) -> &mut File {
        self.draft.as_file_mut()
    }

    pub(super) fn publish(mut self) -> anyhow::Result<()> {
        self.draft.rewind()?;
        match self.to {
            Destination::Stdout => drop(io::copy(&mut self.draft, &mut io::stdout().lock())?),
            Destination::Stream(path) => drop(io::copy(&mut self.draft, &mut File::create(path)?)?),
            Destination::File(path) => {
                self.draft.as_file().sync_data()?;
                self.draft.persist(&path).with_context(|| path.display().to_string())?;
            }
        }
        Ok(())
    }
}

/// Writes a finished text. A slip on the command line must not replace an input.
pub(super) fn write(path: Option<&Path>, text: &str, inputs: &[PathBuf]) -> anyhow::Result<()> {
    if let Some((path, Ok(existing))) = path.map(|path| (path, path.canonicalize())) {
        let is_input =
            inputs.iter().any(|input| input.canonicalize().is_ok_and(|it| existing.starts_with(it)));
        // A glob after the flag gives it the first policy or trace.
        let extension = existing.extension().unwrap_or_default();
        let looks_like_one = ["yaml", "yml", "jsonl"].iter().any(|it| extension.eq_ignore_ascii_case(it));
        ensure!(
            !is_input && !looks_like_one,
            "{}: the output would replace an input; name another file",
            path.display()
        );
    }
    let mut output = Output::new(path)?;
    output.draft().write_all(text.as_bytes())?;
    output.publish()
}
