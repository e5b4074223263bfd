//! Plain directories as sources: YAML, JSON, Jsonnet and Jinja files.

use std::path::Path;

use glob::Pattern;

use super::SourceRenderer;
use crate::controller::try_files_under;
use crate::modules::k8s::decryption::add_file_secrets;
use crate::modules::k8s::manifests::{Document, parse_documents};
use crate::template::TemplateFileOptions;
use crate::value::{Error, Result, SourceText, Value};

/// Argo CD's mark, anywhere in a file, for one that only looks like a manifest.
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

impl SourceRenderer<'_> {
    pub(super) fn render_directory(&self, path: &Path) -> Result<Vec<Document>> {
        let patterns = |option| {
            let invalid =
                |text: &String| Error::new(format!("`{text}` is not a pattern")).at(self.options.location(option));
            self.options
                .texts(option)
                .iter()
                .map(|text| Pattern::new(text).map_err(|_| invalid(text)))
                .collect::<Result<Vec<_>>>()
        };
        let included = patterns("include")?;
        let excluded = patterns("exclude")?;
        let depth = if self.options.get("recurse").is_none_or(Value::is_truthy) { usize::MAX } else { 1 };
        let mut files = if path.is_dir() { try_files_under(path, depth)? } else { vec![path.into()] };
        files.retain(|file| {
            let matches = |pattern: &Pattern| pattern.matches_path(file.strip_prefix(path).unwrap_or(file));
            (included.is_empty() || included.iter().any(matches)) && !excluded.iter().any(matches)
        });
        let mut documents = Vec::new();
        for file in files {
            let extension_of =
                |file: &Path| file.extension().map(|extension| extension.to_string_lossy().to_lowercase());
            let rendered = |text: String| SourceText::new(format!("{} (rendered)", file.display()), text);
            let render_jinja = || self.context.scope.render_file(&file, &TemplateFileOptions::default());
            let source = match (extension_of(&file).as_deref(), extension_of(&file.with_extension("")).as_deref()) {
                (Some("yaml" | "yml" | "json"), _) => self.context.controller().read_source(&file)?,
                (Some("jsonnet"), _) if self.context.controller().read_source(&file)?.text.contains(SKIP_MARK) => {
                    continue;
                }
                (Some("jsonnet"), _) => rendered(self.evaluate_jsonnet(&file, path)?),
                // Any other template, such as `index.html.j2`, is only there for the manifests to include.
                (Some("j2"), None | Some("yaml" | "yml" | "json")) => rendered(render_jinja()?),
                // A file that the task itself names is read whatever its extension is.
                (Some("j2"), _) if file == path => rendered(render_jinja()?),
                _ if file == path => self.context.controller().read_source(&file)?,
                _ => continue,
            };
            if source.text.contains(SKIP_MARK) {
                continue;
            }
            let found = parse_documents(&self.decryptor.prepare_manifests(source.clone())?)?;
            if source.is_confidential && !found.is_empty() {
                add_file_secrets(source.text.as_bytes(), self.context.secrets());
            }
            documents.extend(found);
        }
        self.decryptor.decrypt_documents(documents)
    }
}
