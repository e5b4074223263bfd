//! Tests of a conversation against a scripted device.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::io::ReadBuf;

use super::*;
use crate::device::OnFailure;

/// A fake device. Each item of `parts` is the keys that it expects next and the output that it then prints, in chunks
/// of the given `sizes`.
struct ScriptedDevice {
    parts: VecDeque<(String, String)>,
    first_prompt: String,
    unread: VecDeque<u8>,
    sizes: std::iter::Cycle<std::vec::IntoIter<usize>>,
}

impl AsyncRead for ScriptedDevice {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Poll::Pending;
        }
        let size = self.sizes.next().unwrap().min(self.unread.len()).min(buffer.remaining());
        buffer.put_slice(&self.unread.drain(..size).collect::<Vec<_>>());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ScriptedDevice {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, keys: &[u8]) -> Poll<io::Result<usize>> {
        // A terminal setup command simply succeeds, unless the script has a part for it.
        let typed = String::from_utf8_lossy(keys);
        let is_unscripted = typed.starts_with("terminal ") && self.parts.front().is_none_or(|(next, _)| *next != typed);
        let (expected, part) = if is_unscripted {
            (typed.to_string(), format!("{}\n{}", typed.trim(), self.first_prompt))
        } else {
            self.parts.pop_front().unwrap_or_default()
        };
        if expected == "!\r" {
            self.first_prompt = part.lines().last().unwrap().into();
        }
        assert_eq!(typed, expected);
        self.unread.extend(part.replace('\n', "\r\n").bytes());
        Poll::Ready(Ok(keys.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

async fn start(greeting: &str, parts: &[(&str, &str)], sizes: Vec<usize>) -> Conversation {
    start_with_dialect(CliDialect::default(), greeting, parts, sizes).await
}

async fn start_with_dialect(
    dialect: CliDialect,
    greeting: &str,
    parts: &[(&str, &str)],
    sizes: Vec<usize>,
) -> Conversation {
    let device = ScriptedDevice {
        parts: parts.iter().map(|(keys, part)| (keys.to_string(), part.to_string())).collect(),
        first_prompt: String::new(),
        unread: greeting.replace('\n', "\r\n").bytes().collect(),
        sizes: sizes.into_iter().cycle(),
    };
    let ios = Platform::named("ios").unwrap();
    Conversation::start(Box::new(device), ios, dialect.into(), Duration::from_secs(5)).await.unwrap()
}

/// A scripted device has printed all of its output before anything waits, so no test depends on this duration.
const SHORT_WAIT: Duration = Duration::from_millis(20);
const GREETING: &str = "####\nescalation>\nrack-12#\n\nsw1>";
const LONG_HOSTNAME: &str = "distribution-switch-of-hall-7";
const SESSION: &[(&str, &str)] = &[
    ("!\r", "!\nsw1>"),
    ("enable\r", "enable\nTACACS passcode for ops: "),
    ("pw\r", "\nsw1#"),
    ("show run\r", "show run\nbanner motd ^C\nsw1#\nsw10#\n^C\n --More-- "),
    (" ", "\x08\x08\x08\x08\x08\x08\x08\x08\x08         \x08\x08\x08\x08\x08\x08\x08\x08\x08! é\nend\nsw1#"),
    (
        "show start\r",
        "show st\n*Mar  1 00:00:00.100: %LINK-3-UPDOWN: up\nsw1#show start\nvlan 1\n --More-- \n%LINK-3-UPDOWN: up\n",
    ),
    (" ", " name a: %LINK-3-UPDOWN: b\n\n%LINK-3-UPDOWN: down\nend\nsw1#%LINK-3-UPDOWN: up\n"),
    ("show banner\r", "show banner\nbanner motd ^C\nsw1#\n^C\nsw1#"),
    ("show clock\r", "show c\n\n%LINK-3-UPDOWN: up\nlock\n12:00\nsw1#"),
    ("clear counters\r", "clear counters\nClear all? [confirm]"),
    ("y\r", "y\nsw1#\nsw1#"),
    ("conf t\r", "conf t\nsw1(config)#\n*Mar  1 00:00:01.000: %LINK-3-UPDOWN: Interface Gi1, up\nsw1(config)#"),
    ("banner exec @\r", "banner exec @\nEnter TEXT message.  End with the character '@'.\n"),
    ("sw1(config)#\r% Invalid input\r@\r", "sw1(config)#\n% Invalid input\n@\nsw1(config)#"),
    (
        "hostname distribution-switch-of-hall-7\r",
        "$bution-switch-of-hall-7 \x08\rsw1(config)#$istribution-switch-of-hall-7\ndistribution-switch-(config)#",
    ),
    ("end\r", "end\ndistribution-switch-of-hall-7#\n*Mar  1 00:00:02.000: %SYS-5-CONFIG_I: Configured\n"),
    ("show log\r", "show log\n\x1b[1msw1#\x1b[0m\n%SYS-5-CONFIG_I: Configured\ndistribution-switch-of-hall-7#"),
];

async fn run_session(sizes: Vec<usize>) -> Result<Vec<Vec<String>>> {
    let mut conversation =
        start_with_dialect(CliDialect { quiet_period: SHORT_WAIT, ..CliDialect::default() }, GREETING, SESSION, sizes)
            .await;
    conversation.enable(None, Some("pw")).await?;
    let answers = vec![PromptAnswer { prompt: r"\[confirm\]".into(), reply: "y".into(), bare: false }];
    let text_prompt = conversation.platform.grammar.banner_text_prompt().unwrap();
    Ok(vec![
        conversation.read_configuration("show run").await?,
        conversation.read_configuration("show start").await?,
        conversation.send_command(&DeviceCommand::new("show banner")).await?,
        conversation.send_command(&DeviceCommand::new("show clock")).await?,
        conversation.send_command(&DeviceCommand { answers, ..DeviceCommand::new("clear counters") }).await?,
        conversation.send_command(&DeviceCommand::new("conf t")).await?,
        conversation.send_with_text("banner exec @", text_prompt, "sw1(config)#\n% Invalid input\n@").await?,
        conversation.send_command(&DeviceCommand::new(format!("hostname {LONG_HOSTNAME}"))).await?,
        conversation.send_command(&DeviceCommand::new("end")).await?,
        conversation.send_command(&DeviceCommand::new("show log")).await?,
    ])
}

#[tokio::test]
async fn key_data_is_typed_with_or_without_an_invitation_and_prompts() {
    let invitation = regex::Regex::new("Enter the certificate").unwrap();
    let prompted = "0A0B\n% Invalid hex value\nsw1(config-pubkey)#quit\nsw1(config)#";
    for (opening, echo) in [
        ("Enter the certificate in hexidecimal representation ....\n\nsw1(config-pubkey)#", prompted),
        ("Enter a public key as a hexidecimal number ....\n\nsw1(config-pubkey)#", prompted),
        ("sw1(config-pubkey)#", prompted),
        ("Enter the certificate\n", "0A0B\nquit\n% Invalid hex value\nsw1(config)#"),
    ] {
        for size in [1, 200] {
            let opening = format!("key-string\n{opening}");
            let parts = [("!\r", "!\nsw1(config)#"), ("key-string\r", &opening), ("0A0B\rquit\r", echo)];
            let mut conversation = start("sw1(config)#", &parts, vec![size]).await;
            let said = conversation.send_with_text("key-string", &invitation, "  0A0B\n  \tquit").await.unwrap();
            assert!(said.contains(&"% Invalid hex value".to_owned()), "{opening}: {said:?}");
            assert_eq!(conversation.prompt.mode.as_deref(), Some("(config)"));
        }
    }
}

#[tokio::test]
async fn text_that_the_device_does_not_ask_for_is_not_typed_and_fails() {
    let invitation = regex::Regex::new("Enter").unwrap();
    for text in ["reload\n@", "0A0B\nquit"] {
        let parts = [("!\r", "!\nsw1(config)#"), ("block\r", "block\nNo room\nsw1(config)#")];
        let mut conversation = start("sw1(config)#", &parts, vec![200]).await;
        let error = conversation.send_with_text("block", &invitation, text).await.unwrap_err();
        assert_eq!(error.message, "the device did not ask for the text: No room");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), cases: 128, max_shrink_iters: 4, failure_persistence: None, ..Config::default() })]

    #[test]
    fn reads_the_same_however_the_output_is_split(sizes in prop::collection::vec(prop_oneof![1..4usize, 1..200usize], 1..12)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let expected: [&[&str]; 10] = [
            &["banner motd ^C", "sw1#", "sw10#", "^C", "! é", "end"],
            &["vlan 1", " name a: %LINK-3-UPDOWN: b", "end"],
            &["banner motd ^C", "sw1#", "^C"],
            &["12:00"],
            &["Clear all? [confirm]y"],
            &[],
            &[],
            &[],
            &[],
            &["sw1#", "%SYS-5-CONFIG_I: Configured"],
        ];
        prop_assert_eq!(runtime.block_on(run_session(sizes)).unwrap(), expected);
    }
}

