//! Compares what the guard reads in a command line with what real programs do with it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use proptest::collection::vec;
use proptest::sample::select;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use taskgate_core::testing::shell::{LineReading, only_edits, read_line};
use taskgate_core::{DeclaredFiles, Disk};

/// No piece names a real program, or starts a path at the root, so a line can touch nothing outside its folder.
const PIECES: &[&str] = &[
    " ",
    " ",
    " ",
    " ",
    " ",
    " ",
    " p ",
    " q ",
    "p",
    "a",
    "b",
    "d/",
    "ab",
    "1",
    "2",
    "-",
    "é",
    ".",
    ",",
    ":",
    "=",
    "A=",
    "x=1 ",
    "'",
    "'",
    "\"",
    "\"",
    "''",
    "'a b'",
    "\"a b\"",
    "\\",
    "\\\\",
    "\\\n",
    "\\ ",
    "\\\"",
    "\\$",
    "\n",
    "\n",
    "\t",
    ";",
    "; ",
    "&",
    "&&",
    " && ",
    "||",
    "|",
    " | ",
    "(",
    ")",
    "{",
    "}",
    "{ ",
    "; }",
    "{a,b}",
    "#",
    " # ",
    "!",
    "^",
    "%",
    "@",
    "$",
    "$PWD",
    "${PWD}",
    "$(pwd)",
    "$(q)",
    "`q`",
    "$x",
    "\"$x\"",
    "~",
    "~/",
    "*",
    "?",
    "[",
    "]",
    "[ab]",
    ">",
    ">>",
    "<",
    "2>",
    "2>&1",
    "&>",
    "<<<",
    "<<E",
    "<<'E'",
    "<<-E",
    "\nE\n",
    "\n\tE\n",
    "; cd d; ",
    "; for x in a 'b c'; do p ",
    "; done",
    "\"$(cat <<'E'\n",
    "\nE\n)\"",
];
const FILES: [&str; 5] = ["a", "ab", ".b", "b c", "d/a"];

