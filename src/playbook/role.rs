//! Roles: their variables, dependencies, tasks and handlers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keywords::Part;
use super::loader::{list, mapping, variables};
use super::locate::{RoleHome, yaml_file, yaml_files};
use super::steps::check_options;
use super::{Inherited, Loader, Runner, Step, Task, tasks_in};
use crate::controller::config;
use crate::map;
use crate::value::{Error, Map, Result, Text, Value};

/// One use of a role: the same folder with other parameters is another `Role`.
#[derive(Debug)]
pub struct Role {
    /// As banners show it: with its collection, if it is in one.
    pub name: Text,
    pub path: PathBuf,
    pub collection: Option<String>,
    /// Those of its dependencies, then its own.
    pub defaults: Vec<Arc<Map>>,
    /// Those of its dependencies, then its own.
    pub vars: Vec<Arc<Map>>,
    pub dependencies: Vec<Arc<Role>>,
    /// Uses that are equal in this run once for a host in a play. `None` if it may run any number of times.
    pub identity: Option<Value>,
    pub(super) entry_vars: Arc<Map>,
    pub(super) parameters: Arc<Map>,
    pub(super) collections: Vec<Text>,
    keywords: Map,
    /// The options of the `include_role` or `import_role` that brought it.
    options: Map,
    meta: Arc<Map>,
}

impl Role {
    pub fn short_name(&self) -> &str {
        self.collection.as_ref().and_then(|collection| self.name.get(collection.len() + 1..)).unwrap_or(&self.name)
    }

    fn entry_point(&self) -> String {
        self.options.get("tasks_from").map_or_else(|| "main".into(), Value::to_string)
    }
}

const OPTIONS: &[&str] = &[
    "name",
    "role",
    "tasks_from",
    "vars_from",
    "defaults_from",
    "handlers_from",
    "allow_duplicates",
    "public",
    "rolespec_validate",
    "apply",
];

