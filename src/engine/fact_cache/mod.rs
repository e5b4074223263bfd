//! The fact cache, which keeps each host's facts from one run to the next.
//!
//! A host's entry is read when its variables are first used, and written when a batch of a play ends.

mod jsonfile;
mod secret_paths;

use std::sync::{Arc, OnceLock};

use self::jsonfile::JsonFiles;
use super::run::{Engine, RunState};
use crate::contract::RunMode;
use crate::controller::{Controller, config};
use crate::inventory::{CachedFacts, HostId, VariableLayers};
use crate::map;
use crate::python::INSTALL_ANSIBLE_HINT;
use crate::template::Templar;
use crate::text::names::strip_builtin_prefix;
use crate::value::{Error, Map, Result, Value};

/// The fact by which Ansible remembers that a play has gathered the host's facts, for `gathering = smart`.
const GATHERED: &str = "_ansible_facts_gathered";

pub(super) enum FactCache {
    JsonFiles(JsonFiles),
    /// One of Ansible's cache plugins, which reads its options itself.
    Plugin {
        name: String,
        templar: Arc<Templar>,
    },
}

/// How a host's facts in this run relate to its entry in the cache.
#[derive(Default)]
pub(super) struct CacheState {
    pub is_loaded: bool,
    pub has_unsaved_facts: bool,
}

impl FactCache {
    /// Returns `None` if facts last only for the run.
    pub(super) fn open(controller: &Controller, templar: &Arc<Templar>) -> Result<Option<Self>> {
        let name = controller.config.text(config::CACHE_PLUGIN).unwrap_or("memory");
        let cache = match strip_builtin_prefix(name) {
            "memory" => return Ok(None),
            "jsonfile" => Self::JsonFiles(JsonFiles::new(&controller.config)?),
            _ if !templar.python().is_installed() => {
                return Err(Error::new(format!("the fact cache `{name}` needs Ansible"))
                    .hint(format!("set `fact_caching` to `jsonfile`, or {INSTALL_ANSIBLE_HINT}")));
            }
            _ => Self::Plugin { name: name.into(), templar: templar.clone() },
        };
        // A cache that does not work must stop the run before its first write.
        if matches!(cache, Self::Plugin { .. }) {
            cache.read("localhost")?;
        }
        Ok(Some(cache))
    }

    fn read(&self, host: &str) -> Result<Map> {
        match self {
            Self::JsonFiles(files) => files.read(host),
            Self::Plugin { name, templar } => {
                Ok(call_plugin(name, templar, map! { "host" => host })?.into_map().unwrap_or_default())
            }
        }
    }

    /// Without facts, the host's entry is removed.
    fn write(&self, host: &str, facts: Map) -> Result<()> {
        match self {
            Self::JsonFiles(files) => files.write(host, facts),
            Self::Plugin { name, templar } => {
                call_plugin(name, templar, map! { "host" => host, "facts" => facts }).map(drop)
            }
        }
    }
}

/// Lets a `constructed` inventory read the cache, which is opened only if one does.
pub(crate) fn cached_facts(controller: &Arc<Controller>, templar: &Arc<Templar>) -> CachedFacts {
    let (controller, templar, cache) = (controller.clone(), templar.clone(), OnceLock::new());
    Arc::new(move |host: &str| {
        let cache = cache.get_or_init(|| FactCache::open(&controller, &templar)).as_ref().map_err(Error::clone)?;
        let stored = match cache.as_ref().map(|cache| cache.read(host)).transpose() {
            // Flushing is the way to get rid of an entry that cannot be read.
            Err(_) if controller.config.flag(config::FLUSH_CACHE) => None,
            stored => stored?,
        };
        Ok(stored.map(|facts| secret_paths::restore(facts, &controller.secrets)).unwrap_or_default())
    })
}

fn call_plugin(name: &str, templar: &Templar, mut request: Map) -> Result<Value> {
    request.overlay(&map! { "request" => "fact_cache", "plugin" => name });
    templar.python().ask(request).map_err(|error| error.context(format!("the fact cache `{name}`")))
}

impl Engine {
    /// Drops the entries of hosts that have been rolled back. Their facts describe what is no longer there, and a
    /// `cacheable` one could make the next run skip the deployment.
    pub(crate) fn forget_cached_facts<'a>(&self, mut hosts: impl Iterator<Item = &'a str>) -> Result<()> {
        let Some(cache) = &self.0.fact_cache else { return Ok(()) };
        hosts.try_for_each(|host| cache.write(host, Map::new()))
    }
}

impl RunState {
    /// The host's inventory variables. Whoever uses them needs its cached facts too, so this loads those.
    pub(super) fn layers_with_cached_facts(&self, host: HostId) -> Result<VariableLayers> {
        self.load_cached_facts(host)?;
        self.inventory.read().layers(host)
    }

    /// Adds the host's cached facts below those that it has from this run. Only the first call for a host does anything.
    fn load_cached_facts(&self, host: HostId) -> Result<()> {
        let Some(cache) = &self.fact_cache else { return Ok(()) };
        if self.hosts.read().get(host).is_some_and(|state| state.cache.is_loaded) {
            return Ok(());
        }
        let mut facts = secret_paths::restore(cache.read(&self.host_name(host))?, &self.controller.secrets);
        let were_gathered = facts.remove(GATHERED).is_some_and(|flag| flag.is_truthy());
        let mut states = self.hosts.write();
        let state = states.get_mut(host);
        if !state.cache.is_loaded {
            let has_unsaved_facts = state.cache.has_unsaved_facts;
            facts.overlay(&state.facts);
            state.add_facts(&facts);
            state.has_gathered_facts |= were_gathered;
            state.cache = CacheState { is_loaded: true, has_unsaved_facts };
        }
        Ok(())
    }

    /// For `--flush-cache`: forgets the facts of all hosts. As in Ansible, `--limit` does not narrow that.
    pub(super) fn flush_cached_facts(&self) -> Result<()> {
        if self.fact_cache.is_none() || !self.controller.config.flag(config::FLUSH_CACHE) {
            return Ok(());
        }
        let mut hosts = self.inventory.read().hosts();
        hosts.extend(self.inventory.read().find("localhost"));
        for host in hosts {
            self.hosts.write().get_mut(host).clear_facts();
        }
        self.save_facts()
    }

    /// Writes the facts that have changed. A plan writes none, because `apply --plan` must start from what it saw.
    pub(super) fn save_facts(&self) -> Result<()> {
        let Some(cache) = self.fact_cache.as_ref().filter(|_| !self.options.mode.is_plan()) else { return Ok(()) };
        // In check mode, facts that follow a simulated change may describe a host that does not exist.
        let is_real = |changes| self.options.mode == RunMode::Apply || changes == 0;
        let unsaved: Vec<_> = (self.hosts.read().iter())
            .filter(|(_, state)| state.cache.has_unsaved_facts && is_real(state.stats.changed))
            .map(|(host, _)| host)
            .collect();
        for host in unsaved {
            self.load_cached_facts(host)?;
            let facts = {
                let mut states = self.hosts.write();
                let state = states.get_mut(host);
                state.cache.has_unsaved_facts = false;
                let mut facts = secret_paths::record(state.facts.clone());
                facts.extend(state.has_gathered_facts.then(|| (GATHERED.into(), true.into())));
                facts
            };
            cache.write(&self.host_name(host), facts)?;
        }
        Ok(())
    }
}
