//! The `sysctl` module.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{EXPLAINED_FUNCTION, Observed, STATE_PARAM, probe_linux, require_program};
use crate::contract::{Action, Args, Change, Context, Module, Param, ParamKind, Plan, Rule, Spec};
use crate::modules::host::files::system_file::{SystemFiles, file_text, single_line};
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{Prediction, SystemChange, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::{Error, Map, Result, Value};

/// Defines the shell function `show KEY...`, which prints `key = value` for those that exist. A key may be a pattern.
const SHOW_FUNCTION: &str = r#"show() (
  cd /proc/sys || exit 0
  for key; do
    shift
    case $key in *[*?[]*) set -- "$@" $(printf %s "$key" | tr . /) ;; *) set -- "$@" "$key" ;; esac
  done
  [ $# = 0 ] || sysctl -e "$@" 2>/dev/null
)"#;

/// Runs `sysctl` with the arguments after the first. Some versions succeed although the kernel has refused a value.
const WRITE_SCRIPT: &str = r#"write() {
  printed=$(LC_ALL=C sysctl "$@" 2>&1); code=$?
  printf %s "$printed"
  case $printed in *'setting key'*': Invalid argument'* | *'setting key'*': Read-only file system'*) code=1 ;; esac
  return $code
}
words=$1; shift
explained "$words" write "$@""#;

/// Sets each `key=value` that differs. Some versions of `sysctl` cannot write an empty value.
const RESTORE_SCRIPT: &str = r#"for pair; do
  key=${pair%%=*} value=${pair#*=}
  if [ "$(sysctl -n "$key")" = "$value" ]; then :
  elif [ "$value" ]; then sysctl -w "$pair" || exit
  else echo >"/proc/sys/$(printf %s "$key" | tr ./ /.)" || exit
  fi
done"#;

pub(in crate::modules::host::system) struct Sysctl;

impl Module for Sysctl {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.posix.sysctl"],
        summary: "Keeps a kernel parameter in a file, and applies it.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The parameter, such as `vm.swappiness`.").aliases(&["key"]).required(),
            Param::new("value", ParamKind::Text, "Its value. A boolean is 1 or 0.").aliases(&["val"]),
            STATE_PARAM,
            Param::new("sysctl_file", ParamKind::Text, "The file that holds it.").default("/etc/sysctl.conf"),
            Param::new("reload", ParamKind::Bool, "Loads the file if it or the kernel's value differs.")
                .default("true"),
            Param::new("sysctl_set", ParamKind::Bool, "Sets the kernel's value directly.").default("false"),
            Param::new("ignoreerrors", ParamKind::Bool, "Passes over keys that the kernel lacks.").default("false"),
        ]],
        rules: &[Rule::RequiredIf("state", "present", &["value"])],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let (name, _) = requested(args)?;
        let files =
            SystemFiles::read(args, context, host, [StatRequest::new(args.required_text("sysctl_file"))]).await?;
        if !args.flag("reload") && !args.flag("sysctl_set") {
            return Ok(Observed { files, snapshot: SystemSnapshot::empty(context) });
        }
        let text = file_text(files.file(0))?.unwrap_or_default();
        let keys = settings(&text).into_keys().chain([name]).map(without_dash);
        let probe = Script::new(SHOW_FUNCTION).then(Script::new(r#"has sysctl; part values; show "$@""#).args(keys));
        let snapshot = probe_linux(host, context, probe).await?;
        require_program(&snapshot, context, "sysctl")?;
        Ok(Observed { files, snapshot })
    }

    fn plan(args: &Args, Observed { files, snapshot }: &Observed) -> Result<Plan<HostOperation>> {
        let (name, value) = requested(args)?;
        let file = files.file(0);
        let text = file_text(file)?.unwrap_or_default();
        let mut wanted = settings(&text);
        let earlier = match value {
            Some(value) => wanted.insert(name, value),
            None => wanted.shift_remove(name),
        };
        let kernel = Kernel::of(snapshot);
        let unapplied = value.filter(|value| !kernel.has_value(name, value));
        let write = |words: &str, arguments: [&str; 2]| {
            let all = [words].into_iter().chain(args.flag("ignoreerrors").then_some("-e")).chain(arguments);
            shell_program(&[EXPLAINED_FUNCTION, WRITE_SCRIPT], all)
        };
        let mut planner = files.planner(args);
        let set_first = unapplied.filter(|_| args.flag("sysctl_set"));
        if let Some(value) = set_first {
            let command =
                write(&format!("setting {name} failed: "), ["-w", &format!("{}={value}", without_dash(name))]);
            planner.run(kernel.plan_change(format!("sysctl {name}"), &[(name, value)].into(), command));
        }
        if earlier != value {
            planner.write(file, &rewritten(&text, wanted.clone()))?;
        }
        if args.flag("reload") && (earlier != value || (unapplied.is_some() && set_first.is_none())) {
            wanted.retain(|key, _| set_first.is_none() || *key != name);
            let path = file.real_path.to_string_lossy();
            let command = write("Failed to reload sysctl: ", ["-p", &path]);
            planner.run(kernel.plan_change(format!("sysctl -p {path}"), &wanted, command));
        }
        Ok(planner.finish(Map::new()))
    }
}

