//! The `apt_repository` module.

use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{STATE_PARAM, hide_url_credentials, is_present};
use crate::contract::{Args, Change, ChangeSession, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::map;
use crate::modules::host::files::system_file::{SystemFiles, file_text, single_line};
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{SystemChange, program};
use crate::modules::host::system::packages::update_apt_lists;
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::shell::files::{PathState, StatRequest};
use crate::value::{Error, Map, Result};

/// Prints the main list and the directory of the others, and then the lists in it that are links.
const FIND_LISTS: &str = r#"command -v apt-config >/dev/null || { echo 'the host has no apt' >&2; exit 1; }
eval "$(apt-config shell main Dir::Etc::sourcelist/f parts Dir::Etc::sourceparts/d)"
part main; echo "$main"; part parts; echo "$parts"
part links; for list in "$parts"*.list; do [ ! -L "$list" ] || echo "$list"; done"#;

/// The indexes of what is read. The links follow.
const NEW_LIST: usize = 0;
const MAIN_LIST: usize = 1;
const DIRECTORY: usize = 2;

pub(super) struct AptRepository;

pub(super) struct Observed {
    snapshot: SystemSnapshot,
    files: SystemFiles,
    source: String,
}

impl Module for AptRepository {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.apt_repository"],
        summary: "Adds a line to apt's lists of sources, or removes one.",
        params: &[&[
            Param::new("repo", ParamKind::Text, "The line. A `ppa:` goes to Ansible's module.").required(),
            STATE_PARAM,
            Param::new(
                "filename",
                ParamKind::Text,
                "The list for a new line, without `.list`. By default from its URL.",
            ),
            Param::new("mode", ParamKind::Any, "The permissions of a new list. By default `0644`."),
            Param::new("update_cache", ParamKind::Bool, "Update the package lists after a change.")
                .aliases(&["update-cache"])
                .default("true"),
            Param::new("update_cache_retries", ParamKind::Int, "How often to try that.").default("5"),
            Param::new("update_cache_retry_max_delay", ParamKind::Int, "The most seconds between two tries.")
                .default("12"),
            Param::new("codename", ParamKind::Text, "For a `ppa:`, the release of Ubuntu."),
            Param::new("validate_certs", ParamKind::Bool, "For a `ppa:`, check Launchpad's certificate.")
                .default("true"),
            Param::new("install_python_apt", ParamKind::Bool, "For a `ppa:`, install python3-apt if it is missing.")
                .default("true"),
        ]],
        returns: &[
            ("repo", "The option of that name."),
            ("state", "The option of that name."),
            ("sources_added", "The lists that are new."),
            ("sources_removed", "The lists that are gone."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let repo = single_line(args, "repo", args.required_text("repo").trim())?;
        hide_url_credentials(repo, context);
        if repo.starts_with("ppa:") {
            return Err(unsupported("a `ppa:` in `apt_repository`").at(args.location("repo")));
        }
        let source = SourceLine::parse(repo).filter(|line| line.is_enabled).map(|line| line.source);
        let invalid = || Error::new(format!("Invalid repository string: {repo}")).at(args.location("repo"));
        let source = source.ok_or_else(invalid)?;
        let snapshot = SystemSnapshot::take(host, context, Script::new(FIND_LISTS)).await?;
        let directory = Path::new(snapshot.text("parts"));
        let name = args.non_empty_text("filename").map_or_else(|| default_file_name(&source), str::to_owned);
        let requests = [
            StatRequest::literal(&directory.join(name + ".list")),
            StatRequest::literal(Path::new(snapshot.text("main"))),
            StatRequest::literal(directory).with_shallow_listing(),
        ];
        let links = snapshot.text("links").lines().map(|link| StatRequest::literal(Path::new(link)));
        let files = SystemFiles::read(args, context, host, requests.into_iter().chain(links).collect_vec()).await?;
        Ok(Observed { snapshot, files, source })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let (mut changes, mut added, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        for ListEdit { file, old, new } in observed.edits(args)? {
            let text = Some(&*new).filter(|new| !new.is_empty() || observed.is_linked(file));
            changes.extend(plan_write(&observed.files, file, text, args)?);
            match [old.is_empty(), text.is_none()] {
                [true, false] => added.push(file.path.as_path()),
                [false, true] => removed.push(file.path.as_path()),
                _ => {}
            }
        }
        if !changes.is_empty() && args.flag("update_cache") {
            let update = SystemChange { commands: vec![update_apt_lists(args)], ..SystemChange::default() };
            changes.push(observed.snapshot.resource("package lists".into(), program(["true"])).plan_change(update));
        }
        let result = map! {
            "repo" => args.text("repo"),
            "state" => args.text("state"),
            "sources_added" => added,
            "sources_removed" => removed,
        };
        Ok(Plan { result, changes })
    }

    /// Only the update of the package lists has an exit code.
    fn continues_after(_: &Args, failure: &Error) -> bool {
        failure.fields.contains_key("rc")
    }

    /// A source that apt cannot use would fail every later update, and a second run would find nothing to do. So a
    /// failed update takes the edits back.
    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed, applied, result } = input;
        let Some(failure) = applied.iter().find_map(|change| change.failure.clone()) else { return Ok(()) };
        let Some(update) = Self::plan(args, observed)?.changes.pop() else { return Err(failure) };
        let session = ChangeSession::<HostTarget>::open(args, context).await?;
        for ListEdit { file, old, new } in observed.edits(args)? {
            let now = SystemFiles::read(args, context, host, [StatRequest::literal(&file.real_path)]).await?;
            if file_text(now.file(0))?.unwrap_or_default() != new {
                return Err(failure.hint(format!("`{}` has changed since, and so stays", file.path.display())));
            }
            let mode = Args::unchecked(map! { "mode" => file.node.as_ref().map(|node| format!("0{:o}", node.mode)) });
            for change in plan_write(&now, now.file(0), file.node.as_ref().map(|_| &*old), &mode)? {
                session.apply_as_part_of(&change, &update).await?;
            }
        }
        *result = map! { "changed" => false };
        Err(failure)
    }
}

/// Writes a list, or without text removes it. The `mode` of `args` is only for a new list.
fn plan_write(
    files: &SystemFiles,
    file: &PathState,
    text: Option<&str>,
    args: &Args,
) -> Result<Vec<Change<HostOperation>>> {
    let mode = args.get("mode").filter(|mode| !mode.is_null()).cloned().unwrap_or_else(|| "0644".into());
    let args = if file.node.is_none() { Args::unchecked(map! { "mode" => mode }) } else { Args::default() };
    let mut planner = files.planner(&args);
    if let Some(text) = text {
        planner.create_parents(file)?;
        planner.write(file, text)?;
    } else {
        planner.remove(file)?;
    }
    Ok(planner.finish(Map::new()).changes)
}

struct ListEdit<'a> {
    file: &'a PathState,
    old: String,
    new: String,
}

