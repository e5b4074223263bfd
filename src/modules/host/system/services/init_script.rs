//! The `sysvinit` module, and the `service` module on a host whose services are scripts in `/etc/init.d`.

use super::links::LINKS_FUNCTION;
use super::{
    ENABLED_PARAM, HostChange, STATE_PARAM, ServiceSetting, ServiceToggle, checked_name, may_act,
    report_missing_service,
};
use crate::contract::{Applied, Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::map;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{program, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

const COMMON_PARAMS: &[Param] = &[
    Param::new("name", ParamKind::Text, "The script's name.").aliases(&["service"]).required(),
    STATE_PARAM,
    ENABLED_PARAM,
    Param::new("pattern", ParamKind::Text, "It counts as running if the command line of a process holds this."),
    Param::new("arguments", ParamKind::Text, "More words for the script.").aliases(&["args"]),
];

/// Defines the shell functions `runs`, which succeeds if the service is running, and `levels`, which lists its
/// runlevels. The arguments are the service's name and the `pattern` option. `runs` also reads the output of `status`,
/// because some init scripts succeed whatever the service's state.
const STATUS_FUNCTIONS: &str = r#"name=$1 pattern=$2
runs() {
  if [ "$pattern" ]; then
    for process in /proc/[0-9]*; do
      line=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline")
      case $line in *'runs()'*) ;; *"$pattern"*) return 0 ;; esac
    done
    return 1
  fi
  said=$("/etc/init.d/$name" status 2>&1 </dev/null) || return 1
  [ "$(echo "$said" | wc -l)" -gt 1 ] || case ${said#*"$name"} in *'not run'* | *[Ss]topped* | *' dead'* | *inactive* | *crashed*) return 1 ;; esac
}
levels() {
  for link in /etc/rc?.d/S[0-9][0-9]"$name" /etc/runlevels/*/"$name"; do
    [ -L "$link" ] && link=${link%/*} && link=${link##*/} && link=${link#rc} && echo "${link%.d}"
  done
  :
}"#;

const READ_SCRIPT: &str = r#"has rc-update update-rc.d chkconfig
[ ! -f "/etc/init.d/$name" ] || { part script; ! runs || part runs; }
! command -v rc-update >/dev/null || case $("/etc/init.d/$name" status 2>&1 </dev/null) in *'status: crashed'*) part crashed ;; esac
part levels; levels"#;

/// The probes of a [`super::ServiceRecord`]. Further arguments are the runlevels that count, if not all do.
const ENABLED_PROBE: &str = r#"shift 2; state=disabled
for level in $(levels); do case " ${*:-$level} " in *" $level "*) state=enabled ;; esac; done
echo "$state"; links --system
[ -f "/etc/init.d/$name" ] || echo absent"#;
const RUNNING_PROBE: &str = r#"if runs; then echo running; else echo stopped; fi
[ -f "/etc/init.d/$name" ] || echo absent"#;

pub(crate) struct SysVInit;

/// Implements `service` on a host without systemd, unless the service manager is `sysvinit`.
pub(super) struct InitScriptService;

impl Module for SysVInit {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.sysvinit"],
        summary: "Starts, stops and enables a script of /etc/init.d.",
        params: &[
            COMMON_PARAMS,
            &[
                Param::new("sleep", ParamKind::Int, "Seconds between the stop and the start of a restart.")
                    .default("1"),
                Param::new("runlevels", ParamKind::List(&ParamKind::Text), "The runlevels that `enabled` is about."),
                Param::new("daemonize", ParamKind::Bool, "The script must detach by itself.")
                    .default("false")
                    .unsupported(),
            ],
        ],
        rules: &[Rule::AtLeastOne(&["state", "enabled"])],
        returns: &[("name", "The script's name."), ("status", "Whether `enabled` and the state made a change.")],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = SystemSnapshot;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<SystemSnapshot> {
        let snapshot = read_service(args, context, host).await?;
        if !snapshot.has("script") {
            report_missing_service(args.required_text("name"), args, &snapshot, context)?;
        }
        Ok(snapshot)
    }

