//! Which proxy a request goes through, for shared caches and downloads alike.

use reqwest::{ClientBuilder, NoProxy, Proxy};

/// No proxy is used for this machine, or for the addresses at which a cloud gives out keys.
const ALWAYS_DIRECT: &str = "localhost,127.0.0.0/8,::1,169.254.0.0/16";

/// The URLs of the proxies, by the scheme of what is asked for.
#[derive(Clone, Default)]
pub struct Proxies {
    pub http: Option<String>,
    pub https: Option<String>,
    /// As `no_proxy` has them.
    pub exceptions: String,
}

impl Proxies {
    /// As curl names them. `HTTP_PROXY` does not count, since a web server may set it.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let first = |names: &[&str]| names.iter().find_map(|it| variable(it));
        Self {
            http: first(&["http_proxy", "all_proxy", "ALL_PROXY"]),
            https: first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            exceptions: first(&["no_proxy", "NO_PROXY"]).unwrap_or_default(),
        }
    }

    /// A client that uses these proxies, and follows no redirection.
    pub fn client(&self) -> Result<ClientBuilder, &'static str> {
        #[allow(deprecated, reason = "the provider that is advised takes minutes to compile")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("hone/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy();
        for proxy in self.http.iter().map(Proxy::http).chain(self.https.iter().map(Proxy::https)) {
            let proxy = proxy.map_err(|_| "a proxy's variable holds no URL")?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.all_exceptions())));
        }
        Ok(builder)
    }

    pub(crate) fn all_exceptions(&self) -> String {
        format!("{},{ALWAYS_DIRECT}", self.exceptions)
    }
}
