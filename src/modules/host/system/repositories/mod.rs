//! The modules that tell apt and dnf where packages come from, and whose signatures to trust.

mod apt_key;
mod apt_repository;
mod deb822;
mod key_source;
mod openpgp;
mod rpm_key;
mod yum;

use std::sync::LazyLock;

use regex::Regex;

use crate::contract::{Args, Context, Module, ModuleEntry, Outcome, Param, ParamKind, SideEffects, run_module};
use crate::http::url::split_credentials;
use crate::value::Result;

pub(super) const APT_KEY: ModuleEntry = entry::<apt_key::AptKey>();
pub(super) const APT_REPOSITORY: ModuleEntry = entry::<apt_repository::AptRepository>();
pub(super) const DEB822_REPOSITORY: ModuleEntry = entry::<deb822::Deb822Repository>();
pub(super) const RPM_KEY: ModuleEntry = entry::<rpm_key::RpmKey>();
pub(super) const YUM_REPOSITORY: ModuleEntry = entry::<yum::YumRepository>();

const STATE_PARAM: Param =
    Param::new("state", ParamKind::Choice(&["present", "absent"]), "Whether the host has it.").default("present");

const fn entry<M: Module + 'static>() -> ModuleEntry {
    ModuleEntry::composite(M::SPEC, |args, context| Box::pin(run::<M>(args, context)))
}

/// Tells a plan that a change, even one to a file, alters which packages later tasks can install.
async fn run<M: Module + 'static>(args: &Args, context: &Context) -> Result<Outcome> {
    let mut outcome = run_module::<M>(args, context).await?;
    if context.check_mode && !outcome.changes.is_empty() {
        outcome.side_effects = outcome.side_effects.max(SideEffects::PackageIndex);
    }
    Ok(outcome)
}

fn is_present(args: &Args) -> bool {
    args.text("state") == Some("present")
}

/// Keeps the credentials of each URL in the text out of the output. A user without a password is a token.
pub(super) fn hide_url_credentials(text: &str, context: &Context) {
    static USER_INFORMATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:https?|ftp|socks5h?)://([^\s/]+)@").expect("the pattern is valid"));
    for (url, [written]) in USER_INFORMATION.captures_iter(text).map(|found| found.extract()) {
        let decoded = split_credentials(url).1.unwrap_or_default();
        for credentials in [written, &decoded] {
            let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
            context.secrets().add(if password.is_empty() { user } else { password });
        }
    }
}
