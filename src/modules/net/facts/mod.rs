//! `ios_facts` and its twins. A platform lists its subsets: the commands of each, and a pure function that reads them.

mod eos;
mod frr;
mod ios;
mod json;
mod nxos;
mod text;

use std::collections::HashMap;
use std::marker::PhantomData;

use super::resources;
use super::target::{Network, Reader};
use crate::contract::{Args, Context, ModuleEntry, Outcome, Param, ParamKind, Query, Spec};
use crate::device::{ConfigStore, Platform};
use crate::map;
use crate::value::{Error, Map, Result};

pub(in crate::modules) const MODULES: &[ModuleEntry] = &[
    ModuleEntry::query::<Facts<frr::Frr>>(),
    ModuleEntry::query::<Facts<ios::Ios>>(),
    ModuleEntry::query::<Facts<eos::Eos>>(),
    ModuleEntry::query::<Facts<nxos::Nxos>>(),
];

const GATHER_SUBSET: Param = Param::new(
    "gather_subset",
    ParamKind::List(&ParamKind::Text),
    "The subsets to gather, `all` or `min`. `!` leaves one out.",
);
const RETURNS: &[(&str, &str)] = &[("ansible_facts", "The facts, each named `ansible_net_*`.")];

/// What is always gathered.
const DEFAULT: &str = "default";
/// The running configuration, which every platform has.
const CONFIG: &str = "config";

trait Survey {
    const SPEC: &'static Spec;
    const SUBSETS: &'static [Subset];
}

struct Subset {
    name: &'static str,
    /// They only read. One that the device refuses counts as printing nothing.
    commands: &'static [&'static str],
    /// Its facts, without `ansible_net_` before their names.
    read: fn(&Printed) -> Map,
}

/// By command.
#[derive(Default)]
struct Printed(HashMap<&'static str, String>);

impl Printed {
    fn of(&self, command: &str) -> &str {
        self.0.get(command).map_or("", String::as_str)
    }
}

/// The module that gathers the facts of that platform.
pub(in crate::modules) fn module_for(network_os: &str) -> Result<&'static ModuleEntry> {
    let name = format!("{}_facts", Platform::named(network_os)?.name);
    MODULES.iter().find(|it| it.spec.short_name() == name).ok_or_else(|| Error::new(format!("runbook has no `{name}`")))
}

struct Facts<S>(PhantomData<S>);

impl<S: Survey> Query for Facts<S> {
    const SPEC: &'static Spec = S::SPEC;
    type Target = Network;

    async fn observe(args: &Args, context: &Context, device: &Reader) -> Result<Outcome> {
        let known: Vec<_> = S::SUBSETS.iter().map(|subset| subset.name).chain([CONFIG]).collect();
        let chosen =
            choose(&args.texts("gather_subset"), &known).map_err(|error| error.at(args.location("gather_subset")))?;
        let mut found =
            map! { "api" => "cliconf", "system" => device.platform.name, "gather_subset" => chosen.clone() };
        let mut printed = Printed::default();
        for subset in S::SUBSETS.iter().filter(|subset| chosen.contains(&subset.name)) {
            for command in subset.commands {
                if !printed.0.contains_key(command) {
                    printed.0.insert(command, device.consult(command).await?.unwrap_or_default());
                }
            }
            found.overlay(&(subset.read)(&printed));
        }
        if chosen.contains(&CONFIG) {
            found.insert(CONFIG, device.shown(ConfigStore::Running).await?.printed());
        }
        let mut facts: Map = found.into_iter().map(|(name, value)| (format!("ansible_net_{name}"), value)).collect();
        facts.overlay(&resources::facts::of(args, context, device).await?);
        Ok(map! { "ansible_facts" => facts }.into())
    }
}

/// Those that are asked for, or all if none is, but for those that are left out.
fn choose(asked: &[String], known: &[&'static str]) -> Result<Vec<&'static str>> {
    let (barred, wanted): (Vec<_>, Vec<_>) = asked.iter().map(|it| it.trim()).partition(|it| it.starts_with('!'));
    let barred: Vec<_> = barred.iter().map(|name| &name[1..]).collect();
    if let Some(name) = wanted.iter().chain(&barred).find(|it| !known.contains(it) && !["all", "min"].contains(it)) {
        return Err(Error::new(format!("there is no subset of facts `{name}`"))
            .suggest(name, known)
            .hint(format!("there are `all`, `min`, `{}`", known.join("`, `"))));
    }
    let lists = |names: &[&str], name: &str| names.contains(&name) || names.contains(&"all");
    let is_chosen =
        |name: &&str| *name == DEFAULT || ((wanted.is_empty() || lists(&wanted, name)) && !lists(&barred, name));
    Ok(known.iter().copied().filter(is_chosen).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsets_are_chosen_as_in_ansible() {
        let chosen = |asked: &str| {
            let asked: Vec<_> = asked.split(',').map(String::from).collect();
            choose(&asked, &[DEFAULT, "hardware", CONFIG]).map(|names| names.join(","))
        };
        assert_eq!(chosen("min").unwrap(), "default");
        assert_eq!(chosen("!config").unwrap(), "default,hardware");
        assert_eq!(chosen("all,!hardware").unwrap(), "default,config");
        assert_eq!(chosen("!all").unwrap(), "default");
        assert_eq!(chosen("!hardwear").unwrap_err().hints[0], "did you mean `hardware`?");
    }
}
