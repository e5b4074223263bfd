//! Services under systemd, SysV init and OpenRC.

mod facts;
mod init_script;
mod systemd;
#[cfg(test)]
mod tests;

pub use facts::ServiceFacts;
pub use init_script::SysVInit;
pub use systemd::SYSTEMD;

use super::manage::{Managed, Step, plain_name};
use super::manager::{chosen, unsupported};
use super::reading::{Reading, warn_of_missing};
use crate::contract::{Args, Change, Context, FreeForm, ModuleEntry, Outcome, Param, ParamKind, Spec, Target};
use crate::modules::host::program::Program;
use crate::modules::host::target::{Host, Operation};
use crate::shell::Script;
use crate::value::{Error, Result};

pub const SERVICE: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(service(args, context)));

const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.service"],
    summary: "Manages a service with `systemd_service`, `sysvinit` or OpenRC, as fits the host, and takes their options.",
    params: &[&[
        Param::new("use", ParamKind::Text, "The module to use. By default the fact `service_mgr`.").default("auto")
    ]],
    free_form: FreeForm::AnyOption,
    ..Spec::BASE
};

const STATE: Param =
    Param::new("state", ParamKind::Choice(&["started", "stopped", "restarted", "reloaded"]), "What to do with it now.");
const ENABLED: Param = Param::new("enabled", ParamKind::Bool, "Whether it starts when the host does.");

async fn service(args: &Args, context: &Context) -> Result<Outcome> {
    let mut given = args.undeclared().clone();
    let manager = chosen("service_mgr", args, context).await?;
    let is_systemd = match manager.as_str() {
        "systemd" | "systemd_service" => true,
        "sysvinit" => return context.execute_module(&ModuleEntry::module::<SysVInit>(), &given).await,
        "openrc" => false,
        "launchd" | "bsdinit" | "runit" | "openwrt_init" | "upstart" | "smf" | "src" | "svc" => {
            return Err(unsupported(format!("the service manager `{manager}`")));
        }
        _ => {
            Host::open(args, context).await?.reader().probe(&Script::new("[ -d /run/systemd/system ]")).await?.code == 0
        }
    };
    if !is_systemd {
        return context.execute_module(&ModuleEntry::module::<init_script::AnyInit>(), &given).await;
    }
    for option in ["pattern", "runlevel", "sleep", "arguments", "args"] {
        if given.remove(option).is_some() {
            context.warn(format!("`{option}` means nothing to systemd"));
        }
    }
    context.execute_module(&SYSTEMD, &given).await
}

fn checked_name(args: &Args) -> Result<&str> {
    let name = plain_name(args, "name", args.required_text("name"))?;
    if name.contains(['*', '?', '[']) {
        return Err(Error::new("`name` cannot be a glob").hint("use a loop").at(args.location("name")));
    }
    Ok(name)
}

/// Fails for a service that the host lacks, unless a change that check mode did not make may bring it.
fn require(name: &str, args: &Args, seen: &Reading, context: &Context) -> Result<()> {
    if !seen.is_behind {
        return Err(Error::new(format!("Could not find the requested service {name}: host")).at(args.location("name")));
    }
    warn_of_missing(context, &format!("the service `{name}`"));
    Ok(())
}

/// One of a service's settings that is on or off.
struct Switch<'a> {
    service: &'a str,
    /// The words for off and for on.
    words: [&'static str; 2],
}

impl Switch<'_> {
    fn part(&self) -> String {
        format!("{}/{}", self.words[1], self.service)
    }

    /// `really`, unless check mode has flipped it.
    fn is_on(&self, seen: &Reading, really: bool) -> bool {
        seen.about(self.words[1], self.service).map_or(really, |word| word == self.words[1])
    }

    fn flip(&self, on: bool, managed: &Managed, commands: Vec<Program>, undo: Vec<Program>) -> Change<Operation> {
        let [before, after] = [!on, on].map(|on| self.words[usize::from(on)]);
        let diff = Some((format!("{before}\n"), format!("{after}\n")));
        managed.change(Step { commands, undo, diff, assumed: vec![(self.part(), after.into())], dependents: None })
    }

    /// A restart or a reload, which cannot be taken back.
    fn renew(&self, was_on: bool, state: &str, managed: &Managed, commands: Vec<Program>) -> Change<Operation> {
        let diff = Some((format!("{}\n", self.words[usize::from(was_on)]), format!("{state}\n")));
        managed.change(Step { commands, diff, assumed: vec![(self.part(), self.words[1].into())], ..Step::default() })
    }
}

const RUNNING: [&str; 2] = ["stopped", "running"];
const AT_BOOT: [&str; 2] = ["disabled", "enabled"];
