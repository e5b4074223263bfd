//! The `copy` module, and the copying of a single file, which `template` shares.

use std::path::{Path, PathBuf};

use md5::{Digest, Md5};

use super::diff::MAX_DIFF_SIZE;
use super::directory_copy::DirectoryCopy;
use super::options::{self, ATTRIBUTE_PARAMS, DECRYPT_PARAM, DESTINATION_PARAMS, DesiredAttributes, WRITE_PARAMS};
use super::planner::FilePlanner;
use super::result_diff::DiffForm;
use super::source::FileSource;
use super::{FileModule, MAX_READ_SIZE, stat_paths};
use crate::contract::{Args, Context, FileUse, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{PathState, StatEntry, StatRequest, StatResults};
use crate::value::json::{self, JsonStyle};
use crate::value::{Error, Map, Result, Value};

pub(super) struct Copy;

const PARAMS: &[Param] = &[
    Param::new(
        "src",
        ParamKind::Text,
        "A file or a directory, looked for in `files/`. With a final `/`, only what it holds.",
    )
    .file(FileUse::Read("files")),
    Param::new("content", ParamKind::Any, "What the file should hold, in place of `src`. Data is written as JSON."),
    Param::new("remote_src", ParamKind::Bool, "`src` is on the host.").default("false"),
    Param::new("directory_mode", ParamKind::Any, "The permissions of the directories that are copied or made."),
    Param::new("local_follow", ParamKind::Bool, "Copy what the links in a directory lead to, not the links."),
    Param::new("checksum", ParamKind::Text, "The SHA-1 that the source must have."),
    DECRYPT_PARAM,
];

pub(super) const RETURNS: &[(&str, &str)] = &[
    ("dest", "The path that was written."),
    ("src", "Where the content came from."),
    ("checksum", "The SHA-1 of the content."),
    ("md5sum", "The MD5 of new content, unless it was streamed."),
    ("backup_file", "The path of the backup."),
    ("mode", "Its permissions. The result also has `owner`, `uid`, `group`, `gid`, `size` and `state`."),
];

pub(super) enum Observed {
    File(FileCopy),
    Directory(DirectoryCopy),
}

impl FileModule for Copy {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.copy"],
        summary: "Puts a file, a directory or given content on a host.",
        params: &[PARAMS, DESTINATION_PARAMS, WRITE_PARAMS, ATTRIBUTE_PARAMS],
        returns: RETURNS,
        ..Spec::BASE
    };
    const DIFF_FORM: DiffForm = DiffForm::ContentOrAttributes;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let at_src = |error: Error| error.at(args.location("src"));
        let (source, origin) =
            match (args.non_empty_text("src"), args.get("content").filter(|content| !content.is_null())) {
                (Some(_), Some(_)) => return Err(at_src(Error::new("`src` and `content` cannot be given together"))),
                (None, None) => return Err(Error::new("one of `src`, `content` is needed")),
                (None, Some(content)) => (FileSource { mode: Some(0o600), ..content_bytes(content).into() }, None),
                (Some(src), None) if args.flag("remote_src") => return observe_on_host(args, context, host, src).await,
                (Some(src), None) => {
                    let path = context.scope.find_file("files", src).map_err(at_src)?;
                    if path.is_dir() {
                        return DirectoryCopy::from_project(args, context, host, &path).await.map(Observed::Directory);
                    }
                    (
                        FileSource::from_controller(context.controller(), &path, args.flag("decrypt"))
                            .map_err(at_src)?,
                        Some(path),
                    )
                }
            };
        FileCopy::observe(args, context, host, source, origin).await.map(Observed::File)
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        match observed {
            Observed::File(placement) => placement.plan(args),
            Observed::Directory(directory) => directory.plan(args),
        }
    }
}

fn content_bytes(content: &Value) -> Vec<u8> {
    match content {
        Value::Bytes(bytes) => bytes.to_vec(),
        Value::List(_) | Value::Map(_) => {
            json::dump(content, &JsonStyle { ensure_ascii: true, ..JsonStyle::default() }).into()
        }
        _ => content.to_string().into(),
    }
}

