//! `file`.

use std::path::Path;

use jiff::fmt::strtime;

use super::draft::{Draft, Times};
use super::options::{self, ATTRIBUTES, Wanted, given};
use super::{FileModule, LARGEST_KEPT, MOST_KEPT, survey};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{self, DesiredTime, PathState, StatEntry, StatRequest, StatResults, WriteOptions};
use crate::value::{Error, Map, Result};

pub(super) struct File;

const STATES: &[&str] = &["absent", "directory", "file", "hard", "link", "touch"];
const TIME_FORMAT: &str = "%Y%m%d%H%M.%S";

const OWN: &[Param] = &[
    Param::new("path", ParamKind::Text, "The path to manage.").aliases(&["dest", "name"]).required(),
    Param::new("state", ParamKind::Choice(STATES), "What should be there. By default, what is there."),
    Param::new("src", ParamKind::Text, "What a link leads to."),
    Param::new("recurse", ParamKind::Bool, "Give the attributes to all that is in the folder too.").default("false"),
    Param::new("force", ParamKind::Bool, "Make a link even in place of a file, or to a missing one.").default("false"),
    Param::new("follow", ParamKind::Bool, "Give the attributes to what a link leads to, not to the link.")
        .default("true"),
    Param::new("access_time", ParamKind::Text, "The time of last access: `now`, `preserve`, or one in the format."),
    Param::new("access_time_format", ParamKind::Text, "The `strftime` format of `access_time`.").default(TIME_FORMAT),
    Param::new(
        "modification_time",
        ParamKind::Text,
        "The time of last change: `now`, `preserve`, or one in the format.",
    ),
    Param::new("modification_time_format", ParamKind::Text, "The `strftime` format of `modification_time`.")
        .default(TIME_FORMAT),
];

impl FileModule for File {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.file"],
        summary: "Makes or removes folders, links and empty files, and sets their attributes.",
        params: &[OWN, ATTRIBUTES],
        returns: &[
            ("path", "The path, for `absent`, `directory` and `file`."),
            ("dest", "The path, for `touch`, `link` and `hard`."),
            ("mode", "Its permissions, beside `owner`, `uid`, `group`, `gid`, `size` and `state`."),
        ],
        ..Spec::BASE
    };
    /// The entries are `path`; with `src` also that, and what the link would lead to or where it would be.
    type Seen = StatResults;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<StatResults> {
        let state = args.text("state");
        if state == Some("absent") {
            return observe_doomed(args, context, host).await;
        }
        let path = options::path(args, "path")?;
        let mut looks = vec![StatRequest::new(path)];
        if let Some(src) = given(args, "src") {
            let third = if state == Some("hard") {
                StatRequest::new(path).join(Path::new(src).file_name().unwrap_or_default())
            } else {
                let folder = Path::new(path).parent().filter(|_| !src.starts_with(['~', '$']));
                StatRequest::new(&folder.unwrap_or(Path::new("")).join(src).to_string_lossy())
            };
            looks.extend([StatRequest::new(src).ignore_denied(), third.ignore_denied()]);
            if args.flag("force") {
                looks[0] = StatRequest::new(path).with_content(LARGEST_KEPT).no_follow();
            }
        } else if args.flag("recurse") {
            looks[0] = StatRequest::new(path).with_listing();
        }
        let mut seen = survey(args, context, host, &looks).await?;
        if args.flag("recurse") && args.flag("follow") {
            add_link_targets(args, context, host, &mut seen.entries[0]).await?;
        } else if state == Some("link") && args.flag("force") && seen.entries[0].unresolved().is_directory() {
            looks[0] = StatRequest::new(path).with_shallow_listing();
            seen = survey(args, context, host, &looks).await?;
        }
        Ok(seen)
    }

    fn plan(args: &Args, seen: &StatResults) -> Result<Plan<Operation>> {
        let entry = &seen.entries[0];
        let state = args.text("state").unwrap_or(match &entry.unresolved().node {
            _ if args.flag("recurse") && entry.resolved().file().is_err() => "directory",
            Some(node) if node.kind == files::FileKind::Directory => "directory",
            Some(node) if matches!(node.kind, files::FileKind::Link(_)) => "link",
            _ => "file",
        });
        if args.flag("recurse") && state != "directory" {
            return Err(Error::new("`recurse` needs `state: directory`").at(args.location("recurse")));
        }
        if given(args, "src").is_some() && !matches!(state, "link" | "hard") {
            return Err(Error::new("`src` needs `state: link` or `state: hard`").at(args.location("src")));
        }
        let task = Task { args, seen, entry, wanted: Wanted::of(args)?, times: times(args)? };
        let plan = match state {
            "absent" => task.absent(),
            "directory" => task.folder(),
            "link" => task.link(),
            "hard" => task.hard_link(),
            "touch" => task.touch(),
            _ => task.file(),
        };
        plan.map_err(|error| error.at(args.location("path")).field("path", entry.unresolved().path.as_path()))
    }
}