#[tokio::test]
async fn the_enable_password_is_sent_once() {
    let parts = [SESSION[0], ("enable\r", "enable\nPassword: "), ("wrong\r", "\nPassword: ")];
    let mut conversation = start(GREETING, &parts, vec![1]).await;
    let error = conversation.enable(None, Some("wrong")).await.unwrap_err();
    assert!(error.message.ends_with("refused the password, which it asked for with `Password:`"), "{error}");
    assert!(!conversation.is_usable());
}

#[tokio::test]
async fn a_timeout_quotes_the_last_output() {
    let mut conversation = start(GREETING, &[SESSION[0], ("reload\r", "reload\nProceed? [confirm]")], vec![9]).await;
    conversation.idle_timeout = Duration::from_millis(200);
    let error = conversation.send_command(&DeviceCommand::new("reload")).await.unwrap_err();
    assert_eq!(error.message, "the device was silent for 200ms, after `Proceed? [confirm]`");
    assert!(!conversation.is_usable());
}

#[tokio::test]
async fn an_odd_enable_prompt_is_answered_or_named() {
    let by_name = [SESSION[0], ("enable\r", "enable\nUsername: "), ("ops\r", "ops\nKennwort: "), ("pw\r", "\nsw1#")];
    let mut conversation = start(GREETING, &by_name, vec![1]).await;
    conversation.idle_timeout = SHORT_WAIT * 10;
    conversation.enable(Some("ops"), Some("pw")).await.unwrap();

    let unheard_of = [SESSION[0], ("enable\r", "enable\nPIN please = "), ("pw\r", "\nsw1#")];
    let mut conversation = start(GREETING, &unheard_of, vec![1]).await;
    conversation.idle_timeout = SHORT_WAIT * 10;
    assert!(conversation.enable(None, Some("pw")).await.unwrap_err().message.ends_with("after `PIN please =`"));

    let dialect = CliDialect { enable_questions: vec!["PIN.*=".parse().unwrap()], ..CliDialect::default() };
    start_with_dialect(dialect, GREETING, &unheard_of, vec![1]).await.enable(None, Some("pw")).await.unwrap();
}

