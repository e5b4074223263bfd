//! The `modprobe` module.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::lines::{append_lines, edit_lines, words};
use super::{STATE_PARAM, probe_linux, require_program};
use crate::contract::{Action, Args, Change, Context, Module, Param, ParamKind, Plan, SettleInput, SideEffects, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFilePlanner, SystemFiles, file_text, single_line};
use crate::modules::host::system::operation::{Prediction, SystemChange, program, safe_argument, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::{PathState, StatRequest};
use crate::value::{Error, Map, Result};

/// The directories that name the modules to load at boot, and their parameters.
const DIRECTORIES: [&str; 2] = ["/etc/modules-load.d", "/etc/modprobe.d"];

/// Prints `loaded` if the kernel has the module `$1`. To the kernel, a dash in a name is the same as an underscore.
const SHOW_SCRIPT: &str = r#"{ cut -d ' ' -f 1 /proc/modules; sed 's|.*/||; s|\.ko.*||' "/lib/modules/$(uname -r)/modules.builtin"; } 2>/dev/null |
  tr - _ | grep -qxF -e "$1" && echo loaded
:"#;

pub(in crate::modules::host::system) struct Modprobe;

pub(in crate::modules::host::system) struct Observed {
    snapshot: SystemSnapshot,
    /// For each of [`DIRECTORIES`], unless `persistent` is disabled: its files and their number, the module's own first.
    persistent: Vec<(SystemFiles, usize)>,
}

impl Module for Modprobe {
    const SPEC: &'static Spec = &Spec {
        names: &["community.general.modprobe"],
        summary: "Loads or unloads a kernel module.",
        params: &[&[
            Param::new("name", ParamKind::Text, "The module.").required(),
            STATE_PARAM,
            Param::new("params", ParamKind::Text, "Its parameters, as `key=value` words.").default(""),
            Param::new("persistent", ParamKind::Choice(&["disabled", "present", "absent"]), "Whether a boot loads it.")
                .default("disabled"),
        ]],
        returns: &[
            ("name", "The option of that name."),
            ("params", "The option of that name."),
            ("state", "The option of that name."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let name = safe_argument(args, "name", args.required_text("name"))?;
        if name.contains([' ', '/', '#']) {
            return Err(Error::new(format!("`name` is not the name of a module: {name:?}")).at(args.location("name")));
        }
        let probe = Script::new(r#"has modprobe; part "module/$1""#).args([kernel_name(name)]);
        let snapshot = probe_linux(host, context, probe.then(Script::new(SHOW_SCRIPT))).await?;
        if needs_command(args, &snapshot) {
            require_program(&snapshot, context, "modprobe")?;
        }
        let mut persistent = Vec::new();
        if args.text("persistent") != Some("disabled") {
            // Each file is then read by its name, so that a write goes to where a link leads.
            let list = |path| StatRequest::new(path).with_shallow_listing().follow_listed_links();
            let listings = host.files().stat(&DIRECTORIES.map(list), None, None).await?;
            for listing in &listings.entries {
                let own = listing.resolved().real_path.join(format!("{name}.conf"));
                let others = listing.descendants.iter().filter(|state| state.file().is_ok());
                let others = others.map(|state| state.real_path.as_path());
                let is_read = |path: &&Path| path.extension().is_some_and(|extension| extension == "conf");
                let paths = [own.as_path()].into_iter().chain(others.filter(is_read)).unique();
                let requests = paths.map(StatRequest::literal).collect_vec();
                let count = requests.len();
                persistent.push((SystemFiles::read(args, context, host, requests).await?, count));
            }
        }
        Ok(Observed { snapshot, persistent })
    }

    fn plan(args: &Args, Observed { snapshot, persistent }: &Observed) -> Result<Plan<HostOperation>> {
        let [name, params, state] = ["name", "params", "state"].map(|option| args.required_text(option));
        let mut changes = Vec::new();
        if needs_command(args, snapshot) {
            changes.push(plan_command(args, snapshot)?);
        }
        let is_wanted = args.text("persistent") == Some("present");
        let options = parameters(single_line(args, "params", params.trim())?);
        let lists = [
            BootList { name, entry_of: loaded_name, prefix: String::new(), wanted: vec![name] },
            BootList { name, entry_of: single_option, prefix: format!("options {name} "), wanted: options },
        ];
        for (mut list, (files, count)) in lists.into_iter().zip(persistent) {
            list.wanted.retain(|_| is_wanted);
            let mut planner = files.planner(args);
            let states = (0..*count).map(|index| files.file(index)).unique_by(|file| &file.real_path).collect_vec();
            list.plan(&states, is_wanted, &mut planner)?;
            changes.extend(planner.finish(Map::new()).changes);
        }
        Ok(Plan { result: map! { "name" => name, "params" => params, "state" => state }, changes })
    }

    /// `modprobe` also succeeds for an alias and for a module that its configuration turns off.
    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        if let [only] = input.applied
            && only.stored.get("stdout_lines").is_some_and(|lines| lines.as_items().is_empty())
            && input.args.text("state") == Some("present")
        {
            input.result.insert("changed", false);
        }
        Ok(())
    }
}

fn kernel_name(name: &str) -> String {
    name.replace('-', "_")
}

fn needs_command(args: &Args, snapshot: &SystemSnapshot) -> bool {
    snapshot.entry("module", &kernel_name(args.required_text("name"))).is_some()
        != (args.text("state") == Some("present"))
}

fn plan_command(args: &Args, snapshot: &SystemSnapshot) -> Result<Change<HostOperation>> {
    let name = args.required_text("name");
    let params = shlex::split(args.required_text("params"))
        .ok_or_else(|| Error::new("`params` has a quote that is not closed").at(args.location("params")))?;
    params.iter().try_for_each(|word| safe_argument(args, "params", word).map(drop))?;
    let probe = shell_program(&[SHOW_SCRIPT], [kernel_name(name)]);
    let load = |params| program(["modprobe".into(), name.to_owned()].into_iter().chain::<Vec<_>>(params));
    let unload = program(["modprobe", "-r", name]);
    let (commands, undo, action, [before, after]) = match args.text("state") {
        Some("present") => (vec![load(params), probe.clone()], unload, Action::Create, ["", "loaded\n"]),
        _ => (vec![unload], load(Vec::new()), Action::Delete, ["loaded\n", ""]),
    };
    Ok(snapshot.resource(format!("kernel module {name}"), probe).plan_change(SystemChange {
        commands,
        undo: vec![undo],
        diff: Some((before.into(), after.into())),
        simulated: vec![(format!("module/{}", kernel_name(name)), after.into())],
        // A module brings kernel parameters, devices and file systems.
        prediction: Prediction::new(action, before).with_side_effects(SideEffects::Target),
        ..SystemChange::default()
    }))
}

/// The words of `params`, with their quotes.
fn parameters(text: &str) -> Vec<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?:"[^"]*"|\S)+"#).expect("the pattern is valid"));
    WORD.find_iter(text).map(|word| word.as_str()).take_while(|word| !word.starts_with('#')).collect()
}

