//! What `argocd_app` and `flux_app` share, as both push a repository in the place of a controller.

pub(super) mod fields;
pub(super) mod namespace;
pub(super) mod owner;
pub(super) mod repos;
pub(super) mod selection;

use crate::contract::Args;
use crate::value::{Error, Result};

pub(super) fn concurrency(args: &Args) -> Result<usize> {
    let count = args.int("concurrency").and_then(|count| usize::try_from(count).ok()).filter(|count| *count > 0);
    count.ok_or_else(|| Error::new("`concurrency` must be at least 1").at(args.location("concurrency")))
}