    fn plan(args: &Args, snapshot: &SystemSnapshot) -> Result<Plan<HostOperation>> {
        let enabled_change = plan_enabled(args, snapshot)?;
        let state_change = plan_state(args, snapshot, true)?;
        let step_result = |changed: bool| map! { "changed" => changed, "rc" => Value::Null, "stdout" => Value::Null, "stderr" => Value::Null };
        let mut enabled = step_result(enabled_change.is_some());
        enabled
            .extend(args.get("enabled").and(args.get("runlevels")).map(|levels| ("runlevels".into(), levels.clone())));
        let mut status = map! { "enabled" => enabled };
        status.extend(args.get("state").map(|state| (state.clone(), step_result(state_change.is_some()).into())));
        let result = map! { "name" => args.text("name"), "status" => status };
        Ok(Plan { result, changes: enabled_change.into_iter().chain(state_change).collect() })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        let status =
            result.get_mut("status").and_then(Value::as_map_mut).into_iter().flat_map(|steps| steps.values_mut());
        let changed = status.filter_map(Value::as_map_mut).filter(|step| step.is_true("changed"));
        for (step, Applied { stored, .. }) in changed.zip(applied).filter(|(_, change)| !change.stored.is_null()) {
            step.overlay(&map! { "rc" => 0, "stdout" => stored.get("stdout"), "stderr" => stored.get("stderr") });
        }
        Ok(())
    }
}

impl Module for InitScriptService {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.service"],
        params: &[
            COMMON_PARAMS,
            &[
                Param::new("sleep", ParamKind::Int, "Seconds between the stop and the start of a restart."),
                Param::new("runlevel", ParamKind::Text, "The runlevel of OpenRC that `enabled` is about.")
                    .default("default"),
            ],
        ],
        ..*SysVInit::SPEC
    };
    type Target = HostTarget;
    type Observation = SystemSnapshot;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<SystemSnapshot> {
        let snapshot = read_service(args, context, host).await?;
        // As in Ansible, a service that OpenRC does not have counts as stopped and disabled.
        let turns_on = args.flag("enabled") || args.text("state").is_some_and(|state| state != "stopped");
        if !snapshot.has("script") && (turns_on || !snapshot.has("has/rc-update")) {
            report_missing_service(args.required_text("name"), args, &snapshot, context)?;
        }
        Ok(snapshot)
    }

    fn plan(args: &Args, snapshot: &SystemSnapshot) -> Result<Plan<HostOperation>> {
        let state = args.text("state").map(|state| if state == "stopped" { state } else { "started" });
        let mut result: Map = map! { "name" => args.text("name"), "enabled" => args.get("enabled"), "state" => state };
        result.retain(|_, value| !value.is_null());
        Ok(Plan {
            result,
            changes: plan_enabled(args, snapshot)?.into_iter().chain(plan_state(args, snapshot, false)?).collect(),
        })
    }
}

async fn read_service(args: &Args, context: &Context, host: &HostReader) -> Result<SystemSnapshot> {
    let name = checked_name(args)?;
    if name.contains('/') {
        return Err(Error::new("`name` cannot hold a `/`").at(args.location("name")));
    }
    let probe =
        Script::new(STATUS_FUNCTIONS).args([name, args.required_text("pattern")]).then(Script::new(READ_SCRIPT));
    SystemSnapshot::take(host, context, probe).await
}

