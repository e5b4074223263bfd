//! The contexts of kubeconfig files, without their credentials.

use std::path::PathBuf;

use itertools::Itertools;

use super::helm::split_login;
use super::kubeconfig::parse_kubeconfig;
use crate::controller::Controller;
use crate::value::Result;

pub struct KubeContext {
    pub name: String,
    pub cluster: String,
    pub namespace: Option<String>,
    pub server: Option<String>,
}

/// In the order of the files. The first to define a name wins.
pub fn contexts(files: &[PathBuf], controller: &Controller) -> Result<Vec<KubeContext>> {
    let read = |file: &PathBuf| parse_kubeconfig(file, &controller.read_source(file)?.text);
    let kubeconfigs = files.iter().map(read).collect::<Result<Vec<_>>>()?;
    let server = |name: &str| {
        let cluster = kubeconfigs.iter().flat_map(|it| &it.clusters).find(|it| it.name == name)?;
        Some(split_login(cluster.cluster.as_ref()?.server.as_ref()?).0)
    };
    let named = kubeconfigs.iter().flat_map(|it| &it.contexts).unique_by(|it| it.name.clone());
    let contexts = named.map(|it| {
        let context = it.context.clone().unwrap_or_default();
        let server = server(&context.cluster);
        KubeContext { name: it.name.clone(), cluster: context.cluster, namespace: context.namespace, server }
    });
    Ok(contexts.collect())
}
