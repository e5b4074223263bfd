//! A folder of YAML, JSON, Jsonnet and Jinja files.

use std::path::Path;

use glob::Pattern;

use super::Job;
use crate::controller::try_files_under;
use crate::modules::k8s::manifests::{Document, documents_in};
use crate::template::TemplateFileOptions;
use crate::value::{Error, Result, SourceText, Value};

impl Job<'_> {
    pub(super) fn directory(&self, path: &Path) -> Result<Vec<Document>> {
        let patterns = |option| {
            let fault =
                |text: &String| Error::new(format!("`{text}` is not a pattern")).at(self.options.location(option));
            self.options
                .texts(option)
                .iter()
                .map(|it| Pattern::new(it).map_err(|_| fault(it)))
                .collect::<Result<Vec<_>>>()
        };
        let (included, excluded) = (patterns("include")?, patterns("exclude")?);
        let depth = if self.options.get("recurse").is_none_or(Value::is_truthy) { usize::MAX } else { 1 };
        let mut files = if path.is_dir() { try_files_under(path, depth)? } else { vec![path.into()] };
        files.retain(|file| {
            let matches = |pattern: &Pattern| pattern.matches_path(file.strip_prefix(path).unwrap_or(file));
            (included.is_empty() || included.iter().any(matches)) && !excluded.iter().any(matches)
        });
        let mut documents = Vec::new();
        for file in files {
            let ending = |file: &Path| file.extension().map(|it| it.to_string_lossy().to_lowercase());
            let rendered = |text: String| SourceText::new(format!("{} (rendered)", file.display()), text);
            let source = match (ending(&file).as_deref(), ending(&file.with_extension("")).as_deref()) {
                (Some("yaml" | "yml" | "json"), _) => self.context.controller().read_source(&file)?,
                (Some("jsonnet"), _) => rendered(self.jsonnet(&file, path)?),
                // One such as `index.html.j2` is there for the manifests to include.
                (Some("j2"), None | Some("yaml" | "yml" | "json")) => {
                    rendered(self.context.scope.render_file(&file, &TemplateFileOptions::default())?.to_string())
                }
                _ => continue,
            };
            documents.extend(documents_in(&source)?);
        }
        Ok(documents)
    }
}
