//! Pushes one application. The push pauses once its source is rendered, so that a wave can be ordered by what it holds.

use std::time::Instant;

use futures::FutureExt;
use futures::future::{self, BoxFuture};
use tokio::sync::oneshot;

use super::application::App;
use super::is_argocd_object;
use super::retry::may_pass_later;
use crate::cluster::{ClusterReader, Json};
use crate::contract::{Args, Context, Outcome};
use crate::modules::k8s::app::{Conventions, deploy};
use crate::modules::k8s::manifests::Document;
use crate::modules::k8s::options::wait_deadline;

/// What an application's source has rendered to.
pub(super) struct Contents {
    pub cluster: ClusterReader,
    /// The manifests, without Argo CD's.
    pub objects: Vec<Json>,
    /// Argo CD's objects, which make it an app of apps.
    pub children: Vec<Document>,
}

/// A push that has written nothing yet. Dropping it cancels it.
pub(super) enum Push {
    Paused(Box<Contents>, oneshot::Sender<()>, BoxFuture<'static, Outcome>),
    /// The source could not be rendered. A removal renders nothing, so it has already been made.
    Ended(Box<Outcome>),
}

impl Push {
    /// Runs `k8s_app` with these options until it has rendered the source.
    pub(super) async fn start(options: &Args, context: &Context) -> Self {
        let (options, context) = (Conventions::ArgoCd.add_to(options.clone()), context.clone());
        let ((report, rendered), (resume, resumed)) = (oneshot::channel(), oneshot::channel());
        let mut deployment = async move {
            let mut channels = Some((report, resumed));
            let mut filter = |documents: &mut Vec<Document>, cluster: &ClusterReader| {
                let children = documents.extract_if(.., |document| is_argocd_object(document)).collect();
                let has_objects = !documents.is_empty();
                let Some((report, resumed)) = channels.take() else { return future::ready(has_objects).boxed() };
                let objects = documents.iter().map(|document| document.body.clone()).collect();
                // Nobody stops listening without dropping this future too.
                drop(report.send(Box::new(Contents { cluster: cluster.clone(), objects, children })));
                resumed.map(move |_| has_objects).boxed()
            };
            deploy(&options, &context, &mut filter).await
        }
        .boxed();
        tokio::select! {
            outcome = &mut deployment => Self::Ended(Box::new(outcome)),
            Ok(contents) = rendered => Self::Paused(contents, resume, deployment),
        }
    }

    pub(super) fn contents(&self) -> Option<&Contents> {
        if let Self::Paused(contents, ..) = self { Some(contents) } else { None }
    }

    /// Makes the changes. Also returns the Argo CD objects in the source, if that was rendered.
    pub(super) async fn finish(self) -> (Outcome, Option<Vec<Document>>) {
        match self {
            Self::Ended(outcome) => (*outcome, None),
            Self::Paused(contents, resume, deployment) => {
                // Closing the channel is the signal.
                drop(resume);
                (deployment.await, Some(contents.children))
            }
        }
    }

    /// Like [`Self::finish`], with the retries that the Application asks for. None starts after `wait_timeout`, so that
    /// a pipeline ends even with `limit: -1`.
    pub(super) async fn finish_with_retries(self, app: &App, context: &Context) -> (Outcome, Option<Vec<Document>>) {
        let (start, time_limit) = (Instant::now(), wait_deadline(&app.options).timeout);
        let (mut outcome, mut children) = self.finish().await;
        let mut earlier_changes = Vec::new();
        for retries in 0.. {
            // A saved plan holds no changes from the state that a failed sync leaves.
            let has_left_plan = context.binding.is_some() && !outcome.changes.is_empty();
            let may_retry = !context.check_mode && children.is_some() && !has_left_plan && may_pass_later(&outcome);
            let delay = app.retry.delay(retries).filter(|delay| start.elapsed().saturating_add(*delay) < time_limit);
            let (true, Some(delay), Some(failure)) = (may_retry, delay, &outcome.failure) else { break };
            context.warn(format!("the application `{}` is tried again in {delay:?}: {}", app.name(), failure.message));
            if context.run.gate.shutdown().cancellable(tokio::time::sleep(delay).map(Ok).boxed()).await.is_err() {
                break;
            }
            earlier_changes.append(&mut outcome.changes);
            (outcome, children) = Self::start(&app.options, context).await.finish().await;
        }
        outcome.changes.splice(..0, earlier_changes);
        (outcome, children)
    }
}
