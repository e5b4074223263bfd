//! `assert`: fails unless its conditions are true.

use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, ResultDisplay, Spec};
use crate::map;
use crate::value::{Error, Result, Value};

pub(super) struct Assert;

impl Query for Assert {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.assert"],
        summary: "Fails unless every condition holds.",
        params: &[&[
            Param::new("that", ParamKind::Unrendered, "A condition, or a list of them, written as for `when`.")
                .required(),
            Param::new("fail_msg", ParamKind::Any, "The message if one does not hold.")
                .aliases(&["msg"])
                .default("Assertion failed"),
            Param::new("success_msg", ParamKind::Any, "The message if all hold.").default("All assertions passed"),
            Param::new("quiet", ParamKind::Bool, "Print no message when all hold.").default("no"),
        ]],
        returns: &[("assertion", "The condition that did not hold."), ("msg", "The message.")],
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, context: &Context, (): &()) -> Result<Outcome> {
        let display = if args.flag("quiet") { ResultDisplay::OnRequest } else { ResultDisplay::Always };
        for condition in conditions(args, context).as_items() {
            if !context.scope.evaluate_condition(condition)? {
                let message = Value::from(args.get("fail_msg"));
                let error = Error::new(message.to_string()).at(condition.location()).field("msg", message);
                let error = error.field("assertion", Value::from(condition.to_json())).field("evaluated_to", false);
                return Ok(Outcome { display, ..error.into() });
            }
        }
        Ok(Outcome { display, ..map! { "msg" => args.get("success_msg") }.into() })
    }
}

/// The conditions in `that`. A template such as `that: "{{ checks }}"` may render to a whole list of them.
fn conditions(args: &Args, context: &Context) -> Value {
    let that = Value::from(args.get("that"));
    let is_one_template = that.as_str().is_some_and(|text| text.starts_with("{{"));
    is_one_template
        .then(|| context.scope.render(&that).ok())
        .flatten()
        .filter(|rendered| rendered.as_list().is_some())
        .unwrap_or(that)
}
