//! `under` takes a path or a URL that lies at or below a root.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test, require, require_type};
use crate::json;
use crate::values::TextType;
use crate::values::paths::{Roots, is_root};
use crate::work::WorkBudget;
use crate::yaml::Shape::{Either, Of};
use crate::yaml::{NodeKind, Syntax, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("under", Either(&[TEXT, Of(&ROOT)]), "is an absolute path or a URL at or below this one")];
static ROOT: Syntax = Syntax::new(
    "root",
    &[
        entry("param", TEXT, "a parameter of the task: a path or a URL, or a list of them"),
        entry("subject", TEXT, "an attribute of the task's subject, which holds the same"),
    ],
);

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    let root = match &node.kind {
        NodeKind::Map(_) => match ROOT.read(node)?.entries() {
            [(key, name)] if key.name == "subject" => Root::Subject(name.text()?.to_owned()),
            [(_, name)] => Root::Param(scope.param(name.at, name.text()?)?),
            _ => return Err(node.at.problem("a root has exactly one of `param` and `subject`")),
        },
        NodeKind::Text(text) if is_root(text) => Root::Is(
            text.clone(),
            Roots::new([text.as_str()], &WorkBudget::new(u64::MAX)).unwrap_or_default(),
        ),
        _ => {
            let help = "write it like `/srv/app` or `https://example.com/docs`, with no `~`, `..` or query";
            return Err(node.at.problem("expected an absolute path, a URL or `{ param: … }`").help(help));
        }
    };
    Ok(Arc::new(Under { root, text_type }))
}

struct Under {
    root: Root,
    text_type: Option<TextType>,
}

enum Root {
    /// The root as the policy has it, and as a set of one.
    Is(String, Roots),
    /// The parameter holds one root, or a list of them.
    Param(String),
    Subject(String),
}

impl Test for Under {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_type(value, self.text_type, context)?;
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        let contain = |roots: &Roots| require(roots.contain(text, context.work)?);
        let given = match &self.root {
            Root::Is(_, roots) => return contain(roots),
            Root::Param(name) => context.param(name),
            Root::Subject(name) => context.task.attribute(name),
        };
        let read = || {
            let items = json::items(given.ok_or(NoMatch::Differs)?);
            Ok(Roots::new(items.iter().map(|item| item.as_str().unwrap_or_default()), context.work)?)
        };
        context.cached(self, read, |roots| contain(roots))
    }

    fn describe(&self) -> String {
        match &self.root {
            Root::Is(root, _) => format!("lie under `{root}`"),
            Root::Param(name) => format!("lie under the parameter `{name}`"),
            Root::Subject(name) => format!("lie under the subject's `{name}`"),
        }
    }
}
