//! `uri`.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::body;
use super::request::{OPTIONS, Request};
use crate::contract::{Args, Change, Context, Effect, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::http::url;
use crate::http::{HttpResponse, cookie_header};
use crate::map;
use crate::modules::host::files::Download;
use crate::modules::host::guard::Guard;
use crate::modules::host::patience::skipped_in_check_mode;
use crate::modules::host::program;
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Shell;
use crate::value::{Error, ErrorKind, Map, Result, Value};

const OWN: &[Param] = &[
    Param::new("method", ParamKind::Text, "Any but `GET`, `HEAD` and `OPTIONS` is a change of unknown effect.")
        .default("GET"),
    Param::new("body", ParamKind::Any, "What to send: text, or data for `body_format` to encode."),
    Param::new(
        "body_format",
        ParamKind::Choice(&["raw", "json", "form-urlencoded", "form-multipart"]),
        "How data is sent.",
    )
    .default("raw"),
    Param::new("src", ParamKind::Text, "A file to send, looked for in `files/`."),
    Param::new("remote_src", ParamKind::Bool, "`src` is on the host.").default("false"),
    Param::new("status_code", ParamKind::List(&ParamKind::Int), "The answers that count as success.").default("200"),
    Param::new("return_content", ParamKind::Bool, "Put the body into the result.").default("false"),
    Param::new("dest", ParamKind::Text, "A file or a folder on the host to store the body in."),
    Param::new(
        "follow_redirects",
        ParamKind::Choice(&["safe", "all", "none", "urllib2", "yes", "no"]),
        "Which redirects are followed. `safe` is those of `GET` and `HEAD`.",
    )
    .default("safe"),
    Param::new("creates", ParamKind::Text, "A path. If it exists, nothing is sent."),
    Param::new("removes", ParamKind::Text, "A path. Unless it exists, nothing is sent."),
    Param::new("ca_path", ParamKind::Text, "A PEM file on the host with the certificates to trust."),
    Param::new("timeout", ParamKind::Int, "Seconds for which the server may be silent.").default("30"),
    Param::new("unix_socket", ParamKind::Text, "runbook connects only over TCP").unsupported(),
];

pub struct Uri;

/// A request, and what its result should hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    request: Request,
    accepted: Vec<i64>,
    returns_content: bool,
}

pub enum Observed {
    Answered(Map),
    Downloaded(Map, Box<Download>),
    ToSend(Box<Change<Operation>>),
}

impl Module for Uri {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.uri"],
        summary: "Makes an HTTP request from a host.",
        params: &[OPTIONS, OWN, Download::OPTIONS],
        rules: &[Rule::AtMostOne(&["body", "src"])],
        returns: &[
            ("status", "The server's answer, or -1 if there was none. Each header is a field too."),
            ("content", "The body, with `return_content`."),
            ("json", "The body as data, if it is JSON."),
            ("url", "Where the redirects ended."),
            ("redirected", "Whether one was followed."),
            ("cookies", "The cookies that were set, which `cookies_string` has as a header."),
            ("path", "The file that `dest` led to."),
            ("elapsed", "The seconds that it took."),
        ],
        ..Spec::BASE
    };
    type Target = Host;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Observed> {
        let mut request = Request::new(args, context, args.required_text("url"))?;
        let only_reads = matches!(request.method.as_str(), "GET" | "HEAD" | "OPTIONS");
        if context.check_mode && only_reads {
            return Ok(Observed::Answered(skipped_in_check_mode()));
        }
        let passed_over = |reason| Ok(Observed::Answered(map! { "stdout" => format!("skipped, since {reason}") }));
        match Guard::observe(args, "", context, host).await? {
            Guard::Exists(_) | Guard::Missing(_) if context.check_mode => {
                return Ok(Observed::Answered(skipped_in_check_mode()));
            }
            Guard::Exists(path) => return passed_over(format!("'{path}' exists")),
            Guard::Missing(path) => return passed_over(format!("'{path}' does not exist")),
            _ => {}
        }
        // A check sends nothing, and an earlier task may be what makes `src`.
        if !context.check_mode {
            let (body, kind) = body::of(args, context, host).await?;
            request.headers.splice(0..0, kind.map(|kind| ("Content-Type".into(), kind.into())));
            request.body = body.map(Into::into);
        }
        let accepted = args.list("status_code").iter().filter_map(Value::as_int).collect();
        let call = Call { request, accepted, returns_content: args.flag("return_content") };
        match (only_reads, args.text("dest")) {
            (true, None) => call.make(host.route()).await.map(Observed::Answered),
            (true, Some(_)) => call.download(args, context, host).await,
            (false, None) => {
                let (subject, operation) = (host.subject(&call.request.shown()), Operation::Request(Box::new(call)));
                Ok(Observed::ToSend(Box::new(Change { subject, effect: Effect::Unknown, operation, undo: None })))
            }
            (false, Some(_)) => {
                let message = format!("runbook does not support `dest` with the method `{}`", call.request.method);
                Err(Error::of_kind(ErrorKind::Unsupported, message).at(args.location("dest")))
            }
        }
    }

    fn plan(args: &Args, seen: &Observed) -> Result<Plan<Operation>> {
        match seen {
            Observed::Answered(result) => Ok(Plan { result: result.clone(), changes: Vec::new() }),
            Observed::Downloaded(result, download) => download.plan(args, "path", result.clone()),
            // Ansible cannot tell what a request changes, and calls each one `ok`.
            Observed::ToSend(change) => {
                Ok(Plan { result: map! { "changed" => false }, changes: vec![(**change).clone()] })
            }
        }
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        program::conclude(applied, result)
    }
}