impl Loader<'_> {
    /// An entry of a play's `roles`, or of the `dependencies` of the roles in `dependents`.
    pub(super) fn listed_role(
        &mut self,
        entry: &Value,
        inherited: &Inherited,
        dependents: &[&Path],
    ) -> Result<Arc<Role>> {
        let mut fields = entry.as_map().cloned().unwrap_or_else(|| map! { "role" => entry });
        let name = ["role", "name", "src"].iter().find_map(|key| fields.remove(key)).filter(|name| name.is_truthy());
        let name = name.ok_or_else(|| Error::syntax("this entry names no role").hint("add `role: NAME`"))?;
        self.role(&name, &fields, Map::new(), inherited, dependents).map_err(|fault| fault.at(entry.location()))
    }

    /// The steps of the role that an `include_role` or `import_role` task names.
    pub(super) fn role_named_by(
        &mut self,
        task: &Task,
        arguments: &Map,
        mut inherited: Inherited,
    ) -> Result<(String, Vec<Step>)> {
        let is_import = matches!(task.action.runner, Runner::ImportRole);
        check_options(task, arguments, if is_import { &OPTIONS[..OPTIONS.len() - 1] } else { OPTIONS })?;
        let name = arguments.get("name").or(arguments.get("role"));
        let name = name.ok_or_else(|| Error::syntax(format!("`{}` needs the option `name`", task.action.name)))?;
        let entry = task.fields.get("vars").map_or_else(Map::new, |vars| map! { "vars" => vars });
        let role = self.role(name, &entry, arguments.clone(), &inherited, &[])?;
        let public_by_default = is_import && !self.controller.config.flag(config::DEFAULT_PRIVATE_ROLE_VARS);
        if option(arguments, "public")?.unwrap_or(public_by_default) {
            self.public_roles.push(role.clone());
        }
        inherited.including_roles = inherited.roles.len();
        Ok((role.name.to_string(), self.role_steps(&role, &inherited)?))
    }

    fn role(
        &mut self,
        name: &Value,
        entry: &Map,
        options: Map,
        outer: &Inherited,
        dependents: &[&Path],
    ) -> Result<Arc<Role>> {
        let rendered = self.render(name, outer)?.to_string();
        let name = name.as_text().map_or_else(|| rendered.as_str().into(), |written| written.derive(rendered.as_str()));
        let RoleHome { path, collection } = self.find_role(&name, outer, dependents.last().copied())?;
        if dependents.contains(&path.as_path()) {
            return Err(Error::new(format!("the role `{name}` depends on itself, in a cycle")).at(name.location()));
        }
        self.add_plugins_of(&path);
        let meta = self.role_meta(&path)?;
        let mut collections: Vec<Text> = collection.iter().map(|it| it.as_str().into()).collect();
        collections
            .extend(meta.get("collections").iter().flat_map(|it| it.as_items()).filter_map(|it| it.as_text().cloned()));

        let mut inner = outer.clone();
        inner.collections.extend(collections.iter().cloned());
        let mut dependencies = Vec::new();
        if self.may_descend(dependents.len(), &path)? {
            for dependency in list(meta.get("dependencies").unwrap_or(&Value::Null), "`dependencies`")? {
                self.task_count += 1;
                dependencies.push(self.listed_role(dependency, &inner, &[dependents, &[&path]].concat())?);
            }
        }
        let defaults = self.role_variables(&path, "defaults", &options, dependencies.iter().map(|it| &it.defaults))?;
        let vars = self.role_variables(&path, "vars", &options, dependencies.iter().map(|it| &it.vars))?;

        let is_keyword = |(key, _): &(&Value, &Value)| key.as_str().is_some_and(|key| Part::Role.takes(key));
        let (keywords, parameters): (Vec<_>, Vec<_>) = entry.iter().partition(is_keyword);
        let (mut keywords, parameters) = (Map::from_iter(keywords), Arc::new(Map::from_iter(parameters)));
        let repeats = if options.is_empty() {
            option(&meta, "allow_duplicates")?
        } else {
            option(&options, "allow_duplicates")?.or(Some(true))
        };
        let distinguishing = ["when", "tags", "vars"].map(|keyword| Value::from(keywords.get(keyword))).to_vec();
        let identity: Vec<Value> =
            vec![path.as_path().into(), parameters.clone().into(), distinguishing.into(), options.clone().into()];
        let entry_vars = variables(&keywords)?.unwrap_or_default();
        keywords.remove("vars");
        let name = match &collection {
            Some(collection) if !name.starts_with(collection.as_str()) => format!("{collection}.{name}").into(),
            _ => name.as_str().into(),
        };
        let identity = (repeats != Some(true)).then(|| identity.into());
        Ok(Arc::new(Role {
            name,
            path,
            collection,
            defaults,
            vars,
            dependencies,
            identity,
            entry_vars,
            parameters,
            collections,
            keywords,
            options,
            meta,
        }))
    }

    fn role_meta(&self, role: &Path) -> Result<Arc<Map>> {
        let load =
            |name| yaml_file(&role.join("meta"), name).map(|file| self.controller.load_variables(&file)).transpose();
        let mut meta = load("main")?.unwrap_or_default();
        if let Some(specs) = load("argument_specs")? {
            Arc::make_mut(&mut meta).overlay(&specs);
        }
        Ok(meta)
    }

    fn role_variables<'r>(
        &self,
        role: &Path,
        section: &str,
        options: &Map,
        of_dependencies: impl Iterator<Item = &'r Vec<Arc<Map>>>,
    ) -> Result<Vec<Arc<Map>>> {
        let mut layers: Vec<Arc<Map>> = of_dependencies.flatten().cloned().collect();
        for file in section_files(role, section, options, yaml_files)? {
            layers.push(self.controller.load_variables(&file)?);
        }
        // A role that several dependencies share counts once, at its strongest place.
        layers.reverse();
        let mut layers: Vec<_> = itertools::Itertools::unique_by(layers.into_iter(), Arc::as_ptr).collect();
        layers.reverse();
        Ok(layers)
    }

    /// The steps of a role's dependencies and then its own. Its handlers are added to the play's.
    pub(super) fn role_steps(&mut self, role: &Arc<Role>, outer: &Inherited) -> Result<Vec<Step>> {
        let mut inherited = outer.clone();
        inherited.enter_role(role);
        let inherited = self.inherit(&inherited, &role.keywords)?;
        let mut steps = Vec::new();
        for dependency in &role.dependencies {
            steps.extend(self.role_steps(dependency, &inherited)?);
        }
        let one_file = |folder: &Path, name: &str| Vec::from_iter(yaml_file(folder, name));
        for file in section_files(&role.path, "handlers", &role.options, one_file)? {
            let for_handlers = Inherited { is_handler: true, ..inherited.clone() };
            let handlers = self.steps_in_file(&file, for_handlers)?;
            self.handlers.push(tasks_in(&handlers).into_iter().cloned().collect());
        }
        let mut own = self.argument_check(role, &inherited)?;
        for file in section_files(&role.path, "tasks", &role.options, one_file)? {
            own.extend(self.steps_in_file(&file, inherited.clone())?);
        }
        steps.push(Step::Role(role.clone(), own));
        Ok(steps)
    }

    /// The task that checks a role's variables against its `argument_specs`, if it has one for this entry point.
    fn argument_check(&mut self, role: &Role, inherited: &Inherited) -> Result<Vec<Step>> {
        let entry_point = role.entry_point();
        let spec = role.meta.get("argument_specs").and_then(|specs| specs.get(&entry_point));
        let Some(spec) = spec
            .filter(|spec| spec.is_truthy() && option(&role.options, "rolespec_validate").ok() != Some(Some(false)))
        else {
            return Ok(Vec::new());
        };
        let spec = mapping(spec, "an entry of `argument_specs`")?;
        let about = spec.get("short_description").map(|about| format!(" - {about}")).unwrap_or_default();
        let task = map! {
            "name" => format!("Validating arguments against arg spec '{entry_point}'{about}"),
            "ansible.builtin.validate_argument_spec" => map! {
                "argument_spec" => spec.get("options").filter(|it| !it.is_null()).cloned().unwrap_or(Map::new().into()),
                "provided_arguments" => role.parameters.clone(),
            },
            "tags" => "always",
        };
        Ok(vec![Step::Task(Arc::new(self.task(&Arc::new(task), &Arc::new(inherited.clone()))?))])
    }
}

/// The files of one section of a role. Only `main` may be missing.
fn section_files(
    role: &Path,
    section: &str,
    options: &Map,
    find: fn(&Path, &str) -> Vec<PathBuf>,
) -> Result<Vec<PathBuf>> {
    let (folder, option) = (role.join(section), format!("{section}_from"));
    let Some(name) = options.get(option.as_str()).filter(|name| !name.is_null()) else {
        return Ok(find(&folder, "main"));
    };
    let (files, name) = (find(&folder, &name.to_string()), name.to_string());
    if files.is_empty() && name != "main" {
        let stems = super::locate::names_in(&folder).map(|file| file.split('.').next().unwrap_or_default().to_owned());
        let fault = Error::syntax(format!("there is no `{name}` in `{}`", folder.display()));
        return Err(fault.suggest(&name, stems).at(options.location_of(&option)));
    }
    Ok(files)
}

fn option(options: &Map, name: &str) -> Result<Option<bool>> {
    let wrong = || Error::syntax(format!("`{name}` must be true or false")).at(options.location_of(name));
    options.get(name).filter(|it| !it.is_null()).map(|it| it.to_boolean().ok_or_else(wrong)).transpose()
}
