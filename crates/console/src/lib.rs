//! The web console: pages over [`windlass_client`], served on loopback with the user's own rights.
//!
//! ```text
//! browser ─► guard ─┬─ the shell, its script and its style: no data, and no token needed
//!                   └─ /view ─► token ─► live ─► a page ◄─┬─ Session: reads, plans and actions
//!                                          ▲              └─ Mirror: one watch for each kind
//!                                          └──── changed ──────┘
//! ```
//!
//! Pages are rendered here, by templates that escape all text. The script fetches a page and asks for it again;
//! `live` holds that request until the page differs. So a page is a plain function, and knows nothing of updates.

mod app;
mod guard;
mod leaflet;
mod live;
mod mirror;
mod pages;
mod reply;
mod shelf;
mod shell;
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
use self::guard::Guard;

/// Room for values as large as an API server stores, in a form's encoding.
const LARGEST_FORM: usize = 8 << 20;

/// What a console shows, and where.
#[derive(Clone, Default)]
pub struct Settings {
    /// The name to show for the cluster, such as that of its kubeconfig context.
    pub cluster: String,
    /// The namespace to list. By default all are, or the session's own if the user may not list all.
    pub namespace: Option<String>,
    /// The user's own ways to member clusters, by the MemberCluster's name.
    pub members: HashMap<String, Cluster>,
    /// The port on loopback, or 0 for any that is free.
    pub port: u16,
}

/// A console that has its port, and is yet to serve.
pub struct Console {
    listener: TcpListener,
    address: SocketAddr,
    guard: Arc<Guard>,
    app: Arc<App>,
}

impl Console {
    /// Takes its port, and makes a token.
    pub async fn bind(session: Session, settings: Settings) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, settings.port)).await?;
        let address = listener.local_addr()?;
        let guard = Arc::new(Guard::new()?);
        Ok(Self { listener, address, guard, app: Arc::new(App::new(session, settings)) })
    }

    /// The address to open. It holds the token, so whoever has it can act as the user until the console stops.
    pub fn url(&self) -> String {
        format!("http://{}/#token={}", self.address, self.guard.token())
    }

    /// Serves until this is dropped.
    pub async fn serve(self) -> io::Result<()> {
        let pages = pages::routes()
            .layer(from_fn_with_state(Arc::clone(&self.app), live::hold_until_changed))
            .layer(DefaultBodyLimit::max(LARGEST_FORM))
            .layer(from_fn_with_state(Arc::clone(&self.guard), guard::require_token))
            .with_state(self.app);
        let all = shell::routes().nest("/view", pages).layer(axum::middleware::from_fn(guard::confine));
        axum::serve(self.listener, all).await
    }
}
