//! The modules of `arista.eos`.

use super::{Vendor, backup, push, vendor_command, vendor_config};
use crate::contract::{Param, ParamKind, Rule, Spec};

pub(super) const GROUPS: &[&str] = &["arista.eos.eos"];

pub(super) struct Eos;

impl Vendor for Eos {
    const COMMAND: &'static Spec = &Spec {
        names: &["arista.eos.eos_command"],
        summary: "Runs commands on an EOS device, and can repeat them until their output meets conditions.",
        params: &[
            vendor_command::PARAMS,
            &[Param::new("retries", ParamKind::Int, "How often to run the commands in all before failing.")
                .default("10")],
        ],
        groups: GROUPS,
        ..vendor_command::BASE
    };

    const CONFIG: &'static Spec = &Spec {
        names: &["arista.eos.eos_config"],
        summary: "Sends an EOS device the lines of configuration that it lacks, in one session.",
        params: &[
            vendor_config::PARAMS,
            backup::PARAMS,
            &[
                Param::new("replace", push::REPLACE_CONFIG_CHOICES, push::REPLACE_CONFIG_HELP).default("line"),
                Param::new(
                    "diff_against",
                    ParamKind::Choice(&["session", "running", "startup", "intended", "validate_config"]),
                    "As in `ios_config`. `session` uses the device's diff; `validate_config` tries `intended_config`.",
                )
                .default("session"),
            ],
        ],
        rules: &[
            Rule::AtMostOne(&["lines", "src"]),
            Rule::AtMostOne(&["parents", "src"]),
            Rule::RequiredIf("replace", "config", &["src"]),
            Rule::RequiredIf("diff_against", "intended", &["intended_config"]),
            Rule::RequiredIf("diff_against", "validate_config", &["intended_config"]),
        ],
        groups: GROUPS,
        ..vendor_config::BASE
    };

    const SUPPORTS_JSON: bool = true;
    const RETRIES_INCLUDE_FIRST_TRY: bool = true;
}
