//! The `dnf`, `dnf5` and `yum` modules.

use itertools::Itertools;

use super::deb::is_simulated;
use super::dnf_options::{SPEC, general_flags, verb_flags};
use super::dnf_program::{DnfProgram, DryRun, explain_failure};
use super::dnf_request::{READ_SCRIPT, SECTION_KIND, is_file, is_satisfied, package_names, requests, state};
use super::dnf_table::RpmChange;
use super::listing::PackageManager;
use super::transaction::{Transaction, UNKNOWN_VERSION, VersionChange};
use crate::contract::{Args, Context, Module, ModuleEntry, Outcome, Plan, SideEffects, Spec, run_module};
use crate::map;
use crate::modules::host::description::bind_by_inputs;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{Prediction, SystemChange, program};
use crate::modules::host::system::snapshot::{SystemSnapshot, warn_of_missing};
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Result};

pub(crate) const DNF: ModuleEntry = ModuleEntry::composite(SPEC, |args, context| Box::pin(run(args, context)));

/// Has dnf fetch the package lists, however young they are.
const REFRESH_FLAG: &str = "--setopt=*.metadata_expire=0";

async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let mut outcome = run_module::<Dnf>(args, context).await?;
    if let Some(failure) = outcome.failure.take() {
        outcome.result = map! { "changed" => !outcome.changes.is_empty(), "results" => Vec::<String>::new() };
        outcome.failure = Some(explain_failure(failure));
    } else if context.check_mode && outcome.result.is_true("changed") {
        outcome.result.insert("msg", "Check mode: No changes made, but would have if not in check mode");
    }
    Ok(outcome)
}

struct Dnf;

struct Observed {
    snapshot: SystemSnapshot,
    /// See [`DnfProgram::words`].
    dnf: Vec<String>,
    transactions: Vec<Transaction>,
    /// The lines of the result's `results`.
    results: Vec<String>,
}

impl Module for Dnf {
    const SPEC: &'static Spec = SPEC;
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let (names, root) = (package_names(args)?, args.required_text("installroot"));
        let probe = Script::new(READ_SCRIPT).with_var("root", root).args(&names);
        let snapshot = SystemSnapshot::take(host, context, probe).await?;
        if args.flag("autoremove") && state(args) != "absent" {
            // Only Ansible's module for dnf 5 does both in one task.
            let error = if snapshot.has("has/dnf5") {
                unsupported("`autoremove` beside an installation")
            } else {
                Error::new("Autoremove should be used alone or with state=absent")
            };
            return Err(error.at(args.location("autoremove")));
        }
        let words = [vec![find_program(args, &snapshot)?.to_owned()], general_flags(args)].concat();
        let flag_count = words.len();
        let mut planner = Planner {
            args,
            context,
            host,
            snapshot: &snapshot,
            dnf: DnfProgram { words, root },
            changes: Vec::new(),
            unmatched: Vec::new(),
        };
        let mut transactions = Vec::new();
        for (verb, named) in requests(args, &names, &snapshot) {
            transactions.push(planner.transaction(verb, named).await?);
        }
        let names_repositories = args.flag("enablerepo") || args.flag("disablerepo");
        if transactions.is_empty() && args.flag("update_cache") && names_repositories {
            planner.dnf.dry_run(&["repolist".into()], host).await?;
        }
        // An earlier task may add the repository that is unknown now.
        if planner.dnf.words.len() < flag_count && snapshot.has_simulated_changes {
            bind_by_inputs(context);
        }
        let results = planner.results(&names, &transactions);
        let dnf = planner.dnf.words;
        Ok(Observed { snapshot, dnf, transactions, results })
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let Observed { snapshot, dnf, transactions, results } = observed;
        let root = args.required_text("installroot");
        let mut changes = Vec::new();
        for transaction in transactions.iter().filter(|transaction| !transaction.changes.is_empty()) {
            let reads_marks = transaction.changes.iter().any(|change| change.to.is_empty());
            let manager = PackageManager::Dnf { root: root.into(), reads_marks };
            changes.push(transaction.to_change(SECTION_KIND, snapshot, manager, Some(dnf.clone()), None));
        }
        let message = match changes[..] {
            [] if args.flag("update_cache") && args.list("name").is_empty() => "Cache updated",
            [] => "Nothing to do",
            _ => "",
        };
        let result =
            map! { "changed" => !changes.is_empty(), "msg" => message, "rc" => 0, "results" => results.clone() };
        // If there is a transaction, its dry run has already refreshed the package lists.
        if args.flag("update_cache") && transactions.is_empty() {
            let fetch = DnfProgram { words: dnf.clone(), root }.command_line(&["makecache", REFRESH_FLAG]);
            let lists = snapshot.resource("package lists".into(), program(["true"]));
            let prediction = Prediction::default().with_side_effects(SideEffects::PackageIndex);
            let update = SystemChange { commands: vec![program(fetch)], prediction, ..SystemChange::default() };
            changes.push(lists.plan_change(update));
        }
        Ok(Plan { result, changes })
    }
}

fn find_program(args: &Args, snapshot: &SystemSnapshot) -> Result<&'static str> {
    let programs: &[_] = match args.required_text("use_backend") {
        "dnf5" => &["dnf5"],
        "dnf" | "dnf4" | "yum4" => &["dnf-3", "dnf"],
        _ => &["dnf", "dnf5", "yum"],
    };
    let program = programs.iter().copied().find(|name| snapshot.has(&format!("has/{name}")));
    program.ok_or_else(|| Error::new(format!("the host lacks the program `{}`", programs[0])))
}

