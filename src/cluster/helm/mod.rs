//! Helm, versions 3 and 4, run as its makers' binary.

mod chart;
mod draft;
mod invocation;
mod login;
mod release;
mod values;
mod version;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::json;
use tempfile::TempDir;

pub use self::chart::copy_chart;
pub use self::draft::Drafts;
pub use self::invocation::Invocation;
pub use self::login::{Password, registry_key, split_login};
pub use self::release::{Listed, Release, STATES};
pub use self::values::{Setting, Settings, settings_layer};
use super::secret::scrub;
use super::{Access, Environment, Json};
use crate::controller::{Program, find_program};
use crate::map;
use crate::value::{Error, Map, Result, Value};

/// The program, with the environment and the folder that it runs in.
pub struct Helm {
    program: PathBuf,
    environment: Environment,
    folder: PathBuf,
    /// Only this user can read it, and it goes when this does.
    scratch: TempDir,
    /// The folder with the copy of its settings that it works on, in check mode.
    draft: Option<PathBuf>,
}

/// What one run of the program printed.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub command: String,
    pub stdout: String,
    pub stderr: String,
    pub code: i32,
}

impl Helm {
    /// `program` is a path from `folder`, or a name on the environment's `PATH`.
    pub fn new(program: &str, environment: Environment, folder: PathBuf) -> Result<Self> {
        let program = find_program(program, &environment, &folder).ok_or_else(|| {
            Error::new(format!("cannot find Helm's program `{program}`"))
                .hint("install Helm 3.13 or later on `PATH` (https://helm.sh), or name it with `binary_path`")
        })?;
        Ok(Self { program, environment, folder, scratch: private_folder()?, draft: None })
    }

