//! Builds the tree of one statement with `sqlparser`, within limits on its stack and its time.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{Expr, Statement};
use sqlparser::dialect::{self, MySqlDialect, PostgreSqlDialect, Precedence, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Dialect, SqlResult, refuse};
use crate::text::{shorten, visible};
use crate::work::WorkBudget;

/// How deep parentheses may be nested, and how deep the parser may recurse.
pub const MAX_DEPTH: usize = 40;
/// Parsing and checking one token, and the memory of its node.
const TOKEN_STEPS: u64 = 1_200;
/// The nodes of a query are much larger than those of an expression.
const QUERY_STEPS: u64 = 8_000;
/// Each time that the parser passes over a token in an expression.
const PASS_STEPS: u64 = 300;

pub fn statement(tokens: Vec<TokenWithSpan>, dialect: Dialect, work: &WorkBudget) -> SqlResult<Statement> {
    if tokens.is_empty() {
        return refuse("is empty");
    }
    pay_for_tokens(&tokens, work)?;
    let full: &dyn dialect::Dialect = match dialect {
        Dialect::Postgres => &PostgreSqlDialect {},
        Dialect::MySql => &MySqlDialect {},
        Dialect::Sqlite => &SQLiteDialect {},
    };
    let grammar = Grammar { full, steps: Cell::new(0), max_steps: work.left(), position: Cell::new(0) };
    let mut parser = Parser::new(&grammar).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens);
    let parsed = parser.parse_statement().and_then(|statement| match parser.peek_token() {
        next if next.token == Token::EOF => Ok(statement),
        next => parser.expected("the end of the statement", next),
    });
    work.spend(grammar.steps.get())?;
    parsed.or_else(|error| match error {
        ParserError::RecursionLimitExceeded => refuse("is nested too deeply"),
        ParserError::ParserError(why) | ParserError::TokenizerError(why) => {
            refuse(format!("is not understood ({})", visible(&shorten(&why, 200))))
        }
    })
}

/// After `FROM ((`, the parser tries a subquery and then a join at each parenthesis, where [`Grammar`] cannot stop it. So
/// what follows the n-th parenthesis in a row is paid for n times.
fn pay_for_tokens(tokens: &[TokenWithSpan], work: &WorkBudget) -> SqlResult {
    let (mut outer_repeats, mut repeats, mut in_a_row) = (Vec::new(), 1_u64, 0);
    for TokenWithSpan { token, .. } in tokens {
        in_a_row = if *token == Token::LParen { in_a_row + 1 } else { 0 };
        let is_query = matches!(token, Token::Word(word) if starts_statement(word.keyword));
        work.spend(repeats.saturating_mul(if is_query || in_a_row > 1 { QUERY_STEPS } else { TOKEN_STEPS }))?;
        match token {
            Token::LParen if outer_repeats.len() == MAX_DEPTH => return refuse("is nested too deeply"),
            Token::LParen => {
                outer_repeats.push(repeats);
                repeats = (repeats / (in_a_row - 1).max(1)).saturating_mul(in_a_row);
            }
            Token::RParen => match outer_repeats.pop() {
                Some(outer) => repeats = outer,
                None => return refuse("has a `)` too many"),
            },
            _ => {}
        }
    }
    if outer_repeats.is_empty() { Ok(()) } else { refuse("has a `(` that is not closed") }
}

fn starts_statement(keyword: Keyword) -> bool {
    use Keyword::{DELETE, DESC, DESCRIBE, EXPLAIN, INSERT, REPLACE, SELECT, UPDATE, VALUES, WITH};
    matches!(keyword, SELECT | WITH | VALUES | INSERT | REPLACE | UPDATE | DELETE | EXPLAIN | DESCRIBE | DESC)
}

/// The part of a dialect's grammar that the guard understands. It also counts the parser's work, which the number of
/// tokens does not bound because the parser backtracks.
#[derive(Debug)]
struct Grammar {
    full: &'static dyn dialect::Dialect,
    steps: Cell<u64>,
    max_steps: u64,
    /// The token that the parser had reached when it last paid.
    position: Cell<usize>,
}

impl Grammar {
    /// Returns the one error after which the parser tries nothing else, if the steps have run out.
    fn pay<T>(&self, parser: &Parser) -> Option<Result<T, ParserError>> {
        let passed = self.position.replace(parser.index()).abs_diff(parser.index()) as u64;
        self.steps.set(self.steps.get().saturating_add(passed.max(1) * PASS_STEPS));
        (self.steps.get() > self.max_steps).then_some(Err(ParserError::RecursionLimitExceeded))
    }
}

macro_rules! as_in_the_full_grammar {
    ($($feature:ident)+) => {
        $(fn $feature(&self) -> bool {
            self.full.$feature()
        })+
    };
}

impl dialect::Dialect for Grammar {
    // `supports_left_associative_joins_without_parens` must not be here: a chain of joins would recurse with no limit.
    as_in_the_full_grammar! {
        require_interval_qualifier supports_array_typedef_with_brackets supports_binary_kw_as_cast
        supports_bitwise_shift_operators supports_comma_separated_trim supports_cross_join_constraint
        supports_cte_materialization supports_double_ampersand_operator supports_empty_projections
        supports_explain_with_utility_options supports_filter_during_aggregation supports_geometric_types
        supports_group_by_expr supports_group_by_with_modifier supports_in_empty_list supports_in_table_expression
        supports_indexed_by supports_insert_set supports_insert_table_alias supports_interval_options
        supports_is_operator supports_limit_comma supports_match_against supports_parens_around_table_factor
        supports_select_modifiers supports_singular_value_keyword supports_string_literal_concatenation
        supports_table_hints supports_table_inheritance_markers supports_table_partitions
        supports_tilde_like_match_operator supports_update_order_by
    }

    fn dialect(&self) -> TypeId {
        self.full.dialect()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        self.full.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        self.full.is_identifier_part(c)
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        self.full.is_reserved_for_identifier(keyword)
    }

    fn is_interval_qualifier(&self, keyword: Keyword) -> bool {
        self.full.is_interval_qualifier(keyword)
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        self.full.is_column_alias(keyword, parser)
    }

    fn is_table_factor_alias(&self, explicit: bool, keyword: &Keyword, parser: &mut Parser) -> bool {
        self.full.is_table_factor_alias(explicit, keyword, parser)
    }

    // In PostgreSQL, a string after a name is a cast to that type, and never an alias.
    fn is_custom_type_typed_string(&self, first: Keyword, is_qualified: bool) -> bool {
        self.full.is_custom_type_typed_string(first, is_qualified)
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        self.full.supports_string_literal_column_alias(explicit)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        self.full.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        self.pay(parser).or_else(|| self.full.get_next_precedence(parser))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.pay(parser)
    }

    /// Keeps the parser away from all the statements that no rule can allow.
    fn parse_statement(&self, parser: &mut Parser) -> Option<Result<Statement, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::Word(word) if starts_statement(word.keyword) => self.full.parse_statement(parser),
            Token::LParen => None,
            _ => Some(parser.expected("SELECT, INSERT, UPDATE, DELETE or EXPLAIN", parser.peek_token())),
        }
    }
}
