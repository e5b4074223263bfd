//! Implements `Module` for every resource.

use super::super::optional_device::{MayWorkOffline, OptionalDevice, OptionalDeviceReader};
use super::super::push;
use super::super::target::DeviceOperation;
use super::{DeviceSnapshot, RESOURCES, Resource, ResourceCommand, ResourceState, statements};
use crate::contract::{Args, Context, Module, Plan, SettleInput, Spec, Subject};
use crate::device::DeviceCommand;
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// The module for the resource at `INDEX` in [`RESOURCES`].
pub(super) struct ResourceModule<const INDEX: usize>;

impl<const INDEX: usize> Module for ResourceModule<INDEX> {
    const SPEC: &'static Spec = &RESOURCES[INDEX].spec;
    type Target = OptionalDevice<OfflineStates>;
    type Observation = ResourceObservation;

    async fn observe(args: &Args, context: &Context, reader: &OptionalDeviceReader) -> Result<ResourceObservation> {
        let observed = match reader.device() {
            Some(device) => {
                ResourceObservation(RESOURCES[INDEX].observe(device).await?, Some(device.subject("running-config")))
            }
            None => {
                ResourceObservation(DeviceSnapshot::from_text(args.text("running_config").unwrap_or_default()), None)
            }
        };
        if ["gathered", "parsed"].contains(&args.required_text("state")) {
            RESOURCES[INDEX].model.omissions(&observed.0).into_iter().for_each(|warning| context.warn(warning));
        }
        Ok(observed)
    }

    fn plan(
        args: &Args,
        ResourceObservation(snapshot, subject): &ResourceObservation,
    ) -> Result<Plan<DeviceOperation>> {
        let (result, lines) = evaluate_state(RESOURCES[INDEX], args, snapshot)?;
        let mut changes = Vec::new();
        if let (Some(subject), Some(running), false) = (subject, &snapshot.parsed_config, lines.is_empty()) {
            changes.push(
                push::change(subject, running, statements(&lines))
                    .map_err(|error| error.at(args.location("config")))?,
            );
        }
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: reader, observed, applied, result } = input;
        let resource = RESOURCES[INDEX];
        let Some(device) = reader.device().filter(|_| !applied.is_empty()) else { return Ok(()) };
        if context.check_mode {
            result.insert("after", resource.gather(&observed.0));
            return Ok(());
        }
        let snapshot = resource.observe(device).await?;
        result.insert("after", resource.gather(&snapshot));
        match evaluate_state(resource, args, &snapshot) {
            Ok((_, still_missing)) => push::warn_of_unconfirmed(&statements(&still_missing), context, device),
            Err(_) => context.warn("the running configuration does not confirm the change, so the next run will fail"),
        }
        Ok(())
    }
}

/// The device's text, and the subject of a change. There is no subject if the task has no device.
pub(super) struct ResourceObservation(DeviceSnapshot, Option<Subject>);

/// Returns the task's result for its `state`, and the commands to send to the device.
pub(super) fn evaluate_state(
    resource: &Resource,
    args: &Args,
    snapshot: &DeviceSnapshot,
) -> Result<(Map, Vec<ResourceCommand>)> {
    let name = args.required_text("state");
    let state = match name {
        "gathered" | "parsed" => return Ok((map! { name => resource.gather(snapshot) }, Vec::new())),
        "replaced" => ResourceState::Replaced,
        "overridden" => ResourceState::Overridden,
        "deleted" => ResourceState::Deleted,
        "purged" => ResourceState::Purged,
        _ => ResourceState::Merged,
    };
    let wanted: Vec<_> = args.list("config").iter().filter_map(Value::as_map).cloned().collect();
    let at_config = |error: Error| error.at(args.location("config"));
    let lines = resource.model.commands(state, &wanted, snapshot).map_err(at_config)?;
    lines.iter().try_for_each(|line| DeviceCommand::new(&line.text).validate()).map_err(at_config)?;
    let commands: Value = lines.iter().filter(|line| line.is_listed).map(|line| &line.text).collect();
    Ok(match name {
        "rendered" => (map! { name => commands }, Vec::new()),
        _ => (map! { "before" => resource.gather(snapshot), "commands" => commands }, lines),
    })
}

/// The states `rendered` and `parsed` do not connect.
pub(super) struct OfflineStates;

impl MayWorkOffline for OfflineStates {
    fn needs_device(args: &Args) -> Result<bool> {
        let state = args.required_text("state");
        let input = if state == "parsed" { "running_config" } else { "config" };
        // An empty `config` would make `overridden` remove everything.
        if !["gathered", "deleted"].contains(&state) && !args.flag(input) {
            let error = Error::new(format!("`state: {state}` needs a `{input}` that is not empty"));
            return Err(error.at(args.location(input)).at(args.location("state")));
        }
        Ok(!["rendered", "parsed"].contains(&state))
    }
}
