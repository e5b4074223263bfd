//! Tells what kind each source is, and decides what happens when one cannot be read.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use regex::RegexSet;

use super::graph::{Graph, UNGROUPED};
use super::layers::VariableFiles;
use super::{address, constructed, folder, ini, kubeconfig, script, terraform, tree};
use crate::controller::{Controller, config};
use crate::map;
use crate::template::Templar;
use crate::terraform::TerraformState;
use crate::value::{Error, ErrorKind, Result, SourceText, Value, yaml};

/// Whether a source is a list of hosts rather than a path.
pub(super) fn is_host_list(source: &str, controller: &Controller) -> bool {
    source.contains(',') && !controller.absolute(source).exists()
}

/// Fills the graph, and gives the `group_vars` and `host_vars` beside the sources.
pub(super) fn read(graph: &mut Graph, sources: &[String], templar: &Arc<Templar>) -> Result<Vec<VariableFiles>> {
    let controller = graph.controller.clone();
    let paths = sources.iter().filter(|source| !is_host_list(source, &controller)).map(Path::new);
    let folders = paths.filter_map(|path| if path.is_dir() { Some(path) } else { path.parent() });
    let files = folders.map(VariableFiles::list).collect::<Result<Vec<_>>>()?;
    let mut reader = Reader { graph, controller: &controller, templar, files: &files, has_read_any: false };
    sources.iter().try_for_each(|source| reader.source(source))?;
    if reader.has_read_any {
        // Without this, `all` does not reach into the groups of a source that broke off.
        graph.groups().for_each(|group| graph.settle_group(group));
        graph.listed().clone().into_values().for_each(|host| graph.settle_host(host));
    } else if controller.config.flag(config::INVENTORY_UNPARSED_IS_FAILED) {
        return Err(Error::new("no inventory was read").hint("name one with `-i`"));
    } else if controller.config.flag(config::INVENTORY_UNPARSED_WARNING) {
        controller.warn("no inventory was read; `localhost` needs none", None);
    }
    graph.origin = map! { "inventory_file" => Value::Null, "inventory_dir" => Value::Null }.into();
    Ok(files)
}

struct Reader<'a> {
    graph: &'a mut Graph,
    controller: &'a Controller,
    templar: &'a Arc<Templar>,
    files: &'a [VariableFiles],
    has_read_any: bool,
}