/// The key, and its value unless it is to be absent.
fn requested(args: &Args) -> Result<(&str, Option<&str>)> {
    let name = single_line(args, "name", args.required_text("name").trim())?;
    if without_dash(name).is_empty() || name.starts_with(['#', ';']) || name.contains('=') {
        return Err(
            Error::new(format!("`name` is not the name of a kernel parameter: {name:?}")).at(args.location("name"))
        );
    }
    if args.text("state") == Some("absent") {
        return Ok((name, None));
    }
    let value = match args.get("value").and_then(Value::to_boolean) {
        Some(true) => "1",
        Some(false) => "0",
        None => single_line(args, "value", args.required_text("value").trim())?,
    };
    if value.is_empty() {
        return Err(Error::new("value cannot be blank").at(args.location("value")));
    }
    Ok((name, Some(value)))
}

/// In a file, a dash before a key says that a failure to set it does not matter.
fn without_dash(key: &str) -> &str {
    key.trim_start_matches('-')
}

/// A key may have slashes in place of dots.
fn dotted(key: &str) -> String {
    without_dash(key).replace('/', ".")
}

fn setting(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=').filter(|_| !line.trim_start().starts_with(['#', ';']))?;
    Some((key.trim(), value.trim()))
}

/// Of a key that is there twice, the last value counts.
fn settings(text: &str) -> IndexMap<&str, &str> {
    text.lines().filter_map(setting).collect()
}

/// The file with these settings, in Ansible's form: no space around a line or an `=`, and each key once.
fn rewritten(text: &str, mut wanted: IndexMap<&str, &str>) -> String {
    let line_of = |(key, value): (&str, &str)| format!("{key}={value}\n");
    let kept = text.lines().filter_map(|line| match setting(line) {
        Some((key, _)) => wanted.shift_remove_entry(key).map(line_of),
        None => Some(format!("{}\n", line.trim())),
    });
    let mut text: String = kept.collect();
    text.extend(wanted.into_iter().map(line_of));
    text
}

/// The kernel's values, with those that check mode has simulated.
struct Kernel<'a> {
    snapshot: &'a SystemSnapshot,
    /// By dotted key: the key as `sysctl` prints it, and its value.
    values: IndexMap<String, (&'a str, &'a str)>,
}

impl<'a> Kernel<'a> {
    fn of(snapshot: &'a SystemSnapshot) -> Self {
        let values = snapshot.raw_text("values").lines().filter_map(setting).map(|pair| (dotted(pair.0), pair));
        Self { snapshot, values: values.collect() }
    }

    fn value(&self, key: &str) -> Option<&str> {
        let key = dotted(key);
        self.snapshot.entry("sysctl", &key).or_else(|| Some(self.values.get(&key)?.1))
    }

    fn has_value(&self, key: &str, value: &str) -> bool {
        self.value(key).is_some_and(|current| current.split_whitespace().eq(value.split_whitespace()))
    }

    /// The undo sets the earlier values, because loading the restored file would leave a new key as it is.
    fn plan_change(
        &self,
        subject: String,
        wanted: &IndexMap<&str, &str>,
        command: HostProgram,
    ) -> Change<HostOperation> {
        let changed = wanted.iter().filter(|(key, value)| !self.has_value(key, value)).collect_vec();
        let before: String =
            changed.iter().filter_map(|(key, _)| Some(format!("{key} = {}\n", self.value(key)?))).collect();
        let after = changed.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        let has_pattern = wanted.keys().any(|key| key.contains(['*', '?', '[']));
        // Setting one key can reset others, so the changed ones are restored first, and then the rest are checked.
        let keys = changed.iter().map(|(key, _)| dotted(key)).chain(wanted.keys().map(|key| dotted(key)));
        let keys = keys.chain(self.values.keys().filter(|_| has_pattern).cloned()).unique();
        let earlier = keys.filter_map(|key| self.values.get(&key)).map(|(key, value)| format!("{key}={value}"));
        let probe = shell_program(&[SHOW_FUNCTION, r#"show "$@""#], wanted.keys().map(|key| without_dash(key)));
        self.snapshot.resource(subject, probe).plan_change(SystemChange {
            commands: vec![command],
            undo: vec![shell_program(&[RESTORE_SCRIPT], earlier)],
            simulated: changed
                .iter()
                .map(|(key, value)| (format!("sysctl/{}", dotted(key)), (**value).into()))
                .collect(),
            prediction: Prediction::new(Action::Update, before.split_whitespace().join(" ")),
            diff: Some((before, after)),
            ..SystemChange::default()
        })
    }
}
