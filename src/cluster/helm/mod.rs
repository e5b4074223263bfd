//! Runs the `helm` binary, version 3 or 4.

mod chart;
mod command;
mod config_copies;
mod content;
mod credentials;
mod login;
mod post_render;
mod processes;
mod relay;
mod release;
mod stand_ins;
mod storage;
mod values;
mod version;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::json;
use tempfile::TempDir;

pub(crate) use self::chart::copy_chart;
pub(crate) use self::command::HelmCommand;
pub(crate) use self::config_copies::HelmConfigCopies;
pub(crate) use self::content::digest_files;
pub(crate) use self::credentials::{RepositoryCredentials, registry_key, split_url_credentials};
use self::login::HelmLogin;
pub(crate) use self::post_render::PostRenderer;
pub(crate) use self::processes::HelmProcess;
use self::relay::Relay;
pub(crate) use self::relay::ReleaseStorage;
pub(crate) use self::release::{ListedRelease, RELEASE_STATES, ReleaseDetails, parse_manifest};
pub(crate) use self::stand_ins::stand_in_layer;
pub(crate) use self::storage::StoredRevision;
pub(crate) use self::values::{SetFlag, SetValues, merge_values, parse_set_values};
use super::secret::redact_message;
use super::{ClusterAccess, ClusterClient, Environment, Json};
use crate::controller::{Program, find_program};
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// The `helm` binary, with the environment and the working directory that it runs in.
pub(crate) struct HelmCli {
    program: PathBuf,
    environment: Environment,
    directory: PathBuf,
    /// A temporary directory that only the current user can read. It is deleted when this value is dropped.
    temp_directory: TempDir,
    /// In check mode, the directory with the copy of Helm's configuration that commands work on.
    config_copy: Option<PathBuf>,
    login: Option<HelmLogin>,
    relay: Option<Relay>,
}

/// The output and exit code of one Helm command.
#[derive(Clone, Debug, Default)]
pub(crate) struct HelmOutput {
    pub command: String,
    pub stdout: String,
    pub stderr: String,
    pub code: i32,
}

impl HelmCli {
    /// `program` is a path relative to `directory`, or a name on the environment's `PATH`.
    pub(crate) fn new(program: &str, environment: Environment, directory: PathBuf) -> Result<Self> {
        let program = find_program(program, &environment, &directory).ok_or_else(|| {
            Error::new(format!("cannot find Helm's program `{program}`"))
                .hint("install Helm 3.13 or later on `PATH` (https://helm.sh), or name it with `binary_path`")
        })?;
        Ok(Self {
            program,
            environment,
            directory,
            temp_directory: create_private_directory()?,
            config_copy: None,
            login: None,
            relay: None,
        })
    }

    /// Points Helm at the cluster that `access` describes, by writing a private kubeconfig for it.
    pub(crate) fn use_cluster(&mut self, access: &ClusterAccess) -> Result<()> {
        let mut cluster = access.cluster.clone();
        cluster.server = Some(access.server.clone());
        if cluster.insecure_skip_tls_verify == Some(true) {
            // Helm refuses a kubeconfig that has a CA and also turns verification off.
            cluster.certificate_authority = None;
            cluster.certificate_authority_data = None;
        }
        // A proxy from the environment is left out of the kubeconfig. Helm then reads the variable itself, and so
        // honours `NO_PROXY`.
        let is_proxy = |name: &str| name.to_uppercase().ends_with("_PROXY");
        cluster.proxy_url.take_if(|url| self.environment.iter().any(|(name, value)| is_proxy(name) && value == url));
        let mut user = access.user.clone();
        self.login = HelmLogin::set_up(self, access, &mut user)?;
        self.write_kubeconfig(&json!(cluster), &json!(user))
    }

    /// Points Helm at a release that is stored as Flux stores it. Only `client` decides the cluster and the user.
    pub(crate) async fn use_flux_storage(
        &mut self,
        client: &Arc<ClusterClient>,
        storage: ReleaseStorage,
    ) -> Result<()> {
        self.environment.retain(|name, _| !name.starts_with("HELM_KUBE") && name != "HELM_DRIVER");
        let access = client.transport.access();
        if storage.storage_namespace == storage.namespace && access.cluster.proxy_url.is_none() {
            return self.use_cluster(access);
        }
        let relay = Relay::start(client.clone(), storage).await?;
        // Helm keeps what it discovers under the server's address, which is another each time.
        self.set_variable("KUBECACHEDIR", &self.private_path("discovery"));
        self.write_kubeconfig(&json!({"server": relay.url}), &json!({}))?;
        self.relay = Some(relay);
        Ok(())
    }

