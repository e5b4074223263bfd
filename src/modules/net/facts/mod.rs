//! The `*_facts` modules. Each platform lists its subsets of facts: the commands of each subset, and a pure function
//! that parses their output.

mod eos;
mod frr;
mod ios;
mod json;
mod nxos;
mod nxos_text;
mod text;

use std::collections::HashMap;
use std::marker::PhantomData;

use super::reader::DeviceReader;
use super::resources;
use super::target::DeviceTarget;
use crate::contract::{Args, Context, ModuleEntry, Outcome, Param, ParamKind, Query, Spec};
use crate::device::{ConfigStore, Platform};
use crate::map;
use crate::value::{Error, Map, Result};

pub(in crate::modules) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::query::<FactsModule<frr::Frr>>(),
    ModuleEntry::query::<FactsModule<ios::IosFacts>>(),
    ModuleEntry::query::<FactsModule<eos::EosFacts>>(),
    ModuleEntry::query::<FactsModule<nxos::NxosFacts>>(),
];

const GATHER_SUBSET: Param = Param::new(
    "gather_subset",
    ParamKind::List(&ParamKind::Text),
    "The subsets to gather, `all` or `min`. `!` leaves one out.",
);
const RETURNS: &[(&str, &str)] = &[("ansible_facts", "The facts, each named `ansible_net_*`.")];

/// The subset that is always gathered.
const DEFAULT_SUBSET: &str = "default";
/// The subset that holds the running configuration. Every platform has it.
const CONFIG_SUBSET: &str = "config";

/// The declaration and the subsets of one platform's facts module.
trait PlatformFacts {
    const SPEC: &'static Spec;
    const SUBSETS: &'static [FactSubset];

    /// A further command that is needed because of what `command` has just printed.
    fn follow_up(_command: &'static str, _outputs: &CommandOutputs) -> Option<&'static str> {
        None
    }
}

/// A group of facts that `gather_subset` can select.
struct FactSubset {
    name: &'static str,
    /// Read-only commands. A command that the device rejects counts as having no output.
    commands: &'static [&'static str],
    /// Returns the subset's facts, without the `ansible_net_` prefix.
    parse: fn(&CommandOutputs) -> Map,
}

/// The output of each command that has been run.
#[derive(Default)]
struct CommandOutputs(HashMap<&'static str, String>);

impl CommandOutputs {
    fn text(&self, command: &str) -> &str {
        self.0.get(command).map_or("", String::as_str)
    }
}

/// The module that gathers the facts of the platform `network_os`.
pub(in crate::modules) fn module_for(network_os: &str) -> Result<&'static ModuleEntry> {
    let name = format!("{}_facts", Platform::named(network_os)?.name);
    MODULES
        .iter()
        .find(|entry| entry.spec.short_name() == name)
        .ok_or_else(|| Error::new(format!("runbook has no `{name}`")))
}

/// The facts module of the platform `S`.
struct FactsModule<S>(PhantomData<S>);

impl<S: PlatformFacts> Query for FactsModule<S> {
    const SPEC: &'static Spec = S::SPEC;
    type Target = DeviceTarget;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<Outcome> {
        let known: Vec<_> = S::SUBSETS.iter().map(|subset| subset.name).chain([CONFIG_SUBSET]).collect();
        let chosen = select_subsets(&args.texts("gather_subset"), &known)
            .map_err(|error| error.at(args.location("gather_subset")))?;
        let mut found =
            map! { "api" => "cliconf", "system" => device.platform.name, "gather_subset" => chosen.clone() };
        let mut outputs = CommandOutputs::default();
        for subset in S::SUBSETS.iter().filter(|subset| chosen.contains(&subset.name)) {
            for command in subset.commands {
                let mut next = Some(*command);
                while let Some(command) = next.filter(|command| !outputs.0.contains_key(command)) {
                    outputs.0.insert(command, device.query(command).await?.unwrap_or_default());
                    next = S::follow_up(command, &outputs);
                }
            }
            found.overlay(&(subset.parse)(&outputs));
        }
        if chosen.contains(&CONFIG_SUBSET) {
            found.insert(CONFIG_SUBSET, device.actual_configuration(ConfigStore::Running).await?.printed());
        }
        let mut facts: Map = found.into_iter().map(|(name, value)| (format!("ansible_net_{name}"), value)).collect();
        facts.overlay(&resources::facts::gather(args, context, device).await?);
        Ok(map! { "ansible_facts" => facts }.into())
    }
}

/// The subsets that `gather_subset` selects: the named ones, or all if it names none, minus those with a `!`. The
/// default subset is always selected.
fn select_subsets(requested: &[String], known: &[&'static str]) -> Result<Vec<&'static str>> {
    let (excluded, wanted): (Vec<_>, Vec<_>) =
        requested.iter().map(|name| name.trim()).partition(|name| name.starts_with('!'));
    let excluded: Vec<_> = excluded.iter().map(|name| &name[1..]).collect();
    if let Some(name) =
        wanted.iter().chain(&excluded).find(|name| !known.contains(name) && !["all", "min"].contains(name))
    {
        return Err(Error::new(format!("there is no subset of facts `{name}`"))
            .suggest(name, known)
            .hint(format!("there are `all`, `min`, `{}`", known.join("`, `"))));
    }
    let includes = |names: &[&str], name: &str| names.contains(&name) || names.contains(&"all");
    let is_chosen = |name: &&str| {
        *name == DEFAULT_SUBSET || ((wanted.is_empty() || includes(&wanted, name)) && !includes(&excluded, name))
    };
    Ok(known.iter().copied().filter(is_chosen).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsets_are_chosen_as_in_ansible() {
        let chosen = |requested: &str| {
            let requested: Vec<_> = requested.split(',').map(String::from).collect();
            select_subsets(&requested, &[DEFAULT_SUBSET, "hardware", CONFIG_SUBSET]).map(|names| names.join(","))
        };
        assert_eq!(chosen("min").unwrap(), "default");
        assert_eq!(chosen("!config").unwrap(), "default,hardware");
        assert_eq!(chosen("all,!hardware").unwrap(), "default,config");
        assert_eq!(chosen("!all").unwrap(), "default");
        assert_eq!(chosen("!hardwear").unwrap_err().hints[0], "did you mean `hardware`?");
    }
}
