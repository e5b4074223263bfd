//! The modules that manage services under systemd, SysV init and OpenRC.

mod facts;
mod init_script;
mod links;
mod systemd;
#[cfg(test)]
mod tests;
mod undo;
mod unit;

pub(super) use facts::ServiceFacts;
pub(super) use init_script::SysVInit;
pub(super) use links::{ChangedLinks, PendingLinks};
pub(super) use systemd::{SYSTEMD, wait_for_unit};
pub(super) use undo::{RestOfRun, ServiceRecord, ServiceSetting};

use super::manager::{run_chosen, run_foreign, select_manager};
use super::operation::{Prediction, Restores, SystemChange, safe_argument};
use super::snapshot::{SystemSnapshot, warn_of_missing};
use crate::contract::{Action, Args, Change, Context, FreeForm, ModuleEntry, Outcome, Param, ParamKind, Spec, Target};
use crate::modules::host::program::HostProgram;
use crate::modules::host::target::{HostOperation, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Result};

pub(super) const SERVICE: ModuleEntry =
    ModuleEntry::composite(SPEC, |args, context| Box::pin(run_service(args, context)));

const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.service"],
    summary: "Manages a service with `systemd_service`, `sysvinit` or OpenRC, as fits the host, and takes their options.",
    params: &[&[
        Param::new("use", ParamKind::Text, "The module to use. By default the fact `service_mgr`.").default("auto")
    ]],
    free_form: FreeForm::AnyOption,
    chooses_module: true,
    ..Spec::BASE
};

const STATE_PARAM: Param =
    Param::new("state", ParamKind::Choice(&["started", "stopped", "restarted", "reloaded"]), "What to do with it now.");
const ENABLED_PARAM: Param = Param::new("enabled", ParamKind::Bool, "Whether it starts at boot.");

type HostChange = Change<HostOperation>;

async fn run_service(args: &Args, context: &Context) -> Result<Outcome> {
    let mut given = args.undeclared().clone();
    let manager = select_manager("service_mgr", args, context).await?;
    let is_systemd = match manager.as_str() {
        "systemd" | "systemd_service" => true,
        "sysvinit" => return run_chosen(&ModuleEntry::module::<SysVInit>(), &given, context).await,
        "openrc" => false,
        "launchd" | "bsdinit" | "runit" | "openwrt_init" | "upstart" | "smf" | "src" | "svc" => {
            return run_foreign(&manager, "service", &given, context).await;
        }
        _ => {
            HostTarget::open(args, context)
                .await?
                .reader()
                .probe(&Script::new("[ -d /run/systemd/system ]"))
                .await?
                .code
                == 0
        }
    };
    if !is_systemd {
        return context.execute_module(&ModuleEntry::module::<init_script::InitScriptService>(), &given).await;
    }
    for option in ["pattern", "runlevel", "sleep", "arguments", "args"] {
        if given.remove(option).is_some() {
            context.warn_in_result(format!("`{option}` means nothing to systemd"));
        }
    }
    run_chosen(&SYSTEMD, &given, context).await
}

fn checked_name(args: &Args) -> Result<&str> {
    let name = safe_argument(args, "name", args.required_text("name"))?;
    if name.contains(['*', '?', '[']) {
        return Err(Error::new("`name` cannot be a glob").hint("use a loop").at(args.location("name")));
    }
    Ok(name)
}

/// Fails because the host lacks the service. It only warns if check mode has simulated a change, which in a real run
/// might install the service. In a rollback, the service may have gone with its package.
fn report_missing_service(name: &str, args: &Args, snapshot: &SystemSnapshot, context: &Context) -> Result<()> {
    if snapshot.is_rolling_back {
        return Ok(());
    }
    if !snapshot.has_simulated_changes {
        return Err(Error::new(format!("Could not find the requested service {name}: host")).at(args.location("name")));
    }
    warn_of_missing(context, &format!("the service `{name}`"));
    Ok(())
}

/// Whether a task with this `state` may act on the service. When a rollback runs its handlers, each service has its earlier
/// state again, so all that is left to them is to make a running one read its configuration.
fn may_act(state: &str, is_running: bool, snapshot: &SystemSnapshot) -> bool {
    !snapshot.is_rolling_back || (is_running && ["restarted", "reloaded"].contains(&state))
}

/// A setting of a service that is either on or off: running, enabled or masked.
struct ServiceToggle<'a> {
    service: &'a str,
    setting: ServiceSetting,
}

impl ServiceToggle<'_> {
    fn label(&self, on: bool) -> &'static str {
        self.setting.labels()[usize::from(on)]
    }

    /// The name of the snapshot section that holds the simulated value.
    fn section_name(&self) -> String {
        format!("{}/{}", self.label(true), self.service)
    }

    /// The value that check mode has simulated, or else the value on the host.
    fn is_on(&self, snapshot: &SystemSnapshot, host_value: bool) -> bool {
        snapshot.entry(self.label(true), self.service).map_or(host_value, |label| label == self.label(true))
    }

    fn restores(&self, was_on: bool, restart: Vec<HostProgram>) -> Restores {
        let record =
            ServiceRecord { service: self.service.into(), setting: self.setting, was_on, restart, was_masked: false };
        match self.setting {
            ServiceSetting::Running => Restores::Service(record),
            ServiceSetting::Enabled | ServiceSetting::Masked => Restores::ServiceLinks(PendingLinks::new(record)),
        }
    }

    fn set(&self, on: bool, commands: Vec<HostProgram>, undo: Vec<HostProgram>) -> SystemChange {
        let [before, after] = [!on, on].map(|on| self.label(on));
        SystemChange {
            commands,
            undo,
            restores: self.restores(!on, Vec::new()),
            diff: Some((format!("{before}\n"), format!("{after}\n"))),
            simulated: vec![(self.section_name(), after.into())],
            prediction: Prediction {
                can_interrupt: !on && matches!(self.setting, ServiceSetting::Running),
                ..Prediction::new(Action::Update, before)
            },
            ..SystemChange::default()
        }
    }

    /// The change for a restart or a reload. `undo` starts or stops the service, whichever gives the state that it had.
    fn restart(&self, was_on: bool, state: &str, commands: Vec<HostProgram>, undo: Vec<HostProgram>) -> SystemChange {
        let before = self.label(was_on);
        SystemChange {
            restores: self.restores(was_on, if was_on { commands.clone() } else { Vec::new() }),
            commands,
            undo,
            diff: Some((format!("{before}\n"), format!("{state}\n"))),
            simulated: vec![(self.section_name(), self.label(true).into())],
            prediction: Prediction { can_interrupt: true, ..Prediction::new(Action::Run, before) },
            ..SystemChange::default()
        }
    }
}
