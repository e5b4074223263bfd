//! The `pip` module. It learns what a task would change from pip's own dry run.

mod environment;
mod forecast;
mod request;
mod undo;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use self::environment::{PythonEnvironment, creator_words};
use self::forecast::{Forecast, PipTask};
use self::request::Request;
use super::operation::{Prediction, SystemChange, program};
use super::repositories::hide_url_credentials;
use super::snapshot::warn_of_missing;
use crate::contract::{
    Action, Args, Change, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, SideEffects, Spec,
};
use crate::map;
use crate::modules::host::program::output_fields;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::value::{Error, Result, Value};

/// The simulated section that stands for a new virtualenv. No package can have this name.
const CREATED: &str = "(created)";

pub(super) struct Pip;

pub(super) struct Observed {
    python: PythonEnvironment,
    request: Request,
    /// The command that makes the virtualenv, if that is needed.
    creator: Option<Vec<String>>,
    forecast: Forecast,
    installs_elsewhere: bool,
}

impl Module for Pip {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.pip"],
        summary: "Installs, upgrades or removes Python packages with the host's pip.",
        params: &[&[
            Param::new(
                "name",
                ParamKind::List(&ParamKind::Text),
                "Names with extras and version ranges, paths or URLs.",
            ),
            Param::new("version", ParamKind::Text, "The version, or range of versions, of the one package in `name`."),
            Param::new("requirements", ParamKind::Text, "A requirements file on the host."),
            Param::new(
                "state",
                ParamKind::Choice(&["present", "absent", "latest", "forcereinstall"]),
                "What to reach.",
            )
            .default("present"),
            Param::new("virtualenv", ParamKind::Text, "The virtualenv to use. It is made if it does not exist."),
            Param::new("virtualenv_command", ParamKind::Text, "The command that makes it.").default("virtualenv"),
            Param::new("virtualenv_python", ParamKind::Text, "The Python for `virtualenv` to use. Not for `venv`."),
            Param::new("virtualenv_site_packages", ParamKind::Bool, "Let a new one see the system's packages.")
                .default("false"),
            Param::new("executable", ParamKind::Text, "The pip to run. By default that of the host's Python."),
            Param::new("extra_args", ParamKind::Text, "More arguments for pip."),
            Param::new("editable", ParamKind::Bool, "Install each of `name` with `-e`.").default("false"),
            Param::new("chdir", ParamKind::Text, "Where pip runs. By default in the temporary directory."),
            Param::new("umask", ParamKind::Text, "The umask for pip, in octal digits."),
            Param::new("break_system_packages", ParamKind::Bool, "Change a Python that the system manages.")
                .default("false"),
        ]],
        rules: &[
            Rule::AtLeastOne(&["name", "requirements"]),
            Rule::AtMostOne(&["name", "requirements"]),
            Rule::AtMostOne(&["executable", "virtualenv"]),
        ],
        returns: &[
            ("cmd", "pip's command line."),
            ("stdout", "Its output, or that of its dry run if there is nothing to do. There is `stderr` too."),
            ("name", "The option of that name, as are `version`, `requirements`, `state` and `virtualenv`."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let request = Request::new(args)?;
        let variables = context.environment.values().map(Value::to_string);
        hide_url_credentials(&request.words.iter().cloned().chain(variables).join(" "), context);
        let python = PythonEnvironment::find(args, context, host).await?;
        let found = &python.found;
        let require = |is_there: bool, what: &str, option: &str, message: String| {
            if !is_there && !found.has_simulated_changes {
                return Err(Error::new(message).at(args.location(option)));
            } else if !is_there {
                warn_of_missing(context, what);
            }
            Ok(is_there)
        };
        let directory = format!("the directory `{}`", args.required_text("chdir"));
        let mut can_ask = require(found.has("directory"), &directory, "chdir", format!("cannot enter {directory}"))?;
        let mut creator = None;
        if python.lacks_virtualenv() && !found.is_simulated(&python.name(), CREATED) {
            let words = creator.insert(creator_command(args, &python, host).await?);
            let name = words.first().map_or("", String::as_str);
            let message = format!("Failed to find required executable \"{name}\"");
            require(!found.text("creator").is_empty(), &format!("`{name}`"), "virtualenv_command", message)?;
        }
        let mut forecast = Forecast::default();
        let name = args.non_empty_text("executable").unwrap_or("pip3");
        let message = format!("Unable to find any of {name} to use.  pip needs to be installed.");
        can_ask &= require(!python.pip().is_empty(), "pip", "executable", message)? && !python.lacks_virtualenv();
        let task = PipTask { args, context, host, python: &python, request: &request, can_ask };
        if has_work(args, &request) {
            forecast = task.forecast().await?;
        } else {
            context.warn("No valid name or requirements file found.");
        }
        let installs_elsewhere = task.installs_elsewhere();
        Ok(Observed { python, request, creator, forecast, installs_elsewhere })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let Observed { python, request, creator, forecast, .. } = observed;
        let mut result = map! { "cmd" => python.command_line(request), "virtualenv" => python.virtualenv() };
        for option in ["name", "version", "requirements", "state"] {
            result.insert(option, args.get(option).cloned().unwrap_or(Value::Null));
        }
        result.overlay(&output_fields(&forecast.stdout, ""));
        let has_change = creator.is_some() || forecast.is_open || !forecast.changes.is_empty();
        Ok(Plan { result, changes: has_change.then(|| observed.change(args)).into_iter().collect() })
    }

    /// `settle` words the failure of a command.
    fn continues_after(_: &Args, failure: &Error) -> bool {
        failure.fields.contains_key("rc")
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed, applied, result } = input;
        let Observed { python, request, creator, forecast, .. } = observed;
        let Some(applied) = applied.first() else { return Ok(()) };
        if let Some(failure) = &applied.failure {
            let [stdout, stderr] = ["stdout", "stderr"].map(|name| failure.fields.get(name).map(Value::to_string));
            let parts = [("stdout: ", stdout), ("\n:stderr: ", stderr)].into_iter();
            let message = parts.filter_map(|(label, text)| Some(label.to_owned() + &text.filter(|it| !it.is_empty())?));
            *result = map! { "changed" => false, "cmd" => python.command_line(request) };
            return Err(Error::new(message.collect::<String>()));
        }
        if let Some(output) = applied.stored.as_map() {
            result.overlay(output);
        }
        let alters_version = forecast.changes.values().any(|[from, to]| from != to);
        // As in Ansible, a requirements file or a checkout that is installed again at the same version is no change.
        let is_checkout = |package: &String| ["git+", "hg+", "svn+", "bzr+"].iter().any(|it| package.starts_with(it));
        let counts_reinstall = args.get("requirements").is_none() && !request.packages.iter().any(is_checkout);
        let is_changed = if creator.is_some() {
            true
        } else if context.check_mode {
            forecast.is_open || alters_version || counts_reinstall
        } else if alters_version && !forecast.is_open && !request.removes {
            true
        } else {
            let says_so = result.get("stdout").is_some_and(|it| it.to_string().contains("Successfully installed"));
            let now = python.installed(host).await?;
            let [before, after] =
                [&forecast.earlier.installed, &now].map(|all| all.iter().map(|(name, it)| (name, &it.version)));
            !before.eq(after) || (says_so && (counts_reinstall || observed.installs_elsewhere))
        };
        result.insert("changed", is_changed);
        Ok(())
    }
}

