//! The `kubeconfig` plugin: a host for each context.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::constructed::{self, Rules};
use super::graph::Graph;
use super::layers::VariableFiles;
use super::options::Options;
use crate::cluster::{self, KubeContext};
use crate::controller::Controller;
use crate::map;
use crate::template::{Scope, Templar};
use crate::value::{Error, Map, Result};

pub(super) const NAME: &str = "kubeconfig";

/// The variables that lead a host's tasks to its cluster. No project that Ansible runs has them by chance.
pub const KUBE_CONTEXT: &str = "runbook_kube_context";
pub const KUBECONFIG: &str = "runbook_kubeconfig";

const OPTIONS: [&str; 3] = ["kubeconfig", "contexts", "group"];

pub(super) fn read(
    graph: &mut Graph,
    options: &Map,
    folder: &Path,
    variable_files: &[VariableFiles],
    templar: &Arc<Templar>,
) -> Result<()> {
    let (controller, scope) = (graph.controller.clone(), constructed::bare_scope(templar, folder));
    let options = Options::exact(options, &[&OPTIONS[..], &constructed::OPTIONS].concat(), NAME)?;
    let rules = Rules::new(options, controller.clone())?;
    let named = named_files(options, folder, &scope)?;
    let files = named.clone().map_or_else(|| usual_files(&controller), Ok)?;
    let all =
        cluster::read_contexts(&files, &controller).map_err(|error| error.at(options.0.location_of("kubeconfig")))?;
    let contexts = selected(all, options, &scope)?;
    let mut taken = HashMap::new();
    for KubeContext { name, .. } in &contexts {
        if let Some(other) = taken.insert(host_name(name), name) {
            let message = format!("the contexts `{other}` and `{name}` would both be the host `{}`", host_name(name));
            return Err(Error::new(message).hint("rename one, or leave it out with `contexts`"));
        }
    }
    let group = graph.add_group(&options.text("group", &scope)?.unwrap_or_else(|| "clusters".into()).into());
    for context in contexts {
        let host = graph.add_host(&host_name(&context.name).into(), None);
        let mut variables = map! {
            "ansible_connection" => "local",
            KUBE_CONTEXT => context.name,
            "kube_cluster" => context.cluster,
            "kube_namespace" => context.namespace.unwrap_or_else(|| "default".into()),
            "kube_server" => context.server,
        };
        // The usual files are not written down, so that a rollback on another machine finds its own.
        if named.is_some() {
            variables.insert(KUBECONFIG, files.iter().map(|file| file.display()).join(":"));
        }
        graph.give_host(host, &variables.into());
        graph.join(group, host);
        rules.apply(graph, host, variable_files, templar)?;
    }
    Ok(())
}

/// Those of the option, which count from the inventory's folder.
fn named_files(options: Options, folder: &Path, scope: &Scope) -> Result<Option<Vec<PathBuf>>> {
    let Some(lists) = options.texts("kubeconfig", scope)? else { return Ok(None) };
    let fault = |message| Err(Error::new(message).at(options.0.location_of("kubeconfig")));
    if lists.iter().any(|list| list.contains(['\n', '{'])) {
        return fault("`kubeconfig` must be a path, not a file's content");
    }
    let paths = lists.iter().flat_map(|list| list.split(':')).filter(|path| !path.is_empty());
    let place = |path: &str| if path.starts_with('~') { path.into() } else { folder.join(path) };
    let files = paths.map(|path| scope.controller().absolute(place(path))).collect_vec();
    if files.is_empty() { fault("`kubeconfig` is empty") } else { Ok(Some(files)) }
}

/// Those that a task would read, of which some may be missing.
fn usual_files(controller: &Controller) -> Result<Vec<PathBuf>> {
    let list = controller.env("K8S_AUTH_KUBECONFIG").or(controller.env("KUBECONFIG")).unwrap_or("~/.kube/config");
    let files = list.split(':').map(|path| controller.absolute(path)).filter(|file| file.is_file()).collect_vec();
    if files.is_empty() {
        let error = Error::new(format!("there is no kubeconfig at `{list}`"));
        return Err(error.hint("name one with `kubeconfig` or `KUBECONFIG`"));
    }
    Ok(files)
}

/// In the order of the patterns that select them, which is the order of a rollout.
fn selected(all: Vec<KubeContext>, options: Options, scope: &Scope) -> Result<Vec<KubeContext>> {
    let Some(written) = options.texts("contexts", scope)? else { return Ok(all) };
    let (place, mut wanted, mut unwanted) = (options.0.location_of("contexts"), Vec::new(), Vec::new());
    for text in &written {
        let (list, text) = text.strip_prefix('!').map_or((&mut wanted, &**text), |rest| (&mut unwanted, rest));
        let invalid = |cause| Error::syntax(format!("`{text}` is not a valid pattern: {cause}")).at(place);
        list.push(glob::Pattern::new(text).map_err(invalid)?);
    }
    for idle in wanted.iter().filter(|pattern| !all.iter().any(|context| pattern.matches(&context.name))) {
        let error = Error::new(format!("no context matches `{idle}`")).at(place);
        super::warn(scope.controller(), &error.suggest(idle.as_str(), all.iter().map(|context| &context.name)));
    }
    let only_excludes = wanted.is_empty() && !unwanted.is_empty();
    let rank = |name: &str| wanted.iter().position(|pattern| pattern.matches(name)).or(only_excludes.then_some(0));
    let kept = all.into_iter().filter(|context| !unwanted.iter().any(|pattern| pattern.matches(&context.name)));
    Ok(kept.filter(|context| rank(&context.name).is_some()).sorted_by_key(|context| rank(&context.name)).collect())
}

/// A name that `--limit` and `host_vars` can take: EKS names its contexts with `:` and `/`.
fn host_name(context: &str) -> String {
    context.replace(|c: char| !c.is_alphanumeric() && !"-_.@".contains(c), "_")
}
