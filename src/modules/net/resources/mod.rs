//! Resource modules, such as `ios_vlans`, which manage one part of a device's configuration as data.
//!
//! A resource declares its options and a [`ResourceModel`], which parses the data from text and writes the commands for
//! a `state`. Most models are a [`sections::SectionModel`], which is driven by a table of settings. `module.rs` turns
//! any resource into a module.

mod acl_edit;
mod acl_order;
mod acl_rule;
mod acls;
mod acls_options;
mod addresses;
pub(super) mod facts;
mod hostname;
mod interface_names;
mod interfaces;
mod l2_interfaces;
mod l3_interfaces;
mod module;
mod options;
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

use super::reader::DeviceReader;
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

pub(crate) const MODULES: &[ModuleEntry; RESOURCES.len()] = &modules![0 1 2 3 4 5 6 7 8 9 10 11 12];

/// One resource module of one platform.
struct Resource {
    spec: Spec,
    /// A command whose output the model needs, besides the running configuration.
    show_command: Option<&'static str>,
    model: &'static dyn ResourceModel,
}

/// Converts between a device's text and a resource's data.
trait ResourceModel: Sync {
    /// The resource's data, as `gathered` and `before` report it.
    fn gather(&self, snapshot: &DeviceSnapshot) -> Value;

    /// The commands that apply the `wanted` data to the device in the way that `state` asks for.
    fn commands(&self, state: ResourceState, wanted: &[Map], snapshot: &DeviceSnapshot)
    -> Result<Vec<ResourceCommand>>;

    /// A warning for each part of the resource that [`ResourceModel::gather`] has no option for.
    fn omissions(&self, _: &DeviceSnapshot) -> Vec<String> {
        Vec::new()
    }
}

/// The text that a model parses, read from a device or given by the task.
#[derive(Default)]
struct DeviceSnapshot {
    /// The running configuration as text.
    config: String,
    /// The output of [`Resource::show_command`].
    show_output: String,
    /// The parsed configuration, which knows the defaults that the text hides. `None` for text from a task.
    parsed_config: Option<std::sync::Arc<DeviceConfig>>,
    /// In check mode, the device's real configuration, if `config` includes simulated changes.
    actual_config: Option<String>,
    /// On NX-OS, whether `show_output` says that an interface without a mode line is layer 2. It is computed once.
    is_layer2_by_default: std::sync::OnceLock<bool>,
}

/// The values of the `state` option that produce commands.
#[derive(Clone, Copy, PartialEq)]
enum ResourceState {
    Merged,
    Replaced,
    Overridden,
    Deleted,
    Purged,
}

/// One command that a model produces.
#[derive(Clone)]
struct ResourceCommand {
    /// 0 for a top-level command, and 1 for a command inside a section.
    depth: usize,
    text: String,
    /// Whether the command is in the result's `commands`, which lists what Ansible would send.
    is_listed: bool,
    is_sent: bool,
}

impl ResourceCommand {
    fn top_level(text: impl Into<String>) -> Self {
        Self { depth: 0, text: text.into(), is_listed: true, is_sent: true }
    }

    fn nested(text: impl Into<String>) -> Self {
        Self { depth: 1, ..Self::top_level(text) }
    }
}

/// Commands of which the result lists `listed`, while the device is sent `sent`, which gets there in a safer way.
fn listed_and_sent(
    listed: impl IntoIterator<Item = ResourceCommand>,
    sent: impl IntoIterator<Item = ResourceCommand>,
) -> Vec<ResourceCommand> {
    let listed = listed.into_iter().map(|line| ResourceCommand { is_sent: false, ..line });
    let sent = sent.into_iter().map(|line| ResourceCommand { is_listed: false, ..line });
    listed.chain(sent).filter(|line| line.is_listed || line.is_sent).collect()
}

/// The statements to send for these commands.
fn statements<'a>(lines: impl IntoIterator<Item = &'a ResourceCommand>) -> Vec<Statement> {
    let statement =
        |line: &ResourceCommand| Statement { depth: line.depth, command: DeviceCommand::new(&line.text), banner: None };
    lines.into_iter().filter(|line| line.is_sent).map(statement).collect()
}

impl Resource {
    fn platform(&self) -> &'static str {
        self.spec.short_name().split_once('_').unwrap_or_default().0
    }

    fn name(&self) -> &'static str {
        self.spec.short_name().split_once('_').unwrap_or_default().1
    }

    async fn observe(&self, device: &DeviceReader) -> Result<DeviceSnapshot> {
        if device.platform.name != self.platform() {
            let module = self.spec.short_name();
            let platform = device.platform.name;
            return Err(Error::new(format!("`{module}` is not for a device whose platform is `{platform}`")));
        }
        let tree = device.configuration(ConfigStore::Running).await?;
        let mut snapshot = DeviceSnapshot { config: tree.printed().to_owned(), ..DeviceSnapshot::default() };
        // A configuration with simulated changes has no text from the device.
        if snapshot.config.is_empty() {
            snapshot.config = tree.to_text();
            snapshot.actual_config = Some(device.actual_configuration(ConfigStore::Running).await?.to_text());
        }
        if let Some(command) = self.show_command {
            let refused = || Error::new(format!("the device refuses `{command}`"));
            snapshot.show_output = device.query(command).await?.ok_or_else(refused)?;
        }
        Ok(DeviceSnapshot { parsed_config: Some(tree), ..snapshot })
    }

    fn gather(&self, snapshot: &DeviceSnapshot) -> Value {
        let data = self.model.gather(snapshot);
        // In Ansible, only the EOS modules return an empty resource as a list. The others return an empty mapping.
        if data.is_truthy() || self.platform() == "eos" { data } else { Map::new().into() }
    }
}

impl DeviceSnapshot {
    /// A snapshot of the task's `running_config`. The text serves as both the configuration and the command's output.
    fn from_text(text: &str) -> Self {
        Self { config: text.into(), show_output: text.into(), ..Self::default() }
    }
}

/// Splits a configuration into its top-level lines, each with the indented lines under it. Comments and the text of
/// banners are left out.
fn top_level_blocks(config: &str) -> Vec<(&str, Vec<&str>)> {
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
fn option_items<'a>(data: &'a Map, name: &str) -> impl Iterator<Item = &'a Map> + use<'a> {
    data.get(name).map_or(&[][..], Value::as_items).iter().filter_map(Value::as_map)
}

/// An option as text. The text is empty if the option is not given.
fn option_text(data: &Map, name: &str) -> String {
    data.get(name).map(Value::to_string).unwrap_or_default()
}
