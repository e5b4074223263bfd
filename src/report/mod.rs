//! Events and errors become text.

mod console;
mod diagnostic;
mod diff;
pub mod files;
mod footer;
pub mod history;
mod live;
pub mod manual;
mod minimal;
mod plain;
pub mod plan;
pub(crate) mod reference;
mod secret_data;
mod status;
pub mod variables;

pub use console::Console;
pub use live::Live;
pub use minimal::{Layout, Minimal};
pub use plain::{Detail, Plain};
pub use status::Roll;
