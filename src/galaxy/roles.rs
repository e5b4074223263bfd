//! Installs, lists and removes roles.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::git::History;
use super::requirements::{RoleRequirement, Source, list_under};
use super::staging::Staging;
use super::transfer::shown;
use super::versions::tag_order;
use super::{Installer, concurrently, file_error, tree};
use crate::controller::Controller;
use crate::controller::archive;
use crate::map;
use crate::value::{Error, Result, Value, yaml};

/// Ansible's record of an installed role, within the role.
const INSTALL_INFO: &str = "meta/.galaxy_install_info";

pub(crate) struct RoleOptions {
    pub directory: PathBuf,
    /// Whether a role from Git stays a repository.
    pub keeps_git_files: bool,
}

/// A role that is complete in the staging directory.
struct StagedRole {
    path: PathBuf,
    version: Option<String>,
    dependencies: Vec<RoleRequirement>,
}

impl Installer<'_> {
    /// Installs the roles, then their dependencies, and so on. Of several with one name, the first is installed.
    pub(crate) async fn install_roles(&self, requested: Vec<RoleRequirement>, options: &RoleOptions) -> Result<()> {
        (self.print)("Starting galaxy role install process");
        let staging = Staging::new(&options.directory);
        let mut seen = HashSet::new();
        let mut staged_roles = Vec::new();
        let (mut round, mut is_requested) = (requested, true);
        while !round.is_empty() {
            round.retain(|role| seen.insert(role.name.clone()) && self.is_needed(role, is_requested, options));
            let stage = round.iter().map(|role| self.stage_role(role, is_requested, &staging, options)).collect();
            let results = concurrently(stage).await;
            for (role, staged) in std::mem::take(&mut round).into_iter().zip(results) {
                let staged = staged.map_err(|error| error.at(role.location.as_ref()));
                if let Some(mut staged) = self.unless_ignored(&role.name, staged)? {
                    for dependency in
                        staged.dependencies.drain(..).filter(|dependency| !seen.contains(&dependency.name))
                    {
                        (self.print)(&format!("- adding dependency: {}", label(&dependency.name, &dependency.version)));
                        round.push(RoleRequirement { location: role.location.clone(), ..dependency });
                    }
                    staged_roles.push((role.name, staged));
                }
            }
            is_requested = false;
        }
        // A role that is installed is not looked at again, so none is until its dependencies are at hand.
        for (name, staged) in staged_roles {
            let destination = options.directory.join(&name);
            (self.print)(&format!("- extracting {name} to {}", destination.display()));
            if self.unless_ignored(&name, staging.put_in_place(&staged.path, &destination))?.is_some() {
                (self.print)(&format!("- {} was installed successfully", label(&name, &staged.version)));
            }
        }
        Ok(())
    }

    fn is_needed(&self, role: &RoleRequirement, is_requested: bool, options: &RoleOptions) -> bool {
        let path = options.directory.join(&role.name);
        if matches!(&role.source, Some(Source::Path(source)) if tree::is_same(source, &path)) {
            (self.print)(&format!("- {} is already installed, skipping.", role.name));
            return false;
        }
        let is_present = if is_requested { path.join(INSTALL_INFO).is_file() } else { path.is_dir() };
        if !is_present {
            return true;
        }
        let installed = installed_version(&path, self.controller);
        let (name, is_forced) = (&role.name, self.is_forced(is_requested));
        match role.version.as_ref().filter(|wanted| Some(*wanted) != installed.as_ref()) {
            Some(wanted) if is_forced => {
                let earlier = installed.as_deref().unwrap_or("an unknown version");
                (self.print)(&format!("- changing role {name} from {earlier} to {wanted}"));
            }
            Some(wanted) => {
                let flag = if is_requested { "--force" } else { "--force-with-deps" };
                let message =
                    format!("{} is already installed: `{flag}` changes it to {wanted}", label(name, &installed));
                self.controller.warn(message, role.location.as_ref());
            }
            None if is_forced => {}
            None => (self.print)(&format!("- {} is already installed, skipping.", label(name, &installed))),
        }
        is_forced
    }

    async fn stage_role(
        &self,
        role: &RoleRequirement,
        is_requested: bool,
        staging: &Staging,
        options: &RoleOptions,
    ) -> Result<StagedRole> {
        let destination = options.directory.join(&role.name);
        tree::refuse_own_work(&destination, &[".git"], INSTALL_INFO)?;
        if let Some(Source::Path(source)) = &role.source
            && source.ancestors().any(|it| tree::is_same(it, &destination))
        {
            return Err(Error::new(format!("`{}` would be replaced, and holds the source", destination.display())));
        }
        // An empty directory is what a Git submodule leaves before it is fetched.
        if destination.is_file() || destination.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            let occupied = Error::new(format!("`{}` exists, and was not installed from Galaxy", destination.display()));
            if meta_file(&destination, "main").is_none() {
                return Err(occupied.hint("it has no `meta/main.yml`, so not even `--force` replaces it"));
            } else if !self.is_forced(is_requested) {
                return Err(occupied.hint("`--force` replaces it"));
            }
        }
        let directory = staging.new_directory()?;
        let mut version = role.version.clone();
        match &role.source {
            None => version = Some(self.fetch_from_galaxy(role, &directory).await?),
            Some(Source::Git(repository)) if options.keeps_git_files => {
                self.check_out(repository, &directory, History::Whole).await?;
            }
            Some(Source::Git(repository)) => {
                let (clone, packed) = (staging.new_directory()?, staging.new_directory()?.join("role.tar"));
                self.check_out(repository, &clone, History::NotNeeded).await?;
                self.export(&clone, &packed).await?;
                archive::unpack(&packed, &directory)?;
            }
            Some(Source::Url(url)) => {
                (self.print)(&format!("- downloading role from {}", shown(url)));
                archive::unpack(&self.servers.transport.download(url, None, self.controller).await?, &directory)?;
            }
            Some(Source::Path(path)) if path.is_dir() => tree::copy_work_tree(path, &directory, staging)?,
            Some(Source::Path(path)) => archive::unpack(path, &directory)?,
        }
        let path = find_role(&directory)?;
        tree::check_links(&path)?;
        let dependencies =
            if self.follows_dependencies { dependencies_of(&path, self.controller)? } else { Vec::new() };
        let date = jiff::Timestamp::now().strftime("%a %b %e %H:%M:%S %Y").to_string();
        let info = yaml::emit::to_block(&map! { "install_date" => date, "version" => version.clone() }.into());
        let info_file = path.join(INSTALL_INFO);
        // The role may bring a link of this name, whose target must stay as it is.
        let _ = fs::remove_file(&info_file);
        fs::write(&info_file, info).map_err(file_error("write", &info_file))?;
        Ok(StagedRole { path, version, dependencies })
    }

    /// Unpacks the role from the first server that has it, and returns its version.
    async fn fetch_from_galaxy(&self, role: &RoleRequirement, directory: &Path) -> Result<String> {
        let (owner, name) = role.src.rsplit_once('.').ok_or_else(|| {
            Error::new(format!("`{}` is not a name like `owner.role`, a URL or an existing archive", role.src))
        })?;
        (self.print)(&format!("- downloading role '{name}', owned by {owner}"));
        let mut failure = None;
        for server in &self.servers.searched {
            let listing = match server.role(owner, name, self.controller).await {
                Ok(Some(listing)) => listing,
                Ok(None) => continue,
                Err(error) => {
                    failure.get_or_insert(error);
                    continue;
                }
            };
            if let Some(error) = failure {
                self.controller.warn(format!("a Galaxy server is passed over: {error}"), None);
            }
            let tags = listing.versions.keys().sorted_by_key(|tag| tag_order(tag)).collect_vec();
            let version = role.version.as_ref().or(tags.last().copied()).unwrap_or(&listing.default_branch);
            if !tags.is_empty() && !tags.contains(&version) && *version != listing.default_branch && version != "master"
            {
                let error = Error::new(format!("the role has no version `{version}`"));
                return Err(error.hint(format!("the newest are {}", tags.iter().rev().take(10).join(", "))));
            }
            let url = listing.archive_url(version);
            (self.print)(&format!("- downloading role from {}", shown(&url)));
            archive::unpack(&server.transport.download(&url, Some(server), self.controller).await?, directory)?;
            return Ok(version.clone());
        }
        let servers = self.servers.searched.iter().map(|server| shown(&server.url)).join(", ");
        Err(failure.unwrap_or_else(|| Error::new(format!("`{}` was not found on {servers}", role.src))))
    }
}

