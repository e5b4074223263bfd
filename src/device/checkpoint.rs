//! Checkpoints: copies of the running configuration that the device keeps, and can go back to by itself.

use serde::Deserialize;

use super::regexp::Regexp;
use super::transaction::unique_name;
use super::{ConfigStore, Device};
use crate::value::{Error, Result};

/// The commands for a platform's checkpoints. In each, `{name}` stands for the checkpoint.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckpointCommands {
    /// Where a checkpoint is a file, the setting that says where such files may be kept.
    directory: Option<DirectorySetting>,
    make: CheckpointCommand,
    restore: CheckpointCommand,
    delete: CheckpointCommand,
}

/// A line in a top-level section of the configuration, whose first group is a directory.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DirectorySetting {
    section: String,
    line: Regexp,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckpointCommand {
    line: String,
    /// A pattern that the reply must match, on a platform that reports success.
    done: Option<Regexp>,
}

/// A checkpoint on a device. It stays there until it is given to [`Device::discard`].
#[must_use]
pub(crate) struct Checkpoint {
    commands: &'static CheckpointCommands,
    name: String,
}

impl Device {
    /// Makes a checkpoint. Returns `None` if the device has no place for one, or refuses.
    pub(crate) async fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        let Some(commands) = &self.platform.checkpoint else { return Ok(None) };
        let mut name = unique_name();
        if let Some(setting) = &commands.directory {
            let running = self.configuration(ConfigStore::Running).await?;
            let mut lines = running.lines_under(&[&setting.section]);
            let Some(directory) = lines.find_map(|line| setting.line.captures(line)?.get(1)) else { return Ok(None) };
            name.insert_str(0, directory.as_str());
        }
        match self.run_checkpoint_command(&commands.make, &name).await {
            Ok(()) => Ok(Some(Checkpoint { commands, name })),
            Err(refusal) if self.connection()?.is_usable() => {
                tracing::debug!(reason = refusal.message, "no checkpoint");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Has the device go back to the checkpoint. Only reading the configuration shows how far it got: for example, a
    /// checkpoint lacks the VLANs of a VTP server.
    pub(crate) async fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.clear_caches();
        self.run_checkpoint_command(&checkpoint.commands.restore, &checkpoint.name).await
    }

    /// Deletes the checkpoint. A failure is only logged, since it does not touch the configuration.
    pub(crate) async fn discard(&mut self, checkpoint: Checkpoint) {
        if let Err(error) = self.run_checkpoint_command(&checkpoint.commands.delete, &checkpoint.name).await {
            tracing::warn!(name = checkpoint.name, reason = error.message, "a checkpoint stays on the device");
        }
    }

    async fn run_checkpoint_command(&mut self, command: &CheckpointCommand, name: &str) -> Result<()> {
        let typed = self.platform.command(command.line.replace("{name}", name));
        let connection = self.connection()?;
        if !connection.is_usable() {
            return Err(Error::new("the connection was lost"));
        }
        connection.leave_configuration().await?;
        let reply = connection.run_slow(&typed).await?;
        match &command.done {
            Some(done) if !done.is_match(&reply) => {
                // A failed rollback lists the lines that it could not apply.
                let hidden: Vec<_> = reply.lines().map(|line| self.platform.grammar.hide_secrets(line)).collect();
                Err(Error::new(format!("`{}` did not succeed: {}", typed.line, hidden.join("\n"))))
            }
            _ => Ok(()),
        }
    }
}
