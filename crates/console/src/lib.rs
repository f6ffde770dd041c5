//! The web console. It serves pages built on [`windlass_client`] on loopback, with the user's own permissions.
//!
//! ```text
//! browser ─► security ─┬─ the shell, its script and its style sheet: no data, and no token needed
//!                      └─ /view ─► token ─► long_poll ─► a page ◄─┬─ Session: reads, plans and actions
//!                                               ▲                 └─ Reflector: one watch for each kind
//!                                               └────── changed ────────┘
//! ```
//!
//! Pages are rendered on the server, by templates that escape all text. The script fetches a page and then requests it
//! again, and `long_poll` holds that request until the page differs. A page is therefore a plain function that knows
//! nothing about updates. To add one, write it in `pages` and add its route there.

mod app;
mod chart_details;
mod long_poll;
mod pages;
mod reflector;
mod reply;
mod security;
mod shell;
mod ttl_cache;
mod widgets;

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use tokio::net::TcpListener;
use windlass_client::Session;
use windlass_cluster::Cluster;

use self::app::App;
use self::security::AccessToken;

/// The size limit of a form. It fits the largest values that an API server stores, after URL encoding.
const MAX_FORM_BYTES: usize = 8 << 20;

/// The settings of a console.
#[derive(Clone, Default)]
pub struct Settings {
    /// The name to show for the cluster, such as that of its kubeconfig context.
    pub cluster: String,
    /// The namespace to list. By default the console lists all namespaces, or the session's namespace if the user may
    /// not list all.
    pub namespace: Option<String>,
    /// The user's connections to member clusters, by the name of the MemberCluster.
    pub members: HashMap<String, Cluster>,
    /// The port on loopback, or 0 for any free port.
    pub port: u16,
}

/// A console that has bound its port but is not serving yet.
pub struct Console {
    listener: TcpListener,
    address: SocketAddr,
    token: Arc<AccessToken>,
    app: Arc<App>,
}

impl Console {
    /// Binds the port and generates a token.
    pub async fn bind(session: Session, settings: Settings) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, settings.port)).await?;
        let address = listener.local_addr()?;
        let token = Arc::new(AccessToken::new()?);
        Ok(Self { listener, address, token, app: Arc::new(App::new(session, settings)) })
    }

    /// The URL to open. It contains the token, so whoever has it can act as the user until the console stops.
    pub fn url(&self) -> String {
        format!("http://{}/#token={}", self.address, self.token.as_str())
    }

    /// Serves requests until the future is dropped.
    pub async fn serve(self) -> io::Result<()> {
        let pages = pages::routes()
            .layer(from_fn_with_state(Arc::clone(&self.app), long_poll::hold_until_changed))
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .layer(from_fn_with_state(Arc::clone(&self.token), security::require_token))
            .with_state(self.app);
        let all = shell::routes()
            .nest("/view", pages)
            .layer(axum::middleware::from_fn(security::require_same_origin));
        axum::serve(self.listener, all).await
    }
}
