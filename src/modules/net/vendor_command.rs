//! `ios_command` and its twins.

use std::marker::PhantomData;
use std::time::Duration;

use super::Vendor;
use super::script::{self, Observed, Script};
use super::target::{Network, Operation, Reader};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::device::DeviceCommand;
use crate::map;
use crate::value::{Result, Value};

pub const PARAMS: &[Param] = &[
    Param::new(
        "commands",
        ParamKind::List(&ParamKind::Any),
        "Each is a line, or a mapping with the options of `cli_command`.",
    )
    .required(),
    Param::new("wait_for", ParamKind::List(&ParamKind::Text), "Conditions such as `result[0] contains 'is up'`.")
        .aliases(&["waitfor"]),
    Param::new("match", ParamKind::Choice(&["all", "any"]), "How many of the conditions must hold.").default("all"),
    Param::new("interval", ParamKind::Int, "Seconds between two tries.").default("1"),
];

pub const RETRIES: Param = Param::new("retries", ParamKind::Int, "How often to run the commands again before failing.");

pub const BASE: Spec = Spec {
    params: &[PARAMS, &[RETRIES.default("9")]],
    returns: &[
        ("stdout", "Each command's reply, without echo or prompt."),
        ("stdout_lines", "Each reply's lines."),
        ("failed_conditions", "The conditions that never held."),
    ],
    ..Spec::BASE
};

const ENTRY: &Spec =
    &Spec { names: &["commands"], params: &[script::COMMAND], rules: script::COMMAND_RULES, ..Spec::BASE };

const FORMAT: &[Param] = &[
    Param::new("output", ParamKind::Choice(&["text", "json"]), "The form of the reply."),
    Param::new("version", ParamKind::Choice(&["1", "latest"]), "The revision of EOS's JSON."),
];

const ENTRY_WITH_FORMAT: &Spec = &Spec { params: &[script::COMMAND, FORMAT], ..*ENTRY };

pub struct VendorCommand<V>(PhantomData<V>);

impl<V: Vendor> Module for VendorCommand<V> {
    const SPEC: &'static Spec = V::COMMAND;
    type Target = Network;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, device: &Reader) -> Result<Observed> {
        let mut commands = Vec::new();
        for entry in args.list("commands") {
            let mut options = entry.as_map().cloned().unwrap_or_else(|| map! { "command" => entry });
            // A comma here is part of the text.
            for (_, text) in options.iter_mut().filter(|(name, _)| matches!(name.as_str(), Some("prompt" | "answer"))) {
                *text = text.as_items().iter().collect();
            }
            let command = Args::new(if V::SPEAKS_JSON { ENTRY_WITH_FORMAT } else { ENTRY }, &options)
                .and_then(|entry| command(&entry));
            let command = command.map_err(|error| error.at(args.location("commands")))?;
            if context.check_mode && !context.run.mode.is_plan() && !device.platform.is_read_only(&command.line) {
                let line = device.platform.grammar.hide_secrets(&command.line);
                context.warn(format!("`{line}` is left out: only `show` commands run in check mode"));
            } else {
                commands.push(command);
            }
        }
        let count = |name| args.int(name).and_then(|number| number.try_into().ok()).unwrap_or(0);
        let script = Script {
            commands,
            conditions: args.texts("wait_for"),
            one_is_enough: args.text("match") == Some("any"),
            retries: u64::saturating_sub(count("retries"), V::COUNTS_FIRST_TRY.into()),
            interval: Duration::from_secs(count("interval")),
        };
        Observed::of(script, context, device).await
    }

    fn plan(_: &Args, seen: &Observed) -> Result<Plan<Operation>> {
        Ok(seen.plan())
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { observed: seen, applied, result, .. } = input;
        let data = |output: &Value| serde_json::from_str(output.as_str().filter(|_| V::SPEAKS_JSON)?).ok();
        let outputs: Vec<Value> =
            seen.outputs(applied).iter().map(|it| data(it).unwrap_or_else(|| it.clone())).collect();
        let lines = |output: &Value| output.as_str().map_or_else(|| output.clone(), |text| text.split('\n').collect());
        result.insert("stdout", outputs.iter().collect::<Value>());
        result.insert("stdout_lines", outputs.iter().map(lines).collect::<Value>());
        Ok(())
    }
}

fn command(entry: &Args) -> Result<DeviceCommand> {
    let mut command = script::command(entry)?;
    let asks_for_json = command.line.split('|').skip(1).any(|filter| filter.trim().starts_with("json"));
    if entry.text("output") == Some("json") && !asks_for_json {
        command.line += if entry.text("version") == Some("1") { " | json version 1" } else { " | json" };
    }
    Ok(command)
}
