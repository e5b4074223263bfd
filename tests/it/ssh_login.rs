//! Logging in to a server that asks questions. It has no shell, so a login that works ends in `cannot start a command`.

use std::sync::Arc;

use parking_lot::Mutex;
use russh::server::{Auth, Handler, Response};

use crate::ssh_server::{Rejection, serve};
use crate::support::{Project, Run};

const LOGGED_IN: &str = "cannot start a command";

/// Asks one question a round, and keeps the answers.
#[derive(Clone)]
struct InteractiveAuth {
    questions: &'static [(&'static str, bool)],
    answers: Arc<Mutex<Vec<String>>>,
}

impl Handler for InteractiveAuth {
    type Error = russh::Error;

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        _: &str,
        _: &str,
        response: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        let mut answers = self.answers.lock();
        answers.extend(response.into_iter().flatten().map(|answer| String::from_utf8_lossy(&answer).into_owned()));
        Ok(match self.questions.get(answers.len()) {
            Some((question, echo)) => Auth::Partial {
                name: "".into(),
                instructions: "".into(),
                prompts: vec![((*question).into(), *echo)].into(),
            },
            None if answers.last().is_some_and(|last| last == "right-password") => Auth::Accept,
            None => Auth::reject(),
        })
    }
}

/// Lets everyone in, with no proof.
#[derive(Clone)]
struct NoAuth;

impl Handler for NoAuth {
    type Error = russh::Error;

    async fn auth_none(&mut self, _: &str) -> Result<Auth, Self::Error> {
        Ok(Auth::Accept)
    }
}

/// Runs a command on the hosts that the pattern stands for, all on one server that rejects its first clients.
fn run_on_server<H>(handler: H, rejections: Vec<Rejection>, hosts: &str, variables: &str) -> Run
where
    H: Handler<Error = russh::Error> + Clone + Send + 'static,
{
    let (_server, port) = serve(handler, rejections);
    let inventory = format!(
        "{hosts} ansible_host=127.0.0.1 ansible_port={port} ansible_user=ops ansible_host_key_checking=no {variables}"
    );
    let module = if variables.contains("network_cli") { "-m cli_command -a command=show" } else { "-a true" };
    Project::new(&[("hosts.ini", &inventory)]).run(&format!("run all -i hosts.ini -f 50 {module}"))
}

fn log_in(questions: &'static [(&'static str, bool)], rejected: usize, variables: &str) -> (Run, Vec<String>) {
    let handler = InteractiveAuth { questions, answers: Arc::default() };
    let run = run_on_server(handler.clone(), vec![Rejection::HangsUp(""); rejected], "web", variables);
    let answers = handler.answers.lock().clone();
    (run, answers)
}

#[test]
fn questions_get_the_name_and_the_password() {
    let (run, answers) = log_in(&[("Username: ", true), ("Passcode: ", false)], 0, "ansible_password=right-password");
    run.says(LOGGED_IN);
    assert_eq!(answers, ["ops", "right-password"]);
}

#[test]
fn the_password_goes_to_one_question_and_the_next_is_named() {
    let questions = &[("Password: ", false), ("Verification code: ", false)];
    let (run, answers) = log_in(questions, 0, "ansible_password=right-password");
    run.exits(4).says("the server asks `Verification code:`").never_says("right-password");
    assert_eq!(answers, ["right-password"]);

    let (run, answers) = log_in(questions, 0, "ansible_password=right-password ansible_sshpass_prompt=PIN");
    run.exits(4).says("the server asks `Password:`");
    assert!(answers.is_empty());
}

#[test]
fn retries_are_for_a_server_that_does_not_greet_and_not_for_a_refused_login() {
    let (run, answers) = log_in(&[("Password: ", false)], 1, "ansible_password=wrong ansible_ssh_retries=5");
    run.exits(4).says("the login as `ops` was refused, with the password");
    assert_eq!(answers, ["wrong"]);
}

#[test]
fn a_device_that_takes_no_password_as_such_gets_it_as_an_answer() {
    let device = "ansible_connection=network_cli ansible_network_os=ios ansible_password=right-password";
    let (run, answers) = log_in(&[("Password: ", false)], 0, device);
    run.says("cannot start a shell");
    assert_eq!(answers, ["right-password"]);
}

#[test]
fn those_that_a_crowded_server_turns_away_come_again_and_a_silent_connection_holds_up_none() {
    let rejections = [vec![Rejection::StaysSilent], vec![Rejection::HangsUp(""); 5]].concat();
    let run = run_on_server(NoAuth, rejections, "web[1:8]", "ansible_timeout=3");
    let count = |text| run.output.lines().filter(|line| line.contains("\"msg\"") && line.contains(text)).count();
    assert_eq!([count(LOGGED_IN), count("no SSH greeting")], [7, 1], "{}", run.output);
}

#[test]
fn a_lone_client_comes_again_only_if_the_server_says_that_it_is_busy() {
    let busy = ["Exceeded MaxStartups\r\n", "Not allowed at this time\r\n"].map(Rejection::HangsUp);
    run_on_server(NoAuth, busy.into(), "web", "").says(LOGGED_IN);
    run_on_server(NoAuth, vec![Rejection::HangsUp("")], "web", "").exits(4).never_says(LOGGED_IN);
    run_on_server(NoAuth, vec![busy[1]; 50], "web", "ansible_timeout=0.5").exits(4).says("`PerSourcePenalties`");
}
