//! `add_host`: adds a host to the inventory.

use crate::contract::{Args, Context, Directive, FreeForm, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::template::Variable;
use crate::value::{Map, Result, Value};

pub(super) struct AddHost;

impl Query for AddHost {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.add_host"],
        summary: "Adds a host to the inventory for later plays. Every other option is a variable of that host.",
        params: &[&[
            Param::new("name", ParamKind::Text, "Its name, which may end in `:port`.")
                .aliases(&["host", "hostname"])
                .required(),
            Param::new("groups", ParamKind::List(&ParamKind::Text), "The groups to put it in.")
                .aliases(&["group", "groupname"]),
        ]],
        returns: &[("add_host", "The host's `host_name`, `groups` and `host_vars`.")],
        free_form: FreeForm::AnyOption,
        runs_once: true,
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, context: &Context, (): &()) -> Result<Outcome> {
        let name = args.required_text("name").to_owned();
        let variables = args.undeclared().clone();
        let groups: Vec<String> = args.texts("groups").iter().map(|group| group.trim().into()).collect();
        let added = map! { "host_name" => &name, "groups" => groups.clone(), "host_vars" => variables.clone() };
        let result = map! { "changed" => !is_in_inventory(&name, &groups, &variables, context), "add_host" => added };
        Ok(Outcome { directives: vec![Directive::AddHost { name, groups, variables }], ..result.into() })
    }
}

/// Whether the inventory already has the host, in these groups and with these variables.
fn is_in_inventory(name: &str, groups: &[String], variables: &Map, context: &Context) -> bool {
    let Some(Variable::Hosts(hosts)) = context.scope.variables().get("hostvars") else { return false };
    let Some(host) = hosts.variables(name).or_else(|| hosts.variables(name.rsplit_once(':')?.0)) else { return false };
    let current = |name: &str| if let Variable::Value(value) = host.get(name)? { Some(value) } else { None };
    let current_groups = current("group_names").unwrap_or_default();
    current_groups.is_truthy()
        && groups.iter().all(|group| current_groups.as_items().contains(&Value::from(group)))
        && variables.iter().all(|(name, value)| current(&name.to_string()).as_ref() == Some(value))
}
