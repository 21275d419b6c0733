//! Reads the source, and checks that imports point one way and form no circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each top-level module of `src/`, with the others that it may import.
const LAYERS: &[(&str, &[&str])] = &[
    ("cli", &["server", "evidence", "authoring", "lab", "upstream", "store"]),
    ("lab", &["server", "upstream", "store"]),
    ("server", &["upstream", "store"]),
    ("evidence", &["upstream", "store"]),
    ("authoring", &["upstream", "store"]),
    ("library", &["upstream"]),
    ("upstream", &[]),
    ("store", &[]),
];
/// Any module may import these, and they import nothing.
const LEAVES: &[&str] = &["case_result", "files", "html", "memory"];
/// Code in a module with one of these names is test code, and may import anything.
const TEST_MODULES: &[&str] = &["tests", "testing", "fuzz"];

#[test]
fn imports_point_one_way() {
    let source = Crate::read("src");
    for name in source.modules.keys().filter(|module| !is_test_code(module)).filter_map(|it| it.first()) {
        let is_listed = LEAVES.contains(&name.as_str()) || LAYERS.iter().any(|(layer, _)| layer == name);
        assert!(is_listed, "add `{name}` to LAYERS or LEAVES");
    }
    let forbidden = source.forbidden_imports();
    assert!(forbidden.is_empty(), "these imports point the wrong way:\n{}", forbidden.join("\n"));
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let source = Crate::read("src");
    let mut circles = Crate::read("crates/core/src").circles(&[]);
    circles.extend(LAYERS.iter().flat_map(|(group, _)| source.circles(&[group])));
    assert!(circles.is_empty(), "these modules import each other:\n{}", circles.join("\n"));
}

#[test]
fn an_import_is_seen_however_it_is_written() {
    let forbidden = |store: &str| {
        let files = [("", "pub use server::Guard;"), ("server", "pub struct Guard;"), ("store/a", store)];
        Crate::parse(files).forbidden_imports()
    };
    for text in [
        "use crate::server::Guard;",
        "use super::super::server;",
        "use crate::{files, server::{self as s}};",
        "use {std::io, crate::server::*};",
        "use crate::Guard;",
        "use crate as root; type T = root::server::Guard;",
        "use crate::*; type T = server::Guard;",
        "mod inner { fn f() { super::super::super::server::start::<u8>() } }",
        "mod tests { fn f() {} } const Q: char = '\"'; type T = crate::server::Guard;",
    ] {
        assert_ne!(forbidden(text), [""; 0], "{text}");
    }
    for text in ["// crate::server", "const T: &str = \"crate::server\";", "mod tests { use crate::server; }"]
    {
        assert_eq!(forbidden(text), [""; 0], "{text}");
    }
}

#[test]
fn a_circle_is_named_even_through_a_re_export() {
    let files = [("", "pub use c::*;"), ("a", "use super::b;"), ("b/x", "use crate::C;"), ("b", "")];
    let source = Crate::parse(files.into_iter().chain([("c", "pub struct C(crate::a::A);")]));
    assert_eq!(source.circles(&[]), ["a -> b -> c -> a (a uses b; b::x uses c; c uses a)"]);
}

/// The segments of a path such as `crate::store::Journal`, or of a module's place in its crate.
type Segments = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

#[derive(Default)]
struct Module {
    /// Every path in its code, in `use` declarations and elsewhere.
    paths: Vec<Segments>,
    /// The names that its `use` declarations introduce, each with its path. A glob has the name `*`.
    imports: Vec<(String, Segments)>,
    items: BTreeSet<String>,
}

impl Crate {
    fn read(folder: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let entries = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
        let files: Vec<_> = entries
            .filter_map(|path| {
                let name = path.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?;
                let module = if matches!(name, "lib" | "main") { "" } else { name.trim_end_matches("/mod") };
                Some((module.to_owned(), std::fs::read_to_string(&path).unwrap()))
            })
            .collect();
        Self::parse(files.iter().map(|(module, text)| (module.as_str(), text.as_str())))
    }

