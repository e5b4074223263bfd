//! Loads playbooks and their plays.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keywords::{self, PlaybookElement};
use super::loader::{expect_list, expect_mapping, parse_vars};
use super::locate::{entry_names, find_yaml_file};
use super::{InheritedContext, PlayHeader, PlayStep, PlaybookLoader, Role, Task, tasks_in};
use crate::controller::config;
use crate::map;
use crate::text::names::strip_builtin_prefix;
use crate::text::words;
use crate::value::{Error, ErrorKind, Map, Result, Value};

pub(crate) struct Playbook {
    /// The path that the user gave for the playbook, or its file if the user gave its name in a collection.
    pub name: String,
    /// The playbook's own plays and those of the playbooks that it imports.
    pub plays: Vec<Arc<Play>>,
}

pub(crate) struct Play {
    /// The play as it was written. Keywords that tasks do not inherit are read from here.
    pub fields: Arc<Map>,
    pub inherited: Arc<InheritedContext>,
    /// The task that gathers facts. It runs only if the play or the configuration asks for facts.
    pub gather_facts_task: Arc<Task>,
    /// The three sections of a play: `pre_tasks`, `roles` with `tasks`, and `post_tasks`. Handlers run after each.
    pub sections: [Vec<PlayStep>; 3],
    /// The handlers in the order in which they run, grouped by the list that defined them.
    pub handlers: Vec<Vec<Arc<Task>>>,
    /// The roles whose variables all of the play's tasks see.
    pub public_roles: Vec<Arc<Role>>,
}

impl Play {
    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.sections.iter().flat_map(|steps| tasks_in(steps))
    }

    /// The tasks that `--list-tasks` shows. As in Ansible, those under `rescue` and `always` are left out.
    pub(crate) fn listed_tasks(&self) -> Vec<&Arc<Task>> {
        self.sections.iter().flat_map(|steps| tasks_in_bodies(steps)).collect()
    }
}

fn tasks_in_bodies(steps: &[PlayStep]) -> Vec<&Arc<Task>> {
    let nested = steps.iter().flat_map(|step| match step {
        PlayStep::Task(task) => vec![task],
        PlayStep::Block(block) => tasks_in_bodies(&block.body),
        PlayStep::Role(_, steps) => tasks_in_bodies(steps),
    });
    nested.collect()
}

/// Where a playbook is, and a header that has what it shares with the playbook that the user named.
#[derive(Clone, Copy)]
struct PlaybookPlace<'a> {
    directory: &'a Path,
    top: &'a PlayHeader,
}

/// The context around the plays of a playbook that the user named.
fn top_context(directory: &Path) -> InheritedContext {
    let (directory, top_directory) = (directory.to_owned(), directory.to_owned());
    InheritedContext::for_play(PlayHeader { directory, top_directory, ..PlayHeader::default() })
}