    fn write_kubeconfig(&mut self, cluster: &Json, user: &Json) -> Result<()> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "task", "cluster": cluster}],
            "users": [{"name": "task", "user": user}],
            "contexts": [{"name": "task", "context": {"cluster": "task", "user": "task"}}],
            "current-context": "task",
        });
        let file = self.write_private("kubeconfig", &kubeconfig.to_string())?;
        // These variables would override the kubeconfig, and so the task's own options.
        for name in ["CONTEXT", "APISERVER", "TOKEN", "CAFILE", "INSECURE_SKIP_TLS_VERIFY"] {
            self.environment.remove(&format!("HELM_KUBE{name}"));
        }
        self.set_variable("KUBECONFIG", &file);
        Ok(())
    }

    pub(crate) fn set_variable(&mut self, name: &str, path: &Path) {
        self.environment.insert(name.into(), path.display().to_string());
    }

    /// Helm names itself in `managedFields` after its program.
    pub(crate) fn field_manager(&self) -> String {
        self.program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The directory against which Helm resolves relative paths.
    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// A path in a temporary directory that only the current user can read, and that lasts as long as `self`.
    pub(crate) fn private_path(&self, name: &str) -> PathBuf {
        self.temp_directory.path().join(name)
    }

    pub(crate) fn write_private(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.private_path(name);
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(&path, content)?;
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600))
        };
        write().map_err(temp_file_error)?;
        Ok(path)
    }

    /// Whether this is Helm 4 or later, which has renamed some flags.
    pub(crate) async fn is_v4_or_later(&self) -> Result<bool> {
        Ok(version::require_supported(self).await?.major >= 4)
    }

    /// Fails if this Helm is older than `wanted`, which `what` needs.
    pub(crate) async fn require_version(&self, wanted: (u64, u64), what: &str) -> Result<()> {
        let version = version::require_supported(self).await?;
        if (version.major, version.minor) >= wanted {
            return Ok(());
        }
        Err(Error::new(format!("{what} needs Helm {}.{} or later, and this is Helm {version}", wanted.0, wanted.1)))
    }

    /// Returns the path that `helm env` prints for the variable `name`.
    pub(crate) async fn env_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.directory.join(self.run(&HelmCommand::new(&["env", name])).await?.stdout.trim_end()))
    }

    /// The command line as a task's result shows it.
    pub(crate) fn display_command(&self, invocation: &HelmCommand) -> String {
        format!("{} {invocation}", self.program.display())
    }

    /// Runs a command to its end. If the command fails, the error's fields hold its output.
    pub(crate) async fn run(&self, invocation: &HelmCommand) -> Result<HelmOutput> {
        version::require_supported(self).await?;
        self.run_with_any_version(invocation).await
    }

    async fn run_with_any_version(&self, invocation: &HelmCommand) -> Result<HelmOutput> {
        let spawn_error = |cause| Error::new(format!("cannot run `{}`: {cause}", self.program.display()));
        let (arguments, _files) = invocation.to_arguments(self.temp_directory.path()).map_err(temp_file_error)?;
        for directory in &invocation.replaced {
            std::fs::remove_dir_all(directory)
                .map_err(|cause| Error::new(format!("cannot remove `{}`: {cause}", directory.display())))?;
        }
        let mut helm =
            Program::new(&self.program, &self.environment, &self.directory).args(arguments).input(&*invocation.input);
        if invocation.changes_release() {
            // Helm's own `--timeout` bounds these commands. The first Ctrl-C must let them finish, like any other write.
            helm = helm.time_limit(None).shielded_from_ctrl_c();
        }
        tracing::debug!("running `helm {}`", invocation.subcommand());
        let (ended, login_problem) = match &self.login {
            Some(login) => Box::pin(login.attend(helm.output())).await,
            None => (helm.output().await, None),
        };
        let ended = ended.map_err(spawn_error)?;
        let output = HelmOutput {
            command: self.display_command(invocation),
            stdout: ended.stdout_text(),
            stderr: redact_message(&ended.stderr, &Json::Null),
            code: ended.status.code().unwrap_or(-1),
        };
        if ended.status.success() {
            return Ok(output);
        }
        let message = output.stderr.trim().trim_start_matches("Error: ");
        let cause = if message.is_empty() { ended.status.to_string() } else { message.into() };
        let mut failure = Error::new(format!("`helm {}` failed: {cause}", invocation.subcommand()));
        failure.message.extend(login_problem.map(|problem| format!("; {}", problem.message)));
        failure.fields = output.result_fields();
        Err(failure)
    }

    /// Runs a command with `--output=json`, and parses what it prints.
    pub(crate) async fn run_json<T: DeserializeOwned>(&self, invocation: HelmCommand) -> Result<T> {
        // Such a command only reads, so it need not wait for the check of Helm's version.
        let in_json = invocation.clone().option("output", "json");
        let (version, output) = tokio::join!(version::require_supported(self), self.run_with_any_version(&in_json));
        let stdout = version.and(output)?.stdout;
        // Helm may print notes about a download first. The JSON is the last line.
        serde_json::from_str(stdout.trim_end().lines().last().unwrap_or_default()).map_err(|cause| {
            Error::new(format!(
                "cannot read the answer of `helm {}`, at column {}",
                invocation.subcommand(),
                cause.column()
            ))
        })
    }
}

impl HelmOutput {
    /// The output as the fields of a task's result.
    pub(crate) fn result_fields(&self) -> Map {
        let lines = |text: &str| text.lines().map(str::to_owned).collect::<Vec<_>>();
        map! {
            "command" => &self.command,
            "rc" => i64::from(self.code),
            "stdout" => &self.stdout,
            "stdout_lines" => lines(&self.stdout),
            "stderr" => &self.stderr,
            "stderr_lines" => lines(&self.stderr),
        }
    }
}

/// What Helm printed on standard error, if this is the error of a failed Helm command.
pub(crate) fn stderr_of(failure: &Error) -> &str {
    failure.fields.get("stderr").and_then(Value::as_str).unwrap_or_default()
}

fn create_private_directory() -> Result<TempDir> {
    let private = std::fs::Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("runbook-helm-").permissions(private).tempdir().map_err(temp_file_error)
}

fn temp_file_error(cause: std::io::Error) -> Error {
    Error::new(format!("cannot write a temporary file for Helm: {cause}"))
}
