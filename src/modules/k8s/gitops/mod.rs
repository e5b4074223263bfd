//! What `argocd_app` and `flux_app` share, as both push a repository in the place of a controller.

pub(super) mod fields;
pub(super) mod repos;
pub(super) mod retry;
pub(super) mod selection;
