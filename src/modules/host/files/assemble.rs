//! `assemble`.

use std::ffi::OsStr;
use std::path::Path;

use md5::{Digest, Md5};
use walkdir::WalkDir;

use super::copy::comparing;
use super::draft::Draft;
use super::options::{self, ATTRIBUTES, DECRYPT, WRITING, Wanted, given};
use super::source::{Source, unreadable};
use super::{FileModule, LARGEST_EDITED, LARGEST_KEPT, edit, survey};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{StatEntry, StatRequest, StatResults};
use crate::text::pattern::RegexFlags;
use crate::text::words;
use crate::value::{Error, Map, Result};

pub(super) struct Assemble;

const OWN: &[Param] = &[
    Param::new("src", ParamKind::Text, "The folder with the fragments.").required(),
    Param::new("dest", ParamKind::Text, "The file to write.").required(),
    Param::new("remote_src", ParamKind::Bool, "The folder is on the host. If off, it is looked for in `files/`.")
        .default("true"),
    Param::new("regexp", ParamKind::Text, "Take only the fragments whose name has a match of this."),
    Param::new("ignore_hidden", ParamKind::Bool, "Leave out the fragments whose name starts with a dot.")
        .default("false"),
    Param::new("delimiter", ParamKind::Text, "A line to put between fragments."),
    DECRYPT,
];

impl FileModule for Assemble {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.assemble"],
        summary: "Joins the files of a folder into one, in the order of their names.",
        params: &[OWN, WRITING, ATTRIBUTES],
        returns: super::copy::RETURNS,
        ..Spec::BASE
    };
    type Seen = (StatResults, Source);

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Self::Seen> {
        let (src, dest) = (options::path(args, "src")?, StatRequest::new(options::path(args, "dest")?));
        let at_src = |error: Error| error.at(args.location("src"));
        if args.flag("remote_src") {
            let fragments =
                StatRequest::new(src).with_content(LARGEST_EDITED).with_shallow_listing().follow_listed_links();
            let survey = survey(args, context, host, &[dest.with_sha1().with_content(LARGEST_KEPT), fragments]).await?;
            let source = from_host(args, &survey.entries[1]).map_err(at_src)?;
            return Ok((survey, source));
        }
        let folder = context.scope.find_file("files", src).map_err(at_src)?;
        let source = from_project(args, context, &folder).map_err(at_src)?;
        Ok((survey(args, context, host, &[comparing(dest, &source)]).await?, source))
    }

    fn plan(args: &Args, (survey, source): &Self::Seen) -> Result<Plan<Operation>> {
        let (entry, mut draft) = (&survey.entries[0], Draft::new(survey));
        let is_right =
            entry.resolved().node.as_ref().is_some_and(|old| old.sha1.as_ref() == Some(&source.content.sha1));
        let spot = if is_right { entry.resolved() } else { entry.unresolved() };
        draft.file(spot, source, &Wanted::of(args)?, &options::care(args)?)?;
        let mut result = Map::from_iter([("msg", "OK"), ("src", args.required_text("src"))]);
        result.insert("dest", entry.unresolved().path.as_path());
        result.insert("checksum", &source.content.sha1);
        result.insert("md5sum", source.content.bytes().map(|bytes| hex::encode(Md5::digest(bytes))));
        Ok(draft.describing(spot, result))
    }
}

fn from_host(args: &Args, folder: &StatEntry) -> Result<Source> {
    if !folder.resolved().is_directory() {
        return Err(folder.unresolved().error("is not a folder on the host"));
    }
    let mut whole = Vec::new();
    for spot in folder.descendants.iter().filter(|spot| spot.file().is_ok()) {
        if is_fragment(args, spot.real_path.file_name().unwrap_or_default())? {
            whole.extend(edit::bytes(spot)?);
        }
    }
    Ok(joined(args, &whole).into())
}

fn from_project(args: &Args, context: &Context, folder: &Path) -> Result<Source> {
    if !folder.is_dir() {
        return Err(Error::new(format!("`{}` is not a folder", folder.display())));
    }
    let (mut fragments, mut is_confidential) = (Vec::new(), false);
    for entry in WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name() {
        let entry = entry.map_err(|cause| unreadable(folder, &cause))?;
        if entry.path().is_file() && is_fragment(args, entry.file_name())? {
            let (bytes, is_vault) = if args.flag("decrypt") {
                context.controller().read(entry.path())?
            } else {
                (std::fs::read(entry.path()).map_err(|cause| unreadable(entry.path(), &cause))?, false)
            };
            fragments.push(bytes);
            is_confidential |= is_vault;
        }
    }
    Ok(Source { is_confidential, ..joined(args, &fragments).into() })
}

fn is_fragment(args: &Args, name: &OsStr) -> Result<bool> {
    let name = name.to_string_lossy();
    if args.flag("ignore_hidden") && name.starts_with('.') {
        return Ok(false);
    }
    edit::pattern(args, "regexp", RegexFlags::default())?.map_or(Ok(true), |pattern| pattern.is_found_in(&name))
}

fn joined(args: &Args, fragments: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let delimiter = given(args, "delimiter").map(words::unescape);
    let mut pieces: Vec<&[u8]> = Vec::new();
    for fragment in fragments {
        pieces.extend(delimiter.as_ref().filter(|_| !pieces.is_empty()).map(|line| line.as_bytes()));
        pieces.push(fragment.as_ref());
    }
    let mut whole = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        whole.extend(*piece);
        if at + 1 < pieces.len() && !piece.ends_with(b"\n") {
            whole.push(b'\n');
        }
    }
    whole
}
