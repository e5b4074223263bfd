//! What the journal keeps about a transaction, and how a host differs from that. It is part of the journal's format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::listing::{DIRECTORY, Listing, Package, PackageManager, PackageStatus, words};
use crate::modules::host::target::HostReader;
use crate::shell::Shell;
use crate::value::Result;

/// A transaction that is about to run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PendingTransaction {
    manager: PackageManager,
    /// The packages that the dry run named.
    predicted: BTreeSet<String>,
    /// The whole listing is too large for the journal, so it waits here for the one after the transaction.
    listing_before: Arc<OnceLock<Listing>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TransactionRecord {
    pub manager: PackageManager,
    /// The packages that the transaction changed. Until it has succeeded, these are the ones that its dry run named.
    pub names: BTreeSet<String>,
    /// Every version of those packages before the transaction.
    pub before: Vec<Package>,
    /// [`Listing::data`] and [`Listing::running`] before the transaction.
    pub data: BTreeSet<String>,
    pub running: BTreeSet<String>,
    /// It is missing if the transaction failed or was interrupted.
    pub outcome: Option<TransactionOutcome>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TransactionOutcome {
    pub packages: Vec<Package>,
    /// The paths in `/etc` that changed, with their content before and after.
    pub files: BTreeMap<String, [Option<String>; 2]>,
    /// The new paths in `/etc` that nothing ties to the packages, with their content. Purging may remove them.
    pub other_files: BTreeMap<String, String>,
    /// The new users and groups, each as `name:id`.
    pub users: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

/// What it takes to bring the packages back to the versions that they had.
#[derive(Debug, Default)]
pub(super) struct PackageSteps<'a> {
    pub install: Vec<&'a Package>,
    /// The versions that the transaction added. Installing another version may already replace one.
    pub remove: Vec<&'a Package>,
    /// Those of `remove` of which the host had no trace before.
    pub purge: Vec<&'a Package>,
    /// A version that someone has since put in the place of the transaction's.
    pub changed_since: Option<&'a Package>,
}

impl PendingTransaction {
    pub(super) fn new(manager: PackageManager, predicted: BTreeSet<String>) -> Self {
        Self { manager, predicted, listing_before: Arc::default() }
    }

    pub(crate) async fn record_before(&self, command: &[String], shell: &Shell) -> Result<TransactionRecord> {
        let listing = Listing::read(&self.manager, command, &self.predicted, shell).await?;
        let before = self.listing_before.get_or_init(|| listing);
        Ok(TransactionRecord::begin(self.manager.clone(), self.predicted.clone(), before))
    }

    /// Returns `None` if the run keeps no journal, or the host cannot be read. `output` is the package manager's.
    pub(crate) async fn record_after(
        &self,
        command: &[String],
        output: &str,
        shell: &Shell,
    ) -> Option<TransactionRecord> {
        let before = self.listing_before.get()?;
        let mut names = self.predicted.clone();
        let mut after = Listing::read(&self.manager, command, &names, shell).await.ok()?;
        // Someone else's transaction may have run while this one waited for the lock.
        let reported: BTreeSet<_> = words(output).collect();
        let is_reported = |Package { name, architecture, .. }: &&Package| {
            reported.contains(name) || reported.contains(&format!("{name}.{architecture}"))
        };
        let changed = before.packages.symmetric_difference(&after.packages);
        names.extend(changed.filter(is_reported).map(|package| package.name.clone()));
        if names != self.predicted {
            after = Listing::read(&self.manager, command, &names, shell).await.ok()?;
        }
        after.named.extend(reported);
        Some(TransactionRecord::between(self.manager.clone(), &names, before, &after))
    }
}

impl TransactionRecord {
    pub(super) fn begin(manager: PackageManager, names: BTreeSet<String>, listing: &Listing) -> Self {
        let before = listing.packages.iter().filter(|package| names.contains(&package.name)).cloned().collect();
        Self { manager, names, before, data: listing.data.clone(), running: listing.running.clone(), outcome: None }
    }

    /// Only the packages in `names` count. Others may write to the host during a transaction, so a file or an account counts
    /// only if those packages name it, what it links to, or a directory that came or went with it.
    pub(super) fn between(
        manager: PackageManager,
        names: &BTreeSet<String>,
        before: &Listing,
        after: &Listing,
    ) -> Self {
        let changed = before.packages.symmetric_difference(&after.packages).map(|package| package.name.clone());
        let record = Self::begin(manager, changed.filter(|name| names.contains(name)).collect(), before);
        let is_named = |word: &str| before.named.contains(word) || after.named.contains(word);
        let contents = |path: &str| [before, after].map(|listing| listing.files.get(path).cloned());
        let has_changed = |path: &str| before.files.get(path) != after.files.get(path);
        let is_of_packages = |path: &str| {
            let stem = path.rsplit_once('.').filter(|(_, suffix)| is_copy_suffix(suffix)).map(|(stem, _)| stem);
            ancestors(path).any(|path| has_changed(path) && is_named(path))
                || stem.is_some_and(is_named)
                || contents(path).iter().flatten().any(|content| content.strip_prefix("link:").is_some_and(is_named))
        };
        let paths = before.files.keys().chain(after.files.keys()).filter(|path| has_changed(path));
        let (ours, others): (Vec<_>, Vec<_>) = paths.cloned().partition(|path| is_of_packages(path));
        let others = others.into_iter().filter(|path| !before.files.contains_key(path));
        let added = |old: &BTreeSet<String>, new: &BTreeSet<String>| {
            let known: BTreeSet<_> = old.iter().map(|entry| account_name(entry)).collect();
            let is_added = |name: &str| !known.contains(name) && is_named(name);
            new.iter().filter(|entry| is_added(account_name(entry))).cloned().collect()
        };
        let outcome = TransactionOutcome {
            packages: record.packages_in(after).cloned().collect(),
            files: ours.into_iter().map(|path| (path.clone(), contents(&path))).collect(),
            other_files: others.filter_map(|path| Some((path.clone(), after.files.get(&path)?.clone()))).collect(),
            users: added(&before.users, &after.users),
            groups: added(&before.groups, &after.groups),
        };
        Self { outcome: Some(outcome), ..record }
    }

    fn packages_in<'a>(&self, listing: &'a Listing) -> impl Iterator<Item = &'a Package> {
        listing.packages.iter().filter(|package| self.names.contains(&package.name))
    }

    /// Whether the transaction made the version. One that did not end is taken to have made all that is new.
    fn has_made(&self, package: &Package) -> bool {
        let is_made = |outcome: &TransactionOutcome| outcome.packages.iter().any(|made| made.is_same_version(package));
        self.outcome.as_ref().is_none_or(is_made)
    }

    fn was_there(&self, package: &Package) -> bool {
        let is_equal = |old: &Package| {
            if old.is_on_disk() {
                package.is_on_disk() && old.is_same_version(package)
            } else {
                !package.is_on_disk() && old.is_same_package(package)
            }
        };
        self.before.iter().any(is_equal)
    }

    /// Whether someone else has installed the version beside the transaction's, as rpm allows for a kernel.
    fn is_beside(&self, package: &Package, now: &Listing) -> bool {
        let is_ours = |other: &Package| self.was_there(other) || self.has_made(other);
        let outcome = self.outcome.iter().flat_map(|outcome| &outcome.packages);
        let is_replacement = self.before.iter().chain(outcome).any(|known| known.is_same_package(package))
            && !self.packages_in(now).any(|other| other.is_same_package(package) && is_ours(other));
        !is_ours(package) && !is_replacement
    }

    pub(super) fn steps<'a>(&'a self, now: &'a Listing) -> PackageSteps<'a> {
        let is_intact = |old: &Package| {
            let has_status = |package: &Package| [old.status, PackageStatus::Installed].contains(&package.status);
            now.packages.iter().any(|package| package.is_same_version(old) && has_status(package))
        };
        let is_replaced = |old: &Package| {
            let is_kept = |outcome: &TransactionOutcome| {
                outcome.packages.iter().any(|made| made.is_on_disk() && made.is_same_version(old))
            };
            !self.outcome.as_ref().is_some_and(is_kept)
        };
        let is_new = |package: &Package| !self.before.iter().any(|old| old.is_same_package(package));
        let extra = self.packages_in(now).filter(|package| !self.was_there(package) && !self.is_beside(package, now));
        let extra = extra.collect_vec();
        PackageSteps {
            install: self.before.iter().filter(|old| old.is_on_disk() && is_replaced(old) && !is_intact(old)).collect(),
            remove: extra.iter().copied().filter(|package| package.is_on_disk()).collect(),
            purge: extra.iter().copied().filter(|package| is_new(package)).collect(),
            changed_since: extra.into_iter().find(|package| package.is_on_disk() && !self.has_made(package)),
        }
    }

    /// The packages whose marks the transaction changed, or installing them again changes, and that do not have the old
    /// ones now.
    pub(super) fn wrongly_marked<'a>(&'a self, now: &'a Listing) -> impl Iterator<Item = &'a Package> {
        let is_untouched = |old: &Package| self.outcome.as_ref().is_some_and(|outcome| outcome.packages.contains(old));
        let has_marks = |old: &Package| {
            let marks = |package: &Package| (package.is_automatic, package.is_held);
            now.packages.iter().any(|package| package.is_same_version(old) && marks(package) == marks(old))
        };
        self.before.iter().filter(move |old| old.is_on_disk() && !is_untouched(old) && !has_marks(old))
    }

    fn files(&self) -> impl Iterator<Item = (&str, Option<&str>, Option<&str>)> {
        let files = self.outcome.iter().flat_map(|outcome| &outcome.files);
        files.map(|(path, [old, new])| (path.as_str(), old.as_deref(), new.as_deref()))
    }

    /// The paths that the transaction created and nobody has changed since, with a directory after what it holds. A file
    /// that holds the earlier content of another one has only been moved, and may be someone's configuration.
    pub(super) fn created_paths<'a>(&'a self, now: &Listing) -> Vec<&'a str> {
        let is_moved = |content: &str| is_checksum(content) && self.files().any(|(_, old, _)| old == Some(content));
        let is_created = |(path, old, new): &(&str, Option<&str>, Option<&str>)| {
            old.is_none() && new.is_some_and(|new| !is_moved(new) && now.files.get(*path).is_some_and(|now| now == new))
        };
        self.files().filter(is_created).map(|(path, ..)| path).sorted().rev().collect()
    }

    /// The files in the packages' directories that are not as the transaction made them. Removing the packages may delete
    /// them, although they are someone's work.
    pub(super) fn foreign_files<'a>(&'a self, now: &'a Listing) -> impl Iterator<Item = &'a str> {
        let created: BTreeSet<_> = self.created_paths(now).into_iter().collect();
        let is_foreign = move |(path, content): &(&String, &String)| {
            *content != DIRECTORY
                && ancestors(path).any(|path| now.named.contains(path))
                && !created.contains(path.as_str())
                && self.outcome.as_ref().is_none_or(|outcome| outcome.other_files.get(*path) != Some(content))
        };
        now.files.iter().filter(is_foreign).map(|(path, _)| path.as_str())
    }

    /// Each file that the transaction set aside, as `a.conf.rpmsave` or `a.conf.dpkg-old`, and its earlier path.
    pub(super) fn files_set_aside<'a>(&'a self, now: &Listing) -> Vec<[&'a str; 2]> {
        let original = |(copy, old, new): (&'a str, Option<&str>, Option<&str>)| {
            let (stem, _) = copy.rsplit_once('.').filter(|_| old.is_none())?;
            let (path, content, left) = self.files().find(|(path, ..)| *path == stem)?;
            let current = |path: &str| now.files.get(path).map(String::as_str);
            (content == new && current(copy) == new && current(path) == left).then_some([copy, path])
        };
        self.files().filter_map(original).collect()
    }

    /// The users and the groups that the transaction created and that still exist.
    pub(super) fn created_accounts<'a>(&'a self, now: &'a Listing) -> [Vec<&'a str>; 2] {
        let Some(outcome) = &self.outcome else { return Default::default() };
        [(&outcome.users, &now.users), (&outcome.groups, &now.groups)]
            .map(|(created, existing)| created.intersection(existing).map(|entry| account_name(entry)).collect())
    }

    /// What is not as it was before the transaction: the lines that are missing, and the lines that are too many.
    pub(super) fn differences(&self, now: &Listing) -> [Vec<String>; 2] {
        let steps = self.steps(now);
        let old = steps.install.iter().copied().chain(self.wrongly_marked(now)).sorted().dedup().collect_vec();
        let remarked = self.packages_in(now).filter(|package| old.iter().any(|old| old.is_same_version(package)));
        let new = steps.remove.iter().chain(&steps.purge).copied().chain(remarked).sorted().dedup();
        let (mut missing, mut extra) =
            (old.iter().map(ToString::to_string).collect_vec(), new.map(ToString::to_string).collect_vec());
        for (path, old, new) in self.files() {
            let current = now.files.get(path).map(String::as_str);
            if new.is_none() && old.is_some_and(is_checksum) && current != old {
                missing.push(path.into());
                extra.extend(current.map(|_| format!("{path} (with other content)")));
            }
        }
        // A directory stays if someone else has put something in it.
        let is_left = |path: &&str| {
            let inside = format!("{path}/");
            now.files.range(inside.clone()..).next().is_none_or(|(next, _)| !next.starts_with(&inside))
        };
        extra.extend(self.created_paths(now).into_iter().rev().filter(is_left).map(str::to_owned));
        let [users, groups] = self.created_accounts(now);
        extra.extend(users.iter().map(|name| format!("user {name}")));
        extra.extend(groups.iter().map(|name| format!("group {name}")));
        [missing, extra]
    }

    /// The content that the transaction left at a path in `/etc` that existed before it.
    pub(crate) fn content_written_to(&self, path: &str) -> Option<&str> {
        let [old, new] = self.outcome.as_ref()?.files.get(path)?;
        old.as_ref().and(new.as_deref())
    }

    pub(crate) fn has_created(&self, path: &str) -> bool {
        matches!(self.outcome.as_ref().and_then(|outcome| outcome.files.get(path)), Some([None, _]))
    }

    /// Whether the transaction installed a package that was not installed in any version.
    pub(crate) fn has_added_packages(&self) -> bool {
        let is_new = |new: &Package| !self.before.iter().any(|old| old.is_on_disk() && old.is_same_package(new));
        self.outcome.iter().flat_map(|outcome| &outcome.packages).any(|new| new.is_on_disk() && is_new(new))
    }

    /// The paths in `/etc` that the transaction created.
    pub(crate) fn new_paths(&self) -> impl Iterator<Item = &str> {
        self.files().filter(|(_, old, _)| old.is_none()).map(|(path, ..)| path)
    }

    pub(crate) fn created_users(&self) -> impl Iterator<Item = &str> {
        self.outcome.iter().flat_map(|outcome| &outcome.users).map(|entry| account_name(entry))
    }

    /// The services that the transaction brought, without the suffix `.service`.
    pub(crate) fn added_services(&self) -> impl Iterator<Item = &str> {
        self.new_paths().filter_map(|path| {
            path.strip_prefix("/etc/init.d/").or_else(|| path.strip_suffix(".service")?.rsplit('/').next())
        })
    }

    /// Whether the preview of a rollback has undone the transaction.
    pub(crate) fn is_undone_in_preview(&self, host: &HostReader) -> bool {
        let restored = host.system().restored_packages.lock();
        let is_restored = |name: &String| {
            let before = self.before.iter().filter(|old| old.name == *name);
            restored.get(name).is_some_and(|versions| versions.is_empty() || versions.iter().eq(before))
        };
        self.names.iter().all(is_restored)
    }
}

/// The path and the directories above it, as far as they are below `/etc`.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    Path::new(path).ancestors().filter_map(Path::to_str).take_while(|path| *path != "/etc")
}

/// Whether a package manager gives this suffix to another version of a configuration file.
fn is_copy_suffix(suffix: &str) -> bool {
    ["dpkg-", "ucf-", "rpm"].iter().any(|start| suffix.starts_with(start))
}

fn account_name(entry: &str) -> &str {
    entry.split_once(':').map_or(entry, |(name, _)| name)
}

fn is_checksum(content: &str) -> bool {
    content != DIRECTORY && !content.starts_with("link:")
}
