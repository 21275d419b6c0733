//! Queries, with their common table expressions, their joins and the tables that they read.

use sqlparser::ast::{
    Cte, Distinct, Fetch, GroupByExpr, GroupByWithModifier, Ident, Join, JoinConstraint, JoinOperator,
    JsonTableColumn, LimitClause, LockClause, NamedWindowDefinition, NamedWindowExpr, ObjectName, OrderBy,
    OrderByKind, Query, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    SetOperator, SetQuantifier, TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs,
    TableIndexDirective, TableWithJoins, Values, WildcardAdditionalOptions, With,
};

use super::{Walker, is_word, require_empty};
use crate::sql::names::is_built_in;
use crate::sql::{Dialect, SqlResult, StatementKind, refuse, unsupported};

/// Whether this is the statement in `WITH … DELETE …` or the like.
pub fn is_write(body: &SetExpr) -> bool {
    matches!(body, SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_))
}

impl<'a> Walker<'a> {
    pub(super) fn query(&mut self, query: &'a Query) -> SqlResult {
        let outer_ctes = self.ctes.len();
        self.with(query.with.as_ref())?;
        self.scope(|walker| walker.query_after_with(query))?;
        self.ctes.truncate(outer_ctes);
        Ok(())
    }

    fn with(&mut self, with: Option<&'a With>) -> SqlResult {
        let Some(With { with_token: _, recursive, cte_tables }) = with else { return Ok(()) };
        for cte in cte_tables {
            let Cte { alias, query, from: None, materialized: _, closing_paren_token: _ } = cte else {
                return unsupported("a clause of `WITH`");
            };
            self.alias(Some(alias))?;
            let name = self.folded(self.not_a_string(&alias.name)?);
            // Otherwise its own name inside it is that of a real table.
            let sees_itself = *recursive && matches!(*query.body, SetExpr::SetOperation { .. });
            self.ctes.extend(sees_itself.then(|| name.clone()));
            self.query(query)?;
            self.ctes.push(name);
        }
        Ok(())
    }

