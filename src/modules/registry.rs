//! Finding a module by its name.

use futures::future::BoxFuture;

use super::spec::short;
use super::steps::{only_observe, run_module, run_query};
use super::{Args, Context, Module, Outcome, Query, Spec, foreign};
use crate::data::{Error, ErrorKind, Map, Result};
use crate::map;

pub(crate) const FAMILIES: &[Family] = &[
    Family { name: "Control", lists: &[super::control::MODULES, super::gather_facts::MODULES] },
    Family { name: "Helm", lists: &[super::helm::MODULES] },
    Family { name: "Host", lists: &[super::host::MODULES, super::host::FILE_MODULES, super::host::SYSTEM_MODULES] },
    Family { name: "Kubernetes", lists: &[super::k8s::MODULES] },
    Family { name: "Network", lists: &[super::net::MODULES, super::net::RESOURCE_MODULES, super::net::facts::MODULES] },
];

/// The modules for one kind of target.
pub(crate) struct Family {
    pub name: &'static str,
    lists: &'static [&'static [Entry]],
}

impl Family {
    pub fn entries(&self) -> impl Iterator<Item = &'static Entry> + use<> {
        self.lists.iter().copied().flatten()
    }
}

/// A module, whatever its target.
pub struct Entry {
    pub spec: &'static Spec,
    run: Run,
    may_change: bool,
    /// Its first step alone, if that starts with a look that a preview can answer.
    observe: Option<Run<()>>,
}

type Run<T = Outcome> = for<'a> fn(&'a Args, &'a Context) -> BoxFuture<'a, Result<T>>;

impl Entry {
    pub fn may_change(&self) -> bool {
        self.may_change
    }

    pub fn takes_previews(&self) -> bool {
        self.observe.is_some()
    }

    /// Goes as far as its first look at the host, which the context's preview notes.
    pub async fn announce(&self, given: &Map, context: &Context) -> Result<()> {
        let Some(observe) = self.observe else { return Ok(()) };
        observe(&Args::new(self.spec, given)?, context).await
    }

    /// Runs the module. One that cannot run as a job is held to the limit of `async` from here.
    pub async fn call(&self, given: &Map, context: &Context) -> Outcome {
        let run = async { self.call_with(given, context).await.unwrap_or_else(Outcome::from) };
        let Some(job) = context.job.filter(|_| !self.spec.detaches) else { return run.await };
        if job.poll.is_zero() {
            let refusal = Error::new(format!("runbook does not support `poll: 0` with `{}`", self.spec.short_name()));
            return refusal.hint("only commands can be left running").into();
        }
        let late = |_| Error::new(format!("the task did not end within its `async` of {:?}", job.limit)).into();
        let mut outcome = tokio::time::timeout(job.limit, run).await.unwrap_or_else(late);
        outcome.result.overlay(&map! { "started" => true, "finished" => true });
        outcome
    }

    /// Runs the module, or Ansible's of that name if this one lacks what the task asks for.
    pub(super) async fn call_with(&self, given: &Map, context: &Context) -> Result<Outcome> {
        let is_unsupported = |error: &Error| error.kind == ErrorKind::Unsupported;
        let refusal = match Args::new(self.spec, given) {
            Err(fault) if Args::go_beyond(self.spec, given) => fault,
            args => match (self.run)(&args?, context).await {
                Ok(Outcome { failure: Some(failure), changes, .. })
                    if is_unsupported(&failure) && changes.is_empty() =>
                {
                    failure
                }
                Err(failure) if is_unsupported(&failure) => failure,
                outcome => return outcome,
            },
        };
        context.alone().await?;
        Box::pin(foreign::stand_in(self.spec, given, refusal, context)).await
    }

    /// A module that does its work by calling others.
    pub(super) const fn composite(spec: &'static Spec, run: Run) -> Self {
        Self { spec, run, may_change: true, observe: None }
    }

    pub(super) const fn module<M: Module + 'static>() -> Self {
        Self {
            spec: M::SPEC,
            run: |args, context| Box::pin(run_module::<M>(args, context)),
            may_change: true,
            observe: None,
        }
    }

    pub(super) const fn previewed<M: Module + 'static>() -> Self {
        Self { observe: Some(|args, context| Box::pin(only_observe::<M>(args, context))), ..Self::module::<M>() }
    }

    pub(super) const fn query<Q: Query + 'static>() -> Self {
        Self {
            spec: Q::SPEC,
            run: |args, context| Box::pin(run_query::<Q>(args, context)),
            may_change: false,
            observe: None,
        }
    }
}

pub fn all() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().flat_map(Family::entries)
}

/// The module with that short or fully qualified name.
pub fn find(name: &str) -> Option<&'static Entry> {
    // `ansible.builtin` and `ansible.legacy` also lead to the modules that have moved to collections.
    let name = name.strip_prefix("ansible.legacy.").or(name.strip_prefix("ansible.builtin.")).unwrap_or(name);
    all().find(|entry| entry.spec.names.iter().any(|known| *known == name || short(known) == name))
}
