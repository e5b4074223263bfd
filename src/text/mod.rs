//! Text formats that follow Python or another tool: regular expressions, argument splitting, password hashes, TextFSM
//! and version ranges.

pub mod crypt;
pub mod pattern;
pub mod textfsm;
mod versions;
pub mod words;

pub use versions::{is_in_range, parse_version_range};