impl PlaybookLoader<'_> {
    /// Loads a playbook, given as a path or as `namespace.collection.name`.
    pub(crate) fn load_playbook(&mut self, name: &str) -> Playbook {
        let here = top_context(&self.controller.working_directory);
        let file = self.find_playbook(name, &here);
        let in_collection = file.as_ref().ok().filter(|file| **file != self.controller.absolute(name));
        let name = in_collection.map_or_else(|| name.to_owned(), |file| file.display().to_string());
        let plays = file.and_then(|file| {
            let top = top_context(file.parent().unwrap_or(&here.play.directory));
            self.load_plays(&file, &[], &top)
        });
        Playbook { name, plays: self.ok_or_record(plays).unwrap_or_default() }
    }

    fn find_playbook(&self, name: &str, from: &InheritedContext) -> Result<PathBuf> {
        let path =
            self.controller.absolute(if name.starts_with('~') { name.into() } else { from.play.directory.join(name) });
        if path.exists() {
            return Ok(path);
        }
        let in_collection = |(_, directory, inner): (String, PathBuf, &str)| {
            let (stem, extension) = match inner.rsplit_once('.') {
                Some((stem, "yml" | "yaml")) => inner.split_at(stem.len()),
                _ => (inner, ""),
            };
            find_yaml_file(&directory.join("playbooks"), &(stem.replace('.', "/") + extension))
        };
        let collections = self.catalog(from).resolve_in_collections(name, std::iter::empty());
        collections.into_iter().find_map(in_collection).ok_or_else(|| {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            let neighbours = entry_names(path.parent().unwrap_or(&path));
            Error::new(format!("there is no playbook `{name}`")).suggest(&file_name, neighbours)
        })
    }

    /// Loads the plays of one file. `imports` are the `import_playbook` entries that led to the file, outermost first.
    fn load_plays(&mut self, file: &Path, imports: &[Arc<Map>], from: &InheritedContext) -> Result<Vec<Arc<Play>>> {
        if !self.may_descend(imports.len(), file)? {
            return Ok(Vec::new());
        }
        let loaded = self.controller.load(file)?;
        let entries = expect_list(&loaded, "a playbook")?;
        if entries.is_empty() {
            return Err(Error::syntax(format!("the playbook `{}` has no plays", file.display())));
        }
        let directory = file.parent().unwrap_or(&from.play.directory);
        self.controller.add_project_directory(directory);
        let place = PlaybookPlace { directory, top: &from.play };
        let mut plays = Vec::new();
        for entry in entries {
            self.task_count += 1;
            let loaded = expect_mapping(entry, "a play").and_then(|fields| match import_key(fields) {
                Some(key) => self.load_import_playbook(fields, key, place, imports),
                None => Ok(vec![Arc::new(self.load_play_in(fields, place, imports)?)]),
            });
            plays.extend(self.ok_or_record(loaded.map_err(|error| error.at(entry.location()))).unwrap_or_default());
        }
        Ok(plays)
    }

    fn load_import_playbook(
        &mut self,
        fields: &Arc<Map>,
        key: &Value,
        place: PlaybookPlace,
        imports: &[Arc<Map>],
    ) -> Result<Vec<Arc<Play>>> {
        let mut entry = Map::clone(fields);
        let written = entry.shift_remove(key).unwrap_or_default();
        let known = PlaybookElement::Role.keywords().filter(|keyword| *keyword != "role");
        self.errors.extend(keywords::unknown_keyword_errors(&entry, "`import_playbook`", known));
        if strip_builtin_prefix(&key.to_string()) == "include" {
            self.controller.warn("Ansible has removed `include`: write `import_playbook`", key.location());
        }
        let written =
            written.as_text().ok_or_else(|| Error::syntax(format!("`{key}` needs the name of a playbook")))?;
        let (parameters, name) = words::split_arguments(written, &|_| true)?;
        if !parameters.is_empty() {
            let mut vars = parse_vars(&entry)?.map(Arc::unwrap_or_clone).unwrap_or_default();
            vars.overlay(&parameters);
            entry.insert("vars", vars);
        }
        let imports = [imports, &[Arc::new(entry)]].concat();
        let here = self.play_context(&Map::new(), place, &imports)?;
        let name = self.render(&name.into(), &here).map_err(|error| error.with_kind(ErrorKind::Syntax))?;
        let file = self.find_playbook(name.to_string().trim(), &here).map_err(|error| error.at(written.location()))?;
        self.load_plays(&file, &imports, &here)
    }

    fn play_context(&mut self, fields: &Map, place: PlaybookPlace, imports: &[Arc<Map>]) -> Result<InheritedContext> {
        let mut vars = Vec::from_iter(parse_vars(fields)?);
        for import in imports.iter().rev() {
            vars.extend(parse_vars(import)?);
        }
        let vars_files = fields.get("vars_files").map(|files| files.as_items().to_vec()).unwrap_or_default();
        let header = || PlayHeader {
            directory: place.directory.to_owned(),
            top_directory: place.top.top_directory.clone(),
            catalog_cache: place.top.catalog_cache.clone(),
            ..PlayHeader::default()
        };
        let collection = self.catalog(&InheritedContext::for_play(header())).collection_around(place.directory);
        let mut inherited = InheritedContext::for_play(PlayHeader { collection, vars, vars_files, ..header() });
        if let Some(user) = fields.get("user") {
            inherited.add_keywords(&map! { "remote_user" => user });
        }
        for level in imports.iter().map(Arc::as_ref).chain([fields]) {
            inherited = self.inherit(&inherited, level)?;
        }
        // `inherit` added these as block variables. They are play variables, which have a lower precedence and are
        // already in the `PlayHeader`.
        inherited.vars.clear();
        Ok(inherited)
    }

    /// Loads a play that is in no file, as if its playbook were in `directory`.
    pub(crate) fn load_play(&mut self, fields: &Arc<Map>, directory: &Path) -> Result<Play> {
        self.controller.add_project_directory(directory);
        self.load_play_in(fields, PlaybookPlace { directory, top: &top_context(directory).play }, &[])
    }

    fn load_play_in(&mut self, fields: &Arc<Map>, place: PlaybookPlace, imports: &[Arc<Map>]) -> Result<Play> {
        self.errors.extend(keywords::unknown_keyword_errors(fields, "a play", PlaybookElement::Play.keywords()));
        if !fields.is_true("hosts") {
            return Err(Error::syntax("a play needs `hosts`")
                .hint("a playbook is a list of plays, and tasks go under a play's `tasks`"));
        }
        let inherited = Arc::new(self.play_context(fields, place, imports)?);
        // An unreadable list of forbidden modules is reported here, and not for each task.
        self.catalog(&inherited).rejected_modules()?;
        let section = |name| fields.get(name).unwrap_or(&Value::Null);

        let mut roles = Vec::new();
        for entry in self.ok_or_record(expect_list(section("roles"), "`roles`")).unwrap_or_default() {
            let role = self.load_role_entry(entry, &inherited, &[]);
            roles.extend(self.ok_or_record(role));
        }
        if !self.controller.config.flag(config::DEFAULT_PRIVATE_ROLE_VARS) {
            self.public_roles.extend(roles.iter().cloned());
        }
        let mut main = Vec::new();
        for role in &roles {
            let steps = self.load_role_steps(role, &inherited);
            main.extend(self.ok_or_record(steps).unwrap_or_default());
        }
        let for_handlers = Arc::new(InheritedContext { is_handler: true, ..InheritedContext::clone(&inherited) });
        let handlers = self.load_steps(section("handlers"), "`handlers`", &for_handlers);
        self.handlers.push(tasks_in(&handlers).into_iter().cloned().collect());

        let before = self.load_steps(section("pre_tasks"), "`pre_tasks`", &inherited);
        main.extend(self.load_steps(section("tasks"), "`tasks`", &inherited));
        let after = self.load_steps(section("post_tasks"), "`post_tasks`", &inherited);
        Ok(Play {
            fields: fields.clone(),
            gather_facts_task: Arc::new(self.load_task(&gather_facts_fields(fields, &inherited), &inherited)?),
            inherited,
            sections: [before, main, after],
            handlers: std::mem::take(&mut self.handlers),
            public_roles: std::mem::take(&mut self.public_roles),
        })
    }
}

fn import_key(fields: &Map) -> Option<&Value> {
    fields.keys().find(|key| matches!(key.as_str().map(strip_builtin_prefix), Some("import_playbook" | "include")))
}

fn gather_facts_fields(play: &Map, inherited: &InheritedContext) -> Arc<Map> {
    let options = ["gather_subset", "gather_timeout", "fact_path"];
    let arguments: Map = options.iter().filter_map(|option| play.get_key_value(*option)).collect();
    let mut task = map! { "name" => "Gathering Facts", "gather_facts" => arguments };
    // Each host needs its own facts, also in a play with `run_once`.
    if inherited.raw_keyword("run_once").is_some() {
        task.insert("run_once", false);
    }
    if inherited.tags.is_empty() {
        task.insert("tags", "always");
    }
    Arc::new(task)
}
