//! The module that each resource becomes.

use super::super::push;
use super::super::target::{Network, Operation, Reader};
use super::{Line, RESOURCES, Resource, Shown, State, statements};
use crate::contract::{Applied, Args, Change, Context, Module, Plan, SettleInput, Spec, Subject, Target, UndoRecord};
use crate::device::DeviceCommand;
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// The module of that one of [`RESOURCES`].
pub struct ResourceModule<const INDEX: usize>;

impl<const INDEX: usize> Module for ResourceModule<INDEX> {
    const SPEC: &'static Spec = &RESOURCES[INDEX].spec;
    type Target = DeviceIfNeeded;
    type Observation = Seen;

    async fn observe(args: &Args, _: &Context, source: &Source) -> Result<Seen> {
        Ok(match source.device() {
            Some(device) => Seen(RESOURCES[INDEX].observe(device).await?, Some(device.subject("running-config"))),
            None => Seen(Shown::pasted(args.text("running_config").unwrap_or_default()), None),
        })
    }

    fn plan(args: &Args, Seen(shown, subject): &Seen) -> Result<Plan<Operation>> {
        let (result, lines) = answer(RESOURCES[INDEX], args, shown)?;
        let mut changes = Vec::new();
        if let (Some(subject), Some(running), false) = (subject, &shown.tree, lines.is_empty()) {
            changes
                .push(push::change(subject, running, statements(&lines)).map_err(|it| it.at(args.location("config")))?);
        }
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: source, observed: seen, applied, result } = input;
        let resource = RESOURCES[INDEX];
        let Some(device) = source.device().filter(|_| !applied.is_empty()) else { return Ok(()) };
        if context.check_mode {
            result.insert("after", resource.read(&seen.0));
            return Ok(());
        }
        let shown = resource.observe(device).await?;
        result.insert("after", resource.read(&shown));
        match answer(resource, args, &shown) {
            Ok((_, again)) => push::warn_of_unconfirmed(&statements(&again), context, device),
            Err(_) => context.warn("the running configuration does not confirm the change, so the next run will fail"),
        }
        Ok(())
    }
}

pub struct Seen(Shown, Option<Subject>);

/// The task's result, and the lines that it has for the device.
pub(super) fn answer(resource: &Resource, args: &Args, shown: &Shown) -> Result<(Map, Vec<Line>)> {
    let name = args.required_text("state");
    let state = match name {
        "gathered" | "parsed" => return Ok((map! { name => resource.read(shown) }, Vec::new())),
        "replaced" => State::Replaced,
        "overridden" => State::Overridden,
        "deleted" => State::Deleted,
        "purged" => State::Purged,
        _ => State::Merged,
    };
    let wanted: Vec<_> = args.list("config").iter().filter_map(Value::as_map).cloned().collect();
    let at_config = |error: Error| error.at(args.location("config"));
    let lines = resource.model.edit(state, &wanted, shown).map_err(at_config)?;
    lines.iter().try_for_each(|line| DeviceCommand::new(&line.text).validate()).map_err(at_config)?;
    let commands: Value = lines.iter().map(|line| &line.text).collect();
    Ok(match name {
        "rendered" => (map! { name => commands }, Vec::new()),
        _ => (map! { "before" => resource.read(shown), "commands" => commands }, lines),
    })
}

/// The task's device, which `rendered` and `parsed` do not connect to.
pub struct DeviceIfNeeded(Source);

pub struct Source(Option<Network>);

impl Source {
    fn device(&self) -> Option<&Reader> {
        self.0.as_ref().map(Network::reader)
    }
}

impl DeviceIfNeeded {
    fn network(&self) -> Result<&Network> {
        self.0.0.as_ref().ok_or_else(|| Error::new("a state without a device has nothing to change"))
    }
}

impl Target for DeviceIfNeeded {
    type Reader = Source;
    type Operation = Operation;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        let state = args.required_text("state");
        let input = if state == "parsed" { "running_config" } else { "config" };
        // An empty `config` would have `overridden` remove everything.
        if !["gathered", "deleted"].contains(&state) && !args.flag(input) {
            let fault = Error::new(format!("`state: {state}` needs a `{input}` that is not empty"));
            return Err(fault.at(args.location(input)).at(args.location("state")));
        }
        let is_offline = ["rendered", "parsed"].contains(&state);
        Ok(Self(Source(if is_offline { None } else { Some(Network::open(args, context).await?) })))
    }

    fn reader(&self) -> &Source {
        &self.0
    }

    async fn apply(&self, change: &Change<Operation>) -> Result<Applied> {
        self.network()?.apply(change).await
    }

    async fn undo_record(
        &self,
        change: &Change<Operation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        self.network()?.undo_record(change, args, context).await
    }

    async fn simulate(&self, change: &Change<Operation>) -> Result<Applied> {
        self.network()?.simulate(change).await
    }
}
