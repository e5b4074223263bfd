//! YAML 1.1 as PyYAML reads and writes it, with source locations.
//!
//! The location of a text value is that of its first character: inside the quotes, or on a block scalar's first line of
//! content.

pub mod emit;
mod kubectl;
mod load;
mod scalar;
mod syntax;

use std::sync::Arc;

pub use emit::to_block;
pub(super) use kubectl::resolve_untagged as resolve_as_go;
pub use scalar::resolve_plain;
pub(super) use syntax::MAX_DEPTH;

use super::{Location, Result, SourceText, Value};

/// Loads a project's YAML or JSON file, which must hold one document. Its text is trusted, so it can be rendered as a
/// template. An empty file gives null. `warn` is told of each key that a YAML mapping has twice.
pub fn load_project(source: &Arc<SourceText>, warn: &dyn Fn(String, &Location)) -> Result<Value> {
    load::YamlLoader::for_project(source, warn).load_single()
}

/// Loads one document of data, such as a command's output. Nothing in it is ever rendered as a template.
pub fn load_data(source: &Arc<SourceText>) -> Result<Value> {
    load::YamlLoader::for_data(source).load_single()
}

/// Like [`load_data`], for text with any number of documents, such as a manifest. An empty document gives null.
pub fn load_documents(source: &Arc<SourceText>) -> Result<Vec<Value>> {
    load::YamlLoader::for_data(source).load_all()
}

/// Like [`load_documents`], by the rules of kubectl, Helm and Kustomize in place of PyYAML's.
pub fn load_as_kubectl(source: &Arc<SourceText>) -> Result<Vec<Value>> {
    load::YamlLoader::for_kubectl(source).load_all()
}
