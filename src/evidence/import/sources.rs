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

use super::selection::TranscriptFilter;
use crate::files::{is_hidden, walk};

const MAX_CONVERSATION: u64 = 64 << 20;

pub(crate) enum ImportInput {
    Document {
        /// The file's name, with the line number for JSON Lines.
        name: String,
        value: Value,
    },
    /// A file of another type, in a folder or an archive.
    Skipped,
    /// A transcript that the selection leaves out. It is not read.
    NotChosen,
}

type InputVisitor<'a> = &'a mut dyn FnMut(ImportInput) -> Result<()>;

/// Calls `visit` with every input under `path`, in order of name. `output` is the canonical path of the
/// file that will be written, which must not be one of the inputs.
pub(crate) fn read(
    path: &Path,
    output: Option<&Path>,
    selection: &mut TranscriptFilter,
    visit: InputVisitor,
) -> Result<()> {
    for entry in walk(path) {
        let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
        let name = entry.path().to_string_lossy();
        if entry.file_type().is_dir() {
            continue;
        }
        let is_archive = ends_with(&name, &[".tar.gz", ".tgz"]);
        if entry.depth() > 0 && !is_archive && !is_transcript(&name) {
            visit(ImportInput::Skipped)?;
            continue;
        }
        let is_output = output.is_some() && entry.path().canonicalize().ok().as_deref() == output;
        ensure!(!is_output, "{name}: this is both an input and the output; write the trace elsewhere");
        let open = || File::open(entry.path()).with_context(|| name.to_string());
        // This is empty for a file that was named directly.
        let inside = entry.path().strip_prefix(path).unwrap_or(entry.path());
        if is_archive {
            read_archive(open()?, inside, selection, visit).with_context(|| name.to_string())?;
        } else if selection.chooses(if entry.depth() == 0 { path } else { inside }) {
            read_documents(&name, open()?, visit)?;
        } else {
            visit(ImportInput::NotChosen)?;
        }
    }
    Ok(())
}

/// The archive is streamed, and nothing is unpacked to disk. `place` is its path inside the folder that holds it.
fn read_archive(
    file: File,
    place: &Path,
    selection: &mut TranscriptFilter,
    visit: InputVisitor,
) -> Result<()> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(file));
    for entry in archive.entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let (name, kind) = (path.to_string_lossy(), entry.header().entry_type());
        if kind.is_dir() || kind.is_pax_global_extensions() || is_hidden(&path) {
            continue;
        }
        if !is_transcript(&name) {
            visit(ImportInput::Skipped)?;
        } else if selection.chooses(&place.join(&path)) {
            ensure!(kind.is_file(), "{name}: this is a link, not a file");
            read_documents(&name, entry, visit)?;
        } else {
            visit(ImportInput::NotChosen)?;
        }
    }
    // Read to the end, where the checksum is verified.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
}

fn read_documents(name: &str, bytes: impl Read, visit: InputVisitor) -> Result<()> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (mut reader, mut text) = (BufReader::new(decoded).take(MAX_CONVERSATION + 1), String::new());
    if !ends_with(name, &[".jsonl", ".ndjson"]) {
        let read = reader.read_to_string(&mut text);
        return parse_document(name, read.map(|_| text.as_str()), visit).with_context(|| name.to_owned());
    }
    for line in 1_u64.. {
        text.clear();
        reader.set_limit(MAX_CONVERSATION + 1);
        match reader.read_line(&mut text) {
            Ok(0) => break,
            Ok(_) if text.trim().is_empty() => {}
            read => {
                let name = format!("{name}:{line}");
                parse_document(&name, read.map(|_| text.trim_end()), visit).context(name)?;
            }
        }
    }
    Ok(())
}

fn parse_document(name: &str, text: io::Result<&str>, visit: InputVisitor) -> Result<()> {
    let text = text?;
    let limit = ByteSize(MAX_CONVERSATION);
    ensure!(text.len() as u64 <= limit.0, "a conversation may be at most {limit}");
    let value = json::document(text).with_context(|| {
        let mut lines = text.lines().filter(|line| !line.trim().is_empty());
        if lines.next().is_some_and(|first| json::document(first).is_ok()) {
            "a file with a conversation on each line must end in .jsonl"
        } else {
            "not one JSON value"
        }
    })?;
    visit(ImportInput::Document { name: name.to_owned(), value })
}

fn is_transcript(name: &str) -> bool {
    ends_with(name, &[".json", ".jsonl", ".ndjson"])
}

fn ends_with(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}
