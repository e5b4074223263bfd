//! What a play, a role, a block or an include hands down to the tasks inside it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Role;
use super::keywords::OVERRIDING;
use crate::template::Scope;
use crate::value::{Error, Location, Map, Result, Text, Value};

/// The part of a play that is known before its tasks are loaded.
#[derive(Debug, Default)]
pub struct PlayScope {
    pub folder: PathBuf,
    /// Its own `vars`, then those of the `import_playbook` entries that led to it.
    pub vars: Vec<Arc<Map>>,
    pub vars_files: Vec<Value>,
}

/// Every list runs from the outermost to the innermost, which for variables is from the weakest to the strongest.
#[derive(Clone, Debug, Default)]
pub struct Inherited {
    pub play: Arc<PlayScope>,
    pub(super) keywords: Vec<Arc<Map>>,
    pub when: Vec<Value>,
    pub tags: Vec<Text>,
    pub environment: Vec<Value>,
    pub module_defaults: Vec<Value>,
    pub(super) collections: Vec<Text>,
    /// The task's role, after those that depend on it or include it.
    pub roles: Vec<Arc<Role>>,
    /// How many of `roles` led to the innermost `include_role` or `import_role`.
    pub including_roles: usize,
    pub role_defaults: Vec<Arc<Map>>,
    pub role_vars: Vec<Arc<Map>>,
    pub vars: Vec<Arc<Map>>,
    /// Role parameters, and the variables and loop items of includes.
    pub parameters: Vec<Arc<Map>>,
    /// The task files that led here.
    pub(super) files: Vec<Arc<Path>>,
    pub search_path: Arc<[PathBuf]>,
    pub is_handler: bool,
    pub included_by: Arc<[Location]>,
}

impl Inherited {
    pub fn for_play(play: PlayScope) -> Self {
        let search_path = [play.folder.clone()].into();
        Self { play: Arc::new(play), search_path, ..Self::default() }
    }

    pub fn role(&self) -> Option<&Arc<Role>> {
        self.roles.last()
    }

    /// The innermost value of a keyword, as it was written.
    pub fn written(&self, keyword: &str) -> Option<&Value> {
        self.keywords.iter().rev().find_map(|level| level.get(keyword))
    }

    /// The innermost value of a keyword that does not come to `omit` or to nothing.
    pub fn keyword(&self, keyword: &str, scope: &Scope) -> Result<Option<Value>> {
        for written in self.keywords.iter().rev().filter_map(|level| level.get(keyword)) {
            if let Some(value) = scope.render_unless_omitted(written)?.filter(|value| !value.is_null()) {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    pub fn flag(&self, keyword: &str, scope: &Scope) -> Result<Option<bool>> {
        self.typed(keyword, scope, "true or false", Value::to_boolean)
    }

    pub fn count(&self, keyword: &str, scope: &Scope) -> Result<Option<usize>> {
        self.typed(keyword, scope, "a whole number", |value| value.to_integer()?.try_into().ok())
    }

    fn typed<T>(&self, keyword: &str, scope: &Scope, wanted: &str, read: fn(&Value) -> Option<T>) -> Result<Option<T>> {
        let Some(value) = self.keyword(keyword, scope)? else { return Ok(None) };
        read(&value).map(Some).ok_or_else(|| {
            let place = self.keywords.iter().rev().find_map(|level| level.location_of(keyword));
            Error::new(format!("`{keyword}` must be {wanted}, not `{value}`")).at(place)
        })
    }

    /// Takes on the keywords among `fields`, apart from `tags` and `vars`, which need more than the fields.
    pub(super) fn add_keywords(&mut self, fields: &Map) {
        let is_overriding = |key: &Value| key.as_str().is_some_and(|key| OVERRIDING.contains(&key));
        let keywords: Map = fields.iter().filter(|(key, _)| is_overriding(key)).collect();
        if !keywords.is_empty() {
            self.keywords.push(Arc::new(keywords));
        }
        let items = |keyword| fields.get(keyword).map_or(&[][..], Value::as_items).iter().cloned();
        self.when.extend(items("when"));
        self.environment.extend(items("environment"));
        self.module_defaults.extend(items("module_defaults"));
        self.collections.extend(items("collections").filter_map(|name| name.as_text().cloned()));
    }

    pub(super) fn enter_role(&mut self, role: &Arc<Role>) {
        self.roles.push(role.clone());
        self.role_defaults.extend(role.defaults.iter().cloned());
        self.role_vars.extend(role.vars.iter().chain([&role.entry_vars]).filter(|vars| !vars.is_empty()).cloned());
        self.parameters.extend(Some(role.parameters.clone()).filter(|parameters| !parameters.is_empty()));
        self.collections.extend(role.collections.iter().cloned());
        self.update_search_path();
    }

    pub(super) fn enter_file(&mut self, file: &Path) {
        self.files.push(file.into());
        self.update_search_path();
    }

    fn update_search_path(&mut self) {
        let roles = self.roles.iter().rev().map(|role| role.path.as_path());
        let folders = roles.chain(self.files.last().and_then(|file| file.parent())).chain([self.play.folder.as_path()]);
        self.search_path = itertools::Itertools::unique(folders).map(Path::to_owned).collect();
    }
}
