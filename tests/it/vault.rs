//! `runbook vault`. That it shares files with `ansible-vault` is among the conformance cases.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Project, Run};

fn project() -> Project {
    let project = Project::new(&[("one", "first\n"), ("two", "second\n"), ("a.yml", "a: 1\n"), ("tmp/.keep", "")]);
    let temporary = project.path().join("tmp");
    project.env("TMPDIR", &temporary.to_string_lossy()).env("EDITOR", "sh editor")
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path().join(name)).expect("the file is there")
}

fn mode(project: &Project, name: &str) -> u32 {
    project.path().join(name).metadata().expect("the file is there").permissions().mode() & 0o777
}

fn with_input(project: &Project, arguments: &str, input: &str) -> Run {
    project.write("input", input);
    let input = fs::File::open(project.path().join("input")).expect("the file is there");
    let done = project.command(arguments).stdin(input).output().expect("the program starts");
    let output = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    Run { code: done.status.code().unwrap_or(-1), output }
}

#[test]
fn a_file_keeps_its_bytes_and_its_links_and_is_private_once_decrypted() {
    let (project, bytes) = (project(), b"\xef\xbb\xbfa\r\n\xff");
    project.write("data", bytes);
    fs::set_permissions(project.path().join("data"), Permissions::from_mode(0o640)).unwrap();
    symlink("data", project.path().join("link")).unwrap();
    project.run("vault encrypt link --vault-id dev@one").exits(0);
    assert!(read(&project, "data").starts_with("$ANSIBLE_VAULT;1.2;AES256;dev\n"));
    project.run("vault rekey link --vault-id one --new-vault-id prod@two").exits(0);
    assert_eq!(mode(&project, "data"), 0o640);
    project.run("vault view link --vault-id one").exits(1);
    project.run("vault decrypt link --vault-id two --output copy").exits(0);
    project.run("vault decrypt link --vault-id two").exits(0);
    assert_eq!(fs::read(project.path().join("data")).unwrap(), bytes);
    assert_eq!((mode(&project, "data"), mode(&project, "copy")), (0o600, 0o600));
    assert!(project.path().join("link").is_symlink());
}

#[test]
fn one_wrong_file_changes_none() {
    let project = project();
    project.run("vault encrypt a.yml --vault-id two --output b.yml").exits(0);
    project.run("vault encrypt a.yml b.yml --vault-id one").exits(1).says("`b.yml` is encrypted already");
    project.run("vault decrypt b.yml a.yml --vault-id two").exits(1).says("`a.yml` is not encrypted");
    project.run("vault encrypt a.yml --vault-id one").exits(0);
    let before = read(&project, "a.yml");
    project.run("vault rekey a.yml b.yml --vault-id one --new-vault-id two").exits(1).says("`b.yml`: cannot decrypt");
    project.run("vault decrypt a.yml b.yml --vault-id one --output c").exits(1).says("`--output`");
    assert_eq!(read(&project, "a.yml"), before);
}

#[test]
fn among_several_passwords_one_must_be_chosen() {
    let project = project();
    let encrypt =
        |flags| project.run(&format!("vault encrypt_string x -n v --vault-id a@one --vault-id b@two {flags}"));
    encrypt("").exits(1).says("--encrypt-vault-id");
    encrypt("--encrypt-vault-id c").exits(1).says("`a`, `b`");
    encrypt("--encrypt-vault-id b").exits(0).says("v: !vault |\n          $ANSIBLE_VAULT;1.2;AES256;b\n");
    project.run("vault encrypt a.yml --vault-id 'a;b@one'").exits(1).says("cannot be a vault id");
}

#[test]
fn a_new_password_is_typed_twice() {
    let project = project();
    with_input(&project, "vault encrypt a.yml", "first\nfrist\n").exits(1).says("do not match");
    with_input(&project, "vault encrypt a.yml", "\n\n").exits(1).says("is empty");
    with_input(&project, "vault encrypt a.yml", "first\nfirst\n").exits(0);
    with_input(&project, "vault rekey a.yml", "first\nsecond\nsecond\n").exits(0);
    assert_eq!(with_input(&project, "vault decrypt --vault-id two", &read(&project, "a.yml")).output, "a: 1\n");
    with_input(&project, "vault encrypt_string -p --vault-id one", "name\nvalue\n").exits(0).says("name: !vault |");
}

#[test]
fn the_editor_works_on_a_private_copy_that_is_always_removed() {
    let project = project();
    project.write("editor", "ls -ld \"${1%/*}\" \"$1\"; echo 'b: 2' >>\"$1\"; cp \"$1\" \"$1~\"");
    project.run("vault create new.yml --vault-id dev@two").exits(1).says("--skip-tty-check");
    project.run("vault create a.yml --vault-id dev@two --skip-tty-check").exits(1).says("exists already");
    project.run("vault create new.yml --vault-id dev@two --skip-tty-check").exits(0);
    let edit = || project.run("vault edit new.yml --vault-id one --vault-id two");
    edit().exits(0).says("drwx------").says("-rw-------");
    project.run("vault view new.yml --vault-id two").says("b: 2\nb: 2\n");
    let before = read(&project, "new.yml");
    assert!(before.starts_with("$ANSIBLE_VAULT;1.2;AES256;dev\n"));
    for (editor, code) in [("true", 0), ("echo x >\"$1\"; exit 3", 1), ("kill $PPID; exec sleep 60", 1)] {
        project.write("editor", editor);
        edit().exits(code);
        assert_eq!(read(&project, "new.yml"), before, "after `{editor}`");
    }
    assert_eq!(fs::read_dir(project.path().join("tmp")).unwrap().count(), 1);
}

#[test]
fn an_edit_that_cannot_be_saved_is_kept_encrypted() {
    let project = project();
    project.run("vault encrypt a.yml --vault-id one").exits(0);
    project.write("editor", "echo mine >\"$1\"; echo theirs >a.yml");
    let run = project.run("vault edit a.yml --vault-id one");
    let kept = run.exits(1).output.split('`').find(|part| part.contains("runbook-unsaved-")).unwrap();
    assert_eq!(project.run(&format!("vault view '{kept}' --vault-id one")).output, "mine\n");
    assert_eq!(read(&project, "a.yml"), "theirs\n");
}
