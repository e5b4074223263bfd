//! Network platforms. A table in `platforms/` describes the command line of each, and one in `grammars/` its
//! configuration.

use std::sync::LazyLock;

use itertools::Itertools;
use serde::Deserialize;

use super::checkpoint::CheckpointCommands;
use super::config::Grammar;
use super::regexp::Regexp;
use super::transaction::{TimerCommands, TransactionCommands};
use super::{DeviceCommand, PromptAnswer};
use crate::value::{Error, Result};

macro_rules! platforms {
    ($($name:literal),*) => {
        [$(($name, LazyLock::new(|| Platform::load($name, &[
            include_str!(concat!("platforms/", $name, ".yml")),
            include_str!(concat!("grammars/", $name, ".yml")),
        ])))),*]
    };
}

static PLATFORMS: [(&str, LazyLock<Platform>); 4] = platforms!["ios", "nxos", "eos", "frr"];

/// The table of one network operating system, such as IOS.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    #[serde(skip)]
    pub name: &'static str,
    /// How the configuration is parsed and compared.
    #[serde(skip)]
    pub grammar: Grammar,
    /// Matches any prompt, with the groups `name`, `mode` (present in configuration mode) and `level`.
    pub(super) prompt: Regexp,
    /// Commands after which the prompt may have another name.
    pub(super) renames: Regexp,
    /// Matches a log message, which the device may print at any time.
    pub(super) log_message: Regexp,
    /// Matches the prompt with which a pager waits for a key.
    pub(super) pager: Regexp,
    /// Commands that set up the terminal. The device may reject them.
    pub(super) terminal: Vec<String>,
    pub(super) enable: EnableCommands,
    /// Matches a reply that rejects a command. It includes every reply that fails a command in Ansible.
    errors: Vec<Regexp>,
    /// Matches a reply to a `show` command that `errors` matches too, but that only says that there is nothing to show.
    #[serde(default)]
    empty_results: Regexp,
    /// Additional replies that reject a line of configuration, unless they also match `notices`.
    configuration_errors: Vec<Regexp>,
    /// Matches a reply that looks like an error and is not one.
    notices: Regexp,
    /// A rejection that is harmless if the same line is already in the configuration.
    pub(super) duplicate: Option<Regexp>,
    /// Commands that only read, unless they match `redirects`.
    reads: Regexp,
    /// Matches a command that sends its output to a file.
    redirects: Option<Regexp>,
    /// The command that shows the running configuration.
    pub(super) running: String,
    /// The command that also shows the settings that have their default value.
    pub(super) running_with_defaults: Option<String>,
    /// The command that shows the hidden lines on which the grammar's `implied` rules depend.
    pub(super) system_defaults: Option<String>,
    /// The command that lists the VLANs, on a platform that may keep them out of its running configuration.
    pub(super) vlan_database: Option<String>,
    /// The command that shows the settings of VTP, which are kept with the VLANs.
    pub(super) vtp_status: Option<String>,
    /// The command that shows the startup configuration.
    pub(super) startup: Option<String>,
    /// The commands that start and finish a change to the configuration.
    pub(super) push: TransactionCommands,
    /// Replaces `push` for users who have turned configuration sessions off.
    pub(super) push_without_session: Option<TransactionCommands>,
    pub replacement_file: Option<ReplacementFile>,
    /// Matches the line that ends the data of a key or a certificate, unlike one that ends a banner or a macro.
    #[serde(default)]
    pub(super) key_data_end: Regexp,
    /// The command that leaves configuration mode.
    pub(super) end: String,
    /// The command that copies the running configuration to the startup configuration.
    pub(super) save: DeviceCommand,
    /// A pattern that the reply to `save` must match, because a failed save has no single recognisable message.
    pub(super) saved: Option<Regexp>,
    /// The commands for the device's revert timer, if it has one.
    pub(super) timer: Option<TimerCommands>,
    /// The commands for the device's checkpoints, if it has them.
    pub(super) checkpoint: Option<CheckpointCommands>,
    /// Commands that ask for confirmation, with the answers. They apply to the commands that runbook generates itself.
    #[serde(default)]
    questions: Vec<ConfirmationRule>,
}

/// The commands that enter and leave enable mode, and the pattern for its password question.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EnableCommands {
    pub enter: String,
    pub leave: String,
    pub question: Regexp,
}

/// The commands that show a file and that make it the running configuration. The file's name is appended to each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplacementFile {
    pub show: String,
    pub replace: String,
}

/// The answer to the question that the device asks after a command that matches `line`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfirmationRule {
    line: Regexp,
    answer: PromptAnswer,
}