/// Works out the transactions of one task.
struct Planner<'a> {
    args: &'a Args,
    context: &'a Context,
    host: &'a HostReader,
    snapshot: &'a SystemSnapshot,
    dnf: DnfProgram<'a>,
    /// What the dry runs so far have shown.
    changes: Vec<RpmChange>,
    /// The names for which dnf has found no package to install or remove.
    unmatched: Vec<String>,
}

impl Planner<'_> {
    async fn transaction(&mut self, verb: &str, mut named: Vec<String>) -> Result<Transaction> {
        let changes = match self.simulated_file(&named).await? {
            Some(path) => self.guess_all(verb, &named, &format!("the file `{path}`")),
            None => self.predict(verb, &mut named).await?,
        };
        let command = program(self.dnf.command_line(&self.verb_words(verb, &named)));
        Ok(Transaction { command, named, changes }.without_simulated(SECTION_KIND, self.snapshot))
    }

    /// A file that an earlier task would have written, so that the one on the host says nothing.
    async fn simulated_file(&self, named: &[String]) -> Result<Option<String>> {
        for path in named.iter().filter(|name| is_file(name) && !name.contains("://")) {
            if self.snapshot.has_simulated_changes && is_simulated(path, self.host).await? {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    fn verb_words(&self, verb: &str, named: &[String]) -> Vec<String> {
        [&[verb.to_owned()], &verb_flags(verb, self.args)[..], named].concat()
    }

    async fn dry_run(&mut self, verb: &str, named: &[String]) -> Result<DryRun> {
        let mut words = self.verb_words(verb, named);
        words.extend(self.args.flag("update_cache").then(|| REFRESH_FLAG.into()));
        self.dnf.dry_run(&words, self.host).await
    }

    /// Finds out what the verb would change, and drops from `named` what is to be left alone.
    async fn predict(&mut self, verb: &str, named: &mut Vec<String>) -> Result<Vec<VersionChange>> {
        let snapshot = self.snapshot;
        let mut found = self.dry_run(verb, named).await?;
        let count = named.len();
        named.retain(|wanted| verb != "install" || !is_satisfied(wanted, &found, self.args, snapshot));
        if named.len() < count {
            if named.is_empty() {
                return Ok(Vec::new());
            }
            found = self.dry_run(verb, named).await?;
        }
        self.unmatched.extend(found.unmatched().filter(|_| verb != "upgrade").map(str::to_owned));
        let has_nothing_to_do = verb != "install"
            && ["No packages marked for", "is not installed"].iter().any(|phrase| found.stderr.contains(phrase));
        if found.has_failed && !has_nothing_to_do {
            if snapshot.has_simulated_changes && !named.is_empty() {
                return Ok(self.guess_all(verb, named, &format!("what dnf lacks: {}", found.stderr)));
            }
            return Err(found.error().at(self.args.location("name")));
        }
        if found.changes.is_empty() && found.stdout.contains("module streams:") {
            return Err(unsupported("a change to a module stream alone").at(self.args.location("name")));
        }
        // Both verbs of `latest` may show a change, which the first one makes.
        found.changes.retain(|change| !self.changes.contains(change));
        let mut changes = found.changes.iter().map(RpmChange::versions).collect_vec();
        self.changes.extend(found.changes);
        // dnf does not know about the installations and removals that check mode simulated.
        let is_only_simulated = |name: &&String| {
            let is_shown = changes.iter().any(|change| change.name == **name);
            verb != "upgrade" && snapshot.is_simulated(SECTION_KIND, name) && !is_shown
        };
        let guesses = named.iter().filter(is_only_simulated).map(|name| self.guess(verb, name));
        let guesses = guesses.filter(|change| change.from.is_empty() != change.to.is_empty()).collect_vec();
        changes.extend(guesses);
        Ok(changes)
    }

    fn guess(&self, verb: &str, name: &str) -> VersionChange {
        let installed = self.snapshot.entry(SECTION_KIND, name).unwrap_or_default();
        VersionChange::new(name, installed, if verb == "remove" { "" } else { UNKNOWN_VERSION })
    }

    fn guess_all(&self, verb: &str, named: &[String], missing: &str) -> Vec<VersionChange> {
        warn_of_missing(self.context, missing);
        named.iter().map(|name| self.guess(verb, name)).collect()
    }

    /// Ansible's notes on the names, then the versions that come, and then those that go.
    fn results(&self, names: &[String], transactions: &[Transaction]) -> Vec<String> {
        let is_requested = |name| transactions.iter().any(|transaction| transaction.named.contains(name));
        let note = |name| match (state(self.args), self.unmatched.contains(name)) {
            ("absent", is_unmatched) => {
                (is_unmatched || !is_requested(name)).then(|| format!("No match for argument: {name}"))
            }
            (_, true) => Some(format!("No package {name} available.")),
            (_, false) => is_file(name).then(|| format!("Installed {name}")),
        };
        let (mut installed, mut removed) = (Vec::new(), Vec::new());
        let mut shown = self.changes.iter().collect_vec();
        for change in transactions.iter().flat_map(|transaction| &transaction.changes) {
            match shown.iter().position(|shown| shown.versions() == *change).map(|at| shown.remove(at)) {
                Some(RpmChange { old, new, .. }) => {
                    installed.extend(new.iter().map(|rpm| format!("Installed: {}", rpm.full_name())));
                    removed.extend(old.iter().map(|rpm| format!("Removed: {}", rpm.full_name())));
                }
                None if change.to.is_empty() => removed.push(format!("Removed: {}", change.name)),
                None => installed.push(format!("Installed: {}", change.name)),
            }
        }
        names.iter().filter_map(note).chain(installed).chain(removed).collect()
    }
}
