//! Compiles a regular expression as RE2 reads it, since that is what CEL specifies. In RE2, `\w`, `\d`,
//! `\s` and `\b` know only ASCII, while the `regex` crate takes them to cover all of Unicode.

use regex::Regex;
use regex_syntax::ast::{self, AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetItem, Span};

const AMBIGUOUS: &str = "inside a class, put a backslash before `[`, `&&`, `--` and `~~`";

pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    let tree = ast::parse::Parser::new().parse(pattern).map_err(|error| error.kind().to_string())?;
    let mut rewritten = pattern.to_owned();
    for (span, text) in ast::visit(&tree, Rewrites::default())?.iter().rev() {
        rewritten.replace_range(span.start.offset..span.end.offset, text);
    }
    Regex::new(&rewritten).map_err(|error| error.to_string())
}

/// The parts of a pattern to replace, from left to right.
#[derive(Default)]
struct Rewrites(Vec<(Span, String)>);

impl Rewrites {
    fn class(&mut self, class: &ClassPerl) {
        let members = match class.kind {
            ClassPerlKind::Digit => "0-9",
            ClassPerlKind::Space => r"\t\n\f\r\x20",
            ClassPerlKind::Word => "0-9A-Za-z_",
        };
        self.0.push((class.span, format!("[{}{members}]", if class.negated { "^" } else { "" })));
    }
}

impl ast::Visitor for Rewrites {
    type Output = Vec<(Span, String)>;
    type Err = &'static str;

    fn finish(self) -> Result<Self::Output, Self::Err> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Self::Err> {
        match node {
            Ast::ClassPerl(class) => self.class(class),
            Ast::Assertion(assertion) => {
                let text = match assertion.kind {
                    AssertionKind::WordBoundary => r"(?-u:\b)",
                    AssertionKind::NotWordBoundary => r"(?-u:\B)",
                    AssertionKind::WordBoundaryStartAngle => "<",
                    AssertionKind::WordBoundaryEndAngle => ">",
                    AssertionKind::StartLine | AssertionKind::EndLine => return Ok(()),
                    AssertionKind::StartText | AssertionKind::EndText => return Ok(()),
                    _ => return Err(r"RE2 has no `\b{…}`"),
                };
                self.0.push((assertion.span, text.to_owned()));
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        match item {
            ClassSetItem::Perl(class) => self.class(class),
            ClassSetItem::Bracketed(_) => return Err(AMBIGUOUS),
            _ => {}
        }
        Ok(())
    }

    /// RE2 reads these operators as plain characters.
    fn visit_class_set_binary_op_pre(&mut self, _: &ast::ClassSetBinaryOp) -> Result<(), Self::Err> {
        Err(AMBIGUOUS)
    }
}
