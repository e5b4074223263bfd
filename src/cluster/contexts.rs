//! Lists the contexts of kubeconfig files, without their credentials.

use std::path::PathBuf;

use itertools::Itertools;

use super::helm::split_url_credentials;
use super::kubeconfig::parse_kubeconfig;
use crate::controller::Controller;
use crate::value::Result;

pub(crate) struct KubeContext {
    pub name: String,
    pub cluster: String,
    pub namespace: Option<String>,
    pub server: Option<String>,
}

/// Returns the contexts in the order of the files. The first file to define a name wins.
pub(crate) fn read_contexts(files: &[PathBuf], controller: &Controller) -> Result<Vec<KubeContext>> {
    let read = |file: &PathBuf| parse_kubeconfig(file, &controller.read_source(file)?.text);
    let kubeconfigs = files.iter().map(read).collect::<Result<Vec<_>>>()?;
    let server = |name: &str| {
        let cluster =
            kubeconfigs.iter().flat_map(|kubeconfig| &kubeconfig.clusters).find(|entry| entry.name == name)?;
        Some(split_url_credentials(cluster.cluster.as_ref()?.server.as_ref()?).0)
    };
    let named = kubeconfigs.iter().flat_map(|kubeconfig| &kubeconfig.contexts).unique_by(|entry| entry.name.clone());
    let contexts = named.map(|entry| {
        let context = entry.context.clone().unwrap_or_default();
        let server = server(&context.cluster);
        KubeContext { name: entry.name.clone(), cluster: context.cluster, namespace: context.namespace, server }
    });
    Ok(contexts.collect())
}
