//! Sorts the commands that a Python module types into reads, pushes, saves and the rest.
//!
//! The lines between `configure` and `end` or `commit` are held back, so that they become one change. This works on what
//! is typed, and not on the calls of Ansible's plugins, because a module can type the same lines through any of those.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::device::config::{Statement, StatementParser};
use crate::device::{DeviceCommand, Platform};
use crate::value::{Error, Result};

const MAX_ADDED_LINES: usize = 8;

static CONFIGURE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)^conf[a-z]*( +t[a-z]*)?$").expect("valid"));
static SESSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^conf[a-z]* +ses[a-z]* +(\S+)(?: +(commit|abort))?$").expect("valid"));
static SAVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(do +)?(wr(i|it|ite)?( +m[a-z]*)?|copy? +ru[a-z-]* +st[a-z-]*)$").expect("valid")
});
/// The commands besides `show` that change nothing on the device. Ansible's plugin for EOS reads a file with `bash`.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(((no )?terminal|dir|more|ping6?|traceroute6?|pwd)( [^;|>]*)?|bash timeout \d+ cat [\w/.-]+)$")
        .expect("valid")
});
/// The commands that a device accepts in configuration mode although they are no configuration. No timer or rollback
/// takes them back, and a module may need their replies.
static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(do|commit|copy|delete|write|clear|reload|checkpoint|snapshot|install (all|add|\w*activate|commit|remove))( |$)")
        .expect("valid")
});

/// What the device is to be asked for.
pub(super) enum Step {
    Read(DeviceCommand),
    /// Shows what these statements would change.
    Diff(Vec<Statement>),
    Push(Vec<Statement>),
    Save,
    /// Types commands whose effect is unknown.
    Run(Vec<DeviceCommand>),
}

pub(super) struct Transcript {
    platform: &'static Platform,
    draft: Option<Draft>,
    /// Whether nothing can be held back any more, because the device is in a mode or a session that the module relies
    /// on.
    pub is_direct: bool,
}

/// Configuration that the module has typed and the device has not seen.
#[derive(Default)]
struct Draft {
    /// The name of the EOS configuration session.
    session: Option<String>,
    /// Whether the module has left the session, which it may enter again.
    is_suspended: bool,
    /// All that was typed, with the commands that change the mode.
    typed: Vec<DeviceCommand>,
    /// Each is one line of configuration, or one whole banner or macro.
    lines: Vec<DeviceCommand>,
    /// Whether the last of `lines` is a banner or a macro that lacks its end.
    is_inside_text: bool,
}

impl Transcript {
    pub(super) fn new(platform: &'static Platform) -> Self {
        Self { platform, draft: None, is_direct: false }
    }

    /// Whether the module believes the device to be in configuration mode, although it is not.
    pub(super) fn is_holding_back(&self) -> bool {
        self.draft.as_ref().is_some_and(|draft| !draft.is_suspended)
    }

