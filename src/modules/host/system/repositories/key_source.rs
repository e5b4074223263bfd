//! Gets a signing key from a URL or from a file on the host.

use super::hide_url_credentials;
use super::openpgp::{self, PublicKey};
use crate::contract::{Args, Context, Param, ParamKind};
use crate::http::url::{split_credentials, without_query};
use crate::modules::host::files::system_file::SystemFiles;
use crate::modules::host::system::snapshot::warn_of_missing;
use crate::modules::host::target::HostReader;
use crate::modules::host::web::{download_small_file, path_of_file_url};
use crate::shell::files::{PathState, StatRequest};
use crate::value::{Error, Result};

pub(super) const VALIDATE_CERTS_PARAM: Param =
    Param::new("validate_certs", ParamKind::Bool, "Check the certificate of the key's server.").default("true");

/// The bytes at a URL or a path. They are `None` in check mode, if an earlier change may bring the file.
pub(super) async fn read(source: &str, args: &Args, context: &Context, host: &HostReader) -> Result<Option<Vec<u8>>> {
    hide_url_credentials(source, context);
    let request = match path_of_file_url(source) {
        Some(path) => StatRequest::literal(&path),
        None if source.contains("://") => {
            let validates = args.get("validate_certs").is_none() || args.flag("validate_certs");
            let failed = format!("Failed to download key at {}", without_query(&split_credentials(source).0));
            let downloaded = download_small_file(source, validates, context, host).await;
            return downloaded.map(Some).map_err(|error| error.context(failed));
        }
        None => StatRequest::new(source),
    };
    let files = SystemFiles::read(args, context, host, [request]).await?;
    if files.file(0).node.is_none() && context.check_mode && host.simulated_system().has_changes() {
        warn_of_missing(context, &format!("the key `{source}`"));
        return Ok(None);
    }
    content(files.file(0)).map(|bytes| Some(bytes.to_vec()))
}

pub(super) fn content(file: &PathState) -> Result<&[u8]> {
    file.file()?.bytes.as_deref().ok_or_else(|| file.error("cannot be read"))
}

/// The keys in what the option gave, of which there is at least one.
pub(super) fn parse(data: &[u8], args: &Args, option: &str) -> Result<Vec<PublicKey>> {
    let keys =
        openpgp::parse(data).and_then(|keys| if keys.is_empty() { Err(Error::new("it is empty")) } else { Ok(keys) });
    keys.map_err(|error| error.context(format!("Unable to extract key from `{option}`")).at(args.location(option)))
}