    fn query_after_with(&mut self, query: &'a Query) -> SqlResult {
        let Query {
            with: _,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } = query
        else {
            return unsupported("a clause at the end of a query");
        };
        require_empty(&[pipe_operators.len()], "a pipe")?;
        self.body(body)?;
        match order_by {
            None => {}
            Some(OrderBy { kind: OrderByKind::Expressions(order), interpolate: None }) => {
                self.order(order)?
            }
            Some(_) => return unsupported("a form of `ORDER BY`"),
        }
        match limit_clause {
            None => {}
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => self.expressions([offset, limit])?,
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                self.expressions(limit.iter().chain(offset.iter().map(|it| &it.value)).chain(limit_by))?;
            }
        }
        if let Some(Fetch { with_ties: _, percent: _, quantity }) = fetch {
            self.expressions(quantity)?;
        }
        for LockClause { lock_type: _, of, nonblock: _ } in locks {
            self.require_kind(StatementKind::Update, "locks rows")?;
            self.dotted_names(of)?;
        }
        Ok(())
    }

    /// A chain of unions is a deep tree, so this does not recurse into it.
    fn body(&mut self, body: &'a SetExpr) -> SqlResult {
        let mut pending = vec![body];
        while let Some(body) = pending.pop() {
            match body {
                SetExpr::Select(select) => self.select(select)?,
                // This opens no scope, since `ORDER BY` after the parentheses sees the `FROM` inside them.
                SetExpr::Query(query) => {
                    let outer_ctes = self.ctes.len();
                    self.with(query.with.as_ref())?;
                    self.query_after_with(query)?;
                    self.ctes.truncate(outer_ctes);
                }
                SetExpr::SetOperation {
                    left,
                    op: SetOperator::Union | SetOperator::Except | SetOperator::Intersect,
                    set_quantifier: SetQuantifier::None | SetQuantifier::All | SetQuantifier::Distinct,
                    right,
                } => pending.extend([&**right, left]),
                SetExpr::Values(Values { explicit_row: _, value_keyword: _, rows }) => {
                    self.expressions(rows.iter().flat_map(|row| &row.content))?;
                }
                SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) => {
                    self.statement(write)?;
                }
                SetExpr::Table(_) => return unsupported("`TABLE` in place of `SELECT * FROM`"),
                _ => return unsupported("a kind of query"),
            }
        }
        Ok(())
    }

    fn select(&mut self, select: &'a Select) -> SqlResult {
        if select.into.is_some() {
            return refuse("stores its result with `INTO`");
        }
        let Select {
            select_token: _,
            optimizer_hints,
            distinct,
            select_modifiers: _,
            top: None,
            top_before_distinct: _,
            projection,
            exclude: None,
            into: None,
            from,
            lateral_views,
            prewhere: None,
            selection,
            connect_by,
            group_by: GroupByExpr::Expressions(groups, group_modifiers),
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify: None,
            window_before_qualify: _,
            value_table_mode: None,
            flavor: SelectFlavor::Standard,
        } = select
        else {
            return unsupported("a clause of `SELECT`");
        };
        let other_modifiers = group_modifiers.iter().filter(|it| !matches!(it, GroupByWithModifier::Rollup));
        let foreign =
            [lateral_views.len(), connect_by.len(), cluster_by.len(), distribute_by.len(), sort_by.len()];
        require_empty(&foreign, "a clause of `SELECT`")?;
        require_empty(&[optimizer_hints.len(), other_modifiers.count()], "a clause of `SELECT`")?;
        self.sources(from)?;
        self.items(projection)?;
        match distinct {
            None | Some(Distinct::All | Distinct::Distinct) => {}
            Some(Distinct::On(keys)) => self.expressions(keys)?,
        }
        self.expressions(selection.iter().chain(groups).chain(having))?;
        named_window.iter().try_for_each(|NamedWindowDefinition(name, window)| {
            self.name(name)?;
            match window {
                NamedWindowExpr::NamedWindow(other) => self.name(other),
                NamedWindowExpr::WindowSpec(window) => self.window(window),
            }
        })
    }

    /// Checks the list after `SELECT` or `RETURNING`.
    pub(super) fn items(&mut self, items: &'a [SelectItem]) -> SqlResult {
        items.iter().try_for_each(|item| match item {
            SelectItem::UnnamedExpr(expr) => self.expressions([expr]),
            SelectItem::ExprWithAlias { expr, alias } => self.expressions([expr]).and(self.name(alias)),
            SelectItem::Wildcard(options) if is_plain_star(options) => Ok(()),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                if is_plain_star(options) =>
            {
                self.dotted_names([name])
            }
            _ => unsupported("a form of `*` or `AS`"),
        })
    }

    pub(super) fn sources(&mut self, sources: impl IntoIterator<Item = &'a TableWithJoins>) -> SqlResult {
        sources.into_iter().try_for_each(|TableWithJoins { relation, joins }| {
            self.source(relation)?;
            self.joins(joins)
        })
    }

    pub(super) fn joins(&mut self, joins: &'a [Join]) -> SqlResult {
        for join in joins {
            let Join {
                relation,
                global: false,
                join_operator:
                    JoinOperator::Join(constraint)
                    | JoinOperator::Inner(constraint)
                    | JoinOperator::Left(constraint)
                    | JoinOperator::LeftOuter(constraint)
                    | JoinOperator::Right(constraint)
                    | JoinOperator::RightOuter(constraint)
                    | JoinOperator::FullOuter(constraint)
                    | JoinOperator::CrossJoin(constraint)
                    | JoinOperator::StraightJoin(constraint),
            } = join
            else {
                return unsupported("a kind of join");
            };
            self.source(relation)?;
            match constraint {
                JoinConstraint::On(condition) => self.expressions([condition])?,
                JoinConstraint::Using(columns) => self.dotted_names(columns)?,
                JoinConstraint::Natural | JoinConstraint::None => {}
                JoinConstraint::UsingAlias(..) => return unsupported("an alias after `USING`"),
            }
        }
        Ok(())
    }

    pub(super) fn source(&mut self, source: &'a TableFactor) -> SqlResult {
        match source {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: _,
                partitions,
                json_path: None,
                sample: None,
                index_directives,
                inheritance: _,
            } if with_hints.is_empty() => {
                self.names(partitions.iter().chain(index_directives.iter().flat_map(index_names)))?;
                match args {
                    None => self.table_or_cte(name).and(self.alias(alias.as_ref())),
                    Some(TableFunctionArgs { args, settings: None }) => {
                        if self.is_virtual_table(name) {
                            self.table(name)?;
                        }
                        self.function_in_from(&self.parts(name)?, alias.as_ref())?;
                        self.arguments(args)
                    }
                    Some(_) => unsupported("`SETTINGS`"),
                }
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality: _, alias } => {
                self.function_in_from(&self.parts(name)?, alias.as_ref())?;
                self.arguments(args)
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality: _,
            } => {
                self.function_in_from(&[&Ident::new("unnest")], alias.as_ref())?;
                self.expressions(array_exprs)
            }
            TableFactor::JsonTable { json_expr, json_path: _, columns, alias }
                if self.rule.dialect == Dialect::MySql =>
            {
                self.function_in_from(&[&Ident::new("json_table")], alias.as_ref())?;
                self.json_columns(columns)?;
                self.expressions([json_expr])
            }
            TableFactor::Derived { lateral: _, subquery, alias, sample: None } => {
                self.query(subquery).and(self.alias(alias.as_ref()))
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.sources([&**table_with_joins]).and(self.alias(alias.as_ref()))
            }
            _ => unsupported("a form of `FROM`"),
        }
    }

    /// In SQLite, `FROM log('text')` searches the table `log`, and does not call the function of that name.
    fn is_virtual_table(&self, name: &ObjectName) -> bool {
        let name = name.0.last().and_then(|it| it.as_ident()).map(|it| self.folded(it)).unwrap_or_default();
        self.rule.dialect == Dialect::Sqlite
            && is_built_in("harmless functions", Dialect::Sqlite, &name)
            && !matches!(name.as_str(), "json_each" | "jsonb_each" | "json_tree")
    }

    fn function_in_from(&mut self, name: &[&Ident], alias: Option<&TableAlias>) -> SqlResult {
        self.function(name)?;
        self.alias(alias)?;
        // PostgreSQL knows it as `btrim` here, so its columns could not be checked.
        if alias.is_none() && name.iter().any(|part| is_word(part, "trim")) {
            return unsupported("`trim` in `FROM` with no alias");
        }
        let columns = alias.iter().flat_map(|it| &it.columns).map(|it| self.folded(&it.name)).collect();
        if let Some(known_as) = alias.map(|it| &it.name).or(name.last().copied()) {
            let known_as = self.folded(self.not_a_string(known_as)?);
            self.functions_in_from.push((known_as, columns));
        }
        Ok(())
    }

    fn json_columns(&self, columns: &[JsonTableColumn]) -> SqlResult {
        columns.iter().try_for_each(|column| match column {
            JsonTableColumn::Named(column) => self.name(&column.name).and(self.data_type(&column.r#type)),
            JsonTableColumn::ForOrdinality(name) => self.name(name),
            JsonTableColumn::Nested(nested) => self.json_columns(&nested.columns),
        })
    }

    fn alias(&self, alias: Option<&TableAlias>) -> SqlResult {
        let Some(TableAlias { explicit: _, name, columns, at }) = alias else { return Ok(()) };
        self.names([name].into_iter().chain(at))?;
        columns.iter().try_for_each(|TableAliasColumnDef { name, data_type }| {
            self.name(name)?;
            data_type.iter().try_for_each(|it| self.data_type(it))
        })
    }
}

fn index_names(directive: &TableIndexDirective) -> &[Ident] {
    match directive {
        TableIndexDirective::MySql(hints) => &hints.index_names,
        TableIndexDirective::IndexedBy(name) => std::slice::from_ref(name),
        TableIndexDirective::NotIndexed => &[],
    }
}

fn is_plain_star(options: &WildcardAdditionalOptions) -> bool {
    matches!(
        options,
        WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike: None,
            opt_exclude: None,
            opt_except: None,
            opt_replace: None,
            opt_rename: None,
            opt_alias: None,
        }
    )
}
