//! `k8s_cp`: copies files to or from a container. Only the files that differ are written.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::auth::AUTH_OPTIONS;
use super::options::ACTION_GROUPS;
use super::pod::{CONTAINER_OPTIONS, PodOperation, PodTarget, pod_address, resolve_container, unchecked_container};
use crate::cluster::{ClusterReader, Container, ContainerFile, ContainerFiles};
use crate::contract::{Args, Change, Context, Diff, Effect, Module, Param, ParamKind, Plan, Rule, Spec, Subject};
use crate::map;
use crate::value::{Error, ErrorKind, Result};

const OPTIONS: &[Param] = &[
    Param::new("state", ParamKind::Choice(&["to_pod", "from_pod"]), "Which way to copy.").default("to_pod"),
    Param::new("remote_path", ParamKind::Text, "The file or directory in the container.").required(),
    Param::new(
        "local_path",
        ParamKind::Text,
        "The local file or directory. If the destination is a directory, the copy goes into it.",
    ),
    Param::new("content", ParamKind::Text, "The text of the file to write in the container."),
    Param::new("no_preserve", ParamKind::Bool, "Do not carry owners and modes into the container.").default("false"),
];

pub(super) struct K8sCopy;

/// The files to copy, and those that the destination already has.
pub(super) struct CopyObservation {
    server: String,
    container: Container,
    /// The directory on the destination side that the paths of both trees are relative to.
    directory: PathBuf,
    wanted: ContainerFiles,
    present: ContainerFiles,
    /// Whether the destination could not be read, so that any file may have been there.
    is_unread: bool,
}

impl Module for K8sCopy {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_cp", "community.kubernetes.k8s_cp"],
        summary: "Copy files to or from a pod",
        params: &[CONTAINER_OPTIONS, OPTIONS, AUTH_OPTIONS],
        rules: &[
            Rule::AtMostOne(&["local_path", "content"]),
            Rule::AtLeastOne(&["local_path", "content"]),
            Rule::RequiredIf("state", "from_pod", &["local_path"]),
        ],
        returns: &[("result", "How many files differed, in words.")],
        groups: ACTION_GROUPS,
        ..Spec::BASE
    };
    type Target = PodTarget;
    type Observation = CopyObservation;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<CopyObservation> {
        let is_empty = |name: &&str| args.text(name).is_some() && args.non_empty_text(name).is_none();
        if let Some(name) = ["remote_path", "local_path"].into_iter().find(is_empty) {
            return Err(Error::new(format!("`{name}` is empty")).at(args.location(name)));
        }
        // In check mode, an earlier task may only have simulated the pod or its workload. Such a pod does not run, so
        // its files cannot be read.
        let is_simulated = cluster.has_simulated_changes_in(args.required_text("namespace"))
            && cluster.get(&pod_address(args)?).await?.is_none_or(|pod| pod["status"]["startTime"].is_null());
        if is_simulated && context.run.mode.is_plan() {
            let reason = format!("{} does not run yet", pod_address(args)?);
            return Err(Error::of_kind(ErrorKind::UnknownInPlan, reason));
        }
        let container =
            if is_simulated { unchecked_container(args)? } else { resolve_container(args, cluster).await? };
        let server = cluster.server().into();
        let mut trees = CopyObservation {
            server,
            container,
            directory: PathBuf::new(),
            wanted: ContainerFiles::new(),
            present: ContainerFiles::new(),
            is_unread: false,
        };
        match (is_download(args), is_simulated) {
            (true, true) => context.warn(format!("{} does not run yet, so its files are unknown", trees.container)),
            (true, false) => trees.observe_download(args, context, cluster).await?,
            (false, _) => trees.observe_upload(args, context, Some(cluster).filter(|_| !is_simulated)).await?,
        }
        Ok(trees)
    }

    fn plan(args: &Args, trees: &CopyObservation) -> Result<Plan<PodOperation>> {
        let CopyObservation { server, container, directory, wanted, present, is_unread } = trees;
        let preserves = !is_download(args) && !args.flag("no_preserve") && args.get("content").is_none();
        let mut old = ContainerFiles::new();
        let mut new = ContainerFiles::new();
        for (path, file) in wanted {
            match present.get(path) {
                Some(existing) if existing.content.is_some() != file.content.is_some() => {
                    let path = directory.join(path);
                    return Err(Error::new(format!(
                        "`{}` is a file on one side and a directory on the other",
                        path.display()
                    )));
                }
                Some(existing) if existing.content == file.content && (!preserves || existing.mode == file.mode) => {
                    continue;
                }
                existing => old.extend(existing.map(|existing| (path.clone(), existing.clone()))),
            }
            new.insert(path.clone(), file.clone());
        }
        let result = map! { "result" => format!("{} of {} files and folders differed", new.len(), wanted.len()) };
        // The journal names each file, as text.
        let created = new.keys().rev().filter(|path| !old.contains_key(*path));
        let can_be_undone = !is_download(args) && !is_unread && new.keys().all(|path| path.to_str().is_some());
        let undo = can_be_undone.then(|| PodOperation::Remove {
            container: container.clone(),
            directory: directory.display().to_string(),
            names: created.map(|path| path.display().to_string()).collect(),
        });
        let change = (!new.is_empty()).then(|| Change {
            subject: Subject {
                target: server.clone(),
                name: format!("{container} {}", args.required_text("remote_path")),
            },
            effect: Effect::Known(Diff {
                before: list_files(directory, &old, ""),
                after: list_files(directory, &new, ", copied"),
                ..Diff::default()
            }),
            operation: if is_download(args) {
                PodOperation::Save { directory: directory.clone(), tree: new, replaced: old }
            } else {
                let (container, directory) = (container.clone(), directory.display().to_string());
                PodOperation::Put { container, directory, tree: new, replaced: old, preserves }
            },
            undo,
        });
        Ok(Plan { result, changes: change.into_iter().collect() })
    }
}

