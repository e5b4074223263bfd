//! Tests of the `git` module against a real repository in a temporary directory.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::controller::Controller;
use crate::shell::{HostConnection, Script, Shell, ShellOptions};

const SETUP: &str = r#"set -e; git init -q -b main origin; cd origin
commit() { echo "$1" >file; git add file; git -c user.name=a -c user.email=a@example.com commit -qm "$1"; }
commit one; git tag v1; git clone -q . ../clone; commit two; git checkout -qb next; commit three"#;

#[tokio::test]
async fn a_checkout_can_be_undone_unless_edits_would_be_lost() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let environment = [("PATH".into(), std::env::var("PATH").unwrap_or_default())].into();
    let connection = Arc::new(HostConnection::new(None, Arc::new(Controller::new(environment, "/".into()))));
    let options =
        ShellOptions { directory: directory.path().into(), escalation: None, timeout: Duration::from_secs(60) };
    let shell = Shell::new(connection, options, Default::default())?;
    let sh = async |code| shell.run(&Script::new(code)).await?.into_stdout();
    let run = async |operation: Option<&HostOperation>| match operation {
        Some(HostOperation::Git(commands)) => commands.run(&shell).await,
        other => panic!("{other:?} is not a git operation"),
    };
    let git: GitRunner =
        serde_json::from_str(r#"{"folder": "clone", "program": "git", "umask": "", "ssh": ""}"#).expect("valid");
    let plan = async |version: &str| {
        let given = map! { "repo" => "origin", "dest" => "clone", "version" => version, "force" => true };
        let args = Args::new(Git::SPEC, &given)?;
        let state = CloneState::parse(&shell.run(&CloneState::script(&args, &git)).await?.into_stdout()?);
        let subject = Subject { target: "here".into(), name: "clone".into() };
        Git::plan(&args, &Observed { subject, git: git.clone(), state, destination: None })
            .map(|mut plan| plan.changes.remove(0))
    };
    sh(SETUP).await?;
    let show_state = "cd clone; git symbolic-ref -q HEAD; git rev-parse HEAD; cat file";
    let before = sh(show_state).await?;
    for version in ["main", "next", "v1"] {
        let change = plan(version).await?;
        run(Some(&change.operation)).await?;
        assert_ne!(sh(show_state).await?, before, "{version}");
        run(change.undo.as_ref()).await?;
        assert_eq!(sh(show_state).await?, before, "{version}");
    }
    let change = plan("main").await?;
    run(Some(&change.operation)).await?;
    sh("echo edited >clone/file").await?;
    assert!(run(change.undo.as_ref()).await.is_err());
    assert_eq!(sh("cat clone/file").await?, b"edited\n");
    assert_eq!(plan("next").await?.undo, None);
    Ok(())
}
