//! The `locale_gen` module.

use itertools::Itertools;

use super::lines::{append_lines, edit_lines, words};
use super::{Observed, STATE_PARAM, probe_linux, report_missing};
use crate::contract::{Action, Args, Context, Module, Param, ParamKind, Plan, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, file_text};
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{Prediction, SystemChange, program, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::StatRequest;
use crate::value::{Error, Result};

const PROBE: &str = r"[ ! -d /var/lib/locales/supported.d ] || part legacy
part locales; locale -a 2>/dev/null
part supported; cat /usr/share/i18n/SUPPORTED /usr/local/share/i18n/SUPPORTED 2>/dev/null";

/// Takes the earlier output of `locale -a`. The restored file may list a locale that had never been generated.
const RESTORE_SCRIPT: &str =
    r#"locale-gen && locale -a | grep -vxF -e "$1" | xargs -r localedef --delete-from-archive"#;

pub(in crate::modules::host::system) struct LocaleGen;

impl Module for LocaleGen {
    const SPEC: &'static Spec = &Spec {
        names: &["community.general.locale_gen"],
        summary: "Keeps locales in /etc/locale.gen, and generates them.",
        params: &[&[
            Param::new("name", ParamKind::List(&ParamKind::Text), "The locales, such as `en_GB.UTF-8`.").required(),
            STATE_PARAM,
        ]],
        returns: &[("name", "The locales."), ("mechanism", "`glibc`."), ("ubuntu_mode", "False.")],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let files = SystemFiles::read(args, context, host, [StatRequest::new("/etc/locale.gen")]).await?;
        let snapshot = probe_linux(host, context, Script::new(PROBE)).await?;
        let is_unknown = |name: &&String| supported_line(&snapshot, name).is_none() && !is_generated(&snapshot, name);
        let unknown = args.texts("name").iter().filter(is_unknown).join(", ");
        if files.file(0).node.is_none() {
            if snapshot.has("legacy") {
                return Err(unsupported("locales in /var/lib/locales/supported.d"));
            }
            let error = Error::new("/etc/locale.gen is missing. Is the package \"locales\" installed?");
            report_missing(&snapshot, context, "the package `locales`", error)?;
        } else if !unknown.is_empty() {
            let message = format!("these locales are not available on your system: {unknown}");
            return Err(Error::new(message).at(args.location("name")));
        }
        Ok(Observed { files, snapshot })
    }

    fn plan(args: &Args, Observed { files, snapshot }: &Observed) -> Result<Plan<HostOperation>> {
        let (names, is_wanted) = (args.texts("name"), args.text("state") == Some("present"));
        let result = map! { "name" => names.clone(), "mechanism" => "glibc", "ubuntu_mode" => false };
        // The C library brings the C locales itself, so they cannot be removed.
        let is_builtin = |name: &str| matches!(name.split('.').next(), Some("C" | "POSIX"));
        let differs = |name: &&String| is_generated(snapshot, name) != is_wanted && (is_wanted || !is_builtin(name));
        let changed = names.iter().filter(differs).collect_vec();
        let mut planner = files.planner(args);
        if changed.is_empty() {
            return Ok(planner.finish(result));
        }
        if let Some(text) = file_text(files.file(0))? {
            let edited = names.iter().fold(text, |text, name| with_locale(&text, name, is_wanted, snapshot));
            planner.write(files.file(0), &edited)?;
        }
        let listed: String = changed.iter().map(|name| format!("{name}\n")).collect();
        let (action, before, after) =
            if is_wanted { (Action::Create, String::new(), listed) } else { (Action::Delete, listed, String::new()) };
        let mark = if is_wanted { "generated" } else { "" };
        planner.run(snapshot.resource("locales".into(), program(["locale", "-a"])).plan_reread(SystemChange {
            commands: vec![program(["locale-gen"])],
            undo: vec![shell_program(&[RESTORE_SCRIPT], [snapshot.text("locales")])],
            simulated: changed.iter().map(|name| (format!("locale/{}", normalized(name)), mark.into())).collect(),
            prediction: Prediction { after: after.clone().into(), ..Prediction::new(action, before.clone()) },
            diff: Some((before, after)),
            ..SystemChange::default()
        }));
        Ok(planner.finish(result))
    }
}

/// The name as `locale -a` has it, where `UTF-8` is `utf8`.
fn normalized(name: &str) -> String {
    name.split_once('.').map_or_else(
        || name.into(),
        |(language, codeset)| format!("{language}.{}", codeset.to_lowercase().replace(['-', '_'], "")),
    )
}

fn is_generated(snapshot: &SystemSnapshot, name: &str) -> bool {
    let name = normalized(name);
    if snapshot.is_simulated("locale", &name) {
        return snapshot.entry("locale", &name).is_some();
    }
    snapshot.text("locales").lines().any(|known| normalized(known) == name)
}

fn is_line_of(line: &str, name: &str) -> bool {
    matches!(words(line)[..], [locale, _] if normalized(locale) == normalized(name))
}

fn supported_line<'a>(snapshot: &'a SystemSnapshot, name: &str) -> Option<&'a str> {
    snapshot.text("supported").lines().find(|line| words(line).first() == Some(&name))
}

/// Comments the locale's lines in or out. A wanted locale that has no line gets one.
fn with_locale(text: &str, name: &str, is_wanted: bool, snapshot: &SystemSnapshot) -> String {
    let mut edited = edit_lines(text, |line| {
        let bare = line.trim_start_matches(['#', ' ', '\t']);
        let is_enabled = !line.trim_start().starts_with('#');
        (is_line_of(bare, name) && is_enabled != is_wanted)
            .then(|| if is_wanted { format!("{bare}\n") } else { format!("# {bare}\n") })
    });
    if is_wanted
        && !edited.lines().any(|line| is_line_of(line, name))
        && let Some(line) = supported_line(snapshot, name)
    {
        append_lines(&mut edited, &format!("{line}\n"));
    }
    edited
}
