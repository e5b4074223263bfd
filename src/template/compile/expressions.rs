//! Prints expressions. Each comes out as a primary followed by hooks, so the next hook needs no brackets around it.

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Spanned, UnaryOpKind};

use super::statements::MACRO_EXTRAS;
use super::{Flaw, Form, Path, Printer, literal};
use crate::template::python::Step;
use crate::template::registry::Kind;

pub(super) type Printed = Result<(), Flaw>;

impl Printer<'_> {
    pub(super) fn expression(&mut self, expression: &Expr) -> Printed {
        // Among a lookup's terms, a string that is only part of a term is not a template.
        let is_literal = matches!(expression, Expr::Const(_) | Expr::List(_) | Expr::Tuple(_) | Expr::Map(_));
        let outside = self.renders_literals;
        self.renders_literals &= is_literal || self.form == Form::Expression;
        self.node(expression)?;
        self.renders_literals = outside;
        Ok(())
    }

    fn node(&mut self, expression: &Expr) -> Printed {
        let at = self.offset(expression);
        match expression {
            Expr::Const(constant) => return self.constant(constant),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => return self.path(expression),
            Expr::Call(call) => return self.call(call, None),
            Expr::BinOp(operation) => return self.binary(operation),
            Expr::IfExpr(choice) => return self.choice(choice),
            Expr::Compare(chain) => return self.comparisons(chain),
            Expr::Filter(filter) => {
                // A `filter` or `set` block has printed the input already.
                filter.expr.iter().try_for_each(|input| self.expression(input))?;
                return self.plugin(Kind::Filter, filter.name, &filter.args, at);
            }
            Expr::Test(test) => {
                self.expression(&test.expr)?;
                return self.plugin(Kind::Test, test.name, &test.args, at);
            }
            Expr::UnaryOp(operation) => {
                self.expression(&operation.expr)?;
                match operation.op {
                    UnaryOpKind::Not => self.hook("untrue", at),
                    UnaryOpKind::Neg if self.written(operation.span()).starts_with('+') => self.hook("positive", at),
                    UnaryOpKind::Neg => self.hook("negative", at),
                }
            }
            Expr::Slice(slice) => {
                self.expression(&slice.expr)?;
                self.hook("slice", at);
                for bound in [&slice.start, &slice.stop, &slice.step] {
                    match bound {
                        Some(bound) => self.argument(bound)?,
                        None => self.write(",none"),
                    }
                }
            }
            Expr::List(list) => self.collection("list", at, &list.items)?,
            Expr::Tuple(tuple) => self.collection("tuple", at, &tuple.items)?,
            Expr::Map(map) => self.collection("dict", at, itertools::interleave(&map.keys, &map.values))?,
        }
        self.write(")");
        Ok(())
    }

    /// An expression whose truth decides something, so it must be defined.
    pub(super) fn decider(&mut self, expression: &Expr) -> Printed {
        self.expression(expression)?;
        self.pipe("defined", self.offset(expression));
        Ok(())
    }

    /// Where a reader would look for the fault: a filter's name, else the start of the leftmost operand.
    pub(super) fn offset(&self, mut expression: &Expr) -> usize {
        loop {
            expression = match expression {
                Expr::GetAttr(access) => &access.expr,
                Expr::GetItem(access) => &access.expr,
                Expr::Slice(slice) => &slice.expr,
                Expr::Call(call) => &call.expr,
                Expr::BinOp(operation) => &operation.left,
                Expr::Compare(chain) => &chain.expr,
                Expr::IfExpr(choice) => &choice.true_expr,
                Expr::UnaryOp(operation) if matches!(operation.op, UnaryOpKind::Not) => &operation.expr,
                other => return self.start(other.span()),
            }
        }
    }

    pub(super) fn fixed_path(&mut self, expression: &Expr) -> Option<Path> {
        let (Expr::Var(variable), links) = unchain(expression) else { return None };
        self.keeps_backslashes = self.form == Form::Inline;
        let step = |link: &Link| match link {
            Link::Attribute(name) => Some(Step::attribute(*name)),
            Link::Item(Expr::Const(key)) if key.value.is_integer() => key.value.as_i64().map(Step::item),
            Link::Item(Expr::Const(key)) if key.value.as_str().is_some() => {
                self.text(key).ok().filter(|key| !key.contains('{')).map(Step::item)
            }
            Link::Item(_) => None,
        };
        let steps = links.iter().map(step).collect::<Option<_>>()?;
        Some(Path { name: variable.id.to_owned(), steps, offset: self.offset(expression) })
    }

    fn argument(&mut self, expression: &Expr) -> Printed {
        self.write(",");
        self.expression(expression)
    }

    fn collection<'e>(&mut self, hook: &str, at: usize, items: impl IntoIterator<Item = &'e Expr<'e>>) -> Printed {
        self.write("[");
        for item in items {
            self.expression(item)?;
            self.write(",");
        }
        self.write("]");
        self.hook(hook, at);
        Ok(())
    }

    fn text(&self, constant: &Spanned<ast::Const>) -> Result<String, Flaw> {
        let span = constant.span();
        literal::text(&self.with_newlines(self.written(span)), self.keeps_backslashes)
            .map_err(|message| Flaw::new(message, self.start(span)))
    }

    fn constant(&mut self, constant: &Spanned<ast::Const>) -> Printed {
        if constant.value.as_str().is_none() {
            let written = self.written(constant.span()).to_owned();
            if constant.value.is_integer() && i128::try_from(constant.value.clone()).is_err() {
                return Err(Flaw::new("the number is larger than the limit of 128 bits", self.start(constant.span())));
            }
            self.write(format!("({written})"));
            return Ok(());
        }
        let text = self.text(constant)?;
        self.quote(&text);
        if self.renders_literals
            && (text.contains("{{") && text.contains("}}") || text.contains("{%") && text.contains("%}"))
        {
            self.pipe("embedded", self.start(constant.span()));
        }
        Ok(())
    }

    /// A whole chain such as `a.b[c]` is one hook, which can then name all of it when a part is missing.
    fn path(&mut self, expression: &Expr) -> Printed {
        let (root, links) = unchain(expression);
        let name = if let Expr::Var(variable) = root { variable.id } else { "" };
        if name.is_empty() {
            self.expression(root)?;
        } else if name == "not" {
            // After an operator the parser takes it for a variable's name.
            let flaw = Flaw::new("`not` stands where a value belongs", self.offset(expression));
            return Err(flaw.hint("put `not` and what it negates in brackets"));
        }
        if let Some(extra) = MACRO_EXTRAS.iter().position(|extra| *extra == name) {
            self.macro_uses[extra] = true;
        }
        self.write(name);
        self.hook(if self.form == Form::Isolated { "isolated_path" } else { "path" }, self.offset(expression));
        self.label(name);
        self.label(&links.iter().map(|link| if matches!(link, Link::Item(_)) { '[' } else { '.' }).collect::<String>());
        for link in links {
            match link {
                Link::Attribute(name) => self.label(name),
                Link::Item(key) => self.argument(key)?,
            }
        }
        self.write(")");
        Ok(())
    }

    fn binary(&mut self, operation: &Spanned<ast::BinOp>) -> Printed {
        let symbol = match operation.op {
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                self.write("(");
                self.logic(operation)?;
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
        self.operation(&operation.left, symbol, &operation.right)
    }

    fn operation(&mut self, left: &Expr, symbol: &str, right: &Expr) -> Printed {
        self.expression(left)?;
        self.hook("operator", self.offset(left));
        self.label(symbol);
        self.argument(right)?;
        self.write(")");
        Ok(())
    }

    /// A run of `and`s, or of `or`s, is printed flat, as brackets count against the parser's depth.
    fn logic(&mut self, operation: &ast::BinOp) -> Printed {
        match &operation.left {
            Expr::BinOp(left) if left.op as u8 == operation.op as u8 => {
                self.logic(left)?;
                self.pipe("defined", self.offset(&left.right));
            }
            left => self.decider(left)?,
        }
        self.write(if matches!(operation.op, BinOpKind::ScAnd) { " and " } else { " or " });
        self.expression(&operation.right)
    }

    /// `a < b < c`. Each hook hands on its right operand, or a mark that the chain has failed.
    fn comparisons(&mut self, chain: &ast::Compare) -> Printed {
        let at = self.offset(&chain.expr);
        self.write("(");
        self.expression(&chain.expr)?;
        for link in &chain.ops {
            self.hook("chained", at);
            self.label(match link.op {
                CompareOpKind::Eq => "==",
                CompareOpKind::Ne => "!=",
                CompareOpKind::Lt => "<",
                CompareOpKind::Lte => "<=",
                CompareOpKind::Gt => ">",
                CompareOpKind::Gte => ">=",
                CompareOpKind::In => "in",
                CompareOpKind::NotIn => "not in",
            });
            self.argument(&link.expr)?;
            self.write(")");
        }
        self.pipe("present", at);
        self.write(")");
        Ok(())
    }

    fn choice(&mut self, choice: &ast::IfExpr) -> Printed {
        self.write("(");
        let mut next = Some(choice);
        while let Some(choice) = next.take() {
            self.expression(&choice.true_expr)?;
            self.write(" if ");
            self.decider(&choice.test_expr)?;
            self.write(" else ");
            match &choice.false_expr {
                Some(Expr::IfExpr(further)) => next = Some(further),
                Some(other) => self.expression(other)?,
                None => {
                    self.write("0");
                    self.pipe("blank", self.offset(&choice.test_expr));
                }
            }
        }
        self.write(")");
        Ok(())
    }

    fn plugin(&mut self, kind: Kind, name: &str, arguments: &[CallArg], at: usize) -> Printed {
        let name: String = name.split_whitespace().collect();
        match (kind, name.trim_start_matches("ansible.builtin.")) {
            (Kind::Filter, "map") => self.note(Kind::Filter, arguments.first()),
            (Kind::Filter, "select" | "reject") => self.note(Kind::Test, arguments.first()),
            (Kind::Filter, "selectattr" | "rejectattr") => self.note(Kind::Test, arguments.get(1)),
            _ => {}
        }
        self.hook(if kind == Kind::Filter { "filter" } else { "test" }, at);
        self.label(&name);
        self.plugins.push((kind, name, at));
        self.arguments(arguments, None)
    }

    /// Records a plugin that an argument names outright.
    fn note(&mut self, kind: Kind, argument: Option<&CallArg>) {
        if let Some(CallArg::Pos(Expr::Const(constant))) = argument
            && let Some(name) = constant.value.as_str().filter(|name| !name.contains('{'))
        {
            self.plugins.push((kind, name.to_owned(), self.start(constant.span())));
        }
    }

    /// `caller` names the macro that holds the body of a `call` block.
    pub(super) fn call(&mut self, call: &ast::Call, caller: Option<&str>) -> Printed {
        let at = self.offset(&call.expr);
        let name = if let Expr::Var(variable) = &call.expr { variable.id } else { "" };
        match (&call.expr, name, call.args.as_slice()) {
            (_, "super", []) => return self.captured(at, "super(", None),
            (_, "loop", [CallArg::Pos(items)]) => return self.captured(at, "loop(", Some(items)),
            (Expr::GetAttr(block), _, []) if matches!(&block.expr, Expr::Var(root) if root.id == "self") => {
                return self.captured(at, &format!("self.{}(", block.name), None);
            }
            _ => {}
        }
        let outside = self.renders_literals;
        if matches!(name, "lookup" | "query" | "q") {
            self.note(Kind::Lookup, call.args.first());
            self.renders_literals = true;
        }
        self.expression(&call.expr)?;
        self.hook("call", at);
        self.arguments(&call.args, caller)?;
        self.renders_literals = outside;
        Ok(())
    }

    /// One of the calls that only minijinja can make, with what it outputs as its value.
    fn captured(&mut self, at: usize, opening: &str, items: Option<&Expr>) -> Printed {
        self.write("0");
        self.pipe("descend", at);
        self.hook("end", at);
        self.write(format!(",{opening}"));
        if let Some(items) = items {
            self.items(items, &self.loop_shape.clone())?;
        }
        self.write("))");
        Ok(())
    }

    /// Prints a label with a keyword, `*`, `**` or nothing for each argument, then their values, then the `)`.
    fn arguments(&mut self, arguments: &[CallArg], caller: Option<&str>) -> Printed {
        let labelled = arguments.iter().map(|argument| match argument {
            CallArg::Pos(value) => ("", value),
            CallArg::Kwarg(name, value) => (*name, value),
            CallArg::PosSplat(value) => ("*", value),
            CallArg::KwargSplat(value) => ("**", value),
        });
        let (mut labels, values): (Vec<_>, Vec<_>) = labelled.unzip();
        labels.extend(caller.map(|_| "caller"));
        self.label(&labels.join(","));
        values.into_iter().try_for_each(|value| self.argument(value))?;
        if let Some(caller) = caller {
            self.write(format!(",{caller}"));
        }
        self.write(")");
        Ok(())
    }
}

enum Link<'e> {
    Attribute(&'e str),
    Item(&'e Expr<'e>),
}

fn unchain<'e>(mut expression: &'e Expr<'e>) -> (&'e Expr<'e>, Vec<Link<'e>>) {
    let mut links = Vec::new();
    loop {
        let (holder, link) = match expression {
            Expr::GetAttr(access) => (&access.expr, Link::Attribute(access.name)),
            Expr::GetItem(access) => (&access.expr, Link::Item(&access.subscript_expr)),
            root => {
                links.reverse();
                return (root, links);
            }
        };
        links.push(link);
        expression = holder;
    }
}
