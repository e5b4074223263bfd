//! The `unarchive` module.

use super::mode::FileMode;
use super::options::{self, ATTRIBUTE_PARAMS, DECRYPT_PARAM, DesiredAttributes};
use super::planner::FilePlanner;
use super::source::FileSource;
use super::{FileModule, stat_paths};
use crate::contract::{Args, Context, FileUse, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::description::bind_by_inputs;
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{self, Archive, ArchiveComparison, ArchiveMember, ArchiveSource, StatRequest, StatResults};
use crate::value::{Error, ErrorKind, Result};

pub(super) struct Unarchive;

const TEXT_LIST: ParamKind = ParamKind::List(&ParamKind::Text);

const PARAMS: &[Param] = &[
    Param::new("src", ParamKind::Text, "A tar or zip file, looked for in `files/`.")
        .required()
        .file(FileUse::Read("files")),
    Param::new("dest", ParamKind::Text, "The directory to unpack it in, which must exist.").required(),
    Param::new("remote_src", ParamKind::Bool, "`src` is on the host, or a URL from which the host gets it.")
        .default("false"),
    Param::new("copy", ParamKind::Bool, "The opposite of `remote_src`.").default("true"),
    Param::new("creates", ParamKind::Text, "Skip the task if this path exists."),
    Param::new("include", TEXT_LIST, "Unpack only these members."),
    Param::new("exclude", TEXT_LIST, "Leave out the members that match these."),
    Param::new("extra_opts", TEXT_LIST, "Further arguments for `tar` or `unzip`."),
    Param::new("keep_newer", ParamKind::Bool, "Leave the files that are newer than those in the archive.")
        .default("false"),
    Param::new("list_files", ParamKind::Bool, "Give the names of the members as `files`.").default("false"),
    Param::new("validate_certs", ParamKind::Bool, "Check the certificate of an `https` URL.").default("true"),
    Param::new("io_buffer_size", ParamKind::Int, "the host's `tar` and `unzip` choose their own")
        .default("65536")
        .unsupported(),
    DECRYPT_PARAM,
];

/// The options of `tar` and `unzip` that `extra_opts` may have. They only control what is unpacked and how, so a trial
/// unpacking with them changes nothing else on the host.
const ALLOWED_EXTRA_OPTIONS: &str = "--strip-components --strip --transform --xform --exclude --exclude-vcs --exclude-backups \
    --add-file --wildcards --no-wildcards --wildcards-match-slash --no-wildcards-match-slash --anchored --no-anchored \
    --ignore-case --show-stored-names --show-transformed-names --same-owner --no-same-owner --numeric-owner \
    --same-permissions --no-same-permissions --preserve-permissions --overwrite --gzip --gunzip --bzip2 --xz --zstd \
    --lzma --warning -z -j -J -p -o -q -qq -a -L";

pub(super) enum Observed {
    /// The path in `creates` exists.
    Skipped,
    /// `comparison` is `None` in check mode if the archive does not exist yet, because an earlier command may create
    /// it.
    Archive { stats: Box<StatResults>, archive: Box<Archive>, comparison: Option<ArchiveComparison> },
}

impl FileModule for Unarchive {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.unarchive"],
        summary: "Unpacks a tar or zip file on a host.",
        params: &[PARAMS, ATTRIBUTE_PARAMS],
        rules: &[Rule::AtMostOne(&["copy", "remote_src"]), Rule::AtMostOne(&["include", "exclude"])],
        returns: &[
            ("dest", "The directory. The result also has its attributes."),
            ("src", "The archive."),
            ("handler", "`ZipArchive`, `TgzArchive` or `TarArchive`."),
            ("files", "The names of the members, with `list_files`."),
        ],
        ..Spec::BASE
    };
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let src = options::required_path(args, "src")?;
        let at_src = |error: Error| error.at(args.location("src"));
        let is_remote = args.flag("remote_src") || !args.flag("copy");
        let is_on_host = is_remote && !src.contains("://");
        let requests =
            [options::required_path(args, "dest")?, args.required_text("creates"), if is_on_host { src } else { "" }];
        let stats = stat_paths(args, context, host, &requests.map(StatRequest::new)).await?;
        let [dest, creates, on_host] = [0, 1, 2].map(|index| stats.entries[index].resolved());
        if creates.node.is_some() {
            return Ok(Observed::Skipped);
        }
        if !dest.is_directory() && (dest.node.is_some() || !stats.is_check_mode) {
            return Err(dest.error("must be an existing directory").at(args.location("dest")));
        }
        let origin = if is_on_host {
            if on_host.node.is_some() || !stats.is_check_mode {
                on_host.file().map_err(at_src)?;
            }
            ArchiveSource::Data(host.files().content_source(&on_host.real_path))
        } else if is_remote {
            ArchiveSource::Url { address: src.into(), verifies: args.flag("validate_certs") }
        } else {
            let path = context.scope.find_file("files", src).map_err(at_src)?;
            ArchiveSource::Data(
                FileSource::from_controller(context.controller(), &path, args.flag("decrypt"))?.content.data,
            )
        };
        let [include, exclude] = ["include", "exclude"].map(|name| args.texts(name));
        let archive = Archive { origin, options: extra_options(args)?, include, exclude };
        let comparison = host
            .files()
            .compare_archive(&archive, &dest.real_path, args.flag("list_files"), &stats)
            .await
            .map_err(at_src)?;
        match &comparison {
            Some(_) => {}
            None if stats.is_check_mode => bind_by_inputs(context),
            None => return Err(at_src(on_host.error("does not exist"))),
        }
        Ok(Observed::Archive { stats: Box::new(stats), archive: Box::new(archive), comparison })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let Observed::Archive { stats, archive, comparison: trial } = observed else {
            let message = format!("skipped, since {} exists", args.non_empty_text("creates").unwrap_or_default());
            return Ok(Plan { result: map! { "skipped" => true, "msg" => message }, changes: Vec::new() });
        };
        let entry = &stats.entries[0];
        let desired = DesiredAttributes::from_args(args)?;
        let mut planner = FilePlanner::new(stats);
        let mut result = map! { "dest" => entry.unresolved().path.as_path(), "src" => args.get("src") };
        let Some(comparison) = trial else {
            planner.unpack_unknown_archive(entry.resolved(), archive);
            return Ok(planner.finish(result));
        };
        result.insert("handler", comparison.handler);
        if args.flag("list_files") {
            result.insert("files", comparison.names.clone());
        }
        let is_newer = |member: &ArchiveMember| {
            let old = member.destination.node.as_ref().filter(|old| old.kind != files::FileKind::Directory);
            old.is_some_and(|old| old.modified.seconds > member.node.modified.seconds)
        };
        let members = comparison.members.iter().filter(|member| !(args.flag("keep_newer") && is_newer(member)));
        let members: Vec<_> =
            members.map(|member| (member, member_attributes(member, comparison, &desired, stats))).collect();
        planner.ensure_unpacked(entry.resolved(), archive, &comparison.sha1, &members)?;
        if comparison.has_root_entry {
            planner.ensure_attributes([entry.resolved()], &desired, &Default::default())?;
        }
        Ok(planner.finish_describing(entry.resolved(), result))
    }
}

