use std::os::unix::fs::PermissionsExt;

use parking_lot::Mutex;

use super::*;

fn sh(script: &str, directory: &Path) -> Program {
    Program::new("sh", &[("PATH".into(), "/usr/bin:/bin".into())].into(), directory).args(["-c", script])
}

#[test]
fn a_program_gets_its_input_and_no_other_environment() {
    let script = r#"cat; echo "[$CARGO$GIVEN]"; echo one >&2; printf two >&2; exit 3"#;
    let lines = Mutex::new(Vec::new());
    let program = sh(script, "/".as_ref()).envs([("GIVEN", "x")]).input("in");
    let output = program.output_forwarding_stderr(&|line| lines.lock().push(line.to_owned())).unwrap();
    assert_eq!((output.status.code(), &*output.stdout_text(), &*output.stderr), (Some(3), "in[x]\n", "one\ntwo"));
    assert_eq!(lines.into_inner(), ["one", "two"]);
}

#[test]
fn a_program_that_hangs_or_floods_is_ended() {
    let hung = sh("exec sleep 600", "/".as_ref()).time_limit(Some(Duration::from_millis(20))).output_blocking();
    assert_eq!(hung.unwrap_err().kind(), io::ErrorKind::TimedOut);
    let flooded = sh("exec yes", "/".as_ref()).stdout_limit(1 << 20).output_blocking();
    assert_eq!(flooded.unwrap_err().to_string(), "it printed more than the limit of 1 MiB");
}

#[test]
fn a_prompt_is_forwarded_before_its_line_ends() {
    let directory = tempfile::tempdir().unwrap();
    let script = "printf 'OTP: ' >&2; until [ -s answer ]; do sleep 0.01; done; cat answer";
    let answer = |prompt: &str| std::fs::write(directory.path().join("answer"), prompt).unwrap();
    assert_eq!(sh(script, directory.path()).output_forwarding_stderr(&answer).unwrap().stdout, b"OTP: ");
}

#[test]
fn a_daemon_is_not_waited_for_and_can_still_write_to_standard_error() {
    let directory = tempfile::tempdir().unwrap();
    let script = "mkfifo go done; { read word <go; (echo late >&2); echo $? >done; } >/dev/null & echo started >&2";
    assert_eq!(sh(script, directory.path()).output_blocking().unwrap().stderr, "started\n");
    std::fs::write(directory.path().join("go"), "\n").unwrap();
    assert_eq!(std::fs::read_to_string(directory.path().join("done")).unwrap(), "0\n");
}

#[tokio::test]
async fn a_cancelled_program_gets_to_clean_up() {
    let directory = tempfile::tempdir().unwrap();
    let script = "trap 'echo cancelled; : >cleaned; exit' TERM; : >ready; while :; do sleep 0.01; done";
    let ready = async {
        while !directory.path().join("ready").exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! { ended = sh(script, directory.path()).output() => panic!("{ended:?}"), () = ready => {} }
    assert!(directory.path().join("cleaned").exists());
}

#[test]
fn a_file_that_is_not_executable_does_not_hide_a_program() {
    let root = tempfile::tempdir().unwrap();
    let files = [("first", 0o644), ("second", 0o755)].map(|(name, mode)| {
        let file = root.path().join(name).join("helm");
        std::fs::create_dir(root.path().join(name)).unwrap();
        File::create(&file).unwrap().set_permissions(std::fs::Permissions::from_mode(mode)).unwrap();
        file
    });
    let environment = [("PATH".into(), format!("{0}/first:{0}/second", root.path().display()))].into();
    assert_eq!(find_program("helm", &environment, "/".as_ref()).as_ref(), Some(&files[1]));
    assert_eq!(find_program("second/helm", &environment, root.path()).as_ref(), Some(&files[1]));
    assert_eq!(find_program("kubectl", &environment, root.path()), None);
}