fn label(name: &str, version: &Option<String>) -> String {
    version.as_ref().map_or_else(|| name.into(), |version| format!("{name} ({version})"))
}

fn meta_file(role: &Path, name: &str) -> Option<PathBuf> {
    ["yml", "yaml"].iter().map(|extension| role.join(format!("meta/{name}.{extension}"))).find(|path| path.is_file())
}

/// The role is the directory nearest to the top that has a `meta/main.yml`. Those further down belong to its tests.
fn find_role(unpacked: &Path) -> Result<PathBuf> {
    let directories = tree::list(unpacked, |_, entry| entry.file_type().is_dir() && entry.file_name() != ".git")?;
    let below = directories.into_iter().map(|(_, entry)| entry).sorted_by_key(walkdir::DirEntry::depth);
    let mut candidates = [unpacked.to_owned()].into_iter().chain(below.map(walkdir::DirEntry::into_path));
    candidates.find(|path| meta_file(path, "main").is_some()).ok_or_else(|| Error::new("it has no `meta/main.yml`"))
}

fn dependencies_of(role: &Path, controller: &Controller) -> Result<Vec<RoleRequirement>> {
    let load = |name| meta_file(role, name).map_or(Ok(Value::Null), |path| controller.load(&path));
    let mut entries = load("main")?.as_map().map_or(Ok(Vec::new()), |meta| list_under(meta, "dependencies"))?;
    match load("requirements")? {
        Value::Null => {}
        Value::List(more) => entries.extend_from_slice(&more),
        other => return Err(Error::new(format!("its `meta/requirements.yml` must be a list, not {}", other.kind()))),
    }
    entries.iter().filter_map(|entry| RoleRequirement::dependency(entry, controller).transpose()).collect()
}

