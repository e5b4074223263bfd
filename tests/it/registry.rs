//! The `image_tag` lookup against a registry that is busy, or sends it elsewhere.

use serde_json::json;

use crate::cluster_server::{Answer, Server, ok};
use crate::support::Run;

const CHALLENGE: &str = "WWW-Authenticate: Basic realm=\"shop\"";

fn look_up(registry: &Server) -> Run {
    let image = registry.url.replace("http://", "") + "/shop";
    let lookup = format!("lookup('image_tag', '{image}', plain_http=true, username='ann', password='walnut')");
    registry.project(&format!("{{debug: {{msg: \"newest {{{{ {lookup} }}}}\"}}}}")).run("apply play.yml")
}

fn empty(code: u16, header: &'static str) -> Answer {
    Answer::Reply(code, header, String::new())
}

#[test]
fn credentials_outlast_a_busy_registry_and_a_redirect_within_it() {
    let registry = Server::start(|request| match (request.target.as_str(), request.earlier) {
        _ if !request.headers.contains("authorization") => empty(401, CHALLENGE),
        ("/v2/shop/tags/list", _) => empty(307, "Location: /v2/store/tags/list"),
        (_, 0) => empty(429, "Retry-After: 0"),
        ("/v2/store/tags/list", _) => Answer::Reply(200, "Link: <?last=1>; rel=next", "{}".into()),
        _ => Answer::Reply(200, "Warning: 299 - \"it has moved\"", json!({"tags": ["1.2.0"]}).to_string()),
    });
    look_up(&registry).exits(0).says("newest 1.2.0").says("it has moved");
    assert_eq!(registry.lines().last().unwrap(), "GET /v2/store/tags/list?last=1");
}

#[test]
fn a_mirror_gets_no_credentials() {
    for (is_open, said) in [(true, "newest 1.2.0"), (false, "answered 401")] {
        let mirror =
            Server::start(move |_| if is_open { ok(json!({"tags": ["1.2.0"]})) } else { empty(401, CHALLENGE) });
        let location: &str = format!("Location: {}/tags", mirror.url).leak();
        let registry = Server::start(
            move |request| if request.earlier == 0 { empty(401, CHALLENGE) } else { empty(307, location) },
        );
        look_up(&registry).says(said);
        assert!(mirror.requests().iter().all(|request| !request.headers.contains("authorization")));
    }
}

#[test]
fn retries_are_bounded_and_end_in_the_registrys_words() {
    for (header, requests) in [("Retry-After: 0", 5), ("Retry-After: 21600", 1)] {
        let report = json!({"errors": [{"code": "TOOMANYREQUESTS", "message": "the quota is spent"}]});
        let registry = Server::start(move |_| Answer::Reply(429, header, report.to_string()));
        look_up(&registry).exits(2).says("429 Too Many Requests: the quota is spent");
        assert_eq!(registry.lines().len(), requests);
    }
}
