//! `unarchive`.

use std::path::Path;

use super::draft::Draft;
use super::mode::Mode;
use super::options::{self, ATTRIBUTES, DECRYPT, Wanted, given};
use super::source::Source;
use super::{FileModule, LARGEST_KEPT, MOST_KEPT, survey};
use crate::contract::{Args, Context, FileUse, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{self, Archive, ArchiveComparison, ArchiveMember, ArchiveSource, StatRequest, StatResults};
use crate::value::{Error, ErrorKind, Result};

pub(super) struct Unarchive;

const TEXTS: ParamKind = ParamKind::List(&ParamKind::Text);

const OWN: &[Param] = &[
    Param::new("src", ParamKind::Text, "A tar or zip file, looked for in `files/`.")
        .required()
        .file(FileUse::Read("files")),
    Param::new("dest", ParamKind::Text, "The folder to unpack it in, which must exist.").required(),
    Param::new("remote_src", ParamKind::Bool, "`src` is on the host, or a URL from which the host gets it.")
        .default("false"),
    Param::new("copy", ParamKind::Bool, "The opposite of `remote_src`.").default("true"),
    Param::new("creates", ParamKind::Text, "Skip the task if this path exists."),
    Param::new("include", TEXTS, "Unpack only these members."),
    Param::new("exclude", TEXTS, "Leave out the members that match these."),
    Param::new("extra_opts", TEXTS, "Further arguments for `tar` or `unzip`."),
    Param::new("keep_newer", ParamKind::Bool, "Leave the files that are newer than those in the archive.")
        .default("false"),
    Param::new("list_files", ParamKind::Bool, "Give the names of the members as `files`.").default("false"),
    Param::new("validate_certs", ParamKind::Bool, "Check the certificate of an `https` URL.").default("true"),
    Param::new("io_buffer_size", ParamKind::Int, "the host's `tar` and `unzip` choose their own")
        .default("65536")
        .unsupported(),
    DECRYPT,
];

/// The options of `tar` and `unzip` that say only what is unpacked and under which name, so that a trial is harmless.
const HARMLESS: &str = "--strip-components --strip --transform --xform --exclude --exclude-vcs --exclude-backups \
    --add-file --wildcards --no-wildcards --wildcards-match-slash --no-wildcards-match-slash --anchored --no-anchored \
    --ignore-case --show-stored-names --show-transformed-names --same-owner --no-same-owner --numeric-owner \
    --same-permissions --no-same-permissions --preserve-permissions --overwrite --gzip --gunzip --bzip2 --xz --zstd \
    --lzma --warning -z -j -J -p -o -q -qq -a -L";

pub(super) enum Seen {
    /// `creates` is there.
    Done,
    /// In check mode, an archive that an earlier command would have made has no trial.
    Archive { survey: Box<StatResults>, archive: Box<Archive>, trial: Option<ArchiveComparison> },
}

impl FileModule for Unarchive {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.unarchive"],
        summary: "Unpacks a tar or zip file on a host.",
        params: &[OWN, ATTRIBUTES],
        rules: &[Rule::AtMostOne(&["copy", "remote_src"]), Rule::AtMostOne(&["include", "exclude"])],
        returns: &[
            ("dest", "The folder, beside its attributes."),
            ("src", "The archive."),
            ("handler", "`ZipArchive`, `TgzArchive` or `TarArchive`."),
            ("files", "The names of the members, with `list_files`."),
        ],
        ..Spec::BASE
    };
    type Seen = Seen;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Seen> {
        let (src, at_src) = (options::path(args, "src")?, |error: Error| error.at(args.location("src")));
        let is_remote = args.flag("remote_src") || !args.flag("copy");
        let is_on_host = is_remote && !src.contains("://");
        let looks = [options::path(args, "dest")?, args.required_text("creates"), if is_on_host { src } else { "" }];
        let survey = survey(args, context, host, &looks.map(StatRequest::new)).await?;
        let [dest, creates, on_host] = [0, 1, 2].map(|at| survey.entries[at].resolved());
        if creates.node.is_some() {
            return Ok(Seen::Done);
        }
        if !dest.is_directory() && (dest.node.is_some() || !survey.is_check_mode) {
            return Err(dest.error("must be a folder that exists").at(args.location("dest")));
        }
        let origin = if is_on_host {
            if on_host.node.is_some() || !survey.is_check_mode {
                on_host.file().map_err(at_src)?;
            }
            ArchiveSource::Data(host.files().content_source(&on_host.real_path))
        } else if is_remote {
            ArchiveSource::Url { address: src.into(), verifies: args.flag("validate_certs") }
        } else {
            let path = context.scope.find_file("files", src).map_err(at_src)?;
            ArchiveSource::Data(Source::in_project(context.controller(), &path, args.flag("decrypt"))?.content.data)
        };
        let [include, exclude] = ["include", "exclude"].map(|name| args.texts(name));
        let archive = Archive { origin, options: extra_options(args)?, include, exclude };
        let mut trial =
            host.files().compare_archive(&archive, &dest.real_path, args.flag("list_files")).await.map_err(at_src)?;
        match &mut trial {
            Some(trial) => read_replaced(trial, host).await?,
            None if survey.is_check_mode => {}
            None => return Err(at_src(on_host.error("does not exist"))),
        }
        Ok(Seen::Archive { survey: Box::new(survey), archive: Box::new(archive), trial })
    }

    fn plan(args: &Args, seen: &Seen) -> Result<Plan<Operation>> {
        let Seen::Archive { survey, archive, trial } = seen else {
            let message = format!("skipped, since {} exists", given(args, "creates").unwrap_or_default());
            return Ok(Plan { result: map! { "skipped" => true, "msg" => message }, changes: Vec::new() });
        };
        let (entry, wanted, mut draft) = (&survey.entries[0], Wanted::of(args)?, Draft::new(survey));
        let mut result = map! { "dest" => entry.unresolved().path.as_path(), "src" => args.get("src") };
        let Some(trial) = trial else {
            draft.unknown_archive(entry.resolved(), archive);
            return Ok(draft.finish(result));
        };
        result.insert("handler", trial.handler);
        if args.flag("list_files") {
            result.insert("files", trial.names.clone());
        }
        let is_newer = |member: &ArchiveMember| {
            let old = member.destination.node.as_ref().filter(|old| old.kind != files::FileKind::Directory);
            old.is_some_and(|old| old.modified.seconds > member.node.modified.seconds)
        };
        let members = trial.members.iter().filter(|member| !(args.flag("keep_newer") && is_newer(member)));
        let members: Vec<_> = members.map(|member| (member, attributes(member, trial, &wanted, survey))).collect();
        draft.archive(entry.resolved(), archive, &trial.sha1, &members)?;
        if trial.has_root_entry {
            draft.attributes([entry.resolved()], &wanted, &Default::default())?;
        }
        Ok(draft.describing(entry.resolved(), result))
    }
}

