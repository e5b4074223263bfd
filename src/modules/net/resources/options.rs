//! Helpers for declaring the options of resource modules.

use crate::contract::{Param, ParamKind, Rule, Spec};

pub(super) const STATES: &[&str] = &["merged", "replaced", "overridden", "deleted", "gathered", "rendered", "parsed"];
pub(super) const STATES_WITH_PURGED: &[&str] =
    &["merged", "replaced", "overridden", "deleted", "purged", "gathered", "rendered", "parsed"];

pub(super) const IOS: Spec = Spec { groups: &["cisco.ios.ios"], ..BASE };
pub(super) const NXOS: Spec = Spec { groups: &["cisco.nxos.nxos"], ..BASE };
pub(super) const EOS: Spec = Spec { groups: &["arista.eos.eos"], ..BASE };

const BASE: Spec = Spec {
    rules: &[Rule::AtMostOne(&["config", "running_config"])],
    returns: &[
        ("before", "The resource as it was."),
        ("after", "The resource as it is now, if the task changed it."),
        ("commands", "The lines that bring it to the state."),
        ("gathered", "With `gathered`, the resource on the device."),
        ("rendered", "With `rendered`, the lines for `config`."),
        ("parsed", "With `parsed`, the resource in `running_config`."),
    ],
    ..Spec::BASE
};

/// The three options of every resource module. `config` is the type of its `config` option.
pub(super) const fn module_params(config: ParamKind, states: &'static [&'static str]) -> [Param; 3] {
    [
        Param::new("config", config, "The resource as data."),
        text("running_config", "The text that `parsed` reads."),
        choice("state", states, "What to do with `config`. `rendered` and `parsed` need no device.").default("merged"),
    ]
}

pub(super) const fn text(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Text, help)
}

pub(super) const fn int(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Int, help)
}

pub(super) const fn flag(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Bool, help)
}

pub(super) const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Param {
    Param::new(name, ParamKind::Choice(choices), help)
}

pub(super) const fn texts(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::List(&ParamKind::Text), help)
}

/// A mapping with options of its own.
pub(super) const fn group(name: &'static str, params: &'static [Param], help: &'static str) -> Param {
    Param::new(name, ParamKind::Options(params), help)
}

/// A list whose items have the type `item_kind`.
pub(super) const fn list(name: &'static str, item_kind: &'static ParamKind, help: &'static str) -> Param {
    Param::new(name, ParamKind::List(item_kind), help)
}

/// Declares one flag for each name. A flag stands for the device keyword of the same name.
macro_rules! keywords {
    ($($name:ident)*) => {
        &[$($crate::contract::Param::new(stringify!($name), $crate::contract::ParamKind::Bool, "Adds that keyword.")),*]
    };
}
pub(super) use keywords;
