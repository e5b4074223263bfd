//! The modules that manage packages. They learn what a task would change from the package manager's own dry run.

mod apt;
mod apt_cache;
mod apt_get;
mod apt_options;
mod apt_request;
mod apt_undo;
mod deb;
mod dnf;
mod dnf_options;
mod dnf_program;
mod dnf_request;
mod dnf_table;
mod dnf_undo;
mod facts;
mod listing;
mod record;
#[cfg(test)]
mod record_tests;
#[cfg(test)]
mod tests;
mod transaction;
mod undo;

pub(super) use apt::APT;
pub(super) use apt_cache::update_apt_lists;
pub(super) use dnf::DNF;
pub(super) use facts::PackageFacts;
pub(super) use listing::Package;
pub(super) use record::{PendingTransaction, TransactionRecord};
pub(super) use undo::TransactionUndo;

use super::manager::{run_chosen, run_foreign, select_manager};
use crate::contract::{Args, Context, FreeForm, ModuleEntry, Outcome, Param, ParamKind, Spec};
use crate::value::Result;

pub(super) const PACKAGE: ModuleEntry =
    ModuleEntry::composite(SPEC, |args, context| Box::pin(run_package(args, context)));

const SPEC: &Spec = &Spec {
    names: &["ansible.builtin.package"],
    summary: "Manages packages with `apt` or `dnf`, whichever the host has, and takes that module's options.",
    params: &[&[
        Param::new("use", ParamKind::Text, "The module to use. By default the fact `pkg_mgr`.").default("auto")
    ]],
    free_form: FreeForm::AnyOption,
    chooses_module: true,
    ..Spec::BASE
};

async fn run_package(args: &Args, context: &Context) -> Result<Outcome> {
    let manager = match context.scope.variable("ansible_package_use")? {
        Some(name) if args.text("use") == Some("auto") => name.to_string(),
        _ => select_manager("pkg_mgr", args, context).await?,
    };
    let module = match manager.as_str() {
        "apt" => APT,
        "dnf" | "dnf5" | "yum" => DNF,
        other => return run_foreign(other, "package", args.undeclared(), context).await,
    };
    run_chosen(&module, args.undeclared(), context).await
}
