//! Playbooks and their plays.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::action::without_builtin;
use super::keywords::{self, Part};
use super::loader::{list, mapping, variables};
use super::locate::{names_in, yaml_file};
use super::{Inherited, Loader, PlayScope, Role, Step, Task, tasks_in};
use crate::controller::config;
use crate::map;
use crate::text::words;
use crate::value::{Error, ErrorKind, Map, Result, Value};

pub struct Playbook {
    /// As it was given.
    pub name: String,
    /// Its own plays and those of the playbooks that it imports.
    pub plays: Vec<Arc<Play>>,
}

pub struct Play {
    /// The play as it was written, which holds the keywords that are not handed down.
    pub fields: Arc<Map>,
    pub inherited: Arc<Inherited>,
    /// The task that gathers facts, if the play or the settings ask for them.
    pub gathering: Arc<Task>,
    /// `pre_tasks`; `roles` and `tasks`; `post_tasks`. Handlers run after each.
    pub sections: [Vec<Step>; 3],
    /// In the order in which they run, by the list that they were written in.
    pub handlers: Vec<Vec<Arc<Task>>>,
    /// The roles whose variables all its tasks see.
    pub public_roles: Vec<Arc<Role>>,
}

impl Play {
    pub fn tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.sections.iter().flat_map(|steps| tasks_in(steps))
    }
}

