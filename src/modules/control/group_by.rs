//! `group_by`: adds the host to a group.

use crate::contract::{Args, Context, Directive, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::value::Result;

pub(super) struct GroupBy;

impl Query for GroupBy {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.group_by"],
        summary: "Puts the host in a group, for later plays.",
        params: &[&[
            Param::new("key", ParamKind::Text, "The group's name.").required(),
            Param::new("parents", ParamKind::List(&ParamKind::Text), "The groups that hold that group.").default("all"),
        ]],
        returns: &[("add_group", "The group's name."), ("parent_groups", "The names of its parents.")],
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, context: &Context, (): &()) -> Result<Outcome> {
        let group = args.required_text("key").replace(' ', "-");
        let parents: Vec<_> = args.texts("parents").iter().map(|parent| parent.replace(' ', "-")).collect();
        let current = context.scope.variable("group_names")?.unwrap_or_default();
        let is_member = |group: &String| group == "all" || current.as_items().contains(&group.into());
        let changed = !parents.iter().chain([&group]).all(is_member);
        let result = map! { "changed" => changed, "add_group" => &group, "parent_groups" => parents.clone() };
        Ok(Outcome { directives: vec![Directive::GroupBy { group, parents }], ..result.into() })
    }
}