impl Reader<'_> {
    fn source(&mut self, source: &str) -> Result<()> {
        if is_host_list(source, self.controller) {
            self.host_list(source);
            return self.judge(Path::new(source), Ok(()));
        }
        let path = Path::new(source);
        if source == config::DEFAULT_HOST_LIST.default && !path.exists() {
            return Ok(());
        }
        let config = &self.controller.config;
        let ignored = RegexSet::new(config.list(config::INVENTORY_IGNORE_PATTERNS))
            .map_err(|cause| Error::new(format!("`inventory_ignore_patterns` is not valid: {cause}")))?;
        let wanted = |path: &Path| {
            let name = folder::name(path);
            let is_stale_state = name.contains(".tfstate.") && name.ends_with(".backup");
            !["group_vars", "host_vars", "vars_plugins"].contains(&&*name)
                && !config.list(config::INVENTORY_IGNORE_EXTS).any(|ending| name.ends_with(ending))
                && !is_stale_state
                && !ignored.is_match(&name)
        };
        match folder::files(path, &wanted) {
            Ok(files) => files.iter().try_for_each(|file| {
                let outcome = self.file(file);
                self.judge(file, outcome)
            }),
            Err(error) => self.judge(path, Err(error)),
        }
    }

    /// As in Ansible, what a source gave before its fault stays in the inventory.
    fn judge(&mut self, source: &Path, outcome: Result<()>) -> Result<()> {
        let Err(error) = outcome else {
            self.has_read_any = true;
            return Ok(());
        };
        let error = match error.location {
            Some(_) => error.context(format!("cannot read all of the inventory `{}`", folder::name(source))),
            None => error.context("an inventory is passed over"),
        };
        if self.controller.config.flag(config::INVENTORY_ANY_UNPARSED_IS_FAILED) {
            return Err(error.with_kind(ErrorKind::Other).hint("`any_unparsed_is_failed` makes this an error"));
        }
        super::warn(self.controller, &error);
        Ok(())
    }

    fn host_list(&mut self, list: &str) {
        self.graph.origin = map! { "inventory_file" => list, "inventory_dir" => "None" }.into();
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (name, port) = address::split_port(entry);
            let host = self.graph.add_host(&name.into(), port);
            self.graph.join(UNGROUPED, host);
        }
    }

    fn file(&mut self, path: &Path) -> Result<()> {
        self.graph.origin = map! { "inventory_file" => path, "inventory_dir" => path.parent() }.into();
        if is_program(path) {
            return script::read(self.graph, path);
        }
        if path.extension().is_some_and(|extension| extension == "toml") {
            let error = Error::new(format!("`{}` is in TOML, which is not supported", path.display()));
            return Err(error.hint("`ansible-inventory --list --yaml --export` converts it"));
        }
        let source = self.controller.read_source(path)?;
        if TerraformState::is_state(&source) {
            return terraform::read_file(self.graph, &source);
        }
        let is_yaml = folder::may_be_yaml(path) && looks_like_yaml(&source.text);
        let outcome = if is_yaml { self.yaml(&source) } else { ini::read(self.graph, &source) };
        outcome.map_err(|error| match source.text.starts_with("#!") {
            true => error.hint("if this is a script, make it executable"),
            false => error,
        })
    }

    fn yaml(&mut self, source: &Arc<SourceText>) -> Result<()> {
        let content = yaml::load_project(source, &|message, place| self.controller.warn(message, place))?;
        if source.is_confidential {
            self.controller.secrets.add_all(&content);
        }
        let folder = source.path.parent().unwrap_or(&source.path);
        match (&content, content.get("plugin").and_then(Value::as_text)) {
            (Value::Map(options), Some(plugin)) if constructed::NAMES.contains(&plugin.as_str()) => {
                constructed::read(self.graph, options, self.files, self.templar)
            }
            (Value::Map(options), Some(plugin)) if plugin.as_str() == kubeconfig::NAME => {
                kubeconfig::read(self.graph, options, folder, self.files, self.templar)
            }
            (Value::Map(options), Some(plugin)) if plugin.as_str() == terraform::NAME => {
                terraform::read(self.graph, options, folder, self.templar)
            }
            (_, Some(plugin)) => Err(Error::new(format!("the inventory plugin `{plugin}` is not supported"))
                .at(plugin.location())
                .suggest(plugin, constructed::NAMES.into_iter().chain([kubeconfig::NAME, terraform::NAME]))
                .hint("a script that runs `ansible-inventory --list` on this file can stand in for it")),
            (Value::Map(groups), None) => tree::read(self.graph, groups),
            (Value::Null, None) => Ok(()),
            (other, None) => {
                let message =
                    format!("`{}` must hold a mapping of groups, not {}", source.path.display(), other.kind());
                Err(Error::syntax(message).at(other.location()))
            }
        }
    }
}

/// The mode alone does not tell: a checkout from Windows makes every file executable.
fn is_program(path: &Path) -> bool {
    const STARTS: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    let mut start = [0; 4];
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && STARTS.iter().any(|known| start.starts_with(known))
}

/// Neither name nor a trial can tell: `hosts` may be either, and a broken file needs the right parser's complaint.
fn looks_like_yaml(text: &str) -> bool {
    let mut lines = ini::lines(text).filter(|line| !ini::is_blank_or_comment(line)).map(str::trim).peekable();
    let opens_document = lines.peek().is_some_and(|first| first.starts_with(['-', '{', '%']));
    let has_key = |line: &str| {
        line.split(['=', '#']).next().unwrap_or_default().split_whitespace().any(|word| word.ends_with(':'))
    };
    opens_document || lines.take_while(|line| !line.starts_with('[')).any(has_key)
}
