//! Expressions, and every way in which one can call a function.

use sqlparser::ast::{
    AccessExpr, Array, ArrayElemTypeDef, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DataType,
    DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgOperator, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, InTarget, Interval, MemberOf, OrderByExpr,
    OrderByOptions, OrderBySort, Subscript, TypedString, WindowFrame, WindowFrameBound, WindowSpec,
    WindowType,
};

use super::{Walker, shown};
use crate::sql::names::is_built_in;
use crate::sql::{Dialect, SqlResult, refuse, unsupported};

impl<'a> Walker<'a> {
    /// A chain of operators is a deep tree, so operands wait in a list and are not reached by recursion.
    pub(super) fn expressions(&mut self, expressions: impl IntoIterator<Item = &'a Expr>) -> SqlResult {
        let mut pending = Vec::new();
        for expression in expressions {
            pending.push(expression);
            while let Some(next) = pending.pop() {
                self.node(next, &mut pending)?;
            }
        }
        Ok(())
    }

    /// Checks one node, and adds its operands to `pending`.
    fn node(&mut self, node: &'a Expr, pending: &mut Vec<&'a Expr>) -> SqlResult {
        let dialect = self.rule.dialect;
        match node {
            Expr::Value(_) => {}
            Expr::Identifier(name) if self.is_bare_function(name) => self.function(&[name])?,
            Expr::Identifier(name) => self.name(name)?,
            Expr::CompoundIdentifier(parts) => self.column(&parts.iter().collect::<Vec<_>>())?,
            Expr::QualifiedWildcard(name, _) => self.dotted_names([name])?,
            Expr::CompoundFieldAccess { root, access_chain } if dialect == Dialect::Postgres => {
                self.access(root, access_chain, pending)?;
            }
            Expr::Function(call) => self.call(call)?,
            Expr::Subquery(subquery) | Expr::Exists { subquery, negated: _ } => self.query(subquery)?,
            Expr::Nested(expr)
            | Expr::UnaryOp { op: _, expr }
            | Expr::IsFalse(expr)
            | Expr::IsNotFalse(expr)
            | Expr::IsTrue(expr)
            | Expr::IsNotTrue(expr)
            | Expr::IsNull(expr)
            | Expr::IsNotNull(expr)
            | Expr::IsUnknown(expr)
            | Expr::IsNotUnknown(expr)
            | Expr::IsJson { expr, kind: _, unique_keys: _, negated: _ } => pending.push(expr),
            // Every other operator comes from the tokenizer's list, or is a keyword.
            Expr::BinaryOp { op: BinaryOperator::PGCustomBinaryOperator(_), .. } => {
                return unsupported("`OPERATOR(…)`");
            }
            Expr::BinaryOp { left, op: _, right }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right)
            | Expr::RLike { negated: _, expr: left, pattern: right, regexp: _ }
            | Expr::AtTimeZone { timestamp: left, time_zone: right }
            | Expr::MemberOf(MemberOf { value: left, array: right }) => pending.extend([&**right, left]),
            Expr::AnyOp { left, compare_op, right, is_some: _ } | Expr::AllOp { left, compare_op, right }
                if dialect != Dialect::Sqlite
                    && !matches!(compare_op, BinaryOperator::PGCustomBinaryOperator(_)) =>
            {
                pending.extend([&**right, left]);
            }
            Expr::Like { negated: _, any: _, expr, pattern, escape_char }
            | Expr::ILike { negated: _, any: _, expr, pattern, escape_char }
            | Expr::SimilarTo { negated: _, expr, pattern, escape_char } => {
                pending.extend([&**pattern, expr].into_iter().chain(escape_char.as_deref()));
            }
            Expr::Between { expr, negated: _, low, high } => pending.extend([&**high, low, expr]),
            Expr::In { expr, target, negated: _, global: false } => {
                pending.push(expr);
                match target {
                    InTarget::List(items) => pending.extend(items),
                    InTarget::Subquery(query) => self.query(query)?,
                    InTarget::Table { name, args: None } => self.table_or_cte(name)?,
                    _ => return unsupported("a function after `IN`"),
                }
            }
            Expr::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                pending.extend(operand.as_deref().into_iter().chain(else_result.as_deref()));
                pending
                    .extend(conditions.iter().flat_map(|CaseWhen { condition, result }| [condition, result]));
            }
            Expr::Tuple(items) | Expr::Array(Array { elem: items, named: _ }) => pending.extend(items),
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
                pending.extend(sets.iter().flatten())
            }
            Expr::Collate { expr, collation } => {
                self.dotted_names([collation])?;
                pending.push(expr);
            }
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None } => {
                self.data_type(data_type)?;
                pending.push(expr);
            }
            // Elsewhere, `char(65) 'a'` is a call with an alias.
            Expr::TypedString(TypedString { data_type, value: _, uses_odbc_syntax: false })
                if dialect == Dialect::Postgres
                    || matches!(
                        data_type,
                        DataType::Date | DataType::Time(None, _) | DataType::Timestamp(None, _)
                    ) =>
            {
                self.data_type(data_type)?;
            }
            Expr::Interval(Interval {
                value,
                leading_field,
                leading_precision: _,
                last_field,
                fractional_seconds_precision: _,
            }) => {
                leading_field.iter().chain(last_field).try_for_each(|it| self.time_unit(it))?;
                pending.push(value);
            }
            Expr::MatchAgainst { columns, match_value: _, opt_search_modifier: _ } => {
                self.dotted_names(columns)?
            }
            _ => {
                let name = self.function_with_own_syntax(node, pending)?;
                self.function(&[&Ident::new(name)])?;
            }
        }
        Ok(())
    }

    /// Returns the name of a function for which the parser has a node of its own.
    fn function_with_own_syntax(
        &self,
        node: &'a Expr,
        pending: &mut Vec<&'a Expr>,
    ) -> SqlResult<&'static str> {
        let (name, first, others) = match node {
            Expr::Extract { field, syntax: _, expr } => {
                self.time_unit(field)?;
                ("extract", expr, vec![])
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                ("ceil", expr, vec![])
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                ("floor", expr, vec![])
            }
            Expr::Position { expr, r#in } => ("position", expr, vec![Some(&**r#in)]),
            Expr::Substring { expr, substring_from, substring_for, special: _, shorthand } => {
                let name = if *shorthand { "substr" } else { "substring" };
                (name, expr, vec![substring_from.as_deref(), substring_for.as_deref()])
            }
            Expr::Trim { trim_where: _, trim_what, expr, trim_characters } => {
                pending.extend(trim_characters.iter().flatten());
                ("trim", expr, vec![trim_what.as_deref()])
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                ("overlay", expr, vec![Some(&**overlay_what), Some(overlay_from), overlay_for.as_deref()])
            }
            Expr::Convert { is_try: false, expr, data_type, charset, target_before_value: false, styles }
                if self.rule.dialect == Dialect::MySql =>
            {
                data_type.iter().try_for_each(|it| self.data_type(it))?;
                self.dotted_names(charset)?;
                ("convert", expr, styles.iter().map(Some).collect())
            }
            _ => return unsupported("a kind of expression"),
        };
        pending.extend(others.into_iter().flatten().chain([&**first]));
        Ok(name)
    }

    fn column(&mut self, parts: &[&'a Ident]) -> SqlResult {
        self.names(parts.first().copied())?;
        let [.., table, column] = parts else { return Ok(()) };
        if is_built_in("functions after a dot", self.rule.dialect, &column.value.to_ascii_lowercase()) {
            self.function(&[column])?;
        }
        if self.rule.dialect == Dialect::Postgres {
            self.columns.push((self.folded(table), column));
        }
        Ok(())
    }

    /// Checks PostgreSQL's `t.list[1]` and `(value).field`. The latter may well be the call `field(value)`.
    fn access(&mut self, root: &'a Expr, chain: &'a [AccessExpr], pending: &mut Vec<&'a Expr>) -> SqlResult {
        let mut chain = chain.iter().peekable();
        if let Expr::Identifier(first) = root {
            let mut parts = vec![first];
            while let Some(AccessExpr::Dot(Expr::Identifier(part))) = chain.peek() {
                parts.push(part);
                chain.next();
            }
            self.column(&parts)?;
        }
        pending.push(root);
        for access in chain {
            match access {
                AccessExpr::Dot(Expr::Identifier(field)) => self.function(&[field])?,
                AccessExpr::Dot(_) => return unsupported("something other than a name after a dot"),
                AccessExpr::Subscript(Subscript::Index { index }) => pending.push(index),
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    pending.extend([lower_bound, upper_bound, stride].into_iter().flatten());
                }
            }
        }
        Ok(())
    }

    fn call(&mut self, call: &'a Function) -> SqlResult {
        let Function {
            name,
            uses_odbc_syntax: false,
            parameters: FunctionArguments::None,
            args,
            within_group,
            filter,
            null_treatment: _,
            over,
        } = call
        else {
            return unsupported("a form of function call");
        };
        match self.parts(name)?.as_slice() {
            [only] if self.is_unquoted_in("keywords that look like functions", only) => {}
            parts => self.function(parts)?,
        }
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => self.query(query)?,
            FunctionArguments::List(FunctionArgumentList { duplicate_treatment: _, args, clauses }) => {
                self.arguments(args)?;
                clauses.iter().try_for_each(|clause| match clause {
                    FunctionArgumentClause::OrderBy(order) => self.order(order),
                    FunctionArgumentClause::Limit(limit) => self.expressions([limit]),
                    FunctionArgumentClause::Separator(_) => Ok(()),
                    _ => unsupported("a clause in a function's arguments"),
                })?;
            }
        }
        self.order(within_group)?;
        self.expressions(filter.as_deref())?;
        match over {
            None => Ok(()),
            Some(WindowType::NamedWindow(name)) => self.name(name),
            Some(WindowType::WindowSpec(window)) => self.window(window),
        }
    }

    pub(super) fn arguments(&mut self, arguments: &'a [FunctionArg]) -> SqlResult {
        arguments.iter().try_for_each(|argument| {
            let value = match argument {
                FunctionArg::Unnamed(value) => value,
                FunctionArg::Named { name, arg, operator: FunctionArgOperator::RightArrow } => {
                    self.name(name)?;
                    arg
                }
                _ => return unsupported("a form of named argument"),
            };
            match value {
                FunctionArgExpr::Expr(expr) => self.expressions([expr]),
                FunctionArgExpr::QualifiedWildcard(name) => self.dotted_names([name]),
                FunctionArgExpr::Wildcard => Ok(()),
                FunctionArgExpr::WildcardWithOptions(_) => unsupported("a form of `*`"),
            }
        })
    }

    pub(super) fn window(&mut self, window: &'a WindowSpec) -> SqlResult {
        let WindowSpec { window_name, partition_by, order_by, window_frame } = window;
        self.names(window_name)?;
        self.expressions(partition_by)?;
        self.order(order_by)?;
        let Some(WindowFrame { units: _, start_bound, end_bound }) = window_frame else { return Ok(()) };
        self.expressions([start_bound].into_iter().chain(end_bound).filter_map(|bound| match bound {
            WindowFrameBound::CurrentRow => None,
            WindowFrameBound::Preceding(distance) | WindowFrameBound::Following(distance) => {
                distance.as_deref()
            }
        }))
    }

    pub(super) fn order(&mut self, order: &'a [OrderByExpr]) -> SqlResult {
        order.iter().try_for_each(|key| match key {
            OrderByExpr {
                expr,
                options: OrderByOptions { sort: None | Some(OrderBySort::Asc | OrderBySort::Desc), nulls_first: _ },
                with_fill: None,
            } => self.expressions([expr]),
            _ => unsupported("a form of `ORDER BY`"),
        })
    }

    fn time_unit(&self, unit: &DateTimeField) -> SqlResult {
        match unit {
            DateTimeField::Custom(name) | DateTimeField::Week(Some(name)) => self.name(name),
            _ => Ok(()),
        }
    }

    /// A cast to a type that a user defined can run their code, so the type must be listed as a function. Types such as
    /// `regclass` read the catalog.
    pub(super) fn data_type(&self, mut data_type: &DataType) -> SqlResult {
        use DataType as T;
        while let T::Array(ArrayElemTypeDef::SquareBracket(item, _)) = data_type {
            data_type = item;
        }
        match data_type {
            T::Custom(name, _) => match self.parts(name)?.as_slice() {
                [only] if self.is_unquoted_in("types", only) => Ok(()),
                parts => self.function(parts).or_else(|_| {
                    refuse(format!(
                        "casts to `{}`, which the policy does not list as a function",
                        shown(parts)
                    ))
                }),
            },
            T::Text | T::Char(_) | T::Character(_) | T::Varchar(_) | T::CharacterVarying(_) | T::Uuid => {
                Ok(())
            }
            T::SmallInt(_)
            | T::Int(_)
            | T::Integer(_)
            | T::BigInt(_)
            | T::Int2(_)
            | T::Int4(_)
            | T::Int8(_) => Ok(()),
            T::Numeric(_) | T::Decimal(_) | T::Dec(_) | T::Real | T::Float(_) | T::Float4 | T::Float8 => {
                Ok(())
            }
            T::DoublePrecision | T::Bool | T::Boolean | T::Bit(_) | T::Bytea | T::JSON | T::JSONB => Ok(()),
            T::Date | T::Time(..) | T::Timestamp(..) | T::Interval { .. } | T::TsVector | T::TsQuery => {
                Ok(())
            }
            T::Signed
            | T::SignedInteger
            | T::Unsigned
            | T::UnsignedInteger
            | T::Double(_)
            | T::TinyInt(_)
            | T::Datetime(_)
            | T::Binary(_)
            | T::Blob(_)
            | T::Nvarchar(_)
            | T::String(_)
                if self.rule.dialect != Dialect::Postgres =>
            {
                Ok(())
            }
            _ => unsupported("a cast to an unusual type"),
        }
    }
}
