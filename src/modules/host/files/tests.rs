//! Tests that apply planned changes to files in a temporary directory, and then undo them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::mode::FileMode;
use super::options::DesiredAttributes;
use super::planner::{DesiredTimes, FilePlanner};
use crate::contract::Change;
use crate::controller::Controller;
use crate::modules::host::target::HostOperation;
use crate::shell::files::{
    Archive, ArchiveSource, CreatedFiles, FileAction, FileAttributes, FileContent, FileEdit, FileStep, FileUndo,
    HostFiles, StatRequest, WriteOptions,
};
use crate::shell::{HostConnection, Script, Shell, ShellOptions};
use crate::value::{Map, Result};

async fn shell_in(directory: &Path, setup: &'static str) -> Result<Shell> {
    let connection = Arc::new(HostConnection::new(None, Arc::new(Controller::default())));
    let options = ShellOptions { directory: directory.into(), escalation: None, timeout: Duration::from_secs(60) };
    let shell = Shell::new(connection, options, Default::default())?;
    shell.run(&Script::new(setup)).await?.into_stdout()?;
    Ok(shell)
}

fn snapshot(directory: &Path) -> Vec<String> {
    let describe = |entry: walkdir::DirEntry| {
        let path = entry.path();
        let mode = entry.path().symlink_metadata().map(|metadata| metadata.mode()).ok();
        format!("{path:?} {mode:?} {:?} {:?}", path.read_link().ok(), std::fs::read(path).ok())
    };
    walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten().map(describe).collect()
}

/// Makes the change as a run does, and returns its undo as a later run reads it.
async fn apply(change: &Change<HostOperation>, files: &HostFiles<'_>) -> Result<FileUndo> {
    let (HostOperation::File(edit), Some(HostOperation::Restore(mut undo))) = (&change.operation, change.undo.clone())
    else {
        panic!("{change:?} is not a change to files with an undo")
    };
    assert!(files.keep(&mut undo, &CreatedFiles::default()).await?.is_none(), "small contents stay in the undo");
    edit.apply(files.shell).await?;
    Ok(serde_json::from_value(serde_json::json!(undo)).expect("an undo can be stored and read again"))
}

async fn undo_and_verify(undo: &FileUndo, files: &HostFiles<'_>) -> Result<()> {
    assert!(!files.differences(undo).await?.is_empty());
    undo.allowed_by(&files.undo_status(undo, true).await?).apply(files).await?;
    assert!(files.differences(undo).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn stored_changes_can_be_undone() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let setup = r#"set -e; mkdir -p tree/sub empty; printf '\377\0' >file; echo a >"tree/sub/$(printf '\351')"
        ln -s sub tree/link; ln -s tree link; : >plain; chmod 4751 file; chmod 2750 tree/sub"#;
    let shell = shell_in(directory.path(), setup).await?;
    let requests = ["file", "link", "empty", "new/deep/file", "plain", "tree"]
        .map(|path| StatRequest::new(path).with_content(99).with_listing());
    let files = HostFiles { host: "here", shell: &shell, simulated: None, prefetch: None };
    let stats = files.stat(&requests, None, None).await?;
    let [file, link, empty, new, plain, tree] = std::array::from_fn(|index| stats.entries[index].unresolved());

    let mut planner = FilePlanner::new(&stats);
    let desired = DesiredAttributes { mode: Some(FileMode::Exact(0o700)), ..DesiredAttributes::default() };
    planner.ensure_parents(new, &desired)?;
    for path_state in [file, link, new] {
        planner.ensure_file(path_state, &b"new".to_vec().into(), &desired, &WriteOptions::default())?;
    }
    planner.ensure_symlink(empty, Path::new("file"), &DesiredAttributes::default(), &DesiredTimes::default())?;
    planner.ensure_attributes([plain], &desired, &DesiredTimes::default())?;
    planner.ensure_absent(tree, &stats.entries[5].descendants);

    let mut states = Vec::new();
    for change in planner.finish(Map::new()).changes {
        states.push((snapshot(directory.path()), apply(&change, &files).await?));
    }
    assert_eq!(states.len(), 7);
    for (before, undo) in states.into_iter().rev() {
        assert_ne!(snapshot(directory.path()), before);
        undo_and_verify(&undo, &files).await?;
        assert_eq!(snapshot(directory.path()), before, "{undo:?}");
    }
    Ok(())
}

#[tokio::test]
async fn an_unpacked_archive_can_be_undone() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let setup = r"set -e; mkdir -p in/new/sub in/was-file out; echo a | tee in/changed in/same in/new/sub/file >out/same
        echo b | tee out/changed >out/was-file; ln -s same in/link; chmod 700 in/same; chmod 555 in/new/sub
        tar -cf all.tar -C in .; chmod 755 in/new/sub";
    let shell = shell_in(directory.path(), setup).await?;
    let files = HostFiles { host: "here", shell: &shell, simulated: None, prefetch: None };
    let stats = files.stat(&[StatRequest::new("out")], None, None).await?;
    let dest = stats.entries[0].resolved();
    let origin = ArchiveSource::Data(files.content_source(&directory.path().join("all.tar")));
    let archive = Archive { origin, options: Vec::new(), include: Vec::new(), exclude: Vec::new() };
    let comparison =
        files.compare_archive(&archive, &dest.real_path, false, &stats).await?.expect("the archive is there");
    let mut planner = FilePlanner::new(&stats);
    let desired = DesiredAttributes { mode: Some(FileMode::Exact(0o750)), ..DesiredAttributes::default() };
    let members: Vec<_> = comparison.members.iter().map(|member| (member, desired.clone())).collect();
    planner.ensure_unpacked(dest, &archive, &comparison.sha1, &members)?;
    let change = planner.finish(Map::new()).changes.remove(0);
    let before = snapshot(directory.path());
    let undo = apply(&change, &files).await?;
    shell.run(&Script::new("diff -r in out >&2")).await?.into_stdout()?;
    undo_and_verify(&undo, &files).await?;
    assert_eq!(snapshot(directory.path()), before);
    Ok(())
}

#[tokio::test]
async fn content_that_is_cut_short_changes_nothing() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let shell = shell_in(directory.path(), "echo old >file").await?;
    let before = snapshot(directory.path());
    let content = FileContent { data: FileContent::from(b"ne".to_vec()).data, ..b"new".to_vec().into() };
    let write = FileAction::Write {
        content,
        attributes: FileAttributes::default(),
        previous_ownership: None,
        write_options: WriteOptions::default(),
    };
    let edit = FileEdit::from(vec![FileStep::new(&directory.path().join("file"), write)]);
    assert!(edit.apply(&shell).await.is_err_and(|error| error.message.contains("cut short")));
    assert_eq!(snapshot(directory.path()), before);
    Ok(())
}