fn has_work(args: &Args, request: &Request) -> bool {
    !request.packages.is_empty() || args.non_empty_text("requirements").is_some()
}

async fn creator_command(args: &Args, python: &PythonEnvironment, host: &HostReader) -> Result<Vec<String>> {
    let mut words = creator_words(args, host).await?;
    let is_venv = words.iter().any(|word| matches!(word.rsplit('/').next(), Some("venv" | "-mvenv" | "pyvenv")));
    words.extend(args.flag("virtualenv_site_packages").then(|| "--system-site-packages".into()));
    match (is_venv, args.non_empty_text("virtualenv_python")) {
        (true, Some(_)) => {
            let message =
                "virtualenv_python should not be used when using the venv module or pyvenv as virtualenv_command";
            return Err(Error::new(message).at(args.location("virtualenv_python")));
        }
        (true, None) => {}
        (false, chosen) => {
            let chosen = Some(chosen.unwrap_or(python.found.text("python"))).filter(|path| !path.is_empty());
            words.extend(chosen.map(|path| format!("-p{path}")));
        }
    }
    words.extend(python.virtualenv().map(str::to_owned));
    Ok(words)
}

impl Observed {
    /// A new virtualenv and its packages are one change, because what pip will do in it cannot be known beforehand.
    fn change(&self, args: &Args) -> Change<HostOperation> {
        let Self { python, request, creator, forecast, installs_elsewhere } = self;
        let Forecast { changes, is_open, earlier, .. } = forecast;
        let create = creator.iter().map(|words| python.program(&[r#"PYTHONSAFEPATH=1 exec "$@""#], words));
        let install = has_work(args, request).then(|| python.program(&[r#"pip "$@""#], &request.words));
        let names = changes.keys().map(String::as_str).filter(|_| !is_open).collect_vec();
        let undo = match (installs_elsewhere, creator) {
            (true, _) => None,
            (false, Some(_)) => undo::of_new_virtualenv(python),
            (false, None) => Some(earlier.undo(&names, python, request, args.required_text("requirements"))),
        };
        let side = |index: usize| {
            let installed = changes.iter().filter(|(_, versions)| !versions[index].is_empty());
            installed.map(|(name, versions)| format!("{name} {}\n", versions[index])).collect::<String>()
        };
        let (before, after) = (side(0), creator.as_ref().map_or("", |_| "(virtualenv)\n").to_owned() + &side(1));
        let action = match (creator, request.removes) {
            (None, true) => Action::Delete,
            (None, false) if !before.is_empty() || after.is_empty() => Action::Update,
            _ => Action::Create,
        };
        let kind = python.name();
        let versions = changes.iter().map(|(name, [_, to])| (name.as_str(), to.as_str()));
        let simulated = versions.chain(creator.as_ref().map(|_| (CREATED, "yes")));
        let (probe, undo, dependents) =
            undo.map_or((program(["true"]), Vec::new(), None), |it| (it.probe, vec![it.command], it.dependents));
        python.found.resource(kind.clone(), probe).plan_change(SystemChange {
            commands: create.chain(install).collect(),
            undo,
            dependents,
            simulated: simulated.map(|(name, version)| (format!("{kind}/{name}"), version.into())).collect(),
            prediction: Prediction {
                action,
                before: Json::from(before.as_str()),
                after: json!(after),
                side_effects: SideEffects::Target,
                can_interrupt: true,
                ..Prediction::default()
            },
            diff: (before != after).then_some((before, after)),
            ..SystemChange::default()
        })
    }
}
