//! Rewrites an expression's syntax tree so that it pays for its work, since the interpreter counts no steps.
//!
//! Each node has a fixed price. A loop pays for the nodes of its body, for all its items, before it starts. An
//! operand that is read or copied whole first goes through a function that pays for its size. Those functions
//! are in [`runtime`](super::runtime), under names that nobody can type. A function that the
//! [`library`] implements pays for itself.

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::library::{self, QUOTE};
use super::re2::Pattern;
use super::runtime::{COPY, FORMAT, IN, KEY, LOOP, MATCHES, MATCHES_LITERAL, READ, SIZE, TEXT};

/// Setting up one evaluation, or one turn of a loop.
const START_STEPS: u64 = 100;
const LITERAL_STEPS: u64 = 10;
const VARIABLE_STEPS: u64 = 50;
const SELECT_STEPS: u64 = 130;
const OPERATOR_STEPS: u64 = 120;
const LOGIC_STEPS: u64 = 40;
const FUNCTION_STEPS: u64 = 170;
/// One of the calls that are added here.
const PAYMENT_STEPS: u64 = 80;

/// Returns the fixed price of one evaluation, and the compiled form of each pattern that is a literal.
pub(super) fn add_payments(tree: &mut IdedExpr, constant: &[&str]) -> Result<(u64, Vec<Pattern>), String> {
    let mut rewriter = Rewriter { constant, bound: Vec::new(), patterns: Vec::new(), lists: 0 };
    Ok((START_STEPS + rewriter.visit(tree)?, rewriter.patterns))
}

struct Rewriter<'a> {
    constant: &'a [&'a str],
    /// The names that the surrounding loops have bound.
    bound: Vec<String>,
    patterns: Vec<Pattern>,
    /// How many uses of `in` have been given a number, under which their list is indexed.
    lists: i64,
}

