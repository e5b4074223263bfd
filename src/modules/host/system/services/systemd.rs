//! The `systemd_service` module.

use super::undo::wait_until_running;
use super::unit::{SET_RUNTIME_DIR, Unit, read_script, unit_file_probe, unit_name};
use super::{
    ENABLED_PARAM, HostChange, STATE_PARAM, ServiceSetting, ServiceToggle, checked_name, may_act,
    report_missing_service,
};
use crate::contract::{
    Args, Context, Module, ModuleEntry, Outcome, Param, ParamKind, Plan, Rule, SettleInput, Spec, run_module,
};
use crate::map;
use crate::modules::host::description::bind_by_inputs;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{SystemChange, enabled_flags, program, run_after, shell_program};
use crate::modules::host::system::snapshot::{SystemSnapshot, warn_of_missing};
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Shell;
use crate::value::{Error, Result, Value};

pub(crate) const SYSTEMD: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.systemd_service", "ansible.builtin.systemd"],
    summary: "Starts, stops, enables and masks a unit of systemd.",
    params: &[&[
        Param::new(
            "name",
            ParamKind::Text,
            "The unit, one of its aliases, or the path of its file. Alone, it only reads `status`.",
        )
        .aliases(&["service", "unit"]),
        STATE_PARAM,
        ENABLED_PARAM,
        Param::new("masked", ParamKind::Bool, "Whether it is masked, so that it cannot be started."),
        Param::new("daemon_reload", ParamKind::Bool, "First has systemd read its units again.")
            .aliases(&["daemon-reload"]),
        Param::new("daemon_reexec", ParamKind::Bool, "First has systemd start itself anew.")
            .aliases(&["daemon-reexec"]),
        Param::new("scope", ParamKind::Choice(&["system", "user", "global"]), "Whose unit it is.").default("system"),
        Param::new("force", ParamKind::Bool, "Replaces links that are in the way."),
        Param::new("no_block", ParamKind::Bool, "Does not wait for the unit to start or stop."),
    ]],
    rules: &[
        Rule::Requires("state", &["name"]),
        Rule::Requires("enabled", &["name"]),
        Rule::Requires("masked", &["name"]),
    ],
    returns: &[
        ("name", "The unit."),
        ("status", "Its properties before the task, from `systemctl show`."),
        ("state", "`started` or `stopped`, if `state` is given."),
        ("enabled", "Whether it is enabled, if `enabled` is given."),
    ],
    ..Spec::BASE
};

/// The probe for whether a unit runs. Its arguments are the scope's flag and the unit's name. systemd remembers a unit whose
/// file has gone until it reloads, but `cat` fails for it. That also fails if only a drop-in has gone, or a file has
/// come back that systemd has not read yet, so `is-enabled`, which looks at the disk, must agree.
const RUNNING_PROBE: &str = r#"systemctl "$1" is-active -- "$2" 2>/dev/null
systemctl "$1" cat -- "$2" >/dev/null 2>&1 ||
  case $(systemctl "$1" is-enabled -- "$2" 2>/dev/null) in '' | not-found) echo absent ;; esac"#;

/// The undos that start and stop a unit, with the same arguments. The rollback may have restored the unit's file, and
/// systemd refuses to start a unit that has just failed several times.
const DAEMON_RELOAD_SCRIPT: &str = r#"systemctl "$1" daemon-reload || :"#;
const START_AGAIN_SCRIPT: &str = r#"systemctl "$1" reset-failed -- "$2" 2>/dev/null
systemctl "$1" start -- "$2""#;
const STOP_AGAIN_SCRIPT: &str = r#"systemctl "$1" stop -- "$2" || ! systemctl "$1" --quiet is-active -- "$2" || exit
systemctl "$1" reset-failed -- "$2" 2>/dev/null || :"#;

fn unit_script(code: &'static str, scope_flag: &str, name: &str) -> HostProgram {
    shell_program(&[SET_RUNTIME_DIR, code], [scope_flag, name])
}

pub(crate) async fn wait_for_unit(name: &str, shell: &Shell) -> Result<()> {
    wait_until_running(&unit_script(RUNNING_PROBE, "--system", name), shell).await
}

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let mut outcome = run_after::<SystemdUnit>(run_module::<DaemonReload>(args, context).await?, args, context).await?;
    // As in Ansible, a task that fails does not count as changed. The report and the journal still have its earlier steps.
    if outcome.failure.is_some() {
        outcome.result = map! { "changed" => false };
    }
    Ok(outcome)
}

fn scope_flag(args: &Args) -> String {
    format!("--{}", args.required_text("scope"))
}