impl Loader<'_> {
    /// Loads a playbook, given as a path or as `namespace.collection.name`.
    pub fn playbook(&mut self, name: &str) -> Playbook {
        let top = Inherited::for_play(PlayScope {
            folder: self.controller.working_directory.clone(),
            ..PlayScope::default()
        });
        let plays = self.find_playbook(name, &top).and_then(|file| self.plays_in_file(&file, &[], &top));
        Playbook { name: name.to_owned(), plays: self.keep(plays).unwrap_or_default() }
    }

    fn find_playbook(&self, name: &str, from: &Inherited) -> Result<PathBuf> {
        let path =
            self.controller.absolute(if name.starts_with('~') { name.into() } else { from.play.folder.join(name) });
        if path.exists() {
            return Ok(path);
        }
        let in_collection = |(_, folder, inner): (String, PathBuf, &str)| yaml_file(&folder.join("playbooks"), inner);
        self.in_collections(name, from).into_iter().find_map(in_collection).ok_or_else(|| {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            let neighbours = names_in(path.parent().unwrap_or(&path));
            Error::new(format!("there is no playbook `{name}`")).suggest(&file_name, neighbours)
        })
    }

    /// `imports` are the `import_playbook` entries that led to the file, the outermost first.
    fn plays_in_file(&mut self, file: &Path, imports: &[Arc<Map>], from: &Inherited) -> Result<Vec<Arc<Play>>> {
        if !self.may_descend(imports.len(), file)? {
            return Ok(Vec::new());
        }
        let loaded = self.controller.load(file)?;
        let entries = list(&loaded, "a playbook")?;
        if entries.is_empty() {
            return Err(Error::syntax(format!("the playbook `{}` has no plays", file.display())));
        }
        let folder = file.parent().unwrap_or(&from.play.folder);
        let mut plays = Vec::new();
        for entry in entries {
            self.task_count += 1;
            let loaded = mapping(entry, "a play").and_then(|fields| match import_key(fields) {
                Some(key) => self.import(fields, key, folder, imports),
                None => Ok(vec![Arc::new(self.play(fields, folder, imports)?)]),
            });
            plays.extend(self.keep(loaded.map_err(|fault| fault.at(entry.location()))).unwrap_or_default());
        }
        Ok(plays)
    }

    fn import(
        &mut self,
        fields: &Arc<Map>,
        key: &Value,
        folder: &Path,
        imports: &[Arc<Map>],
    ) -> Result<Vec<Arc<Play>>> {
        let mut entry = Map::clone(fields);
        let written = entry.shift_remove(key).unwrap_or_default();
        let known = Part::Role.keywords().filter(|keyword| *keyword != "role");
        self.faults.extend(keywords::unknown(&entry, "`import_playbook`", known));
        if without_builtin(&key.to_string()) == "include" {
            self.controller.warn("Ansible has removed `include`: write `import_playbook`", key.location());
        }
        let written =
            written.as_text().ok_or_else(|| Error::syntax(format!("`{key}` needs the name of a playbook")))?;
        let (parameters, name) = words::split_arguments(written, &|_| true)?;
        if !parameters.is_empty() {
            let mut vars = variables(&entry)?.map(Arc::unwrap_or_clone).unwrap_or_default();
            vars.overlay(&parameters);
            entry.insert("vars", vars);
        }
        let imports = [imports, &[Arc::new(entry)]].concat();
        let here = self.play_inherited(&Map::new(), folder, &imports)?;
        let name = self.render(&name.into(), &here).map_err(|fault| fault.with_kind(ErrorKind::Syntax))?;
        let file = self.find_playbook(name.to_string().trim(), &here).map_err(|fault| fault.at(written.location()))?;
        self.plays_in_file(&file, &imports, &here)
    }

    fn play_inherited(&mut self, fields: &Map, folder: &Path, imports: &[Arc<Map>]) -> Result<Inherited> {
        let mut vars = Vec::from_iter(variables(fields)?);
        for import in imports.iter().rev() {
            vars.extend(variables(import)?);
        }
        let vars_files = fields.get("vars_files").map(|files| files.as_items().to_vec()).unwrap_or_default();
        let mut inherited = Inherited::for_play(PlayScope { folder: folder.to_owned(), vars, vars_files });
        if let Some(user) = fields.get("user") {
            inherited.add_keywords(&map! { "remote_user" => user });
        }
        for level in imports.iter().map(Arc::as_ref).chain([fields]) {
            inherited = self.inherit(&inherited, level)?;
        }
        // They are the play's variables, which are weaker than a block's.
        inherited.vars.clear();
        Ok(inherited)
    }

    pub fn play(&mut self, fields: &Arc<Map>, folder: &Path, imports: &[Arc<Map>]) -> Result<Play> {
        self.faults.extend(keywords::unknown(fields, "a play", Part::Play.keywords()));
        if !fields.is_true("hosts") {
            return Err(Error::syntax("a play needs `hosts`")
                .hint("a playbook is a list of plays, and tasks go under a play's `tasks`"));
        }
        self.add_plugins_of(folder);
        let inherited = Arc::new(self.play_inherited(fields, folder, imports)?);
        let section = |name| fields.get(name).unwrap_or(&Value::Null);

        let mut roles = Vec::new();
        for entry in self.keep(list(section("roles"), "`roles`")).unwrap_or_default() {
            let role = self.listed_role(entry, &inherited, &[]);
            roles.extend(self.keep(role));
        }
        if !self.controller.config.flag(config::DEFAULT_PRIVATE_ROLE_VARS) {
            self.public_roles.extend(roles.iter().cloned());
        }
        let mut main = Vec::new();
        for role in &roles {
            let steps = self.role_steps(role, &inherited);
            main.extend(self.keep(steps).unwrap_or_default());
        }
        let for_handlers = Arc::new(Inherited { is_handler: true, ..Inherited::clone(&inherited) });
        let handlers = self.steps(section("handlers"), "`handlers`", &for_handlers);
        self.handlers.push(tasks_in(&handlers).into_iter().cloned().collect());

        let before = self.steps(section("pre_tasks"), "`pre_tasks`", &inherited);
        main.extend(self.steps(section("tasks"), "`tasks`", &inherited));
        let after = self.steps(section("post_tasks"), "`post_tasks`", &inherited);
        Ok(Play {
            fields: fields.clone(),
            gathering: Arc::new(self.task(&gathering(fields, &inherited), &inherited)?),
            inherited,
            sections: [before, main, after],
            handlers: std::mem::take(&mut self.handlers),
            public_roles: std::mem::take(&mut self.public_roles),
        })
    }
}

fn import_key(fields: &Map) -> Option<&Value> {
    fields.keys().find(|key| matches!(key.as_str().map(without_builtin), Some("import_playbook" | "include")))
}

fn gathering(play: &Map, inherited: &Inherited) -> Arc<Map> {
    let options = ["gather_subset", "gather_timeout", "fact_path"];
    let arguments: Map = options.iter().filter_map(|option| play.get_key_value(*option)).collect();
    let mut task = map! { "name" => "Gathering Facts", "gather_facts" => arguments };
    if inherited.tags.is_empty() {
        task.insert("tags", "always");
    }
    Arc::new(task)
}