    /// The name of the session that this line starts or continues, unless that is held back already.
    pub(super) fn session_opened_by<'a>(&self, line: &'a str) -> Option<&'a str> {
        let found = SESSION.captures(line.trim()).filter(|_| self.platform.name == "eos" && self.draft.is_none())?;
        Some(found.get(1).filter(|_| found.get(2).is_none())?.as_str())
    }

    /// Takes the module's next command. The reply to the last step is the reply to the command.
    pub(super) fn add(&mut self, command: DeviceCommand) -> Result<Vec<Step>> {
        // Some modules, such as `nxos_snmp_server`, give several lines of configuration as one command.
        let is_plain = self.draft.as_ref().is_some_and(|draft| !draft.is_inside_text && !draft.is_suspended);
        if is_plain && command.line.contains('\n') && !command.line.lines().any(|line| self.lacks_end(line)) {
            let add = |line: &str| self.add(DeviceCommand { line: line.into(), ..command.clone() });
            return command.line.lines().map(add).flatten_ok().collect();
        }
        let Some(mut draft) = self.draft.take() else { return Ok(self.add_outside_configuration(command)) };
        draft.typed.push(command.clone());
        let line = command.line.trim();
        let of_session = SESSION.captures(line).filter(|found| Some(&found[1]) == draft.session.as_deref());
        let in_session = draft.session.is_some();
        match of_session.map_or(line, |found| found.get(2).map_or("configure session", |verb| verb.as_str())) {
            _ if draft.is_inside_text => self.continue_text(&mut draft, &command.line),
            "" => {}
            "end" if in_session => draft.is_suspended = true,
            "end" => return self.close(draft),
            "commit" if in_session => return self.close(draft),
            "abort" if in_session => return Ok(Vec::new()),
            "configure session" if in_session => draft.is_suspended = false,
            "show session-config diffs" if in_session && !draft.is_suspended => {
                draft.typed.pop();
                let statements = self.statements(&draft.lines);
                self.draft = Some(draft);
                return Ok(vec![Step::Diff(statements?)]);
            }
            _ if !in_session && CONFIGURE.is_match(line) => {}
            _ => return self.add_to_draft(draft, command),
        }
        self.draft = Some(draft);
        Ok(Vec::new())
    }

    fn add_outside_configuration(&mut self, command: DeviceCommand) -> Vec<Step> {
        let command = DeviceCommand { line: command.line.trim().into(), ..command };
        let line = command.line.as_str();
        let session = self.session_opened_by(line).map(str::to_owned);
        if self.only_reads(line) {
            vec![Step::Read(command)]
        } else if self.is_direct {
            vec![Step::Run(vec![command])]
        } else if session.is_some() || CONFIGURE.is_match(line) {
            self.draft = Some(Draft { session, typed: vec![command], ..Draft::default() });
            Vec::new()
        } else if matches!(line, "" | "end" | "abort") {
            Vec::new()
        } else if SAVE.is_match(line) {
            vec![Step::Save]
        } else {
            vec![Step::Run(vec![command])]
        }
    }

    fn add_to_draft(&mut self, mut draft: Draft, command: DeviceCommand) -> Result<Vec<Step>> {
        let line = command.line.trim();
        let reads = self.only_reads(line);
        if (reads || SAVE.is_match(line)) && draft.session.is_none() && self.ends_with_last_exit(&draft) {
            let mut steps = self.close(draft)?;
            steps.extend(self.add_outside_configuration(command));
            return Ok(steps);
        }
        // The reply to a read is the same without the draft only while that holds nothing that the read could show.
        if reads && (draft.lines.is_empty() || draft.is_suspended) && !line.contains("session") {
            draft.typed.pop();
            self.draft = Some(draft);
            let line = line.trim_start_matches("do ").into();
            return Ok(vec![Step::Read(DeviceCommand { line, ..command })]);
        }
        let opens_text = self.lacks_end(&command.line);
        // Ansible's plugins stop waiting for replies at a banner. Elsewhere, the next line may answer a question.
        let may_ask = command.send_only && !opens_text && !line.contains('\n') && !draft.has_text();
        let needs_reply = reads && !is_terminal_setting(line);
        let is_configuration = SAVE.is_match(line)
            || self.platform.grammar.reset.as_deref() == Some(line)
            || !(ACTION.is_match(line) || command.configures());
        if draft.is_suspended || may_ask || needs_reply || !is_configuration {
            return Ok(self.give_up(draft));
        }
        draft.is_inside_text = opens_text;
        draft.lines.push(DeviceCommand { send_only: false, ..command });
        self.draft = Some(draft);
        Ok(Vec::new())
    }

    fn continue_text(&self, draft: &mut Draft, line: &str) {
        if let Some(text) = draft.lines.last_mut() {
            text.line.extend(["\n", line]);
            draft.is_inside_text = self.lacks_end(&text.line);
        }
    }

    /// What is left to do when the module has ended. A session that it has not committed, and a mode that the next item
    /// of its loop may rely on, must be left on the device.
    pub(super) fn finish(&mut self, is_in_loop: bool) -> Result<Vec<Step>> {
        match self.draft.take() {
            None => Ok(Vec::new()),
            Some(draft) if draft.session.is_some() || (is_in_loop && !self.ends_with_last_exit(&draft)) => {
                Ok(self.give_up(draft))
            }
            Some(draft) => self.close(draft),
        }
    }

    /// Drops a session that has a line which the device rejects. Ansible's plugin would have aborted it at that line.
    pub(super) fn discard(&mut self) {
        self.draft = None;
    }

    fn give_up(&mut self, draft: Draft) -> Vec<Step> {
        self.is_direct = true;
        vec![Step::Run(draft.typed)]
    }

    fn close(&self, mut draft: Draft) -> Result<Vec<Step>> {
        let has_end = draft.session.is_some() || draft.typed.last().is_some_and(|last| last.line.trim() == "end");
        if !has_end && self.ends_with_last_exit(&draft) {
            // The push leaves configuration mode itself, and on EOS it must commit first.
            draft.lines.pop();
        }
        let save = draft.lines.pop_if(|last| SAVE.is_match(last.line.trim())).map(|_| Step::Save);
        let statements = self.statements(&draft.lines)?;
        Ok((!statements.is_empty()).then_some(Step::Push(statements)).into_iter().chain(save).collect())
    }

    /// Whether the last line is an `exit` that is in no section, and so leaves configuration mode.
    fn ends_with_last_exit(&self, draft: &Draft) -> bool {
        let exits = |lines: &[DeviceCommand]| {
            self.parse(lines).map_or(0, |all| all.iter().filter(|statement| statement.command.line == "exit").count())
        };
        let split = draft.lines.split_last();
        split.is_some_and(|(last, others)| last.line.trim() == "exit" && exits(&draft.lines) == exits(others))
    }

    fn only_reads(&self, line: &str) -> bool {
        let line = line.trim_start_matches("do ");
        self.platform.is_read_only(line) || HARMLESS.is_match(line)
    }

    fn parse(&self, lines: &[DeviceCommand]) -> Result<Vec<Statement>> {
        let mut parser = StatementParser::new(self.platform);
        parser.add_commands(lines)?;
        Ok(parser.finish())
    }

    /// Whether the text opens a banner or a macro, and does not close it.
    fn lacks_end(&self, text: &str) -> bool {
        StatementParser::new(self.platform).add_text(text).is_err()
    }

    /// One statement for each line. The parser only supplies the depths and the banners, so that a line which it would
    /// leave out, such as the `exit` of a section that it does not know, still reaches the device.
    fn statements(&self, lines: &[DeviceCommand]) -> Result<Vec<Statement>> {
        let mut parsed = self.parse(lines)?.into_iter();
        let mut statements: Vec<Statement> = Vec::new();
        for command in lines {
            let line = command.line.trim();
            let own = self.parse(std::slice::from_ref(command))?.pop();
            let name = own.as_ref().map_or(line, |own| &own.command.line);
            // The parser may have added lines of its own before this one. An `exit` further on is another one.
            let reach = if name.starts_with("exit") { 1 } else { MAX_ADDED_LINES };
            let position = parsed.as_slice().iter().take(reach).position(|next| next.command.line == name);
            let placed = position.and_then(|position| parsed.nth(position));
            if line.contains('\n') {
                let unread = || Error::new("a command holds a line break, which would start a second command");
                statements.push(placed.ok_or_else(unread)?);
            } else {
                let depth = placed.map(|placed| placed.depth).or(statements.last().map(|last| last.depth.max(1)));
                let command = DeviceCommand { line: line.into(), ..command.clone() };
                statements.push(Statement { command, ..Statement::new(depth.unwrap_or_default(), line) });
            }
        }
        Ok(statements)
    }
}

impl Draft {
    fn has_text(&self) -> bool {
        self.lines.iter().any(|command| command.line.contains('\n'))
    }
}

fn is_terminal_setting(line: &str) -> bool {
    line.trim_start_matches("no ").starts_with("terminal ")
}

/// The form in which a line that is sent is compared with a planned one. It is `None` if the line changes nothing, since
/// a module need not report such a line.
pub(super) fn comparable(line: &str) -> Option<String> {
    let line = line.trim();
    (!line.starts_with('!') && !is_terminal_setting(line)).then(|| line.to_owned())
}
