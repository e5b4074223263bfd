//! Picking values out of what a device printed as JSON.

use super::Printed;
use crate::value::{Map, Value};

impl Printed {
    /// Null if it printed none.
    pub(super) fn json(&self, command: &str) -> Value {
        serde_json::from_str(self.of(command)).unwrap_or_default()
    }
}

/// Those of the fields that are there, each under its second name.
pub fn renamed(data: &Value, names: &[(&str, &str)]) -> Map {
    names.iter().filter_map(|(field, name)| Some((*name, data.get(field)?))).collect()
}

/// The facts of the memory, from the fields that hold its kilobytes.
pub fn memory(data: &Value, total: &str, free: &str) -> Map {
    let kilobytes = renamed(data, &[(total, "memtotal_mb"), (free, "memfree_mb")]);
    kilobytes.into_iter().filter_map(|(name, size)| Some((name, size.to_number()? / 1024.0))).collect()
}
