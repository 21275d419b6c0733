//! Parses a command line into lists, pipelines and commands. The whole line must parse, or none of it counts.

use super::words::{self, Quoting, Word, WordPart, eat, ends_a_word, is_name_char, take_while};
use super::{Understood, not_understood, quoted};

/// How deeply groups, loops and conditions may lie inside each other.
const MAX_DEPTH: usize = 12;
/// These end the list of commands before them.
const CLOSING_WORDS: [&str; 7] = ["}", "do", "done", "then", "elif", "else", "fi"];

pub(super) struct Line {
    pub(super) script: Vec<Statement>,
    pub(super) here_documents: Vec<Word>,
}

/// Pipelines that are joined by `&&` and `||`.
pub(super) struct Statement {
    pub(super) pipelines: Vec<(RunsIf, Vec<Command>)>,
    pub(super) in_background: bool,
}

#[derive(Clone, Copy)]
pub(super) enum RunsIf {
    Succeeded,
    Failed,
}

pub(super) struct Command {
    pub(super) kind: CommandKind,
    pub(super) redirections: Vec<Redirection>,
}

pub(super) enum CommandKind {
    /// `export A=1` is here too, as an assignment with no words.
    Simple {
        assignments: Vec<(String, Word)>,
        words: Vec<Word>,
    },
    Subshell(Vec<Statement>),
    /// A group in braces, or the parts of an `if`. Each part may run after any of the earlier ones.
    Parts(Vec<Vec<Statement>>),
    For {
        name: String,
        items: Vec<Word>,
        body: Vec<Statement>,
    },
}

pub(super) enum Redirection {
    From(Word),
    To(Word),
    HereString(Word),
    /// An index into [`Line::here_documents`].
    HereDocument(usize),
}

struct PendingDocument {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    here_documents: Vec<Word>,
    /// The here-documents whose text starts after the next line break.
    pending: Vec<PendingDocument>,
}

pub(super) fn parse(text: &str) -> Understood<Line> {
    if text.contains(|c: char| c.is_ascii_control() && !"\n\t\r".contains(c)) {
        return not_understood("a control character");
    }
    let mut parser = Parser { rest: text, depth: 0, here_documents: Vec::new(), pending: Vec::new() };
    let script = parser.script()?;
    if !parser.rest.is_empty() {
        return parser.unexpected();
    }
    if !parser.pending.is_empty() {
        return not_understood("a here-document that does not end");
    }
    Ok(Line { script, here_documents: parser.here_documents })
}

