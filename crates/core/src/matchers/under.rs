//! `under` takes a path or a URL that lies at or below a root.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test, require, require_type};
use crate::json;
use crate::values::TextType;
use crate::values::paths::{is_root, is_under};
use crate::yaml::Shape::{Either, Of};
use crate::yaml::{NodeKind, Syntax, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("under", Either(&[TEXT, Of(&ROOT)]), "is an absolute path or a URL at or below this one")];
static ROOT: Syntax = Syntax::new(
    "root",
    &[entry("param", TEXT, "a parameter of the task: a path or a URL, or a list of them")],
);

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    let root = match &node.kind {
        NodeKind::Map(_) => {
            let param = ROOT.read(node)?.require("param")?;
            Root::Param(scope.param(param.at, param.text()?)?)
        }
        NodeKind::Text(text) if is_root(text) => Root::Is(text.clone()),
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
    Is(String),
    /// The parameter holds one root, or a list of them.
    Param(String),
}

impl Test for Under {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_type(value, self.text_type)?;
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        require(match &self.root {
            Root::Is(root) => is_under(text, root),
            Root::Param(name) => {
                let roots = json::items(context.param(name).ok_or(NoMatch::Differs)?);
                roots.iter().filter_map(Value::as_str).any(|root| is_under(text, root))
            }
        })
    }

    fn describe(&self) -> String {
        match &self.root {
            Root::Is(root) => format!("lie under `{root}`"),
            Root::Param(name) => format!("lie under the parameter `{name}`"),
        }
    }
}