impl Call {
    /// The result fields, also of a request that failed.
    pub async fn make(&self, shell: &Shell) -> Result<Map> {
        let start = Instant::now();
        let answered = async {
            let mut reply = self.request.send(shell).await?;
            let body = reply.bytes().await?;
            Ok(self.describe(&reply, &body))
        };
        self.judge(answered.await, start)
    }

    async fn download(mut self, args: &Args, context: &Context, host: &Reader) -> Result<Observed> {
        let (start, download) = (Instant::now(), Download::observe(args, context, host).await?);
        let spot = download.spot();
        if let Some(old) = spot.node.as_ref().filter(|_| !spot.is_directory() && !args.flag("force")) {
            self.request.unless_as_old_as(old);
        }
        let mut file = None;
        let answered = async {
            let mut reply = self.request.send(host.route()).await?;
            let status = reply.status.as_u16().into();
            if status == 304 || !self.accepted.contains(&status) {
                let body = reply.bytes().await?;
                return Ok(self.describe(&reply, &body));
            }
            let (spooled, _) = file.insert((reply.save_to_temporary_file().await?, reply.file_name()));
            let is_wanted = self.returns_content || is_json(&reply);
            let body = if is_wanted { tokio::fs::read(&**spooled).await.unwrap_or_default() } else { Vec::new() };
            Ok(self.describe(&reply, &body))
        };
        let result = self.judge(answered.await, start)?;
        Ok(match file {
            Some((file, name)) => {
                Observed::Downloaded(result, download.with_file(file, &name, (args, context, host)).await?.into())
            }
            None if result.is_true("failed") || download.spot().node.is_none() => Observed::Answered(result),
            None => Observed::Downloaded(result, download.into()),
        })
    }

    fn describe(&self, reply: &HttpResponse, body: &[u8]) -> Map {
        // A server must not be able to set what the engine acts on.
        let is_reserved = |name: &str| {
            matches!(name, "failed" | "changed" | "skipped" | "unreachable" | "rc" | "warnings" | "results")
                || name.trim_start_matches('_').starts_with("ansible_")
        };
        let headers = reply.headers.keys().map(|name| (name.as_str().replace('-', "_"), reply.header(name.as_str())));
        let mut result: Map = headers.filter(|(name, _)| !is_reserved(name)).collect();
        if let Some(location) = reply.header("location").and_then(|location| url::join(&reply.url, &location)) {
            result.insert("location", location);
        }
        result.overlay(&map! {
            "status" => reply.status.as_u16(),
            "msg" => reply.message(),
            "url" => &reply.url,
            "redirected" => reply.url != self.request.url,
            "cookies" => reply.cookies.iter().collect::<Map>(),
            "cookies_string" => cookie_header(&reply.cookies),
        });
        let charset = reply.header_parameter("content-type", "charset");
        let encoding = charset.and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
        let (text, _) = encoding.unwrap_or(encoding_rs::UTF_8).decode_without_bom_handling(body);
        if is_json(reply)
            && let Ok(json) = serde_json::from_str::<Value>(&text)
        {
            result.insert("json", json);
        }
        if self.returns_content {
            result.insert("content", &*text);
        }
        result
    }

    fn judge(&self, answered: Result<Map>, start: Instant) -> Result<Map> {
        let mut result = match answered {
            Err(error) if error.kind == ErrorKind::Other => {
                let message = format!("Request failed: {error}");
                let mut result =
                    map! { "status" => -1, "msg" => message, "url" => &self.request.url, "redirected" => false };
                result.extend(self.returns_content.then(|| ("content".into(), "".into())));
                result
            }
            answered => answered?,
        };
        result.insert("elapsed", start.elapsed().as_secs());
        let status = result.get("status").and_then(Value::as_int).unwrap_or_default();
        if !self.accepted.contains(&status) {
            let said = result.get("msg").map(Value::to_string).unwrap_or_default();
            let message = format!("Status code was {status} and not {:?}: {said}", self.accepted);
            result.overlay(&map! { "failed" => true, "msg" => message });
        }
        Ok(result)
    }
}

fn is_json(reply: &HttpResponse) -> bool {
    let kind = reply.header("content-type").unwrap_or_default().to_lowercase();
    let kind = kind.split([';', ',']).next().unwrap_or_default().trim();
    ["/json", "+json", "-json", "/javascript"].iter().any(|ending| kind.ends_with(ending))
}
