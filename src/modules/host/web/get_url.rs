//! `get_url`.

use std::path::Path;
use std::time::Instant;

use http::StatusCode;
use percent_encoding::percent_decode_str;

use super::checksum::Checksum;
use super::request::{OPTIONS, Request};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::http::url;
use crate::map;
use crate::modules::host::files::Download;
use crate::modules::host::program;
use crate::modules::host::target::{Host, Operation, Reader};
use crate::value::{Error, ErrorKind, Map, Result, Value};

const OWN: &[Param] = &[
    Param::new("dest", ParamKind::Text, "The path on the host, or a folder there to put it in.").required(),
    Param::new("checksum", ParamKind::Text, "`algorithm:value`, or `algorithm:URL` of a list of checksums."),
    Param::new("backup", ParamKind::Bool, "Keep the old file beside the new one.").default("false"),
    Param::new("timeout", ParamKind::Int, "Seconds for which the server may be silent.").default("10"),
    Param::new("tmp_dest", ParamKind::Text, "leave it out: the file is written beside `dest`, and then renamed")
        .unsupported(),
];

pub struct GetUrl;

pub struct Observed {
    result: Map,
    download: Download,
    /// The server has nothing newer. As in Ansible, not even the attributes are then set.
    is_current: bool,
}

impl Module for GetUrl {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.get_url"],
        summary: "Downloads a file to a host.",
        params: &[OWN, OPTIONS, Download::OPTIONS],
        returns: &[
            ("dest", "The path that was written."),
            ("url", "The address."),
            ("status_code", "The server's answer."),
            ("checksum_src", "The SHA-1 of what was downloaded."),
            ("checksum_dest", "The SHA-1 of what was at `dest` before."),
            ("md5sum", "The MD5 of the download, unless it was streamed."),
            ("backup_file", "The path of the backup."),
            ("elapsed", "The seconds that it took."),
            ("mode", "Its permissions, beside `owner`, `uid`, `group`, `gid`, `size` and `state`."),
        ],
        ..Spec::BASE
    };
    type Target = Host;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Observed> {
        let (url, start) = (url::split_credentials(args.required_text("url")).0, Instant::now());
        let described = |error: Error| {
            let error = error.field("url", &url).field("dest", args.required_text("dest"));
            error.field("elapsed", start.elapsed().as_secs())
        };
        let mut seen = fetch(args, context, host).await.map_err(described)?;
        seen.result.overlay(&map! { "url" => &url, "elapsed" => start.elapsed().as_secs() });
        Ok(seen)
    }

    fn plan(args: &Args, seen: &Observed) -> Result<Plan<Operation>> {
        let (mut result, spot) = (seen.result.clone(), seen.download.spot());
        if !seen.is_current {
            return seen.download.plan(args, "dest", result);
        }
        result.insert("dest", spot.path.as_path());
        spot.node.iter().for_each(|node| result.overlay(&node.result_fields()));
        Ok(Plan { result, changes: Vec::new() })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        program::conclude(applied, result)
    }
}

async fn fetch(args: &Args, context: &Context, host: &Reader) -> Result<Observed> {
    let (url, task) = (args.required_text("url"), (args, context, host));
    let checksum = Checksum::of(args, context, host).await.map_err(|error| error.at(args.location("checksum")))?;
    let download = Download::observe(args, context, host).await?;
    let spot = download.spot().clone();
    let old = spot.node.as_ref().filter(|_| !spot.is_directory() && !args.flag("force"));
    let observed = |result, download| Observed { result, download, is_current: false };
    if let (Some(checksum), Some(_)) = (&checksum, old)
        && checksum.there(&spot.real_path, host).await? == checksum.expected
    {
        let result =
            map! { "msg" => "file already exists", "checksum_src" => Value::Null, "checksum_dest" => Value::Null };
        return Ok(observed(result, download));
    }
    let verify = |checksum: &Checksum, found: String| {
        let message = format!("The checksum for the download did not match {}; it was {found}.", checksum.expected);
        if found == checksum.expected { Ok(()) } else { Err(Error::new(message)) }
    };
    if let Some(path) = url.strip_prefix("file://") {
        let path = percent_decode_str(path.trim_start_matches("localhost")).decode_utf8_lossy();
        let download = download.with_original(Path::new(&*path), url::file_name(url), task).await?;
        if let Some(checksum) = &checksum {
            verify(checksum, checksum.there(Path::new(&*path), host).await?)?;
        }
        return Ok(observed(map! { "msg" => "OK", "status_code" => Value::Null }, download));
    }
    let mut request = Request::new(args, context, url)?;
    old.filter(|_| checksum.is_none()).into_iter().for_each(|old| request.unless_as_old_as(old));
    let unanswered =
        |error: Error| if error.kind == ErrorKind::Other { error.context("Request failed") } else { error };
    let mut reply = request.send(host.route()).await.map_err(unanswered)?;
    let result = map! { "msg" => reply.message(), "status_code" => reply.status.as_u16() };
    match reply.status {
        StatusCode::NOT_MODIFIED => return Ok(Observed { result, download, is_current: true }),
        StatusCode::OK => {}
        other => {
            return Err(Error::new("Request failed")
                .field("status_code", other.as_u16())
                .field("response", reply.message()));
        }
    }
    let file = reply.save_to_temporary_file().await.map_err(unanswered)?;
    if let Some(checksum) = &checksum {
        verify(checksum, checksum.here(&file)?)?;
    }
    Ok(observed(result, download.with_file(file, &reply.file_name(), task).await?))
}
