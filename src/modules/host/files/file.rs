//! The `file` module.

use std::path::Path;

use jiff::fmt::strtime;

use super::options::{self, ATTRIBUTE_PARAMS, DesiredAttributes};
use super::planner::{DesiredTimes, FilePlanner};
use super::result_diff::DiffForm;
use super::{FileModule, stat_paths};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{self, DesiredTime, PathState, StatEntry, StatRequest, StatResults, WriteOptions};
use crate::value::{Error, Map, Result};

pub(super) struct File;

const STATES: &[&str] = &["absent", "directory", "file", "hard", "link", "touch"];
const DEFAULT_TIME_FORMAT: &str = "%Y%m%d%H%M.%S";

const PARAMS: &[Param] = &[
    Param::new("path", ParamKind::Text, "The path to manage.").aliases(&["dest", "name"]).required(),
    Param::new("state", ParamKind::Choice(STATES), "What should be there. By default, what is there."),
    Param::new("src", ParamKind::Text, "What a link leads to."),
    Param::new("recurse", ParamKind::Bool, "Give the attributes to all that is in the directory too.").default("false"),
    Param::new("force", ParamKind::Bool, "Make a link even in place of a file, or to a missing one.").default("false"),
    Param::new("follow", ParamKind::Bool, "Give the attributes to what a link leads to, not to the link.")
        .default("true"),
    Param::new("access_time", ParamKind::Text, "The time of last access: `now`, `preserve`, or one in the format."),
    Param::new("access_time_format", ParamKind::Text, "The `strftime` format of `access_time`.")
        .default(DEFAULT_TIME_FORMAT),
    Param::new(
        "modification_time",
        ParamKind::Text,
        "The time of last change: `now`, `preserve`, or one in the format.",
    ),
    Param::new("modification_time_format", ParamKind::Text, "The `strftime` format of `modification_time`.")
        .default(DEFAULT_TIME_FORMAT),
];

impl FileModule for File {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.file"],
        summary: "Makes or removes directories, links and empty files, and sets their attributes.",
        params: &[PARAMS, ATTRIBUTE_PARAMS],
        returns: &[
            ("path", "The path, for `absent`, `directory` and `file`."),
            ("dest", "The path, for `touch`, `link` and `hard`."),
            ("mode", "Its permissions. The result also has `owner`, `uid`, `group`, `gid`, `size` and `state`."),
        ],
        ..Spec::BASE
    };
    /// The first entry is `path`. If the task has `src`, that is the second. The third is then the path that a symbolic
    /// link would resolve to, or for a hard link the path that it gets if `path` is a directory.
    const DIFF_FORM: DiffForm = DiffForm::Attributes;
    type Observation = StatResults;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<StatResults> {
        let state = args.text("state");
        if state == Some("absent") {
            let request = StatRequest::new(args.required_text("path")).with_listing().no_follow();
            return stat_paths(args, context, host, &[request]).await;
        }
        let path = options::required_path(args, "path")?;
        let mut requests = vec![StatRequest::new(path)];
        if let Some(src) = args.non_empty_text("src") {
            let link_request = if state == Some("hard") {
                StatRequest::new(path).join(Path::new(src).file_name().unwrap_or_default())
            } else {
                let directory = Path::new(path).parent().filter(|_| !src.starts_with(['~', '$']));
                StatRequest::new(&directory.unwrap_or(Path::new("")).join(src).to_string_lossy())
            };
            requests.extend([StatRequest::new(src).ignore_denied(), link_request.ignore_denied()]);
            if args.flag("force") {
                requests[0] = StatRequest::new(path).no_follow();
            }
        } else if args.flag("recurse") {
            requests[0] = StatRequest::new(path).with_listing();
        }
        let mut stats = stat_paths(args, context, host, &requests).await?;
        if args.flag("recurse") && args.flag("follow") {
            add_link_targets(args, context, host, &mut stats.entries[0]).await?;
        } else if state == Some("link") && args.flag("force") && stats.entries[0].unresolved().is_directory() {
            requests[0] = StatRequest::new(path).with_shallow_listing();
            stats = stat_paths(args, context, host, &requests).await?;
        }
        Ok(stats)
    }

    fn plan(args: &Args, stats: &StatResults) -> Result<Plan<HostOperation>> {
        let entry = &stats.entries[0];
        let state = args.text("state").unwrap_or(match &entry.unresolved().node {
            _ if args.flag("recurse") && entry.resolved().file().is_err() => "directory",
            Some(node) if node.kind == files::FileKind::Directory => "directory",
            Some(node) if matches!(node.kind, files::FileKind::Link(_)) => "link",
            _ => "file",
        });
        if args.flag("recurse") && state != "directory" {
            return Err(Error::new("`recurse` needs `state: directory`").at(args.location("recurse")));
        }
        if args.non_empty_text("src").is_some() && !matches!(state, "link" | "hard") {
            return Err(Error::new("`src` needs `state: link` or `state: hard`").at(args.location("src")));
        }
        let task =
            FileTask { args, stats, entry, desired: DesiredAttributes::from_args(args)?, times: parse_times(args)? };
        let plan = match state {
            "absent" => task.plan_absent(),
            "directory" => task.plan_directory(),
            "link" => task.plan_symlink(),
            "hard" => task.plan_hard_link(),
            "touch" => task.plan_touch(),
            _ => task.plan_file(),
        };
        plan.map_err(|error| error.at(args.location("path")).field("path", entry.unresolved().path.as_path()))
    }
}

