//! What the declarations of the resource modules share.

use crate::contract::{Param, ParamKind, Rule, Spec};

pub const STATES: &[&str] = &["merged", "replaced", "overridden", "deleted", "gathered", "rendered", "parsed"];
pub const STATES_WITH_PURGED: &[&str] =
    &["merged", "replaced", "overridden", "deleted", "purged", "gathered", "rendered", "parsed"];

pub const IOS: Spec = Spec { groups: &["cisco.ios.ios"], ..BASE };
pub const NXOS: Spec = Spec { groups: &["cisco.nxos.nxos"], ..BASE };
pub const EOS: Spec = Spec { groups: &["arista.eos.eos"], ..BASE };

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

/// The options of a module whose `config` is of that kind.
pub const fn module(config: ParamKind, states: &'static [&'static str]) -> [Param; 3] {
    [
        Param::new("config", config, "The resource as data."),
        text("running_config", "The text that `parsed` reads."),
        choice("state", states, "What to do with `config`. `rendered` and `parsed` need no device.").default("merged"),
    ]
}

pub const fn text(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Text, help)
}

pub const fn int(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Int, help)
}

pub const fn flag(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::Bool, help)
}

pub const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Param {
    Param::new(name, ParamKind::Choice(choices), help)
}

pub const fn texts(name: &'static str, help: &'static str) -> Param {
    Param::new(name, ParamKind::List(&ParamKind::Text), help)
}

pub const fn group(name: &'static str, params: &'static [Param], help: &'static str) -> Param {
    Param::new(name, ParamKind::Options(params), help)
}

/// A list in which each item is `each`.
pub const fn list(name: &'static str, each: &'static ParamKind, help: &'static str) -> Param {
    Param::new(name, ParamKind::List(each), help)
}

/// Flags that each stand for the keyword of that name.
macro_rules! keywords {
    ($($name:ident)*) => {
        &[$($crate::contract::Param::new(stringify!($name), $crate::contract::ParamKind::Bool, "Adds that keyword.")),*]
    };
}
pub(super) use keywords;
