//! The modules of `cisco.ios`.

use super::{Vendor, vendor_command, vendor_config};
use crate::contract::Spec;

pub(super) const GROUPS: &[&str] = &["cisco.ios.ios"];

pub(super) struct Ios;

impl Vendor for Ios {
    const COMMAND: &'static Spec = &Spec {
        names: &["cisco.ios.ios_command"],
        summary: "Runs commands on an IOS device, and can repeat them until their output meets conditions.",
        groups: GROUPS,
        ..vendor_command::BASE
    };

    const CONFIG: &'static Spec = &Spec {
        names: &["cisco.ios.ios_config"],
        summary: "Sends an IOS device the lines of configuration that it lacks.",
        groups: GROUPS,
        ..vendor_config::BASE
    };
}