/// Adds the targets of the links in a directory, and everything under those targets, to the directory's listing.
async fn add_link_targets(args: &Args, context: &Context, host: &HostReader, directory: &mut StatEntry) -> Result<()> {
    let mut listed: std::collections::HashSet<_> =
        directory.descendants.iter().map(|path_state| path_state.real_path.clone()).collect();
    listed.insert(directory.resolved().real_path.clone());
    let mut searched = 0;
    loop {
        let links = directory.descendants[searched..].iter().filter(|path_state| path_state.link_target().is_some());
        let requests: Vec<_> = links.map(|link| StatRequest::literal(&link.real_path).with_listing()).collect();
        if requests.is_empty() {
            return Ok(());
        }
        searched = directory.descendants.len();
        for entry in stat_paths(args, context, host, &requests).await?.entries {
            let reached = std::iter::once(entry.resolved().clone()).chain(entry.descendants);
            directory.descendants.extend(reached.filter(|path_state| listed.insert(path_state.real_path.clone())));
        }
    }
}

/// The inputs for planning a `file` task. It has a method for each value of `state`.
struct FileTask<'a> {
    args: &'a Args,
    stats: &'a StatResults,
    entry: &'a StatEntry,
    desired: DesiredAttributes,
    times: DesiredTimes,
}

