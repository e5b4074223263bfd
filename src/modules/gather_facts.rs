//! `gather_facts`: runs the facts module that fits the host.

use super::net;
use crate::contract::{Args, Context, FreeForm, ModuleEntry, Outcome, Param, ParamKind, Spec, Transport};
use crate::value::{Error, Result};

pub(super) const MODULES: &[ModuleEntry] =
    &[ModuleEntry::composite(SPEC, |args, context| Box::pin(gather(args, context)))];

const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.gather_facts"],
    summary: "Gathers facts with `setup`, or on a network device with its platform's module, and takes their options.",
    params: &[&[Param::new("parallel", ParamKind::Bool, "Has no effect: one module gathers all facts.")]],
    returns: &[("ansible_facts", "The facts, which also become variables of the host.")],
    free_form: FreeForm::AnyOption,
    takes_defaults_of: Some(SETUP),
    ..Spec::BASE
};

const SETUP: &str = "ansible.builtin.setup";

async fn gather(args: &Args, context: &Context) -> Result<Outcome> {
    let mut given = args.undeclared().clone();
    let module = if Transport::of(context)? == Transport::NetworkCli {
        // These options come from play keywords that are meant for `setup`. A device's facts module lacks them.
        given.retain(|name, _| !matches!(name.as_str(), Some("gather_timeout" | "fact_path" | "filter")));
        let missing = || Error::new(format!("`{}` has no `ansible_network_os`", context.host));
        net::facts::module_for(&context.connection()?.network_os.ok_or_else(missing)?)?.spec.name()
    } else {
        SETUP
    };
    context.execute_module_named(module, &given).await
}
