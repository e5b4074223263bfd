//! `ios_hostname`: manages the device's name.

use super::options::{self, STATES};
use super::{DeviceSnapshot, Resource, ResourceCommand, ResourceModel, ResourceState, syntax, top_level_blocks};
use crate::contract::{Param, ParamKind, Spec};
use crate::value::{Map, Result, Value};

const FORM: &str = "hostname {hostname}";
/// The names that a device has after `no hostname`.
const FACTORY_NAMES: [&str; 2] = ["hostname Switch", "hostname Router"];
const CONFIG: &[Param] = &[options::text("hostname", "The device's name.")];

pub(super) const IOS: Resource = Resource {
    spec: Spec {
        names: &["cisco.ios.ios_hostname"],
        summary: "Manages the name of an IOS device.",
        params: &[&options::module_params(ParamKind::Options(CONFIG), STATES)],
        ..options::IOS
    },
    show_command: None,
    model: &HostnameModel,
};

struct HostnameModel;

fn parse_hostname(snapshot: &DeviceSnapshot) -> Map {
    top_level_blocks(&snapshot.config).iter().find_map(|(line, _)| syntax::read(FORM, line)).unwrap_or_default()
}

impl ResourceModel for HostnameModel {
    fn gather(&self, snapshot: &DeviceSnapshot) -> Value {
        parse_hostname(snapshot).into()
    }

    fn commands(
        &self,
        state: ResourceState,
        wanted: &[Map],
        snapshot: &DeviceSnapshot,
    ) -> Result<Vec<ResourceCommand>> {
        let have = syntax::write(FORM, &parse_hostname(snapshot));
        let line = match state {
            ResourceState::Deleted => {
                have.filter(|line| !FACTORY_NAMES.contains(&line.as_str())).map(|line| format!("no {line}"))
            }
            _ => wanted.first().and_then(|want| syntax::write(FORM, want)).filter(|new| have.as_ref() != Some(new)),
        };
        Ok(line.into_iter().map(ResourceCommand::top_level).collect())
    }
}
