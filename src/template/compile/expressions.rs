//! Rewrites expressions. Each is written as a primary expression followed by hook calls, so that a further hook can be
//! appended without parentheses.

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Spanned, UnaryOpKind};

use super::statements::MACRO_EXTRAS;
use super::{SyntaxError, TemplateForm, TemplateRewriter, VariablePath, literal};
use crate::template::registry::PluginKind;
use crate::template::semantics::PathStep;

pub(super) type RewriteResult = Result<(), SyntaxError>;

impl TemplateRewriter<'_> {
    pub(super) fn write_expression(&mut self, expression: &Expr) -> RewriteResult {
        // Among a lookup's terms, a string that is only part of a term is not a template.
        let is_literal = matches!(expression, Expr::Const(_) | Expr::List(_) | Expr::Tuple(_) | Expr::Map(_));
        let outer = self.renders_literals;
        self.renders_literals &= is_literal || self.form == TemplateForm::Expression;
        self.record_references(expression);
        self.write_node(expression)?;
        self.renders_literals = outer;
        Ok(())
    }

    fn write_node(&mut self, expression: &Expr) -> RewriteResult {
        let offset = self.error_offset(expression);
        match expression {
            Expr::Const(constant) => return self.write_constant(constant),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => return self.write_path(expression),
            Expr::Call(call) => return self.write_call(call, None),
            Expr::BinOp(operation) => return self.write_binary(operation),
            Expr::IfExpr(inline_if) => return self.write_inline_if(inline_if),
            Expr::Compare(chain) => return self.write_comparison_chain(chain),
            Expr::Filter(filter) => {
                // In a `filter` or `set` block the filter has no input here, since the block has already written it.
                if let Some(input) = &filter.expr {
                    self.write_expression(input)?;
                }
                return self.write_filter_or_test(PluginKind::Filter, filter.name, &filter.args, offset);
            }
            Expr::Test(test) => {
                self.write_expression(&test.expr)?;
                return self.write_filter_or_test(PluginKind::Test, test.name, &test.args, offset);
            }
            Expr::UnaryOp(operation) => {
                self.write_expression(&operation.expr)?;
                match operation.op {
                    UnaryOpKind::Not => self.open_hook("untrue", offset),
                    UnaryOpKind::Neg if self.original_text(operation.span()).starts_with('+') => {
                        self.open_hook("positive", offset);
                    }
                    UnaryOpKind::Neg => self.open_hook("negative", offset),
                }
            }
            Expr::Slice(slice) => {
                self.write_expression(&slice.expr)?;
                self.open_hook("slice", offset);
                for bound in [&slice.start, &slice.stop, &slice.step] {
                    match bound {
                        Some(bound) => self.write_argument(bound)?,
                        None => self.write(",none"),
                    }
                }
            }
            Expr::List(list) => self.write_collection("list", offset, &list.items)?,
            Expr::Tuple(tuple) => self.write_collection("tuple", offset, &tuple.items)?,
            Expr::Map(map) => self.write_collection("dict", offset, itertools::interleave(&map.keys, &map.values))?,
        }
        self.write(")");
        Ok(())
    }

    /// Writes an expression that is tested for truth, so an undefined value is an error.
    pub(super) fn write_condition(&mut self, expression: &Expr) -> RewriteResult {
        self.write_expression(expression)?;
        self.write_hook("defined", self.error_offset(expression));
        Ok(())
    }

    /// The offset that an error in `expression` points at: a filter's name, or else the start of the leftmost operand.
    pub(super) fn error_offset(&self, mut expression: &Expr) -> usize {
        loop {
            expression = match expression {
                Expr::GetAttr(access) => &access.expr,
                Expr::GetItem(access) => &access.expr,
                Expr::Slice(slice) => &slice.expr,
                Expr::Call(call) => &call.expr,
                Expr::BinOp(operation) => &operation.left,
                Expr::Compare(chain) => &chain.expr,
                Expr::IfExpr(inline_if) => &inline_if.true_expr,
                Expr::UnaryOp(operation) if matches!(operation.op, UnaryOpKind::Not) => &operation.expr,
                other => return self.original_start(other.span()),
            }
        }
    }

    /// Returns the expression as a [`VariablePath`], if it is a variable followed only by constant attributes and keys.
    pub(super) fn constant_path(&mut self, expression: &Expr) -> Option<VariablePath> {
        let (Expr::Var(variable), accessors) = split_accessors(expression) else { return None };
        self.keeps_backslashes = self.form == TemplateForm::Inline;
        let step = |accessor: &Accessor| match accessor {
            Accessor::Attribute(name) => Some(PathStep::attribute(*name)),
            Accessor::Item(Expr::Const(key)) if key.value.is_integer() => key.value.as_i64().map(PathStep::item),
            Accessor::Item(Expr::Const(key)) if key.value.as_str().is_some() => {
                self.string_literal(key).ok().filter(|key| !key.contains('{')).map(PathStep::item)
            }
            Accessor::Item(_) => None,
        };
        let steps = accessors.iter().map(step).collect::<Option<_>>()?;
        Some(VariablePath { name: variable.id.to_owned(), steps, offset: self.error_offset(expression) })
    }

    fn write_argument(&mut self, expression: &Expr) -> RewriteResult {
        self.write(",");
        self.write_expression(expression)
    }

    fn write_collection<'e>(
        &mut self,
        hook: &str,
        offset: usize,
        items: impl IntoIterator<Item = &'e Expr<'e>>,
    ) -> RewriteResult {
        self.write("[");
        for item in items {
            self.write_expression(item)?;
            self.write(",");
        }
        self.write("]");
        self.open_hook(hook, offset);
        Ok(())
    }

    fn string_literal(&self, constant: &Spanned<ast::Const>) -> Result<String, SyntaxError> {
        let span = constant.span();
        literal::parse_string(&self.normalize_newlines(self.original_text(span)), self.keeps_backslashes)
            .map_err(|message| SyntaxError::new(message, self.original_start(span)))
    }

    fn write_constant(&mut self, constant: &Spanned<ast::Const>) -> RewriteResult {
        if constant.value.as_str().is_none() {
            let written = self.original_text(constant.span()).to_owned();
            if constant.value.is_integer() && i128::try_from(constant.value.clone()).is_err() {
                return Err(SyntaxError::new(
                    "the number is larger than the limit of 128 bits",
                    self.original_start(constant.span()),
                ));
            }
            self.write(format!("({written})"));
            return Ok(());
        }
        let text = self.string_literal(constant)?;
        self.write_quoted(&text);
        if self.renders_literals
            && (text.contains("{{") && text.contains("}}") || text.contains("{%") && text.contains("%}"))
        {
            self.write_hook("embedded", self.original_start(constant.span()));
        }
        Ok(())
    }

    /// Writes a chain such as `a.b[c]` as one hook call, so that an error can name the whole chain when a part is
    /// missing.
    fn write_path(&mut self, expression: &Expr) -> RewriteResult {
        let (root, accessors) = split_accessors(expression);
        let name = if let Expr::Var(variable) = root { variable.id } else { "" };
        if name.is_empty() {
            self.write_expression(root)?;
        } else if name == "not" {
            // After an operator, minijinja's parser reads `not` as a variable's name.
            let error = SyntaxError::new("`not` stands where a value belongs", self.error_offset(expression));
            return Err(error.hint("put `not` and what it negates in brackets"));
        }
        if let Some(extra) = MACRO_EXTRAS.iter().position(|extra| *extra == name) {
            self.used_macro_extras[extra] = true;
        }
        self.write(name);
        self.open_hook(
            if self.form == TemplateForm::Isolated { "isolated_path" } else { "path" },
            self.error_offset(expression),
        );
        self.write_label(name);
        self.write_label(
            &accessors
                .iter()
                .map(|accessor| if matches!(accessor, Accessor::Item(_)) { '[' } else { '.' })
                .collect::<String>(),
        );
        for accessor in accessors {
            match accessor {
                Accessor::Attribute(name) => self.write_label(name),
                Accessor::Item(key) => self.write_argument(key)?,
            }
        }
        self.write(")");
        Ok(())
    }

    fn write_binary(&mut self, operation: &Spanned<ast::BinOp>) -> RewriteResult {
        let symbol = match operation.op {
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                self.write("(");
                self.write_and_or(operation)?;
                self.write(")");
                return Ok(());
            }
            BinOpKind::Eq => "==",
            BinOpKind::Ne => "!=",
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            BinOpKind::In => "in",
            BinOpKind::Add => "+",
            BinOpKind::Sub => "-",
            BinOpKind::Mul => "*",
            BinOpKind::Div => "/",
            BinOpKind::FloorDiv => "//",
            BinOpKind::Rem => "%",
            BinOpKind::Pow => "**",
            BinOpKind::Concat => "~",
        };
        self.write_operator(&operation.left, symbol, &operation.right)
    }

    fn write_operator(&mut self, left: &Expr, symbol: &str, right: &Expr) -> RewriteResult {
        self.write_expression(left)?;
        self.open_hook("operator", self.error_offset(left));
        self.write_label(symbol);
        self.write_argument(right)?;
        self.write(")");
        Ok(())
    }

    /// Writes a sequence of `and`s, or of `or`s, without nesting, because parentheses count against the parser's depth
    /// limit.
    fn write_and_or(&mut self, operation: &ast::BinOp) -> RewriteResult {
        match &operation.left {
            Expr::BinOp(left) if left.op as u8 == operation.op as u8 => {
                self.write_and_or(left)?;
                self.write_hook("defined", self.error_offset(&left.right));
            }
            left => self.write_condition(left)?,
        }
        self.write(if matches!(operation.op, BinOpKind::ScAnd) { " and " } else { " or " });
        self.write_expression(&operation.right)
    }

    /// Writes a chain such as `a < b < c`. Each hook call returns its right operand, or undefined once a comparison is
    /// false.
    fn write_comparison_chain(&mut self, chain: &ast::Compare) -> RewriteResult {
        let offset = self.error_offset(&chain.expr);
        self.write("(");
        self.write_expression(&chain.expr)?;
        for comparison in &chain.ops {
            self.open_hook("chained", offset);
            self.write_label(match comparison.op {
                CompareOpKind::Eq => "==",
                CompareOpKind::Ne => "!=",
                CompareOpKind::Lt => "<",
                CompareOpKind::Lte => "<=",
                CompareOpKind::Gt => ">",
                CompareOpKind::Gte => ">=",
                CompareOpKind::In => "in",
                CompareOpKind::NotIn => "not in",
            });
            self.write_argument(&comparison.expr)?;
            self.write(")");
        }
        self.write_hook("present", offset);
        self.write(")");
        Ok(())
    }

    fn write_inline_if(&mut self, inline_if: &ast::IfExpr) -> RewriteResult {
        self.write("(");
        let mut next = Some(inline_if);
        while let Some(inline_if) = next.take() {
            self.write_expression(&inline_if.true_expr)?;
            self.write(" if ");
            self.write_condition(&inline_if.test_expr)?;
            self.write(" else ");
            match &inline_if.false_expr {
                Some(Expr::IfExpr(nested)) => next = Some(nested),
                Some(other) => self.write_expression(other)?,
                None => {
                    self.write("0");
                    self.write_hook("blank", self.error_offset(&inline_if.test_expr));
                }
            }
        }
        self.write(")");
        Ok(())
    }

    fn write_filter_or_test(
        &mut self,
        kind: PluginKind,
        name: &str,
        arguments: &[CallArg],
        offset: usize,
    ) -> RewriteResult {
        let name: String = name.split_whitespace().collect();
        match (kind, name.trim_start_matches("ansible.builtin.")) {
            (PluginKind::Filter, "map") => self.record_named_plugin(PluginKind::Filter, arguments.first()),
            (PluginKind::Filter, "select" | "reject") => self.record_named_plugin(PluginKind::Test, arguments.first()),
            (PluginKind::Filter, "selectattr" | "rejectattr") => {
                self.record_named_plugin(PluginKind::Test, arguments.get(1));
            }
            _ => {}
        }
        self.open_hook(if kind == PluginKind::Filter { "filter" } else { "test" }, offset);
        self.write_label(&name);
        self.plugins.push((kind, name, offset));
        self.write_arguments(arguments, None)
    }

    /// Records the plugin that `argument` names, if the argument is a constant string.
    fn record_named_plugin(&mut self, kind: PluginKind, argument: Option<&CallArg>) {
        if let Some(CallArg::Pos(Expr::Const(constant))) = argument
            && let Some(name) = constant.value.as_str().filter(|name| !name.contains('{'))
        {
            self.plugins.push((kind, name.to_owned(), self.original_start(constant.span())));
        }
    }

    /// Writes a function call. `caller` names the macro that holds the body of a `call` block.
    pub(super) fn write_call(&mut self, call: &ast::Call, caller: Option<&str>) -> RewriteResult {
        let offset = self.error_offset(&call.expr);
        let name = if let Expr::Var(variable) = &call.expr { variable.id } else { "" };
        match (&call.expr, name, call.args.as_slice()) {
            (_, "super", []) => return self.write_captured_call(offset, "super(", None),
            (_, "loop", [CallArg::Pos(items)]) => return self.write_captured_call(offset, "loop(", Some(items)),
            (Expr::GetAttr(block), _, []) if matches!(&block.expr, Expr::Var(root) if root.id == "self") => {
                return self.write_captured_call(offset, &format!("self.{}(", block.name), None);
            }
            _ => {}
        }
        let outer = self.renders_literals;
        if matches!(name, "lookup" | "query" | "q") {
            self.record_named_plugin(PluginKind::Lookup, call.args.first());
            self.renders_literals = true;
        }
        self.write_expression(&call.expr)?;
        self.open_hook("call", offset);
        self.write_arguments(&call.args, caller)?;
        self.renders_literals = outer;
        Ok(())
    }

    /// Writes a call that only minijinja can make: `super()`, `loop()` or `self.block()`. Its output is captured as its
    /// value.
    fn write_captured_call(&mut self, offset: usize, opening: &str, items: Option<&Expr>) -> RewriteResult {
        self.write("0");
        self.write_hook("descend", offset);
        self.open_hook("end", offset);
        self.write(format!(",{opening}"));
        if let Some(items) = items {
            self.write_loop_items(items, &self.loop_shape.clone())?;
        }
        self.write("))");
        Ok(())
    }

    /// Writes a call's arguments: first one label that lists each argument's keyword (or `*`, `**` or nothing), then
    /// the values, then the `)`.
    fn write_arguments(&mut self, arguments: &[CallArg], caller: Option<&str>) -> RewriteResult {
        let labelled = arguments.iter().map(|argument| match argument {
            CallArg::Pos(value) => ("", value),
            CallArg::Kwarg(name, value) => (*name, value),
            CallArg::PosSplat(value) => ("*", value),
            CallArg::KwargSplat(value) => ("**", value),
        });
        let (mut labels, values): (Vec<_>, Vec<_>) = labelled.unzip();
        labels.extend(caller.map(|_| "caller"));
        self.write_label(&labels.join(","));
        values.into_iter().try_for_each(|value| self.write_argument(value))?;
        if let Some(caller) = caller {
            self.write(format!(",{caller}"));
        }
        self.write(")");
        Ok(())
    }
}

/// One `.name` or `[key]` in a chain.
pub(super) enum Accessor<'e> {
    Attribute(&'e str),
    Item(&'e Expr<'e>),
}

/// Splits a chain such as `a.b[c]` into its root and its accessors.
pub(super) fn split_accessors<'e>(mut expression: &'e Expr<'e>) -> (&'e Expr<'e>, Vec<Accessor<'e>>) {
    let mut accessors = Vec::new();
    loop {
        let (container, accessor) = match expression {
            Expr::GetAttr(access) => (&access.expr, Accessor::Attribute(access.name)),
            Expr::GetItem(access) => (&access.expr, Accessor::Item(&access.subscript_expr)),
            root => {
                accessors.reverse();
                return (root, accessors);
            }
        };
        accessors.push(accessor);
        expression = container;
    }
}
