//! A scripted API server on loopback, for the faults that a real one will not give on demand.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use crate::support::Project;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// In lower case, one to a line.
    pub headers: String,
    pub body: Json,
    /// How many with this method and target came before it.
    pub earlier: usize,
}

pub(crate) enum Answer {
    /// A status, a header line if any, and a body.
    Reply(u16, &'static str, String),
    HangUp,
    Silence,
}

pub(crate) fn ok(body: Json) -> Answer {
    Answer::Reply(200, "", body.to_string())
}

pub(crate) fn refusal(code: u16, reason: &str, message: &str) -> Answer {
    let status = json!({"kind": "Status", "reason": reason, "message": message, "details": {"name": "it"}});
    Answer::Reply(code, "", status.to_string())
}

pub(crate) fn resources(kinds: &[&str]) -> Answer {
    let entry =
        |kind: &&str| json!({"name": kind.to_lowercase() + "s", "kind": kind, "namespaced": true, "verbs": ["get"]});
    ok(json!({"kind": "APIResourceList", "resources": kinds.iter().map(entry).collect::<Vec<_>>()}))
}

pub(crate) struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// It answers for `/api/v1` itself, and leaves all else to the script.
    pub(crate) fn start(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let (requests, script) = (Arc::<Mutex<Vec<Request>>>::default(), Arc::new(script));
        let log = requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (log, script) = (log.clone(), script.clone());
                std::thread::spawn(move || serve(stream, &log, &*script));
            }
        });
        Self { url, requests }
    }

    /// A project whose play has these tasks, and whose kubeconfig leads here.
    pub(crate) fn project(&self, tasks: &str) -> Project {
        project_for(&self.url, "{token: first-token}", tasks)
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    /// Each request as `METHOD target`.
    pub(crate) fn lines(&self) -> Vec<String> {
        self.requests().iter().map(|request| format!("{} {}", request.method, request.target)).collect()
    }
}

pub(crate) fn project_for(url: &str, user: &str, tasks: &str) -> Project {
    let kubeconfig = format!(
        "current-context: test\nclusters: [{{name: c, cluster: {{server: '{url}'}}}}]\n\
         users: [{{name: u, user: {user}}}]\ncontexts: [{{name: test, context: {{cluster: c, user: u}}}}]\n"
    );
    let play = format!("[{{hosts: localhost, gather_facts: false, tasks: [{tasks}]}}]");
    Project::new(&[(".kube/config", &kubeconfig), ("play.yml", &play)])
}

fn serve(stream: TcpStream, log: &Mutex<Vec<Request>>, script: &dyn Fn(&Request) -> Answer) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = read(&mut stream)?;
        let mut log = log.lock();
        request.earlier = log
            .iter()
            .filter(|earlier| (&earlier.method, &earlier.target) == (&request.method, &request.target))
            .count();
        log.push(request.clone());
        drop(log);
        match if request.target == "/api/v1" { resources(&["ConfigMap", "Secret", "Pod"]) } else { script(&request) } {
            Answer::Reply(code, header, body) => {
                let header = header.lines().map(|line| format!("{line}\r\n")).collect::<String>();
                let reply = format!("HTTP/1.1 {code} -\r\n{header}Content-Length: {}\r\n\r\n{body}", body.len());
                stream.get_mut().write_all(reply.as_bytes()).ok()?;
            }
            Answer::HangUp => return None,
            Answer::Silence => {}
        }
    }
}

fn read(stream: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let headers = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).ok()?;
    let mut words = first.split(' ').map(str::to_owned);
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(Request { method: words.next()?, target: words.next()?, headers, body, earlier: 0 })
}
