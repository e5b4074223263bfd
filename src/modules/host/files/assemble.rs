//! The `assemble` module.

use std::ffi::OsStr;
use std::path::Path;

use md5::{Digest, Md5};
use walkdir::WalkDir;

use super::copy::read_if_different;
use super::options::{self, ATTRIBUTE_PARAMS, DECRYPT_PARAM, DesiredAttributes, WRITE_PARAMS};
use super::planner::FilePlanner;
use super::source::{FileSource, read_error};
use super::{FileModule, MAX_EDIT_SIZE, MAX_READ_SIZE, edit, stat_paths};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{StatEntry, StatRequest, StatResults};
use crate::text::pattern::RegexFlags;
use crate::text::words;
use crate::value::{Error, Map, Result};

pub(super) struct Assemble;

const PARAMS: &[Param] = &[
    Param::new("src", ParamKind::Text, "The directory with the fragments.").required(),
    Param::new("dest", ParamKind::Text, "The file to write.").required(),
    Param::new("remote_src", ParamKind::Bool, "The directory is on the host. If off, it is looked for in `files/`.")
        .default("true"),
    Param::new("regexp", ParamKind::Text, "Take only the fragments whose name has a match of this."),
    Param::new("ignore_hidden", ParamKind::Bool, "Leave out the fragments whose name starts with a dot.")
        .default("false"),
    Param::new("delimiter", ParamKind::Text, "A line to put between fragments."),
    DECRYPT_PARAM,
];

impl FileModule for Assemble {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.assemble"],
        summary: "Joins the files of a directory into one, in the order of their names.",
        params: &[PARAMS, WRITE_PARAMS, ATTRIBUTE_PARAMS],
        returns: super::copy::RETURNS,
        ..Spec::BASE
    };
    type Observation = (StatResults, FileSource);

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Self::Observation> {
        let src = options::required_path(args, "src")?;
        let dest = StatRequest::new(options::required_path(args, "dest")?);
        let at_src = |error: Error| error.at(args.location("src"));
        if args.flag("remote_src") {
            let fragments =
                StatRequest::new(src).with_content(MAX_EDIT_SIZE).with_shallow_listing().follow_listed_links();
            let stats =
                stat_paths(args, context, host, &[dest.with_sha1().with_content(MAX_READ_SIZE), fragments]).await?;
            let source = assemble_on_host(args, &stats.entries[1]).map_err(at_src)?;
            return Ok((stats, source));
        }
        let directory = context.scope.find_file("files", src).map_err(at_src)?;
        let source = assemble_in_project(args, context, &directory).map_err(at_src)?;
        Ok((stat_paths(args, context, host, &[read_if_different(dest, &source)]).await?, source))
    }

    fn plan(args: &Args, (stats, source): &Self::Observation) -> Result<Plan<HostOperation>> {
        let entry = &stats.entries[0];
        let mut planner = FilePlanner::new(stats);
        let is_up_to_date =
            entry.resolved().node.as_ref().is_some_and(|old| old.sha1.as_ref() == Some(&source.content.sha1));
        let path_state = if is_up_to_date { entry.resolved() } else { entry.unresolved() };
        planner.ensure_file(
            path_state,
            source,
            &DesiredAttributes::from_args(args)?,
            &options::write_options(args)?,
        )?;
        let mut result = Map::from_iter([("msg", "OK"), ("src", args.required_text("src"))]);
        result.insert("dest", entry.unresolved().path.as_path());
        result.insert("checksum", &source.content.sha1);
        result.insert("md5sum", source.content.bytes().map(|bytes| hex::encode(Md5::digest(bytes))));
        Ok(planner.finish_describing(path_state, result))
    }
}

fn assemble_on_host(args: &Args, directory: &StatEntry) -> Result<FileSource> {
    if !directory.resolved().is_directory() {
        let problem = if directory.resolved().node.is_none() { "does not exist" } else { "is not a directory" };
        return Err(directory.unresolved().error(&format!("{problem} on the host")));
    }
    let mut fragments = Vec::new();
    for path_state in directory.descendants.iter().filter(|path_state| path_state.file().is_ok()) {
        if is_fragment(args, path_state.real_path.file_name().unwrap_or_default())? {
            fragments.extend(edit::file_content(path_state)?);
        }
    }
    Ok(join_fragments(args, &fragments).into())
}

fn assemble_in_project(args: &Args, context: &Context, directory: &Path) -> Result<FileSource> {
    if !directory.is_dir() {
        return Err(Error::new(format!("`{}` is not a directory", directory.display())));
    }
    let mut fragments = Vec::new();
    let mut is_confidential = false;
    for entry in WalkDir::new(directory).min_depth(1).max_depth(1).sort_by_file_name() {
        let entry = entry.map_err(|cause| read_error(directory, &cause))?;
        if entry.path().is_file() && is_fragment(args, entry.file_name())? {
            let (bytes, is_vault) = if args.flag("decrypt") {
                context.controller().read(entry.path())?
            } else {
                (std::fs::read(entry.path()).map_err(|cause| read_error(entry.path(), &cause))?, false)
            };
            fragments.push(bytes);
            is_confidential |= is_vault;
        }
    }
    Ok(FileSource { is_confidential, ..join_fragments(args, &fragments).into() })
}

fn is_fragment(args: &Args, name: &OsStr) -> Result<bool> {
    let name = name.to_string_lossy();
    if args.flag("ignore_hidden") && name.starts_with('.') {
        return Ok(false);
    }
    edit::pattern_option(args, "regexp", RegexFlags::default())?.map_or(Ok(true), |pattern| pattern.is_found_in(&name))
}

fn join_fragments(args: &Args, fragments: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let delimiter = args.non_empty_text("delimiter").map(words::unescape);
    let mut pieces: Vec<&[u8]> = Vec::new();
    for fragment in fragments {
        pieces.extend(delimiter.as_ref().filter(|_| !pieces.is_empty()).map(|line| line.as_bytes()));
        pieces.push(fragment.as_ref());
    }
    let mut content = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        content.extend(*piece);
        if index + 1 < pieces.len() && !piece.ends_with(b"\n") {
            content.push(b'\n');
        }
    }
    content
}
