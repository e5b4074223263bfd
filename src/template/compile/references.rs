//! Collects a template's [`Reference`]s while the template is rewritten.

use minijinja::machinery::ast::{Call, CallArg, Expr};

use super::TemplateRewriter;
use super::expressions::{Accessor, split_accessors};
use crate::template::Reference;
use crate::template::lookups::is_repeatable;
use crate::template::registry::short_name;
use crate::value::Value;

impl TemplateRewriter<'_> {
    /// Records what this node itself refers to. Its children are recorded when they are written.
    pub(super) fn record_references(&mut self, expression: &Expr) {
        match expression {
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => self.record_path(expression),
            Expr::Call(call) => self.record_lookup(call, expression),
            _ => {}
        }
    }

    pub(super) fn record_included_template(&mut self, name: &Expr) {
        self.references.push(Reference::Template(self.source_of(name)));
    }

    fn record_path(&mut self, path: &Expr) {
        let (Expr::Var(variable), accessors) = split_accessors(path) else { return };
        let constant_key = |accessor: &Accessor| match accessor {
            Accessor::Attribute(name) => Some(Value::from(*name)),
            Accessor::Item(Expr::Const(key)) => {
                key.value.as_str().map(Value::from).or(key.value.as_i64().map(Value::from))
            }
            Accessor::Item(_) => None,
        };
        let keys: Vec<_> = accessors.iter().map_while(constant_key).collect();
        if keys.len() < accessors.len() {
            self.references.push(Reference::Expression(self.source_of(path)));
        }
        self.references.push(Reference::Variable { name: variable.id.to_owned(), keys });
    }

    fn record_lookup(&mut self, call: &Call, whole: &Expr) {
        let is_lookup = matches!(&call.expr, Expr::Var(function) if matches!(function.id, "lookup" | "query" | "q"));
        let [CallArg::Pos(Expr::Const(name)), terms @ ..] = call.args.as_slice() else { return };
        let Some(name) = name.value.as_str().map(short_name).filter(|name| is_lookup && is_repeatable(name)) else {
            return;
        };
        self.references.push(Reference::Expression(self.source_of(whole)));
        for term in terms {
            match (name, term) {
                ("template", CallArg::Pos(file)) => self.record_included_template(file),
                ("vars", CallArg::Pos(Expr::Const(variable))) => {
                    self.references.push(Reference::Variable { name: variable.value.to_string(), keys: Vec::new() });
                }
                ("vars", CallArg::Pos(_)) => {
                    self.references.push(Reference::Variable { name: "vars".into(), keys: Vec::new() });
                }
                _ => {}
            }
        }
    }

    fn source_of(&self, expression: &Expr) -> String {
        let mut leftmost = expression;
        while let Expr::Filter(filter) = leftmost
            && let Some(input) = &filter.expr
        {
            leftmost = input;
        }
        let end = self.prepared.original_offset(expression.span().end_offset as usize);
        self.prepared.original.get(self.error_offset(leftmost)..end).unwrap_or_default().to_owned()
    }
}
