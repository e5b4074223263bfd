//! YAML 1.1 as PyYAML reads and writes it, with positions.
//!
//! A text's place is that of its first character: inside the quotes, or on a block scalar's first line of content.

pub mod emit;
mod load;
mod scalar;
mod syntax;

use std::sync::Arc;

pub use emit::to_block;
pub use scalar::resolve_plain;

use super::{Place, Result, Source, Value};

/// The one document of a project's YAML or JSON file. Its text may be templated. An empty file gives null.
pub fn load_project(source: &Arc<Source>, warn: &dyn Fn(String, &Place)) -> Result<Value> {
    load::Loader::for_project(source, warn).single()
}

/// The one document of text that is data, such as a command's output. Nothing in it is ever templated.
pub fn load_data(source: &Arc<Source>) -> Result<Value> {
    load::Loader::for_data(source).single()
}

/// Every document of text that is data, such as a manifest. An empty document gives null.
pub fn load_documents(source: &Arc<Source>) -> Result<Vec<Value>> {
    load::Loader::for_data(source).all()
}
