//! `tempfile`.

use std::path::PathBuf;

use rand::distr::{Alphanumeric, SampleString};

use super::draft::{Draft, Times};
use super::mode::Mode;
use super::options::{Wanted, given};
use super::{FileModule, survey};
use crate::contract::{Args, Context, Effect, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{StatRequest, StatResults, WriteOptions};
use crate::value::{Error, Map, Result};

pub(super) struct TempFile;

impl FileModule for TempFile {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.tempfile"],
        summary: "Makes a private file or folder with a new name.",
        params: &[&[
            Param::new("state", ParamKind::Choice(&["file", "directory"]), "Which of the two to make.").default("file"),
            Param::new("path", ParamKind::Text, "The folder to make it in. By default the host's temporary one."),
            Param::new("prefix", ParamKind::Text, "The start of its name.").default("ansible."),
            Param::new("suffix", ParamKind::Text, "The end of its name.").default(""),
        ]],
        returns: &[("path", "The path of what was made.")],
        ..Spec::BASE
    };
    type Seen = StatResults;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<StatResults> {
        let unique = Alphanumeric.sample_string(&mut rand::rng(), 12).to_lowercase();
        let name = PathBuf::from([args.required_text("prefix"), &unique, args.required_text("suffix")].concat());
        if name.components().count() > 1 {
            return Err(Error::new("`prefix` and `suffix` cannot hold a `/`").hint("give the folder as `path`"));
        }
        let folders = given(args, "path").map_or(vec!["$TMPDIR", "/tmp"], |path| vec![path]);
        let looks: Vec<_> = folders.into_iter().map(|folder| StatRequest::new(folder).join(&name)).collect();
        survey(args, context, host, &looks).await
    }

    fn plan(args: &Args, seen: &StatResults) -> Result<Plan<Operation>> {
        let mut spots = seen.entries.iter().map(|entry| entry.unresolved());
        let Some(spot) = spots.find(|spot| spot.node.is_none() && spot.missing_directories().next().is_none()) else {
            let folder = given(args, "path").unwrap_or("/tmp");
            return Err(Error::new(format!("the folder `{folder}` does not exist")).at(args.location("path")));
        };
        let (mut draft, private) =
            (Draft::new(seen), |bits| Wanted { mode: Some(Mode::Exact(bits)), ..Wanted::default() });
        if args.text("state") == Some("directory") {
            draft.folder(spot, &private(0o700), &Times::default())?;
        } else {
            draft.file(spot, &Vec::new().into(), &private(0o600), &WriteOptions::default())?;
        }
        let mut plan = draft.describing(spot, Map::from_iter([("path", spot.real_path.as_path())]));
        // Its name differs from run to run, so a plan holds only its pattern, and check mode skips it.
        let pattern =
            spot.real_path.with_file_name([args.required_text("prefix"), args.required_text("suffix")].join("*"));
        for change in &mut plan.changes {
            (change.effect, change.subject.name) = (Effect::Unknown, pattern.display().to_string());
        }
        if seen.is_check_mode {
            plan.result.remove("path");
        }
        Ok(plan)
    }
}
