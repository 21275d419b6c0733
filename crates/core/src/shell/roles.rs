//! What each placeholder of a usage line means: the effects that follow from a word in that role.

use wildmatch::WildMatch;

use super::expand::{Argument, Certainty, brace_alternatives, widened};
use super::usage::Role;
use super::walk::{Input, Walker};
use super::words::is_name_char;
use super::{
    ARGUMENT, CODE, Effect, FOLDER, READ, RUN, URL, Understood, VARIABLE, WRITE, awk, not_understood, quoted,
    sed,
};
use crate::disk::{join, lies_in};
use crate::values::patch::patched_paths;
use crate::work::Price;

/// Reading a script, and noting one effect.
const TEXT_PRICE: Price = Price::new(400, 12, 0);

impl Input {
    pub(super) fn can_be(&self, role: &Role) -> bool {
        matches!((self, *role == Role::Found), (Self::Found(_), true) | (Self::Text(_), false))
    }
}

impl Walker<'_> {
    /// Returns the folder in which the command goes on, which `FOLDER` changes.
    pub(super) fn use_values(&mut self, values: &[(&Role, Argument)], folder: &str) -> Understood<String> {
        let with_role = |wanted: Role| -> Vec<_> {
            values.iter().filter(|(role, _)| **role == wanted).map(|(_, it)| it.text.as_str()).collect()
        };
        let folder = match with_role(Role::Folder).as_slice() {
            [] => folder.to_owned(),
            [path] => {
                self.uses_path(FOLDER, path, folder).and_then(|()| self.real_path(&join(folder, path)))?
            }
            _ => return not_understood("a command that changes its folder twice"),
        };
        let (negated, names): (Vec<_>, Vec<_>) =
            with_role(Role::Names).into_iter().partition(|it| it.starts_with('!'));
        let mut skipped = with_role(Role::SkippedNames);
        skipped.extend(negated.iter().filter_map(|it| it.strip_prefix('!')));
        for (role, value) in values {
            match role {
                Role::Search => self.search(&value.text, &names, &skipped, &folder)?,
                Role::Target => self.copy_to(
                    &value.text,
                    &[Role::Read, Role::Search, Role::Write].map(with_role).concat(),
                    &folder,
                )?,
                _ => self.use_value(role, &value.text, &folder)?,
            }
        }
        Ok(folder)
    }

    pub(super) fn use_input(&mut self, role: &Role, input: &Input, folder: &str) -> Understood {
        match input {
            Input::Text(text) => self.use_value(role, text, folder),
            Input::Found(files) => self.read_found(files),
            Input::Inherited | Input::Other => not_understood("a command whose input it does not show"),
        }
    }

    fn use_value(&mut self, role: &Role, text: &str, folder: &str) -> Understood {
        self.around.work.spend_on_text(text, TEXT_PRICE)?;
        match role {
            Role::OneOf(_)
            | Role::Text
            | Role::Number
            | Role::Names
            | Role::SkippedNames
            | Role::Negated
            | Role::Folder => Ok(()),
            Role::Read | Role::Write | Role::Search if text == "/dev/null" => Ok(()),
            Role::Read | Role::Search | Role::Found => self.uses_path(READ, text, folder),
            Role::Write | Role::Target => self.uses_pattern(WRITE, text, folder),
            Role::Run => self.uses_path(RUN, text, folder),
            Role::Argument => self.uses_pieces(ARGUMENT, text, folder),
            Role::Revision => self.uses_pieces(READ, text, folder),
            Role::Module => self.run_module(text, folder),
            Role::Code => self.run_code(text, folder),
            Role::Shell => self.line(text, folder),
            Role::Sed => match sed::files(text) {
                Some(files) => {
                    files.into_iter().try_for_each(|(kind, path)| self.uses_path(kind, path, folder))
                }
                None => not_understood("a `sed` script that may do more than edit text"),
            },
            Role::Awk if awk::only_prints(text, self.around.work)? => Ok(()),
            Role::Awk => not_understood("an `awk` program that may do more than print"),
            Role::Patch => match patched_paths(text) {
                Some(paths) => paths.into_iter().try_for_each(|path| self.uses_path(WRITE, path, folder)),
                None => not_understood("a patch that does not name its files plainly"),
            },
            Role::Other(kind) => self.uses(kind, text),
        }
    }

    pub(super) fn uses(&mut self, kind: &str, value: &str) -> Understood {
        self.around.work.spend_on_text(value, TEXT_PRICE)?;
        self.effects.insert(Effect::Uses { kind: kind.to_owned(), value: value.to_owned() });
        Ok(())
    }

    pub(super) fn uses_path(&mut self, kind: &str, text: &str, folder: &str) -> Understood {
        let path = join(folder, text);
        self.uses(kind, &path)?;
        if self.has_moved_a_folder {
            return not_understood("a path that is used after a folder has been moved or copied");
        }
        // A wildcard later in the line would turn such a name into an option.
        if kind == WRITE && text.split('/').any(|name| name.starts_with('-')) {
            return not_understood(format!("a new file named {}, like an option", quoted(text)));
        }
        // The rules see only this path, and not the files in it that they protect.
        if kind == WRITE && lies_in(folder, &self.real_path(&path)?) {
            return not_understood(format!(
                "a change to {}, which holds the whole working folder",
                quoted(text)
            ));
        }
        Ok(())
    }

    pub(super) fn real_path(&self, path: &str) -> Understood<String> {
        match self.around.disk.real_path(path, self.around.work)? {
            Some(real) => Ok(real),
            None => not_understood(format!("the path {}, which cannot be followed", quoted(path))),
        }
    }

    /// For a word whose meaning only the program knows. Each piece of it that could be a path is taken as one.
    pub(super) fn uses_pieces(&mut self, kind: &str, text: &str, folder: &str) -> Understood {
        if let Some((before, _)) = text.split_once("://") {
            let start = before.rfind('=').map_or(0, |at| at + 1);
            return self.uses(URL, text.get(start..).unwrap_or(text));
        }
        for text in brace_alternatives(text).unwrap_or_default() {
            self.uses_pieces(kind, &text, folder)?;
        }
        let is_separator = |c: char| c.is_whitespace() || "=:,@".contains(c);
        let whole = Some(text).filter(|it| it.contains(is_separator) && !it.contains(['\n', '\\']));
        for piece in text.split(is_separator).chain(whole) {
            // A path may follow one letter of an option or several, as in `-o../x` and `-vo../x`.
            let paths = match piece.strip_prefix('-') {
                Some(long) if long.starts_with('-') => vec![],
                Some(letters) => {
                    vec![letters.get(1..).unwrap_or(""), letters.trim_start_matches(char::is_alphanumeric)]
                }
                // Go writes `./...` for a folder and all below it.
                None => vec![piece.strip_suffix("...").unwrap_or(piece)],
            };
            for path in paths.into_iter().filter(|path| !path.is_empty()) {
                let path = self.with_home(path)?;
                self.uses_pattern(kind, &path, folder)?;
            }
        }
        Ok(())
    }

    /// Programs such as git expand a quoted wildcard themselves. Only the first name with one is followed, and not if it
    /// starts with the wildcard, since that says no more than naming the folder does.
    fn uses_pattern(&mut self, kind: &str, text: &str, folder: &str) -> Understood {
        self.uses_path(kind, text, folder)?;
        let Some((before, _)) = text.split_once(['*', '?', '[']) else { return Ok(()) };
        let (parent, rest) = text.split_at(before.rfind('/').map_or(0, |at| at + 1));
        if parent == before {
            return Ok(());
        }
        let (parent, name) = (join(folder, parent), widened(rest.split('/').next().unwrap_or(rest)));
        let found = self.around.disk.names(&parent, &name, self.around.work)?;
        found.iter().flatten().try_for_each(|name| self.uses(kind, &join(&parent, name)))
    }

    /// Many programs expand `~` themselves.
    fn with_home(&self, path: &str) -> Understood<String> {
        match (path.strip_prefix('~'), self.around.disk.home()) {
            (None, _) => Ok(path.to_owned()),
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => {
                Ok(format!("{home}{rest}"))
            }
            _ => not_understood(format!("the path {}, which cannot be followed", quoted(path))),
        }
    }

    pub(super) fn mentions(&mut self, word: &str, folder: &str) -> Understood {
        self.around.work.spend_on_text(word, TEXT_PRICE)?;
        let path = word
            .rsplit(['=', '@'])
            .next()
            .filter(|it| !it.contains(char::is_whitespace) && !it.contains("://"));
        if let Some(path) = path.map(|path| join(folder, path))
            && self.around.disk.real_path(&path, self.around.work)?.is_some()
        {
            self.effects.insert(Effect::Mentions(path));
        }
        Ok(())
    }

    pub(super) fn assign(&mut self, name: &str, value: &Argument, folder: &str) -> Understood {
        self.uses(VARIABLE, name)?;
        if value.certainty != Certainty::Exact {
            return not_understood(format!("a value for {} that is not known", quoted(name)));
        }
        self.uses_pieces(ARGUMENT, &value.text, folder)
    }

    /// A search through a folder reads what is in it. Only the names directly in it are looked at, because a walk
    /// through a whole project would take too long for each call.
    pub(super) fn search(
        &mut self,
        path: &str,
        names: &[&str],
        skipped: &[&str],
        folder: &str,
    ) -> Understood {
        self.uses_path(READ, path, folder)?;
        let patterns = if names.is_empty() { &["*"] } else { names };
        for pattern in patterns {
            // To ripgrep, a pattern with a slash starts in the working folder.
            let (searched, pattern) = match pattern.rsplit_once('/') {
                Some((parent, name)) if !parent.contains(['*', '?', '[', '{', '\\']) => {
                    (join(folder, parent.trim_start_matches('/')), name)
                }
                other => (join(folder, path), other.map_or(*pattern, |(_, name)| name)),
            };
            let listed = brace_alternatives(pattern).unwrap_or_else(|| vec![pattern.to_owned()]);
            for pattern in listed.iter().map(|it| if it.contains('{') { "*".to_owned() } else { widened(it) })
            {
                if !names.is_empty() {
                    self.uses(READ, &join(&searched, &pattern))?;
                }
                let found = match self.around.disk.names(&searched, &pattern, self.around.work)? {
                    None if self.around.disk.is_present() => {
                        return not_understood(format!(
                            "a search of {}, whose files cannot be listed",
                            quoted(path)
                        ));
                    }
                    found => found.unwrap_or_default(),
                };
                for name in found {
                    skipped
                        .iter()
                        .try_for_each(|it| self.around.work.spend_each(it.len() + 20, name.len() as u64))?;
                    let is_skipped =
                        |it: &&str| !it.contains(['[', '\\', '?']) && WildMatch::new(it).matches(&name);
                    if !(names.is_empty() && skipped.iter().any(is_skipped)) {
                        self.effects.insert(Effect::Searches(join(searched.trim_end_matches("/."), &name)));
                    }
                }
            }
        }
        Ok(())
    }

    /// The target of `cp` or `mv` is either the new file, or a folder that gets the sources under their own names.
    fn copy_to(&mut self, target: &str, sources: &[&str], folder: &str) -> Understood {
        if !matches!(target.rsplit('/').next(), Some("" | "." | "..")) && join(folder, target) != folder {
            self.uses_path(WRITE, target, folder)?;
        }
        let mut moves_a_folder = false;
        for source in sources {
            let path = join(folder, source.trim_end_matches('/'));
            let (parent, name) = path.rsplit_once('/').unwrap_or_default();
            self.uses_path(WRITE, &join(target, name), folder)?;
            // A relative link leads somewhere else once it has been moved.
            let (disk, work) = (self.around.disk, self.around.work);
            moves_a_folder |= self.real_path(&path)? != join(&self.real_path(&format!("{parent}/"))?, name)
                || disk.is_present() && disk.names(&path, "*", work)?.is_none_or(|names| !names.is_empty());
        }
        if moves_a_folder && self.is_concurrent {
            return not_understood("a folder that is moved or copied while other commands run");
        }
        self.has_moved_a_folder |= moves_a_folder;
        Ok(())
    }

    /// Python looks for a module in the working folder first, so one that is there is the project's own.
    fn run_module(&mut self, module: &str, folder: &str) -> Understood {
        let top = module.split('.').next().filter(|top| !top.is_empty() && top.chars().all(is_name_char));
        for (parent, name) in top.iter().flat_map(|it| {
            [(join(folder, it), "__init__.py".to_owned()), (folder.to_owned(), format!("{it}.py"))]
        }) {
            if self
                .around
                .disk
                .names(&parent, &name, self.around.work)?
                .is_some_and(|names| !names.is_empty())
            {
                return self.uses_path(RUN, &name, &parent);
            }
        }
        not_understood(format!("the module {}, which is not in the working folder", quoted(module)))
    }

    /// No rule can tell what a program does. The paths that stand in its quotes at least show the plain cases.
    fn run_code(&mut self, code: &str, folder: &str) -> Understood {
        self.uses(CODE, code)?;
        let is_a_path = |(before, it): &(&str, &str)| {
            let is_name =
                it.contains(char::is_alphanumeric) || matches!(it.trim_end_matches('/'), ".." | "~");
            let is_opened =
                ["open(", "Path(", "File(", "FileSync("].iter().any(|call| before.ends_with(call));
            (it.starts_with(['/', '~', '.']) || is_opened)
                && is_name
                && !it.contains(|c: char| c.is_whitespace() || "\\()".contains(c))
        };
        let texts = code.split(['\'', '"', '`']);
        for (_, path) in texts.clone().zip(texts.skip(1)).filter(is_a_path) {
            let path = self.with_home(path)?;
            self.uses_path(ARGUMENT, &path, folder)?;
        }
        Ok(())
    }
}
