//! HTTP for plain caches. `object_store` makes and signs the requests, and this sends each once.
//! Trying again is left to the link, which knows how long a build can wait.

use super::objects::Refusal;
use crate::link::{Link, Outlook, root_cause};
use crate::settings::read_pem;
use crate::{Keys, Settings, retry_after};
use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use reqwest::{Certificate, Identity};
use std::sync::Arc;

const LARGEST_OBJECT: usize = 64 << 20;

#[derive(Clone)]
pub struct Transport {
    link: Arc<Link>,
    client: reqwest::Client,
    /// Only requests under this get the user's headers. The others are for keys.
    base: String,
}

pub fn open(link: &Arc<Link>) -> Result<Box<dyn ObjectStore>, String> {
    let url = link.settings.address.to_string();
    let transport = Transport::new(link, &url)?;
    let builder = HttpBuilder::new().with_url(url).with_retry(no_retries());
    match builder.with_http_connector(transport).build() {
        Ok(store) => Ok(Box::new(store)),
        Err(error) => Err(link.message(&format!("cannot be used: {}", root_cause(&error)))),
    }
}

pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl Transport {
    pub fn new(link: &Arc<Link>, url: &str) -> Result<Self, String> {
        let base =
            reqwest::Url::parse(url).map_err(|it| link.message(&format!("is no URL: {it}")))?;
        let base = format!("{}/", base.origin().ascii_serialization());
        Ok(Self { link: link.clone(), client: client(&link.settings)?, base })
    }

    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, Refusal> {
        let (parts, body) = request.into_parts();
        let (method, url, mut headers) = (parts.method, parts.uri.to_string(), parts.headers);
        if url.starts_with(&self.base) {
            headers.extend(self.link.credentials.headers().0);
        }
        let body = body.collect().await.map(|it| it.to_bytes()).unwrap_or_default();
        let request = self.client.request(method.clone(), url).headers(headers).body(body);
        let mut response = request.send().await.map_err(|error| {
            // A connection that is cut says only that this try has failed.
            let is_cut = !error.is_connect() && self.link.has_answered();
            let outlook = if is_cut { Outlook::Passing } else { Outlook::Unreachable };
            Refusal::new(outlook, root_cause(&error))
        })?;
        let (mut status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let body = self.read(response).await?;
        // Another writer has just made the directory.
        if method.as_str() == "MKCOL" && status == StatusCode::METHOD_NOT_ALLOWED {
            status = StatusCode::CREATED;
        }
        if let Some(refusal) = judge(&method, status, &headers, &body) {
            return Err(refusal);
        }
        // Servers that compress or stream give no length, which `object_store` needs.
        let length = body.len();
        let mut response = HttpResponse::new(body.into());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        Ok(response)
    }

    async fn read(&self, mut response: reqwest::Response) -> Result<Bytes, Refusal> {
        let cut = |error: reqwest::Error| Refusal::new(Outlook::Passing, root_cause(&error));
        let mut body = Vec::new();
        self.link.note_alive();
        while let Some(chunk) = response.chunk().await.map_err(cut)? {
            self.link.note_alive();
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_OBJECT {
                return Err(Refusal::new(Outlook::Final, "an object is too large".into()));
            }
        }
        Ok(body.into())
    }
}

/// `None` for an answer that `object_store` is to act on.
fn judge(method: &Method, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Option<Refusal> {
    let text = String::from_utf8_lossy(&body[..body.len().min(4096)]);
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let code = element("Code").unwrap_or_default();
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let outlook = match status.as_u16() {
        200..=299 => return None,
        404 | 409 if code != "NoSuchBucket" => return None,
        401 | 403 => Outlook::Denied,
        400 if code == "ExpiredToken" => Outlook::Denied,
        429 | 503 => Outlook::Busy(retry_after(headers)),
        408 | 500 | 502 | 504 => Outlook::Passing,
        _ => Outlook::Final,
    };
    let hint = match (status.as_u16(), header("x-amz-bucket-region").or(element("Region"))) {
        (301 | 307 | 400, Some(region)) => Some(format!(
            "the bucket is in the region {}; set remote.region",
            region.escape_debug()
        )),
        (300..=399, _) => Some("hone follows no redirection; name the final address".into()),
        (400, _) if text.contains("SHA256 hash") => {
            Some("this is bazel-remote; give its grpc:// address".into())
        }
        (413, _) => Some("let it take bodies of 8 MiB, as by client_max_body_size in nginx".into()),
        _ => None,
    };
    let said = element("Message").unwrap_or(code);
    let cause = if said.is_empty() { status.to_string() } else { format!("{status}: {said}") };
    let may_be_missing = *method == Method::GET && code == "AccessDenied";
    Some(Refusal { outlook, cause, hint, may_be_missing })
}

fn client(settings: &Settings) -> Result<reqwest::Client, String> {
    let failure = |error: reqwest::Error| format!("cannot set up HTTP: {}", root_cause(&error));
    let mut builder = settings.proxies.client()?;
    if let Some(file) = &settings.ca_file {
        builder = builder
            .tls_certs_only(Certificate::from_pem_bundle(&read_pem(file)?).map_err(failure)?);
    } else if !settings.is_secure() && !matches!(settings.bucket.keys, Keys::Service(_)) {
        // Reading the system's certificates takes longer than a look-up.
        builder = builder.tls_certs_only([]);
    }
    if let Some((certificate, key)) = &settings.identity {
        let both = [read_pem(certificate)?, read_pem(key)?].join(&b'\n');
        builder = builder.identity(Identity::from_pem(&both).map_err(failure)?);
    }
    builder.build().map_err(failure)
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.exchange(request).await.map_err(|it| HttpError::new(HttpErrorKind::Unknown, it))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.base)
    }
}
