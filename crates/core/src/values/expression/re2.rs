//! Compiles a regular expression as RE2 reads it, since that is what CEL specifies. In RE2, `\w`, `\d`,
//! `\s` and `\b` know only ASCII, while the `regex` crate takes them to cover all of Unicode.
//! Inside a class, RE2 reads `[`, `&&`, `--` and `~~` as plain characters, and the crate as operators.

use std::convert::Infallible;
use std::sync::LazyLock;

use regex::{Captures, Match, Regex, RegexBuilder};
use regex_syntax::ast::{self, AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetItem, Span};

use crate::pattern::cost::{STEPS_PER_COMPILED_BYTE, parsing_steps, quick_steps_per_byte, steps_per_byte};
use crate::work::{Price, WorkBudget, WorkResult};

/// Compiling is tried with each of these limits on its size in turn, so that a small pattern pays little.
const SIZE_LIMITS: [usize; 4] = [16 << 10, 128 << 10, 1 << 20, 3 << 20];

pub(super) struct Pattern {
    regex: Regex,
    steps_per_byte: u64,
}

impl Pattern {
    /// Compiles a pattern when the policy loads.
    pub(super) fn of_policy(source: &str) -> Result<Self, String> {
        let source = translate(source)?;
        let regex = Regex::new(&source).map_err(|error| error.to_string())?;
        Ok(Self { regex, steps_per_byte: steps_per_byte(&source).unwrap_or(u64::MAX) })
    }

    /// Compiles a pattern that an expression has worked out from its inputs. Returns `None` if it is not valid.
    pub(super) fn of_call(source: &str, work: &WorkBudget) -> WorkResult<Option<Self>> {
        let pay_to_parse = || work.spend(parsing_steps(source));
        pay_to_parse()?;
        let Ok(translated) = translate(source) else { return Ok(None) };
        let Ok(parsed) = regex_syntax::parse(&translated) else { return Ok(None) };
        for (attempt, limit) in SIZE_LIMITS.into_iter().enumerate() {
            if attempt > 0 {
                pay_to_parse()?;
            }
            work.spend_each(limit, STEPS_PER_COMPILED_BYTE)?;
            // The memory of its automaton is kept in proportion to what was paid.
            match RegexBuilder::new(&translated).size_limit(limit).dfa_size_limit(8 * limit).build() {
                Ok(regex) => return Ok(Some(Self { regex, steps_per_byte: quick_steps_per_byte(&parsed) })),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(_) => return Ok(None),
            }
        }
        work.spend(u64::MAX).map(|()| None)
    }

    pub(super) fn is_match(&self, text: &str, work: &WorkBudget) -> WorkResult<bool> {
        work.spend_on_text(text, Price::new(50, self.steps_per_byte, 0))?;
        Ok(self.regex.is_match(text))
    }
}

/// Returns the pattern in the syntax of the `regex` crate.
fn translate(pattern: &str) -> Result<String, String> {
    let pattern = &escape_class_operators(pattern);
    let tree = ast::parse::Parser::new().parse(pattern).map_err(|error| error.kind().to_string())?;
    let (mut rewritten, mut copied_to) = (String::new(), 0);
    let Ok(rewrites) = ast::visit(&tree, Rewrites::default());
    for (span, text) in rewrites {
        rewritten.extend([pattern.get(copied_to..span.start.offset).unwrap_or_default(), &text]);
        copied_to = span.end.offset;
    }
    Ok(rewritten + pattern.get(copied_to..).unwrap_or_default())
}

/// Puts a backslash before each character in a class that the crate could take for an operator.
fn escape_class_operators(pattern: &str) -> String {
    const ESCAPE: &str = r"\\[pPx]\{[^}]*\}|\\x..|\\[pP].|\\.";
    static PIECES: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let class = format!(r"(?s){ESCAPE}|(\[\^?)(\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*)\]");
        let item = format!(
            r"(?s)\[:\^?[a-z]+:\]|\\[dDsSwW]|\\[pP](?:\{{[^}}]*\}}|.)|({ESCAPE}|.)(?:-({ESCAPE}|.))?"
        );
        Some([Regex::new(&class).ok()?, Regex::new(&item).ok()?])
    });
    let Some([class, item]) = &*PIECES else { return pattern.to_owned() };
    let plain = |end: Match| match end.as_str() {
        operator @ ("[" | "]" | "&" | "~" | "-") => format!(r"\{operator}"),
        other => other.to_owned(),
    };
    let escape_item = |item: &Captures| match (item.get(1), item.get(2)) {
        (Some(first), Some(last)) => format!("{}-{}", plain(first), plain(last)),
        (Some(only), None) => plain(only),
        _ => item.get_match().as_str().to_owned(),
    };
    let escape_class = |class: &Captures| match class.get(1).zip(class.get(2)) {
        Some((start, items)) => {
            format!("{}{}]", start.as_str(), item.replace_all(items.as_str(), escape_item))
        }
        None => class.get_match().as_str().to_owned(),
    };
    class.replace_all(pattern, escape_class).into_owned()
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
    type Err = Infallible;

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
                    AssertionKind::WordBoundaryStart => r"(?-u:\b{start})",
                    AssertionKind::WordBoundaryEnd => r"(?-u:\b{end})",
                    AssertionKind::WordBoundaryStartHalf => r"(?-u:\b{start-half})",
                    AssertionKind::WordBoundaryEndHalf => r"(?-u:\b{end-half})",
                };
                self.0.push((assertion.span, text.to_owned()));
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        if let ClassSetItem::Perl(class) = item {
            self.class(class);
        }
        Ok(())
    }
}
