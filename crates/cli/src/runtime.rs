//! The async runtime and the signal handling that commands share.

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

/// Runs an async command to completion. Commands that need no network avoid this, to start faster.
pub(crate) fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // This fails only when a provider is already installed, and that provider works just as well.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::heap::tune_allocator();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the async runtime")?;
    let result = runtime.block_on(command);
    // A blocking thread, such as one that runs a kubeconfig's exec plugin, may never end.
    runtime.shutdown_timeout(std::time::Duration::from_secs(2));
    result
}

/// Returns a future that completes on Ctrl-C or SIGTERM. After this call, those signals no longer end the process.
pub(crate) fn interrupted() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
