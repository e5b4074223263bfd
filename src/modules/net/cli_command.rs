//! `cli_command`: runs one command on a device.

use super::command_batch::{self, BatchObservation, CommandBatch};
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Context, Module, Plan, SettleInput, Spec};
use crate::value::{Error, Result, Value};

pub(super) struct CliCommand;

impl Module for CliCommand {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.netcommon.cli_command"],
        summary: "Runs one command on a network device, and answers its questions.",
        params: &[command_batch::COMMAND_PARAMS],
        rules: command_batch::COMMAND_RULES,
        returns: &[
            ("stdout", "The reply, without echo or prompt."),
            ("stdout_lines", "The reply's lines."),
            ("json", "The reply as data, if it is JSON."),
        ],
        groups: super::NETCOMMON_GROUPS,
        ..Spec::BASE
    };
    type Target = DeviceTarget;
    type Observation = BatchObservation;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<BatchObservation> {
        let command = command_batch::command_from_args(args)?;
        if context.check_mode && !context.run.mode.is_plan() && !device.platform.is_read_only(&command.line) {
            return Err(Error::new("only `show` commands can run in check mode")
                .at(args.location("command"))
                .hint("skip the task with `when: not ansible_check_mode`"));
        }
        BatchObservation::observe(CommandBatch { commands: vec![command], ..CommandBatch::default() }, context, device)
            .await
    }

    fn plan(_: &Args, observed: &BatchObservation) -> Result<Plan<DeviceOperation>> {
        Ok(observed.plan())
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, observed, applied, result, .. } = input;
        let output = observed.outputs(applied).first().and_then(Value::as_str);
        if let Some(output) = output.filter(|_| !args.flag("sendonly")) {
            result.insert("stdout", output);
            result.insert("stdout_lines", output.lines().collect::<Value>());
            if let Ok(json) = serde_json::from_str::<Value>(output) {
                result.insert("json", json);
            }
        }
        Ok(())
    }
}
