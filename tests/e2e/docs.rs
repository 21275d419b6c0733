//! Checks that the README and the docs describe what the binary really does.
//! `docs/testing.md` explains how each kind of code block is checked.

mod page;
mod shell;

use std::fs;

use regex::Regex;
use serde_json::Value;

use self::page::{Page, files, read, root};
use self::shell::{assert_shows, run_examples};
use crate::rig::{Folder, LIBRARY, Rig, Run};

#[test]
fn shell_examples_print_what_is_shown() {
    let pages = Page::all();
    assert!(pages.iter().filter(|page| !needs_other_programs(page)).map(run_examples).sum::<usize>() > 0);
}

#[test]
#[ignore = "needs python3 and curl"]
fn shell_examples_with_other_programs_print_what_is_shown() {
    let pages = Page::all();
    assert!(pages.iter().filter(|page| needs_other_programs(page)).map(run_examples).sum::<usize>() > 0);
}

fn needs_other_programs(page: &Page) -> bool {
    let programs = Regex::new(r"\b(python3|curl) ").unwrap();
    page.blocks("console").any(|block| programs.is_match(&block.text))
}

#[test]
fn proposals_get_the_replies_shown() {
    let library = Rig::with(&read("policies/library.yaml"));
    let rig = library.file("library.json", read("policies/library.json")).start();
    let mut seen = 0;
    for page in Page::all() {
        for (proposal, reply) in page.fenced.iter().zip(page.fenced.iter().skip(1)) {
            let Some(kind) = proposal.mark("proposal") else { continue };
            assert_shows(&reply.place, &reply.text, &rig.open(kind).say(&proposal.text).text());
            seen += 1;
        }
    }
    assert!(seen > 0);
}

#[test]
fn every_yaml_block_is_a_policy_or_an_excerpt_of_a_file() {
    for page in Page::all() {
        // A policy may include a file that its page has shown.
        let folder = Folder::new();
        for block in page.blocks("yaml") {
            if let Some(name) = block.mark("file") {
                folder.write(name, &block.text);
            }
            if let Some(file) = block.mark("excerpt") {
                let whole = read(file);
                let mut rest = whole.lines();
                for line in block.text.lines() {
                    assert!(rest.any(|it| it == line), "{}: {file} lacks {line:?}", block.place);
                }
            } else if block.mark("file") == Some("approvers.yaml") {
                folder.run("approvals check approvers.yaml").exits(0);
            } else if !block.mark("file").is_some_and(|name| name.ends_with(".cases.yaml")) {
                let version = if block.mark("fragment").is_some() { "version: 1\n" } else { "" };
                assert_is_policy(&folder, &block.place, &format!("{version}{}", block.text));
            }
        }
    }
}

#[test]
fn every_shipped_policy_loads_without_a_warning_and_fits_the_editor_schema() {
    let mut policies = [files("policies", "yaml"), files("examples", "yaml")].concat();
    policies.retain(|file| read(file).lines().any(|line| line.starts_with("version:")));
    assert!(policies.len() >= 2);
    for file in policies {
        assert_is_policy(&Folder::new(), &file, &read(&file));
        let check = ["check", "--strict", "--no-secrets"];
        Run::of(Folder::new().taskgate().args(check).arg(root().join(file))).exits(0);
    }
}

fn assert_is_policy(folder: &Folder, place: &str, text: &str) {
    folder.write("policy.yaml", text);
    let run = folder.run("check --no-secrets policy.yaml");
    assert_eq!(run.code, Some(0), "{place}: {}", run.stderr);
    let policy: Value = serde_saphyr::from_str(text).unwrap();
    if let Err(error) = jsonschema::validate(&editor_schema(), &policy) {
        panic!("{place}: the editor schema refuses {}: {error}", error.instance_path());
    }
}

fn editor_schema() -> Value {
    serde_json::from_str(&read("docs/policy.schema.json")).unwrap()
}

#[test]
fn the_editor_schema_is_current_and_refuses_a_misspelt_key() {
    let printed: Value = serde_json::from_str(&Folder::new().run("schema").exits(0).stdout).unwrap();
    assert!(printed == editor_schema(), "run `cargo run -- schema > docs/policy.schema.json`");
    let misspelt = serde_saphyr::from_str(&LIBRARY.replace("max_calls", "max_call")).unwrap();
    assert!(!jsonschema::is_valid(&printed, &misspelt));
}