impl Observed {
    /// Whether a link leads to the list. Such a list is emptied and not removed, which would leave the link dangling.
    fn is_linked(&self, file: &PathState) -> bool {
        let mut requests =
            (0..=DIRECTORY + self.snapshot.text("links").lines().count()).filter(|index| *index != DIRECTORY);
        requests.any(|index| {
            self.files.file(index).real_path == file.real_path && self.files.link(index).real_path != file.real_path
        })
    }

    /// The lists that have to change. Every other line in them stays as it is.
    fn edits(&self, args: &Args) -> Result<Vec<ListEdit<'_>>> {
        let Self { snapshot, files, source } = self;
        let listed = files.listed(DIRECTORY).filter(|file| file.path.extension().is_some_and(|it| it == "list"));
        let links = (1..=snapshot.text("links").lines().count()).map(|index| files.file(DIRECTORY + index));
        let all = [files.file(MAIN_LIST)].into_iter().chain(listed).chain(links).chain([files.file(NEW_LIST)]);
        let read = |file| Ok((file, file_text(file)?.unwrap_or_default()));
        let lists: Vec<_> = all.unique_by(|file| &file.real_path).map(read).collect::<Result<_>>()?;
        let is_source = |line: &str, is_enabled| {
            SourceLine::parse(line).is_some_and(|line| line.source == *source && line.is_enabled == is_enabled)
        };
        let having = |is_enabled| {
            lists.iter().filter(move |(_, text)| text.lines().any(|line| is_source(line, is_enabled))).cloned()
        };
        if !is_present(args) {
            let without = |(file, old): (_, String)| {
                let new = old.split_inclusive('\n').filter(|line| !is_source(line, true)).collect();
                ListEdit { file, old, new }
            };
            return Ok(having(true).map(without).collect());
        }
        if having(true).next().is_some() {
            return Ok(Vec::new());
        }
        if let Some((file, old)) = having(false).next() {
            let mut lines = old.split_inclusive('\n').collect_vec();
            if let Some(line) = lines.iter_mut().find(|line| is_source(line, false)) {
                *line = line.trim_start_matches(['#', ' ', '\t', '\u{feff}']);
            }
            let new = lines.concat();
            return Ok(vec![ListEdit { file, old, new }]);
        }
        let (file, old) = read(files.file(NEW_LIST))?;
        let line_break = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
        Ok(vec![ListEdit { file, new: format!("{old}{line_break}{source}\n"), old }])
    }
}

struct SourceLine {
    /// The words of the line, without its comment.
    source: String,
    /// False if the line is commented out.
    is_enabled: bool,
}

impl SourceLine {
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_start_matches('\u{feff}').trim_start();
        let disabled = line.strip_prefix('#');
        let words = disabled.unwrap_or(line).split('#').next()?.split_whitespace().collect_vec();
        matches!(*words.first()?, "deb" | "deb-src" | "rpm" | "rpm-src")
            .then(|| Self { source: words.join(" "), is_enabled: disabled.is_none() })
    }
}

/// The letters and digits of the source's URL, without its scheme and credentials.
fn default_file_name(source: &str) -> String {
    static DROPPED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[[^\]]+\]|\w+://(?:[^\s/]*@)?").expect("the pattern is valid"));
    let rest = DROPPED.replace_all(source, "");
    let url = rest.split_whitespace().nth(1).unwrap_or_default();
    let url = url.split_once('@').map_or(url, |(_, rest)| rest);
    url.split(|character: char| !character.is_ascii_alphanumeric()).filter(|part| !part.is_empty()).join("_")
}