/// What is to be removed, with its contents if they are few enough to keep.
async fn observe_doomed(args: &Args, context: &Context, host: &Reader) -> Result<StatResults> {
    let look = StatRequest::new(args.required_text("path")).with_listing().with_content(0).no_follow();
    let seen = survey(args, context, host, std::slice::from_ref(&look)).await?;
    let entry = &seen.entries[0];
    let files = std::iter::once(entry.unresolved()).chain(&entry.descendants).filter_map(|spot| spot.file().ok());
    let size: u64 = files.map(|file| file.size).sum();
    if size == 0 || size > LARGEST_KEPT || entry.descendants.len() > MOST_KEPT {
        return Ok(seen);
    }
    survey(args, context, host, &[look.with_content(LARGEST_KEPT).no_follow()]).await
}

/// Puts what the links in a folder lead to, with all that it holds, in place of those links.
async fn add_link_targets(args: &Args, context: &Context, host: &Reader, folder: &mut StatEntry) -> Result<()> {
    let mut known: std::collections::HashSet<_> =
        folder.descendants.iter().map(|spot| spot.real_path.clone()).collect();
    known.insert(folder.resolved().real_path.clone());
    let mut searched = 0;
    loop {
        let links = folder.descendants[searched..].iter().filter(|spot| spot.link_target().is_some());
        let looks: Vec<_> = links.map(|link| StatRequest::literal(&link.real_path).with_listing()).collect();
        if looks.is_empty() {
            return Ok(());
        }
        searched = folder.descendants.len();
        for entry in survey(args, context, host, &looks).await?.entries {
            let reached = std::iter::once(entry.resolved().clone()).chain(entry.descendants);
            folder.descendants.extend(reached.filter(|spot| known.insert(spot.real_path.clone())));
        }
    }
}

struct Task<'a> {
    args: &'a Args,
    seen: &'a StatResults,
    entry: &'a StatEntry,
    wanted: Wanted,
    times: Times,
}

