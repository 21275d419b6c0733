//! Types a page's `console` blocks into one shell, in a folder that looks like a fresh clone.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use regex::{Captures, Regex};

use super::page::{Page, files, read};
use crate::rig::{Folder, wait_for, wait_until};

/// The ports that the docs and the examples name.
const PORTS: [&str; 3] = ["8080", "8081", "9000"];

/// Runs the page's commands, and says how many there were.
pub fn run_examples(page: &Page) -> usize {
    let mut shell = Shell::start();
    for block in &page.fenced {
        if let Some(name) = block.mark("file") {
            shell.folder.write(name, shell.ports.replace(&block.text));
        }
    }
    for block in page.blocks("console") {
        let text = shell.ports.replace(&block.text);
        let steps = text.strip_prefix("$ ").unwrap_or_else(|| panic!("{}: no `$ ` command", block.place));
        for step in steps.split("\n$ ") {
            let mut ends = step.match_indices('\n').map(|(at, _)| at);
            let end = ends.find(|at| !step[..*at].ends_with('\\')).unwrap_or(step.len());
            shell.run(&block.place, &step[..end], &step[end..]);
        }
    }
    shell.commands
}

#[track_caller]
pub fn assert_shows(place: &str, shown: &str, printed: &str) {
    assert!(shows(shown, printed), "{place} shows:\n{shown}\nbut the output is:\n{printed}");
}

/// White space does not count, and `…` stands for anything.
fn shows(shown: &str, printed: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let pattern = squeezed(shown).split('…').map(regex::escape).collect::<Vec<_>>().join(".*");
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&squeezed(printed))
}

struct Shell {
    bash: Child,
    folder: Folder,
    ports: Ports,
    commands: usize,
}

impl Shell {
    fn start() -> Self {
        let (folder, ports) = (Folder::new(), Ports::free());
        for file in [files("policies", ""), files("examples", "")].concat() {
            folder.write(&file, ports.replace(&read(&file)));
        }
        let built = Path::new(env!("CARGO_BIN_EXE_taskgate")).parent().unwrap();
        let mut bash = folder.command("bash");
        bash.env("PATH", format!("{}:{}", built.display(), env::var("PATH").unwrap()))
            .env("TASKGATE_LISTEN", ports.replace("127.0.0.1:8080"))
            .env("TASKGATE_CONTROL", ports.replace("127.0.0.1:8081"))
            .env("no_proxy", "127.0.0.1");
        let bash = bash.stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        Self { bash, folder, ports, commands: 0 }
    }

    fn run(&mut self, place: &str, command: &str, shown: &str) {
        self.commands += 1;
        let [output, status] =
            ["output", "status"].map(|it| self.folder.path(&format!(".{it}{}", self.commands)));
        let typed = format!("{{ {command}\n}} </dev/null >{output:?} 2>&1; echo $? >{status:?}\n");
        self.bash.stdin.as_ref().unwrap().write_all(typed.as_bytes()).unwrap();

        let place = format!("{place}: `{command}`");
        let status = wait_for(&place, || fs::read_to_string(&status).ok().filter(|it| it.ends_with('\n')));
        let printed = || fs::read_to_string(&output).unwrap();
        if command.ends_with('&') {
            wait_until(&format!("{place} to print{shown}"), || shows(shown, &printed()));
        } else {
            assert_shows(&place, shown, &printed());
        }
        assert_eq!(status.trim(), "0", "{place} failed: {}", printed());
    }
}

impl Drop for Shell {
    /// Ends the shell's process group, and so whatever the page left running.
    fn drop(&mut self) {
        Command::new("bash").args(["-c", &format!("kill -KILL -- -{}", self.bash.id())]).status().ok();
        self.bash.wait().ok();
    }
}

/// A free port for each of [`PORTS`].
struct Ports([u16; 3]);

impl Ports {
    fn free() -> Self {
        let held = PORTS.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
        Self(held.map(|listener| listener.local_addr().unwrap().port()))
    }

    fn replace(&self, text: &str) -> String {
        let named = Regex::new(&format!(r"\b({})\b", PORTS.join("|"))).unwrap();
        let free =
            |found: &Captures| self.0[PORTS.iter().position(|it| *it == &found[0]).unwrap()].to_string();
        named.replace_all(text, free).into_owned()
    }
}

#[test]
fn only_white_space_and_ellipses_may_differ() {
    assert!(shows("{\"a\": \"…\",\n \"b\": 1}", r#"{"a":"x","b":1}"#));
    assert!(!shows(r#"{"a": "…", "b": 1}"#, r#"{"a":"x","b":2}"#));
    assert!(!shows("ok", "ok, with a warning"));
    assert!(!shows("", "anything"));
}
