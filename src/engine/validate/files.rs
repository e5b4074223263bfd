//! Checks that the files which tasks name exist, and checks the template files among them.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::{ProblemLevel, Validator};
use crate::contract::{FileUse, Spec};
use crate::playbook::Task;
use crate::template::{Scope, TemplateFileOptions};
use crate::value::{Error, Location, Map, Text, Value};

/// A file that a task names but that does not exist at validation time.
pub(super) struct MissingFile {
    error: Error,
    name: String,
    task: Arc<Task>,
}

impl Validator<'_> {
    pub(super) fn check_file_options(&mut self, task: &Arc<Task>, spec: &Spec, written: &Map, scope: &Scope) {
        if written.get("remote_src").is_some_and(|remote| remote.to_boolean() != Some(false)) {
            return;
        }
        for (name, value) in written {
            let Some(file_use) = name.as_str().and_then(|name| spec.param(name)?.file) else { continue };
            for entry in value.as_items() {
                // A template may be given as a mapping that holds its path and its delimiters.
                let (name, options) = entry.as_map().map_or((Some(entry), written), |entry| (entry.get("path"), entry));
                if let Some(name) = name.and_then(Value::as_text) {
                    self.check_file(name, file_use, options, task, scope);
                }
            }
        }
    }

    pub(super) fn check_lookup_files(&mut self, text: &Text, task: &Arc<Task>, scope: &Scope) {
        static LOOKUP: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"\b(?:lookup|query|q)\(\s*['"](?:ansible\.builtin\.)?(template|file)['"]\s*,\s*['"]([^'"]+)['"]\s*\)"#;
            Regex::new(pattern).expect("a valid pattern")
        });
        for found in LOOKUP.captures_iter(text) {
            let file_use = if &found[1] == "file" { FileUse::Read("files") } else { FileUse::Template };
            self.check_file(&text.derive(&found[2]), file_use, &Map::new(), task, scope);
        }
    }

    fn check_file(&mut self, name: &Text, file_use: FileUse, options: &Map, task: &Arc<Task>, scope: &Scope) {
        if name.is_template() || name.contains("://") {
            return;
        }
        let directory = if let FileUse::Read(directory) = file_use { directory } else { "templates" };
        match scope.find_file(directory, name.trim()) {
            Err(error) => self.add_missing_file(error.at(name.location()), name, task),
            Ok(path) if file_use == FileUse::Template => self.check_template_file(&path, options, task, scope),
            Ok(_) => {}
        }
    }

    fn check_template_file(&mut self, path: &Path, given: &Map, task: &Arc<Task>, scope: &Scope) {
        static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\{%[-+]?\s*(?:include|import|from|extends)\s+['"]([^'"]+)['"]"#).expect("a valid pattern")
        });
        let mut delimiters =
            given.iter().filter(|(name, _)| name.as_str().is_some_and(|name| name.ends_with("_string")));
        if delimiters.any(|(_, value)| value.needs_rendering()) || !self.checked_templates.insert(path.to_owned()) {
            return;
        }
        let findings = self
            .run
            .templar
            .check_file(path, &TemplateFileOptions::from_delimiters(&|name| given.get(name).map(Value::to_string)));
        let findings = findings.into_iter().map(|finding| crate::template::TemplateProblem {
            error: finding.error.with_related_location("named by this task", task.location()),
            ..finding
        });
        self.report_findings(findings.collect(), &task.inherited, ProblemLevel::Error);
        let Ok(source) = self.run.controller.read_source(path) else { return };
        for (index, line) in source.text.lines().enumerate() {
            for name in INCLUDE.captures_iter(line).filter_map(|found| found.get(1)) {
                let beside = Some(path.with_file_name(name.as_str())).filter(|path| path.is_file());
                match beside.map_or_else(|| scope.find_file("templates", name.as_str()), Ok) {
                    Ok(included) => self.check_template_file(&included, given, task, scope),
                    // This is only a warning, because the include may be in a branch that is never taken. An include
                    // with `ignore missing` is not reported at all.
                    Err(error) if !line.contains("ignore missing") => {
                        self.warn(&error.at(&Location::new(&source, index + 1, name.start() + 1)));
                    }
                    Err(_) => {}
                }
            }
        }
    }

    pub(super) fn add_missing_file(&mut self, error: Error, name: &str, task: &Arc<Task>) {
        self.missing_files.push(MissingFile { error, name: name.to_owned(), task: task.clone() });
    }

    /// Reports each missing file as an error. It is only a warning if the file lies outside the project, if another
    /// task may create it, or if its task has `when` or `ignore_errors`.
    pub(super) fn report_missing_files(&mut self) {
        let address = |task: &Task| Arc::as_ptr(&task.fields).addr();
        let all = std::mem::take(&mut self.missing_files);
        for MissingFile { error, name, task } in &all {
            let file_name = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
            let also_needs_file = |other| all.iter().any(|file| file.name == *name && address(&file.task) == other);
            let may_be_created = self
                .task_arguments
                .iter()
                .any(|(other, arguments)| arguments.contains(&*file_name) && !also_needs_file(*other));
            let is_guarded = task.fields.contains_key("when") || task.inherited.raw_keyword("ignore_errors").is_some();
            if name.starts_with(['/', '~']) || may_be_created || is_guarded {
                self.warn(error);
            } else {
                self.errors.push(error.clone());
            }
        }
    }
}
