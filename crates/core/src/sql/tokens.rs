//! Splits SQL into tokens.
//!
//! The tokenizer of `sqlparser` reads some comments, strings, numbers and operators differently from the databases, and
//! what it takes for a comment or a string is never checked. This one accepts only text that has a single reading.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Word};

use super::Dialect::{self, MySql, Postgres, Sqlite};
use super::{SqlFault, SqlResult, refuse, unsupported};
use crate::text::{shorten, visible};
use crate::work::{Price, WorkBudget};

/// A chain such as `1 + 1 + …` becomes a tree that is half as deep as this, and dropping a tree is recursive.
pub const MAX_TOKENS: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;
const MAX_OPERATOR_BYTES: usize = 8;
const READING: Price = Price::new(1_000, 20, 30);
const TOKEN_STEPS: u64 = 300;

const OPERATORS: &[(&str, Token, &[Dialect])] = &[
    ("+", Token::Plus, Dialect::ALL),
    ("-", Token::Minus, Dialect::ALL),
    ("*", Token::Mul, Dialect::ALL),
    ("/", Token::Div, Dialect::ALL),
    ("%", Token::Mod, Dialect::ALL),
    ("=", Token::Eq, Dialect::ALL),
    ("<", Token::Lt, Dialect::ALL),
    (">", Token::Gt, Dialect::ALL),
    ("<=", Token::LtEq, Dialect::ALL),
    (">=", Token::GtEq, Dialect::ALL),
    ("<>", Token::Neq, Dialect::ALL),
    ("!=", Token::Neq, Dialect::ALL),
    ("||", Token::StringConcat, Dialect::ALL),
    ("&", Token::Ampersand, Dialect::ALL),
    ("|", Token::Pipe, Dialect::ALL),
    ("~", Token::Tilde, Dialect::ALL),
    ("<<", Token::ShiftLeft, Dialect::ALL),
    (">>", Token::ShiftRight, Dialect::ALL),
    ("->", Token::Arrow, Dialect::ALL),
    ("->>", Token::LongArrow, Dialect::ALL),
    ("==", Token::DoubleEq, &[Sqlite]),
    ("<=>", Token::Spaceship, &[MySql]),
    ("^", Token::Caret, &[Postgres, MySql]),
    ("&&", Token::Overlap, &[Postgres, MySql]),
    ("=>", Token::RArrow, &[Postgres]),
    ("~*", Token::TildeAsterisk, &[Postgres]),
    ("!~", Token::ExclamationMarkTilde, &[Postgres]),
    ("!~*", Token::ExclamationMarkTildeAsterisk, &[Postgres]),
    ("~~", Token::DoubleTilde, &[Postgres]),
    ("~~*", Token::DoubleTildeAsterisk, &[Postgres]),
    ("!~~", Token::ExclamationMarkDoubleTilde, &[Postgres]),
    ("!~~*", Token::ExclamationMarkDoubleTildeAsterisk, &[Postgres]),
    ("^@", Token::CaretAt, &[Postgres]),
    ("#", Token::Sharp, &[Postgres]),
    ("#>", Token::HashArrow, &[Postgres]),
    ("#>>", Token::HashLongArrow, &[Postgres]),
    ("#-", Token::HashMinus, &[Postgres]),
    ("@>", Token::AtArrow, &[Postgres]),
    ("<@", Token::ArrowAt, &[Postgres]),
    ("@?", Token::AtQuestion, &[Postgres]),
    ("@@", Token::AtAt, &[Postgres]),
    ("?", Token::Question, &[Postgres]),
    ("?&", Token::QuestionAnd, &[Postgres]),
    ("?|", Token::QuestionPipe, &[Postgres]),
    ("<->", Token::TwoWayArrow, &[Postgres]),
];

/// Returns the tokens of one statement, without comments or the final semicolon.
pub fn split(text: &str, dialect: Dialect, work: &WorkBudget) -> SqlResult<Vec<TokenWithSpan>> {
    work.spend_on_text(text, READING)?;
    if text.contains('\0') {
        return unsupported("a NUL character");
    }
    let mut usual = Scanner::new(text, dialect, dialect == MySql, work);
    usual.scan()?;
    // A setting of the server decides whether `\'` ends a string. With the unusual setting, the text must be no
    // statement at all.
    if usual.has_backslash_before_quote && dialect != Sqlite {
        work.spend_on_text(text, READING)?;
        let mut unusual = Scanner::new(text, dialect, dialect != MySql, work);
        if unusual.scan() == Err(SqlFault::OutOfSteps) {
            return Err(SqlFault::OutOfSteps);
        }
        if !unusual.has_open_quote {
            return refuse(
                "has `\\'`, whose meaning depends on the server's settings. Write a quote as `''`",
            );
        }
    }
    Ok(usual.tokens)
}

