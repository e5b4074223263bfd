//! Works out which versions a `pip` task changes.

use std::collections::BTreeMap;
use std::path::Path;

use super::environment::{DryRun, NO_DRY_RUN, PythonEnvironment};
use super::request::{Request, split_requirement};
use super::undo::EarlierPackages;
use crate::contract::{Args, Context};
use crate::modules::host::description::bind_by_inputs;
use crate::modules::host::files::system_file::{SystemFiles, file_text};
use crate::modules::host::target::HostReader;
use crate::shell::files::StatRequest;
use crate::value::{Error, Result};

/// The version of a package that check mode cannot look up.
const UNKNOWN_VERSION: &str = "(some version)";

#[derive(Default)]
pub(super) struct Forecast {
    /// The versions before and after, by name. An empty one means that the package is not installed.
    pub changes: BTreeMap<String, [String; 2]>,
    /// Whether pip may change more than that, so that only running it tells.
    pub is_open: bool,
    pub earlier: EarlierPackages,
    /// What pip says if there is nothing to do.
    pub stdout: String,
}

/// A task with the Python that it is for.
pub(super) struct PipTask<'a> {
    pub args: &'a Args,
    pub context: &'a Context,
    pub host: &'a HostReader,
    pub python: &'a PythonEnvironment,
    pub request: &'a Request,
    /// False if the virtualenv, pip or the working directory does not exist yet.
    pub can_ask: bool,
}

impl PipTask<'_> {
    pub(super) async fn forecast(&self) -> Result<Forecast> {
        let Self { context, host, python, request, .. } = *self;
        let (listed, is_file_pending) = self.requirements().await?;
        let named: Vec<_> = listed.iter().map(|requirement| split_requirement(requirement)).collect();
        let is_all_named = named.iter().all(Option::is_some) && !request.extra_args.iter().any(|it| is_file_option(it));
        let mut forecast = Forecast::default();
        let dry_run = if request.removes || is_file_pending { None } else { self.dry_run(is_all_named).await? };
        let needs_list = dry_run.as_ref().is_none_or(|dry_run| !dry_run.versions.is_empty());
        if self.can_ask && needs_list {
            forecast.earlier.installed = python.installed(host).await?;
        }
        let kind = python.name();
        let simulated = |name: &str| python.found.is_simulated(&kind, name).then(|| python.found.entry(&kind, name));
        let current = |name: &str| {
            let real = forecast.earlier.installed.get(name).map(|package| package.version.as_str());
            simulated(name).unwrap_or(real).unwrap_or_default().to_owned()
        };
        let named = named.into_iter().flatten();
        if request.removes {
            let present = named.filter(|(name, _)| !current(name).is_empty());
            forecast.changes = present.map(|(name, _)| (name.clone(), [current(&name), String::new()])).collect();
            forecast.is_open = !is_all_named;
        } else if let Some(DryRun { mut versions, stdout }) = dry_run {
            // pip does not see what check mode has simulated.
            for (name, limits) in named {
                let Some(pending) = simulated(&name) else { continue };
                if let Some(version) = exact_version(limits) {
                    versions.insert(name, version.into());
                } else if pending.is_none() {
                    versions.entry(name).or_insert_with(|| UNKNOWN_VERSION.into());
                } else if limits.is_empty() && !upgrades(request) {
                    versions.remove(&name);
                }
            }
            versions.retain(|name, version| simulated(name) != Some(Some(version.as_str())));
            forecast.changes = versions.into_iter().map(|(name, to)| (name.clone(), [current(&name), to])).collect();
            forecast.stdout = stdout;
        } else {
            let mut is_settled = is_all_named && !upgrades(request);
            for (name, limits) in named {
                let (from, exact) = (current(&name), exact_version(limits));
                is_settled &= simulated(&name).is_some();
                if from.is_empty() || exact.is_some_and(|version| version != from) {
                    forecast.changes.insert(name, [from, exact.unwrap_or(UNKNOWN_VERSION).into()]);
                }
            }
            forecast.is_open = !is_settled || !forecast.changes.is_empty();
        }
        if context.check_mode && (is_file_pending || python.found.names(&kind).next().is_some()) {
            bind_by_inputs(context);
        }
        if self.can_ask && (forecast.is_open || forecast.changes.values().any(|[from, _]| !from.is_empty())) {
            forecast.earlier.origins = python.origins(host).await?;
        }
        Ok(forecast)
    }

    /// A failed dry run fails the task, but not in check mode, where an earlier task may bring what it lacks.
    async fn dry_run(&self, is_all_named: bool) -> Result<Option<DryRun>> {
        let Self { args, context, host, python, request, can_ask } = *self;
        if !can_ask || request.builds_in_place() || self.installs_elsewhere() {
            return Ok(None);
        }
        let has_file = args.non_empty_text("requirements").is_some();
        let are_plain_names = is_all_named && !has_file && !upgrades(request);
        let error = match python.dry_run(request, are_plain_names, host).await? {
            Ok(dry_run) => return Ok(Some(dry_run)),
            Err(error) => error,
        };
        let has_dry_run = !error.message.contains(NO_DRY_RUN) && !error.message.contains("--report");
        if context.check_mode {
            bind_by_inputs(context);
            if has_dry_run {
                let cause = error.message.lines().next_back().unwrap_or_default();
                context.warn(format!("pip's dry run failed, so the task counts as changed: {cause}"));
            }
        } else if has_dry_run {
            let failure = Error::new(format!("\n:stderr: {}", error.message));
            return Err(failure.field("cmd", python.command_line(request)));
        }
        Ok(None)
    }

    /// Whether the packages go where pip does not list them.
    pub(super) fn installs_elsewhere(&self) -> bool {
        self.request.has_option(&["-t", "--target", "--prefix", "--root", "--python"])
            || ["PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"].iter().any(|name| self.context.environment.contains_key(*name))
    }

    /// The requirements in `name` and in the file, and whether check mode has simulated a change to that file.
    async fn requirements(&self) -> Result<(Vec<String>, bool)> {
        let Self { args, context, host, python, request, .. } = *self;
        let mut requirements = request.packages.clone();
        let Some(path) = args.non_empty_text("requirements") else { return Ok((requirements, false)) };
        let request = StatRequest::literal(&Path::new(python.found.text("directory")).join(path));
        let files = SystemFiles::read(args, context, host, [request]).await?;
        match file_text(files.file(0)).ok().flatten() {
            Some(text) => {
                let lines =
                    text.trim_start_matches('\u{feff}').lines().map(|line| line.split('#').next().unwrap_or(line));
                requirements.extend(lines.map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
            }
            // This stands for requirements that are not known, because it is no name.
            None => requirements.push("-r".into()),
        }
        Ok((requirements, host.files().is_simulated(&files.file(0).real_path)))
    }
}

fn is_file_option(word: &str) -> bool {
    word.starts_with("-r") || word.starts_with("--requirement")
}

fn upgrades(request: &Request) -> bool {
    request.has_option(&["-U", "--upgrade", "-I", "--ignore-installed", "--force-reinstall"])
}

fn exact_version(limits: &str) -> Option<&str> {
    let version = limits.rsplit(']').next()?.trim().strip_prefix("==")?.trim();
    (!version.contains(['*', ',', ';', '=', ' '])).then_some(version)
}