impl Parser<'_> {
    fn script(&mut self) -> Understood<Vec<Statement>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return not_understood("commands that are nested too deeply");
        }
        let mut script = Vec::new();
        loop {
            self.skip_lines()?;
            if self.rest.is_empty()
                || self.rest.starts_with(')')
                || CLOSING_WORDS.iter().any(|it| self.is_at(it))
            {
                break;
            }
            let pipelines = self.pipelines()?;
            let in_background = eat(&mut self.rest, "&");
            script.push(Statement { pipelines, in_background });
            if !(in_background || eat(&mut self.rest, ";") || self.rest.starts_with('\n')) {
                break;
            }
        }
        self.depth -= 1;
        Ok(script)
    }

    fn pipelines(&mut self) -> Understood<Vec<(RunsIf, Vec<Command>)>> {
        let (mut pipelines, mut runs_if) = (Vec::new(), RunsIf::Succeeded);
        loop {
            let mut commands = vec![self.command()?];
            while !self.rest.starts_with("||") && eat(&mut self.rest, "|") {
                self.skip_lines()?;
                commands.push(self.command()?);
            }
            pipelines.push((runs_if, commands));
            runs_if = match () {
                () if eat(&mut self.rest, "&&") => RunsIf::Succeeded,
                () if eat(&mut self.rest, "||") => RunsIf::Failed,
                () => return Ok(pipelines),
            };
            self.skip_lines()?;
        }
    }

    fn command(&mut self) -> Understood<Command> {
        let kind = if eat(&mut self.rest, "(") {
            self.skip_blanks()?;
            // `((` starts arithmetic.
            let body = if self.rest.starts_with('(') { self.unexpected() } else { self.script() }?;
            if !eat(&mut self.rest, ")") {
                return self.unexpected();
            }
            CommandKind::Subshell(body)
        } else if self.eat_word("{") {
            CommandKind::Parts(vec![self.script_until("}")?])
        } else if self.eat_word("if") {
            self.condition()?
        } else if self.eat_word("for") {
            self.for_loop()?
        } else if self.is_at("!") || self.is_at("-") {
            // The first negates a command, and in zsh the second runs one under another name.
            return self.unexpected();
        } else {
            return self.simple_command();
        };
        let mut redirections = Vec::new();
        while self.redirection(&mut redirections)? {}
        Ok(Command { kind, redirections })
    }

    fn condition(&mut self) -> Understood<CommandKind> {
        let mut parts = vec![self.script_until("then")?, self.script()?];
        while self.eat_word("elif") {
            parts.extend([self.script_until("then")?, self.script()?]);
        }
        if self.eat_word("else") {
            parts.push(self.script()?);
        }
        if self.eat_word("fi") { Ok(CommandKind::Parts(parts)) } else { self.unexpected() }
    }

    fn for_loop(&mut self) -> Understood<CommandKind> {
        self.skip_blanks()?;
        let name = take_while(&mut self.rest, is_name_char).to_owned();
        self.skip_blanks()?;
        if !self.eat_word("in") {
            return self.unexpected();
        }
        let mut items = Vec::new();
        while let Some(item) = self.word()? {
            items.push(item);
        }
        eat(&mut self.rest, ";");
        self.skip_lines()?;
        if !self.eat_word("do") {
            return self.unexpected();
        }
        Ok(CommandKind::For { name, items, body: self.script_until("done")? })
    }

    fn script_until(&mut self, closing: &str) -> Understood<Vec<Statement>> {
        let script = self.script()?;
        if self.eat_word(closing) { Ok(script) } else { self.unexpected() }
    }

    fn simple_command(&mut self) -> Understood<Command> {
        let (mut assignments, mut words, mut redirections) = (Vec::new(), Vec::new(), Vec::new());
        let (exports, mut takes_words) = (self.eat_word("export"), true);
        loop {
            self.skip_blanks()?;
            // To a POSIX shell, `&>` ends the command, so that a word after it would start another.
            takes_words &= !self.rest.starts_with("&>");
            if self.redirection(&mut redirections)? {
                continue;
            }
            let Some(word) = self.word()? else { break };
            match as_assignment(&word).filter(|_| words.is_empty()) {
                _ if !takes_words => return not_understood("a word after `&>`"),
                Some(assignment) => assignments.push(assignment),
                None if exports => return not_understood("an `export` of something other than `NAME=value`"),
                None => words.push(word),
            }
        }
        if assignments.is_empty() && (exports || words.is_empty() && redirections.is_empty()) {
            return if exports {
                not_understood("an `export` that prints the environment")
            } else {
                self.unexpected()
            };
        }
        Ok(Command { kind: CommandKind::Simple { assignments, words }, redirections })
    }

    fn word(&mut self) -> Understood<Option<Word>> {
        self.skip_blanks()?;
        let start = self.rest;
        let word = words::word(&mut self.rest)?;
        let written = start.strip_suffix(self.rest).unwrap_or_default();
        // `{NAME}>file` sets a variable, and shells disagree about `10>file` and `2&>file`.
        let may_name_a_stream = written.ends_with('}') || written.bytes().all(|byte| byte.is_ascii_digit());
        if !written.is_empty()
            && may_name_a_stream
            && ["<", ">", "&>"].iter().any(|it| self.rest.starts_with(it))
        {
            return not_understood(format!("a redirection of {}", quoted(written)));
        }
        if !self.pending.is_empty() && written.contains("$(cat") {
            return not_understood("a here-document inside another");
        }
        Ok(Some(word).filter(|word| !word.0.is_empty()))
    }

    /// Returns whether there was one.
    fn redirection(&mut self, redirections: &mut Vec<Redirection>) -> Understood<bool> {
        self.skip_blanks()?;
        let numbered = self.rest.strip_prefix(['1', '2']).filter(|rest| rest.starts_with('>'));
        self.rest = numbered.unwrap_or(self.rest);
        for copy in [">&1", ">&2"] {
            if self.rest.strip_prefix(copy).is_some_and(|rest| rest.chars().take(1).all(ends_a_word)) {
                return Ok(eat(&mut self.rest, copy));
            }
        }
        let operators = ["<<<", "<<-", "<<", "<", "&>>", "&>", ">>", ">"];
        let Some(operator) = operators.into_iter().find(|it| eat(&mut self.rest, it)) else {
            return Ok(false);
        };
        // In zsh, `>! file` writes to `file`.
        let target = if self.rest.starts_with(['!', '#']) { None } else { self.word()? };
        let Some(target) = target else { return self.unexpected() };
        redirections.push(match operator {
            "<<<" => Redirection::HereString(target),
            "<<" | "<<-" => self.start_here_document(&target, operator == "<<-")?,
            "<" => Redirection::From(target),
            _ => Redirection::To(target),
        });
        Ok(true)
    }

    fn start_here_document(&mut self, delimiter: &Word, strips_tabs: bool) -> Understood<Redirection> {
        let text = |part| match part {
            &WordPart::Bare(ref text) | &WordPart::Quoted(ref text) => text.as_str(),
            WordPart::Variable { .. } => "$",
        };
        let name: String = delimiter.0.iter().map(text).collect();
        if name.is_empty() || !name.chars().all(is_name_char) {
            return not_understood(format!("a here-document that ends at {}", quoted(&name)));
        }
        self.pending.push(PendingDocument {
            delimiter: name,
            expands: delimiter.bare().is_some(),
            strips_tabs,
        });
        Ok(Redirection::HereDocument(self.here_documents.len() + self.pending.len() - 1))
    }

    fn read_here_document(&mut self, document: &PendingDocument) -> Understood<Word> {
        let mut text = String::new();
        loop {
            if self.rest.is_empty() {
                return not_understood("a here-document that does not end");
            }
            let line = take_while(&mut self.rest, |c| c != '\n');
            eat(&mut self.rest, "\n");
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == document.delimiter {
                break;
            }
            // The shell would join this line to the next before it looks for the delimiter.
            if document.expands && line.ends_with('\\') {
                return not_understood("a backslash at the end of a line, in a here-document with no quotes");
            }
            text.extend([line, "\n"]);
        }
        if !document.expands {
            return Ok(Word(vec![WordPart::Quoted(text)]));
        }
        let mut word = Word::default();
        words::expandable_text(&mut text.as_str(), Quoting::HereDocument, &mut word).map(|()| word)
    }

    /// Skips spaces, line continuations and a comment.
    fn skip_blanks(&mut self) -> Understood {
        let mut is_apart = false;
        loop {
            is_apart |= !take_while(&mut self.rest, |c| c == ' ' || c == '\t').is_empty();
            if !eat(&mut self.rest, "\\\n") {
                break;
            }
            // The shell removes the line break first, which could join two characters into one operator.
            if !is_apart && self.rest.starts_with(|c| "&|<>;()-!#".contains(c)) {
                return not_understood("an operator that is split over two lines");
            }
        }
        if self.rest.starts_with('#') {
            take_while(&mut self.rest, |c| c != '\n');
        }
        Ok(())
    }

    /// Also skips line breaks, and reads the here-documents that follow one.
    fn skip_lines(&mut self) -> Understood {
        self.skip_blanks()?;
        while eat(&mut self.rest, "\n") {
            for pending in std::mem::take(&mut self.pending) {
                let document = self.read_here_document(&pending)?;
                self.here_documents.push(document);
            }
            self.skip_blanks()?;
        }
        Ok(())
    }

    fn is_at(&self, word: &str) -> bool {
        self.rest.strip_prefix(word).is_some_and(|rest| rest.chars().take(1).all(ends_a_word))
    }

    fn eat_word(&mut self, word: &str) -> bool {
        self.is_at(word) && eat(&mut self.rest, word)
    }

    fn unexpected<T>(&self) -> Understood<T> {
        match self.rest.lines().next().filter(|line| !line.is_empty()) {
            Some(line) => not_understood(format!("syntax that is not understood, at {}", quoted(line))),
            None => not_understood("a command that ends too early"),
        }
    }
}

fn as_assignment(word: &Word) -> Option<(String, Word)> {
    let (WordPart::Bare(start), others) = word.0.split_first()? else { return None };
    let (name, value) = start.split_once('=')?;
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_char);
    let parts = [WordPart::Bare(value.to_owned())].into_iter().chain(others.iter().cloned());
    is_name.then(|| (name.to_owned(), Word(parts.collect())))
}