impl Rewriter<'_> {
    /// Rewrites a node, and returns its fixed price with that of the nodes below it.
    fn visit(&mut self, node: &mut IdedExpr) -> Result<u64, String> {
        Ok(match &mut node.expr {
            Expr::Literal(LiteralValue::String(text)) => LITERAL_STEPS + 2 * text.len() as u64,
            Expr::Literal(LiteralValue::Bytes(bytes)) => LITERAL_STEPS + 2 * bytes.len() as u64,
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => LITERAL_STEPS,
            // A name is looked for in the scope of each loop around it.
            Expr::Ident(name) => (VARIABLE_STEPS + name.len() as u64) * (2 + self.bound.len() as u64) / 2,
            Expr::Select(select) => {
                let own = (SELECT_STEPS + select.field.len() as u64) * (4 + self.bound.len() as u64) / 4;
                own + self.visit(&mut select.operand)?
            }
            Expr::List(list) => {
                self.operands(&mut list.elements, COPY)? + LOGIC_STEPS * (2 + list.elements.len() as u64)
            }
            Expr::Map(map) => {
                let mut steps = FUNCTION_STEPS;
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { continue };
                    steps += FUNCTION_STEPS + self.operands([&mut entry.key, &mut entry.value], COPY)?;
                }
                steps
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
        })
    }

    fn comprehension(&mut self, it: &mut ComprehensionExpr) -> Result<u64, String> {
        let once = self.visit(&mut it.iter_range)? + self.visit(&mut it.accu_init)?;
        self.bound.push(it.iter_var.clone());
        let turn = START_STEPS + self.visit(&mut it.loop_cond)? + self.visit(&mut it.loop_step)?;
        let result = self.visit(&mut it.result)?;
        self.bound.pop();
        wrap(&mut it.iter_range, LOOP, Some(turn.cast_signed()));
        Ok(once + result + 3 * FUNCTION_STEPS)
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<u64, String> {
        if call.func_name == "matches" {
            call.args.splice(..0, call.target.take().map(|text| *text));
            return self.matches(call);
        }
        if let Some(name) = library::own_name(&call.func_name) {
            call.args.splice(..0, call.target.take().map(|receiver| *receiver));
            call.func_name = name;
            return call
                .args
                .iter_mut()
                .try_fold(2 * FUNCTION_STEPS, |steps, it| Ok(steps + self.visit(it)?));
        }
        if call.func_name == "quote" {
            (call.func_name, call.target) = (QUOTE.to_owned(), None);
        }
        let (own, payment) = match (call.func_name.as_str(), call.args.as_mut_slice()) {
            (operators::IN, [item, list]) => {
                // A list that is the same in every evaluation is indexed once, under its number.
                let number = if self.is_constant(list) { self.lists + 1 } else { 0 };
                self.lists = self.lists.max(number);
                let steps = self.visit(item)? + self.visit(list)?;
                call.func_name = IN.to_owned();
                call.args.push(literal(number));
                return Ok(FUNCTION_STEPS + steps);
            }
            (operators::INDEX, [container, key]) => {
                let steps = self.visit(container)? + self.visit(key)?;
                wrap(key, KEY, None);
                return Ok(OPERATOR_STEPS + PAYMENT_STEPS + steps);
            }
            // Equality stops at the end of the smaller operand, and a literal is paid for.
            (operators::EQUALS | operators::NOT_EQUALS, operands) if operands.iter().any(is_paid_for) => {
                (LOGIC_STEPS, None)
            }
            (operators::LOGICAL_AND | operators::LOGICAL_OR | operators::CONDITIONAL, _) => {
                (LOGIC_STEPS, None)
            }
            (operators::NOT_STRICTLY_FALSE, _) => (LITERAL_STEPS, None),
            (operators::LOGICAL_NOT | operators::NEGATE, _) => (OPERATOR_STEPS, None),
            (operators::ADD, _) => (OPERATOR_STEPS, Some(COPY)),
            ("size" | "type" | "dyn", _) => (FUNCTION_STEPS, Some(SIZE)),
            ("string" | "bytes", _) => (4 * FUNCTION_STEPS, Some(COPY)),
            ("charAt" | "lowerAscii" | "upperAscii" | "substring" | "trim" | "reverse" | QUOTE, _) => {
                (2 * FUNCTION_STEPS, Some(TEXT))
            }
            ("format", _) => (2 * FUNCTION_STEPS, Some(FORMAT)),
            (name, _) if name.starts_with('_') => (OPERATOR_STEPS, Some(READ)),
            _ => (FUNCTION_STEPS, Some(READ)),
        };
        let mut operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        match payment {
            Some(payment) => Ok(own + self.operands(operands, payment)?),
            None => operands.try_fold(own, |steps, operand| Ok(steps + self.visit(operand)?)),
        }
    }

    fn matches(&mut self, call: &mut CallExpr) -> Result<u64, String> {
        call.func_name = MATCHES.to_owned();
        if let Some(pattern) = call.args.last_mut()
            && let Expr::Literal(LiteralValue::String(source)) = &pattern.expr
        {
            self.patterns.push(Pattern::of_policy(source)?);
            *pattern = literal(self.patterns.len() as i64 - 1);
            call.func_name = MATCHES_LITERAL.to_owned();
        }
        call.args.iter_mut().try_fold(FUNCTION_STEPS, |steps, operand| Ok(steps + self.visit(operand)?))
    }

    /// Visits each operand, and has it go through `payment` unless it is known to be small or paid for.
    fn operands<'e>(
        &mut self,
        operands: impl IntoIterator<Item = &'e mut IdedExpr>,
        payment: &str,
    ) -> Result<u64, String> {
        operands.into_iter().try_fold(0, |steps, operand| {
            // These two cost more for each byte than was paid to make the operand.
            let needs_payment = [TEXT, FORMAT].contains(&payment) || !is_paid_for(operand);
            let steps = steps + self.visit(operand)?;
            if needs_payment {
                wrap(operand, payment, None);
            }
            Ok(steps + if needs_payment { PAYMENT_STEPS } else { 0 })
        })
    }

    /// Whether this is a constant variable or a part of one, such as `seen.payee` or `params["a b"]`.
    fn is_constant(&self, node: &IdedExpr) -> bool {
        match &node.expr {
            Expr::Ident(name) => self.constant.contains(&name.as_str()) && !self.bound.contains(name),
            Expr::Select(select) => self.is_constant(&select.operand),
            Expr::Call(CallExpr { func_name, args, .. }) if func_name == operators::INDEX => {
                matches!(args.as_slice(), [map, IdedExpr { expr: Expr::Literal(_), .. }] if self.is_constant(map))
            }
            _ => false,
        }
    }
}

/// Whether the node's value is small, or its size was paid for when it was made.
///
/// The interpreter appends to a loop's result in place only if it finds `@result + [item]` as the parser wrote
/// it. Otherwise it would copy the result at each turn.
fn is_paid_for(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Literal(_) | Expr::List(_) => true,
        Expr::Ident(name) => name.starts_with('@'),
        Expr::Call(call) => {
            use operators::{DIVIDE, MODULO, MULTIPLY, SUBSTRACT};
            [SUBSTRACT, MULTIPLY, DIVIDE, MODULO, "size", "int", "uint", "double"]
                .contains(&call.func_name.as_str())
        }
        _ => false,
    }
}

fn wrap(node: &mut IdedExpr, function: &str, number: Option<i64>) {
    let args = [std::mem::take(node)].into_iter().chain(number.map(literal)).collect();
    node.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}

fn literal(number: i64) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(number.into())) }
}
