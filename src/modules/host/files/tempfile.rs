//! The `tempfile` module.

use std::path::PathBuf;

use rand::distr::{Alphanumeric, SampleString};

use super::mode::FileMode;
use super::options::DesiredAttributes;
use super::planner::{DesiredTimes, FilePlanner};
use super::{FileModule, stat_paths};
use crate::contract::{Args, Context, Effect, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{StatRequest, StatResults, WriteOptions};
use crate::value::{Error, Map, Result};

pub(super) struct TempFile;

impl FileModule for TempFile {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.tempfile"],
        summary: "Makes a private file or directory with a new name.",
        params: &[&[
            Param::new("state", ParamKind::Choice(&["file", "directory"]), "Which of the two to make.").default("file"),
            Param::new("path", ParamKind::Text, "The directory to make it in. By default the host's temporary one."),
            Param::new("prefix", ParamKind::Text, "The start of its name.").default("ansible."),
            Param::new("suffix", ParamKind::Text, "The end of its name.").default(""),
        ]],
        returns: &[("path", "The path of what was made.")],
        ..Spec::BASE
    };
    type Observation = StatResults;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<StatResults> {
        let unique = Alphanumeric.sample_string(&mut rand::rng(), 12).to_lowercase();
        let name = PathBuf::from([args.required_text("prefix"), &unique, args.required_text("suffix")].concat());
        if name.components().count() > 1 {
            return Err(Error::new("`prefix` and `suffix` cannot hold a `/`").hint("give the directory as `path`"));
        }
        let directories = args.non_empty_text("path").map_or(vec!["$TMPDIR", "/tmp"], |path| vec![path]);
        let requests: Vec<_> =
            directories.into_iter().map(|directory| StatRequest::new(directory).join(&name)).collect();
        stat_paths(args, context, host, &requests).await
    }

    fn plan(args: &Args, stats: &StatResults) -> Result<Plan<HostOperation>> {
        let mut path_states = stats.entries.iter().map(|entry| entry.unresolved());
        let Some(path_state) = path_states
            .find(|path_state| path_state.node.is_none() && path_state.missing_directories().next().is_none())
        else {
            let directory = args.non_empty_text("path").unwrap_or("/tmp");
            return Err(Error::new(format!("the directory `{directory}` does not exist")).at(args.location("path")));
        };
        let mut planner = FilePlanner::new(stats);
        let private = |bits| DesiredAttributes { mode: Some(FileMode::Exact(bits)), ..DesiredAttributes::default() };
        if args.text("state") == Some("directory") {
            planner.ensure_directory(path_state, &private(0o700), &DesiredTimes::default())?;
        } else {
            planner.ensure_file(path_state, &Vec::new().into(), &private(0o600), &WriteOptions::default())?;
        }
        let mut plan =
            planner.finish_describing(path_state, Map::from_iter([("path", path_state.real_path.as_path())]));
        // The name differs from run to run, so a plan holds only a pattern for it, and check mode skips the task.
        let pattern =
            path_state.real_path.with_file_name([args.required_text("prefix"), args.required_text("suffix")].join("*"));
        for change in &mut plan.changes {
            change.effect = Effect::Unknown;
            change.subject.name = pattern.display().to_string();
        }
        if stats.is_check_mode {
            plan.result.remove("path");
        }
        Ok(plan)
    }
}
