//! Text formats that follow Python or another tool: regular expressions, argument splitting, password hashes, TextFSM,
//! version ranges and the names of plugins.

pub(crate) mod crypt;
pub(crate) mod names;
pub mod pattern;
pub(crate) mod textfsm;
mod versions;
pub mod words;

pub(crate) use versions::{VersionRanges, is_in_range, parse_loose_version, parse_version_range, parse_whole_version};
