//! `runbook galaxy install`, for roles, for collections or for both.

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;

use super::{RolesPathFlag, ServerChoice};
use crate::cli::config_file;
use crate::cli::setup::CommandSetup;
use crate::controller::{Controller, config};
use crate::galaxy::collections::{self, CollectionOptions};
use crate::galaxy::roles::RoleOptions;
use crate::galaxy::{CollectionRequirement, Installer, Reinstall, Requirements, RoleRequirement, ServerFlags, Servers};
use crate::python::collection_root;
use crate::value::{Error, Result, Value};

#[derive(Args)]
pub(super) struct InstallFlags {
    /// What to install: names, Git repositories, URLs or paths
    #[arg(value_name = "NAME", conflicts_with = "requirements_file")]
    names: Vec<String>,
    /// A file that lists what to install
    #[arg(short, long, alias = "role-file", value_name = "FILE")]
    requirements_file: Option<PathBuf>,
    /// Replace what is installed already
    #[arg(short, long)]
    force: bool,
    /// Replace its dependencies too
    #[arg(long, conflicts_with = "no_deps")]
    force_with_deps: bool,
    /// Install no dependencies
    #[arg(short, long)]
    no_deps: bool,
    /// Go on with the rest if one cannot be installed
    #[arg(short, long)]
    ignore_errors: bool,
}

#[derive(Args)]
pub(super) struct RoleFlags {
    #[command(flatten)]
    path: RolesPathFlag,
    /// Leave a role from Git a repository
    #[arg(short = 'g', long)]
    keep_scm_meta: bool,
}

#[derive(Args)]
pub(super) struct CollectionFlags {
    /// Replace installed collections with the newest versions that fit
    #[arg(short = 'U', long)]
    upgrade: bool,
    /// Let a collection's pre-release count as its newest version
    #[arg(long)]
    pre: bool,
    /// Ask no Galaxy server for collections
    #[arg(long)]
    offline: bool,
    /// Install collections without checking their signatures
    #[arg(long)]
    pub disable_gpg_verify: bool,
    /// Use no cached replies, as runbook never does
    #[arg(long = "no-cache", alias = "clear-response-cache", hide = true)]
    _no_cache: bool,
}

impl InstallFlags {
    /// Installs the kinds whose flags are given. The path is that of `--collections-path`.
    pub(super) async fn install(
        &self,
        role_flags: Option<&RoleFlags>,
        collection_flags: Option<(&CollectionFlags, Option<&Path>)>,
        server: &ServerChoice,
        setup: &CommandSetup,
    ) -> Result<()> {
        let controller = &*setup.controller;
        let mut listed = self.requirements(role_flags.is_some(), controller)?;
        let has_roles_path = role_flags.is_some_and(|flags| !flags.path.roles_path.is_empty());
        if (collection_flags.is_none() || has_roles_path) && !std::mem::take(&mut listed.collections).is_empty() {
            let message = "the file's collections are left out: `galaxy collection install -r` installs them";
            if collection_flags.is_some() {
                controller.warn(message, None);
            } else {
                setup.console.print_stderr(message);
            }
        }
        if role_flags.is_none() && listed.is_plain_list {
            return Err(Error::new("a requirements file that is only a list holds roles")
                .hint("put collections under the key `collections`"));
        }
        if role_flags.is_none() && !std::mem::take(&mut listed.roles).is_empty() {
            setup.console.print_stderr("the file's roles are left out: `galaxy role install -r` installs them");
        }
        let roles: Vec<_> =
            listed.roles.iter().map(|entry| RoleRequirement::requested(entry, controller)).try_collect()?;
        let collections: Vec<_> =
            listed.collections.iter().map(|entry| CollectionRequirement::requested(entry, controller)).try_collect()?;
        if !collections.is_empty() {
            collections::refuse_signature_settings(controller)?;
        } else if roles.is_empty() {
            setup.console.print("Skipping install, no requirements found");
            return Ok(());
        }
        let print = |line: &str| setup.console.print(line);
        let installer = Installer {
            controller,
            servers: server.servers(controller)?,
            print: &print,
            reinstall: match (self.force_with_deps, self.force) {
                (true, _) => Reinstall::WithDependencies,
                (false, true) => Reinstall::Requested,
                (false, false) => Reinstall::Nothing,
            },
            follows_dependencies: !self.no_deps,
            ignores_errors: self.ignore_errors,
        };
        let no_directory = |setting| Error::new(format!("`{setting}` names no directory to install to"));
        if let Some(flags) = role_flags.filter(|_| !roles.is_empty()) {
            let directory =
                flags.path.directories(controller).into_iter().next().ok_or_else(|| no_directory("roles_path"))?;
            installer.install_roles(roles, &RoleOptions { directory, keeps_git_files: flags.keep_scm_meta }).await?;
        }
        if let Some((flags, path)) = collection_flags.filter(|_| !collections.is_empty()) {
            let configured = controller.config.list(config::COLLECTIONS_PATHS).next().map(Path::new);
            let path = controller.absolute(path.or(configured).ok_or_else(|| no_directory("collections_path"))?);
            let options = CollectionOptions {
                root: collection_root(&path),
                upgrades: flags.upgrade,
                wants_prereleases: flags.pre,
                is_offline: flags.offline,
            };
            installer.install_collections(collections, &options).await?;
        }
        Ok(())
    }

    fn requirements(&self, names_are_roles: bool, controller: &Controller) -> Result<Requirements> {
        let names = self.names.iter().map(Value::from).collect();
        match &self.requirements_file {
            Some(file) => Requirements::read(file, controller),
            None if self.names.is_empty() => {
                Err(Error::bad_options("nothing to install is named").hint("give names, or a file with `-r`"))
            }
            None if names_are_roles => Ok(Requirements { roles: names, ..Requirements::default() }),
            None => Ok(Requirements { collections: names, ..Requirements::default() }),
        }
    }
}

impl ServerChoice {
    fn servers(&self, controller: &Controller) -> Result<Servers> {
        let flags = ServerFlags {
            server: self.server.as_deref().filter(|server| !server.is_empty()),
            token: self.token.as_deref().filter(|token| !token.is_empty()),
            ignores_certificates: self.ignore_certs,
            timeout: self.timeout,
        };
        Servers::new(&flags, &config_file::galaxy_servers(controller)?, controller)
    }
}
