//! Goes through the lists, pipelines and redirections of a line, and keeps track of the folders in which each command
//! could run.

use indexmap::IndexSet;

use super::expand::{Argument, Certainty};
use super::find::FoundFiles;
use super::parse::{Command, CommandKind, Redirection, RunsIf, Statement, parse};
use super::words::Word;
use super::{Commands, Effect, FOLDER, READ, Stop, Understood, WRITE, not_understood, quoted};
use crate::disk::{DiskReader, join, simplified};
use crate::no_match::NoMatch;
use crate::work::{Price, WorkBudget};

/// Each `cd` may fail, so each can double the number of folders.
const MAX_FOLDERS: usize = 16;
/// Parsing a line, and keeping its parts.
const LINE_PRICE: Price = Price::new(500, 60, 0);
const COMMAND_STEPS: u64 = 1_500;
/// A redirection to one of these touches no file.
const STREAMS: [&str; 3] = ["/dev/null", "/dev/stdout", "/dev/stderr"];

/// What a line is read against.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub commands: &'a Commands,
    /// If this is set, a command counts as described only if it starts with one of these lists of words.
    pub only: Option<&'a [Vec<String>]>,
    pub disk: &'a DiskReader<'a>,
    pub work: &'a WorkBudget,
}

/// Everything that the line would do if it started in this folder, which is a real path.
pub fn effects(line: &str, folder: &str, around: Surroundings) -> Result<Vec<Effect>, NoMatch> {
    let mut walker = Walker::new(around);
    match walker.line(line, folder) {
        Ok(()) => {}
        Err(Stop::NotUnderstood(what)) => drop(walker.effects.insert(Effect::Unknown(what))),
        Err(Stop::Failed(cause)) => return Err(cause),
    }
    Ok(walker.effects.into_iter().collect())
}

pub(crate) struct Walker<'a> {
    pub(super) around: Surroundings<'a>,
    pub(crate) effects: IndexSet<Effect>,
    pub(super) loop_variables: Vec<(String, Argument)>,
    /// How many wrappers and shells lie around the current command.
    pub(super) depth: usize,
    /// Whether the line has moved or copied a folder, with whatever links are in it. The disk no longer says where a
    /// path leads after that.
    pub(super) has_moved_a_folder: bool,
    /// Whether the commands so far may still be running.
    pub(super) is_concurrent: bool,
    /// The arguments of each simple command, for the comparison with a real shell.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) commands_seen: Vec<crate::testing::shell::CommandReading>,
}

/// What a command reads from its standard input.
#[derive(Clone)]
pub(super) enum Input {
    /// Whatever the line itself is given, which an agent may type later.
    Inherited,
    Text(String),
    Found(FoundFiles),
    Other,
}

#[derive(Clone, PartialEq)]
struct Folder {
    real_path: String,
    /// The shell remembers the link, and `cd ..` then goes to the folder that holds the link.
    came_through_a_link: bool,
}

/// The folders that the shell could be in after a command.
#[derive(Default)]
struct Folders {
    on_success: Vec<Folder>,
    on_failure: Vec<Folder>,
}

impl Folders {
    fn either_way(folders: Vec<Folder>) -> Self {
        Self { on_success: folders.clone(), on_failure: folders }
    }

    fn all(self) -> Vec<Folder> {
        union(self.on_success, self.on_failure)
    }
}

