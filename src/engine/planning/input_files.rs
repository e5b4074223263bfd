//! The files among a task's inputs: its sources, its templates, and the templates that those include.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use sha2::Sha256;

use super::inputs::{InputCollector, evaluate};
use crate::contract::{FileUse, ModuleEntry};
use crate::controller::files_under;
use crate::modules::KnownOptions;
use crate::template::TemplateFileOptions;
use crate::value::{ErrorKind, Value};

/// The options that name project files in modules which do not declare them as such.
const FILE_OPTIONS: &[&str] = &["src", "template", "chart_ref", "chart", "values_files", "local_path"];

const MAX_DIRECTORY_DEPTH: usize = 32;

const ALL_FILES: &str = "the tasks and templates of the role or the playbook";

/// The digests of the files that a run has read for its plan. Many hosts usually share each file.
#[derive(Default)]
pub(in crate::engine) struct FileDigests {
    files: Mutex<HashMap<(PathBuf, u64, i64, i64), String>>,
    pub(super) inventory: OnceLock<Json>,
}

impl InputCollector<'_> {
    pub(super) fn add_option_files(&mut self, entry: &ModuleEntry, options: &KnownOptions) {
        if options.values.get("remote_src").and_then(Value::to_boolean) == Some(true) {
            return;
        }
        let file_use = |name: &str| {
            let declared = entry.spec.param(name).and_then(|param| param.file);
            let is_file = match entry.spec.short_name() {
                "file" | "slurp" | "fetch" | "net_get" => false,
                "script" => name == "cmd",
                "k8s_app" if name == "path" || name == "sources" => true,
                _ => FILE_OPTIONS.contains(&name),
            };
            declared.or(is_file.then_some(FileUse::Read("files")))
        };
        let delimiters = TemplateFileOptions::from_delimiters(&|name| options.values.get(name).map(Value::to_string));
        // Looking for variables in an image would read it into memory.
        let is_verbatim = entry.spec.short_name() == "net_put"
            && options.unknown.iter().all(|name| name != "mode")
            && options.values.get("mode").and_then(Value::as_str) != Some("text");
        let delimiters = (!is_verbatim).then_some(&delimiters);
        for (option, value) in &options.values {
            let Some(file_use) = file_use(&option.to_string()) else { continue };
            let entries = value.as_items().iter().flat_map(|item| match item.as_map() {
                Some(fields) => ["path", "chart", "values_files"]
                    .iter()
                    .filter_map(|name| fields.get(*name))
                    .flat_map(Value::as_items)
                    .collect(),
                None => vec![item],
            });
            for name in entries.filter_map(Value::as_str) {
                let name = if entry.spec.short_name() == "script" {
                    name.split_whitespace().next().unwrap_or(name)
                } else {
                    name
                };
                self.add_named_file(name.trim(), file_use, delimiters);
            }
        }
        let names_unknown_file =
            options.has_unknown_names || options.unknown.iter().any(|name| file_use(name).is_some());
        if names_unknown_file || !self.is_planning() {
            self.add_all_files();
            self.add_all_variables();
        }
    }

    /// `options` is `None` if the file cannot be a template.
    fn add_named_file(&mut self, name: &str, file_use: FileUse, options: Option<&TemplateFileOptions>) {
        let directory = if let FileUse::Read(directory) = file_use { directory } else { "templates" };
        let found = self.scope.find_file(directory, name).or_else(|error| match error.kind {
            ErrorKind::UnknownInPlan => Err(error),
            _ => self.scope.find_file("templates", name),
        });
        let binder = self.variables.run.run_context.gate.binder().filter(|_| self.is_planning());
        // A command may create the file during the run. If it is there before the run, the project has been edited.
        if let Some(binder) =
            binder.filter(|_| !found.as_ref().is_err_and(|error| error.kind == ErrorKind::UnknownInPlan))
        {
            binder.record_precondition(
                &format!("{name} in {:?}", self.scope.absolute_search_path().to_string()),
                &found.is_ok().into(),
            );
        }
        let Ok(path) = found else { return };
        let files = if path.is_dir() { files_under(&path, MAX_DIRECTORY_DEPTH) } else { vec![path.clone()] };
        self.add(format!("the file `{name}`"), |collector| Some(collector.digest_files(&path, &files)));
        let Some(options) = options else { return };
        for file in files
            .iter()
            .filter(|file| directory != "files" || file.extension().is_some_and(|extension| extension == "j2"))
        {
            self.follow_template_file(file, options);
        }
    }

    fn follow_template_file(&mut self, path: &Path, options: &TemplateFileOptions) {
        if self.visited.insert(path.display().to_string()) {
            self.add_references(self.scope.file_references(path, options), Some((path, options)));
        }
    }

    pub(super) fn add_included_templates(&mut self, source: &str, file: Option<(&Path, &TemplateFileOptions)>) {
        let Some((Ok(Some(names)), _)) = self.if_certain(|scope| evaluate(scope, source)) else {
            self.add_all_files();
            return self.add_all_variables();
        };
        let (including, options) = file.unzip();
        for name in names.as_items().iter().map(Value::to_string) {
            let found = self.scope.find_file("templates", &name).ok();
            let Some(path) = found.or_else(|| self.scope.find_included_template(&name, including)) else { continue };
            self.add(format!("the template `{name}`"), |collector| {
                Some(collector.digest_files(&path, std::slice::from_ref(&path)))
            });
            self.follow_template_file(&path, &options.cloned().unwrap_or_default());
        }
    }

    /// Binds the files among which the task will find its own, because the plan cannot tell which that is.
    pub(super) fn add_all_files(&mut self) {
        self.add(ALL_FILES.into(), |collector| {
            let inherited = &collector.host_task.task.inherited;
            let root = collector
                .scope
                .controller()
                .absolute(inherited.role().map_or(&inherited.play.directory, |role| &role.path));
            let is_source = |file: &PathBuf| {
                let mut directories = file.strip_prefix(&root).unwrap_or(file).iter();
                file.extension().is_some_and(|extension| ["yml", "yaml", "j2"].iter().any(|known| extension == *known))
                    || directories.any(|directory| directory == "files" || directory == "templates")
            };
            let files: Vec<_> = files_under(&root, MAX_DIRECTORY_DEPTH).into_iter().filter(is_source).collect();
            Some(collector.digest_files(&root, &files))
        });
    }

    /// The name under `root`, the executable bit and the SHA-256 of each file.
    fn digest_files(&self, root: &Path, files: &[PathBuf]) -> Json {
        let cache = &self.variables.run.file_digests.files;
        let describe = |file: &PathBuf| {
            let metadata = file.metadata().ok()?;
            let key = (file.clone(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
            let cached = cache.lock().get(&key).cloned();
            let digest =
                cached.or_else(|| crate::controller::file_checksum::<Sha256>(std::fs::File::open(file).ok()?).ok())?;
            cache.lock().insert(key, digest.clone());
            Some(json!([
                file.strip_prefix(root).unwrap_or(file).to_string_lossy(),
                metadata.mode() & 0o100 != 0,
                digest
            ]))
        };
        files.iter().map(describe).collect()
    }
}
