//! Finds the usage line of one simple command, and follows a wrapper to the command that it runs.

use super::expand::{Argument, Certainty};
use super::fit::{Fitted, Misfit};
use super::usage::{BY_PATH, Tail, Usage};
use super::walk::{Input, Walker};
use super::words::is_name_char;
use super::{ARGUMENT, Effect, FOLDER, RUN, Stop, Understood, not_understood, quoted};
use crate::disk::{join, simplified};
use crate::work::Price;

/// How many wrappers and shells may lie around a command.
const MAX_DEPTH: usize = 8;
/// A program in one of these is the one that its bare name would run.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];
/// Trying one argument against one usage line.
const FIT_PRICE: Price = Price::new(250, 40, 0);

impl Walker<'_> {
    /// A command that is not understood does not end the walk, since a later one may be forbidden outright. Returns what
    /// the command prints.
    pub(super) fn simple_command(
        &mut self,
        arguments: &[Argument],
        folder: &str,
        input: &Input,
    ) -> Understood<Input> {
        if arguments.is_empty() {
            return Ok(Input::Other);
        }
        match self.run(arguments, folder, input) {
            Err(Stop::NotUnderstood(what)) => {
                self.effects.insert(Effect::Unknown(what));
                arguments.iter().try_for_each(|word| self.mentions(&word.text, folder))?;
                Ok(Input::Other)
            }
            output => output,
        }
    }

    pub(super) fn run(&mut self, arguments: &[Argument], folder: &str, input: &Input) -> Understood<Input> {
        if self.depth == MAX_DEPTH {
            return not_understood("too many commands that run each other");
        }
        self.depth += 1;
        let output = self.run_program(arguments, folder, input);
        self.depth -= 1;
        output
    }

    fn run_program(&mut self, arguments: &[Argument], folder: &str, input: &Input) -> Understood<Input> {
        let (program, arguments) = match arguments {
            [first, rest @ .., last] if first.is("[") && last.is("]") => ("test", rest),
            [first, rest @ ..] if first.certainty == Certainty::Exact => (first.text.as_str(), rest),
            _ => return not_understood("a command whose program it does not name"),
        };
        self.uses(FOLDER, folder)?;
        let name = match program.rsplit_once('/') {
            None => program,
            // `uv run` would download it.
            Some(_) if program.contains("://") => return not_understood("a program that is named by a URL"),
            Some((parent, name)) if SYSTEM_FOLDERS.contains(&parent) => name,
            // A virtual environment's `pip` is still `pip`, and its `python` is a link to the system's.
            Some((parent, name)) if self.is_installed_tool(parent, name, folder) => {
                self.uses_path(RUN, parent, folder)?;
                name
            }
            Some(_) => {
                self.uses_path(RUN, program, folder)?;
                BY_PATH
            }
        };
        self.use_first_fit(name, arguments, false, folder, input)
    }

    /// What a package manager has installed is not the project's own. The project's `bin/test`, on the other hand, has
    /// nothing to do with the program of that name.
    fn is_installed_tool(&self, parent: &str, name: &str, folder: &str) -> bool {
        let whole = simplified(&join(folder, parent));
        let may_be_installed = whole.ends_with("/bin") && parent.contains("env");
        whole.ends_with("/.bin")
            || whole.ends_with("venv/bin")
            || may_be_installed && self.around.commands.of(name).next().is_some()
    }

    fn use_first_fit(
        &mut self,
        program: &str,
        arguments: &[Argument],
        is_subcommand: bool,
        folder: &str,
        input: &Input,
    ) -> Understood<Input> {
        let mut furthest: Option<Misfit> = None;
        for usage in self.around.commands.of(program) {
            if usage.tail == Some(Tail::Subcommand) && is_subcommand || !self.is_listed(usage, arguments) {
                continue;
            }
            arguments.iter().try_for_each(|word| self.around.work.spend_on_text(&word.text, FIT_PRICE))?;
            self.around.work.spend(200)?;
            let misfit = match usage.fit(arguments) {
                Ok(fitted) if usage.input.as_ref().is_none_or(|role| input.can_be(role)) => {
                    return self.use_fitted(usage, &fitted, folder, input);
                }
                Ok(_) => {
                    Misfit { words_read: arguments.len() + 1, what: "input that it does not show".to_owned() }
                }
                Err(misfit) => misfit,
            };
            furthest = furthest.filter(|it| it.words_read >= misfit.words_read).or(Some(misfit));
        }
        not_understood(match furthest {
            Some(misfit) => format!("{} with {}", quoted(program), misfit.what),
            None if program == BY_PATH => "a program that is run by its path".to_owned(),
            None => format!("the program {}, which the policy does not allow", quoted(program)),
        })
    }

    fn is_listed(&self, usage: &Usage, arguments: &[Argument]) -> bool {
        let starts_with = |listed: &Vec<String>| {
            let Some((program, words)) = listed.split_first() else { return false };
            let has_words = || {
                words.len() <= usage.subcommand.len().min(arguments.len())
                    && words.iter().zip(arguments).all(|(word, argument)| argument.is(word))
            };
            usage.programs.iter().any(|it| it == program || it == BY_PATH && program == "RUN")
                && (usage.tail == Some(Tail::Subcommand) || has_words())
        };
        self.around.only.is_none_or(|only| only.iter().any(starts_with))
    }

    fn use_fitted(
        &mut self,
        usage: &Usage,
        fitted: &Fitted,
        folder: &str,
        input: &Input,
    ) -> Understood<Input> {
        let (folder, rest) = (&self.use_values(&fitted.values, folder)?, fitted.rest);
        if let Some(role) = &usage.input {
            self.use_input(role, input, folder)?;
        }
        match usage.tail {
            None | Some(Tail::Words) => {}
            Some(Tail::Command) => return self.run_wrapped(rest, folder, input),
            Some(Tail::Subcommand) => {
                let program = usage.programs.first().map_or("", String::as_str);
                return self.use_first_fit(program, rest, true, folder, input);
            }
            Some(Tail::Find) => return self.find(rest, folder),
            Some(Tail::Arguments | Tail::ArgumentsAfterDashes) => {
                for word in rest {
                    if word.certainty > Certainty::OneOfSeveral {
                        return not_understood("an argument whose value is not known");
                    }
                    self.uses_pieces(ARGUMENT, &word.text, folder)?;
                }
            }
        }
        Ok(Input::Other)
    }

    /// As `env` does, this takes assignments before the command.
    fn run_wrapped(&mut self, mut words: &[Argument], folder: &str, input: &Input) -> Understood<Input> {
        while let [first, rest @ ..] = words
            && let Some((name, text)) = first.text.split_once('=')
        {
            if !name.chars().all(is_name_char) {
                return not_understood(format!("an assignment to {}", quoted(name)));
            }
            self.assign(name, &Argument { text: text.to_owned(), certainty: first.certainty }, folder)?;
            words = rest;
        }
        self.run(words, folder, input)
    }
}