impl FileTask<'_> {
    /// The path that gets the attributes: with `follow`, the target of a link.
    fn path_state(&self) -> &PathState {
        if self.args.flag("follow") { self.entry.resolved() } else { self.entry.unresolved() }
    }

    fn plan_absent(&self) -> Result<Plan<HostOperation>> {
        let path_state = self.entry.unresolved();
        let mut planner = FilePlanner::new(self.stats);
        if path_state.node.is_some() && path_state.real_path.parent().is_none() {
            return Err(path_state.error("is the root directory, which is never removed"));
        }
        planner.ensure_absent(path_state, &self.entry.descendants);
        Ok(planner.finish(Map::from_iter([("path", path_state.path.as_path()), ("state", Path::new("absent"))])))
    }

    fn plan_directory(&self) -> Result<Plan<HostOperation>> {
        let path_state = self.path_state();
        let mut planner = FilePlanner::new(self.stats);
        planner.ensure_directory(path_state, &self.desired, &self.times)?;
        planner.ensure_attributes(
            std::iter::once(path_state).chain(&self.entry.descendants),
            &self.desired,
            &self.times,
        )?;
        Ok(planner.finish_describing(path_state, path_result("path", path_state)))
    }

    fn plan_file(&self) -> Result<Plan<HostOperation>> {
        let path_state = self.path_state();
        let mut planner = FilePlanner::new(self.stats);
        match &path_state.node {
            None => {
                let path = path_state.path.display();
                return Err(Error::new(format!("file ({path}) is absent, cannot continue: it does not exist"))
                    .hint("`state: touch` would make it")
                    .field("state", "absent"));
            }
            Some(node) if node.kind.state() != "file" => {
                let (path, state) = (path_state.path.display(), node.kind.state());
                return Err(Error::new(format!("file ({path}) is {state}, cannot continue")).field("state", state));
            }
            Some(_) => planner.ensure_attributes([path_state], &self.desired, &self.times)?,
        }
        Ok(planner.finish_describing(path_state, path_result("path", path_state)))
    }

    fn plan_touch(&self) -> Result<Plan<HostOperation>> {
        let path_state = self.path_state();
        let mut planner = FilePlanner::new(self.stats);
        if path_state.node.is_none() {
            planner.ensure_file_with_times(
                path_state,
                &Vec::new().into(),
                &self.desired,
                &self.times,
                &WriteOptions::default(),
            )?;
        }
        planner.ensure_attributes([path_state], &self.desired, &self.times)?;
        Ok(planner.finish_describing(self.entry.unresolved(), path_result("dest", self.entry.unresolved())))
    }

    fn plan_symlink(&self) -> Result<Plan<HostOperation>> {
        let path_state = self.entry.unresolved();
        let mut planner = FilePlanner::new(self.stats);
        let force = self.args.flag("force");
        let (target, end) = match (&self.stats.entries[1..], path_state.link_target()) {
            ([src, reached], _) => (src.unresolved().path.as_path(), reached.resolved()),
            (_, Some(target)) => (target, self.entry.resolved()),
            _ => return Err(Error::new("`state: link` needs `src`")),
        };
        if end.node.is_none() && self.stats.entries.len() > 1 && !force && !self.stats.is_check_mode {
            return Err(Error::new(format!("src file does not exist: {}", end.path.display()))
                .hint("`force: true` would make the link anyway")
                .field("src", target));
        }
        match &path_state.node {
            Some(node) if path_state.link_target().is_none() && !force => {
                let (path, state) = (path_state.path.display(), node.kind.state());
                return Err(Error::new(format!("refusing to convert from {state} to symlink for {path}"))
                    .field("state", state)
                    .hint("`force: true` would replace it"));
            }
            Some(_) if path_state.is_directory() && !self.entry.descendants.is_empty() => {
                return Err(path_state.error("is a directory that is not empty, refusing to convert it to a link"));
            }
            _ if self.args.flag("follow") => {
                planner.ensure_symlink(path_state, target, &DesiredAttributes::default(), &DesiredTimes::default())?;
                planner.ensure_attributes([end], &self.desired, &self.times)?;
            }
            _ => planner.ensure_symlink(path_state, target, &self.desired, &self.times)?,
        }
        Ok(planner
            .finish_describing(path_state, Map::from_iter([("dest", path_state.path.as_path()), ("src", target)])))
    }

    fn plan_hard_link(&self) -> Result<Plan<HostOperation>> {
        let mut planner = FilePlanner::new(self.stats);
        let (path_state, src) = match &self.stats.entries[1..] {
            [src, inside] => (if self.entry.resolved().is_directory() { inside } else { self.entry }.unresolved(), src),
            _ if self.path_state().file().is_ok_and(|file| file.links > 1) => (self.path_state(), self.entry),
            _ => return Err(Error::new("`state: hard` needs `src`")),
        };
        let original = src.resolved();
        let file = original.file().map_err(|error| error.at(self.args.location("src")))?;
        match &path_state.node {
            Some(node) if node.is_same_file(file) => {}
            Some(_) if !self.args.flag("force") => {
                return Err(path_state.error("exists already").hint("`force: true` would replace it"));
            }
            _ => planner.create_hard_link(path_state, original)?,
        }
        planner.ensure_attributes([original], &self.desired, &self.times)?;
        Ok(planner.finish_describing(
            path_state,
            Map::from_iter([("dest", path_state.path.as_path()), ("src", &src.unresolved().path)]),
        ))
    }
}

fn path_result(field: &str, path_state: &PathState) -> Map {
    Map::from_iter([(field, path_state.path.as_path())])
}

fn parse_times(args: &Args) -> Result<DesiredTimes> {
    let time = |option: &str| match args.text(option) {
        None => Ok((args.text("state") == Some("touch")).then_some(DesiredTime::Now)),
        Some("preserve") => Ok(None),
        Some("now") => Ok(Some(DesiredTime::Now)),
        Some(text) => {
            let format = args.required_text(&format!("{option}_format"));
            let moment = strtime::parse(format, text).and_then(|parsed| {
                let [hour, minute, second] =
                    [parsed.hour(), parsed.minute(), parsed.second()].map(|field| field.unwrap_or(0));
                Ok(parsed.to_date()?.at(hour, minute, second, 0))
            });
            let invalid =
                |_| Error::new(format!("`{text}` is not a time of the form `{format}`")).at(args.location(option));
            moment
                .map(|moment| Some(DesiredTime::Local(moment.strftime("%Y-%m-%d %H:%M:%S").to_string())))
                .map_err(invalid)
        }
    };
    Ok(DesiredTimes { accessed: time("access_time")?, modified: time("modification_time")? })
}
