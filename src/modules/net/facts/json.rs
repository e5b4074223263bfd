//! Extracts facts from a device's JSON output.

use super::CommandOutputs;
use crate::value::{Map, Value};

impl CommandOutputs {
    /// The command's output as data, or null if the output is not JSON.
    pub(super) fn json(&self, command: &str) -> Value {
        serde_json::from_str(self.text(command)).unwrap_or_default()
    }
}

/// Copies fields out of `data`. Each pair is the field's name in `data` and its new name. Missing fields are skipped.
pub(super) fn rename_fields(data: &Value, names: &[(&str, &str)]) -> Map {
    names.iter().filter_map(|(field, name)| Some((*name, data.get(field)?))).collect()
}

/// The memory facts in megabytes. `total` and `free` name the fields of `data` that hold kilobytes.
pub(super) fn memory_facts(data: &Value, total: &str, free: &str) -> Map {
    let kilobytes = rename_fields(data, &[(total, "memtotal_mb"), (free, "memfree_mb")]);
    kilobytes.into_iter().filter_map(|(name, size)| Some((name, size.to_number()? / 1024.0))).collect()
}
