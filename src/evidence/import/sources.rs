//! Finds the JSON documents in files, folders and archives, and reads them one at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde_json::Value;
use taskgate_core::json;
use walkdir::WalkDir;

const MAX_CONVERSATION: u64 = 64 << 20;

pub(crate) enum Source {
    Document {
        /// The file's name, with the line for JSON Lines.
        name: String,
        value: Value,
    },
    /// A file of another type, in a folder or an archive.
    Skipped,
}

type Take<'a> = &'a mut dyn FnMut(Source) -> Result<()>;

/// Gives `take` everything under `path`, a folder's files in the order of their names. `output` is
/// the canonical path of a file that must not be among them, as it is about to be replaced.
pub(crate) fn read(path: &Path, output: Option<&Path>, take: Take) -> Result<()> {
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|it| it.depth() == 0 || !is_hidden(Path::new(it.file_name()))) {
        let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
        let name = entry.path().to_string_lossy();
        if entry.file_type().is_dir() {
            continue;
        }
        let is_archive = ends_with(&name, &[".tar.gz", ".tgz"]);
        if entry.depth() > 0 && !is_archive && !is_transcript(&name) {
            take(Source::Skipped)?;
            continue;
        }
        ensure!(
            output.is_none() || entry.path().canonicalize().ok().as_deref() != output,
            "{name}: this is both an input and the output; write the trace elsewhere"
        );
        let file = File::open(entry.path()).with_context(|| name.to_string())?;
        if is_archive {
            archive(file, take).with_context(|| name.to_string())?;
        } else {
            documents(&name, file, take)?;
        }
    }
    Ok(())
}

/// Nothing is unpacked to disk.
fn archive(file: File, take: Take) -> Result<()> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(file));
    for entry in archive.entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let (name, kind) = (path.to_string_lossy(), entry.header().entry_type());
        if kind.is_dir() || kind.is_pax_global_extensions() || is_hidden(&path) {
            continue;
        }
        if is_transcript(&name) {
            ensure!(kind.is_file(), "{name}: this is a link, not a file");
            documents(&name, entry, take)?;
        } else {
            take(Source::Skipped)?;
        }
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
}

fn documents(name: &str, bytes: impl Read, take: Take) -> Result<()> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (mut reader, mut text) = (BufReader::new(decoded).take(MAX_CONVERSATION + 1), String::new());
    if !ends_with(name, &[".jsonl", ".ndjson"]) {
        let read = reader.read_to_string(&mut text);
        return document(name, read.map(|_| text.as_str()), take).with_context(|| name.to_owned());
    }
    for line in 1_u64.. {
        text.clear();
        reader.set_limit(MAX_CONVERSATION + 1);
        match reader.read_line(&mut text) {
            Ok(0) => break,
            Ok(_) if text.trim().is_empty() => {}
            read => {
                let name = format!("{name}:{line}");
                document(&name, read.map(|_| text.trim_end()), take).context(name)?;
            }
        }
    }
    Ok(())
}

fn document(name: &str, text: io::Result<&str>, take: Take) -> Result<()> {
    let text = text?;
    ensure!(
        text.len() as u64 <= MAX_CONVERSATION,
        "a conversation may be at most {}",
        ByteSize(MAX_CONVERSATION)
    );
    let value = json::document(text).with_context(|| {
        let mut lines = text.lines().filter(|line| !line.trim().is_empty());
        if lines.next().is_some_and(|first| json::document(first).is_ok()) {
            "a file with a conversation on each line must end in .jsonl"
        } else {
            "not one JSON value"
        }
    })?;
    take(Source::Document { name: name.to_owned(), value })
}

fn is_transcript(name: &str) -> bool {
    ends_with(name, &[".json", ".jsonl", ".ndjson"])
}

fn ends_with(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Such as `.git`, and the `._` files that macOS puts in an archive.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
