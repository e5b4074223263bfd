//! `copy`, and the placing of one file that `template` shares with it.

use std::path::{Path, PathBuf};

use md5::{Digest, Md5};

use super::draft::Draft;
use super::folder_copy::FolderCopy;
use super::options::{self, ATTRIBUTES, DECRYPT, DESTINATION, WRITING, Wanted, given};
use super::source::Source;
use super::{FileModule, LARGEST_KEPT, survey};
use crate::contract::{Args, Context, FileUse, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{PathState, StatEntry, StatRequest, StatResults};
use crate::value::json::{self, JsonStyle};
use crate::value::{Error, Map, Result, Value};

pub(super) struct Copy;

const OWN: &[Param] = &[
    Param::new(
        "src",
        ParamKind::Text,
        "A file or a folder, looked for in `files/`. With a final `/`, only what it holds.",
    )
    .file(FileUse::Read("files")),
    Param::new("content", ParamKind::Any, "What the file should hold, in place of `src`. Data is written as JSON."),
    Param::new("remote_src", ParamKind::Bool, "`src` is on the host.").default("false"),
    Param::new("directory_mode", ParamKind::Any, "The permissions of the folders that are copied or made."),
    Param::new("local_follow", ParamKind::Bool, "Copy what the links in a folder lead to, not the links."),
    Param::new("checksum", ParamKind::Text, "The SHA-1 that the source must have."),
    DECRYPT,
];

pub(super) const RETURNS: &[(&str, &str)] = &[
    ("dest", "The path that was written."),
    ("src", "Where the content came from."),
    ("checksum", "The SHA-1 of the content."),
    ("md5sum", "The MD5 of new content, unless it was streamed."),
    ("backup_file", "The path of the backup."),
    ("mode", "Its permissions, beside `owner`, `uid`, `group`, `gid`, `size` and `state`."),
];

pub(super) enum Seen {
    File(Placement),
    Folder(FolderCopy),
}

impl FileModule for Copy {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.copy"],
        summary: "Puts a file, a folder or given content on a host.",
        params: &[OWN, DESTINATION, WRITING, ATTRIBUTES],
        returns: RETURNS,
        ..Spec::BASE
    };
    type Seen = Seen;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Seen> {
        let at_src = |error: Error| error.at(args.location("src"));
        let (source, origin) = match (given(args, "src"), args.get("content").filter(|it| !it.is_null())) {
            (Some(_), Some(_)) => return Err(at_src(Error::new("`src` and `content` cannot be given together"))),
            (None, None) => return Err(Error::new("one of `src`, `content` is needed")),
            (None, Some(content)) => (Source { mode: Some(0o600), ..bytes_of(content).into() }, None),
            (Some(src), None) if args.flag("remote_src") => return observe_on_host(args, context, host, src).await,
            (Some(src), None) => {
                let path = context.scope.find_file("files", src).map_err(at_src)?;
                if path.is_dir() {
                    return FolderCopy::from_project(args, context, host, &path).await.map(Seen::Folder);
                }
                (Source::in_project(context.controller(), &path, args.flag("decrypt")).map_err(at_src)?, Some(path))
            }
        };
        Placement::observe(args, context, host, source, origin).await.map(Seen::File)
    }

    fn plan(args: &Args, seen: &Seen) -> Result<Plan<Operation>> {
        match seen {
            Seen::File(placement) => placement.plan(args),
            Seen::Folder(folder) => folder.plan(args),
        }
    }
}

fn bytes_of(content: &Value) -> Vec<u8> {
    match content {
        Value::Bytes(bytes) => bytes.to_vec(),
        Value::List(_) | Value::Map(_) => {
            json::dump(content, &JsonStyle { ensure_ascii: true, ..JsonStyle::default() }).into()
        }
        _ => content.to_string().into(),
    }
}

