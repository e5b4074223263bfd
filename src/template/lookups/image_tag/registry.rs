//! One repository, through the OCI distribution API.

use std::collections::{HashMap, HashSet};

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK, LOCATION, WARNING, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use http_auth::ChallengeRef;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::credentials::{self, Credentials};
use super::exchange::{Response, complaint, json, origin, patiently};
use super::image::{Image, is_word};
use crate::http::url::join;
use crate::http::{HttpClient, HttpRequest, RedirectPolicy};
use crate::template::Call;
use crate::template::lookups::url::{LARGEST_BODY, client, get};
use crate::value::{Error, Result};

/// With the indexes among them, the digest is that of all platforms.
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const MOST_PAGES: usize = 10_000;
const MOST_REDIRECTS: usize = 10;

pub(super) struct Registry<'a> {
    call: &'a Call<'a>,
    image: &'a Image<'a>,
    client: HttpClient<'a>,
    is_plain: bool,
    /// The scheme and the host, with a `/` after them.
    root: String,
    /// By origin, so that none reaches another server.
    authorizations: HashMap<Option<String>, String>,
    has_login: bool,
}

impl<'a> Registry<'a> {
    pub fn new(image: &'a Image<'a>, call: &'a Call<'a>) -> Result<Self> {
        let is_plain = call.switch("plain_http", false)?;
        let root = format!("{}://{}/", if is_plain { "http" } else { "https" }, image.host);
        Ok(Self {
            call,
            image,
            client: client(call)?,
            is_plain,
            root,
            authorizations: HashMap::new(),
            has_login: false,
        })
    }

    pub fn tags(&mut self) -> Result<Vec<String>> {
        let (mut tags, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(self.url("tags/list")));
        while let Some(url) = next {
            if !seen.insert(url.clone()) || seen.len() > MOST_PAGES {
                return Err(Error::new("the registry's list of tags does not end"));
            }
            let (url, response) = self.request(Method::GET, &url, "application/json")?;
            next = self.next_page(&url, &response)?;
            let page = json(&response)?;
            let listed = page["tags"].as_array().into_iter().flatten().filter_map(Json::as_str);
            tags.extend(listed.filter(|tag| is_word(tag)).map(str::to_owned));
        }
        Ok(tags)
    }

    /// `HEAD` does not count as a pull, but not every registry answers it with the digest.
    pub fn digest(&mut self, tag: &str) -> Result<String> {
        let url = self.url(&format!("manifests/{tag}"));
        let (_, response) = self.request(Method::HEAD, &url, MANIFESTS)?;
        let stated = response.headers().get("docker-content-digest").and_then(|value| value.to_str().ok());
        if let Some(digest) = stated.filter(|it| it.split_once(':').is_some_and(|(a, b)| is_word(a) && is_word(b))) {
            return Ok(digest.into());
        }
        let manifest = self.request(Method::GET, &url, MANIFESTS)?.1.into_body();
        Ok(format!("sha256:{}", hex::encode(Sha256::digest(manifest))))
    }

    fn url(&self, rest: &str) -> String {
        format!("{}v2/{}/{rest}", self.root, self.image.repository)
    }

    /// It must be on the server that answered, or on the registry itself.
    fn next_page(&self, url: &str, response: &Response) -> Result<Option<String>> {
        let headers = response.headers().get_all(LINK).into_iter().filter_map(|value| value.to_str().ok());
        let mut links = headers.flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
        let is_next = |parameters: &str| parameters.replace(['"', ' '], "").contains("rel=next");
        let Some((link, _)) = links.find(|(_, parameters)| is_next(parameters)) else { return Ok(None) };
        let elsewhere = || Error::new(format!("the next page of tags is not at `{}`", self.root));
        let is_near = |next: &String| [origin(url), origin(&self.root)].contains(&origin(next));
        join(url, link).filter(is_near).map(Some).ok_or_else(elsewhere)
    }

    /// The answer, and the URL that gave it. Logs in when a server asks for it, as it does again when a token runs out.
    fn request(&mut self, method: Method, url: &str, accepted: &str) -> Result<(String, Response)> {
        let mut url = url.to_owned();
        for _ in 0..=MOST_REDIRECTS {
            let mut response = patiently(|| self.send(&method, &url, accepted))?;
            if response.status() == StatusCode::UNAUTHORIZED
                && let Some(authorization) = self.answer(&url, &response)?
            {
                self.authorizations.insert(origin(&url), authorization);
                response = patiently(|| self.send(&method, &url, accepted))?;
            }
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            url = match location.and_then(|location| join(&url, location.to_str().ok()?)) {
                Some(next) if self.is_plain || next.starts_with("https://") => next,
                Some(_) => return Err(Error::new("the registry redirects to an address that has no TLS")),
                None => return Ok((url, self.accepted("the registry", response)?)),
            };
        }
        Err(Error::new(format!("the registry redirects more than {MOST_REDIRECTS} times")))
    }

