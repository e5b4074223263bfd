//! The option `repos`, which puts local checkouts in the place of repositories.

use std::path::PathBuf;

use crate::contract::{Args, Context};
use crate::value::Result;

/// Whether two URLs name one repository. Its HTTPS, SSH and scp-like forms are the same.
pub(in crate::modules::k8s) fn is_same_repository(one: &str, other: &str) -> bool {
    let (one, other) = (RepositoryAddress::parse(one), RepositoryAddress::parse(other));
    // A server has one port for each protocol, so ports can only be compared within a protocol.
    (&one.host, &one.path) == (&other.host, &other.path) && (one.scheme != other.scheme || one.port == other.port)
}

#[derive(Default)]
struct RepositoryAddress {
    scheme: String,
    /// Empty if the text is not the URL of a Git server. Then `path` is all of it.
    host: String,
    port: Option<u16>,
    path: String,
}

impl RepositoryAddress {
    fn parse(written: &str) -> Self {
        let whole = written.trim_end_matches('/').trim_end_matches(".git").to_lowercase();
        let url = match whole.split_once(':') {
            Some((server, path)) if !path.starts_with("//") && !server.contains('/') => {
                format!("ssh://{server}/{path}")
            }
            _ => whole.clone(),
        };
        match url::Url::parse(&url) {
            Ok(url) if matches!(url.scheme(), "ssh" | "http" | "https" | "git") => Self {
                scheme: url.scheme().into(),
                host: url.host_str().unwrap_or_default().into(),
                port: url.port().filter(|port| (url.scheme(), *port) != ("ssh", 22)),
                path: url.path().trim_start_matches('/').into(),
            },
            _ => Self { path: whole, ..Self::default() },
        }
    }
}

/// The directory of the first entry of `repos` whose key `is_wanted`.
pub(in crate::modules::k8s) fn local_checkout(
    args: &Args,
    context: &Context,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Option<PathBuf>> {
    let found = args.map("repos").into_iter().flatten().find(|(key, _)| is_wanted(&key.to_string()));
    let directory = found.map(|(_, directory)| context.scope.find_file("files", &directory.to_string()));
    directory.transpose().map_err(|error| error.at(args.location("repos")))
}
