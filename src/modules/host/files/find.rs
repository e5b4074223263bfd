//! `find`.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::criteria::Criteria;
use super::stat::{ALGORITHM, describe};
use super::{LARGEST_EDITED, LARGEST_KEPT, edit};
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::modules::host::target::{Host, Reader};
use crate::shell::files::{self, FileNode, StatRequest};
use crate::value::{Error, ErrorKind, Map, Result};

pub(super) struct Find;

const TEXTS: ParamKind = ParamKind::List(&ParamKind::Text);

const OWN: &[Param] = &[
    Param::new("paths", TEXTS, "The folders to search.").aliases(&["name", "path"]).required(),
    Param::new("patterns", TEXTS, "The name must match one of these.").aliases(&["pattern"]),
    Param::new("excludes", TEXTS, "The name must match none of these.").aliases(&["exclude"]),
    Param::new("use_regex", ParamKind::Bool, "Those are regular expressions, not globs.").default("false"),
    Param::new("file_type", ParamKind::Choice(&["any", "directory", "file", "link"]), "What to find.").default("file"),
    Param::new("hidden", ParamKind::Bool, "Also find names that start with a dot.").default("false"),
    Param::new("recurse", ParamKind::Bool, "Search the folders in them too.").default("false"),
    Param::new("depth", ParamKind::Int, "How many levels `recurse` searches."),
    Param::new("follow", ParamKind::Bool, "Search the folders that links lead to.").default("false"),
    Param::new("age", ParamKind::Text, "At least this old, in `s`, `m`, `h`, `d` or `w`. With a minus, at most."),
    Param::new("age_stamp", ParamKind::Choice(&["atime", "ctime", "mtime"]), "The time that `age` goes by.")
        .default("mtime"),
    Param::new("size", ParamKind::Text, "At least this large, in `b`, `k`, `m`, `g` or `t`. With a minus, at most."),
    Param::new("mode", ParamKind::Any, "The permissions that it must have."),
    Param::new("exact_mode", ParamKind::Bool, "If off, one of the bits of `mode` is enough.").default("true"),
    Param::new("contains", ParamKind::Text, "A regular expression that matches at the start of one of its lines."),
    Param::new("read_whole_file", ParamKind::Bool, "`contains` may match anywhere, and across lines.").default("false"),
    Param::new("encoding", ParamKind::Text, "The character encoding of the files, for `contains`.").default("utf-8"),
    Param::new("limit", ParamKind::Int, "Stop after this many."),
    Param::new("get_checksum", ParamKind::Bool, "Work out each file's checksum.").default("false"),
    ALGORITHM,
];

struct Found<'a> {
    /// Under the folder as the task gave it.
    path: PathBuf,
    location: &'a Path,
    node: &'a FileNode,
}

impl Query for Find {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.find"],
        summary: "Lists the files of a host that meet all the conditions given.",
        params: &[OWN],
        returns: &[
            ("files", "For each, its `path` and most of what `stat` tells."),
            ("matched", "How many were found."),
            ("examined", "How many were looked at."),
            ("skipped_paths", "The folders that could not be searched, and why."),
        ],
        ..Spec::BASE
    };
    type Target = Host;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Outcome> {
        let criteria = Criteria::of(args)?;
        let limit = args.int("limit").map(|limit| usize::try_from(limit).unwrap_or(0));
        if limit == Some(0) {
            return Err(Error::new("`limit` must be at least 1").at(args.location("limit")));
        }
        let depth = args.int("depth").filter(|it| *it != 0).map(|it| u32::try_from(it.max(1)).unwrap_or(u32::MAX));
        let look = |path: &String| {
            let look = StatRequest::new(path).with_search(if args.flag("recurse") { depth } else { Some(1) });
            if args.flag("follow") { look.follow_listed_links() } else { look }
        };
        let survey = host.files().stat(&args.texts("paths").iter().map(look).collect_vec(), None, None).await?;
        let (mut found, mut skipped, mut examined) = (Vec::new(), Map::new(), 0);
        for entry in &survey.entries {
            let (top, root) = (&entry.unresolved().path, &entry.resolved().real_path);
            let shown = |location: &Path| {
                let mut path = top.clone();
                path.extend(location.strip_prefix(root).unwrap_or(location));
                path
            };
            if !entry.resolved().is_directory() {
                context.warn(format!("`{}` is not searched, because it is not a folder", top.display()));
                skipped.insert(top.as_path(), format!("'{}' is not a directory", top.display()));
            }
            skipped.extend(entry.unreadable.iter().map(|it| (shown(it).as_path().into(), "Permission denied".into())));
            examined += entry.descendants.len();
            // From the top down, and in each folder the files first.
            for spot in entry.descendants.iter().sorted_by_key(|spot| (spot.real_path.parent(), spot.is_directory())) {
                if let Some(node) = &spot.node
                    && criteria.are_met(&spot.real_path, node, survey.now)?
                {
                    found.push(Found { path: shown(&spot.real_path), location: &spot.real_path, node });
                }
            }
        }
        if criteria.read_contents() {
            found = containing(&criteria, found, host).await.map_err(|error| error.at(args.location("contains")))?;
        }
        let message = match limit.filter(|limit| found.len() >= *limit) {
            Some(_) => "Limit of matches reached",
            None if skipped.is_empty() => "All paths examined",
            None => "Not all paths examined, check warnings for details",
        };
        found.truncate(limit.unwrap_or(usize::MAX));
        let files = described(args, &found, host).await?;
        let counts = map! { "matched" => files.len(), "examined" => examined };
        let mut result = map! { "changed" => false, "files" => files, "msg" => message, "skipped_paths" => skipped };
        result.overlay(&counts);
        Ok(result.into())
    }
}

/// Reads the files a few at a time, so that little is in memory.
async fn containing<'a>(criteria: &Criteria, all: Vec<Found<'a>>, host: &Reader) -> Result<Vec<Found<'a>>> {
    let (mut all, mut kept) = (all.into_iter().peekable(), Vec::new());
    while all.peek().is_some() {
        let mut size = 0;
        let has_room = |it: &Found| {
            size += it.node.size;
            size < LARGEST_KEPT
        };
        let batch = all.by_ref().take_while_inclusive(has_room).collect_vec();
        let looks =
            batch.iter().map(|it| StatRequest::literal(it.location).ignore_denied().with_content(LARGEST_EDITED));
        let survey = host.files().stat(&looks.collect_vec(), None, None).await?;
        for (found, entry) in batch.into_iter().zip(&survey.entries) {
            match edit::bytes(entry.resolved()) {
                Ok(Some(bytes)) if criteria.are_met_by_content(bytes)? => kept.push(found),
                Err(fault) if found.node.size > LARGEST_EDITED => return Err(fault.with_kind(ErrorKind::Unsupported)),
                _ => {}
            }
        }
    }
    Ok(kept)
}

async fn described(args: &Args, found: &[Found<'_>], host: &Reader) -> Result<Vec<Map>> {
    let is_summed = |it: &Found| args.flag("get_checksum") && it.node.kind == files::FileKind::File;
    let summed = found.iter().filter(|it| is_summed(it)).map(|it| it.location).collect_vec();
    let mut sums = host.files().checksums(args.required_text("checksum_algorithm"), &summed).await?.into_iter();
    let fields = |it: &Found| {
        let mut fields = map! { "path" => it.path.as_path(), "pw_name" => "", "gr_name" => "" };
        fields.overlay(&describe(it.node));
        if is_summed(it) {
            fields.insert("checksum", sums.next().flatten());
        }
        fields
    };
    Ok(found.iter().map(fields).collect())
}