fn installed_version(role: &Path, controller: &Controller) -> Option<String> {
    let info = controller.load(&role.join(INSTALL_INFO)).ok()?;
    info.get("version").filter(|version| version.is_truthy()).map(Value::to_string)
}

/// The name of each role in the directory, with its version if that is known.
pub(crate) fn installed_in(directory: &Path, controller: &Controller) -> Vec<(String, Option<String>)> {
    let roles = directory.read_dir().into_iter().flatten().flatten();
    let roles = roles.filter(|entry| meta_file(&entry.path(), "main").is_some());
    let described =
        roles.map(|entry| (entry.file_name().to_string_lossy().into(), installed_version(&entry.path(), controller)));
    described.sorted().collect()
}

/// Removes the role from the first of the directories that has it, and returns whether one did.
pub(crate) fn remove(name: &str, directories: &[PathBuf]) -> Result<bool> {
    let inner = archive::inner_path(Path::new(name)).filter(|inner| !inner.as_os_str().is_empty());
    let inner = inner.ok_or_else(|| Error::new(format!("`{name}` is not the name of a role")))?;
    let found =
        directories.iter().map(|directory| directory.join(&inner)).find(|path| meta_file(path, "main").is_some());
    found.map_or(Ok(false), |path| fs::remove_dir_all(&path).map(|()| true).map_err(file_error("remove", &path)))
}
