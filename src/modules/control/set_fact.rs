//! `set_fact`: sets variables on the host.

use crate::contract::{Args, Context, Directive, FreeForm, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::value::{Error, Result, variable_name};

pub(super) struct SetFact;

impl Query for SetFact {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.set_fact"],
        summary: "Sets variables on the host for the rest of the run. Every other option is a variable.",
        params: &[&[Param::new("cacheable", ParamKind::Bool, "Also put them among `ansible_facts`.").default("no")]],
        returns: &[("ansible_facts", "The variables.")],
        free_form: FreeForm::AnyOption,
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, _: &Context, (): &()) -> Result<Outcome> {
        let facts = args.undeclared().clone();
        if facts.is_empty() {
            return Err(Error::new("`set_fact` needs at least one variable"));
        }
        facts.keys().try_for_each(|name| variable_name(name).map(drop))?;
        let result = map! { "ansible_facts" => facts.clone() };
        Ok(Outcome {
            directives: vec![Directive::SetFacts { facts, cacheable: args.flag("cacheable") }],
            ..result.into()
        })
    }
}
