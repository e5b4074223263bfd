//! How a task's configuration reaches a device: as added lines, as a replacement for the whole configuration, or from a
//! file on the device.

use std::sync::Arc;

use itertools::Itertools;

use super::command_batch::CommandBatch;
use super::push::{self, PushRequest};
use super::reader::DeviceReader;
use super::target::DeviceOperation;
use crate::contract::{Change, Effect};
use crate::device::DeviceCommand;
use crate::device::config::{DeviceConfig, Statement};
use crate::map;
use crate::value::{Error, Map, Result};

/// What a configuration task will send.
pub(super) enum ConfigDelivery {
    /// Statements that are sent one by one.
    Lines {
        statements: Vec<Statement>,
        /// The device's own diff of the statements, from a configuration session that was aborted. If there is one, it
        /// decides whether the task changes anything, because the device knows better than runbook's parser.
        session_diff: Option<String>,
    },
    /// A command that replaces the configuration with a file on the device.
    File {
        command: DeviceCommand,
        /// The file's contents. `None` if the device cannot show the file, which an earlier task may only have planned
        /// to copy.
        config: Option<Arc<DeviceConfig>>,
    },
}

impl ConfigDelivery {
    pub(super) async fn lines(statements: Vec<Statement>, push: &PushRequest, device: &DeviceReader) -> Result<Self> {
        push::check_statements(&push.running, &statements)?;
        let session_diff = if statements.is_empty() { None } else { device.session_diff(&statements).await? };
        Ok(Self::Lines { statements, session_diff })
    }

    /// Replaces the whole configuration with the statements. If there are none, the device is left as it is.
    pub(super) async fn replacement(
        statements: Vec<Statement>,
        push: &PushRequest,
        device: &DeviceReader,
    ) -> Result<Self> {
        let platform = device.platform;
        let unable = || Error::new(format!("`{}` cannot replace its whole configuration with text", platform.name));
        let reset = platform.grammar.reset.as_ref().ok_or_else(|| unable().hint("`net_config` with `owns` can"))?;
        let reset = (!statements.is_empty()).then(|| Statement::new(0, reset));
        match Self::lines(reset.into_iter().chain(statements).collect(), push, device).await? {
            Self::Lines { statements, session_diff: None }
                if push.running.restore_from(&push.running.after(&statements)).is_empty() =>
            {
                Ok(Self::Lines { statements: Vec::new(), session_diff: None })
            }
            delivery => Ok(delivery),
        }
    }

    /// Replaces the whole configuration with the file `name` on the device.
    pub(super) async fn file(name: &str, device: &DeviceReader) -> Result<Self> {
        let platform = device.platform;
        let unable = || Error::new(format!("`{}` cannot replace its configuration with a file", platform.name));
        let commands = platform.replacement_file.as_ref().ok_or_else(unable)?;
        if name.is_empty()
            || !name.chars().all(|character| character.is_alphanumeric() || ":/._-@+".contains(character))
        {
            return Err(Error::new(format!("`{}` is not the name of a file on a device", name.escape_debug())));
        }
        let [show, command] =
            [&commands.show, &commands.replace].map(|line| DeviceCommand::new(format!("{line} {name}")));
        let outputs = device
            .run_if_read_only(&CommandBatch { commands: vec![show], ..CommandBatch::default() })
            .await
            .ok()
            .flatten();
        let config = outputs.and_then(|outputs| {
            Some(DeviceConfig::from_printed(platform, outputs.as_items().first()?.to_string()).into())
        });
        Ok(Self::File { command, config })
    }

    /// The change that makes this delivery, or `None` if it would change nothing.
    pub(super) fn change(&self, push: &PushRequest) -> Result<Option<Change<DeviceOperation>>> {
        match self {
            Self::Lines { statements, session_diff }
                if statements.is_empty() || session_diff.as_deref() == Some("") =>
            {
                Ok(None)
            }
            Self::Lines { statements, .. } => push.change(statements.clone()).map(Some),
            Self::File { config: Some(config), .. } if *config == push.running => Ok(None),
            Self::File { command, config } => {
                let diff = |after| push::diff(&push.running, after, &[Statement::new(0, &command.line)]);
                let effect = config.as_deref().map_or(Effect::Unknown, |after| Effect::Known(diff(after)));
                let batch = CommandBatch { commands: vec![command.clone()], ..CommandBatch::default() };
                let operation = DeviceOperation::Replace(batch, config.as_ref().map(|config| config.printed().into()));
                Ok(Some(Change { subject: push.subject.clone(), effect, operation, undo: None }))
            }
        }
    }

    /// The configuration that the device is expected to have after the delivery.
    pub(super) fn expected_config(&self, push: &PushRequest) -> Arc<DeviceConfig> {
        match self {
            Self::Lines { session_diff: Some(diff), .. } if diff.is_empty() => push.running.clone(),
            Self::Lines { statements, .. } => push.running.after(statements).into(),
            Self::File { config, .. } => config.as_ref().unwrap_or(&push.running).clone(),
        }
    }

    /// The result fields `commands` and `banners`, and the device's own `diff` with secrets hidden.
    pub(super) fn result(&self, push: &PushRequest) -> Map {
        match self {
            Self::File { command, .. } => map! { "commands" => vec![&command.line] },
            Self::Lines { statements, .. } if statements.is_empty() => Map::new(),
            Self::Lines { statements, session_diff } => {
                let (commands, banners) = push::commands_and_banners(statements);
                let mut result = map! { "commands" => commands, "banners" => banners };
                if let Some(diff) = session_diff.as_ref().filter(|diff| !diff.is_empty()) {
                    let grammar = &push.running.platform().grammar;
                    let hide = |line: &str| {
                        let (mark, rest) = line.split_at(line.len() - line.trim_start_matches(['+', '-']).len());
                        format!("{mark}{}", grammar.hide_secrets(rest))
                    };
                    result.insert("diff", map! { "prepared" => diff.lines().map(hide).join("\n") });
                }
                result
            }
        }
    }

    /// Whether the delivery sends lines for which the device gave no diff, so that only reading the configuration back
    /// can confirm them.
    pub(super) fn needs_read_back(&self) -> bool {
        matches!(self, Self::Lines { statements, session_diff: None } if !statements.is_empty())
    }
}