fn extra_options(args: &Args) -> Result<Vec<String>> {
    let words = args.texts("extra_opts");
    let is_harmless = |name: &str| HARMLESS.split_whitespace().any(|known| known == name);
    let names = words.iter().filter(|word| word.starts_with('-')).filter_map(|word| word.split('=').next());
    if let Some(name) = names.into_iter().find(|name| !is_harmless(name)) {
        let refusal = format!("runbook does not support `{name}` in `extra_opts`");
        return Err(Error::of_kind(ErrorKind::Unsupported, refusal).at(args.location("extra_opts")));
    }
    Ok(words)
}

/// Reads the files that will be replaced, if they are few enough to keep for an undo.
async fn read_replaced(trial: &mut ArchiveComparison, host: &Reader) -> Result<()> {
    let mut replaced: Vec<_> =
        trial.members.iter_mut().filter(|it| it.content_differs() && it.destination.file().is_ok()).collect();
    let size: u64 = replaced.iter().filter_map(|member| member.destination.node.as_ref()).map(|old| old.size).sum();
    if replaced.is_empty() || replaced.len() > MOST_KEPT || size > LARGEST_KEPT {
        return Ok(());
    }
    let look = |location: &Path| StatRequest::literal(location).with_content(LARGEST_KEPT).no_follow();
    let looks: Vec<_> = replaced.iter().map(|member| look(&member.destination.real_path)).collect();
    for (member, entry) in replaced.iter_mut().zip(host.files().stat(&looks, None, None).await?.entries) {
        member.destination.node.clone_from(&entry.unresolved().node);
    }
    Ok(())
}

/// The task's attributes, over those that the archive gives the member.
fn attributes(member: &ArchiveMember, trial: &ArchiveComparison, wanted: &Wanted, survey: &StatResults) -> Wanted {
    let (node, is_folder) = (&member.node, member.node.kind == files::FileKind::Directory);
    let old = member.destination.node.as_ref().filter(|_| !member.content_differs());
    if old.is_some() && !member.has_attributes {
        return wanted.clone();
    }
    let inherited = old.filter(|_| is_folder).map_or(0, |old| old.mode & 0o2000);
    let mode =
        wanted.mode.as_ref().map_or(node.mode | inherited, |it| it.applied_to(node.mode, is_folder, survey.umask));
    let own = |account: &files::UserOrGroup| account.id.filter(|_| trial.restores_owners).map(|id| id.to_string());
    Wanted {
        mode: Some(Mode::Exact(mode)),
        owner: wanted.owner.clone().or_else(|| own(&node.owner)),
        group: wanted.group.clone().or_else(|| own(&node.group)),
    }
}
