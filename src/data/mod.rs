//! Values, the files that they come from, and the errors that point back to those files.

mod compare;
pub mod config;
mod controller;
mod convert;
pub mod crypt;
mod error;
mod files;
pub mod json;
mod map;
mod name;
pub mod pattern;
mod place;
mod python;
mod secrets;
mod text;
pub mod textfsm;
mod timestamp;
mod unwritten;
mod value;
pub mod vault;
mod versions;
pub mod words;
pub mod yaml;

pub use config::Config;
pub use controller::{Controller, Warning};
pub use error::{Error, ErrorKind, Result, closest};
pub(crate) use files::replace_file;
pub use files::{all_files_under, files_under};
pub use map::Map;
pub use name::variable_name;
pub use place::{Place, Source};
pub use secrets::Secrets;
pub use text::Text;
pub use timestamp::Timestamp;
pub use value::Value;
pub use versions::{is_in_range, version_range};
