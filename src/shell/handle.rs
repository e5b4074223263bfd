//! One task's use of a host.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::process::Listener;
use super::script::quote;
use super::{Input, Link, Login, Output, Script};
use crate::value::{Error, Result};

/// What runbook's own scripts rely on, whatever the task's environment says. They enter other users' folders, so `PATH`
/// must lead nowhere from there.
const OWN_SETTINGS: &str = r#"rb_left=$PATH: PATH=
while [ "$rb_left" ]; do
  case $rb_left in /*) PATH=$PATH${rb_left%%:*}: ;; esac
  rb_left=${rb_left#*:}
done
export LC_ALL=C PATH="$PATH/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin""#;

/// Runs scripts on one host, as one user and with one task's environment.
#[derive(Clone)]
pub struct Shell {
    pub(super) link: Arc<Link>,
    pub(super) login: Login,
    added: BTreeMap<String, String>,
}

impl PartialEq for Shell {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.link, &other.link) && self.login == other.login && self.added == other.added
    }
}

impl Shell {
    /// `added` is laid over the environment of the login.
    pub fn new(link: Arc<Link>, login: Login, added: BTreeMap<String, String>) -> Result<Self> {
        match added.keys().find(|name| !super::expand::is_name(name)) {
            Some(name) => Err(Error::new(format!("`{name}` cannot be the name of an environment variable"))),
            None => Ok(Self { link, login, added }),
        }
    }

    /// Runs a script with no input, in one round trip.
    pub async fn run(&self, script: &Script) -> Result<Output> {
        self.feed(script, Input::Bytes(&[])).await
    }

    /// Runs a script in one round trip. It need not read all of its input.
    pub async fn feed(&self, script: &Script, input: Input<'_>) -> Result<Output> {
        self.watch(script, input, None).await
    }

    /// As [`Shell::feed`]. If the script runs for long, the listener hears its output as it comes, in whole lines.
    pub async fn watch(&self, script: &Script, input: Input<'_>, listener: Option<Listener<'_>>) -> Result<Output> {
        self.link.disturbances.fetch_add(1, Ordering::SeqCst);
        let output = self.exchange(script, input, listener).await;
        self.link.disturbances.fetch_add(1, Ordering::SeqCst);
        output
    }

    /// It grows whenever a script that may change the host starts or ends.
    pub(super) fn disturbances(&self) -> u64 {
        self.link.disturbances.load(Ordering::SeqCst)
    }

    /// As [`Shell::run`], for a script that is known to change nothing.
    pub(super) async fn look(&self, script: &Script) -> Result<Output> {
        self.exchange(script, Input::Bytes(&[]), None).await
    }

    async fn exchange(&self, script: &Script, input: Input<'_>, listener: Option<Listener<'_>>) -> Result<Output> {
        let exports: String =
            self.added.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))).collect();
        let settings = if script.is_supervised { "" } else { OWN_SETTINGS };
        let pieces: Vec<_> = [(exports.as_str(), settings)].into_iter().chain(script.pieces()).collect();
        if pieces.iter().any(|(values, _)| values.contains('\0')) {
            return Err(Error::new("a name, argument or environment variable cannot hold a NUL character"));
        }
        // If this future is dropped, so is the process, and the host sees its input end.
        let mut process = self.link.take(&self.login).await?;
        tracing::debug!(script = script.source.map(tracing::field::display), "running");
        let started = Instant::now();
        let output = process.run(&pieces, script.is_supervised, input, listener).await;
        tracing::debug!(code = output.as_ref().ok().map(|output| output.code), elapsed = ?started.elapsed(), "ended");
        self.link.put_back(&self.login, process);
        output
    }

    /// The environment that the task's programs get. It costs no round trip once a shell is running.
    pub async fn environment(&self) -> Result<BTreeMap<String, String>> {
        let process = self.link.take(&self.login).await?;
        let mut environment = BTreeMap::clone(&process.environment);
        self.link.put_back(&self.login, process);
        environment.extend(self.added.clone());
        Ok(environment)
    }
}
