//! Installs and lists collections.

mod build;
mod direct;
mod installed;
mod manifest;
mod resolve;

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use self::direct::StagedCollection;
pub(crate) use self::installed::{installed_in, search_roots};
pub(crate) use self::manifest::Metadata;
use self::resolve::{Candidate, Demand, Origin, Resolver};
use super::requirements::{CollectionOrigin, CollectionRequirement, Source, is_collection_name};
use super::staging::Staging;
use super::transfer::shown;
use super::{Installer, concurrently, file_error, tree, unsupported};
use crate::controller::{Controller, config};
use crate::map;
use crate::python::collection_roots;
use crate::value::{Error, Result, Value, yaml};

pub(crate) struct CollectionOptions {
    /// The `ansible_collections` directory to install to.
    pub root: PathBuf,
    pub upgrades: bool,
    pub wants_prereleases: bool,
    /// Whether no Galaxy server is asked.
    pub is_offline: bool,
}

impl CollectionOptions {
    fn destination(&self, collection: &str) -> PathBuf {
        self.root.join(collection.replace('.', "/"))
    }
}

/// Fails if the settings ask for signatures to be checked.
pub(crate) fn refuse_signature_settings(controller: &Controller) -> Result<()> {
    let config = &controller.config;
    let setting = match config.text(config::GALAXY_REQUIRED_VALID_SIGNATURE_COUNT) {
        _ if config.flag(config::GALAXY_DISABLE_GPG_VERIFY) => return Ok(()),
        _ if config.text(config::GALAXY_GPG_KEYRING).is_some() => "gpg_keyring",
        Some(count) if count.starts_with('+') => "required_valid_signature_count",
        _ => return Ok(()),
    };
    Err(unsupported(&format!("checking signatures, which the setting `{setting}` asks for"))
        .hint("`--disable-gpg-verify` installs without checking them"))
}

