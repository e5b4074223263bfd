//! Turns events, errors and journals into text for the terminal and for report files.

mod console;
mod default_callback;
mod diagnostic;
mod diff;
pub mod files;
mod footer;
pub mod history;
mod live;
mod minimal_callback;
pub mod module_docs;
pub mod plan;
pub(crate) mod reference;
mod secret_data;
mod status;
pub mod variables;

pub use console::Console;
pub use default_callback::{DefaultReporter, ResultFilter};
pub use live::LiveView;
pub use minimal_callback::{MinimalLayout, MinimalReporter};
pub use status::StatusReport;