    /// Aims Helm at the cluster that `access` describes, through a kubeconfig of its own.
    pub fn log_in(&mut self, access: &Access) -> Result<()> {
        let mut cluster = access.cluster.clone();
        cluster.server = Some(access.server.clone());
        if cluster.insecure_skip_tls_verify == Some(true) {
            // Helm refuses a CA that it is not to use.
            (cluster.certificate_authority, cluster.certificate_authority_data) = (None, None);
        }
        // Helm reads the environment's proxy itself, and then heeds `NO_PROXY`.
        let is_proxy = |name: &str| name.to_uppercase().ends_with("_PROXY");
        cluster.proxy_url.take_if(|url| self.environment.iter().any(|(name, value)| is_proxy(name) && value == url));
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "task", "cluster": cluster}],
            "users": [{"name": "task", "user": access.user}],
            "contexts": [{"name": "task", "context": {"cluster": "task", "user": "task"}}],
            "current-context": "task",
        });
        let file = self.write_private("kubeconfig", &kubeconfig.to_string())?;
        // These would beat the kubeconfig, and so the task's own options.
        for name in ["CONTEXT", "APISERVER", "TOKEN", "CAFILE", "INSECURE_SKIP_TLS_VERIFY"] {
            self.environment.remove(&format!("HELM_KUBE{name}"));
        }
        self.set_variable("KUBECONFIG", &file);
        Ok(())
    }

    pub fn set_variable(&mut self, name: &str, path: &Path) {
        self.environment.insert(name.into(), path.display().to_string());
    }

    /// Where relative paths count from.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A place that only this user can read, and that lasts as long as `self`.
    pub fn private_path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn write_private(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.private_path(name);
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(&path, content)?;
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600))
        };
        write().map_err(unwritable)?;
        Ok(path)
    }

    /// Whether this is Helm 4 or later, which has renamed some flags.
    pub async fn is_4(&self) -> Result<bool> {
        Ok(version::supported(self).await?.major >= 4)
    }

    /// What `--post-renderer` takes for this program. Helm 4 takes only plugins, so a program is made into one.
    pub async fn post_renderer(&mut self, program: &str) -> Result<String> {
        const NAME: &str = "runbook-post-renderer";
        let Some(path) = find_program(program, &self.environment, &self.folder) else { return Ok(program.into()) };
        if !self.is_4().await? {
            return Ok(path.display().to_string());
        }
        let plugin = json!({
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": NAME,
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": path}]},
        });
        self.write_private(&format!("plugins/{NAME}/plugin.yaml"), &plugin.to_string())?;
        let plugins = self.private_path("plugins");
        for own in std::fs::read_dir(self.setting("HELM_PLUGINS").await?).into_iter().flatten().flatten() {
            std::os::unix::fs::symlink(own.path(), plugins.join(own.file_name())).map_err(unwritable)?;
        }
        self.set_variable("HELM_PLUGINS", &plugins);
        Ok(NAME.into())
    }

    /// One of the paths that `helm env` prints.
    pub async fn setting(&self, name: &str) -> Result<PathBuf> {
        Ok(self.folder.join(self.run(&Invocation::new(&["env", name])).await?.stdout.trim_end()))
    }

    /// The command line as results show it.
    pub fn shown(&self, invocation: &Invocation) -> String {
        format!("{} {invocation}", self.program.display())
    }

    /// Runs a command to its end. A failure holds the output in its fields.
    pub async fn run(&self, invocation: &Invocation) -> Result<Output> {
        version::supported(self).await?;
        self.run_with_any_version(invocation).await
    }

    async fn run_with_any_version(&self, invocation: &Invocation) -> Result<Output> {
        let fault = |cause| Error::new(format!("cannot run `{}`: {cause}", self.program.display()));
        let (words, _files) = invocation.spelled_out(self.scratch.path()).map_err(unwritable)?;
        for folder in &invocation.replaced {
            std::fs::remove_dir_all(folder)
                .map_err(|cause| Error::new(format!("cannot remove `{}`: {cause}", folder.display())))?;
        }
        let mut helm =
            Program::new(&self.program, &self.environment, &self.folder).args(words).input(&*invocation.input);
        if invocation.changes_release() {
            // Helm's own `--timeout` bounds these commands. The first Ctrl-C must let them finish, like any other write.
            helm = helm.time_limit(None).shielded_from_ctrl_c();
        }
        tracing::debug!("running `helm {}`", invocation.verb());
        let ended = helm.output().await.map_err(fault)?;
        let output = Output {
            command: self.shown(invocation),
            stdout: ended.stdout_text(),
            stderr: scrub(&ended.stderr, &Json::Null),
            code: ended.status.code().unwrap_or(-1),
        };
        if ended.status.success() {
            return Ok(output);
        }
        let said = output.stderr.trim().trim_start_matches("Error: ");
        let cause = if said.is_empty() { ended.status.to_string() } else { said.into() };
        let mut failure = Error::new(format!("`helm {}` failed: {cause}", invocation.verb()));
        failure.fields = output.fields();
        Err(failure)
    }

    /// Runs a command that can answer in JSON.
    pub async fn ask<T: DeserializeOwned>(&self, invocation: Invocation) -> Result<T> {
        // Such a command only reads, so it need not wait for the check of Helm's version.
        let in_json = invocation.clone().option("output", "json");
        let (version, output) = tokio::join!(version::supported(self), self.run_with_any_version(&in_json));
        let stdout = version.and(output)?.stdout;
        // Notes on a download may come first. The answer is one line.
        serde_json::from_str(stdout.trim_end().lines().last().unwrap_or_default()).map_err(|cause| {
            Error::new(format!("cannot read the answer of `helm {}`, at column {}", invocation.verb(), cause.column()))
        })
    }
}

impl Output {
    /// As a task's result has them.
    pub fn fields(&self) -> Map {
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
pub fn stderr_of(failure: &Error) -> &str {
    failure.fields.get("stderr").and_then(Value::as_str).unwrap_or_default()
}

fn private_folder() -> Result<TempDir> {
    let private = std::fs::Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("runbook-helm-").permissions(private).tempdir().map_err(unwritable)
}

fn unwritable(cause: std::io::Error) -> Error {
    Error::new(format!("cannot write a temporary file for Helm: {cause}"))
}
