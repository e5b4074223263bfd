//! `k8s_cp`: copies files to or from a container. Only those that differ are written.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::login::LOGIN;
use super::options::{GROUPS, filled};
use super::pod::{CONTAINER, Operation, Pod, container, pod_address, supposed_container};
use crate::cluster::{ClusterReader, Container, ContainerFile, ContainerFiles};
use crate::contract::{Args, Change, Context, Diff, Effect, Module, Param, ParamKind, Plan, Rule, Spec, Subject};
use crate::map;
use crate::value::{Error, Result};

const OPTIONS: &[Param] = &[
    Param::new("state", ParamKind::Choice(&["to_pod", "from_pod"]), "Which way to copy.").default("to_pod"),
    Param::new("remote_path", ParamKind::Text, "The file or folder in the container.").required(),
    Param::new("local_path", ParamKind::Text, "The file or folder here. A copy goes into a folder that exists."),
    Param::new("content", ParamKind::Text, "The text of the file to write in the container."),
    Param::new("no_preserve", ParamKind::Bool, "Do not carry owners and modes into the container.").default("false"),
];

pub(super) struct CopyFiles;

pub(super) struct Sides {
    server: String,
    container: Container,
    /// Where both trees are rooted, on the side that is written.
    folder: PathBuf,
    wanted: ContainerFiles,
    present: ContainerFiles,
}

impl Module for CopyFiles {
    const SPEC: &'static Spec = &Spec {
        names: &["kubernetes.core.k8s_cp", "community.kubernetes.k8s_cp"],
        summary: "Copy files to or from a pod",
        params: &[CONTAINER, OPTIONS, LOGIN],
        rules: &[
            Rule::AtMostOne(&["local_path", "content"]),
            Rule::AtLeastOne(&["local_path", "content"]),
            Rule::RequiredIf("state", "from_pod", &["local_path"]),
        ],
        returns: &[("result", "How many files differed, in words.")],
        groups: GROUPS,
        ..Spec::BASE
    };
    type Target = Pod;
    type Observation = Sides;

    async fn observe(args: &Args, context: &Context, cluster: &ClusterReader) -> Result<Sides> {
        let is_empty = |name: &&str| args.text(name).is_some() && filled(args, name).is_none();
        if let Some(name) = ["remote_path", "local_path"].into_iter().find(is_empty) {
            return Err(Error::new(format!("`{name}` is empty")).at(args.location(name)));
        }
        // A pod that an earlier task of a check would have started, or its workload would, cannot be looked into.
        let is_supposed = cluster.has_simulated_changes_in(args.required_text("namespace"))
            && cluster.get(&pod_address(args)?).await?.is_none_or(|pod| pod["status"]["startTime"].is_null());
        let container = if is_supposed { supposed_container(args)? } else { container(args, cluster).await? };
        let server = cluster.server().into();
        let mut sides = Sides {
            server,
            container,
            folder: PathBuf::new(),
            wanted: ContainerFiles::new(),
            present: ContainerFiles::new(),
        };
        match (is_fetch(args), is_supposed) {
            (true, true) => context.warn(format!("{} does not run yet, so its files are unknown", sides.container)),
            (true, false) => sides.look_to_fetch(args, context, cluster).await?,
            (false, _) => sides.look_to_send(args, context, Some(cluster).filter(|_| !is_supposed)).await?,
        }
        Ok(sides)
    }

    fn plan(args: &Args, sides: &Sides) -> Result<Plan<Operation>> {
        let Sides { server, container, folder, wanted, present } = sides;
        let preserves = !is_fetch(args) && !args.flag("no_preserve") && args.get("content").is_none();
        let (mut old, mut new) = (ContainerFiles::new(), ContainerFiles::new());
        for (path, file) in wanted {
            match present.get(path) {
                Some(was) if was.content.is_some() != file.content.is_some() => {
                    let path = folder.join(path);
                    return Err(Error::new(format!(
                        "`{}` is a file on one side and a folder on the other",
                        path.display()
                    )));
                }
                Some(was) if was.content == file.content && (!preserves || was.mode == file.mode) => continue,
                was => old.extend(was.map(|was| (path.clone(), was.clone()))),
            }
            new.insert(path.clone(), file.clone());
        }
        let operation = |tree, preserves| {
            if is_fetch(args) {
                return Operation::Save { folder: folder.clone(), tree };
            }
            Operation::Put { container: container.clone(), folder: folder.display().to_string(), tree, preserves }
        };
        let result = map! { "result" => format!("{} of {} files and folders differed", new.len(), wanted.len()) };
        let change = (!new.is_empty()).then(|| Change {
            subject: Subject {
                target: server.clone(),
                name: format!("{container} {}", args.required_text("remote_path")),
            },
            effect: Effect::Known(Diff {
                before: listing(folder, &old, ""),
                after: listing(folder, &new, ", copied"),
                ..Diff::default()
            }),
            undo: (old.len() == new.len()).then(|| operation(old, true)),
            operation: operation(new, preserves),
        });
        Ok(Plan { result, changes: change.into_iter().collect() })
    }
}

