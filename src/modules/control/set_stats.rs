//! `set_stats`: adds custom statistics to the recap.

use crate::contract::{Args, Context, Directive, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::value::{Result, variable_name};

pub(super) struct SetStats;

impl Query for SetStats {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.set_stats"],
        summary: "Adds figures of your own to the recap, which shows them when `show_custom_stats` is on.",
        params: &[&[
            Param::new("data", ParamKind::Map, "The figures, by name.").required(),
            Param::new("per_host", ParamKind::Bool, "Keep them for each host, not for the run.").default("no"),
            Param::new("aggregate", ParamKind::Bool, "Add to an earlier figure of that name, rather than replace it.")
                .default("yes"),
        ]],
        returns: &[("ansible_stats", "The arguments.")],
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, context: &Context, (): &()) -> Result<Outcome> {
        let mut data = crate::value::Map::new();
        for (name, value) in args.map("data").into_iter().flatten() {
            data.insert(variable_name(&context.scope.render(name)?)?, value);
        }
        let per_host = args.flag("per_host");
        let aggregate = args.flag("aggregate");
        let result = map! { "ansible_stats" => map! { "data" => data.clone(), "per_host" => per_host, "aggregate" => aggregate } };
        Ok(Outcome { directives: vec![Directive::SetStats { data, per_host, aggregate }], ..result.into() })
    }
}
