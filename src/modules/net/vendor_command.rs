//! `ios_command`, `eos_command` and `nxos_command`.

use std::marker::PhantomData;
use std::time::Duration;

use super::Vendor;
use super::command_batch::{self, BatchObservation, CommandBatch};
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::device::DeviceCommand;
use crate::map;
use crate::value::{Result, Value};

pub(super) const PARAMS: &[Param] = &[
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

pub(super) const RETRIES: Param =
    Param::new("retries", ParamKind::Int, "How often to run the commands again before failing.");

/// The parts of the declaration that all vendors share.
pub(super) const BASE: Spec = Spec {
    params: &[PARAMS, &[RETRIES.default("9")]],
    returns: &[
        ("stdout", "Each command's reply, without echo or prompt."),
        ("stdout_lines", "Each reply's lines."),
        ("failed_conditions", "The conditions that never held."),
    ],
    ..Spec::BASE
};

/// The declaration of one item of `commands`.
const COMMAND_SPEC: &Spec = &Spec {
    names: &["commands"],
    params: &[command_batch::COMMAND_PARAMS],
    rules: command_batch::COMMAND_RULES,
    ..Spec::BASE
};

const FORMAT_PARAMS: &[Param] = &[
    Param::new("output", ParamKind::Choice(&["text", "json"]), "The form of the reply."),
    Param::new("version", ParamKind::Choice(&["1", "latest"]), "The revision of EOS's JSON."),
];

const COMMAND_WITH_FORMAT_SPEC: &Spec =
    &Spec { params: &[command_batch::COMMAND_PARAMS, FORMAT_PARAMS], ..*COMMAND_SPEC };

/// The `*_command` module of the vendor `V`.
pub(super) struct VendorCommand<V>(PhantomData<V>);

impl<V: Vendor> Module for VendorCommand<V> {
    const SPEC: &'static Spec = V::COMMAND;
    type Target = DeviceTarget;
    type Observation = BatchObservation;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<BatchObservation> {
        let mut commands = Vec::new();
        for entry in args.list("commands") {
            let mut options = entry.as_map().cloned().unwrap_or_else(|| map! { "command" => entry });
            // Make each value a list, so that its text is not split at commas as a list option's would be.
            for (_, text) in options.iter_mut().filter(|(name, _)| matches!(name.as_str(), Some("prompt" | "answer"))) {
                *text = text.as_items().iter().collect();
            }
            let command = Args::new(if V::SUPPORTS_JSON { COMMAND_WITH_FORMAT_SPEC } else { COMMAND_SPEC }, &options)
                .and_then(|entry| formatted_command(&entry));
            let command = command.map_err(|error| error.at(args.location("commands")))?;
            if context.check_mode && !context.run.mode.is_plan() && !device.platform.is_read_only(&command.line) {
                let line = device.platform.grammar.hide_secrets(&command.line);
                context.warn(format!("`{line}` is left out: only `show` commands run in check mode"));
            } else {
                commands.push(command);
            }
        }
        let count = |name| args.int(name).and_then(|number| number.try_into().ok()).unwrap_or(0);
        let batch = CommandBatch {
            commands,
            conditions: args.texts("wait_for"),
            one_is_enough: args.text("match") == Some("any"),
            retries: u64::saturating_sub(count("retries"), V::RETRIES_INCLUDE_FIRST_TRY.into()),
            interval: Duration::from_secs(count("interval")),
        };
        BatchObservation::observe(batch, context, device).await
    }

    fn plan(_: &Args, observed: &BatchObservation) -> Result<Plan<DeviceOperation>> {
        Ok(observed.plan())
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { observed, applied, result, .. } = input;
        let parse_json = |output: &Value| serde_json::from_str(output.as_str().filter(|_| V::SUPPORTS_JSON)?).ok();
        let outputs: Vec<Value> = observed
            .outputs(applied)
            .iter()
            .map(|output| parse_json(output).unwrap_or_else(|| output.clone()))
            .collect();
        let lines = |output: &Value| output.as_str().map_or_else(|| output.clone(), |text| text.split('\n').collect());
        result.insert("stdout", outputs.iter().collect::<Value>());
        result.insert("stdout_lines", outputs.iter().map(lines).collect::<Value>());
        Ok(())
    }
}

/// Builds the command for one item of `commands`, and appends `| json` if the item asks for JSON output.
fn formatted_command(entry: &Args) -> Result<DeviceCommand> {
    let mut command = command_batch::command_from_args(entry)?;
    let asks_for_json = command.line.split('|').skip(1).any(|filter| filter.trim().starts_with("json"));
    if entry.text("output") == Some("json") && !asks_for_json {
        command.line += if entry.text("version") == Some("1") { " | json version 1" } else { " | json" };
    }
    Ok(command)
}
