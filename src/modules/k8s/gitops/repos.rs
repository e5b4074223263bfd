//! The option `repos`, which puts local checkouts in the place of repositories.

use std::path::PathBuf;

use crate::contract::{Args, Context};
use crate::value::Result;

pub(in crate::modules::k8s) fn is_same_repository(one: &str, other: &str) -> bool {
    let normalize = |url: &str| url.trim_end_matches('/').trim_end_matches(".git").to_lowercase();
    normalize(one) == normalize(other)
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