fn systemctl(args: &Args, words: &[&str]) -> HostProgram {
    let scope = (args.text("scope") != Some("system")).then(|| scope_flag(args));
    let options = scope.into_iter().chain(enabled_flags(args, &[("no_block", "--no-block"), ("force", "--force")]));
    let words = ["systemctl".into()].into_iter().chain(options).chain(words.iter().map(|word| (*word).to_owned()));
    if args.text("scope") == Some("user") {
        shell_program(&[SET_RUNTIME_DIR, r#"exec "$@""#], words)
    } else {
        program(words)
    }
}

/// The first half of the module: `daemon_reload` and `daemon_reexec`. It runs first, so that the second half observes
/// the reloaded units.
struct DaemonReload;

impl Module for DaemonReload {
    const SPEC: &'static Spec = SPEC;
    type Target = HostTarget;
    type Observation = SystemSnapshot;

    async fn observe(_: &Args, context: &Context, _: &HostReader) -> Result<SystemSnapshot> {
        Ok(SystemSnapshot::empty(context))
    }

    fn plan(args: &Args, snapshot: &SystemSnapshot) -> Result<Plan<HostOperation>> {
        let verbs = enabled_flags(args, &[("daemon_reload", "daemon-reload"), ("daemon_reexec", "daemon-reexec")]);
        let commands: Vec<_> = verbs.iter().map(|verb| systemctl(args, &[verb])).collect();
        let daemon = snapshot.resource(format!("systemctl {}", verbs.join(", ")), program(["true"]));
        let change =
            (!commands.is_empty()).then(|| daemon.plan_change(SystemChange { commands, ..SystemChange::default() }));
        Ok(Plan { result: map! { "changed" => false }, changes: change.into_iter().collect() })
    }
}

/// The second half of the module, which masks, enables, starts and stops the unit, in that order.
pub(super) struct SystemdUnit;

impl Module for SystemdUnit {
    const SPEC: &'static Spec = SPEC;
    type Target = HostTarget;
    type Observation = SystemSnapshot;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<SystemSnapshot> {
        if args.get("name").is_none() {
            return Ok(SystemSnapshot::empty(context));
        }
        let name = checked_name(args)?;
        let snapshot = SystemSnapshot::take(host, context, read_script(&scope_flag(args), name)).await?;
        let unit = Unit { given: name, snapshot: &snapshot };
        if let Some(cause) = unit.load_error().filter(|_| !snapshot.is_rolling_back) {
            if !snapshot.has_simulated_changes {
                return Err(Error::new(format!("Error loading unit file '{name}': {cause}")).at(args.location("name")));
            }
            warn_of_missing(context, &format!("a file for `{name}` that systemd can load"));
        }
        if !args.flag("masked") {
            require_unit(args, &snapshot, context)?;
        }
        if args.get("state").is_some() && unit.property("ActiveState").is_none() && snapshot.has("offline") {
            context.warn_in_result("`state` is left out, because no systemd runs in a chroot or offline");
        }
        // A template, its instances and a unit with only `Also=` count as enabled through other units. Check mode cannot
        // follow that.
        let depends_on_others = name.contains('@') || unit.property("UnitFileState") == Some("indirect");
        let has_simulated_links = ["enabled", "masked"].iter().any(|kind| snapshot.names(kind).next().is_some());
        if args.get("enabled").is_some() && depends_on_others && has_simulated_links {
            bind_by_inputs(context);
        }
        Ok(snapshot)
    }

    fn plan(args: &Args, snapshot: &SystemSnapshot) -> Result<Plan<HostOperation>> {
        let unit = Unit { given: args.required_text("name"), snapshot };
        let mut result = map! { "name" => args.text("name"), "status" => unit.status() };
        result.extend(args.get("enabled").map(|enabled| ("enabled".into(), enabled.clone())));
        let state = args.text("state");
        result.extend(state.map(|state| ("state".into(), if state == "stopped" { state } else { "started" }.into())));
        let mut changes = Vec::new();
        if !snapshot.is_rolling_back {
            changes.extend(plan_masked(args, unit));
        }
        if !args.flag("masked") || unit.exists() || snapshot.has_simulated_changes {
            changes.extend(plan_enabled(args, unit).filter(|_| !snapshot.is_rolling_back));
            changes.extend(state.map(|state| plan_state(args, unit, state)).transpose()?.flatten());
        }
        Ok(Plan { result, changes })
    }

    /// As in Ansible, a unit that does not exist is masked before the task fails for its `state` or `enabled`.
    async fn settle(SettleInput { args, observed, context, .. }: SettleInput<'_, Self>) -> Result<()> {
        if args.flag("masked") { require_unit(args, observed, context) } else { Ok(()) }
    }
}

fn require_unit(args: &Args, snapshot: &SystemSnapshot, context: &Context) -> Result<()> {
    let unit = Unit { given: args.required_text("name"), snapshot };
    if unit.exists() || (args.get("state").is_none() && args.get("enabled").is_none()) {
        return Ok(());
    }
    report_missing_service(unit.given, args, snapshot, context)
}

/// The unit's name in simulated sections and in the journal.
fn section_key(name: &str, args: &Args) -> String {
    format!("{}{}", name.trim_end_matches(".service"), scope_flag(args).replace("--system", ""))
}

fn plan_at_boot(args: &Args, unit: Unit, probed: &str, change: SystemChange) -> HostChange {
    let probe = unit_file_probe(&scope_flag(args), probed);
    unit.snapshot.resource(format!("service {} at boot", unit.given), probe).plan_change(change)
}

/// A mask belongs to a name, so masking an alias leaves the unit itself alone.
fn is_masked(args: &Args, unit: Unit) -> bool {
    let key = section_key(unit_name(unit.given), args);
    ServiceToggle { service: &key, setting: ServiceSetting::Masked }.is_on(unit.snapshot, unit.is_masked())
}

fn plan_masked(args: &Args, unit: Unit) -> Option<HostChange> {
    let on = args.get("masked")?.as_bool().filter(|on| *on != is_masked(args, unit))?;
    let name = unit_name(unit.given);
    let [verb, opposite] = [on, !on].map(|on| if on { "mask" } else { "unmask" });
    let toggle = ServiceToggle { service: &section_key(name, args), setting: ServiceSetting::Masked };
    let mut change = toggle.set(on, vec![systemctl(args, &[verb, name])], vec![systemctl(args, &[opposite, name])]);
    change.prediction.failure_prefix = format!("Failed to {verb} the service ({}): ", unit.given);
    Some(plan_at_boot(args, unit, name, change))
}

fn plan_enabled(args: &Args, unit: Unit) -> Option<HostChange> {
    let on = args.get("enabled")?.as_bool()?;
    let toggle = ServiceToggle { service: &section_key(unit.id(), args), setting: ServiceSetting::Enabled };
    let is_enabled = if args.get("masked").and_then(Value::as_bool).unwrap_or_else(|| is_masked(args, unit)) {
        // Under a mask, only an init script can be disabled. The unit's own links stay.
        unit.has_enabled_init_script() && toggle.is_on(unit.snapshot, true)
    } else {
        // A mask hides whether there is more to the unit than its init script, so a doubt leads to the command.
        let may_be_script = !on && unit.is_masked() && unit.has_enabled_init_script();
        toggle.is_on(unit.snapshot, unit.is_enabled() || may_be_script)
    };
    if on == is_enabled {
        return None;
    }
    let (verb, name, undo) =
        if on { ("enable", unit.given, "disable") } else { ("disable", unit_name(unit.given), "enable") };
    let mut change = toggle.set(on, vec![systemctl(args, &[verb, name])], vec![systemctl(args, &[undo, unit.id()])]);
    change.prediction.failure_prefix = format!("Unable to {verb} service {}: ", unit.given);
    Some(plan_at_boot(args, unit, unit.id(), change))
}

fn plan_state(args: &Args, unit: Unit, state: &str) -> Result<Option<HostChange>> {
    let snapshot = unit.snapshot;
    let active = match unit.property("ActiveState") {
        Some(active) => active,
        None if snapshot.has("offline") => return Ok(None),
        // `observe` has warned of a service that an earlier task may bring.
        None if snapshot.has_simulated_changes && !unit.exists() => "inactive",
        None => return Err(Error::new(format!("Service is in unknown state: {}", snapshot.text("show")))),
    };
    // Disabling a unit removes its aliases.
    let is_disabled = args.get("enabled").and_then(Value::as_bool) == Some(false);
    let name = if is_disabled { unit.id() } else { unit_name(unit.given) };
    let toggle = ServiceToggle { service: &section_key(unit.id(), args), setting: ServiceSetting::Running };
    let is_up = ServiceSetting::Running.is_on(active) || (state, active) == ("stopped", "deactivating");
    let is_running = toggle.is_on(snapshot, is_up);
    let verb = match (state, is_running) {
        _ if !may_act(state, is_running && unit.exists(), snapshot) => return Ok(None),
        ("started", true) | ("stopped", false) => return Ok(None),
        ("stopped", true) => "stop",
        (_, false) => "start",
        (_, true) => state.trim_end_matches("ed"),
    };
    let script = |code| unit_script(code, &scope_flag(args), unit.id());
    let commands = vec![systemctl(args, &[verb, name])];
    let start_again = vec![script(DAEMON_RELOAD_SCRIPT), script(START_AGAIN_SCRIPT)];
    let mut change = match verb {
        "stop" => toggle.set(false, commands, start_again),
        "start" => toggle.set(true, commands, vec![script(STOP_AGAIN_SCRIPT)]),
        _ => {
            let again = vec![script(DAEMON_RELOAD_SCRIPT), systemctl(args, &[verb, unit.id()])];
            // The task that had systemd read the run's unit files is not one that a rollback runs again.
            let is_stale = snapshot.is_rolling_back && unit.property("NeedDaemonReload") == Some("yes");
            let change = toggle.restart(true, state, if is_stale { again.clone() } else { commands }, start_again);
            SystemChange { restores: toggle.restores(true, again), ..change }
        }
    };
    if unit.ends_at_once() && verb != "stop" {
        change.simulated.clear();
    }
    change.prediction.failure_prefix = format!("Unable to {verb} service {}: ", unit.given);
    Ok(Some(snapshot.resource(format!("service {}", unit.given), script(RUNNING_PROBE)).plan_change(change)))
}
