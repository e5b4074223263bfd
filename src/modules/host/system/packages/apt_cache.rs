//! The first half of the `apt` module: updates the package lists, from which the second half plans.

use crate::contract::{Args, Change, ChangeSession, Context, Outcome, SideEffects};
use crate::map;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{SystemChange, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Map, Result};

/// Defines the shell function `stamp`, which prints when the package lists were last updated.
pub(super) const STAMP_FUNCTION: &str = r"stamp() {
  stat -c %Y /var/lib/apt/periodic/update-success-stamp 2>/dev/null || stat -c %Y /var/lib/apt/lists 2>/dev/null || echo 0
}";

/// Runs `apt-get update` until it succeeds. The arguments are the number of attempts and the longest delay between two.
///
/// apt-get only warns of a mirror that it cannot reach, and older releases have no option that makes it an error.
/// Playbooks retry on the first words of the message, which are Ansible's.
const UPDATE_SCRIPT: &str = r#"tries=0 delay=1
while :; do
  { errors=$(LC_ALL=C apt-get -q update 2>&1 >&3); } 3>&1 && case $errors in
    *'Some index files failed to download'*) ;;
    *) [ -z "$errors" ] || printf '%s\n' "$errors" >&2; exit 0 ;;
  esac
  [ $((tries += 1)) -lt "$1" ] || break
  sleep $((delay < $2 ? delay : $2))
  delay=$((delay < $2 ? delay * 2 : delay))
done
case $errors in
  *' lock '*/lock*) printf 'Failed to lock apt for exclusive operation: %s\n' "$errors" ;;
  *) printf 'Failed to update apt cache after %s retries: %s\n' "$tries" "$errors" ;;
esac >&2
exit 100"#;

/// The program that updates the package lists, for a module with the options `update_cache_retries` and
/// `update_cache_retry_max_delay`. If it fails, its standard error is the task's message.
pub(crate) fn update_apt_lists(args: &Args) -> HostProgram {
    let limits = ["update_cache_retries", "update_cache_retry_max_delay"];
    shell_program(&[UPDATE_SCRIPT], limits.map(|option| args.int(option).unwrap_or_default().max(0).to_string()))
}

/// Updates the package lists, unless they are younger than `cache_valid_time`.
///
/// Whether they are depends on the time, so a plan allows the update and expects its side effects either way.
pub(super) async fn run(args: &Args, context: &Context) -> Result<Outcome> {
    let session = ChangeSession::<HostTarget>::open(args, context).await?;
    let mut result = map! { "changed" => false, "cache_updated" => false };
    let failure = update(args, &session, &mut result).await.err();
    Ok(Outcome {
        result,
        failure,
        side_effects: SideEffects::PackageIndex,
        has_unknown_effects: false,
        ..session.finish()
    })
}

async fn update(args: &Args, session: &ChangeSession<'_, HostTarget>, result: &mut Map) -> Result<()> {
    let context = session.context;
    let read_times = async || {
        let probe = Script::new(STAMP_FUNCTION).then(Script::new("part stamp; stamp; part now; date +%s"));
        let snapshot = SystemSnapshot::take(session.reader(), context, probe).await?;
        Ok::<_, Error>(["stamp", "now"].map(|part| snapshot.text(part).parse::<i64>().unwrap_or_default()))
    };
    let [stamp, now] = read_times().await?;
    result.insert("cache_update_time", stamp);
    let change = plan_update(args, context, now);
    match args.int("cache_valid_time").filter(|seconds| *seconds > 0) {
        Some(seconds) => {
            session.declare_unlisted(&change)?;
            if stamp.saturating_add(seconds) >= now {
                return Ok(());
            }
        }
        None => session.announce(&change)?,
    }
    session.report(&change, &session.apply(&change).await?);
    let [new_stamp, _] = read_times().await?;
    let is_updated = context.check_mode || new_stamp != stamp;
    result.overlay(&map! { "changed" => is_updated, "cache_updated" => is_updated, "cache_update_time" => new_stamp });
    Ok(())
}

fn plan_update(args: &Args, context: &Context, now: i64) -> Change<HostOperation> {
    let probe = shell_program(&[STAMP_FUNCTION, "stamp"], [""; 0]);
    SystemSnapshot::empty(context).resource("package lists".into(), probe).plan_change(SystemChange {
        commands: vec![update_apt_lists(args)],
        simulated: vec![("stamp".into(), now.to_string())],
        ..SystemChange::default()
    })
}