/// Plans the change for the `enabled` option.
fn plan_enabled(args: &Args, snapshot: &SystemSnapshot) -> Result<Option<HostChange>> {
    let enabled = args.get("enabled").and_then(Value::as_bool);
    let Some(on) = enabled.filter(|_| !snapshot.is_rolling_back) else { return Ok(None) };
    let name = args.required_text("name");
    let is_openrc = snapshot.has("has/rc-update");
    let mut levels = args.texts("runlevels");
    if is_openrc && levels.is_empty() {
        levels.push(args.text("runlevel").unwrap_or("default").into());
    }
    let toggle = ServiceToggle { service: name, setting: ServiceSetting::Enabled };
    let has_levels = !levels.is_empty();
    levels.retain(|level| snapshot.text("levels").lines().any(|known| known == level) != on);
    let is_enabled_on_host = if has_levels { levels.is_empty() == on } else { !snapshot.text("levels").is_empty() };
    if toggle.is_on(snapshot, is_enabled_on_host) == on {
        return Ok(None);
    }
    let with_levels = |words: &[&str]| program(words.iter().copied().chain(levels.iter().map(String::as_str)));
    let commands = |on: bool| match () {
        () if is_openrc => Ok(vec![with_levels(&["rc-update", if on { "add" } else { "del" }, name])]),
        () if snapshot.has("has/update-rc.d") => {
            let set_enabled = with_levels(&["update-rc.d", name, if on { "enable" } else { "disable" }]);
            Ok(on.then(|| program(["update-rc.d", name, "defaults"])).into_iter().chain([set_enabled]).collect())
        }
        () if snapshot.has("has/chkconfig") => {
            let levels = has_levels.then(|| format!("--level={}", levels.concat()));
            let set_enabled =
                ["chkconfig"].into_iter().chain(levels.as_deref()).chain([name, if on { "on" } else { "off" }]);
            Ok(vec![program(["chkconfig", "--add", name]), program(set_enabled)])
        }
        () => Err(Error::new("the host has no `update-rc.d`, `chkconfig` or `rc-update`").at(args.location("enabled"))),
    };
    let arguments = [name, ""].into_iter().chain(levels.iter().map(String::as_str));
    let probe = shell_program(&[STATUS_FUNCTIONS, LINKS_FUNCTION, ENABLED_PROBE], arguments);
    let change = toggle.set(on, commands(on)?, commands(!on)?);
    Ok(Some(snapshot.resource(format!("service {name} at boot"), probe).plan_change(change)))
}

/// Plans the change for the `state` option. If a stopped service is to be reloaded, `service` starts it, whereas
/// `sysvinit` (`always_reloads`) calls the script's `reload` anyway.
fn plan_state(args: &Args, snapshot: &SystemSnapshot, always_reloads: bool) -> Result<Option<HostChange>> {
    let (name, Some(state)) = (args.required_text("name"), args.text("state")) else { return Ok(None) };
    let unclosed = || Error::new("a quote in `arguments` is never closed").at(args.location("arguments"));
    let arguments = shlex::split(args.required_text("arguments")).ok_or_else(unclosed)?;
    let run = |verb: &str| -> HostProgram {
        program([vec![format!("/etc/init.d/{name}"), verb.into()], arguments.clone()].concat())
    };
    let pattern = args.non_empty_text("pattern").unwrap_or_default();
    let toggle = ServiceToggle { service: name, setting: ServiceSetting::Running };
    let pause =
        args.int("sleep").filter(|seconds| *seconds > 0).map(|seconds| program(["sleep".into(), seconds.to_string()]));
    let is_running = toggle.is_on(snapshot, snapshot.has("runs"));
    let undo = vec![run(if is_running { "start" } else { "stop" })];
    let try_to_stop = || shell_program(&[r#""$@" || :"#], run("stop").words);
    let has_crashed = snapshot.has("crashed") && !is_running;
    // OpenRC takes a crashed service for started, and so does nothing for `start` until `zap` has reset it.
    let reset = has_crashed.then(|| program([format!("/etc/init.d/{name}"), "zap".into()]));
    let start = reset.into_iter().chain([run("start")]);
    let change = match (state, is_running) {
        _ if !may_act(state, is_running, snapshot) => return Ok(None),
        ("started", true) | ("stopped", false) => return Ok(None),
        ("stopped", true) => toggle.set(false, vec![run("stop")], undo),
        // OpenRC's own `restart` is used, because it also restarts the services that depend on this one.
        ("restarted", _) if snapshot.has("has/rc-update") && !has_crashed => {
            toggle.restart(is_running, state, vec![run("restart")], undo)
        }
        // A running service seems stopped if its script has no `status`, so it is stopped anyway. A failure of that
        // `stop` is ignored, because a service that really is stopped may fail to stop.
        ("restarted", _) => {
            let stop = if is_running { run("stop") } else { try_to_stop() };
            toggle.restart(is_running, state, [stop].into_iter().chain(pause).chain(start).collect(), undo)
        }
        ("reloaded", _) if is_running || always_reloads => toggle.restart(is_running, state, vec![run("reload")], undo),
        _ => toggle.set(true, start.collect(), undo),
    };
    let probe = shell_program(&[STATUS_FUNCTIONS, RUNNING_PROBE], [name, pattern]);
    Ok(Some(snapshot.resource(format!("service {name}"), probe).plan_change(change)))
}
