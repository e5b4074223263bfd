//! A device as Ansible's Python modules use it: command by command, in the run's own conversation.

use super::script::{self, Script};
use super::target::{Network, Operation};
use crate::contract::{Args, Change, Context, Effect, Spec, Target};
use crate::value::{Map, Result, Value};

const COMMAND: &Spec = &Spec { names: &["send"], params: &[script::COMMAND], ..Spec::BASE };

pub struct Relay(Network);

impl Relay {
    pub async fn open(context: &Context) -> Result<Self> {
        Network::open(&Args::default(), context).await.map(Self)
    }

    pub async fn prompt(&self) -> Result<String> {
        self.0.reader().prompt().await
    }

    /// The reply to a command with the options of `cli_command`.
    pub async fn send(&self, options: &Map) -> Result<Value> {
        let command = script::command(&Args::new(COMMAND, options)?)?;
        let (subject, script) =
            (self.0.reader().subject("running-config"), Script { commands: vec![command], ..Script::default() });
        let change = Change { subject, effect: Effect::Unknown, operation: Operation::Run(script), undo: None };
        Ok(self.0.apply(&change).await?.stored.as_items().first().cloned().unwrap_or_default())
    }
}
