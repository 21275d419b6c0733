//! The repository's Markdown pages, split into prose and fenced blocks.

use std::fs;
use std::path::Path;

pub struct Page {
    /// From the repository's root.
    pub file: String,
    pub prose: String,
    pub fenced: Vec<Block>,
}

pub struct Block {
    /// The file and the line of the opening fence.
    pub place: String,
    /// The words after the fence: a language, then marks such as `fragment` or `file=a.csv`.
    info: Vec<String>,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let names =
            [vec!["README.md".into(), "SECURITY.md".into()], files("docs", "md"), files("examples", "md")];
        names.concat().into_iter().map(Self::read).collect()
    }

    fn read(file: String) -> Self {
        let (mut prose, mut fenced, mut open) = (String::new(), Vec::new(), None::<Block>);
        for (line, number) in read(&file).split_inclusive('\n').zip(1..) {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(_), Some(_)) => fenced.extend(open.take()),
                (Some(info), None) => {
                    let info = info.split_whitespace().map(String::from).collect();
                    open = Some(Block { place: format!("{file}:{number}"), info, text: String::new() });
                }
                (None, Some(block)) => block.text.push_str(line),
                (None, None) => prose.push_str(line),
            }
        }
        assert!(open.is_none(), "{file}: a fence is never closed");
        Self { file, prose, fenced }
    }

    pub fn blocks(&self, language: &str) -> impl Iterator<Item = &Block> {
        self.fenced.iter().filter(move |block| block.info.first().is_some_and(|it| it == language))
    }
}

impl Block {
    /// The value of a mark; empty for one that has none.
    pub fn mark(&self, name: &str) -> Option<&str> {
        let mut marks = self.info.iter().skip(1).map(|word| word.split_once('=').unwrap_or((word, "")));
        marks.find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn read(file: &str) -> String {
    fs::read_to_string(root().join(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

/// The files below a folder of the repository whose names end like this, but for hidden ones and caches.
pub fn files(folder: &str, ending: &str) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root().join(folder)).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.starts_with(['.', '_']) {
            continue;
        } else if entry.path().is_dir() {
            found.extend(files(&format!("{folder}/{name}"), ending));
        } else if name.ends_with(ending) {
            found.push(format!("{folder}/{name}"));
        }
    }
    found.sort();
    found
}
