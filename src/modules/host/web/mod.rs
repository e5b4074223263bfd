//! HTTP requests that come from a host. They are made here, over a stream from there, so the host needs no client.

mod body;
mod checksum;
mod get_url;
mod request;
mod uri;

pub use get_url::GetUrl;
pub use uri::{Call, Uri};
