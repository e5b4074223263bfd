//! A container as the target of a task.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::edit::existing;
use super::options::filled;
use super::target::Cluster;
use crate::cluster::{ApiResource, ClusterReader, Container, ContainerFiles, ObjectAddress, text};
use crate::contract::{Applied, Args, Change, Context, Param, ParamKind, Target};
use crate::map;
use crate::value::{Error, Result, Value};

pub(super) const CONTAINER: &[Param] = &[
    Param::new("namespace", ParamKind::Text, "The pod's namespace.").required(),
    Param::new("pod", ParamKind::Text, "The pod's name.").required(),
    Param::new("container", ParamKind::Text, "The container, if not the pod's first."),
];

pub(super) struct Pod(Cluster);

#[derive(Serialize, Deserialize)]
pub(super) enum Operation {
    Run {
        container: Container,
        words: Vec<String>,
    },
    Put {
        container: Container,
        folder: String,
        tree: ContainerFiles,
        preserves: bool,
    },
    /// Writes on the controller what was read in a container.
    Save {
        folder: PathBuf,
        tree: ContainerFiles,
    },
}

impl Target for Pod {
    type Reader = ClusterReader;
    type Operation = Operation;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        Cluster::open(args, context).await.map(Self)
    }

    fn reader(&self) -> &ClusterReader {
        self.0.reader()
    }

    async fn apply(&self, change: &Change<Operation>) -> Result<Applied> {
        let (writer, mut applied) = (self.0.writer()?, Applied::default());
        match &change.operation {
            Operation::Run { container, words } => {
                let output = writer.execute(container, words, &[]).await?;
                let mut result = map! { "rc" => output.code, "return_code" => output.code };
                for (name, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
                    let text = String::from_utf8_lossy(bytes);
                    result.insert(name, &*text);
                    result.insert(format!("{name}_lines"), text.lines().collect::<Value>());
                }
                applied.stored = result.into();
            }
            Operation::Put { container, folder, tree, preserves } => {
                writer.write_files(container, folder, tree, *preserves).await?;
            }
            Operation::Save { folder, tree } => {
                for (name, file) in tree {
                    let path = folder.join(name);
                    let saved = match &file.content {
                        Some(content) => save(&path, content, file.mode),
                        None => std::fs::create_dir_all(&path),
                    };
                    saved.map_err(|cause| Error::new(format!("cannot write `{}`: {cause}", path.display())))?;
                }
            }
        }
        Ok(applied)
    }

    async fn simulate(&self, _: &Change<Operation>) -> Result<Applied> {
        Ok(Applied::default())
    }
}

/// A file that is there keeps its mode. A new one gets `mode`, within the umask.
fn save(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut draft =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(mode & 0o777)).tempfile_in(folder)?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(content)?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

pub(super) fn pod_address(args: &Args) -> Result<ObjectAddress> {
    let name = |option| {
        let name = filled(args, option).filter(|name| !matches!(*name, "." | "..")).map(str::to_owned);
        name.ok_or_else(|| Error::new(format!("`{option}` is not a name")).at(args.location(option)))
    };
    Ok(ObjectAddress {
        resource: ApiResource::core("Pod", "pods"),
        namespace: Some(name("namespace")?),
        name: name("pod")?,
    })
}

/// As the task names it, for a pod that need not exist.
pub(super) fn supposed_container(args: &Args) -> Result<Container> {
    Ok(Container { pod: pod_address(args)?, name: filled(args, "container").unwrap_or("its first container").into() })
}

pub(super) async fn container(args: &Args, cluster: &ClusterReader) -> Result<Container> {
    let pod = pod_address(args)?;
    let name = match filled(args, "container") {
        Some(name) => name.into(),
        None => text(&existing(cluster, &pod).await?["spec"]["containers"][0]["name"]).into(),
    };
    Ok(Container { pod, name })
}