fn is_download(args: &Args) -> bool {
    args.required_text("state") == "from_pod"
}

impl CopyObservation {
    /// Reads the local files and their counterparts in the container. `cluster` is `None` if the pod does not run yet.
    async fn observe_upload(&mut self, args: &Args, context: &Context, cluster: Option<&ClusterReader>) -> Result<()> {
        let remote = args.required_text("remote_path");
        let is_directory = match cluster {
            Some(cluster) => remote.ends_with('/') || cluster.is_directory(&self.container, remote).await?,
            None => remote.ends_with('/'),
        };
        let (tree, source_name) = match args.text("local_path") {
            Some(local) => {
                let direct = context.controller().absolute(local);
                let found = context.scope.find_file("files", local);
                let found = found.or_else(|error| {
                    if direct.exists() { Ok(direct) } else { Err(error.at(args.location("local_path"))) }
                })?;
                (read_tree(&found)?, last_component(local))
            }
            None if is_directory => {
                return Err(Error::new(format!("`content` cannot be written to the directory `{remote}`")));
            }
            None => {
                let content = Some(args.required_text("content").into());
                (
                    ContainerFiles::from([(PathBuf::new(), ContainerFile { content, mode: 0o600, user: 0, group: 0 })]),
                    "",
                )
            }
        };
        self.set_destination(tree, source_name, remote.as_ref(), is_directory);
        if let Some(cluster) = cluster {
            let names: Vec<_> = self.wanted.keys().filter_map(|path| path.iter().next()?.to_str()).dedup().collect();
            match cluster.read_files(&self.container, &self.directory.to_string_lossy(), &names).await {
                Ok(present) => self.present = present,
                // One file that cannot be read, such as a dangling link, must not stop the copy.
                Err(error) if error.fields.is_empty() => {
                    self.is_unread = true;
                    context.warn(format!("all files count as new: {}", error.message));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads the container's files and their local counterparts.
    async fn observe_download(&mut self, args: &Args, context: &Context, cluster: &ClusterReader) -> Result<()> {
        let (remote, local) = (args.required_text("remote_path"), args.required_text("local_path"));
        let (directory, name) = split_parent(remote.as_ref());
        let found =
            cluster.read_files(&self.container, &directory.to_string_lossy(), &[&name.to_string_lossy()]).await?;
        if found.is_empty() {
            return Err(
                Error::new(format!("there is no `{remote}` in {}", self.container)).at(args.location("remote_path"))
            );
        }
        let tree = found.into_iter().map(|(path, file)| (path.strip_prefix(name).unwrap_or(&path).into(), file));
        let path = context.controller().absolute(local);
        self.set_destination(tree.collect(), last_component(remote), &path, local.ends_with('/') || path.is_dir());
        for name in self.wanted.keys() {
            let path = self.directory.join(name);
            if path.exists() {
                self.present.insert(name.clone(), read_file(&path)?);
            }
        }
        Ok(())
    }

    /// Sets the paths that the files are copied to. If `destination` is a directory, the tree goes into it under
    /// `source_name`. Otherwise the tree's root becomes `destination` itself.
    fn set_destination(&mut self, tree: ContainerFiles, source_name: &str, destination: &Path, is_directory: bool) {
        let (directory, name) =
            if is_directory { (destination, source_name.as_ref()) } else { split_parent(destination) };
        self.directory = directory.into();
        let moved = tree.into_iter().map(|(path, file)| (name.iter().chain(&path).collect::<PathBuf>(), file));
        self.wanted = moved.filter(|(path, _)| !path.as_os_str().is_empty()).collect();
    }
}

/// The last component of a path. It is empty for `directory/` and `directory/.`, which mean the directory's contents.
fn last_component(path: &str) -> &str {
    path.rsplit('/').next().filter(|name| !matches!(*name, "." | "..")).unwrap_or_default()
}

fn split_parent(path: &Path) -> (&Path, &Path) {
    let here = Path::new(".");
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) => {
            (if directory.as_os_str().is_empty() { here } else { directory }, name.as_ref())
        }
        _ => (path, here),
    }
}

fn read_tree(root: &Path) -> Result<ContainerFiles> {
    let entries = WalkDir::new(root).follow_links(true).into_iter().map(|entry| {
        let entry = entry.map_err(|cause| Error::new(format!("cannot read `{}`: {cause}", root.display())))?;
        Ok((entry.path().strip_prefix(root).unwrap_or(entry.path()).into(), read_file(entry.path())?))
    });
    entries.collect()
}

fn read_file(path: &Path) -> Result<ContainerFile> {
    let failed = |cause: std::io::Error| Error::new(format!("cannot read `{}`: {cause}", path.display()));
    let metadata = path.metadata().map_err(failed)?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(Error::new(format!("`{}` is neither a file nor a directory", path.display())));
    }
    let content = metadata.is_file().then(|| std::fs::read(path)).transpose().map_err(failed)?;
    Ok(ContainerFile {
        content,
        mode: metadata.mode() & 0o7777,
        user: metadata.uid().into(),
        group: metadata.gid().into(),
    })
}

/// Lists the files for a diff. Their contents are left out, because they may be secret.
pub(super) fn list_files(directory: &Path, tree: &ContainerFiles, remark: &str) -> String {
    let lines = tree.iter().map(|(path, file)| {
        let description = file.content.as_ref().map_or("folder".into(), |content| format!("{} bytes", content.len()));
        format!("{}: {description}, mode {:04o}{remark}\n", directory.join(path).display(), file.mode)
    });
    lines.collect()
}
