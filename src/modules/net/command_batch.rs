//! Runs the commands of the command modules: in order, and repeatedly until their output meets the `wait_for`
//! conditions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::condition::WaitCondition;
use super::reader::DeviceReader;
use super::target::DeviceOperation;
use crate::contract::{Applied, Args, Change, Context, Effect, Param, ParamKind, Plan, Rule, Subject};
use crate::device::{Device, DeviceCommand, PromptAnswer};
use crate::map;
use crate::value::{Error, Result, Value};

/// The options that describe one command.
pub(super) const COMMAND_PARAMS: &[Param] = &[
    Param::new("command", ParamKind::Text, "The line to type.").required(),
    Param::new(
        "prompt",
        ParamKind::List(&ParamKind::Text),
        "Regular expressions for the questions that the device asks.",
    ),
    Param::new("answer", ParamKind::List(&ParamKind::Text), "The reply to each `prompt`."),
    Param::new("check_all", ParamKind::Bool, "Answer every `prompt` in order, not just the first to come.")
        .default("false"),
    Param::new("newline", ParamKind::Bool, "Press Enter after an answer.").default("true"),
    Param::new("sendonly", ParamKind::Bool, "Do not wait for the reply.").default("false"),
];

pub(super) const COMMAND_RULES: &[Rule] = &[Rule::Requires("prompt", &["answer"])];

/// Builds a command from the options in [`COMMAND_PARAMS`].
pub(super) fn command_from_args(args: &Args) -> Result<DeviceCommand> {
    let prompts = args.texts("prompt");
    let replies = args.texts("answer");
    if args.flag("check_all") && prompts.len() != replies.len() {
        return Err(Error::new("with `check_all`, each `prompt` needs its own `answer`").at(args.location("answer")));
    }
    let answer = |(index, prompt): (usize, String)| {
        let reply = replies.get(index).or(replies.first()).cloned().unwrap_or_default();
        PromptAnswer { prompt, reply, bare: !args.flag("newline") }
    };
    let command = DeviceCommand {
        line: args.required_text("command").trim().to_owned(),
        answers: prompts.into_iter().enumerate().map(answer).collect(),
        answer_all: args.flag("check_all"),
        send_only: args.flag("sendonly"),
    };
    command.validate().map_err(|error| error.at(args.get("command").and_then(Value::location)))?;
    Ok(command)
}

/// The commands of one task, with its `wait_for` conditions and retries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommandBatch {
    pub commands: Vec<DeviceCommand>,
    pub conditions: Vec<String>,
    /// `match: any`: one met condition ends the wait.
    pub one_is_enough: bool,
    pub retries: u64,
    pub interval: Duration,
}

impl CommandBatch {
    /// Returns the list of the commands' outputs. A condition that has been met once is not tested again.
    pub(crate) async fn run(&self, device: &mut Device) -> Result<Value> {
        let conditions =
            self.conditions.iter().map(|text| Ok((text, WaitCondition::parse(text, self.commands.len())?)));
        let mut unmet = conditions.collect::<Result<Vec<_>>>()?;
        for attempt in 0..=self.retries {
            if attempt > 0 {
                tokio::time::sleep(self.interval).await;
            }
            let mut outputs = Vec::with_capacity(self.commands.len());
            for command in &self.commands {
                outputs.push(device.run(command).await?);
            }
            unmet.retain(|(_, condition)| !condition.is_met(&outputs));
            if unmet.is_empty() || (self.one_is_enough && unmet.len() < self.conditions.len()) {
                return Ok(outputs.into());
            }
        }
        let unmet: Vec<_> = unmet.into_iter().map(|(text, _)| text.as_str()).collect();
        Err(Error::new(format!("the output never met `{}`", unmet.join("`, `"))).field("failed_conditions", unmet))
    }
}

/// What the observe step did with a batch. A batch that only reads has already run. Any other batch is pending, and
/// becomes a change with an unknown effect.
pub(super) enum BatchObservation {
    Output(Value),
    Pending(Subject, CommandBatch),
}

impl BatchObservation {
    pub(super) async fn observe(batch: CommandBatch, context: &Context, device: &DeviceReader) -> Result<Self> {
        let grammar = &device.platform.grammar;
        super::push::register_secrets(batch.commands.iter().map(|command| &command.line), context, device);
        if let Some(output) = device.run_if_read_only(&batch).await? {
            return Ok(Self::Output(output));
        }
        if context.check_mode && context.keeps_simulated_changes {
            device.record_skipped_commands().await;
        }
        let lines: Vec<_> = batch.commands.iter().map(|command| grammar.hide_secrets(&command.line)).collect();
        Ok(Self::Pending(device.subject(&lines.join("; ")), batch))
    }

    /// As in Ansible, a command never counts as changed.
    pub(super) fn plan(&self) -> Plan<DeviceOperation> {
        let mut plan = Plan { result: map! { "changed" => false }, changes: Vec::new() };
        if let Self::Pending(subject, batch) = self {
            let operation = DeviceOperation::Run(batch.clone());
            plan.changes.push(Change { subject: subject.clone(), effect: Effect::Unknown, operation, undo: None });
        }
        plan
    }

    pub(super) fn outputs<'a>(&'a self, applied: &'a [Applied]) -> &'a [Value] {
        match self {
            Self::Output(output) => output.as_items(),
            Self::Pending(..) => applied.first().map_or(&[], |applied| applied.stored.as_items()),
        }
    }
}
