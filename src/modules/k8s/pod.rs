//! A pod's container as the target of a task.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::auth::{AUTH_OPTIONS, CLUSTER_VARIABLES};
use super::copy_undo::{COPY_UNDO, CopyUndo};
use super::edit::get_existing;
use super::pod_description::describe_pod_operation;
use super::target::Cluster;
use crate::cluster::{ApiResource, ClusterReader, Container, ContainerFiles, ObjectAddress, text};
use crate::contract::{
    Action, Applied, Args, Change, ChangeDescription, ChangeSummary, Context, Effect, Journaling, Param, ParamKind,
    Target, TargetRef, UndoRecord,
};
use crate::map;
use crate::value::{Error, Result, Value};

pub(super) const CONTAINER_OPTIONS: &[Param] = &[
    Param::new("namespace", ParamKind::Text, "The pod's namespace.").required(),
    Param::new("pod", ParamKind::Text, "The pod's name.").required(),
    Param::new("container", ParamKind::Text, "The container, if not the pod's first."),
];

/// The target of `k8s_exec` and `k8s_cp`, which act inside a container instead of writing objects.
pub(crate) struct PodTarget {
    cluster: Cluster,
    /// The `container` option.
    container: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum PodOperation {
    /// Runs a command in a container.
    Run { container: Container, words: Vec<String> },
    /// Copies files into a container.
    Put {
        container: Container,
        #[serde(rename = "folder")]
        directory: String,
        tree: ContainerFiles,
        /// The files of `tree` that exist already, as they are now.
        replaced: ContainerFiles,
        /// Whether the files keep their owners and modes.
        preserves: bool,
    },
    /// Removes files and empty directories from a container, in this order.
    Remove { container: Container, directory: String, names: Vec<String> },
    /// Writes files that were read from a container to the controller.
    Save {
        #[serde(rename = "folder")]
        directory: PathBuf,
        tree: ContainerFiles,
        /// The files of `tree` that exist already, as they are now.
        replaced: ContainerFiles,
    },
}

impl Target for PodTarget {
    type Reader = ClusterReader;
    type Operation = PodOperation;

    async fn open(args: &Args, context: &Context) -> Result<Self> {
        let container = args.non_empty_text("container").map(String::from);
        Ok(Self { cluster: Cluster::open(args, context).await?, container })
    }

    fn reader(&self) -> &ClusterReader {
        self.cluster.reader()
    }

    fn identity(&self, context: &Context) -> Result<serde_json::Value> {
        self.cluster.identity(context)
    }

    fn action(change: &Change<PodOperation>) -> Action {
        match &change.operation {
            PodOperation::Run { .. } => Action::Run,
            PodOperation::Remove { .. } => Action::Delete,
            PodOperation::Put { replaced, .. } | PodOperation::Save { replaced, .. } => {
                if replaced.is_empty() {
                    Action::Create
                } else {
                    Action::Update
                }
            }
        }
    }

    fn describe(&self, change: &Change<PodOperation>, _: &Context) -> Result<ChangeDescription> {
        Ok(describe_pod_operation(&change.operation, self.container.as_deref()))
    }

    fn summarize(&self, change: &Change<PodOperation>, effect: &Effect) -> Vec<ChangeSummary> {
        let summary = self.cluster.summary(change, Self::action(change), effect);
        vec![ChangeSummary { can_be_undone: change.undo.is_some(), ..summary }]
    }

    fn journaling(change: &Change<PodOperation>) -> Journaling {
        if matches!(change.operation, PodOperation::Save { .. }) { Journaling::Omitted } else { Journaling::Change }
    }

    async fn undo_record(
        &self,
        change: &Change<PodOperation>,
        args: &Args,
        context: &Context,
    ) -> Result<Option<UndoRecord>> {
        if change.undo.is_none() {
            return Ok(None);
        }
        let state = CopyUndo::of(self.cluster.recorded_identity().await?, &change.operation, context).await?;
        let target = TargetRef::new(args, context, AUTH_OPTIONS, CLUSTER_VARIABLES)?;
        Ok(state.map(|state| COPY_UNDO.record(target, serde_json::json!(state))))
    }

    async fn apply(&self, change: &Change<PodOperation>) -> Result<Applied> {
        let writer = self.cluster.writer()?;
        let mut applied = Applied::default();
        match &change.operation {
            PodOperation::Run { container, words } => {
                let output = writer.execute(container, words, &[]).await?;
                let mut result = map! { "rc" => output.code, "return_code" => output.code };
                for (name, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
                    let text = String::from_utf8_lossy(bytes);
                    result.insert(name, &*text);
                    result.insert(format!("{name}_lines"), text.lines().collect::<Value>());
                }
                applied.stored = result.into();
            }
            PodOperation::Put { container, directory, tree, preserves, .. } => {
                writer.write_files(container, directory, tree, *preserves).await?;
            }
            PodOperation::Remove { container, directory, names } => {
                writer.remove_files(container, directory, names).await?;
            }
            PodOperation::Save { directory, tree, .. } => {
                for (name, file) in tree {
                    let path = directory.join(name);
                    let saved = match &file.content {
                        Some(content) => save_file(&path, content, file.mode),
                        None => std::fs::create_dir_all(&path),
                    };
                    saved.map_err(|cause| Error::new(format!("cannot write `{}`: {cause}", path.display())))?;
                }
            }
        }
        Ok(applied)
    }

    async fn simulate(&self, _: &Change<PodOperation>) -> Result<Applied> {
        Ok(Applied::default())
    }
}

/// Writes a file atomically. An existing file keeps its mode, and a new one gets `mode`, limited by the umask.
fn save_file(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;
    let mut temporary =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(mode & 0o777)).tempfile_in(directory)?;
    if let Ok(old) = path.metadata() {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.write_all(content)?;
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
}

pub(super) fn pod_address(args: &Args) -> Result<ObjectAddress> {
    let name = |option| {
        let name = args.non_empty_text(option).filter(|name| !matches!(*name, "." | "..")).map(str::to_owned);
        name.ok_or_else(|| Error::new(format!("`{option}` is not a name")).at(args.location(option)))
    };
    Ok(ObjectAddress {
        resource: ApiResource::core("Pod", "pods"),
        namespace: Some(name("namespace")?),
        name: name("pod")?,
    })
}

/// The container as the task names it. The pod is not read, so it need not exist.
pub(super) fn unchecked_container(args: &Args) -> Result<Container> {
    Ok(Container {
        pod: pod_address(args)?,
        name: args.non_empty_text("container").unwrap_or("its first container").into(),
    })
}

/// The container that the task names, or else the pod's first container.
pub(super) async fn resolve_container(args: &Args, cluster: &ClusterReader) -> Result<Container> {
    let pod = pod_address(args)?;
    let name = match args.non_empty_text("container") {
        Some(name) => name.into(),
        None => text(&get_existing(cluster, &pod).await?["spec"]["containers"][0]["name"]).into(),
    };
    Ok(Container { pod, name })
}