#[tokio::test]
async fn a_refused_enable_can_be_ignored() {
    let again = "\nPassword: ";
    let parts =
        [SESSION[0], ("enable\r", "enable\nPassword: "), ("x\r", again), ("\r", again), ("\r", "\n% Bad\nsw1>")];
    let dialect = CliDialect { on_enable_failure: OnFailure::Ignore, ..CliDialect::default() };
    let mut conversation = start_with_dialect(dialect, GREETING, &parts, vec![3]).await;
    conversation.enable(None, Some("x")).await.unwrap();
    assert!(conversation.is_usable() && !conversation.prompt.is_enabled);
}

#[tokio::test]
async fn the_pager_is_turned_off_after_enable_if_the_login_may_not() {
    let parts = [
        SESSION[0],
        ("terminal length 0\r", "terminal length 0\n% Invalid input detected\nsw1>"),
        ("enable\r", "enable\nsw1#"),
        ("terminal length 0\r", "terminal length 0\nsw1#"),
        ("terminal width 512\r", "terminal width 512\nsw1#"),
    ];
    let mut conversation = start(GREETING, &parts, vec![5]).await;
    assert!(conversation.check_terminal_setup().unwrap_err().message.contains("rejected `terminal length 0`"));
    conversation.enable(None, None).await.unwrap();
    assert!(conversation.check_terminal_setup().is_ok() && conversation.prompt.is_enabled);
}

