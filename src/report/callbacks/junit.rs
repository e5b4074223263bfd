//! The `junit` callback: an XML file for each playbook, with a test case for each task and host.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use super::call::{Call, Callback, CallbackResult, ResultKind};
use crate::controller::{Controller, config};
use crate::engine::{TaskDescription, TaskStatus};
use crate::report::files::escape_markup;
use crate::value::json::{self, JsonStyle};
use crate::value::{Map, Value};

pub(super) struct JunitCallback {
    controller: Arc<Controller>,
    /// The playbook's name without its directory and extension, until its file is written.
    suite: Option<String>,
    play: String,
    task_starts: HashMap<Uuid, Instant>,
    cases: Vec<TestCase>,
}

struct TestCase {
    verdict: Verdict,
    seconds: f64,
    xml: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Passed,
    Skipped,
    Failure,
    Error,
}

impl Callback for JunitCallback {
    fn call(&mut self, call: &Call) {
        match call {
            Call::PlaybookStart { name, .. } => {
                self.suite = Some(Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into());
            }
            Call::PlayStart(play) => self.play = play.name.into(),
            Call::TaskStart(task) => _ = self.task_starts.insert(task.uuid, Instant::now()),
            Call::Result(ResultKind::Task, result) => self.add_result(result),
            Call::Include { task, name, .. } => {
                self.add_case(task, "include", Verdict::Passed, &element("system-out", "", name));
            }
            Call::Stats { is_stopped: false, .. } => self.write_file(),
            _ => {}
        }
    }

    /// A playbook whose file is still to be written did not run to its end, and must not look as if it had passed.
    fn finish(&mut self) {
        let body = element("error", r#" message="the run was stopped before its end" type="error""#, "");
        let xml = test_case("", &format!("[all] {}: the rest of the playbook", self.play), 0.0, &body);
        self.cases.push(TestCase { verdict: Verdict::Error, seconds: 0.0, xml });
        self.write_file();
    }
}

impl JunitCallback {
    pub(super) fn new(controller: Arc<Controller>) -> Self {
        Self { controller, suite: None, play: String::new(), task_starts: HashMap::new(), cases: Vec::new() }
    }

    fn write_file(&mut self) {
        let Some(suite) = self.suite.take() else { return };
        let xml = render(&suite, &std::mem::take(&mut self.cases));
        let directory =
            self.controller.config.text(config::JUNIT_OUTPUT_DIR).unwrap_or(config::JUNIT_OUTPUT_DIR.default);
        let directory = self.controller.absolute(directory);
        let now = jiff::Timestamp::now();
        let file = directory.join(format!("{suite}-{}.{:06}.xml", now.as_second(), now.subsec_microsecond()));
        if let Err(cause) = std::fs::create_dir_all(&directory).and_then(|()| std::fs::write(&file, xml)) {
            self.controller.warn(format!("the `junit` callback cannot write `{}`: {cause}", file.display()), None);
        }
    }

    fn verdict(&self, result: &CallbackResult) -> Verdict {
        let (config, title) = (&self.controller.config, &result.task.title);
        let has_failed = match result.status {
            TaskStatus::Skipped => return Verdict::Skipped,
            TaskStatus::Ok => false,
            TaskStatus::Changed => config.flag(config::JUNIT_FAIL_ON_CHANGE),
            TaskStatus::Failed | TaskStatus::Unreachable => {
                !result.is_ignored || config.flag(config::JUNIT_FAIL_ON_IGNORE)
            }
        };
        let is_expected = has_failed && title.contains("EXPECTED FAILURE");
        if is_expected || has_failed == title.contains("TOGGLE RESULT") {
            Verdict::Passed
        } else if result.error.is_some() {
            Verdict::Error
        } else {
            Verdict::Failure
        }
    }

