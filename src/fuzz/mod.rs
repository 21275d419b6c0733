//! The bodies of the targets under `fuzz/`. Each panics if a property fails, and says whether its
//! input got past the parser. No release has this module.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a panic is the finding")]

mod call;
mod calls;
mod files;
mod shell;
mod slow;
mod values;

use std::path::Path;

use taskgate_core::policy::Policy;

pub use self::call::call;
pub use self::calls::calls;
pub use self::files::files;
pub use self::shell::shell;
pub use self::slow::slow;
pub use self::values::values;
pub use crate::server::fuzz::stream;
use crate::upstream::config::{PolicyFile, Secrets};

pub(crate) fn load(text: &str) -> Result<Policy, taskgate_core::yaml::Problems> {
    PolicyFile::parse(text, Path::new("fuzz.yaml"), Secrets::Unneeded, &Default::default())
        .map(|file| file.policy)
}

pub(crate) fn policy(text: &str) -> Policy {
    load(text).unwrap_or_else(|problems| panic!("{problems}"))
}

#[test]
fn every_seed_gets_past_its_parser_and_keeps_the_properties() {
    type Target = fn(&[u8]) -> bool;
    // Time means little in a test build on a busy machine, so here the clock stands still.
    let slow: Target = |bytes| slow(bytes, std::time::Duration::default);
    let targets: [(_, Target); 7] = [
        ("call", call),
        ("calls", calls),
        ("files", files),
        ("shell", shell),
        ("slow", slow),
        ("stream", stream),
        ("values", values),
    ];
    for (name, target) in targets {
        let seeds: Vec<_> = std::fs::read_dir(format!("fuzz/seeds/{name}")).unwrap().collect();
        assert!(!seeds.is_empty());
        for seed in seeds {
            let path = seed.unwrap().path();
            let was_a_finding = path.file_name().unwrap().to_string_lossy().starts_with("found-");
            assert!(target(&std::fs::read(&path).unwrap()) || was_a_finding, "{}", path.display());
        }
    }
}