fn union(mut folders: Vec<Folder>, more: Vec<Folder>) -> Vec<Folder> {
    for folder in more {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

impl<'a> Walker<'a> {
    pub(crate) fn new(around: Surroundings<'a>) -> Self {
        Self {
            around,
            effects: IndexSet::new(),
            loop_variables: Vec::new(),
            depth: 0,
            has_moved_a_folder: false,
            is_concurrent: false,
            #[cfg(any(test, feature = "testing"))]
            commands_seen: Vec::new(),
        }
    }

    pub(crate) fn line(&mut self, text: &str, folder: &str) -> Understood {
        self.around.work.spend_on_text(text, LINE_PRICE)?;
        let line = parse(text)?;
        // A shell that the line starts does not have its variables.
        let outer = std::mem::take(&mut self.loop_variables);
        let start = Folder { real_path: folder.to_owned(), came_through_a_link: self.depth > 0 };
        let walked = self.script(&line.script, vec![start], &line.here_documents);
        self.loop_variables = outer;
        walked.map(drop)
    }

    fn script(
        &mut self,
        script: &[Statement],
        mut folders: Vec<Folder>,
        documents: &[Word],
    ) -> Understood<Vec<Folder>> {
        for statement in script {
            self.is_concurrent |= statement.in_background;
            let mut after = Folders { on_success: folders.clone(), on_failure: Vec::new() };
            for (runs_if, commands) in &statement.pipelines {
                let start = std::mem::take(match runs_if {
                    RunsIf::Succeeded => &mut after.on_success,
                    RunsIf::Failed => &mut after.on_failure,
                });
                let end = self.pipeline(commands, start, documents)?;
                after.on_success = union(after.on_success, end.on_success);
                after.on_failure = union(after.on_failure, end.on_failure);
            }
            folders = if statement.in_background { union(folders, after.all()) } else { after.all() };
        }
        Ok(folders)
    }

    fn pipeline(
        &mut self,
        commands: &[Command],
        start: Vec<Folder>,
        documents: &[Word],
    ) -> Understood<Folders> {
        if start.len() > MAX_FOLDERS {
            return not_understood("too many changes of folder that might fail");
        }
        let (mut after, is_pipe) = (Folders::default(), commands.len() > 1);
        let was_concurrent = self.is_concurrent;
        self.is_concurrent |= is_pipe;
        for folder in &start {
            let mut input = Input::Inherited;
            for command in commands {
                self.around.work.spend(COMMAND_STEPS + 20 * folder.real_path.len() as u64)?;
                let end;
                (end, input) = self.command(command, folder, input, documents)?;
                after.on_success = union(after.on_success, end.on_success);
                after.on_failure = union(after.on_failure, end.on_failure);
            }
        }
        if !is_pipe {
            return Ok(after);
        }
        let has_background = commands.iter().any(|it| !matches!(it.kind, CommandKind::Simple { .. }));
        self.is_concurrent = was_concurrent || has_background;
        // Shells differ in whether a `cd` in a pipeline lasts.
        Ok(Folders::either_way(union(start, after.all())))
    }

    /// Also returns what the next command of a pipeline would read.
    fn command(
        &mut self,
        command: &Command,
        folder: &Folder,
        input: Input,
        documents: &[Word],
    ) -> Understood<(Folders, Input)> {
        let (here, path) = (vec![folder.clone()], folder.real_path.as_str());
        let input = self.redirect(&command.redirections, path, input, documents)?;
        let folders = match &command.kind {
            CommandKind::Simple { assignments, words } => {
                for (name, value) in assignments {
                    let value = self.substitute(value, path, Some(name))?;
                    self.assign(name, &value, path)?;
                }
                let mut arguments = Vec::new();
                for word in words {
                    arguments.extend(self.expand(word, path)?);
                }
                if arguments.first().is_some_and(|program| program.certainty != Certainty::Exact) {
                    return not_understood("a command whose program it does not name");
                }
                #[cfg(any(test, feature = "testing"))]
                self.commands_seen.push(crate::testing::shell::CommandReading {
                    folder: path.to_owned(),
                    words: arguments.iter().map(|it| it.text.clone()).collect(),
                    is_exact: arguments.iter().all(|it| it.certainty == Certainty::Exact),
                });
                if let [program, rest @ ..] = arguments.as_slice()
                    && program.is("cd")
                {
                    let on_success = vec![self.change_folder(rest, folder)?];
                    return Ok((Folders { on_success, on_failure: here }, Input::Other));
                }
                let output = self.simple_command(&arguments, path, &input)?;
                let is_redirected = command.redirections.iter().any(|it| !matches!(it, Redirection::To(_)));
                return Ok((Folders::either_way(here), if is_redirected { Input::Other } else { output }));
            }
            CommandKind::Subshell(body) => self.script(body, here.clone(), documents).map(|_| here)?,
            CommandKind::Parts(parts) => parts.iter().try_fold(here, |folders, part| {
                self.script(part, folders.clone(), documents).map(|after| union(folders, after))
            })?,
            CommandKind::For { name, items, body } => self.for_loop(name, items, body, folder, documents)?,
        };
        Ok((Folders::either_way(folders), Input::Other))
    }

    fn for_loop(
        &mut self,
        name: &str,
        items: &[Word],
        body: &[Statement],
        folder: &Folder,
        documents: &[Word],
    ) -> Understood<Vec<Folder>> {
        // Programs and shells take settings from variables in capitals, and from a few such as zsh's `path`.
        let is_a_setting = name.contains("proxy")
            || name.contains("config")
            || name.ends_with("path") && !name.contains('_');
        let is_plain = name.starts_with(char::is_lowercase) && !name.contains(char::is_uppercase);
        if is_a_setting || !is_plain || self.loop_variables.iter().any(|(known, _)| known == name) {
            return not_understood(format!("a loop that sets {}", quoted(name)));
        }
        let here = vec![folder.clone()];
        for item in items {
            for value in self.expand(item, &folder.real_path)? {
                self.loop_variables.push((name.to_owned(), value));
                let after = self.script(body, here.clone(), documents);
                self.loop_variables.pop();
                // A wildcard may give another number of rounds when the line runs.
                if after? != here {
                    return not_understood("a loop that changes the folder");
                }
            }
        }
        Ok(here)
    }

    fn change_folder(&mut self, arguments: &[Argument], from: &Folder) -> Understood<Folder> {
        let target = match arguments {
            [only] if only.certainty == Certainty::Exact && !only.text.starts_with(['-', '+']) => {
                only.text.as_str()
            }
            _ => return not_understood("a `cd` to a folder that it does not name"),
        };
        // The shell takes `link/..` as the folder that holds the link, and the kernel does not.
        let climbs_late = target.split('/').skip_while(|it| matches!(*it, "." | "..")).any(|it| it == "..");
        if climbs_late || from.came_through_a_link && target.starts_with("..") {
            return not_understood(format!(
                "a `cd` to {}, which may lead to either of two folders",
                quoted(target)
            ));
        }
        let path = join(&from.real_path, target);
        let real_path = self.real_path(&path)?;
        self.uses(FOLDER, &path)?;
        let was_linked = from.came_through_a_link && !target.starts_with('/');
        Ok(Folder { came_through_a_link: was_linked || real_path != simplified(&path), real_path })
    }

    /// Returns the command's input.
    fn redirect(
        &mut self,
        redirections: &[Redirection],
        folder: &str,
        mut input: Input,
        documents: &[Word],
    ) -> Understood<Input> {
        for redirection in redirections {
            let given = match redirection {
                Redirection::To(word) => {
                    self.redirect_file(WRITE, word, folder)?;
                    continue;
                }
                Redirection::From(word) => self.redirect_file(READ, word, folder).map(|()| None)?,
                Redirection::HereString(word) => Some(word),
                Redirection::HereDocument(index) => documents.get(*index),
            };
            // With two inputs, bash reads the last and zsh reads both.
            input = match (given.map(|word| self.substitute(word, folder, None)).transpose()?, input) {
                (Some(Argument { text, certainty: Certainty::Exact }), Input::Inherited) => Input::Text(text),
                _ => Input::Other,
            };
        }
        Ok(input)
    }

    fn redirect_file(&mut self, kind: &str, word: &Word, folder: &str) -> Understood {
        match self.expand(word, folder)?.as_slice() {
            [file] if STREAMS.iter().any(|stream| file.is(stream)) => Ok(()),
            // bash opens a connection for `/dev/tcp/HOST/PORT`, whatever the disk has there.
            [file] if file.certainty == Certainty::Exact && !file.text.starts_with("/dev/") => {
                self.uses_path(kind, &file.text, folder)
            }
            _ => not_understood("a redirection to a device, or to a file that it does not name"),
        }
    }
}
