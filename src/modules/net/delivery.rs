//! How a task's configuration reaches a device: as lines, in place of all that is there, or from a file on the device.

use std::sync::Arc;

use itertools::Itertools;

use super::push::{self, Push};
use super::script::Script;
use super::target::{Operation, Reader};
use crate::contract::{Change, Effect};
use crate::device::DeviceCommand;
use crate::device::config::{DeviceConfig, Statement};
use crate::map;
use crate::value::{Error, Map, Result};

pub enum Delivery {
    Lines {
        statements: Vec<Statement>,
        /// The device's own diff, from a session that was dropped. It knows better than the tree what is a change.
        rehearsal: Option<String>,
    },
    File {
        command: DeviceCommand,
        /// Not known if the device does not show the file, which an earlier task may only have planned to copy.
        config: Option<Arc<DeviceConfig>>,
    },
}

impl Delivery {
    pub async fn lines(statements: Vec<Statement>, push: &Push, device: &Reader) -> Result<Self> {
        push::check(&push.running, &statements)?;
        let rehearsal = if statements.is_empty() { None } else { device.rehearse(&statements).await? };
        Ok(Self::Lines { statements, rehearsal })
    }

    /// The statements as the whole configuration. With none, the device is left as it is.
    pub async fn replacement(statements: Vec<Statement>, push: &Push, device: &Reader) -> Result<Self> {
        let platform = device.platform;
        let unable = || Error::new(format!("`{}` cannot replace its whole configuration with text", platform.name));
        let reset = platform.grammar.reset.as_ref().ok_or_else(|| unable().hint("`net_config` with `owns` can"))?;
        let reset = (!statements.is_empty()).then(|| Statement::new(0, reset));
        match Self::lines(reset.into_iter().chain(statements).collect(), push, device).await? {
            Self::Lines { statements, rehearsal: None }
                if push.running.restore_from(&push.running.after(&statements)).is_empty() =>
            {
                Ok(Self::Lines { statements: Vec::new(), rehearsal: None })
            }
            delivery => Ok(delivery),
        }
    }

    pub async fn file(name: &str, device: &Reader) -> Result<Self> {
        let platform = device.platform;
        let unable = || Error::new(format!("`{}` cannot replace its configuration with a file", platform.name));
        let commands = platform.replacement_file.as_ref().ok_or_else(unable)?;
        if name.is_empty() || !name.chars().all(|it| it.is_alphanumeric() || ":/._-@+".contains(it)) {
            return Err(Error::new(format!("`{}` is not the name of a file on a device", name.escape_debug())));
        }
        let [show, command] =
            [&commands.show, &commands.replace].map(|line| DeviceCommand::new(format!("{line} {name}")));
        let shown = device.show(&Script { commands: vec![show], ..Script::default() }).await.ok().flatten();
        let config = shown
            .and_then(|shown| Some(DeviceConfig::from_printed(platform, shown.as_items().first()?.to_string()).into()));
        Ok(Self::File { command, config })
    }

    /// `None` if it would change nothing.
    pub fn change(&self, push: &Push) -> Result<Option<Change<Operation>>> {
        match self {
            Self::Lines { statements, rehearsal } if statements.is_empty() || rehearsal.as_deref() == Some("") => {
                Ok(None)
            }
            Self::Lines { statements, .. } => push.change(statements.clone()).map(Some),
            Self::File { config: Some(config), .. } if *config == push.running => Ok(None),
            Self::File { command, config } => {
                let diff = |after| push::diff(&push.running, after, &[Statement::new(0, &command.line)]);
                let effect = config.as_deref().map_or(Effect::Unknown, |after| Effect::Known(diff(after)));
                let operation = Operation::Run(Script { commands: vec![command.clone()], ..Script::default() });
                Ok(Some(Change { subject: push.subject.clone(), effect, operation, undo: None }))
            }
        }
    }

    /// The configuration that it is expected to leave.
    pub fn after(&self, push: &Push) -> Arc<DeviceConfig> {
        match self {
            Self::Lines { rehearsal: Some(diff), .. } if diff.is_empty() => push.running.clone(),
            Self::Lines { statements, .. } => push.running.after(statements).into(),
            Self::File { config, .. } => config.as_ref().unwrap_or(&push.running).clone(),
        }
    }

    /// `commands`, `banners` and the device's `diff`, as results have them.
    pub fn result(&self, push: &Push) -> Map {
        match self {
            Self::File { command, .. } => map! { "commands" => vec![&command.line] },
            Self::Lines { statements, .. } if statements.is_empty() => Map::new(),
            Self::Lines { statements, rehearsal } => {
                let (commands, banners) = push::listed(statements);
                let mut result = map! { "commands" => commands, "banners" => banners };
                if let Some(diff) = rehearsal.as_ref().filter(|diff| !diff.is_empty()) {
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

    /// Whether lines were sent that only reading them back can confirm.
    pub fn needs_reading_back(&self) -> bool {
        matches!(self, Self::Lines { statements, rehearsal: None } if !statements.is_empty())
    }
}