    /// The client is not left to follow a redirect, because each server has its own authorization.
    fn send(&self, method: &Method, url: &str, accepted: &str) -> Result<Response> {
        let mut request =
            HttpRequest { method: method.clone(), redirects: RedirectPolicy::None, ..get(url, self.call)? };
        request.headers.push((ACCEPT.to_string(), accepted.into()));
        if let Some(authorization) = self.authorizations.get(&origin(url)) {
            request.headers.push((AUTHORIZATION.to_string(), authorization.clone()));
        }
        self.client
            .fetch_blocking(&request, LARGEST_BODY)
            .map_err(|error| error.hint("a private CA needs `ca_path`, and a registry without TLS needs `plain_http`"))
    }

    fn accepted(&self, who: &str, response: Response) -> Result<Response> {
        let warnings = response.headers().get_all(WARNING).into_iter();
        for warning in warnings.filter_map(|value| value.to_str().ok()?.strip_prefix("299 - ")) {
            self.call.scope.controller().warn(format!("{} says {warning}", self.image.host), None);
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let error = Error::new(format!("{who} answered {}", complaint(&response)));
        match status.as_u16() {
            401 | 403 if self.has_login => Err(error.hint("check the login, and that it may read this repository")),
            401 | 403 => Err(error.hint("run `docker login`, or give `username` and `password`")),
            404 => Err(error.hint("check the repository's name, and the tag")),
            _ => Err(error),
        }
    }

    /// The `Authorization` header for a challenge. A server that the registry redirects to gets no login.
    fn answer(&mut self, url: &str, refusal: &Response) -> Result<Option<String>> {
        let is_own = origin(url) == origin(&self.root);
        let credentials = if is_own { credentials::find(self.image.host, self.call)? } else { None };
        self.has_login = credentials.is_some();
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).into_iter().filter_map(|value| value.to_str().ok());
        let mut challenges = headers.filter_map(|header| http_auth::parse_challenges(header).ok()).flatten();
        Ok(match (challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")), credentials) {
            (Some(challenge), credentials) => Some(format!("Bearer {}", self.token(&challenge, credentials)?)),
            (None, Some(Credentials::Password(password))) => Some(format!("Basic {}", password.to_base64())),
            (None, _) => None,
        })
    }

    fn token(&self, challenge: &ChallengeRef, credentials: Option<Credentials>) -> Result<String> {
        let parameter = |name: &str| {
            challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, it)| it.to_unescaped())
        };
        let realm = parameter("realm").ok_or_else(|| Error::new("the registry names no token service"))?;
        if !self.is_plain && !realm.starts_with("https://") {
            return Err(Error::new(format!("the registry's token service, `{realm}`, has no TLS")));
        }
        let scope = parameter("scope").unwrap_or_else(|| format!("repository:{}:pull", self.image.repository));
        let service = parameter("service");
        let service = service.as_deref().map(|service| ("service", service));
        let mut parameters = form_urlencoded::Serializer::new(String::new());
        let form;
        let mut request = get(&realm, self.call)?;
        // A form has one parameter for all scopes, and a query has one for each.
        if let Some(Credentials::Refresh(token)) = &credentials {
            let grant = [
                ("grant_type", "refresh_token"),
                ("client_id", "runbook"),
                ("refresh_token", token),
                ("scope", &scope),
            ];
            form = parameters.extend_pairs(grant).extend_pairs(service).finish();
            request.method = Method::POST;
            request.body = Some(form.as_bytes());
            request.headers.push((CONTENT_TYPE.to_string(), "application/x-www-form-urlencoded".into()));
        } else {
            let query =
                parameters.extend_pairs(scope.split(' ').map(|scope| ("scope", scope))).extend_pairs(service).finish();
            request.url = format!("{realm}{}{query}", if realm.contains('?') { '&' } else { '?' });
        }
        if let Some(Credentials::Password(password)) = &credentials {
            request.headers.push((AUTHORIZATION.to_string(), format!("Basic {}", password.to_base64())));
        }
        let ask =
            || self.client.fetch_blocking(&request, LARGEST_BODY).map_err(|error| error.context("the token service"));
        let response = patiently(ask)?;
        let answer = json(&self.accepted("the token service", response)?)?;
        let token = ["token", "access_token"].iter().find_map(|name| answer[name].as_str().filter(|it| !it.is_empty()));
        token.map(str::to_owned).ok_or_else(|| Error::new("the token service gave no token"))
    }
}
