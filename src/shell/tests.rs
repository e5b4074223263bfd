use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::controller::Controller;

fn shell_in(folder: &Path, escalation: Option<Escalation>) -> Shell {
    let environment =
        [("PATH", "/usr/bin:/bin"), ("HOME", "/home/me")].map(|(name, value)| (name.into(), value.into()));
    let link = Arc::new(Link::new(None, Arc::new(Controller::new(environment.into(), "/".into()))));
    let login = Login { folder: folder.into(), escalation, timeout: Duration::from_secs(60) };
    Shell::new(link, login, [("STAGE".into(), "it's\n$x".into())].into()).unwrap()
}

async fn printed(shell: &Shell, script: Script) -> String {
    String::from_utf8(shell.run(&script).await.unwrap().success().unwrap()).unwrap()
}

#[tokio::test]
async fn bytes_and_words_arrive_as_they_are_in_one_shell() {
    let shell = shell_in(Path::new("/"), None);
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let first = printed(&shell, Script::new("echo $$")).await;
    let word = "-n 'a' \"$(b)\" \\ é\n\n";
    let echo = Script::new(r#"cat; printf %s "$1$named" >&2; exit 143"#).args([word]).with("named", word);
    for (script, deaf) in [(echo.clone(), Script::new(":")), (echo.supervised(), Script::new(":").supervised())] {
        let output = shell.feed(&script, Input::Bytes(&bytes)).await.unwrap();
        assert!(output == Output { code: 143, stdout: bytes.clone(), stderr: word.repeat(2).into() });
        assert_eq!(shell.feed(&deaf, Input::Bytes(&bytes)).await.unwrap(), Output::default());
    }
    assert_eq!(printed(&shell, Script::new("cat; echo $$")).await, first);
}

#[tokio::test]
async fn what_a_command_leaves_running_does_not_reach_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let shell = shell_in(folder.path(), None);
    let leaves = Script::new("mkfifo go done; { trap '' PIPE; cat go; echo late; : >done; } & echo first").supervised();
    assert_eq!(printed(&shell, leaves).await, "first\n");
    assert_eq!(printed(&shell, Script::new(": >go; cat done; echo second")).await, "second\n");
}

#[tokio::test]
async fn a_command_that_is_given_up_is_killed_with_its_children() {
    let folder = tempfile::tempdir().unwrap();
    let shell = shell_in(folder.path(), None);
    printed(&shell, Script::new("mkfifo held started")).await;
    let (holds, waits) = (Script::new("{ : >started; sleep 600; } >held & wait").supervised(), Script::new("cat held"));
    let given_up = async {
        tokio::select! {
            _ = shell.run(&holds) => panic!("it ended by itself"),
            _ = printed(&shell, Script::new("cat started")) => {}
        }
    };
    let (released, ()) = tokio::join!(tokio::time::timeout(Duration::from_secs(120), shell.run(&waits)), given_up);
    assert_eq!(released.unwrap().unwrap().code, 0);
}

#[tokio::test]
async fn paths_are_expanded_as_the_host_knows_them() {
    let shell = shell_in(Path::new("/"), None);
    for (text, expected) in [
        ("~/${STAGE}/$UNSET/$", "/home/me/it's\n$x/$UNSET/$"),
        ("~no-such-user/a", "~no-such-user/a"),
        ("~a;b", "~a;b"),
    ] {
        assert_eq!(shell.expand(text).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_password_is_sent_only_to_a_prompt() {
    const SU: &str = r#"printf 'Passwort: ' >&2; read -r it; [ "$it" = right ] && exec sh -c "$3"; echo denied >&2"#;
    const SUDO: &str = r#"while printf %s "$4" >&2; read -r it; do [ "$it" = right ] && shift 6 && exec "$@"; done"#;
    for (method, program, password, expected) in [
        (Method::Su, SU, Some("right"), "in"),
        (Method::Su, SU, Some("wrong"), "denied"),
        (Method::Sudo, SUDO, Some("right"), "in"),
        (Method::Sudo, SUDO, Some("wrong"), "incorrect sudo password"),
        (Method::Sudo, SUDO, None, "missing sudo password"),
        (Method::Sudo, r#"printf welcome; printf noise >&2; shift 6; exec "$@""#, Some("unasked"), "in"),
    ] {
        let program = Some(["sh", "-c", program, "sh"].map(String::from).into());
        let escalation =
            Escalation { method, user: "app".into(), password: password.map(Into::into), program, flags: None };
        let output = shell_in(Path::new("/"), Some(escalation)).run(&Script::new("cat; printf in")).await;
        let said = output.map_or_else(|error| error.to_string(), |output| String::from_utf8(output.stdout).unwrap());
        assert_eq!(said.trim_start_matches("cannot become `app`: ").trim_start_matches("Passwort: "), expected);
    }
}