async fn observe_on_host(args: &Args, context: &Context, host: &HostReader, src: &str) -> Result<Observed> {
    let mut requests = destination_requests(args, Some(Path::new(src)), |request| request.with_sha1())?;
    requests.push(StatRequest::new(src).with_sha1().with_listing());
    let mut stats = stat_paths(args, context, host, &requests).await?;
    let original = stats.entries.remove(2);
    if original.resolved().is_directory() {
        return DirectoryCopy::from_host(args, context, host, &original).await.map(Observed::Directory);
    }
    let source = FileSource::from_host(original.resolved()).map_err(|error| error.at(args.location("src")))?;
    let origin = Some(original.unresolved().path.clone());
    let old = &stats.entries[usize::from(stats.entries[0].resolved().is_directory())].resolved().node;
    if old.as_ref().is_some_and(|old| old.sha1.as_ref() == Some(&source.content.sha1)) {
        return Ok(Observed::File(FileCopy { stats, source, origin }));
    }
    // The contents are read only if the file changes, because only the diff needs them.
    for request in &mut requests {
        *request = request.clone().with_content(MAX_READ_SIZE);
    }
    let stats = super::stat_paths(args, context, host, &requests).await?;
    Ok(Observed::File(FileCopy { source: FileSource::from_host(stats.entries[2].resolved())?, stats, origin }))
}

/// The stat requests for `dest` and, if there is an `origin`, for the file of that name in `dest`. The second one
/// applies if `dest` is a directory.
fn destination_requests(
    args: &Args,
    origin: Option<&Path>,
    extend_request: impl Fn(StatRequest) -> StatRequest,
) -> Result<Vec<StatRequest>> {
    let dest = StatRequest::new(options::required_path(args, "dest")?);
    let inside = origin.map(|origin| dest.clone().join(origin.file_name().unwrap_or_default()));
    Ok([dest].into_iter().chain(inside).map(extend_request).collect())
}

/// Extends a stat request so that it reads the old content for the diff, but only if that differs from the source.
pub(super) fn read_if_different(request: StatRequest, source: &FileSource) -> StatRequest {
    request.with_content(MAX_DIFF_SIZE).with_known_sha1(&source.content.sha1)
}

/// The path that is written. With `follow`, that is a link's target, unless the link is dangling.
pub(super) fn write_target<'a>(args: &Args, entry: &'a StatEntry) -> &'a PathState {
    if args.flag("follow") && entry.resolved().node.is_some() { entry.resolved() } else { entry.unresolved() }
}

/// The observation for copying one file to `dest`.
pub(super) struct FileCopy {
    stats: StatResults,
    source: FileSource,
    /// The file that the content comes from.
    origin: Option<PathBuf>,
}

impl FileCopy {
    pub(super) async fn observe(
        args: &Args,
        context: &Context,
        host: &HostReader,
        source: FileSource,
        origin: Option<PathBuf>,
    ) -> Result<Self> {
        let requests = destination_requests(args, origin.as_deref(), |request| read_if_different(request, &source))?;
        Ok(Self { stats: stat_paths(args, context, host, &requests).await?, source, origin })
    }

    pub(super) fn plan(&self, args: &Args) -> Result<Plan<HostOperation>> {
        let Self { stats, source, origin } = self;
        let names_directory = args.required_text("dest").ends_with('/');
        let entry = stats.entries.get(usize::from(names_directory || stats.entries[0].resolved().is_directory()));
        let entry = entry
            .ok_or_else(|| Error::new("`content` needs a file as `dest`, not a directory").at(args.location("dest")))?;
        let path_state = write_target(args, entry);
        let mut planner = FilePlanner::new(stats);
        let mut result = Map::from_iter([("dest", path_state.path.as_path())]);
        if let Some(origin) = origin {
            result.insert("src", origin.as_path());
        }
        if !args.flag("force") && path_state.node.is_some() {
            return Ok(planner.finish(result));
        }
        let sha1 = &source.content.sha1;
        if let Some(expected) = args.non_empty_text("checksum").filter(|expected| !expected.eq_ignore_ascii_case(sha1))
        {
            let error = Error::new(format!("the source has the checksum `{sha1}`, not `{expected}`"));
            return Err(error
                .at(args.location("checksum"))
                .field("checksum", sha1)
                .field("expected_checksum", expected));
        }
        result.insert("checksum", sha1);
        if names_directory {
            planner.ensure_parents(path_state, &DesiredAttributes::with_mode_from(args, "directory_mode")?)?;
        }
        if !planner.ensure_file(
            path_state,
            source,
            &DesiredAttributes::for_copy(args, source.mode)?,
            &options::write_options(args)?,
        )? {
            result.insert("path", path_state.path.as_path());
        } else if let Some(bytes) = source.content.bytes() {
            result.insert("md5sum", hex::encode(Md5::digest(bytes)));
        }
        Ok(planner.finish_describing(path_state, result))
    }
}
