//! Downloads a small file, such as a signing key, for a module that has no options of its own for the request.

use std::path::PathBuf;

use http::StatusCode;
use percent_encoding::percent_decode_str;

use super::GetUrl;
use super::request::{RequestSpec, failure_message};
use crate::contract::{Args, Context, Module};
use crate::map;
use crate::modules::host::target::HostReader;
use crate::value::{Error, ErrorKind, Result};

/// The path on the host that a `file` URL names.
pub(crate) fn path_of_file_url(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("file://")?.trim_start_matches("localhost");
    Some(percent_decode_str(path).decode_utf8_lossy().into_owned().into())
}

/// Fetches the URL from the host, as `get_url` does with its defaults.
pub(crate) async fn download_small_file(
    url: &str,
    validates_certificate: bool,
    context: &Context,
    host: &HostReader,
) -> Result<Vec<u8>> {
    let args =
        Args::new(GetUrl::SPEC, &map! { "url" => url, "dest" => "", "validate_certs" => validates_certificate })?;
    let request_failed =
        |error: Error| if error.kind == ErrorKind::Other { Error::new(failure_message(&error)) } else { error };
    let mut response = RequestSpec::new(&args, context, url)?.send(host.http_shell()).await.map_err(request_failed)?;
    if response.status != StatusCode::OK {
        return Err(Error::new(response.message()));
    }
    response.bytes().await.map_err(request_failed)
}
