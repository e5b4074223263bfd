//! The `get_url` module.

use std::path::Path;
use std::time::Instant;

use http::StatusCode;
use percent_encoding::percent_decode_str;

use super::checksum::Checksum;
use super::request::{REQUEST_PARAMS, RequestSpec};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, SettleInput, Spec};
use crate::http::url;
use crate::map;
use crate::modules::host::files::Download;
use crate::modules::host::program;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::value::{Error, ErrorKind, Map, Result, Value};

const PARAMS: &[Param] = &[
    Param::new("dest", ParamKind::Text, "The path on the host, or a directory there to put it in.").required(),
    Param::new("checksum", ParamKind::Text, "`algorithm:value`, or `algorithm:URL` of a list of checksums."),
    Param::new("backup", ParamKind::Bool, "Keep the old file beside the new one.").default("false"),
    Param::new("timeout", ParamKind::Int, "Seconds for which the server may be silent.").default("10"),
    Param::new("tmp_dest", ParamKind::Text, "leave it out: the file is written beside `dest`, and then renamed")
        .unsupported(),
];

pub(crate) struct GetUrl;

pub(crate) struct Observed {
    result: Map,
    download: Download,
    /// Whether the server answered 304 Not Modified. As in Ansible, not even the file's attributes are set then.
    is_not_modified: bool,
}

impl Module for GetUrl {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.get_url"],
        summary: "Downloads a file to a host.",
        params: &[PARAMS, REQUEST_PARAMS, Download::PARAMS],
        returns: &[
            ("dest", "The path that was written."),
            ("url", "The address."),
            ("status_code", "The HTTP status code."),
            ("checksum_src", "The SHA-1 of what was downloaded."),
            ("checksum_dest", "The SHA-1 of what was at `dest` before."),
            ("md5sum", "The MD5 of the download, unless it was streamed."),
            ("backup_file", "The path of the backup."),
            ("elapsed", "The seconds that it took."),
            ("mode", "Its permissions. The result also has `owner`, `uid`, `group`, `gid`, `size` and `state`."),
        ],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let url = url::split_credentials(args.required_text("url")).0;
        let start = Instant::now();
        let with_result_fields = |error: Error| {
            let error = error.field("url", &url).field("dest", args.required_text("dest"));
            error.field("elapsed", start.elapsed().as_secs())
        };
        let mut observed = fetch(args, context, host).await.map_err(with_result_fields)?;
        observed.result.overlay(&map! { "url" => &url, "elapsed" => start.elapsed().as_secs() });
        Ok(observed)
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let mut result = observed.result.clone();
        let path_state = observed.download.dest_state();
        if !observed.is_not_modified {
            return observed.download.plan(args, "dest", result);
        }
        result.insert("dest", path_state.path.as_path());
        if let Some(node) = &path_state.node {
            result.overlay(&node.result_fields());
        }
        Ok(Plan { result, changes: Vec::new() })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        program::complete_result(applied, result)
    }
}

async fn fetch(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
    let url = args.required_text("url");
    let task = (args, context, host);
    let checksum =
        Checksum::from_args(args, context, host).await.map_err(|error| error.at(args.location("checksum")))?;
    let download = Download::observe(args, context, host).await?;
    let path_state = download.dest_state().clone();
    let old = path_state.node.as_ref().filter(|_| !path_state.is_directory() && !args.flag("force"));
    let observed = |result, download| Observed { result, download, is_not_modified: false };
    if let (Some(checksum), Some(_)) = (&checksum, old)
        && checksum.compute_on_host(&path_state.real_path, host).await? == checksum.expected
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
        let download = download.with_host_file(Path::new(&*path), url::file_name(url), task).await?;
        if let Some(checksum) = &checksum {
            verify(checksum, checksum.compute_on_host(Path::new(&*path), host).await?)?;
        }
        return Ok(observed(map! { "msg" => "OK", "status_code" => Value::Null }, download));
    }
    let mut request = RequestSpec::new(args, context, url)?;
    if let Some(old) = old.filter(|_| checksum.is_none()) {
        request.set_if_modified_since(old);
    }
    let request_failed = |error: Error| {
        if error.kind == ErrorKind::Other { Error::new(super::request::failure_message(&error)) } else { error }
    };
    let mut response = request.send(host.http_shell()).await.map_err(request_failed)?;
    let result = map! { "msg" => response.message(), "status_code" => response.status.as_u16() };
    match response.status {
        StatusCode::NOT_MODIFIED => return Ok(Observed { result, download, is_not_modified: true }),
        StatusCode::OK => {}
        other => {
            return Err(Error::new("Request failed")
                .field("status_code", other.as_u16())
                .field("response", response.message()));
        }
    }
    let file = response.save_to_temporary_file().await.map_err(request_failed)?;
    if let Some(checksum) = &checksum {
        verify(checksum, checksum.compute_on_controller(&file)?)?;
    }
    Ok(observed(result, download.with_temp_file(file, &response.file_name(), task).await?))
}