impl Installer<'_> {
    /// Nothing is replaced until every collection has been fetched and checked.
    pub(crate) async fn install_collections(
        &self,
        requested: Vec<CollectionRequirement>,
        options: &CollectionOptions,
    ) -> Result<()> {
        (self.print)("Starting galaxy collection install process");
        self.warn_if_out_of_reach(&options.root);
        let staging = Staging::new(&options.root);
        let mut resolver = Resolver::new(self, options);
        let demands = self.gather_demands(requested, &mut resolver, &staging, options).await?;
        if demands.is_empty() {
            (self.print)(
                "Nothing to do. All requested collections are already installed. `--force` installs them again.",
            );
            return Ok(());
        }
        (self.print)("Process install dependency map");
        let candidates = resolver.resolve(demands).await?;
        (self.print)("Starting collection install process");
        let results = concurrently(
            candidates.iter().map(|candidate| self.stage_candidate(candidate, &staging, options)).collect(),
        );
        let mut ready = Vec::new();
        for (candidate, staged) in candidates.iter().zip(results.await) {
            ready.extend(
                self.unless_ignored(&candidate.metadata.label(), staged)?.flatten().map(|path| (candidate, path)),
            );
        }
        // Dependencies go first, because a collection that is installed is taken to have them.
        for (candidate, staged) in ready.into_iter().rev() {
            let label = candidate.metadata.label();
            let destination = options.destination(&candidate.metadata.name);
            (self.print)(&format!("Installing '{label}' to '{}'", destination.display()));
            let placed =
                staging.put_in_place(&staged, &destination).and_then(|()| record_origin(candidate, &options.root));
            if self.unless_ignored(&label, placed)?.is_some() {
                (self.print)(&format!("{label} was installed successfully"));
            }
        }
        Ok(())
    }

    fn warn_if_out_of_reach(&self, root: &Path) {
        let controller = self.controller;
        let is_beside_playbooks = root.parent().is_some_and(|parent| parent.ends_with("collections"));
        if controller.config.flag(config::GALAXY_COLLECTIONS_PATH_WARNING)
            && !is_beside_playbooks
            && !collection_roots(&[], &[], controller).iter().any(|configured| configured == root)
        {
            controller
                .warn(format!("plays will not find `{}`, since it is not in `collections_path`", root.display()), None);
        }
    }

    /// Fetches what does not come from a server, and returns the requirements that do not hold yet.
    async fn gather_demands(
        &self,
        requested: Vec<CollectionRequirement>,
        resolver: &mut Resolver<'_>,
        staging: &Staging,
        options: &CollectionOptions,
    ) -> Result<Vec<Demand>> {
        let mut queue: VecDeque<_> = requested.into_iter().map(|requirement| (requirement, true)).collect();
        let (mut demands, mut fetched) = (Vec::new(), HashSet::new());
        while let Some((CollectionRequirement { origin, range, location }, is_requested)) = queue.pop_front() {
            let locate = |error: Error| error.at(location.as_ref());
            let demand = |name: &str| Demand {
                name: name.into(),
                range: range.clone(),
                dependent: None,
                location: location.clone(),
            };
            let (source, inner) = match origin {
                CollectionOrigin::Direct { source, inner } => (source, inner),
                CollectionOrigin::Galaxy { name, server } => {
                    let server = server.map(|server| self.servers.named(&server, self.controller)).transpose();
                    resolver.sources.extend(server.map_err(locate)?.map(|server| (name.clone(), server)));
                    demands.push(demand(&name));
                    resolver.requested.insert(name);
                    continue;
                }
            };
            if !fetched.insert((source.clone(), inner.clone())) {
                continue;
            }
            for StagedCollection { path, metadata, source: directory } in
                self.stage_source(&source, &inner, staging).await.map_err(locate)?
            {
                let name = metadata.name.clone();
                if let Some(earlier) = resolver.fixed.get(&name).map(|earlier| &earlier.metadata) {
                    if earlier.version == metadata.version {
                        continue;
                    }
                    return Err(locate(Error::new(format!(
                        "both {} and {} are asked for",
                        earlier.label(),
                        metadata.label()
                    ))));
                }
                let others = metadata
                    .dependencies
                    .iter()
                    .filter(|(name, _)| self.follows_dependencies && !is_collection_name(name));
                for (place, version) in others {
                    let dependency = CollectionRequirement::parse(place, Some(version), None, self.controller);
                    queue.push_back((dependency.map_err(|error| locate(error.context(metadata.label())))?, false));
                }
                resolver.requested.extend(is_requested.then(|| name.clone()));
                // A repository can change while its version stays the same, so it is always installed again.
                let has_version = metadata.version.is_some() && !matches!(source, Source::Git(_));
                let is_installed =
                    has_version && resolver.installed(&name).is_some_and(|own| own.version == metadata.version);
                // Building leaves files out, so a source that is in its place already must not be replaced by the result.
                let is_in_place =
                    directory.is_some_and(|directory| tree::is_same(&directory, &options.destination(&name)));
                let origin = if is_installed || is_in_place { Origin::Installed } else { Origin::Staged(path) };
                demands.push(demand(&name));
                resolver.fixed.insert(name, Candidate { metadata, origin });
            }
        }
        let (satisfied, open) = demands.into_iter().partition(|demand: &Demand| {
            let is_new =
                resolver.fixed.get(&demand.name).is_some_and(|fixed| matches!(fixed.origin, Origin::Staged(_)));
            let installed = resolver.installed(&demand.name).filter(|_| !is_new && !options.upgrades);
            installed.is_some_and(|installed| demand.range.allows(installed.version.as_ref()))
        });
        resolver.satisfied = satisfied;
        Ok(open)
    }

    /// Returns the directory in which the candidate is ready, or `None` if it is installed already.
    async fn stage_candidate(
        &self,
        candidate: &Candidate,
        staging: &Staging,
        options: &CollectionOptions,
    ) -> Result<Option<PathBuf>> {
        let label = candidate.metadata.label();
        if !matches!(candidate.origin, Origin::Installed) {
            tree::refuse_own_work(
                &options.destination(&candidate.metadata.name),
                &[".git", manifest::GALAXY_YML],
                manifest::MANIFEST,
            )?;
        }
        let (server, release) = match &candidate.origin {
            Origin::Installed => {
                (self.print)(&format!("'{label}' is already installed, skipping."));
                return Ok(None);
            }
            Origin::Staged(path) => return Ok(Some(path.clone())),
            Origin::Server(server, release) => (server, release),
        };
        (self.print)(&format!("Downloading {}", shown(&release.download_url)));
        let file = server.transport.download(&release.download_url, Some(server), self.controller).await?;
        let actual = manifest::sha256(&file)?;
        if let Some(expected) = release.sha256.as_ref().filter(|expected| **expected != actual) {
            return Err(Error::new(format!(
                "the archive has the checksum {actual}, and the server promised {expected}"
            )));
        }
        let staged = self.stage_archive(&file, staging)?;
        if staged.metadata.label() != label {
            return Err(Error::new(format!("the archive holds {}", staged.metadata.label())));
        }
        Ok(Some(staged.path))
    }
}

/// Writes Ansible's record of the server that a collection came from, and removes those of its other versions.
fn record_origin(Candidate { metadata, origin }: &Candidate, root: &Path) -> Result<()> {
    let prefix = format!("{}-", metadata.name);
    let is_record =
        |name: &str| name.starts_with(&prefix) && Path::new(name).extension().is_some_and(|end| end == "info");
    for entry in root.read_dir().into_iter().flatten().flatten() {
        if is_record(&entry.file_name().to_string_lossy()) {
            fs::remove_dir_all(entry.path()).map_err(file_error("remove", &entry.path()))?;
        }
    }
    let Origin::Server(server, release) = origin else { return Ok(()) };
    let (namespace, name) = metadata.name.split_once('.').unwrap_or_default();
    let base = server.roots.get().and_then(|roots| roots.as_ref().ok()).map_or(&server.url, |roots| &roots.base);
    let record = map! {
        "download_url" => shown(&release.download_url),
        "format_version" => "1.0.0",
        "name" => name,
        "namespace" => namespace,
        "server" => shown(base),
        "signatures" => Vec::<Value>::new(),
        "version" => metadata.version_text(),
        "version_url" => shown(&release.url),
    };
    let directory = root.join(format!("{prefix}{}.info", metadata.version_text()));
    let text = yaml::emit::to_block(&record.into());
    fs::create_dir(&directory)
        .and_then(|()| fs::write(directory.join("GALAXY.yml"), text))
        .map_err(file_error("write", &directory))
}
