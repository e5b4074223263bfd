//! The first half of the `apt` module: updates the package lists, from which the second half plans.

use super::apt_options;
use crate::contract::{Args, Context, Module, Plan, SettleInput, Spec};
use crate::map;
use crate::modules::host::system::operation::{SystemChange, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::Result;

/// Defines the shell function `stamp`, which prints when the package lists were last updated.
pub(super) const STAMP_FUNCTION: &str = r"stamp() {
  stat -c %Y /var/lib/apt/periodic/update-success-stamp 2>/dev/null || stat -c %Y /var/lib/apt/lists 2>/dev/null || echo 0
}";

/// Runs `apt-get update` until it succeeds. The arguments are the number of attempts and the longest delay between two.
const UPDATE_SCRIPT: &str = r"tries=$1 delay=1
until apt-get -q update; do
  [ $((tries -= 1)) -gt 0 ] || exit 100
  sleep $((delay < $2 ? delay : $2))
  delay=$((delay < $2 ? delay * 2 : delay))
done";

pub(super) struct AptCache;

impl Module for AptCache {
    const SPEC: &'static Spec = apt_options::SPEC;
    type Target = HostTarget;
    type Observation = SystemSnapshot;

    async fn observe(_: &Args, context: &Context, host: &HostReader) -> Result<SystemSnapshot> {
        SystemSnapshot::take(
            host,
            context,
            Script::new(STAMP_FUNCTION).then(Script::new("part stamp; stamp; part now; date +%s")),
        )
        .await
    }

    fn plan(args: &Args, snapshot: &SystemSnapshot) -> Result<Plan<HostOperation>> {
        let [stamp, now] = ["stamp", "now"].map(|part| snapshot.text(part).parse::<i64>().unwrap_or_default());
        let result = map! { "cache_updated" => false, "cache_update_time" => stamp };
        if args.int("cache_valid_time").is_some_and(|valid| valid > 0 && stamp.saturating_add(valid) >= now) {
            return Ok(Plan { result, changes: Vec::new() });
        }
        let limits = ["update_cache_retries", "update_cache_retry_max_delay"];
        let update =
            shell_program(&[UPDATE_SCRIPT], limits.map(|option| args.int(option).unwrap_or_default().to_string()));
        let change = SystemChange {
            commands: vec![update],
            simulated: vec![("stamp".into(), now.to_string())],
            ..SystemChange::default()
        };
        let lists = snapshot.resource("package lists".into(), shell_program(&[STAMP_FUNCTION, "stamp"], [""; 0]));
        Ok(Plan { result, changes: vec![lists.plan_change(change)] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed: before, applied, result } = input;
        if !applied.is_empty() {
            let after = Self::observe(args, context, host).await?;
            let is_updated = context.check_mode || after.text("stamp") != before.text("stamp");
            let stamp = after.text("stamp").parse::<i64>().unwrap_or_default();
            result.overlay(
                &map! { "changed" => is_updated, "cache_updated" => is_updated, "cache_update_time" => stamp },
            );
        }
        Ok(())
    }
}