fn loaded_name<'a>(line: &'a str, name: &'a str) -> Option<&'a str> {
    matches!(words(line)[..], [only] if kernel_name(only) == kernel_name(name)).then_some(name)
}

/// As in Ansible, a line with several parameters is someone else's, and is left alone.
fn single_option<'a>(line: &'a str, name: &'a str) -> Option<&'a str> {
    match parameters(line)[..] {
        ["options", module, option] if kernel_name(module) == kernel_name(name) => Some(option),
        _ => None,
    }
}

/// What the files of one of [`DIRECTORIES`] should say about a module, with one entry on each line.
struct BootList<'a> {
    name: &'a str,
    /// The entry that a line has for the module.
    entry_of: for<'t> fn(&'t str, &'t str) -> Option<&'t str>,
    /// What stands before an entry on its line.
    prefix: String,
    wanted: Vec<&'a str>,
}

impl BootList<'_> {
    /// Comments out the entries if they differ. With `writes_own_file`, the first file gets the wanted ones.
    fn plan(&self, files: &[&PathState], writes_own_file: bool, planner: &mut SystemFilePlanner) -> Result<()> {
        let texts: Vec<_> = files.iter().map(|file| file_text(file).map(Option::unwrap_or_default)).try_collect()?;
        let lines = texts.iter().flat_map(|text| text.lines());
        let found: BTreeSet<_> = lines.filter_map(|line| (self.entry_of)(line, self.name)).collect();
        if found == self.wanted.iter().copied().collect() {
            return Ok(());
        }
        for (index, (file, text)) in files.iter().zip(&texts).enumerate() {
            let edited = if index == 0 && writes_own_file {
                planner.create_parents(file)?;
                self.own_file(text)
            } else {
                edit_lines(text, |line| (self.entry_of)(line, self.name).map(|_| format!("#{line}\n")))
            };
            if edited != *text {
                planner.write(file, &edited)?;
            }
        }
        Ok(())
    }

    /// Lines about anything else stay, such as `blacklist`.
    fn own_file(&self, text: &str) -> String {
        let dropped = |line: &str| (self.entry_of)(line.trim_start_matches('#'), self.name).map(|_| String::new());
        let mut edited = edit_lines(text, dropped).trim_start_matches('\n').to_owned();
        let lines = self.wanted.iter().map(|entry| format!("{}{entry}", self.prefix)).join("\n");
        append_lines(&mut edited, &format!("{lines}\n"));
        edited
    }
}
