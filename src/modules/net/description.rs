//! What a plan says about a change to a device: its action, and what it binds.

use serde_json::{Value as Json, json};

use super::target::DeviceOperation;
use crate::contract::{Action, Change, ChangeDescription, ChangeSummary, Effect};
use crate::device::config::DeviceConfig;
use crate::device::{Platform, RevertTimer};

pub(super) fn action(operation: &DeviceOperation) -> Action {
    match operation {
        DeviceOperation::Run(_) => Action::Run,
        DeviceOperation::Backup { is_new: true, .. } => Action::Create,
        DeviceOperation::Configure(_)
        | DeviceOperation::Converge { .. }
        | DeviceOperation::Replace(..)
        | DeviceOperation::Save
        | DeviceOperation::SaveIfChanged { .. }
        | DeviceOperation::Backup { is_new: false, .. }
        | DeviceOperation::Report => Action::Update,
    }
}

pub(super) fn summary(change: &Change<DeviceOperation>, effect: &Effect) -> ChangeSummary {
    use DeviceOperation::{Configure, Converge, Replace, Save, SaveIfChanged};
    let can_be_undone =
        matches!(change.operation, Configure(_) | Converge { .. } | Replace(..) | Save | SaveIfChanged { .. });
    let summary = ChangeSummary::new(change.subject.clone(), action(&change.operation), effect.clone());
    ChangeSummary { can_be_undone, ..summary }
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
        DeviceOperation::Configure(_) | DeviceOperation::Converge { .. } => {
            json!({"push": operation, "timer": timer})
        }
        DeviceOperation::Replace(batch, file) => {
            json!({"replace": batch, "file": file.as_deref().map(|text| lines(&DeviceConfig::from_printed(platform, text.into())))})
        }
        DeviceOperation::Save | DeviceOperation::SaveIfChanged { .. } => json!(DeviceOperation::Save),
        DeviceOperation::Run(_) | DeviceOperation::Report => json!(operation),
    };
    ChangeDescription { before: running.map(lines).unwrap_or_default(), write }
}

/// Each line of a configuration, with its depth. Secrets are not hidden.
fn lines(config: &DeviceConfig) -> Json {
    config.stable_statements().iter().map(|statement| json!([statement.depth, statement.to_input()])).collect()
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
