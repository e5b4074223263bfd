//! Plans carried out in a temporary folder, and taken back.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::draft::{Draft, Times};
use super::mode::Mode;
use super::options::Wanted;
use crate::contract::Change;
use crate::controller::Controller;
use crate::modules::host::target::Operation;
use crate::shell::files::{
    Archive, ArchiveSource, FileAction, FileAttributes, FileContent, FileEdit, FileStep, HostFiles, StatRequest,
    WriteOptions,
};
use crate::shell::{HostConnection, Script, Shell, ShellOptions};
use crate::value::{Map, Result};

async fn shell_in(folder: &Path, setup: &'static str) -> Result<Shell> {
    let link = Arc::new(HostConnection::new(None, Arc::new(Controller::default())));
    let login = ShellOptions { directory: folder.into(), escalation: None, timeout: Duration::from_secs(60) };
    let shell = Shell::new(link, login, Default::default())?;
    shell.run(&Script::new(setup)).await?.into_stdout()?;
    Ok(shell)
}

fn snapshot(folder: &Path) -> Vec<String> {
    let describe = |entry: walkdir::DirEntry| {
        let (path, mode) = (entry.path(), entry.path().symlink_metadata().map(|it| it.mode()).ok());
        format!("{path:?} {mode:?} {:?} {:?}", path.read_link().ok(), std::fs::read(path).ok())
    };
    walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten().map(describe).collect()
}

async fn carry_out(operation: Option<&Operation>, shell: &Shell) -> Result<Map> {
    let Some(Operation::File(edit)) = operation else { panic!("{operation:?} is no change to a file") };
    edit.apply(shell).await
}

#[tokio::test]
async fn stored_changes_can_be_undone() -> Result<()> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let setup = r#"set -e; mkdir -p tree/sub empty; printf '\377\0' >file; echo a >"tree/sub/$(printf '\351')"
        ln -s sub tree/link; ln -s tree link; : >plain; chmod 4751 file; chmod 2750 tree/sub"#;
    let shell = shell_in(folder.path(), setup).await?;
    let looks = ["file", "link", "empty", "new/deep/file", "plain", "tree"]
        .map(|path| StatRequest::new(path).with_content(99).with_listing());
    let survey =
        HostFiles { host: "here", shell: &shell, simulated: None, prefetch: None }.stat(&looks, None, None).await?;
    let [file, link, empty, new, plain, tree] = std::array::from_fn(|at| survey.entries[at].unresolved());

    let (mut draft, wanted) = (Draft::new(&survey), Wanted { mode: Some(Mode::Exact(0o700)), ..Wanted::default() });
    draft.folders_above(new, &wanted)?;
    for spot in [file, link, new] {
        draft.file(spot, &b"new".to_vec().into(), &wanted, &WriteOptions::default())?;
    }
    draft.link(empty, Path::new("file"), &Wanted::default(), &Times::default())?;
    draft.attributes([plain], &wanted, &Times::default())?;
    draft.absent(tree, &survey.entries[5].descendants);
    let stored = serde_json::to_string(&draft.finish(Map::new()).changes).expect("changes can be stored");
    let changes: Vec<Change<Operation>> = serde_json::from_str(&stored).expect("and read again");

    let mut states = Vec::new();
    for change in &changes {
        states.push(snapshot(folder.path()));
        carry_out(Some(&change.operation), &shell).await?;
    }
    assert_eq!(states.len(), 7);
    for (change, before) in changes.iter().zip(states).rev() {
        assert_ne!(snapshot(folder.path()), before);
        carry_out(change.undo.as_ref(), &shell).await?;
        assert_eq!(snapshot(folder.path()), before, "{}", change.subject.name);
    }
    Ok(())
}

#[tokio::test]
async fn an_unpacked_archive_can_be_undone() -> Result<()> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let setup = r#"set -e; mkdir -p in/new/sub in/was-file out; echo a | tee in/changed in/same in/new/sub/file >out/same
        echo b | tee out/changed >out/was-file; ln -s same in/link; chmod 700 in/same; chmod 555 in/new/sub
        tar -cf all.tar -C in .; chmod 755 in/new/sub"#;
    let shell = shell_in(folder.path(), setup).await?;
    let files = HostFiles { host: "here", shell: &shell, simulated: None, prefetch: None };
    let survey = files.stat(&[StatRequest::new("out").with_content(99).with_listing()], None, None).await?;
    let (dest, origin) =
        (survey.entries[0].resolved(), ArchiveSource::Data(files.content_source(&folder.path().join("all.tar"))));
    let archive = Archive { origin, options: Vec::new(), include: Vec::new(), exclude: Vec::new() };
    let mut trial = files.compare_archive(&archive, &dest.real_path, false).await?.expect("the archive is there");
    for member in &mut trial.members {
        let read = survey.entries[0].descendants.iter().find(|spot| spot.real_path == member.destination.real_path);
        member.destination.node = read.and_then(|spot| spot.node.clone());
    }
    let (mut draft, wanted) = (Draft::new(&survey), Wanted { mode: Some(Mode::Exact(0o750)), ..Wanted::default() });
    let members: Vec<_> = trial.members.iter().map(|member| (member, wanted.clone())).collect();
    draft.archive(dest, &archive, &trial.sha1, &members)?;
    let (change, before) = (draft.finish(Map::new()).changes.remove(0), snapshot(folder.path()));
    carry_out(Some(&change.operation), &shell).await?;
    shell.run(&Script::new("diff -r in out >&2")).await?.into_stdout()?;
    carry_out(change.undo.as_ref(), &shell).await?;
    assert_eq!(snapshot(folder.path()), before);
    Ok(())
}

#[tokio::test]
async fn content_that_is_cut_short_changes_nothing() -> Result<()> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let shell = shell_in(folder.path(), "echo old >file").await?;
    let before = snapshot(folder.path());
    let content = FileContent { data: FileContent::from(b"ne".to_vec()).data, ..b"new".to_vec().into() };
    let write = FileAction::Write {
        content,
        attributes: FileAttributes::default(),
        previous_ownership: None,
        write_options: WriteOptions::default(),
    };
    let edit = FileEdit { steps: vec![FileStep::new(&folder.path().join("file"), write)], describe: None };
    assert!(edit.apply(&shell).await.is_err_and(|error| error.message.contains("cut short")));
    assert_eq!(snapshot(folder.path()), before);
    Ok(())
}
