//! What a plan says about a change to a device: its action, and what it binds.

use serde_json::{Value as Json, json};

use super::target::DeviceOperation;
use crate::contract::{Action, ChangeDescription};
use crate::device::config::{DeviceConfig, Statement, StatementParser};
use crate::device::{Platform, RevertTimer};

/// The starts of the lines that a device rewrites by itself. Its timestamps are comments, which parsing drops.
const SELF_CHANGING_LINES: &[&str] = &["ntp clock-period "];

pub(super) fn action(operation: &DeviceOperation) -> Action {
    match operation {
        DeviceOperation::Run(_) => Action::Run,
        DeviceOperation::Backup { is_new: true, .. } => Action::Create,
        DeviceOperation::Configure(_)
        | DeviceOperation::ConfigureGuarded(..)
        | DeviceOperation::Replace(..)
        | DeviceOperation::Save
        | DeviceOperation::Backup { is_new: false, .. }
        | DeviceOperation::Report => Action::Update,
    }
}

/// `running` is the configuration that the device had when the task started, if the task read it.
pub(super) fn describe(
    operation: &DeviceOperation,
    platform: &'static Platform,
    running: Option<&DeviceConfig>,
    timer: Option<RevertTimer>,
) -> ChangeDescription {
    let write = match operation {
        // The subject names the file. A backup copies whatever the device has, so it binds no content.
        DeviceOperation::Backup { .. } => return ChangeDescription { before: Json::Null, write: "backup".into() },
        DeviceOperation::Configure(_) | DeviceOperation::ConfigureGuarded(..) => {
            json!({"push": operation, "timer": timer})
        }
        DeviceOperation::Replace(batch, file) => {
            json!({"replace": batch, "file": file.as_deref().map(|text| lines(platform, text))})
        }
        DeviceOperation::Save | DeviceOperation::Run(_) | DeviceOperation::Report => json!(operation),
    };
    ChangeDescription { before: running.map(|running| lines(platform, running.printed())).unwrap_or_default(), write }
}

/// Each line of a configuration that a device printed, with its depth. Secrets are not hidden.
fn lines(platform: &'static Platform, printed: &str) -> Json {
    let mut parser = StatementParser::new(platform);
    if parser.add_text(printed).is_err() {
        return printed.into();
    }
    let is_stable =
        |statement: &&Statement| !SELF_CHANGING_LINES.iter().any(|start| statement.command.line.starts_with(start));
    parser.finish().iter().filter(is_stable).map(|statement| json!([statement.depth, statement.to_input()])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_binds_secrets_and_banners_but_not_what_changes_by_itself() {
        const CONFIG: &str = "Current configuration : 100 bytes\n! Last configuration change at 10:00\n\
            enable secret 5 old\nntp clock-period 17179\nbanner motd ^C\n! Keep out\n^C\nend\n";
        let before = |text: String| {
            let running = DeviceConfig::from_printed(Platform::named("ios").unwrap(), text);
            describe(&DeviceOperation::Save, running.platform(), Some(&running), None).before
        };
        for (old, new, is_bound) in [
            ("100 bytes", "101 bytes", false),
            ("10:00", "11:00", false),
            ("17179", "17180", false),
            ("5 old", "5 new", true),
            ("Keep out", "Come in", true),
        ] {
            assert_eq!(before(CONFIG.into()) != before(CONFIG.replace(old, new)), is_bound, "{old}");
        }
    }
}