#[test]
fn every_policy_key_and_word_is_documented() {
    fn collect(schema: &Value, names: &mut Vec<String>) {
        match schema {
            Value::Object(object) => {
                let keys = object.get("properties").and_then(Value::as_object);
                names.extend(keys.into_iter().flat_map(|keys| keys.keys().cloned()));
                let words = object.get("enum").and_then(Value::as_array);
                names.extend(words.into_iter().flatten().filter_map(Value::as_str).map(String::from));
                object.values().for_each(|inner| collect(inner, names));
            }
            Value::Array(items) => items.iter().for_each(|inner| collect(inner, names)),
            _ => {}
        }
    }
    let mut names = Vec::new();
    collect(&editor_schema(), &mut names);
    let docs = Page::all().into_iter().map(|page| page.prose).collect::<String>();
    let missing = names.iter().filter(|name| !docs.contains(&format!("`{name}`")));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
    assert!(names.iter().any(|name| name == "max_calls"));
}

#[test]
fn the_documented_metrics_are_the_ones_served() {
    let policy = LIBRARY.replace("upstreams:", "upstreams:\n  gpt: { openai: '${TOOL_URL}/v1' }");
    let rig = Rig::with(&policy).flags("--off permission").start();
    // A family with labels appears with its first sample.
    rig.open("hours").call("export", "contacts".into()).completed();
    let served = captures(r"(?m)^# TYPE (\w+)", &rig.control("GET /metrics").send().text());
    assert_eq!(served, captures(r"(?m)^\| `(taskgate_\w+)`", &read("docs/reference/operations.md")));
}

#[test]
fn every_command_and_every_flag_and_variable_of_serve_is_documented() {
    let (folder, page) = (Folder::new(), read("docs/reference/cli.md"));
    let mut settings = captures(r"(--[a-z-]+|TASKGATE_[A-Z_]+)", &folder.run("serve --help").exits(0).stdout);
    settings.retain(|name| name != "--help");
    let serve = page.split("\n## ").find(|section| section.starts_with("Serve")).unwrap();
    assert_eq!(settings, captures(r"\| `(--[a-z-]+|TASKGATE_[A-Z_]+)`", serve));

    let mut commands = captures(r"(?m)^  ([a-z]+)  ", &folder.run("--help").exits(0).stdout);
    commands.retain(|name| name != "help");
    assert_eq!(commands, captures(r"(?m)^\| `taskgate ([a-z]+)", &page));
}

#[test]
fn links_lead_to_files_and_headings() {
    let pages = Page::all();
    for page in &pages {
        let here = root().join(&page.file);
        for link in captures(r"\]\(([^):]+)\)", &page.prose) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { here.clone() } else { here.with_file_name(file) };
            assert!(target.exists(), "{}: nothing at {link}", page.file);
            if !anchor.is_empty() {
                let headings = captures(r"(?m)^#+ (.+)", &fs::read_to_string(target).unwrap());
                let slug = |heading: &String| {
                    let dashed = heading.to_lowercase().replace(' ', "-");
                    dashed.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
                };
                assert!(headings.iter().any(|it| slug(it) == anchor), "{}: no heading for {link}", page.file);
            }
        }
    }
}

#[test]
fn the_readme_and_the_index_list_every_page() {
    let (readme, index) = (read("README.md"), read("docs/README.md"));
    for file in files("docs", "md") {
        assert!(readme.contains(&format!("]({file})")), "the README does not list {file}");
        let page = file.strip_prefix("docs/").unwrap();
        assert!(
            page == "README.md" || index.contains(&format!("]({page})")),
            "the index does not list {page}"
        );
    }
}

#[test]
fn the_tests_that_the_threat_model_and_the_faults_page_cite_exist() {
    let folders = ["crates", "src", "tests"];
    let source: String = folders.iter().flat_map(|it| files(it, "rs")).map(|it| read(&it)).collect();
    let pages = read("docs/threat-model.md") + &read("docs/reference/faults.md");
    let cited = captures(r"`([a-z]+(?:_[a-z]+){3,})`", &pages);
    assert!(cited.len() >= 7);
    let missing = cited.iter().filter(|name| !source.contains(&format!("fn {name}(")));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
}

/// What the pattern's group matches in the text, sorted and without repeats.
fn captures(pattern: &str, text: &str) -> Vec<String> {
    let mut found: Vec<_> =
        Regex::new(pattern).unwrap().captures_iter(text).map(|it| it[1].to_owned()).collect();
    found.sort();
    found.dedup();
    found
}
