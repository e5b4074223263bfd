//! The modules that make HTTP requests from a host. runbook speaks HTTP itself, over a connection that the host opens,
//! so the host needs no HTTP client.

mod body;
mod checksum;
mod get_url;
mod request;
mod small_file;
mod uri;

pub(super) use get_url::GetUrl;
pub(super) use small_file::{download_small_file, path_of_file_url};
pub(super) use uri::{Uri, UriRequest};