fn extra_options(args: &Args) -> Result<Vec<String>> {
    let words = args.texts("extra_opts");
    let is_allowed = |name: &str| ALLOWED_EXTRA_OPTIONS.split_whitespace().any(|known| known == name);
    let names = words.iter().filter(|word| word.starts_with('-')).filter_map(|word| word.split('=').next());
    if let Some(name) = names.into_iter().find(|name| !is_allowed(name)) {
        let message = format!("runbook does not support `{name}` in `extra_opts`");
        return Err(Error::of_kind(ErrorKind::Unsupported, message).at(args.location("extra_opts")));
    }
    Ok(words)
}

/// The attributes that a member should have. The task's options override the attributes in the archive.
fn member_attributes(
    member: &ArchiveMember,
    comparison: &ArchiveComparison,
    desired: &DesiredAttributes,
    stats: &StatResults,
) -> DesiredAttributes {
    let node = &member.node;
    let is_directory = member.node.kind == files::FileKind::Directory;
    let old = member.destination.node.as_ref().filter(|_| !member.content_differs());
    if old.is_some() && !member.has_attributes {
        return desired.clone();
    }
    let inherited = old.filter(|_| is_directory).map_or(0, |old| old.mode & 0o2000);
    let mode =
        desired.mode.as_ref().map_or(node.mode | inherited, |mode| mode.apply(node.mode, is_directory, stats.umask));
    let archived_id =
        |account: &files::UserOrGroup| account.id.filter(|_| comparison.restores_owners).map(|id| id.to_string());
    DesiredAttributes {
        mode: Some(FileMode::Exact(mode)),
        owner: desired.owner.clone().or_else(|| archived_id(&node.owner)),
        group: desired.group.clone().or_else(|| archived_id(&node.group)),
        label: desired.label.clone(),
    }
}