impl Task<'_> {
    fn spot(&self) -> &PathState {
        if self.args.flag("follow") { self.entry.resolved() } else { self.entry.unresolved() }
    }

    fn absent(&self) -> Result<Plan<Operation>> {
        let (spot, mut draft) = (self.entry.unresolved(), Draft::new(self.seen));
        if spot.node.is_some() && spot.real_path.parent().is_none() {
            return Err(spot.error("is the root folder, which is never removed"));
        }
        draft.absent(spot, &self.entry.descendants);
        Ok(draft.finish(Map::from_iter([("path", spot.path.as_path()), ("state", Path::new("absent"))])))
    }

    fn folder(&self) -> Result<Plan<Operation>> {
        let (spot, mut draft) = (self.spot(), Draft::new(self.seen));
        draft.folder(spot, &self.wanted, &self.times)?;
        draft.attributes(std::iter::once(spot).chain(&self.entry.descendants), &self.wanted, &self.times)?;
        Ok(draft.describing(spot, named("path", spot)))
    }

    fn file(&self) -> Result<Plan<Operation>> {
        let (spot, mut draft) = (self.spot(), Draft::new(self.seen));
        match &spot.node {
            None => {
                return Err(spot.error("does not exist").hint("`state: touch` would make it").field("state", "absent"));
            }
            Some(node) if node.kind.state() != "file" => {
                return Err(spot.error(&format!("is {}, not a file", node.kind)));
            }
            Some(_) => draft.attributes([spot], &self.wanted, &self.times)?,
        }
        Ok(draft.describing(spot, named("path", spot)))
    }

    fn touch(&self) -> Result<Plan<Operation>> {
        let (spot, mut draft) = (self.spot(), Draft::new(self.seen));
        if spot.node.is_none() {
            draft.file_with_times(spot, &Vec::new().into(), &self.wanted, &self.times, &WriteOptions::default())?;
        }
        draft.attributes([spot], &self.wanted, &self.times)?;
        Ok(draft.describing(self.entry.unresolved(), named("dest", self.entry.unresolved())))
    }

    fn link(&self) -> Result<Plan<Operation>> {
        let (spot, mut draft, force) = (self.entry.unresolved(), Draft::new(self.seen), self.args.flag("force"));
        let (target, end) = match (&self.seen.entries[1..], spot.link_target()) {
            ([src, reached], _) => (src.unresolved().path.as_path(), reached.resolved()),
            (_, Some(target)) => (target, self.entry.resolved()),
            _ => return Err(Error::new("`state: link` needs `src`")),
        };
        if end.node.is_none() && self.seen.entries.len() > 1 && !force && !self.seen.is_check_mode {
            return Err(end
                .error("does not exist")
                .hint("`force: true` would make the link anyway")
                .field("src", target));
        }
        match &spot.node {
            Some(node) if spot.link_target().is_none() && !force => {
                return Err(spot
                    .error(&format!("is {}, not a link", node.kind))
                    .hint("`force: true` would replace it"));
            }
            Some(_) if spot.is_directory() && !self.entry.descendants.is_empty() => {
                return Err(spot.error("is a folder that is not empty, so no link can replace it"));
            }
            _ if self.args.flag("follow") => {
                draft.link(spot, target, &Wanted::default(), &Times::default())?;
                draft.attributes([end], &self.wanted, &self.times)?;
            }
            _ => draft.link(spot, target, &self.wanted, &self.times)?,
        }
        Ok(draft.describing(spot, Map::from_iter([("dest", spot.path.as_path()), ("src", target)])))
    }

    fn hard_link(&self) -> Result<Plan<Operation>> {
        let mut draft = Draft::new(self.seen);
        let (spot, src) = match &self.seen.entries[1..] {
            [src, inside] => (if self.entry.resolved().is_directory() { inside } else { self.entry }.unresolved(), src),
            _ if self.spot().file().is_ok_and(|file| file.links > 1) => (self.spot(), self.entry),
            _ => return Err(Error::new("`state: hard` needs `src`")),
        };
        let original = src.resolved();
        let file = original.file().map_err(|error| error.at(self.args.location("src")))?;
        match &spot.node {
            Some(node) if node.is_same_file(file) => {}
            Some(_) if !self.args.flag("force") => {
                return Err(spot.error("exists already").hint("`force: true` would replace it"));
            }
            _ => draft.hard_link(spot, original)?,
        }
        draft.attributes([original], &self.wanted, &self.times)?;
        Ok(draft.describing(spot, Map::from_iter([("dest", spot.path.as_path()), ("src", &src.unresolved().path)])))
    }
}

fn named(field: &str, spot: &PathState) -> Map {
    Map::from_iter([(field, spot.path.as_path())])
}

fn times(args: &Args) -> Result<Times> {
    let time = |option: &str| match args.text(option) {
        None => Ok((args.text("state") == Some("touch")).then_some(DesiredTime::Now)),
        Some("preserve") => Ok(None),
        Some("now") => Ok(Some(DesiredTime::Now)),
        Some(text) => {
            let format = args.required_text(&format!("{option}_format"));
            let moment = strtime::parse(format, text).and_then(|parsed| {
                let [hour, minute, second] =
                    [parsed.hour(), parsed.minute(), parsed.second()].map(|it| it.unwrap_or(0));
                Ok(parsed.to_date()?.at(hour, minute, second, 0))
            });
            let unfit =
                |_| Error::new(format!("`{text}` is not a time of the form `{format}`")).at(args.location(option));
            moment
                .map(|moment| Some(DesiredTime::Local(moment.strftime("%Y-%m-%d %H:%M:%S").to_string())))
                .map_err(unfit)
        }
    };
    Ok(Times { accessed: time("access_time")?, modified: time("modification_time")? })
}