struct Scanner<'a> {
    rest: &'a str,
    dialect: Dialect,
    /// Whether a backslash escapes the next character in an ordinary string.
    backslash_escapes: bool,
    work: &'a WorkBudget,
    tokens: Vec<TokenWithSpan>,
    at: Location,
    has_backslash_before_quote: bool,
    has_open_quote: bool,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str, dialect: Dialect, backslash_escapes: bool, work: &'a WorkBudget) -> Self {
        Self {
            rest: text,
            dialect,
            backslash_escapes,
            work,
            tokens: Vec::new(),
            at: Location::new(1, 1),
            has_backslash_before_quote: false,
            has_open_quote: false,
        }
    }

    fn scan(&mut self) -> SqlResult {
        let mut has_ended = false;
        while let Some(first) = self.skip_spaces_and_comments()? {
            if has_ended {
                return refuse("has more than one statement");
            }
            if first == ';' {
                self.take(1);
                has_ended = true;
                continue;
            }
            if self.tokens.len() == MAX_TOKENS {
                return refuse(format!("has more than {MAX_TOKENS} tokens"));
            }
            self.work.spend(TOKEN_STEPS)?;
            let start = self.at;
            let token = self.token(first)?;
            self.tokens.push(TokenWithSpan::at(token, start, self.at));
        }
        Ok(())
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        self.rest = rest;
        for c in taken.chars() {
            let Location { line, column } = self.at;
            self.at = if c == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()))
    }

    fn previous(&self) -> Option<&Token> {
        self.tokens.last().map(|it| &it.token)
    }

    /// Returns the character that follows them.
    fn skip_spaces_and_comments(&mut self) -> SqlResult<Option<char>> {
        loop {
            self.take_while(is_space);
            if self.rest.starts_with("--") || (self.dialect == MySql && self.rest.starts_with('#')) {
                let comment = self.take_while(|c| c != '\n');
                let touches_dashes =
                    comment.strip_prefix("--").is_some_and(|it| it.starts_with(|c| !is_space(c)));
                if self.dialect == MySql && touches_dashes {
                    return refuse("has `--` with no space after it, which is no comment in MySQL");
                }
                // PostgreSQL ends the comment there, and the others do not.
                if comment.trim_end().contains('\r') {
                    return unsupported("a carriage return inside a comment");
                }
            } else if let Some(inside) = self.rest.strip_prefix("/*") {
                let Some(end) = inside.find("*/") else { return refuse("has a comment that is not closed") };
                if ["!", "+", "M!", "T!"].iter().any(|mark| inside.starts_with(mark)) {
                    return unsupported("a hint or a comment that the database may run");
                }
                if inside.get(..=end).is_some_and(|it| it.contains("/*")) {
                    return unsupported("a comment inside a comment");
                }
                self.take(end + 4);
            } else {
                return Ok(self.rest.chars().next());
            }
        }
    }

    fn token(&mut self, first: char) -> SqlResult<Token> {
        let second = self.rest.chars().nth(1).unwrap_or(' ');
        let (length, token) = match (first, self.dialect) {
            ('\'', _) => return self.string(self.backslash_escapes),
            ('"', MySql) => return self.double_quoted_string(),
            ('"', _) | ('`', MySql | Sqlite) | ('[', Sqlite) => return self.quoted_name(first),
            ('0'..='9', _) => return self.number(),
            ('.', _) if second.is_ascii_digit() => return self.number(),
            ('$', Postgres) if !second.is_ascii_digit() => return self.dollar_quoted_string(),
            ('$', Postgres) | ('?', MySql | Sqlite) => return self.placeholder(|c| c.is_ascii_digit()),
            (':', Sqlite) if second.is_ascii_alphabetic() => return self.placeholder(is_name_part),
            ('@', MySql | Sqlite) => return unsupported("a variable"),
            (':', Postgres) if second == ':' => (2, Token::DoubleColon),
            (':', Postgres) if second != '=' => (1, Token::Colon),
            ('[', Postgres) => (1, Token::LBracket),
            (']', Postgres) => (1, Token::RBracket),
            ('(', _) => (1, Token::LParen),
            (')', _) => (1, Token::RParen),
            (',', _) => (1, Token::Comma),
            ('.', _) => (1, Token::Period),
            _ if first.is_alphabetic() || first == '_' => return self.word(),
            _ => return self.operator(first),
        };
        self.take(length);
        Ok(token)
    }

    fn word(&mut self) -> SqlResult<Token> {
        let name = limited(self.take_while(is_name_part))?;
        match (name, self.dialect) {
            ("e" | "E", Postgres) if self.rest.starts_with('\'') => return self.escape_string(),
            ("n" | "N", Postgres | MySql) if self.rest.starts_with('\'') => {
                return self.string(self.backslash_escapes);
            }
            ("x" | "X" | "b" | "B", _) if self.rest.starts_with('\'') => {
                let digits = self.quoted('\'', false)?;
                if !digits.chars().all(|c| c.is_ascii_hexdigit()) {
                    return refuse("has a binary string with other characters than digits");
                }
                return Ok(Token::HexStringLiteral(shorten(digits, 20).into()));
            }
            ("u" | "U", Postgres) if self.rest.starts_with("&'") || self.rest.starts_with("&\"") => {
                return unsupported("Unicode escapes");
            }
            _ => {}
        }
        let keyword = match Token::make_word(name, None) {
            Token::Word(word) if self.previous() != Some(&Token::Period) => word.keyword,
            _ => Keyword::NoKeyword,
        };
        // The parser reads these operators by copying their left side. Others of the same shape stand in for them.
        let keyword = match (keyword, self.dialect) {
            (Keyword::DIV, MySql) => return Ok(Token::Div),
            (Keyword::GLOB | Keyword::MATCH, Sqlite) => Keyword::LIKE,
            (Keyword::INTERVAL, Sqlite) => Keyword::NoKeyword,
            _ => keyword,
        };
        Ok(Token::Word(Word { value: name.to_owned(), quote_style: None, keyword }))
    }

    fn quoted_name(&mut self, quote: char) -> SqlResult<Token> {
        let value = if quote == '[' {
            let Some(end) = self.rest.find(']') else { return refuse("has a `[` that is not closed") };
            self.take(1);
            let name = self.take(end - 1).to_owned();
            self.take(1);
            name
        } else {
            self.quoted(quote, false)?.replace(&format!("{quote}{quote}"), &quote.to_string())
        };
        limited(&value)?;
        Ok(Token::Word(Word { value, quote_style: Some(quote), keyword: Keyword::NoKeyword }))
    }

    /// No check looks at a string, so its token keeps only enough for an error message.
    fn string(&mut self, backslash_escapes: bool) -> SqlResult<Token> {
        // PostgreSQL joins the two, and reads the second with the escapes of the first.
        if self.dialect == Postgres && matches!(self.previous(), Some(Token::SingleQuotedString(_))) {
            return unsupported("two strings in a row");
        }
        let text = self.quoted('\'', backslash_escapes)?;
        let ends_in_odd_backslashes =
            |piece: &str| (piece.len() - piece.trim_end_matches('\\').len()) % 2 == 1;
        self.has_backslash_before_quote |= text.split('\'').any(ends_in_odd_backslashes);
        Ok(Token::SingleQuotedString(shorten(text, 20).into()))
    }

    /// PostgreSQL's `E'…'` has the same escapes under every setting.
    fn escape_string(&mut self) -> SqlResult<Token> {
        let before = self.has_backslash_before_quote;
        let token = self.string(true);
        self.has_backslash_before_quote = before;
        token
    }

    /// MySQL reads this as a string or as a name, depending on its settings, and a name has no escapes.
    fn double_quoted_string(&mut self) -> SqlResult<Token> {
        let text = self.quoted('"', true)?;
        if text.contains("\\\"") {
            return refuse("has `\\\"`, whose meaning depends on the server's settings. Use single quotes");
        }
        Ok(Token::DoubleQuotedString(shorten(text, 20).into()))
    }

    fn dollar_quoted_string(&mut self) -> SqlResult<Token> {
        self.take(1);
        let delimiter = format!("${}$", self.take_while(|c| c.is_ascii_alphanumeric() || c == '_'));
        let Some(end) = self.rest.strip_prefix('$').and_then(|inside| inside.find(&delimiter)) else {
            return refuse("has a `$` that does not start a complete string");
        };
        self.take(1 + end + delimiter.len());
        Ok(Token::SingleQuotedString("…".to_owned()))
    }

    /// Returns what stands between two quotes. A doubled quote does not end it.
    fn quoted(&mut self, quote: char, backslash_escapes: bool) -> SqlResult<&'a str> {
        self.take(1);
        let mut chars = self.rest.char_indices().peekable();
        while let Some((at, c)) = chars.next() {
            if c == '\\' && backslash_escapes {
                chars.next();
            } else if c == quote && chars.next_if(|(_, next)| *next == quote).is_none() {
                let inside = self.take(at);
                self.take(1);
                return Ok(inside);
            }
        }
        self.has_open_quote = true;
        refuse("has a quote that is not closed")
    }

    /// The databases disagree on where a number ends if a letter or a dot follows, as in `1e1from` and `1.e(`.
    fn number(&mut self) -> SqlResult<Token> {
        let touches_name = self
            .tokens
            .last()
            .is_some_and(|it| it.span.end == self.at && matches!(it.token, Token::Word(_) | Token::Period));
        let mut number = self.take_while(|c| is_name_part(c) || c == '.').to_owned();
        let is_hex = number
            .strip_prefix("0x")
            .is_some_and(|digits| !digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit()));
        if !is_hex && number.ends_with(['e', 'E']) && self.rest.starts_with(['+', '-']) {
            number += self.take(1);
            number += self.take_while(|c| is_name_part(c) || c == '.');
        }
        if touches_name || !(is_hex || limited(&number)?.parse::<f64>().is_ok()) {
            return unsupported(&format!("the number `{}`", shorten(&number, 40)));
        }
        Ok(Token::Number(shorten(&number, MAX_NAME_BYTES).into(), false))
    }

    fn placeholder(&mut self, is_part: impl Fn(char) -> bool) -> SqlResult<Token> {
        let name = [self.take(1), limited(self.take_while(is_part))?].concat();
        // In SQLite, `:a(…)` and `:a::b` are one placeholder, even with a quote between the parentheses.
        if self.rest.starts_with(|c| is_name_part(c) || c == '(' || (c == ':' && self.dialect == Sqlite)) {
            return unsupported(&format!("text that touches the placeholder `{name}`"));
        }
        Ok(Token::Placeholder(name))
    }

    fn operator(&mut self, first: char) -> SqlResult<Token> {
        let known = OPERATORS.iter().filter(|(_, _, dialects)| dialects.contains(&self.dialect));
        let whole = (self.dialect == Postgres).then(|| postgres_operator(self.rest));
        let fits = |name: &str| whole.map_or_else(|| self.rest.starts_with(name), |whole| whole == name);
        let Some((name, token, _)) = known.filter(|it| fits(it.0)).max_by_key(|it| it.0.len()) else {
            let shown = whole.filter(|it| !it.is_empty()).map_or(first.to_string(), str::to_owned);
            return unsupported(&format!("`{}`", visible(&shown)));
        };
        self.take(name.len());
        Ok(token.clone())
    }
}

/// PostgreSQL reads a whole run of signs as one operator, and its users can define new ones.
fn postgres_operator(text: &str) -> &str {
    const UNUSUAL: [char; 10] = ['~', '!', '@', '#', '%', '^', '&', '|', '`', '?'];
    let continues = |at: &usize| {
        let rest = text.get(*at..).unwrap_or_default();
        (rest.starts_with(['+', '-', '*', '/', '<', '>', '=']) || rest.starts_with(UNUSUAL))
            && !rest.starts_with("--")
            && !rest.starts_with("/*")
    };
    let run = text.get(..(0..MAX_OPERATOR_BYTES).take_while(continues).count()).unwrap_or_default();
    if run.contains(UNUSUAL) || run.len() == MAX_OPERATOR_BYTES {
        return run;
    }
    // In `a>-1`, the sign belongs to the number.
    run.get(..run.trim_end_matches(['+', '-']).len().max(1)).unwrap_or_default()
}

fn limited(name: &str) -> SqlResult<&str> {
    if name.len() > MAX_NAME_BYTES {
        return refuse(format!("has a name or a number of more than {MAX_NAME_BYTES} bytes"));
    }
    Ok(name)
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r')
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}