    /// Each file is a module's place, such as `store/journal`, and its text.
    fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        // Comments, strings and characters match outside the group, which drops them.
        let lexer = r###"(?s)//[^\n]*|/\*.*?\*/|b?r##".*?"##|b?r#".*?"#|b?r"[^"]*"|b?"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|(\w+|::|\S)"###;
        let (lexer, mut source) = (Regex::new(lexer).unwrap(), Self::default());
        for (module, text) in files {
            let tokens: Vec<_> =
                lexer.captures_iter(text).filter_map(|it| Some(it.get(1)?.as_str())).collect();
            let module: Segments = module.split_terminator('/').map(String::from).collect();
            source.parse_block(&module, &mut tokens.as_slice());
        }
        source
    }

    /// Reads up to the brace that closes the block, or to the end of the file.
    fn parse_block(&mut self, place: &[String], tokens: &mut &[&str]) {
        loop {
            let module = self.modules.entry(place.to_vec()).or_default();
            match *tokens {
                [] => return,
                ["}", rest @ ..] => return *tokens = rest,
                ["{", rest @ ..] => {
                    *tokens = rest;
                    self.parse_block(place, tokens);
                }
                ["mod", name, "{", rest @ ..] => {
                    *tokens = rest;
                    self.parse_block(&[place, &[name.to_string()]].concat(), tokens);
                }
                ["#", "[", "path", ..] => panic!("{place:?}: `#[path]` hides which module a file belongs to"),
                ["struct" | "enum" | "trait" | "type" | "fn" | "const" | "static", name, ..] => {
                    module.items.insert(name.to_string());
                    *tokens = &tokens[1..];
                }
                ["use", rest @ ..] => {
                    *tokens = rest;
                    let imports = parse_path(Vec::new(), tokens);
                    module.paths.extend(imports.iter().map(|(_, path)| path.clone()));
                    module.imports.extend(imports);
                }
                [_, "::", ..] => {
                    module.paths.extend(parse_path(Vec::new(), tokens).into_iter().map(|it| it.1))
                }
                [_, rest @ ..] => *tokens = rest,
            }
        }
    }

    /// Every pair of modules where the first, which is not test code, uses the second.
    fn dependencies(&self) -> BTreeSet<(Segments, Segments)> {
        let mut pairs = BTreeSet::new();
        for (place, module) in self.modules.iter().filter(|(place, _)| !is_test_code(place)) {
            let used = module.paths.iter().flat_map(|path| self.resolve(place, path, 0).unwrap_or_default());
            pairs.extend(used.map(|used| (place.clone(), used)));
        }
        pairs
    }

    /// The modules that `path` passes through from `place`, with re-exports followed. `None` if the
    /// module at `place` does not know the path's first name, as with the name of another crate.
    fn resolve(&self, place: &[String], path: &[String], depth: usize) -> Option<Vec<Segments>> {
        let Some((name, rest)) = path.split_first() else { return Some(Vec::new()) };
        let child = [place, std::slice::from_ref(name)].concat();
        let next = match name.as_str() {
            "crate" => Vec::new(),
            "self" => place.to_vec(),
            "super" => place.split_last()?.1.to_vec(),
            _ if self.modules.contains_key(&child) => child,
            _ => {
                // The limit ends the search in `use anyhow::anyhow`, which seems to name itself.
                let module = self.modules.get(place).filter(|_| depth < 6)?;
                let imported = module.imports.iter().find_map(|(alias, target)| {
                    if alias == name {
                        return self.resolve(place, &[target, rest].concat(), depth + 1);
                    }
                    let glob = (alias == "*").then_some(target)?;
                    let globbed = self.resolve(place, glob, depth + 1)?.pop()?;
                    let mut visited = self.resolve(&globbed, path, depth + 1)?;
                    visited.insert(0, globbed);
                    Some(visited)
                });
                return imported.or_else(|| module.items.contains(name).then(Vec::new));
            }
        };
        let visited = self.resolve(&next, rest, depth).unwrap_or_default();
        Some([vec![next], visited].concat())
    }

    fn forbidden_imports(&self) -> Vec<String> {
        let is_allowed = |from: &str, to: &str| {
            let is_below = LAYERS.iter().any(|(layer, below)| *layer == from && below.contains(&to));
            from == to || is_below || (LEAVES.contains(&to) && !LEAVES.contains(&from))
        };
        let pairs = self.dependencies().into_iter();
        pairs
            .filter(|(from, to)| from.first().zip(to.first()).is_some_and(|(from, to)| !is_allowed(from, to)))
            .map(|(from, to)| describe(&from, &to))
            .collect()
    }

    /// The circles among the modules directly inside `parent`. Each comes with an import for every step.
    fn circles(&self, parent: &[&str]) -> Vec<String> {
        let sibling =
            |place: &Segments| place.get(parent.len()).filter(|_| place[..parent.len()] == *parent).cloned();
        let mut examples = BTreeMap::new();
        for (from, to) in self.dependencies() {
            if let Some(edge) = sibling(&from).zip(sibling(&to)).filter(|(from, to)| from != to) {
                examples.entry(edge).or_insert_with(|| describe(&from, &to));
            }
        }
        let (mut circles, mut reported) = (Vec::new(), BTreeSet::new());
        for (start, _) in examples.keys() {
            // A breadth-first search finds the shortest way back to `start`.
            let (mut routes, mut seen) = (vec![vec![start]], BTreeSet::new());
            while !routes.is_empty() && !reported.contains(start) {
                let route = routes.remove(0);
                if route.len() > 1 && route.ends_with(&[start]) {
                    let names: Vec<_> = route.iter().map(|name| name.as_str()).collect();
                    let steps = route.windows(2).map(|step| &*examples[&(step[0].clone(), step[1].clone())]);
                    circles.push(format!(
                        "{} ({})",
                        names.join(" -> "),
                        steps.collect::<Vec<_>>().join("; ")
                    ));
                    reported.extend(route);
                    continue;
                }
                let onward = examples.keys().filter(|(from, to)| route.ends_with(&[from]) && seen.insert(to));
                routes.extend(onward.map(|(_, to)| [&route[..], &[to]].concat()));
            }
        }
        circles
    }
}

/// Reads a path, which may branch at braces. Returns each full path with the name that it introduces.
fn parse_path(mut path: Segments, tokens: &mut &[&str]) -> Vec<(String, Segments)> {
    let mut name = tokens.split_off_first().unwrap().to_string();
    if name == "{" {
        let mut paths = Vec::new();
        while tokens[0] != "}" {
            paths.extend(parse_path(path.clone(), tokens));
            *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
        }
        *tokens = &tokens[1..];
        return paths;
    }
    match name.as_str() {
        "*" => {}
        "self" if !path.is_empty() => name = path[path.len() - 1].clone(),
        _ => path.push(name.clone()),
    }
    match *tokens {
        ["::", rest @ ..] => {
            *tokens = rest;
            parse_path(path, tokens)
        }
        ["as", alias, rest @ ..] => {
            *tokens = rest;
            vec![(alias.to_string(), path)]
        }
        _ => vec![(name, path)],
    }
}

fn is_test_code(place: &[String]) -> bool {
    place.iter().any(|name| TEST_MODULES.contains(&name.as_str()))
}

fn describe(from: &[String], to: &[String]) -> String {
    format!("{} uses {}", from.join("::"), to.join("::"))
}