fn is_fetch(args: &Args) -> bool {
    args.required_text("state") == "from_pod"
}

impl Sides {
    async fn look_to_send(&mut self, args: &Args, context: &Context, cluster: Option<&ClusterReader>) -> Result<()> {
        let remote = args.required_text("remote_path");
        let is_folder = match cluster {
            Some(cluster) => remote.ends_with('/') || cluster.is_directory(&self.container, remote).await?,
            None => remote.ends_with('/'),
        };
        let (tree, own_name) = match args.text("local_path") {
            Some(local) => {
                let direct = context.controller().absolute(local);
                let found = context.scope.find_file("files", local);
                let found = found.or_else(|error| {
                    if direct.exists() { Ok(direct) } else { Err(error.at(args.location("local_path"))) }
                })?;
                (read_tree(&found)?, last_part(local))
            }
            None if is_folder => {
                return Err(Error::new(format!("`content` cannot be written to the folder `{remote}`")));
            }
            None => {
                let content = Some(args.required_text("content").into());
                (
                    ContainerFiles::from([(PathBuf::new(), ContainerFile { content, mode: 0o600, user: 0, group: 0 })]),
                    "",
                )
            }
        };
        self.place(tree, own_name, remote.as_ref(), is_folder);
        if let Some(cluster) = cluster {
            let names: Vec<_> = self.wanted.keys().filter_map(|path| path.iter().next()?.to_str()).dedup().collect();
            match cluster.read_files(&self.container, &self.folder.to_string_lossy(), &names).await {
                Ok(present) => self.present = present,
                // One file that cannot be read, such as a dangling link, must not stop the copy.
                Err(error) if error.fields.is_empty() => {
                    context.warn(format!("all files count as new: {}", error.message))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn look_to_fetch(&mut self, args: &Args, context: &Context, cluster: &ClusterReader) -> Result<()> {
        let (remote, local) = (args.required_text("remote_path"), args.required_text("local_path"));
        let (folder, name) = split(remote.as_ref());
        let found = cluster.read_files(&self.container, &folder.to_string_lossy(), &[&name.to_string_lossy()]).await?;
        if found.is_empty() {
            return Err(
                Error::new(format!("there is no `{remote}` in {}", self.container)).at(args.location("remote_path"))
            );
        }
        let tree = found.into_iter().map(|(path, file)| (path.strip_prefix(name).unwrap_or(&path).into(), file));
        let path = context.controller().absolute(local);
        self.place(tree.collect(), last_part(remote), &path, local.ends_with('/') || path.is_dir());
        for name in self.wanted.keys() {
            let path = self.folder.join(name);
            if path.exists() {
                self.present.insert(name.clone(), read_file(&path)?);
            }
        }
        Ok(())
    }

    /// Puts the tree under its own name in a folder, or else makes it the destination.
    fn place(&mut self, tree: ContainerFiles, own_name: &str, destination: &Path, is_folder: bool) {
        let (folder, name) = if is_folder { (destination, own_name.as_ref()) } else { split(destination) };
        self.folder = folder.into();
        let placed = tree.into_iter().map(|(path, file)| (name.iter().chain(&path).collect::<PathBuf>(), file));
        self.wanted = placed.filter(|(path, _)| !path.as_os_str().is_empty()).collect();
    }
}

/// Empty for `folder/` and `folder/.`, which stand for what is in the folder.
fn last_part(path: &str) -> &str {
    path.rsplit('/').next().filter(|name| !matches!(*name, "." | "..")).unwrap_or_default()
}

fn split(path: &Path) -> (&Path, &Path) {
    let here = Path::new(".");
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => (if folder.as_os_str().is_empty() { here } else { folder }, name.as_ref()),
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
    let about = path.metadata().map_err(failed)?;
    if !about.is_file() && !about.is_dir() {
        return Err(Error::new(format!("`{}` is neither a file nor a folder", path.display())));
    }
    let content = about.is_file().then(|| std::fs::read(path)).transpose().map_err(failed)?;
    Ok(ContainerFile { content, mode: about.mode() & 0o7777, user: about.uid().into(), group: about.gid().into() })
}

/// Without the contents, which may be secret.
fn listing(folder: &Path, tree: &ContainerFiles, remark: &str) -> String {
    let lines = tree.iter().map(|(path, file)| {
        let what = file.content.as_ref().map_or("folder".into(), |content| format!("{} bytes", content.len()));
        format!("{}: {what}, mode {:04o}{remark}\n", folder.join(path).display(), file.mode)
    });
    lines.collect()
}