    fn add_result(&mut self, result: &CallbackResult) {
        let is_shown = |(name, _): &(&Value, &Value)| {
            let name = name.as_str().unwrap_or_default();
            !name.starts_with("_ansible_") && !matches!(name, "invocation" | "diff" | "failed" | "skipped")
        };
        let fields: Map = result.fields.iter().filter(is_shown).collect();
        let dump = json::dump(&fields.into(), &JsonStyle { indent: Some(0), sort_keys: true, ..JsonStyle::default() });
        let text = |name: &str| result.fields.get(name).filter(|value| value.is_truthy()).map(Value::to_string);
        let message = text("msg").unwrap_or_else(|| format!("rc={}", text("rc").as_deref().unwrap_or("0")));
        let problem = |kind| element(kind, &format!(r#" message="{}" type="{kind}""#, attribute(&message)), &dump);
        let verdict = self.verdict(result);
        let body = match verdict {
            Verdict::Passed => element("system-out", "", &dump),
            Verdict::Skipped => element("skipped", "", text("skip_reason").as_deref().unwrap_or("skipped")),
            Verdict::Failure => problem("failure"),
            Verdict::Error => problem("error"),
        };
        self.add_case(result.task, result.host, verdict, &body);
    }

    fn add_case(&mut self, task: &TaskDescription, host: &str, verdict: Verdict, body: &str) {
        let config = &self.controller.config;
        let is_setup = matches!(task.module(), "setup" | "gather_facts");
        let is_test = task.title.starts_with(config.text(config::JUNIT_TEST_CASE_PREFIX).unwrap_or_default());
        if (is_setup && !config.flag(config::JUNIT_INCLUDE_SETUP_TASKS_IN_REPORT))
            || (!is_test && matches!(verdict, Verdict::Passed | Verdict::Skipped))
        {
            return;
        }
        let mut name = format!("[{host}] {}: {}", self.play, task.title);
        if !task.arguments.is_empty() && !config.flag(config::JUNIT_HIDE_TASK_ARGUMENTS) {
            name += &format!(" {}", task.arguments_text());
        }
        let seconds = self.task_starts.get(&task.uuid).map_or(0.0, |start| start.elapsed().as_secs_f64());
        let xml = test_case(&self.class_name(task), &self.controller.secrets.hide(&name), seconds, body);
        self.cases.push(TestCase { verdict, seconds, xml });
    }

    fn class_name(&self, task: &TaskDescription) -> String {
        let Some(location) = &task.location else { return String::new() };
        let config = &self.controller.config;
        let mut path = location.path().to_owned();
        if let Some(base) = config.text(config::JUNIT_TASK_RELATIVE_PATH) {
            path = relative_path(&self.controller.absolute(path), &self.controller.absolute(base));
        }
        if let Some(placeholder) =
            config.text(config::JUNIT_REPLACE_OUT_OF_TREE_PATH).filter(|_| path.starts_with(".."))
        {
            path = format!("{placeholder}{}", path.file_name().unwrap_or_default().display()).into();
        }
        if config.flag(config::JUNIT_TASK_CLASS) {
            path.with_extension("").display().to_string()
        } else {
            format!("{}:{}", path.display(), location.line)
        }
    }
}

fn relative_path(path: &Path, base: &Path) -> PathBuf {
    let from_ancestor =
        |(levels, ancestor)| Some(Path::new(&"../".repeat(levels)).join(path.strip_prefix(ancestor).ok()?));
    base.ancestors().enumerate().find_map(from_ancestor).unwrap_or_else(|| path.into())
}

/// XML reads a plain line break in an attribute as a space.
fn attribute(text: &str) -> String {
    escape_markup(text).replace('\n', "&#10;")
}

fn element(name: &str, attributes: &str, text: &str) -> String {
    format!("<{name}{attributes}>{}</{name}>", escape_markup(text))
}

fn test_case(class: &str, name: &str, seconds: f64, body: &str) -> String {
    let (class, name) = (attribute(class), attribute(name));
    format!(
        "\t\t<testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.6}\">\n\t\t\t{body}\n\t\t</testcase>\n"
    )
}

fn render(suite: &str, cases: &[TestCase]) -> String {
    let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
    let problems = format!(r#"disabled="0" errors="{}" failures="{}""#, count(Verdict::Error), count(Verdict::Failure));
    let seconds = cases.iter().fold(0.0, |sum, case| sum + case.seconds);
    let totals = format!(r#"tests="{}" time="{seconds:.6}""#, cases.len());
    format!(
        "<?xml version=\"1.0\" ?>\n<testsuites {problems} {totals}>\n\
         \t<testsuite {problems} name=\"{}\" skipped=\"{}\" {totals}>\n{}\t</testsuite>\n</testsuites>\n",
        attribute(suite),
        count(Verdict::Skipped),
        String::from_iter(cases.iter().map(|case| case.xml.as_str())),
    )
}