impl Platform {
    /// Finds a platform by its short or fully qualified name.
    pub fn named(name: &str) -> Result<&'static Self> {
        let short = name.rsplit('.').next().unwrap_or(name);
        let names = || PLATFORMS.iter().map(|(name, _)| name);
        PLATFORMS.iter().find(|(name, _)| *name == short).map(|(_, platform)| &**platform).ok_or_else(|| {
            Error::new(format!("runbook does not support the network platform `{name}`"))
                .suggest(short, names())
                .hint(format!("`ansible_network_os` can be `{}`", names().join("`, `")))
        })
    }

    fn load(name: &'static str, [command_line, grammar]: &[&str; 2]) -> Self {
        let grammar = serde_yaml::from_str(grammar).expect("a test loads each table");
        Self { name, grammar, ..serde_yaml::from_str(command_line).expect("a test loads each table") }
    }

    pub fn is_read_only(&self, command: &str) -> bool {
        self.reads.is_match(command.trim_start())
            && !self.redirects.as_ref().is_some_and(|pattern| pattern.is_match(command))
    }

    /// Whether the device can say what lines would change without taking them.
    pub fn has_session_diff(&self) -> bool {
        self.push.diff.is_some()
    }

    pub fn has_startup_config(&self) -> bool {
        self.startup.is_some()
    }

    pub(super) fn is_error(&self, line: &str) -> bool {
        self.errors.iter().any(|error| error.is_match(line))
            && !self.log_message.is_match(line)
            && !self.empty_results.is_match(line)
    }

    pub(super) fn rejects_configuration(&self, line: &str) -> bool {
        let is_harmless = || self.notices.is_match(line) || self.log_message.is_match(line);
        self.is_error(line) || (self.configuration_errors.iter().any(|error| error.is_match(line)) && !is_harmless())
    }

    /// Turns a line into a command, with answers to the questions that the device will ask about it.
    pub fn command(&self, line: String) -> DeviceCommand {
        let answers = self
            .questions
            .iter()
            .filter(|question| question.line.is_match(&line))
            .map(|question| question.answer.clone())
            .collect();
        DeviceCommand { answers, ..DeviceCommand::new(line) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_loads_and_tells_reads_from_writes() {
        for (name, platform) in &PLATFORMS {
            assert!(
                platform.is_read_only("sh version | include up") && !platform.is_read_only("write memory"),
                "{name}"
            );
        }
        for (name, line) in [
            ("cisco.ios.ios", "show version | redirect flash:v"),
            ("nxos", "show clock ; reload"),
            ("eos", "show run > flash:x"),
        ] {
            assert!(!Platform::named(name).unwrap().is_read_only(line), "{line}");
        }
    }

    #[test]
    fn distinguishes_rejections_from_notices() {
        for (name, reply, rejects) in [
            ("ios", "% Invalid input detected at '^' marker.", true),
            ("ios", "ERROR: Can not have both a user password and a user secret.", true),
            ("ios", "% 192.0.2.0 overlaps with Vlan1", true),
            ("ios", "% Duplicate sequence number", true),
            ("ios", "% Access VLAN does not exist. Creating vlan 20", false),
            ("ios", "%Warning: portfast may not be wise here", false),
            ("ios", "%IP-4-DUPADDR: Duplicate address 192.0.2.1 on Vlan1", false),
            ("ios", "Command Rejected : Et0/1 is already part of channel-group 41", true),
            ("ios", "BGP is already running; AS is 65001", true),
            ("ios", "VTP VLAN configuration not allowed when device is in CLIENT mode.", true),
            ("ios", "% Specify remote-as or peer-group commands first", true),
            ("ios", "% VRF red not configured", true),
            ("ios", "% Insertion failed - seq # exists", true),
            ("ios", "% Deletion of RD in progress", true),
            ("ios", "% Class-map VOICE is being used", true),
            ("ios", "% VLAN [10] already in use", true),
            ("ios", "% Configuring IP routing on a LAN subinterface is only allowed if that", true),
            ("ios", "%Vlan10 is linked to a VRF. Enable IPv6 on that VRF first.", true),
            ("ios", "%IP routing table red does not exist", true),
            ("ios", "Invalid policy name, OUT does not exist", true),
            ("ios", "192.0.2.1 / 255.255.255.255 is an invalid network.", true),
            ("ios", "% VRF blue does not exist.", true),
            ("ios", "% Create the peer-group first", true),
            ("ios", "% Interface Vlan5 IPv4 disabled and address(es) removed due to enabling VRF BLUE", false),
            ("ios", "% Generating 2048 bit RSA keys, keys will be non-exportable...", false),
            ("ios", "%Portfast has been configured on GigabitEthernet1 but will only", false),
            ("ios", "%No matching route to delete", false),
            ("eos", "! Interface Ethernet1 IP address 192.0.2.1 removed due to enabling VRF red", false),
            ("nxos", "Sufficient free entries are not available in TCAM bank", true),
            ("nxos", "Warning: Deleted all L3 config on interface Ethernet1/1", false),
            ("nxos", "command failed: port not compatible [speed]", true),
            ("nxos", "password strength check: Password should contain characters", true),
            ("nxos", "% Failure", true),
            ("nxos", "% Aborted", true),
            ("nxos", "WARNING: Configuration accepted because password strength check is disabled", false),
            ("frr", "BGP is already running; AS is 65001", true),
            ("frr", "BGP instance is already running; AS is 65001", true),
            ("frr", "Please remove all network commands first.", true),
            ("frr", "Please specify Router ID by A.B.C.D", true),
            ("frr", "Must remove previous area config before changing ospf area", true),
            ("frr", "Invalid bandwidth value", true),
            ("frr", "Malformed community-list value", true),
            ("frr", "% Configuration applied with notes:", false),
        ] {
            assert_eq!(Platform::named(name).unwrap().rejects_configuration(reply), rejects, "{name}: {reply}");
        }
    }

    #[test]
    fn knows_the_refusals_outside_configuration_mode() {
        for (name, reply, is_error) in [
            ("ios", "Configuration mode locked exclusively by user 'ops'", true),
            ("ios", "Configuration mode is locked by process '484' user 'NETCONF'", true),
            ("ios", "Config mode cannot be entered during Standby initialization", true),
            ("nxos", "Config mode cannot be entered during Standby initialization.", true),
            ("nxos", "Configuration locked. Ascii config in progress.", true),
            ("eos", "% Maximum number of pending sessions has been reached.", true),
            ("eos", "Maximum number of pending sessions: 5", false),
            ("eos", "% VLAN 5 not found in current VLAN database", false),
            ("nxos", "5 packets transmitted, 0 packets received, 100.00% packet loss", false),
            ("eos", "% Unable to run this command (configuration is locked by another session)", true),
            ("frr", "% Configuration is locked by other client", true),
            ("frr", "% Can't enter config; candidate datastore locked by another session", true),
            ("frr", "Can't open configuration file /etc/frr/bgpd.conf.XXXXXX.", true),
        ] {
            assert_eq!(Platform::named(name).unwrap().is_error(reply), is_error, "{name}: {reply}");
        }
    }

    #[test]
    fn every_reply_that_fails_in_ansible_is_an_error() {
        for row in include_str!("platforms/ansible_errors.txt").lines().filter(|row| !row.starts_with('#')) {
            let (names, reply) = row.split_once(' ').unwrap();
            for name in names.split(',') {
                assert!(Platform::named(name).unwrap().is_error(reply), "{name}: {reply}");
            }
        }
    }

    #[test]
    fn a_prompt_may_name_any_mode() {
        for (name, platform) in &PLATFORMS {
            for mode in ["(config-sg-tacacs+)", "(config-if-Et1,3-5)", "(config-acl-A(1)=*&)", "(config-pmap-my map)"] {
                let line = format!("sw1{mode}#description (a)#");
                assert_eq!(&platform.prompt.captures(&line).unwrap()["mode"], mode, "{name}");
            }
        }
    }

    #[test]
    fn a_save_on_ios_answers_both_questions_and_needs_its_ok() {
        let ios = Platform::named("ios").unwrap();
        assert!(ios.save.answer_all);
        for (index, line, asks) in [
            (0, "Destination filename [startup-config]? ", true),
            (0, "Overwrite the previous NVRAM configuration?[confirm]", true),
            (1, "Overwrite the previous NVRAM configuration?[confirm]", true),
            (1, "Warning: Attempting to overwrite an NVRAM configuration previously written", false),
        ] {
            assert_eq!(ios.save.answers[index].prompt_regex().unwrap().is_match(line).unwrap(), asks, "{line}");
        }
        for (reply, saved) in [
            ("Compressed configuration from 10194 bytes to 5372 bytes[OK]", true),
            ("startup-config file open failed (Device or resource busy)", false),
        ] {
            assert_eq!(ios.saved.as_ref().unwrap().is_match(reply), saved, "{reply}");
        }
    }

    #[test]
    fn forwarding_is_sent_to_an_frr_that_may_hide_its_absence() {
        use crate::device::config::{DeviceConfig, DiffOptions, Statement};

        for (version, sent) in [("8.4.4", 0), ("10.3.4", 0), ("10.4.0", 1), ("11.0", 1)] {
            let running =
                DeviceConfig::from_printed(Platform::named("frr").unwrap(), format!("frr version {version}\n"));
            let missing = running.missing_statements(&[Statement::new(0, "ip forwarding")], DiffOptions::default());
            assert_eq!(missing.len(), sent, "{version}");
        }
    }
}
