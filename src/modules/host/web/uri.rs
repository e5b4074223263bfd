//! The `uri` module.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::body;
use super::request::{REQUEST_PARAMS, RequestSpec};
use crate::contract::{Args, Change, Context, Effect, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::http::url;
use crate::http::{HttpResponse, cookie_header};
use crate::map;
use crate::modules::host::description::bind_by_inputs;
use crate::modules::host::files::Download;
use crate::modules::host::guard::CommandGuard;
use crate::modules::host::polling::skipped_in_check_mode;
use crate::modules::host::program;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Shell;
use crate::value::{Error, ErrorKind, Map, Result, Value};

const PARAMS: &[Param] = &[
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
    Param::new("status_code", ParamKind::List(&ParamKind::Int), "The status codes that count as success.")
        .default("200"),
    Param::new("return_content", ParamKind::Bool, "Put the body into the result.").default("false"),
    Param::new("dest", ParamKind::Text, "A file or a directory on the host to store the body in."),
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

pub(crate) struct Uri;

/// The request of a `uri` task, with the options that decide the task's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UriRequest {
    request: RequestSpec,
    /// The status codes that count as success.
    accepted: Vec<i64>,
    returns_content: bool,
}

pub(crate) enum Observed {
    /// The result is final: the request only reads and has been sent, or the task is skipped.
    Finished(Map),
    /// The request only reads and has been sent, and `dest` remains to be updated.
    Downloaded(Map, Box<Download>),
    /// The request may change something, so it is sent as a change.
    ToSend(Box<Change<HostOperation>>),
    /// A plan sends no request, so it knows only that `dest` may get new content.
    ToDownload(Box<Change<HostOperation>>),
}

impl Module for Uri {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.uri"],
        summary: "Makes an HTTP request from a host.",
        params: &[REQUEST_PARAMS, PARAMS, Download::PARAMS],
        rules: &[Rule::AtMostOne(&["body", "src"])],
        returns: &[
            ("status", "The HTTP status code, or -1 if there was no response. Each header is a field too."),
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
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let mut request = RequestSpec::new(args, context, args.required_text("url"))?;
        let only_reads = request.only_reads();
        let is_planned = context.check_mode && context.run.mode.is_plan();
        if context.check_mode && only_reads && !(is_planned && args.text("dest").is_some()) {
            return Ok(Observed::Finished(skipped_in_check_mode()));
        }
        let skipped = |reason| Ok(Observed::Finished(map! { "stdout" => format!("skipped, since {reason}") }));
        match CommandGuard::observe(args, "", context, host).await? {
            CommandGuard::CreatesExists(_) | CommandGuard::RemovesMissing(_) if context.check_mode => {
                return Ok(Observed::Finished(skipped_in_check_mode()));
            }
            CommandGuard::CreatesExists(path) => return skipped(format!("'{path}' exists")),
            CommandGuard::RemovesMissing(path) => return skipped(format!("'{path}' does not exist")),
            _ => {}
        }
        if !context.check_mode || (is_planned && context.binding.is_some()) {
            match body::from_args(args, context, host).await {
                Ok((body, content_type)) => {
                    request.headers.splice(0..0, content_type.map(|name| ("Content-Type".into(), name.into())));
                    request.body = body.map(Into::into);
                }
                // An earlier task may be the one to create `src`.
                Err(_) if is_planned => bind_by_inputs(context),
                Err(error) => return Err(error),
            }
        }
        let accepted = args.list("status_code").iter().filter_map(Value::as_int).collect();
        let call = UriRequest { request, accepted, returns_content: args.flag("return_content") };
        match (only_reads, args.text("dest")) {
            (true, None) => call.send(host.http_shell()).await.map(Observed::Finished),
            (true, Some(dest)) if is_planned => {
                bind_by_inputs(context);
                let subject = host.subject(&format!("{} > {dest}", call.request.subject_name()));
                let operation = HostOperation::Request(Box::new(call));
                Ok(Observed::ToDownload(Box::new(Change { subject, effect: Effect::Opaque, operation, undo: None })))
            }
            (true, Some(_)) => call.download(args, context, host).await,
            (false, None) => {
                let subject = host.subject(&call.request.subject_name());
                let operation = HostOperation::Request(Box::new(call));
                Ok(Observed::ToSend(Box::new(Change { subject, effect: Effect::Unknown, operation, undo: None })))
            }
            (false, Some(_)) => {
                let message = format!("runbook does not support `dest` with the method `{}`", call.request.method);
                Err(Error::of_kind(ErrorKind::Unsupported, message).at(args.location("dest")))
            }
        }
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        match observed {
            Observed::Finished(result) => Ok(Plan { result: result.clone(), changes: Vec::new() }),
            Observed::Downloaded(result, download) => download.plan(args, "path", result.clone()),
            Observed::ToDownload(change) => {
                Ok(Plan { result: map! { "changed" => true }, changes: vec![(**change).clone()] })
            }
            // Ansible cannot tell what a request changes, and reports every request as `ok`.
            Observed::ToSend(change) => {
                Ok(Plan { result: map! { "changed" => false }, changes: vec![(**change).clone()] })
            }
        }
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { applied, result, .. } = input;
        program::complete_result(applied, result)
    }
}

impl UriRequest {
    /// What a saved plan binds about the request.
    pub(crate) fn description(&self) -> Json {
        json!([self.request.description(), self.accepted])
    }

    /// Sends the request and returns the result fields. A request that fails has a result too, with `failed` set.
    pub(crate) async fn send(&self, shell: &Shell) -> Result<Map> {
        let start = Instant::now();
        let exchange = async {
            let mut response = self.request.send(shell).await?;
            let body = response.bytes().await?;
            Ok(self.response_fields(&response, &body))
        };
        self.finish_result(exchange.await, start)
    }

    async fn download(mut self, args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let start = Instant::now();
        let download = Download::observe(args, context, host).await?;
        let path_state = download.dest_state();
        if let Some(old) = path_state.node.as_ref().filter(|_| !path_state.is_directory() && !args.flag("force")) {
            self.request.set_if_modified_since(old);
        }
        let mut file = None;
        let exchange = async {
            let mut response = self.request.send(host.http_shell()).await?;
            let status = response.status.as_u16().into();
            if status == 304 || !self.accepted.contains(&status) {
                let body = response.bytes().await?;
                return Ok(self.response_fields(&response, &body));
            }
            let (spooled, _) = file.insert((response.save_to_temporary_file().await?, response.file_name()));
            let needs_body = self.returns_content || is_json(&response);
            let body = if needs_body { tokio::fs::read(&**spooled).await.unwrap_or_default() } else { Vec::new() };
            Ok(self.response_fields(&response, &body))
        };
        let result = self.finish_result(exchange.await, start)?;
        Ok(match file {
            Some((file, name)) => {
                Observed::Downloaded(result, download.with_temp_file(file, &name, (args, context, host)).await?.into())
            }
            None if result.is_true("failed") || download.dest_state().node.is_none() => Observed::Finished(result),
            None => Observed::Downloaded(result, download.into()),
        })
    }

    fn response_fields(&self, response: &HttpResponse, body: &[u8]) -> Map {
        // Headers become result fields, but a server must not be able to set the fields that the engine acts on.
        let is_reserved = |name: &str| {
            matches!(name, "failed" | "changed" | "skipped" | "unreachable" | "rc" | "warnings" | "results")
                || name.trim_start_matches('_').starts_with("ansible_")
        };
        let headers =
            response.headers.keys().map(|name| (name.as_str().replace('-', "_"), response.header(name.as_str())));
        let mut result: Map = headers.filter(|(name, _)| !is_reserved(name)).collect();
        if let Some(location) = response.header("location").and_then(|location| url::join(&response.url, &location)) {
            result.insert("location", location);
        }
        result.overlay(&map! {
            "status" => response.status.as_u16(),
            "msg" => response.message(),
            "url" => &response.url,
            "redirected" => response.url != self.request.url,
            "cookies" => response.cookies.iter().collect::<Map>(),
            "cookies_string" => cookie_header(&response.cookies),
        });
        let charset = response.header_parameter("content-type", "charset");
        let encoding = charset.and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
        let (text, _) = encoding.unwrap_or(encoding_rs::UTF_8).decode_without_bom_handling(body);
        if is_json(response)
            && let Ok(json) = serde_json::from_str::<Value>(&text)
        {
            result.insert("json", json);
        }
        if self.returns_content {
            result.insert("content", &*text);
        }
        result
    }

    /// Adds `elapsed` to the result, and marks the result as failed unless its status is accepted. A request that got
    /// no response has the status -1.
    fn finish_result(&self, exchange: Result<Map>, start: Instant) -> Result<Map> {
        let mut result = match exchange {
            Err(error) if error.kind == ErrorKind::Other => {
                let message = super::request::failure_message(&error);
                let mut result =
                    map! { "status" => -1, "msg" => message, "url" => &self.request.url, "redirected" => false };
                result.extend(self.returns_content.then(|| ("content".into(), "".into())));
                result
            }
            exchange => exchange?,
        };
        result.insert("elapsed", start.elapsed().as_secs());
        let status = result.get("status").and_then(Value::as_int).unwrap_or_default();
        if !self.accepted.contains(&status) {
            let reason = result.get("msg").map(Value::to_string).unwrap_or_default();
            let message = format!("Status code was {status} and not {:?}: {reason}", self.accepted);
            result.overlay(&map! { "failed" => true, "msg" => message });
        }
        Ok(result)
    }
}

fn is_json(response: &HttpResponse) -> bool {
    let content_type = response.header("content-type").unwrap_or_default().to_lowercase();
    let content_type = content_type.split([';', ',']).next().unwrap_or_default().trim();
    ["/json", "+json", "-json", "/javascript"].iter().any(|ending| content_type.ends_with(ending))
}