#[tokio::test]
async fn a_name_that_something_else_changed_is_learnt() {
    let parts = [SESSION[0], ("show a\r", "show a\none\ncore7>"), ("show b\r", "show b\nsw1>\ncore7>")];
    let mut conversation = start(GREETING, &parts, vec![2]).await;
    conversation.idle_timeout = SHORT_WAIT * 10;
    assert_eq!(conversation.send_command(&DeviceCommand::new("show a")).await.unwrap(), ["one"]);
    assert_eq!(conversation.send_command(&DeviceCommand::new("show b")).await.unwrap(), ["sw1>"]);
}

#[tokio::test]
async fn questions_before_the_first_prompt_are_answered() {
    for expects_all_initial in [false, true] {
        let answer =
            |prompt: &str, reply: &str, bare| PromptAnswer { prompt: prompt.into(), reply: reply.into(), bare };
        let initial_answers = vec![answer("any key", " ", true), answer(r"accept\?", "yes", false)];
        let dialect =
            CliDialect { initial_answers, expects_all_initial, quiet_period: SHORT_WAIT, ..CliDialect::default() };
        let parts = [(" ", "\nrack-12#\nAccept? "), ("yes\r", "yes\nsw1>"), SESSION[0]];
        assert_eq!(start_with_dialect(dialect, "noc>\nPress any key", &parts, vec![1]).await.prompt.name, "sw1");
    }
}

#[tokio::test]
async fn a_prompt_that_the_platform_does_not_know_can_be_described() {
    let dialect = CliDialect { prompts: vec![r"[\r\n]\[\d+\] hall 7 \$ $".parse().unwrap()], ..CliDialect::default() };
    let parts = [("!\r", "!\n[2] hall 7 $ "), ("show a\r", "show a\none\n[3] hall 7 $ ")];
    let mut conversation = start_with_dialect(dialect, "Welcome\n[1] hall 7 $ ", &parts, vec![1]).await;
    assert_eq!(conversation.send_command(&DeviceCommand::new("show a")).await.unwrap(), ["one"]);
}

#[tokio::test]
async fn output_that_keeps_coming_meets_only_the_overall_limit() {
    let mut conversation = start(GREETING, &[SESSION[0]], vec![9]).await;
    let (device, ours) = tokio::io::duplex(64);
    let (mut keys, mut screen) = tokio::io::split(device);
    tokio::spawn(async move {
        screen.write_all(b"show x\r\n").await?;
        while keys.read(&mut [0; 64]).await? > 0 {
            screen.write_all(b"a line\r\n--More--").await?;
        }
        io::Result::Ok(())
    });
    conversation.stream = Box::new(ours);
    conversation.idle_timeout = SHORT_WAIT;
    let error = conversation.send_command(&DeviceCommand::new("show x")).await.unwrap_err();
    assert!(error.message.starts_with("no prompt within 400ms"), "{error}");
}

#[tokio::test]
async fn a_long_reply_is_scanned_only_once() {
    let reply = format!("show x\n{}sw1>", " description a line\n".repeat(50_000));
    let mut conversation = start(GREETING, &[SESSION[0], ("show x\r", &reply)], vec![512]).await;
    conversation.type_line("show x").await.unwrap();
    let mut scanned_bytes = 0;
    let count = |text: &str| {
        scanned_bytes += text.len();
        false
    };
    conversation.read_until(count).await.unwrap();
    assert_eq!(conversation.reply.len(), 50_000);
    assert!(scanned_bytes < 2 * reply.len(), "{scanned_bytes}");
}
