//! Argo CD's sync options. An object's annotation overrides the app's `sync_options`. In an app of Flux's, its
//! annotations stand for the options that mean the same.

use itertools::Itertools;

use super::annotations::{annotation_values, deletes_claims, holds_data};
use super::conventions::{Conventions, has_flux_policy, is_ignored_by_flux};
use crate::cluster::{ApiResource, Json};
use crate::contract::{Args, Param, ParamKind};
use crate::value::{Error, Result};

pub(super) const SYNC_OPTIONS: Param = Param::new(
    "sync_options",
    ParamKind::List(&ParamKind::Text),
    "Argo CD's sync options, such as `Force=true`, for each object whose annotation does not say otherwise.",
);

const FLAG: &[&str] = &["true", "false"];
const CONFIRMABLE: &[&str] = &["true", "false", "confirm"];

/// Each option with its values. The last five choose between ways of syncing that end in the same objects, so either
/// value is met by the one way that runbook has.
const KNOWN_OPTIONS: &[(&str, &[&str])] = &[
    ("Prune", CONFIRMABLE),
    ("Delete", CONFIRMABLE),
    ("PrunePropagationPolicy", &["foreground", "background", "orphan"]),
    ("Force", FLAG),
    ("Replace", FLAG),
    ("Validate", FLAG),
    ("SkipDryRunOnMissingResource", FLAG),
    ("ClientSideApplyMigration", FLAG),
    ("DisableClientSideApplyMigration", FLAG),
    ("ServerSideApply", FLAG),
    ("PruneLast", FLAG),
    ("ApplyOutOfSyncOnly", FLAG),
    ("RespectIgnoreDifferences", FLAG),
    ("FailOnSharedResource", FLAG),
];

/// Fails if the task's `sync_options` has one that is unknown.
pub(super) fn validate_sync_options(args: &Args) -> Result<()> {
    for given in args.texts(SYNC_OPTIONS.name) {
        let (name, value) = given.split_once('=').unwrap_or((&given, ""));
        let error = match KNOWN_OPTIONS.iter().find(|(known, _)| *known == name) {
            Some((_, values)) if values.iter().any(|known| known.eq_ignore_ascii_case(value)) => continue,
            Some((_, values)) => Error::new(format!("the sync option `{name}` must be one of {}", values.join(", "))),
            None if name == "CreateNamespace" => Error::new("`CreateNamespace` is the option `create_namespace`"),
            None => Error::new(format!("`{name}` is not a sync option"))
                .suggest(name, KNOWN_OPTIONS.iter().map(|(known, _)| known)),
        };
        return Err(error.at(args.location(SYNC_OPTIONS.name)));
    }
    Ok(())
}

/// The sync options that count for one object.
pub(super) struct SyncOptions {
    own: Vec<String>,
    of_app: Vec<String>,
    has_keep_policy: bool,
    /// Unlike the keep policy, this lets `Force` replace the object.
    is_never_pruned: bool,
    deletes_claims: bool,
}

fn find<'a>(options: &'a [String], name: &str) -> Option<&'a str> {
    options.iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
}

impl SyncOptions {
    pub(super) fn of(args: &Args, object: &Json) -> Self {
        let (of_app, deletes_claims) = (args.texts(SYNC_OPTIONS.name), deletes_claims(object));
        if Conventions::of(args) == Conventions::Flux {
            let own = Vec::from_iter(has_flux_policy(object, "force", "enabled").then(|| "Force=true".into()));
            let is_never_pruned = has_flux_policy(object, "prune", "disabled") || is_ignored_by_flux(object);
            return Self { own, of_app, has_keep_policy: false, is_never_pruned, deletes_claims };
        }
        Self {
            own: annotation_values(object, "argocd.argoproj.io/sync-options").map_into().collect(),
            of_app,
            deletes_claims,
            has_keep_policy: annotation_values(object, "helm.sh/resource-policy").any(|word| word == "keep"),
            is_never_pruned: false,
        }
    }

    fn is(&self, name: &str, value: &str) -> bool {
        find(&self.own, name).or(find(&self.of_app, name)).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    /// Whether the object must not be deleted. `is_removal` means `state: absent`. Nobody is there to confirm a
    /// deletion, so the object stays until someone deletes it.
    pub(super) fn forbids_deletion(&self, is_removal: bool) -> bool {
        let forbids = |name| self.is(name, "false") || self.is(name, "confirm");
        self.has_keep_policy || self.is_never_pruned || forbids("Prune") || (is_removal && forbids("Delete"))
    }

    /// Whether the object may be deleted so that it can be created again. The app's `Prune` does not count, because it
    /// is about objects that have left the source.
    pub(super) fn is_replaceable(&self, resource: &ApiResource) -> bool {
        let own = Self { own: self.own.clone(), of_app: Vec::new(), is_never_pruned: false, ..*self };
        !holds_data(resource) && !self.deletes_claims && !own.forbids_deletion(false)
    }

    /// Whether the object is to be made anew if a change is to an immutable field. An app's `Replace=true` is not
    /// enough: people set it for large objects, and Argo CD deletes nothing for it.
    pub(super) fn forces_change(&self) -> bool {
        self.is("Force", "true") || find(&self.own, "Replace") == Some("true")
    }

    pub(super) fn validates(&self) -> bool {
        !self.is("Validate", "false")
    }

    pub(super) fn may_skip_dry_run(&self) -> bool {
        self.is("SkipDryRunOnMissingResource", "true")
    }

    pub(super) fn migrates_fields(&self) -> bool {
        !self.is("ClientSideApplyMigration", "false") && !self.is("DisableClientSideApplyMigration", "true")
    }

    /// The `propagationPolicy` with which the object is pruned.
    pub(super) fn propagation_policy(&self) -> &'static str {
        let chosen = ["Foreground", "Orphan"].into_iter().find(|policy| self.is("PrunePropagationPolicy", policy));
        chosen.unwrap_or("Background")
    }
}
