//! Chooses transcripts by their paths.

use std::path::Path;

use anyhow::{Result, bail};
use wildmatch::WildMatch;

/// The default chooses every transcript.
#[derive(Default)]
pub(crate) struct TranscriptFilter {
    only: Vec<PathGlob>,
    skip: Vec<PathGlob>,
    /// The first path that was met, to show what a glob is compared with.
    example: Option<String>,
}

/// A glob matches a path if it matches one of its parts, or several parts in a row. So `banking` matches
/// `runs/banking/1.json`, and does not match `runs/banking-old/1.json`.
struct PathGlob {
    written: String,
    pattern: WildMatch,
    has_matched: bool,
}

impl TranscriptFilter {
    pub(crate) fn new(only: &[String], skip: &[String]) -> Self {
        let globs = |written: &[String]| written.iter().map(|glob| PathGlob::new(glob)).collect();
        Self { only: globs(only), skip: globs(skip), example: None }
    }

    pub(super) fn chooses(&mut self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.example.get_or_insert_with(|| path.to_string());
        // The second slash lets `*/banking/*` match a folder at the top too.
        let enclosed = format!("//{path}//");
        let any_matches = |globs: &mut [PathGlob]| {
            globs.iter_mut().map(|glob| glob.matches(&enclosed)).filter(|matches| *matches).count() > 0
        };
        let (is_wanted, is_skipped) = (any_matches(&mut self.only), any_matches(&mut self.skip));
        (is_wanted || self.only.is_empty()) && !is_skipped
    }

    /// A glob that matches nothing is most likely misspelt, and the trace would not hold what was meant.
    pub(crate) fn ensure_every_glob_matched(&self) -> Result<()> {
        for (flag, globs) in [("--only", &self.only), ("--skip", &self.skip)] {
            if let Some(glob) = globs.iter().find(|glob| !glob.has_matched) {
                let example = self.example.as_deref().unwrap_or_default();
                bail!("{flag} `{}` matches no transcript; their paths look like `{example}`", glob.written);
            }
        }
        Ok(())
    }
}

impl PathGlob {
    fn new(written: &str) -> Self {
        let parts = written.trim_start_matches("./").trim_matches('/');
        // An empty glob, as from a variable that is not set, must not match every path.
        let pattern = WildMatch::new(&if parts.is_empty() { String::new() } else { format!("*/{parts}/*") });
        Self { written: written.to_owned(), pattern, has_matched: false }
    }

    fn matches(&mut self, enclosed_path: &str) -> bool {
        let matches = self.pattern.matches(enclosed_path);
        self.has_matched |= matches;
        matches
    }
}