/// Every command is unknown to the shell, which then calls this function. It logs the folder and the words.
fn prelude(handler: &str) -> String {
    format!(
        "{handler}() {{ printf '%s\\0' \"$PWD\" \"$@\" > \"$LOG/$RANDOM-$BASHPID-${{sysparams[pid]}}\"; [ \"$1\" != q ]; }}
         cat() {{ while IFS= read -r line; do printf '%s\\n' \"$line\"; done; }}
         eval \"$LINE\"; wait"
    )
}

fn generated(pieces: &'static [&'static str], length: usize) -> impl Iterator<Item = String> {
    let (strategy, mut runner) = (vec(select(pieces), 1..length), TestRunner::deterministic());
    std::iter::repeat_with(move || strategy.new_tree(&mut runner).unwrap().current().concat())
}

fn files_below(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    entries.filter(|it| it.file_type().is_file()).map(|it| it.path().to_str().unwrap().to_owned()).collect()
}

/// Returns how many commands the shell ran.
fn compare(
    shell: &[&str],
    script: &str,
    line: &str,
    reading: &LineReading,
    top: &Path,
    files: &[String],
) -> usize {
    let (folder, log) = (top.join("home/project"), top.join("log"));
    for made in [folder.join("d"), log.clone()] {
        std::fs::create_dir_all(made).unwrap();
    }
    files.iter().for_each(|file| std::fs::write(file, "").unwrap());
    let mut command = Command::new(shell[0]);
    command
        .args(&shell[1..])
        .arg(format!("PATH=/nowhere; {script}"))
        .current_dir(&folder)
        .stdin(Stdio::null());
    command
        .env("HOME", top.join("home"))
        .env("LOG", &log)
        .env("LINE", line)
        .env_remove("BASH_ENV")
        .output()
        .unwrap();

    let ran = files_below(&log);
    for entry in ran.iter().map(|file| std::fs::read_to_string(file).unwrap()) {
        let mut words = entry.split_terminator('\0');
        let (ran_in, words) = (words.next().unwrap(), words.collect::<Vec<_>>());
        let is_foreseen = reading.commands.iter().filter(|it| it.folder == ran_in).any(|it| {
            // A wildcard may also match a file that the line has made.
            let is_known = |word: &&str| {
                it.words.iter().any(|known| known == word)
                    || reading.written.iter().any(|path| path.ends_with(*word))
            };
            if it.is_exact { it.words == words } else { words.iter().all(is_known) }
        });
        assert!(
            is_foreseen,
            "for {line:?}, {} ran {words:?}, and the guard read {:?}",
            shell[0], reading.commands
        );
    }
    for file in files_below(&top.join("home")).iter().filter(|file| !files.contains(file)) {
        let is_foreseen = reading
            .written
            .iter()
            .any(|path| Path::new(path).canonicalize().is_ok_and(|it| it == Path::new(file)));
        assert!(
            is_foreseen,
            "for {line:?}, {} wrote {file}, and the guard read {:?}",
            shell[0], reading.written
        );
    }
    std::fs::remove_dir_all(top).unwrap();
    ran.len()
}

fn agrees_with(shell: &[&str], script: &str) {
    let count = std::env::var("SHELL_LINES").map_or(600, |count| count.parse().unwrap());
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap().join("top");
    let home = format!("{}/home", top.display());
    let files = FILES.map(|name| format!("{home}/project/{name}"));
    let declared = DeclaredFiles { files: files.to_vec(), ..DeclaredFiles::default() };
    let disk = Disk::new(Arc::new(declared), Some(format!("{home}/project")), Some(home));
    let lines = generated(PIECES, 12).map(|rest| format!("p {rest}"));
    // Most lines with a here-document lack its end, so each line is also tried with one.
    let lines =
        lines.flat_map(|line| [line.contains("<<").then(|| format!("{line}\nE\n")), Some(line)]).flatten();
    let understood = lines.filter_map(|line| Some((read_line(&line, &disk)?, line))).take(count);
    let ran: usize =
        understood.map(|(reading, line)| compare(shell, script, &line, &reading, &top, &files)).sum();
    assert!(ran > count / 2, "the shell ran only {ran} commands");
}

#[test]
#[ignore = "needs bash 4 or later"]
fn bash_gives_each_command_the_words_that_the_guard_read() {
    agrees_with(&["bash", "--norc", "-c"], &prelude("command_not_found_handle"));
}

#[test]
#[ignore = "needs zsh"]
fn zsh_gives_each_command_the_words_that_the_guard_read() {
    agrees_with(
        &["zsh", "-f", "-c"],
        &format!("zmodload zsh/system; {}", prelude("command_not_found_handler")),
    );
}

#[test]
#[ignore = "needs GNU sed"]
fn a_sed_script_that_passes_opens_no_file_and_runs_nothing() {
    const PIECES: &[&str] = &[
        "s/a/b/",
        "s/",
        "s|",
        "y/a/b/",
        "/",
        "/",
        "|",
        "a",
        "a\\",
        "i ",
        "c\\\n",
        "\\",
        "\\",
        "\n",
        "\n",
        ";",
        ";",
        " ",
        "e",
        "e x",
        "w x",
        "r x",
        "[",
        "]",
        "[:alpha:]",
        "^",
        "{",
        "}",
        "1",
        ",",
        "$",
        "!",
        "p",
        "b",
        ":",
        "#",
    ];
    let count = std::env::var("SHELL_LINES").map_or(600, |count| count.parse().unwrap());
    let is_of_interest = |script: &String| script.contains(['e', 'w', 'r']) && only_edits(script);
    for script in generated(PIECES, 9).filter(is_of_interest).take(count) {
        // With this option, sed runs no such script and says why.
        let mut sed = Command::new("sed");
        let output = sed
            .args(["--sandbox", "-n", "-e", &script])
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(!complaint.contains("sandbox"), "{script:?}: {complaint}");
    }
}

#[test]
fn the_library_follows_links_on_the_real_disk_once_it_knows_the_folder() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    std::fs::write(root.join("policy.yaml"), "version: 1\ninclude: [coding-agent]").unwrap();
    std::os::unix::fs::symlink(".env", root.join("notes.txt")).unwrap();
    let policy = taskgate::Policy::load(root.join("policy.yaml")).unwrap();
    let params = serde_json::json!({ "root": root, "guard_files": [], "guard_data": [] });
    let task = policy.open(&serde_json::json!({ "kind": "coding", "params": params }).to_string()).unwrap();
    let call = |line: &str| {
        let proposal = serde_json::json!({ "action": "Bash", "value": { "command": line } });
        policy.parse(proposal.to_string().as_bytes())
    };
    let reason = |call| task.check(&call).err().map(|refusal| refusal.reason());
    assert_eq!(reason(call("cat *.yaml").in_folder(&root)), None);
    assert_eq!(reason(call("cat *.txt").in_folder(&root)), Some("argument_not_allowed"));
    assert_eq!(reason(call("cat policy.yaml")), Some("approval_required"));
}