async fn observe_on_host(args: &Args, context: &Context, host: &Reader, src: &str) -> Result<Seen> {
    let mut looks = destinations(args, Some(Path::new(src)), |look| look.with_sha1())?;
    looks.push(StatRequest::new(src).with_sha1().with_listing());
    let mut survey = survey(args, context, host, &looks).await?;
    let original = survey.entries.remove(2);
    if original.resolved().is_directory() {
        return FolderCopy::on_host(args, context, host, &original).await.map(Seen::Folder);
    }
    let source = Source::on_host(original.resolved()).map_err(|error| error.at(args.location("src")))?;
    let origin = Some(original.unresolved().path.clone());
    let old = &survey.entries[usize::from(survey.entries[0].resolved().is_directory())].resolved().node;
    if old.as_ref().is_some_and(|old| old.sha1.as_ref() == Some(&source.content.sha1)) {
        return Ok(Seen::File(Placement { survey, source, origin }));
    }
    // Only a change needs the contents, for its diff and its undoing.
    looks.iter_mut().for_each(|look| *look = look.clone().with_content(LARGEST_KEPT));
    let survey = super::survey(args, context, host, &looks).await?;
    Ok(Seen::File(Placement { source: Source::on_host(survey.entries[2].resolved())?, survey, origin }))
}

/// `dest`, and the path in it that counts if it is a folder.
fn destinations(
    args: &Args,
    origin: Option<&Path>,
    detail: impl Fn(StatRequest) -> StatRequest,
) -> Result<Vec<StatRequest>> {
    let dest = StatRequest::new(options::path(args, "dest")?);
    let inside = origin.map(|origin| dest.clone().join(origin.file_name().unwrap_or_default()));
    Ok([dest].into_iter().chain(inside).map(detail).collect())
}

/// A look that brings the old content only if it is not that of the source.
pub(super) fn comparing(look: StatRequest, source: &Source) -> StatRequest {
    look.with_content(LARGEST_KEPT).with_known_sha1(&source.content.sha1)
}

/// Where a file is written: `follow` goes through a link that leads somewhere.
pub(super) fn written_spot<'a>(args: &Args, entry: &'a StatEntry) -> &'a PathState {
    if args.flag("follow") && entry.resolved().node.is_some() { entry.resolved() } else { entry.unresolved() }
}

/// One file on its way to `dest`.
pub(super) struct Placement {
    survey: StatResults,
    source: Source,
    /// The file that the content comes from.
    origin: Option<PathBuf>,
}

impl Placement {
    pub(super) async fn observe(
        args: &Args,
        context: &Context,
        host: &Reader,
        source: Source,
        origin: Option<PathBuf>,
    ) -> Result<Self> {
        let looks = destinations(args, origin.as_deref(), |look| comparing(look, &source))?;
        Ok(Self { survey: survey(args, context, host, &looks).await?, source, origin })
    }

    pub(super) fn plan(&self, args: &Args) -> Result<Plan<Operation>> {
        let Self { survey, source, origin } = self;
        let names_folder = args.required_text("dest").ends_with('/');
        let entry = survey.entries.get(usize::from(names_folder || survey.entries[0].resolved().is_directory()));
        let entry = entry
            .ok_or_else(|| Error::new("`content` needs a file as `dest`, not a folder").at(args.location("dest")))?;
        let (spot, mut draft) = (written_spot(args, entry), Draft::new(survey));
        let mut result = Map::from_iter([("dest", spot.path.as_path())]);
        if let Some(origin) = origin {
            result.insert("src", origin.as_path());
        }
        if !args.flag("force") && spot.node.is_some() {
            return Ok(draft.finish(result));
        }
        let sha1 = &source.content.sha1;
        if let Some(expected) = given(args, "checksum").filter(|expected| !expected.eq_ignore_ascii_case(sha1)) {
            let fault = Error::new(format!("the source has the checksum `{sha1}`, not `{expected}`"));
            return Err(fault
                .at(args.location("checksum"))
                .field("checksum", sha1)
                .field("expected_checksum", expected));
        }
        result.insert("checksum", sha1);
        if names_folder {
            draft.folders_above(spot, &Wanted::with_mode_from(args, "directory_mode")?)?;
        }
        if !draft.file(spot, source, &Wanted::for_copy(args, source.mode)?, &options::care(args)?)? {
            result.insert("path", spot.path.as_path());
        } else if let Some(bytes) = source.content.bytes() {
            result.insert("md5sum", hex::encode(Md5::digest(bytes)));
        }
        Ok(draft.describing(spot, result))
    }
}
