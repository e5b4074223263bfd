//! `fetch`.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use sha1::Sha1;

use super::source::checksum;
use super::{LARGEST_KEPT, options};
use crate::contract::{Applied, Args, Context, Effect, Outcome, Param, ParamKind, PendingWrite, Query, Spec, Subject};
use crate::map;
use crate::modules::host::target::{Host, Reader};
use crate::shell::files::{PathState, StatRequest};
use crate::value::{Error, Result, Value};

/// This is a query because it only reads its target, the host. Its write to the controller passes the gate directly.
pub(super) struct Fetch;

/// How much of a large file is in memory at a time.
const PIECE: u64 = 8 << 20;

impl Query for Fetch {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.fetch"],
        summary: "Copies a file from a host to the controller.",
        params: &[&[
            Param::new("src", ParamKind::Text, "The file on the host.").required(),
            Param::new("dest", ParamKind::Text, "The folder that gets it, under the host's name and its path.")
                .required(),
            Param::new("flat", ParamKind::Bool, "`dest` is the file itself or, with a final `/`, its folder.")
                .default("false"),
            Param::new("fail_on_missing", ParamKind::Bool, "Fail if the file cannot be read.").default("true"),
            Param::new("validate_checksum", ParamKind::Bool, "Fail if the file changes on its way.").default("true"),
        ]],
        returns: &[
            ("dest", "The path of the copy."),
            ("checksum", "The SHA-1 of the copy."),
            ("md5sum", "Its MD5."),
            ("remote_checksum", "The SHA-1 that the host gave, if the file was copied."),
        ],
        ..Spec::BASE
    };
    type Target = Host;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Outcome> {
        if context.check_mode && !context.run.mode.is_plan() {
            return Ok(map! { "skipped" => true, "changed" => false, "msg" => "check mode fetches nothing" }.into());
        }
        let src = PathBuf::from(host.expand(options::path(args, "src")?).await?);
        let dest = destination(args, context, &src).map_err(|error| error.at(args.location("dest")))?;
        let known = sum_of::<Sha1>(&dest);
        let look = StatRequest::literal(&src)
            .ignore_denied()
            .with_content(LARGEST_KEPT)
            .with_known_sha1(known.as_deref().unwrap_or_default());
        let survey = host.files().stat(&[look], None, None).await?;
        let spot = survey.entries[0].resolved();
        let mut outcome = Outcome::from(map! { "changed" => false, "file" => src.as_path() });
        let sha1 = match spot.file().and_then(|file| file.sha1.clone().ok_or_else(|| spot.error("cannot be read"))) {
            Ok(sha1) => sha1,
            Err(fault) if args.flag("fail_on_missing") => return Err(fault.at(args.location("src"))),
            Err(fault) => {
                outcome.result.insert("msg", format!("{fault}, so it is not fetched"));
                return Ok(outcome);
            }
        };
        let (checksum, md5) = if known.as_ref() == Some(&sha1) {
            (sha1, sum_of::<Md5>(&dest))
        } else {
            let subject = Subject::on_controller(dest.display().to_string());
            let expected = args.flag("validate_checksum").then_some(sha1.as_str());
            let (checksum, md5) = if context.check_mode {
                context.controller().pending_files.add(&dest, spot.file()?.bytes.as_deref());
                (sha1.clone(), None)
            } else {
                let mut sums = (String::new(), None);
                let apply = async {
                    let (checksum, md5) = receive(host, spot, &dest, expected).await?;
                    sums = (checksum, Some(md5));
                    Ok(Applied::default())
                };
                context.run.gate.write(context, PendingWrite::new(&subject, &Effect::Opaque, apply)).await.applied?;
                sums
            };
            outcome.result = map! { "changed" => true, "remote_checksum" => sha1, "remote_md5sum" => Value::Null };
            outcome.changes.push((subject, Effect::Opaque));
            (checksum, md5)
        };
        outcome.result.overlay(&map! { "dest" => dest.as_path(), "checksum" => checksum, "md5sum" => md5 });
        Ok(outcome)
    }
}

fn sum_of<D: Digest>(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    tokio::task::block_in_place(|| checksum::<D>(file)).ok()
}

fn destination(args: &Args, context: &Context, src: &Path) -> Result<PathBuf> {
    let text = |name| Ok::<_, Error>(context.scope.variable(name)?.map(|it| it.to_string()).unwrap_or_default());
    let (dest, controller) = (options::path(args, "dest")?, context.controller());
    let base = if dest.starts_with('~') { String::new() } else { text("playbook_dir")? };
    let root = controller.absolute(Path::new(&base).join(dest));
    if !args.flag("flat") {
        let own = root.join(text("inventory_hostname")?);
        let path = controller.absolute(own.join(src.strip_prefix("/").unwrap_or(src)));
        let outside = || Error::new(format!("the copy of `{}` would be outside `dest`", src.display()));
        return if path.starts_with(&root) { Ok(path) } else { Err(outside()) };
    }
    if dest.ends_with('/') {
        Ok(root.join(src.file_name().unwrap_or_default()))
    } else if root.is_dir() {
        Err(Error::new(format!("`{dest}` is a folder")).hint("end it with `/` to fetch the file into it"))
    } else {
        Ok(root)
    }
}

/// Writes the copy beside its place and renames it when it is whole. Gives its SHA-1 and its MD5.
async fn receive(host: &Reader, spot: &PathState, dest: &Path, expected: Option<&str>) -> Result<(String, String)> {
    let unwritable = |cause: std::io::Error| Error::new(format!("cannot write `{}`: {cause}", dest.display()));
    let dest = dest.canonicalize().unwrap_or_else(|_| dest.to_owned());
    let folder = dest.parent().unwrap_or(&dest);
    fs::create_dir_all(folder).map_err(unwritable)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".runbook-").permissions(Permissions::from_mode(0o666));
    let mut draft = builder.tempfile_in(folder).map_err(unwritable)?;
    match dest.metadata() {
        Ok(old) if old.is_file() => draft.as_file().set_permissions(old.permissions()).map_err(unwritable)?,
        Ok(_) => return Err(Error::new(format!("`{}` is not a regular file", dest.display()))),
        Err(_) => {}
    }
    let (mut sha1, mut md5) = (Sha1::new(), Md5::new());
    let mut keep = |piece: &[u8]| {
        sha1.update(piece);
        md5.update(piece);
        draft.write_all(piece).map_err(unwritable)
    };
    if let Some(bytes) = &spot.file()?.bytes {
        keep(bytes)?;
    } else {
        for start in (0..).step_by(PIECE as usize) {
            let piece = host.files().read_range(&spot.real_path, start, PIECE).await?;
            tokio::task::block_in_place(|| keep(&piece))?;
            if (piece.len() as u64) < PIECE {
                break;
            }
        }
    }
    let sha1 = hex::encode(sha1.finalize());
    if expected.is_some_and(|expected| expected != sha1) {
        return Err(spot.error("changed while it was being fetched").hint("`validate_checksum: false` allows that"));
    }
    draft.persist(&dest).map_err(|failure| unwritable(failure.error))?;
    Ok((sha1, hex::encode(md5.finalize())))
}
