//! The modules of `cisco.nxos`.

use super::vendor_command::{self, RETRIES};
use super::{Vendor, backup, push, vendor_config};
use crate::contract::{Param, ParamKind, Rule, Spec};

pub(super) const GROUPS: &[&str] = &["cisco.nxos.nxos"];

pub(super) struct Nxos;

impl Vendor for Nxos {
    const COMMAND: &'static Spec = &Spec {
        names: &["cisco.nxos.nxos_command"],
        summary: "Runs commands on an NX-OS device, and can repeat them until their output meets conditions.",
        params: &[vendor_command::PARAMS, &[RETRIES.default("9")]],
        groups: GROUPS,
        ..vendor_command::BASE
    };

    const CONFIG: &'static Spec = &Spec {
        names: &["cisco.nxos.nxos_config"],
        summary: "Sends an NX-OS device the lines of configuration that it lacks.",
        params: &[
            vendor_config::PARAMS,
            backup::PARAMS,
            &[
                Param::new("replace", push::REPLACE_CONFIG_CHOICES, push::REPLACE_CONFIG_HELP).default("line"),
                Param::new(
                    "replace_src",
                    ParamKind::Text,
                    "For `replace: config`, a file on the device: `bootflash:NAME`.",
                ),
                vendor_config::DIFF_AGAINST,
            ],
        ],
        rules: &[
            Rule::AtMostOne(&["lines", "src", "replace_src"]),
            Rule::AtMostOne(&["parents", "src"]),
            Rule::RequiredIf("replace", "config", &["replace_src"]),
            Rule::RequiredIf("diff_against", "intended", &["intended_config"]),
        ],
        groups: GROUPS,
        ..vendor_config::BASE
    };

    const SUPPORTS_JSON: bool = true;
}
