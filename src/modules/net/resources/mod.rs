//! Resource modules: one part of a device's configuration as data.
//!
//! A resource declares its options and a [`Model`], which reads the data from text and writes the commands for a
//! state. Most models are a table of [`sections::Sections`]. `module.rs` makes a module of any of them.

mod access_edit;
mod access_entry;
mod acls;
mod acls_options;
mod addresses;
pub mod facts;
mod hostname;
mod interfaces;
mod l2_interfaces;
mod l3_interfaces;
mod module;
mod options;
mod ports;
mod sections;
mod setting;
mod static_routes;
mod syntax;
mod trunk;
mod vlan_table;
mod vlans;

#[cfg(test)]
mod tests;

use module::ResourceModule;

use super::target::Reader;
use crate::contract::{ModuleEntry, Spec};
use crate::device::config::{DeviceConfig, Statement};
use crate::device::{ConfigStore, DeviceCommand};
use crate::value::{Error, Map, Result, Value};

const RESOURCES: [&Resource; 13] = [
    &acls::IOS,
    &hostname::IOS,
    &interfaces::IOS,
    &l2_interfaces::IOS,
    &l3_interfaces::IOS,
    &static_routes::IOS,
    &vlans::IOS,
    &interfaces::NXOS,
    &l2_interfaces::NXOS,
    &vlans::NXOS,
    &interfaces::EOS,
    &l2_interfaces::EOS,
    &vlans::EOS,
];

macro_rules! modules {
    ($($index:literal)*) => { [$(ModuleEntry::module::<ResourceModule<$index>>()),*] };
}

pub const MODULES: &[ModuleEntry; RESOURCES.len()] = &modules![0 1 2 3 4 5 6 7 8 9 10 11 12];

struct Resource {
    spec: Spec,
    /// A command whose output the model needs, besides the running configuration.
    show: Option<&'static str>,
    model: &'static dyn Model,
}

trait Model: Sync {
    fn read(&self, shown: &Shown) -> Value;

    /// The lines that bring the device to that state.
    fn edit(&self, state: State, wanted: &[Map], shown: &Shown) -> Result<Vec<Line>>;
}

/// What is known of a device.
#[derive(Default)]
struct Shown {
    config: String,
    /// The output of [`Resource::show`].
    output: String,
    /// It knows which defaults the configuration hides. Text from a task has none.
    tree: Option<std::sync::Arc<DeviceConfig>>,
    /// In check mode, the device's own configuration, if `config` holds changes that were never made.
    unchanged: Option<String>,
    /// On NX-OS, what `output` says of a port that shows no mode.
    switches_by_default: std::sync::OnceLock<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Merged,
    Replaced,
    Overridden,
    Deleted,
    Purged,
}

struct Line {
    depth: usize,
    text: String,
    /// Ansible lists it, but an earlier line has done its work and the device would reject it. It is not sent.
    is_moot: bool,
}

impl Line {
    fn top(text: impl Into<String>) -> Self {
        Self { depth: 0, text: text.into(), is_moot: false }
    }

    fn inner(text: impl Into<String>) -> Self {
        Self { depth: 1, ..Self::top(text) }
    }
}

fn statements<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Vec<Statement> {
    let statement =
        |line: &Line| Statement { depth: line.depth, command: DeviceCommand::new(&line.text), banner: None };
    lines.into_iter().filter(|line| !line.is_moot).map(statement).collect()
}

impl Resource {
    fn platform(&self) -> &'static str {
        self.spec.short_name().split_once('_').unwrap_or_default().0
    }

    fn name(&self) -> &'static str {
        self.spec.short_name().split_once('_').unwrap_or_default().1
    }

    async fn observe(&self, device: &Reader) -> Result<Shown> {
        if device.platform.name != self.platform() {
            let (module, platform) = (self.spec.short_name(), device.platform.name);
            return Err(Error::new(format!("`{module}` is not for a device whose platform is `{platform}`")));
        }
        let tree = device.configuration(ConfigStore::Running).await?;
        let mut shown = Shown { config: tree.printed().to_owned(), ..Shown::default() };
        if shown.config.is_empty() {
            shown.config = tree.display();
            shown.unchanged = Some(device.shown(ConfigStore::Running).await?.printed().to_owned());
        }
        if let Some(command) = self.show {
            let refused = || Error::new(format!("the device refuses `{command}`"));
            shown.output = device.consult(command).await?.ok_or_else(refused)?;
        }
        Ok(Shown { tree: Some(tree), ..shown })
    }

    fn read(&self, shown: &Shown) -> Value {
        let data = self.model.read(shown);
        // Only the modules of EOS give an empty list as a list.
        if data.is_truthy() || self.platform() == "eos" { data } else { Map::new().into() }
    }
}

impl Shown {
    /// Text from a task stands for whichever command the resource reads.
    fn pasted(text: &str) -> Self {
        Self { config: text.into(), output: text.into(), ..Self::default() }
    }
}

/// Each line that starts at the margin, with the indented lines under it.
fn blocks(config: &str) -> Vec<(&str, Vec<&str>)> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = config.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('!'));
    let margin = lines.clone().map(indent).min().unwrap_or_default();
    let mut blocks: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut in_banner = false;
    for line in lines {
        let was_in_banner = in_banner;
        if in_banner || line.starts_with("banner ") {
            in_banner ^= line.matches("^C").count() % 2 == 1;
        }
        match blocks.last_mut() {
            _ if was_in_banner => {}
            Some((_, inner)) if indent(line) > margin => inner.push(line.trim()),
            _ => blocks.push((line.trim(), Vec::new())),
        }
    }
    blocks
}

/// The mappings in a list option.
fn items<'a>(data: &'a Map, name: &str) -> impl Iterator<Item = &'a Map> + use<'a> {
    data.get(name).map_or(&[][..], Value::as_items).iter().filter_map(Value::as_map)
}

/// An option as text, which is empty if it is not given.
fn text(data: &Map, name: &str) -> String {
    data.get(name).map(Value::to_string).unwrap_or_default()
}
