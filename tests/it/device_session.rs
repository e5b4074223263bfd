//! What reaches a device's terminal, in which mode and over which login.

use std::sync::Arc;

use parking_lot::Mutex;
use russh::server::{Auth, ChannelOpenHandle, Handler, Msg, Session};
use russh::{Channel, ChannelId};

use crate::ssh_server::{serve, serve_as};
use crate::support::{Project, Run};

/// An IOS switch that takes any line. Each login starts outside configuration mode.
#[derive(Clone, Default)]
struct Switch {
    /// What it says in place of entering configuration mode.
    refusal: Option<&'static str>,
    is_configuring: bool,
    /// Whether it shows `ip routing` once that has been typed, whatever is typed after it.
    keeps_routing: bool,
    /// The lines of all logins, each after the prompt at which it was typed.
    typed: Arc<Mutex<Vec<String>>>,
}

impl Switch {
    fn prompt(&self) -> &'static str {
        if self.is_configuring { "sw1(config)#" } else { "sw1#" }
    }

    fn has_typed(&self, line: &str) -> bool {
        self.typed.lock().contains(&format!("sw1(config)#{line}"))
    }

    fn answer(&mut self, line: &str) -> &'static str {
        self.typed.lock().push(format!("{}{line}", self.prompt()));
        match (line, self.refusal) {
            ("show running-config", _) if self.keeps_routing && self.has_typed("ip routing") => {
                return "hostname sw1\r\nip routing\r\nend\r\n";
            }
            ("show running-config", _) => return "hostname sw1\r\nend\r\n",
            ("configure terminal", Some(refusal)) => return refusal,
            ("configure terminal", None) => self.is_configuring = true,
            ("end", _) => self.is_configuring = false,
            _ => {}
        }
        ""
    }

    /// Runs the tasks under a limit on open files that leaves none for idle connections.
    fn run(self, tasks: &str) -> (Run, Vec<String>) {
        let (_server, port) = serve(self.clone(), Vec::new());
        let project = project(port, tasks);
        let mut limited = project.isolated("/bin/sh");
        limited.args(["-c", r#"ulimit -n 32 && exec "$0" apply play.yml -i hosts.ini"#, env!("CARGO_BIN_EXE_runbook")]);
        (limited.output().expect("the shell starts").into(), self.typed.lock().clone())
    }
}

fn project(port: u16, tasks: &str) -> Project {
    let inventory = format!(
        "sw1 ansible_host=127.0.0.1 ansible_port={port} ansible_user=ops ansible_host_key_checking=no \
         ansible_connection=network_cli ansible_network_os=ios"
    );
    let play = format!("- {{hosts: sw1, gather_facts: false, tasks: {tasks}}}");
    Project::new(&[("play.yml", &play), ("hosts.ini", &inventory)])
}

impl Handler for Switch {
    type Error = russh::Error;

    async fn auth_none(&mut self, _: &str) -> Result<Auth, Self::Error> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        Ok(())
    }

    async fn shell_request(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Self::Error> {
        session.data(channel, self.prompt())
    }

    async fn data(&mut self, channel: ChannelId, keys: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        for line in String::from_utf8_lossy(keys).split_terminator('\r') {
            let answer = self.answer(line);
            session.data(channel, format!("{line}\r\n{answer}{}", self.prompt()))?;
        }
        Ok(())
    }
}

#[test]
fn no_line_is_typed_after_configuration_mode_was_refused_in_unknown_words() {
    let switch = Switch { refusal: Some("Another operator has the floor\r\n"), ..Switch::default() };
    let (run, typed) = switch.run("[ios_config: {lines: [ip routing]}]");
    run.exits(2).says("did not enter configuration mode: Another operator has the floor");
    assert!(!typed.iter().any(|line| line.ends_with("ip routing")), "{typed:?}");
}

#[test]
fn when_files_are_short_a_login_outlasts_its_task_only_if_commands_may_have_changed_it() {
    let logins = |task: &str| {
        let (run, typed) = Switch::default().run(&format!("[{task}, {task}]"));
        run.exits(0);
        typed.iter().filter(|line| *line == "sw1#terminal length 0").count()
    };
    assert_eq!(logins("ios_config: {lines: [hostname sw1]}"), 2);
    assert_eq!(logins("cli_command: {command: terminal exec prompt timestamp}"), 1);
}

#[test]
fn a_rollback_checks_the_host_key_and_reads_the_configuration_again() {
    let switch = Switch { keeps_routing: true, ..Switch::default() };
    let (server, port) = serve(switch.clone(), Vec::new());
    let project = project(port, "[ios_config: {lines: [ip routing]}]");
    project.run("apply play.yml -i hosts.ini").exits(0);
    drop(server);
    let _replacement = serve_as(port, 8, switch.clone(), Vec::new());
    project.run("rollback").exits(2).says("the run changed it on another device");
    assert!(!switch.has_typed("no ip routing"));
    project.run("rollback --force").exits(2).says("accepts `no ip routing`, but its configuration does not follow");
    assert!(switch.has_typed("no ip routing"));
}
