//! Commands as the command modules run them: in turn, and again until their output meets the conditions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::target::{Operation, Reader};
use crate::contract::{Applied, Args, Change, Context, Effect, Param, ParamKind, Plan, Rule, Subject};
use crate::device::{Device, DeviceCommand, PromptAnswer};
use crate::map;
use crate::value::{Error, Result, Value};

/// The options that describe one command.
pub const COMMAND: &[Param] = &[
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

pub const COMMAND_RULES: &[Rule] = &[Rule::Requires("prompt", &["answer"])];

/// The command that options as in [`COMMAND`] describe.
pub fn command(args: &Args) -> Result<DeviceCommand> {
    let (prompts, replies) = (args.texts("prompt"), args.texts("answer"));
    if args.flag("check_all") && prompts.len() != replies.len() {
        return Err(Error::new("with `check_all`, each `prompt` needs its own `answer`").at(args.location("answer")));
    }
    let answer = |(at, prompt): (usize, String)| {
        let reply = replies.get(at).or(replies.first()).cloned().unwrap_or_default();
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub commands: Vec<DeviceCommand>,
    pub conditions: Vec<String>,
    pub one_is_enough: bool,
    pub retries: u64,
    pub interval: Duration,
}

impl Script {
    /// The list of the commands' outputs. A condition that has held once is not tested again.
    pub async fn run(&self, device: &mut Device) -> Result<Value> {
        let conditions = self.conditions.iter().map(|text| Ok((text, Condition::parse(text, self.commands.len())?)));
        let mut unmet = conditions.collect::<Result<Vec<_>>>()?;
        for attempt in 0..=self.retries {
            if attempt > 0 {
                tokio::time::sleep(self.interval).await;
            }
            let mut outputs = Vec::with_capacity(self.commands.len());
            for command in &self.commands {
                outputs.push(device.run(command).await?);
            }
            unmet.retain(|(_, condition)| !condition.holds(&outputs));
            if unmet.is_empty() || (self.one_is_enough && unmet.len() < self.conditions.len()) {
                return Ok(outputs.into());
            }
        }
        let unmet: Vec<_> = unmet.into_iter().map(|(text, _)| text.as_str()).collect();
        Err(Error::new(format!("the output never met `{}`", unmet.join("`, `"))).field("failed_conditions", unmet))
    }
}

/// A script that only reads has run by the end of the observation. Any other is a change of unknown effect.
pub enum Observed {
    Output(Value),
    Pending(Subject, Script),
}

impl Observed {
    pub async fn of(script: Script, context: &Context, device: &Reader) -> Result<Self> {
        let grammar = &device.platform.grammar;
        super::push::keep_secret(script.commands.iter().map(|command| &command.line), context, device);
        if let Some(output) = device.show(&script).await? {
            return Ok(Self::Output(output));
        }
        let lines: Vec<_> = script.commands.iter().map(|command| grammar.hide_secrets(&command.line)).collect();
        Ok(Self::Pending(device.subject(&lines.join("; ")), script))
    }

    /// As in Ansible, a command never counts as changed.
    pub fn plan(&self) -> Plan<Operation> {
        let mut plan = Plan { result: map! { "changed" => false }, changes: Vec::new() };
        if let Self::Pending(subject, script) = self {
            let operation = Operation::Run(script.clone());
            plan.changes.push(Change { subject: subject.clone(), effect: Effect::Unknown, operation, undo: None });
        }
        plan
    }

    pub fn outputs<'a>(&'a self, applied: &'a [Applied]) -> &'a [Value] {
        match self {
            Self::Output(output) => output.as_items(),
            Self::Pending(..) => applied.first().map_or(&[], |applied| applied.stored.as_items()),
        }
    }
}
