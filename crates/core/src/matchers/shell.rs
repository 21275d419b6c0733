//! `shell` takes a command line in which every command is described by the policy, and every path, URL and other value
//! that it uses matches the rule for that kind of value.

use std::sync::Arc;

use serde_json::Value;

use super::path::{START, StartFolder};
use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Scope, Test, require_all,
};
use crate::shell::{self, Commands, Effect, Surroundings};
use crate::text::{names, shorten};
use crate::yaml::Shape::{Like, ListOf, MapOf, Of};
use crate::yaml::{Named, Node, Problem, Syntax, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry(
    "shell",
    Of(&SHELL),
    "is a command line whose commands, options, paths and redirections are all allowed",
)];
static SHELL: Syntax = Syntax::new(
    "shell rule",
    &[
        entry(
            "commands",
            ListOf(&TEXT),
            "what may run, as in `git status` (default: all that `commands` describes)",
        ),
        entry(
            "allow",
            MapOf(&MATCHER),
            "a matcher for each kind of value, such as `read`, `write`, `folder` or `url`",
        ),
        entry(
            "from",
            Like(&START),
            "the folder in which the line starts (default: the one that the caller gives)",
        ),
        entry(
            "otherwise",
            Like(&MATCHER),
            "for a line with a part that is not understood or has no matcher, usually `ask`",
        ),
    ],
);

/// The built-in kinds of value, each with how a sentence about one starts.
const KINDS: [(&str, &str); 8] = [
    (shell::FOLDER, "It would run in"),
    (shell::READ, "It would read"),
    (shell::WRITE, "It would change"),
    (shell::RUN, "It would run"),
    (shell::ARGUMENT, "It would give a program the path"),
    (shell::VARIABLE, "It would set the variable"),
    (shell::URL, "It would contact"),
    (shell::CODE, "It would run the code"),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let (section, commands) = (SHELL.read(definition.node)?, Arc::clone(&scope.declared.commands));
    if commands.programs().next().is_none() {
        let help =
            "add `include: [commands]` at the top of the policy, or describe the programs under `commands`";
        return Err(definition.key.at.problem("`shell` needs to know the programs").help(help));
    }
    let command = |node: &Node| -> Result<Vec<String>, Problem> {
        let words: Vec<_> = node.text()?.split_whitespace().map(str::to_owned).collect();
        let program = words.first().map_or("", String::as_str);
        node.at.resolve(program, "program under `commands`", commands.programs())?;
        Ok(words)
    };
    let only = section.read("commands", |node| node.list()?.iter().map(command).collect())?;
    let mut allowed = Named::default();
    for (key, node) in section.map("allow")? {
        key.at.resolve(
            &key.name,
            "kind of value",
            KINDS.iter().map(|it| it.0).chain(commands.other_kinds()),
        )?;
        allowed.insert(key.name.clone(), scope.matcher(node, None)?);
    }
    let start = StartFolder::load(scope, &section)?;
    let otherwise = section.read("otherwise", |node| scope.matcher(node, None))?;
    Ok(Arc::new(Shell { commands, only, allowed, start, otherwise }))
}

struct Shell {
    commands: Arc<Commands>,
    only: Option<Vec<Vec<String>>>,
    allowed: Named<Matcher>,
    start: StartFolder,
    otherwise: Option<Matcher>,
}

impl Shell {
    fn effects(&self, line: &str, context: &MatchContext) -> Result<Vec<Effect>, NoMatch> {
        let (disk, work) = (context.disk, context.work);
        let folder =
            self.start.get(context)?.map(|folder| disk.real_path(&folder, work)).transpose()?.flatten();
        let Some(folder) = folder else {
            return Ok(vec![Effect::Unknown("no known folder to start in".to_owned())]);
        };
        shell::effects(
            line,
            &folder,
            Surroundings { commands: &self.commands, only: self.only.as_deref(), disk, work },
        )
    }

    fn check_effect(&self, effect: &Effect, context: &MatchContext) -> Option<MatchResult> {
        match effect {
            Effect::Unknown(_) => None,
            Effect::Uses { kind, value } => {
                Some(self.allowed.get(kind)?.check(&value.as_str().into(), context))
            }
            Effect::Searches(path) => {
                Some(self.allowed.get(shell::READ)?.check(&path.as_str().into(), context))
            }
            // If a person is to be asked about the line, they are not asked about a path that may not be read at all.
            Effect::Mentions(path) => {
                let read = self.allowed.get(shell::READ).filter(|_| self.otherwise.is_some());
                let earlier = (context.doubt_count(), context.cause_count());
                let result = read.map_or(Ok(()), |it| it.check(&path.as_str().into(), context));
                if result == Err(NoMatch::Ask) {
                    context.drop_doubts_after(earlier.0);
                    context.drop_causes_after(earlier.1);
                    return Some(Ok(()));
                }
                Some(result)
            }
        }
    }
}

impl Test for Shell {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let effects = self.effects(value.as_str().ok_or(NoMatch::Differs)?, context)?;
        let (first_cause, mut is_understood) = (context.cause_count(), true);
        let checked = require_all(effects.iter().map(|effect| {
            let own_causes = context.cause_count();
            let result = self.check_effect(effect, context);
            is_understood &= result.is_some();
            if result != Some(Ok(())) {
                let causes = context.drop_causes_after(own_causes);
                // What forbids the line outright is all that the agent needs to hear.
                if result == Some(Err(NoMatch::Differs)) {
                    context.drop_causes_after(first_cause);
                }
                context
                    .add_cause(|| [describe(effect)].into_iter().chain(causes).collect::<Vec<_>>().join(" "));
            }
            result.unwrap_or(Ok(()))
        }));
        let otherwise =
            || self.otherwise.as_ref().map_or(Err(NoMatch::Differs), |it| it.check(value, context));
        require_all(
            [checked].into_iter().chain((!is_understood).then_some(otherwise).into_iter().map(|it| it())),
        )
    }

    fn describe(&self) -> String {
        let commands = self.only.as_ref().map_or("commands that the policy describes".to_owned(), |only| {
            names(only.iter().map(|words| words.join(" ")).collect::<Vec<_>>().iter().map(String::as_str))
        });
        let rules =
            self.allowed.iter().map(|(kind, it)| format!(", in which each `{kind}` must {}", it.describe()));
        format!("be a command line of {commands}{}", rules.collect::<String>())
    }
}

fn describe(effect: &Effect) -> String {
    match effect {
        Effect::Unknown(what) => format!("The line has {what}."),
        Effect::Searches(path) => format!(
            "Going through the whole folder would read `{}`. A subfolder or a pattern for the files can leave it out.",
            shorten(path, 200)
        ),
        Effect::Mentions(path) => format!("It names `{}`.", shorten(path, 200)),
        Effect::Uses { kind, value } => match KINDS.iter().find(|(known, _)| known == kind) {
            Some((_, start)) => {
                format!("{start} `{}`.", shorten(value, if kind == shell::CODE { 60 } else { 200 }))
            }
            None => format!("It would use the {kind} `{}`.", shorten(value, 200)),
        },
    }
}
