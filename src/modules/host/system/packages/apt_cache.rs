//! The first half of `apt`: renewing the lists of packages, from which the second half plans.

use super::apt_options;
use crate::contract::{Args, Context, Module, Plan, SettleInput, Spec};
use crate::map;
use crate::modules::host::system::manage::{Step, script};
use crate::modules::host::system::reading::Reading;
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::Result;

pub const STAMP: &str = r#"stamp() {
  stat -c %Y /var/lib/apt/periodic/update-success-stamp 2>/dev/null || stat -c %Y /var/lib/apt/lists 2>/dev/null || echo 0
}"#;

/// Takes the number of tries and the longest delay.
const UPDATE: &str = r#"tries=$1 delay=1
until apt-get -q update; do
  [ $((tries -= 1)) -gt 0 ] || exit 100
  sleep $((delay < $2 ? delay : $2))
  delay=$((delay < $2 ? delay * 2 : delay))
done"#;

pub struct Cache;

impl Module for Cache {
    const SPEC: &'static Spec = apt_options::SPEC;
    type Target = Host;
    type Observation = Reading;

    async fn observe(_: &Args, context: &Context, host: &Reader) -> Result<Reading> {
        Reading::take(host, context, Script::new(STAMP).then(Script::new("part stamp; stamp; part now; date +%s")))
            .await
    }

    fn plan(args: &Args, seen: &Reading) -> Result<Plan<Operation>> {
        let [stamp, now] = ["stamp", "now"].map(|part| seen.text(part).parse::<i64>().unwrap_or_default());
        let result = map! { "cache_updated" => false, "cache_update_time" => stamp };
        if args.int("cache_valid_time").is_some_and(|valid| valid > 0 && stamp.saturating_add(valid) >= now) {
            return Ok(Plan { result, changes: Vec::new() });
        }
        let limits = ["update_cache_retries", "update_cache_retry_max_delay"];
        let update = script(&[UPDATE], limits.map(|option| args.int(option).unwrap_or_default().to_string()));
        let step = Step { commands: vec![update], assumed: vec![("stamp".into(), now.to_string())], ..Step::default() };
        let lists = seen.managed("package lists".into(), script(&[STAMP, "stamp"], [""; 0]));
        Ok(Plan { result, changes: vec![lists.change(step)] })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed: before, applied, result } = input;
        if !applied.is_empty() {
            let after = Self::observe(args, context, host).await?;
            let is_renewed = context.check_mode || after.text("stamp") != before.text("stamp");
            let stamp = after.text("stamp").parse::<i64>().unwrap_or_default();
            result.overlay(
                &map! { "changed" => is_renewed, "cache_updated" => is_renewed, "cache_update_time" => stamp },
            );
        }
        Ok(())
    }
}
